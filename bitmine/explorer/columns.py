"""The two kinds of column that the explorer shows, and their JSON encodings."""

import functools
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import FlatSets, recode_items, take_sets
from bitmine.itemsets.matching import count_items_among
from bitmine.sequences.array import SequentialPatternArray

POSITION_COUNT = 1000  # The resolution of a numeric column's scale.
_MIN_LOG_SCALE_RATIO = 30
_SEARCH_TERM = re.compile(r'"([^"]*)"|([^,"]+)')


def encode_numbers(values: np.ndarray) -> list[Any]:
    """Return JSON values: null for NaN, and strings for the infinities."""
    encoded = values.tolist()
    for index in np.flatnonzero(~np.isfinite(values)):
        encoded[index] = {math.inf: "Infinity", -math.inf: "-Infinity"}.get(encoded[index])
    return encoded


def parse_search_terms(text: str) -> list[tuple[str, bool]]:
    """Split at commas into (lower-case term, whether it was quoted and must match exactly)."""
    matches = _SEARCH_TERM.findall(text.lower())
    terms = [(quoted or plain.strip(), bool(quoted)) for quoted, plain in matches]
    return [term for term in terms if term[0]]


class NumericColumn:
    """Numbers, with a linear or logarithmic scale for the histogram and the scatter plot."""

    def __init__(self, series: pd.Series) -> None:
        self.name = str(series.name)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu":
            self.values = series.to_numpy()
        else:
            self.values = series.to_numpy(np.float64, na_value=np.nan)
        self.sort_keys = self.values.astype(np.float64, copy=False)
        is_finite = np.isfinite(self.sort_keys)
        finite = self.sort_keys[is_finite] if is_finite.any() else np.zeros(1)
        low, high = float(finite.min()), float(finite.max())
        is_log = 0 < _MIN_LOG_SCALE_RATIO * low < high and self.name != "confidence"
        is_integer = series.dtype.kind in "iu"
        scale = {"low": low, "high": high, "isLog": is_log, "isInteger": is_integer}
        self.schema = {"name": self.name, "kind": "number", **scale}
        transform: Any = np.log if is_log else np.asarray
        offsets = transform(self.sort_keys.clip(low, high)) - transform(low)
        fractions = offsets / (transform(high) - transform(low)) if high > low else offsets + 0.5
        positions = np.minimum(fractions * POSITION_COUNT, POSITION_COUNT - 1)
        # A value that is not finite has the position POSITION_COUNT.
        self.positions = np.where(is_finite, positions, POSITION_COUNT).astype(np.int16)

    def get_cells(self, rows: np.ndarray) -> list[Any]:
        return encode_numbers(self.values[rows])

    def export_data(self) -> dict[str, Any]:
        return {"values": encode_numbers(self.values), "positions": self.positions.tolist()}


class ItemColumn:
    """Itemsets, sequences of itemsets, or single labels. A cell is a list of events in each case.

    `sets` has the distinct items of each row, as indices into `labels`, which has only the items
    that occur.
    """

    def __init__(self, series: pd.Series) -> None:
        self.name, self._series = str(series.name), series
        first = next(iter(series.dropna().head(1)), None)
        if isinstance(series.array, SequentialPatternArray):
            self.kind, itemsets = "sequence", series.array.astype("itemset")
        elif isinstance(series.array, ItemsetArray) or pd.api.types.is_list_like(first):
            self.kind, itemsets = "itemset", as_itemset_array(series)
        else:
            codes, values = pd.factorize(series)
            sets = FlatSets(np.r_[0, np.cumsum(codes >= 0)], codes[codes >= 0])
            self.kind, itemsets = "label", ItemsetArray(sets, pd.Index(values))
        is_used = np.bincount(itemsets.flat.codes, minlength=len(itemsets.labels)) > 0
        self.sets = recode_items(itemsets.flat, is_used.cumsum() - 1, int(is_used.sum()))
        self.lengths = self.sets.get_lengths()
        self._items = itemsets.labels[is_used].tolist()
        self.labels = list(map(str, self._items))
        self._lowercase_labels = [label.lower() for label in self.labels]
        self.schema = {"name": self.name, "kind": self.kind}

    @functools.cached_property
    def sort_keys(self) -> np.ndarray:
        """The rank of each row in the column's pandas sort order; NaN for a missing value."""
        series = self._series
        if self.kind == "itemset":
            series = pd.Series(as_itemset_array(series))
        elif series.dtype == object:
            series = series.map(str, na_action="ignore")  # Mixed types cannot be compared.
        codes, _ = pd.factorize(series, sort=True)
        return np.where(codes >= 0, codes, np.nan)

    def match_term(self, term: str, is_exact: bool) -> np.ndarray:
        """Return whether each row has an item whose label contains, or equals, `term`."""
        matches = [term == label if is_exact else term in label for label in self._lowercase_labels]
        return count_items_among(self.sets, np.flatnonzero(matches), len(self.labels)) > 0

    def compare_with_row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each row is contained in `row`, and whether it contains `row`."""
        items = take_sets(self.sets, np.array([row])).codes
        shared_counts = count_items_among(self.sets, items, len(self.labels))
        is_subset, is_superset = shared_counts == self.lengths, shared_counts == len(items)
        if self.kind == "sequence":
            (events,) = self._get_events(self._series.iloc[[row]])
            subsets, supersets = (self._series[mask] for mask in (is_subset, is_superset))
            is_subset[is_subset] = [_is_subsequence(e, events) for e in self._get_events(subsets)]
            is_superset[is_superset] = [
                _is_subsequence(events, other) for other in self._get_events(supersets)
            ]
        return is_subset, is_superset

    def get_cells(self, rows: np.ndarray) -> list[list[list[str]]]:
        cells = self._encode_cells(rows)
        return [[[self.labels[item] for item in event] for event in cell] for cell in cells]

    def export_data(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "cells": self._encode_cells(np.arange(len(self.lengths))),
            "ranks": [None if math.isnan(rank) else int(rank) for rank in self.sort_keys.tolist()],
        }

    def _encode_cells(self, rows: np.ndarray) -> list[list[list[int]]]:
        if self.kind == "sequence":
            ids = {item: index for index, item in enumerate(self._items)}
            patterns = self._get_events(self._series.iloc[rows])
            return [[[ids[item] for item in event] for event in events] for events in patterns]
        offsets, codes = (array.tolist() for array in take_sets(self.sets, rows))
        return [[codes[offsets[index] : offsets[index + 1]]] for index in range(len(rows))]

    @staticmethod
    def _get_events(series: pd.Series) -> list[tuple[Any, ...]]:
        return [events if isinstance(events, tuple) else () for events in series]


def _is_subsequence(events: tuple[Any, ...], other_events: tuple[Any, ...]) -> bool:
    remaining = iter(other_events)
    return all(any(event <= other for other in remaining) for event in events)


def create_column(series: pd.Series) -> NumericColumn | ItemColumn:
    return NumericColumn(series) if series.dtype.kind in "iuf" else ItemColumn(series)

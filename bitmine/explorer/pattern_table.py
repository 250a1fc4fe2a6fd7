"""Evaluation of the explorer's queries over all rows of a result.

static/report.js implements `compute_view` and `compute_details` again for the saved report, and a
browser test compares the two. Columns and rows are identified by position.

A query has `searches` (text by column, or by "any" for all pattern columns), `ranges` ([minimum,
maximum] by column, inclusive, None for no bound), `sortColumn`, `isDescending`, `page`, and the
scatter plot's columns `x` and `y`.
"""

from typing import Any

import numpy as np
import pandas as pd

from bitmine.explorer.columns import (
    POSITION_COUNT,
    ItemColumn,
    NumericColumn,
    create_column,
    parse_search_terms,
)
from bitmine.explorer.contingency import compute_contingency_tables

type Query = dict[str, Any]

_PAGE_SIZE, _RELATED_COUNT, _BIN_COUNT = 10, 5, 25
_GRID_WIDTH, _GRID_HEIGHT = 50, 40  # The scatter plot has one marker per non-empty grid cell.
_PATTERN_NAMES = ("itemsets", "patterns", "antecedents")
# A more general or more specific pattern has the same values in these columns.
_CONTEXT_NAMES = ("consequents", "group")
# The first of these that a result has is the scatter plot's y axis.
_MEASURE_NAMES = ("confidence", "mean", "other_support", "value", "length")


class PatternTable:
    """A result frame, indexed for filtering, sorting and aggregation."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame.copy(deep=False)  # Copy-on-write isolates it from the caller's edits.
        self.columns = [create_column(series) for _, series in self.frame.items()]
        columns = list(enumerate(self.columns))
        self._numeric = {i: column for i, column in columns if isinstance(column, NumericColumn)}
        self._textual = {i: column for i, column in columns if isinstance(column, ItemColumn)}
        patterns = [i for i, column in self._textual.items() if column.kind != "label"]
        if len(frame) and not patterns:
            names = [column.name for column in self.columns[:20]]
            raise ValueError(f"result has no column of itemsets or patterns. It has: {names}.")
        patterns = patterns or [*self._textual]
        key = [i for i in patterns if self.columns[i].name in _PATTERN_NAMES] or patterns
        # A sequential rule's consequent_count ignores order, so it is no marginal total.
        self.is_sequential = any(column.kind == "sequence" for column in self._textual.values())
        self._contingency = None if self.is_sequential else compute_contingency_tables(self.frame)
        noun = "rule" if "antecedents" in frame else "pattern"
        self.schema: dict[str, Any] = {
            "title": f"{len(frame):,} {noun}{'' if len(frame) == 1 else 's'}",
            "columns": [column.schema for column in self.columns],
            "patternColumns": patterns,
            "keyColumn": next(iter(key), None),
            "contextColumns": [i for i in self._textual if self.columns[i].name in _CONTEXT_NAMES],
            "contingencyHeaders": self._contingency and self._contingency.headers,
            "positionCount": POSITION_COUNT,
            "pageSize": _PAGE_SIZE,
            "relatedCount": _RELATED_COUNT,
            "binCount": _BIN_COUNT,
            "gridSize": [_GRID_WIDTH, _GRID_HEIGHT],
        }
        indices = {column.name: i for i, column in self._numeric.items()}
        x = indices.get("support", min(self._numeric, default=None))
        measures = [indices[name] for name in _MEASURE_NAMES if name in indices]
        self.initial_query: Query = {
            "searches": {},
            "ranges": {},
            "sortColumn": None,
            "isDescending": True,
            "page": 0,
            "x": x,
            "y": next(iter(measures), max(self._numeric, default=None)),
        }
        self.schema["initialQuery"] = self.initial_query

    def filter_rows(self, query: Query) -> np.ndarray:
        """Return the ascending positions of the rows that match the searches and ranges."""
        is_selected = np.ones(len(self.frame), bool)
        for key, text in query["searches"].items():
            indices = self.schema["patternColumns"] if key == "any" else [int(key)]
            for term in parse_search_terms(text):
                matches = [self._textual[index].match_term(*term) for index in indices]
                is_selected &= np.logical_or.reduce(matches)
        for key, (minimum, maximum) in query["ranges"].items():
            values = self._numeric[int(key)].sort_keys
            if minimum is not None:
                is_selected &= values >= minimum
            if maximum is not None:
                is_selected &= values <= maximum
        return np.flatnonzero(is_selected)

    def sort_rows(self, rows: np.ndarray, query: Query, limit: int) -> np.ndarray:
        """Return the first `limit` of `rows` in the query's order: stable, missing values last."""
        if query["sortColumn"] is None:
            return rows[:limit]
        keys = self.columns[query["sortColumn"]].sort_keys[rows]
        keys = -keys if query["isDescending"] else keys
        if limit < len(rows) and not np.isnan(bound := np.partition(keys, limit)[limit]):
            is_candidate = keys <= bound
            rows, keys = rows[is_candidate], keys[is_candidate]
        return rows[keys.argsort(kind="stable")[:limit]]

    def compute_view(self, query: Query) -> dict[str, Any]:
        """Return one page of the matching rows, and the histograms and scatter plot of all."""
        rows = self.filter_rows(query)
        page = max(0, min(query["page"], (len(rows) - 1) // _PAGE_SIZE))
        page_rows = self.sort_rows(rows, query, (page + 1) * _PAGE_SIZE)[page * _PAGE_SIZE :]
        histograms = {}
        for index, column in self._numeric.items():
            counts = np.bincount(column.positions[rows], minlength=POSITION_COUNT)[:POSITION_COUNT]
            histograms[str(index)] = counts.reshape(_BIN_COUNT, -1).sum(axis=1).tolist()
        return {
            "query": query | {"page": page},
            "matchCount": len(rows),
            "records": self._get_records(page_rows),
            "histograms": histograms,
            "markers": self._compute_markers(rows, query),
        }

    def compute_details(self, row: int) -> dict[str, Any]:
        """Return a row's contingency table, and its more general and more specific patterns."""
        key_column = self._textual[self.schema["keyColumn"]]
        is_subset, is_superset = key_column.compare_with_row(row)
        is_related = is_subset != is_superset
        for index in self.schema["contextColumns"]:
            is_related &= np.logical_and(*self._textual[index].compare_with_row(row))
        details = {
            "record": self._get_records(np.array([row]))[0],
            "contingency": self._contingency and self._contingency.counts[row].tolist(),
        }
        for name, is_member in (("general", is_subset), ("specific", is_superset)):
            rows = np.flatnonzero(is_related & is_member)
            distances = abs(key_column.lengths[rows] - key_column.lengths[row])
            nearest_rows = rows[distances.argsort(kind="stable")[:_RELATED_COUNT]]
            details[name] = {"count": len(rows), "records": self._get_records(nearest_rows)}
        return details

    def export_data(self) -> dict[str, Any]:
        """Return everything that static/report.js needs to evaluate queries."""
        return {
            "schema": self.schema,
            "rowCount": len(self.frame),
            "columns": [column.export_data() for column in self.columns],
            "contingency": self._contingency and self._contingency.counts.tolist(),
        }

    def _get_records(self, rows: np.ndarray) -> list[dict[str, Any]]:
        cells = zip(*(column.get_cells(rows) for column in self.columns), strict=True)
        return [
            {"row": row, "cells": list(row_cells)}
            for row, row_cells in zip(rows.tolist(), cells, strict=True)
        ]

    def _compute_markers(self, rows: np.ndarray, query: Query) -> list[list[int]]:
        """Return [x position, y position, row count, first row] for each non-empty grid cell."""
        if query["x"] is None:
            return []
        x, y = (self._numeric[query[axis]].positions for axis in "xy")
        # Values that are not finite are in an additional grid row or column, which is dropped.
        cells = x[rows] // (POSITION_COUNT // _GRID_WIDTH) * (_GRID_HEIGHT + 1)
        cells = (cells + y[rows] // (POSITION_COUNT // _GRID_HEIGHT)).astype(np.intp)
        counts = np.bincount(cells)
        first_rows = np.full(len(counts), len(self.frame))
        np.minimum.at(first_rows, cells, rows)
        first_rows, counts = first_rows[counts > 0], counts[counts > 0]
        markers = np.column_stack([x[first_rows], y[first_rows], counts, first_rows])
        return markers[(markers[:, :2] < POSITION_COUNT).all(axis=1)].tolist()

"""The rows of the user's data that match a selected pattern, or that are counterexamples to it."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.rules.evaluation import check_taxonomy
from bitmine.sequences import Sequences
from bitmine.subgroups import cover_subgroups
from bitmine.subgroups.comparison import read_groups
from bitmine.subgroups.population import read_population
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.encoding import check_common_items
from bitmine.transactions.frames import as_frame

_EXAMPLE_COUNT, _MAX_ITEMS_PER_EXAMPLE = 5, 30

type Events = list[list[Any]]


class _ExampleSource(Protocol):
    data: Transactions | Sequences | pd.DataFrame

    def classify_rows(self, pattern: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
        """Return which rows match a row of the result, and which agree with its prediction."""


def create_example_finder(
    result: pd.DataFrame, data: Any, target: Any, is_sequential: bool
) -> Callable[[int], list[dict[str, Any]]]:
    """Validate `data`, and return a function from a row of `result` to its lists of examples."""
    source: _ExampleSource
    metadata = result.attrs.get("bitmine", {})
    if not {"itemsets", "patterns", "antecedents"} & {*result.columns}:
        raise ValueError(
            "With data, result must have the column itemsets, patterns or antecedents."
        )
    if metadata.get("family") == "subgroups":
        source = _SubgroupExamples(result, data, target, metadata)
    elif target is not None and "group" not in result:
        raise ValueError("target applies only to results of find_subgroups and compare_groups.")
    elif is_sequential:
        source = _SequenceExamples(result, data, metadata.get("max_gap"))
    else:
        source = _TransactionExamples(result, data, target)

    def find_examples(row: int) -> list[dict[str, Any]]:
        is_match, is_confirmed = source.classify_rows(result.iloc[row])
        if is_confirmed is None:
            return [_format_examples("Matching rows", source.data, is_match)]
        return [
            _format_examples("Matching rows", source.data, is_match & is_confirmed),
            _format_examples("Counterexamples", source.data, is_match & ~is_confirmed),
        ]

    return find_examples


def _format_examples(title: str, data: Any, is_example: np.ndarray) -> dict[str, Any]:
    records, rows = [], np.flatnonzero(is_example)
    for key, events in zip(*_read_rows(data, rows[:_EXAMPLE_COUNT]), strict=True):
        shown_events, remaining_count = [], _MAX_ITEMS_PER_EXAMPLE
        for event in events:
            if remaining_count > 0:
                shown_events.append([str(item) for item in event[:remaining_count]])
            remaining_count -= len(event)
        omitted_count = max(0, -remaining_count)
        records.append({"key": str(key), "events": shown_events, "omittedCount": omitted_count})
    return {"title": title, "count": len(rows), "records": records}


def _read_rows(data: Any, rows: np.ndarray) -> tuple[pd.Index, list[Events]]:
    """Return the keys and the contents of the rows at the ascending positions `rows`."""
    if isinstance(data, pd.DataFrame):
        records = data.iloc[rows].astype(object).to_dict("records")
        return data.index[rows], [[[f"{k}={v}" for k, v in row.items()]] for row in records]
    if isinstance(data, Sequences):
        offsets, events = data.database.offsets, ItemsetArray(data.database.events, data.items)
        contents = [list(map(list, events[offsets[row] : offsets[row + 1]])) for row in rows]
        return data.database.keys[rows], contents
    is_selected = np.zeros(len(data.index), bool)
    is_selected[rows] = True
    offsets, items = data.database.select_rows(is_selected).get_all_rows()
    return data.index[rows], [[data.items[items[a:b]].tolist()] for a, b in pairwise(offsets)]


def _validate_items(result: pd.DataFrame, items: pd.Index) -> None:
    name = next(name for name in ("itemsets", "patterns", "antecedents") if name in result)
    check_common_items(result[name].astype("itemset").array.labels, items)


class _TransactionExamples:
    """For itemsets, association rules and group comparisons."""

    def __init__(self, result: pd.DataFrame, data: Any, by: Any) -> None:
        self.data: Any = as_transactions(data)
        _validate_items(result, self.data.items)
        check_taxonomy(result, self.data)
        self._row_groups = None
        if by is not None:
            self.data, codes, groups = read_groups(self.data, by)
            self._row_groups = groups.take(codes)

    def classify_rows(self, pattern: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
        def compute_cover(name: str) -> np.ndarray:
            itemsets = as_itemset_array([pattern[name]])
            return self.data.cover(itemsets, unknown="absent").to_numpy()[:, 0]

        if "antecedents" in pattern:
            return compute_cover("antecedents"), compute_cover("consequents")
        if self._row_groups is None:
            return compute_cover("itemsets"), None
        return compute_cover("itemsets"), self._row_groups.isin([pattern["group"]])


class _SubgroupExamples:
    """A row agrees with a subgroup if its target deviates from the mean in the same direction."""

    def __init__(
        self, result: pd.DataFrame, data: Any, target: Any, metadata: dict[str, Any]
    ) -> None:
        self.data: Any = data if isinstance(data, Transactions) else as_frame(data)
        self._is_confirmed = None
        if target is not None:
            self.data, values, *_ = read_population(self.data, target, None)
            sign = 1 if metadata["direction"] == "high" else -1
            self._is_confirmed = sign * (values - metadata["overall_mean"]) > 0
        cover_subgroups(result.head(1), self.data)  # Raises if a column or every item is missing.

    def classify_rows(self, pattern: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
        cover = cover_subgroups([pattern["itemsets"]], self.data)
        return cover.to_numpy()[:, 0], self._is_confirmed


class _SequenceExamples:
    """For sequential patterns and rules."""

    def __init__(self, result: pd.DataFrame, data: Any, max_gap: Any) -> None:
        self.data: Any = Sequences(data)
        _validate_items(result, self.data.items)
        self._max_gap = max_gap

    def classify_rows(self, pattern: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
        def compute_cover(*events: frozenset) -> np.ndarray:
            return np.asarray(self.data.cover(events, max_gap=self._max_gap, unknown="absent"))

        if "patterns" in pattern:
            return compute_cover(*pattern["patterns"]), None
        prefix = pattern["antecedents"]
        return compute_cover(*prefix), compute_cover(*prefix, pattern["consequents"])

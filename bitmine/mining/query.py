"""Validation of a miner's arguments, and their translation to item ids and support counts."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bitmine.algorithms.problem import Family, Problem
from bitmine.itemsets.labels import get_item_ids, get_vocabulary
from bitmine.mining.thresholds import resolve_min_count
from bitmine.runtime.arguments import validate_choice, validate_integer, validate_optional_integer
from bitmine.transactions import Transactions
from bitmine.transactions.database import TransactionDatabase

type UnknownItemPolicy = Literal["error", "absent"]

_ABSENT_ITEM = -1


class ItemsetQuery(NamedTuple):
    family: Family
    min_support: float | None
    min_count: int
    top_k: int | None
    min_len: int
    max_len: int | None
    include: tuple[int, ...]  # Ascending item ids; `_ABSENT_ITEM` for a label that the data lacks.
    exclude: np.ndarray
    parent_ids: np.ndarray | None = None  # As in `Transactions`.

    @property
    def has_constraints(self) -> bool:
        """Whether lengths, `include` or a taxonomy may omit or shorten itemsets of the family."""
        has_length_bounds = self.min_len > 1 or self.max_len is not None
        return has_length_bounds or bool(self.include) or self.parent_ids is not None

    def find_frequent_items(self, database: TransactionDatabase) -> np.ndarray:
        """Return a mask of the items that reach `min_count` and are not excluded."""
        is_frequent = database.support_counts >= self.min_count
        is_frequent[self.exclude] = False
        return is_frequent

    def build_problem(self, database: TransactionDatabase) -> Problem | None:
        """Return the problem, or None if the item supports prove that its result is empty."""
        is_frequent = self.find_frequent_items(database)
        items = is_frequent.nonzero()[0]
        max_len = min(self.max_len or len(items), len(items))
        if max(self.min_len, len(self.include)) > max_len:
            return None
        if not all(item != _ABSENT_ITEM and is_frequent[item] for item in self.include):
            return None
        constraints = self.min_count, self.min_len, max_len, self.include
        return Problem(database, self.family, items, *constraints, top_k=self.top_k or 0)

    def to_metadata(self, transaction_count: int) -> dict[str, Any]:
        return {
            "family": self.family,
            "n_transactions": transaction_count,
            "min_support": self.min_support,
            "min_count": self.min_count,
            "top_k": self.top_k,
            "min_len": self.min_len,
            "max_len": self.max_len,
            "n_included": len(self.include),
            "n_excluded": len(self.exclude),
        }


def parse_query(
    family: Family,
    transactions: Transactions,
    min_support: float | None,
    *,
    min_count: int | None,
    min_len: int = 1,
    max_len: int | None = None,
    include: object = (),
    exclude: object = (),
    unknown: UnknownItemPolicy = "error",
    top_k: int | None = None,
) -> ItemsetQuery:
    """Validate the arguments of a miner against `transactions`."""
    top_k = validate_optional_integer("top_k", top_k)
    if min_support is None and min_count is None and (top_k is None or family == "maximal"):
        raise ValueError(
            "Maximal itemsets depend on a threshold: pass min_support or min_count."
            if family == "maximal"
            else "At least one of min_support, min_count or top_k is required; all are None. "
            "Example: min_support=0.01."
        )
    min_count = resolve_min_count(min_support, min_count, transactions.n_transactions)
    min_len = validate_integer("min_len", min_len)
    max_len = validate_optional_integer("max_len", max_len)
    if max_len is not None and min_len > max_len:
        raise ValueError(f"min_len={min_len} is above max_len={max_len}")
    labels = transactions.items
    included = set()
    for name, item_ids in _resolve_names("include", include, labels, unknown):
        if len(item_ids) > 1:
            raise ValueError(
                f"include has the column {name!r}, but a transaction has only one of its items. "
                f"Pass an item, such as {labels[item_ids[0]]!r}."
            )
        included.update(item_ids or [_ABSENT_ITEM])
    excluded = resolve_items("exclude", exclude, labels, unknown)
    if conflicts := included.intersection(excluded.tolist()):
        raise ValueError(f"{labels.tolist()[min(conflicts)]!r} is in both include and exclude")
    min_support = None if min_support is None else float(min_support)
    return ItemsetQuery(
        family,
        min_support,
        min_count,
        top_k,
        min_len,
        max_len,
        tuple(sorted(included)),
        excluded,
        getattr(transactions, "parent_ids", None),  # `DaskTransactions` has no taxonomy.
    )


def resolve_items(
    parameter: str, value: object, labels: pd.Index, unknown: UnknownItemPolicy = "error"
) -> np.ndarray:
    """Return the ascending, distinct item ids that the argument `parameter=value` names.

    A label or a string is one name, any other iterable is several, and None is none. A name is a
    label, or a categorical column, which stands for all its items. Any other name raises
    `ValueError` with the nearest labels, or matches no item if `unknown` is "absent".
    """
    matches = _resolve_names(parameter, value, labels, unknown)
    return np.array(sorted({item for _, item_ids in matches for item in item_ids}), np.int64)


def _resolve_names(
    parameter: str, value: Any, labels: pd.Index, unknown: UnknownItemPolicy
) -> list[tuple[Any, list[int]]]:
    """Return each name in `value` with the ids of its items."""
    validate_choice("unknown", unknown, ("error", "absent"))
    if value is None or (isinstance(value, tuple) and not value):
        return []
    vocabulary = get_vocabulary(labels)
    with suppress(TypeError):  # An unhashable value is no label.
        if value in vocabulary.position:
            value = [value]
    if hasattr(value, "to_pylist"):  # Iteration over an Arrow array yields Arrow scalars.
        value = value.to_pylist()
    is_single_name = isinstance(value, str | bytes) or not isinstance(value, Iterable)
    names = [value] if is_single_name else list(value)
    try:
        name_ids = vocabulary.find_names(names)
    except TypeError as error:
        raise TypeError(f"{parameter} must be an item or an iterable of items: {error}") from None
    column_items = _group_items_by_column(vocabulary.objects) if -1 in name_ids else {}
    matches = []
    for name, item_id in zip(names, name_ids, strict=True):
        item_ids = [item_id] if item_id >= 0 else column_items.get(str(name), [])
        if not item_ids and unknown == "error":
            try:
                get_item_ids([name], labels)
            except ValueError as error:
                raise ValueError(
                    f"Unknown name in {parameter}. {error} To allow items that the data lacks, "
                    "pass unknown='absent'."
                ) from None
        matches.append((name, item_ids))
    return matches


def _group_items_by_column(labels: Iterable[object]) -> dict[str, list[int]]:
    """Group labels such as "sex=male", "age>60" and "20<age<=60" by their column name."""
    column_items: dict[str, list[int]] = {}
    number = r"-?\d[\d.e+-]*"
    bin_pattern = re.compile(rf"(?:{number}<)?(.*)(?:<=|>){number}", re.DOTALL)
    for item_id, label in enumerate(labels):
        if isinstance(label, str):
            # Both a column name and a value may contain "=", so each one may be the separator.
            columns = {label[: separator.start()] for separator in re.finditer("=", label)}
            if bin_match := bin_pattern.fullmatch(label):
                columns.add(bin_match[1])
            for column in columns:
                column_items.setdefault(column, []).append(item_id)
    return column_items

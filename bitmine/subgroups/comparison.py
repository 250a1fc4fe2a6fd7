"""`compare_groups`: the itemsets that are more frequent in one group than in the other rows."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.algorithms.collectors import ScoredCollector
from bitmine.errors import ResultTooLarge
from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import FlatSets, concat_sets, take_sets
from bitmine.itemsets.frame import build_frame
from bitmine.itemsets.labels import sort_labels
from bitmine.mining.collection import collect_itemsets
from bitmine.mining.query import ItemsetQuery, UnknownItemPolicy, parse_query, resolve_items
from bitmine.mining.thresholds import resolve_min_count
from bitmine.primitives.csr import CsrArrays, group_by_key
from bitmine.rules.measures import MIN_P_VALUE, ContingencyTable, compute_fisher_p
from bitmine.rules.query import BonferroniCorrection, RuleConstraints, validate_optional_number
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.database import (
    HorizontalDatabase,
    TransactionDatabase,
    choose_representation,
)
from bitmine.transactions.frames import from_polars, recode_values
from bitmine.transactions.taxonomy import include_ancestors
from bitmine.transactions.validation import align_series, factorize_normalized

# The score is the determinant of the contingency table: the difference in support, times the sizes
# of the group and of the other rows. As an integer, it ties where the difference does.
_RECORD_DTYPE = np.dtype(
    [
        ("score", "f8"),
        ("count", "i8"),
        ("other_count", "i8"),
        ("p_value", "f8"),
        ("p_adjusted", "f8"),
    ]
)
_BYTES_PER_RESULT = 3 * _RECORD_DTYPE.itemsize + 48  # Concatenation, and the derived columns.
_BYTES_PER_ENTRY = 8  # The CSR rows, and one group's copy of them.
_BYTES_PER_ROW = 48


def compare_groups(
    data: Any,
    by: Any,
    *,
    min_support: float | None = None,
    min_count: int | None = None,
    min_len: int = 1,
    max_len: int | None = None,
    alpha: float | None = 0.05,
    top_k: int | None = None,
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Find the itemsets that are more frequent in a group than in all the other transactions.

    The candidates of a group are the closed itemsets of its own transactions.

    Parameters
    ----------
    data : Transactions or data for it
        The transactions.
    by : name, or one label per transaction
        The name of an attribute, or of a column of `from_categorical`, which is then excluded.
        A Series is aligned with `data.index`. Transactions whose label is missing are left out.
    min_support, min_count : float and int, optional
        The thresholds within each group. One of them, or `top_k`, is required.
    min_len, max_len : int, optional
        Return only itemsets with a number of items in this range.
    alpha : float or None, default 0.05
        The family-wise error rate of Fisher's one-sided exact test, corrected over the groups and
        over every itemset that could have been tested. None keeps all candidates.
    top_k : int, optional
        Return only the first `top_k` itemsets of each group.
    exclude, unknown, max_results, max_memory, n_jobs, progress
        As in `closed_itemsets`.

    Returns
    -------
    DataFrame
        `group`, `itemsets`, `count`, `support`, `other_count`, `other_support`, `support_ratio`,
        `p_value` and `p_adjusted`; by group, then by descending `support - other_support`.

    Examples
    --------
    >>> baskets = [["tea", "jam"]] * 10 + [["coffee", "jam"]] * 10
    >>> differences = compare_groups(baskets, ["Ayr"] * 10 + ["Ely"] * 10, min_support=0.5)
    >>> differences[["group", "itemsets", "support", "other_support"]]
      group       itemsets  support  other_support
    0   Ayr     {jam, tea}      1.0            0.0
    1   Ely  {coffee, jam}      1.0            0.0
    """
    alpha = validate_optional_number("alpha", alpha, 1)
    transactions = as_transactions(data)
    by, group_items = _resolve_column(transactions, by)
    transactions, row_groups, groups = read_groups(transactions, by)
    constraints: dict[str, Any] = {"min_len": min_len, "max_len": max_len, "top_k": top_k}
    constraints |= {"min_count": min_count, "exclude": exclude, "unknown": unknown}
    query = parse_query("closed", transactions, min_support, **constraints)
    # `parse_query` applied `min_support` to all rows, but it applies to each group.
    query = query._replace(min_count=resolve_min_count(None, min_count, 0))
    if (parent_ids := transactions.parent_ids) is not None:  # A group implies its own ancestors.
        lineage = FlatSets(np.array([0, len(group_items)]), group_items)
        group_items = include_ancestors(lineage, parent_ids).items
    query = query._replace(exclude=np.union1d(query.exclude, group_items))
    database = transactions.database
    sizes = np.bincount(row_groups, database.weights).astype(np.int64)
    limits: dict[str, Any] = {"max_results": max_results, "max_memory": max_memory}
    try:
        with ExecutionContext(**limits, n_jobs=n_jobs, progress=progress) as context:
            tests = {
                size: _plan_test(query, database, size, len(groups), alpha)
                for size in np.unique(sizes).tolist()
            }
            results = list(_search_groups(transactions, row_groups, sizes, tests, context))
            sets = concat_sets([sets for _, sets, _ in results], context)
    except ResultTooLarge as error:
        raise ResultTooLarge(
            f"{error} In a small group, min_support is a low count. Try a higher min_count or "
            "min_support, max_len or top_k."
        ) from None
    records = np.concatenate([np.empty(0, _RECORD_DTYPE), *(part for _, _, part in results)])
    group_ids = np.array([group for group, _, _ in results], np.int64)
    group_ids = group_ids.repeat([len(part) for _, _, part in results])
    support = records["count"] / sizes[group_ids]
    other_support = records["other_count"] / (database.total_weight - sizes[group_ids])
    labels = groups[group_ids]
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.remove_unused_categories()
    with np.errstate(divide="ignore"):
        columns = {
            "group": pd.Series(labels),
            "itemsets": ItemsetArray.from_flat(sets, transactions.items),
            "count": records["count"].copy(),
            "support": support,
            "other_count": records["other_count"].copy(),
            "other_support": other_support,
            "support_ratio": support / other_support,
            "p_value": records["p_value"].copy(),
            "p_adjusted": records["p_adjusted"].copy(),
        }
    frame = build_frame(columns)
    metadata = {"family": "group comparison", "n_groups": len(groups), "alpha": alpha}
    frame.attrs["bitmine"] = query.to_metadata(database.total_weight) | metadata
    return frame


def _resolve_column(transactions: Transactions, by: Any) -> tuple[Any, np.ndarray]:
    """Return the labels that `by` gives or names, and the ids of the items that encode them."""
    names, no_items = transactions.attributes.columns.tolist(), np.empty(0, np.int64)
    if pd.api.types.is_list_like(by) and not (isinstance(by, tuple) and by in names):
        return from_polars(by), no_items
    if by in names:
        return transactions.attributes[by], no_items
    items = resolve_items("by", by, transactions.items, "absent")
    offsets, entries = transactions.database.to_csr(items)
    if not len(items) or by in transactions.items or (lengths := np.diff(offsets)).max() > 1:
        raise ValueError(
            f"by={by!r} is neither among the attributes {names} nor a categorical column. "
            "Read a long table with attributes=COLUMN, or pass one label per transaction."
        )
    codes = np.full(len(lengths), -1)
    codes[lengths == 1] = entries
    return pd.Categorical.from_codes(codes, transactions.items[items].tolist()), items


def read_groups(transactions: Transactions, by: Any) -> tuple[Transactions, np.ndarray, pd.Index]:
    """Return the transactions that have a label, the group id of each, and the sorted labels."""
    by, row_count = _resolve_column(transactions, by)[0], transactions.database.row_count
    if isinstance(by, set | frozenset) or getattr(by, "ndim", 1) != 1:
        raise TypeError(f"by must be one label per transaction, not a {type(by).__name__}.")
    column = by.to_pandas() if hasattr(by, "to_pandas") else by
    if isinstance(column, dict | pd.Series):
        column = align_series(pd.Series(column), transactions.index, "by")
    if len(column := pd.Series(column)) != row_count:
        raise ValueError(
            f"by must have one label for each of {row_count:,} transactions, not {len(column):,}."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, groups = column.factorize(sort=True)
    else:
        codes, uniques = factorize_normalized(column, "by")
        groups = pd.Index(uniques, tupleize_cols=False)
        if groups.dtype == object:
            order = groups.get_indexer(pd.Index(sort_labels(groups), object, tupleize_cols=False))
        else:
            order = groups.argsort()
        codes, groups = recode_values(codes, order.argsort()), groups[order].infer_objects()
    if len(groups) < 2:
        raise ValueError(f"by must have at least two distinct labels, but has {groups.tolist()}.")
    if not (has_label := codes >= 0).all():
        transactions = transactions.select_rows(has_label)
    return transactions, codes[has_label].astype(np.int32), groups


class _GroupTest(NamedTuple):
    """The query and the significance test for the groups of one size."""

    query: ItemsetQuery
    size: int
    correction: BonferroniCorrection
    alpha: float

    def compute_p_values(
        self, table: ContingencyTable, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the p-values and the adjusted p-values of itemsets of these `lengths`."""
        p_values = np.maximum(compute_fisher_p(table), MIN_P_VALUE)
        return p_values, np.minimum(p_values * self.correction.compute_factors(lengths + 1), 1)


def _plan_test(
    query: ItemsetQuery,
    database: TransactionDatabase,
    size: int,
    group_count: int,
    alpha: float | None,
) -> _GroupTest | None:
    """Return the test for a group of `size` transactions, or None if no itemset can pass it."""
    query = query._replace(min_count=resolve_min_count(query.min_support, query.min_count, size))
    # The items that are frequent in all rows, since the correction must not depend on the labels.
    item_count = int(query.find_frequent_items(database).sum())
    if not item_count:
        return None
    # An itemset in a group is the rule "itemset -> group", which has one item more.
    is_item = np.arange(item_count + group_count) < item_count
    max_len = min(query.max_len or item_count, item_count)
    correction = BonferroniCorrection(RuleConstraints(is_item, ~is_item, True, max_len + 1))
    test = _GroupTest(query, size, correction, 1.0 if alpha is None else alpha)

    def can_pass(count: int) -> bool:
        # The best case is a single item that occurs only in the group. The factor covers rounding.
        table = ContingencyTable([count], [count], size, database.total_weight)
        return test.compute_p_values(table, np.array([1]))[1][0] <= test.alpha * (1 + 1e-6)

    counts = range(query.min_count, size + 1)
    counts = counts[bisect.bisect_left(counts, True, key=can_pass) :]
    return test._replace(query=query._replace(min_count=counts[0])) if counts else None


class _DifferenceCollector(ScoredCollector):
    """Counts a group's itemsets in all the transactions, and stores those that pass the test."""

    def __init__(
        self,
        test: _GroupTest,
        min_count: int,
        transactions: Transactions,
        context: ExecutionContext,
    ) -> None:
        super().__init__(test.query.top_k, min_count, _RECORD_DTYPE, context)
        self._test, self._counter = test, transactions.counter
        self._total = transactions.n_transactions

    @property
    def required_count(self) -> int:
        """A lower bound on the count that reaches `min_score`, even with no other occurrence."""
        return int(max(0, self.min_score / (self._total - self._test.size) * (1 - 1e-9)))

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        context = self._context.create_child_context(thread_count=1)
        margins = self._test.size, self._total, context
        total_counts = self._counter.count(sets, context)
        scores = ContingencyTable(counts, total_counts, *margins).determinant
        indices = np.flatnonzero(scores >= self.min_score)
        records = np.empty(len(indices), _RECORD_DTYPE)
        records["score"], records["count"] = scores[indices], counts[indices]
        records["other_count"] = total_counts[indices] - counts[indices]
        table = ContingencyTable(counts[indices], total_counts[indices], *margins)
        records["p_value"], records["p_adjusted"] = self._test.compute_p_values(
            table, sets.get_lengths()[indices]
        )
        is_significant = records["p_adjusted"] <= self._test.alpha
        self.store_sets(sets, indices[is_significant], records[is_significant])
        with self._lock:
            self.min_count = max(self.min_count, self.required_count)


def _search_groups(
    transactions: Transactions,
    row_groups: np.ndarray,
    sizes: np.ndarray,
    tests: dict[int, _GroupTest | None],
    context: ExecutionContext,
) -> Iterator[tuple[int, FlatSets, np.ndarray]]:
    """Yield the id, the itemsets and the records of each group that has a test."""
    database = transactions.database
    entry_count = int(database.occurrence_counts.sum())
    context.reserve_memory(_BYTES_PER_ENTRY * entry_count + _BYTES_PER_ROW * database.row_count)
    offsets, items = database.get_all_rows()
    all_rows = FlatSets(offsets, items.view(np.uint32))
    members = group_by_key(row_groups, np.arange(len(row_groups), dtype=np.int32), len(sizes))
    for group, size in enumerate(sizes.tolist()):
        if (test := tests[size]) is None:
            continue
        rows = members.items[members.offsets[group] : members.offsets[group + 1]]
        offsets, items = take_sets(all_rows, rows)
        group_database = choose_representation(
            HorizontalDatabase.from_raw_lists(
                CsrArrays(offsets, items.view(np.int32)), database.item_count
            )
        )
        if database.weights is not None:
            group_database = group_database.with_weights(database.weights[rows])
        sets, records = _search_group(transactions, group_database, test, context)
        context.add_results(len(records))
        context.reserve_memory(_BYTES_PER_RESULT * len(records) + sets.codes.nbytes)
        context.add_progress(size / database.total_weight)
        yield group, sets, records


def _search_group(
    transactions: Transactions,
    group_database: TransactionDatabase,
    test: _GroupTest,
    context: ExecutionContext,
) -> tuple[FlatSets, np.ndarray]:
    """Return one group's results.

    The difference in support is at most the support in the group. So under `top_k`, the threshold
    descends only until no itemset below it can reach the k-th difference.
    """
    query = test.query
    min_count = query.min_count if query.top_k is None else max(query.min_count, test.size // 8)
    while True:
        # A child context ends the search's reservations, and keeps its progress separate.
        search_context = context.create_child_context()
        search_context.max_results = context.max_results
        search_context.result_count = context.result_count
        collector = _DifferenceCollector(test, min_count, transactions, search_context)
        attempt = query._replace(min_count=min_count, top_k=None)
        best_first = query.top_k is not None
        collect_itemsets(attempt, group_database, "auto", collector, search_context, best_first)
        result = collector.build_result()
        lowest_count = max(query.min_count, collector.required_count)
        if min_count <= lowest_count:
            return result
        min_count = max(lowest_count, min_count // 2)

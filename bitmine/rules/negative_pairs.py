"""Pairs of frequent items that occur together less often than independence predicts."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bitmine.errors import ResultTooLarge
from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import get_code_dtype
from bitmine.itemsets.frame import build_frame
from bitmine.mining.query import UnknownItemPolicy, resolve_items
from bitmine.mining.thresholds import resolve_min_count
from bitmine.primitives.csr import compute_offsets
from bitmine.rules.family import matrix_to_sets
from bitmine.rules.measures import (
    COUNT_COLUMNS,
    MIN_P_VALUE,
    ContingencyTable,
    build_measure_columns,
    compute_fisher_p,
    validate_measures,
)
from bitmine.rules.query import validate_optional_number
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.arguments import validate_optional_integer
from bitmine.runtime.chunks import split_by_cost
from bitmine.transactions import Transactions, as_transactions

_PAIRS_PER_TASK = 1 << 13
# The fields are in sort order: the most negative leverage first, then by item id.
_PAIR_DTYPE = np.dtype(
    [("determinant", "f8"), ("first", "i4"), ("second", "i4"), ("count", "i8"), ("p_value", "f8")]
)
_BYTES_PER_PAIR = 3 * _PAIR_DTYPE.itemsize + 64  # Copies for sorting, and the columns.


def find_negative_pairs(
    data: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    alpha: float | None = 0.05,
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    measures: str | Iterable[str] = (),
    top_k: int | None = None,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Find the pairs of frequent items with a lift below 1, such as substitute products.

    Parameters
    ----------
    data : Transactions or data for it
        The transactions.
    min_support : float, optional
        The minimum fraction of transactions that contain each item. The pair may be in none.
    min_count : int, optional
        The minimum number of those transactions. One of the two thresholds is required.
    alpha : float or None, default 0.05
        The family-wise error rate of Fisher's one-sided exact test, with the Bonferroni correction
        over all pairs of frequent items. None keeps every pair with a lift below 1.
    exclude, unknown, measures, top_k, max_results, max_memory, n_jobs, progress
        As in `association_rules`.

    Returns
    -------
    DataFrame
        One row per pair, by ascending leverage and then in item order. It has the columns of
        `association_rules`, with the earlier item as antecedent, and `expected_count`, `p_value`
        and `p_adjusted`.

    Examples
    --------
    >>> baskets = [["tea", "jam"]] * 10 + [["coffee", "jam"]] * 10
    >>> pairs = find_negative_pairs(baskets, min_count=5)
    >>> pairs[["antecedents", "consequents", "count", "expected_count"]]
      antecedents consequents  count  expected_count
    0    {coffee}       {tea}      0             5.0
    """
    if min_support is None and min_count is None:
        raise ValueError("find_negative_pairs needs min_support or min_count; both are None.")
    alpha, measures = validate_optional_number("alpha", alpha, 1), validate_measures(measures)
    top_k = validate_optional_integer("top_k", top_k)
    transactions = as_transactions(data)
    labels, total = transactions.items, transactions.n_transactions
    support_counts = transactions.database.support_counts
    min_count = resolve_min_count(min_support, min_count, total)
    is_frequent = support_counts >= min_count
    is_frequent[resolve_items("exclude", exclude, labels, unknown)] = False
    items = np.flatnonzero(is_frequent)
    test_count = max(1, len(items) * (len(items) - 1) // 2)
    limits = {"max_results": max_results, "max_memory": max_memory}
    try:
        with ExecutionContext(
            **limits, n_jobs=n_jobs, progress=progress, result_name="pairs"
        ) as context:
            level = 1.0 if alpha is None else alpha
            pairs = _search_pairs(transactions, items, level, test_count, top_k, context)
            sides = pairs["first"], pairs["second"]
            values = pairs["count"].copy(), support_counts[sides[0]], support_counts[sides[1]]
            counts = dict(zip(COUNT_COLUMNS, values, strict=True))
            columns = build_measure_columns(counts, total, measures, context)
    except ResultTooLarge as error:
        raise ResultTooLarge(f"{error} Try a higher min_support, a lower alpha or top_k.") from None
    dtype = get_code_dtype(len(labels))
    antecedents, consequents = (
        ItemsetArray.from_flat(matrix_to_sets(side[:, None].astype(dtype)), labels)
        for side in sides
    )
    frame = build_frame(
        {
            "antecedents": antecedents,
            "consequents": consequents,
            **columns,
            "expected_count": values[1].astype(np.float64) * values[2] / total,
            "p_value": pairs["p_value"].copy(),
            "p_adjusted": np.minimum(pairs["p_value"] * test_count, 1),
        }
    )
    frame.attrs["bitmine"] = {
        "family": "rules",
        "kind": "negative pairs",
        "n_transactions": total,
        "min_count": min_count,
        "min_support": None if min_support is None else float(min_support),
        "alpha": alpha,
        "top_k": top_k,
    }
    if transactions.parent_ids is not None:
        frame.attrs["bitmine"]["has_taxonomy"] = True
    return frame


def _search_pairs(
    transactions: Transactions,
    items: np.ndarray,
    alpha: float,
    test_count: int,
    top_k: int | None,
    context: ExecutionContext,
) -> np.ndarray:
    """Return the sorted records of the negative pairs of `items` that meet `alpha`."""
    support_counts, total = transactions.database.support_counts, transactions.n_transactions
    items = items[np.argsort(-support_counts[items], kind="stable")]
    counts = support_counts[items].astype(np.float64)
    partner_counts = _count_testable_partners(counts, total, alpha, test_count)
    costs = compute_offsets(partner_counts)
    counter, lock, parts = transactions.counter, threading.Lock(), [np.empty(0, _PAIR_DTYPE)]
    max_determinant = 0.0  # Under `top_k`, that of the k-th pair so far.

    def test_pairs(task: slice) -> None:
        nonlocal max_determinant
        ranks = np.arange(task.start, task.stop).repeat(partner_counts[task])
        partner_ranks = ranks + 1 + np.arange(costs[task.start], costs[task.stop]) - costs[ranks]
        # The determinant is at least minus the product of the items' counts.
        can_qualify = counts[ranks] * counts[partner_ranks] * (1 + 1e-9) >= -max_determinant
        ends = items[ranks[can_qualify]], items[partner_ranks[can_qualify]]
        pairs = np.empty(len(ends[0]), _PAIR_DTYPE)
        pairs["first"], pairs["second"] = np.minimum(*ends), np.maximum(*ends)
        sets = matrix_to_sets(np.column_stack((pairs["first"], pairs["second"])))
        pairs["count"] = counter.count(sets, context.create_child_context(thread_count=1))
        margins = support_counts[pairs["first"]], support_counts[pairs["second"]]
        pairs["determinant"] = ContingencyTable(pairs["count"], *margins, total).determinant
        pairs = pairs[(pairs["determinant"] < 0) & (pairs["determinant"] <= max_determinant)]
        # The lower tail is the upper tail for the first item and the absence of the second.
        first, second = support_counts[pairs["first"]], support_counts[pairs["second"]]
        table = ContingencyTable(first - pairs["count"], first, total - second, total, context)
        pairs["p_value"] = np.maximum(compute_fisher_p(table), MIN_P_VALUE)
        pairs = pairs[np.minimum(pairs["p_value"] * test_count, 1) <= alpha]
        with lock:
            context.reserve_memory(_BYTES_PER_PAIR * len(pairs))
            parts.append(pairs)
            if top_k is None:
                context.add_results(len(pairs))
            elif (pair_count := sum(map(len, parts))) > 2 * top_k:
                parts[:] = [_sort_pairs(parts)[:top_k]]
                max_determinant = float(parts[0]["determinant"][-1])
                context.release_memory(_BYTES_PER_PAIR * (pair_count - top_k))

    context.map_tasks(test_pairs, split_by_cost(costs, _PAIRS_PER_TASK), progress_fraction=1.0)
    result = _sort_pairs(parts)[:top_k]
    context.check_result_count(len(result))
    return result


def _count_testable_partners(
    counts: np.ndarray, total: int, alpha: float, test_count: int
) -> np.ndarray:
    """For each of the descending `counts`, count the later ones whose pair can be significant.

    The lowest p-value is that of no co-occurrence, which for counts `x >= y` is at least
    `(1 - x / (total - y + 1)) ** y`. That bound decreases with `y`, so it is found by bisection.
    """
    starts = np.arange(1, len(counts) + 1)
    low, high = starts, np.full(len(counts), len(counts))
    if alpha == 1:
        return high - starts
    with np.errstate(divide="ignore"):
        log_level = np.log(2 * alpha / test_count)  # Doubled to cover rounding.
        while (is_open := low < high).any():
            middle = (low + high) >> 1
            partners = counts.take(middle, mode="clip")
            log_bounds = partners * np.log1p(-np.minimum(counts / (total - partners + 1), 1))
            is_testable = log_bounds <= log_level
            low = np.where(is_open & is_testable, middle + 1, low)
            high = np.where(is_open & ~is_testable, middle, high)
    return low - starts


def _sort_pairs(parts: list[np.ndarray]) -> np.ndarray:
    pairs = np.concatenate(parts)
    return pairs[np.lexsort((pairs["second"], pairs["first"], pairs["determinant"]))]

"""Evaluation of given rules on other transactions, and the selection of a few of them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.frame import build_frame
from bitmine.itemsets.matching import compute_union
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.rules.kernels.matching import find_max_gain
from bitmine.rules.measures import COUNT_COLUMNS, build_measure_columns, validate_measures
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_optional_integer
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.counting import encode_itemsets
from bitmine.transactions.encoding import check_common_items

_POOL_WORDS = 1 << 19
_MAX_POOL_SIZE = 1 << 13
# The offsets, permutations and hash table with which the rules' itemsets are factorized.
_WORKSPACE_BYTES_PER_RULE = 96

type _Priority = tuple[int, int]  # An itemset's upper bound and its negated index.


def evaluate_rules(
    rules: pd.DataFrame,
    data: Any,
    measures: str | Iterable[str] = (),
    *,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Count the same rules on other transactions.

    Parameters
    ----------
    rules : DataFrame
        Any frame with the columns `antecedents` and `consequents`.
    data : Transactions or data for it
        An item that it lacks has a count of zero. Data with no item in common is an error.
    measures : str or iterable of str, optional
        Further columns, as in `association_rules`.
    max_memory, n_jobs, progress
        As in `association_rules`.

    Returns
    -------
    DataFrame
        The columns of `association_rules`, with the order and index of `rules`. 0/0 is NaN.

    Examples
    --------
    >>> from bitmine import association_rules
    >>> rules = association_rules([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_count=2)
    >>> evaluate_rules(rules, [["tea"], ["egg"]])[["antecedents", "consequents", "confidence"]]
      antecedents consequents  confidence
    0       {jam}       {tea}         NaN
    1       {tea}       {jam}         0.0
    """
    measures, sides = validate_measures(measures), get_rule_sides(rules)
    transactions, counts = as_transactions(data), {}
    check_common_items(sides[0].labels, transactions.items)
    check_taxonomy(rules, transactions)
    with create_rule_context(max_memory, n_jobs, progress) as context:
        for name, itemsets in zip(COUNT_COLUMNS, (_unite(*sides, context), *sides), strict=True):
            indices, distinct = itemsets.factorize()
            counts[name] = _count_itemsets(distinct, transactions, context, 1 / 3)[1][indices]
        columns = build_measure_columns(counts, transactions.n_transactions, measures, context)
    frame = build_frame({"antecedents": sides[0].copy(), "consequents": sides[1].copy(), **columns})
    frame.index = rules.index
    frame.attrs["bitmine"] = {"family": "rules", "n_transactions": transactions.n_transactions}
    return frame


def select_rules(
    rules: pd.DataFrame,
    data: Any,
    k: int | None = None,
    *,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Select rules by greedy set cover: each next one covers the most uncovered transactions.

    A rule covers the transactions that contain both its sides. Ties go to the earlier rule.

    Parameters
    ----------
    rules : DataFrame
        Any frame with the columns `antecedents` and `consequents`.
    data : Transactions or data for it
        The transactions to cover. Data with no item in common with the rules is an error.
    k : int, optional
        The maximum number of rules. The selection also ends when no rule adds a transaction.
    max_memory, n_jobs, progress
        As in `association_rules`.

    Returns
    -------
    DataFrame
        The selected rows of `rules`, with `newly_covered` and its cumulative sum, `covered`.

    Examples
    --------
    >>> from bitmine import association_rules
    >>> baskets = [["tea", "jam"], ["tea", "jam"], ["tea"], ["egg", "ham"]]
    >>> selected = select_rules(association_rules(baskets, min_count=1), baskets)
    >>> selected[["antecedents", "consequents", "covered"]]
      antecedents consequents  covered
    2       {jam}       {tea}        2
    0       {egg}       {ham}        3
    """
    k, sides = validate_optional_integer("k", k), get_rule_sides(rules)
    transactions = as_transactions(data)
    check_common_items(sides[0].labels, transactions.items)
    check_taxonomy(rules, transactions)
    with create_rule_context(max_memory, n_jobs, progress) as context:
        indices, unions = _unite(*sides, context).factorize()
        sets, counts = _count_itemsets(unions, transactions, context, 0.5)
        selection = list(islice(_cover_greedily(sets, counts, transactions, context), k))
    selected, gains = np.array(selection, np.int64).reshape(-1, 2).T
    first_rules = np.maximum.accumulate(indices).searchsorted(selected)
    return rules.iloc[first_rules].assign(newly_covered=gains, covered=gains.cumsum())


def deduplicate_rules(rules: pd.DataFrame, *, max_memory: int | None = None) -> pd.DataFrame:
    """Keep the most confident rule of each itemset, so that mirror rules are dropped.

    Parameters
    ----------
    rules : DataFrame
        Any frame with the columns `antecedents`, `consequents` and `confidence`. A rule's itemset
        is the union of its sides. Ties go to the earlier rule.
    max_memory : int, optional
        The number of bytes above which `ResultTooLarge` is raised.

    Returns
    -------
    DataFrame
        The remaining rows of `rules`, with their order and index.

    Examples
    --------
    >>> from bitmine import association_rules
    >>> rules = association_rules([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_count=2)
    >>> deduplicate_rules(rules)[["antecedents", "consequents", "confidence"]]
      antecedents consequents  confidence
    0       {jam}       {tea}         1.0
    """
    sides = get_rule_sides(rules)
    if "confidence" not in rules.columns:
        raise ValueError("rules needs the column confidence, as association_rules gives it.")
    with create_rule_context(max_memory, -1, False) as context:
        indices, unions = _unite(*sides, context).factorize()
        confidences = rules["confidence"].to_numpy(np.float64, na_value=-np.inf)
        max_confidences = np.full(len(unions), -np.inf)
        np.maximum.at(max_confidences, indices, confidences)
        candidates = np.flatnonzero(confidences == max_confidences[indices])
        rows = np.full(len(unions), len(indices))
        np.minimum.at(rows, indices[candidates], candidates)
        context.reserve_memory(8 * rules.shape[1] * len(rows))
    return rules.iloc[np.sort(rows)]


def check_taxonomy(rules: pd.DataFrame, transactions: Transactions) -> None:
    """Raise if only `rules` has a taxonomy, because its categories would match no transaction."""
    if rules.attrs.get("bitmine", {}).get("has_taxonomy") and transactions.parent_ids is None:
        raise ValueError(
            "The rules were mined with a taxonomy, but these transactions have none. Convert them "
            "with Transactions(rows).add_taxonomy(parents), or with the mined transactions' encode."
        )


def create_rule_context(
    max_memory: int | None, n_jobs: int, progress: bool | None
) -> ExecutionContext:
    return ExecutionContext(
        max_memory=max_memory, n_jobs=n_jobs, progress=progress, result_name="rules"
    )


def get_rule_sides(rules: pd.DataFrame) -> tuple[ItemsetArray, ItemsetArray]:
    """Return the antecedents and consequents of any tool's frame of rules, with shared labels."""
    if not isinstance(rules, pd.DataFrame):
        raise TypeError(f"rules must be a DataFrame of rules, not {type(rules).__name__}.")
    if not {"antecedents", "consequents"} <= set(rules.columns):
        raise ValueError(
            "rules needs the columns antecedents and consequents, as association_rules gives them."
        )
    antecedents, consequents = (as_itemset_array(rules[c]) for c in ("antecedents", "consequents"))
    if antecedents.isna().any() or consequents.isna().any():
        raise ValueError("A rule has a missing side. Drop those rows first, as dropna does.")
    if antecedents.labels is consequents.labels:
        return antecedents, consequents
    both = pd.concat([pd.Series(antecedents), pd.Series(consequents)]).array
    return both[: len(antecedents)], both[len(antecedents) :]


def _unite(
    antecedents: ItemsetArray, consequents: ItemsetArray, context: ExecutionContext
) -> ItemsetArray:
    """Return each rule's itemset, and reserve the memory to factorize and count the column."""
    code_bytes = antecedents.flat.codes.nbytes + consequents.flat.codes.nbytes
    context.reserve_memory(3 * code_bytes + _WORKSPACE_BYTES_PER_RULE * len(antecedents))
    sets = compute_union(antecedents.flat, consequents.flat, len(antecedents.labels))
    return ItemsetArray.from_flat(sets, antecedents.labels)


def _count_itemsets(
    itemsets: ItemsetArray,
    transactions: Transactions,
    context: ExecutionContext,
    progress_fraction: float,
) -> tuple[FlatSets, np.ndarray]:
    """Return the itemsets in the item ids of `transactions`, and their support counts."""
    sets, has_unknown_item = encode_itemsets(itemsets, transactions.items, "absent")
    counts = transactions.counter.count(sets, context, progress_fraction)
    return sets, np.where(has_unknown_item, 0, counts)


def _cover_greedily(
    sets: FlatSets, counts: np.ndarray, transactions: Transactions, context: ExecutionContext
) -> Iterator[tuple[int, int]]:
    """Yield the index and gain of each next itemset that covers the most uncovered rows.

    This is lazy greedy: a gain only decreases, so its last value is an upper bound. Only a pool of
    the itemsets with the highest bounds has its tidsets in memory. Each pool is drawn from a
    shortlist, so that a new pool does not scan all itemsets.
    """
    database, bounds = transactions.database, counts.copy()
    uncovered = np.full(get_bitset_word_count(database.row_count), 2**64 - 1, np.uint64)
    weights = np.empty(0, np.int64) if database.weights is None else database.weights
    pool_size = min(max(8, _POOL_WORDS // len(uncovered)), _MAX_POOL_SIZE)
    shortlist_size = max(pool_size, int((pool_size * len(bounds)) ** 0.5))
    context.reserve_memory(2 * min(pool_size, len(bounds)) * uncovered.nbytes)
    for shortlist, cutoff in _select_top(np.arange(len(bounds)), bounds, shortlist_size, (0, 0)):
        for pool, pool_cutoff in _select_top(shortlist, bounds, pool_size, cutoff):
            context.check_cancelled()
            tidsets = transactions.counter.covers(take_sets(sets, pool), context)
            gains = bounds[pool]
            while True:
                best = find_max_gain(tidsets, uncovered, weights, gains)
                if (gains[best], -pool[best]) <= pool_cutoff:
                    break
                yield pool[best], gains[best]
                uncovered &= ~tidsets[best]
                gains[best] = 0
            bounds[pool] = gains


def _select_top(
    indices: np.ndarray, bounds: np.ndarray, size: int, cutoff: _Priority
) -> Iterator[tuple[np.ndarray, _Priority]]:
    """While some `indices` exceed `cutoff`, yield the top `size` and the next highest priority.

    The caller lowers `bounds` between iterations.
    """
    while True:
        values = bounds.take(indices)
        remaining = np.flatnonzero(values + (indices < -cutoff[1]) > cutoff[0])
        indices, values = indices.take(remaining), values.take(remaining)
        if not len(indices):
            return
        if len(indices) <= size:
            yield indices, cutoff
            continue
        pivot = np.partition(values, -size - 1)[-size - 1]
        is_selected, ties = values > pivot, np.flatnonzero(values == pivot)
        tie_count = size - np.count_nonzero(is_selected)
        is_selected[ties[:tie_count]] = True
        yield indices[is_selected], (pivot, -indices[ties[tie_count]])

"""`find_subgroups`: selection by covering or by rank, and the permutation test."""

import functools
import math
import numbers
from typing import Any, Literal

import numpy as np
import pandas as pd

from bitmine.errors import ResultTooLarge
from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.mining.query import UnknownItemPolicy, resolve_items
from bitmine.mining.thresholds import resolve_min_count
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.arguments import validate_choice, validate_integer
from bitmine.subgroups.population import Direction, Population, compute_statistics, read_population
from bitmine.subgroups.searches import SubgroupSearch, choose_search, count_conjunctions
from bitmine.subgroups.selectors import ItemSelectors, Selectors, build_column_selectors
from bitmine.subgroups.target import (
    FixedPointTarget,
    ScoredSubgroup,
    SubgroupCollector,
    convert_target,
)
from bitmine.transactions import Transactions
from bitmine.transactions.taxonomy import compute_subtree_ranges

_DEFAULT_MIN_SUPPORT, _DEFAULT_MIN_COUNT = 0.01, 10
_MIN_PERMUTATION_COUNT = 199
_WORKING_BYTES_PER_ROW = 48  # The target's copies, and NumPy's temporaries.
_BYTES_PER_RESULT = 512
_MAX_UNCHECKED_LEN = 16


def find_subgroups(
    data: Any,
    target: Any,
    *,
    top_k: int = 10,
    max_len: int = 3,
    min_count: int | None = None,
    min_support: float | None = None,
    size_exponent: float = 0.5,
    direction: Direction = "high",
    selection: Literal["covering", "top"] = "covering",
    bins: int = 32,
    exclude: Any = (),
    unknown: UnknownItemPolicy = "error",
    weights: Any = None,
    alpha: float | None = None,
    random_state: int | None = 0,
    max_results: int | None = DEFAULT_MAX_RESULTS,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Find the conjunctions of conditions on whose rows a target is unusually high or low.

    The search is exact, for `quality = support ** size_exponent * (mean - overall mean)`. Only
    positive qualities are results. Ties go to the shorter description, then to the earlier column.

    Parameters
    ----------
    data : DataFrame, Polars or Arrow table, or Transactions
        A table gives the selectors `column=value`, and `column<=t` and `column>t` for numbers and
        dates. The selectors of `Transactions` are its items.
    target : column name, or one Boolean or number per row
        The column that it names, or that a Series is named after, gives no selector. Rows whose
        target is missing are left out.
    top_k : int, default 10
        The maximum number of subgroups.
    max_len : int, default 3
        The maximum number of selectors in a subgroup.
    min_count, min_support : int and float, optional
        The minimum size of a subgroup. If both are None: 1% of the rows, and at least 10.
    size_exponent : float in [0, 1], default 0.5
        Higher values favour larger subgroups.
    direction : {"high", "low"}, default "high"
        "low" negates the quality.
    selection : {"covering", "top"}, default "covering"
        "top" gives the best `top_k` subgroups, which usually overlap. Under "covering", each is the
        best on the rows that no earlier one covers.
    bins : int, default 32
        The maximum number of thresholds per numeric column.
    exclude : name or iterable of names, optional
        Columns, or items of `Transactions`, that give no selector.
    unknown : {"error", "absent"}, default "error"
        Whether a name in `exclude` that the data lacks is an error, or excludes nothing.
    weights : column name, or one non-negative integer per row, optional
        The number of observations that each row of a table stands for.
    alpha : float in (0, 1), optional
        Keep only subgroups that are significant at this level, by a permutation test of the best
        quality, which corrects for the whole search.
    random_state : int or None, default 0
        The seed of the permutations.
    max_results, max_memory, n_jobs, progress
        As in `closed_itemsets`.

    Returns
    -------
    DataFrame
        `itemsets` and `quality`; the `count`, `support`, `mean` and `lift` of all the subgroup's
        rows; `newly_covered` under covering; and `p_adjusted` if `alpha` is given.

    Examples
    --------
    >>> people = pd.DataFrame({"age": [4, 6, 30, 35, 40, 50], "sex": list("mmfmmm")})
    >>> find_subgroups(people, [1, 1, 1, 0, 0, 0], min_count=1)[["itemsets", "count", "mean"]]
        itemsets  count  mean
    0  {age<=30}      3   1.0
    """
    top_k, max_len = validate_integer("top_k", top_k), validate_integer("max_len", max_len)
    bins = validate_integer("bins", bins)
    _validate_options(size_exponent, direction, selection, alpha)
    size_exponent, is_covering = float(size_exponent), selection == "covering"
    population = read_population(data, target, weights)
    if population.target.min() == population.target.max():
        raise ValueError(
            f"target is {population.target[0]:g} in every row, so no subgroup differs."
        )
    if min_count is None and min_support is None:
        min_count, min_support = _DEFAULT_MIN_COUNT, _DEFAULT_MIN_SUPPORT
    min_count = resolve_min_count(min_support, min_count, population.total_weight)

    with ExecutionContext(
        max_results=max_results,
        max_memory=max_memory,
        n_jobs=n_jobs,
        progress=progress,
        result_name="subgroups",
    ) as context:
        context.reserve_memory(_WORKING_BYTES_PER_ROW * len(population.target))
        selectors = _build_selectors(population, exclude, unknown, bins, min_count, context)
        if alpha is not None:
            population, selectors = _expand_weights(population, selectors, context)
        subgroups, p_values, plan = [], np.empty(0), None
        if len(selectors.labels) and min_count <= population.total_weight:
            group_sizes = np.unique(selectors.groups, return_counts=True)[1].tolist()
            search_len = _limit_length(min(max_len, len(group_sizes)), selectors, context)
            signed_target = population.target if direction == "high" else -population.target
            fixed_target = convert_target(
                signed_target, population.weights, size_exponent, min_count, search_len
            )
            search = choose_search(
                selectors, fixed_target, min(top_k, 100) if is_covering else 1, context
            )
            search_fraction, plan = 1.0 if alpha is None else 0.05, search.name
            if is_covering:
                subgroups = _select_by_covering(
                    search, selectors, fixed_target, top_k, search_fraction, context
                )
            else:
                capacity = (
                    top_k
                    if top_k <= len(group_sizes)
                    else min(top_k, count_conjunctions(group_sizes, search_len))
                )
                context.reserve_memory(_BYTES_PER_RESULT * capacity)
                collector = SubgroupCollector(capacity, search_len, fixed_target.min_score, context)
                search.collect_subgroups(
                    collector, context if alpha is None else context.create_child_context()
                )
                subgroups = collector.get_result()
            if alpha is not None:
                # Under covering a score can exceed an earlier one, on whose cover it depends.
                scores = np.minimum.accumulate([subgroup.score for subgroup in subgroups])
                p_values = _run_permutation_test(
                    search, fixed_target, scores, alpha, random_state, context
                )
                subgroups = subgroups[: len(p_values)]
        covers = (_get_cover(selectors, subgroup) for subgroup in subgroups)
        statistics = compute_statistics(population, covers, size_exponent, direction, is_covering)

    columns = {"itemsets": _build_itemsets(subgroups, selectors.labels), **statistics}
    result = pd.DataFrame(columns if alpha is None else columns | {"p_adjusted": p_values})
    result.attrs["bitmine"] = {
        "family": "subgroups",
        "n_transactions": population.total_weight,
        "overall_mean": float(np.average(population.target, weights=population.weights)),
        "min_count": min_count,
        "top_k": top_k,
        "max_len": max_len,
        "size_exponent": size_exponent,
        "direction": direction,
        "selection": selection,
        "alpha": alpha and float(alpha),
        "stats": {"plan": plan, "selectors": len(selectors.labels)},
    }
    return result


def _validate_options(
    size_exponent: float, direction: str, selection: str, alpha: float | None
) -> None:
    if not (isinstance(size_exponent, numbers.Real) and 0 <= size_exponent <= 1):
        raise ValueError(f"size_exponent must be a number in [0, 1], not {size_exponent!r}")
    validate_choice("direction", direction, ("high", "low"))
    validate_choice("selection", selection, ("covering", "top"))
    if alpha is not None and not (isinstance(alpha, numbers.Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must be None or a number in (0, 1), not {alpha!r}")


def _build_selectors(
    population: Population,
    exclude: Any,
    unknown: UnknownItemPolicy,
    bins: int,
    min_count: int,
    context: ExecutionContext,
) -> Selectors:
    data = population.data
    names = data.items if isinstance(data, Transactions) else data.columns
    is_used = np.ones(len(names), bool)
    is_used[resolve_items("exclude", exclude, names, unknown)] = False
    is_used[resolve_items("target", population.target_name, names, "absent")] = False
    if not isinstance(data, Transactions):
        columns = [data[name] for name in names[is_used]]
        return build_column_selectors(
            columns, len(data), population.weights, bins, min_count, context
        )
    database, parent_ids = data.database, data.parent_ids
    starts, stops = compute_subtree_ranges(
        np.full(len(names), -1) if parent_ids is None else parent_ids
    )
    if parent_ids is not None:  # A target item implies its ancestors, and its descendants imply it.
        for item in resolve_items("target", population.target_name, names, "absent"):
            is_used &= (stops <= starts[item]) | (stops[item] <= starts)
    items = np.flatnonzero(is_used & (database.support_counts >= min_count))
    bitsets = context.allocate((len(items), get_bitset_word_count(database.row_count)), np.uint64)
    return ItemSelectors(
        names[items],
        starts[items],
        stops[items],
        database.to_bitsets(items, bitsets),
        database.row_count,
    )


def _limit_length(max_len: int, selectors: Selectors, context: ExecutionContext) -> int:
    """Cap `max_len`, which sizes the stacks, at the most selectors that one row satisfies."""
    if max_len <= _MAX_UNCHECKED_LEN:
        return max_len
    row_lengths = selectors.get_cover(0).astype(np.int32)
    for selector in range(1, len(selectors.labels)):
        context.check_cancelled()
        row_lengths += selectors.get_cover(selector)
    return min(max_len, int(row_lengths.max()))


def _expand_weights(
    population: Population, selectors: Selectors, context: ExecutionContext
) -> tuple[Population, Selectors]:
    """Repeat each row by its weight, because the observations are what is permuted."""
    if population.weights is None:
        return population, selectors
    if not context.can_allocate(_WORKING_BYTES_PER_ROW * population.total_weight):
        raise ResultTooLarge(
            f"alpha permutes {population.total_weight:,} observations, the sum of the weights, "
            f"which need more than max_memory={context.max_memory:,} bytes."
        )
    context.reserve_memory(_WORKING_BYTES_PER_ROW * population.total_weight)
    rows = np.arange(len(population.target)).repeat(population.weights)
    return population._replace(target=population.target[rows], weights=None), selectors.take_rows(
        rows, context
    )


def _get_cover(selectors: Selectors, subgroup: ScoredSubgroup) -> np.ndarray:
    return functools.reduce(np.logical_and, map(selectors.get_cover, subgroup.selectors))


def _find_best(
    search: SubgroupSearch, max_len: int, min_score: float, context: ExecutionContext
) -> ScoredSubgroup | None:
    collector = SubgroupCollector(1, max_len, min_score, context)
    search.collect_subgroups(collector, context.create_child_context())
    return next(iter(collector.get_result()), None)


def _select_by_covering(
    search: SubgroupSearch,
    selectors: Selectors,
    target: FixedPointTarget,
    top_k: int,
    progress_fraction: float,
    context: ExecutionContext,
) -> list[ScoredSubgroup]:
    subgroups: list[ScoredSubgroup] = []
    is_uncovered = np.ones(len(target.values), bool)
    while (
        best := _find_best(search, target.scoring.max_len, target.min_score, context)
    ) is not None:
        subgroups.append(best)
        context.add_results(1)
        context.add_progress(progress_fraction / top_k)
        if len(subgroups) == top_k:
            break
        newly_covered = _get_cover(selectors, best) & is_uncovered
        search.remove_rows(newly_covered)
        is_uncovered ^= newly_covered
    return subgroups


def _run_permutation_test(
    search: SubgroupSearch,
    target: FixedPointTarget,
    scores: np.ndarray,
    alpha: float,
    random_state: int | None,
    context: ExecutionContext,
) -> np.ndarray:
    """Return the adjusted p-values of the significant prefix of the descending `scores`.

    This is the single-step max-T test of Westfall and Young. A permutation's search is pruned by
    the lowest score that can still be significant, and the test stops when there is none.
    """
    permutation_count = max(_MIN_PERMUTATION_COUNT, math.ceil(10 / alpha) - 1)
    progress_step = (1 - context.progress_fraction) / permutation_count
    rng = np.random.default_rng(random_state)
    exceedances = np.ones(len(scores))  # The observed target counts as one permutation.
    for _ in range(permutation_count):
        if not len(scores):
            break
        search.set_target(target._replace(values=rng.permutation(target.values)))
        if (best := _find_best(search, target.scoring.max_len, scores[-1], context)) is not None:
            exceedances += best.score >= scores
        is_significant = exceedances / (permutation_count + 1) <= alpha
        scores, exceedances = scores[is_significant], exceedances[is_significant]
        context.add_progress(progress_step)
    return exceedances / (permutation_count + 1)


def _build_itemsets(subgroups: list[ScoredSubgroup], labels: pd.Index) -> ItemsetArray:
    selector_ids = np.array([one for subgroup in subgroups for one in subgroup.selectors], np.int64)
    used_ids, codes = np.unique(selector_ids, return_inverse=True)
    offsets = compute_offsets(
        np.array([len(subgroup.selectors) for subgroup in subgroups], np.int64)
    )
    return ItemsetArray.from_flat(
        FlatSets(offsets, codes.astype(get_code_dtype(len(used_ids)))), labels[used_ids]
    )

"""Recommendations from rules, and their evaluation by leave-one-out."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import FlatSets, concat_sets, get_code_dtype, recode_items, take_sets
from bitmine.itemsets.frame import build_frame
from bitmine.itemsets.labels import get_vocabulary, normalize_name
from bitmine.jit import VECTOR_BITS
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import CsrArrays, compute_offsets, get_entry_rows
from bitmine.primitives.sorting import argsort_integers
from bitmine.rules.evaluation import check_taxonomy, create_rule_context, get_rule_sides
from bitmine.rules.family import flag_subsets, matrix_to_sets, restrict_sets
from bitmine.rules.kernels.matching import (
    MAX_BATCH_SIZE,
    BasketBatch,
    fill_batch,
    generate_recommendations,
)
from bitmine.rules.measures import (
    COUNT_COLUMNS,
    MEASURES,
    ContingencyTable,
    compute_measure,
    compute_ranking_scores,
    validate_option_name,
)
from bitmine.rules.sources import get_row_weights
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_integer
from bitmine.runtime.chunks import split_into_chunks
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.discretization import check_same_bins
from bitmine.transactions.encoding import check_common_items
from bitmine.transactions.taxonomy import include_ancestors, remove_ancestors

_RECOMMENDATIONS_PER_BATCH = 1 << 20
_BITS_PER_BATCH = 1 << 26
_BYTES_PER_RECOMMENDATION = 96  # A row of the result, and the indices that build it.


class _ScoredRules(NamedTuple):
    antecedents: FlatSets
    consequents: FlatSets
    scores: np.ndarray


class _Recommendations(NamedTuple):
    """Grouped by basket, and within a basket from best to worst."""

    offsets: np.ndarray
    items: np.ndarray
    rule_indices: np.ndarray


def recommend(
    rules: pd.DataFrame,
    baskets: Any,
    k: int = 5,
    by: str = "confidence",
    *,
    include_popular: bool = True,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Recommend to each basket up to `k` items that it lacks, by the rules that it matches.

    Parameters
    ----------
    rules : DataFrame
        Any frame with the columns `antecedents`, `consequents` and `by`.
    baskets : Transactions or data for it
        A basket matches a rule if it contains the antecedent.
    k : int, default 5
        The maximum number of items per basket.
    by : str, default "confidence"
        An item's score is this column of its best matching rule. Ties go to the earlier rule.
    include_popular : bool, default True
        Also use, for each item that `rules` predicts, the rule with an empty antecedent. Its
        confidence is the item's support, which is derived from the columns of `rules`.
    max_memory, n_jobs, progress
        As in `association_rules`.

    Returns
    -------
    DataFrame
        The columns `basket` (its label, key or position), `item`, `score` and `antecedents`.

    Examples
    --------
    >>> from bitmine import association_rules
    >>> rules = association_rules([["tea", "jam"], ["tea", "jam"], ["tea"], ["egg"]], min_count=2)
    >>> recommend(rules, [["jam", "egg"], ["tea", "jam"], ["egg"]])
       basket item  score antecedents
    0       0  tea   1.00       {jam}
    1       2  tea   0.75          {}
    2       2  jam   0.50          {}
    """
    k, sides = validate_integer("k", k), _get_normalized_sides(rules)
    transactions, labels = _read_baskets(baskets), sides[0].labels
    check_taxonomy(rules, transactions)
    # A basket of new items is legitimate, but labels of another type are not.
    if not _get_label_types(labels) & _get_label_types(transactions.items):
        check_common_items(labels, transactions.items)
    with create_rule_context(max_memory, n_jobs, progress) as context:
        scored = _score_rules(rules, sides, by, include_popular, context)
        item_ids = _match_items(scored, labels, transactions)
        known_ids = np.flatnonzero(item_ids >= 0)
        context.reserve_memory(12 * int(transactions.database.occurrence_counts[known_ids].sum()))
        offsets, items = transactions.database.to_csr(known_ids)
        rows = CsrArrays(offsets, item_ids[known_ids][items])
        result = _apply_rules(scored, by, rows, len(labels), k, context)
        antecedents = take_sets(scored.antecedents, result.rule_indices, context)
    row_ids = np.arange(len(offsets) - 1).repeat(np.diff(result.offsets))
    return build_frame(
        {
            "basket": _take_labels(transactions.index.to_flat_index(), row_ids),
            "item": _take_labels(labels, result.items),
            "score": scored.scores[result.rule_indices],
            "antecedents": ItemsetArray.from_flat(antecedents, labels),
        }
    )


def evaluate_recommendations(
    rules: pd.DataFrame,
    baskets: Any,
    k: int = 5,
    random_state: int | np.random.Generator | None = 0,
    *,
    by: str = "confidence",
    include_popular: bool = True,
    max_memory: int | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Hide one random item of each basket, and measure how often `recommend` finds it.

    The baseline recommends the best sellers: the items that are most frequent in `baskets` after
    the hiding, apart from those of the basket itself.

    Parameters
    ----------
    rules : DataFrame
        As in `recommend`.
    baskets : Transactions or data for it
        Transactions that the rules were not mined from. Those with one item are skipped. With a
        taxonomy, categories can match antecedents, but are neither hidden nor recommended.
    k : int, default 5
        The number of recommendations per basket.
    random_state : int or numpy.random.Generator, default 0
        The seed that selects the hidden items.
    by, include_popular, max_memory, n_jobs, progress
        As in `recommend`.

    Returns
    -------
    DataFrame
        A row for each `method`, "rules" and "best sellers". `hit_rate` is the fraction of baskets
        whose hidden item is recommended, and `mean_reciprocal_rank` the mean of 1 / its rank, or 0.
        `coverage` is the fraction of the items in `baskets` that are ever recommended, and
        `basket_count` the number of baskets evaluated.

    Examples
    --------
    >>> from bitmine import association_rules
    >>> baskets = [["tea", "jam"]] * 6 + [["egg", "ham"]] * 2
    >>> evaluate_recommendations(association_rules(baskets, min_count=2), baskets, k=1)
             method  hit_rate  mean_reciprocal_rank  coverage  basket_count
    0         rules      1.00                  1.00      0.75             8
    1  best sellers      0.75                  0.75      0.50             8
    """
    k, sides = validate_integer("k", k), _get_normalized_sides(rules)
    transactions, labels = _read_baskets(baskets), sides[0].labels
    check_taxonomy(rules, transactions)
    check_common_items(labels, transactions.items)
    database, item_count = transactions.database, len(transactions.items)
    with create_rule_context(max_memory, n_jobs, progress) as context:
        scored = _score_rules(rules, sides, by, include_popular, context)
        item_ids = _match_items(scored, labels, transactions)
        # The items that no rule has get ids after the rules' labels.
        item_ids = np.where(
            item_ids >= 0, item_ids, len(labels) + np.arange(item_count, dtype="i4")
        )
        id_count = len(labels) + item_count
        context.reserve_memory(32 * (int(database.occurrence_counts.sum()) + database.row_count))
        offsets, items = database.get_all_rows()
        # Items are sorted within a basket, so the choice is independent of the input's order.
        rows = recode_items(FlatSets(offsets, items), np.arange(item_count), item_count)
        is_candidate, parent_ids = np.ones(id_count, bool), transactions.parent_ids
        if parent_ids is not None:
            rows = remove_ancestors(rows, parent_ids)
            is_candidate[item_ids] = np.bincount(rows.codes, minlength=item_count) > 0
            is_candidate[item_ids[~np.isin(np.arange(item_count), parent_ids)]] = True
            scored = _restrict_consequents(scored, is_candidate, context)
        is_evaluated = rows.get_lengths() > 1
        if not is_evaluated.any():
            raise ValueError("No basket has two or more items, so no item can be hidden.")
        rows = take_sets(rows, np.flatnonzero(is_evaluated))
        lengths, weights = rows.get_lengths(), get_row_weights(database)[is_evaluated]
        entries = rows.offsets[:-1] + np.random.default_rng(random_state).integers(lengths)
        hidden_items = item_ids[rows.codes[entries]]
        offsets, items = compute_offsets(lengths - 1), np.delete(rows.codes, entries)
        if parent_ids is not None:  # The hidden item's own categories would reveal it.
            offsets, items = include_ancestors(FlatSets(offsets, items), parent_ids)
        visible = CsrArrays(offsets, item_ids[items])
        counts = np.zeros(id_count)
        counts[item_ids] = database.support_counts
        is_present = (counts > 0) & is_candidate
        counts = (counts - np.bincount(hidden_items, weights, id_count)) * is_candidate
        best_sellers = _create_popularity_rules(
            np.flatnonzero(counts), counts[counts > 0], id_count
        )
        metrics = []
        for method, method_rules, name in ("rules", scored, by), ("best sellers", best_sellers, ""):
            result = _apply_rules(method_rules, name, visible, id_count, k, context, 0.5)
            row_ids = get_entry_rows(CsrArrays(result.offsets, result.items))
            hits = np.flatnonzero(result.items == hidden_items[row_ids])
            ranks, hit_weights = 1 + hits - result.offsets[row_ids[hits]], weights[row_ids[hits]]
            metrics.append(
                {
                    "method": method,
                    "hit_rate": hit_weights.sum() / weights.sum(),
                    "mean_reciprocal_rank": (hit_weights / ranks).sum() / weights.sum(),
                    "coverage": is_present[np.unique(result.items)].sum() / is_present.sum(),
                    "basket_count": weights.sum(),
                }
            )
    return pd.DataFrame(metrics)


def _restrict_consequents(
    rules: _ScoredRules, is_allowed: np.ndarray, context: ExecutionContext
) -> _ScoredRules:
    """Return the rules that have an allowed consequent item, with only those items."""
    consequents = restrict_sets(rules.consequents, is_allowed, context)
    rows = np.flatnonzero(consequents.get_lengths())
    antecedents = take_sets(rules.antecedents, rows, context)
    return _ScoredRules(antecedents, take_sets(consequents, rows, context), rules.scores[rows])


def _get_normalized_sides(rules: pd.DataFrame) -> tuple[ItemsetArray, ItemsetArray]:
    """Return the sides with labels as `Transactions` has them: another tool may keep whitespace."""
    sides = get_rule_sides(rules)
    labels = get_vocabulary(sides[0].labels).objects.tolist()
    if list(map(normalize_name, labels)) == labels:
        return sides
    antecedents, consequents = (pd.Series(side).sets.rename(normalize_name) for side in sides)
    return get_rule_sides(pd.DataFrame({"antecedents": antecedents, "consequents": consequents}))


def _read_baskets(baskets: Any) -> Transactions:
    is_collection = isinstance(baskets, list | tuple | set | frozenset) and len(baskets)
    if is_collection and isinstance(first := next(iter(baskets)), str | int | np.integer):
        raise TypeError(
            f"baskets must contain baskets, not items such as {first!r}. For one, pass [basket]."
        )
    return as_transactions(baskets)


def _get_label_types(labels: pd.Index) -> set[type]:
    return set(map(type, get_vocabulary(labels).objects))


def _take_labels(labels: pd.Index, indices: np.ndarray) -> Any:
    if labels.inferred_type in ("string", "integer"):
        labels = labels.infer_objects()
    values = labels.take(indices)
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _score_rules(
    rules: pd.DataFrame,
    sides: tuple[ItemsetArray, ItemsetArray],
    by: str,
    include_popular: bool,
    context: ExecutionContext,
) -> _ScoredRules:
    """Return the rules with their column `by`, followed by the empty-antecedent rules."""
    antecedents, consequents = (side.flat for side in sides)
    if not len(rules):
        return _ScoredRules(antecedents, consequents, np.empty(0))
    numeric = [name for name, dtype in rules.dtypes.items() if pd.api.types.is_numeric_dtype(dtype)]
    if by not in numeric:
        if by in MEASURES:
            raise ValueError(f"The rules have no column {by!r}. Request it with measures={by!r}.")
        validate_option_name("by", by, map(str, numeric or ["confidence"]))
    # Copies of the sides in ranking order and in new item ids, with their permutations.
    context.reserve_memory(96 * len(rules) + 16 * (len(antecedents.codes) + len(consequents.codes)))
    scores = rules[by].to_numpy(np.float64, na_value=np.nan)
    if not include_popular or by not in (*MEASURES, *COUNT_COLUMNS):
        return _ScoredRules(antecedents, consequents, scores)
    item_count = len(sides[0].labels)
    consequent_counts, total = _derive_consequent_counts(rules)
    counts = np.zeros(item_count)
    np.fmax.at(counts, consequents.codes, consequent_counts.repeat(consequents.get_lengths()))
    items = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    table = ContingencyTable(counts[items], np.full(len(items), total), counts[items], total)
    popular = _create_popularity_rules(items, compute_measure(by, table), item_count)
    return _ScoredRules(
        concat_sets([antecedents, popular.antecedents]),
        concat_sets([consequents, popular.consequents]),
        np.concatenate((scores, popular.scores)),
    )


def _derive_consequent_counts(rules: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Return the consequents' counts and the number of transactions, or their supports and 1.

    They come from the columns, because `attrs` would keep the labels of rows that were dropped.
    A value that the columns do not determine is NaN.
    """

    def get_column(name: str) -> np.ndarray:
        if name not in rules.columns:
            return np.full(len(rules), np.nan)
        return rules[name].to_numpy(np.float64, na_value=np.nan)

    with np.errstate(divide="ignore", invalid="ignore"):
        totals = np.rint(get_column("count") / get_column("support"))
        totals = totals[np.isfinite(totals)]
        # Concatenated results may have been mined from different numbers of transactions.
        if "consequent_count" in rules.columns and len(totals) and totals.min() == totals.max():
            return get_column("consequent_count"), float(totals[0])
        if "consequent support" in rules.columns:  # From mlxtend or `bitmine.compat`.
            return get_column("consequent support"), 1.0
        supports = get_column("confidence") / get_column("lift")
    return np.where(supports <= 1, supports, np.nan), 1.0


def _create_popularity_rules(
    items: np.ndarray, scores: np.ndarray, item_count: int
) -> _ScoredRules:
    """Return the rule with an empty antecedent for each of `items`."""
    codes = items.astype(get_code_dtype(item_count))[:, None]
    return _ScoredRules(matrix_to_sets(codes[:, :0]), matrix_to_sets(codes), scores)


def _match_items(rules: _ScoredRules, labels: pd.Index, transactions: Transactions) -> np.ndarray:
    """Return, for each item of `transactions`, its id in `labels`, or -1 if no rule has it."""
    is_used = np.zeros(len(labels), bool)
    is_used[rules.antecedents.codes] = is_used[rules.consequents.codes] = True
    used_ids = np.flatnonzero(is_used)
    used_labels = get_vocabulary(labels).objects[used_ids]
    indices = get_vocabulary(transactions.items).find(used_labels)
    check_same_bins(used_labels[indices < 0], transactions.items, labels)
    item_ids = np.full(len(transactions.items), -1, np.int32)
    item_ids[indices[indices >= 0]] = used_ids[indices >= 0]
    return item_ids


def _apply_rules(
    rules: _ScoredRules,
    score_name: str,
    baskets: CsrArrays,
    item_count: int,
    k: int,
    context: ExecutionContext,
    progress_fraction: float = 1.0,
) -> _Recommendations:
    """Return the best `k` new items of each basket. Rules and baskets have the same item ids."""
    occurrence_counts = np.bincount(baskets.items, minlength=item_count)
    is_applicable = flag_subsets(rules.antecedents, occurrence_counts > 0, context)
    ranking = np.flatnonzero(is_applicable & ~np.isnan(rules.scores))
    scores = compute_ranking_scores(score_name, rules.scores[ranking])
    ranking = ranking[np.argsort(-scores, kind="stable")]
    consequents = take_sets(rules.consequents, ranking, context)
    # The kernel needs compact item ids, from the rarest item on.
    is_used = occurrence_counts > 0
    is_used[consequents.codes] = True
    used_ids = np.flatnonzero(is_used)
    ranks = np.zeros(item_count, np.int32)
    ranks[used_ids[np.argsort(occurrence_counts[used_ids])]] = np.arange(len(used_ids))
    antecedents = recode_items(take_sets(rules.antecedents, ranking, context), ranks, len(used_ids))
    consequent_ranks = consequents.offsets, ranks[consequents.codes].astype(antecedents.codes.dtype)
    context.reserve_memory(48 * len(baskets.offsets) + 8 * len(baskets.items))
    rows = FlatSets(baskets.offsets, ranks[baskets.items])
    order = _order_by_similarity(rows, len(used_ids))

    k = min(k, max(1, int(np.count_nonzero(np.bincount(consequents.codes)))))
    max_batch_size = max(VECTOR_BITS, _BITS_PER_BATCH // max(1, len(used_ids)))
    batch_size = max(1, min(MAX_BATCH_SIZE, max_batch_size, _RECOMMENDATIONS_PER_BATCH // k))

    def process_batch(start: int) -> FlatSets:
        batch_rows = take_sets(rows, order[start : start + batch_size])
        batch = _allocate_batch(batch_rows.set_count, len(used_ids), k, context)
        fill_batch((*batch_rows,), batch)
        for chunk in split_into_chunks(antecedents.set_count):
            context.check_cancelled()
            generate_recommendations(
                (*antecedents,), consequent_ranks, batch, chunk.start, chunk.stop
            )
        entries = batch.recommendations[np.arange(k) < batch.recommendation_counts[:, None]]
        context.reserve_memory(_BYTES_PER_RECOMMENDATION * len(entries))
        return FlatSets(compute_offsets(batch.recommendation_counts), entries)

    starts = range(0, max(1, len(order)), batch_size)
    parts = context.map_tasks(process_batch, starts, progress_fraction)
    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order))
    offsets, entries = take_sets(concat_sets(parts), inverse_order)
    rule_indices = ranking.repeat(consequents.get_lengths()).take(entries)
    return _Recommendations(offsets, consequents.codes.take(entries), rule_indices)


def _order_by_similarity(baskets: FlatSets, item_count: int) -> np.ndarray:
    """Sort the baskets by length and rarest item, so that neighbours have few distinct items."""
    rarest = np.minimum.reduceat(np.append(baskets.codes, item_count), baskets.offsets[:-1])
    keys = np.minimum(baskets.get_lengths(), 15) << 12 | (rarest << 12) // (item_count + 1)
    return argsort_integers(keys)


def _allocate_batch(
    basket_count: int, item_count: int, k: int, context: ExecutionContext
) -> BasketBatch:
    word_count = get_bitset_word_count(basket_count)
    item_bitsets, excluded_bitsets = context.allocate_zeros((2, item_count, word_count), np.int64)
    return BasketBatch(
        item_bitsets,
        excluded_bitsets,
        nonzero_words=np.zeros(item_count, np.int64),
        incomplete_baskets=np.zeros(word_count, np.int64),
        recommendation_counts=np.zeros(basket_count, np.int64),
        recommendations=context.allocate((basket_count, k), np.int64),
    )

"""The search for the top k rules by leverage, in rounds at descending thresholds."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from bitmine.errors import ResultTooLarge
from bitmine.itemsets.flat import concat_sets, take_sets
from bitmine.itemsets.matching import compute_dense_ranks
from bitmine.rules.query import RuleQuery
from bitmine.rules.rule_search import RuleResult, create_empty_result, find_rules, get_itemset_limit
from bitmine.rules.sources import RuleSource, TransactionSource
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext

# The fixed cost of one search, in itemsets that could be processed in the same time.
_ITEMSETS_PER_SEARCH = 3000
_ROUNDING_MARGIN = 1 - 1e-9
# A known lower bound on the k-th leverage becomes the target if it is at least this fraction of it.
_MIN_SKIP_RATIO = 0.7
_MAX_SHORT_ITEMSETS = 100_000
_MAX_LARGE_STEP_ITEMSETS = 30_000
# At the query's threshold, one round of this many itemsets is faster than passes over consequents.
_MAX_DIRECT_ITEMSETS = 500_000
_MAX_PASSES_AT_THRESHOLD = 3
# A node of the search for antecedent items takes about as long as this many itemsets.
_ITEMSETS_PER_NODE, _INITIAL_NODE_COUNT = 10, 1024


def find_top_rules(
    source: TransactionSource, query: RuleQuery, top_k: int, context: ExecutionContext
) -> RuleResult:
    """Return the first `top_k` rules by leverage, however low the query's support threshold is.

    A rule of support `s` whose consequent has support `y` has a leverage of at most `s * (1 - y)`,
    and `s <= y`. The leverage is also at most a quarter of the confidence. Each round finds all
    rules with a target leverage, which is lowered until the k-th rule reaches it.
    """
    supports = source.support_counts / max(1, source.total)
    max_leverages = supports * (1 - supports) * query.constraints.consequent_flags
    if not query.constraints.has_single_consequent:
        max_leverages = np.array([0.25])
    upper_bound = float(max_leverages.max(initial=0))
    rules, target = _lower_target_in_large_steps(source, query, top_k, upper_bound, context)
    if rules is None:
        rules = _lower_target_in_small_steps(source, query, top_k, target, max_leverages, context)
    context.add_results(rules.antecedents.set_count)
    return rules


def _restrict_to_target(query: RuleQuery, target: float, total: int) -> RuleQuery:
    """Return `query` with the thresholds that a leverage of `target` implies."""
    bound = target * _ROUNDING_MARGIN
    min_count = math.ceil(total * 2 * bound / (1 + math.sqrt(1 - 4 * bound)))
    if min_count <= query.min_count:
        return query
    # The confidence prunes only longer consequents, and hides rules that give a lower bound.
    min_confidence = 0 if query.constraints.has_single_consequent else 4 * bound
    return replace(
        query, min_count=min_count, min_confidence=max(query.min_confidence, min_confidence)
    )


def _lower_target_in_large_steps(
    source: RuleSource, query: RuleQuery, top_k: int, upper_bound: float, context: ExecutionContext
) -> tuple[RuleResult | None, float]:
    """Run rounds while they have few itemsets, so that the passes over the data are their cost.

    Return the final rules or None, and the target for the next round.
    """
    target, next_target = upper_bound / 4, 0.98 * upper_bound
    if query.min_count > 1:
        with contextlib.suppress(ResultTooLarge):
            return _run_round(source, query, context, _MAX_LARGE_STEP_ITEMSETS, is_final=True), 0.0
    with contextlib.suppress(ResultTooLarge):
        while True:
            round_query = _restrict_to_target(query, target, source.total)
            rules = _run_round(source, round_query, context, _MAX_LARGE_STEP_ITEMSETS)
            last_leverage = _get_last_leverage(rules, top_k, source.total)
            if last_leverage >= target or round_query is query:
                return rules, target
            next_target = max(last_leverage, target / 2)
            has_few_itemsets = rules.stats["n_itemsets"] < _MAX_LARGE_STEP_ITEMSETS // 100
            target = max(last_leverage, target / (16 if has_few_itemsets else 4))
    return None, next_target


def _lower_target_in_small_steps(
    source: TransactionSource,
    query: RuleQuery,
    top_k: int,
    target: float,
    max_leverages: np.ndarray,
    context: ExecutionContext,
) -> RuleResult:
    """Run rounds from `target` on. `max_leverages` has the bound of each separate consequent."""
    is_separable, is_separated = query.constraints.has_single_consequent, False
    upper_bound = max_leverages.max(initial=0)
    pair_leverage = -math.inf  # The k-th of the two-item rules, a lower bound on the final one.
    passes_at_threshold = 0
    while True:
        round_query = _restrict_to_target(query, target, source.total)
        is_at_threshold = round_query is query
        if is_at_threshold and not passes_at_threshold:
            is_separated = False
        if not is_separated:
            # On dense data, each consequent's own threshold prunes far more than a common one.
            search_count = int((max_leverages >= target).sum()) if is_separable and target else 0
            max_itemsets = _ITEMSETS_PER_SEARCH * search_count
            if is_at_threshold and search_count:
                max_itemsets = max(max_itemsets, _MAX_DIRECT_ITEMSETS)
            try:
                rules = _run_round(source, round_query, context, max_itemsets, is_at_threshold)
            except ResultTooLarge:
                if not search_count:
                    raise
                is_separated, pair_count = True, round_query.min_count // 4
                pair_leverage = _find_pair_leverage(source, query, top_k, pair_count, context)
        if is_separated:
            if pair_leverage >= _MIN_SKIP_RATIO * target:
                target = pair_leverage
            rules = _search_each_consequent(source, query, top_k, target, context)
        last_leverage = _get_last_leverage(rules, top_k, source.total)
        if last_leverage >= target or (is_at_threshold and not is_separated):
            return rules
        passes_at_threshold += is_at_threshold
        is_exhausted = source.total * target <= 1 or passes_at_threshold >= _MAX_PASSES_AT_THRESHOLD
        if is_exhausted and last_leverage <= 0:  # A lower target would hardly prune the search.
            target, is_separated = 0.0, False
            continue
        # Near the upper bound the steps are small, because there the cost can grow the fastest.
        factor = 0.85 if target > upper_bound / 4 else 0.5
        lowered = max(2 * target - upper_bound, factor * target)
        if is_at_threshold:  # Every further pass would mine at the same threshold.
            lowered = 0.0 if is_exhausted else target / 2
        target = max(last_leverage, lowered)


def _find_pair_leverage(
    source: RuleSource, query: RuleQuery, top_k: int, min_count: int, context: ExecutionContext
) -> float:
    """Return the k-th leverage of the rules of up to three items, if the first k all have two.

    Otherwise return -inf: longer rules are then likely to be far better, and a round at this
    leverage would cost more than the rounds that it skips.
    """
    constraints = query.constraints._replace(max_len=min(3, query.constraints.max_len))
    short_query = replace(query, constraints=constraints, min_count=max(query.min_count, min_count))
    try:
        rules = _run_round(source, short_query, context, _MAX_SHORT_ITEMSETS)
    except ResultTooLarge:
        return -math.inf
    if len(rules.antecedents.codes) > rules.antecedents.set_count:
        return -math.inf
    return _get_last_leverage(rules, top_k, source.total)


def _search_each_consequent(
    source: TransactionSource,
    query: RuleQuery,
    top_k: int,
    target: float,
    context: ExecutionContext,
) -> RuleResult:
    """Return the first `top_k` of some rules, which include all whose leverage reaches `target`."""
    constraints, supports = query.constraints, source.support_counts / source.total
    max_leverages = supports * (1 - supports) * constraints.consequent_flags
    rules = create_empty_result(source, {"n_itemsets": 0}, "")
    for item in np.argsort(-max_leverages, kind="stable"):
        bound = max(target, _get_last_leverage(rules, top_k, source.total)) * _ROUNDING_MARGIN
        if max_leverages[item] < bound:
            break
        item_query = replace(
            query,
            constraints=constraints._replace(consequent_flags=np.arange(len(supports)) == item),
            min_count=max(query.min_count, math.ceil(source.total * bound / (1 - supports[item]))),
        )
        item_rules = _search_consequent(source, item_query, bound, context)
        rules = _merge_results(rules, item_rules, top_k, source.total)
    return rules


def _search_consequent(
    source: TransactionSource, query: RuleQuery, min_leverage: float, context: ExecutionContext
) -> RuleResult:
    """Run a round for one consequent, on the antecedent items that can reach `min_leverage`.

    Excluding items and mining the others alternate with growing limits, since either may be the
    cheaper one by far.
    """
    search = source.create_item_search(query, min_leverage, context)
    node_count = _INITIAL_NODE_COUNT
    while search is not None:
        is_complete = search.expand_nodes(node_count)
        query = replace(
            query, constraints=query.constraints._replace(antecedent_flags=search.flag_items())
        )
        max_itemsets = _ITEMSETS_PER_NODE * node_count
        if is_complete or max_itemsets > DEFAULT_MAX_RESULTS // 4:
            break
        with contextlib.suppress(ResultTooLarge):
            return _run_round(source, query, context, max_itemsets)
        node_count *= 4
    return _run_round(source, query, context)


def _run_round(
    source: RuleSource,
    query: RuleQuery,
    context: ExecutionContext,
    max_itemsets: int = 0,
    is_final: bool = False,
) -> RuleResult:
    """Only a round that `is_final` if it succeeds advances the progress bar."""
    mining_context = context.create_child_context()
    mining_context.max_results = max_itemsets or get_itemset_limit(context.max_results)
    rule_context = context.create_child_context(shares_progress=is_final)
    return find_rules(source, query, rule_context, mining_context)


def _get_last_leverage(rules: RuleResult, top_k: int, total: int) -> float:
    is_full = rules.antecedents.set_count == top_k
    return float(rules.compute_measure("leverage", total)[-1]) if is_full else -math.inf


def _merge_results(first: RuleResult, second: RuleResult, top_k: int, total: int) -> RuleResult:
    """Return the first `top_k` rules of two disjoint results, by leverage."""
    stats = {"n_itemsets": first.stats["n_itemsets"] + second.stats["n_itemsets"]}
    if not first.antecedents.set_count or not second.antecedents.set_count:
        return (first if first.antecedents.set_count else second)._replace(stats=stats)
    rules = RuleResult(
        concat_sets([first.antecedents, second.antecedents]),
        concat_sets([first.consequents, second.consequents]),
        {
            name: np.concatenate((first.columns[name], second.columns[name]))
            for name in first.columns
        },
        stats,
    )
    scores = [-rules.compute_measure(name, total) for name in ("count", "confidence", "leverage")]
    ranks = compute_dense_ranks(rules.consequents), compute_dense_ranks(rules.antecedents)
    rows = np.lexsort((*ranks, *scores))[:top_k]
    columns = {name: values[rows] for name, values in rules.columns.items()}
    return RuleResult(
        take_sets(rules.antecedents, rows), take_sets(rules.consequents, rows), columns, stats
    )

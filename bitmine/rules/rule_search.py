"""The search for a query's rules at its support threshold."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.matching import count_earlier_duplicates
from bitmine.rules.collector import RuleCollector
from bitmine.rules.enumeration import RuleEnumerator
from bitmine.rules.family import create_empty_family
from bitmine.rules.graph import SupportGraph
from bitmine.rules.kernels.enumeration import ANTECEDENT
from bitmine.rules.measures import COUNT_COLUMNS, TEST_COLUMNS, ContingencyTable, compute_measure
from bitmine.rules.query import RuleQuery
from bitmine.rules.sources import RuleSource
from bitmine.runtime import DEFAULT_MAX_RESULTS, ExecutionContext

_MINING_PROGRESS, _GRAPH_PROGRESS = 0.01, 0.29


class RuleResult(NamedTuple):
    antecedents: FlatSets
    consequents: FlatSets
    columns: dict[str, np.ndarray]  # The `COUNT_COLUMNS`, and under `alpha` the `TEST_COLUMNS`.
    stats: dict[str, Any]

    def compute_measure(self, name: str, total: int) -> np.ndarray:
        both, antecedent, consequent = (self.columns[column] for column in COUNT_COLUMNS)
        return compute_measure(name, ContingencyTable(both, antecedent, consequent, total))


def find_rules(
    source: RuleSource,
    query: RuleQuery,
    context: ExecutionContext,
    mining_context: ExecutionContext,
) -> RuleResult:
    """Return the rules in order. The itemsets are counted as results of `mining_context`."""
    search_query = replace(
        query,
        constraints=query.constraints.restrict_items(_flag_required_items(source, query, context)),
    )
    with mining_context:
        family = source.build_family(search_query, mining_context)
    stats = {"n_itemsets": len(family.counts)}
    if len(family.counts) < 2:
        return create_empty_result(source, stats, _explain_empty_result(source, query))
    context.add_progress(_MINING_PROGRESS)
    context.reserve_memory(family_bytes := family.byte_count)
    graph = SupportGraph(family, source.total, search_query, context)
    del family
    context.release_memory(family_bytes)
    enumerator = RuleEnumerator(graph, search_query, context)
    collector = RuleCollector(graph, search_query, context)
    context.add_progress(_GRAPH_PROGRESS)
    enumerator.emit_rules(collector.add_batch, 1 - _MINING_PROGRESS - _GRAPH_PROGRESS)
    rules = collector.build_result()
    if rules is None:
        reason = _explain_empty_result(source, query, enumerator, collector.closest_values)
        return create_empty_result(source, stats, reason)
    antecedents = take_sets(graph.sets, rules.records[:, ANTECEDENT], context)
    consequents = rules.consequents or take_sets(*rules.get_consequents(graph), context)
    columns = rules.get_counts(graph, context) | rules.columns
    return RuleResult(antecedents, consequents, columns, stats)


def _flag_required_items(
    source: RuleSource, query: RuleQuery, context: ExecutionContext
) -> np.ndarray:
    """Flag all items except some that cannot be in the result, but would add quadratic work."""
    antecedent_flags, consequent_flags, _, max_len = query.constraints
    is_required = (antecedent_flags | consequent_flags) & (source.support_counts >= query.min_count)
    if query.kind == "productive":  # An item of every transaction never improves a confidence.
        is_required &= source.support_counts < source.total
    if query.top_k is None or query.parent_ids is not None:
        return is_required
    if query.has_maximal_consequents and max_len > 2:
        return is_required
    items = np.flatnonzero(is_required)
    if (duplicates := source.find_duplicate_items(items, context)) is not None:
        # Duplicate items give rules with equal measures, which are ordered by item id. A generator
        # has at most one of them, so a rule with a single consequent has at most two. Each further
        # one in any other rule can be omitted, which gives an earlier rule except by p-value.
        classes = 4 * duplicates + 2 * antecedent_flags[items] + consequent_flags[items]
        max_per_rule = max_len if query.kind == "all" and query.alpha is not None else 2
        is_required[items[count_earlier_duplicates(classes) >= query.top_k + max_per_rule]] = False
    return is_required


def get_itemset_limit(max_results: int | None) -> int:
    """Return the most itemsets from which rules may be generated. Nodes are int32."""
    return min(max(max_results or 2**31, DEFAULT_MAX_RESULTS), 2**31 - 2)


def create_empty_result(source: RuleSource, stats: dict[str, Any], reason: str) -> RuleResult:
    sets = create_empty_family(len(source.labels)).sets
    columns: dict[str, np.ndarray] = {name: np.empty(0, np.int64) for name in COUNT_COLUMNS}
    columns |= {name: np.empty(0) for name in TEST_COLUMNS}
    return RuleResult(sets, sets, columns, {**stats, "why_empty": reason})


def _explain_empty_result(
    source: RuleSource,
    query: RuleQuery,
    enumerator: RuleEnumerator | None = None,
    closest_values: dict[str, float] | None = None,
) -> str:
    """Name the threshold that rejected the last rules, and the closest value to it."""
    for name in ("alpha", "max_lift", "min_lift"):
        if closest_values and name in closest_values:
            is_productive = name == "max_lift" and query.kind == "productive"
            hint = ' Productive rules have a lift above 1; try kind="all".' * is_productive
            threshold, closest = getattr(query, name), closest_values[name]
            return f"No rule meets {name}={threshold}; the best has {closest:.6g}.{hint}"
    if confidence := enumerator and enumerator.compute_max_confidence():
        if confidence >= query.min_confidence:
            return "Every rule that meets the thresholds has an item with its own ancestor."
        return (
            f"No rule meets min_confidence={query.min_confidence}; the best has {confidence:.6g}."
        )
    frequent = f"in {query.min_count:,} or more transactions"
    is_allowed = query.constraints.antecedent_flags | query.constraints.consequent_flags
    has_universal_item = (source.support_counts[is_allowed] == source.total).any()
    has_frequent_rule = enumerator is not None and len(enumerator.antecedents) > 0
    if query.kind == "productive" and (has_frequent_rule or has_universal_item):
        return (
            f'No rule {frequent} is productive. Lower min_support or min_count, or try kind="all".'
        )
    return f"No rule is {frequent}. Lower min_support or min_count."

"""The collector that filters rules by lift and significance, keeps the top k, and sorts them."""

import threading
from functools import partial

import numpy as np

from bitmine.itemsets.flat import take_sets
from bitmine.itemsets.matching import compute_union
from bitmine.itemsets.ordering import argsort_by_keys
from bitmine.rules.enumeration import COUNT_FIELDS, RuleBatch, concatenate_batches
from bitmine.rules.graph import SupportGraph
from bitmine.rules.kernels.enumeration import ANTECEDENT, UNION, write_rule_keys
from bitmine.rules.kernels.graph import follow_itemsets
from bitmine.rules.measures import (
    MIN_P_VALUE,
    ContingencyTable,
    compute_fisher_p,
    compute_measure,
    compute_ranking_scores,
)
from bitmine.rules.query import BonferroniCorrection, RuleQuery
from bitmine.runtime import ExecutionContext
from bitmine.transactions.taxonomy import remove_ancestors

_MIN_SURPLUS = 1 << 15  # Under `top_k`, the number of excess rules that may be buffered.


class RuleCollector:
    """Accepts batches from any thread.

    `closest_values` has, for each threshold that was applied, the value closest to meeting it.
    """

    def __init__(self, graph: SupportGraph, query: RuleQuery, context: ExecutionContext) -> None:
        self._graph, self._query, self._context = graph, query, context
        self._lock = threading.Lock()
        self._batches: list[RuleBatch] = []
        self._rule_count = 0
        self._min_score = -np.inf
        self.closest_values: dict[str, float] = {}

    def add_batch(self, batch: RuleBatch) -> None:
        query, counts = self._query, self._graph.nodes.counts
        both, antecedent, consequent = (counts.take(batch.records[:, i]) for i in COUNT_FIELDS)
        table = ContingencyTable(both, antecedent, consequent, counts[0], self._context)
        is_kept = np.ones(len(both), bool)
        if query.parent_ids is not None:
            is_kept = ~self._flag_ancestor_rules(batch, query.parent_ids)
        if query.min_lift is not None:
            self._apply_threshold("min_lift", compute_measure("lift", table), is_kept)
        if query.max_lift is not None:
            self._apply_threshold("max_lift", compute_measure("lift", table), is_kept)
        if query.correction is not None and is_kept.any():
            self._add_p_values(batch, query.correction, is_kept)
            self._apply_threshold("alpha", batch.columns["p_adjusted"], is_kept)
        if not is_kept.any():
            return
        values = batch.columns.get(query.by)
        values = compute_measure(query.by, table) if values is None else values
        batch.columns["score"] = compute_ranking_scores(query.by, values)
        is_kept &= batch.columns["score"] >= self._min_score
        if is_kept.all():
            batch = concatenate_batches([batch])  # The enumerator reuses its buffers.
        else:
            batch = batch.take_rules(np.flatnonzero(is_kept))
        with self._lock:
            self._store_batch(batch)

    def build_result(self) -> RuleBatch | None:
        """Return the rules in order, or None if there are none."""
        if not self._rule_count:
            return None
        rules = self._sort_rules(self._context)
        if self._query.top_k is not None:
            self._context.add_results(len(rules.records))
        return rules

    def _flag_ancestor_rules(self, batch: RuleBatch, parent_ids: np.ndarray) -> np.ndarray:
        """Return, for each rule, whether it contains an item together with its own ancestor."""
        antecedents = take_sets(self._graph.sets, batch.records[:, ANTECEDENT])
        consequents = take_sets(*batch.get_consequents(self._graph))
        unions = compute_union(antecedents, consequents, len(parent_ids))
        return remove_ancestors(unions, parent_ids).get_lengths() < unions.get_lengths()

    def _apply_threshold(self, name: str, values: np.ndarray, is_kept: np.ndarray) -> None:
        if not is_kept.any():
            return
        threshold, is_minimum = getattr(self._query, name), name.startswith("min_")
        select = np.maximum if is_minimum else np.minimum
        closest = float(select.reduce(values[is_kept]))
        with self._lock:
            self.closest_values[name] = select(self.closest_values.get(name, closest), closest)
        is_kept &= values >= threshold if is_minimum else values <= threshold

    def _add_p_values(
        self, batch: RuleBatch, correction: BonferroniCorrection, is_kept: np.ndarray
    ) -> None:
        """Add each rule's highest p-value over the tests against its parents, and its correction.

        Most rules fail their first test, so a rule's tests stop once it can neither meet `alpha`
        nor come closest to it.
        """
        graph, nodes, alpha = self._graph, self._graph.nodes, self._query.alpha or 0
        factors = correction.compute_factors(batch.compute_lengths(graph))
        level = 2 * max(alpha, self.closest_values.get("alpha", 1))  # Doubled to cover rounding.
        consequents, consequent_indices = batch.get_consequents(graph)
        p_values = np.full(len(factors), MIN_P_VALUE)
        rules, item_index = np.flatnonzero(is_kept), 0
        while len(rules):
            antecedents = batch.records[rules, ANTECEDENT]
            parents = nodes.parents[nodes.offsets[antecedents] + item_index]
            unions = np.empty_like(parents)
            follow_itemsets(
                graph.edges, (*consequents,), consequent_indices[rules], parents, unions
            )
            # Within the parent's transactions, test the omitted item against the consequent.
            cells = batch.records[rules, UNION], antecedents, unions, parents
            both, with_item, consequent, total = (nodes.counts[cell] for cell in cells)
            table = ContingencyTable(both, with_item, consequent, total, self._context)
            p_values[rules] = np.maximum(p_values[rules], compute_fisher_p(table))
            item_index += 1
            can_pass = (p_values[rules] <= level / factors[rules]) | (alpha == 1)
            rules = rules[can_pass & (graph.lengths[antecedents] > item_index)]
        batch.columns.update(p_value=p_values, p_adjusted=np.minimum(p_values * factors, 1))

    def _store_batch(self, batch: RuleBatch) -> None:
        top_k = self._query.top_k
        self._context.reserve_memory(batch.byte_count)
        self._batches.append(batch)
        self._rule_count += len(batch.records)
        if top_k is None:
            self._context.add_results(len(batch.records))
        elif self._rule_count > 2 * top_k + _MIN_SURPLUS:
            best = self._sort_rules(self._context.create_child_context(thread_count=1))
            self._min_score = best.columns["score"][-1]
            self._store_batch(best)

    def _sort_rules(self, context: ExecutionContext) -> RuleBatch:
        """Remove the stored rules, and return them, or the first `top_k` of them, in order."""
        top_k, batches = self._query.top_k, self._batches
        byte_count = sum(batch.byte_count for batch in batches)
        rules = concatenate_batches(batches, context) if len(batches) > 1 else batches[0]
        batches.clear()
        self._rule_count = 0
        self._context.release_memory(byte_count)
        scores = rules.columns.pop("score") if top_k is None else rules.columns["score"]
        write_keys = partial(write_rule_keys, rules.records, scores, self._graph.nodes.counts)
        return rules.take_rules(argsort_by_keys(len(scores), write_keys, context)[:top_k], context)

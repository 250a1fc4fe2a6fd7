"""Enumeration of a query's rules from the support graph, in batches, on all threads."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bitmine.itemsets.flat import FlatSets, concat_sets, take_sets
from bitmine.primitives.csr import compute_offsets
from bitmine.rules.graph import SupportGraph
from bitmine.rules.kernels.enumeration import (
    ANTECEDENT,
    CONSEQUENT,
    FRAME_SIZE,
    RECORD_SIZE,
    UNION,
    EnumerationParameters,
    EnumerationState,
    RuleBuffers,
    enumerate_rules,
)
from bitmine.rules.measures import COUNT_COLUMNS
from bitmine.rules.query import RuleQuery
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, map_chunks, map_strided, split_by_cost

COUNT_FIELDS = [UNION, ANTECEDENT, CONSEQUENT]  # The nodes that have the `COUNT_COLUMNS`.
_RULES_PER_BATCH = 1 << 14
_CODES_PER_BATCH = 1 << 20
_TASKS_PER_THREAD = 16
_MIN_EDGES_PER_TASK = 1 << 12


class RuleBatch(NamedTuple):
    """Rules as records of graph nodes."""

    records: np.ndarray
    consequents: FlatSets | None  # Only if a consequent's node may be a proper subset of it.
    columns: dict[str, np.ndarray]  # Further values per rule.

    @property
    def byte_count(self) -> int:
        arrays = self.records, *(self.consequents or ()), *self.columns.values()
        return sum(array.nbytes for array in arrays)

    def get_counts(
        self, graph: SupportGraph, context: ExecutionContext | None = None
    ) -> dict[str, np.ndarray]:
        return {
            name: _take_rows(graph.nodes.counts, self.records[:, field], context)
            for name, field in zip(COUNT_COLUMNS, COUNT_FIELDS, strict=True)
        }

    def get_consequents(self, graph: SupportGraph) -> tuple[FlatSets, np.ndarray]:
        """Return itemsets, and the index among them of each rule's consequent."""
        if self.consequents is None:
            return graph.sets, self.records[:, CONSEQUENT].astype(np.int64)
        return self.consequents, np.arange(len(self.records))

    def compute_lengths(self, graph: SupportGraph) -> np.ndarray:
        (offsets, _), indices = self.get_consequents(graph)
        return graph.lengths[self.records[:, ANTECEDENT]] + offsets[indices + 1] - offsets[indices]

    def take_rules(self, rows: np.ndarray, context: ExecutionContext | None = None) -> "RuleBatch":
        consequents = self.consequents and take_sets(self.consequents, rows, context)
        columns = {name: _take_rows(values, rows, context) for name, values in self.columns.items()}
        return RuleBatch(_take_rows(self.records, rows, context), consequents, columns)


def concatenate_batches(
    batches: Sequence[RuleBatch], context: ExecutionContext | None = None
) -> RuleBatch:
    """Return a copy of the rules of all `batches`."""
    consequents = [batch.consequents for batch in batches if batch.consequents is not None]
    columns = {
        name: _concatenate_rows([batch.columns[name] for batch in batches], context)
        for name in batches[0].columns
    }
    records = _concatenate_rows([batch.records for batch in batches], context)
    return RuleBatch(records, concat_sets(consequents, context) if consequents else None, columns)


def _allocate_like(values: np.ndarray, row_count: int, context: ExecutionContext) -> np.ndarray:
    row_size = values.shape[1] if values.ndim > 1 else 1
    array = allocate_array(row_count * row_size, values.dtype, context)
    return array.reshape(row_count, *values.shape[1:])


def _take_rows(
    values: np.ndarray, rows: np.ndarray, context: ExecutionContext | None
) -> np.ndarray:
    if context is None:
        return values.take(rows, axis=0)
    out = _allocate_like(values, len(rows), context)
    map_chunks(lambda chunk: values.take(rows[chunk], 0, out[chunk], "clip"), len(rows), context)
    return out


def _concatenate_rows(parts: list[np.ndarray], context: ExecutionContext | None) -> np.ndarray:
    if context is None:
        return np.concatenate(parts)
    offsets = [0, *accumulate(map(len, parts))]
    out = _allocate_like(parts[0], offsets[-1], context)

    def copy_part(index: int) -> None:
        out[offsets[index] : offsets[index + 1]] = parts[index]

    map_strided(copy_part, range(len(parts)), context)
    return out


class RuleEnumerator:
    """Generates the rules of a query's kind that meet its constraints and `min_confidence`."""

    def __init__(self, graph: SupportGraph, query: RuleQuery, context: ExecutionContext) -> None:
        constraints, edge_count = query.constraints, graph.edges.offsets[-1]
        self._graph, self._context = graph, context
        self._item_count = len(constraints.antecedent_flags)
        self._degrees = np.diff(graph.edges.offsets)
        is_antecedent = graph.is_antecedent & (self._degrees > 0)
        is_antecedent[0] = False
        if query.kind == "non-redundant" and graph.max_closure_length is None:
            is_antecedent[1:] &= self._flag_generators()
        self.antecedents = is_antecedent.nonzero()[0]
        if query.kind == "productive":
            is_usable = graph.flag_productive_edges()
        else:
            is_usable = allocate_array(edge_count, np.bool_, context)
            is_usable.fill(True)
        max_len = min(constraints.max_len, graph.max_closure_length or int(graph.lengths[-1]))
        self._parameters = EnumerationParameters(
            min_confidence=query.min_confidence,
            max_len=max_len,
            max_consequent_length=1 if constraints.has_single_consequent else max_len,
            maximal_only=query.has_maximal_consequents,
            excess_length=(graph.max_closure_length or self._item_count) - max_len,
            is_usable=is_usable,
        )

    def emit_rules(self, receive: Callable[[RuleBatch], None], progress_fraction: float) -> None:
        """Pass each rule to `receive` once, from any thread, in buffers that are then reused."""
        costs = compute_offsets(self._degrees[self.antecedents])
        task_count = _TASKS_PER_THREAD * self._context.thread_count
        tasks = split_by_cost(costs, max(_MIN_EDGES_PER_TASK, costs[-1] // task_count))
        self._context.map_tasks(
            lambda task: self._run_task(self.antecedents[task], receive), tasks, progress_fraction
        )

    def compute_max_confidence(self) -> float:
        """Return the highest confidence of any rule, ignoring `min_confidence`, or else 0."""
        counts, edges = self._graph.nodes.counts, self._graph.edges
        costs, max_confidence = compute_offsets(self._degrees[self.antecedents]), 0.0
        for task in split_by_cost(costs, _RULES_PER_BATCH):
            nodes = self.antecedents[task]
            shifts = (edges.offsets[nodes] - costs[task]).repeat(self._degrees[nodes])
            indices = np.arange(costs[task.start], costs[task.stop]) + shifts
            confidences = counts[edges.targets[indices]] / counts[nodes].repeat(
                self._degrees[nodes]
            )
            is_usable = self._parameters.is_usable[indices]
            max_confidence = float(confidences.max(initial=max_confidence, where=is_usable))
        return max_confidence

    def _run_task(self, antecedents: np.ndarray, receive: Callable[[RuleBatch], None]) -> None:
        nodes, edges, parameters = self._graph.nodes, self._graph.edges, self._parameters
        state = EnumerationState(
            antecedents,
            cursor=np.zeros(2, np.int64),
            stack=np.empty((parameters.max_len + 1) * FRAME_SIZE, np.int64),
            is_in_rule=np.zeros(self._item_count, bool),
        )
        capacity = min(_RULES_PER_BATCH, 1 + _CODES_PER_BATCH // parameters.max_consequent_length)
        records = np.empty((capacity, RECORD_SIZE), np.int32)
        consequent_capacity = capacity if parameters.maximal_only else 0
        offsets = np.zeros(consequent_capacity + 1, np.int64)
        codes = np.empty(consequent_capacity * parameters.max_len, nodes.codes.dtype)
        out = RuleBuffers(records, offsets, codes)
        while state.cursor[0] < len(antecedents):
            self._context.check_cancelled()
            if rule_count := enumerate_rules(nodes, edges, parameters, state, out):
                consequents = None
                if parameters.maximal_only:
                    consequents = FlatSets(offsets[: rule_count + 1], codes[: offsets[rule_count]])
                receive(RuleBatch(records[:rule_count], consequents, {}))

    def _flag_generators(self) -> np.ndarray:
        """Return, for each node after the empty set, whether it is a generator or a single item."""
        nodes = self._graph.nodes
        parent_counts = _take_rows(nodes.counts, nodes.parents, self._context)
        min_parent_counts = np.minimum.reduceat(parent_counts, nodes.offsets[1:-1])
        return (min_parent_counts > nodes.counts[1:]) | (self._graph.lengths[1:] == 1)

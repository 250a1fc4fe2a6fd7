"""Construction of the support graph, which `kernels.graph` defines."""

from itertools import pairwise

import numpy as np

from bitmine.errors import IncompleteTable
from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.ordering import compute_result_order
from bitmine.primitives.csr import compute_offsets
from bitmine.primitives.sorted_array import SEARCH_PADDING
from bitmine.rules.family import ItemsetFamily, ParentIndex, flag_subsets, restrict_sets
from bitmine.rules.kernels.graph import (
    GraphEdges,
    GraphNodes,
    NodeClosures,
    complete_edges,
    link_children,
    mark_productive_edges,
)
from bitmine.rules.query import RuleQuery
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import (
    allocate_array,
    map_chunks,
    map_strided,
    split_by_cost,
    split_into_chunks,
)

_EDGES_PER_TASK = 1 << 14
# The NumPy arrays with an element per node, here and in the enumerator.
_BYTES_PER_NODE = 80
# The keys, targets and permutation with which the edges of single items are sorted.
_BYTES_PER_SORTED_EDGE = 36


class SupportGraph:
    """The supports of an itemset family, with the edges that a query's rules can follow."""

    def __init__(
        self, family: ItemsetFamily, total: int, query: RuleQuery, context: ExecutionContext
    ) -> None:
        antecedent_flags, self._consequent_flags, has_single_consequent, max_len = query.constraints
        self._context = context
        context.reserve_memory(_BYTES_PER_NODE * len(family.counts) + len(family.sets.codes))
        # The index in `family` of each node after the empty set.
        self.family_indices = compute_result_order(
            family.sets, np.zeros(len(family.counts), np.int64), context
        )
        offsets, codes = take_sets(family.sets, self.family_indices, context)
        self.sets = FlatSets(np.concatenate(([0], offsets)), codes)
        counts = np.concatenate(([total], family.counts[self.family_indices]))
        self.nodes = GraphNodes(*self.sets, self._find_parents(), counts)
        self.lengths = self.sets.get_lengths()
        level_count = min(max_len, self.lengths[-1] + 1)  # Of the nodes that have edges.
        level_starts = self.lengths.searchsorted(np.arange(level_count + 1))
        self._levels = list(pairwise(level_starts.tolist()))
        self._single_items = codes[: self._levels[1][1] - 1]  # The items of nodes 1, 2, ...
        self.is_antecedent = np.ones(len(counts), bool)
        if not antecedent_flags[self._single_items].all():
            self.is_antecedent = flag_subsets(self.sets, antecedent_flags, context)
        self._has_edges = self.is_antecedent | (not has_single_consequent)
        self.edges = self._build_child_edges()
        # The length of the longest frequent itemset, if the family has closures.
        self.max_closure_length: int | None = None
        if family.closures is not None:
            indices = family.closure_indices[self.family_indices].astype(np.int32)
            closure_lengths = family.closures.get_lengths()[indices]
            self.max_closure_length = int(closure_lengths.max())
            indices[closure_lengths == self.lengths[1:]] = -1
            if indices.max() >= 0:
                closures = NodeClosures(*family.closures, np.insert(indices, 0, -1))
                self.edges = self._build_all_edges(closures, query.keeps_exact_pairs)

    def flag_productive_edges(self) -> np.ndarray:
        """Return, for each edge, whether it is a productive rule."""
        offsets = self.edges.offsets
        confidences = allocate_array(2 * offsets[-1], np.int64, self._context)
        flags = allocate_array(offsets[-1], np.bool_, self._context)

        def mark_nodes(task: slice) -> None:
            mark_productive_edges(self.nodes, self.edges, confidences, flags, task.start, task.stop)

        for start, stop in self._levels:
            tasks = split_by_cost(offsets[start : stop + 1], _EDGES_PER_TASK, start)
            map_strided(mark_nodes, tasks, self._context)
        return flags

    def _find_parents(self) -> np.ndarray:
        sets, context = self.sets, self._context
        index = ParentIndex(sets, context)
        parents = allocate_array(len(sets.codes), np.int32, context)
        map_chunks(lambda rows: index.find_parents(sets, rows, parents), sets.set_count, context)
        if parents.min() < 0:
            raise IncompleteTable("The table has an itemset but not all of its subsets.")
        return parents

    def _build_child_edges(self) -> GraphEdges:
        """Return the edges to nodes with one more item. Frequent itemsets have no other edges."""
        nodes, degrees, chunks = self.nodes, np.zeros(len(self.lengths), np.int64), []
        for rows in split_into_chunks(len(degrees)):
            self._context.check_cancelled()
            entries = slice(nodes.offsets[rows.start], nodes.offsets[rows.stop])
            parents, items = nodes.parents[entries], nodes.codes[entries]
            is_linked = self._consequent_flags.take(items) & self._has_edges.take(parents)
            np.add.at(degrees, parents, is_linked.astype(np.int64))
            chunks.append((rows, is_linked))
        offsets = compute_offsets(degrees)
        edges, cursors = _allocate_edges(offsets, offsets[-1], self._context), offsets.copy()
        for rows, is_linked in chunks:
            self._context.check_cancelled()
            link_children(nodes, is_linked, edges, cursors, rows.start, rows.stop)
        return edges

    def _build_all_edges(self, closures: NodeClosures, keeps_exact_pairs: bool) -> GraphEdges:
        edges = self._build_single_item_edges(closures, keeps_exact_pairs)
        for start, stop in self._levels[2:]:
            edges = self._append_level(edges, closures, start, stop)
        offsets = np.full(len(self.nodes.offsets), edges.offsets[-1])
        offsets[: len(edges.offsets)] = edges.offsets
        return edges._replace(offsets=offsets)

    def _build_single_item_edges(
        self, closures: NodeClosures, keeps_exact_pairs: bool
    ) -> GraphEdges:
        """Return the edges of the empty set and the single items, in time linear in their number.

        Besides its child edges, an item has an edge for each item that it implies, and for each
        that implies it.
        """
        context, counts, node_count = self._context, self.nodes.counts, self._levels[1][1]
        item_of_node = np.concatenate(([0], self._single_items)).astype(np.int32)
        node_of_item = np.zeros(len(self._consequent_flags), np.int32)
        node_of_item[self._single_items] = np.arange(1, node_count)
        reserved_bytes = 0

        def list_implications(
            node_flags: np.ndarray, item_flags: np.ndarray, are_results: bool
        ) -> tuple[np.ndarray, np.ndarray]:
            """Return the flagged nodes, each paired with each flagged item of its closure."""
            nonlocal reserved_bytes
            nodes = np.flatnonzero(node_flags & (closures.indices[:node_count] >= 0))
            distinct, inverse = np.unique(closures.indices[nodes], return_inverse=True)
            sets = take_sets(FlatSets(closures.offsets, closures.codes), distinct, context)
            sets = restrict_sets(sets, item_flags, context)
            lengths = sets.get_lengths()[inverse]
            if are_results:
                context.check_result_count(int(lengths.sum()) - len(nodes))
            context.reserve_memory(byte_count := _BYTES_PER_SORTED_EDGE * int(lengths.sum()))
            reserved_bytes += byte_count
            return nodes.astype(np.int32).repeat(lengths), take_sets(sets, inverse, context).codes

        sources, items = list_implications(
            self._has_edges[:node_count], self._consequent_flags, keeps_exact_pairs
        )
        is_other = items != item_of_node[sources]
        parts = [(sources[is_other], items[is_other], sources[is_other])]
        targets, items = list_implications(
            self._consequent_flags[item_of_node], self._has_edges[node_of_item], False
        )
        # Items of equal support imply each other, so those edges are already listed.
        is_stricter = counts[node_of_item[items]] > counts[targets]
        targets, items = targets[is_stricter], items[is_stricter]
        parts.append((node_of_item[items], item_of_node[targets], targets))
        child_offsets = self.edges.offsets[: node_count + 1]
        context.reserve_memory(child_bytes := _BYTES_PER_SORTED_EDGE * int(child_offsets[-1]))
        sources = np.arange(node_count, dtype=np.int32).repeat(np.diff(child_offsets))
        parts.append(
            (sources, self.edges.items[: len(sources)], self.edges.targets[: len(sources)])
        )
        sources, items, targets = map(np.concatenate, zip(*parts, strict=True))
        parts.clear()
        order = np.argsort(sources.astype(np.int64) << 32 | items, kind="stable")
        offsets = compute_offsets(np.bincount(sources, minlength=node_count))
        edges = _allocate_edges(offsets, len(order), context)
        edges.items[: len(order)], edges.targets[: len(order)] = items[order], targets[order]
        context.release_memory(reserved_bytes + child_bytes)
        return edges

    def _append_level(
        self, parent_edges: GraphEdges, closures: NodeClosures, start: int, stop: int
    ) -> GraphEdges:
        """Return `parent_edges`, followed by the edges of the level of the nodes `start:stop`."""
        nodes, context = self.nodes, self._context
        entries = slice(nodes.offsets[start], nodes.offsets[stop])
        parents = nodes.parents[entries].reshape(stop - start, -1)
        degrees = np.diff(parent_edges.offsets)

        def find_min_degree_parents(rows: slice) -> np.ndarray:
            columns = degrees.take(parents[rows]).argmin(axis=1)
            return parents[rows][np.arange(len(columns)), columns]

        # A node that must have no edges has a parent with none.
        candidates = np.concatenate(map_chunks(find_min_degree_parents, len(parents), context))
        costs = compute_offsets(degrees[candidates])

        def complete_nodes(task: slice) -> tuple[np.ndarray, ...]:
            offsets = np.zeros(task.stop - task.start + 1, np.int64)
            out = _allocate_edges(offsets, costs[task.stop] - costs[task.start], None)
            complete_edges(
                nodes, closures, self.edges, parent_edges, candidates[task], out, start + task.start
            )
            context.reserve_memory(8 * int(offsets[-1]))
            return np.diff(offsets), *(values[: offsets[-1]].copy() for values in out[1:])

        previous_count = int(parent_edges.offsets[-1])
        previous = degrees, *(values[:previous_count] for values in parent_edges[1:])
        parts = map_strided(complete_nodes, split_by_cost(costs, _EDGES_PER_TASK), context)
        all_degrees, items, targets = zip(previous, *parts, strict=True)
        offsets = compute_offsets(np.concatenate(all_degrees))
        edges = _allocate_edges(offsets, offsets[-1], context)
        np.concatenate(items, out=edges.items[: offsets[-1]])
        np.concatenate(targets, out=edges.targets[: offsets[-1]])
        context.release_memory(8 * (int(offsets[-1]) - previous_count))
        return edges


def _allocate_edges(
    offsets: np.ndarray, edge_count: int, context: ExecutionContext | None
) -> GraphEdges:
    items = allocate_array(edge_count + SEARCH_PADDING, np.int32, context)
    return GraphEdges(offsets, items, allocate_array(edge_count, np.int32, context))

"""The support graph, from which rules are enumerated.

Its nodes are itemsets, ordered by length and then by items, and node 0 is the empty set. Every
subset of a node is a node. If a node plus an item is frequent, an edge with that item leads to a
node with the same tidset: the union if that is a node, and otherwise a subset of it. So the
generators alone give the support of every frequent itemset: follow its items from node 0.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import inline_function, is_product_greater, kernel, pointer
from bitmine.primitives.csr import ArrayPair, get_csr_pointers
from bitmine.primitives.sorted_array import contains_sorted, find_sorted

NOT_FREQUENT = -1


class GraphNodes(NamedTuple):
    offsets: np.ndarray
    codes: np.ndarray
    parents: np.ndarray  # int32, aligned with `codes`: the node without that item
    counts: np.ndarray  # int64 support counts


class GraphEdges(NamedTuple):
    """The edges of node `i` are `offsets[i]:offsets[i + 1]`, by ascending item."""

    offsets: np.ndarray
    items: np.ndarray  # int32, with `SEARCH_PADDING` elements of padding
    targets: np.ndarray  # int32


class NodeClosures(NamedTuple):
    """Closed itemsets in CSR format, which any number of nodes share."""

    offsets: np.ndarray
    codes: np.ndarray
    indices: np.ndarray  # int32 per node: the index of its closure, or -1 if the node is closed


@inline_function
def _contains_item(offsets: np.ndarray, codes: np.ndarray, set_index: int, item: int) -> bool:
    span = pointer(offsets) + set_index
    return contains_sorted(pointer(codes), span[0], span[1], item)


@inline_function
def _find_edge(edges: GraphEdges, node: int, item: int) -> int:
    offsets = pointer(edges.offsets)
    return find_sorted(pointer(edges.items), offsets[node], offsets[node + 1], item)


@inline_function
def follow_edge(edges: GraphEdges, node: int, item: int) -> int:
    """Return the node that represents `node` plus `item`, or `NOT_FREQUENT`."""
    edge = _find_edge(edges, node, item)
    return pointer(edges.targets)[edge] if edge >= 0 else NOT_FREQUENT


@kernel
def link_children(
    nodes: GraphNodes,
    is_linked: np.ndarray,
    edges: GraphEdges,
    cursors: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Append an edge to each node in `start:stop` from its parents, and advance their `cursors`.

    `is_linked` has a flag for each code of these nodes.
    """
    offsets, parents, next_edges = pointer(nodes.offsets), pointer(nodes.parents), pointer(cursors)
    for node in range(start, stop):
        for index in range(offsets[node], offsets[node + 1]):
            if pointer(is_linked)[index - offsets[start]]:
                edge = next_edges[parents[index]]
                next_edges[parents[index]] = edge + 1
                pointer(edges.items)[edge] = pointer(nodes.codes)[index]
                pointer(edges.targets)[edge] = node


@inline_function
def _is_implied(closures: NodeClosures, node: int, item: int) -> bool:
    """Return whether `item` is in the closure of `node`. Unspecified for the node's own items."""
    index = pointer(closures.indices)[node]
    return index >= 0 and _contains_item(closures.offsets, closures.codes, index, item)


@inline_function
def _find_implied_target(
    nodes: GraphNodes, closures: NodeClosures, edges: GraphEdges, node: int, item: int
) -> int:
    """Return the target for a union of `node` and `item` that is no generator, or `NOT_FREQUENT`.

    Such an itemset is frequent if and only if one of its items is in the closure of the others.
    """
    if _is_implied(closures, node, item):
        return NOT_FREQUENT if _contains_item(nodes.offsets, nodes.codes, node, item) else node
    for index in range(pointer(nodes.offsets)[node], pointer(nodes.offsets)[node + 1]):
        target = follow_edge(edges, pointer(nodes.parents)[index], item)
        if target == NOT_FREQUENT or _is_implied(closures, target, pointer(nodes.codes)[index]):
            return target
    return NOT_FREQUENT


@kernel
def complete_edges(
    nodes: GraphNodes,
    closures: NodeClosures,
    child_edges: GraphEdges,
    parent_edges: GraphEdges,
    candidate_parents: np.ndarray,
    out: GraphEdges,
    start: int,
) -> None:
    """Write to `out` all edges of the `len(candidate_parents)` generators from node `start` on.

    `child_edges` has their edges to longer generators, and `parent_edges` all edges of their
    parents. A node's edge items are among those of each parent, so only those of its entry in
    `candidate_parents` are tested. `out` needs capacity for all of those.
    """
    child_offsets, edge_count = pointer(child_edges.offsets), 0
    for index in range(len(candidate_parents)):
        node, span = (
            start + index,
            pointer(parent_edges.offsets) + pointer(candidate_parents)[index],
        )
        child_edge, child_stop = child_offsets[node], child_offsets[node + 1]
        for edge in range(span[0], span[1]):
            item = pointer(parent_edges.items)[edge]
            if child_edge < child_stop and pointer(child_edges.items)[child_edge] == item:
                target = pointer(child_edges.targets)[child_edge]
                child_edge += 1
            else:
                target = _find_implied_target(nodes, closures, parent_edges, node, item)
            if target != NOT_FREQUENT:
                pointer(out.items)[edge_count] = item
                pointer(out.targets)[edge_count] = target
                edge_count += 1
        pointer(out.offsets)[index + 1] = edge_count


@kernel
def mark_productive_edges(
    nodes: GraphNodes,
    edges: GraphEdges,
    max_confidences: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Flag in `out` each edge of `start:stop` that is more confident than from any subset.

    `max_confidences` has a numerator and a denominator per edge: the highest confidence of its item
    from the node or any subset. The parents' entries are read, and these nodes' are written.
    """
    offsets, counts = pointer(nodes.offsets), pointer(nodes.counts)
    edge_offsets, fractions = pointer(edges.offsets), pointer(max_confidences)
    for node in range(start, stop):
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            numerator, denominator = counts[pointer(edges.targets)[edge]], counts[node]
            item, is_productive = pointer(edges.items)[edge], True
            for index in range(offsets[node], offsets[node + 1]):
                general = fractions + 2 * _find_edge(edges, pointer(nodes.parents)[index], item)
                if not is_product_greater(numerator, general[1], general[0], denominator):
                    numerator, denominator, is_productive = general[0], general[1], False
            fractions[2 * edge], fractions[2 * edge + 1] = numerator, denominator
            pointer(out)[edge] = is_productive


@kernel
def follow_itemsets(
    edges: GraphEdges, sets: ArrayPair, set_indices: np.ndarray, nodes: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out[i]` the node of `nodes[i]` plus `sets[set_indices[i]]`, which is frequent."""
    offsets, codes = get_csr_pointers(sets)
    for index in range(len(nodes)):
        node, set_index = pointer(nodes)[index], pointer(set_indices)[index]
        for offset in range(offsets[set_index], offsets[set_index + 1]):
            node = follow_edge(edges, node, codes[offset])
        pointer(out)[index] = node

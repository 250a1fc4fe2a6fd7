"""The Hasse diagram of closed itemsets, and their expansion into frequent itemsets."""

from collections.abc import Callable

import numpy as np

from bitmine.algorithms.problem import Collector
from bitmine.itemsets.flat import FlatSets, compute_max_length, take_sets
from bitmine.itemsets.ordering import compute_prefix_order, sort_in_place
from bitmine.lattice.kernels.hasse import (
    HasseEdges,
    PrefixTree,
    SubsetBuffers,
    enumerate_classes,
    find_edges,
    insert_paths,
)
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, split_into_chunks

_ROWS_PER_TASK = 4096
_FACE_WORDS_PER_BATCH = 1 << 16
_SUBSETS_PER_BATCH = 1 << 14


def compute_edge_keys(closed: FlatSets, context: ExecutionContext) -> np.ndarray:
    """Return `subset row << 32 | superset row` for each edge, in ascending order."""
    batches = []

    def store_edges(rows: np.ndarray, edges: HasseEdges) -> None:
        context.add_results(len(edges.subsets))
        context.reserve_memory(edges.subsets.nbytes)
        batches.append(edges.subsets << 32 | edges.supersets)

    _visit_edges(closed, store_edges, context)
    keys, start = allocate_array(context.result_count, np.int64, context), 0
    while batches:
        context.check_cancelled()
        batch = batches.pop()
        keys[start : start + len(batch)] = batch
        start += len(batch)
    context.release_memory(keys.nbytes)
    sort_in_place(keys, context)
    return keys


def collect_frequent_itemsets(
    closed: FlatSets, counts: np.ndarray, collector: Collector, context: ExecutionContext
) -> None:
    """Pass every subset of the closed itemsets to `collector`, with the support of its closure."""
    max_length = compute_max_length(closed, context)

    def expand_rows(rows: np.ndarray, edges: HasseEdges) -> None:
        state = np.zeros(3, np.int64)
        out = SubsetBuffers(
            offsets=np.zeros(_SUBSETS_PER_BATCH + 1, np.int64),
            codes=np.empty(_SUBSETS_PER_BATCH * max_length, closed.codes.dtype),
            closure_rows=np.empty(_SUBSETS_PER_BATCH, np.int64),
        )
        while state[0] < len(rows):
            context.check_cancelled()
            set_count = enumerate_classes(*closed, rows, edges, state, out)
            sets = FlatSets(out.offsets[: set_count + 1], out.codes[: out.offsets[set_count]])
            collector.add(sets, counts.take(out.closure_rows[:set_count]))

    _visit_edges(closed, expand_rows, context)


def _visit_edges(
    closed: FlatSets, visit: Callable[[np.ndarray, HasseEdges], None], context: ExecutionContext
) -> None:
    """Call `visit`, from any thread, with each batch of rows and the edges to their subsets."""
    max_length = compute_max_length(closed, context)
    word_count = max_length // 64 + 1
    # Neighbours in this order also search the same parts of the tree.
    order = compute_prefix_order(closed, context)
    tree = _build_prefix_tree(take_sets(closed, order, context), order, max_length, context)

    def search_rows(rows: np.ndarray) -> None:
        stack = np.empty(2 * max_length + word_count, np.int64)
        capacity = max(1, min(_FACE_WORDS_PER_BATCH // word_count, 16 * len(rows)))
        while len(rows):
            context.check_cancelled()
            context.reserve_memory(byte_count := 8 * (2 + word_count) * capacity)
            subsets, supersets = np.empty((2, capacity), np.int64)
            out = HasseEdges(subsets, supersets, np.empty((capacity, word_count), np.int64))
            row_count, edge_count = find_edges(tree, *closed, rows, stack, out)
            visit(rows[:row_count], HasseEdges(*(column[:edge_count] for column in out)))
            context.release_memory(byte_count)
            rows, capacity = rows[row_count:], capacity if row_count else 2 * capacity

    tasks = np.split(order, range(_ROWS_PER_TASK, len(order), _ROWS_PER_TASK))
    context.map_tasks(search_rows, tasks, progress_fraction=1.0)


def _build_prefix_tree(
    sets: FlatSets, rows: np.ndarray, max_length: int, context: ExecutionContext
) -> PrefixTree:
    def insert_sets(level_cursors: np.ndarray, tree: PrefixTree) -> None:
        for chunk in split_into_chunks(sets.set_count):
            context.check_cancelled()
            insert_paths(*sets, rows[chunk], chunk.start, level_cursors, tree)

    level_sizes = np.zeros(max_length + 1, np.int64)
    insert_sets(level_sizes, PrefixTree(*np.empty((3, 0), np.int64)))
    level_starts = compute_offsets(level_sizes) + 1
    node_count = int(level_starts[-1])
    tree = PrefixTree(*(allocate_array(node_count + 1, np.int64, context) for _ in range(3)))
    tree.first_children[0], tree.first_children[node_count], tree.rows[0] = 1, node_count, -1
    insert_sets(level_starts, tree)
    return tree

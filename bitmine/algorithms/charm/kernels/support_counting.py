"""Line 7 of Figure 5: the supports of a node with its later siblings, by one of three methods.

Each method writes the frequent siblings to `scratch.columns` and their supports to
`scratch.supports`, and returns their number.
"""

from typing import NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels.bit_sliced_counters import (
    count_items_bit_sliced,
    get_column_support,
    keep_frequent_columns,
    list_frequent_columns,
)
from bitmine.algorithms.charm.kernels.database import (
    ProjectedDatabase,
    compute_block_support,
    compute_intersection_support,
    get_bitmap_words,
    get_tidset,
    list_rows,
)
from bitmine.algorithms.charm.kernels.records import COLUMN_MASK, ClassFrame, SearchContext
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    broadcast,
    inline_function,
    load_vector,
    popcount_lanes,
    store_vector,
    sum_lanes,
)
from bitmine.primitives.arena import NULL_OFFSET, pad_words

MAX_LISTED_ROWS = 1 << 14
BLOCK_WORDS = 512
_INFINITE_CYCLES = 1 << 62


class NodeScratch(NamedTuple):
    """The temporary buffers of one node expansion."""

    columns: Pointer  # This and the next two have one element per sibling.
    supports: Pointer
    perfect_codes: Pointer
    row_indices: Pointer  # This and the next have one element per row, up to `MAX_LISTED_ROWS`.
    row_weights: Pointer
    workspace: Pointer  # A tidset, one element per sibling, bit-sliced counters, or a policy's.


@inline_function
def estimate_intersection_cycles[Count: (int, np.ndarray)](word_count: Count) -> Count:
    """The planner calls this and the next function on arrays."""
    return 5 + word_count // 3


@inline_function
def estimate_row_scan_cycles[Count: (int, np.ndarray)](
    word_count: Count, row_count: Count, vector_count: Count
) -> Count:
    """Listing the rows of a tidset, and adding `vector_count` vectors of each to the counters."""
    return 80 + word_count + row_count * (8 + 5 * vector_count)


@inline_function
def estimate_vertical_cycles(database: ProjectedDatabase, column_count: int) -> int:
    word_count = database.word_count
    return column_count * (estimate_intersection_cycles(word_count) if word_count > 1 else 2)


@inline_function
def estimate_horizontal_cycles(
    database: ProjectedDatabase, row_count: int, bitmap_words: int
) -> int:
    if row_count > MAX_LISTED_ROWS:
        return _INFINITE_CYCLES
    vector_count = pad_words(bitmap_words) // VECTOR_WORDS
    return estimate_row_scan_cycles(database.word_count, row_count, vector_count)


@inline_function
def count_extensions_horizontally(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    may_compress: bool,
    scratch: NodeScratch,
) -> int:
    """Add up the bitmaps of the child's rows. This also drops infrequent items from its pre-set.

    Compression needs a small pre-set, so with `may_compress` more of its columns are counted.
    """
    tidset, pre_set = context.arena + child.tidset_offset, context.arena + child.pre_set_offset
    rows = list_rows(database, tidset, scratch.row_indices, scratch.row_weights)
    word_count = get_bitmap_words(database.extension_column_count)
    counted_words = min(pad_words(word_count), database.bitmap_words)
    if may_compress and database.bitmap_words <= 2 * counted_words:
        counted_words = database.bitmap_words
    context.status.estimated_cycles += rows.row_count * (8 + counted_words)
    counters = count_items_bit_sliced(
        rows, counted_words, child.support, context.parameters.min_count, scratch.workspace
    )
    post_set = context.arena + parent.post_set_offset
    frequent_count = list_frequent_columns(counters, post_set, word_count, scratch.columns)
    if frequent_count and context.traits.uses_pre_set:
        keep_frequent_columns(counters, pre_set, counted_words, pre_set)
    for index in range(frequent_count):
        scratch.supports[index] = get_column_support(counters, scratch.columns[index])
    return frequent_count


@inline_function
def count_extensions_with_tidsets(
    context: SearchContext,
    child: ClassFrame,
    database: ProjectedDatabase,
    siblings: Pointer,
    sibling_count: int,
    scratch: NodeScratch,
) -> int:
    """Count t(PXY) = t(PX) & t(Y). It is not stored: one AND recomputes it on expansion."""
    tidset, min_count = context.arena + child.tidset_offset, context.parameters.min_count
    context.statistics.intersections += sibling_count
    if database.word_count > BLOCK_WORDS:
        for index in range(sibling_count):
            scratch.columns[index], scratch.supports[index] = siblings[index] & COLUMN_MASK, 0
        return _count_in_blocks(context, database, tidset, child.support, sibling_count, scratch)
    _add_intersection_cycles(context, sibling_count, database.word_count)
    frequent_count = 0
    for index in range(sibling_count):
        column = siblings[index] & COLUMN_MASK
        support = compute_intersection_support(database, tidset, column)
        scratch.columns[frequent_count], scratch.supports[frequent_count] = column, support
        frequent_count += support >= min_count
    return frequent_count


@inline_function
def _count_in_blocks(
    context: SearchContext,
    database: ProjectedDatabase,
    tidset: Pointer,
    uncounted_weight: int,
    candidate_count: int,
    scratch: NodeScratch,
) -> int:
    """Count all candidates in one block of `tidset` at a time, which stays in the L1 cache.

    As in Eclat's short-circuited intersection, a candidate is dropped once the uncounted rows
    cannot make it frequent. The heaviest rows are last, so blocks are taken in reverse.
    """
    exponents, stop = database.weight_exponents, database.word_count
    while stop and candidate_count:
        start, kept_count = max(0, stop - BLOCK_WORDS), 0
        uncounted_weight -= compute_block_support(tidset, tidset, exponents, start, stop)
        for index in range(candidate_count):
            column, support = scratch.columns[index], scratch.supports[index]
            other = get_tidset(database, column)
            support += compute_block_support(tidset, other, exponents, start, stop)
            scratch.columns[kept_count], scratch.supports[kept_count] = column, support
            kept_count += support + uncounted_weight >= context.parameters.min_count
        _add_intersection_cycles(context, 1 + candidate_count, stop - start)
        candidate_count, stop = kept_count, start
    return candidate_count


@inline_function
def count_extensions_with_diffsets(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    child_column: int,
    siblings: Pointer,
    sibling_count: int,
    scratch: NodeScratch,
) -> int:
    """Section 4.3: store d(PXY) = d(PY) - d(PX), and count support(PX) - |d(PXY)|.

    The first class in a database has only tidsets, so there d(PXY) = t(PX) - t(Y).
    """
    arena, frequent_count = context.arena, 0
    context.statistics.intersections += sibling_count
    _add_intersection_cycles(context, sibling_count, database.word_count)
    child.diffsets_offset = child.end_offset
    child.end_offset += pad_words(database.extension_column_count)
    for index in range(sibling_count):
        column = siblings[index] & COLUMN_MASK
        if parent.diffsets_offset == NULL_OFFSET:
            left, right = arena + child.tidset_offset, get_tidset(database, column)
        else:
            left = arena + arena[parent.diffsets_offset + column]
            right = arena + arena[parent.diffsets_offset + child_column]
        support = child.support - _subtract_bitsets(database, left, right, arena + child.end_offset)
        if support >= context.parameters.min_count:
            scratch.columns[frequent_count], scratch.supports[frequent_count] = column, support
            frequent_count += 1
            arena[child.diffsets_offset + column] = child.end_offset
            child.end_offset += pad_words(database.word_count)
    return frequent_count


@inline_function
def _subtract_bitsets(
    database: ProjectedDatabase, left: Pointer, right: Pointer, out: Pointer
) -> int:
    """Write `left & ~right` to `out`, and return the weight of its rows."""
    total = broadcast(left, 0)
    for word in range(0, database.word_count, VECTOR_WORDS):
        difference = load_vector(left, word) & ~load_vector(right, word)
        store_vector(out, word, difference)
        total += popcount_lanes(difference) << load_vector(database.weight_exponents, word)
    return sum_lanes(total)


@inline_function
def _add_intersection_cycles(context: SearchContext, tidset_count: int, word_count: int) -> None:
    context.status.estimated_cycles += tidset_count * (4 + word_count // 4)

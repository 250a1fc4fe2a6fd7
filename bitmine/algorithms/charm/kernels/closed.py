"""The policy for closed itemsets, from which the other policies take their defaults.

In place of the paper's hash table, a node is subsumed if a pre-set item occurs in all its
transactions. This is the duplicate check of DCI-Closed, and LCM's ppc-extension test. It needs no
shared state, so any worker can mine any subtree.
"""

from typing import NamedTuple

from bitmine.algorithms.charm.kernels.database import (
    ProjectedDatabase,
    RowList,
    get_row_bitmap,
    get_tidset,
    list_rows,
)
from bitmine.algorithms.charm.kernels.frames import is_last_level
from bitmine.algorithms.charm.kernels.indexing import TransactionIndex
from bitmine.algorithms.charm.kernels.node_expansion import ExpansionResult
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    ClassFrame,
    FamilyTraits,
    SearchContext,
)
from bitmine.algorithms.charm.kernels.support_counting import NodeScratch
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    bit_length,
    broadcast,
    cast_pointer,
    count_trailing_zeros,
    inline_function,
    load_vector,
    store_vector,
)
from bitmine.primitives.arena import allocate_words, pad_words
from bitmine.primitives.bitset import has_any_bit, set_bit
from bitmine.primitives.sorted_array import insert_sorted, merge_in_place, pad_sorted
from bitmine.primitives.sorting import sort_distinct

TRAITS = FamilyTraits(
    prunes_non_closed=True,
    uses_pre_set=True,
    counts_pre_set=False,
    sums_tids=False,
    expands_every_node=False,
)

_MAX_INSERTED_CODES = 8  # More perfect extensions than this are sorted and merged.
_MAX_HORIZONTAL_ROWS = 128
_ROW_LIST_CYCLES = 30
_NOT_FOUND = -1


class SubsumptionScratch(NamedTuple):
    row_indices: Pointer
    row_weights: Pointer
    lanes: Pointer  # One vector.


@inline_function
def can_prune_subtree(
    context: SearchContext,
    child: ClassFrame,
    database: ProjectedDatabase,
    sibling_count: int,
    scratch: NodeScratch,
) -> bool:
    """Return True to prune a node before counting. Its tidset, support and pre-set are known."""
    return False


@inline_function
def finish_node(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    result: ExpansionResult,
    scratch: NodeScratch,
    index: TransactionIndex,
    item_counters: Pointer,
) -> ExpansionResult:
    """Amend `child` and `result` after CHARM-PROPERTY. Compressed classes skip this."""
    return result


@inline_function
def add_perfect_extensions(
    context: SearchContext, child: ClassFrame, result: ExpansionResult, code_type: Pointer
) -> None:
    """Merge the perfect extensions into the prefix. `code_type` is any pointer to codes."""
    prefix = cast_pointer(context.arena + child.prefix_offset, code_type)
    length, perfect_count = child.prefix_length, result.perfect_count
    if perfect_count <= _MAX_INSERTED_CODES:
        for index in range(perfect_count):
            insert_sorted(prefix, prefix, length + index, result.perfect_codes[index])
    else:
        sort_distinct(result.perfect_codes, result.workspace, perfect_count)
        pad_sorted(prefix, length + perfect_count)
        merge_in_place(prefix, length, result.workspace, perfect_count)
    child.prefix_length += perfect_count
    context.status.estimated_cycles += child.prefix_length // 4 + 16 * perfect_count


@inline_function
def allocate_subsumption_check(context: SearchContext, frame: ClassFrame) -> SubsumptionScratch:
    scratch, row_count = context.scratch, min(frame.row_count, _MAX_HORIZONTAL_ROWS)
    return SubsumptionScratch(
        allocate_words(scratch, row_count),
        allocate_words(scratch, row_count),
        allocate_words(scratch, 0),
    )


@inline_function
def check_subsumption(
    context: SearchContext,
    frame: ClassFrame,
    database: ProjectedDatabase,
    scratch: SubsumptionScratch,
) -> None:
    """Remove the extensions whose tidset is contained in that of a pre-set item.

    Every itemset of this class with such an extension lacks that item, so none is closed. This runs
    once, before the first expansion. Afterwards Properties 1 and 3 remove each extension that an
    earlier sibling subsumes. At the last level nothing is expanded, so there all siblings join the
    pre-set, and the extensions that remain give closed itemsets.
    """
    arena, frame.is_subsumption_checked = context.arena, True
    tidset, pre_set = arena + frame.tidset_offset, arena + frame.pre_set_offset
    extensions, kept_count = arena + frame.extensions_offset, frame.next_index
    is_last = is_last_level(context, frame)
    for index in range(frame.extension_count * is_last):
        set_bit(pre_set, extensions[index] & COLUMN_MASK)
    if not has_any_bit(pre_set, database.bitmap_words):
        return
    rows = RowList(0, scratch.row_indices, scratch.row_weights, database.row_bitmaps, 0, True)
    horizontal_cycles = frame.row_count * pad_words(database.bitmap_words) // 2
    excess_cycles, stop_index = 0, frame.stop_index
    for index in range(frame.next_index, frame.extension_count):
        column = extensions[index] & COLUMN_MASK
        # Change to the horizontal test once the vertical one has been slower, as on dense rows.
        is_slower = excess_cycles > _ROW_LIST_CYCLES
        if is_slower and not rows.row_count and frame.row_count <= _MAX_HORIZONTAL_ROWS:
            rows = list_rows(database, tidset, scratch.row_indices, scratch.row_weights)
        if is_last:
            pre_set[column >> 6] ^= 1 << (column & 63)
        if rows.row_count:
            is_subsumed, cycles = _test_horizontally(rows, column, pre_set), horizontal_cycles
        else:
            is_subsumed, cycles = _test_vertically(database, tidset, column, pre_set, scratch.lanes)
        if is_last:
            set_bit(pre_set, column)
        excess_cycles += cycles - horizontal_cycles
        context.status.estimated_cycles += 10 + cycles
        extensions[kept_count] = column
        kept_count += not is_subsumed
        stop_index -= is_subsumed & (index < frame.stop_index)
        arena[frame.post_set_offset + (column >> 6)] &= ~(is_subsumed << (column & 63))
    context.statistics.subsumed += frame.extension_count - kept_count
    frame.extension_count, frame.stop_index = kept_count, stop_index


@inline_function
def _test_horizontally(rows: RowList, column: int, candidates: Pointer) -> bool:
    """Return whether one of `candidates` is in every row that contains `column`."""
    survivors = broadcast(candidates, 0)
    for word in range(0, rows.bitmap_words, VECTOR_WORDS):
        common = load_vector(candidates, word)
        for row in range(rows.row_count):
            bitmap = get_row_bitmap(rows, row)
            common &= load_vector(bitmap, word) | (bitmap[column >> 6] >> (column & 63) & 1) - 1
        survivors |= common
    return (survivors != 0) != 0


@inline_function
def _test_vertically(
    database: ProjectedDatabase, tidset: Pointer, column: int, candidates: Pointer, lanes: Pointer
) -> tuple[bool, int]:
    """Return whether one of `candidates` is in every row of `tidset & column`, and the cycles used.

    A row that is a counterexample to one candidate eliminates most others too, by its bitmap.
    """
    extension, bitmaps = get_tidset(database, column), database.row_bitmaps
    cycles, cycles_per_candidate = 0, 30 + database.word_count // 8
    if database.bitmap_words == 1:
        bits = candidates[0]
        while bits:
            cycles += cycles_per_candidate // 2
            row, other_row = _find_counterexamples(
                database, tidset, extension, bit_length(bits) - 1
            )
            if row == _NOT_FOUND:
                return True, cycles
            bits &= bitmaps[row] & bitmaps[other_row]
        return False, cycles
    row, other_row = _sample_rows(database, tidset, extension)
    for word in range((database.bitmap_words - 1) & -VECTOR_WORDS, -1, -VECTOR_WORDS):
        survivors = load_vector(candidates, word)
        while True:
            survivors &= load_vector(bitmaps, row * database.bitmap_words + word)
            survivors &= load_vector(bitmaps, other_row * database.bitmap_words + word)
            lane = bit_length(survivors != 0) - 1
            if lane < 0:
                break
            cycles += cycles_per_candidate
            store_vector(lanes, 0, survivors)
            candidate = 64 * (word + lane) + bit_length(lanes[lane]) - 1
            row, other_row = _find_counterexamples(database, tidset, extension, candidate)
            if row == _NOT_FOUND:
                return True, cycles
    return False, cycles


@inline_function
def _sample_rows(database: ProjectedDatabase, left: Pointer, right: Pointer) -> tuple[int, int]:
    """Return two rows of `left & right`. On sparse data they usually eliminate all candidates."""
    nonzero_words, start = 0, 0
    while not nonzero_words and start < database.word_count:
        for word in range(start, min(start + 32, database.word_count), VECTOR_WORDS):
            nonzero_lanes = (load_vector(left, word) & load_vector(right, word)) != 0
            nonzero_words |= nonzero_lanes << (word - start)
        start += 32
    if not nonzero_words:
        return 0, 0
    first = start - 32 + count_trailing_zeros(nonzero_words)
    last = start - 33 + bit_length(nonzero_words)
    return (
        64 * first + count_trailing_zeros(left[first] & right[first]),
        64 * last + bit_length(left[last] & right[last]) - 1,
    )


@inline_function
def _find_counterexamples(
    database: ProjectedDatabase, left: Pointer, right: Pointer, candidate: int
) -> tuple[int, int]:
    """Return two rows of `left & right`, possibly equal, that lack `candidate`; or `_NOT_FOUND`."""
    excluded, first, last = get_tidset(database, candidate), 0, 0
    for word in range(0, database.word_count & -VECTOR_WORDS, VECTOR_WORDS):
        rows = load_vector(left, word) & load_vector(right, word) & ~load_vector(excluded, word)
        nonzero_lanes = rows != 0
        if nonzero_lanes:
            first = word + count_trailing_zeros(nonzero_lanes)
            last = word + bit_length(nonzero_lanes) - 1
            break
    first_bits = left[first] & right[first] & ~excluded[first]
    if not first_bits:
        return _NOT_FOUND, _NOT_FOUND
    last_bits = left[last] & right[last] & ~excluded[last]
    return 64 * first + count_trailing_zeros(first_bits), 64 * last + bit_length(last_bits) - 1

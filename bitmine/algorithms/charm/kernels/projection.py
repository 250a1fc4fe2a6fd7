"""LCM's anytime database reduction: a class gets a projected database of its own.

It has only the class's rows, its extensions and its frequent pre-set items. Transactions that agree
on the extensions are merged, and keep the intersection of their pre-set items.
"""

from typing import NamedTuple

from bitmine.algorithms.charm.kernels.bit_sliced_counters import (
    count_items_bit_sliced,
    get_counter_words,
    keep_frequent_columns,
)
from bitmine.algorithms.charm.kernels.database import (
    ProjectedDatabase,
    RowList,
    get_bitmap_words,
    get_row_bitmap,
    list_rows,
    open_database,
    select_rows_with_any,
)
from bitmine.algorithms.charm.kernels.database_builder import (
    BuilderScratch,
    WeightedTransactions,
    allocate_builder_scratch,
    append_columns,
    build_database,
    merge_transactions,
)
from bitmine.algorithms.charm.kernels.frames import (
    get_next_column,
    list_active_extensions,
    set_extension,
)
from bitmine.algorithms.charm.kernels.records import ClassFrame, SearchContext, has_buffer_capacity
from bitmine.jit import VECTOR_WORDS, Pointer, inline_function, popcount
from bitmine.primitives.arena import allocate_words, get_required_words, reset_arena
from bitmine.primitives.arrays import fill_elements
from bitmine.primitives.bitset import count_set_bits, set_bit

_MIN_EXTENSIONS = 4
_MANY_EXTENSIONS = 64  # With more, nearly every row has one, and few rows are equal.
_MIN_MERGED_ROWS = 48
_MAX_EAGER_ROWS = 1 << 14  # A larger projection misses the cache, and may cost more than it saves.


class ProjectionScratch(NamedTuple):
    columns: Pointer  # This and the next two have the active extensions, in search order.
    supports: Pointer
    codes: Pointer
    selected_columns: Pointer  # A bitset.
    column_ranks: Pointer  # By word of `selected_columns`: the bits set in earlier words.
    tidset: Pointer
    row_indices: Pointer
    transactions: WeightedTransactions  # Its `transaction_count` is the capacity.
    common_bitmaps: Pointer  # By merged transaction: the intersection of the original bitmaps.
    counters: Pointer
    builder: BuilderScratch


@inline_function
def should_project(context: SearchContext, frame: ClassFrame, database: ProjectedDatabase) -> bool:
    """Project if that will surely pay, or once the class has cost a multiple of a projection."""
    extension_count = frame.extension_count - frame.next_index
    if (
        extension_count < _MIN_EXTENSIONS
        or not frame.may_project
        or (database.word_count <= VECTOR_WORDS and database.bitmap_words == 1)
        or (frame.covers_all_rows and 4 * extension_count > 3 * database.extension_column_count)
    ):
        return False
    cycles = _estimate_projection_cycles(frame, database)
    if frame.next_index > 0 or frame.covers_all_rows or frame.row_count > _MAX_EAGER_ROWS:
        # In a wide database with rare extensions, few rows would merge and few columns be dropped.
        support = context.arena[frame.supports_offset + get_next_column(context, frame)]
        is_sparse = database.bitmap_words > 2 and 8 * support < frame.support
        spent_cycles = context.status.estimated_cycles - frame.cycles_at_projection
        return spent_cycles > (50 if is_sparse else 3) * cycles
    saved_cycles = 10 * (database.bitmap_words - 1)  # Per extension.
    if frame.row_count < 16 * database.word_count:
        saved_cycles += 4 * database.word_count
        saved_cycles += min(extension_count * database.word_count, 32 * frame.row_count)
    return extension_count * saved_cycles > 2 * cycles


@inline_function
def _estimate_projection_cycles(frame: ClassFrame, database: ProjectedDatabase) -> int:
    return 800 + 150 * database.bitmap_words + frame.row_count * (16 + 14 * database.bitmap_words)


@inline_function
def allocate_projection(
    context: SearchContext, frame: ClassFrame, database: ProjectedDatabase
) -> ProjectionScratch:
    scratch, row_count, bitmap_words = context.scratch, frame.row_count, database.bitmap_words
    extension_count = frame.extension_count - frame.next_index
    pre_set_count = count_set_bits(context.arena + frame.pre_set_offset, bitmap_words)
    stride = get_bitmap_words(extension_count + pre_set_count)
    return ProjectionScratch(
        allocate_words(scratch, extension_count),
        allocate_words(scratch, extension_count),
        allocate_words(scratch, extension_count),
        allocate_words(scratch, bitmap_words),
        allocate_words(scratch, bitmap_words),
        allocate_words(scratch, database.word_count),
        allocate_words(scratch, row_count),
        WeightedTransactions(
            row_count,
            allocate_words(scratch, row_count),
            allocate_words(scratch, row_count * context.parameters.stores_tid_sums),
            allocate_words(scratch, row_count * stride),
            stride,
        ),
        allocate_words(scratch, row_count * bitmap_words * (pre_set_count > 0)),
        allocate_words(scratch, get_counter_words(row_count, bitmap_words, frame.support)),
        allocate_builder_scratch(context, row_count),
    )


@inline_function
def cancel_oversized_projection(context: SearchContext, frame: ClassFrame) -> None:
    """If the projection did not fit and needs more than its limit, go on without it."""
    arena_words = get_required_words(context.arena) - frame.body_offset
    required_words = max(arena_words, get_required_words(context.scratch))
    if (
        not has_buffer_capacity(context)
        and required_words > context.parameters.max_projection_words
    ):
        reset_arena(context.arena)
        reset_arena(context.scratch)
        frame.may_project = False


@inline_function
def project_database(
    context: SearchContext,
    frame: ClassFrame,
    database: ProjectedDatabase,
    scratch: ProjectionScratch,
) -> None:
    """Replace the class's database, unless `build_database` finds the arena too small."""
    columns, tidset = scratch.columns, context.arena + frame.tidset_offset
    task_count = list_active_extensions(context, frame, frame.next_index, frame.stop_index, columns)
    extension_count = task_count + list_active_extensions(
        context, frame, frame.stop_index, frame.extension_count, columns + task_count
    )
    if extension_count <= _MANY_EXTENSIONS:
        select_rows_with_any(database, tidset, columns, extension_count, scratch.tidset)
        tidset = scratch.tidset
    _renumber_extensions(context, frame, database, extension_count, scratch)
    cycles = _estimate_projection_cycles(frame, database)
    rows = list_rows(database, tidset, scratch.row_indices, scratch.transactions.weights)
    transactions, column_count = _reduce_rows(
        context, frame, database, rows, extension_count, scratch
    )
    omitted_rank_count, builder = database.omitted_rank_count, scratch.builder
    if build_database(
        context, frame, transactions, extension_count, column_count, omitted_rank_count, builder
    ):
        codes = open_database(context.arena + frame.database_offset).codes
        for index in range(extension_count):
            codes[columns[index]] = scratch.codes[index]
            set_extension(context, frame, index, columns[index], scratch.supports[index])
        frame.stop_index = task_count
        context.status.estimated_cycles += cycles
        frame.cycles_at_projection = context.status.estimated_cycles


@inline_function
def _renumber_extensions(
    context: SearchContext,
    frame: ClassFrame,
    database: ProjectedDatabase,
    extension_count: int,
    scratch: ProjectionScratch,
) -> None:
    """Save and select the extensions, and replace each column by its rank among the selected."""
    columns, selected, rank = scratch.columns, scratch.selected_columns, 0
    fill_elements(selected, database.bitmap_words, 0)
    for index in range(extension_count):
        scratch.supports[index] = context.arena[frame.supports_offset + columns[index]]
        scratch.codes[index] = database.codes[columns[index]]
        set_bit(selected, columns[index])
    for word in range(get_bitmap_words(database.extension_column_count)):
        scratch.column_ranks[word] = rank
        rank += popcount(selected[word])
    for index in range(extension_count):
        word, bit = columns[index] >> 6, columns[index] & 63
        columns[index] = scratch.column_ranks[word] + popcount(selected[word] & ~(-1 << bit))


@inline_function
def _reduce_rows(
    context: SearchContext,
    frame: ClassFrame,
    database: ProjectedDatabase,
    rows: RowList,
    extension_count: int,
    scratch: ProjectionScratch,
) -> tuple[WeightedTransactions, int]:
    """Return the merged transactions and their column count: extensions, then pre-set items."""
    counts_pre_set, pre_set = context.traits.counts_pre_set, context.arena + frame.pre_set_offset
    row_count, selected, bitmap_words = rows.row_count, scratch.selected_columns, rows.bitmap_words
    _, weights, tid_sums, bitmaps, stride = scratch.transactions
    transactions = WeightedTransactions(row_count, weights, tid_sums, bitmaps, stride)
    for row in range(row_count * context.parameters.stores_tid_sums):
        tid_sums[row] = database.tid_sums[rows.indices[row]]
    fill_elements(bitmaps, row_count * stride, 0)
    append_columns(rows, selected, transactions, 0)

    pre_set_count = count_set_bits(pre_set, bitmap_words)
    min_row_count = _MIN_MERGED_ROWS if extension_count <= _MANY_EXTENSIONS else 8 * extension_count
    if row_count > min_row_count and not counts_pre_set:
        transactions = merge_transactions(context, transactions, extension_count, scratch.builder)
        if transactions.transaction_count < row_count and pre_set_count:
            rows = _intersect_merged_rows(rows, transactions, scratch)
    if not context.traits.uses_pre_set:
        return transactions, extension_count
    if stride > 1 or counts_pre_set:
        counters = count_items_bit_sliced(
            rows, bitmap_words, frame.support, context.parameters.min_count, scratch.counters
        )
        keep_frequent_columns(counters, pre_set, bitmap_words, selected)
    else:  # The bitmaps take one word in any case, so drop only the absent items.
        for word in range(bitmap_words):
            present_bits = 0
            for row in range(rows.row_count):
                present_bits |= get_row_bitmap(rows, row)[word]
            selected[word] = pre_set[word] & present_bits
    column_count = append_columns(rows, selected, transactions, extension_count)
    if counts_pre_set and not database.omitted_rank_count:
        transactions = merge_transactions(context, transactions, column_count, scratch.builder)
    return transactions, column_count


@inline_function
def _intersect_merged_rows(
    rows: RowList, merged: WeightedTransactions, scratch: ProjectionScratch
) -> RowList:
    """Return the columns common to all rows of each transaction: only those can subsume a node."""
    bitmap_words, bitmaps = rows.bitmap_words, scratch.common_bitmaps
    fill_elements(bitmaps, merged.transaction_count * bitmap_words, -1)
    for row in range(rows.row_count):
        bitmap = get_row_bitmap(rows, row)
        common = bitmaps + scratch.builder.merged_indices[row] * bitmap_words
        for word in range(bitmap_words):
            common[word] &= bitmap[word]
        rows.indices[row] = row
    return RowList(
        merged.transaction_count, rows.indices, merged.weights, bitmaps, bitmap_words, True
    )

"""Classes with few rows, whose tidsets are compressed to those rows, as in MAFIA's projection.

A compressed class needs no database. It stores the tidsets of its pre-set items and then of its
extensions as `InterleavedTidsets`. Its descendants are compressed too. One with few extensions is
left to `small_class.py`.
"""

from typing import NamedTuple

from bitmine.algorithms.charm.kernels.bit_sliced_counters import (
    count_items_bit_sliced,
    keep_frequent_columns,
)
from bitmine.algorithms.charm.kernels.database import ProjectedDatabase, list_rows
from bitmine.algorithms.charm.kernels.frames import (
    allocate_itemset_buffers,
    get_next_column,
    is_last_level,
)
from bitmine.algorithms.charm.kernels.interleaved_tidsets import (
    MAX_ROWS,
    MAX_WORDS,
    WORDS_PER_EXTRACTION,
    InterleavedTidsets,
    apply_bit_extraction,
    count_intersections,
    get_interleaved_tidsets,
    has_superset,
    plan_bit_extraction,
    select_column,
)
from bitmine.algorithms.charm.kernels.node_expansion import ExpansionResult, apply_charm_properties
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    ROOT_DATABASE_OFFSET,
    ClassFrame,
    SearchContext,
)
from bitmine.algorithms.charm.kernels.small_class import (
    get_small_stack_words,
    initialize_small_class,
    is_small_class,
)
from bitmine.algorithms.charm.kernels.support_counting import NodeScratch
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    count_trailing_zeros,
    inline_function,
    popcount,
    shift_right,
    store_vector,
)
from bitmine.primitives.arena import (
    allocate_words,
    get_required_words,
    pad_words,
    set_required_words,
)
from bitmine.primitives.arrays import copy_elements, fill_elements
from bitmine.primitives.bitset import append_set_bits, count_set_bits
from bitmine.primitives.sorting import sort_distinct

_MIN_EXTENSIONS = 2
_MAX_UNCOUNTED_PRE_SET_ITEMS = 24  # With more, dropping the infrequent ones saves time.
_MAX_DATABASE_COLUMNS, _MAX_DATABASE_WORDS = 4096, 512  # A larger database is projected first.


class CompressedScratch(NamedTuple):
    """The temporary buffers of `compress_child` and `expand_compressed_node`."""

    node: NodeScratch  # Without rows.
    child_supports: Pointer  # By column of the parent.
    sort_keys: Pointer
    extractions: Pointer
    word_ends: Pointer


@inline_function
def may_compress_child(
    context: SearchContext, parent: ClassFrame, database: ProjectedDatabase
) -> bool:
    """Return whether the class of the parent's next extension is a candidate for compression."""
    support = context.arena[parent.supports_offset + get_next_column(context, parent)]
    return (
        not context.traits.expands_every_node
        and support <= MAX_ROWS
        and context.parameters.use_compressed_classes
        and parent.prefix_length + 3 < context.parameters.max_len  # Or `emit_last_level` is faster.
        # The zeta transform is faster in a database that is narrow and long.
        and (database.bitmap_words > 1 or database.word_count == 1)
        and database.column_count <= _MAX_DATABASE_COLUMNS
        and database.word_count <= _MAX_DATABASE_WORDS
    )


@inline_function
def should_compress_child(child: ClassFrame) -> bool:
    """Return False if the class is trivial, or its weights would replicate too many rows."""
    return child.extension_count >= _MIN_EXTENSIONS and child.support <= 2 * child.row_count


@inline_function
def allocate_compression(
    context: SearchContext, child: ClassFrame, database: ProjectedDatabase, may_compress: bool
) -> CompressedScratch:
    """Allocate for `compress_child`, after `allocate_expansion`."""
    column_count = database.column_count * may_compress
    class_words = _get_max_class_words(child, column_count, MAX_WORDS) * may_compress
    set_required_words(
        context.arena, max(child.end_offset + class_words, get_required_words(context.arena))
    )
    return _allocate_scratch(context, column_count, MAX_ROWS * may_compress)


@inline_function
def _get_max_class_words(frame: ClassFrame, column_count: int, word_count: int) -> int:
    return (2 + word_count) * _get_stride(2 * column_count) + get_small_stack_words(frame)


@inline_function
def _allocate_scratch(
    context: SearchContext, column_count: int, word_count: int
) -> CompressedScratch:
    size = column_count + WORDS_PER_EXTRACTION * word_count + 64 + VECTOR_WORDS
    words = allocate_words(context.scratch, 8 * size)  # One allocation, for speed.
    return CompressedScratch(
        NodeScratch(words, words + size, words + 2 * size, words, words, words + 3 * size),
        words + 4 * size,
        words + 5 * size,
        words + 6 * size,
        words + 7 * size,
    )


@inline_function
def compress_child(
    context: SearchContext,
    child: ClassFrame,
    database: ProjectedDatabase,
    node: NodeScratch,
    scratch: CompressedScratch,
) -> None:
    """Compress the class whose extensions `expand_node` has left in `node.columns`."""
    arena, extension_count = context.arena, child.extension_count
    tidset, pre_set = arena + child.tidset_offset, arena + child.pre_set_offset
    bitmap_words, columns = database.bitmap_words, scratch.node.columns
    pre_set_count = count_set_bits(pre_set, bitmap_words) if context.traits.uses_pre_set else 0
    if pre_set_count > _MAX_UNCOUNTED_PRE_SET_ITEMS + 2 * extension_count:
        rows = list_rows(database, tidset, node.row_indices, node.row_weights)
        counters = count_items_bit_sliced(
            rows, bitmap_words, child.support, context.parameters.min_count, node.workspace
        )
        keep_frequent_columns(counters, pre_set, bitmap_words, pre_set)
        context.status.estimated_cycles += rows.row_count * (8 + bitmap_words)
    copy_elements(node.columns, columns, extension_count)
    column_count = extension_count
    for word in range(bitmap_words * context.traits.uses_pre_set):
        column_count = append_set_bits(pre_set[word], 64 * word, columns, column_count)
    selected_rows = InterleavedTidsets(tidset, 1, database.word_count)
    plan = plan_bit_extraction(
        selected_rows,
        database.weight_exponents,
        database.is_weighted,
        scratch.extractions,
        scratch.word_ends,
    )
    supports, capacity = arena + child.supports_offset, column_count + extension_count
    tidsets = _allocate_compressed(context, child, capacity, plan.word_count, child.end_offset)
    apply_bit_extraction(
        plan, database.tidsets, database.word_count, columns, column_count, tidsets
    )
    _finish_compressed_class(
        context, child, column_count - extension_count, database.codes, supports, scratch
    )
    context.statistics.compacted += 1
    context.status.estimated_cycles += 200 + column_count * database.word_count


@inline_function
def _get_stride(column_count: int) -> int:
    return pad_words(column_count) + VECTOR_WORDS


@inline_function
def _allocate_compressed(
    context: SearchContext, frame: ClassFrame, column_count: int, word_count: int, offset: int
) -> InterleavedTidsets:
    """Set the offsets of the supports, codes and tidsets, from `offset` on."""
    stride = frame.compressed_stride = _get_stride(column_count)
    frame.supports_offset, frame.compressed_codes_offset = offset, offset + stride
    frame.small_stack_depth = 0
    frame.compressed_tidsets_offset, frame.compressed_word_count = offset + 2 * stride, word_count
    frame.end_offset, frame.database_offset = (
        offset + (2 + word_count) * stride,
        ROOT_DATABASE_OFFSET,
    )
    return get_interleaved_tidsets(context, frame)


@inline_function
def _set_extension_range(frame: ClassFrame, pre_set_count: int, extension_count: int) -> None:
    frame.compressed_pre_set_count, frame.extension_count = pre_set_count, extension_count
    frame.next_index, frame.start_index, frame.stop_index = 0, 0, extension_count


@inline_function
def advance_in_compressed_class(context: SearchContext, frame: ClassFrame) -> bool:
    """Skip extensions that are removed or infrequent. Return False at the end."""
    supports = context.arena + (frame.supports_offset + frame.compressed_pre_set_count)
    while frame.next_index < frame.stop_index:
        if supports[frame.next_index] >= context.parameters.min_count:
            return True
        frame.next_index += 1
    return frame.small_stack_depth > 0


@inline_function
def allocate_compressed_expansion(
    context: SearchContext, parent: ClassFrame, child: ClassFrame
) -> CompressedScratch:
    word_count = parent.compressed_word_count
    column_count = parent.compressed_pre_set_count + parent.extension_count
    allocate_itemset_buffers(parent, child)
    class_words = _get_max_class_words(child, column_count, word_count)
    set_required_words(context.arena, child.body_offset + class_words)
    return _allocate_scratch(context, column_count, word_count)


@inline_function
def expand_compressed_node(
    context: SearchContext, parent: ClassFrame, child: ClassFrame, scratch: CompressedScratch
) -> ExpansionResult:
    """Do the work of `expand_node` and of the child's subsumption check.

    An extension of another task is expanded too, because it removes the siblings that it subsumes.
    """
    tidsets, codes = (
        get_interleaved_tidsets(context, parent),
        context.arena + parent.compressed_codes_offset,
    )
    column, node = parent.compressed_pre_set_count + parent.next_index, scratch.node
    is_pruned = parent.next_index < parent.start_index
    parent.next_index += 1
    child.support = context.arena[parent.supports_offset + column]
    child.extension_count = perfect_count = 0
    sibling_count = parent.extension_count - parent.next_index
    context.statistics.intersections += sibling_count
    context.status.estimated_cycles += 100 + sibling_count * tidsets.word_count
    frequent_count = _find_frequent_columns(
        context, tidsets, column, column + 1, column + 1 + sibling_count, node.columns, node
    )
    if frequent_count:
        perfect_count = apply_charm_properties(
            context, parent, child, codes, scratch.child_supports, frequent_count, node
        )
    extension_count = child.extension_count
    if extension_count and not is_last_level(context, parent):
        pre_set_count = _compress_child_tidsets(context, tidsets, column, child, scratch)
        _finish_compressed_class(
            context, child, pre_set_count, codes, scratch.child_supports, scratch
        )
        context.status.estimated_cycles += 100 + tidsets.word_count * (
            column + extension_count * (10 + pre_set_count // 4)
        )
    return ExpansionResult(
        is_pruned, True, codes[column], perfect_count, node.perfect_codes, node.workspace
    )


@inline_function
def _compress_child_tidsets(
    context: SearchContext,
    source: InterleavedTidsets,
    column: int,
    child: ClassFrame,
    scratch: CompressedScratch,
) -> int:
    """Write the tidsets of the child's unsorted extensions, then of its frequent pre-set items.

    Space for the sorted extensions follows. Return the number of pre-set items.
    """
    columns, extension_count = scratch.node.columns, child.extension_count
    pre_set_count, offset = column * context.traits.uses_pre_set, child.body_offset
    if source.word_count == 1:
        capacity = pre_set_count + 2 * extension_count
        words = _allocate_compressed(context, child, capacity, 1, offset).words
        rows, column_count, min_count = (
            source.words[column],
            extension_count,
            context.parameters.min_count,
        )
        for index in range(extension_count):
            words[index] = source.words[columns[index] & COLUMN_MASK] & rows
        for index in range(pre_set_count):
            bits = words[column_count] = source.words[index] & rows
            column_count += popcount(bits) >= min_count
        return column_count - extension_count
    pre_set_count = _find_frequent_columns(
        context, source, column, 0, pre_set_count, columns + extension_count, scratch.node
    )
    selected_rows = select_column(source, column)
    plan = plan_bit_extraction(
        selected_rows, columns, False, scratch.extractions, scratch.word_ends
    )
    capacity = pre_set_count + 2 * extension_count
    tidsets = _allocate_compressed(context, child, capacity, plan.word_count, offset)
    apply_bit_extraction(plan, source.words, 1, columns, extension_count + pre_set_count, tidsets)
    return pre_set_count


@inline_function
def _finish_compressed_class(
    context: SearchContext,
    child: ClassFrame,
    pre_set_count: int,
    parent_codes: Pointer,
    supports: Pointer,
    scratch: CompressedScratch,
) -> None:
    """Make the class small, or copy its unsubsumed extensions, in order, to after the pre-set.

    It has the tidsets of the extensions in `scratch.node.columns`, and then of its pre-set.
    `parent_codes` and `supports` are by the columns of those extensions.
    """
    tidsets, entries, order = (
        get_interleaved_tidsets(context, child),
        scratch.node.columns,
        scratch.node.workspace,
    )
    unsorted_count, kept_count = child.extension_count, 0
    pre_set_end = unsorted_count + pre_set_count
    for word in range(tidsets.word_count):
        fill_elements(tidsets.words + (word * tidsets.stride + pre_set_end), VECTOR_WORDS, 0)
    if is_small_class(context, unsorted_count, pre_set_count):
        initialize_small_class(context, child, pre_set_count, entries, parent_codes)
        return
    for index in range(unsorted_count):
        scratch.sort_keys[kept_count] = entries[index] & ~COLUMN_MASK | index
        kept_count += not has_superset(
            tidsets, select_column(tidsets, index), unsorted_count, pre_set_end
        )
    context.statistics.subsumed += unsorted_count - kept_count
    sort_distinct(scratch.sort_keys, order, kept_count)
    for position in range(kept_count):
        index, column = order[position] & COLUMN_MASK, pre_set_count + position
        parent_column = entries[index] & COLUMN_MASK
        context.arena[child.supports_offset + column] = supports[parent_column]
        context.arena[child.compressed_codes_offset + column] = parent_codes[parent_column]
        for word in range(tidsets.word_count):
            words = tidsets.words + word * tidsets.stride
            words[pre_set_end + position] = words[index]
    child.compressed_tidsets_offset += unsorted_count
    _set_extension_range(child, pre_set_count, kept_count)


@inline_function
def _find_frequent_columns(
    context: SearchContext,
    tidsets: InterleavedTidsets,
    column: int,
    start: int,
    stop: int,
    out: Pointer,
    scratch: NodeScratch,
) -> int:
    """List in `out` the columns of `start:stop` that are frequent with `column`.

    Return their number. Their supports go to `scratch.supports`.
    """
    frequent_count, min_count = 0, context.parameters.min_count
    for batch in range(start, stop, 64):
        frequent_bits = 0
        for first in range(batch, min(batch + 64, stop), VECTOR_WORDS):
            supports = count_intersections(tidsets, first, select_column(tidsets, column))
            store_vector(scratch.workspace, first - batch, supports)
            frequent_bits |= (supports >= min_count) << (first - batch)
        frequent_bits &= shift_right(-1, max(0, batch + 64 - stop))
        while frequent_bits:
            bit = count_trailing_zeros(frequent_bits)
            frequent_bits &= frequent_bits - 1
            out[frequent_count], scratch.supports[frequent_count] = (
                batch + bit,
                scratch.workspace[bit],
            )
            frequent_count += 1
    return frequent_count

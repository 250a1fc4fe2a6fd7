"""The arena layout of a class, iteration over its extensions, and the output of its prefix."""

from bitmine.algorithms.charm.kernels.database import ProjectedDatabase
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    ClassFrame,
    SearchContext,
    SearchOutput,
    get_max_length,
)
from bitmine.jit import VECTOR_WORDS, Pointer, cast_pointer, inline_function
from bitmine.primitives.arena import NULL_OFFSET, pad_words
from bitmine.primitives.arrays import copy_elements, copy_short_elements
from bitmine.primitives.bitset import set_bit
from bitmine.primitives.sorted_array import insert_sorted


@inline_function
def get_itemset_words(length: int) -> int:
    """Return the size of `length` codes of either width, with the padding of `insert_sorted`."""
    return pad_words((length >> 1) + 1) + VECTOR_WORDS


@inline_function
def allocate_itemset_buffers(parent: ClassFrame, child: ClassFrame) -> None:
    """Set the offsets of the child's prefix and perfect extensions, after the parent's arrays."""
    remaining_count = parent.extension_count - parent.next_index
    child.prefix_offset = parent.end_offset
    child.perfect_offset = child.prefix_offset + get_itemset_words(
        parent.prefix_length + remaining_count
    )
    child.body_offset = child.perfect_offset + get_itemset_words(
        parent.perfect_count + remaining_count
    )


@inline_function
def allocate_class(
    frame: ClassFrame, database: ProjectedDatabase, extension_count: int, offset: int
) -> None:
    """Set the offsets of the tidset, bitsets, supports and extension list, from `offset` on."""
    frame.tidset_offset = offset
    frame.pre_set_offset = offset + pad_words(database.word_count)
    frame.post_set_offset = frame.pre_set_offset + pad_words(database.bitmap_words)
    frame.supports_offset = frame.post_set_offset + pad_words(database.bitmap_words)
    frame.extensions_offset = frame.supports_offset + pad_words(database.extension_column_count)
    frame.end_offset = frame.extensions_offset + pad_words(extension_count)
    frame.diffsets_offset, frame.compressed_word_count = NULL_OFFSET, 0


@inline_function
def set_extension(
    context: SearchContext, frame: ClassFrame, index: int, column: int, support: int
) -> None:
    context.arena[frame.extensions_offset + index] = column
    context.arena[frame.supports_offset + column] = support


@inline_function
def get_next_column(context: SearchContext, frame: ClassFrame) -> int:
    return context.arena[frame.extensions_offset + frame.next_index] & COLUMN_MASK


@inline_function
def advance_to_next_extension(context: SearchContext, frame: ClassFrame) -> bool:
    """Skip extensions that are removed, infrequent or in another task. Return False at the end."""
    while frame.next_index < frame.stop_index:
        column, is_in_task = get_next_column(context, frame), frame.next_index >= frame.start_index
        support = context.arena[frame.supports_offset + column]
        if is_in_task and support >= context.parameters.min_count:
            return True
        consume_extension(context, frame, column, not is_in_task)
    return False


@inline_function
def consume_extension(
    context: SearchContext, frame: ClassFrame, column: int, joins_pre_set: bool
) -> None:
    """Move past the next extension, `column`, and take it out of the post-set."""
    frame.next_index += 1
    context.arena[frame.post_set_offset + (column >> 6)] &= ~(1 << (column & 63))
    if joins_pre_set and context.traits.uses_pre_set:
        set_bit(context.arena + frame.pre_set_offset, column)


@inline_function
def list_active_extensions(
    context: SearchContext, frame: ClassFrame, start: int, stop: int, columns: Pointer
) -> int:
    """List the extensions `start:stop` that are frequent and not removed. Return their number."""
    active_count = 0
    for index in range(start, stop):
        column = context.arena[frame.extensions_offset + index] & COLUMN_MASK
        columns[active_count] = column
        active_count += (
            context.arena[frame.supports_offset + column] >= context.parameters.min_count
        )
    return active_count


@inline_function
def is_last_level(context: SearchContext, frame: ClassFrame) -> bool:
    """Return whether the class's nodes reach `max_len`, and can be output without expansion."""
    is_at_max_len = frame.prefix_length + 1 >= context.parameters.max_len
    return is_at_max_len and not context.traits.expands_every_node


@inline_function
def emit_last_level(
    context: SearchContext, frame: ClassFrame, database: ProjectedDatabase, output: SearchOutput
) -> None:
    """Emit the prefix with each extension until `output` is full. Their supports are known."""
    parameters, status, length = context.parameters, context.status, frame.prefix_length + 1
    prefix = cast_pointer(context.arena + frame.prefix_offset, output.codes)
    max_sets, max_codes = parameters.max_output_sets, parameters.max_output_codes
    index, set_count, end = frame.next_index, status.set_count, output.offsets[status.set_count]
    min_count = parameters.min_count + (length > parameters.max_len_at_min_count)
    if not parameters.min_len <= length <= parameters.max_len:
        index = frame.stop_index
    while index < frame.stop_index and set_count < max_sets and end <= max_codes:
        column = context.arena[frame.extensions_offset + index] & COLUMN_MASK
        support = context.arena[frame.supports_offset + column]
        index += 1
        if support >= min_count:
            insert_sorted(prefix, output.codes + end, length - 1, database.codes[column])
            end += length
            output.offsets[set_count + 1], output.supports[set_count] = end, support
            if not context.traits.prunes_non_closed:
                output.prefix_lengths[set_count] = length
            set_count += 1
    status.estimated_cycles += 20 * (index - frame.next_index)
    frame.next_index, status.set_count = index, set_count


@inline_function
def write_itemset(
    context: SearchContext, parent: ClassFrame, child: ClassFrame, code: int, code_type: Pointer
) -> None:
    """Make the child's prefix the parent's with `code`. `code_type` is any pointer to codes."""
    source = cast_pointer(context.arena + parent.prefix_offset, code_type)
    target = cast_pointer(context.arena + child.prefix_offset, code_type)
    insert_sorted(source, target, parent.prefix_length, code)
    child.prefix_length, child.perfect_count = parent.prefix_length + 1, parent.perfect_count
    if not context.traits.prunes_non_closed and parent.perfect_count:
        source = cast_pointer(context.arena + parent.perfect_offset, code_type)
        target = cast_pointer(context.arena + child.perfect_offset, code_type)
        copy_elements(source, target, parent.perfect_count)


@inline_function
def emit_itemset(context: SearchContext, frame: ClassFrame, output: SearchOutput) -> None:
    """Append the prefix and its perfect extensions to `output`, if a length is in range."""
    parameters, index, length = context.parameters, context.status.set_count, frame.prefix_length
    min_length = parameters.min_len - frame.perfect_count
    if not min_length <= length <= get_max_length(parameters, frame.support):
        return
    codes = output.codes + output.offsets[index]
    copy_short_elements(cast_pointer(context.arena + frame.prefix_offset, codes), codes, length)
    if not context.traits.prunes_non_closed:
        output.prefix_lengths[index] = length
        perfect_codes = cast_pointer(context.arena + frame.perfect_offset, codes)
        copy_short_elements(perfect_codes, codes + length, frame.perfect_count)
    if context.traits.sums_tids:
        output.tid_sums[index] = frame.tid_sum
    output.offsets[index + 1] = output.offsets[index] + length + frame.perfect_count
    output.supports[index] = frame.support
    context.status.set_count += 1

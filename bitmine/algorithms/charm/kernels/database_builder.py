"""Construction of a `ProjectedDatabase`: merging of duplicates, and the layout by weight."""

from typing import NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels.database import (
    TILE_WORDS,
    DatabaseHeader,
    ProjectedDatabase,
    RowList,
    get_bitmap_words,
    get_database_words,
    get_tidset,
    open_database,
    transpose_strided_tile,
)
from bitmine.algorithms.charm.kernels.frames import allocate_class
from bitmine.algorithms.charm.kernels.records import ClassFrame, SearchContext
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    bit_length,
    cast_pointer,
    extract_bits,
    inline_function,
    load_vector,
    popcount,
    shift_right,
)
from bitmine.primitives.arena import allocate_words, has_capacity, pad_words, set_required_words
from bitmine.primitives.arrays import copy_short_elements, fill_elements, get_lane_mask
from bitmine.primitives.hash_table import HASH_MULTIPLIER

_MAX_PLANES = 64
_ROWS_PER_BLOCK = 96
_MAX_REPLICATED_MEAN_WEIGHT = 1.4  # Rows of weight 1 are faster to count and to compress.


class WeightedTransactions(NamedTuple):
    """The transactions of a database under construction."""

    transaction_count: int
    weights: Pointer
    tid_sums: Pointer  # Only with `SearchParameters.stores_tid_sums`.
    bitmaps: Pointer
    stride: int  # In words, from one bitmap to the next.


class BuilderScratch(NamedTuple):
    merged_indices: Pointer  # By transaction: its index after `merge_transactions`.
    slots: Pointer
    pending_indices: Pointer
    plane_ends: Pointer  # By weight exponent: the end of the rows of that weight.
    tile: Pointer


@inline_function
def allocate_builder_scratch(context: SearchContext, transaction_count: int) -> BuilderScratch:
    scratch, slot_count = context.scratch, 1 << _get_slot_bits(transaction_count, 64)
    return BuilderScratch(
        allocate_words(scratch, transaction_count),
        cast_pointer(allocate_words(scratch, slot_count >> 1), np.int32),
        allocate_words(scratch, transaction_count),
        allocate_words(scratch, _MAX_PLANES),
        allocate_words(scratch, TILE_WORDS),
    )


@inline_function
def append_columns(
    rows: RowList, selected: Pointer, target: WeightedTransactions, column_count: int
) -> int:
    """Append the `selected` columns of `rows` to the target's bitmaps, and return their width.

    The bitmaps have `column_count` columns, and are zero after them.
    """
    start = 0
    while True:
        stop, width = min(start + _ROWS_PER_BLOCK, rows.row_count), column_count
        for word in range(rows.bitmap_words):
            selector = selected[word]
            if not selector:
                continue
            source, words, bit = rows.bitmaps + word, target.bitmaps + (width >> 6), width & 63
            width += popcount(selector)
            overflows_word = bit + popcount(selector) > 64
            for row in range(start, stop):
                bits = extract_bits(source[rows.indices[row] * rows.bitmap_words], selector)
                words[row * target.stride] |= bits << bit
                if overflows_word:
                    words[row * target.stride + 1] = shift_right(bits, 64 - bit)
        if stop == rows.row_count:
            return width
        start = stop


@inline_function
def merge_transactions(
    context: SearchContext, source: WeightedTransactions, column_count: int, scratch: BuilderScratch
) -> WeightedTransactions:
    """Merge equal bitmaps of `column_count` columns in place, in order of first occurrence.

    There are several passes, so that none branches on the data or has a store whose address
    depends on a cache miss.
    """
    transaction_count, weights, tid_sums, bitmaps, stride = source
    indices, sums_tids = scratch.merged_indices, context.traits.sums_tids
    if not _find_representatives(source, column_count, scratch.slots, indices):
        return source
    for index in range(transaction_count):
        weight, weights[index] = weights[index], 0
        weights[indices[index]] += weight
        if sums_tids:
            tid_sums[indices[index]] += tid_sums[index] * (indices[index] != index)
    merged_count, key_words = 0, get_bitmap_words(column_count)
    for index in range(transaction_count):
        representative = indices[index]
        indices[index] = merged_count
        indices[index] = indices[representative]
        weights[merged_count] = weights[index]
        if sums_tids:
            tid_sums[merged_count] = tid_sums[index]
        bitmaps[merged_count * stride] = bitmaps[index * stride]
        for word in range(1, key_words):
            bitmaps[merged_count * stride + word] = bitmaps[index * stride + word]
        merged_count += representative == index
    return WeightedTransactions(merged_count, weights, tid_sums, bitmaps, stride)


@inline_function
def _get_slot_bits(transaction_count: int, column_count: int) -> int:
    return min(column_count, bit_length(2 * transaction_count), 30)


@inline_function
def _find_representatives(
    source: WeightedTransactions, column_count: int, slots: Pointer, representatives: Pointer
) -> int:
    """Give each transaction the index of the first equal one. Return the number of duplicates.

    `slots` is direct-mapped, not a probed hash table, and needs no initialisation. A collision
    leaves equal transactions unmerged, which only costs time.
    """
    slot_bits = _get_slot_bits(source.transaction_count, column_count)
    key_words = get_bitmap_words(column_count)
    multiplier = 1 << (64 - slot_bits) if slot_bits == column_count else HASH_MULTIPLIER
    for index in range(source.transaction_count - 1, -1, -1):
        bitmap = source.bitmaps + index * source.stride
        hash_value = bitmap[0] * multiplier
        for word in range(1, key_words):
            hash_value = (hash_value ^ shift_right(hash_value, 29) ^ bitmap[word]) * multiplier
        slot = representatives[index] = shift_right(hash_value, 64 - slot_bits)
        slots[slot] = index
    duplicate_count = 0
    for index in range(source.transaction_count):
        first = slots[representatives[index]]
        bitmap, other = (
            source.bitmaps + index * source.stride,
            source.bitmaps + first * source.stride,
        )
        difference = other[0] ^ bitmap[0]
        for word in range(1, key_words):
            difference |= other[word] ^ bitmap[word]
        representative = representatives[index] = first + (index - first) * (difference != 0)
        duplicate_count += representative != index
    return duplicate_count


@inline_function
def build_database(
    context: SearchContext,
    frame: ClassFrame,
    source: WeightedTransactions,
    extension_count: int,
    column_count: int,
    omitted_rank_count: int,
    scratch: BuilderScratch,
) -> bool:
    """Replace the body of `frame` by a database of `source`, and a class that has all its rows.

    The first `extension_count` columns are the extensions, and the others the pre-set. The caller
    sets the codes and the extension list. Return False, with `frame` unchanged, if the arena is too
    small: the size is known only after merging. Otherwise `source.weights` is overwritten.
    """
    row_count, word_count, is_replicated = _measure_rows(source)
    header = DatabaseHeader(
        word_count, column_count, extension_count, omitted_rank_count, int(not is_replicated)
    )
    database_end = frame.body_offset + get_database_words(
        header, context.parameters.stores_tid_sums
    )
    bitset_words = 2 * pad_words(get_bitmap_words(column_count))
    class_words = pad_words(word_count) + bitset_words + 2 * pad_words(extension_count)
    set_required_words(context.arena, database_end + class_words)
    if not has_capacity(context.arena):
        return False
    words = context.arena + frame.body_offset
    words[0], words[1], words[2], words[3], words[4] = header
    database = open_database(words)
    used_words = _write_row_bitmaps(context, source, is_replicated, database, scratch)
    _write_tidsets(database, used_words, scratch)

    allocate_class(frame, database, extension_count, database_end)
    fill_elements(context.arena + database_end, frame.supports_offset - database_end, 0)
    for word in range(used_words):  # The last word of each plane is only partly used.
        unused_bits = max(0, 64 * (word + 1) - scratch.plane_ends[database.weight_exponents[word]])
        context.arena[frame.tidset_offset + word] = shift_right(-1, unused_bits)
    _set_bit_range(context.arena + frame.post_set_offset, 0, extension_count)
    _set_bit_range(context.arena + frame.pre_set_offset, extension_count, column_count)
    frame.database_offset, frame.row_count, frame.covers_all_rows = (
        frame.body_offset,
        row_count,
        True,
    )
    frame.extension_count, frame.next_index, frame.start_index = extension_count, 0, 0
    context.status.estimated_cycles += (
        8 * row_count * (2 + database.bitmap_words) + 250 * database.bitmap_words
    )
    context.statistics.tables += 1
    return True


@inline_function
def _measure_rows(source: WeightedTransactions) -> tuple[int, int, bool]:
    """Return the row count, the word count, and whether transactions are replicated.

    A transaction has one row per set bit of its weight, in the plane of that bit. If the total
    weight fits one word, or most weights are 1, it is instead replicated once per unit of weight.
    """
    total_weight, used_planes = 0, 0
    for index in range(source.transaction_count):
        total_weight += source.weights[index]
        used_planes |= source.weights[index]
    if total_weight <= 64:
        return total_weight, 1, True
    if total_weight <= _MAX_REPLICATED_MEAN_WEIGHT * source.transaction_count:
        return total_weight, pad_words((total_weight + 63) >> 6), True
    row_count, word_count = 0, 0
    for plane in range(bit_length(used_planes)):
        plane_size = 0
        for index in range(0, source.transaction_count, VECTOR_WORDS):
            lanes = (load_vector(source.weights, index) & (1 << plane)) != 0
            valid_lanes = get_lane_mask(source.weights, source.transaction_count - index)
            plane_size += popcount(lanes & valid_lanes)
        row_count += plane_size
        word_count += (plane_size + 63) >> 6
    return row_count, pad_words(word_count), False


@inline_function
def _write_row_bitmaps(
    context: SearchContext,
    source: WeightedTransactions,
    is_replicated: bool,
    database: ProjectedDatabase,
    scratch: BuilderScratch,
) -> int:
    """Write the rows, their weights and `scratch.plane_ends`. Return the tidset words in use.

    Each pass removes one bit from the remaining weights, or one unit if `is_replicated`.
    """
    weights, pending, bitmap_words = source.weights, scratch.pending_indices, database.bitmap_words
    stores_tid_sums = context.parameters.stores_tid_sums
    fill_elements(database.weight_exponents, database.word_count, 0)
    plane, row, pending_count = 0, 0, source.transaction_count
    for index in range(pending_count):
        pending[index] = index
    while pending_count:
        first_word, heavier_count = row >> 6, 0
        for position in range(pending_count):
            index, weight = pending[position], weights[position]
            remaining_weight = weight - 1 if is_replicated else weight >> 1
            bitmap = source.bitmaps + index * source.stride
            copy_short_elements(bitmap, database.row_bitmaps + row * bitmap_words, bitmap_words)
            if stores_tid_sums:
                database.tid_sums[row] = source.tid_sums[index] * (remaining_weight == 0)
            row += weight & 1 | is_replicated
            pending[heavier_count], weights[heavier_count] = index, remaining_weight
            heavier_count += remaining_weight > 0
        scratch.plane_ends[plane], pending_count = row, heavier_count
        if not is_replicated:
            row = (row + 63) & -64
            for word in range(first_word, row >> 6):
                database.weight_exponents[word] = plane
            plane += 1
    return (row + 63) >> 6


@inline_function
def _write_tidsets(database: ProjectedDatabase, used_words: int, scratch: BuilderScratch) -> None:
    word_count, bitmap_words = database.word_count, database.bitmap_words
    if used_words < word_count:
        for column in range(database.column_count):
            fill_elements(
                get_tidset(database, column) + (word_count - VECTOR_WORDS), VECTOR_WORDS, 0
            )
    for column in range(0, database.column_count, 64):
        source, target = database.row_bitmaps + (column >> 6), get_tidset(database, column)
        width = min(64, database.column_count - column)
        for word in range(used_words):
            row_count = scratch.plane_ends[database.weight_exponents[word]] - 64 * word
            transpose_strided_tile(
                source + 64 * word * bitmap_words,
                bitmap_words,
                row_count,
                scratch.tile,
                target + word,
                word_count,
                width,
            )


@inline_function
def _set_bit_range(bitset: Pointer, start: int, stop: int) -> None:
    """Set the bits `start:stop` of an empty bitset."""
    for word in range(start >> 6, (stop + 63) >> 6):
        bitset[word] = -1
    if start & 63:
        bitset[start >> 6] &= -1 << (start & 63)
    if stop & 63:
        bitset[stop >> 6] &= ~(-1 << (stop & 63))

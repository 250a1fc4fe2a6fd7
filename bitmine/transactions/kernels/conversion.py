"""Conversion between byte matrices, tidset bitmaps and CSR rows."""

import numpy as np

from bitmine.jit import (
    VECTOR_BITS,
    VECTOR_WORDS,
    Pointer,
    count_trailing_zeros,
    inline_function,
    kernel,
    load_vector,
    pointer,
    popcount,
    prefetch,
    store_vector,
)
from bitmine.primitives.bit_matrix import transpose_tile
from bitmine.primitives.csr import ArrayPair, get_csr_pointers

ENTRY_PADDING = 4
_PREFETCH_BYTES = 4096


@inline_function
def _pack_word(flags: Pointer, start: int, limit: int) -> int:
    """Return one bit for each of the 64 bytes from `start`. Bytes from `limit` count as zero."""
    if start + 64 <= limit:
        prefetch(flags, start + _PREFETCH_BYTES)
        return load_vector(flags, start) != 0
    word = 0
    for index in range(start, limit):
        word |= (flags[index] != 0) << (index - start)
    return word


@kernel
def pack_column_major(
    flags: np.ndarray, bits: np.ndarray, items: np.ndarray, word_offset: int
) -> None:
    """Write the bytes `flags[i]` as bits to `bits[items[i], word_offset:]`."""
    column_count, row_count = flags.shape
    for column in range(column_count):
        source = pointer(flags) + column * row_count
        target = pointer(bits) + (pointer(items)[column] * bits.shape[1] + word_offset)
        for word in range((row_count + 63) >> 6):
            target[word] = _pack_word(source, word * 64, row_count)


@kernel
def pack_row_major(
    flags: np.ndarray, bits: np.ndarray, items: np.ndarray, word_offset: int, scratch: np.ndarray
) -> None:
    """Like `pack_column_major`, for the bytes `flags[:, i]`. Overwrites 64 words of `scratch`."""
    row_count, column_count = flags.shape
    source, tile, limit = pointer(flags), pointer(scratch), row_count * column_count
    for word in range((row_count + 63) >> 6):
        for first in range(0, column_count, 64):
            # A word may extend into the next row. Those bits go to columns that are not written.
            for row in range(64):
                tile[row] = _pack_word(source, (word * 64 + row) * column_count + first, limit)
            transpose_tile(tile)
            for column in range(first, min(first + 64, column_count)):
                index = pointer(items)[column] * bits.shape[1] + word_offset + word
                pointer(bits)[index] = tile[column - first]


@inline_function
def _write_bit_indices(word: int, base_index: int, out: Pointer) -> int:
    """Write `base_index` plus each set bit's index, and up to `ENTRY_PADDING` undefined values."""
    bit_count = popcount(word)
    # Unrolling makes the end of the loop far easier to predict.
    for group in range(0, max(bit_count, 1), ENTRY_PADDING):
        for entry in range(ENTRY_PADDING):
            out[group + entry] = base_index + count_trailing_zeros(word)
            word &= word - 1
    return bit_count


@kernel
def convert_bitsets_to_csr(
    bits: np.ndarray, items: np.ndarray, out: ArrayPair, scratch: np.ndarray, start: int, stop: int
) -> None:
    """Write rows of the tidsets `bits[items]` to `out`, whose entries have `ENTRY_PADDING`.

    `start` is a multiple of 64. `scratch` is overwritten; its length is `len(items)` rounded up to
    a multiple of 64.
    """
    offsets, entries = get_csr_pointers(out)
    tiles = pointer(scratch)
    entry_count = offsets[start]
    for first_row in range(start, stop, 64):
        for column in range(len(items)):
            tiles[column] = pointer(bits)[pointer(items)[column] * bits.shape[1] + (first_row >> 6)]
        for column in range(len(items), len(scratch)):
            tiles[column] = 0
        for first in range(0, len(scratch), 64):
            transpose_tile(tiles + first)
        for row in range(min(64, stop - first_row)):
            for first in range(0, len(scratch), 64):
                entry_count += _write_bit_indices(tiles[first + row], first, entries + entry_count)
            offsets[first_row + row + 1] = entry_count


@kernel
def convert_csr_to_bitsets(
    rows: ArrayPair,
    new_ids: np.ndarray,
    bits: np.ndarray,
    scratch: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the tidsets `bits[new_ids[entry]]`. `start` is a multiple of `VECTOR_BITS`.

    `scratch` has one zeroed vector per new id. Ids from `len(bits)` on are discarded.
    """
    offsets, entries = get_csr_pointers(rows)
    column_count, word_count = bits.shape
    id_data, blocks = pointer(new_ids), pointer(scratch)
    for first_row in range(start, stop, VECTOR_BITS):
        for row in range(first_row, min(first_row + VECTOR_BITS, stop)):
            words, bit = blocks + ((row - first_row) >> 6), 1 << (row & 63)
            for entry in range(offsets[row], offsets[row + 1]):
                words[id_data[entries[entry]] * VECTOR_WORDS] |= bit
        for column in range(column_count):
            block = load_vector(blocks, column * VECTOR_WORDS)
            store_vector(pointer(bits), column * word_count + (first_row >> 6), block)
            store_vector(blocks, column * VECTOR_WORDS, block & 0)


@kernel
def normalize_rows(
    rows: ArrayPair,
    new_ids: np.ndarray,
    new_offsets: np.ndarray,
    counters: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Replace each entry by `new_ids[entry + 1]` in place, and remove duplicates and -1.

    `counters[item + 1]` is the item's occurrence count and its last row plus 1, initially zero.
    """
    offsets, entries = get_csr_pointers(rows)
    id_data = pointer(new_ids)
    entry_count = pointer(new_offsets)[start]
    for row in range(start, stop):
        pointer(counters)[1] = row + 1  # Makes item -1 a duplicate.
        for entry in range(offsets[row], offsets[row + 1]):
            item = id_data[entries[entry] + 1]
            counter = pointer(counters) + 2 * (item + 1)
            if counter[1] <= row:
                counter[0] += 1
                counter[1] = row + 1
                entries[entry_count] = item
                entry_count += 1
        pointer(new_offsets)[row + 1] = entry_count


@kernel
def project_rows(
    rows: ArrayPair, new_ids: np.ndarray, out: ArrayPair, start: int, stop: int
) -> None:
    """Write each `new_ids[entry]` other than -1 to `out`, whose entries have padding of 1."""
    offsets, entries = get_csr_pointers(rows)
    id_data = pointer(new_ids)
    new_offsets, new_entries = get_csr_pointers(out)
    entry_count = new_offsets[start]
    for row in range(start, stop):
        for entry in range(offsets[row], offsets[row + 1]):
            item = id_data[entries[entry]]
            new_entries[entry_count] = item
            entry_count += item >= 0
        new_offsets[row + 1] = entry_count

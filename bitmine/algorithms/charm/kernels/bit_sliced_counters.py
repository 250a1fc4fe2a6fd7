"""Horizontal support counting: the positional population count of weighted row bitmaps.

A bit plane holds one binary digit of the counters of 512 columns, so a few logical operations add a
row to all of them. The counters start at `2 ** top_plane - min_count`, so the top plane is the
bitset of frequent columns.
"""

from typing import NamedTuple

from bitmine.algorithms.charm.kernels.database import RowList
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    Vector,
    bit_length,
    broadcast,
    inline_function,
    load_vector,
    store_vector,
)
from bitmine.primitives.arena import pad_words
from bitmine.primitives.bitset import append_set_bits

_ROWS_PER_BATCH = 8


class BitSlicedCounters(NamedTuple):
    planes: Pointer  # All planes of the first 512 columns, then all of the next 512.
    plane_count: int
    min_count: int


@inline_function
def get_counter_words(row_count: int, bitmap_words: int, total_weight: int) -> int:
    """Return the size of the workspace of `count_items_bit_sliced`."""
    return 2 * row_count + pad_words(bitmap_words) * (bit_length(total_weight) + 1) + VECTOR_WORDS


@inline_function
def count_items_bit_sliced(
    rows: RowList, word_count: int, total_weight: int, min_count: int, workspace: Pointer
) -> BitSlicedCounters:
    """Count the columns in the first `word_count` words of the bitmaps, rounded up to a vector."""
    plane_count = bit_length(total_weight) + 1
    indices, heavier_rows = (
        workspace if rows.is_weighted else rows.indices,
        workspace + rows.row_count,
    )
    planes = heavier_rows + rows.row_count
    initial_value = max(0, (1 << (plane_count - 1)) - min_count)
    for word in range(0, word_count, VECTOR_WORDS):
        for plane in range(plane_count):
            digit = broadcast(planes, -(initial_value >> plane & 1))
            store_vector(planes, word * plane_count + plane * VECTOR_WORDS, digit)
    # Pass `plane` adds the rows whose weight has that bit, and keeps those with a higher bit.
    plane, remaining_count = 0, rows.row_count
    while remaining_count:
        added_count, heavier_count = 0 if rows.is_weighted else remaining_count, 0
        for index in range(remaining_count * rows.is_weighted):
            row = heavier_rows[index] if plane else index
            indices[added_count] = rows.indices[row]
            heavier_rows[heavier_count] = row
            added_count += rows.weights[row] >> plane & 1
            heavier_count += rows.weights[row] >> plane > 1
        for word in range(0, word_count, VECTOR_WORDS):
            lowest_plane = planes + (word * plane_count + plane * VECTOR_WORDS)
            added = RowList(
                added_count, indices, rows.weights, rows.bitmaps + word, rows.bitmap_words, False
            )
            _add_rows(added, lowest_plane, plane_count - plane)
        plane, remaining_count = plane + 1, heavier_count
    return BitSlicedCounters(planes, plane_count, (1 << (plane_count - 1)) - initial_value)


@inline_function
def _add_rows(rows: RowList, planes: Pointer, plane_count: int) -> None:
    """Add rows by Harley-Seal carry-save adders: eight rows give one carry past the third plane."""
    ones, twos = load_vector(planes, 0), load_vector(planes, VECTOR_WORDS)
    fours, batched_count = load_vector(planes, 2 * VECTOR_WORDS), rows.row_count & -_ROWS_PER_BATCH
    for start in range(0, batched_count, _ROWS_PER_BATCH):
        ones, twos, fours_a = _add_four_rows(rows, start, ones, twos)
        ones, twos, fours_b = _add_four_rows(rows, start + 4, ones, twos)
        fours, eights = _add_carry_save(fours, fours_a, fours_b)
        _propagate_carry(eights, planes, plane_count)
    eights = broadcast(planes, 0)  # Fewer than eight rows remain, so no column carries twice.
    for row in range(batched_count, rows.row_count):
        bits = _load_row(rows, row)
        eights |= bits & ones & twos & fours
        ones, twos, fours = ones ^ bits, twos ^ (bits & ones), fours ^ (bits & ones & twos)
    _propagate_carry(eights, planes, plane_count)
    store_vector(planes, 0, ones)
    store_vector(planes, VECTOR_WORDS, twos)
    store_vector(planes, 2 * VECTOR_WORDS, fours)


@inline_function
def _add_four_rows(
    rows: RowList, start: int, ones: Vector, twos: Vector
) -> tuple[Vector, Vector, Vector]:
    ones, twos_a = _add_carry_save(ones, _load_row(rows, start), _load_row(rows, start + 1))
    ones, twos_b = _add_carry_save(ones, _load_row(rows, start + 2), _load_row(rows, start + 3))
    twos, fours = _add_carry_save(twos, twos_a, twos_b)
    return ones, twos, fours


@inline_function
def _load_row(rows: RowList, row: int) -> Vector:
    return load_vector(rows.bitmaps, rows.indices[row] * rows.bitmap_words)


@inline_function
def _add_carry_save(first: Vector, second: Vector, third: Vector) -> tuple[Vector, Vector]:
    """Return the sum bits and the carry bits."""
    partial_sum = second ^ third
    return first ^ partial_sum, (first & partial_sum) | (second & third)


@inline_function
def _propagate_carry(carry: Vector, planes: Pointer, plane_count: int) -> None:
    for offset in range(3 * VECTOR_WORDS, plane_count * VECTOR_WORDS, VECTOR_WORDS):
        digit = load_vector(planes, offset)
        store_vector(planes, offset, digit ^ carry)
        carry &= digit


@inline_function
def _get_digits(counters: BitSlicedCounters, word: int) -> Pointer:
    """Return a pointer to one word of plane 0. That of each next plane is one vector further."""
    return counters.planes + ((word & -VECTOR_WORDS) * counters.plane_count + (word & 7))


@inline_function
def get_frequent_bits(counters: BitSlicedCounters, word: int) -> int:
    """Return one word of the bitset of frequent columns."""
    return _get_digits(counters, word)[(counters.plane_count - 1) * VECTOR_WORDS]


@inline_function
def keep_frequent_columns(
    counters: BitSlicedCounters, bitset: Pointer, word_count: int, out: Pointer
) -> None:
    """Write the frequent columns of `bitset` to the bitset `out`, which may be the same."""
    for word in range(word_count):
        out[word] = bitset[word] & get_frequent_bits(counters, word)


@inline_function
def list_frequent_columns(
    counters: BitSlicedCounters, bitset: Pointer, word_count: int, columns: Pointer
) -> int:
    """List the frequent columns of `bitset` in `columns`, and return their number."""
    column_count = 0
    for word in range(word_count):
        frequent_bits = bitset[word] & get_frequent_bits(counters, word)
        column_count = append_set_bits(frequent_bits, 64 * word, columns, column_count)
    return column_count


@inline_function
def get_column_support(counters: BitSlicedCounters, column: int) -> int:
    """Return the support of a frequent column."""
    digits, excess = _get_digits(counters, column >> 6), 0
    for plane in range(counters.plane_count - 2, -1, -1):
        excess += excess + (digits[plane * VECTOR_WORDS] >> (column & 63) & 1)
    return counters.min_count + excess

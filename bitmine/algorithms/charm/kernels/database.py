"""The projected database: a bit matrix that is stored both by column and by row.

A transaction of weight 13 is three rows, in words whose rows weigh 8, 4 and 1. So a weighted
support is a sum of shifted population counts.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    broadcast,
    count_trailing_zeros,
    inline_function,
    load_vector,
    pointer,
    popcount,
    popcount_lanes,
    short_loops_kernel,
    store_vector,
    sum_lanes,
)
from bitmine.primitives.arena import pad_words
from bitmine.primitives.arrays import fill_elements
from bitmine.primitives.bit_matrix import transpose_tile

TILE_WORDS = 64
_WORDS_PER_LIST_BATCH = 32


class DatabaseHeader(NamedTuple):
    word_count: int  # Of a tidset: 1, or a multiple of `VECTOR_WORDS`.
    column_count: int
    extension_column_count: int  # The columns after these are pre-set items.
    omitted_rank_count: int  # Pre-set items of a lower rank are only in the `TransactionIndex`.
    is_weighted: int  # 0 if every row weighs 1.


class DatabaseLayout(NamedTuple):
    """The offsets of a database's arrays from its header, in words."""

    weight_exponents: int
    tidsets: int
    codes: int
    row_bitmaps: int
    tid_sums: int


class ProjectedDatabase(NamedTuple):
    """A one-word tidset is loaded as a vector too: a node's tidset is zero past its end."""

    word_count: int
    column_count: int
    extension_column_count: int
    omitted_rank_count: int
    is_weighted: bool
    bitmap_words: int  # Of a row bitmap, or any other bitset of columns.
    weight_exponents: Pointer  # By tidset word: each of its rows weighs `2 ** exponent`.
    tidsets: Pointer  # By column.
    codes: Pointer  # By column.
    row_bitmaps: Pointer
    # By row: the sum of the 1-based tids of a merged transaction in one of its rows, 0 in others.
    tid_sums: Pointer


class RowList(NamedTuple):
    """Weighted rows. The bitmap of row `i` starts at `bitmaps[indices[i] * bitmap_words]`."""

    row_count: int
    indices: Pointer
    weights: Pointer
    bitmaps: Pointer
    bitmap_words: int
    is_weighted: bool  # False if all weights are 1.


@inline_function
def get_bitmap_words(column_count: int) -> int:
    return (column_count + 63) >> 6


@inline_function
def compute_layout(header: DatabaseHeader) -> DatabaseLayout:
    tidsets = VECTOR_WORDS + pad_words(header.word_count)
    codes = tidsets + pad_words(header.column_count * header.word_count)
    row_bitmaps = codes + pad_words(header.column_count)
    bitmaps_size = 64 * header.word_count * get_bitmap_words(header.column_count) + VECTOR_WORDS
    return DatabaseLayout(VECTOR_WORDS, tidsets, codes, row_bitmaps, row_bitmaps + bitmaps_size)


@inline_function
def get_database_words(header: DatabaseHeader, stores_tid_sums: bool) -> int:
    return compute_layout(header).tid_sums + 64 * header.word_count * stores_tid_sums


@inline_function
def open_database(words: Pointer) -> ProjectedDatabase:
    """Return the database whose header is at `words`."""
    header = DatabaseHeader(words[0], words[1], words[2], words[3], words[4])
    layout = compute_layout(header)
    return ProjectedDatabase(
        header.word_count,
        header.column_count,
        header.extension_column_count,
        header.omitted_rank_count,
        header.is_weighted != 0,
        get_bitmap_words(header.column_count),
        words + layout.weight_exponents,
        words + layout.tidsets,
        words + layout.codes,
        words + layout.row_bitmaps,
        words + layout.tid_sums,
    )


@inline_function
def get_tidset(database: ProjectedDatabase, column: int) -> Pointer:
    return database.tidsets + column * database.word_count


@inline_function
def compute_intersection_support(database: ProjectedDatabase, tidset: Pointer, column: int) -> int:
    """Return the weight of the rows of `tidset` that contain `column`."""
    other, exponents = get_tidset(database, column), database.weight_exponents
    if database.word_count == 1:
        return popcount(tidset[0] & other[0]) << exponents[0]
    return compute_block_support(tidset, other, exponents, 0, database.word_count)


@inline_function
def compute_block_support(
    left: Pointer, right: Pointer, exponents: Pointer, start: int, stop: int
) -> int:
    """Return the weight of the rows of `left & right` in the words `start:stop`."""
    total, word = broadcast(left, 0), start
    while word < stop:
        intersection = load_vector(left, word) & load_vector(right, word)
        total += popcount_lanes(intersection) << load_vector(exponents, word)
        word += VECTOR_WORDS
    return sum_lanes(total)


@inline_function
def select_rows_with_any(
    database: ProjectedDatabase, tidset: Pointer, columns: Pointer, column_count: int, out: Pointer
) -> None:
    """Write to `out` the rows of `tidset` that contain at least one of `columns`."""
    for word in range(0, database.word_count, VECTOR_WORDS):
        union = broadcast(tidset, 0)
        for index in range(column_count):
            union |= load_vector(get_tidset(database, columns[index]), word)
        store_vector(out, word, union & load_vector(tidset, word))


@inline_function
def list_rows(
    database: ProjectedDatabase, tidset: Pointer, indices: Pointer, weights: Pointer
) -> RowList:
    """List the rows of `tidset` in `indices` and `weights`, which need one element of padding.

    The unread end of the list is a queue of (word, remaining bits), so that no branch depends on
    the number of bits in a word.
    """
    row_count = 0
    for start in range(0, database.word_count, _WORDS_PER_LIST_BATCH):
        queue_end = row_count
        for word in range(start, min(start + _WORDS_PER_LIST_BATCH, database.word_count)):
            indices[queue_end], weights[queue_end] = word, tidset[word]
            queue_end += tidset[word] != 0
        while row_count < queue_end:
            word, bits = indices[row_count], weights[row_count]
            indices[queue_end], weights[queue_end] = word, bits & (bits - 1)
            queue_end += bits & (bits - 1) != 0
            indices[row_count] = 64 * word + count_trailing_zeros(bits)
            weights[row_count] = 1 << database.weight_exponents[word]
            row_count += 1
    return RowList(
        row_count,
        indices,
        weights,
        database.row_bitmaps,
        database.bitmap_words,
        database.is_weighted,
    )


@inline_function
def get_row_bitmap(rows: RowList, row: int) -> Pointer:
    return rows.bitmaps + rows.indices[row] * rows.bitmap_words


@inline_function
def transpose_strided_tile(
    source: Pointer,
    source_stride: int,
    source_count: int,
    tile: Pointer,
    target: Pointer,
    target_stride: int,
    target_count: int,
) -> None:
    """Transpose up to 64 strided words into `target_count` others. `tile` is overwritten."""
    if source_count < TILE_WORDS:
        fill_elements(tile, TILE_WORDS, 0)
    for index in range(min(source_count, TILE_WORDS)):
        tile[index] = source[index * source_stride]
    transpose_tile(tile)
    for index in range(target_count):
        target[index * target_stride] = tile[index]


@short_loops_kernel
def transpose_words(
    source: np.ndarray, target: np.ndarray, start: int, stop: int, tile: np.ndarray
) -> None:
    """Write the words `start:stop` of each row of the bit matrix `source` as rows of `target`."""
    source_count, source_stride = source.shape
    target_count, target_stride = target.shape
    for word in range(start, stop):
        for first_row in range(0, source_count, 64):
            transpose_strided_tile(
                pointer(source) + (first_row * source_stride + word),
                source_stride,
                source_count - first_row,
                pointer(tile),
                pointer(target) + (64 * word * target_stride + (first_row >> 6)),
                target_stride,
                min(64, target_count - 64 * word),
            )

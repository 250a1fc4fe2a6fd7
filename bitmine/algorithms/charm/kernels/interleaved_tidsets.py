"""Short tidsets that are stored word-major, and their compression from longer ones.

One vector operation intersects a word of eight such tidsets. All their rows have weight 1.
"""

from typing import NamedTuple

from bitmine.algorithms.charm.kernels.records import COLUMN_MASK, ClassFrame, SearchContext
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    Vector,
    broadcast,
    extract_bits,
    inline_function,
    load_vector,
    mask_zero_lanes,
    popcount,
    popcount_lanes,
)

MAX_ROWS = 256
MAX_WORDS = 1 + MAX_ROWS // 32  # Any two adjacent words have more than 64 rows.
WORDS_PER_EXTRACTION = 3


class InterleavedTidsets(NamedTuple):
    """Word `w` of column `c` is `words[w * stride + c]`."""

    words: Pointer
    stride: int
    word_count: int


class BitExtractionPlan(NamedTuple):
    """The PEXT operations that compress a tidset to some of its rows."""

    extractions: Pointer  # Triples: the source word's offset, its selected rows, the target bit.
    word_ends: Pointer  # By target word: the end of its extractions.
    word_count: int


@inline_function
def get_interleaved_tidsets(context: SearchContext, frame: ClassFrame) -> InterleavedTidsets:
    words = context.arena + frame.compressed_tidsets_offset
    return InterleavedTidsets(words, frame.compressed_stride, frame.compressed_word_count)


@inline_function
def count_intersections(
    tidsets: InterleavedTidsets, first: int, other: InterleavedTidsets
) -> Vector:
    """Return the size of the intersection of each of eight columns with column 0 of `other`."""
    supports, word = popcount_lanes(load_vector(tidsets.words, first) & other.words[0]), 1
    while word < tidsets.word_count:
        rows = other.words[word * other.stride]
        supports += popcount_lanes(load_vector(tidsets.words, word * tidsets.stride + first) & rows)
        word += 1
    return supports


@inline_function
def has_superset(
    tidsets: InterleavedTidsets, other: InterleavedTidsets, start: int, stop: int
) -> bool:
    """Return whether a column in `start:stop` contains column 0 of `other`.

    A vector of empty tidsets must follow those columns.
    """
    supersets = broadcast(tidsets.words, 0)
    while True:
        missing_rows, word = ~load_vector(tidsets.words, start) & other.words[0], 1
        while word < tidsets.word_count:
            rows = other.words[word * other.stride]
            missing_rows |= ~load_vector(tidsets.words, word * tidsets.stride + start) & rows
            word += 1
        supersets |= mask_zero_lanes(missing_rows)
        start += VECTOR_WORDS
        if start >= stop:
            return (supersets != 0) != 0


@inline_function
def select_column(tidsets: InterleavedTidsets, column: int) -> InterleavedTidsets:
    """Return a view in which `column` is column 0."""
    return InterleavedTidsets(tidsets.words + column, tidsets.stride, tidsets.word_count)


@inline_function
def plan_bit_extraction(
    selected_rows: InterleavedTidsets,
    weight_exponents: Pointer,
    is_weighted: bool,
    extractions: Pointer,
    word_ends: Pointer,
) -> BitExtractionPlan:
    """Plan the compression to the rows of column 0. If `is_weighted`, replicate them by weight.

    No source word is split between target words, so those may have unused bits.
    """
    offset = target_word = bit = 0
    for word in range(selected_rows.word_count):
        rows = selected_rows.words[word * selected_rows.stride]
        copy_count = 1 << weight_exponents[word] * (rows != 0) if is_weighted else 1
        while copy_count:
            if bit + popcount(rows) > 64:
                word_ends[target_word] = offset
                target_word, bit = target_word + 1, 0
            extractions[offset] = word * selected_rows.stride
            extractions[offset + 1], extractions[offset + 2] = rows, bit
            offset += WORDS_PER_EXTRACTION * (rows != 0)
            bit, copy_count = bit + popcount(rows), copy_count - 1
    word_ends[target_word] = offset
    return BitExtractionPlan(extractions, word_ends, target_word + 1)


@inline_function
def apply_bit_extraction(
    plan: BitExtractionPlan,
    source: Pointer,
    column_stride: int,
    columns: Pointer,
    column_count: int,
    target: InterleavedTidsets,
) -> None:
    """Write the compressed tidsets of `columns`, which may have sort keys, to `target`.

    Four columns share each extraction's loads, so up to three further columns are overwritten.
    """
    extractions, start, last = plan.extractions, 0, column_count - 1
    for word in range(plan.word_count):
        stop = plan.word_ends[word]
        for index in range(0, column_count, 4):
            a = source + (columns[index] & COLUMN_MASK) * column_stride
            b = source + (columns[min(index + 1, last)] & COLUMN_MASK) * column_stride
            c = source + (columns[min(index + 2, last)] & COLUMN_MASK) * column_stride
            d = source + (columns[min(index + 3, last)] & COLUMN_MASK) * column_stride
            a_bits = b_bits = c_bits = d_bits = 0
            offset = start
            while offset < stop:
                source_word, rows = extractions[offset], extractions[offset + 1]
                bit = extractions[offset + 2]
                a_bits |= extract_bits(a[source_word], rows) << bit
                b_bits |= extract_bits(b[source_word], rows) << bit
                c_bits |= extract_bits(c[source_word], rows) << bit
                d_bits |= extract_bits(d[source_word], rows) << bit
                offset += WORDS_PER_EXTRACTION
            out = target.words + (word * target.stride + index)
            out[0], out[1], out[2], out[3] = a_bits, b_bits, c_bits, d_bits
        start = stop

"""Bitsets. Element `i` is bit `i % 64` of word `i // 64`.

A bitset is zero-padded to a multiple of `VECTOR_WORDS` words, so loops need no scalar remainder.
"""

from bitmine.jit import (
    VECTOR_BITS,
    VECTOR_WORDS,
    Pointer,
    broadcast,
    count_trailing_zeros,
    get_lane_count,
    inline_function,
    load_vector,
    popcount_lanes,
    store_vector,
    sum_lanes,
)


def get_bitset_word_count(bit_count: int) -> int:
    """Return the padded length of a bitset of `bit_count` bits: at least one vector."""
    return max(1, -(-bit_count // VECTOR_BITS)) * VECTOR_WORDS


@inline_function
def set_bit(bitset: Pointer, index: int) -> None:
    bitset[index >> 6] |= 1 << (index & 63)


@inline_function
def has_any_bit(bitset: Pointer, word_count: int) -> bool:
    bits = broadcast(bitset, 0)
    for word in range(0, word_count, get_lane_count(bitset)):
        bits |= load_vector(bitset, word)
    return (bits != 0) != 0


@inline_function
def append_set_bits(word: int, base_index: int, out: Pointer, length: int) -> int:
    """Append `base_index + i` to `out[:length]` for each set bit `i`. Return the new length."""
    while word:
        out[length] = base_index + count_trailing_zeros(word)
        word &= word - 1
        length += 1
    return length


@inline_function
def count_set_bits(bitset: Pointer, word_count: int) -> int:
    counts = broadcast(bitset, 0)
    for word in range(0, word_count, VECTOR_WORDS):
        counts += popcount_lanes(load_vector(bitset, word))
    return sum_lanes(counts)


@inline_function
def intersect_bitsets(left: Pointer, right: Pointer, out: Pointer, word_count: int) -> None:
    for word in range(0, word_count, VECTOR_WORDS):
        store_vector(out, word, load_vector(left, word) & load_vector(right, word))


@inline_function
def intersect_weighted(
    left: Pointer, right: Pointer, out: Pointer, weight_exponents: Pointer, word_count: int
) -> int:
    """Write `left & right` to `out`, and return its total weight.

    Each bit of word `w` has the weight `2 ** weight_exponents[w]`.
    """
    total = broadcast(left, 0)
    for word in range(0, word_count, VECTOR_WORDS):
        intersection = load_vector(left, word) & load_vector(right, word)
        store_vector(out, word, intersection)
        total += popcount_lanes(intersection) << load_vector(weight_exponents, word)
    return sum_lanes(total)

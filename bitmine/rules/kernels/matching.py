"""Matching rules against transactions, for recommendations and for the greedy set cover."""

from typing import NamedTuple

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    count_trailing_zeros,
    inline_function,
    kernel,
    load_vector,
    pointer,
    popcount,
)
from bitmine.primitives.bitset import set_bit
from bitmine.primitives.csr import ArrayPair, get_csr_pointers

MAX_BATCH_SIZE = 64 * 64  # One word then has a bit for each word of a bitset.


class BasketBatch(NamedTuple):
    """Padded int64 bitsets over a batch of baskets, and its recommendations. All start as zeros."""

    item_bitsets: np.ndarray  # Per item: the baskets that contain it.
    excluded_bitsets: np.ndarray  # Per item: the baskets that contain it or were recommended it.
    nonzero_words: np.ndarray  # Per item: a bit for each non-zero word of `item_bitsets`.
    incomplete_baskets: np.ndarray  # One bitset: the baskets with fewer than k recommendations.
    recommendation_counts: np.ndarray  # Per basket.
    recommendations: np.ndarray  # Shape (baskets, k): indices into the consequents' codes.


@kernel
def fill_batch(baskets: ArrayPair, batch: BasketBatch) -> None:
    """Set the bits of `batch` for the items of `baskets`."""
    (offsets, items), word_count = get_csr_pointers(baskets), len(batch.incomplete_baskets)
    for basket in range(len(batch.recommendation_counts)):
        set_bit(pointer(batch.incomplete_baskets), basket)
        for index in range(offsets[basket], offsets[basket + 1]):
            set_bit(pointer(batch.item_bitsets) + items[index] * word_count, basket)
            set_bit(pointer(batch.excluded_bitsets) + items[index] * word_count, basket)
            set_bit(pointer(batch.nonzero_words) + items[index], basket >> 6)


@inline_function
def _append_recommendation(batch: BasketBatch, entry: int, word: int, baskets: int) -> None:
    """Recommend `entry` to the baskets whose bits are set in `baskets`, which is word `word`."""
    counts, k = pointer(batch.recommendation_counts), batch.recommendations.shape[1]
    while baskets:
        bit = baskets & -baskets
        basket = 64 * word + count_trailing_zeros(bit)
        pointer(batch.recommendations)[basket * k + counts[basket]] = entry
        counts[basket] += 1
        if counts[basket] == k:
            pointer(batch.incomplete_baskets)[word] ^= bit
        baskets ^= bit


@kernel
def generate_recommendations(
    antecedents: ArrayPair, consequents: ArrayPair, batch: BasketBatch, start: int, stop: int
) -> None:
    """Apply the rules `start:stop` to the whole batch: each basket keeps its first k new items.

    The rules are ordered from best to worst, and each antecedent from its rarest item.
    """
    antecedent_offsets, antecedent_items = get_csr_pointers(antecedents)
    consequent_offsets, consequent_items = get_csr_pointers(consequents)
    bitsets, incomplete = pointer(batch.item_bitsets), pointer(batch.incomplete_baskets)
    nonzero_words, word_count = pointer(batch.nonzero_words), len(batch.incomplete_baskets)
    incomplete_words = 0
    for word in range(word_count):
        incomplete_words |= (incomplete[word] != 0) << word
    for rule in range(start, stop):
        items = antecedent_items + antecedent_offsets[rule]
        length, words = antecedent_offsets[rule + 1] - antecedent_offsets[rule], incomplete_words
        if length:  # The two rarest items reject most rules, without a loop.
            words &= nonzero_words[items[0]] & nonzero_words[items[min(1, length - 1)]]
        if not words:
            continue
        for index in range(2, length):
            words &= nonzero_words[items[index]]
        while words:
            first_word = count_trailing_zeros(words) & -VECTOR_WORDS
            words &= -(1 << VECTOR_WORDS) << first_word
            matches = load_vector(incomplete, first_word)
            for index in range(length):
                matches &= load_vector(bitsets, items[index] * word_count + first_word)
            if (matches != 0) == 0:  # No lane has a match.
                continue
            for entry in range(consequent_offsets[rule], consequent_offsets[rule + 1]):
                excluded = pointer(batch.excluded_bitsets) + consequent_items[entry] * word_count
                lanes = (matches & ~load_vector(excluded, first_word)) != 0
                while lanes:
                    word = first_word + count_trailing_zeros(lanes)
                    lanes &= lanes - 1
                    baskets = incomplete[word] & ~excluded[word]
                    for index in range(length):
                        baskets &= bitsets[items[index] * word_count + word]
                    excluded[word] |= baskets
                    _append_recommendation(batch, entry, word, baskets)


@inline_function
def _compute_gain(tidset: Pointer, uncovered: np.ndarray, weights: np.ndarray) -> int:
    gain, rows = 0, pointer(uncovered)
    if len(weights) == 0:
        for word in range(len(uncovered)):
            gain += popcount(tidset[word] & rows[word])
        return gain
    for word in range(len(uncovered)):
        bits = tidset[word] & rows[word]
        while bits:
            gain += pointer(weights)[64 * word + count_trailing_zeros(bits)]
            bits ^= 1 << count_trailing_zeros(bits)
    return gain


@kernel
def find_max_gain(
    tidsets: np.ndarray, uncovered: np.ndarray, weights: np.ndarray, upper_bounds: np.ndarray
) -> int:
    """Return the index of the first of the `tidsets` that has the most weight in `uncovered`.

    Empty `weights` means 1 per row. `upper_bounds` bounds each gain; it is overwritten with the
    exact gain for the result, and for each tidset whose bound could exceed the result's gain.
    """
    bounds, word_count, best = pointer(upper_bounds), len(uncovered), 0
    for index in range(len(upper_bounds)):
        best = index if bounds[index] > bounds[best] else best
    bounds[best] = _compute_gain(pointer(tidsets) + best * word_count, uncovered, weights)
    for index in range(len(upper_bounds)):
        if bounds[index] + (index < best) > bounds[best]:
            bounds[index] = _compute_gain(pointer(tidsets) + index * word_count, uncovered, weights)
            best = index if bounds[index] + (index < best) > bounds[best] else best
    return best

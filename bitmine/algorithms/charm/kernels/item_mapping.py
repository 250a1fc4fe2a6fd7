"""The translation of sets of surrogate items back to itemsets."""

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    broadcast,
    count_trailing_zeros,
    load_vector,
    pointer,
    short_loops_kernel,
    store_vector,
)

BITMAP_WORD_MULTIPLE = 2 * VECTOR_WORDS
WORKSPACE_WORDS = 64


@short_loops_kernel
def map_surrogate_sets(
    set_offsets: np.ndarray,
    surrogate_ids: np.ndarray,
    bitmaps: np.ndarray,
    inversion_mask: int,
    items: np.ndarray,
    out: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """Write to `out` the set bits of each set's AND of `bitmaps`, XOR `inversion_mask`.

    Bit `i` is written as `items[i]`. The width of `bitmaps` is a multiple of
    `BITMAP_WORD_MULTIPLE`, and `workspace` has `WORKSPACE_WORDS` words.
    """
    offsets, surrogates, words = pointer(set_offsets), pointer(surrogate_ids), pointer(workspace)
    word_count, code_count = bitmaps.shape[1], 0
    for index in range(set_offsets.size - 1):
        for start in range(0, word_count, WORKSPACE_WORDS):
            nonzero_words = 0
            for word in range(0, min(WORKSPACE_WORDS, word_count - start), BITMAP_WORD_MULTIPLE):
                low = high = broadcast(words, -1)
                for offset in range(offsets[index], offsets[index + 1]):
                    bitmap = pointer(bitmaps) + (surrogates[offset] * word_count + start + word)
                    low, high = (
                        low & load_vector(bitmap, 0),
                        high & load_vector(bitmap, VECTOR_WORDS),
                    )
                store_vector(words, word, low ^ inversion_mask)
                store_vector(words, word + VECTOR_WORDS, high ^ inversion_mask)
                nonzero_lanes = (low != inversion_mask) | (high != inversion_mask) << VECTOR_WORDS
                nonzero_words |= nonzero_lanes << word
            while nonzero_words:
                word = count_trailing_zeros(nonzero_words)
                bits = words[word]
                item_index = 64 * (start + word) + count_trailing_zeros(bits)
                pointer(out)[code_count] = pointer(items)[item_index]
                code_count += 1
                words[word] = bits & (bits - 1)
                nonzero_words ^= (bits & (bits - 1) == 0) << word

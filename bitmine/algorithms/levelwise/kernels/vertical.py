"""Support counts and closures from tidset bitmaps."""

import numpy as np

from bitmine.algorithms.levelwise.kernels.records import (
    TIME_SLICE_COST,
    Candidates,
    LevelItemsets,
    RankedTidsets,
)
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    Vector,
    broadcast,
    count_trailing_zeros,
    inline_function,
    kernel,
    load_vector,
    pointer,
    popcount,
    popcount_lanes,
    shift_right,
    store_vector,
    sum_lanes,
)
from bitmine.primitives.bit_matrix import transpose_tile
from bitmine.primitives.bitset import append_set_bits
from bitmine.primitives.csr import CsrArrays


@inline_function
def _push_intersection(top: Pointer, tidset: Pointer, word_count: int) -> None:
    """Write `top & tidset` to the stack entry after `top`."""
    for word in range(0, word_count, VECTOR_WORDS):
        store_vector(top, word_count + word, load_vector(top, word) & load_vector(tidset, word))


@inline_function
def _count_intersection(left: Pointer, right: Pointer, word_count: int) -> int:
    total = broadcast(left, 0)
    for word in range(0, word_count, VECTOR_WORDS):
        total += popcount_lanes(load_vector(left, word) & load_vector(right, word))
    return sum_lanes(total)


@inline_function
def _count_tile(
    tidsets: RankedTidsets,
    candidates: Candidates,
    prefix_range: tuple[int, int],
    tile: tuple[int, int, int],
    stack: Pointer,
    counts: Pointer,
) -> None:
    plane, first_word, word_count = tile
    words, starts = pointer(tidsets.words) + first_word, pointer(tidsets.starts)
    offsets, length = pointer(candidates.offsets), candidates.prefixes.shape[1]
    plane_start = plane * tidsets.weight_planes.shape[1] + first_word
    for word in range(0, word_count, VECTOR_WORDS):
        store_vector(stack, word, load_vector(pointer(tidsets.weight_planes), plane_start + word))
    # Stack entry `d` is the tidset of the previous prefix's first `d` items.
    previous_prefix, stack_depth = pointer(candidates.prefixes), 0
    for index in range(prefix_range[0], prefix_range[1]):
        if offsets[index] == offsets[index + 1]:
            continue
        prefix, common_length = pointer(candidates.prefixes) + index * length, 0
        while common_length < stack_depth and (
            prefix[common_length] == previous_prefix[common_length]
        ):
            common_length += 1
        for depth in range(common_length, length):
            tidset = words + starts[prefix[depth]]
            _push_intersection(stack + depth * word_count, tidset, word_count)
        previous_prefix, stack_depth, top = prefix, length, stack + length * word_count
        for candidate in range(offsets[index], offsets[index + 1]):
            tidset = words + starts[pointer(candidates.items)[candidate]]
            counts[candidate] += _count_intersection(top, tidset, word_count) << plane


@kernel
def count_vertical(
    tidsets: RankedTidsets,
    candidates: Candidates,
    prefix_range: tuple[int, int],
    word_range: tuple[int, int],
    stack: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts` the support, within `word_range`, of the candidates of `prefix_range`.

    `stack` is scratch of shape (candidate length, words per tile). Counting one tile of all tidsets
    at a time keeps them in the cache.
    """
    for first_word in range(word_range[0], word_range[1], stack.shape[1]):
        for plane in range(len(tidsets.weight_planes)):
            tile = plane, first_word, min(stack.shape[1], word_range[1] - first_word)
            _count_tile(tidsets, candidates, prefix_range, tile, pointer(stack), pointer(counts))


@inline_function
def load_tidset_vector(tidsets: RankedTidsets, itemset: Pointer, length: int, word: int) -> Vector:
    """Return the vector of `itemset`'s tidset that starts at `word`."""
    words, starts = pointer(tidsets.words) + word, pointer(tidsets.starts)
    tids = load_vector(words, starts[itemset[0]])
    for index in range(1, length):
        tids &= load_vector(words, starts[itemset[index]])
    return tids


@kernel
def write_row_bitmaps(tidsets: RankedTidsets, tile: np.ndarray, out: np.ndarray) -> None:
    """Write the items of the first `len(out)` transactions, a multiple of 64, as bitsets.

    `tile` is 64 words of scratch.
    """
    row_count, mask_words = out.shape
    words, starts = pointer(tidsets.words), pointer(tidsets.starts)
    for word in range(row_count >> 6):
        for mask_word in range(mask_words):
            for index in range(64):
                item = min(64 * mask_word + index, len(tidsets.starts) - 1)
                pointer(tile)[index] = words[starts[item] + word]
            transpose_tile(pointer(tile))
            for index in range(64):
                pointer(out)[(64 * word + index) * mask_words + mask_word] = pointer(tile)[index]


@inline_function
def _intersect_with_first_row(
    tids: Vector, row_bitmaps: Pointer, mask_words: int, closure_candidates: Pointer
) -> int:
    """Remove the closure candidates that the first of `tids` lacks, and return their number."""
    tid_words = closure_candidates + mask_words
    store_vector(tid_words, 0, tids)
    lane = count_trailing_zeros(tids != 0)
    row_bitmap = row_bitmaps + (64 * lane + count_trailing_zeros(tid_words[lane])) * mask_words
    removed_count = 0
    for mask_word in range(mask_words):
        removed_count += popcount(closure_candidates[mask_word] & ~row_bitmap[mask_word])
        closure_candidates[mask_word] &= row_bitmap[mask_word]
    return removed_count


@inline_function
def _eliminate_closure_candidates(
    tidsets: RankedTidsets,
    row_bitmaps: np.ndarray,
    tids: Vector,
    word: int,
    closure_candidates: Pointer,
) -> int:
    """Remove the closure candidates that one of `tids` lacks, and return how many remain.

    A counterexample to one item usually eliminates many, so its whole row bitmap is applied, until
    one eliminates at most four.
    """
    words, starts = pointer(tidsets.words) + word, pointer(tidsets.starts)
    mask_words, uses_rows, remaining_count = row_bitmaps.shape[1], 64 * word < len(row_bitmaps), 0
    for mask_word in range(mask_words):
        untested, confirmed = closure_candidates[mask_word], 0
        while untested:
            bit = count_trailing_zeros(untested)
            counterexamples = tids & ~load_vector(words, starts[64 * mask_word + bit])
            is_confirmed = (counterexamples != 0) == 0
            confirmed |= is_confirmed << bit
            untested &= untested - 1
            if uses_rows and not is_confirmed:
                bitmaps = pointer(row_bitmaps) + 64 * word * mask_words
                removed_count = _intersect_with_first_row(
                    counterexamples, bitmaps, mask_words, closure_candidates
                )
                uses_rows = removed_count > 4
                untested &= closure_candidates[mask_word]
        closure_candidates[mask_word] = confirmed
        remaining_count += popcount(confirmed)
    return remaining_count


@kernel
def compute_closure_masks(
    tidsets: RankedTidsets,
    row_bitmaps: np.ndarray,
    itemsets: LevelItemsets,
    start: int,
    scratch: np.ndarray,
) -> int:
    """Complete `itemsets.closure_masks` from index `start`, and return the next index.

    An item is in the closure unless a transaction of the itemset lacks it. The scan ends when no
    closure candidate remains. `scratch` has the length of a mask plus one vector.
    """
    length, mask_words = itemsets.sets.shape[1], itemsets.closure_masks.shape[1]
    closure_candidates, cost = pointer(scratch), 0
    for index in range(start, len(itemsets.sets)):
        if cost > TIME_SLICE_COST:
            return index
        itemset = pointer(itemsets.sets) + index * length
        mask = pointer(itemsets.closure_masks) + index * mask_words
        for mask_word in range(mask_words):
            closure_candidates[mask_word] = ~mask[mask_word]
        closure_candidates[mask_words - 1] &= shift_right(-1, -len(tidsets.starts) & 63)
        word, remaining_count = 0, len(tidsets.starts)
        while remaining_count and word < tidsets.weight_planes.shape[1]:
            tids = load_tidset_vector(tidsets, itemset, length, word)
            if tids != 0:
                cost += 2 * remaining_count + mask_words
                remaining_count = _eliminate_closure_candidates(
                    tidsets, row_bitmaps, tids, word, closure_candidates
                )
            cost += length
            word += VECTOR_WORDS
        for mask_word in range(mask_words):
            mask[mask_word] |= closure_candidates[mask_word]
    return len(itemsets.sets)


@kernel
def decode_masks(masks: np.ndarray, out: CsrArrays) -> int:
    """Write the set bits of as many `masks` as fit `out`, and return the number of those masks."""
    mask_words, item_count = masks.shape[1], 0
    for index in range(len(masks)):
        for mask_word in range(mask_words):
            bits = pointer(masks)[index * mask_words + mask_word]
            if item_count + popcount(bits) > len(out.items):
                return index
            item_count = append_set_bits(bits, 64 * mask_word, pointer(out.items), item_count)
        pointer(out.offsets)[index + 1] = item_count
    return len(masks)

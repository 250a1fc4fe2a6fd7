"""One step of the branch-and-bound search for the antecedent items of a consequent's best rules.

A row is positive if it contains the consequent, whose support is `y`. An antecedent of `p` positive
and `n` negative rows has the leverage `(p * (1 - y) - n * y) / total`. A node's extensions are
ordered by descending `p`, and each is extended only by earlier ones. So within its subtree `p` is
at most its own, and `n` is at least that of all extensions up to it together. In dense data most
items remove few negative rows, so this bound prunes far more than a support threshold does.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import (
    Pointer,
    bit_length,
    inline_function,
    is_product_greater,
    pointer,
    short_loops_kernel,
)
from bitmine.primitives.arrays import copy_elements
from bitmine.primitives.bitset import intersect_bitsets
from bitmine.primitives.sorting import shell_sort
from bitmine.transactions.kernels.counting import compute_tidset_support

POSITIVE, NEGATIVE, _INTERSECTION = range(3)
_ROUNDING_FACTOR = 1 + 1e-12  # Positive counts are inflated, so that rounding rejects no rule.
_ITEM_BITS = 31


class BoundSearchState(NamedTuple):
    """An item is a row index of `tidsets`."""

    tidsets: np.ndarray
    class_rows: np.ndarray  # The bitsets of the `POSITIVE` and the `NEGATIVE` rows.
    weights: np.ndarray  # Empty if all are 1.
    positive_total: int
    negative_total: int
    min_count: int
    min_score: float  # The minimum leverage, times the squared total.
    min_confidence: float
    is_productive: bool
    is_used: np.ndarray  # Per item: whether it is in a rule that was found.
    bitsets: np.ndarray  # Scratch for three bitsets: a node's rows by class, and an intersection.
    counts: np.ndarray  # Scratch of shape (items, 2): each extension's counts by class.
    is_result: np.ndarray  # Scratch per item.


@inline_function
def _get_bitset(matrix: np.ndarray, row: int) -> Pointer:
    return pointer(matrix) + row * matrix.shape[1]


@inline_function
def _select_rows(state: BoundSearchState, items: np.ndarray, omitted_index: int) -> None:
    """Set the node's rows to those with all `items`, other than that at `omitted_index`."""
    for row_class in range(2):
        rows, word_count = _get_bitset(state.bitsets, row_class), state.bitsets.shape[1]
        copy_elements(_get_bitset(state.class_rows, row_class), rows, word_count)
        for index in range(len(items)):
            if index != omitted_index:
                tidset = _get_bitset(state.tidsets, pointer(items)[index])
                intersect_bitsets(rows, tidset, rows, word_count)


@inline_function
def _count_rows(state: BoundSearchState, row_class: int, item: int, target_row: int) -> int:
    """Write the node's rows of `row_class` with `item` to a scratch bitset. Return their weight."""
    rows, target = _get_bitset(state.bitsets, row_class), _get_bitset(state.bitsets, target_row)
    intersect_bitsets(rows, _get_bitset(state.tidsets, item), target, state.bitsets.shape[1])
    return compute_tidset_support(target, state.bitsets.shape[1], state.weights)


@inline_function
def _reaches_thresholds(state: BoundSearchState, positives: int, negatives: int) -> bool:
    inflated = positives * _ROUNDING_FACTOR
    score = inflated * state.negative_total - float(negatives) * state.positive_total
    return score >= state.min_score and inflated >= state.min_confidence * (positives + negatives)


@inline_function
def _count_extensions(state: BoundSearchState, extensions: np.ndarray) -> int:
    """Count the node's rows with each extension, and sort those that remain to the front."""
    keys, counts, kept_count = pointer(extensions), pointer(state.counts), 0
    shift = max(0, bit_length(state.positive_total) - 31)
    rows, word_count = pointer(state.bitsets), state.bitsets.shape[1]
    node_positives = compute_tidset_support(rows, word_count, state.weights)
    node_negatives = compute_tidset_support(rows + word_count, word_count, state.weights)
    for index in range(len(extensions)):
        item = keys[index]
        positives = counts[2 * item + POSITIVE] = _count_rows(state, POSITIVE, item, _INTERSECTION)
        if positives >= state.min_count:
            negatives = counts[2 * item + NEGATIVE] = _count_rows(
                state, NEGATIVE, item, _INTERSECTION
            )
            is_better = is_product_greater(positives, node_negatives, node_positives, negatives)
            is_result = _reaches_thresholds(state, positives, negatives)
            pointer(state.is_result)[item] = is_result and (is_better or not state.is_productive)
            keys[kept_count] = (state.positive_total - positives) >> shift << _ITEM_BITS | item
            kept_count += negatives < node_negatives or not state.is_productive
    shell_sort(keys, kept_count)
    for index in range(kept_count):
        keys[index] &= ~(-1 << _ITEM_BITS)
    return kept_count


@inline_function
def _flag_within_bound(
    state: BoundSearchState, extensions: Pointer, extension_count: int, passes_bound: Pointer
) -> int:
    """Apply the bound, overwriting the rows. Return the index after the last to pass."""
    length = 0
    for index in range(extension_count):
        positives = pointer(state.counts)[2 * extensions[index] + POSITIVE]
        min_negatives = _count_rows(state, NEGATIVE, extensions[index], NEGATIVE)
        passes_bound[index] = _reaches_thresholds(state, positives, min_negatives)
        length = index + 1 if passes_bound[index] else length
    return length


@inline_function
def _compare_with_subsets(
    state: BoundSearchState, extensions: Pointer, extension_count: int
) -> int:
    """Compare the extensions with those of the node's rows, which lack one of its items.

    If that item removes no negative row, no superset is productive. Return the new length.
    """
    kept_count = 0
    for index in range(extension_count):
        item = extensions[kept_count] = extensions[index]
        counts = pointer(state.counts) + 2 * item
        subset_negatives = _count_rows(state, NEGATIVE, item, _INTERSECTION)
        kept_count += counts[NEGATIVE] < subset_negatives
        if pointer(state.is_result)[item]:
            subset_positives = _count_rows(state, POSITIVE, item, _INTERSECTION)
            pointer(state.is_result)[item] = is_product_greater(
                counts[POSITIVE], subset_negatives, subset_positives, counts[NEGATIVE]
            )
    return kept_count


@short_loops_kernel
def expand_antecedent(
    state: BoundSearchState, items: np.ndarray, extensions: np.ndarray, passes_bound: np.ndarray
) -> int:
    """Flag in `state.is_used` the rules that add one of `extensions` to the antecedent `items`.

    Move the extensions that the subtrees need to the front, and return their number. For each of
    those, write to `passes_bound` whether its subtree may have a rule.
    """
    is_used, candidates, unused_count = pointer(state.is_used), pointer(extensions), 0
    for index in range(len(items)):
        unused_count += not is_used[pointer(items)[index]]
    for index in range(len(extensions)):
        unused_count += not is_used[candidates[index]]
    if not unused_count:
        return 0
    _select_rows(state, items, -1)
    length = _count_extensions(state, extensions)
    length = _flag_within_bound(state, candidates, length, pointer(passes_bound))
    if state.is_productive and length and len(items):
        for index in range(len(items)):
            _select_rows(state, items, index)
            length = _compare_with_subsets(state, candidates, length)
        _select_rows(state, items, -1)
        length = _flag_within_bound(state, candidates, length, pointer(passes_bound))
    for index in range(length):
        if pointer(state.is_result)[candidates[index]]:
            is_used[candidates[index]] = True
            for item_index in range(len(items)):
                is_used[pointer(items)[item_index]] = True
    return length

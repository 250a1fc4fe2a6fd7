"""The score of a subgroup, and a heap of the best subgroups.

Target sums are fixed-point integers, so they do not depend on the order of summation, and both
searches give identical scores on any number of threads. A score is the quality times a constant.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import Pointer, inline_function, pointer
from bitmine.primitives.sorting import shell_sort

# The fields of a heap entry. Lexicographically smaller entries are better.
NEGATED_SCORE, LENGTH, SELECTORS = range(3)
_ROUNDING_FACTOR = 2.0**21 + 1


class Scoring(NamedTuple):
    total_weight: float
    total_sum: float  # Of the fixed-point target over all rows.
    size_exponent: float
    min_count: int
    max_len: int


class SubgroupHeap(NamedTuple):
    """One thread's best k subgroups."""

    # float64 (k + 1, SELECTORS + max_len): a binary heap whose root is the worst entry, and then
    # one temporary entry. Unused entries have the minimum score and an infinite length.
    entries: np.ndarray
    # float64 (1,): the k-th score of some thread. Any value that a race leaves is a valid bound.
    shared_threshold: np.ndarray


@inline_function
def compute_deviation(scoring: Scoring, count: int, target_sum: int) -> float:
    """Return `count * (mean - overall mean)`, times `total_weight`."""
    return target_sum * scoring.total_weight - count * scoring.total_sum


@inline_function
def compute_size_factor(scoring: Scoring, count: int) -> float:
    """Return `count ** (size_exponent - 1)`, which turns a deviation into a score."""
    if scoring.size_exponent == 0.5:
        return 1.0 / np.sqrt(count)
    return (1.0 * count) ** (scoring.size_exponent - 1.0)


@inline_function
def compute_score(scoring: Scoring, count: int, target_sum: int) -> float:
    """Return the score, rounded to 32 bits by Veltkamp splitting so that equal qualities tie."""
    score = compute_deviation(scoring, count, target_sum) * compute_size_factor(scoring, count)
    scaled = score * _ROUNDING_FACTOR
    return scaled - (scaled - score)


@inline_function
def get_threshold(heap: SubgroupHeap) -> float:
    return max(-pointer(heap.entries)[NEGATED_SCORE], pointer(heap.shared_threshold)[0])


@inline_function
def can_enter(heap: SubgroupHeap, score: float, length: int) -> bool:
    """Return False if a subgroup with at most this score and at least this length cannot enter."""
    root = pointer(heap.entries)
    is_longer_tie = score == -root[NEGATED_SCORE] and length > root[LENGTH]
    return score >= get_threshold(heap) and not is_longer_tie


@inline_function
def offer_subgroup(heap: SubgroupHeap, score: float, selectors: Pointer, length: int) -> None:
    """Replace the worst entry by the subgroup `selectors[:length]`, if that is better."""
    entries, width, capacity = pointer(heap.entries), heap.entries.shape[1], len(heap.entries) - 1
    candidate = entries + capacity * width
    candidate[NEGATED_SCORE], candidate[LENGTH] = -score, length
    for index in range(width - SELECTORS):
        candidate[SELECTORS + index] = selectors[index] if index < length else -1
    shell_sort(candidate + SELECTORS, length)
    if not _is_better(candidate, entries, width):
        return
    parent, child = 0, 1
    while child < capacity:
        sibling = min(child + 1, capacity - 1)
        if _is_better(entries + child * width, entries + sibling * width, width):
            child = sibling
        if not _is_better(candidate, entries + child * width, width):
            break
        _copy_entry(entries + child * width, entries + parent * width, width)
        parent, child = child, 2 * child + 1
    _copy_entry(candidate, entries + parent * width, width)
    pointer(heap.shared_threshold)[0] = get_threshold(heap)


@inline_function
def _is_better(left: Pointer, right: Pointer, width: int) -> bool:
    for field in range(width):
        if left[field] != right[field]:
            return left[field] < right[field]
    return False


@inline_function
def _copy_entry(source: Pointer, target: Pointer, width: int) -> None:
    for field in range(width):
        target[field] = source[field]

"""Depth-first branch and bound over the selectors' bitsets, on an explicit stack.

A node's extensions are sorted by descending upper bound. Each is combined only with the extensions
before it, so the first subtrees are small and raise the threshold quickly.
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
    popcount_lanes,
    short_loops_kernel,
    store_vector,
    sum_lanes,
)
from bitmine.subgroups.kernels.scoring import (
    Scoring,
    SubgroupHeap,
    can_enter,
    compute_deviation,
    compute_score,
    compute_size_factor,
    get_threshold,
    offer_subgroup,
)

_BOUND_MARGIN = 1 + 1e-9  # Covers the rounding of scores and of floating-point sums.


class BitsetDatabase(NamedTuple):
    bitsets: np.ndarray  # uint64 (selector_count, word_count), padded to vectors.
    # int64 per selector. The ranges `groups:group_stops` of a subgroup's selectors are disjoint.
    groups: np.ndarray
    group_stops: np.ndarray
    positive_rows: np.ndarray  # The bitset of the rows whose target is above the overall mean.
    weights: np.ndarray  # int64 per row; empty if all are 1.
    values: np.ndarray  # int64 per row: the weight times the fixed-point target.
    # If the target has two values and there are no weights, these are the values, and popcounts
    # give the sums. Otherwise both are 0.
    low_value: int
    high_value: int
    # Otherwise, by Hölder's inequality, no subset of a cover scores above
    # `norm_scale * sum(norm_terms[positive rows of the cover]) ** norm_exponent`.
    norm_terms: np.ndarray
    norm_scale: float
    norm_exponent: float


class SelectorStack(NamedTuple):
    """Row `d` of each array describes the node at depth `d`, a conjunction of `d` selectors."""

    covers: np.ndarray  # uint64 (max_len, word_count): the node's rows.
    extensions: np.ndarray  # int64 (max_len, selector_count): the selectors that may be added.
    bounds: np.ndarray  # float64, like `extensions`: the upper bound of each extension's subtree.
    cursors: np.ndarray  # int64 (max_len,): the next extension to descend into.
    stops: np.ndarray  # int64 (max_len,): the end of the extensions to descend into.
    path: np.ndarray  # int64 (max_len,): the selector that was added to each node.


@short_loops_kernel
def search_selectors(
    database: BitsetDatabase,
    scoring: Scoring,
    stack: SelectorStack,
    heap: SubgroupHeap,
    depth: int,
    word_limit: int,
) -> int:
    """Continue at `depth` for about `word_limit` word operations, and return the new depth.

    The result is -1 when the stack is exhausted. Pass -1 to expand only the root, from its cover
    and all selectors in `extensions[0]`.
    """
    selector_count, word_count = database.bitsets.shape
    cursors, stops, path = pointer(stack.cursors), pointer(stack.stops), pointer(stack.path)
    candidates, candidate_count = pointer(stack.extensions), selector_count
    is_root, word_total = depth < 0, 0
    while is_root or (depth >= 0 and word_total < word_limit):
        if not is_root:
            index = cursors[depth]
            bounds = pointer(stack.bounds) + depth * selector_count
            if index >= stops[depth] or not can_enter(heap, bounds[index], depth + 2):
                depth -= 1
                continue
            candidates, candidate_count = pointer(stack.extensions) + depth * selector_count, index
            cursors[depth], path[depth] = index + 1, candidates[index]
            cover = pointer(stack.covers) + depth * word_count
            bitset = pointer(database.bitsets) + path[depth] * word_count
            for word in range(0, word_count, VECTOR_WORDS):
                rows = load_vector(cover, word) & load_vector(bitset, word)
                store_vector(cover, word_count + word, rows)
        depth += 1
        cursors[depth] = 1  # The first extension has none before it to be combined with.
        stops[depth] = _expand_node(
            database, scoring, stack, heap, depth, candidates, candidate_count
        )
        word_total += (candidate_count + 1) * word_count
        if is_root:
            break
    return depth


@inline_function
def _expand_node(
    database: BitsetDatabase,
    scoring: Scoring,
    stack: SelectorStack,
    heap: SubgroupHeap,
    depth: int,
    candidates: Pointer,
    candidate_count: int,
) -> int:
    """Score the node with each candidate added, and list those whose subtree may hold a result."""
    selector_count, word_count = database.bitsets.shape
    cover, path = pointer(stack.covers) + depth * word_count, pointer(stack.path)
    extensions = pointer(stack.extensions) + depth * selector_count
    bounds, groups = pointer(stack.bounds) + depth * selector_count, pointer(database.groups)
    group_stops, extension_count = pointer(database.group_stops), 0
    last_start, last_stop = 0, 0
    if depth:
        last_start, last_stop = groups[path[depth - 1]], group_stops[path[depth - 1]]
    for candidate_index in range(candidate_count):
        selector = candidates[candidate_index]
        if groups[selector] < last_stop and last_start < group_stops[selector]:
            continue
        bitset = pointer(database.bitsets) + selector * word_count
        if database.low_value != database.high_value:
            score, bound = _evaluate_binary(database, scoring, cover, bitset, get_threshold(heap))
        else:
            score, bound = _evaluate_numeric(database, scoring, cover, bitset, get_threshold(heap))
        if can_enter(heap, score, depth + 1):
            path[depth] = selector
            offer_subgroup(heap, score, path, depth + 1)
        if depth + 1 < scoring.max_len and can_enter(heap, bound, depth + 2):
            index = extension_count
            while index and bounds[index - 1] < bound:
                extensions[index], bounds[index] = extensions[index - 1], bounds[index - 1]
                index -= 1
            extensions[index], bounds[index] = selector, bound
            extension_count += 1
    return extension_count


@inline_function
def _evaluate_binary(
    database: BitsetDatabase, scoring: Scoring, cover: Pointer, bitset: Pointer, threshold: float
) -> tuple[float, float]:
    """Return the score and the upper bound of `cover & bitset`, or zeros if it can be pruned."""
    word_count, low_value = database.bitsets.shape[1], database.low_value
    positive_count = _count_rows(cover, bitset, pointer(database.positive_rows), word_count)
    excess = positive_count * (database.high_value - low_value)
    best_count = max(positive_count, scoring.min_count)  # The best subset has the fewest negatives.
    bound = compute_score(scoring, best_count, excess + best_count * low_value)
    count = _count_rows(cover, bitset, bitset, word_count) if bound >= threshold else 0
    if count < scoring.min_count:
        return 0.0, 0.0
    return compute_score(scoring, count, excess + count * low_value), bound


@inline_function
def _evaluate_numeric(
    database: BitsetDatabase, scoring: Scoring, cover: Pointer, bitset: Pointer, threshold: float
) -> tuple[float, float]:
    """Like `_evaluate_binary`. The score is also 0 if the positive rows rule it out."""
    is_weighted = len(database.weights) > 0
    row_count = _count_rows(cover, bitset, bitset, database.bitsets.shape[1])
    if row_count < (1 if is_weighted else scoring.min_count):
        return 0.0, 0.0
    positive_count, positive_sum, norm_sum = _sum_rows(database, cover, bitset, 0)
    deviation = compute_deviation(scoring, positive_count, positive_sum) * _BOUND_MARGIN
    bound = min(
        database.norm_scale * norm_sum**database.norm_exponent * _BOUND_MARGIN,
        deviation * compute_size_factor(scoring, scoring.min_count),
    )
    if not is_weighted and deviation * compute_size_factor(scoring, row_count) < threshold:
        return 0.0, bound
    negative_count, negative_sum, _ = _sum_rows(database, cover, bitset, -1)
    if positive_count + negative_count < scoring.min_count:
        return 0.0, 0.0
    return compute_score(
        scoring, positive_count + negative_count, positive_sum + negative_sum
    ), bound


@inline_function
def _count_rows(first: Pointer, second: Pointer, third: Pointer, word_count: int) -> int:
    counts = broadcast(first, 0)
    for word in range(0, word_count, VECTOR_WORDS):
        rows = load_vector(first, word) & load_vector(second, word) & load_vector(third, word)
        counts += popcount_lanes(rows)
    return sum_lanes(counts)


@inline_function
def _sum_rows(
    database: BitsetDatabase, cover: Pointer, bitset: Pointer, inversion: int
) -> tuple[int, int, float]:
    """Sum the weights, values and norm terms of `cover & bitset & (positive_rows ^ inversion)`."""
    count, target_sum, norm_sum = 0, 0, 0.0
    for word in range(database.bitsets.shape[1]):
        rows = cover[word] & bitset[word] & (pointer(database.positive_rows)[word] ^ inversion)
        while rows:
            row = 64 * word + count_trailing_zeros(rows)
            count += pointer(database.weights)[row] if len(database.weights) else 1
            target_sum += pointer(database.values)[row]
            norm_sum += pointer(database.norm_terms)[row]
            rows &= rows - 1
    return count, target_sum, norm_sum

"""Candidate generation: Hash-Close's buckets, the join, the prunings and the index of a level.

Every itemset stores the indices of its subsets. So the subsets of `parent + item` need no hash
table: each is the child, by that item, of one of the parent's subsets.
"""

import numpy as np

from bitmine.algorithms.levelwise.kernels.horizontal import get_weight, load_occurrence
from bitmine.algorithms.levelwise.kernels.records import (
    TIME_SLICE_COST,
    Candidates,
    HashBuckets,
    Level,
    LevelItemsets,
    RankedTransactions,
)
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    inline_function,
    kernel,
    load_vector,
    pointer,
    short_loops_kernel,
)
from bitmine.primitives.arrays import fill_elements
from bitmine.primitives.bitset import append_set_bits
from bitmine.primitives.sorted_array import find_sorted
from bitmine.primitives.sorting import extract_sorted_values, insert_value

MAX_BUCKET_VALUE = 2**32 - 1  # Bucket counts saturate here.
PAIR_COUNTER_PADDING = 64
_MAX_COUNTERS_PER_PAIR = 32  # With more, listing the touched counters is faster than scanning all.


@inline_function
def _extend_prefix_hash(buckets: HashBuckets, prefix_hash: int, key: int) -> int:
    """Append a digit. A prefix's hash is the bucket of the prefix followed by a key of 0."""
    shifted = np.uint64((prefix_hash + key) * buckets.radix)
    return np.int64(shifted % np.uint64(len(buckets.values)))  # type: ignore[return-value]


@inline_function
def _get_bucket(buckets: HashBuckets, prefix_hash: int, key: int) -> int:
    bucket = prefix_hash + key
    return bucket - len(buckets.values) if bucket >= len(buckets.values) else bucket


@inline_function
def _hash_row_subsets(
    buckets: HashBuckets, keys: Pointer, key_count: int, weight: int, stack: np.ndarray
) -> None:
    """Add `weight` to the bucket of every combination of `len(stack)` keys."""
    counts, max_depth = pointer(buckets.values), len(stack) - 1
    frames = pointer(stack)  # Per depth: the index of the next key, and the prefix's hash.
    frames[0] = frames[1] = depth = 0
    while depth >= 0:
        key_index, prefix_hash = frames[2 * depth], frames[2 * depth + 1]
        if depth == max_depth:
            for index in range(key_index, key_count):
                bucket = _get_bucket(buckets, prefix_hash, keys[index])
                counts[bucket] = min(counts[bucket] + weight, MAX_BUCKET_VALUE)
            depth -= 1
        elif key_count - key_index > max_depth - depth:
            frames[2 * depth] = frames[2 * depth + 2] = key_index + 1
            frames[2 * depth + 3] = _extend_prefix_hash(buckets, prefix_hash, keys[key_index])
            depth += 1
        else:
            depth -= 1


@kernel
def hash_subsets(
    transactions: RankedTransactions,
    start: int,
    stop: int,
    buckets: HashBuckets,
    keys: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Add the weight of each row in `start:stop` to its subsets' counts in `buckets.values`.

    `keys` is scratch that is longer than any row. `stack` is scratch of shape (subset length, 2).
    """
    offsets, items = pointer(transactions.rows.offsets), pointer(transactions.rows.items)
    for row in range(start, stop):
        key_count = 0
        for entry in range(offsets[row], offsets[row + 1]):
            key = pointer(buckets.keys)[items[entry]]
            pointer(keys)[key_count] = key
            key_count += key >= 0
        _hash_row_subsets(buckets, pointer(keys), key_count, get_weight(transactions, row), stack)


@inline_function
def _add_row_suffixes(
    transactions: RankedTransactions,
    first_item: int,
    counters: Pointer,
    seen_items: Pointer,
    lists_items: bool,
) -> tuple[int, int]:
    """Add the weight of each row with `first_item` to the counters of its later items.

    With `lists_items`, `seen_items` receives the distinct items. Return their number and the cost.
    """
    offsets, items = pointer(transactions.occurrences.offsets), pointer(transactions.rows.items)
    seen_count = cost = 0
    for occurrence in range(offsets[first_item], offsets[first_item + 1]):
        row = load_occurrence(transactions, occurrence)
        weight = get_weight(transactions, row)
        entry = last_entry = pointer(transactions.rows.offsets)[row + 1] - 1
        while items[entry] != first_item:
            item = items[entry]
            if lists_items:
                seen_items[seen_count] = item
                seen_count += counters[item] == 0
            counters[item] += weight
            entry -= 1
        cost += 8 + last_entry - entry
    return seen_count, cost


@inline_function
def _list_frequent_counters(
    counters: Pointer, start: int, stop: int, min_count: int, out: Pointer
) -> int:
    """Write the indices from `start` whose counters reach `min_count`, and return their number."""
    frequent_count = 0
    for block in range(start, stop, PAIR_COUNTER_PADDING):
        bits = 0
        for lane in range(0, PAIR_COUNTER_PADDING, VECTOR_WORDS):
            bits |= (load_vector(counters, block + lane) >= min_count) << lane
        frequent_count = append_set_bits(bits, block, out, frequent_count)
    return frequent_count


@kernel
def count_pairs(
    transactions: RankedTransactions,
    min_count: int,
    out: Candidates,
    counts: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Write the frequent pairs of the first `out.prefixes` to `out` and `counts`, by scanning rows.

    This is hashing with one bucket per pair, for one first item at a time. `scratch` is an int64
    zero per item and `PAIR_COUNTER_PADDING` more, an int32 per item and one more, and an empty
    bitmap set; it is left that way. Return the number of prefixes processed.
    """
    counter_array, seen_array, bitmap_set = scratch
    counters, seen_items = pointer(counter_array), pointer(seen_array)
    offsets, item_count = pointer(transactions.occurrences.offsets), len(seen_array) - 1
    mean_row_length, cost = 1 + offsets[item_count] // (len(transactions.rows.offsets) - 1), 0
    for prefix in range(len(out.prefixes)):
        first_item, start = pointer(out.prefixes)[prefix], pointer(out.offsets)[prefix]
        later_count, items = item_count - first_item - 1, pointer(out.items) + start
        if cost > TIME_SLICE_COST or start + later_count > len(out.items):
            return prefix
        estimated_pair_count = (offsets[first_item + 1] - offsets[first_item]) * mean_row_length
        scans_counters = later_count < _MAX_COUNTERS_PER_PAIR * estimated_pair_count
        if scans_counters:
            _, row_cost = _add_row_suffixes(transactions, first_item, counters, seen_items, False)
            cost += row_cost + later_count // 4
            length = _list_frequent_counters(counters, first_item + 1, item_count, min_count, items)
        else:
            seen_count, row_cost = _add_row_suffixes(
                transactions, first_item, counters, seen_items, True
            )
            cost += 2 * row_cost
            for index in range(seen_count):
                if counters[seen_items[index]] >= min_count:
                    insert_value(bitmap_set, seen_items[index])
                else:
                    counters[seen_items[index]] = 0
            length = extract_sorted_values(bitmap_set, items)
        pointer(out.offsets)[prefix + 1] = start + length
        for index in range(length):
            pointer(counts)[start + index], counters[items[index]] = counters[items[index]], 0
        if scans_counters:
            fill_elements(counters + (first_item + 1), later_count, 0)
    return len(out.prefixes)


@inline_function
def _find_child(level: Level, subset_index: int, item: int) -> int:
    """Return the index in `level` of the previous level's itemset plus `item`, or -1."""
    child_range = pointer(level.child_ranges) + 2 * subset_index
    return find_sorted(pointer(level.last_items), child_range[0], child_range[1], item)


@inline_function
def _has_all_children(level: Level, subset_indices: Pointer, subset_count: int, item: int) -> bool:
    index = 0
    while index < subset_count and _find_child(level, subset_indices[index], item) >= 0:
        index += 1
    return index == subset_count


@kernel
def join_siblings(
    level: Level, start: int, min_count: int, buckets: HashBuckets, out: Candidates
) -> tuple[int, int]:
    """Extend the itemsets from `start` by their later siblings: lines 1 to 9 of the paper's Fig. 1.

    `out.prefixes` are those itemsets; `out.offsets` and `out.items` are written. A join is dropped
    if a parent is below `min_count`, a subset is missing, or `buckets.values` is not empty and its
    bucket is infrequent. Return the numbers of processed prefixes and hash-filtered joins.
    """
    length, counts = out.prefixes.shape[1], pointer(level.itemsets.counts)
    is_hashed = len(buckets.values) > 0
    candidate_count = filtered_count = cost = 0
    for prefix in range(len(out.prefixes)):
        parent, stop = start + prefix, 0
        subset_indices = pointer(level.itemsets.subset_indices) + parent * length
        if counts[parent] >= min_count:
            stop = pointer(level.child_ranges)[2 * subset_indices[length - 1] + 1]
        if cost > TIME_SLICE_COST or candidate_count + stop - parent - 1 > len(out.items):
            return prefix, filtered_count
        cost += 4 * length * max(1, stop - parent)
        prefix_hash = 0
        for index in range(length if is_hashed else 0):
            key = pointer(buckets.keys)[pointer(out.prefixes)[prefix * length + index]]
            prefix_hash = _extend_prefix_hash(buckets, prefix_hash, key)
        for sibling in range(parent + 1, stop):
            item = pointer(level.last_items)[sibling]
            if counts[sibling] < min_count:
                continue
            if is_hashed:
                bucket = _get_bucket(buckets, prefix_hash, pointer(buckets.keys)[item])
                if not pointer(buckets.values)[bucket]:
                    filtered_count += 1
                    continue
            if _has_all_children(level, subset_indices, length - 1, item):
                pointer(out.items)[candidate_count] = item
                candidate_count += 1
        pointer(out.offsets)[prefix + 1] = candidate_count
    return len(out.prefixes), filtered_count


@inline_function
def _find_subsets(level: Level, parent: int, item: int, min_count: int, out: Pointer) -> bool:
    """Write the subsets' indices of `parent + item` to `out`. Return if all reach `min_count`."""
    length, counts = level.itemsets.sets.shape[1], pointer(level.itemsets.counts)
    if counts[parent] < min_count:
        return False
    out[length] = parent
    parent_subsets = pointer(level.itemsets.subset_indices) + parent * length
    for index in range(length):
        subset = _find_child(level, parent_subsets[index], item)
        if subset < 0 or counts[subset] < min_count:
            return False
        out[index] = subset
    return True


@inline_function
def _inherit_closure_masks(subsets: LevelItemsets, out: LevelItemsets, index: int) -> None:
    length, mask_words = out.sets.shape[1], out.closure_masks.shape[1]
    subset_indices = pointer(out.subset_indices) + index * length
    for word in range(mask_words):
        mask = 0
        for position in range(length):
            mask |= pointer(subsets.closure_masks)[subset_indices[position] * mask_words + word]
        pointer(out.closure_masks)[index * mask_words + word] = mask


@short_loops_kernel
def prune_candidates(
    level: Level,
    start: int,
    candidates: Candidates,
    counts: np.ndarray,
    min_count: int,
    only_generators: bool,
    out: LevelItemsets,
) -> int:
    """Write the candidates that reach `min_count` to `out`, and return their number.

    Prefix 0 is itemset `start` of `level`. With `only_generators`, a candidate must also have a
    lower count than each subset. `out` needs one row per candidate that reaches `min_count`.
    """
    length, offsets, kept_count = out.sets.shape[1], pointer(candidates.offsets), 0
    for prefix in range(len(candidates.prefixes)):
        for candidate in range(offsets[prefix], offsets[prefix + 1]):
            item, count = pointer(candidates.items)[candidate], pointer(counts)[candidate]
            subset_indices = pointer(out.subset_indices) + kept_count * length
            if count >= min_count and _find_subsets(
                level, start + prefix, item, count + only_generators, subset_indices
            ):
                itemset = pointer(out.sets) + kept_count * length
                for index in range(length - 1):
                    itemset[index] = pointer(candidates.prefixes)[prefix * (length - 1) + index]
                itemset[length - 1] = item
                pointer(out.counts)[kept_count] = count
                _inherit_closure_masks(level.itemsets, out, kept_count)
                kept_count += 1
    return kept_count


@kernel
def index_batch(batch: LevelItemsets, start: int, level: Level, join_counts: np.ndarray) -> None:
    """Write `level.last_items` and `level.child_ranges` for the batch at index `start` of `level`.

    `join_counts` receives each itemset's number of later siblings. `child_ranges` must start as
    zeros, and the batches must be passed in reverse order, because siblings can span two of them.
    """
    length = batch.sets.shape[1]
    for index in range(len(batch.sets) - 1, -1, -1):
        last_entry = index * length + length - 1
        child_range = pointer(level.child_ranges) + 2 * pointer(batch.subset_indices)[last_entry]
        child_range[0] = start + index
        child_range[1] = max(child_range[1], start + index + 1)
        pointer(level.last_items)[start + index] = pointer(batch.sets)[last_entry]
        pointer(join_counts)[start + index] = child_range[1] - child_range[0] - 1

"""Support counts and closures from transaction lists.

The itemsets that begin with one item are counted in its projected database: tidset bitmaps over
only the transactions that contain the item. The `projection` argument is the buffer for it. Its
`starts` are all 0 between calls, and the tidset at offset 0 is scratch.
"""

import numpy as np

from bitmine.algorithms.levelwise.kernels.records import (
    TIME_SLICE_COST,
    Candidates,
    RankedTidsets,
    RankedTransactions,
)
from bitmine.algorithms.levelwise.kernels.vertical import count_vertical, load_tidset_vector
from bitmine.jit import (
    VECTOR_BITS,
    VECTOR_WORDS,
    Pointer,
    count_trailing_zeros,
    inline_function,
    kernel,
    pointer,
    prefetch,
    store_vector,
)
from bitmine.primitives.arrays import fill_elements
from bitmine.primitives.bitset import set_bit
from bitmine.primitives.csr import CsrArrays
from bitmine.primitives.sorted_array import find_sorted, merge_in_place

OCCURRENCE_PADDING = 16  # Also the prefetch distance.


@kernel
def transpose_rows(
    rows: CsrArrays, start: int, stop: int, cursors: np.ndarray, out: np.ndarray
) -> None:
    """For each item of rows `start:stop`, write the row's index at `out[cursors[item]++]`."""
    offsets = pointer(rows.offsets)
    for row in range(start, stop):
        for entry in range(offsets[row], offsets[row + 1]):
            cursor = pointer(cursors) + pointer(rows.items)[entry]
            pointer(out)[cursor[0]] = row
            cursor[0] += 1


@inline_function
def get_weight(transactions: RankedTransactions, row: int) -> int:
    return pointer(transactions.weights)[row] if len(transactions.weights) else 1


@inline_function
def load_occurrence(transactions: RankedTransactions, index: int) -> int:
    """Return `occurrences.items[index]`, and prefetch the transactions of later occurrences."""
    tids = pointer(transactions.occurrences.items) + index
    row_ends = pointer(transactions.rows.offsets) + 1
    prefetch(row_ends, tids[OCCURRENCE_PADDING])
    prefetch(pointer(transactions.rows.items), row_ends[tids[OCCURRENCE_PADDING // 2]] - 1)
    return tids[0]


@inline_function
def _find_group_end(sets: np.ndarray, start: int) -> int:
    """Return the end of the run of `sets` that have the first item of `sets[start]`."""
    items, length, stop = pointer(sets), sets.shape[1], start + 1
    while stop < len(sets) and items[stop * length] == items[start * length]:
        stop += 1
    return stop


@inline_function
def _get_projected_word_count(transactions: RankedTransactions, item: int) -> int:
    offsets = pointer(transactions.occurrences.offsets) + item
    return (offsets[1] - offsets[0] + VECTOR_BITS - 1) // VECTOR_BITS * VECTOR_WORDS


@inline_function
def _allocate_tidsets(
    projection: RankedTidsets, items: Pointer, item_count: int, word_count: int, offset: int
) -> int:
    """Give each item without a tidset an empty one, from `offset`. Return the next free offset."""
    starts = pointer(projection.starts)
    for index in range(item_count):
        if not starts[items[index]]:
            starts[items[index]] = offset
            fill_elements(pointer(projection.words) + offset, word_count, 0)
            offset += word_count
    return offset


@inline_function
def _release_tidsets(projection: RankedTidsets, items: Pointer, item_count: int) -> None:
    for index in range(item_count):
        pointer(projection.starts)[items[index]] = 0


@kernel
def _project_database(
    transactions: RankedTransactions, first_item: int, projection: RankedTidsets
) -> int:
    """Fill the weight planes and allocated tidsets of `projection`, and return the cost.

    Items without a tidset are written to the scratch tidset, which avoids a branch.
    """
    starts, items = pointer(projection.starts), pointer(transactions.rows.items)
    planes, plane_words = pointer(projection.weight_planes), projection.weight_planes.shape[1]
    word_count = _get_projected_word_count(transactions, first_item)
    for plane in range(len(projection.weight_planes)):
        fill_elements(planes + plane * plane_words, word_count, 0)
    offsets, cost = pointer(transactions.occurrences.offsets) + first_item, 0
    for tid in range(offsets[1] - offsets[0]):
        row = load_occurrence(transactions, offsets[0] + tid)
        words, bit = pointer(projection.words) + (tid >> 6), 1 << (tid & 63)
        entry = pointer(transactions.rows.offsets)[row + 1] - 1
        while items[entry] != first_item:
            words[starts[items[entry]]] |= bit
            entry -= 1
            cost += 2
        words[starts[first_item]] |= bit
        weight = get_weight(transactions, row)
        while weight:
            planes[count_trailing_zeros(weight) * plane_words + (tid >> 6)] |= bit
            weight &= weight - 1
    return cost + 8 * (offsets[1] - offsets[0])


@inline_function
def _fill_own_tidset(transactions: RankedTransactions, item: int, projection: RankedTidsets) -> int:
    """Fill the tidset of `item` in its own projection, which reads no row. Return the cost."""
    offsets = pointer(transactions.occurrences.offsets) + item
    tidset = pointer(projection.words) + pointer(projection.starts)[item]
    row_count = offsets[1] - offsets[0]
    for word in range(row_count >> 6):
        tidset[word] = -1
    for tid in range(row_count & -64, row_count):
        set_bit(tidset, tid)
    return 8 + (row_count >> 6)


@kernel
def count_projected(
    transactions: RankedTransactions,
    candidates: Candidates,
    start: int,
    projection: RankedTidsets,
    stack: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Add to `counts` the supports for the prefixes from `start`, and return the next prefix.

    `stack` is the scratch of `count_vertical`.
    """
    offsets, length, cost = pointer(candidates.offsets), candidates.prefixes.shape[1], 0
    while start < len(candidates.prefixes) and cost < TIME_SLICE_COST:
        if offsets[start] == offsets[start + 1]:
            start += 1
            continue
        prefixes = pointer(candidates.prefixes) + start * length
        items = pointer(candidates.items) + offsets[start]
        word_count = _get_projected_word_count(transactions, prefixes[0])
        count_cost = len(projection.weight_planes) * word_count // VECTOR_WORDS + 4
        stop = _find_group_end(candidates.prefixes, start)
        while stop > start + 1 and (
            (offsets[stop] - offsets[start]) * count_cost > 4 * TIME_SLICE_COST
        ):
            stop -= 1
        item_count, prefix_item_count = offsets[stop] - offsets[start], (stop - start) * length
        offset = _allocate_tidsets(projection, prefixes, prefix_item_count, word_count, word_count)
        _allocate_tidsets(projection, items, item_count, word_count, offset)
        cost += _project_database(transactions, prefixes[0], projection)
        cost += item_count * count_cost
        count_vertical(projection, candidates, (start, stop), (0, word_count), stack, counts)
        _release_tidsets(projection, prefixes, prefix_item_count)
        _release_tidsets(projection, items, item_count)
        start = stop
    return start


@inline_function
def _intersect_with_row(rows: CsrArrays, row: int, items: Pointer, length: int) -> int:
    """Remove from `items[:length]` those that `row` lacks, and return the new length."""
    offsets, kept_count = pointer(rows.offsets) + row, 0
    for index in range(length):
        item = items[kept_count] = items[index]
        kept_count += find_sorted(pointer(rows.items), offsets[0], offsets[1], item) >= 0
    return kept_count


@inline_function
def _subtract_from_row(
    rows: CsrArrays, row: int, itemset: Pointer, length: int, out: Pointer
) -> int:
    """Write the items of `row` that are not in its subset `itemset`, and return their number."""
    offsets, matched_count, out_length = pointer(rows.offsets) + row, 0, 0
    for entry in range(offsets[0], offsets[1]):
        item = out[out_length] = pointer(rows.items)[entry]
        is_match = item == itemset[min(matched_count, length - 1)]
        matched_count += is_match
        out_length += 1 - is_match
    return out_length


@inline_function
def _find_perfect_extensions(
    transactions: RankedTransactions,
    projection: RankedTidsets,
    itemset: Pointer,
    length: int,
    out: Pointer,
) -> tuple[int, int]:
    """Write the closure of `itemset`, less `itemset`, to `out`. Return its length and the cost."""
    occurrences, rows = transactions.occurrences, transactions.rows
    row_indices = pointer(occurrences.items) + pointer(occurrences.offsets)[itemset[0]]
    tid_words = pointer(projection.words)
    extension_count = cost = 0
    for first_word in range(0, _get_projected_word_count(transactions, itemset[0]), VECTOR_WORDS):
        tids = load_tidset_vector(projection, itemset, length, first_word)
        store_vector(tid_words, 0, tids)
        nonzero_lanes = tids != 0
        cost += length
        while nonzero_lanes:
            lane = count_trailing_zeros(nonzero_lanes)
            row = row_indices[64 * (first_word + lane) + count_trailing_zeros(tid_words[lane])]
            tid_words[lane] &= tid_words[lane] - 1
            nonzero_lanes ^= (tid_words[lane] == 0) << lane
            if extension_count:
                extension_count = _intersect_with_row(rows, row, out, extension_count)
            else:
                extension_count = _subtract_from_row(rows, row, itemset, length, out)
            cost += 20 + 8 * extension_count
            if not extension_count:
                return 0, cost
    return extension_count, cost


@kernel
def compute_closures_projected(
    transactions: RankedTransactions, sets: np.ndarray, projection: RankedTidsets, out: CsrArrays
) -> int:
    """Write the closures of the first `sets` to `out`, and return their number.

    `out.items` must have at least one element per item.
    """
    offsets, length = pointer(out.offsets), sets.shape[1]
    max_offset = len(out.items) - len(projection.starts)
    index = cost = 0
    while index < len(sets) and cost < TIME_SLICE_COST and offsets[index] <= max_offset:
        stop, items = _find_group_end(sets, index), pointer(sets) + index * length
        item_count = (stop - index) * length
        word_count = _get_projected_word_count(transactions, items[0])
        _allocate_tidsets(projection, items, item_count, word_count, word_count)
        if length > 1:
            projection_cost = _project_database(transactions, items[0], projection)
        else:
            projection_cost = _fill_own_tidset(transactions, items[0], projection)
        # Returning within a group repeats its projection, so that cost extends the time slice.
        max_cost = TIME_SLICE_COST + projection_cost
        while index < stop and cost < max_cost and offsets[index] <= max_offset:
            itemset, closure = pointer(sets) + index * length, pointer(out.items) + offsets[index]
            extension_count, closure_cost = _find_perfect_extensions(
                transactions, projection, itemset, length, closure
            )
            merge_in_place(closure, extension_count, itemset, length)
            offsets[index + 1] = offsets[index] + extension_count + length
            cost += closure_cost
            index += 1
        cost += projection_cost
        _release_tidsets(projection, items, item_count)
    return index

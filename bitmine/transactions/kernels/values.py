"""The values of itemsets, and their upper bounds. An empty weight array means weights of 1.

A kernel that takes `start` processes one time slice of the itemsets from that index, and returns
the index at which to resume.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import kernel, pointer
from bitmine.primitives.sorted_array import find_lower_bound, find_sorted

_STEPS_PER_CALL = 1 << 19
# Covers the rounding of two sums of up to 2**31 non-negative terms: a value, and its bound.
_ROUNDING_FACTOR = 1 + 1e-6


class ValueLists(NamedTuple):
    """For each item, the ascending ids of the rows that contain it, and its value in each."""

    offsets: np.ndarray  # The item's range of `tids` and `values`.
    tids: np.ndarray  # int32, followed by `SEARCH_PADDING` elements.
    values: np.ndarray
    weights: np.ndarray  # By row.


class BoundTables(NamedTuple):
    """Sums of weighted values, in which a negative value counts as 0."""

    offsets: np.ndarray  # The item's range of the next two arrays, which are by descending value.
    cumulative_values: np.ndarray
    cumulative_weights: np.ndarray
    pair_indices: np.ndarray  # The item's index in `pair_values`, or -1.
    pair_values: np.ndarray  # [j, i] is the value of item i in the rows that contain item j.


@kernel
def sum_itemset_values(
    lists: ValueLists, offsets: np.ndarray, codes: np.ndarray, out: np.ndarray, start: int
) -> int:
    """Write to `out` the value of each itemset of the CSR arrays `offsets` and `codes`."""
    bounds, tids, values = pointer(lists.offsets), pointer(lists.tids), pointer(lists.values)
    items, itemset, step_count = pointer(codes), start, 0
    while itemset < len(out) and step_count < _STEPS_PER_CALL:
        first, stop = pointer(offsets)[itemset], pointer(offsets)[itemset + 1]
        rarest, rarest_start, rarest_stop = -1, 0, 0
        for index in range(first, stop):
            item_start, item_stop = bounds[items[index]], bounds[items[index] + 1]
            if rarest < 0 or item_stop - item_start < rarest_stop - rarest_start:
                rarest, rarest_start, rarest_stop = index, item_start, item_stop
        total = 0.0
        for entry in range(rarest_start, rarest_stop):
            tid, row_value, index = tids[entry], values[entry], first
            while index < stop:
                if index != rarest:
                    match = find_sorted(tids, bounds[items[index]], bounds[items[index] + 1], tid)
                    if match < 0:
                        break
                    row_value += values[match]
                index += 1
            if index == stop:
                total += row_value * (pointer(lists.weights)[tid] if len(lists.weights) else 1)
            step_count += 1 + index - first
        pointer(out)[itemset] = total
        step_count += 1 + stop - first
        itemset += 1
    return itemset


@kernel
def bound_itemset_values(
    tables: BoundTables,
    offsets: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
    start: int,
) -> int:
    """Write to `out` an upper bound on the value of each itemset, whose support is in `counts`.

    An item contributes at most its `count` highest values, and at most its value in the rows that
    contain any one other item of the itemset.
    """
    bounds, pair_indices = pointer(tables.offsets), pointer(tables.pair_indices)
    items, itemset, step_count = pointer(codes), start, 0
    while itemset < len(out) and step_count < 8 * _STEPS_PER_CALL:
        first, stop = pointer(offsets)[itemset], pointer(offsets)[itemset + 1]
        count, total = pointer(counts)[itemset], 0.0
        for index in range(first, stop):
            item = items[index]
            last = bounds[item] + count - 1
            if len(tables.cumulative_weights):
                weights = pointer(tables.cumulative_weights)
                last = find_lower_bound(weights, bounds[item], bounds[item + 1], count)
            bound = pointer(tables.cumulative_values)[last]
            if pair_indices[item] >= 0:
                column = pointer(tables.pair_values) + pair_indices[item]
                for other in range(first, stop):
                    if pair_indices[items[other]] >= 0:
                        row_start = pair_indices[items[other]] * len(tables.pair_values)
                        bound = min(bound, column[row_start])
            total += bound
        pointer(out)[itemset] = total * _ROUNDING_FACTOR
        step_count += (stop - first) ** 2
        itemset += 1
    return itemset


@kernel
def add_pair_values(
    offsets: np.ndarray, items: np.ndarray, values: np.ndarray, pair_values: np.ndarray
) -> None:
    """For entries a and b of each CSR row, add `values[b]` to `pair_values[items[a], items[b]]`."""
    for row in range(len(offsets) - 1):
        first, stop = pointer(offsets)[row], pointer(offsets)[row + 1]
        for first_entry in range(first, stop):
            sums = pointer(pair_values) + pointer(items)[first_entry] * len(pair_values)
            for entry in range(first, stop):
                sums[pointer(items)[entry]] += pointer(values)[entry]

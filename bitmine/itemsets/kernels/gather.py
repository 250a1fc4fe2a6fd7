"""Gathering of selected sets, and recoding of their items. No buffer needs padding."""

import numpy as np

from bitmine.jit import (
    Pointer,
    copy_memory,
    get_lane_count,
    inline_function,
    kernel,
    load_vector,
    pointer,
    prefetch,
    store_vector,
)
from bitmine.primitives.sorting import shell_sort

PREFETCH_DISTANCE = 24  # In sets.


@inline_function
def copy_set(target: Pointer, source: Pointer, length: int, capacity: int) -> None:
    """Copy `length` codes. Up to `capacity` codes of both buffers may be accessed."""
    if length <= get_lane_count(source) <= capacity:
        store_vector(target, 0, load_vector(source, 0))
    else:
        copy_memory(target, source, length)


@kernel
def locate_sets(
    offsets: np.ndarray, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> int:
    """Fill `starts` and `lengths` for `rows`. Return the total length, or -1 for an invalid row."""
    bounds, row_data = pointer(offsets), pointer(rows)
    total = 0
    for index in range(len(rows)):
        prefetch(bounds, row_data[min(index + 2 * PREFETCH_DISTANCE, len(rows) - 1)])
        row = row_data[index]
        if not 0 <= row < len(offsets) - 1:
            return -1
        start, length = bounds[row], bounds[row + 1] - bounds[row]
        pointer(starts)[index] = start
        pointer(lengths)[index] = length
        total += length
    return total


@kernel
def copy_sets(
    codes: np.ndarray, starts: np.ndarray, ends: np.ndarray, out: np.ndarray, out_offset: int
) -> None:
    """Copy the sets at `starts` to `out[out_offset:]`.

    `ends` contains their lengths on entry, and is overwritten with their end offsets in `out`.
    """
    source, start_data, end_data = pointer(codes), pointer(starts), pointer(ends)
    for index in range(len(starts)):
        later_index = min(index + PREFETCH_DISTANCE, len(starts) - 1)
        prefetch(source, start_data[later_index])
        prefetch(source, start_data[later_index] + end_data[later_index] - 1)
        start, length = start_data[index], end_data[index]
        capacity = min(len(out) - out_offset, len(codes) - start)
        copy_set(pointer(out) + out_offset, source + start, length, capacity)
        out_offset += length
        end_data[index] = out_offset


@kernel
def mark_codes(codes: np.ndarray, is_used: np.ndarray) -> None:
    """Set `is_used[code]` for each of `codes`."""
    for index in range(len(codes)):
        pointer(is_used)[pointer(codes)[index]] = True


@kernel
def recode_sets(
    offsets: np.ndarray, codes: np.ndarray, new_ids: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> int:
    """Write each set's `new_ids[code]` to `out`: sorted, without duplicates and negative ids.

    The input sets may be unsorted. Write each set's end offset to `ends`, and return the last.
    """
    bounds, target = pointer(offsets), pointer(out)
    out_offset = 0
    for row in range(len(ends)):
        start = stop = out_offset
        for index in range(bounds[row], bounds[row + 1]):
            item = pointer(new_ids)[pointer(codes)[index]]
            target[stop] = item
            stop += item >= 0
        shell_sort(target + start, stop - start)
        previous = -1
        for index in range(start, stop):
            item = target[index]
            target[out_offset] = item
            out_offset += item != previous
            previous = item
        pointer(ends)[row] = out_offset
    return out_offset

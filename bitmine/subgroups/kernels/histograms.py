"""Exhaustive search over one joint histogram per combination of columns.

A cell holds the count and the target sum of the rows with its combination of bins. Bin 0 of each
column is for the rows that no selector covers. With prefix sums along every axis, a condition on
one column is the difference of two slices, so a subgroup is scored without reading its rows.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import Pointer, inline_function, kernel, pointer
from bitmine.subgroups.kernels.scoring import (
    Scoring,
    SubgroupHeap,
    compute_deviation,
    compute_score,
    get_threshold,
    offer_subgroup,
)

ROW_BLOCK_SIZE = 2048
CONDITION_SIZE = 4
# The fields of a condition: the bins in (low, high], and its selectors. The second is -1 unless the
# condition is an interval, with two thresholds.
_LOW_BIN, _HIGH_BIN, _FIRST_SELECTOR, _SECOND_SELECTOR = range(CONDITION_SIZE)
FRAME_SIZE = 4
# The fields of a stack frame, one per axis: the next condition, the number of selectors before this
# axis, and the offset and size, in elements, of the histogram that those selectors leave.
_CURSOR, _LENGTH, _OFFSET, _SIZE = range(FRAME_SIZE)


class ColumnConditions(NamedTuple):
    bin_counts: np.ndarray  # int64 per column, bin 0 included.
    offsets: np.ndarray  # int64: 2c starts column c's single selectors, and 2c + 1 its intervals.
    records: np.ndarray  # int64 (condition_count, CONDITION_SIZE)
    # `size_factors[count >> count_shift]` is an upper bound of `compute_size_factor(count)`.
    size_factors: np.ndarray
    count_shift: int


@kernel
def accumulate_histograms(
    codes: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    sign: int,
    bin_counts: np.ndarray,
    combinations: np.ndarray,
    histograms: np.ndarray,
    cell_indices: np.ndarray,
) -> None:
    """Add `sign` times each row to the consecutive `histograms` of the column `combinations`.

    `codes` has the shape (column_count, row_count). `weights` is empty if all are 1.
    `cell_indices` is int32 scratch of `ROW_BLOCK_SIZE` elements.
    """
    row_count, axis_count = codes.shape[1], combinations.shape[1]
    cells, indices = pointer(histograms), pointer(cell_indices)
    for combination in range(len(combinations)):
        columns = pointer(combinations) + combination * axis_count
        for start in range(0, row_count, ROW_BLOCK_SIZE):
            block_size = min(ROW_BLOCK_SIZE, row_count - start)
            for axis in range(axis_count):
                bins = pointer(codes) + columns[axis] * row_count + start
                multiplier = pointer(bin_counts)[columns[axis]] if axis else 0
                for row in range(block_size):
                    indices[row] = indices[row] * multiplier + bins[row]
            for row in range(block_size):
                cell = cells + 2 * indices[row]
                cell[0] += sign * pointer(weights)[start + row] if len(weights) else sign
                cell[1] += sign * pointer(values)[start + row]
        cells += _get_histogram_size(pointer(bin_counts), columns, axis_count)


@kernel
def search_histograms(
    histograms: np.ndarray,
    combinations: np.ndarray,
    conditions: ColumnConditions,
    scoring: Scoring,
    heap: SubgroupHeap,
    scratch: np.ndarray,
    stack: np.ndarray,
    part: int,
    part_count: int,
) -> None:
    """Offer every subgroup that has a condition on exactly the columns of one combination.

    `scratch` needs twice the size of the largest histogram, and `stack` needs
    `(FRAME_SIZE + 1) * (max_len + 2)` elements. Both are int64, and are overwritten.
    Of the first column's conditions, only every `part_count`-th is searched, from index `part`.
    `part_count` must be 1 for combinations of one column.
    """
    axis_count, offsets = combinations.shape[1], pointer(conditions.offsets)
    cells, bin_counts = pointer(histograms), pointer(conditions.bin_counts)
    frames = pointer(stack)
    path = frames + FRAME_SIZE * (scoring.max_len + 2)
    for combination in range(len(combinations)):
        columns = pointer(combinations) + combination * axis_count
        size = _get_histogram_size(bin_counts, columns, axis_count)
        _compute_prefix_sums(cells, pointer(scratch), size, bin_counts, columns, axis_count)
        cells += size
        frames[_CURSOR], frames[_LENGTH] = offsets[2 * columns[0]] + part, 0
        frames[_OFFSET], frames[_SIZE] = 0, size
        axis = 0
        while axis >= 0:
            frame, column = frames + FRAME_SIZE * axis, columns[axis]
            allows_interval = frame[_LENGTH] + axis_count - axis < scoring.max_len
            stop = offsets[2 * column + 1 + allows_interval]
            if axis == axis_count - 1:
                _score_last_axis(pointer(scratch), frame, stop, path, conditions, scoring, heap)
                axis -= 1
            elif frame[_CURSOR] >= stop:
                axis -= 1
            else:
                condition = pointer(conditions.records) + CONDITION_SIZE * frame[_CURSOR]
                frame[_CURSOR] += 1 if axis else part_count
                slice_size = frame[_SIZE] // bin_counts[column]
                low = pointer(scratch) + frame[_OFFSET] + condition[_LOW_BIN] * slice_size
                high = pointer(scratch) + frame[_OFFSET] + condition[_HIGH_BIN] * slice_size
                if high[slice_size - 2] - low[slice_size - 2] >= scoring.min_count:
                    axis += 1
                    child = frame + FRAME_SIZE
                    child[_CURSOR] = offsets[2 * columns[axis]]
                    child[_LENGTH] = _append_selectors(condition, path, frame[_LENGTH])
                    child[_OFFSET], child[_SIZE] = frame[_OFFSET] + frame[_SIZE], slice_size
                    difference = pointer(scratch) + child[_OFFSET]
                    for index in range(slice_size):
                        difference[index] = high[index] - low[index]


@inline_function
def _score_last_axis(
    scratch: Pointer,
    frame: Pointer,
    stop: int,
    path: Pointer,
    conditions: ColumnConditions,
    scoring: Scoring,
    heap: SubgroupHeap,
) -> None:
    cells, threshold = scratch + frame[_OFFSET], get_threshold(heap)
    for index in range(frame[_CURSOR], stop):
        condition = pointer(conditions.records) + CONDITION_SIZE * index
        low, high = cells + 2 * condition[_LOW_BIN], cells + 2 * condition[_HIGH_BIN]
        count, target_sum = high[0] - low[0], high[1] - low[1]
        size_factor = pointer(conditions.size_factors)[count >> conditions.count_shift]
        upper_bound = compute_deviation(scoring, count, target_sum) * size_factor
        if upper_bound >= threshold and count >= scoring.min_count:
            length = _append_selectors(condition, path, frame[_LENGTH])
            offer_subgroup(heap, compute_score(scoring, count, target_sum), path, length)
            threshold = get_threshold(heap)


@inline_function
def _append_selectors(condition: Pointer, path: Pointer, length: int) -> int:
    path[length], path[length + 1] = condition[_FIRST_SELECTOR], condition[_SECOND_SELECTOR]
    return length + 1 + (condition[_SECOND_SELECTOR] >= 0)


@inline_function
def _get_histogram_size(bin_counts: Pointer, columns: Pointer, axis_count: int) -> int:
    size = 2
    for axis in range(axis_count):
        size *= bin_counts[columns[axis]]
    return size


@inline_function
def _compute_prefix_sums(
    source: Pointer,
    target: Pointer,
    size: int,
    bin_counts: Pointer,
    columns: Pointer,
    axis_count: int,
) -> None:
    for index in range(size):
        target[index] = source[index]
    block_size = size
    for axis in range(axis_count):
        stride = block_size // bin_counts[columns[axis]]
        for start in range(0, size, block_size):
            for index in range(start, start + block_size - stride):
                target[index + stride] += target[index]
        block_size = stride

"""The drivers of the two exact searches, and the choice between them.

Branch and bound prunes well among categories and items. Among the nested thresholds of numeric
columns, and in late rounds of covering, it prunes little, and joint histograms are far faster.
"""

import itertools
import math
from typing import NamedTuple, Protocol

import numpy as np

from bitmine.executors.threads import run_on_threads
from bitmine.runtime import ExecutionContext
from bitmine.subgroups.kernels.branch_and_bound import (
    BitsetDatabase,
    SelectorStack,
    search_selectors,
)
from bitmine.subgroups.kernels.histograms import (
    CONDITION_SIZE,
    FRAME_SIZE,
    ROW_BLOCK_SIZE,
    ColumnConditions,
    accumulate_histograms,
    search_histograms,
)
from bitmine.subgroups.selectors import ColumnSelectors, Selectors, pack_covers
from bitmine.subgroups.target import FixedPointTarget, SubgroupCollector

_WORDS_PER_TIME_SLICE = 1 << 19
_MIN_NORM_EXPONENT = 0.1  # The reciprocal is an exponent, which must not underflow.
_BATCH_NANOSECONDS = 2e6
_MAX_SUBGROUPS_PER_CALL = 1 << 25
_MAX_CACHED_HISTOGRAM_BYTES = 1 << 26
_MAX_HISTOGRAM_CELLS, _MAX_COMBINATIONS = 1 << 21, 1 << 20
# The cost model, in nanoseconds: per row of a histogram, per subgroup that is scored from one, and
# per subgroup that is scored from bitsets, plus per row for a binary and for any other target.
_HISTOGRAM_ROW_COST, _HISTOGRAM_SUBGROUP_COST = 1.5, 5.0
_BITSET_SUBGROUP_COST, _BINARY_ROW_COST, _NUMERIC_ROW_COST = 150.0, 0.012, 0.1
# The fraction of the subgroups that branch and bound typically scores: first, and in later rounds.
_FIRST_SCORED_FRACTION, _LATER_SCORED_FRACTION = 0.03, 0.1


class SubgroupSearch(Protocol):
    name: str

    def set_target(self, target: FixedPointTarget) -> None:
        """Start with all rows and a new target."""

    def remove_rows(self, is_removed: np.ndarray) -> None:
        """Leave rows out of later searches. They must not have been removed before."""

    def collect_subgroups(self, collector: SubgroupCollector, context: ExecutionContext) -> None:
        """Offer the collector every subgroup that may be among the best."""


def choose_search(
    selectors: Selectors, target: FixedPointTarget, round_count: int, context: ExecutionContext
) -> SubgroupSearch:
    """Return the search with the lower estimated cost for `round_count` rounds of covering."""
    if isinstance(selectors, ColumnSelectors):
        max_len, row_count = target.scoring.max_len, len(target.values)
        bin_counts = _get_bin_counts(selectors)
        combination_count = count_conjunctions([1] * len(bin_counts), max_len)
        subgroup_count = count_conjunctions(np.bincount(selectors.groups).tolist(), max_len)
        max_cell_count = math.prod(sorted(bin_counts.tolist())[-max_len:])
        histogram_cost = (
            _HISTOGRAM_ROW_COST * combination_count * row_count * min(round_count, 2)
            + _HISTOGRAM_SUBGROUP_COST * subgroup_count * round_count
        )
        row_cost = _NUMERIC_ROW_COST if _get_binary_values(target) is None else _BINARY_ROW_COST
        scored_fraction = _FIRST_SCORED_FRACTION + _LATER_SCORED_FRACTION * (round_count - 1)
        bitset_cost = (
            (_BITSET_SUBGROUP_COST + row_cost * row_count) * subgroup_count * scored_fraction
        )
        if (
            histogram_cost < bitset_cost
            and combination_count <= _MAX_COMBINATIONS
            and max_cell_count <= _MAX_HISTOGRAM_CELLS
            and context.can_allocate(96 * max_cell_count * context.thread_count)
        ):
            return HistogramSearch(selectors, target, context)
    return BranchAndBoundSearch(selectors, target, context)


def count_conjunctions(group_sizes: list[int], max_len: int) -> int:
    """Return the number of ways to take one selector from each of 1 to `max_len` groups.

    The count of each length saturates at 2**62, so that the result converts to a float.
    """
    counts = [1] + [0] * max_len  # By length.
    for size in group_sizes:
        pairs = itertools.pairwise(counts)
        counts[1:] = [min(count + size * shorter, 1 << 62) for shorter, count in pairs]
    return sum(counts[1:])


def _get_binary_values(target: FixedPointTarget) -> tuple[int, int] | None:
    low, high = int(target.values.min()), int(target.values.max())
    is_binary = not len(target.weights) and ((target.values == low) | (target.values == high)).all()
    return (low, high) if is_binary else None


def _get_bin_counts(selectors: ColumnSelectors) -> np.ndarray:
    bin_counts = np.zeros(len(selectors.codes), np.int64)
    np.maximum.at(bin_counts, selectors.ranges[:, 0], selectors.ranges[:, 2] + 1)
    return bin_counts


class BranchAndBoundSearch:
    name = "branch-and-bound"

    def __init__(
        self, selectors: Selectors, target: FixedPointTarget, context: ExecutionContext
    ) -> None:
        self._bitsets, self._groups = selectors.get_bitsets(context), selectors.groups
        self._group_stops = (
            selectors.groups + 1
            if isinstance(selectors, ColumnSelectors)
            else selectors.group_stops
        )
        self._context = context
        self.set_target(target)

    def set_target(self, target: FixedPointTarget) -> None:
        self._scoring = scoring = target.scoring
        weights = target.weights if len(target.weights) else 1
        deviations = target.values * (scoring.total_weight / weights) - scoring.total_sum
        self._root_cover = self._pack_rows(np.ones(len(deviations), bool))
        norm_exponent = max(scoring.size_exponent, _MIN_NORM_EXPONENT)
        largest, binary_values = deviations.max(), _get_binary_values(target)
        norm_terms = np.empty(0)
        if binary_values is None:
            norm_terms = weights * (deviations.clip(min=0) / largest) ** (1 / norm_exponent)
        self._database = BitsetDatabase(
            self._bitsets,
            self._groups,
            self._group_stops,
            self._pack_rows(deviations > 0),
            target.weights,
            target.values,
            *binary_values or (0, 0),
            norm_terms,
            float(largest) * scoring.min_count ** (scoring.size_exponent - norm_exponent),
            norm_exponent,
        )

    def remove_rows(self, is_removed: np.ndarray) -> None:
        self._root_cover &= ~self._pack_rows(is_removed)

    def collect_subgroups(self, collector: SubgroupCollector, context: ExecutionContext) -> None:
        root = self._allocate_stack()
        root.extensions[0] = np.arange(len(self._bitsets))
        search_selectors(self._database, self._scoring, root, collector.get_heap(), -1, 0)

        def create_worker() -> _BranchAndBoundWorker:
            stack = self._allocate_stack()
            stack.extensions[0], stack.bounds[0] = root.extensions[0], root.bounds[0]
            arguments = self._database, self._scoring, stack, collector.get_heap()
            return _BranchAndBoundWorker(arguments, stack, max(1, int(root.stops[0])))

        run_on_threads([range(1, root.stops[0])], create_worker, context)

    def _pack_rows(self, is_selected: np.ndarray) -> np.ndarray:
        return pack_covers([is_selected], 1, len(is_selected), self._context)[0]

    def _allocate_stack(self) -> SelectorStack:
        max_len, (selector_count, word_count) = self._scoring.max_len, self._bitsets.shape
        covers = self._context.allocate((max_len, word_count), np.uint64)
        covers[0] = self._root_cover
        extensions = self._context.allocate((max_len, selector_count), np.int64)
        bounds = self._context.allocate((max_len, selector_count), np.float64)
        return SelectorStack(covers, extensions, bounds, *np.zeros((3, max_len), np.int64))


class _BranchAndBoundWorker:
    """A `ResumableSearch` whose tasks are ranges of the root's extensions."""

    def __init__(self, arguments: tuple, stack: SelectorStack, root_extension_count: int) -> None:
        self._arguments, self._stack = arguments, stack
        self._root_extension_count = root_extension_count
        self._depth = -1

    def load_task(self, task: range) -> None:
        self._stack.cursors[0], self._stack.stops[0], self._depth = task.start, task.stop, 0

    def run_time_slice(self) -> bool:
        self._depth = search_selectors(*self._arguments, self._depth, _WORDS_PER_TIME_SLICE)  # type: ignore[call-arg]
        return self._depth >= 0

    def request_yield(self) -> None:
        """Time slices have a fixed, short length."""

    def split_task(self) -> range | None:
        start, stop = self._stack.cursors[0], self._stack.stops[0]
        if stop - start < 2:
            return None
        self._stack.stops[0] = middle = (start + stop) // 2
        return range(middle, stop)

    def suspend_tasks(self) -> list[range]:
        # The heap is not part of a task, so a subtree that was entered is searched again.
        return [range(self._stack.cursors[0] - (self._depth > 0), self._stack.stops[0])]

    def flush_results(self) -> None:
        """The kernel writes to the collector's heap directly."""

    def get_remaining_progress(self) -> float:
        return max(0, self._stack.stops[0] - self._stack.cursors[0]) / self._root_extension_count


class _CombinationBatch(NamedTuple):
    combinations: np.ndarray  # int64 (combination_count, axis_count): ascending column indices.
    sizes: np.ndarray  # The elements of each combination's histogram.
    part_count: int  # The number of kernel calls, between which Ctrl-C is noticed.


class HistogramSearch:
    """Histograms that fit in memory are kept, and covered rows are subtracted from them."""

    name = "histogram"

    def __init__(
        self, selectors: ColumnSelectors, target: FixedPointTarget, context: ExecutionContext
    ) -> None:
        self._codes, self._context = selectors.codes, context
        self._conditions = _build_conditions(selectors, target, context)
        self._batches = _split_combinations(self._conditions, target)
        total_bytes = 8 * sum(int(batch.sizes.sum()) for batch in self._batches)
        self._keeps_histograms = (
            total_bytes <= _MAX_CACHED_HISTOGRAM_BYTES and context.can_allocate(4 * total_bytes)
        )
        self.set_target(target)

    def set_target(self, target: FixedPointTarget) -> None:
        self._target = target
        self._is_removed = np.zeros(len(target.values), bool)
        self._histograms: dict[int, np.ndarray] = {}
        # The rows that the next search adds to its histograms, with their sign.
        self._pending_rows = self._codes, target.weights, target.values, 1

    def remove_rows(self, is_removed: np.ndarray) -> None:
        self._is_removed |= is_removed
        is_subtracting = self._keeps_histograms and 2 * is_removed.sum() < (~self._is_removed).sum()
        if not is_subtracting:
            self._histograms.clear()
        rows = np.flatnonzero(is_removed if is_subtracting else ~self._is_removed)
        weights, values = self._target.weights, self._target.values
        codes = self._context.allocate((len(self._codes), len(rows)), self._codes.dtype)
        self._codes.take(rows, axis=1, out=codes, mode="clip")
        self._pending_rows = (
            codes,
            weights[rows] if len(weights) else weights,
            values[rows],
            -1 if is_subtracting else 1,
        )

    def collect_subgroups(self, collector: SubgroupCollector, context: ExecutionContext) -> None:
        scoring, bin_counts = self._target.scoring, self._conditions.bin_counts

        def search_batch(index: int) -> None:
            combinations, sizes, part_count = self._batches[index]
            if (histograms := self._histograms.get(index)) is None:
                histograms = self._context.allocate_zeros(sizes.sum(), np.int64)
                if self._keeps_histograms:
                    self._histograms[index] = histograms
            cell_indices = np.empty(ROW_BLOCK_SIZE, np.int32)
            accumulate_histograms(
                *self._pending_rows, bin_counts, combinations, histograms, cell_indices
            )
            scratch = self._context.allocate(2 * sizes.max(), np.int64)
            stack = np.empty((FRAME_SIZE + 1) * (scoring.max_len + 2), np.int64)
            arguments = histograms, combinations, self._conditions, scoring, collector.get_heap()
            for part in range(part_count):
                context.check_cancelled()
                search_histograms(*arguments, scratch, stack, part, part_count)

        context.map_tasks(search_batch, range(len(self._batches)), 1.0)


def _build_conditions(
    selectors: ColumnSelectors, target: FixedPointTarget, context: ExecutionContext
) -> ColumnConditions:
    scoring, parts = target.scoring, []
    for column, is_ordered in enumerate(selectors.is_ordered):
        ids = np.flatnonzero(selectors.ranges[:, 0] == column)
        parts.append(np.column_stack([selectors.ranges[ids, 1:], ids, np.full(len(ids), -1)]))
        threshold_count = len(ids) // 2 if is_ordered and scoring.max_len > 1 else 0
        context.reserve_memory(12 * CONDITION_SIZE * threshold_count**2)
        lower, upper = np.triu_indices(threshold_count, 1)
        parts.append(
            np.column_stack([lower + 1, upper + 1, ids[threshold_count + lower], ids[upper]])
        )
    count_shift = max(0, int(scoring.total_weight).bit_length() - 12)
    counts = np.arange((int(scoring.total_weight) >> count_shift) + 1) << count_shift
    size_factors = counts.clip(min=scoring.min_count) ** (scoring.size_exponent - 1) * (1 + 1e-9)
    offsets = np.cumsum([0, *map(len, parts)])
    return ColumnConditions(
        _get_bin_counts(selectors), offsets, np.concatenate(parts), size_factors, count_shift
    )


def _split_combinations(
    conditions: ColumnConditions, target: FixedPointTarget
) -> list[_CombinationBatch]:
    batches: list[_CombinationBatch] = []
    bin_counts, max_len = conditions.bin_counts, target.scoring.max_len
    single_counts, interval_counts = np.diff(conditions.offsets).reshape(-1, 2).T
    for axis_count in range(1, min(max_len, len(bin_counts)) + 1):
        tuples = itertools.combinations(range(len(bin_counts)), axis_count)
        combinations = np.fromiter(tuples, (np.int64, (axis_count,)))
        sizes = 2 * bin_counts[combinations].prod(axis=1)
        # Row k has each combination's number of subgroups with k intervals.
        counts = np.zeros((min(axis_count, max_len - axis_count) + 1, len(combinations)))
        counts[0] = 1
        for columns in combinations.T:
            with_interval = counts[:-1] * interval_counts[columns]
            counts *= single_counts[columns]
            counts[1:] += with_interval
        costs = _HISTOGRAM_ROW_COST * len(target.values) + _HISTOGRAM_SUBGROUP_COST * sizes
        starts = np.flatnonzero(np.diff(costs.cumsum() // _BATCH_NANOSECONDS)) + 1
        subgroup_counts = np.add.reduceat(counts.sum(axis=0), [0, *starts])
        part_counts = np.ceil(subgroup_counts / _MAX_SUBGROUPS_PER_CALL).astype(np.int64)
        max_part_count = (single_counts + interval_counts).max() if axis_count > 1 else 1
        batches += map(
            _CombinationBatch,
            np.split(combinations, starts),
            np.split(sizes, starts),
            part_counts.clip(1, max_part_count).tolist(),
        )
    return batches

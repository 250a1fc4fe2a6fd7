"""One thread's part of a search: its buffers, its time slices, and the splitting of its task."""

from typing import Any

import numpy as np

from bitmine.algorithms.charm.decoders import OutputDecoder, allocate_output
from bitmine.algorithms.charm.kernels import depth_first_search
from bitmine.algorithms.charm.kernels.conditional_databases import (
    COUNTER_PADDING,
)
from bitmine.algorithms.charm.kernels.item_ranges import search_item_range
from bitmine.algorithms.charm.kernels.records import (
    CLASS_FRAME_DTYPE,
    HAS_WORK,
    NEEDS_GROWTH,
    ROOT_DATABASE_OFFSET,
    SHOULD_FLUSH,
    STATISTICS_DTYPE,
    STATUS_DTYPE,
    WorkerBuffers,
)
from bitmine.algorithms.charm.search_input import (
    POLICIES,
    ItemRangeTask,
    SearchInput,
    SearchTask,
    SubtreeTask,
)
from bitmine.jit.indirect_calls import get_kernel_address
from bitmine.primitives.arena import (
    ARENA_HEADER_WORDS,
    get_required_words,
    initialize_arena,
    set_required_words,
)
from bitmine.runtime import ExecutionContext

_SEARCH_KERNELS: dict[str, Any] = {
    "closed": depth_first_search.search_closed,
    "hashed": depth_first_search.search_hashed,
    "frequent": depth_first_search.search_frequent,
    "maximal": depth_first_search.search_maximal,
}
_search_addresses: dict[tuple[str, np.dtype], int] = {}  # By policy and dtype of the codes.
_STATISTIC_NAMES = STATISTICS_DTYPE.names or ()
_PROGRESS_FIELDS = ["start_index", "next_index", "stop_index", "progress_fraction"]
# Projection is optional, so above this size it gets only a fraction of each thread's budget.
_SMALL_PROJECTION_WORDS = 1 << 18
_PROJECTION_BUDGET_FRACTION = 1 / 16


def merge_statistics(worker_statistics: list[dict[str, int]]) -> dict[str, int]:
    """Sum the counters of several workers, and take the maximum of their peak values."""
    return {
        name: (max if name in ("depth", "peak_tids") else sum)(
            [0, *(statistics[name] for statistics in worker_statistics)]
        )
        for name in _STATISTIC_NAMES
    }


class SearchWorker:
    """CHARM's implementation of `ResumableSearch`, which documents the methods."""

    def __init__(
        self, search_input: SearchInput, decoder: OutputDecoder, context: ExecutionContext
    ) -> None:
        self._input, self._decoder, self._context = search_input, decoder, context
        tuning, index = search_input.tuning, search_input.transaction_index
        self._search: Any = _SEARCH_KERNELS[search_input.policy_name]
        self._buffers = WorkerBuffers(
            parameters=search_input.parameters.copy(),
            status=np.zeros(1, STATUS_DTYPE),
            statistics=np.zeros(1, STATISTICS_DTYPE),
            frames=context.allocate_zeros(tuning.initial_frame_count, CLASS_FRAME_DTYPE),
            arena=initialize_arena(context.allocate(tuning.initial_arena_words, np.int64)),
            scratch=initialize_arena(context.allocate(2 * tuning.initial_arena_words, np.int64)),
            item_counters=context.allocate_zeros(len(index.supports) + COUNTER_PADDING, np.int64),
            root_database=search_input.root_database,
        )
        self._output = allocate_output(search_input, context)
        self._parameters, self._status = self._buffers.parameters[0], self._buffers.status[0]
        self._parameters["max_projection_words"] = self._get_max_projection_words()
        self._search_address = self._get_search_address() if len(index.supports) else 0
        self._slice_cycles = tuning.min_slice_cycles

    def get_statistics(self) -> dict[str, int]:
        return dict(zip(_STATISTIC_NAMES, self._buffers.statistics.item(), strict=True))

    def load_task(self, task: SearchTask) -> None:
        if isinstance(task, ItemRangeTask):
            self._status["next_rank"], self._status["stop_rank"] = task
            return
        end_offset, depth = task.arena_offset + len(task.arena_words), len(task.frames)
        set_required_words(self._buffers.arena, end_offset)
        self._grow_buffers(depth)
        self._buffers.arena[task.arena_offset : end_offset] = task.arena_words
        self._buffers.frames[:depth], self._status["depth"] = task.frames, depth
        # A `cycles_at_projection` ahead of this worker's count would postpone the projection.
        cycles = task.frames["cycles_at_projection"].tolist()
        self._status["estimated_cycles"] = max(self._status["estimated_cycles"], *cycles)

    def run_time_slice(self) -> bool:
        search_input, parameters, status = self._input, self._parameters, self._status
        self._decoder.update_thresholds(parameters)
        status["cycle_limit"] = status["estimated_cycles"] + self._slice_cycles
        self._slice_cycles = min(2 * self._slice_cycles, search_input.tuning.max_slice_cycles)
        arguments = self._buffers, self._output, search_input.transaction_index
        if self._search_address:
            traits = POLICIES[search_input.policy_name].TRAITS
            flags = search_item_range(
                *arguments, self._search_address, traits, search_input.root_prefix
            )
        else:
            flags = self._search(*arguments)
        if flags & NEEDS_GROWTH:
            self._grow_buffers(status["depth"])
        if flags & SHOULD_FLUSH:
            self.flush_results()
        return bool(flags & HAS_WORK)

    def request_yield(self) -> None:
        self._status["cycle_limit"] = 0

    def flush_results(self) -> None:
        if set_count := int(self._status["set_count"]):
            self._decoder.decode_batch(self._output, set_count, self._buffers.parameters)
            self._status["set_count"] = 0

    def get_remaining_progress(self) -> float:
        frames = self._buffers.frames[: self._status["depth"]]
        fraction = sum(
            (stop - max(start, next_index)) * extension_fraction
            for start, next_index, stop, extension_fraction in frames[_PROGRESS_FIELDS].tolist()
        )
        start, stop = self._get_item_range()
        if start < stop:
            offsets = self._input.transaction_index.occurrence_offsets
            fraction += (offsets[stop] - offsets[start]) / offsets[-1]
        return fraction

    def split_task(self) -> SearchTask | None:
        """Split the range that is nearest the root, and keep at least one item or extension."""
        (start, stop), depth = self._get_item_range(), int(self._status["depth"])
        if stop - start > (0 if depth else 1):
            offsets = self._input.transaction_index.occurrence_offsets
            middle = int(offsets.searchsorted((offsets[start] + offsets[stop]) // 2))
            middle = min(max(middle, start + (not depth)), stop - 1)
            self._status["stop_rank"] = middle
            return ItemRangeTask(middle, stop)
        frames = self._buffers.frames
        for level, frame in enumerate(frames[:depth]):
            start, stop = max(frame["next_index"], frame["start_index"]), frame["stop_index"]
            if stop - start > (level == depth - 1):
                middle = (start + stop) // 2
                task = self._copy_frames(frames[level : level + 1]).select_range(middle, stop)
                frame["stop_index"] = middle
                return task
        self._slice_cycles = self._input.tuning.min_slice_cycles  # Another worker is waiting.
        return None

    def suspend_tasks(self) -> list[SearchTask]:
        start, stop = self._get_item_range()
        tasks: list[SearchTask] = [ItemRangeTask(start, stop)] if start < stop else []
        if depth := self._status["depth"]:
            tasks.append(self._copy_frames(self._buffers.frames[:depth]))
        return tasks

    def _get_search_address(self) -> int:
        key = self._input.policy_name, self._output.codes.dtype
        if key not in _search_addresses:
            arguments = self._buffers, self._output, self._input.transaction_index
            _search_addresses[key] = get_kernel_address(self._search, *arguments)
        return _search_addresses[key]

    def _get_item_range(self) -> ItemRangeTask:
        return ItemRangeTask(int(self._status["next_rank"]), int(self._status["stop_rank"]))

    def _copy_frames(self, frames: np.ndarray) -> SubtreeTask:
        """Copy consecutive frames. They refer to nothing before the first's prefix and database."""
        offset, database_offset = int(frames["prefix_offset"][0]), int(frames["database_offset"][0])
        if database_offset != ROOT_DATABASE_OFFSET:
            offset = min(offset, database_offset)
        words = self._context.allocate(frames["end_offset"][-1] - offset, np.int64)
        words[:] = self._buffers.arena[offset:][: len(words)]
        return SubtreeTask(frames.copy(), words, offset)

    def _get_max_projection_words(self) -> float:
        context, input_words = self._context, len(self._input.root_database)
        is_small = (
            input_words + len(self._input.transaction_index.occurrences)
            <= _SMALL_PROJECTION_WORDS // 4
        )
        if is_small and not context.has_memory_limit_below(128 * _SMALL_PROJECTION_WORDS):
            return _SMALL_PROJECTION_WORDS  # This avoids querying the system's memory.
        return _PROJECTION_BUDGET_FRACTION * context.max_memory / 8 / context.thread_count

    def _grow_buffers(self, depth: int) -> None:
        """Provide more than `depth` frames, and the words that the arenas require."""
        frames, arena = self._buffers.frames, self._buffers.arena
        if depth >= len(frames):
            larger = self._context.allocate_zeros(2 * depth, CLASS_FRAME_DTYPE)
            larger[: len(frames)] = frames
            self._buffers = self._buffers._replace(frames=larger)
        arena_words = get_required_words(arena)
        scratch_words = get_required_words(self._buffers.scratch)
        if scratch_words > len(self._buffers.scratch):
            self._buffers = self._buffers._replace(scratch=arena)  # Free the old one first.
            self._buffers = self._buffers._replace(scratch=self._allocate_arena(scratch_words))
            # A database is about to be built. Without space for it, its rows would be merged twice.
            arena_words += scratch_words // 2 * self._can_overallocate(scratch_words)
        if arena_words > len(arena):
            larger, used_count = self._allocate_arena(arena_words), self._status["depth"]
            used = slice(
                ARENA_HEADER_WORDS, frames["end_offset"][used_count - 1] if used_count else 0
            )
            larger[used] = arena[used]
            self._buffers = self._buffers._replace(arena=larger)

    def _can_overallocate(self, word_count: int) -> bool:
        return self._input.tuning.overallocates and self._context.can_allocate(64 * word_count)

    def _allocate_arena(self, word_count: int) -> np.ndarray:
        if self._can_overallocate(word_count):
            word_count *= 2
        elif self._input.tuning.overallocates:
            word_count += word_count // 8
        return initialize_arena(self._context.allocate(word_count, np.int64))

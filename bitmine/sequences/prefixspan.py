"""The PrefixSpan search: its query, its `ResumableSearch` worker and its collector."""

import math
import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from bitmine.executors.threads import run_on_threads
from bitmine.itemsets.flat import FlatSets, concat_sets, get_code_dtype, take_sets
from bitmine.jit import VECTOR_BITS, VECTOR_WORDS
from bitmine.primitives.hash_table import EMPTY_SLOT, HASH_MULTIPLIER, get_slot_count
from bitmine.primitives.sorting import allocate_bitmap_set, argsort_integers
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, split_groups_into_chunks
from bitmine.sequences.array import compute_pattern_order
from bitmine.sequences.database import MaxGap, SequenceDatabase
from bitmine.sequences.kernels import state as layout
from bitmine.sequences.kernels.closure import mark_absorbed_patterns
from bitmine.sequences.kernels.extensions import MASK_BITS
from bitmine.sequences.kernels.search import search_patterns
from bitmine.sequences.kernels.state import PADDING, SearchBuffers, SequenceIndex

SLICE_COST = 1 << 20
OUTPUT_ROW_COUNT = 1 << 13
_ROW_BYTES = 48  # The offset and the two counts of a pattern, twice.


class PatternQuery(NamedTuple):
    """Validated arguments. `min_confidence` is None unless the results are for rules."""

    min_count: int
    min_len: int
    max_len: int
    max_gap: MaxGap | None
    is_closed: bool = False
    top_k: int | None = None
    min_confidence: float | None = None

    @property
    def filters_closed(self) -> bool:
        """Whether the search returns frequent patterns, from which the closed ones are selected."""
        return self.is_closed and self.max_gap is not None


class PatternBatch(NamedTuple):
    """Patterns as codes, with their counts and the counts without their last events (or 0)."""

    patterns: FlatSets
    counts: np.ndarray
    prefix_counts: np.ndarray

    def take_rows(self, rows: np.ndarray, context: ExecutionContext) -> "PatternBatch":
        counts = (
            values.take(rows, None, allocate_array(len(rows), np.int64, context), "clip")
            for values in self[1:]
        )
        return PatternBatch(take_sets(self.patterns, rows, context), *counts)


class PatternTask(NamedTuple):
    """The subtrees of the children of `path` whose codes are in `first_code:stop_code`."""

    path: tuple[int, ...]  # A pattern's codes, after a 0 for the empty pattern.
    first_code: int
    stop_code: int


class PatternCollector:
    """Stores the batches of all workers. With `top_k`, it keeps the best and publishes a bound."""

    def __init__(
        self, query: PatternQuery, code_dtype: np.dtype, context: ExecutionContext
    ) -> None:
        self.top_k_bound = np.empty(0, np.int64)  # As `search_patterns` takes it.
        self._query, self._context, self._lock = query, context, threading.Lock()
        empty = FlatSets(np.zeros(1, np.int64), np.empty(0, code_dtype))
        self._batches = [PatternBatch(empty, np.empty(0, np.int64), np.empty(0, np.int64))]
        self._row_count = self._reserved_bytes = 0

    def add_batch(self, batch: PatternBatch) -> None:
        query, context, row_count = self._query, self._context, len(batch.counts)
        byte_count = _ROW_BYTES * row_count + 2 * batch.patterns.codes.nbytes  # With a merged copy.
        context.reserve_memory(byte_count)
        if query.min_confidence is not None:
            context.add_results(int(np.count_nonzero(batch.prefix_counts)))
        elif not (query.top_k or query.filters_closed):
            context.add_results(row_count)
        with self._lock:
            self._batches.append(batch)
            self._row_count += row_count
            self._reserved_bytes += byte_count
            if query.top_k and not query.filters_closed:
                context.check_result_count(min(self._row_count, query.top_k))
            if query.top_k and self._row_count >= query.top_k * (1 + (len(self.top_k_bound) > 0)):
                (offsets, codes), counts, _ = self.sort_batches()
                self.top_k_bound = np.append(counts[-1], codes[offsets[-2] :])

    def sort_batches(self) -> PatternBatch:
        """Merge the batches into one, in result order and at most `top_k` long, and return it."""
        patterns, *counts = zip(*self._batches, strict=True)
        merged = PatternBatch(concat_sets(patterns), *map(np.concatenate, counts))
        del patterns, counts, self._batches[:]
        self._context.release_memory(self._reserved_bytes // 2)
        order = compute_pattern_order(merged.patterns, merged.counts, self._context)
        best = merged.take_rows(order[: self._query.top_k], self._context)
        self._context.release_memory(self._reserved_bytes // 2)
        self._batches, self._row_count, self._reserved_bytes = [best], len(best.counts), 0
        return best


class PrefixSpanWorker:
    """The `ResumableSearch` of sequential patterns. Its tasks are `PatternTask`s."""

    def __init__(
        self,
        database: SequenceDatabase,
        index: SequenceIndex,
        query: PatternQuery,
        collector: PatternCollector,
        context: ExecutionContext,
    ) -> None:
        self._index, self._collector, self._context = index, collector, context
        self._code_dtype = get_code_dtype(2 * len(database.labels))
        code_count, sequence_count = (
            max(2 * len(database.labels), MASK_BITS),
            database.sequence_count,
        )
        row_count = min(OUTPUT_ROW_COUNT, max(64, query.top_k or OUTPUT_ROW_COUNT))
        self._buffers = SearchBuffers(
            visits=context.allocate(len(index.root), np.int64),
            stamps=context.allocate_zeros(code_count, np.int64),
            counters=context.allocate(3 * code_count, np.int32),
            frequent_set=allocate_bitmap_set(code_count),
            frames=context.allocate_zeros(query.max_len + 2, layout.FRAME),
            path=context.allocate(query.max_len + 1 + PADDING, np.int32),
            arena=context.allocate(layout.CHILD_SIZE + sequence_count, np.int32),
            output_rows=context.allocate((row_count, 3), np.int64),
            output_codes=context.allocate(8 * row_count + 2 * query.max_len + PADDING, np.int32),
        )
        self._states = np.zeros(1, layout.STATE)
        state, arena, frame = self._states[0], self._buffers.arena, self._buffers.frames[0]
        for name in ("min_count", "min_len", "max_len"):
            state[name] = getattr(query, name)
        state["min_confidence"], state["stamp"] = query.min_confidence or 0.0, 1
        state["has_gap"] = has_gap = query.max_gap is not None
        state["is_closed"] = query.is_closed and not has_gap
        state["uses_first_match"] = database.max_event_size <= 1 and not has_gap
        self.state = state
        # The only child of frame 0 is the empty pattern, which occurs at the dummy events.
        arena[: layout.CHILD_SIZE] = 0, sequence_count, layout.CHILD_SIZE, len(arena)
        arena[layout.CHILD_SIZE :] = np.flatnonzero(index.root[: len(index.root) // 2] < 0)
        frame["database"], frame["database_size"] = layout.ROOT_DATABASE, len(index.root) // 2
        frame["child_count"], frame["stop_child"], frame["arena_top"] = 1, 1, len(arena)
        self._visit_next_child()

    def load_task(self, task: PatternTask) -> None:
        """Rebuild the frames of the task's path. The frame of the empty pattern is never lost."""
        self.state["depth"] = 1
        for depth, code in enumerate(task.path[1:], 1):
            self._context.check_cancelled()
            self._select_children(depth, code, code + 1)
            self._visit_next_child()
            if self.state["depth"] <= depth:  # A raised top-k bound has pruned the path.
                return
        self._select_children(len(task.path), task.first_code, task.stop_code)

    def run_time_slice(self) -> bool:
        self._run_kernel(SLICE_COST)
        self.flush_results()
        return bool(self.state["depth"] >= 0)

    def request_yield(self) -> None:
        self.state["cost_limit"] = 0

    def split_task(self) -> PatternTask | None:
        """Give away the second half of the remaining children of the shallowest frame."""
        frames = self._buffers.frames[: self.state["depth"] + 1]
        remaining_counts = frames["stop_child"] - frames["next_child"]
        if remaining_counts.sum() < 2:
            return None
        depth = int(np.flatnonzero(remaining_counts)[0])
        stop = int(frames["stop_child"][depth])
        frames["stop_child"][depth] = start = stop - (int(remaining_counts[depth]) + 1) // 2
        return self._create_task(depth, start, stop)

    def suspend_tasks(self) -> list[PatternTask]:
        ranges = self._buffers.frames[: self.state["depth"] + 1][["next_child", "stop_child"]]
        return [
            self._create_task(depth, start, stop)
            for depth, (start, stop) in enumerate(ranges.tolist())
            if start < stop
        ]

    def flush_results(self) -> None:
        if row_count := self.state["output_count"]:
            ends, counts, prefix_counts = self._buffers.output_rows[:row_count].T
            codes = self._buffers.output_codes[: ends[-1]].astype(self._code_dtype)
            self.state["output_count"] = 0
            patterns = FlatSets(np.append(0, ends), codes)
            self._collector.add_batch(PatternBatch(patterns, counts.copy(), prefix_counts.copy()))

    def get_remaining_progress(self) -> float:
        frame = self._buffers.frames[1]
        return float((frame["stop_child"] - frame["next_child"]) / max(1, frame["child_count"]))

    def _get_child_codes(self, depth: int) -> np.ndarray:
        frame = self._buffers.frames[depth]
        return self._buffers.arena[frame["children"] :: layout.CHILD_SIZE][: frame["child_count"]]

    def _create_task(self, depth: int, start: int, stop: int) -> PatternTask:
        path, codes = self._buffers.path[:depth].tolist(), self._get_child_codes(depth)
        return PatternTask(tuple(path), int(codes[start]), int(codes[stop - 1]) + 1)

    def _select_children(self, depth: int, first_code: int, stop_code: int) -> None:
        frame, codes = self._buffers.frames[depth], self._get_child_codes(depth)
        frame["next_child"], frame["stop_child"] = codes.searchsorted([first_code, stop_code])

    def _visit_next_child(self) -> None:
        """Push the frame of one child, whose own pattern belongs to another task."""
        self._run_kernel(0)
        self.state["output_count"] = 0
        frame = self._buffers.frames[self.state["depth"]]
        frame["stop_child"] = frame["next_child"]

    def _run_kernel(self, cost_limit: int) -> None:
        state, top_k_bound = self.state, self._collector.top_k_bound
        if len(top_k_bound):
            state["min_count"] = top_k_bound[0]
        state["cost"], state["cost_limit"] = 0, cost_limit
        search_patterns(self._index, self._buffers, self._states, top_k_bound)
        while (required_size := int(state["required_arena_size"])) > len(self._buffers.arena):
            used_size = self._buffers.frames[state["depth"]]["arena_top"]
            arena = self._context.allocate(required_size * 3 // 2, np.int32)
            arena[:used_size] = self._buffers.arena[:used_size]
            self._buffers = self._buffers._replace(arena=arena)
            search_patterns(self._index, self._buffers, self._states, top_k_bound)


class PatternMiner:
    """Runs queries on one database. `visited_count` is the number of patterns visited so far."""

    def __init__(self, database: SequenceDatabase, context: ExecutionContext) -> None:
        self.visited_count = 0
        self._database, self._context = database, context
        self._lengths = np.diff(database.events.offsets[database.offsets])
        self._item_counts = np.bincount(database.events.codes)  # Repeats in a sequence count too.

    def mine_patterns(self, query: PatternQuery) -> PatternBatch:
        """Return the query's patterns in result order."""
        query = query._replace(max_len=min(query.max_len, int(self._lengths.max(initial=1))))
        if query.min_count == 1 and len(self._lengths):
            longest = int(self._lengths.argmax())
            _check_subsequence_count(self._database, longest, query, self._context)
        if not query.filters_closed:
            return self._search_in_rounds(query)
        # A gap limit invalidates BIDE, so closed patterns are selected from the frequent ones.
        candidate_count = query.top_k and 2 * query.top_k
        while True:
            batch = self._search_in_rounds(
                query._replace(max_len=query.max_len + 1, top_k=candidate_count)
            )
            lengths, is_complete = (
                batch.patterns.get_lengths(),
                len(batch.counts) != candidate_count,
            )
            is_result = _find_closed(batch, self._context) & (lengths <= query.max_len)
            if not is_complete:  # Extensions of the last patterns may have been discarded.
                is_result &= (batch.counts > batch.counts[-1]) | (lengths + 1 < lengths[-1])
            rows = np.flatnonzero(is_result)[: query.top_k]
            self._context.check_result_count(len(rows))
            if is_complete or len(rows) == query.top_k:
                return batch.take_rows(rows, self._context)
            candidate_count = 4 * len(batch.counts)

    def _search_in_rounds(self, query: PatternQuery) -> PatternBatch:
        """With `top_k`, halve the threshold, so that no search starts far below the final one."""
        min_count = 0
        if query.top_k and len(self._item_counts):  # The pairs of r items are r ** 2 patterns.
            item_count = np.sort(self._item_counts)[-math.isqrt(query.top_k) :][0]
            min_count = min(int(item_count), self._database.sequence_count)
        while True:
            min_count = max(query.min_count, min_count // 2)
            batch = self._search(query._replace(min_count=min_count))
            if min_count == query.min_count or len(batch.counts) == query.top_k:
                return batch

    def _search(self, query: PatternQuery) -> PatternBatch:
        database, context = self._database, self._context
        context.progress_fraction = 0.0
        collector = PatternCollector(query, get_code_dtype(2 * len(database.labels)), context)
        workers = run_on_threads(
            [PatternTask((0,), 0, 2 * len(database.labels))],
            partial(
                PrefixSpanWorker, database, self._build_index(query), query, collector, context
            ),
            context,
        )
        self.visited_count += sum(int(worker.state["visited_count"]) for worker in workers)
        del workers
        return collector.sort_batches()

    def _build_index(self, query: PatternQuery) -> SequenceIndex:
        """Index the items that may be frequent."""
        database, context = self._database, self._context
        is_indexed, sequence_count = self._item_counts >= query.min_count, database.sequence_count
        size = int(self._item_counts[is_indexed].sum()) + sequence_count + 2 * PADDING
        event_count = database.events.set_count + sequence_count
        order, signature_count = np.arange(sequence_count), 0
        if query.is_closed and not query.filters_closed:  # Short sequences end a check soonest.
            order = argsort_integers(self._lengths.clip(max=2**16 - 1))
            signature_count = sequence_count
        event_arrays = context.allocate((3, event_count + 1), np.int32)
        index = SequenceIndex(
            context.allocate_zeros(2 * size, np.int32),
            event_arrays[0],
            event_arrays[1],
            event_arrays[2],
            np.where(is_indexed, is_indexed.cumsum() % VECTOR_BITS, -1),
            context.allocate_zeros((signature_count, 2, VECTOR_WORDS), np.int64),
        )
        gap_limit = database.get_gap_limit(query.max_gap)
        layout.build_index(database.offsets, (*database.events,), order, *gap_limit, index)
        return index


def _check_subsequence_count(
    database: SequenceDatabase, sequence: int, query: PatternQuery, context: ExecutionContext
) -> None:
    """Refuse at once if the subsequences of one sequence, each a result, exceed the limits."""
    if query.is_closed or query.top_k or query.min_confidence or query.min_len > query.max_len:
        return
    start, stop = database.offsets[sequence : sequence + 2]
    bounds = database.events.get_bounds(slice(start, stop))
    if query.max_gap is None:
        item_count = len(np.unique(database.events.codes[bounds[0] : bounds[-1]]))
        length = min(max(query.min_len, min(item_count // 2, 64)), query.max_len)
        pattern_count = math.comb(item_count, length)
        if query.min_confidence is None:
            context.check_result_count(pattern_count)
    elif query.max_gap.is_duration or not np.diff(bounds).all():
        return
    else:
        pattern_count = 0
    prefix_codes = (query.min_len + query.max_len) * (query.max_len - query.min_len + 1) // 2
    byte_count = _ROW_BYTES * pattern_count + 4 * prefix_codes
    context.reserve_memory(byte_count)
    context.release_memory(byte_count)


def _find_closed(batch: PatternBatch, context: ExecutionContext) -> np.ndarray:
    """Return which patterns have no one-item extension in `batch` with as high a count."""
    table = context.allocate((get_slot_count(len(batch.counts)), 2), np.int64)
    table.fill(EMPTY_SLOT)
    powers = np.full(batch.patterns.get_lengths().max(initial=0), HASH_MULTIPLIER).cumprod()
    is_closed = np.ones(len(batch.counts), bool)
    arrays = (*batch.patterns,), batch.counts, powers, table, is_closed
    for is_lookup in (False, True):
        for rows in split_groups_into_chunks(batch.patterns.offsets):
            context.check_cancelled()
            mark_absorbed_patterns(*arrays, rows.start, rows.stop, is_lookup)
    return is_closed

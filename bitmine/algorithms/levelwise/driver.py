"""The loop over levels. Each batch of a level is generated, counted, pruned and reported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bitmine.algorithms.levelwise.backends import CountingBackend
from bitmine.algorithms.levelwise.candidates import (
    NO_BUCKETS,
    CandidateGenerator,
    CountedBatch,
    HashFilter,
    PairCounter,
    SiblingJoin,
)
from bitmine.algorithms.levelwise.kernels.candidates import prune_candidates
from bitmine.algorithms.levelwise.kernels.records import TIME_SLICE_COST, Level, LevelItemsets
from bitmine.algorithms.levelwise.levels import (
    allocate_itemsets,
    build_level,
    create_itemsets,
    slice_itemsets,
    take_itemsets,
)
from bitmine.algorithms.levelwise.output import ItemsetReporter
from bitmine.algorithms.levelwise.ranked_database import (
    IndexRange,
    RankedDatabase,
    create_ranked_databases,
    partition_by_cost,
)
from bitmine.algorithms.problem import Collector, Problem
from bitmine.runtime import ExecutionContext

_MAX_TASK_COUNT = 1024
_TASK_COST = 30_000_000  # Nanoseconds. Progress is reported after each task.
_MIN_BATCH_SIZE = 64
# An item at exactly the threshold is in no longer generator. The papers extend it all the same, and
# so does this search, for equal statistics, except under `top_k` or with more items than this.
_MAX_ITEMS_FOR_ALL_PAIRS = 10_000


@dataclass
class LevelTaskResult:
    """The statistics of a range of a level's candidates, and its batches of extensible itemsets."""

    filtered_count: int = 0
    candidate_count: int = 0
    kept_count: int = 0
    batches: list[LevelItemsets] = field(default_factory=list)


class LevelwiseSearch:
    """A-Close, or Apriori for frequent itemsets, on the back ends that `create_backend` returns."""

    def __init__(
        self,
        problem: Problem,
        collector: Collector,
        context: ExecutionContext,
        create_backend: Callable[[RankedDatabase], CountingBackend],
        closures: bool,
        keeps_item_order: bool = False,
    ) -> None:
        self._problem, self._collector, self._context = problem, collector, context
        self._only_generators = problem.family != "frequent"
        self.database, include_database = create_ranked_databases(
            problem, context, keeps_item_order
        )
        self._backend = create_backend(self.database)
        self._include_backend = create_backend(include_database) if include_database else None
        has_closures = problem.family == "closed" or (closures and self._only_generators)
        self._mask_words = self._backend.mask_words if has_closures else 0
        self._reporter = ItemsetReporter(
            problem, collector, self.database, self._backend if has_closures else None
        )

    def run_levels(self, hash_filter: HashFilter | None = None) -> dict[str, Any]:
        """Search until a level has no candidates, and return the statistics."""
        level_stats: list[dict[str, int]] = []
        results, bucket_count, previous_level_size = self._process_single_items(), 0, 1
        while results:
            level_stats.append(
                {
                    "length": len(level_stats) + 1,
                    "buckets": bucket_count,
                    "filtered": sum(result.filtered_count for result in results),
                    "candidates": sum(result.candidate_count for result in results),
                    "kept": sum(result.kept_count for result in results),
                }
            )
            batches, results = [batch for result in results for batch in result.batches], []
            if batches:
                level, join_offsets = build_level(batches, previous_level_size, self._context)
                results, bucket_count = self._process_next_level(level, join_offsets, hash_filter)
                previous_level_size = len(level.itemsets.sets)
                del level, join_offsets  # They are freed before the next level is allocated.
        peak_bytes = self._context.peak_bytes
        return {"backend": self._backend.name, "levels": level_stats, "peak_bytes": peak_bytes}

    def _process_single_items(self) -> list[LevelTaskResult]:
        """Report the first level. Every item is a generator, even one in every transaction."""
        self._reporter.report_included_itemset()
        database = self.database
        if not database.item_count:
            return []
        ranks = np.arange(database.item_count)
        counts = database.source.support_counts[database.positions]
        items = create_itemsets(ranks[:, None], counts, self._mask_words, self._context)

        def process_task(rows: IndexRange) -> LevelTaskResult:
            result = LevelTaskResult(candidate_count=rows[1] - rows[0])
            self._report_batch(slice_itemsets(items, slice(*rows)), result)
            return result

        # A batch reports at most `top_k` generators with their closures, so one batch is fastest.
        is_limited = self._problem.top_k and self._problem.family == "generators"
        tasks = [(0, len(ranks))] if is_limited else self._split_level(ranks + 1, step_cost=2000.0)
        return self._context.map_tasks(process_task, tasks)

    def _process_next_level(
        self, level: Level, join_offsets: np.ndarray, hash_filter: HashFilter | None
    ) -> tuple[list[LevelTaskResult], int]:
        """Process the extensions of `level`. Also return the size of their hash table, or 0."""
        backend, length = self._backend, level.itemsets.sets.shape[1] + 1
        if not (join_count := int(join_offsets[-1])):
            return [], 0
        if hash_filter and length == 2 and hash_filter.should_count_pairs(join_count, backend):
            row_visits = self.database.occurrence_counts[level.itemsets.sets[:, 0]].cumsum()
            pair_counter = PairCounter(level, join_offsets, self.database)
            results = self._run_tasks(level, pair_counter, self._split_level(row_visits, 20.0))
            pair_count = sum(result.candidate_count for result in results)
            hash_filter.record_frequent_bucket_count(pair_count)
            return results, join_count
        buckets, min_count = NO_BUCKETS, self._collector.min_count
        if hash_filter:
            buckets = hash_filter.find_frequent_buckets(level, join_count, min_count, backend)
        tasks = self._split_level(join_offsets[1:], backend.count_cost + 10.0 * length)
        join = SiblingJoin(level, join_offsets, buckets, backend)
        return self._run_tasks(level, join, tasks), len(buckets.values)

    def _split_level(self, cumulative_steps: np.ndarray, step_cost: float) -> list[IndexRange]:
        """Return enough tasks for the threads and the progress bar, but no very short ones."""
        step_count, thread_count = int(cumulative_steps[-1]), self._context.thread_count
        batch_count = step_count // self._backend.batch_size
        task_count = min(
            batch_count,
            max(batch_count // 8, int(step_count * step_cost / _TASK_COST)),
            _MAX_TASK_COUNT,
        )
        if thread_count > 1:
            max_task_count = int(4 * step_count * step_cost) // TIME_SLICE_COST
            parallel_task_count = min(max_task_count, self._backend.tasks_per_thread * thread_count)
            task_count = max(task_count, parallel_task_count)
        return partition_by_cost(cumulative_steps, task_count)

    def _run_tasks(
        self, level: Level, generator: CandidateGenerator, tasks: list[IndexRange]
    ) -> list[LevelTaskResult]:
        length = level.itemsets.sets.shape[1] + 1
        max_batch_size = min(self._backend.batch_size, len(level.itemsets.sets) ** 2)

        def process_task(parents: IndexRange) -> LevelTaskResult:
            result, (start, stop) = LevelTaskResult(), parents
            while start < stop:
                batch_size = self._limit_batch_size(max_batch_size, length)
                min_count = self._collector.min_count
                batch = generator.generate_batch((start, stop), min_count, batch_size)
                result.filtered_count += batch.filtered_count
                result.candidate_count += len(batch.counts)
                if self._reporter.is_last_frequent_level(length):
                    result.kept_count += self._reporter.report_candidates(*batch[:2])
                elif (itemsets := self._prune_batch(level, start, batch)) is not None:
                    self._report_batch(itemsets, result)
                start += len(batch.candidates.prefixes)
                self._context.check_cancelled()
            return result

        # The number of levels is unknown, so each after the pairs counts as a quarter of the rest.
        fraction = 1.0 if length == self._problem.max_len else 0.25 * (length > 2)
        fraction *= 1 - self._context.progress_fraction
        return self._context.map_tasks(process_task, tasks, fraction)

    def _limit_batch_size(self, batch_size: int, length: int) -> int:
        """Halve `batch_size` until all threads' batches, with temporaries, fit the free memory."""
        candidate_bytes = (24 * length + 16 * self._mask_words + 96) * self._context.thread_count
        while batch_size > _MIN_BATCH_SIZE and not self._context.can_allocate(
            batch_size * candidate_bytes
        ):
            batch_size //= 2
        return batch_size

    def _prune_batch(self, level: Level, start: int, batch: CountedBatch) -> LevelItemsets | None:
        """Return the batch's frequent itemsets or frequent generators, if it has any."""
        (candidates, counts, _), min_count = batch, self._collector.min_count
        if self._include_backend is not None and len(counts):
            counts[self._include_backend.count_candidates(candidates) < min_count] = 0
        if not (frequent_count := int(np.count_nonzero(counts >= min_count))):
            return None
        length = candidates.prefixes.shape[1] + 1
        itemsets = allocate_itemsets(frequent_count, length, self._mask_words, self._context)
        kept_count = prune_candidates(
            level, start, candidates, counts, min_count, self._only_generators, itemsets
        )
        return slice_itemsets(itemsets, slice(kept_count)) if kept_count else None

    def _report_batch(self, itemsets: LevelItemsets, result: LevelTaskResult) -> None:
        """Report `itemsets`, and add those that can have a result as a superset to `result`."""
        counts, length = itemsets.counts, itemsets.sets.shape[1]
        result.kept_count += len(counts)
        is_extensible = self._reporter.report_batch(itemsets) <= self._problem.max_len
        min_count = self._collector.min_count
        if self._only_generators:
            # A longer generator has a lower count, and has no item that is in every transaction.
            has_many_items = self.database.item_count > _MAX_ITEMS_FOR_ALL_PAIRS
            min_count += length > 1 or has_many_items or self._problem.top_k > 0
            is_extensible = is_extensible & (counts < self.database.source.total_weight)
        if len(indices := (is_extensible & (counts >= min_count)).nonzero()[0]):
            result.batches.append(take_itemsets(itemsets, indices, self._context))

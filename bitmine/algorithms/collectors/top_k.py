"""The collector for `top_k`, which raises the search's threshold as itemsets arrive."""

import threading

import numpy as np

from bitmine.algorithms.collectors.buffered import NO_LENGTH_LIMIT, MiningResult
from bitmine.itemsets.flat import FlatSets, concat_sets, take_sets
from bitmine.itemsets.ordering import compute_result_order
from bitmine.runtime import ExecutionContext

_MAX_SURPLUS_SETS = 1 << 13


class TopKCollector:
    """Stores the first `k` itemsets of the result order."""

    def __init__(self, k: int, min_count: int, context: ExecutionContext) -> None:
        self.min_count = min_count
        self.max_len_at_min_count = NO_LENGTH_LIMIT
        self._k, self._context = k, context
        self._batches: list[MiningResult] = []
        self._stored_count = 0
        self._next_update_count = k
        self._lock = threading.Lock()

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        indices = (counts >= self.min_count).nonzero()[0]
        if not len(indices):
            return
        if len(indices) == len(counts) and closures is None:
            sets = FlatSets(sets.offsets.copy(), sets.codes.copy())
            batch = MiningResult(sets, counts.copy(), None)
        else:
            batch = _take_results(MiningResult(sets, counts, closures), indices)
        with self._lock:
            self._context.add_results(max(0, min(len(indices), self._k - self._stored_count)))
            self._store_batch(batch)
            if self._stored_count >= self._next_update_count:
                self._raise_threshold()

    def build_result(self) -> MiningResult:
        """Return the itemsets in result order."""
        if not self._batches:
            return MiningResult(concat_sets([]), np.empty(0, np.int64), None)
        self._sort_and_truncate()
        return self._batches[0]

    def _store_batch(self, batch: MiningResult) -> None:
        self._context.reserve_memory(_get_reserved_bytes(batch))
        self._batches.append(batch)
        self._stored_count += len(batch.counts)

    def _raise_threshold(self) -> None:
        """Select the k-th count. Sort only if many itemsets tie with it or are below it."""
        counts = np.concatenate([batch.counts for batch in self._batches])
        kth_count = int(np.partition(counts, -self._k)[-self._k])
        if kth_count > self.min_count:
            self.max_len_at_min_count = NO_LENGTH_LIMIT
            self.min_count = kth_count
        has_many_ties = np.count_nonzero(counts >= kth_count) > 2 * self._k
        if has_many_ties or len(counts) > _MAX_SURPLUS_SETS + 2 * self._k:
            self._sort_and_truncate()
        self._next_update_count = self._stored_count + 1 + self._k // 4

    def _sort_and_truncate(self) -> None:
        sets, counts, closures = zip(*self._batches, strict=True)
        stored = MiningResult(
            concat_sets(sets), np.concatenate(counts), closures[0] and concat_sets(closures)
        )
        context = self._context.create_child_context(thread_count=1)
        stored = _take_results(stored, np.flatnonzero(stored.counts >= self.min_count), context)
        order = compute_result_order(stored.sets, stored.counts, context)
        top = _take_results(stored, order[: self._k], context)
        self._context.release_memory(sum(map(_get_reserved_bytes, self._batches)))
        self._batches, self._stored_count = [], 0
        self._store_batch(top)
        if self._stored_count == self._k:
            # Readers load `min_count` first, so they never pair it with an older length.
            self.max_len_at_min_count = int(top.sets.offsets[-1] - top.sets.offsets[-2])
            self.min_count = int(top.counts[-1])


def _take_results(
    result: MiningResult, indices: np.ndarray, context: ExecutionContext | None = None
) -> MiningResult:
    closures = result.closures and take_sets(result.closures, indices, context)
    return MiningResult(take_sets(result.sets, indices, context), result.counts[indices], closures)


def _get_reserved_bytes(batch: MiningResult) -> int:
    """Return twice the size of `batch`, because sorting also needs the batches' concatenation."""
    return 2 * sum(array.nbytes for array in (batch.counts, *batch.sets, *(batch.closures or ())))

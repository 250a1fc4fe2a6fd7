"""The base class of collectors that rank itemsets by a score other than their support."""

import threading

import numpy as np

from bitmine.algorithms.collectors.buffered import NO_LENGTH_LIMIT
from bitmine.itemsets.flat import FlatSets, concat_sets, take_sets
from bitmine.itemsets.ordering import compute_result_order
from bitmine.runtime import ExecutionContext

type ScoredBatch = tuple[FlatSets, np.ndarray]

_BYTES_PER_SORT_KEY = 32


class ScoredCollector:
    """Stores itemsets with one record each: all of them, or the `top_k` of the highest score.

    `record_dtype` has at least the fields `score` and `count`. A subclass defines `add`, which
    calls `store_sets`, and may skip the itemsets that cannot reach `min_score`.
    """

    max_len_at_min_count = NO_LENGTH_LIMIT

    def __init__(
        self, top_k: int | None, min_count: int, record_dtype: np.dtype, context: ExecutionContext
    ) -> None:
        self.min_count = min_count
        self.min_score = -np.inf  # The k-th highest score, once there are `top_k` itemsets.
        self._top_k, self._record_dtype, self._context = top_k, record_dtype, context
        self._batches: list[ScoredBatch] = []
        self._stored_count = 0
        self._next_sort_count = top_k or np.inf
        self._lock = threading.Lock()

    def store_sets(self, sets: FlatSets, indices: np.ndarray, records: np.ndarray) -> None:
        """Copy the itemsets at `indices`, each with its element of `records`."""
        is_kept = records["score"] >= self.min_score
        if not is_kept.any():
            return
        context = self._context.create_child_context(thread_count=1)
        batch = take_sets(sets, indices[is_kept], context), records[is_kept]
        with self._lock:
            if self._top_k is None:
                self._context.add_results(len(batch[1]))
            self._append_batch(batch)
            self._context.check_result_count(min(self._stored_count, self._top_k or 0))
            if self._stored_count >= self._next_sort_count:
                self._sort_and_truncate(context)

    def build_result(self) -> ScoredBatch:
        """Return the itemsets by descending score, with ties in result order, and their records.

        The caller takes over the arrays, and with them their charge to the memory budget.
        """
        if not self._batches:
            return concat_sets([]), np.empty(0, self._record_dtype)
        self._sort_and_truncate(self._context)
        batch = self._batches.pop()
        self._context.release_memory(_get_reserved_bytes(batch))
        return batch

    def _append_batch(self, batch: ScoredBatch) -> None:
        self._context.reserve_memory(_get_reserved_bytes(batch))
        self._batches.append(batch)
        self._stored_count += len(batch[1])

    def _sort_and_truncate(self, context: ExecutionContext) -> None:
        set_parts, record_parts = zip(*self._batches, strict=True)
        sets, records = concat_sets(set_parts), np.concatenate(record_parts)
        order = compute_result_order(sets, records["count"], context)
        order = order[np.argsort(-records["score"][order], kind="stable")][: self._top_k]
        self._context.release_memory(sum(map(_get_reserved_bytes, self._batches)))
        self._batches, self._stored_count = [], 0
        self._append_batch((take_sets(sets, order, context), records[order]))
        if len(order) == self._top_k:
            self.min_score = float(records["score"][order[-1]])
            self._next_sort_count = len(order) + 1 + len(order) // 4


def _get_reserved_bytes(batch: ScoredBatch) -> int:
    """Return the size of `batch`, of its copy in the concatenation, and of its sort keys."""
    sets, records = batch
    byte_count = sum(array.nbytes for array in (*sets, records))
    return 2 * byte_count + _BYTES_PER_SORT_KEY * len(records)

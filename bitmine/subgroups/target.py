"""The target in fixed point, and the collector of the subgroups that score best on it."""

import math
import threading
from typing import NamedTuple

import numpy as np

from bitmine.runtime import ExecutionContext
from bitmine.subgroups.kernels.scoring import (
    LENGTH,
    NEGATED_SCORE,
    SELECTORS,
    Scoring,
    SubgroupHeap,
)

# Qualities below this fraction of the mean absolute deviation are rounding errors of zero.
_MIN_RELATIVE_QUALITY = 1e-12


class ScoredSubgroup(NamedTuple):
    score: float
    selectors: list[int]


class FixedPointTarget(NamedTuple):
    values: np.ndarray  # int64 per row: the weight times the shifted and scaled target.
    weights: np.ndarray  # int64 per row; empty if all are 1.
    scoring: Scoring
    min_score: float


def convert_target(
    target: np.ndarray,
    weights: np.ndarray | None,
    size_exponent: float,
    min_count: int,
    max_len: int,
) -> FixedPointTarget:
    """Scale `target` so that no sum exceeds 2**61. An integer target stays exact."""
    mean = np.average(target, weights=weights)
    values = target - target[np.abs(target - mean).argmin()]
    if weights is not None:
        values *= weights
    scale_exponent = 61 - math.frexp(np.abs(values).sum())[1]
    values = np.rint(np.ldexp(values, scale_exponent, out=values), out=values).astype(np.int64)
    total_weight = float(len(target) if weights is None else weights.sum())
    scoring = Scoring(total_weight, float(values.sum()), size_exponent, min_count, max_len)
    min_score = _MIN_RELATIVE_QUALITY * 2.0**60 * total_weight**size_exponent
    weights = np.empty(0, np.int64) if weights is None else weights
    return FixedPointTarget(values, weights, scoring, min_score)


class SubgroupCollector:
    """The best `capacity` subgroups that score at least `min_score`, in one heap per thread."""

    def __init__(
        self, capacity: int, max_len: int, min_score: float, context: ExecutionContext
    ) -> None:
        self._shape, self._min_score = (capacity + 1, SELECTORS + max_len), min_score
        self._context = context
        self._shared_threshold = np.array([min_score])
        self._heaps: dict[int, SubgroupHeap] = {}

    def get_heap(self) -> SubgroupHeap:
        """Return the calling thread's heap."""
        if (thread_id := threading.get_ident()) not in self._heaps:
            entries = self._context.allocate(self._shape, np.float64)
            entries[:] = np.inf
            entries[:, NEGATED_SCORE] = -self._min_score
            self._heaps[thread_id] = SubgroupHeap(entries, self._shared_threshold)
        return self._heaps[thread_id]

    def get_result(self) -> list[ScoredSubgroup]:
        """Return the subgroups by descending score, then by length, then by their selectors."""
        self.get_heap()
        entries = np.concatenate([heap.entries[:-1] for heap in self._heaps.values()])
        entries = entries[np.isfinite(entries[:, LENGTH])]
        best = entries[np.lexsort(entries.T[::-1])[: self._shape[0] - 1]]
        self._context.check_result_count(len(best))
        return [
            ScoredSubgroup(
                -entry[NEGATED_SCORE], list(map(int, entry[SELECTORS:][: int(entry[LENGTH])]))
            )
            for entry in best.tolist()
        ]

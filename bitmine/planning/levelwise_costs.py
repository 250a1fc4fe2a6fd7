"""The operation counts of the level-wise search, for each of its back ends."""

import functools
import math
from abc import abstractmethod

import numpy as np

from bitmine.algorithms.levelwise.backends import (
    MAX_ROW_BITMAP_WORDS,
    estimate_vertical_count_cost,
    get_max_row_bitmap_count,
    get_tile_words,
)
from bitmine.algorithms.levelwise.candidates import compute_max_pair_count
from bitmine.jit import VECTOR_BITS, VECTOR_WORDS
from bitmine.planning.cost_model import CostEstimate, OperationCounts
from bitmine.planning.statistics import LevelSample
from bitmine.primitives.bitset import get_bitset_word_count

_UNCACHED_BYTES = 1 << 25  # With lists of this size, half of the reads count as cache misses.
_UNCACHED_COUNTERS = 1 << 13  # With this many items, half of the counter updates miss the cache.
_MAX_SHORT_ROWS = 256  # With more rows, an independent item is almost always its own closure.
_UNSAMPLED_ITEM_COUNT = 1000  # With this many, half of the correlated pairs count as missed.


class _LevelwiseCost(CostEstimate):
    @property
    def _has_closures(self) -> bool:
        return self._problem.family != "frequent"

    @functools.cached_property
    def _extensible_fraction(self) -> float:
        """The fraction of the items whose closure is shorter than `max_len`, if independent."""
        statistics, max_len = self._statistics, self._problem.max_len
        if self._problem.family != "closed" or statistics.row_count > _MAX_SHORT_ROWS:
            return 1.0
        supports, sizes = statistics.supports, statistics.stratum_sizes
        added_counts = supports ** (statistics.row_count * supports[:, None]) @ sizes
        is_extensible = len(self._problem.include) + added_counts < max_len
        return sizes @ is_extensible / max(1, sizes.sum())

    def _count_root(self) -> OperationCounts:
        item_count = self._statistics.item_count
        return {"levelwise_setup": 1, "stored_itemsets": item_count} | self._count_backend_root()

    def _count_pair_scan(self) -> OperationCounts:
        statistics, item_count = self._statistics, self._statistics.item_count
        pair_count = statistics.pair_count * (statistics.level_count > 0)
        return self._count_conversion_to_lists(item_count, statistics.entry_count) | {
            "sorted_entries": statistics.entry_count,
            "uncached_entries": 2 * self._count_uncached_entries(),
            "scanned_pairs": pair_count,
            "uncached_pairs": pair_count * item_count / (item_count + _UNCACHED_COUNTERS),
        }

    def _count_uncached_entries(self) -> float:
        """Return the cache misses of one pass over the occurrence lists, which reads their rows."""
        entry_count, row_count = self._statistics.entry_count, self._statistics.row_count
        byte_count = 4 * entry_count + 8 * row_count * (1 + (self._statistics.plane_count > 1))
        return entry_count * byte_count / (byte_count + _UNCACHED_BYTES)

    def _count_intersections(self, candidate_count: float, vector_count: float) -> OperationCounts:
        tile_count = vector_count * VECTOR_WORDS / get_tile_words(self._statistics.item_count)
        return {
            "candidates": candidate_count,
            "levelwise_vectors": vector_count,
            "tiles": tile_count,
        }

    def _count_level(self, level: LevelSample) -> OperationCounts:
        level = level._replace(weights=level.weights * self._extensible_fraction)
        itemset_count = level.weights @ level.child_counts
        operation = "reported_itemsets" if self._is_last_frequent_level else "stored_itemsets"
        counts = {"levels": 1, operation: itemset_count}
        rows, backend_counts = self._count_backend_level(level, itemset_count)
        if self.level_count:
            candidate_counts = level.weights * level.candidate_counts
            vector_count = (candidate_counts * (1 + rows // VECTOR_BITS)).sum()
            counts |= self._count_intersections(
                candidate_counts.sum(), self._statistics.plane_count * vector_count
            )
        return counts | backend_counts

    @abstractmethod
    def _count_backend_root(self) -> OperationCounts: ...

    @abstractmethod
    def _count_backend_level(
        self, level: LevelSample, itemset_count: float
    ) -> tuple[np.ndarray | int, OperationCounts]:
        """Return the rows in which each node's candidates are counted, and further operations."""


class DenseLevelwiseCost(_LevelwiseCost):
    def _count_backend_root(self) -> OperationCounts:
        statistics, plane_count = self._statistics, self._statistics.plane_count
        row_count, item_count = statistics.row_count, statistics.item_count
        counts = self._count_conversion_to_bitsets()
        counts["weight_bits"] = row_count * plane_count * (plane_count > 1)
        if self._has_closures:
            mask_words = -(-item_count // 64)
            counts["closure_words"] = item_count * mask_words
            counts["row_bitmap_words"] = min(MAX_ROW_BITMAP_WORDS, row_count * mask_words)
            counts |= self._count_closure_tests(statistics.stratum_sizes, statistics.supports)
        candidate_count = math.comb(item_count, 2) * (statistics.level_count > 0)
        candidate_count = int(candidate_count * self._extensible_fraction**2)
        vectors = plane_count * (1 + row_count // VECTOR_BITS)
        count_cost = estimate_vertical_count_cost(plane_count, get_bitset_word_count(row_count))
        max_pair_count = compute_max_pair_count(candidate_count, count_cost, statistics.entry_count)
        if statistics.pair_count < max_pair_count:
            return counts | self._count_pair_scan()
        return counts | self._count_intersections(candidate_count, candidate_count * vectors)

    def _count_backend_level(
        self, level: LevelSample, itemset_count: float
    ) -> tuple[np.ndarray | int, OperationCounts]:
        statistics = self._statistics
        if not self._has_closures:
            return statistics.row_count, {}
        supports = np.maximum(level.candidate_supports, statistics.min_support)
        counts = {"closure_words": itemset_count * -(-statistics.item_count // 64)}
        counts |= self._count_closure_tests(level.weights * level.child_counts, supports)
        return statistics.row_count, counts

    def _count_closure_tests(
        self, itemset_counts: np.ndarray, supports: np.ndarray
    ) -> OperationCounts:
        """An itemset that has none of the stored row bitmaps is tested against every item."""
        item_count = self._statistics.item_count
        bitmap_count = get_max_row_bitmap_count(-(-item_count // 64))
        if bitmap_count >= self._statistics.row_count:
            return {}
        return {"closure_tests": item_count * (itemset_counts @ np.exp(-bitmap_count * supports))}


class SparseLevelwiseCost(_LevelwiseCost):
    _first_item_rows: np.ndarray  # For each node of the last level added.

    def _count_backend_root(self) -> OperationCounts:
        # Among many rare items, the sample misses the correlated pairs, which cause projections.
        statistics, item_count = self._statistics, self._statistics.item_count
        scan_count = self._has_closures * (statistics.level_count > 0)
        scan_count += statistics.level_count > 1
        pair_count = statistics.pair_count * item_count / (item_count + _UNSAMPLED_ITEM_COUNT)
        return self._count_pair_scan() | {"unsampled_pairs": scan_count * pair_count}

    def _count_backend_level(
        self, level: LevelSample, itemset_count: float
    ) -> tuple[np.ndarray | int, OperationCounts]:
        statistics = self._statistics
        if self.level_count:
            self._first_item_rows = self._first_item_rows[level.parents]
        else:
            self._first_item_rows = statistics.row_count * level.supports
        # An item that begins an itemset is projected for its closures, and for the next level.
        fraction = itemset_count / (itemset_count + statistics.item_count)
        has_next_level = level.next_candidate_count > 0
        scan_count = fraction * (self._has_closures + has_next_level)
        weight_bits = fraction * has_next_level * (statistics.plane_count - 1)
        mean_length = statistics.entry_count / statistics.row_count
        closure_item_count = self._has_closures * itemset_count * mean_length
        return self._first_item_rows, {
            "projected_entries": scan_count * statistics.entry_count,
            "uncached_entries": scan_count * self._count_uncached_entries(),
            "projected_pairs": scan_count * statistics.pair_count,
            "projected_weight_bits": weight_bits * statistics.entry_count,
            "closure_items": closure_item_count,
            # Those that two rows have in common are compared with further rows.
            "common_closure_items": closure_item_count * mean_length / statistics.item_count,
        }

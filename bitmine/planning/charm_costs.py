"""CHARM's operation counts, which follow its kernels' choices of counting and of projection."""

import numpy as np

from bitmine.algorithms.charm.kernels.support_counting import (
    BLOCK_WORDS,
    MAX_LISTED_ROWS,
    estimate_intersection_cycles,
    estimate_row_scan_cycles,
)
from bitmine.jit import VECTOR_BITS
from bitmine.planning.cost_model import CostEstimate, OperationCounts
from bitmine.planning.statistics import LevelSample

_UNCACHED_BITS = 1 << 27  # In a database of this size, half of the reads count as cache misses.


class _CharmCost(CostEstimate):
    # For each node of the last level added, the database in which its children are expanded: its
    # rows and columns, and the support of the itemset on which it was projected.
    _databases: tuple[np.ndarray, np.ndarray, np.ndarray]

    def _count_expansions(
        self, nodes: LevelSample, rows: np.ndarray, columns: np.ndarray, node_rows: np.ndarray
    ) -> OperationCounts:
        """Count as `expand_node` does: by tidsets or by rows, whichever it estimates as faster."""
        weights, _, supports, candidate_counts, _, candidate_supports, _ = nodes
        if self._problem.family == "maximal":  # The pre-set is counted too.
            candidate_counts = (candidate_counts + columns) / 2
        row_vectors = 1 + columns // VECTOR_BITS
        horizontal_cycles = estimate_row_scan_cycles(rows / 64, node_rows, row_vectors)
        vertical_cycles = candidate_counts * estimate_intersection_cycles(rows / 64)
        is_horizontal = horizontal_cycles < vertical_cycles
        is_horizontal &= node_rows <= MAX_LISTED_ROWS
        listed_rows = weights * node_rows * is_horizontal
        intersections = weights * candidate_counts * ~is_horizontal
        # An intersection ends after the block in which the candidate is known to be infrequent.
        surplus = np.maximum(supports - self._statistics.min_support, 0)
        scanned_fraction = surplus / (abs(supports - candidate_supports) + 1e-9)
        scanned_rows = 64 * BLOCK_WORDS + rows * scanned_fraction
        vectors = 1 + np.minimum(rows, scanned_rows) // VECTOR_BITS
        miss_rates = 1 - _UNCACHED_BITS / (rows * columns + _UNCACHED_BITS)
        # In a deep search, the zeta transform and pruning replace some of these intersections.
        is_shallow = self._statistics.level_count <= 2 or not self.level_count
        vector_operation = "charm_vectors" if is_shallow else "deep_charm_vectors"
        if self._problem.family == "maximal" and self.level_count:  # Lookahead prunes subtrees.
            vector_operation = "maximal_vectors"
        return {
            "listed_rows": listed_rows.sum(),
            "row_vectors": listed_rows @ row_vectors,
            "uncached_row_vectors": listed_rows @ (row_vectors * miss_rates),
            "intersections": intersections.sum(),
            vector_operation: intersections @ vectors,
            "uncached_vectors": intersections @ (vectors * miss_rates),
        }

    def _count_level(self, level: LevelSample) -> OperationCounts:
        length = self.level_count + 1 + len(self._problem.include)
        if self._problem.min_len > length + 1:  # A branch that is too short is pruned.
            is_searched = length + level.candidate_counts >= self._problem.min_len
            level = level._replace(weights=level.weights * is_searched)
        operation = "reported_itemsets" if self._is_last_frequent_level else "charm_itemsets"
        counts = {operation: level.weights @ level.child_counts}
        if not self.level_count:
            # Unlike the level-wise search's frequent pairs, these need a full sort.
            counts["unordered_pairs"] = counts.get("reported_itemsets", 0)
            return counts | self._count_first_level(level)
        rows, columns, supports = (array[level.parents] for array in self._databases)
        counts |= self._count_expansions(level, rows, columns, rows * level.supports / supports)
        return counts | self._count_projections(level, rows, columns, supports)

    def _count_first_level(self, level: LevelSample) -> OperationCounts:
        statistics, ones = self._statistics, np.ones(len(level.weights))
        rows, columns = statistics.bitmap_row_count * ones, statistics.item_count * ones
        return self._count_projections(level, rows, columns, ones)

    def _count_projections(
        self, level: LevelSample, rows: np.ndarray, columns: np.ndarray, supports: np.ndarray
    ) -> OperationCounts:
        """Project the classes that would otherwise cost several projections: `should_project`."""
        remaining_levels = self._statistics.level_count - self.level_count - 1
        if not remaining_levels:
            return {}
        child_counts, node_rows = level.child_counts, rows * level.supports / supports
        child_rows = rows * self._statistics.min_support / supports
        horizontal_cycles = np.where(
            child_rows < MAX_LISTED_ROWS, rows / 64 + 26 * child_rows, np.inf
        )
        vertical_cycles = child_counts / 2 * estimate_intersection_cycles(rows / 64)
        cycles = child_counts * np.minimum(vertical_cycles, horizontal_cycles)
        if remaining_levels > 1:
            # The subtree has a further level only if a typical grandchild is about frequent.
            grandchild_supports = level.candidate_supports**2 / level.supports
            is_deep = grandchild_supports > 0.7 * self._statistics.min_support
            cycles *= 1 + is_deep * child_counts**2 / (3 * level.candidate_counts)
        # A large class is projected only after it has spent that time, so it has both costs.
        words = node_rows * (2 + columns // 64) * (1 + (node_rows > MAX_LISTED_ROWS))
        is_projected = cycles > 1600 + 30 * words
        self._databases = (
            np.where(is_projected, self._estimate_merged_rows(node_rows, child_counts), rows),
            np.where(is_projected, child_counts, columns),
            np.where(is_projected, level.supports, supports),
        )
        return {"projected_words": level.weights @ (words * is_projected)}

    def _estimate_merged_rows(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.minimum(rows, 2 ** np.minimum(columns, 40) * (4 + self._statistics.plane_count))


class DenseCharmCost(_CharmCost):
    def _count_root(self) -> OperationCounts:
        statistics = self._statistics
        rows, columns = statistics.bitmap_row_count, statistics.item_count
        weighted_row_count = statistics.row_count * (statistics.plane_count > 1)
        counts = self._count_conversion_to_bitsets() | {
            "charm_setup": 1,
            "transposed_words": (rows + weighted_row_count) * -(-columns // 64),
            "replicated_weight_bits": weighted_row_count * statistics.plane_count,
        }
        if statistics.level_count < 1:
            return counts
        supports, sizes = statistics.supports, statistics.stratum_sizes
        ones = np.ones(len(sizes))
        strata = LevelSample(
            weights=sizes * (supports >= statistics.min_support),
            parents=ones,
            supports=supports,
            candidate_counts=sizes.sum() - sizes.cumsum() + sizes / 2,
            child_counts=ones,
            candidate_supports=supports * (supports + supports[-1:]) / 2,
            next_candidate_count=0,
        )
        return counts | self._count_expansions(strata, rows * ones, columns * ones, rows * supports)


class SparseCharmCost(_CharmCost):
    def _count_root(self) -> OperationCounts:
        database, statistics = self._problem.database, self._statistics
        searched_counts = statistics.stratum_sizes * (statistics.supports >= statistics.min_support)
        entry_count = statistics.row_count * (searched_counts @ statistics.supports)
        occurrence_count = entry_count * statistics.distinct_fraction
        listed_fraction = statistics.listed_entry_count * entry_count / statistics.entry_count**2
        stored_entry_count = database.occurrence_counts.sum()
        pair_count = statistics.scanned_pair_count * statistics.distinct_fraction
        pair_count *= listed_fraction**2
        is_maximal = self._problem.family == "maximal"  # All prefixes are then read and counted.
        return self._count_conversion_to_lists(database.item_count, stored_entry_count) | {
            "charm_setup": 1,
            "indexed_rows": statistics.row_count,
            "conditional_databases": searched_counts.sum(),
            "occurrences": occurrence_count,
            "occurrence_weight_bits": occurrence_count * (statistics.plane_count - 1),
            "listed_pairs": pair_count,
            "pre_set_pairs": pair_count * is_maximal,
        }

    def _count_first_level(self, level: LevelSample) -> OperationCounts:
        statistics, child_counts = self._statistics, level.child_counts
        rows = 1 + statistics.bitmap_row_count * statistics.distinct_fraction * level.supports
        rows = self._estimate_merged_rows(rows, child_counts)
        self._databases = rows, child_counts, level.supports
        return {"conditional_words": (level.weights * rows) @ (1 + child_counts // 64)}

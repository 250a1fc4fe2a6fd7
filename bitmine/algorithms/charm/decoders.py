"""The adapters from a search's output buffer to a collector."""

import threading
from itertools import pairwise
from typing import Any, cast

import numpy as np

from bitmine.algorithms.charm.kernels.frequent import (
    CURSOR_DTYPE,
    SUBSET_SCRATCH_CODES,
    expand_hypercubes,
)
from bitmine.algorithms.charm.kernels.hashed import insert_unsubsumed
from bitmine.algorithms.charm.kernels.item_mapping import (
    BITMAP_WORD_MULTIPLE,
    WORKSPACE_WORDS,
    map_surrogate_sets,
)
from bitmine.algorithms.charm.kernels.records import SearchOutput
from bitmine.algorithms.charm.kernels.zeta_transform import MAX_SUBSETS, get_max_step_codes
from bitmine.algorithms.charm.root_database import EMPTY_ARRAY
from bitmine.algorithms.charm.search_input import SearchInput, get_coded_items
from bitmine.algorithms.collectors import BitmaskCollector, BufferedCollector, ListCollector
from bitmine.algorithms.problem import Collector, CountingCollector, Problem
from bitmine.itemsets.flat import FlatSets, get_code_dtype, take_sets
from bitmine.primitives.csr import compute_offsets
from bitmine.primitives.hash_table import EMPTY_SLOT, get_slot_count
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import split_into_chunks

_MAX_BITMASKS_PER_BATCH = 1 << 22  # Cancellation waits for a batch.
_MAPPING_COST_PER_BATCH = 1 << 20


def allocate_output(search_input: SearchInput, context: ExecutionContext) -> SearchOutput:
    """Return an empty output with space for its limits in the parameters, and for one more step."""
    parameters, item_count = search_input.parameters[0], search_input.item_count
    set_count = parameters["max_output_sets"] + min(MAX_SUBSETS, 1 << min(item_count, 30))
    offsets, supports, extra_column = context.allocate((3, set_count + 1), np.int64)
    offsets[0] = 0
    code_count = parameters["max_output_codes"] + get_max_step_codes(item_count)
    return SearchOutput(
        offsets,
        context.allocate(code_count, get_code_dtype(item_count)),
        supports,
        prefix_lengths=extra_column if search_input.policy_name == "frequent" else EMPTY_ARRAY,
        tid_sums=extra_column if search_input.policy_name == "hashed" else EMPTY_ARRAY,
    )


class OutputDecoder:
    """Passes closed or maximal itemsets to the collector. All workers of a search share one."""

    def __init__(
        self,
        search_input: SearchInput,
        problem: Problem,
        collector: Collector,
        context: ExecutionContext,
    ) -> None:
        self._input, self._problem = search_input, problem
        self._collector, self._context = collector, context
        self._item_ids = get_coded_items(problem).astype(
            get_code_dtype(problem.database.item_count)
        )

    def update_thresholds(self, parameters: np.void) -> None:
        """Copy the collector's `top_k` thresholds into a `SearchParameters` record."""
        # Which itemsets are maximal depends on `min_count`, so there it must not rise.
        if self._problem.best_first and self._problem.family != "maximal":
            parameters["min_count"] = self._collector.min_count
            max_len = min(self._collector.max_len_at_min_count, self._problem.max_len)
            parameters["max_len_at_min_count"] = max_len

    def decode_batch(self, output: SearchOutput, set_count: int, parameters: np.ndarray) -> None:
        """Consume the first `set_count` entries of `output`. `parameters` has one record."""
        self._collector.add(self._decode_sets(output, set_count), output.supports[:set_count])

    def finish(self) -> dict[str, Any]:
        """Pass on any itemsets that were held back, and return further statistics."""
        return {}

    def _decode_sets(self, output: SearchOutput, set_count: int) -> FlatSets:
        offsets, codes = output.offsets[: set_count + 1], output.codes[: output.offsets[set_count]]
        is_identity = self._item_ids.dtype == np.uint16
        return FlatSets(offsets, codes if is_identity else self._item_ids.take(codes))


def _count_perfect_extensions(output: SearchOutput, set_count: int) -> np.ndarray:
    counts = output.offsets[1 : set_count + 1] - output.offsets[:set_count]
    counts -= output.prefix_lengths[:set_count]
    return counts


class HypercubeCountingDecoder(OutputDecoder):
    """Passes the dimensions of each hypercube of frequent itemsets to a `CountingCollector`."""

    def decode_batch(self, output: SearchOutput, set_count: int, parameters: np.ndarray) -> None:
        cast(CountingCollector, self._collector).add_hypercubes(
            output.prefix_lengths[:set_count],
            _count_perfect_extensions(output, set_count),
            output.supports[:set_count],
        )


class HypercubeListingDecoder(OutputDecoder):
    """Lists the frequent itemsets of each hypercube."""

    def decode_batch(self, output: SearchOutput, set_count: int, parameters: np.ndarray) -> None:
        collector, context, item_count = self._collector, self._context, self._input.item_count
        perfect_counts = _count_perfect_extensions(output, set_count)
        max_subset_count = 1 << int(perfect_counts.max())
        if max_subset_count == 1 and not self._problem.best_first:
            super().decode_batch(output, set_count, parameters)
            return
        is_unconstrained = self._problem.min_len == 1 and self._problem.max_len == item_count
        if is_unconstrained and isinstance(collector, BufferedCollector):
            context.check_result_count(max_subset_count)
            if (
                isinstance(collector, BitmaskCollector)
                and max_subset_count <= _MAX_BITMASKS_PER_BATCH
                and (subset_count := int((1 << perfect_counts).sum())) <= _MAX_BITMASKS_PER_BATCH
            ):
                sets, supports = self._decode_sets(output, set_count), output.supports[:set_count]
                collector.add_subsets(sets, output.prefix_lengths, supports, subset_count)
                return
        itemsets, cursor = allocate_output(self._input, context), np.zeros(1, CURSOR_DTYPE)
        stacks = context.allocate_zeros((2, item_count + 1), np.int64)
        current = context.allocate(item_count + 128 + SUBSET_SCRATCH_CODES, output.codes.dtype)
        while listed_count := expand_hypercubes(
            parameters, output, set_count, cursor, stacks, current, itemsets
        ):
            super().decode_batch(itemsets, listed_count, parameters)
            self.update_thresholds(parameters[0])
            context.check_cancelled()


class HashSubsumptionDecoder(OutputDecoder):
    """Stores all candidates until the search ends, and then drops those that are subsumed."""

    def __init__(
        self,
        search_input: SearchInput,
        problem: Problem,
        collector: Collector,
        context: ExecutionContext,
    ) -> None:
        super().__init__(search_input, problem, collector, context)
        self._candidates = ListCollector(
            problem.database.item_count, problem.min_count, context, are_results=False
        )
        self._tid_sum_batches: list[np.ndarray] = []
        self._lock = threading.Lock()

    def update_thresholds(self, parameters: np.void) -> None:
        """Do nothing: the collector has no itemsets before `finish`."""

    def decode_batch(self, output: SearchOutput, set_count: int, parameters: np.ndarray) -> None:
        tid_sums = self._context.allocate(set_count, np.int64)
        tid_sums[:] = output.tid_sums[:set_count]
        with self._lock:
            self._candidates.add(self._decode_sets(output, set_count), output.supports[:set_count])
            self._tid_sum_batches.append(tid_sums)

    def finish(self) -> dict[str, Any]:
        context, (sets, supports, _) = self._context, self._candidates.build_result()
        if not sets.set_count:
            return {"candidates": 0}
        tid_sums, lengths = context.allocate((2, sets.set_count), np.int64)
        np.concatenate(self._tid_sum_batches, out=tid_sums)
        self._tid_sum_batches.clear()
        np.subtract(sets.offsets[1:], sets.offsets[:-1], out=lengths)
        candidates = SearchOutput(sets.offsets, sets.codes, supports, EMPTY_ARRAY, tid_sums)
        table = context.allocate(get_slot_count(sets.set_count), np.int64)
        table.fill(EMPTY_SLOT)
        for length in np.flatnonzero(np.bincount(lengths))[::-1]:
            for chunk in split_into_chunks(sets.set_count):
                context.check_cancelled()
                indices = chunk.start + np.flatnonzero(lengths[chunk] == length)
                insert_unsubsumed(candidates, indices, table)
        for chunk in split_into_chunks(len(table)):
            context.check_cancelled()
            indices = table[chunk][table[chunk] != EMPTY_SLOT]
            indices = indices[lengths[indices] <= self._problem.max_len]
            self._collector.add(take_sets(sets, indices, context), supports[indices])
        return {"candidates": sets.set_count}


def create_decoder(
    search_input: SearchInput, problem: Problem, collector: Collector, context: ExecutionContext
) -> OutputDecoder:
    decoder_class = OutputDecoder
    if search_input.policy_name == "hashed":
        decoder_class = HashSubsumptionDecoder
    elif search_input.policy_name == "frequent":
        # The first test avoids the second, which is slow.
        is_buffered = isinstance(collector, BufferedCollector)
        only_counts = not is_buffered and isinstance(collector, CountingCollector)
        decoder_class = HypercubeCountingDecoder if only_counts else HypercubeListingDecoder
    return decoder_class(search_input, problem, collector, context)


class ItemMapping:
    """Maps sets of surrogate items, such as transactions, to itemsets of `problem`.

    The caller fills `bitmaps`, which has one bitmap of `problem.items` per surrogate. A set stands
    for the items that are in all its bitmaps or, if `is_inverted`, missing from any.
    """

    def __init__(
        self,
        surrogate_count: int,
        is_inverted: bool,
        problem: Problem,
        collector: Collector,
        context: ExecutionContext,
    ) -> None:
        word_count = -(-len(problem.items) // (64 * BITMAP_WORD_MULTIPLE)) * BITMAP_WORD_MULTIPLE
        self._inversion_mask = -int(is_inverted)
        self.bitmaps = context.allocate((surrogate_count, word_count), np.int64)
        self.bitmaps.fill(self._inversion_mask)
        self._problem, self._collector, self._context = problem, collector, context

    def emit_batch(self, sets: FlatSets, lengths: np.ndarray, supports: np.ndarray) -> None:
        """Pass the itemsets that satisfy the constraints to the collector.

        `lengths` and `supports` are those of the itemsets, not of the surrogate sets.
        """
        problem, context = self._problem, self._context
        is_in_range = (problem.min_len <= lengths) & (lengths <= problem.max_len)
        selected = np.flatnonzero(is_in_range & (supports >= self._collector.min_count))
        costs = compute_offsets(lengths[selected] + self.bitmaps.shape[1])
        starts = costs[:-1].searchsorted(np.arange(0, costs[-1], _MAPPING_COST_PER_BATCH), "right")
        workspace = np.empty(WORKSPACE_WORDS, np.int64)
        for start, stop in pairwise([*(np.unique(starts) - 1).tolist(), len(selected)]):
            context.check_cancelled()
            indices = selected[start:stop]
            batch, offsets = take_sets(sets, indices, context), compute_offsets(lengths[indices])
            codes = context.allocate(offsets[-1], get_code_dtype(problem.database.item_count))
            map_surrogate_sets(
                *batch, self.bitmaps, self._inversion_mask, problem.items, codes, workspace
            )
            self._collector.add(FlatSets(offsets, codes), supports[indices])

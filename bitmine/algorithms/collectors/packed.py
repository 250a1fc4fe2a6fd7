"""The collectors that store and sort each itemset as one word: for few items, or short itemsets."""

from itertools import pairwise

import numpy as np

from bitmine.algorithms.collectors.buffered import (
    DERIVED_BYTES_PER_SET,
    BufferedCollector,
    GrowableBuffer,
    MiningResult,
)
from bitmine.algorithms.collectors.kernels import (
    KEY_BITS,
    PackedKeyLayout,
    compute_keys,
    decode_keys,
    scatter_keys,
    write_digits,
    write_masks,
)
from bitmine.algorithms.problem import Problem
from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.itemsets.ordering import MAX_KEYS_PER_SORT, create_bucket_layout, sort_in_place
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import (
    allocate_array,
    allocate_thread_cursors,
    convert_counts_to_cursors,
    map_per_thread,
    map_strided,
    split_groups_into_chunks,
)

KEYS_PER_SORT = 1 << 14  # With fewer, threads queue for the GIL between sorts.
_MAX_OVERFLOW_BITS = 13  # Each segment takes at least one call of NumPy's sort.
_LARGE_CHUNK_SIZE = 1 << 16
_PREFIX_SUM_LENGTH = 1 << 11
_PROBE_KEY_COUNT = 1 << 10


class PackedCollector(BufferedCollector):
    """A base class that sorts packed itemsets, and returns them in result order."""

    def __init__(
        self, problem: Problem, context: ExecutionContext, items: np.ndarray, digit_bits: int
    ) -> None:
        """`items` has the item of each bit, or of each digit if `digit_bits` is not 0."""
        super().__init__(problem.min_count, context)
        self._max_count = self._lowest_count = _find_max_count(problem)
        self._item_codes = items.astype(get_code_dtype(problem.database.item_count))
        self._digit_bits = digit_bits
        # The result's offsets, which start with 0, overwrite the packed itemsets.
        self._itemsets = GrowableBuffer(np.int64, context, zero_count=1)
        self._code_count = self._max_length = 0

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        raise NotImplementedError

    def build_result(self) -> MiningResult:
        offsets, counts = self._itemsets.shrink_to_fit(), self._counts.shrink_to_fit()
        code_bytes = self._code_count * self._item_codes.itemsize
        self._context.release_memory(DERIVED_BYTES_PER_SET * len(counts) + code_bytes)
        codes = allocate_array(self._code_count, self._item_codes.dtype, self._context)
        if len(counts):
            self._sort_and_decode(offsets, codes, counts)
        return MiningResult(FlatSets(offsets, codes), counts, None)

    def _record_batch(self, counts: np.ndarray, code_count: int, max_length: int) -> None:
        lowest_count = int(counts.min(initial=self._max_count))
        self._context.reserve_memory(code_count * self._item_codes.itemsize)
        with self._lock:
            self._code_count += code_count
            self._lowest_count = min(self._lowest_count, lowest_count)
            self._max_length = max(self._max_length, max_length)

    def _sort_and_decode(self, offsets: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> None:
        """Bucket-sort the itemsets in `offsets[1:]`, and write the result to all three arrays."""
        itemset_bits = self._digit_bits * self._max_length or len(self._item_codes)
        key_rank_bits = KEY_BITS - itemset_bits
        buckets, bucket_ranks = create_bucket_layout(
            self._lowest_count, self._max_count, self._max_length, len(counts), key_rank_bits
        )
        layout = PackedKeyLayout(itemset_bits, self._digit_bits, buckets)
        keys, row_offsets, code_offsets = _scatter_into_buckets(
            offsets[1:], counts, layout, self._context
        )
        segment_starts = np.arange(1, (buckets.max_rank >> key_rank_bits) + 1) << key_rank_bits
        segment_ends = np.append(row_offsets[bucket_ranks.searchsorted(segment_starts)], len(keys))
        # Adjacent small buckets of one segment are sorted in one call.
        ends = row_offsets.searchsorted(np.arange(0, len(keys), KEYS_PER_SORT), "right")
        bounds = np.unique(np.concatenate([segment_ends, row_offsets[ends - 1], row_offsets[ends]]))
        for index in np.flatnonzero(bounds[1:] - bounds[:-1] > MAX_KEYS_PER_SORT):
            if not _is_sorted(bucket := keys[bounds[index] : bounds[index + 1]]):
                sort_in_place(bucket, self._context)

        def process_chunk(chunk: slice) -> None:
            rows = bounds[chunk.start : chunk.stop + 1].tolist()
            ranges = [
                (start, stop)
                for start, stop in pairwise(rows)
                if 1 < stop - start <= MAX_KEYS_PER_SORT
            ]
            if ranges and not _is_sorted(keys[ranges[0][0] : ranges[-1][1]]):
                for start, stop in ranges:
                    keys[start:stop].sort()
            span = rows[0], rows[-1], int(code_offsets[row_offsets.searchsorted(rows[0])])
            decode_keys(
                keys, layout, segment_ends, self._item_codes, span, (offsets, codes, counts)
            )

        # Large chunks are scheduled first, to balance the load.
        chunks = sorted(
            split_groups_into_chunks(bounds, self._context),
            key=lambda chunk: -((bounds[chunk.stop] - bounds[chunk.start]) // _LARGE_CHUNK_SIZE),
        )
        map_strided(process_chunk, chunks, self._context, are_long=True)


class BitmaskCollector(PackedCollector):
    """Stores each itemset as a bit mask of the problem's items."""

    def __init__(self, problem: Problem, context: ExecutionContext) -> None:
        super().__init__(problem, context, problem.items[::-1], digit_bits=0)
        self._code_masks = np.zeros(problem.database.item_count, np.int64)
        self._code_masks[self._item_codes] = 1 << np.arange(len(problem.items))

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        self.add_subsets(sets, sets.get_lengths(), counts, len(counts))

    def add_subsets(
        self, sets: FlatSets, prefix_lengths: np.ndarray, counts: np.ndarray, subset_count: int
    ) -> None:
        """Add each set's prefix with every subset of its other items: `subset_count` in all."""
        self._context.add_results(subset_count)
        with self._reserve_ranges(subset_count, [(self._itemsets, subset_count)]) as (views, _):
            prefix_sums = np.empty(_PREFIX_SUM_LENGTH, np.int64)
            sizes = write_masks(
                *sets, prefix_lengths, counts, self._code_masks, prefix_sums, *views
            )
        self._record_batch(counts, *sizes)


class DigitCollector(PackedCollector):
    """Stores each itemset as a number with one digit per item."""

    def __init__(self, problem: Problem, context: ExecutionContext) -> None:
        items = problem.items
        super().__init__(problem, context, np.append(0, items), len(items).bit_length())
        self._max_length = problem.max_len
        self._code_digits = np.zeros(problem.database.item_count, np.int64)
        self._code_digits[items] = np.arange(1, len(items) + 1)

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        self._context.add_results(len(counts))
        with self._reserve_ranges(len(counts), [(self._itemsets, len(counts))]) as (views, _):
            views[0][:] = counts
            write_digits(*sets, self._code_digits, self._digit_bits, views[1])
        self._record_batch(counts, len(sets.codes), 0)


def create_packed_collector(problem: Problem, context: ExecutionContext) -> PackedCollector | None:
    """Return a collector whose sort keys fit the problem's itemsets and ranks, if there is one."""
    if problem.family == "generators":
        return None
    count_range, item_count = _find_max_count(problem) - problem.min_count, len(problem.items)
    rank_bits = count_range.bit_length() + problem.max_len.bit_length()
    max_itemset_bits = min(KEY_BITS, KEY_BITS + _MAX_OVERFLOW_BITS - rank_bits)
    if item_count <= max_itemset_bits:
        return BitmaskCollector(problem, context)
    if problem.max_len * item_count.bit_length() <= max_itemset_bits:
        return DigitCollector(problem, context)
    return None


def _find_max_count(problem: Problem) -> int:
    return int(problem.database.support_counts[problem.items].max())


def _is_sorted(keys: np.ndarray) -> bool:
    """Return whether `keys` ascend, as they do if itemsets arrived in lexicographic order."""
    return all((part[:-1] <= part[1:]).all() for part in (keys[:_PROBE_KEY_COUNT], keys))


def _scatter_into_buckets(
    itemsets: np.ndarray,
    counts: np.ndarray,
    layout: PackedKeyLayout,
    context: ExecutionContext,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the keys grouped by bucket, and the buckets' offsets in rows and in codes.

    This overwrites `itemsets` and `counts`.
    """

    def count_chunk(chunk: slice, sizes: np.ndarray) -> None:
        compute_keys(itemsets[chunk], counts[chunk], layout, sizes)

    def scatter_chunk(chunk: slice, cursors: np.ndarray) -> None:
        scatter_keys(itemsets[chunk], counts[chunk], cursors, keys)

    thread_cursors = allocate_thread_cursors(
        2 * (layout.buckets.last_bucket + 1), len(itemsets), context
    )
    map_per_thread(count_chunk, len(itemsets), thread_cursors, context)
    row_offsets = convert_counts_to_cursors(thread_cursors[:, 0::2])
    code_offsets = compute_offsets(thread_cursors[:, 1::2].sum(axis=0))
    keys = allocate_array(len(itemsets), np.int64, context)
    map_per_thread(scatter_chunk, len(itemsets), thread_cursors, context)
    return keys, row_offsets, code_offsets

"""The order of results: count descending, then length, then item ids lexicographically.

NumPy sorts integers many times faster than any comparison of sets. So each set becomes an integer
key with the leading bits of its sort key above its index, and tied keys get the next bits.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from bitmine.itemsets.flat import FlatSets
from bitmine.itemsets.kernels import buckets
from bitmine.itemsets.kernels.gather import copy_sets
from bitmine.itemsets.kernels.keys import select_ties, write_keys
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import (
    CHUNK_SIZE,
    allocate_array,
    allocate_thread_cursors,
    convert_counts_to_cursors,
    map_chunks,
    map_per_thread,
    map_strided,
    split_groups_into_chunks,
)

_KEY_BITS = 63  # Keys stay positive.
MAX_KEYS_PER_SORT = 1 << 19
_SETS_PER_OCTAVE_BUCKET = 1 << 13  # Each power of two of ranks has a bucket per this many sets.
_MAX_RANKS_PER_SET = 16
_CODE_BITS = 16  # Of the narrowest dtype.
_MAX_BUCKET_SIZE = 1 << 20  # One task sorts a bucket, and cannot be cancelled.

# Takes the last three arguments of `write_keys`, and has its contract.
type KeyWriter = Callable[[np.ndarray, np.ndarray, tuple[int, int, int]], bool]


def compute_result_order(
    sets: FlatSets, counts: np.ndarray, context: ExecutionContext | None = None
) -> np.ndarray:
    """Return the stable permutation that sorts the sets into result order."""
    if sets.set_count < 2:
        return np.arange(sets.set_count)
    counts = np.require(counts, np.int64, ["C", "W"])
    min_count, max_count, max_length = _find_extremes(sets, counts, context)
    maxima = max_count - min_count, max_length, _find_max_item(sets, context)
    layout = np.array([min_count, *(value.bit_length() for value in maxima)])
    return argsort_by_keys(sets.set_count, partial(write_keys, *sets, counts, layout), context)


def compute_prefix_order(sets: FlatSets, context: ExecutionContext) -> np.ndarray:
    """Return the permutation that sorts by items alone, with a prefix after its extensions."""
    max_item = _find_max_item(sets, context)
    layout, no_counts = np.array([0, 0, 0, max_item.bit_length()]), np.empty(0, np.int64)
    return argsort_by_keys(sets.set_count, partial(write_keys, *sets, no_counts, layout), context)


def _find_max_item(sets: FlatSets, context: ExecutionContext | None) -> int:
    maxima = map_chunks(lambda rows: sets.get_codes(rows).max(initial=0), sets.set_count, context)
    return int(max(maxima))


def _find_extremes(
    sets: FlatSets, counts: np.ndarray, context: ExecutionContext | None
) -> tuple[int, int, int]:
    """Return the minimum count, the maximum count and the maximum length."""

    def find_maxima(rows: slice) -> tuple[int, ...]:
        return -counts[rows].min(), counts[rows].max(), np.diff(sets.get_bounds(rows)).max()

    maxima = np.max(map_chunks(find_maxima, len(counts), context), axis=0).tolist()
    return -maxima[0], maxima[1], maxima[2]


def argsort_by_keys(
    row_count: int, key_writer: KeyWriter, context: ExecutionContext | None = None
) -> np.ndarray:
    """Return the stable permutation that sorts rows by bit strings, one window at a time."""
    order = allocate_array(row_count, np.int64, context)
    map_chunks(
        lambda chunk: np.copyto(order[chunk], np.arange(chunk.start, chunk.stop)),
        row_count,
        context,
    )
    if row_count > 1:
        _RadixKeySorter(row_count, key_writer, context or ExecutionContext(progress=False)).sort(
            order
        )
    return order


class _RadixKeySorter:
    def __init__(self, row_count: int, key_writer: KeyWriter, context: ExecutionContext) -> None:
        self._row_bits = row_count.bit_length()
        self._write_keys = key_writer
        self._context = context

    def sort(self, order: np.ndarray) -> None:
        # Each entry is a slice of `order`, and the length of its rows' common bit prefix.
        unsorted = [(order, 0)]
        while unsorted:
            rows, depth = unsorted.pop()
            unsorted += self._sort_by_next_bits(rows, depth)

    def _sort_by_next_bits(self, rows: np.ndarray, depth: int) -> list[tuple[np.ndarray, int]]:
        """Sort `rows` in place, and return the runs of ties that are too long for one task."""
        window = (depth, _KEY_BITS - self._row_bits, self._row_bits)
        keys = rows  # In place: a key is its row with bits added above.
        has_more_bits = map_chunks(
            lambda chunk: self._write_keys(rows[chunk], keys[chunk], window),
            len(rows),
            self._context,
        )
        sort_in_place(keys, self._context)
        depth += window[1]

        def finish_chunk(chunk: np.ndarray) -> bool:
            if any(has_more_bits) and len(chunk) <= 2 * CHUNK_SIZE:
                self._break_ties(chunk, depth)
                return False
            chunk &= (1 << self._row_bits) - 1
            return any(has_more_bits)

        chunks = self._split_between_ties(keys)
        is_unsorted_flags = map_strided(finish_chunk, chunks, self._context)
        return [
            (chunk, depth)
            for chunk, is_unsorted in zip(chunks, is_unsorted_flags, strict=True)
            if is_unsorted
        ]

    def _split_between_ties(self, keys: np.ndarray) -> list[np.ndarray]:
        """Split sorted keys into chunks. An oversized chunk is a single run of ties."""
        if len(keys) <= CHUNK_SIZE:
            return [keys]
        row_mask = (1 << self._row_bits) - 1
        starts = keys.searchsorted(keys[::CHUNK_SIZE] & ~row_mask)
        stops = keys.searchsorted(keys[::CHUNK_SIZE] | row_mask, "right")
        boundaries = sorted(
            {*starts.tolist(), *stops[stops - starts > CHUNK_SIZE].tolist(), len(keys)}
        )
        return [keys[start:stop] for start, stop in pairwise(boundaries)]

    def _break_ties(self, rows: np.ndarray, depth: int) -> None:
        """Replace sorted keys by their row indices, in the final order."""
        slots, groups = np.arange(len(rows)), np.empty_like(rows)
        tie_count = select_ties(rows, self._row_bits, slots, groups)
        rows &= (1 << self._row_bits) - 1
        while tie_count:
            self._context.check_cancelled()
            slots, keys = slots[:tie_count], groups[:tie_count]
            index_bits, group_bits = tie_count.bit_length(), int(keys[-1]).bit_length()
            window = (depth, _KEY_BITS - group_bits - index_bits, index_bits)
            keys = keys << (_KEY_BITS - group_bits) | np.arange(tie_count)
            tied = rows.take(slots)
            has_more_bits = self._write_keys(tied, keys, window)
            keys.sort()
            rows[slots] = tied.take(keys & ((1 << index_bits) - 1))
            depth += window[1]
            tie_count = select_ties(keys, index_bits, slots, groups) if has_more_bits else 0


def sort_in_place(keys: np.ndarray, context: ExecutionContext) -> None:
    """Sort `keys` on all threads, in tasks that are short enough for cancellation."""

    def partition_at_median(part: np.ndarray) -> list[np.ndarray]:
        part.partition(len(part) // 2)
        return np.split(part, [len(part) // 2])

    parts, keys_per_thread = [keys], max(len(keys) // context.thread_count + 1, 2 * CHUNK_SIZE)
    while len(parts[0]) > min(keys_per_thread, MAX_KEYS_PER_SORT):
        parts = [
            half
            for halves in map_strided(partition_at_median, parts, context, are_long=True)
            for half in halves
        ]
    map_strided(np.ndarray.sort, parts, context, are_long=True)


def create_bucket_layout(
    min_count: int, max_count: int, max_length: int, set_count: int, max_shift: int
) -> tuple[buckets.BucketLayout, np.ndarray]:
    """Return the layout, and the first rank of each bucket followed by the end of the last."""
    count_bits, length_bits = (max_count - min_count).bit_length(), max_length.bit_length()
    max_rank = (1 << (count_bits + length_bits)) - 1
    mantissa_bits = 1 + (set_count // _SETS_PER_OCTAVE_BUCKET).bit_length()
    max_shift = min(max_shift, (max_rank >> mantissa_bits).bit_length())
    last_bucket = (max_shift << (mantissa_bits - 1)) + (max_rank >> max_shift)
    indices = np.arange(last_bucket + 1, -1, -1)  # From here on, `get_bucket` is inverted.
    shifts = np.minimum(np.maximum((indices >> (mantissa_bits - 1)) - 1, 0), max_shift)
    bucket_ranks = max_rank + 1 - ((indices - (shifts << (mantissa_bits - 1))) << shifts)
    max_count = min_count + (1 << count_bits) - 1
    fields = max_count, length_bits, max_rank, mantissa_bits, max_shift, last_bucket
    return buckets.BucketLayout(*fields), bucket_ranks


def sort_by_buckets(sets: FlatSets, counts: np.ndarray, context: ExecutionContext) -> bool:
    """Sort both into result order in place, or return False if ranks are too many or too common.

    Applying a permutation reads each set from main memory several times. This scatters each set
    once into the bucket of its count and length, and then sorts the buckets in the CPU cache.
    """
    min_count, max_count, max_length = _find_extremes(sets, counts, context)
    if (max_count - min_count) << max_length.bit_length() > _MAX_RANKS_PER_SET * len(counts):
        return False
    layout, bucket_ranks = create_bucket_layout(
        min_count, max_count, max_length, len(counts), _CODE_BITS
    )

    def scatter_chunk(rows: slice, cursors: np.ndarray) -> None:
        bounds = sets.get_bounds(rows)
        buckets.scatter_sets(bounds, sets.codes, counts[rows], layout, cursors, scattered)

    thread_cursors = allocate_thread_cursors(2 * (layout.last_bucket + 1), len(counts), context)
    scattered = np.empty(0, sets.codes.dtype)  # The first pass only counts.
    map_per_thread(scatter_chunk, len(counts), thread_cursors, context)
    sizes = thread_cursors.sum(axis=0)
    if sizes[0::2].max() > _MAX_BUCKET_SIZE:
        return False
    first_rows, first_codes = compute_offsets(sizes[0::2]), compute_offsets(sizes[1::2])
    code_cursors = thread_cursors[:, 1::2]
    code_cursors += buckets.MAX_LANE_COUNT * (code_cursors > 0)
    code_count = int(convert_counts_to_cursors(code_cursors)[-1])
    segments = thread_cursors.copy()
    scattered = allocate_array(code_count, sets.codes.dtype, context)
    map_per_thread(scatter_chunk, len(counts), thread_cursors, context)

    def sort_chunk(chunk: slice) -> None:
        first, last = chunk.start, chunk.stop
        rows = slice(first_rows[first], first_rows[last])
        starts, ends = np.empty(rows.stop - rows.start, np.int64), sets.offsets[1:][rows]
        ranks, cursors = bucket_ranks[first : last + 1], np.empty(1 << layout.max_shift, np.int64)
        groups = np.empty((min(len(starts), ranks[-1] - ranks[0]), buckets.GROUP_FIELDS), np.int64)
        out = starts, ends, counts[rows]
        group_count = buckets.group_by_rank(
            scattered, segments, first, ranks, layout, cursors, out, groups
        )
        _sort_groups(scattered, starts, groups[:group_count], context)
        start, stop = int(first_codes[first] - rows.start), first_codes[last] - rows.stop
        copy_sets(scattered, starts, ends, sets.codes[:stop], start)

    map_strided(sort_chunk, split_groups_into_chunks(first_rows, context), context, are_long=True)
    return True


def _sort_groups(
    codes: np.ndarray, starts: np.ndarray, groups: np.ndarray, context: ExecutionContext
) -> None:
    keys, scratch = np.empty_like(starts), np.empty_like(starts)
    lanes, digits = np.empty(2 * buckets.MAX_LANE_COUNT, codes.dtype), np.empty((64, 2), np.int64)
    while key_count := buckets.write_group_keys(codes, starts, groups, keys, lanes, digits):
        context.check_cancelled()
        keys[:key_count].sort()
        ties = np.empty((key_count // 2, buckets.GROUP_FIELDS), np.int64)
        groups = ties[: buckets.apply_sorted_keys(keys, groups, starts, scratch, ties)]

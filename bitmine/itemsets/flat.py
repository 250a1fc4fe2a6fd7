"""Many itemsets in CSR format. Pickled results name this module and `FlatSets`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from bitmine.itemsets.kernels.gather import copy_sets, locate_sets, mark_codes, recode_sets
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, map_chunks, map_strided, split_into_chunks


class FlatSets(NamedTuple):
    """Set `i` is `codes[offsets[i]:offsets[i + 1]]`: distinct item ids in ascending order."""

    offsets: np.ndarray  # int64, from 0 to len(codes)
    codes: np.ndarray  # get_code_dtype(item_count)

    @property
    def set_count(self) -> int:
        return len(self.offsets) - 1

    def get_lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def get_bounds(self, rows: slice) -> np.ndarray:
        """Return the offsets of a slice of the sets, including the end of its last set."""
        return self.offsets[rows.start : rows.stop + 1]

    def get_codes(self, rows: slice) -> np.ndarray:
        return self.codes[self.offsets[rows.start] : self.offsets[rows.stop]]


def get_code_dtype(item_count: int) -> np.dtype:
    """Return the narrowest supported dtype of item ids, which are most of a result's memory."""
    return np.dtype(np.uint16 if item_count <= 1 << 16 else np.uint32)


def compute_max_length(sets: FlatSets, context: ExecutionContext) -> int:
    def find_maximum(rows: slice) -> int:
        return int(np.diff(sets.get_bounds(rows)).max(initial=0))

    return max(map_chunks(find_maximum, sets.set_count, context))


def find_used_items(
    sets: FlatSets, item_count: int, context: ExecutionContext | None = None
) -> np.ndarray:
    """Return a Boolean mask of the items that occur in at least one set."""

    def mark_chunk(rows: slice) -> None:
        if not is_used.all():
            # A private mask, because threads that write to one cache line stall each other.
            chunk_mask = np.zeros(item_count, bool)
            mark_codes(sets.get_codes(rows), chunk_mask)
            is_used[chunk_mask] = True

    is_used = np.zeros(item_count, bool)
    map_chunks(mark_chunk, sets.set_count, context)
    return is_used


def take_sets(
    sets: FlatSets, indices: np.ndarray, context: ExecutionContext | None = None
) -> FlatSets:
    """Return a copy of the sets at the non-negative `indices`."""
    rows = np.ascontiguousarray(indices, np.int64)
    offsets = allocate_array(len(rows) + 1, np.int64, context)
    starts = allocate_array(len(rows), np.int64, context)
    offsets[0], ends = 0, offsets[1:]
    chunks = split_into_chunks(len(rows))

    def locate_chunk(chunk: slice) -> int:
        return locate_sets(sets.offsets, rows[chunk], starts[chunk], ends[chunk])

    def copy_chunk(task: tuple[slice, tuple[int, int]]) -> None:
        chunk, (start, stop) = task
        copy_sets(sets.codes, starts[chunk], ends[chunk], codes[:stop], start)

    code_counts = map_strided(locate_chunk, chunks, context)
    if min(code_counts) < 0:
        raise IndexError(f"an index is out of bounds for {sets.set_count} itemsets")
    codes = allocate_array(sum(code_counts), sets.codes.dtype, context)
    code_ranges = pairwise(accumulate(code_counts, initial=0))
    map_strided(copy_chunk, list(zip(chunks, code_ranges, strict=True)), context)
    return FlatSets(offsets, codes)


def concat_sets(parts: Sequence[FlatSets], context: ExecutionContext | None = None) -> FlatSets:
    """Concatenate sets whose item ids refer to the same labels."""
    offsets = allocate_array(sum(part.set_count for part in parts) + 1, np.int64, context)
    offsets[0] = row = 0
    if not parts:
        return FlatSets(offsets, np.empty(0, get_code_dtype(0)))
    for part in parts:
        np.add(part.offsets[1:], offsets[row], out=offsets[row + 1 : row + 1 + part.set_count])
        row += part.set_count
    dtype = np.result_type(*{part.codes.dtype for part in parts})
    codes = allocate_array(int(offsets[-1]), dtype, context)
    return FlatSets(offsets, np.concatenate([part.codes for part in parts], out=codes))


def recode_sorted_sets(
    sets: FlatSets, new_ids: np.ndarray, item_count: int, context: ExecutionContext | None = None
) -> FlatSets:
    """Like `recode_items` for sets in ascending order, without a copy if no id changes."""
    is_identity = (new_ids == np.arange(len(new_ids))).all()
    if is_identity and sets.codes.dtype == get_code_dtype(item_count):
        return sets
    return recode_items(sets, new_ids, item_count, context)


def recode_items(
    sets: FlatSets, new_ids: np.ndarray, item_count: int, context: ExecutionContext | None = None
) -> FlatSets:
    """Replace each id by `new_ids[id]`, and drop the items whose new id is negative.

    Each resulting set is sorted and has no duplicates, even where the input set is not.
    """
    new_ids = np.require(new_ids, np.int64, ["C", "W"])
    offsets = allocate_array(sets.set_count + 1, np.int64, context)
    codes = allocate_array(len(sets.codes), get_code_dtype(item_count), context)
    offsets[0] = 0

    def recode_chunk(rows: slice) -> int:
        bounds = sets.get_bounds(rows)
        output = codes[bounds[0] : bounds[-1]]
        return recode_sets(bounds, sets.codes, new_ids, offsets[1:][rows], output)

    chunks, stop = split_into_chunks(sets.set_count), 0
    for rows, code_count in zip(chunks, map_strided(recode_chunk, chunks, context), strict=True):
        start = sets.offsets[rows.start]
        if start != stop:  # Close the gap that dropped items left.
            codes[stop : stop + code_count] = codes[start : start + code_count]
        offsets[1:][rows] += stop
        stop += code_count
    return FlatSets(offsets, codes[:stop])

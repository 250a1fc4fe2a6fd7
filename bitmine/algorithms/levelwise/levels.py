"""Allocation of itemset batches, and their concatenation into a level."""

import numpy as np

from bitmine.algorithms.levelwise.kernels.candidates import index_batch
from bitmine.algorithms.levelwise.kernels.records import Level, LevelItemsets
from bitmine.errors import ResultTooLarge
from bitmine.primitives.ranges import split_range
from bitmine.primitives.sorted_array import SEARCH_PADDING
from bitmine.runtime import ExecutionContext

_MAX_LEVEL_SIZE = 2**31 - 1
# The charge for a batch is at least about the size of its Python objects.
_MIN_BATCH_WORDS = 128


def allocate_itemsets(
    set_count: int, length: int, mask_words: int, context: ExecutionContext
) -> LevelItemsets:
    """Return uninitialised itemsets, in one allocation because small searches make many."""
    word_count = (1 + mask_words + length) * set_count
    words = context.allocate(max(word_count, _MIN_BATCH_WORDS), np.int64)
    masks_end = (1 + mask_words) * set_count
    masks = words[set_count:masks_end].view(np.uint64).reshape(set_count, mask_words)
    sets, subset_indices = words[masks_end:word_count].view(np.int32).reshape(2, set_count, length)
    return LevelItemsets(sets, subset_indices, words[:set_count], masks)


def create_itemsets(
    sets: np.ndarray, counts: np.ndarray, mask_words: int, context: ExecutionContext
) -> LevelItemsets:
    """Return `sets` with subset indices of 0, and with their own items as closure masks."""
    itemsets = allocate_itemsets(len(sets), sets.shape[1], mask_words, context)
    itemsets.sets[:], itemsets.counts[:] = sets, counts
    itemsets.subset_indices.fill(0)
    itemsets.closure_masks.fill(0)
    if mask_words:
        for items in sets.T.astype(np.uint64):
            itemsets.closure_masks[np.arange(len(sets)), items >> 6] |= 1 << (items & 63)
    return itemsets


def slice_itemsets(itemsets: LevelItemsets, rows: slice) -> LevelItemsets:
    sets, subset_indices, counts, closure_masks = itemsets
    return LevelItemsets(sets[rows], subset_indices[rows], counts[rows], closure_masks[rows])


def take_itemsets(
    itemsets: LevelItemsets, indices: np.ndarray, context: ExecutionContext
) -> LevelItemsets:
    length, mask_words = itemsets.sets.shape[1], itemsets.closure_masks.shape[1]
    taken = allocate_itemsets(len(indices), length, mask_words, context)
    for source, target in zip(itemsets, taken, strict=True):
        source.take(indices, axis=0, out=target, mode="clip")  # The default mode is buffered.
    return taken


def build_level(
    batches: list[LevelItemsets], previous_level_size: int, context: ExecutionContext
) -> tuple[Level, np.ndarray]:
    """Move `batches` into a level. Return it, and the prefix sums of its itemsets' joins."""
    set_count = sum(len(batch.sets) for batch in batches)
    if set_count > _MAX_LEVEL_SIZE:
        raise ResultTooLarge(f"One level of the search has more than {_MAX_LEVEL_SIZE:,} itemsets.")
    itemsets = batches[0]
    if len(batches) > 1:
        length, mask_words = itemsets.sets.shape[1], itemsets.closure_masks.shape[1]
        itemsets = allocate_itemsets(set_count, length, mask_words, context)
    last_items = context.allocate(set_count + SEARCH_PADDING, np.int32)
    level = Level(itemsets, last_items, context.allocate((previous_level_size, 2), np.int32))
    for start, stop in split_range(previous_level_size):
        level.child_ranges[start:stop] = 0
        context.check_cancelled()
    join_offsets = context.allocate(set_count + 1, np.int64)
    join_offsets[0], start = 0, set_count
    while batches:
        batch = batches.pop()
        start, stop = start - len(batch.sets), start
        if batch is not itemsets:
            for source, target in zip(batch, itemsets, strict=True):
                target[start:stop] = source
        index_batch(batch, start, level, join_offsets[1:])
        context.check_cancelled()
    for start, stop in split_range(set_count, element_cost=64):
        np.cumsum(join_offsets[start : stop + 1], out=join_offsets[start : stop + 1])
        context.check_cancelled()
    return level, join_offsets

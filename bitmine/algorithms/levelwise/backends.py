"""The back ends that count candidates and compute closures. `cuda` has the one for GPUs."""

import functools
from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np

from bitmine.algorithms.levelwise.kernels.horizontal import (
    compute_closures_projected,
    count_projected,
)
from bitmine.algorithms.levelwise.kernels.records import (
    TIME_SLICE_COST,
    Candidates,
    LevelItemsets,
    RankedTidsets,
)
from bitmine.algorithms.levelwise.kernels.vertical import (
    compute_closure_masks,
    count_vertical,
    decode_masks,
    write_row_bitmaps,
)
from bitmine.algorithms.levelwise.ranked_database import BufferPool, RankedDatabase
from bitmine.algorithms.problem import Representation
from bitmine.jit import VECTOR_BITS, VECTOR_WORDS
from bitmine.primitives.csr import CsrArrays
from bitmine.runtime import allocate_aligned
from bitmine.transactions.database import NO_WEIGHTS

Device = Literal["cpu", "cuda"]

# Only the first transactions get row bitmaps, because they eliminate most closure candidates.
MAX_ROW_BITMAP_WORDS = 1 << 18
_BATCH_SIZE = 1 << 15
_MAX_TILE_WORDS, _CACHE_WORDS = 256, 1 << 16
_CLOSURE_BUFFER_LENGTH = 1 << 18


class CountingBackend(Protocol):
    """Counts candidates and computes closures. Several threads may call it concurrently."""

    name: str
    count_cost: float  # Estimated nanoseconds per candidate.
    batch_size: int  # The preferred number of candidates per call.
    tasks_per_thread: int  # For load balancing. With 0, a level is not split for the threads' sake.
    mask_words: int  # The required width of `LevelItemsets.closure_masks`.

    def count_candidates(self, candidates: Candidates) -> np.ndarray:
        """Return each candidate's support count."""

    def compute_closures(self, itemsets: LevelItemsets) -> Iterator[CsrArrays]:
        """Yield the itemsets' closures in order, in chunks, and complete their closure masks."""


def create_backend(
    database: RankedDatabase, device: Device, representation: Representation
) -> CountingBackend:
    if device == "cuda":
        from bitmine.algorithms.levelwise.cuda import create_cuda_backend  # It imports this module.

        return create_cuda_backend(database)
    if representation == "dense":
        return VerticalBackend(database)
    return HorizontalBackend(database)


def get_tile_words(item_count: int) -> int:
    """Return how many words of each tidset are counted at a time, so that all stay in the cache."""
    vector_count = max(4, _CACHE_WORDS // (VECTOR_WORDS * max(1, item_count)))
    return min(vector_count * VECTOR_WORDS, _MAX_TILE_WORDS)


def get_max_row_bitmap_count(mask_words: int) -> int:
    """Return how many of the first rows are also stored as bitmaps, to compute closures."""
    return MAX_ROW_BITMAP_WORDS // (VECTOR_BITS * mask_words) * VECTOR_BITS


def estimate_vertical_count_cost(plane_count: int, word_count: int) -> float:
    return 3.0 + plane_count * word_count / VECTOR_WORDS


class VerticalBackend:
    """The back end for dense data, with one tidset bitmap per item."""

    name = "columns"
    batch_size = _BATCH_SIZE
    tasks_per_thread = 4

    def __init__(self, database: RankedDatabase) -> None:
        self.count_cost = estimate_vertical_count_cost(database.plane_count, database.word_count)
        self.mask_words = -(-database.item_count // 64)
        self._database = database
        self._tidsets = database.build_tidsets()
        self._tile_words = min(get_tile_words(database.item_count), database.word_count)

    def count_candidates(self, candidates: Candidates) -> np.ndarray:
        counts = np.zeros(len(candidates.items), np.int64)
        word_count, prefix_range = self._database.word_count, (0, len(candidates.prefixes))
        stack = _allocate_stack(candidates, self._tile_words)
        tidset_count = (len(counts) + candidates.prefixes.size) * self._database.plane_count
        tile_cost = tidset_count * self._tile_words // VECTOR_WORDS
        stride = self._tile_words * max(1, TIME_SLICE_COST // tile_cost)
        for start in range(0, word_count, stride):
            word_range = start, min(start + stride, word_count)
            count_vertical(self._tidsets, candidates, prefix_range, word_range, stack, counts)
            self._database.context.check_cancelled()
        return counts

    def compute_closures(self, itemsets: LevelItemsets) -> Iterator[CsrArrays]:
        scratch, index = np.empty(self.mask_words + VECTOR_WORDS, np.uint64), 0
        while index < len(itemsets.sets):
            index = compute_closure_masks(
                self._tidsets, self._row_bitmaps, itemsets, index, scratch
            )
            self._database.context.check_cancelled()
        masks = itemsets.closure_masks
        while len(masks):
            closures = _allocate_closure_buffer(len(masks), self._database.item_count)
            closure_count = decode_masks(masks, closures)
            yield CsrArrays(closures.offsets[: closure_count + 1], closures.items)
            masks = masks[closure_count:]

    @functools.cached_property
    def _row_bitmaps(self) -> np.ndarray:
        context, row_count = self._database.context, 64 * self._database.word_count
        row_count = min(row_count, get_max_row_bitmap_count(self.mask_words))
        if not context.can_allocate(32 * row_count * self.mask_words):
            row_count = 0
        row_bitmaps = context.allocate((row_count, self.mask_words), np.uint64)
        write_row_bitmaps(self._tidsets, np.empty(64, np.uint64), row_bitmaps)
        return row_bitmaps


class HorizontalBackend:
    """The back end for sparse data, with memory proportional to the number of entries."""

    name = "rows"
    batch_size = _BATCH_SIZE
    tasks_per_thread = 4
    mask_words = 0

    def __init__(self, database: RankedDatabase) -> None:
        vectors_per_tidset = database.entry_count / (VECTOR_BITS * database.item_count + 1)
        self.count_cost = 8.0 + database.plane_count * vectors_per_tidset
        self._database = database
        self._transactions = database.transactions
        self._projections = _create_projection_pool(database)

    def count_candidates(self, candidates: Candidates) -> np.ndarray:
        counts = np.zeros(len(candidates.items), np.int64)
        stack, prefix = _allocate_stack(candidates, _MAX_TILE_WORDS), 0
        with self._projections.acquire_buffer() as projection:
            while prefix < len(candidates.prefixes):
                prefix = count_projected(
                    self._transactions, candidates, prefix, projection, stack, counts
                )
                self._database.context.check_cancelled()
        return counts

    def compute_closures(self, itemsets: LevelItemsets) -> Iterator[CsrArrays]:
        # Closures do not depend on weights, and projecting those takes longer than the items.
        sets, transactions = itemsets.sets, self._transactions._replace(weights=NO_WEIGHTS)
        while len(sets):
            closures = _allocate_closure_buffer(len(sets), self._database.item_count)
            with self._projections.acquire_buffer() as projection:
                closure_count = compute_closures_projected(transactions, sets, projection, closures)
            yield CsrArrays(closures.offsets[: closure_count + 1], closures.items)
            sets = sets[closure_count:]


def _allocate_stack(candidates: Candidates, tile_words: int) -> np.ndarray:
    return allocate_aligned((candidates.prefixes.shape[1] + 1, tile_words), np.uint64)


def _allocate_closure_buffer(set_count: int, item_count: int) -> CsrArrays:
    """Return a buffer of bounded size for up to `set_count` closures, and always for one."""
    entry_count = min(set_count * item_count, _CLOSURE_BUFFER_LENGTH) + item_count
    return CsrArrays(np.zeros(set_count + 1, np.int64), np.empty(entry_count, np.int32))


def _create_projection_pool(database: RankedDatabase) -> BufferPool[RankedTidsets]:
    """Return buffers for any item's projected database: its tidset, later items' and scratch.

    Later items have at least as many occurrences, so a buffer takes about one bit per entry.
    """
    context, item_count = database.context, database.item_count
    vector_counts = np.maximum(1, -(-database.occurrence_counts // VECTOR_BITS))
    total_vectors = int((vector_counts * np.arange(item_count + 1, 1, -1)).max(initial=0))
    plane_words = int(vector_counts.max(initial=0)) * VECTOR_WORDS
    return BufferPool(
        lambda: RankedTidsets(
            context.allocate((total_vectors, VECTOR_WORDS), np.uint64),
            context.allocate_zeros(item_count, np.int64),
            context.allocate((database.plane_count, plane_words), np.uint64),
        )
    )

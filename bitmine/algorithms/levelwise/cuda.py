"""The back end that counts candidates on an NVIDIA GPU. Closures are computed on the CPU."""

import importlib
import threading
from typing import Any

import numpy as np

from bitmine.algorithms.levelwise.backends import VerticalBackend
from bitmine.algorithms.levelwise.kernels.records import Candidates
from bitmine.algorithms.levelwise.kernels.tiling import (
    TILE_ITEMS,
    TILE_PREFIXES,
    TileLayout,
    find_group_items,
    write_candidate_indices,
)
from bitmine.algorithms.levelwise.ranked_database import RankedDatabase
from bitmine.errors import ResultTooLarge
from bitmine.primitives.csr import CsrArrays, compute_offsets
from bitmine.primitives.sorting import allocate_bitmap_set, argsort_integers
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array
from bitmine.transactions.database import VerticalBitmap

MIN_COMPUTE_CAPABILITY = (8, 0)
MIN_STRIPE_WORDS, MAX_STRIPE_WORDS = 256, 4096
MIN_GRID_WIDTH = 128  # numba-cuda-mlir warns about smaller grids. Surplus warps return at once.
_TARGET_WARP_COUNT = 1 << 14  # A batch of few tiles gets shorter stripes, to occupy the device.
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 1 << 15, 1 << 19
_MAX_LAUNCH_WORDS = 1 << 39  # Candidates times words per launch, during which Ctrl-C waits.
_WORDS_PER_NANOSECOND = 10_000
_STAGING_WORDS = 1 << 17

_verified_device_ids: set[int] = set()


def load_kernel_module() -> Any:
    """Import the CUDA kernel's module, or raise an error that names what is missing."""
    try:
        module = importlib.import_module("bitmine.algorithms.levelwise.kernels.tensor_core")
    except ImportError as error:
        raise ImportError(
            f"device='cuda' needs numba-cuda-mlir: pip install 'bitmine[cuda]' ({error})"
        ) from error
    if not module.cuda.is_available() or not len(module.cuda.gpus):
        raise ValueError(
            "device='cuda' needs an NVIDIA GPU, its driver and the libraries of bitmine[cuda], but "
            f"CUDA is unavailable: {module.cuda.cuda_error() or 'no device or no NVVM library'}"
        )
    if (capability := module.cuda.get_current_device().compute_capability) < MIN_COMPUTE_CAPABILITY:
        raise ValueError(
            "device='cuda' needs compute capability 8.0 or later for the kernel of bitmine[cuda], "
            f"but the GPU has {capability[0]}.{capability[1]}"
        )
    return module


def create_cuda_backend(database: RankedDatabase) -> "CudaBackend":
    module = load_kernel_module()
    if (device_id := module.cuda.get_current_device().id) not in _verified_device_ids:
        _verify_device(module, database.context.create_child_context())
        _verified_device_ids.add(device_id)
    return CudaBackend(database, module)


class CudaBackend(VerticalBackend):
    """Counts on the calling thread's current device, one batch at a time.

    The tidsets and weight planes are uploaded once if they fit half of the free device memory.
    Otherwise each batch streams them in blocks of transactions.
    """

    name = "cuda"
    tasks_per_thread = 1  # Larger batches fill their tiles better.

    def __init__(self, database: RankedDatabase, module: Any) -> None:
        super().__init__(database)
        word_count, cuda = database.word_count, module.cuda
        self.count_cost = 10.0 + database.plane_count * word_count / _WORDS_PER_NANOSECOND
        self.batch_size = max(
            _MIN_BATCH_SIZE, min(_MAX_LAUNCH_WORDS // word_count, _MAX_BATCH_SIZE)
        )
        self._module, self._lock = module, threading.Lock()
        self._device = cuda.gpus[cuda.get_current_device().id]
        tidset_count = database.item_count + database.plane_count
        free_bytes = cuda.current_context().get_memory_info().free
        step_count = free_bytes // 2 // (8 * module.STEP_WORDS * tidset_count)
        if not step_count:
            raise ResultTooLarge(
                f"The GPU has {free_bytes:,} bytes free, too few for {database.item_count:,} items."
            )
        self._block_words = min(word_count, step_count * module.STEP_WORDS)
        self._device_tidsets = cuda.device_array(tidset_count * self._block_words, np.int64)
        self._resident_block_start: int | None = None

    def count_candidates(self, candidates: Candidates) -> np.ndarray:
        database, module, cuda = self._database, self._module, self._module.cuda
        layout = build_tile_layout(candidates, database.item_count, database.context)
        counts, tile_count = np.zeros(len(candidates.items), np.int64), len(layout.tiles)
        stripe_words = 1 << (tile_count * self._block_words // _TARGET_WARP_COUNT).bit_length()
        stripe_words = max(MIN_STRIPE_WORDS, min(stripe_words, MAX_STRIPE_WORDS))
        grid_width = max(MIN_GRID_WIDTH, -(-tile_count // module.WARPS_PER_BLOCK))
        with self._lock, self._device:
            database.context.check_cancelled()
            arrays = [cuda.to_device(array) for array in (*layout, counts)]
            for start in range(0, database.word_count, self._block_words):
                word_count = min(self._block_words, database.word_count - start)
                self._upload_block(start, word_count)
                grid = grid_width, -(-word_count // stripe_words)
                launch_kernel = module.count_tiles[grid, (module.WARP_SIZE, module.WARPS_PER_BLOCK)]
                block = self._device_tidsets, self._block_words, word_count, stripe_words
                for plane in range(database.plane_count):
                    launch_kernel(*block, database.item_count + plane, plane, *arrays)
                    cuda.synchronize()
                    database.context.check_cancelled()
            return arrays[-1].copy_to_host(counts)

    def _upload_block(self, start: int, word_count: int) -> None:
        """Copy `word_count` words from `start` of each tidset and plane, unless resident."""
        if self._resident_block_start == start:
            return
        self._resident_block_start, stride = None, self._block_words
        words, planes = self._tidsets.words.ravel(), self._tidsets.weight_planes
        tidsets = [words[offset + start :] for offset in self._tidsets.starts.tolist()]
        tidsets = [tidset[:word_count] for tidset in (*tidsets, *planes[:, start:])]
        # Short tidsets are copied in groups, because each copy has a fixed cost.
        staging = np.zeros((_STAGING_WORDS // stride, stride), np.uint64)
        group_size = max(1, len(staging))
        for first in range(0, len(tidsets), group_size):
            source, *others = tidsets[first : first + group_size]
            if others:
                np.stack([source, *others], out=staging[: 1 + len(others), :word_count])
                source = staging[: 1 + len(others)].ravel()
            target = self._device_tidsets[first * stride : first * stride + len(source)]
            target.copy_to_device(source.view(np.int64))
            self._database.context.check_cancelled()
        self._resident_block_start = start


def build_tile_layout(
    candidates: Candidates, item_count: int, context: ExecutionContext
) -> TileLayout:
    """Group the prefixes by their last item, because such prefixes have similar candidate items."""
    order = np.flatnonzero(np.diff(candidates.offsets))
    order = order[argsort_integers(candidates.prefixes[order, -1])]
    group_count = -(-len(order) // TILE_PREFIXES)
    offsets, items = np.zeros(group_count + 1, np.int64), np.empty_like(candidates.items)
    find_group_items(candidates, order, allocate_bitmap_set(item_count), CsrArrays(offsets, items))
    group_items = CsrArrays(offsets, items[: offsets[-1]])
    indices = allocate_array(TILE_PREFIXES * len(group_items.items), np.int32, context)
    indices.fill(-1)
    write_candidate_indices(candidates, order, group_items, np.empty(item_count, np.int64), indices)
    tile_offsets = compute_offsets(-(-np.diff(offsets) // TILE_ITEMS))
    groups = np.arange(group_count).repeat(np.diff(tile_offsets))
    first_columns = offsets[groups] + TILE_ITEMS * (np.arange(len(groups)) - tile_offsets[groups])
    column_counts = np.minimum(offsets[groups + 1] - first_columns, TILE_ITEMS)
    tiles = np.stack([groups, first_columns, column_counts], axis=1, dtype=np.int32)
    # The last group is padded with repeated prefixes, which have no candidate indices.
    prefixes = candidates.prefixes[np.resize(order, (group_count, TILE_PREFIXES))]
    prefixes = np.ascontiguousarray(prefixes.transpose(0, 2, 1))
    return TileLayout(tiles, prefixes, group_items.items, indices)


def _verify_device(module: Any, context: ExecutionContext) -> None:
    """Count a seeded, weighted table on the device and on the CPU, and raise if they differ."""
    rng, row_count, item_count, prefix_count = np.random.default_rng(0), 1000, 70, 40
    table = np.pad(rng.random((item_count, row_count)) < 0.7, [(0, 0), (0, 1024 - row_count)])
    words = context.allocate((item_count, 1024 // 64), np.uint64)
    words[:] = np.packbits(table, axis=1, bitorder="little").view(np.uint64)
    source = VerticalBitmap(words, row_count).with_weights(rng.integers(1, 4, row_count))
    database = RankedDatabase(source, np.arange(item_count), context)
    is_candidate = rng.random((prefix_count, item_count)) < 0.5
    candidates = Candidates(
        rng.integers(item_count, size=(prefix_count, 2), dtype=np.int32),
        compute_offsets(is_candidate.sum(axis=1)),
        is_candidate.nonzero()[1].astype(np.int32),
    )
    expected = VerticalBackend(database).count_candidates(candidates)
    actual = CudaBackend(database, module).count_candidates(candidates)
    if mismatch_count := np.count_nonzero(actual != expected):
        raise RuntimeError(
            f"The self-check of device='cuda' failed: {mismatch_count} of {len(expected)} support "
            "counts differ from the CPU's. Check the NVIDIA driver and bitmine[cuda], or pass "
            "device='cpu'."
        )

"""The CUDA kernel that counts candidates on tensor cores. Importing it needs `bitmine[cuda]`.

`count[prefix, item] = popcount(prefix's tidset & item's tidset)` is a matrix product over bits. One
warp computes one tile of it, up to 32 prefixes by 64 items, over one stripe of the transactions.
"""

import numpy as np
from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import experimental

from bitmine.algorithms.levelwise.kernels.tiling import TILE_PREFIXES

WARP_SIZE, WARPS_PER_BLOCK = 32, 8
STEP_WORDS = 8  # The words of each tidset that a warp loads at a time: two per lane of a quad.


@cuda.jit(device=True, inline="always", annotations_as_signatures=False)
def _multiply_bits(
    sums: np.ndarray, m: int, n: int, low_prefix_word: int, high_prefix_word: int, item_word: int
) -> None:
    """Add a product of 16 prefixes, 8 items and 256 transactions to this lane's `sums[m, n]`.

    Lane `4 * quad + quad_lane` supplies 64 transactions of prefixes `quad` and `quad + 8`, and of
    item `quad`. It receives those prefixes' sums with item `2 * quad_lane` and the next one.
    """
    sum0, sum1, sum2, sum3 = sums[m, n, 0], sums[m, n, 1], sums[m, n, 2], sums[m, n, 3]
    sums[m, n, 0], sums[m, n, 1], sums[m, n, 2], sums[m, n, 3] = experimental.inline_ptx(
        "{ .reg .b32 a0, a1, a2, a3, b0, b1;"
        " mov.b64 {a0, a2}, $8; mov.b64 {a1, a3}, $9; mov.b64 {b0, b1}, $10;"
        " mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc"
        " {$0, $1, $2, $3}, {a0, a1, a2, a3}, {b0, b1}, {$4, $5, $6, $7}; }",
        "=r", sum0, "=r", sum1, "=r", sum2, "=r", sum3,
        "r", sum0, "r", sum1, "r", sum2, "r", sum3,
        "l", low_prefix_word, "l", high_prefix_word, "l", item_word,
    )  # fmt: skip


@cuda.jit(annotations_as_signatures=False)
def count_tiles(
    tidsets: np.ndarray,
    tidset_stride: int,
    word_count: int,
    stripe_words: int,
    plane_index: int,
    weight_shift: int,
    tiles: np.ndarray,
    prefixes: np.ndarray,
    items: np.ndarray,
    candidate_indices: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts` each candidate's transactions in one weight plane, times `2 ** weight_shift`.

    Tidset `i` is the `word_count` int64 words from `tidsets[i * tidset_stride]`, and the plane is
    tidset `plane_index`. The three word counts are multiples of `STEP_WORDS`. The next four arrays
    are a `TileLayout`. The block shape is (`WARP_SIZE`, `WARPS_PER_BLOCK`), and the grid's second
    dimension selects a stripe of `stripe_words` words.
    """
    tile = cuda.blockIdx.x * WARPS_PER_BLOCK + cuda.threadIdx.y
    if tile >= tiles.shape[0]:
        return
    quad, quad_lane = cuda.threadIdx.x // 4, cuda.threadIdx.x % 4
    group, first_column, column_count = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
    # The loops over these arrays are unrolled, so that they are held in registers.
    sums = cuda.local.array((2, 8, 4), np.int32)
    prefix_words = cuda.local.array((4, 2), np.int64)
    tile_items = cuda.local.array(8, np.int32)
    for n in experimental.unroll(range(8)):
        tile_items[n] = items[first_column + min(8 * n + quad, column_count - 1)]
        for m in range(2):
            for index in range(4):
                sums[m, n, index] = 0
    start = cuda.blockIdx.y * stripe_words
    for word in range(start + 2 * quad_lane, min(start + stripe_words, word_count), STEP_WORDS):
        pair = cuda.vector.load(tidsets, plane_index * tidset_stride + word, 2, alignment=16)
        for row in range(4):
            prefix_words[row, 0], prefix_words[row, 1] = pair.x, pair.y
        for depth in range(prefixes.shape[1]):
            for row in range(4):
                offset = prefixes[group, depth, 8 * row + quad] * tidset_stride + word
                pair = cuda.vector.load(tidsets, offset, 2, alignment=16)
                prefix_words[row, 0] &= pair.x
                prefix_words[row, 1] &= pair.y
        for n in experimental.unroll(range(8)):
            if 8 * n < column_count:  # This condition is the same in all lanes, as `mma` requires.
                offset = tile_items[n] * tidset_stride + word
                pair = cuda.vector.load(tidsets, offset, 2, alignment=16)
                for m in range(2):
                    low, high = 2 * m, 2 * m + 1
                    _multiply_bits(sums, m, n, prefix_words[low, 0], prefix_words[high, 0], pair.x)
                    _multiply_bits(sums, m, n, prefix_words[low, 1], prefix_words[high, 1], pair.y)
    for n in experimental.unroll(range(8)):
        for m in range(2):
            for index in range(4):
                row, column = 16 * m + 8 * (index // 2) + quad, 8 * n + 2 * quad_lane + index % 2
                if column < column_count:
                    candidate = candidate_indices[(first_column + column) * TILE_PREFIXES + row]
                    if candidate >= 0:
                        count = np.int64(sums[m, n, index]) << weight_shift
                        cuda.atomic.add(counts, candidate, count)

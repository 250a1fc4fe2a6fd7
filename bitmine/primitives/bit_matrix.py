"""Transposition of a 64 x 64 bit matrix in vector registers."""

from collections.abc import Callable

from bitmine.jit import (
    Pointer,
    Vector,
    inline_function,
    load_vector,
    select_lanes,
    store_vector,
    swap_lanes,
)

type VectorTile = tuple[Vector, ...]  # Eight vectors of eight words.
type DeltaSwap = Callable[[Vector, Vector, int, int], tuple[Vector, Vector]]


@inline_function
def _delta_swap_bits(low: Vector, high: Vector, distance: int, mask: int) -> tuple[Vector, Vector]:
    delta = ((low >> distance) ^ high) & mask
    return low ^ (delta << distance), high ^ delta


@inline_function
def _delta_swap_lanes(low: Vector, high: Vector, distance: int, mask: int) -> tuple[Vector, Vector]:
    return (
        select_lanes(low, mask, swap_lanes(high, distance)),
        select_lanes(swap_lanes(low, distance), mask, high),
    )


def _build_round(delta_swap: DeltaSwap) -> Callable[[VectorTile, int, int], VectorTile]:
    @inline_function
    def swap_halves(rows: VectorTile, distance: int, mask: int) -> VectorTile:
        """Delta-swap vector i with vector i + 4, and interleave. Three rounds restore the order."""
        a, e = delta_swap(rows[0], rows[4], distance, mask)
        b, f = delta_swap(rows[1], rows[5], distance, mask)
        c, g = delta_swap(rows[2], rows[6], distance, mask)
        d, h = delta_swap(rows[3], rows[7], distance, mask)
        return a, e, b, f, c, g, d, h

    return swap_halves


_swap_bit_blocks, _swap_lane_blocks = (
    _build_round(_delta_swap_bits),
    _build_round(_delta_swap_lanes),
)


@inline_function
def _transpose_lanes(rows: VectorTile) -> VectorTile:
    return _swap_lane_blocks(_swap_lane_blocks(_swap_lane_blocks(rows, 4, 0x0F), 2, 0x33), 1, 0x55)


@inline_function
def transpose_tile(tile: Pointer) -> None:
    """Transpose 64 words as a 64 x 64 bit matrix, in place, by recursive block swaps."""
    rows = (
        load_vector(tile, 0),
        load_vector(tile, 8),
        load_vector(tile, 16),
        load_vector(tile, 24),
        load_vector(tile, 32),
        load_vector(tile, 40),
        load_vector(tile, 48),
        load_vector(tile, 56),
    )
    rows = _swap_bit_blocks(_swap_bit_blocks(rows, 32, 0xFFFFFFFF), 16, 0xFFFF0000FFFF)
    rows = _transpose_lanes(_swap_bit_blocks(rows, 8, 0xFF00FF00FF00FF))
    rows = _swap_bit_blocks(_swap_bit_blocks(rows, 4, 0x0F0F0F0F0F0F0F0F), 2, 0x3333333333333333)
    rows = _transpose_lanes(_swap_bit_blocks(rows, 1, 0x5555555555555555))
    store_vector(tile, 0, rows[0])
    store_vector(tile, 8, rows[1])
    store_vector(tile, 16, rows[2])
    store_vector(tile, 24, rows[3])
    store_vector(tile, 32, rows[4])
    store_vector(tile, 40, rows[5])
    store_vector(tile, 48, rows[6])
    store_vector(tile, 56, rows[7])

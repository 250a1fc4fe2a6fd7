import numpy as np

from bitmine.jit import kernel, pointer
from bitmine.primitives.bit_matrix import transpose_tile
from bitmine.primitives.bitset import intersect_weighted


@kernel
def transpose_words(words):
    transpose_tile(pointer(words))


@kernel
def intersect_rows(left, right, out, exponents):
    return intersect_weighted(
        pointer(left), pointer(right), pointer(out), pointer(exponents), len(out)
    )


def pack_bits(bits):
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint64).ravel()


def test_a_tile_is_transposed():
    bits = np.random.default_rng(0).random((64, 64)) < 0.5
    transpose_words(words := pack_bits(bits))
    assert (words == pack_bits(bits.T.copy())).all()


def test_an_intersection_is_weighted_by_word():
    rng = np.random.default_rng(0)
    left, right = rng.random((2, 24, 64)) < 0.5
    exponents, out = rng.integers(0, 20, 24).astype(np.uint64), np.empty(24, np.uint64)
    weight = intersect_rows(pack_bits(left), pack_bits(right), out, exponents)
    assert weight == (left & right).sum(axis=1) @ 2**exponents
    assert (out == pack_bits(left & right)).all()

import pickle

import numpy as np
import pytest

from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import CsrArrays, compute_offsets
from bitmine.transactions.database import HorizontalDatabase, VerticalBitmap, choose_representation


def pack_tidsets(flags):
    padded = np.zeros((flags.shape[1], 64 * get_bitset_word_count(len(flags))), bool)
    padded[:, : len(flags)] = flags.T
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def build_vertical(flags):
    return VerticalBitmap(pack_tidsets(flags), len(flags))


def build_horizontal(flags):
    rows = CsrArrays(compute_offsets(flags.sum(axis=1)), flags.nonzero()[1].astype(np.int32))
    return HorizontalDatabase.from_raw_lists(rows, flags.shape[1])


@pytest.mark.parametrize("data_format", [build_vertical, build_horizontal])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (1, 1), (63, 65), (64, 64), (65, 3), (700, 130)])
def test_both_representations_round_trip(data_format, weighted, shape):
    rng = np.random.default_rng(0)
    flags = rng.random(shape) < rng.random(shape[1]) ** 2
    database, weights = data_format(flags), np.ones(len(flags), np.int64)
    if weighted:
        weights = rng.choice([0, 1, 5, 2**40 + 1], len(flags))
        database = database.with_weights(weights)
    database = pickle.loads(pickle.dumps(database))
    assert database.total_weight == weights.sum()
    assert np.array_equal(database.support_counts, weights @ flags)
    for item_count in (0, shape[1] // 2, shape[1]):
        items = rng.permutation(shape[1])[:item_count]
        expected = flags[weights > 0][:, items]
        out = np.full_like(pack_tidsets(expected), 7)
        assert database.to_bitsets(items, out) is out
        assert np.array_equal(out, pack_tidsets(expected))
        offsets, entries = database.to_csr(items)
        assert np.array_equal(offsets, compute_offsets(expected.sum(axis=1)))
        for row, row_flags in enumerate(expected):
            assert sorted(entries[offsets[row] : offsets[row + 1]]) == list(
                np.flatnonzero(row_flags)
            )


@pytest.mark.parametrize("data_format", [build_vertical, build_horizontal])
@pytest.mark.parametrize(
    ("density", "expected"), [(0.005, HorizontalDatabase), (0.3, VerticalBitmap)]
)
def test_the_smaller_representation_is_chosen(data_format, density, expected):
    flags = np.random.default_rng(0).random((2000, 200)) < density
    database = choose_representation(data_format(flags))
    assert type(database) is expected
    assert np.array_equal(database.to_bitsets(np.arange(200)), pack_tidsets(flags))

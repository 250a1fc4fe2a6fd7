"""Synthetic tables, each with a shape that is hard for some miner, and its `min_count`."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

Shape = tuple[sparse.csr_array, int]


def _build_matrix(rows: np.ndarray, items: np.ndarray) -> sparse.csr_array:
    return sparse.coo_array((np.ones(len(rows), bool), (rows, items))).tocsr()


def _generate_zipf_baskets(row_count: int, item_count: int) -> sparse.csr_array:
    rng = np.random.default_rng(0)
    sizes = rng.geometric(1 / 8, row_count)
    cumulative_weights = np.cumsum(1 / np.arange(1, item_count + 1) ** 1.1)
    items = (cumulative_weights / cumulative_weights[-1]).searchsorted(rng.random(sizes.sum()))
    table = _build_matrix(np.arange(row_count).repeat(sizes), items)
    table.resize(row_count, item_count)
    return table


def make_clickstream(row_count: int = 1_000_000) -> Shape:
    """A million visits to 50,000 pages, a few of them very popular."""
    return _generate_zipf_baskets(row_count, 50_000), row_count // 10_000


def make_mixed() -> Shape:
    """Half a million rows with 20 dense columns, and 5 of 10,000 rare ones each."""
    rng, row_count = np.random.default_rng(0), 500_000
    common = sparse.csr_array(rng.random((row_count, 20)) < np.linspace(0.2, 0.8, 20))
    rare = _build_matrix(np.arange(row_count).repeat(5), rng.integers(10_000, size=5 * row_count))
    return sparse.hstack([common, rare], "csr"), 100


def make_replicated() -> Shape:
    """60,000 sparse baskets, 16 times each."""
    return sparse.vstack([_generate_zipf_baskets(60_000, 20_000)] * 16, "csr"), 80


def make_long_baskets() -> Shape:
    """100,000 short baskets, and 12 that each have half of the 20,000 items."""
    rng = np.random.default_rng(1)
    long = np.zeros((12, 20_000), bool)
    for basket in long:
        basket[rng.choice(20_000, 10_000, replace=False)] = True
    return sparse.vstack(
        [_generate_zipf_baskets(100_000, 20_000), sparse.csr_array(long)], "csr"
    ), 10


def make_tall_categorical(row_count: int = 400_000) -> Shape:
    """400,000 rows of 14 columns, each with 9 values of geometrically decreasing frequency."""
    weights = 0.45 ** np.arange(9)
    values = np.random.default_rng(0).choice(9, (row_count, 14), p=weights / weights.sum())
    items = values + np.arange(0, 14 * 9, 9)
    return _build_matrix(np.arange(row_count).repeat(14), items.ravel()), row_count // 1_000


def make_short_wide() -> Shape:
    """23 rows of 4,000 items."""
    return sparse.csr_array(np.random.default_rng(0).random((23, 4_000)) < 0.4), 2


def make_duplicate_columns() -> Shape:
    """40 columns, 16 times each."""
    distinct = np.random.default_rng(0).random((2_000, 40)) < 0.3
    return sparse.csr_array(distinct.repeat(16, axis=1)), 12


def make_staircase() -> Shape:
    """2,000 columns, each a subset of the previous one."""
    return sparse.csr_array(np.tile(np.tri(2_000, dtype=bool), (10, 1))), 1


SHAPES: dict[str, Callable[[], Shape]] = {
    make_shape.__name__.removeprefix("make_"): make_shape
    for make_shape in (
        make_clickstream,
        make_mixed,
        make_replicated,
        make_long_baskets,
        make_tall_categorical,
        make_short_wide,
        make_duplicate_columns,
        make_staircase,
    )
}

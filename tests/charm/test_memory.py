"""CHARM's own allocations are charged to the budget, whatever the shape and the thread count."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import bitmine as bm
from tests.charm.plans import REPRESENTATIONS, create_plan


def generate_data(shape):
    """Return transactions and a `min_count` at which the result is small."""
    rng = np.random.default_rng(0)
    if shape == "long":
        return bm.Transactions([range(start, 30_000) for start in range(3)] + [[0]] * 70), 1
    if shape == "wide":
        return bm.Transactions(sparse.random_array((2000, 60_000), density=1e-3, rng=rng) > 0), 4
    weights = rng.integers(1, 1000, 300_000)
    data = bm.Transactions(rng.random((300_000, 12)) < 0.3, weights=weights)
    return data, int(weights.sum()) // 20


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize("shape", ["long", "wide", "tall"])
def test_peak_memory_is_accounted_for(shape, representation):
    data, min_count = generate_data(shape)
    query = {"min_count": min_count, "algorithm": create_plan(representation), "n_jobs": 8}
    bm.count_itemsets(data, max_memory=1 << 30, **query)  # Compiles the kernels.
    tracemalloc.start()
    try:
        result = bm.count_itemsets(data, max_memory=1 << 30, **query)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    charged_bytes = result.attrs["bitmine"]["stats"]["peak_bytes"]
    assert peak_bytes < 1.5 * charged_bytes + (4 << 20)
    with pytest.raises(bm.ResultTooLarge):
        bm.count_itemsets(data, max_memory=charged_bytes // 64, **query)

"""Every combination of constraints selects what the definitions select."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms import AClose, HashClose
from tests.levelwise.helpers import (
    REPRESENTATIONS,
    assert_equals_brute_force,
    force_options,
    make_onehot,
)

CONSTRAINTS = ("top_k", "min_len", "max_len", "include", "exclude")
COMBINATIONS = [names for size in range(6) for names in combinations(CONSTRAINTS, size)]


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_constraints_equal_brute_force(representation, names):
    # With small batches, the threshold of `top_k` rises within a level.
    algorithms = [
        force_options(algorithm, representation=representation, batch_size=5)
        for algorithm in (AClose(), HashClose(), HashClose(buckets=31))
    ]
    set_count, first_seed = 0, 2 * COMBINATIONS.index(names)
    for seed in (first_seed, first_seed + 1):
        rng = np.random.default_rng(seed)
        table = make_onehot(rng.choice([8, 30, 70]), 9, rng.uniform(0.4, 0.8), seed)
        table[:, 6] |= rng.random() < 0.3
        table[0] = True
        baskets = [np.flatnonzero(row).tolist() for row in table]
        weights = rng.integers(1, 4, len(baskets)) if seed % 2 else None
        items, min_len = rng.permutation(9).tolist(), int(rng.integers(2, 4))
        values = {
            "top_k": int(rng.choice([1, 4, 25])),
            "min_len": min_len,
            "max_len": min_len + int(rng.integers(3)),
            "include": items[: rng.integers(1, 3)],
            "exclude": items[-rng.integers(1, 3) :],
        }
        query = {"min_count": int(rng.integers(1, 4))} | {name: values[name] for name in names}
        set_count += assert_equals_brute_force(algorithms, baskets, weights, **query)
    assert set_count > 0


@pytest.mark.parametrize("include", [[], [1500]])
@pytest.mark.parametrize("min_count", [1, 4])
def test_pairs_of_rare_and_common_items_equal_brute_force(min_count, include):
    """A rare item's counters are listed as they are touched, and a common item's are scanned."""
    rng = np.random.default_rng(min_count)
    items = rng.permutation(3000)
    baskets = [{*items[rng.zipf(1.2, 6) % 3000].tolist(), *include} for _ in range(3000)]
    weights, expected = rng.integers(1, 4, len(baskets)), Counter()
    for basket, weight in zip(baskets, weights.tolist(), strict=True):
        for length in range(not include, 3):
            for subset in combinations(basket - set(include), length):
                expected[tuple(sorted([*subset, *include]))] += weight
    result = bm.frequent_itemsets(
        bm.Transactions(baskets, weights=weights),
        min_count=min_count,
        max_len=2 + len(include),
        include=include,
        algorithm=force_options(HashClose(), representation="sparse", batch_size=500),
    )
    rows = sorted((-count, len(itemset), itemset) for itemset, count in expected.items())
    assert [
        (-row.count, row.length, tuple(sorted(row.itemsets))) for row in result.itertuples()
    ] == [row for row in rows if -row[0] >= min_count]

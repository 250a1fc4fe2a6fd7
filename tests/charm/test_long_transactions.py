"""Transactions too long for subset enumeration. A closed itemset is an intersection of some."""

from itertools import combinations

import numpy as np
import pytest

import bitmine as bm
from tests import oracle
from tests.charm.plans import REPRESENTATIONS, create_plan, generate_run_options, get_statistics
from tests.random_queries import get_pairs


def assert_equals_intersections(matrix, weights, min_count, representations=REPRESENTATIONS):
    """Check the closed and maximal itemsets. Return the data, and those two as sorted pairs."""
    baskets = [np.flatnonzero(row).tolist() for row in matrix]
    data = bm.Transactions(baskets, weights=weights)
    counts, maximal_counts = oracle.find_intersections(baskets, min_count, weights), {}
    for itemset in sorted(counts, key=len, reverse=True):
        if not any(itemset < other for other in maximal_counts):
            maximal_counts[itemset] = counts[itemset]
    closed, maximal = oracle.sort_itemsets(counts), oracle.sort_itemsets(maximal_counts)
    for options in generate_run_options():
        if options["algorithm"].representation in representations:
            assert get_pairs(bm.closed_itemsets(data, min_count=min_count, **options)) == closed
            assert get_pairs(bm.maximal_itemsets(data, min_count=min_count, **options)) == maximal
    return data, closed, maximal


@pytest.mark.parametrize("seed", range(12))
def test_few_transactions_with_many_items(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(2, 11)
    matrix = rng.random((row_count, rng.integers(600, 1500))) < rng.uniform(0.5, 0.8)
    matrix[0] |= seed % 3 == 0
    weights = rng.integers(1, 5, row_count) if seed % 2 else None
    min_count = int(rng.integers(1, 3))
    data, closed, _ = assert_equals_intersections(matrix, weights, min_count, ["dense"])
    query = {"min_count": min_count, "algorithm": create_plan("dense", reduction="transpose")}
    result = bm.closed_itemsets(data, min_len=20, **query)
    assert get_statistics(result)["route"] == "transposed"
    assert get_pairs(result) == [pair for pair in closed if len(pair[0]) >= 20]
    top = bm.closed_itemsets(data, max_len=300, top_k=9, **query)
    assert get_pairs(top) == [pair for pair in closed if len(pair[0]) <= 300][:9]


@pytest.mark.parametrize("seed", range(9))
def test_subtrees_without_maximal_itemsets_are_pruned(seed):
    rng, min_count = np.random.default_rng(seed), 1 + seed % 3
    matrix = rng.random((rng.integers(16, 30 - 3 * min_count), rng.choice([100, 900]))) < 0.5
    matrix = np.vstack([matrix, matrix[:2], matrix[2:4] & matrix[4:6]])
    weights = rng.integers(1, 3, len(matrix)) if seed % 2 else np.ones(len(matrix), int)
    # A maximal itemset is the intersection of at most `min_count` transactions.
    intersections = {
        frozenset(np.flatnonzero(matrix[list(rows)].all(axis=0)).tolist())
        for size in range(1, min_count + 1)
        for rows in combinations(range(len(matrix)), size)
        if weights[list(rows)].sum() >= min_count
    }
    expected = {
        itemset: int(weights[matrix[:, list(itemset)].all(axis=1)].sum())
        for itemset in intersections
        if itemset and not any(itemset < other for other in intersections)
    }
    data = bm.Transactions(matrix, weights=weights)
    for representation in REPRESENTATIONS:
        result = bm.maximal_itemsets(
            data, min_count=min_count, algorithm=create_plan(representation)
        )
        assert get_pairs(result) == oracle.sort_itemsets(expected)
        assert get_statistics(result)["nodes"] < 200 * len(expected)


def test_transactions_of_low_weight_prevent_transposition():
    low_weight_rows = np.random.default_rng(0).random((40, 1600)) < 0.8
    matrix = np.vstack([low_weight_rows, np.eye(160, dtype=bool).repeat(10, axis=1)])
    data = bm.Transactions(matrix, weights=[1] * 40 + [1000] * 160)
    assert get_statistics(bm.closed_itemsets(data, min_count=500))["route"] != "transposed"


@pytest.mark.parametrize("seed", range(8))
def test_few_long_transactions_among_short_ones(seed):
    rng = np.random.default_rng(seed)
    short = rng.random((900, 700)) < 2.0 / np.arange(3, 703) ** 0.9 / 4
    matrix = rng.permutation(np.vstack([short, rng.random((rng.integers(1, 5), 700)) < 0.9]))
    weights = rng.integers(1, 3, len(matrix)) if seed % 2 else None
    assert_equals_intersections(matrix, weights, int(rng.integers(4, 7)))


@pytest.mark.parametrize("seed", range(4))
def test_many_equal_and_nested_columns(seed):
    rng = np.random.default_rng(seed)
    distinct = rng.random((rng.choice([40, 700]), 8)) < 0.5
    nested = np.arange(150) < rng.integers(0, 6, (len(distinct), 1)) * 30
    matrix = np.hstack([distinct.repeat(rng.integers(1, 90, 8), axis=1), nested])
    weights, min_count = rng.integers(1, 5, len(matrix)) if seed % 2 else None, rng.integers(1, 9)
    matrix = rng.permutation(matrix, axis=1)
    data, closed, maximal = assert_equals_intersections(matrix, weights, min_count)
    plan = create_plan("dense", reduction="merge_duplicate_items")
    result = bm.closed_itemsets(data, min_count=min_count, algorithm=plan)
    assert get_statistics(result)["copies"] > 100
    assert get_pairs(result) == closed
    assert get_pairs(bm.maximal_itemsets(data, min_count=min_count, algorithm=plan)) == maximal


@pytest.mark.parametrize("seed", range(12))
def test_charm_equals_a_close_beyond_brute_force(seed):
    rng = np.random.default_rng(seed)
    shape = row_count, item_count = rng.choice([40, 300, 5000]), rng.choice([50, 200, 900])
    patterns = rng.random((12, item_count)) < rng.uniform(5, 25) / item_count
    matrix = patterns[rng.integers(12, size=row_count)] & (rng.random(shape) < 0.7)
    matrix |= rng.random(shape) < 3 / item_count
    data = bm.Transactions(matrix, weights=rng.integers(1, 9, row_count) if seed % 2 else None)
    min_count = int(bm.closed_itemsets(data, top_k=20_000)["count"].iloc[-1]) + 1
    expected = bm.closed_itemsets(data, min_count=min_count, algorithm="a-close")
    for representation in REPRESENTATIONS:
        plan = create_plan(representation)
        assert bm.closed_itemsets(data, min_count=min_count, algorithm=plan).equals(expected), plan

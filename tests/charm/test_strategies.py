"""Projection, the zeta transform and compressed classes: each runs, and equals the definitions."""

import functools
import operator
from collections import Counter

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms.charm import root_database
from bitmine.algorithms.charm.search_input import SearchTuning
from tests import oracle
from tests.charm.plans import (
    MINIMAL_BUFFERS,
    REPRESENTATIONS,
    create_plan,
    generate_run_options,
    get_statistics,
)
from tests.random_queries import MINERS, get_pairs


def generate_wide_matrix(seed):
    """Return patterns with noise, and equal and nested columns; weights; and a `min_count`."""
    rng = np.random.default_rng(seed)
    shape = row_count, item_count = [(60, 90), (250, 140), (900, 200)][seed % 3]
    patterns = rng.random((6, item_count)) < 7 / item_count
    matrix = patterns[rng.integers(6, size=row_count)] & (rng.random(shape) < 0.75)
    matrix |= rng.random(shape) < rng.uniform(0.05, 0.09)
    nested = matrix[:, 10:20] & (rng.random((row_count, 10)) < 0.9)
    matrix = np.hstack([matrix, matrix[:, :10], nested])
    weights = rng.choice([1, 1, 1, 1, 2, 5], row_count) if seed % 2 else np.ones(row_count, int)
    top = bm.frequent_itemsets(bm.Transactions(matrix, weights=weights), top_k=8000)
    return matrix, weights, int(top["count"].iloc[-1]) + 1


def mine_by_definition(family, matrix, weights, min_count):
    """Return the sorted itemsets of `family`, from tidsets stored as Python integers."""
    rows = np.packbits(matrix.repeat(weights, axis=0), axis=0)
    columns = [int.from_bytes(column.tobytes()) for column in rows.T]
    tidsets, level = {}, [((), functools.reduce(operator.or_, columns))]
    while level:
        level = [
            ((*items, item), intersection)
            for items, tidset in level
            for item in range(items[-1] + 1 if items else 0, len(columns))
            if (intersection := tidset & columns[item]).bit_count() >= min_count
        ]
        tidsets |= {frozenset(items): tidset for items, tidset in level}
    if family == "closed":
        closures = {}
        for itemset, tidset in tidsets.items():
            closures[tidset] = closures.get(tidset, frozenset()) | itemset
        tidsets = {itemset: tidset for tidset, itemset in closures.items()}
    if family == "maximal":
        subsets = {itemset - {item} for itemset in tidsets for item in itemset}
        tidsets = {itemset: tidsets[itemset] for itemset in tidsets.keys() - subsets}
    return oracle.sort_itemsets(
        {itemset: tidset.bit_count() for itemset, tidset in tidsets.items()}
    )


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("family", ["closed", "frequent"])
def test_compressed_classes_equal_the_definition(family, seed):
    matrix, weights, min_count = generate_wide_matrix(seed)
    data = bm.Transactions(matrix, weights=weights)
    mine = functools.partial(MINERS[family], data, min_count=min_count)
    expected, statistics = mine_by_definition(family, matrix, weights, min_count), Counter()
    for representation in REPRESENTATIONS:
        plan = create_plan(representation)
        result = mine(algorithm=plan, n_jobs=1)
        statistics.update(
            {name: get_statistics(result)[name] for name in ("compacted", "small_classes")}
        )
        assert get_pairs(result) == expected
        assert mine(algorithm=create_plan(representation, order="decreasing")).equals(result)
        assert mine(algorithm=create_plan(representation, MINIMAL_BUFFERS), n_jobs=3).equals(result)
        assert get_pairs(mine(algorithm=plan, top_k=500)) == expected[:500]
        in_range = [pair for pair in expected if 3 <= len(pair[0]) <= 4]
        assert get_pairs(mine(algorithm=plan, min_len=3, max_len=4)) == in_range
        for tuning in SearchTuning(use_small_classes=False), SearchTuning(max_output_sets=7):
            other = mine(algorithm=create_plan(representation, tuning))
            assert other.equals(result)
            assert tuning.use_small_classes or get_statistics(other)["small_classes"] == 0
    assert statistics["compacted"] > 0
    assert statistics["small_classes"] > 0
    plan = create_plan("dense", SearchTuning(use_compressed_classes=False))
    assert get_statistics(mine(algorithm=plan))["compacted"] == 0


@pytest.mark.parametrize("max_weight", [1, 3])
@pytest.mark.parametrize("family", ["closed", "frequent"])
def test_projection_and_the_zeta_transform_run_on_dense_data(family, max_weight):
    rng = np.random.default_rng(0)
    patterns = rng.random((300, 26)) < 0.7
    matrix, weights = patterns[rng.integers(300, size=5000)], rng.integers(1, max_weight + 1, 5000)
    min_count = int(weights.sum()) // 5
    mine = functools.partial(
        MINERS[family], bm.Transactions(matrix, weights=weights), min_count=min_count, n_jobs=1
    )
    result = mine(algorithm=create_plan("dense"))
    expanded = mine(algorithm=create_plan("dense", SearchTuning(use_zeta_transform=False)))
    assert (
        get_pairs(result)
        == get_pairs(expanded)
        == mine_by_definition(family, matrix, weights, min_count)
    )
    statistics = get_statistics(result)
    assert statistics["tables"] > 0
    assert statistics["cubes"] > 0
    assert statistics["nodes"] < len(result) / 10
    assert get_statistics(expanded)["cubes"] == 0
    assert get_statistics(expanded)["nodes"] > len(result) / 2


def test_projection_runs_for_maximal_itemsets():
    matrix = np.random.default_rng(0).random((5000, 14)) < 0.7
    result = bm.maximal_itemsets(matrix, min_count=600, algorithm=create_plan("dense"), n_jobs=1)
    frequent = dict(mine_by_definition("frequent", matrix, 1, 600))
    subsets = {itemset - {item} for itemset in frequent for item in itemset}
    assert get_pairs(result) == [pair for pair in frequent.items() if pair[0] not in subsets]
    assert get_statistics(result)["tables"] > 0


@pytest.mark.parametrize("max_len", [1, 2, 3])
@pytest.mark.parametrize("family", ["closed", "frequent"])
def test_the_last_level_is_output_without_expansion(family, max_len):
    for seed in range(3, 6):
        matrix, weights, min_count = generate_wide_matrix(seed)
        data = bm.Transactions(matrix, weights=weights)
        itemsets = mine_by_definition(family, matrix, weights, min_count)
        expected = [pair for pair in itemsets if len(pair[0]) <= max_len]
        for options in generate_run_options():
            result = MINERS[family](data, min_count=min_count, max_len=max_len, **options)
            assert get_pairs(result) == expected
            statistics = get_statistics(result)
            assert statistics["depth"] < max_len or statistics["compacted"] > 0


@pytest.mark.parametrize(("row_count", "max_weight"), [(70_000, 1), (40_000, 3), (9_000, 200)])
@pytest.mark.parametrize("family", ["closed", "frequent"])
def test_counting_in_blocks_equals_the_definition(family, row_count, max_weight):
    rng = np.random.default_rng(row_count)
    matrix = rng.random((row_count, 12)) < np.linspace(0.3, 0.6, 12)
    matrix[: row_count // 2, 0] = matrix[row_count // 2 :, 1] = False  # In some blocks only.
    matrix[:, 2] |= matrix[:, 3]
    weights = rng.integers(1, max_weight + 1, row_count)
    min_count = int(weights[matrix[:, [0, 10, 11]].all(axis=1)].sum())  # Exactly at the threshold.
    plan = create_plan("dense", SearchTuning(use_zeta_transform=False))
    data = bm.Transactions(matrix, weights=weights)
    result = MINERS[family](data, min_count=min_count, algorithm=plan)
    assert get_pairs(result) == mine_by_definition(family, matrix, weights, min_count)


def generate_skewed_matrix(rng):
    """Return baskets in which rare items imply others, so that merged rows keep prefix items."""
    row_count, item_count = 1500, 220
    matrix = rng.random((row_count, item_count)) < 0.3 / np.arange(1, item_count + 1) ** 0.6
    for _ in range(25):
        rows = rng.random(row_count) < rng.uniform(0.005, 0.04)
        matrix[np.ix_(rows, rng.choice(item_count, rng.integers(2, 5), replace=False))] = True
    return matrix


@pytest.mark.parametrize("seed", range(6))
def test_conditional_databases_with_merged_transactions_equal_the_definition(seed):
    rng = np.random.default_rng(seed)
    matrix = generate_skewed_matrix(rng)
    weights = rng.choice([1, 1, 1, 1 + 3 * (seed % 3)], len(matrix))
    data, min_count = bm.Transactions(matrix, weights=weights), int(weights.sum()) // 200
    expected = mine_by_definition("closed", matrix, weights, min_count)
    for tuning, n_jobs in (SearchTuning(), 1), (SearchTuning(entries_per_batch=300), 5):
        plan = create_plan("sparse", tuning)
        result = bm.closed_itemsets(data, min_count=min_count, algorithm=plan, n_jobs=n_jobs)
        assert get_pairs(result) == expected
        assert get_statistics(result)["subsumed"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_maximal_itemsets_of_merged_transactions_equal_the_definition(seed):
    rng = np.random.default_rng(seed)
    matrix = generate_skewed_matrix(rng)
    weights = rng.integers(1, 2 + 20 * seed, len(matrix))
    data, min_count = bm.Transactions(matrix, weights=weights), int(weights.sum()) // 200
    expected = mine_by_definition("maximal", matrix, weights, min_count)
    for tuning in SearchTuning(), SearchTuning(max_pre_set_bits_per_entry=0):
        plan = create_plan("sparse", tuning)
        assert get_pairs(bm.maximal_itemsets(data, min_count=min_count, algorithm=plan)) == expected


def test_transaction_index_over_its_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(root_database, "MAX_RECORD_WORDS", 100)
    with pytest.raises(bm.ResultTooLarge, match=r"40 transactions.*32 GiB"):
        bm.closed_itemsets([[0, 1], [1, 2]] * 20, min_count=1, algorithm=create_plan("sparse"))

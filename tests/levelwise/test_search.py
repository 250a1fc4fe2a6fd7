"""Every strategy of the level-wise search returns what the definitions give."""

from unittest import mock

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms import AClose, HashClose
from bitmine.algorithms.collectors import ListCollector
from bitmine.algorithms.levelwise import backends, output
from bitmine.algorithms.problem import Problem
from bitmine.runtime import ExecutionContext
from tests.levelwise.helpers import (
    REPRESENTATIONS,
    assert_equals_brute_force,
    force_options,
    get_level_stats,
    get_stats,
    make_onehot,
)
from tests.random_queries import generate_baskets, generate_constraints, generate_min_count

ALGORITHMS = [AClose(), HashClose(), HashClose(buckets=7), HashClose(4099), HashClose(large=0)]
for_both_representations = pytest.mark.parametrize("representation", REPRESENTATIONS)


@pytest.mark.parametrize("seed", range(30))
@for_both_representations
def test_equals_brute_force(representation, seed):
    (baskets, weights), rng = generate_baskets(seed), np.random.default_rng([seed, 2])
    small_batch_size = 3 + len(set().union(*baskets)) ** 2 // 50
    options = {
        "representation": representation,
        "batch_size": small_batch_size if seed % 3 else None,
    }
    algorithms = [force_options(algorithm, **options) for algorithm in ALGORITHMS]
    rows = [basket for row, basket in enumerate(baskets) if weights is None or weights[row]]
    query = {"min_count": generate_min_count(rng, baskets, weights)}
    query |= generate_constraints(rng, rows) if seed % 2 else {}
    assert_equals_brute_force(algorithms, baskets, weights, **query)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("representation", "name"), [("dense", "columns"), ("sparse", "rows")])
def test_many_tiles_equal_charm(representation, name, is_weighted):
    table = make_onehot(90_001, 70, 0.25)
    weights = np.random.default_rng(0).integers(1, 9, len(table)) if is_weighted else None
    data = bm.Transactions(table, weights=weights)
    expected = bm.closed_itemsets(data, 0.017, algorithm="charm")
    assert expected["length"].max() > 3
    with mock.patch.object(backends, "MAX_ROW_BITMAP_WORDS", 2048):
        for algorithm in (AClose(), HashClose(buckets=10_007)):
            forced = force_options(algorithm, representation=representation)
            result = bm.closed_itemsets(data, 0.017, algorithm=forced)
            assert result.equals(expected)
            assert get_stats(result)["backend"] == name


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
@for_both_representations
def test_largest_weights_stay_exact(representation, algorithm):
    baskets = [[0, 1, 2, 3], [0, 1, 2], [1, 2, 3], [0, 3]]
    data = bm.Transactions(baskets, weights=[2**53 - 7, 1, 2, 4])
    algorithm = force_options(algorithm, representation=representation)
    result = bm.closed_itemsets(data, min_count=2**53 - 6, algorithm=algorithm)
    assert len(result) == 6
    assert result.equals(bm.closed_itemsets(data, min_count=2**53 - 6, algorithm="charm"))


def test_closures_with_equal_hashes_stay_distinct():
    table = make_onehot(40, 12, 0.5)
    with mock.patch.object(output, "hash_closures", lambda closures, indices, out: out.fill(5)):
        result = bm.closed_itemsets(table, min_count=1, algorithm=AClose())
    assert len(result) > 300
    assert result.equals(bm.closed_itemsets(table, min_count=1, algorithm="charm"))


def test_hashing_filters_later_levels_until_few_buckets_are_frequent():
    results = [
        bm.closed_itemsets(make_onehot(300, 30, 0.25), min_count=5, algorithm=algorithm)
        for algorithm in (AClose(), HashClose(100_003), HashClose(100_003, large=500))
    ]
    buckets, candidates, kept = (
        [get_level_stats(result, key) for result in results]
        for key in ("buckets", "candidates", "kept")
    )
    assert [sizes[1:4] for sizes in buckets] == [[0, 0, 0], [100_003] * 3, [100_003, 0, 0]]
    assert candidates[2][2:] == candidates[0][2:]
    assert all(candidates[1][level] < 0.7 * candidates[0][level] for level in (2, 3))
    assert kept[0] == kept[1] == kept[2]


def test_generators_can_omit_their_closures():
    table, context = make_onehot(200, 10, 0.4), ExecutionContext()
    problem = Problem(bm.Transactions(table).database, "generators", np.arange(10), 3, 1, 10, ())
    collector = ListCollector(10, 3, context)
    with mock.patch.object(backends.VerticalBackend, "compute_closures", None):
        HashClose().search(problem, collector, context, closures=False)
    _, counts, closures = collector.build_result()
    assert closures is None
    assert sorted(counts, reverse=True) == bm.generators(table, min_count=3)["count"].tolist()


@pytest.mark.parametrize(
    ("mine", "set_count"), [(bm.closed_itemsets, 3), (bm.generators, 3), (bm.frequent_itemsets, 12)]
)
def test_include_prunes_an_exponential_search(mine, set_count):
    baskets = [[item for item in range(40) if item != row] for row in range(41)]
    data = bm.Transactions([*baskets, [0, 1, 2, 40], [0, 1, 3, 40]])
    result = mine(data, min_count=1, include=40, algorithm=HashClose())
    assert len(result) == set_count
    assert sum(get_level_stats(result, "candidates")) < 30


@pytest.mark.parametrize(
    ("algorithm_class", "arguments", "error", "message"),
    [
        (AClose, {"device": "gpu"}, ValueError, "'cpu' or 'cuda'"),
        (HashClose, {"device": 0}, ValueError, "'cpu' or 'cuda'"),
        (HashClose, {"buckets": 0}, ValueError, "buckets"),
        (HashClose, {"buckets": 2**31}, ValueError, "at most"),
        (HashClose, {"buckets": "7"}, TypeError, "buckets"),
        (HashClose, {"large": -1}, ValueError, "large"),
    ],
)
def test_invalid_arguments_are_rejected(algorithm_class, arguments, error, message):
    with pytest.raises(error, match=message):
        algorithm_class(**arguments)


@pytest.mark.parametrize(
    ("name", "min_count", "closed_count"),
    [("chess", 2238, 23_892), ("mushroom", 163, 31_654), ("retail", 45, 19_114)],
)
def test_published_counts(public_data, name, min_count, closed_count):
    data = bm.read_transactions(public_data / "fimi" / f"{name}.dat.gz")
    for algorithm in (AClose(), HashClose()):
        result = bm.closed_itemsets(data, min_count=min_count, algorithm=algorithm)
        assert len(result) == closed_count

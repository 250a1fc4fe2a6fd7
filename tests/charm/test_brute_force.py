"""Every family, representation and setting against the definitions."""

import itertools

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms import AClose, HashClose
from tests import oracle
from tests.charm.plans import (
    CHARM_SETTINGS,
    DEFAULT_TUNING,
    MINIMAL_BUFFERS,
    REPRESENTATIONS,
    create_plan,
    generate_run_options,
)
from tests.charm.test_strategies import generate_skewed_matrix, mine_by_definition
from tests.random_queries import MINERS, generate_query, get_pairs


@pytest.mark.parametrize("seed", range(80))
@pytest.mark.parametrize("family", ["closed", "frequent", "maximal"])
def test_every_representation_equals_brute_force(family, seed):
    baskets, weights, query = generate_query(seed, with_constraints=seed % 2)
    expected = oracle.mine_itemsets(family, baskets, weights=weights, **query)
    data = bm.Transactions(baskets, weights=weights)
    for options in generate_run_options():
        assert get_pairs(MINERS[family](data, **options, **query)) == expected, options


@pytest.mark.parametrize("seed", range(100, 140))
def test_every_algorithm_equals_brute_force(seed):
    baskets, weights, query = generate_query(seed, with_constraints=seed % 2)
    expected = oracle.mine_itemsets("closed", baskets, weights=weights, **query)
    data, algorithms = bm.Transactions(baskets, weights=weights), [AClose(), HashClose()]
    for index, charm in enumerate(CHARM_SETTINGS):
        tuning = DEFAULT_TUNING if (seed + index) % 5 else MINIMAL_BUFFERS
        algorithms += [create_plan(name, tuning, **vars(charm)) for name in REPRESENTATIONS]
    for algorithm in algorithms:
        result = bm.closed_itemsets(data, algorithm=algorithm, n_jobs=2, **query)
        assert get_pairs(result) == expected, algorithm


@pytest.mark.parametrize("seed", range(140, 150))
@pytest.mark.parametrize("family", ["frequent", "maximal"])
def test_settings_do_not_change_other_families(family, seed):
    baskets, weights, query = generate_query(seed, with_constraints=seed % 2)
    expected = oracle.mine_itemsets(family, baskets, weights=weights, **query)
    data = bm.Transactions(baskets, weights=weights)
    for charm, representation in itertools.product(CHARM_SETTINGS, REPRESENTATIONS):
        plan = create_plan(representation, **vars(charm))
        assert get_pairs(MINERS[family](data, algorithm=plan, **query)) == expected, plan


@pytest.mark.parametrize("seed", range(200, 230))
def test_generators_and_their_closures(seed):
    baskets, weights, query = generate_query(seed, with_constraints=True)
    result = bm.generators(bm.Transactions(baskets, weights=weights), **query)
    assert get_pairs(result) == oracle.mine_itemsets(
        "generators", baskets, weights=weights, **query
    )
    rows = [set(basket) for i, basket in enumerate(baskets) if weights is None or weights[i]]
    for generator, closure in zip(result["itemsets"][:50], result["closure"], strict=False):
        common = set.intersection(*(row for row in rows if generator <= row))
        assert closure == common - query.get("exclude", set())


@pytest.mark.parametrize("seed", range(300, 315))
@pytest.mark.parametrize("family", MINERS)
def test_counting_equals_listing(family, seed):
    baskets, weights, query = generate_query(seed, with_constraints=True)
    query.pop("top_k", None)
    itemsets = oracle.mine_itemsets(family, baskets, weights=weights, **query)
    groups = itertools.groupby((len(itemset), count) for itemset, count in itemsets)
    histogram = bm.count_itemsets(bm.Transactions(baskets, weights=weights), kind=family, **query)
    assert list(histogram.columns) == ["length", "count", "n_itemsets"]
    assert histogram.to_numpy().tolist() == [[*key, len(list(group))] for key, group in groups]


def test_conditional_databases_with_32_bit_ranks_equal_the_definition():
    matrix, min_count, padding_count = generate_skewed_matrix(np.random.default_rng(0)), 8, 66_000
    padding = range(matrix.shape[1], matrix.shape[1] + padding_count)
    baskets = [np.flatnonzero(row).tolist() for row in matrix] + [[item] for item in padding]
    data = bm.Transactions(baskets, weights=[1] * len(matrix) + [min_count] * padding_count)
    result = bm.closed_itemsets(data, min_count=min_count, algorithm=create_plan("sparse"))
    expected = dict(mine_by_definition("closed", matrix, 1, min_count))
    expected |= {frozenset([item]): min_count for item in padding}
    assert dict(get_pairs(result)) == expected

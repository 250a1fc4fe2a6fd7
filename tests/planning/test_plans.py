"""Every plan gives the same result, and the planner chooses the expected one."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

import bitmine as bm
from bitmine.algorithms import AClose, Charm, HashClose
from bitmine.jit import processor
from bitmine.jit.processor import VectorUnit
from bitmine.mining.query import parse_query
from bitmine.planning import ExecutionPlan, choose_plan, comparison, cost_model, planner
from bitmine.planning.statistics import (
    compute_statistics,
    estimate_closed_row_sets,
    estimate_distinct_fraction,
    sample_levels,
)
from bitmine.planning.unit_costs import FITTED_UNIT_COSTS
from bitmine.runtime import ExecutionContext
from tests import oracle
from tests.random_queries import get_pairs

REPRESENTATIONS = ["dense", "sparse"]
CHARM_PLANS = [ExecutionPlan(Charm(), name) for name in REPRESENTATIONS]
LEVELWISE_PLANS = [
    ExecutionPlan(*fields) for fields in itertools.product([AClose(), HashClose()], REPRESENTATIONS)
]
MERGE_PLANS = [ExecutionPlan(Charm(), name, "merge_duplicate_items") for name in REPRESENTATIONS]
TRANSPOSE_PLANS = [
    ExecutionPlan(charm, "dense", "transpose") for charm in (Charm(), Charm("diffset", "hash"))
]
PLANS = {
    "closed": CHARM_PLANS + LEVELWISE_PLANS + MERGE_PLANS + TRANSPOSE_PLANS,
    "frequent": CHARM_PLANS + LEVELWISE_PLANS,
    "maximal": CHARM_PLANS + MERGE_PLANS,
    "generators": LEVELWISE_PLANS,
}


@pytest.fixture(autouse=True)
def use_avx2_costs(monkeypatch):
    """The expected plans must not depend on the processor that runs the tests."""
    monkeypatch.setattr(cost_model, "get_vector_unit", lambda: VectorUnit(256, False))


def generate_matrix(row_count, item_count, density):
    return np.random.default_rng(0).random((row_count, item_count), np.float32) < density


def build_problem(data, family="closed", min_support=None, min_count=None, **constraints):
    data = bm.Transactions(data)
    query = parse_query(family, data, min_support, min_count=min_count, **constraints)
    return query.build_problem(data.database)


def get_plan(data, algorithm="auto", max_memory=None, **query):
    context = ExecutionContext(max_memory=max_memory, n_jobs=64)
    return choose_plan(build_problem(data, **query), context, algorithm)


def generate_query(rng):
    """Return a few baskets with duplicate items, their weights, and random constraints."""
    distinct = rng.random((rng.integers(1, 12), 5)) < rng.uniform(0.3, 0.8)
    matrix = rng.permutation(distinct.repeat(rng.integers(1, 4, 5), axis=1)[:, :9], axis=1)
    matrix[0, :2] = True
    weights = rng.integers(1, 5, len(matrix)) if rng.random() < 0.4 else None
    min_len = int(rng.integers(1, 5))
    constraints = {
        "min_len": min_len,
        "max_len": min_len + int(rng.integers(0, 4)),
        "top_k": int(rng.choice([1, 3, 10])),
        "include": [0],
        "exclude": [1],
    }
    query = {name: value for name, value in constraints.items() if rng.random() < 0.35}
    baskets = [np.flatnonzero(row).tolist() for row in matrix]
    return baskets, weights, query | {"min_count": int(rng.integers(1, 4))}


@pytest.mark.parametrize("family", PLANS)
def test_every_plan_equals_brute_force(family):
    miner = bm.generators if family == "generators" else getattr(bm, f"{family}_itemsets")
    run_counts = Counter()
    for seed in range(340 if family in ("closed", "maximal") else 280):
        baskets, weights, query = generate_query(np.random.default_rng(seed))
        expected = oracle.mine_itemsets(family, baskets, weights=weights, **query)
        data = bm.Transactions(baskets, weights=weights)
        for plan in PLANS[family]:
            result = miner(data, algorithm=plan, n_jobs=1, **query)
            assert get_pairs(result) == expected, (seed, plan)
            run_counts[plan] += bool(expected) and has_run(plan, result.attrs["bitmine"]["stats"])
    assert min(run_counts.values()) >= 200, run_counts


def has_run(plan, statistics):
    """Return whether the search's own statistics show the plan's representation and reduction."""
    if not isinstance(plan.algorithm, Charm):
        return statistics["backend"] == {"dense": "columns", "sparse": "rows"}[plan.representation]
    route = "transposed" if plan.reduction == "transpose" else plan.representation
    has_merged = statistics.get("copies", 0) > 0
    return statistics["route"] == route and has_merged == (
        plan.reduction == "merge_duplicate_items"
    )


@pytest.mark.parametrize("family", PLANS)
def test_the_default_equals_brute_force_with_every_estimate(family, monkeypatch, capsys):
    """Without its size thresholds, the planner estimates everything on tiny, degenerate inputs."""
    monkeypatch.setattr(planner, "_SMALL_ITEM_COUNT", 0)
    monkeypatch.setattr(planner, "_MIN_TRANSPOSED_ITEMS", 2)
    monkeypatch.setattr(planner, "_MIN_MERGED_ITEMS", 2)
    monkeypatch.setattr(planner, "_MIN_DUPLICATION_FACTOR", 2)
    monkeypatch.setattr(comparison, "MIN_COST_PER_SAMPLED_LEVEL", 0)
    miner = bm.generators if family == "generators" else getattr(bm, f"{family}_itemsets")
    for seed in range(100):
        baskets, weights, query = generate_query(np.random.default_rng(seed))
        expected = oracle.mine_itemsets(family, baskets, weights=weights, **query)
        data = bm.Transactions(baskets, weights=weights)
        assert get_pairs(miner(data, n_jobs=1, progress=True, **query)) == expected, seed


@pytest.mark.parametrize("seed", range(20))
def test_the_default_equals_charm_where_costs_are_estimated(seed, monkeypatch):
    monkeypatch.setattr(planner, "_SMALL_DATABASE_BITS", 0)
    monkeypatch.setattr(comparison, "_MIN_TALL_ROWS", 0)
    rng = np.random.default_rng(seed)
    matrix = rng.random((30_000, 40), np.float32) < rng.uniform(0.02, 0.4, 40)
    weights = rng.integers(1, 1000, len(matrix)) if seed % 3 == 0 else None
    data = bm.Transactions(sparse.csr_array(matrix) if seed % 2 else matrix, weights=weights)
    miner = bm.closed_itemsets if seed % 4 else bm.frequent_itemsets
    query = generate_query(rng)[2] | {"min_count": data.n_transactions // 50}
    assert miner(data, **query).equals(miner(data, algorithm=CHARM_PLANS[0], **query))


def test_the_statistics_name_the_plan():
    result = bm.closed_itemsets([[1, 2]], 0.5, algorithm=ExecutionPlan(AClose(), "sparse"))
    statistics = result.attrs["bitmine"]["stats"]
    assert statistics["plan"]["algorithm"] == repr(AClose())
    assert (statistics["plan"]["representation"], statistics["backend"]) == ("sparse", "rows")


def test_a_tall_shallow_search_is_levelwise_unless_charm_is_requested():
    data = bm.Transactions(generate_matrix(400_000, 80, 0.3))
    assert get_plan(data, min_support=0.02, max_len=3).algorithm == HashClose()
    assert get_plan(data, Charm(), min_support=0.02, max_len=3).algorithm == Charm()
    assert get_plan(data, min_count=10).algorithm == Charm()


def test_millions_of_frequent_pairs_are_searched_levelwise(public_data):
    data = bm.read_transactions(public_data / "fimi" / "online_retail.dat.gz")
    problem = build_problem(data, "frequent", min_count=2, max_len=2)
    assert choose_plan(problem, ExecutionContext()).algorithm == HashClose()


def test_large_weights_are_searched_by_charm():
    weights = np.random.default_rng(0).integers(1, 10**6, 200_000)
    data = bm.Transactions(generate_matrix(200_000, 60, 0.3), weights=weights)
    assert get_plan(data, min_support=0.02).algorithm == Charm()


def test_a_small_table_is_searched_as_lists_only_if_memory_is_short():
    baskets = np.random.default_rng(0).integers(0, 1000, (4000, 3)).tolist()
    assert get_plan(baskets, min_count=2).representation == "dense"
    assert get_plan(baskets, min_count=2, max_memory=2 << 20).representation == "sparse"


def test_generators_of_many_rare_items_are_searched_as_lists():
    matrix = sparse.random_array((30_000, 16_000), density=0.002, rng=0) > 0
    problem = build_problem(matrix, "generators", min_count=20)
    assert choose_plan(problem, ExecutionContext()).representation == "sparse"


def test_a_search_that_long_closures_end_is_levelwise():
    matrix, weights = generate_matrix(34, 1400, np.linspace(0.5, 0.99, 1400)), np.arange(34) + 10**6
    plan = get_plan(bm.Transactions(matrix, weights=weights), min_support=0.5, max_len=2)
    assert plan.algorithm == HashClose()


def test_sparse_baskets_are_searched_as_lists():
    plan = get_plan(sparse.random_array((50_000, 5000), density=0.002, rng=0) > 0, min_count=2)
    assert (plan.algorithm, plan.representation) == (Charm(), "sparse")


@pytest.mark.parametrize("charm", [Charm(), Charm(sets="tidset")])
@pytest.mark.parametrize("constraints", [{}, {"max_len": 2000}, {"min_len": 3}, {"top_k": 100_000}])
def test_a_short_wide_database_is_transposed(charm, constraints):
    matrix = generate_matrix(23, 4000, 0.4)
    assert get_plan(matrix, charm, min_count=2, **constraints).reduction == "transpose"


@pytest.mark.parametrize("query", [{"min_count": 40}, {"top_k": 10}])
def test_a_selective_query_is_not_transposed(query):
    assert get_plan(generate_matrix(60, 4000, 0.6), **query).reduction is None


@pytest.mark.parametrize("constraints", [{}, {"max_len": 40}, {"min_len": 40}, {"top_k": 1000}])
def test_duplicate_items_are_merged(constraints):
    matrix = generate_matrix(2000, 40, 0.3).repeat(16, axis=1)
    assert (
        get_plan(matrix, Charm(), min_count=12, **constraints).reduction == "merge_duplicate_items"
    )


def test_few_duplicate_items_are_merged_in_a_tall_database():
    matrix = generate_matrix(100_000, 12, 0.4).repeat(4, axis=1)
    assert get_plan(matrix, min_count=10).reduction == "merge_duplicate_items"
    plan = get_plan(matrix, min_count=10, max_len=3)
    assert (plan.algorithm, plan.reduction) == (HashClose(), None)


def test_generators_are_estimated_at_the_threshold_of_the_included_rows():
    matrix = generate_matrix(10_000, 30, 0.25)
    problem = build_problem(matrix, "generators", 0.01, include=[3])
    expected = 0.01 / matrix[:, 3].mean()
    assert compute_statistics(problem).min_support == pytest.approx(expected)


def test_repeated_weighted_rows_are_searched_as_lists():
    matrix, weights = generate_matrix(200_000, 60, 0.2), np.arange(200_000) + 10**6
    for rows, representation in [(matrix, "dense"), (np.tile(matrix[:2000], (100, 1)), "sparse")]:
        plan = get_plan(bm.Transactions(rows, weights=weights), Charm(), min_support=0.1)
        assert plan.representation == representation


def test_wider_vectors_make_bitmaps_the_choice_for_sparser_data(monkeypatch):
    random_values = np.random.default_rng(0).random((50_000, 200), np.float32)
    problems = [
        build_problem(random_values < density, "frequent", density**2 / 2, max_len=3)
        for density in (0.02, 0.05, 0.1, 0.2, 0.4)
    ]
    dense_counts = []
    for unit in VectorUnit(128, False), VectorUnit(512, True):
        monkeypatch.setattr(cost_model, "get_vector_unit", lambda unit=unit: unit)
        plans = [choose_plan(problem, ExecutionContext(), HashClose()) for problem in problems]
        dense_counts.append(sum(plan.representation == "dense" for plan in plans))
    assert dense_counts[0] < dense_counts[1]


def test_an_unfitted_vector_unit_scales_only_vector_operations(monkeypatch):
    fitted = FITTED_UNIT_COSTS[256, False]
    monkeypatch.setattr(cost_model, "FITTED_UNIT_COSTS", {(256, False): fitted})
    derived = cost_model.derive_unit_costs.__wrapped__(VectorUnit(512, True))
    speedups = {name: fitted[name] / derived[name] for name in fitted}
    assert {name: speedup for name, speedup in speedups.items() if speedup != 1} == {
        "row_vectors": 2,
        "charm_vectors": 4,
        "deep_charm_vectors": 4,
        "maximal_vectors": 4,
        "levelwise_vectors": 4,
    }


@pytest.mark.parametrize(
    ("features", "unit"),
    [
        ("", (128, False)),
        ("+neon", (128, True)),
        ("+avx2,-avx512f,-avx512vpopcntdq", (256, False)),
        ("+avx2,+avx512f", (512, False)),
        ("+avx2,+avx512f,+avx512vpopcntdq", (512, True)),
    ],
)
def test_the_vector_unit_follows_numbas_target(features, unit, monkeypatch):
    monkeypatch.setattr(processor.config, "CPU_FEATURES", features)
    assert processor.get_vector_unit.__wrapped__() == unit


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("item_count", "copy_count"), [(100, 1), (100, 10), (12, 1)])
def test_the_distinct_rows_are_estimated(is_sparse, item_count, copy_count):
    matrix = np.tile(generate_matrix(20_000 // copy_count, item_count, 0.2), (copy_count, 1))
    expected = np.unique(matrix, axis=0).sum() / matrix.sum()
    padding = sparse.csr_array((len(matrix), 5000 * is_sparse), dtype=bool)
    problem = build_problem(sparse.hstack([sparse.csr_array(matrix), padding]), min_count=1)
    assert 0.4 < estimate_distinct_fraction(problem) / expected < 2.5


def test_a_short_search_gets_few_threads():
    assert get_plan(generate_matrix(200_000, 30, 0.3), min_count=1, max_len=2).max_threads < 8


@pytest.mark.parametrize("row_count", [2000, 100_000])
def test_level_estimates_are_near_the_true_counts(row_count):
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.5, 1.5, (4, 40))
    matrix = rng.random((row_count, 40)) < probabilities[rng.integers(4, size=row_count)]
    counts = bm.count_itemsets(matrix, 0.05, kind="frequent", min_len=2, max_len=4)
    problem = build_problem(matrix, "frequent", 0.05, max_len=4)
    levels = sample_levels(problem, compute_statistics(problem))
    ratios = [level.weights @ level.child_counts for level in levels] / counts.groupby("length")[
        "n_itemsets"
    ].sum()
    assert ratios.between(0.5, 2).all()


def test_the_closed_itemsets_of_a_short_database_are_estimated():
    matrix = generate_matrix(16, 500, 0.4)
    estimate = estimate_closed_row_sets(build_problem(matrix, min_count=1))[0].sum()
    assert 0.5 < estimate / len(bm.closed_itemsets(matrix, min_count=1)) < 2

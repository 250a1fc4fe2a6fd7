"""Extreme shapes, resource limits, cancellation and progress."""

import threading
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms import AClose, HashClose
from bitmine.algorithms.collectors import TopKCollector
from bitmine.algorithms.problem import Problem
from bitmine.planning import choose_plan
from bitmine.runtime import ExecutionContext
from bitmine.runtime.progress import ProgressBar
from tests.levelwise.helpers import force_options, get_level_stats, get_stats, make_onehot

for_both_algorithms = pytest.mark.parametrize("algorithm", [AClose(), HashClose()], ids=repr)
ALL_SUBSETS_CLOSED = ~np.eye(40, dtype=bool)


def create_problem(data, family, min_count, max_len, include=(), **options):
    database = bm.Transactions(data).database
    items = np.flatnonzero(database.support_counts >= min_count)
    return Problem(database, family, items, min_count, 1, max_len, include, **options)


@for_both_algorithms
def test_level_of_two_million_candidates_is_processed_in_batches(algorithm):
    baskets = [[item] for item in range(2000)] * 2
    result = bm.closed_itemsets(baskets, min_count=2, algorithm=algorithm, max_memory=2_000_000)
    assert result["count"].tolist() == [2] * 2000
    pair_counts = [get_level_stats(result, key)[1] for key in ("candidates", "filtered")]
    assert sum(pair_counts) == 1_999_000


def test_many_rare_items_need_neither_all_pairs_nor_all_bitmaps():
    baskets = [[70_000, item, item ^ 1] for item in range(70_000)] * 2
    result = bm.generators(baskets, min_count=3, algorithm=HashClose())
    assert len(result) == 70_001
    assert result["closure"].iloc[-1] == {69_998, 69_999, 70_000}
    assert get_level_stats(result, "candidates") == [70_001, 105_000]
    assert get_stats(result)["peak_bytes"] < 30_000_000


@for_both_algorithms
def test_top_generators_of_a_long_basket_take_linear_memory(algorithm):
    problem = create_problem([range(100_000), [0, 1], [1, 2]], "generators", 1, 100_000, top_k=5)
    context = ExecutionContext(max_memory=40 << 20, n_jobs=1)
    collector = TopKCollector(5, 1, context)
    stats = algorithm.search(problem, collector, context, representation="sparse")
    sets, counts, closures = collector.build_result()
    assert sets.codes.tolist() == [1, 0, 2, 3, 4]
    assert counts.tolist() == [3, 2, 2, 1, 1]
    assert closures.get_lengths().tolist() == [1, 2, 2, 100_000, 100_000]
    assert sum(level["candidates"] for level in stats["levels"][1:]) <= 3


@for_both_algorithms
def test_closures_longer_than_a_buffer(algorithm):
    result = bm.closed_itemsets([range(700)] * 2, min_count=2, algorithm=algorithm)
    assert result[["count", "length"]].to_numpy().tolist() == [[2, 700]]


@for_both_algorithms
@pytest.mark.parametrize("limit", [{"max_results": 200_000}, {"max_memory": 10_000_000}])
def test_exponential_search_is_refused(algorithm, limit):
    with pytest.raises(bm.ResultTooLarge, match=next(iter(limit))):
        bm.closed_itemsets(ALL_SUBSETS_CLOSED, min_count=1, algorithm=algorithm, **limit)


@for_both_algorithms
@pytest.mark.parametrize(
    ("constraint", "set_count"), [({"max_len": 3}, 40 + 780 + 9880), ({"top_k": 1000}, 1000)]
)
def test_constraints_bound_an_exponential_search(algorithm, constraint, set_count):
    result = bm.closed_itemsets(ALL_SUBSETS_CLOSED, min_count=1, algorithm=algorithm, **constraint)
    assert len(result) == set_count


@pytest.mark.parametrize(
    "algorithm",
    [AClose(), HashClose(), HashClose(1009), force_options(AClose(), representation="sparse")],
    ids=["a-close", "hash-close", "buckets", "sparse"],
)
@pytest.mark.parametrize(
    ("shape", "density", "min_count", "include"),
    [
        ((1_000_000, 12), 0.3, 50_000, ()),
        ((1_000_000, 12), 0.3, 50_000, (7,)),
        ((30, 2500), 0.1, 4, ()),
    ],
)
def test_peak_memory_stays_within_max_memory(algorithm, shape, density, min_count, include):
    max_memory, outcomes = 6 << 20, []
    problem = create_problem(make_onehot(*shape, density), "generators", min_count, 2, include)
    for budget in (None, max_memory):  # The first search also compiles the kernels.
        context = ExecutionContext(max_memory=budget, n_jobs=1)
        collector = TopKCollector(3, min_count, context)
        if budget:
            tracemalloc.start()
        try:
            representation = choose_plan(problem, context, algorithm).representation
            algorithm.search(problem, collector, context, representation=representation)
            outcomes.append(collector.build_result().counts.tolist())
        except bm.ResultTooLarge:
            outcomes.append(None)
        finally:
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert outcomes[1] in (outcomes[0], None)
    assert peak_bytes < 1.5 * max_memory


@for_both_algorithms
def test_keyboard_interrupt_stops_every_thread(algorithm):
    def interrupt(progress_bar, fraction, result_count):
        if result_count > 500_000:
            raise KeyboardInterrupt

    with mock.patch.object(ProgressBar, "update", interrupt), pytest.raises(KeyboardInterrupt):
        bm.closed_itemsets(ALL_SUBSETS_CLOSED, min_count=1, algorithm=algorithm, n_jobs=3)
    assert "bitmine" not in [thread.name for thread in threading.enumerate()]
    assert len(bm.closed_itemsets(ALL_SUBSETS_CLOSED, min_count=38, algorithm=algorithm)) == 820


def test_progress_increases_to_one():
    add_progress = ExecutionContext.add_progress
    with mock.patch.object(
        ExecutionContext, "add_progress", autospec=True, side_effect=add_progress
    ) as spy:
        bm.closed_itemsets(make_onehot(500, 60, 0.3), min_count=5, max_len=4, algorithm=AClose())
    fractions = [call.args[1] for call in spy.call_args_list]
    assert sum(fraction > 0 for fraction in fractions) >= 3
    assert min(fractions) >= 0
    assert sum(fractions) == pytest.approx(1)

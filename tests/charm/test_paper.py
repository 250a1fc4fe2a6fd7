"""The worked example of Zaki and Hsiao's paper."""

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms import Charm
from bitmine.algorithms.charm.algorithm import compute_pair_weights
from bitmine.algorithms.charm.search_input import get_root_order
from bitmine.algorithms.problem import Problem
from bitmine.runtime import ExecutionContext
from tests.charm.plans import CHARM_SETTINGS, create_plan, get_statistics
from tests.random_queries import get_pairs

BOOKS = bm.datasets.charm_example()


def format_result(result):
    return " ".join(f"{''.join(sorted(itemset))}:{count}" for itemset, count in get_pairs(result))


@pytest.mark.parametrize("algorithm", CHARM_SETTINGS, ids=repr)
def test_figure_2_has_seven_closed_sets(algorithm):
    result = bm.closed_itemsets(BOOKS, 0.5, algorithm=algorithm)
    assert format_result(result) == "C:6 CW:5 CD:4 CT:4 ACW:4 CDW:3 ACTW:3"


def test_figure_2_has_19_frequent_and_two_maximal_sets():
    assert format_result(bm.frequent_itemsets(BOOKS, 0.5)) == (
        "C:6 W:5 CW:5 A:4 D:4 T:4 AC:4 AW:4 CD:4 CT:4 ACW:4 "
        "AT:3 DW:3 TW:3 ACT:3 ATW:3 CDW:3 CTW:3 ACTW:3"
    )
    assert format_result(bm.maximal_itemsets(BOOKS, 0.5)) == "CDW:3 ACTW:3"


def test_example_1_orders_the_root_by_pair_weight():
    data = bm.Transactions(BOOKS)
    problem = Problem(data.database, "closed", np.arange(5), 3, 1, 5, ())
    pair_weights = compute_pair_weights(problem, "dense", ExecutionContext())
    order = get_root_order(problem, "pair-weight", pair_weights)
    assert list(data.items[order]) == list("DTAWC")
    assert pair_weights[order].tolist() == [7, 10, 11, 15, 17]


@pytest.mark.parametrize("sets", ["tidset", "diffset"])
def test_example_1_applies_the_properties_as_the_paper_does(sets):
    result = bm.closed_itemsets(BOOKS, 0.5, algorithm=Charm(sets, "hash", "pair-weight"))
    statistics = get_statistics(result)
    # 1: TA with TW. 2: C joins D, T, A and W, and W joins A. 4: DW, TA and TW.
    assert [statistics[f"property_{number}"] for number in (1, 2, 3, 4)] == [1, 5, 0, 3]
    assert (statistics["nodes"], statistics["depth"]) == (7, 2)


def test_decreasing_order_applies_property_3():
    result = bm.closed_itemsets(BOOKS, 0.5, algorithm=Charm("tidset", "hash", "decreasing"))
    assert get_statistics(result)["property_3"] > 0


def test_diffsets_have_fewer_tids_on_dense_data():
    matrix = np.random.default_rng(0).random((200, 12)) < 0.9
    tidsets, diffsets = (
        get_statistics(bm.closed_itemsets(matrix, 0.5, algorithm=Charm(sets, "hash")))
        for sets in ("tidset", "diffset")
    )
    assert 0 < 5 * diffsets["peak_tids"] < tidsets["peak_tids"]


def test_infrequent_pairs_are_not_intersected():
    baskets = [[item, (item + 1) % 3000] for item in range(3000)] * 2
    statistics = get_statistics(
        bm.closed_itemsets(baskets, min_count=2, algorithm=create_plan("sparse"))
    )
    assert statistics["intersections"] <= 2 * 3000

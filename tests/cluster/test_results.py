"""A cluster returns the same frames as a local search."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bitmine as bm
from bitmine.algorithms import AClose, Charm, HashClose
from bitmine.algorithms.charm.kernels.records import SearchOutput
from bitmine.executors.dask import executor, subtrees
from bitmine.jit import VECTOR_BITS
from tests.cluster.helpers import (
    MINERS,
    assert_equal_results,
    get_cluster_statistics,
    to_dask_frame,
    to_list_column,
)
from tests.random_queries import generate_query

ONEHOT = bm.datasets.synthetic_onehot(3000)
LINES = bm.datasets.synthetic_order_lines(3000).sample(frac=1, random_state=0, ignore_index=True)
BASKETS = bm.datasets.synthetic_baskets(3000)


@pytest.fixture(scope="module")
def datasets(client):
    """The same baskets in each form, for the cluster and for one machine."""
    # The lines are in random order, so nearly every basket spans partitions.
    long = bm.DaskTransactions.from_long(to_dask_frame(LINES, 4), "order", "product", client=client)
    return {
        "in memory": (ONEHOT, ONEHOT),
        "one-hot": (to_dask_frame(ONEHOT, 3), ONEHOT),
        "lists": (to_dask_frame(to_list_column(BASKETS, pa.string()), 11), BASKETS),
        "long": (long, bm.Transactions.from_long(LINES, "order", "product")),
    }


LAYOUTS = ["in memory", "one-hot", "lists", "long"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", MINERS)
def test_each_family_and_shape(client, datasets, family, layout):
    remote, local = datasets[layout]
    # With an item excluded, the workers' item ids differ from the client's.
    query = {"min_support": 0.005, "exclude": "bananas"}
    result = MINERS[family](remote, client=client, **query)
    assert len(result) > 100
    assert_equal_results(result, MINERS[family](local, **query))


@pytest.mark.parametrize("layout", ["in memory", "long"])
@pytest.mark.parametrize("family", MINERS)
def test_counting_and_top_k(client, datasets, family, layout):
    remote, local = datasets[layout]
    counted = bm.count_itemsets(remote, 0.005, kind=family, min_len=2, client=client)
    assert_equal_results(counted, bm.count_itemsets(local, 0.005, kind=family, min_len=2))
    query = {"top_k": 70, "min_count": 9 if family == "maximal" else None}
    assert_equal_results(
        MINERS[family](remote, client=client, **query), MINERS[family](local, **query)
    )


@pytest.mark.parametrize(
    "algorithm",
    [Charm("diffset", "hash", "pair-weight"), Charm(order="decreasing"), AClose(), HashClose()],
    ids=repr,
)
def test_each_algorithm(client, datasets, algorithm):
    remote, local = datasets["long"]
    result = bm.closed_itemsets(remote, 0.01, algorithm=algorithm)
    assert_equal_results(result, bm.closed_itemsets(local, 0.01, algorithm=algorithm))
    route = {Charm: "subtrees", AClose: "partitions", HashClose: "client"}[type(algorithm)]
    assert get_cluster_statistics(result)["route"] == route


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "all", "min_confidence": 0.5},
        {"kind": "non-redundant", "max_len": 3},
        {"consequent": ["gin", "jam"], "alpha": 0.05},
        {"antecedent": ["tonic", "limes", "milk"], "consequent": "gin"},
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", ["in memory", "long"])
def test_rules(client, datasets, layout, options):
    remote, local = datasets[layout]
    result = bm.association_rules(remote, 0.004, client=client, **options)
    expected = bm.association_rules(local, 0.004, **options)
    assert len(result)
    assert_equal_results(result, expected)
    n_itemsets = {frame.attrs["bitmine"]["stats"]["n_itemsets"] for frame in (result, expected)}
    assert len(n_itemsets) == 1


def to_long_frame(baskets, weights):
    weights = np.ones(len(baskets), np.int64) if weights is None else weights
    lines = [
        (row, item, weights[row]) for row, items in enumerate(baskets) for item in items or [None]
    ]
    frame = pd.DataFrame(lines, columns=["row", "item", "weight"])
    return frame.astype({"item": "Int64"})


@pytest.mark.parametrize("seed", range(16))
def test_edge_case_databases_and_constraints(client, seed, monkeypatch):
    baskets, weights, query = generate_query(seed, with_constraints=True)
    lines = to_long_frame(baskets, weights)
    data = local = bm.Transactions.from_long(lines, "row", "item", weights="weight")
    if seed % 4:
        data = bm.DaskTransactions.from_long(
            to_dask_frame(lines, 3), "row", "item", weights="weight", client=client
        )
    for miner in MINERS.values():
        assert_equal_results(miner(data, client=client, **query), miner(local, **query))
    query.pop("top_k", None)
    monkeypatch.setattr(executor, "_DATABASE_COPIES_PER_WORKER", 1 << 60)
    monkeypatch.setattr(executor, "_MIN_DISTRIBUTED_ROWS", 0)
    for miner in bm.closed_itemsets, bm.frequent_itemsets, bm.generators:
        assert_equal_results(miner(data, client=client, **query), miner(local, **query))


@pytest.mark.parametrize(
    ("row_count", "item_count", "density", "min_count"),
    [(3000, 36, 0.5, 150), (20_000, 400, 0.02, 3)],
)
@pytest.mark.parametrize("family", ["closed", "frequent", "maximal"])
def test_searches_that_are_suspended_after_every_time_slice(
    client, monkeypatch, family, row_count, item_count, density, min_count
):
    table = np.random.default_rng(0).random((row_count, item_count), np.float32) < density
    monkeypatch.setattr(subtrees, "_MAX_SLICE_SECONDS", 0.003)
    result = MINERS[family](table, min_count=min_count, client=client)
    assert get_cluster_statistics(result)["tasks"] > 8
    assert_equal_results(result, MINERS[family](table, min_count=min_count))


@pytest.mark.parametrize("top_k", [None, 10])
@pytest.mark.parametrize("parents", [{}, {"butter": "spreads", "jam": "spreads"}])
def test_itemsets_by_value(client, datasets, top_k, parents):
    lines = LINES.assign(paid=np.random.default_rng(0).integers(1, 50, len(LINES)))
    data = bm.Transactions.from_long(lines, "order", "product", value="paid")
    data = data.add_taxonomy(parents) if parents else data
    query = {"min_count": 10, "min_len": 2, "by": "value", "top_k": top_k}
    result = bm.closed_itemsets(data, client=client, **query)
    assert len(result) >= 10
    assert result.equals(bm.closed_itemsets(data, **query))
    with pytest.raises(ValueError, match="no values"):
        bm.closed_itemsets(datasets["long"][0], client=client, **query)


def test_recorded_output_is_padded_for_vector_loads():
    supports = np.array([5, 4])
    output = SearchOutput(np.array([0, 1, 3]), np.arange(99, dtype=np.uint16), *[supports] * 3)
    recorder = subtrees._OutputRecorder()
    recorder.decode_batch(output, 2, None)
    assert recorder.outputs[0].codes[3:].nbytes >= VECTOR_BITS // 8

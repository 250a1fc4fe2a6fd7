"""Dask frames as data, and bad arguments."""

import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bitmine as bm
from tests.cluster.helpers import assert_equal_results, start_local_cluster, to_dask_frame
from tests.random_queries import get_pairs

BASKETS = [["tea", "jam"], ["tea", "jam"], ["tea"], [], ["egg"], None]
ONEHOT = bm.datasets.synthetic_onehot(200)


def test_a_list_column_from_parquet(client, tmp_path):
    pq.write_table(pa.table({"items": BASKETS}), tmp_path / "baskets.parquet")
    for backend in {}, {"dtype_backend": "pyarrow"}:
        column = dd.read_parquet(tmp_path, **backend)["items"]
        result = bm.closed_itemsets(column, min_count=1, client=client)
        assert_equal_results(result, bm.closed_itemsets(pa.array(BASKETS), min_count=1))


def test_lists_that_dask_converted_to_text(client):
    column = dd.from_pandas(pd.Series(BASKETS[:3]), npartitions=2)
    with pytest.raises(TypeError, match="convert-string"):
        bm.closed_itemsets(column, 0.5, client=client)


def test_labels_of_any_type(client):
    baskets = pd.Series([[1, "a", (2, 3)], [1, 2.5], ["a", (2, 3)], [10, 9], [9, 10, 1]])
    for partition_count in 1, 5:
        result = bm.closed_itemsets(to_dask_frame(baskets, partition_count), 0.1, client=client)
        assert_equal_results(result, bm.closed_itemsets(baskets, 0.1))


@pytest.mark.parametrize("dtype", ["category", "string[pyarrow]"])
def test_long_tables_with_two_keys(client, dtype):
    lines = bm.datasets.synthetic_order_lines(200).astype({"product": dtype})
    lines = lines.assign(shop=lines["order"] % 3, order=lines["order"] // 3)
    keys = ["shop", "order"]
    data = bm.DaskTransactions.from_long(to_dask_frame(lines, 3), keys, "product", client=client)
    local = bm.Transactions.from_long(lines, keys, "product")
    assert repr(data) == "DaskTransactions: 200 transactions, 48 items, 3 partitions"
    pd.testing.assert_series_equal(data.item_counts(), local.item_counts())
    assert_equal_results(bm.closed_itemsets(data, 0.02), bm.closed_itemsets(local, 0.02))


TIMESTAMPS = pd.date_range("2020-01-01", periods=20, freq="h")


@pytest.mark.parametrize(
    ("first_keys", "second_keys"),
    [
        (TIMESTAMPS.as_unit("ns"), TIMESTAMPS.as_unit("us")),
        (TIMESTAMPS.tz_localize("UTC"), TIMESTAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (TIMESTAMPS - TIMESTAMPS[0], (TIMESTAMPS - TIMESTAMPS[0]).as_unit("s")),
        (np.arange(20, dtype=np.int8), np.arange(20.0)),
        (np.arange(20), np.arange(20).astype(object)),
        (pd.Categorical(list(map(str, range(20)))), list(map(str, range(20)))),
    ],
    ids=["time unit", "time zone", "timedelta", "float", "object", "category"],
)
def test_partitions_with_different_dtypes(client, first_keys, second_keys):
    frames = [
        pd.DataFrame({"order": first_keys, "product": 7}),
        pd.DataFrame({"order": second_keys, "product": "7"}),
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        lines = dd.from_map(pd.DataFrame.copy, frames, enforce_metadata=False)
    data = bm.DaskTransactions.from_long(lines, "order", "product", client=client)
    assert data.n_transactions == 20
    assert get_pairs(bm.closed_itemsets(data, min_count=1)) == [({7, "7"}, 20)]


def test_the_key_may_be_the_index(client):
    lines = pd.DataFrame({"order": [1, 1, 2, 3], "product": [7, "7", 7, "7"]}).set_index("order")
    data = bm.DaskTransactions.from_long(to_dask_frame(lines, 3), "order", "product", client=client)
    assert (data.n_transactions, data.item_counts().to_dict()) == (3, {7: 2, "7": 2})


def test_weights_and_empty_partitions(client):
    table = ONEHOT.assign(times=np.arange(200) // 50 * 7)
    frame = to_dask_frame(table, 4)
    for min_weight in 0, 8, 100:
        data = bm.DaskTransactions(
            frame[frame["times"] >= min_weight], weights="times", client=client
        )
        local = bm.Transactions(table[table["times"] >= min_weight], weights="times")
        assert_equal_results(bm.closed_itemsets(data, 0.02), bm.closed_itemsets(local, 0.02))


def test_the_current_client_is_the_default(client):
    with pytest.raises(ValueError, match="pass client="):
        bm.closed_itemsets(to_dask_frame(ONEHOT, 2), 0.1)
    with client.as_current():
        result = bm.closed_itemsets(to_dask_frame(ONEHOT, 2), 0.1)
        assert "cluster" not in bm.closed_itemsets(ONEHOT, 0.1).attrs["bitmine"]["stats"]
    assert_equal_results(result, bm.closed_itemsets(ONEHOT, 0.1))


def test_bad_input(client):
    frame = to_dask_frame(ONEHOT.assign(price=np.arange(200) // 150 * 7), 2)
    with pytest.raises(ValueError, match=r"'price'.* 7"):
        bm.closed_itemsets(frame, 0.1, client=client)
    with pytest.raises(ValueError, match="Did you mean 'milk'"):
        bm.closed_itemsets(to_dask_frame(ONEHOT, 2), 0.1, include="milj", client=client)
    with pytest.raises(ValueError, match="'basket'"):
        bm.DaskTransactions.from_long(frame, "basket", "price", client=client)
    with pytest.raises(TypeError, match="name of a column"):
        bm.DaskTransactions(frame, weights=[1] * 200, client=client)
    with pytest.raises(TypeError, match="Expected a Dask DataFrame"):
        bm.DaskTransactions(ONEHOT, client=client)
    with pytest.raises(TypeError, match=r"not dask's DataFrame.*DaskTransactions"):
        bm.Transactions.from_long(frame, "basket", "price")
    with pytest.raises(TypeError, match="client must be"):
        bm.closed_itemsets(ONEHOT, 0.1, client=client.cluster)


def test_parquet_far_larger_than_the_workers(client, tmp_path):
    memory_limit, file_count = 750_000_000, 148
    tables = [bm.datasets.synthetic_onehot(80_000, seed=seed) for seed in range(2)]
    paths = [tmp_path / f"{index}.parquet" for index in range(file_count)]
    for table, path in zip(tables, paths, strict=False):
        table.astype(np.int64).to_parquet(path, compression=None, use_dictionary=False)
    for index, path in enumerate(paths[2:]):
        path.hardlink_to(paths[index % 2])
    assert sum(path.stat().st_size for path in paths) > 3 * 2 * memory_limit
    # Compiling takes memory of its own, so the other cluster does that.
    for algorithm in "charm", "a-close":
        bm.closed_itemsets(dd.read_parquet(paths[:3]), 0.05, algorithm=algorithm, client=client)
    all_rows = pd.concat(tables, ignore_index=True)
    expected = bm.closed_itemsets(
        bm.Transactions(all_rows, weights=[file_count // 2] * len(all_rows)), 0.01
    )

    process, is_done, sizes = psutil.Process(), threading.Event(), []

    def sample_memory():
        while not is_done.wait(0.01):
            sizes.append(process.memory_info().rss)

    with start_local_cluster(memory_limit=memory_limit) as small_client:
        workers = set(small_client.nthreads())
        threading.Thread(target=sample_memory).start()
        try:
            result = bm.closed_itemsets(dd.read_parquet(tmp_path), 0.01, client=small_client)
        finally:
            is_done.set()
        assert set(small_client.nthreads()) == workers
    assert_equal_results(result, expected)
    assert max(sizes) - sizes[0] < 100_000_000

"""Worker failures, Ctrl-C and resource limits."""

import os
import signal

import numpy as np
import pandas as pd
import psutil
import pytest

import bitmine as bm
from bitmine.executors.dask import subtrees
from bitmine.executors.dask.counting import PartitionedBackend
from bitmine.executors.dask.subtrees import SubtreeScheduler
from bitmine.executors.dask.workers import WorkerPool
from bitmine.runtime.progress import ProgressBar
from tests.cluster.helpers import (
    assert_equal_results,
    get_cluster_statistics,
    inject_before_call,
    to_dask_frame,
    wait_for_remaining_tasks,
)

DENSE = pd.DataFrame(np.random.default_rng(0).random((3000, 36)) < 0.5)
LINES = pd.DataFrame(np.argwhere(DENSE), columns=["row", "item"]).sample(
    frac=1, random_state=0, ignore_index=True
)
INTRACTABLE = np.random.default_rng(0).random((3000, 90)) < 0.7
STEP_METHODS = {
    "charm": (SubtreeScheduler, "_process_result"),
    "a-close": (PartitionedBackend, "count_candidates"),
}


@pytest.mark.parametrize(
    ("algorithm", "min_count", "killed_count"),
    [("charm", 150, 1), ("charm", 150, 2), ("a-close", 200, 1)],
)
def test_worker_failures_lose_and_duplicate_no_results(
    client, monkeypatch, algorithm, min_count, killed_count
):
    # If both fail, the database is shuffled and rebuilt, and queued tasks must remain valid.
    killed_pids = list(client.run(os.getpid).values())[:killed_count]

    def kill():
        for pid in killed_pids:
            psutil.Process(pid).kill()

    monkeypatch.setattr(subtrees, "_MAX_SLICE_SECONDS", 0.003)
    calls = inject_before_call(monkeypatch, *STEP_METHODS[algorithm], 2, kill)
    data = bm.DaskTransactions.from_long(to_dask_frame(LINES, 4), "row", "item", client=client)
    result = bm.closed_itemsets(data, min_count=min_count, algorithm=algorithm)
    local = bm.Transactions.from_long(LINES, "row", "item")
    assert_equal_results(
        result, bm.closed_itemsets(local, min_count=min_count, algorithm=algorithm)
    )
    assert len(calls) > 2
    client.wait_for_workers(2, timeout=120)
    assert not set(killed_pids) & set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    ("step", "index", "algorithm"),
    [
        ((WorkerPool, "wait_for_result"), 1, "charm"),
        (STEP_METHODS["charm"], 6, "charm"),
        (STEP_METHODS["a-close"], 2, "a-close"),
    ],
    ids=["reading", "subtrees", "levels"],
)
def test_ctrl_c_cancels_the_work(client, monkeypatch, step, index, algorithm):
    inject_before_call(monkeypatch, *step, index, lambda: signal.raise_signal(signal.SIGINT))
    data = to_dask_frame(pd.DataFrame(INTRACTABLE), 6)
    # A notebook keeps the traceback too, and with it every future.
    with pytest.raises(KeyboardInterrupt) as caught:
        bm.closed_itemsets(data, 0.01, algorithm=algorithm, client=client)
    assert not wait_for_remaining_tasks(client), caught


def test_a_search_does_not_cancel_other_tasks(client):
    persisted = client.persist(to_dask_frame(DENSE, 3))
    for _ in range(2):
        assert_equal_results(
            bm.closed_itemsets(persisted, 0.2, client=client), bm.closed_itemsets(DENSE, 0.2)
        )
    assert client.compute(persisted.sum()).result().tolist() == DENSE.sum().tolist()
    del persisted
    assert not wait_for_remaining_tasks(client)


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"max_results": 5000}, "max_results=5,000"), ({"max_memory": 20_000_000}, "max_memory=")],
)
def test_limits_stop_the_search(client, limit, message):
    with pytest.raises(bm.ResultTooLarge, match=f"{message}.*Try .*min_support") as caught:
        bm.closed_itemsets(INTRACTABLE, 0.01, client=client, **limit)
    assert not wait_for_remaining_tasks(client), caught


def test_top_k_prunes_an_intractable_search(client):
    result = bm.closed_itemsets(INTRACTABLE, top_k=5000, min_len=3, client=client)
    assert_equal_results(result, bm.closed_itemsets(INTRACTABLE, top_k=5000, min_len=3))


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_table_too_large_for_one_worker(client):
    table = pd.DataFrame(np.random.default_rng(0).random((300_000, 60)) < 0.2)
    data = bm.DaskTransactions(to_dask_frame(table, 6), client=client)
    query = {"min_support": 0.02, "max_memory": 20_000_000}
    result = bm.closed_itemsets(data, **query)
    assert get_cluster_statistics(result)["route"] == "partitions"
    assert_equal_results(result, bm.closed_itemsets(table, 0.02))
    with pytest.raises(bm.ResultTooLarge, match="each worker needs"):
        bm.maximal_itemsets(data, **query)


def test_progress_is_monotonic_and_reaches_one(client, monkeypatch):
    monkeypatch.setattr(subtrees, "_MAX_SLICE_SECONDS", 0.003)
    fractions = []
    monkeypatch.setattr(ProgressBar, "update", lambda _, done, result_count: fractions.append(done))
    bm.closed_itemsets(DENSE, min_count=90, client=client, progress=True)
    assert any(0.1 < fraction < 0.9 for fraction in fractions)
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] == pytest.approx(1)

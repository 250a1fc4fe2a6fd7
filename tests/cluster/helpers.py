"""Multi-process clusters on loopback, input conversion and result comparison."""

import contextlib
import itertools
import time

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import Client, LocalCluster

import bitmine as bm

MINERS = {
    "closed": bm.closed_itemsets,
    "frequent": bm.frequent_itemsets,
    "maximal": bm.maximal_itemsets,
    "generators": bm.generators,
}


@contextlib.contextmanager
def start_local_cluster(worker_count=2, **options):
    # Without a host, Dask looks for an address by opening a socket towards a public one.
    with (
        # Otherwise a worker that is killed twice may be removed while it restarts.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def to_dask_frame(data, partition_count):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(data, npartitions=partition_count)


def to_list_column(baskets, item_type):
    return pd.Series(baskets, dtype=pd.ArrowDtype(pa.list_(item_type)))


def assert_equal_results(result, expected):
    pd.testing.assert_frame_equal(result, expected, check_exact=True)
    metadata, expected_metadata = (
        {**frame.attrs["bitmine"], "stats": None} for frame in (result, expected)
    )
    assert metadata == expected_metadata


def get_cluster_statistics(frame):
    return frame.attrs["bitmine"]["stats"]["cluster"]


def wait_for_remaining_tasks(client):
    """Return the tasks that the scheduler or a worker still has after a timeout of 30 s."""
    deadline = time.monotonic() + 30
    while True:
        worker_tasks = client.run(lambda dask_worker: list(dask_worker.state.tasks))
        task_keys = [*client.cluster.scheduler.tasks, *itertools.chain(*worker_tasks.values())]
        if not task_keys or time.monotonic() > deadline:
            return task_keys
        time.sleep(0.02)


def inject_before_call(monkeypatch, owner, name, index, action):
    """Run `action` before call `index` of a method, counted from 1. Return the call log."""
    method, calls = getattr(owner, name), []

    def call_with_action(*arguments):
        calls.append(name)
        if len(calls) == index:
            action()
        return method(*arguments)

    monkeypatch.setattr(owner, name, call_with_action)
    return calls

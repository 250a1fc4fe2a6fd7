"""Resource limits, cancellation, concurrency and progress of the miners."""

import multiprocessing
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bitmine as bm
from bitmine.mining import miners
from bitmine.runtime import ExecutionContext
from tests.processes import run_python
from tests.random_queries import get_pairs

# Row i lacks only item i, so all 2**40 - 2 proper subsets are closed.
INTRACTABLE = ~np.eye(40, dtype=bool)
RANDOM_MATRIX = np.random.default_rng(0).random((3000, 30)) < 0.5


def list_worker_threads():
    return [thread for thread in threading.enumerate() if thread.name == "bitmine"]


@pytest.mark.parametrize("limit", [{"max_results": 5_000}, {"max_memory": 6_000_000}])
@pytest.mark.parametrize("miner", [bm.closed_itemsets, bm.frequent_itemsets])
def test_the_suggested_threshold_fits(miner, limit):
    with pytest.raises(bm.ResultTooLarge, match=next(iter(limit))) as caught:
        miner(INTRACTABLE, min_count=1, n_jobs=2, **limit)
    assert list_worker_threads() == []
    suggestion = re.search(r"min_support=([\d.]+) .*? gives ([\d,]+) .* top_k=", str(caught.value))
    assert len(miner(INTRACTABLE, float(suggestion[1]), **limit)) == int(
        suggestion[2].replace(",", "")
    )


def test_max_results_is_exact():
    set_count = len(bm.closed_itemsets(RANDOM_MATRIX, 0.1))
    assert len(bm.closed_itemsets(RANDOM_MATRIX, 0.1, max_results=set_count)) == set_count
    with pytest.raises(bm.ResultTooLarge):
        bm.closed_itemsets(RANDOM_MATRIX, 0.1, max_results=set_count - 1)


def test_too_many_frequent_sets_suggest_closed_itemsets():
    with pytest.raises(bm.ResultTooLarge, match="closed_itemsets, a lossless summary of size 1;"):
        bm.frequent_itemsets([range(40)], min_count=1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_an_address_space_limit_is_respected():
    process = run_python("""
        import resource, numpy, psutil, bitmine
        matrix = ~numpy.eye(40, dtype=bool)
        bitmine.closed_itemsets(matrix, min_count=36)
        limit_bytes = psutil.Process().memory_info().vms + (500 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
        try:
            bitmine.closed_itemsets(matrix, min_count=1, n_jobs=2)
        except bitmine.ResultTooLarge as error:
            print(error)
        print(len(bitmine.closed_itemsets(matrix, min_count=39)))
    """)
    assert re.fullmatch(r".* Try .*min_support.*\n40\n", process.stdout)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_thread_and_the_next_call_works(monkeypatch, n_jobs):
    check = ExecutionContext.check_cancelled
    check_indices = iter(range(sys.maxsize))

    def check_with_interrupt(context):
        if next(check_indices) == 30:
            signal.raise_signal(signal.SIGINT)
        check(context)

    monkeypatch.setattr(ExecutionContext, "check_cancelled", check_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        bm.count_itemsets(INTRACTABLE, min_count=1, n_jobs=n_jobs)
    assert list_worker_threads() == []
    assert len(bm.closed_itemsets(INTRACTABLE, min_count=39)) == 40


def test_calls_from_several_threads_share_nothing():
    data, counts = bm.Transactions(RANDOM_MATRIX), range(150, 450, 25)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda count: bm.closed_itemsets(data, min_count=count), counts))
    for count, result in zip(counts, results, strict=True):
        assert result.equals(bm.closed_itemsets(data, min_count=count, n_jobs=1))


def mine_random_matrix():
    return bm.closed_itemsets(RANDOM_MATRIX, 0.05, n_jobs=2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_mining_after_a_fork():
    expected = mine_random_matrix()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(mine_random_matrix).get(120).equals(expected)


def test_row_order_and_threads_do_not_change_the_frame():
    assert get_pairs(bm.closed_itemsets(RANDOM_MATRIX[::-1], 0.05, n_jobs=5)) == get_pairs(
        mine_random_matrix()
    )


def test_a_bar_shows_only_if_requested(capsys):
    bm.closed_itemsets(RANDOM_MATRIX, 0.05)
    assert "%|" not in capsys.readouterr().err
    bm.closed_itemsets(RANDOM_MATRIX, 0.05, progress=True)
    assert "%|" in capsys.readouterr().err


def test_the_best_support_is_printed_only_in_interactive_sessions(monkeypatch, capsys):
    baskets = [["a", "b"], ["a"], ["a"], ["c"]]
    bm.closed_itemsets(baskets, 0.9)
    assert "best support" not in capsys.readouterr().err
    monkeypatch.setattr(miners, "is_interactive", lambda: True)
    bm.closed_itemsets(baskets, 0.9)
    assert "The best support is 0.75 (3 of 4" in capsys.readouterr().err
    bm.closed_itemsets(baskets, 0.9, min_len=2)
    assert "The best support is 0.25" in capsys.readouterr().err

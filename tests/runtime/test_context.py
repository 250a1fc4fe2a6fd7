"""The memory budget, threads and cancellation of an execution context."""

import errno
import gc
import mmap
import threading
import time
import weakref
from unittest import mock

import numpy as np
import pytest

import bitmine as bm
from bitmine.runtime import ExecutionContext
from bitmine.runtime.context import DeadlineExceededError

TABLE = np.random.default_rng(0).random((2000, 40)) < 0.4


def test_an_array_is_charged_until_its_last_view_is_freed():
    context = ExecutionContext(max_memory=1000)
    view = context.allocate(100, "i8")[:1]
    with pytest.raises(bm.ResultTooLarge):
        context.allocate(100, "i8")
    del view
    assert len(context.allocate(100, "i8")) == 100


def test_a_child_context_gets_only_the_unreserved_memory():
    context = ExecutionContext(max_memory=1000)
    context.reserve_memory(600)
    child = context.create_child_context()
    assert (child.can_allocate(400), child.can_allocate(401)) == (True, False)


def test_a_child_context_stops_at_its_deadline():
    with pytest.raises(DeadlineExceededError):
        ExecutionContext().create_child_context(timeout_seconds=-1).check_cancelled()


def test_an_error_in_one_task_stops_all_threads():
    def run_task(index):
        time.sleep(0.002)
        return 1 / (index - 5)

    with pytest.raises(ZeroDivisionError):
        ExecutionContext(n_jobs=3).map_tasks(run_task, range(10**6))
    assert "bitmine" not in [thread.name for thread in threading.enumerate()]


def test_many_threads_under_a_small_budget_give_the_result():
    result = bm.closed_itemsets(TABLE, min_count=30, n_jobs=192, max_memory=32 << 20)
    assert result.equals(bm.closed_itemsets(TABLE, min_count=30, n_jobs=1))


def test_mining_continues_when_no_thread_can_be_started():
    expected = bm.closed_itemsets(TABLE, min_count=20, n_jobs=1)
    error = RuntimeError("can't start new thread")
    with mock.patch.object(threading.Thread, "start", side_effect=error) as start:
        assert bm.closed_itemsets(TABLE, min_count=20, n_jobs=4).equals(expected)
    assert start.called


def test_a_failed_thread_start_does_not_keep_the_worker_alive():
    context = ExecutionContext(n_jobs=4)

    def start_threads():
        context.start_threads_if_due()

    def fail_to_start(_):
        raise RuntimeError("can't start new thread")

    reference = weakref.ref(start_threads)
    gc.disable()
    try:
        with mock.patch.object(threading.Thread, "start", fail_to_start):
            context.run_on_workers(start_threads, thread_start_delay_seconds=0)
        del start_threads
        assert reference() is None
    finally:
        gc.enable()


def test_all_threads_start_and_are_joined():
    context, barrier = ExecutionContext(n_jobs=11), threading.Barrier(11, timeout=60)

    def wait_for_all_threads():
        context.start_threads_if_due()
        barrier.wait()

    context.run_on_workers(wait_for_all_threads, thread_start_delay_seconds=0)
    assert not barrier.broken
    assert not [thread for thread in threading.enumerate() if thread.name == "bitmine"]


@pytest.mark.parametrize(("length", "is_mapped"), [(1000, False), (1 << 18, True)])
def test_large_arrays_under_a_small_budget_have_their_own_mapping(length, is_mapped):
    context = ExecutionContext(max_memory=8 << 20)
    array = context.allocate((2, length), np.int64)
    assert isinstance(array.base, mmap.mmap) == is_mapped
    assert (array.ctypes.data % 64, context.reserved_bytes) == (0, 16 * length)
    del array
    assert context.reserved_bytes == 0


def test_a_failed_mapping_raises_result_too_large():
    with (
        mock.patch("mmap.mmap", side_effect=OSError(errno.ENOMEM, "no address space")),
        pytest.raises(bm.ResultTooLarge, match="Memory ran out"),
        ExecutionContext(max_memory=8 << 20) as context,
    ):
        context.allocate(2 << 20, np.uint8)


def test_a_thread_whose_start_was_interrupted_does_no_work():
    context, worker_ids, late_threads = ExecutionContext(n_jobs=2), [], []

    def interrupt_start(thread):
        late_threads.append(thread)
        raise KeyboardInterrupt

    def record_thread():
        worker_ids.append(threading.get_ident())
        context.start_threads_if_due()

    with mock.patch("threading.Thread.start", interrupt_start), pytest.raises(KeyboardInterrupt):
        context.run_on_workers(record_thread, thread_start_delay_seconds=0)
    late_threads[0].start()
    late_threads[0].join()
    assert worker_ids == [threading.get_ident()]

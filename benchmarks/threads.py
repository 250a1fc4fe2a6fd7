"""Scaling with threads: the serial fraction of a search, and its gain beside a `nogil` loop's."""

import contextlib
import ctypes
import functools
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import numba
import numpy as np

import bitmine as bm
from benchmarks.harness import TableRow, format_ratio, format_seconds, measure_time, read_baskets
from benchmarks.peers import Baskets
from benchmarks.shapes import make_clickstream, make_tall_categorical
from bitmine.algorithms.charm import root_database
from bitmine.runtime import ExecutionContext
from bitmine.runtime.system import get_cpu_count

_FILE_COUNTS = {"chess": 959, "connect": 6_000, "T10I4D100K": 5, "retail": 4}
_FILE_COUNTS |= {"online_retail": 40, "colon": 13}
_ROUND_COUNT = 6
_SAMPLE_INTERVAL_SECONDS = 0.0002
_SPIN_ITERATIONS = 64_000_000


def build_single_subtree_data(baskets: Baskets) -> bm.Transactions:
    """Add an item to every basket, and make it the rarest with a weighted row for each other item.

    It is then the root's first extension, and every itemset of two or more items is in its subtree.
    """
    items = sorted({item for basket in baskets for item in basket})
    rows = [[*basket, items[-1] + 1] for basket in baskets] + [[item] for item in items]
    return bm.Transactions(rows, weights=[1] * len(baskets) + [len(baskets)] * len(items))


def generate_searches() -> Iterator[tuple[str, Callable[..., Any]]]:
    """Yield searches that take at least 0.1 s on one thread, with otherwise default arguments."""

    def bind(data: Any, count: int) -> Callable[..., Any]:
        data = data if isinstance(data, bm.Transactions) else bm.Transactions(data)
        return functools.partial(bm.closed_itemsets, data, min_count=count)

    for name, count in _FILE_COUNTS.items():
        yield f"{name} at {count:,}", bind(read_baskets(name), count)
    yield "clickstream", bind(*make_clickstream(1_500_000))
    yield "tall_categorical", bind(*make_tall_categorical())
    data = build_single_subtree_data(read_baskets("online_retail"))
    yield "online_retail in one subtree", bind(data, 40)


def _ignore_call(_: object) -> None:
    """A mock would record its calls, and hold the GIL for that."""


class SerialTimeSampler:
    """Samples whether the calling thread is outside a parallel region, or holds the GIL in one.

    A Python signal handler would run only with the GIL, so the handler is a C function. POSIX only.
    """

    def __init__(self) -> None:
        # Whether in a parallel region, then the samples: serial, parallel, parallel with the GIL.
        self._state = np.zeros(4, np.int64)
        address = self._state.ctypes.data
        holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
        to_pointer = numba.extending.intrinsic(
            lambda _, value: (
                numba.types.CPointer(numba.int64)(value),
                lambda context, builder, signature, values: builder.inttoptr(
                    values[0], context.get_value_type(signature.return_type)
                ),
            )
        )

        @numba.cfunc("void(int32)")
        def count_sample(_: int) -> None:
            state = to_pointer(address)
            state[1 + state[0] * (1 + holds_gil())] += 1

        self._handler = count_sample

    def _mark_region(self, owner: Any, name: str, is_parallel: bool) -> Any:
        function, state = getattr(owner, name), self._state

        def run_marked(*arguments: Any) -> Any:
            was_parallel, state[0] = state[0], is_parallel
            try:
                return function(*arguments)
            finally:
                state[0] = was_parallel

        return mock.patch.object(owner, name, run_marked)

    def measure_fractions(self, search: Callable[..., Any]) -> tuple[float, float]:
        """Run the tasks of 16 threads on one, and return the serial and the GIL-bound fraction."""
        with contextlib.ExitStack() as stack:
            for patch in (
                mock.patch.object(ExecutionContext, "start_threads_if_due", _ignore_call),
                self._mark_region(ExecutionContext, "run_on_workers", True),
                self._mark_region(root_database, "append_distinct_transactions", False),
            ):
                stack.enter_context(patch)
            search(n_jobs=16)
            self._state[:] = 0
            ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(self._handler.address))
            for _ in range(3):
                signal.setitimer(signal.ITIMER_REAL, *[_SAMPLE_INTERVAL_SECONDS] * 2)
                result = search(n_jobs=16)
                signal.setitimer(signal.ITIMER_REAL, 0)
                del result  # Freeing it is not part of the search.
        serial, _, with_gil = self._state[1:] / self._state[1:].sum()
        return serial, with_gil


def measure_serial_fraction() -> Iterator[TableRow]:
    sampler = SerialTimeSampler()
    for name, search in generate_searches():
        serial, with_gil = sampler.measure_fractions(search)
        yield {
            "search": name,
            "serial": f"{serial:.1%}",
            "holds the GIL": f"{with_gil:.1%}",
            "total": f"{serial + with_gil:.1%}",
        }


@numba.njit(nogil=True)
def _spin(iteration_count: int) -> int:
    state = 1
    for _ in range(iteration_count):
        state ^= state << 13
        state ^= state >> 7
    return state


def _run_nogil_loop(n_jobs: int = get_cpu_count()) -> None:
    with ThreadPoolExecutor(n_jobs) as pool:
        list(pool.map(_spin, [_SPIN_ITERATIONS // n_jobs] * n_jobs))


def _run_two_copies(search: Callable[..., Any]) -> Any:
    """Run two one-thread searches concurrently, to estimate the hardware's maximum gain."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: search(n_jobs=1), range(2)))


def measure_gain() -> Iterator[TableRow]:
    """Alternate between the thread counts, so that a slow period affects them all."""
    cpu_count = get_cpu_count()
    thread_counts = sorted({*(1 << shift for shift in range(cpu_count.bit_length())), cpu_count})
    for name, search in [("a `nogil` loop", _run_nogil_loop), *generate_searches()]:
        jobs = [functools.partial(search, n_jobs=count) for count in thread_counts]
        jobs += [search, functools.partial(_run_two_copies, search)]
        rounds = [[measure_time(job, 3, 0.4).seconds for job in jobs] for _ in range(_ROUND_COUNT)]
        serial_seconds, *parallel_seconds, default_seconds, copies_seconds = np.min(rounds, axis=0)
        row = {"search": name, "1 thread, s": format_seconds(serial_seconds)}
        for count, seconds in zip(thread_counts[1:], parallel_seconds, strict=True):
            row[f"gain of {count}"] = format_ratio(serial_seconds / seconds)
        row["gain of 2 separate copies"] = format_ratio(2 * serial_seconds / copies_seconds)
        best_seconds = min([serial_seconds, *parallel_seconds])
        yield row | {"default / best": format_ratio(default_seconds / best_seconds)}


TABLES = {"serial": measure_serial_fraction, "gain": measure_gain}

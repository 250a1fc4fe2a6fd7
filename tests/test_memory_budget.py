"""Every public call stays within 1.5x of its memory budget, or raises `ResultTooLarge`.

The calls run in a subprocess, whose peak resident set size is reset before each one.
"""

import contextlib
import ctypes
import gc
import inspect
import json
import re
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import bitmine as bm
from bitmine.jit import measure_compilation
from docs.generate_api import get_parameters, list_public_objects
from tests.processes import run_python

BUDGET = 32 << 20
LIMITS = {"max_memory": BUDGET, "n_jobs": 64}


def generate_long_baskets(rng):
    short_baskets = [rng.choice(40, 5, replace=False).tolist() for _ in range(300)]
    return [list(range(6000)), list(range(0, 6000, 2)), *short_baskets], 1


def generate_wide_table(rng):
    return rng.random((300, 20_000), np.float32) < 0.02, 2


def generate_dense_table(rng):
    return rng.random((4000, 60), np.float32) < 0.5, 20


def generate_tall_table(rng):
    return rng.random((400_000, 100), np.float32) < 0.15, 200


GENERATORS = {
    function.__name__.removeprefix("generate_"): function
    for function in (
        generate_long_baskets,
        generate_wide_table,
        generate_dense_table,
        generate_tall_table,
    )
}


def list_calls(data, min_count):
    """Yield (name, call) pairs. Calls without `max_memory` get it from the default budget."""
    transactions = bm.Transactions(data)
    query = {"min_count": min_count, **LIMITS}
    for miner in (bm.closed_itemsets, bm.frequent_itemsets, bm.maximal_itemsets, bm.generators):
        yield miner.__name__, partial(miner, transactions, **query)
    for miner in (bm.closed_itemsets, bm.frequent_itemsets, bm.generators):
        yield f"{miner.__name__} top_k", partial(miner, transactions, top_k=200, **LIMITS)
    for algorithm in ("charm", "a-close", "hash-close"):
        call = partial(bm.closed_itemsets, transactions, algorithm=algorithm, max_len=3, **query)
        yield f"closed_itemsets {algorithm}", call
    yield "count_itemsets", partial(bm.count_itemsets, transactions, max_len=2, **query)
    for name, arguments in {
        "default": {},
        "all": {"kind": "all"},
        "consequent": {"consequent": 0},
        "pairs": {"max_len": 2, "top_k": 100},
    }.items():
        call = partial(bm.association_rules, transactions, **arguments, **query)
        yield f"association_rules {name}", call

    yield "find_negative_pairs", partial(bm.find_negative_pairs, transactions, **query)
    is_even = np.arange(transactions.n_transactions) % 2 == 0
    yield "compare_groups", partial(bm.compare_groups, transactions, is_even, alpha=None, **query)
    yield "find_subgroups", partial(bm.find_subgroups, transactions, is_even, max_len=1, **query)
    if isinstance(data, list):
        sequences = bm.Sequences(data)
        for miner in (bm.find_sequential_patterns, bm.find_sequential_rules):
            yield miner.__name__, partial(miner, sequences, **query)

    frequent_count = int(bm.closed_itemsets(transactions, top_k=20_000)["count"].min())
    closed = bm.closed_itemsets(transactions, min_count=frequent_count + (frequent_count > 1))
    lattice = bm.Lattice(closed)
    yield "expand", partial(lattice.expand, **LIMITS)
    yield "edges", partial(lattice.edges, **LIMITS)
    yield "association_rules table", partial(bm.association_rules, closed, **LIMITS)
    yield "cover", partial(transactions.cover, closed["itemsets"])
    yield "count_many", partial(transactions.count_many, closed["itemsets"])
    rules = bm.association_rules(transactions, min_count=min_count + 1, max_len=2, top_k=5000)
    yield "evaluate_rules", partial(bm.evaluate_rules, rules, transactions)
    yield "recommend", partial(bm.recommend, rules, transactions)
    yield "select_rules", partial(bm.select_rules, rules, transactions, 3)
    yield "deduplicate_rules", partial(bm.deduplicate_rules, rules)
    yield "evaluate_recommendations", partial(bm.evaluate_recommendations, rules, transactions)


def read_status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure_peak_bytes(call):
    """Return the growth of the resident set during a call in which no kernel was loaded."""
    while True:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        initial_bytes = read_status_bytes("VmRSS")
        with (
            mock.patch("bitmine.runtime.context.get_available_memory", return_value=2 * BUDGET),
            measure_compilation() as get_compile_seconds,
            contextlib.suppress(bm.ResultTooLarge),
        ):
            call()
        peak_bytes = read_status_bytes("VmHWM") - initial_bytes
        if peak_bytes <= BUDGET or not get_compile_seconds():
            return peak_bytes


def print_peak_bytes(shape):
    calls = list_calls(*GENERATORS[shape](np.random.default_rng(0)))
    print(json.dumps({name: measure_peak_bytes(call) for name, call in calls}))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("shape", GENERATORS)
def test_peak_memory_is_within_the_budget(shape):
    code = f"from {__name__} import print_peak_bytes; print_peak_bytes({shape!r})"
    peaks = json.loads(run_python(code).stdout)
    assert {name: peak for name, peak in peaks.items() if peak > 1.5 * BUDGET} == {}


def test_every_call_with_a_budget_argument_is_measured():
    source = inspect.getsource(list_calls)
    unmeasured = [
        name
        for name, value in list_public_objects()
        if "max_memory" in [parameter.name for parameter in get_parameters(value)]
        and f".{name.rpartition('.')[2]}" not in source
    ]
    assert unmeasured == []

"""The packed collectors, and the buffers that they share with the list collector."""

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms.collectors import buffered, create_packed_collector, packed
from bitmine.algorithms.problem import Problem
from bitmine.itemsets import ordering
from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.primitives import ranges
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import ExecutionContext, chunks
from tests import oracle


def create_problem(item_count, max_count, max_len=None, column_count=5000):
    database = bm.Transactions(np.ones((1, column_count), bool), weights=[max_count]).database
    items = np.linspace(0, column_count - 1, item_count).astype(np.int64)
    return Problem(database, "closed", items, 1, 1, max_len or item_count, ())


@pytest.mark.parametrize(("chunk_size", "is_presorted"), [(8, False), (8, True), (1 << 15, False)])
@pytest.mark.parametrize("column_count", [5000, 70_000])
@pytest.mark.parametrize(
    ("item_count", "max_count", "max_len"),
    [
        *[(1, 1, 1), (5, 2**53, 5), (40, 3, 40), (50, 2**20, 50), (57, 5000, 57), (63, 128, 63)],
        *[(64, 3, 1), (127, 512, 9), (128, 2**40, 4), (4096, 9, 2), (4095, 2**13, 5)],
    ],
)
def test_result_is_sorted(
    monkeypatch, item_count, max_count, max_len, column_count, chunk_size, is_presorted
):
    problem = create_problem(item_count, max_count, max_len, column_count)
    monkeypatch.setattr(chunks, "CHUNK_SIZE", chunk_size)
    monkeypatch.setattr(packed, "KEYS_PER_SORT", chunk_size // 2)
    monkeypatch.setattr(packed, "_PROBE_KEY_COUNT", 2)
    for module in (packed, ordering):
        monkeypatch.setattr(module, "MAX_KEYS_PER_SORT", 4 * chunk_size)
    rng = np.random.default_rng(item_count)
    lengths = np.minimum(rng.integers(max_len + max_len // 2 + 1, size=1500), max_len)
    rows = [np.sort(rng.choice(problem.items, length, False)).tolist() for length in lengths]
    rows = sorted(rows) if is_presorted else rows
    counts = rng.choice([1, max_count, *rng.integers(1, max_count + 1, 5)], len(rows))
    codes = np.array([code for row in rows for code in row], get_code_dtype(column_count))
    collector = create_packed_collector(problem, ExecutionContext(n_jobs=1 if is_presorted else 3))
    assert type(collector) is (
        packed.BitmaskCollector if item_count < 64 else packed.DigitCollector
    )
    collector.add(FlatSets(compute_offsets(np.array([len(row) for row in rows])), codes), counts)
    sets, sorted_counts, _ = collector.build_result()
    expected = sorted((-count, len(row), row) for row, count in zip(rows, counts, strict=True))
    sorted_rows = [row.tolist() for row in np.split(sets.codes, sets.offsets[1:-1])]
    assert list(zip(-sorted_counts, map(len, sorted_rows), sorted_rows, strict=True)) == expected


@pytest.mark.parametrize(
    "sizes", [(64, 1), (63, 129), (30, 2**53), (128, 1, 8), (127, 513, 9), (4096, 2**50, 2)]
)
def test_keys_that_are_too_wide_are_rejected(sizes):
    assert create_packed_collector(create_problem(*sizes), ExecutionContext()) is None


@pytest.mark.parametrize("other_item_count", [0, 70])
@pytest.mark.parametrize("constraints", [{}, {"min_len": 3}, {"max_len": 9}])
def test_all_subsets_of_perfect_extensions_are_listed(other_item_count, constraints):
    baskets = [range(13), range(2, 15), *([20 + item] for item in range(other_item_count))]
    expected = oracle.mine_itemsets("frequent", baskets, min_count=1, **constraints)
    for sort in (True, False):
        result = bm.frequent_itemsets(baskets, min_count=1, sort=sort, **constraints)
        actual = list(zip(map(frozenset, result["itemsets"]), result["count"], strict=True))
        assert len(actual) == len(expected)
        assert actual == expected if sort else set(actual) == set(expected)


def test_buffer_keeps_its_elements_while_it_grows(monkeypatch):
    monkeypatch.setattr(ranges, "CHUNK_COST", 1 << 18)
    monkeypatch.setattr(buffered, "MIN_MAPPED_BYTES", 0)
    buffer = buffered.GrowableBuffer(np.int64, ExecutionContext(max_memory=1 << 20))
    growth_count = 0
    for start in range(0, 600_000, 20_000):
        if buffer.exceeds_capacity(20_000):
            buffer.grow(20_000)
            growth_count += 1
        buffer.reserve_range(20_000)[:] = np.arange(start, start + 20_000)
    assert growth_count > 5
    assert np.array_equal(buffer.shrink_to_fit(), np.arange(600_000))

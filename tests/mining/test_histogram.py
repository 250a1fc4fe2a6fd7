"""The histogram collector's totals equal sums of binomial coefficients."""

import math
import tracemalloc
from collections import Counter

import numpy as np
import pytest

import bitmine as bm
from bitmine.algorithms.collectors import HistogramCollector, histogram
from bitmine.runtime import ExecutionContext


@pytest.mark.parametrize("max_slot_count", [16, 1 << 22])
@pytest.mark.parametrize(("min_len", "max_len"), [(1, 200), (7, 20), (110, 200)])
@pytest.mark.parametrize(("max_count", "max_extensions"), [(3, 0), (400, 6), (2**53, 4), (5, 90)])
def test_totals_equal_binomial_sums(
    monkeypatch, max_count, max_extensions, min_len, max_len, max_slot_count
):
    monkeypatch.setattr(histogram, "INITIAL_SLOT_COUNT", 8)
    monkeypatch.setattr(histogram, "MAX_SLOT_COUNT", max_slot_count)
    monkeypatch.setattr(histogram, "MIN_MERGE_CELL_COUNT", 50)
    rng = np.random.default_rng(max_extensions)
    collector, expected = HistogramCollector(1, min_len, max_len, ExecutionContext()), Counter()
    for _ in range(3):
        batch = rng.integers([1, 0, 1], [30, max_extensions + 1, max_count + 1], (400, 3))
        collector.add_hypercubes(*batch.T.copy())
        for length, extension_count, count in batch.tolist():
            for size in range(max(length, min_len), min(length + extension_count, max_len) + 1):
                expected[-count, size] += math.comb(extension_count, size - length)
    lengths, counts, totals = collector.build_result()
    actual = zip(zip(-counts, lengths, strict=True), totals.tolist(), strict=True)
    assert list(actual) == sorted(expected.items())
    assert totals.dtype == (np.int64 if expected.total() < 2**63 else object)


def test_empty_histogram_has_no_rows():
    columns = HistogramCollector(1, 1, 5, ExecutionContext()).build_result()
    assert [len(column) for column in columns] == [0, 0, 0]


@pytest.mark.parametrize(("cell_count", "is_refused"), [(30_000, False), (2**40, True)])
def test_peak_memory_stays_within_max_memory(cell_count, is_refused):
    max_memory, rng, ones = 16 << 20, np.random.default_rng(0), np.ones(10_000, np.int64)
    collector = HistogramCollector(1, 1, 5, ExecutionContext(max_memory=max_memory, n_jobs=1))
    collector.add_hypercubes(ones[:500], ones[:500], np.arange(1, 501))  # Compiles the kernels.
    tracemalloc.start()
    try:
        for _ in range(60):
            collector.add_hypercubes(ones, ones, rng.integers(1, cell_count, len(ones)))
        total = collector.build_result()[2].sum()
    except bm.ResultTooLarge:
        total = None
    finally:
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert total == (None if is_refused else 2 * 600_500)
    assert peak_bytes < 1.5 * max_memory

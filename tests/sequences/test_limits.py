"""Arguments, resource limits, cancellation, and inputs whose search space is huge."""

import _thread
import random
import threading

import pytest

import bitmine as bm
from bitmine.sequences import prefixspan

LONG = 100_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "min_support, min_count or top_k"),
        ({"min_support": 5}, "min_count=5"),
        ({"top_k": 0}, "top_k"),
        ({"top_k": 1, "min_len": 3, "max_len": 2}, "min_len=3"),
        ({"top_k": 1, "closed": "no"}, "closed"),
        *(({"top_k": 1, "max_gap": gap}, "max_gap") for gap in (0, 1.5, True, "30", "-1D", "soon")),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bm.find_sequential_patterns([["a"]], **arguments)


@pytest.mark.parametrize("min_confidence", [-0.1, 50, float("nan"), "0.5"])
def test_invalid_confidence_is_refused(min_confidence):
    with pytest.raises((TypeError, ValueError), match="min_confidence"):
        bm.find_sequential_rules([["a"]], min_count=1, min_confidence=min_confidence)


def test_there_is_no_default_gap_or_length():
    sequences = [["a", *range(start, start + 500), "b"] for start in (0, 500)]
    assert str(bm.find_sequential_patterns(sequences, 1.0)["patterns"].iloc[-1]) == "{a} -> {b}"
    assert bm.find_sequential_patterns([["a"] * 2000], 1.0)["length"].tolist() == [*range(1, 2001)]


def test_min_support_is_exact():
    sequences = [["a", "b"]] * 7 + [["c"]] * 93
    assert len(bm.find_sequential_patterns(sequences, 0.07)) == 4


@pytest.mark.parametrize("item_count", [1, 2, 50, LONG])
@pytest.mark.parametrize("max_gap", [None, 1])
def test_one_long_sequence_is_refused_before_the_search(monkeypatch, item_count, max_gap):
    monkeypatch.delattr(prefixspan, "run_on_threads")
    sequence = random.Random(0).choices(range(item_count), k=LONG)
    with pytest.raises(bm.ResultTooLarge, match="Try a higher min_support"):
        bm.find_sequential_patterns([sequence], min_count=1, max_gap=max_gap, max_memory=8 << 30)


@pytest.mark.parametrize("item_count", [2, LONG])
def test_one_long_sequence_has_one_closed_pattern(item_count):
    sequence = random.Random(0).choices(range(item_count), k=LONG)
    result = bm.find_sequential_patterns([sequence], min_count=1, closed=True)
    assert result["length"].tolist() == [LONG]


def test_identical_large_events_have_one_closed_pattern():
    result = bm.find_sequential_patterns([[set(range(60))] * 2] * 2, min_count=2, closed=True)
    assert result["patterns"].tolist() == [(set(range(60)),) * 2]


@pytest.mark.parametrize(("min_len", "pattern_count"), [(58, 1770 + 60 + 1), (61, 0)])
def test_min_len_prunes_short_branches(min_len, pattern_count):
    result = bm.find_sequential_patterns([range(60)] * 2, min_count=2, min_len=min_len)
    assert len(result) == pattern_count


def test_top_k_prunes_ties():
    result = bm.find_sequential_patterns([range(2000)], top_k=2, min_len=4)
    assert result["patterns"].tolist() == [({0}, {1}, {2}, {3}), ({0}, {1}, {2}, {4})]


@pytest.mark.parametrize(
    ("miner", "conditions", "result_count"),
    [
        (bm.find_sequential_patterns, {}, 63),
        (bm.find_sequential_patterns, {"top_k": 20}, 20),
        (bm.find_sequential_patterns, {"top_k": 100}, 63),
        (bm.find_sequential_patterns, {"closed": True, "max_gap": 1, "max_len": 6}, 2),
        (bm.find_sequential_rules, {}, 57),
        (bm.find_sequential_rules, {"min_confidence": 0.9}, 52),
    ],
)
def test_max_results_counts_only_results(miner, conditions, result_count):
    sequences = [range(6), range(6), [0]]
    assert (
        len(miner(sequences, min_count=1, max_results=result_count, **conditions)) == result_count
    )
    with pytest.raises(bm.ResultTooLarge, match=f"max_results={result_count - 1}"):
        miner(sequences, min_count=1, max_results=result_count - 1, **conditions)


def test_max_memory_stops_the_search():
    with pytest.raises(bm.ResultTooLarge, match="max_memory=20,000,000"):
        bm.find_sequential_patterns([range(60)] * 2, min_count=2, max_memory=20_000_000)


def test_ctrl_c_stops_every_thread(monkeypatch):
    run_time_slice, slice_counter = prefixspan.PrefixSpanWorker.run_time_slice, iter(range(10**9))

    def interrupt_once(worker):
        if next(slice_counter) == 10:
            _thread.interrupt_main()
        return run_time_slice(worker)

    monkeypatch.setattr(prefixspan.PrefixSpanWorker, "run_time_slice", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        bm.find_sequential_patterns([range(60)] * 2, min_count=2, n_jobs=3)
    assert [thread for thread in threading.enumerate() if thread.name == "bitmine"] == []


def test_progress_bar_is_shown(capsys):
    bm.find_sequential_patterns([range(16)] * 2, min_count=2, progress=True)
    assert "bitmine" in capsys.readouterr().err

"""The miners against brute force from the definitions."""

import random

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bitmine as bm
from bitmine.sequences import prefixspan
from tests.sequences.oracle import count_patterns, get_length, select_patterns

START_TIME = pd.Timestamp("2024-01-01")


@st.composite
def draw_sequences(draw):
    """Draw sequences of (day, event) pairs. Some repeat, so that many patterns are not closed."""
    max_event_size = draw(st.sampled_from([1, 1, 2, 3]))
    items = st.sampled_from("abcde"[: draw(st.integers(1, 5))])
    events = st.frozensets(items, min_size=draw(st.integers(0, 1)), max_size=max_event_size)
    max_event_count = 7 if max_event_size == 1 else 4
    sequence = st.dictionaries(st.integers(0, 9), events, min_size=1, max_size=max_event_count)
    sequences = [sorted(s.items()) for s in draw(st.lists(sequence, min_size=1, max_size=6))]
    return sequences + sequences[: draw(st.integers(0, 2))]


GAPS = st.sampled_from([None, None, None, 1, 2, 3, "1D", "3D", pd.Timedelta(hours=60)])
CONDITIONS = st.fixed_dictionaries(
    {"min_count": st.integers(1, 3), "closed": st.booleans()},
    optional={
        "min_len": st.integers(1, 3),
        "max_len": st.integers(3, 4),
        "top_k": st.sampled_from([1, 3, 10]),
    },
)


def prepare_case(sequences, max_gap):
    """Return the sequences as bitmine reads them, and the expected count of every pattern."""
    if max_gap is None or isinstance(max_gap, int):
        events = [[event for _, event in sequence] for sequence in sequences]
        return bm.Sequences(events), count_patterns([[*enumerate(e)] for e in events], max_gap)
    lines = [
        (key, START_TIME + pd.Timedelta(days=day), item)
        for key, sequence in enumerate(sequences)
        for day, event in sequence
        for item in sorted(event) or [None]
    ]
    random.Random(0).shuffle(lines)
    data = bm.Sequences.from_long(pd.DataFrame(lines, columns=["s", "t", "i"]), "s", "t", "i")
    return data, count_patterns(sequences, pd.Timedelta(max_gap) / pd.Timedelta(days=1))


def list_rows(frame):
    return list(zip(frame["patterns"], frame["count"], strict=True))


@settings(max_examples=250)
@given(draw_sequences(), GAPS, CONDITIONS)
# With a gap limit, an added item can raise the count: a -> b is not closed.
@example(
    [[*enumerate(map(frozenset, text))] for text in ("ab", "acb", "acb")],
    1,
    {"min_count": 1, "closed": True},
)
def test_patterns_equal_brute_force(sequences, max_gap, conditions):
    data, counts = prepare_case(sequences, max_gap)
    result = bm.find_sequential_patterns(data, max_gap=max_gap, **conditions)
    assert list_rows(result) == select_patterns(counts, **conditions)
    assert result["length"].tolist() == list(map(get_length, result["patterns"]))
    assert result["support"].tolist() == (result["count"] / len(sequences)).tolist()


@given(draw_sequences(), GAPS, st.integers(1, 3), st.sampled_from([0.0, 0.5, 2 / 3, 1.0]))
def test_rules_equal_brute_force(sequences, max_gap, min_count, min_confidence):
    data, counts = prepare_case(sequences, max_gap)
    expected = [
        (p[:-1], p[-1], count, counts[p[:-1]], counts[p[-1:]], count / counts[p[:-1]])
        for p, count in select_patterns(counts, min_count, max_len=4)
        if len(p) > 1 and count / counts[p[:-1]] >= min_confidence
    ]
    expected.sort(key=lambda row: -row[-1])
    rules = bm.find_sequential_rules(
        data, min_count=min_count, min_confidence=min_confidence, max_gap=max_gap, max_len=4
    )
    names = ["antecedents", "consequents", "count", "antecedent_count", "consequent_count"]
    assert list(rules[[*names, "confidence"]].itertuples(index=False, name=None)) == expected
    lifts = [row[-1] / (row[4] / len(sequences)) for row in expected]
    assert rules["lift"].tolist() == pytest.approx(lifts)


@given(
    draw_sequences(),
    GAPS,
    st.lists(st.frozensets(st.sampled_from("abc"), min_size=1), min_size=1, max_size=3),
)
def test_count_equals_brute_force(sequences, max_gap, pattern):
    data, counts = prepare_case(sequences, max_gap)
    for each in (tuple(pattern), *sorted(counts, key=repr)[::37]):
        assert data.count(each, max_gap=max_gap, unknown="absent") == counts[each]


@pytest.mark.parametrize("item_count", [60, 70, 200, 256, 257, 700])
@pytest.mark.parametrize("closed", [False, True])
def test_alphabets_of_any_number_of_mask_words(item_count, closed):
    generator = random.Random(item_count)
    sequences = [[item] for item in range(item_count)] * 2
    sequences += [generator.choices(range(item_count), k=4) for _ in range(40)] * 2
    sequences += [[3, *generator.choices([0, item_count - 1], k=3)] for _ in range(600)]
    counts = count_patterns([[*enumerate(frozenset([i]) for i in s)] for s in sequences])
    result = bm.find_sequential_patterns(sequences, min_count=2, closed=closed)
    assert list_rows(result) == select_patterns(counts, 2, closed)


def test_item_ids_above_16_bits():
    sequences = [[item] for item in range(40_000)] + [[39_999, {5, 39_998}]] * 2
    rules = bm.find_sequential_rules(sequences, min_count=2)
    assert list(map(str, rules["consequents"])) == ["{5}", "{39998}", "{5, 39998}"]
    assert set(map(str, rules["antecedents"])) == {"{39999}"}
    assert rules["consequent_count"].tolist() == [3, 3, 2]


@pytest.mark.parametrize("max_event_size", [1, 2])
@pytest.mark.parametrize(
    "conditions", [{}, {"closed": True}, {"max_gap": 2}, {"top_k": 100, "min_len": 3}]
)
def test_split_and_suspended_tasks_lose_nothing(monkeypatch, max_event_size, conditions):
    generator = random.Random(0)
    sequences = [
        [frozenset(generator.choices("abcd", k=max_event_size)) for _ in range(5)] for _ in range(9)
    ]
    operations = []

    def run_with_splits(tasks, create_worker, context):
        worker = create_worker()
        while tasks:
            worker.load_task(tasks.pop(generator.randrange(len(tasks))))
            while worker.run_time_slice():
                if generator.random() < 0.03:
                    tasks += worker.suspend_tasks()
                    worker = create_worker()
                    operations.append("suspend")
                    break
                if generator.random() < 0.2 and (task := worker.split_task()):
                    tasks.append(task)
                    operations.append("split")
        return [worker]

    monkeypatch.setattr(prefixspan, "run_on_threads", run_with_splits)
    monkeypatch.setattr(prefixspan, "SLICE_COST", 0)
    result = bm.find_sequential_patterns(sequences, min_count=1, **conditions)
    counts = count_patterns([[*enumerate(s)] for s in sequences], conditions.get("max_gap"))
    expected_conditions = {name: value for name, value in conditions.items() if name != "max_gap"}
    assert list_rows(result) == select_patterns(counts, **expected_conditions)
    assert set(operations) == {"suspend", "split"}


@pytest.mark.parametrize("conditions", [{}, {"closed": True}, {"max_gap": 3}, {"top_k": 3000}])
def test_threads_and_small_buffers_give_the_same_result(monkeypatch, conditions):
    generator = random.Random(1)
    data = bm.Sequences([generator.choices(range(8), k=20) for _ in range(200)])
    expected = bm.find_sequential_patterns(data, min_count=5, n_jobs=1, **conditions)
    monkeypatch.setattr(prefixspan, "OUTPUT_ROW_COUNT", 70)
    result = bm.find_sequential_patterns(data, min_count=5, n_jobs=4, **conditions)
    assert len(result) >= 3000
    assert result.equals(expected)


@pytest.mark.parametrize(("item_count", "max_event_size"), [(5, 1), (150, 1), (900, 1), (40, 2)])
def test_bide_agrees_with_the_filter_on_long_sequences(item_count, max_event_size):
    """A gap limit that never applies selects the other closure check."""
    generator = random.Random(item_count)
    sequences = []
    for _ in range(12):
        base = [set(generator.choices(range(item_count), k=max_event_size)) for _ in range(10)]
        base = base[: 10 // max_event_size]
        for _ in range(4):
            noise = generator.choices(range(item_count), k=item_count // 20)
            sequences.append([*noise, *(event for event in base if generator.random() < 0.9)])
    closed = bm.find_sequential_patterns(sequences, min_count=2, closed=True)
    filtered = bm.find_sequential_patterns(sequences, min_count=2, closed=True, max_gap=10**6)
    assert len(closed) > 30
    assert closed.equals(filtered)

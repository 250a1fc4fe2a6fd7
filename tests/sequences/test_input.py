"""Building `Sequences` from nested lists and long tables."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bitmine as bm

EXPECTED = ["{a, c} -> {b}", "{b} -> {a}"]
LINES = pd.DataFrame(
    {"user": ["u", "v", "u", "u", "v", "u"], "day": [10, 11, 9, 9, 2, 9], "item": [*"bacabc"]}
)
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(LINES["day"], "D")


def format_sequences(sequences):
    return list(map(str, sequences))


@pytest.mark.parametrize(
    "data",
    [
        [[{"c", "a"}, "b"], ["b", "a"]],
        [[frozenset("ac"), "b"], ("b", " a")],
        [[["c", "a", "c", None], ["b"]], np.array(["b", "a"])],
        pd.Series([[{"a", "c"}, "b"], ["b", "a"]]),
        pa.array([[["a", "c"], ["b"]], [["b"], ["a"]]]),
        pl.Series([[["a", "c"], ["b"]], [["b"], ["a"]]]),
        pd.Series([({"a", "c"}, "b"), ("b", "a")], dtype="sequential_pattern"),
    ],
)
def test_nested_collections(data):
    assert format_sequences(bm.Sequences(data)) == EXPECTED


def test_a_tuple_is_one_item_and_a_missing_item_leaves_an_empty_event():
    sequences = bm.Sequences(iter([[("a", 1), None, "b"], None]))
    assert list(sequences) == [({("a", 1)}, set(), {"b"}), ()]
    assert [sequences.count([("a", 1), "b"], max_gap=gap) for gap in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["abc"], "ordered list of events, not 'abc'"),
        ([{"a", "b"}], "ordered list of events"),
        ([1, 2], "ordered list of events, not 1"),
        ([[{"a": 1}]], "hashable"),
        (LINES, "from_long"),
        ("sign.spmf", "read_sequences"),
        (bm.Transactions([["a"]]), "not Transactions"),
    ],
)
def test_invalid_data_is_refused(data, message):
    with pytest.raises(TypeError, match=message):
        bm.Sequences(data)


@pytest.mark.parametrize(
    ("times", "has_durations"),
    [
        (LINES["day"], False),
        (LINES["day"] / 2, False),
        (LINES["day"].astype(object), False),
        (LINES["day"].astype("Int64"), False),
        (pd.Categorical.from_codes(LINES["day"], [*"zyxwvutsrqpo"], ordered=True), False),
        (DATES, True),
        (DATES.dt.as_unit("s"), True),
        (DATES.dt.as_unit("ns").dt.tz_localize("Asia/Tokyo"), True),
        (DATES.dt.date, True),
        (DATES.astype(str), True),
        (DATES.astype("category"), True),
        (DATES.astype(pd.ArrowDtype(pa.date32())), True),
        (DATES.dt.to_period("D"), True),
        (DATES - DATES.min(), True),
    ],
)
def test_unsorted_lines_are_sorted_by_time(times, has_durations):
    sequences = bm.Sequences.from_long(LINES.assign(day=times), "user", "day", "item")
    assert (format_sequences(sequences), sequences.index.tolist()) == (EXPECTED, ["u", "v"])
    if has_durations:
        gaps = ["9D", datetime.timedelta(days=9, seconds=-1), np.timedelta64(9, "D")]
        assert [sequences.count(["b", "a"], max_gap=gap) for gap in gaps] == [1, 0, 1]
    else:
        with pytest.raises(ValueError, match="needs a time column of dates"):
            sequences.count(["b", "a"], max_gap="9D")


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda f: f.set_index(["day", "user"])]
)
def test_other_tables(convert):
    sequences = bm.Sequences.from_long(convert(LINES.assign(day=DATES)), "user", "day", "item")
    assert format_sequences(pickle.loads(pickle.dumps(sequences))) == EXPECTED
    assert sequences.count([{"a", "c"}, "b"], max_gap="1D") == 1


def test_several_keys_line_order_and_baskets_in_cells():
    by_line = bm.Sequences.from_long(
        LINES.assign(shop=[1] * 5 + [2]), ["user", "shop"], None, "item"
    )
    assert format_sequences(by_line) == ["{b} -> {c} -> {a}", "{a} -> {b}", "{c}"]
    orders = pd.DataFrame({"user": 1, "day": [2, 1], "items": ["b", "c|a"]})
    sequences = bm.Sequences.from_long(orders, "user", "day", "items", item_sep="|")
    assert format_sequences(sequences) == EXPECTED[:1]


def test_times_centuries_apart_do_not_overflow():
    times = pd.to_datetime(["1700-01-01", "2200-01-01"]).as_unit("ns")
    sequences = bm.Sequences.from_long(pd.DataFrame({"s": 0, "t": times, "i": [1, 2]}), *"sti")
    assert sequences.count([1, 2], max_gap="1D") == 0
    assert len(bm.find_sequential_patterns(sequences, min_count=1, max_gap="1D")) == 2


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("user", [*"uv", None, *"uvu"], "'user' has no sequence key in 1 .* index 102"),
        ("day", DATES.mask(DATES.index == 4), "'day' has no time in 1 .* index 104"),
        ("day", ["2024-01-01", " ", *["2024-01-02"] * 4], "'day' has no time in 1 .* index 101"),
        ("day", ["2024-01-01"] * 5 + ["01/02/2024"], "'01/02/2024' at index 105"),
    ],
)
def test_a_missing_or_unreadable_cell_is_named(column, values, message):
    lines = LINES.assign(**{column: values}).set_axis(range(100, 106))
    with pytest.raises(ValueError, match=message):
        bm.Sequences.from_long(lines, "user", "day", "item")


def test_invalid_column_names_are_refused():
    with pytest.raises(ValueError, match="no column 'date'"):
        bm.Sequences.from_long(LINES, "user", "date", "item")
    with pytest.raises(ValueError, match="different columns"):
        bm.Sequences.from_long(LINES, "user", "day", "day")


def test_count_suggests_a_label_for_a_typo():
    with pytest.raises(ValueError, match="Did you mean 'milk'"):
        bm.Sequences([["milk", "tea"]]).count(["mlik", "tea"])


@pytest.mark.parametrize("data", [[], [[]], [[None]], bm.Sequences.from_long(LINES[:0], *LINES)])
def test_empty_data_gives_empty_results(data):
    for conditions in (
        {"min_support": 0.5},
        {"top_k": 3, "closed": True},
        {"top_k": 1, "closed": True, "max_gap": 1},
    ):
        assert bm.find_sequential_patterns(data, **conditions).shape == (0, 4)
    assert bm.find_sequential_rules(data, 0.5).shape == (0, 8)

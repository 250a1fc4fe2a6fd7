"""The column of patterns in pandas, Arrow, pickles and saved files."""

import io
import pickle

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from tests.sequences.oracle import get_length

SEQUENCES = [[{"a", "c"}, "b", "a"], [{"a", "c"}, "b"], ["b", "a", "secret"]]
PATTERNS = st.lists(
    st.lists(st.frozensets(st.integers(0, 3), min_size=1), max_size=30).map(tuple), max_size=8
)


@pytest.fixture
def result():
    return bm.find_sequential_patterns(SEQUENCES, min_count=2)


def create_column(patterns):
    return pd.Series(pd.array(patterns, dtype="sequential_pattern"))


def test_patterns_print_with_arrows_and_equal_tuples_of_sets(result):
    pattern = result["patterns"].iloc[-1]
    assert (str(pattern), pattern) == ("{a, c} -> {b}", ({"a", "c"}, {"b"}))
    assert "{a, c} -> {b}" in result.to_string()
    assert "{a, c} -&gt; {b}" in result.to_html()
    assert result["patterns"].astype(str).tolist() == list(map(str, result["patterns"]))


def test_filters(result):
    column = result["patterns"]

    def format_selection(mask):
        return column[mask].astype(str).tolist()

    assert format_selection(column.sets.contains(["b", "c"])) == ["{c} -> {b}", "{a, c} -> {b}"]
    assert format_selection(column.sets.issubset("b")) == ["{b}"]
    assert format_selection(column == ("b", "a")) == ["{b} -> {a}"]
    assert format_selection(column.isin([("a", "b"), ("a", "new")])) == ["{a} -> {b}"]
    assert (column != column[::-1].to_list()).sum() == len(column) // 2 * 2
    with pytest.raises(TypeError, match="tuples of events"):
        assert column == "a"


def test_rename_keeps_the_order_of_events(result):
    renamed = result["patterns"].sets.rename({"a": "z", "b": "c"})
    assert str(renamed.iloc[-1]) == "{z, c} -> {c}"


def test_itemset_functions_refuse_sequential_rules():
    rules = bm.find_sequential_rules(SEQUENCES, min_count=2)
    with pytest.raises(TypeError, match="sequential_pattern"):
        bm.recommend(rules, [["a"]])


@given(PATTERNS, PATTERNS)
def test_operations_agree_with_tuples(left, right):
    def get_sort_key(pattern):
        codes = [(item, rank > 0) for event in pattern for rank, item in enumerate(sorted(event))]
        return get_length(pattern), codes

    column = pd.concat([create_column(left), create_column(right + left)], ignore_index=True)
    patterns = left + right + left
    assert column.tolist() == [column[index] for index in column.index] == patterns
    assert column.drop_duplicates().tolist() == list(dict.fromkeys(patterns))
    assert column.sort_values().tolist() == sorted(patterns, key=get_sort_key)
    frames = [create_column(side).to_frame("key") for side in (left, right)]
    assert len(pd.merge(*frames)) == sum(a == b for a in left for b in right)


def test_missing_rows_and_assignment(result):
    column = result["patterns"].reindex([0, 99, 1])
    assert column.isna().tolist() == column.astype(str).isna().tolist() == [False, True, False]
    column.array[1:] = ({"x", "y"}, "z")
    assert column.value_counts().to_dict() == {
        (frozenset("xy"), frozenset("z")): 2,
        (frozenset("a"),): 1,
    }


def test_pandas_formats_round_trip_without_unused_labels(result, tmp_path):
    result.to_parquet(tmp_path / "result.parquet")
    copies = [
        pickle.loads(pickle.dumps(result)),
        pd.read_parquet(tmp_path / "result.parquet"),
        pd.read_csv(io.StringIO(result.to_csv()), dtype={"patterns": "sequential_pattern"}),
    ]
    for copy in copies:
        assert copy["patterns"].equals(result["patterns"])
        assert copy["patterns"].array.labels.tolist() == ["a", "b", "c"]
    assert b"secret" not in pickle.dumps(result)
    assert pa.array(result["patterns"])[-1].as_py() == [["a", "c"], ["b"]]


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".xlsx"])
@pytest.mark.parametrize(
    "labels", [[*"abc"], [1, 2, 3], ["x} -> {y", '=1+1, "2"', "a\nb"], [7, "7", ("t", 1)]]
)
def test_save_and_load(tmp_path, suffix, labels):
    a, b, c = labels
    sequences = [[{a, c}, b, a], [{a, c}, b], [b, a, "secret"]]
    rules = bm.find_sequential_rules(sequences, min_count=2, max_gap=2)
    patterns = bm.find_sequential_patterns(sequences, min_count=2)
    edited = patterns.reindex([3, 99, 0])
    empty_pattern = create_column([(), (a,)]).to_frame("patterns")
    for frame in (patterns, rules, edited, patterns[:0], empty_pattern):
        bm.save(frame, path := tmp_path / f"result{suffix}")
        loaded = bm.load(path)
        assert loaded.equals(frame)
        assert loaded.attrs == frame.attrs
        assert "secret" not in loaded.iloc[:, 0].array.labels.tolist()

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bitmine import Transactions
from bitmine.itemsets import as_itemset_array
from tests.transactions.checks import get_baskets


def convert_column(values, **options):
    return Transactions.from_categorical(pd.DataFrame({"x": values}), **options)


def count_items(values, **options):
    return list(convert_column(values, **options).item_counts().items())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_value_of_each_column_is_an_item(make):
    frame = make({"x": ["y", "n"], "z": ["n", "y"], "n": [3, None], "b": [True, False]})
    tx = Transactions.from_categorical(frame)
    assert tx.items.tolist() == ["x=n", "x=y", "z=n", "z=y", "n=3", "b=False", "b=True"]
    assert get_baskets(tx) == [{"x=y", "z=n", "n=3", "b=True"}, {"x=n", "z=y", "b=False"}]
    assert Transactions.from_categorical(frame, missing="item").rows("n=missing").tolist() == [1]
    assert get_baskets(Transactions.from_categorical(frame[:0], bins={"n": 2})) == []


def test_values_are_in_their_own_order():
    assert convert_column([10, 9, 1.5]).items.tolist() == ["x=1.5", "x=9", "x=10"]
    assert convert_column(np.float32([0.1])).items.tolist() == ["x=0.1"]
    sizes = pd.Categorical(["L", "S"], ["S", "M", "L"])
    assert convert_column(sizes).items.tolist() == ["x=S", "x=L"]


NUMBER_TYPES = [int, float, object, "Int64", "Float64", "int64[pyarrow]", "Sparse[int]", Decimal]


@pytest.mark.parametrize("dtype", NUMBER_TYPES, ids=str)
def test_more_than_ten_numbers_need_bins(dtype):
    values = pd.Series(range(1, 13))
    values = values.map(Decimal) if dtype is Decimal else values.astype(dtype)
    assert (
        len(convert_column(values[:10]).items)
        == len(convert_column(values[:10], bins=2).items)
        == 10
    )
    with pytest.raises(ValueError, match=r"'x'. Pass bins="):
        convert_column(values[:11])
    assert count_items(values, bins=3) == [("x<=4", 4), ("4<x<=8", 4), ("x>8", 4)]


def test_given_edges():
    values = [-np.inf, 20, 20.5, np.nan, 70]
    expected = [("x<=20", 2), ("20<x<=40.5", 1), ("x>40.5", 1)]
    assert count_items(values, bins={"x": [20, 40.5]}) == expected
    assert count_items(values, bins={"x": [-np.inf, 20, 40.5, np.inf]}) == expected
    assert count_items(np.float32([0.1, 0.2]), bins={"x": [0.1]}) == [("x<=0.1", 1), ("x>0.1", 1)]


def test_a_dominant_value_has_its_own_bin():
    assert count_items([0] * 270 + list(range(1, 31)), bins=4) == [
        *(("x<=0", 270), ("0<x<=10", 10), ("10<x<=20", 10), ("x>20", 10))
    ]
    assert count_items([0] * 270 + list(range(-10, 11)), bins=3) == [
        *(("x<=-1", 10), ("-1<x<=0", 271), ("x>0", 10))
    ]


def test_a_constant_column_is_one_value():
    assert count_items([5, 5], bins={"x": 3}) == [("x=5", 2)]


def test_edges_are_short_and_bins_even():
    tx = convert_column(np.random.default_rng(0).random(20_000), bins=4)
    assert max(map(len, tx.items)) <= len("0.251<x<=0.502")
    assert (abs(tx.item_counts() - 5_000) <= 101).all()


@given(
    st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, 1.0, 1.0001]), min_size=1),
    st.integers(2, 6),
)
def test_a_bin_label_describes_its_rows_exactly(values, bin_count):
    assume(len(set(values)) > 1)
    tx = convert_column(values, bins={"x": bin_count})
    for value, (label,) in zip(values, get_baskets(tx), strict=True):
        low, relation, edge = re.fullmatch(r"(?:(.+)<)?x(<=|>)(.+)", label).groups()
        assert (value <= float(edge)) == (relation == "<=")
        assert low is None or float(low) < value
    assert len(tx.items) > 1


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), min_size=1))
def test_weights_bin_as_repeated_rows_do(rows):
    values, weights = np.array(rows).T
    assert count_items(values, bins={"x": 3}, weights=weights) == count_items(
        values.repeat(weights), bins={"x": 3}
    )


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1], {"bins": 1}, "at least 2"),
        ([1], {"bins": [1, 2]}, "one column"),
        ([1], {"bins": {"y": 2}}, "no column 'y'"),
        ([1], {"bins": {"x": [2, 1]}}, "increasing"),
        ([1], {"bins": {"x": [np.nan]}}, "increasing"),
        ([1], {"bins": {"x": ["a"]}}, "list of edges"),
        (["1"], {"bins": {"x": 2}}, "'x' cannot be binned"),
        ([1], {"missing": "drop"}, "'absent' or 'item'"),
        (["missing", None], {"missing": "item"}, "both be called 'x=missing'"),
        ([["a"]], {}, "collections"),
    ],
)
def test_bad_arguments(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        convert_column(values, **options)


def test_an_id_column_gets_a_warning():
    with pytest.warns(UserWarning, match="'x' looks like an ID") as caught:
        convert_column([f"name {number}" for number in range(50)])
    assert caught[0].filename == __file__


def test_encode_uses_the_same_bins():
    frame = pd.DataFrame({"age": range(1, 101), "n": [1, 2] * 50, "town": "p"})
    train = Transactions.from_categorical(frame, bins=2, missing="item")
    new = pd.DataFrame({"id": [1, 2], "town": ["q", "p"], "n": [1, None], "age": [-5, 500]})
    encoded = train.encode(new)
    assert get_baskets(encoded) == [{"age<=50", "n=1", "town=q"}, {"age>50", "n=missing", "town=p"}]
    assert encoded.items.tolist() == [*train.items, "n=missing", "town=q"]
    assert get_baskets(encoded.encode(new)) == get_baskets(encoded)
    with pytest.raises(ValueError, match="no column 'age'"):
        train.encode(new.drop(columns="age"))


@pytest.mark.parametrize(
    ("other", "item"),
    [
        (lambda: convert_column(range(50), bins=2), "x<=20"),
        (lambda: convert_column(range(50), bins=2), "x>20"),
        (lambda: convert_column(range(50), bins=2), "x=3"),
        (lambda: convert_column([1, 2]), "-1.5<x<=20"),
        (lambda: convert_column(pd.cut([1, 2], [0, 5])), "x=(0, 4]"),
    ],
)
def test_other_bins_are_never_counted_as_zero(other, item):
    with pytest.raises(ValueError, match="encode"):
        other().count_many([{item}], unknown="absent")


def test_a_bin_or_value_that_no_row_has_counts_zero():
    tx = convert_column([1, 30], bins={"x": [10, 20]})
    itemsets = [{"10<x<=20"}, {"y<=5"}, {"x=a"}, {"x>20"}, {7, "x>20"}]
    assert tx.count_many(itemsets, unknown="absent").tolist() == [0, 0, 0, 1, 0]
    assert convert_column([1, 2]).count_many([{"x=3"}], unknown="absent").tolist() == [0]


def test_items_of_one_table_may_overlap():
    mined = as_itemset_array([{"price>10"}, {"price>20"}])[1:]
    assert Transactions([["price>10"]]).count_many(mined, unknown="absent").tolist() == [0]


def test_nan_in_arrow_is_missing():
    assert Transactions.from_categorical(pl.DataFrame({"x": [1.5, np.nan]})).items.tolist() == [
        "x=1.5"
    ]


def test_parts_with_other_bins_are_not_concatenated():
    first, second = convert_column(range(50), bins=2), convert_column(range(20), bins=2)
    with pytest.raises(ValueError, match="encode"):
        Transactions.concat([first, second])
    with pytest.raises(ValueError, match="encode"):
        first.encode(second)


def test_mushrooms(public_data):
    tx = Transactions.from_categorical(pd.read_csv(public_data / "real" / "mushrooms.csv"))
    assert (tx.n_transactions, len(tx.items), tx.count("veil_type=p")) == (8_124, 119, 8_124)
    assert tx.count({"odor=f", "type=p"}) == tx.count("odor=f") == 2_160


@pytest.mark.parametrize("missing", ["absent", "item"])
@pytest.mark.parametrize("row_count", [63, 64, 700])
def test_tall_tables_are_packed_to_the_same_rows(monkeypatch, missing, row_count):
    random = np.random.default_rng(row_count)
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(
                random.choice(["z", "a", None], row_count), ["z", "unused", "a"]
            ),
            "word": random.choice(["p", "q"], row_count),
            "size": np.where(random.random(row_count) < 0.1, np.nan, random.random(row_count)),
            "gaps": np.nan,
        }
    )
    build_horizontal = Transactions.from_categorical(frame, bins=3, missing=missing)
    monkeypatch.setattr("bitmine.transactions.categorical._MIN_BITMAP_ROWS", 0)
    build_vertical = Transactions.from_categorical(frame, bins=3, missing=missing)
    assert build_vertical.items[:2].tolist() == ["kind=z", "kind=a"]
    assert build_vertical.item_counts().equals(build_horizontal.item_counts())
    assert get_baskets(build_vertical) == get_baskets(build_horizontal)


def test_each_number_may_be_an_item():
    frame = pd.DataFrame({"month": range(1, 13)})
    items = Transactions.from_categorical(frame, bins={"month": None}).items
    assert items.tolist() == [f"month={month}" for month in range(1, 13)]


def test_numbers_as_text_get_a_warning():
    frame = pd.DataFrame({"charge": [" ", *map(str, range(30))] * 3})
    with pytest.warns(UserWarning, match="'charge' contains numbers as text"):
        Transactions.from_categorical(frame, bins=4)

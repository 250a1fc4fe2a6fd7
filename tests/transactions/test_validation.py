"""In-memory data gets the normalisation and the checks that files get."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bitmine as bm
from bitmine import Transactions
from bitmine.transactions.database import HorizontalDatabase, VerticalBitmap
from tests.transactions.checks import get_baskets, to_sets

EXPECTED = [{"tea", "jam"}, {"tea"}, {"jam", "egg", "tea"}]
SPLIT_LINES = [line.split(",") for line in ["tea, jam\n", "tea,,\n", "jam,\xa0egg, tea\n"]]


@pytest.mark.parametrize(
    "convert",
    [
        Transactions,
        lambda rows: Transactions(pl.Series(rows)),
        lambda rows: Transactions.from_long(
            pd.Series(rows, name="item").explode().reset_index(), "index", "item"
        ),
        lambda rows: Transactions(pd.DataFrame([{i: 1 for i in row if i.strip()} for row in rows])),
    ],
)
def test_surrounding_whitespace_is_no_part_of_a_label(convert):
    tx = convert(SPLIT_LINES)
    assert get_baskets(tx) == EXPECTED
    assert tx.count(" jam") == tx.count_many([{"jam\n", "tea"}])[0] == 2


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_keys_and_attribute_values_are_normalized(dtype):
    frame = pd.DataFrame({"key": ["A ", "A", "B"], " x": ["e\u0301", " é", " "]}, dtype=dtype)
    assert Transactions.from_long(frame, "key", " x").index.tolist() == ["A", "B"]
    assert get_baskets(Transactions.from_categorical(frame[[" x"]])) == [{"x=é"}, {"x=é"}, set()]


@pytest.mark.parametrize("filler", ["nan", "NA", "None", 0, "0"])
def test_padding_is_refused(filler):
    rows = [["tea", "jam", filler], ["tea", filler, filler], ["jam", "egg", "tea"]]
    with pytest.raises(ValueError, match=f"padded with {filler!r}, as in basket 1"):
        Transactions(rows)


@pytest.mark.parametrize(
    "rows", [[["NA", "FR"], ["DE", "NA"]], [[3, 0], [2, 0], [1, 2]], [[0, 1], [0, 1]], [[0], [1]]]
)
def test_items_that_resemble_padding_or_marks_are_kept(rows):
    assert get_baskets(Transactions(rows)) == to_sets(*rows)


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("rows", [[[1, 0], [0, 1]], [[1, 1], [1, 0]], [[1, 0, 1]]])
def test_onehot_rows_are_not_parsed_as_baskets(rows, dtype):
    with pytest.raises(ValueError, match="one-hot"):
        Transactions(np.array(rows, dtype).tolist())


def test_joined_cells_are_split_or_refused():
    frame = pd.DataFrame({"order": [1, 2, 3], "item": ["tea,jam", "tea", "jam, egg,tea"]})
    with pytest.raises(ValueError, match=r"'tea,jam'.*item_sep=','"):
        Transactions.from_long(frame, "order", "item")
    with pytest.raises(ValueError, match="'tea,jam'"):
        Transactions([[cell] for cell in frame["item"]])
    assert get_baskets(Transactions.from_long(frame, "order", "item", item_sep=",")) == EXPECTED
    assert get_baskets(Transactions.from_long(frame, None, "item", item_sep=",")) == EXPECTED
    assert Transactions.from_long(frame, "order", "item", item_sep=False).count("tea,jam") == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["['tea', 'jam']", "['tea']", "['jam', 'egg', 'tea']", "[]"],
        ["['tea' 'jam']", "['tea']", "['jam' 'egg' 'tea']", None],
        ['["tea","jam"]', '["tea"]', '["jam","egg","tea"]', ""],
        ["{tea,jam}", "{tea}", '{jam,"egg",tea}', "{}"],
        [["tea", "jam"], ["tea"], ["jam", "egg", "tea"], None],
    ],
)
def test_list_cells_need_no_delimiter(cells):
    tx = Transactions.from_long(pd.DataFrame({"item": cells}), None, "item")
    assert get_baskets(tx) == [*EXPECTED, set()]


@pytest.mark.parametrize(
    "labels", [["Tea, green", "Tea, black", "Jam, plum"], ["[a]", "[b]", "[c]"]]
)
def test_punctuation_within_labels_is_kept(labels):
    frame = pd.DataFrame({"order": [1, 2, 3], "item": labels})
    assert Transactions.from_long(frame, "order", "item").items.tolist() == sorted(labels)


def test_polars_object_columns_give_their_objects():
    labels = [datetime.date(2020, 1, 2), (1, 2), "tea"]
    frame = pl.DataFrame({"order": [1, 1, 2], "item": pl.Series(labels, dtype=pl.Object)})
    for data in (frame, frame.lazy()):
        tx = Transactions.from_long(data, "order", "item")
        assert get_baskets(tx) == to_sets(labels[:2], labels[2:])
    assert "item=tea" in Transactions.from_categorical(frame).items
    assert get_baskets(Transactions(pl.Series([{"a"}, {"b"}], dtype=pl.Object))) == to_sets(
        "a", "b"
    )
    assert Transactions.from_codes([0, 1], [2], frame["item"]).items.tolist() == ["tea"]


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_polars_128_bit_integers_are_python_integers(dtype):
    flags = pl.DataFrame({"a": [1, 0, None], "b": [1, 1, 0]}).cast(dtype)
    for table in (flags, flags.cast({"b": pl.Boolean})):
        assert get_baskets(Transactions(table)) == to_sets("ab", "b", "")
    assert Transactions(flags, weights=pl.Series([3, 2, 1], dtype=dtype)).n_transactions == 6
    columns = {"order": [2**100, 2**100, 2**101], "item": [7, 2**70, 7]}
    lines = pl.DataFrame(columns, schema=dict.fromkeys(columns, dtype))
    expected = to_sets([7, 2**70], [7])
    assert get_baskets(Transactions.from_long(lines, "order", "item")) == expected
    assert get_baskets(Transactions(pl.Series([[7, 2**70], [7]], dtype=pl.List(dtype)))) == expected


def test_polars_categories_that_name_types_keep_their_order():
    categories = ["Int8", "Int64", "Int128"]
    frame = pl.DataFrame({"type": pl.Series(categories[::-1], dtype=pl.Enum(categories))})
    expected = [f"type={name}" for name in categories]
    assert Transactions.from_categorical(frame).items.tolist() == expected


@pytest.mark.parametrize(
    ("reference", "new_data"),
    [
        (Transactions([[1, 2]]), [["1", "2"]]),
        (Transactions([[1, 2]]), Transactions([["1"]])),
        (Transactions([["tea"]]), np.eye(2)),
        (Transactions(pd.DataFrame({"tea": [1]})), pd.DataFrame({"Tea": [1]})),
        (Transactions.from_categorical(pd.DataFrame({"x": ["m"]})), pd.DataFrame({"x": [0]})),
    ],
)
def test_encode_refuses_rows_with_no_item_in_common(reference, new_data):
    with pytest.raises(ValueError, match="no item in common"):
        reference.encode(new_data)


FRAME = pd.DataFrame({"a": [True, False, True], "b": [False, True, True]})
CONVERSIONS = [
    lambda frame: frame,
    lambda frame: frame.astype(float),
    lambda frame: frame.astype(object),
    lambda frame: frame.to_numpy(),
    lambda frame: frame.to_numpy().tolist(),
    lambda frame: frame.to_numpy(float).tolist(),
    pl.from_pandas,
]


@pytest.mark.parametrize("convert", CONVERSIONS)
@pytest.mark.parametrize("constructor", [Transactions, Transactions.from_categorical])
@pytest.mark.parametrize(("dtype", "new_dtype"), [(bool, int), (int, bool), (bool, bool)])
def test_encode_gives_equal_results_for_equal_data(convert, constructor, dtype, new_dtype):
    tx = constructor(FRAME.astype(dtype))
    encoded = tx.encode(convert(FRAME.astype(new_dtype)))
    assert (encoded.items.tolist(), get_baskets(encoded)) == (tx.items.tolist(), get_baskets(tx))


@pytest.mark.parametrize("bins", [None, {"x": [0.1]}])
def test_encode_recognizes_widened_floats(bins):
    frame = pd.DataFrame({"x": np.float32([0.1, 0.2])})
    tx = Transactions.from_categorical(frame, bins=bins)
    assert get_baskets(tx.encode(frame.to_numpy().tolist())) == get_baskets(tx)


def test_boolean_and_numeric_labels_are_not_mixed():
    booleans, numbers = map(Transactions.from_categorical, (FRAME, FRAME.astype(int)))
    with pytest.raises(ValueError, match="encoded differently"):
        numbers.count_many([{"a=True"}], unknown="absent")
    with pytest.raises(ValueError, match="different bins or types"):
        Transactions.concat([booleans, numbers])
    with pytest.raises(ValueError, match="'a' was Boolean, but now contains 2"):
        booleans.encode(FRAME * 2)


@pytest.mark.parametrize(
    ("name", "rows", "counts", "new_data"),
    [
        ("baskets", [0, 1, 2], {"jam": 1, "tea": 2}, [["jam"]]),
        ("onehot", ["p", "q", "r"], {"tea": 5, "jam": 2}, np.array([[0, 1]])),
        ("long", [7, 9], {"jam": 2, "tea": 5}, pd.DataFrame({"order": [1], "product": ["jam"]})),
        (
            "categorical",
            [0, 1],
            {"age<=20": 1, "age>20": 1, "member=False": 1, "member=True": 1},
            pd.DataFrame({"age": [3], "member": [1]}),
        ),
    ],
)
def test_pickles_of_version_0_1_load(name, rows, counts, new_data):
    tx = pickle.loads((Path(__file__).parent / "pickles" / f"{name}.pickle").read_bytes())
    assert type(tx) is Transactions
    assert type(tx.database) in (HorizontalDatabase, VerticalBitmap)
    assert (tx.index.tolist(), tx.item_counts().to_dict()) == (rows, counts)
    assert {item: tx.count(item) for item in counts} == counts
    assert get_baskets(pickle.loads(pickle.dumps(tx))) == get_baskets(tx)
    expected = {"age<=20", "member=True"} if name == "categorical" else {"jam"}
    assert get_baskets(tx.encode(new_data)) == [expected]


def test_an_argument_may_spell_a_label_as_the_input_did():
    transactions = bm.Transactions([["cream cheese ", "tea"], ["tea"]])
    closed = bm.closed_itemsets(transactions, min_count=1)
    name = "cream cheese "
    assert bm.closed_itemsets(transactions, min_count=1, include=name)["count"].tolist() == [1]
    assert bm.closed_itemsets(transactions, min_count=1, exclude=name)["count"].tolist() == [2]
    assert closed["itemsets"].sets.contains(name).tolist() == [False, True]
    assert bm.Lattice(closed).count([name]) == transactions.count([name]) == 1

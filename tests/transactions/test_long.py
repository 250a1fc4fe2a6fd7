from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitmine import Transactions
from bitmine.transactions.database import HorizontalDatabase
from bitmine.transactions.frames import factorize_column
from tests.transactions.checks import get_baskets, to_sets


def make_random_lines():
    rng = np.random.default_rng(0)
    columns = {"shop": list("pqr"), "order": np.arange(90), "item": [*"abcdefgh", None]}
    return pd.DataFrame({name: rng.choice(values, 1000) for name, values in columns.items()})


def list_by_key(tx):
    return list(zip(tx.index, get_baskets(tx), strict=True))


FORMATS = {
    "pandas": lambda frame: frame,
    "object": lambda frame: frame.astype(object),
    "category": lambda frame: frame.astype("category"),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": pa.Table.from_pandas,
    "dictionary": lambda frame: pa.Table.from_pandas(frame.astype("category")),
    "arrow dictionary dtype": lambda frame: pa.Table.from_pandas(
        frame.astype("category")
    ).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"item": pl.Categorical}),
}


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("keys", ["order", "shop", ["shop", "order"]], ids=str)
def test_equals_groupby(data_format, keys):
    frame = make_random_lines()
    tx = Transactions.from_long(FORMATS[data_format](frame), keys, "item")
    groups = frame.groupby(keys, sort=False)["item"]
    assert list_by_key(tx) == [(key, set(items.dropna())) for key, items in groups]
    assert tx.items.tolist() == list("abcdefgh")
    assert list(tx.index.names) == (keys if isinstance(keys, list) else [keys])
    assert get_baskets(Transactions.from_long(FORMATS[data_format](frame)[:0], keys, "item")) == []


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_integer_keys_at_the_ends_of_their_range(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for keys in ([high, low, high], [high, high - 1, high], [low + 1, low, low + 1]):
        frame = pd.DataFrame({"key": np.array(keys * 400, dtype), "item": list("abc") * 400})
        tx = Transactions.from_long(frame, "key", "item")
        assert list_by_key(tx) == [(keys[0], {"a", "c"}), (keys[1], {"b"})]
        assert tx.index.dtype == dtype


@pytest.mark.parametrize("sorted_count", [0, 5000, 9000])
def test_many_scattered_keys(sorted_count):
    keys = np.random.default_rng(0).integers(-2000, 2000, 9000) * 2**40
    keys[:sorted_count].sort()
    tx = Transactions.from_long(pd.DataFrame({"key": keys, "item": keys + 1}), "key", "item")
    assert list_by_key(tx) == [(key, {key + 1}) for key in pd.unique(keys)]


def test_a_line_without_an_item_still_makes_its_transaction():
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-02", "2020-01-01"]), "item": ["a", None]})
    tx = Transactions.from_long(frame, "day", "item")
    assert list_by_key(tx) == [(frame["day"][0], {"a"}), (frame["day"][1], set())]


@pytest.mark.parametrize(
    ("transaction", "item", "message"),
    [
        ("order", "item", "'order' has no transaction key"),
        (["n", "order"], "item", "'order' has no transaction key"),
        ("Order", "item", "no column 'Order'.*'order'"),
        ("n", "n", "both"),
        ([], "item", "one column or several"),
    ],
)
def test_bad_keys(transaction, item, message):
    frame = pd.DataFrame({"order": [1, np.nan], "item": ["a", "b"], "n": [1, 2]})
    with pytest.raises(ValueError, match=message):
        Transactions.from_long(frame, transaction, item)


@pytest.mark.parametrize(
    "weights", ["n", [3, 2, 3, 0], {9: 2, 5: 0, 7: 3}, pd.Series({9: 2, 5: 0, 7: 3})], ids=range(4)
)
def test_weights(weights):
    frame = pd.DataFrame({"order": [7, 9, 7, 5], "item": list("aabz"), "n": [3, 2, 3, 0]})
    tx = Transactions.from_long(frame, "order", "item", weights=weights)
    assert (tx.item_counts().to_dict(), tx.index.tolist()) == ({"a": 5, "b": 3}, [7, 9])


def test_a_quantity_is_not_a_weight():
    frame = pd.DataFrame({"order": [7, 7], "item": ["a", "b"], "n": [1, 2]})
    with pytest.raises(ValueError, match="transaction 7 have different weights"):
        Transactions.from_long(frame, "order", "item", weights="n")


@pytest.mark.usefixtures("default_chunks")
def test_many_rare_items_are_stored_horizontally():
    orders = np.arange(100_000)
    frame = pd.DataFrame({"order": np.tile(orders, 2), "item": np.append(orders * 0 - 1, orders)})
    tx = Transactions.from_long(frame, "order", "item")
    assert isinstance(tx.database, HorizontalDatabase)
    assert (tx.count(-1), tx.closure(99_999)) == (100_000, {-1, 99_999})


def test_chunks_split_within_a_transaction_equal_the_whole():
    frame = make_random_lines().assign(n=lambda lines: lines["order"] % 3)
    whole = Transactions.from_long(frame, ["shop", "order"], "item", weights="n")
    joined = Transactions.concat(
        whole.encode(frame[index : index + 99]) for index in range(0, 1000, 99)
    )
    assert list_by_key(joined) == list_by_key(whole)
    assert joined.item_counts().equals(whole.item_counts())


def test_encode_keeps_old_items_and_new():
    tx = Transactions.from_long(pd.DataFrame({"k": [1, 1], "item": ["b", "c"]}), "k", "item")
    new = tx.encode(pd.DataFrame({"item": ["c", "a"], "k": [5, 6], "other": 0}))
    assert (new.items.tolist(), get_baskets(new)) == (["a", "b", "c"], to_sets("c", "a"))


@pytest.mark.usefixtures("default_chunks")
def test_online_retail(public_data):
    frame = pd.read_csv(public_data / "real" / "online_retail.csv.gz", dtype=str)
    tx = Transactions.from_long(frame, "InvoiceNo", "StockCode")
    assert (tx.n_transactions, len(tx.items), tx.count("85123A")) == (25_900, 4_070, 2_246)


def test_keys_may_be_in_the_index():
    lines = make_random_lines()
    expected = list_by_key(Transactions.from_long(lines, ["shop", "order"], "item"))
    for levels in (["order"], ["shop", "order"]):
        found = Transactions.from_long(lines.set_index(levels), ["shop", "order"], "item")
        assert list_by_key(found) == expected


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", pd.ArrowDtype(pa.string())], ids=str)
@given(st.lists(st.none() | st.text("a\0é", max_size=4)))
def test_chunked_factorization_numbers_values_by_first_appearance(dtype, texts):
    column = pd.Series(texts * 20, dtype=dtype)
    codes, uniques = factorize_column(column, "key")
    expected = list(dict.fromkeys(column.dropna()))
    assert list(uniques) == expected
    assert codes.tolist() == [-1 if pd.isna(text) else expected.index(text) for text in column]


def make_weighted_lines():
    return pd.DataFrame({"order": [0, 0, 1, 1, 2], "item": list("ababc"), "w": [5, 5, 1, 1, 9]})


@pytest.mark.parametrize("name", ["w", None])
@pytest.mark.parametrize("order", [[0, 2, 1, 3, 4], [4, 3, 2, 1, 0]])
def test_series_weights_follow_reordered_lines(order, name):
    lines = make_weighted_lines()
    weights = lines["w"].rename(name)
    tx = Transactions.from_long(lines.iloc[order], "order", "item", weights=weights)
    assert tx.item_counts().to_dict() == {"a": 6, "b": 6, "c": 9}


def test_series_weights_follow_filtered_lines():
    lines = make_weighted_lines()
    tx = Transactions.from_long(lines[lines["item"] != "b"], "order", "item", weights=lines["w"])
    assert tx.item_counts().to_dict() == {"a": 6, "c": 9}
    with pytest.raises(ValueError, match="does not match"):
        Transactions.from_long(lines, "order", "item", weights=lines["w"][:4])


def test_series_weights_that_match_both_lines_and_keys():
    lines = pd.DataFrame({"order": [2, 0, 1], "item": list("abc")})
    weights = pd.Series([1, 2, 3])
    with pytest.raises(ValueError, match="matches both"):
        Transactions.from_long(lines, "order", "item", weights=weights)
    for by_key_weights in (weights.rename_axis("order"), weights.to_dict()):
        tx = Transactions.from_long(lines, "order", "item", weights=by_key_weights)
        assert tx.item_counts().to_dict() == {"a": 3, "b": 1, "c": 2}


def list_values(tx):
    (offsets, entries), values = tx.entry_values
    assert values.dtype == np.float64
    rows = [slice(start, stop) for start, stop in pairwise(offsets)]
    by_row = [dict(zip(tx.items[entries[row]], values[row], strict=True)) for row in rows]
    assert list(map(set, by_row)) == get_baskets(tx)
    return dict(zip(tx.index, by_row, strict=True))


ORDER_LINES = st.lists(
    st.tuples(
        st.integers(0, 5),
        st.sampled_from(["a", " a", "b", "c", None]),
        st.integers(-2, 3),
        st.integers(-9, 9),
    ),
    min_size=1,
)


@given(ORDER_LINES, st.booleans())
def test_quantities_values_and_attributes_equal_brute_force(lines, is_weighted):
    frame = pd.DataFrame(lines, columns=["order", "item", "quantity", "value"])
    frame = frame.assign(line=range(len(frame)), weight=frame["order"] % 3 if is_weighted else 1)
    expected = {}
    for order, group in frame[frame["weight"] > 0].groupby("order", sort=False):
        names = group["item"].astype("str").str.strip()
        totals = group.groupby(names)[["quantity", "value"]].sum()
        if values := totals["value"][totals["quantity"] > 0].to_dict():
            expected[order] = values
    columns = {"quantity": "quantity", "value": "value", "attributes": "line", "weights": "weight"}
    tx = Transactions.from_long(frame, "order", "item", **columns)
    assert list_values(tx) == list_values(tx.encode(frame)) == expected
    assert tx.items.tolist() == sorted(set().union(*expected.values()))
    first_lines = frame.groupby("order")["line"].first()
    assert tx.attributes["line"].to_dict() == first_lines[list(expected)].to_dict()
    selected = tx.select_rows((tx.attributes["line"] % 2 == 0)[::-1])
    assert list_values(selected) == {k: v for k, v in expected.items() if first_lines[k] % 2 == 0}
    assert selected.items is tx.items
    assert selected.n_transactions == sum(k % 3 if is_weighted else 1 for k in selected.index)


@given(ORDER_LINES, st.integers(1, 5))
def test_concatenated_chunks_have_the_sums_of_the_whole_table(lines, size):
    frame = pd.DataFrame(lines, columns=["order", "item", "quantity", "value"])

    def convert(lines):
        return Transactions.from_long(lines, "order", "item", value="value", attributes="quantity")

    tx = Transactions.concat(convert(frame[row : row + size]) for row in range(0, len(frame), size))
    assert list_values(tx) == list_values(convert(frame))
    assert tx.attributes.equals(convert(frame).attributes)


def test_a_return_in_another_chunk_is_not_lost():
    frame = pd.DataFrame({"order": [1, 2, 2, 3], "item": "a", "quantity": [1, 1, -1, 1]})

    def convert_chunks(row):
        chunks = frame[:row], frame[row:]
        return [Transactions.from_long(c, "order", "item", quantity="quantity") for c in chunks]

    assert Transactions.concat(convert_chunks(1)).index.tolist() == [1, 3]
    with pytest.raises(ValueError, match="Transaction 2 is in several parts"):
        Transactions.concat(convert_chunks(2))


def test_fractional_quantities_cancel():
    frame = pd.DataFrame({"order": 1, "item": list("aaab"), "kg": [0.1, 0.2, -0.3, 1e-20]})
    assert get_baskets(Transactions.from_long(frame, "order", "item", quantity="kg")) == [{"b"}]


@pytest.mark.parametrize("argument", ["quantity", "value"])
@pytest.mark.parametrize(
    ("cell", "message"), [(None, "no value"), ("two", "'two'"), (np.inf, "inf")]
)
def test_a_cell_that_is_no_number_is_named(argument, cell, message):
    frame = pd.DataFrame({"order": 1, "item": ["a", "b"], "n": [1, cell]})
    with pytest.raises(ValueError, match=f"'n' .* has {message} at index 1"):
        Transactions.from_long(frame, "order", "item", **{argument: "n"})


@pytest.mark.parametrize(
    ("mask", "message"), [([1, 0], "Booleans"), ([True], "shape"), (pd.Series([True] * 2), "index")]
)
def test_invalid_masks(mask, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Transactions(pd.Series({"p": ["a"], "q": ["b"]})).select_rows(mask)

import datetime
import itertools
import operator
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitmine import Transactions
from tests.transactions.checks import get_baskets, to_sets

BASKETS_WITH_NULLS = [["b", "a", "a"], [], None, ["c", None, "a"]] * 120


@pytest.fixture(autouse=True, params=["this interpreter", "an unknown one"])
def _interpreter(request, monkeypatch):
    if request.param == "an unknown one":
        monkeypatch.setattr("bitmine.transactions.baskets.IS_SUPPORTED_INTERPRETER", False)
        monkeypatch.delattr("bitmine.transactions.baskets.compute_basket_offsets")


def make_dictionary_lists(baskets):
    lists = pa.array(baskets)
    return pa.ListArray.from_arrays(lists.offsets, lists.values.dictionary_encode())


FORMATS = {
    "lists": list,
    "tuples": lambda rows: tuple(tuple(row or ()) for row in rows),
    "sets": lambda rows: [set(row or ()) for row in rows],
    "arrays": lambda rows: [np.array(row or (), object) for row in rows],
    "generators": lambda rows: (iter(row or ()) for row in rows),
    "series": pd.Series,
    "series of arrays": lambda rows: pa.array(rows).to_pandas(),
    "arrow series": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(rows))),
    "arrow": pa.array,
    "arrow slice": lambda rows: pa.array([["z"], *rows, ["y"]])[1:-1],
    "arrow chunks": lambda rows: pa.chunked_array([rows[:5], [], rows[5:]], pa.list_(pa.string())),
    "arrow views": lambda rows: pa.array(rows, pa.large_list(pa.string_view())),
    "arrow dictionary": lambda rows: make_dictionary_lists([["z"], *rows])[1:],
    "arrow dictionaries": lambda rows: pa.chunked_array(
        map(make_dictionary_lists, (rows[:3], rows[3:]))
    ),
    "polars": pl.Series,
    "polars categories": lambda rows: pl.Series(rows).cast(pl.List(pl.Categorical)),
}


@pytest.mark.parametrize("data_format", FORMATS)
def test_every_format_of_baskets(data_format):
    tx = Transactions(FORMATS[data_format](BASKETS_WITH_NULLS))
    assert tx.items.tolist() == ["a", "b", "c"]
    assert get_baskets(tx) == to_sets("ab", "", "", "ac") * 120


@pytest.mark.parametrize("data", [[], iter([]), pd.Series([]), pa.array([], pa.list_(pa.int8()))])
def test_no_baskets(data):
    assert get_baskets(Transactions(data)) == []


@pytest.mark.parametrize("data", [[[], [None]], pa.array([[], [None]]), pa.array([None, None])])
def test_no_items(data):
    assert get_baskets(Transactions(data)) == [set(), set()]


ITEMS = st.one_of(
    st.integers(-3, 3),
    st.integers(),
    st.sampled_from([2**63, -(2**63), 2**64 + 1, 2**17, "\ud800", b"a", (1, 2), frozenset("ab")]),
    st.text("ab\0é", min_size=1, max_size=30),
    st.booleans(),
    st.floats(allow_nan=False),
)


@given(st.lists(st.lists(ITEMS, max_size=12), max_size=12))
def test_items_are_equal_as_in_a_set(baskets):
    assert get_baskets(Transactions([*baskets * 3, []])) == [*to_sets(*baskets) * 3, set()]


def test_strings_that_differ_in_one_character_are_distinct():
    words = [
        "x" * index + "y" + "x" * (size - index - 1)
        for size in range(1, 35)
        for index in range(size)
    ]
    for word in words:  # So few entries share one cache slot.
        basket = ["x" * len(word), word, word + "x", word + "\0"]
        assert get_baskets(Transactions([basket])) == [set(basket)]


@pytest.mark.parametrize("extra", [[], [2**63 + 1, 2**63 + 2], [2**70]])
def test_many_ints_are_sorted_and_exact(extra):
    labels = [*range(200, -200, -1), *extra]
    assert Transactions([labels]).items.tolist() == sorted(labels)


@pytest.mark.parametrize("missing_value", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT])
def test_a_missing_value_is_no_item(missing_value):
    assert get_baskets(Transactions([["a", "b"], ["a", missing_value], missing_value])) == to_sets(
        "ab", "a", ""
    )


def test_labels_keep_their_types():
    labels = [np.str_("a"), 1.2, 1.7, (1, 2), 7, "7", True, datetime.date(2020, 1, 2)]
    items = Transactions([labels]).items.tolist()
    assert {(type(item), item) for item in items} == {(type(item), item) for item in labels}
    assert Transactions([labels[::-1]]).items.tolist() == items


def test_an_array_of_times_keeps_its_type():
    times = np.array(["2020-01-02"], "M8[ns]")
    assert Transactions([times]).items.tolist() == [times[0]]


def test_baskets_that_the_next_iteration_invalidates():
    groups = itertools.groupby(["ax", "ay", "bz"], operator.itemgetter(0))
    assert get_baskets(Transactions(group for _, group in groups)) == [{"ax", "ay"}, {"bz"}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["tea,jam", "tea"], "Split"),
        (pd.Series(["tea,jam"]), "Split"),
        (pa.array(["tea,jam"]), "Split"),
        (np.array(["tea,jam"]), "Split"),
        ([["a"], b"ab"], "Split"),
        ([1, 2], r"pass \[1\]"),
        ([{"a": True, "b": False}], "mapping"),
        ({"ann": ["a"]}, "pd.Series"),
        ([[["a"]]], "hashable"),
        (pa.array([[{"a": 1}]]), "hashable"),
        (pd.Series(["a"]).groupby([1]), "from_long"),
        ("baskets.csv", "read_transactions"),
        (None, "NoneType"),
    ],
)
def test_what_is_not_baskets_is_refused(data, message):
    with pytest.raises(TypeError, match=message):
        Transactions(data)


def test_an_interrupt_while_hashing_propagates():
    class Interrupted:
        def __hash__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Transactions([["a", Interrupted(), "b"], ["c"]])


def test_a_basket_that_is_cleared_during_hashing_is_not_overrun():
    class Emptying:
        def __hash__(self):
            basket.clear()
            return 0

    basket = [Emptying(), *range(1000, 2000)]
    assert len(Transactions([basket]).items) in (1, 1001)  # As it is now, or as it was.


def test_no_reference_is_leaked():
    basket = [object(), "a" * 40, 10**30, 12345]
    before = [sys.getrefcount(instance) for instance in (basket, *basket)]
    Transactions([basket] * 100)
    assert [sys.getrefcount(instance) for instance in (basket, *basket)] == before


def test_threads_read_concurrently():
    baskets = [[row, str(row), (row,)] for row in range(500)]
    with ThreadPoolExecutor(4) as pool:
        assert all(
            get_baskets(tx) == to_sets(*baskets) for tx in pool.map(Transactions, [baskets] * 8)
        )


@pytest.mark.usefixtures("default_chunks")
def test_70_000_rows_and_items():
    assert Transactions([["a", "b"]] * 70_000).count({"a", "b"}) == 70_000
    tx = Transactions([[item, 0] for item in range(70_000)])
    assert tx.count_many([{69_999, 0}, {0}, {69_999, 4_463}]).tolist() == [1, 70_000, 0]


def test_from_codes():
    arguments = np.array([0, 3, 3, 3, 6]), np.array([0, 2, -1, 3, 1, 1]), ["b", "a", "b", None, "z"]
    tx = Transactions.from_codes(*arguments, index=list("pqrs"))
    assert (tx.items.tolist(), tx.rows("a").tolist()) == (["a", "b"], ["s"])
    unsorted = Transactions.from_codes(*arguments, sort=False)
    assert unsorted.items.tolist() == ["b", "a", "z"]
    assert get_baskets(tx) == get_baskets(unsorted) == to_sets("b", "", "", "a")


@pytest.mark.parametrize(
    ("offsets", "codes"),
    [([0, 1], [1]), ([0, 1], [-2]), ([0, 2], [0]), ([0, 5, 1], [0]), ([1, 1], [0]), ([], [])],
)
def test_from_codes_refuses_what_is_out_of_range(offsets, codes):
    with pytest.raises(ValueError, match="must"):
        Transactions.from_codes(offsets, codes, ["a"])

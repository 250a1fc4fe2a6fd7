import pickle
import weakref

import numpy as np
import pandas as pd
import pytest

from bitmine import ResultTooLarge, Transactions, closed_itemsets, read_transactions
from bitmine.runtime import context
from bitmine.transactions import counting
from tests.transactions.checks import EXAMPLE_BASKETS, get_baskets, to_sets


@pytest.mark.parametrize("column_bytes", [0, 40_000, 1 << 26])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("row_count", "item_count", "skew"), [(5, 4, 0), (64, 9, 0), (512, 9, 0.5), (3000, 400, 1.1)]
)
def test_queries_equal_brute_force(
    row_count, item_count, skew, weighted, column_bytes, monkeypatch
):
    monkeypatch.setattr(counting, "_BITSET_BYTES", column_bytes)
    rng = np.random.default_rng(0)
    flags = rng.random((row_count, item_count)) < 0.8 / np.arange(1, item_count + 1) ** skew
    weights = rng.choice([0, 1, 3, 2**35], row_count) if weighted else np.ones(row_count, int)
    tx = Transactions(flags, weights=weights)
    itemsets = [[], *(np.flatnonzero(row)[-3:].tolist() for row in flags[:60])]
    itemsets += rng.integers(item_count, size=(20, 2)).tolist()
    covers = np.array([flags[:, itemset].all(axis=1) & (weights > 0) for itemset in itemsets])
    assert np.array_equal(tx.count_many(itemsets), covers @ weights)
    assert np.array_equal(tx.cover(itemsets), covers.T[weights > 0])
    for itemset, rows in zip(itemsets, covers, strict=True):
        assert tx.support(itemset) == weights[rows].sum() / weights.sum()
        assert tx.rows(itemset).tolist() == np.flatnonzero(rows).tolist()
        assert list(tx.closure(itemset)) == np.flatnonzero(flags[rows].all(axis=0)).tolist()


def test_rows_have_the_users_labels():
    tx = Transactions(pd.Series(EXAMPLE_BASKETS, [f"r{row}" for row in range(5)]))
    assert tx.rows({"a", "b"}).tolist() == ["r0", "r1", "r2"]
    cover = tx.cover([{"d"}, {"a", "z"}], unknown="absent")
    assert cover.index.equals(tx.index)
    assert cover.sum().to_dict() == {frozenset("d"): 2, frozenset("az"): 0}
    assert (tx.cover([]).shape, tx.count_many([]).dtype) == ((5, 0), np.int64)


def test_an_unknown_item_is_an_error():
    tx = Transactions([["milk"]])
    for query in (tx.count, tx.rows, tx.closure, lambda item: tx.count_many([{item}])):
        with pytest.raises(ValueError, match="Did you mean 'milk'"):
            query("Milk")


def test_a_missing_itemset_is_not_the_empty_set():
    with pytest.raises(ValueError, match="missing"):
        Transactions([["milk"]]).count_many([{"milk"}, None])


def test_a_cover_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(context, "get_available_memory", lambda: 1000)
    with pytest.raises(ResultTooLarge, match="count_many"):
        Transactions(np.ones((10_000, 1))).cover([{0}] * 1000)


def test_later_edits_change_nothing():
    frame, weights = pd.DataFrame({"a": [True, False]}), np.array([2, 3])
    tx = Transactions(frame, weights=weights)
    counts = tx.item_counts()
    frame.iloc[1, 0], weights[0], counts.iloc[0] = True, 9, 9
    assert tx.count("a") == tx.item_counts()["a"] == 2


def test_pickle():
    tx = Transactions(EXAMPLE_BASKETS, weights=[1, 2, 3, 4, 5])
    assert tx.count("a") == pickle.loads(pickle.dumps(tx)).count("a") == 10


@pytest.mark.parametrize("weights", [[3, 2, 0], np.float32([3, 2, 0]), pd.array([3, 2, 0])])
def test_weights(weights):
    tx = Transactions([["b", "a"], ["a"], ["a", 7]], weights=weights)
    assert (tx.n_transactions, list(tx.item_counts().items())) == (5, [("a", 5), ("b", 3)])


def test_weights_by_column_or_label():
    frame = pd.DataFrame({"a": [1, 0], "n": [3, 2]}, ["p", "q"])
    tx = Transactions(frame, weights="n")
    assert tx.item_counts().to_dict() == tx.encode(frame).item_counts().to_dict() == {"a": 3}
    assert tx.encode(frame[["a"]]).count("a") == 1
    assert Transactions(frame[["a"]], weights=frame["n"][::-1]).count("a") == 3


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "not -1"),
        ([1, 0.5], "not 0.5"),
        ([1, None], "not nan"),
        (pd.array([1, None]), "not nan"),
        ([1], "1 weights for 2 rows"),
        (["1", "2"], "numbers"),
        (2, "for each row"),
        (pd.Series([1, 2], ["p", "q"]), "to_numpy"),
        ([2**53, 1], "limit"),
        ([2**62, 2**62], "limit"),
        ([1, 2**70], "limit"),
        ([1, np.inf], "limit"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Transactions(pd.Series([["a"], ["b"]]), weights=weights)


def test_the_largest_total_weight_is_exact():
    assert Transactions([["a"], ["a"], []], weights=[2**53 - 2, 1, 1]).count("a") == 2**53 - 1


@pytest.mark.parametrize("density", [0.005, 0.5])
def test_concat_matches_items_by_label(density):
    rng = np.random.default_rng(0)
    frames = [
        pd.DataFrame(rng.random((row_count, 60)) < density, columns=rng.permutation(70)[:60])
        for row_count in (64, 1, 0, 63, 513, 383)
    ]
    tx, whole = Transactions.concat(iter(frames)), Transactions(pd.concat(frames))
    assert get_baskets(tx) == get_baskets(whole)
    assert tx.index.equals(whole.index)
    assert tx.items.tolist()[:60] == frames[0].columns.tolist()


def test_concat_keeps_a_column_without_a_name():
    frame = pd.DataFrame(np.eye(2).repeat([30, 70], axis=0), columns=pd.Index([None, "a"], object))
    assert Transactions.concat([frame, frame]).item_counts().tolist() == [60, 140]


def test_concat_of_baskets():
    tx = Transactions.concat([[["c"]], Transactions([["b"], ["a", "c"]], weights=[2, 3])])
    assert list(tx.item_counts().items()) == [("a", 3), ("b", 2), ("c", 4)]
    assert tx.rows("c").tolist() == [0, 2]
    assert get_baskets(Transactions.concat([])) == []


def test_concat_retains_one_chunk_at_a_time():
    alive = weakref.WeakValueDictionary()

    def generate_chunks():
        for number in range(4):
            assert not alive
            yield alive.setdefault(number, np.eye(3))

    assert Transactions.concat(generate_chunks()).count(0) == 4


def test_encode_matches_columns_by_label_or_else_by_position():
    tx = Transactions(pd.DataFrame({"b": [1], "a": [0]}))
    new = tx.encode(pd.DataFrame({"c": [1, 0], "a": [0, 1]}))
    assert (new.items.tolist(), get_baskets(new)) == (["b", "a", "c"], to_sets("c", "a"))
    assert (
        get_baskets(tx.encode(np.array([[0, 1]])))
        == get_baskets(tx.encode([["a"]]))
        == to_sets("a")
    )
    with pytest.raises(ValueError, match="2 columns"):
        tx.encode(np.eye(3))


def test_encode_gives_rows_of_known_items_all_items():
    tx = Transactions([["a", "b"], ["c", "d"]])
    new = tx.encode(pd.Series({"x": ["d", "b"], "y": ["a"], "z": ["b"]}), weights=[2, 0, 3])
    assert new.item_counts().to_dict() == {"a": 0, "b": 5, "c": 0, "d": 2}
    assert new.rows("b").tolist() == ["x", "z"]
    assert new.encode([["e", "A", "a"]]).items.tolist() == [*"Aabcde"]


def test_repr():
    assert repr(Transactions([[7, "7"], [7, *"abcde"]])).splitlines()[:3] == [
        "Transactions (baskets): 2 transactions, 7 items, 4.0 per transaction",
        "  7    2  100.0%",
        "  '7'  1   50.0%",
    ]
    assert "0 transactions" in repr(Transactions(np.ones((0, 2))))


def test_labels_stay_text_in_html():
    page = Transactions([["<b>", "$x$"]])._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "mathjax_ignore" in page


def test_a_warning_has_the_callers_line_from_every_entry_point(tmp_path):
    frame = pd.DataFrame({"name": [f"n{row}" for row in range(500)], "town": ["Ayr", "Ely"] * 250})
    frame.to_csv(tmp_path / "people.csv", index=False)
    with pytest.warns(UserWarning, match="looks like an ID") as direct:
        Transactions.from_categorical(frame)
    with pytest.warns(UserWarning, match="looks like an ID") as from_file:
        read_transactions(tmp_path / "people.csv", layout="categorical", header=True)
    assert {warning.filename for warning in (*direct, *from_file)} == {__file__}


def test_a_result_is_rejected_as_data():
    with pytest.raises(ValueError, match="'itemsets' contains itemsets, so this is a result"):
        Transactions(closed_itemsets(EXAMPLE_BASKETS, 0.5))

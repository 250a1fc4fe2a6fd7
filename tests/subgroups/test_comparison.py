import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import bitmine as bm
from tests import oracle

ROWS = st.lists(
    st.tuples(
        st.frozensets(st.integers(0, 4)), st.sampled_from(["x", "y", "z", None]), st.integers(1, 9)
    ),
    min_size=2,
    max_size=16,
)
BASKETS = [["tea", "jam"]] * 10 + [["coffee", "jam"]] * 10
LABELS = ["Ely"] * 10 + ["Ayr"] * 10


def compute_fisher_p(count, size, other_count, other_size):
    total_count = count + other_count
    tail = sum(
        math.comb(size, k) * math.comb(other_size, total_count - k)
        for k in range(count, min(size, total_count) + 1)
    )
    return tail / math.comb(size + other_size, total_count)


def compare_by_definition(rows, min_support, min_count, min_len, max_len, alpha, top_k):
    rows = [row for row in rows if row[1] is not None]
    groups, results = sorted({label for _, label, _ in rows}), []

    def count_rows(itemset, selected_rows):
        return sum(weight for basket, _, weight in selected_rows if basket >= set(itemset))

    for group in groups:
        members = [row for row in rows if row[1] == group]
        others = [row for row in rows if row[1] != group]
        size, other_size = count_rows([], members), count_rows([], others)
        threshold = max(min_count or 1, math.ceil((min_support or 0) * size))
        item_count = sum(count_rows([item], rows) >= threshold for item in range(5))
        baskets, _, weights = zip(*members, strict=True)
        ranked = []
        for itemset, count in oracle.find_closed(baskets, threshold, weights).items():
            other_count, length = count_rows(itemset, others), len(itemset)
            p_value = compute_fisher_p(count, size, other_count, other_size)
            alpha_fraction = 0.5**length / (1 - 0.5 ** min(max_len or 5, item_count))
            test_count = len(groups) * math.comb(item_count, length)
            p_adjusted = min(1, p_value * test_count / alpha_fraction)
            if min_len <= length <= (max_len or 5) and p_adjusted <= (alpha or 1):
                difference = Fraction(count, size) - Fraction(other_count, other_size)
                supports = count / size, other_count / other_size
                ratio = supports[0] / supports[1] if other_count else math.inf
                numbers = count, supports[0], other_count, supports[1], ratio, p_value, p_adjusted
                ranked.append((-difference, -count, length, sorted(itemset), numbers))
        results += [(group, items, numbers) for *_, items, numbers in sorted(ranked)[:top_k]]
    return results


@pytest.mark.parametrize("is_weighted", [False, True])
@settings(max_examples=150)
@given(
    rows=ROWS,
    min_support=st.sampled_from([None, 0.25, 0.5]),
    min_count=st.none() | st.integers(1, 3),
    min_len=st.integers(1, 2),
    max_len=st.none() | st.integers(2, 3),
    alpha=st.sampled_from([None, 0.0511, 0.911]),
    top_k=st.none() | st.integers(1, 4),
)
def test_result_equals_brute_force(is_weighted, rows, **query):
    rows = [(basket, label, weight if is_weighted else 1) for basket, label, weight in rows]
    baskets, labels, weights = map(list, zip(*rows, strict=True))
    assume(len(set(labels) - {None}) > 1)
    assume(query["min_support"] or query["min_count"] or query["top_k"])
    expected = compare_by_definition(rows, **query)
    result = bm.compare_groups(bm.Transactions(baskets, weights=weights), labels, **query)
    assert list(zip(result["group"], map(sorted, result["itemsets"]), strict=True)) == [
        row[:2] for row in expected
    ]
    numbers = np.reshape([row[2] for row in expected], (-1, 7))
    np.testing.assert_allclose(result.iloc[:, 2:].to_numpy(float), numbers, rtol=1e-9)


@pytest.mark.parametrize("alpha", [None, 0.05])
def test_top_k_is_the_head_of_each_group(alpha):
    onehot = bm.datasets.synthetic_onehot(4000)
    labels = (onehot["gin"] | onehot["jam"]) * (1 + onehot.index % 2)
    query = {"min_count": 3, "min_len": 2, "alpha": alpha, "exclude": "tonic"}
    expected = bm.compare_groups(onehot, labels, **query).groupby("group").head(30)
    result = bm.compare_groups(onehot, labels, **query, top_k=30)
    assert len(result) > 30
    assert "tonic" not in set().union(*result["itemsets"])
    pd.testing.assert_frame_equal(result, expected.reset_index(drop=True))


@pytest.mark.parametrize(("row_count", "item_count", "group_count"), [(300, 8, 2), (600, 12, 5)])
def test_noise_rarely_differs_and_a_planted_itemset_does(row_count, item_count, group_count):
    random, false_alarm_count = np.random.default_rng(0), 0
    for _ in range(100):
        onehot = random.random((row_count, item_count)) < 0.3
        labels = random.integers(group_count, size=row_count)
        false_alarm_count += len(bm.compare_groups(onehot, labels, min_count=5)) > 0
    assert false_alarm_count <= 5
    onehot[(labels == 1) & (random.random(row_count) < 0.4), :2] = True
    result = bm.compare_groups(onehot, labels, min_count=5, min_len=2)
    assert (result["group"][0], result["itemsets"][0]) == (1, {0, 1})


@pytest.mark.parametrize("convert", [tuple, np.array, pd.Series, pd.Index, pl.Series, pa.array])
def test_labels_may_be_any_column(convert):
    result = bm.compare_groups(BASKETS, convert(LABELS), min_count=5)
    assert result["group"].tolist() == ["Ayr", "Ely"]
    assert result["itemsets"].tolist() == [{"coffee", "jam"}, {"tea", "jam"}]


def test_by_names_an_attribute_and_a_series_is_aligned():
    lines = pd.DataFrame({"item": BASKETS, "shop": LABELS}).explode("item").reset_index()
    transactions = bm.Transactions.from_long(lines, "index", "item", attributes="shop")
    expected = bm.compare_groups(BASKETS, LABELS, min_count=5)
    for by in ("shop", pd.Series(LABELS)[::-1], dict(enumerate(LABELS))):
        pd.testing.assert_frame_equal(bm.compare_groups(transactions, by, min_count=5), expected)


def test_by_names_a_categorical_column():
    boards = bm.datasets.tic_tac_toe().replace("nobody", None)
    squares = bm.Transactions.from_categorical(boards.drop(columns="winner"))
    expected = bm.compare_groups(squares, "winner=" + boards["winner"], min_support=0.1)
    result = bm.compare_groups(bm.Transactions.from_categorical(boards), "winner", min_support=0.1)
    assert len(result) > 2
    assert result.to_dict("list") == expected.to_dict("list")


def test_categories_keep_their_order():
    labels = pd.Categorical(LABELS, ["Ely", "unused", "Ayr"], ordered=True)
    result = bm.compare_groups(BASKETS, labels, min_count=5)
    assert result["group"].tolist() == result["group"].cat.categories.tolist() == ["Ely", "Ayr"]


def test_id_column_gives_no_difference():
    onehot = bm.datasets.synthetic_onehot(20_000)
    result = bm.compare_groups(onehot, np.arange(len(onehot)), min_support=0.01)
    assert result.shape == (0, 9)


@pytest.mark.parametrize(
    ("by", "error", "message"),
    [
        (["Ayr"] * 20, ValueError, r"at least two distinct labels, but has \['Ayr'\]"),
        (["Ayr", None] * 10, ValueError, "at least two distinct labels"),
        ([None] * 20, ValueError, "at least two distinct labels"),
        (LABELS[1:], ValueError, "each of 20 transactions, not 19"),
        (pd.Series(LABELS[1:]), ValueError, "by "),
        ("shop", ValueError, "by='shop' is neither among the attributes"),
        (pd.DataFrame({"shop": LABELS}), TypeError, "one label per transaction"),
    ],
)
def test_invalid_labels_raise(by, error, message):
    with pytest.raises(error, match=message):
        bm.compare_groups(BASKETS, by, min_count=5)


def test_limits_and_invalid_arguments_raise():
    with pytest.raises(ValueError, match="min_support, min_count or top_k"):
        bm.compare_groups(BASKETS, LABELS)
    with pytest.raises(ValueError, match="alpha"):
        bm.compare_groups(BASKETS, LABELS, min_count=1, alpha=5)
    for top_k in (None, 1):
        with pytest.raises(bm.ResultTooLarge, match="max_results=1 "):
            bm.compare_groups(BASKETS, LABELS, min_count=1, top_k=top_k, max_results=1)
    with pytest.raises(bm.ResultTooLarge, match="max_memory=100 "):
        bm.compare_groups(BASKETS, LABELS, min_count=1, max_memory=100)

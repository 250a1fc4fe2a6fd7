import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from bitmine.transactions import values as value_module
from tests import oracle

MINERS = {"closed": bm.closed_itemsets, "frequent": bm.frequent_itemsets}
# Multiples of a power of two have exact sums, so ties are exact too.
VALUES = st.sampled_from([-8.0, -1.0, 0.0, 0.25, 1.0, 1.0, 2.0, 64.0])
ORDERS = st.lists(
    st.tuples(st.dictionaries(st.integers(0, 6), VALUES, min_size=1), st.integers(1, 4)),
    min_size=1,
    max_size=14,
)


def build_transactions(orders, weights=None):
    lines = [(key, *entry) for key, order in enumerate(orders) for entry in order.items()]
    frame = pd.DataFrame(lines, columns=["order", "item", "paid"])
    weights = weights and dict(enumerate(weights))
    return bm.Transactions.from_long(frame, "order", "item", value="paid", weights=weights)


def sum_by_definition(itemset, orders, weights):
    return sum(
        weight * order[item]
        for order, weight in zip(orders, weights, strict=True)
        if order.keys() >= set(itemset)
        for item in itemset
    )


def create_order_lines(seed, mean):
    lines = bm.datasets.synthetic_order_lines(3000, seed=seed)
    return lines.assign(paid=mean + np.random.default_rng(seed).standard_t(2, len(lines)))


@pytest.mark.parametrize("family", MINERS)
@pytest.mark.parametrize("is_weighted", [False, True])
@given(
    rows=ORDERS,
    min_count=st.integers(1, 4),
    min_len=st.integers(1, 2),
    max_len=st.none() | st.integers(2, 4),
    top_k=st.none() | st.integers(1, 8),
    algorithm=st.sampled_from(["auto", "charm", "hash-close"]),
)
def test_result_equals_brute_force(
    family, is_weighted, rows, min_count, min_len, max_len, top_k, algorithm
):
    orders, weights = [row[0] for row in rows], [row[1] if is_weighted else 1 for row in rows]
    counts = oracle.FAMILIES[family](list(map(set, orders)), min_count, weights)
    expected = sorted(
        (-sum_by_definition(itemset, orders, weights), -count, len(itemset), sorted(itemset))
        for itemset, count in counts.items()
        if min_len <= len(itemset) <= (max_len or 99)
    )[:top_k]
    transactions = build_transactions(orders, weights)
    query = {"min_count": min_count, "min_len": min_len, "max_len": max_len, "top_k": top_k}
    result = MINERS[family](transactions, **query, by="value", algorithm=algorithm)
    columns = -result["value"], -result["count"], result["length"], map(sorted, result["itemsets"])
    assert list(zip(*columns, strict=True)) == expected
    assert transactions.sum_values(result["itemsets"]).tolist() == result["value"].tolist()


@pytest.mark.parametrize("mean", [-5, 0, 5])
@pytest.mark.parametrize("pairs_per_entry", [0, 2, 64])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_top_k_is_the_head_of_the_full_result(monkeypatch, mean, pairs_per_entry, is_weighted):
    monkeypatch.setattr(value_module, "_MAX_PAIRS_PER_ENTRY", pairs_per_entry)
    lines = create_order_lines(pairs_per_entry, mean)
    weights = 1 + lines["order"] % 3 if is_weighted else None
    transactions = bm.Transactions.from_long(
        lines, "order", "product", value="paid", weights=weights
    )
    for constraints in ({"min_len": 2}, {"include": "jam", "exclude": "bread"}):
        query = {"min_count": 4, "by": "value", **constraints}
        full = bm.closed_itemsets(transactions, **query)
        top = bm.closed_itemsets(transactions, **query, top_k=20, max_results=20)
        pd.testing.assert_frame_equal(top, full.head(20))
        if mean > 0 and pairs_per_entry == 64:
            assert top.attrs["bitmine"]["stats"]["summed"] < len(full) / 3


def test_sum_values_equals_pandas():
    lines = create_order_lines(0, 1)
    transactions = bm.Transactions.from_long(lines, "order", "product", value="paid")
    table = lines.pivot(index="order", columns="product", values="paid")
    itemsets = [["bread"], ["bread", "jam"], ["gin", "jam", "bread"], list(table)]
    expected = [table[items].dropna().to_numpy().sum() for items in itemsets]
    np.testing.assert_allclose(transactions.sum_values(itemsets), expected, rtol=1e-12)
    assert transactions.sum_values([[], ["jam", "?"]], unknown="absent").tolist() == [0, 0]
    assert transactions.sum_values([]).tolist() == []
    with pytest.raises(ValueError, match="jan"):
        transactions.sum_values([["jan"]])


def test_float32_values_are_summed_in_float64():
    lines = pd.DataFrame({"order": range(5), "item": "a", "paid": np.float32([2**24, 1, 1, 1, 0])})
    transactions = bm.Transactions.from_long(lines, "order", "item", value="paid")
    assert bm.closed_itemsets(transactions, 0.5, by="value")["value"].tolist() == [2**24 + 3]


def test_complete_result_stays_complete():
    transactions = build_transactions([{1: 1.0, 2: 9.0}, {1: 1.0}])
    assert bm.Lattice(bm.closed_itemsets(transactions, min_count=1, by="value")).count([2]) == 1


def test_invalid_arguments_raise():
    transactions = build_transactions([{1: 1.0, 2: 9.0}, {1: 1.0}])
    with pytest.raises(ValueError, match="needs min_count, min_support or max_len"):
        bm.closed_itemsets(transactions, top_k=3, by="value")
    with pytest.raises(ValueError, match="by must be 'count' or 'value', not 'paid'"):
        bm.closed_itemsets(transactions, min_count=1, by="paid")
    with pytest.raises(ValueError, match="no values"):
        bm.closed_itemsets([[1]], min_count=1, by="value")
    with pytest.raises(ValueError, match="no values"):
        bm.Transactions([[1]]).sum_values([[1]])
    with pytest.raises(ValueError, match="overflows float64"):
        build_transactions([{1: 1e308}] * 2).sum_values([[1]])
    for top_k in (None, 2):
        with pytest.raises(bm.ResultTooLarge, match="max_results=1 "):
            bm.closed_itemsets(transactions, min_count=1, by="value", top_k=top_k, max_results=1)
    with pytest.raises(ValueError, match="pass value="):
        bm.Transactions([[1]], weights=[2.55])


def test_top_bundles_of_online_retail(public_data):
    lines = pd.read_csv(public_data / "real" / "online_retail.csv.gz")
    lines["revenue"] = lines["Quantity"] * lines["UnitPrice"]
    transactions = bm.Transactions.from_long(lines, "InvoiceNo", "StockCode", value="revenue")
    query = {"min_count": 120, "min_len": 2, "by": "value"}
    top = bm.closed_itemsets(transactions, **query, top_k=20)
    pd.testing.assert_frame_equal(top, bm.closed_itemsets(transactions, **query).head(20))
    bundle = lines[lines["StockCode"].isin(list(top["itemsets"][0]))]
    orders = bundle.pivot_table("revenue", "InvoiceNo", "StockCode", "sum").dropna()
    assert top["value"][0] == pytest.approx(orders.to_numpy().sum(), rel=1e-12)

"""`find_negative_pairs` against brute force and SciPy."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

import bitmine as bm
from bitmine.rules import negative_pairs
from tests.rules import oracle
from tests.rules.strategies import BASKETS, ITEMS, databases


@given(
    databases(),
    st.lists(st.integers(1, 30), min_size=12, max_size=12),
    st.integers(1, 40),
    st.sampled_from([None, 0.05, 1e-6]),
    st.sampled_from([None, 1, 3]),
)
def test_pairs_equal_brute_force(table, weights, min_count, alpha, top_k):
    baskets, weights = table[0], weights[: len(table[0])]
    counts, total = oracle.count_itemsets(baskets, 1, weights), sum(weights)
    items = [item for item in ITEMS[1:] if counts[frozenset(item)] >= min_count]
    pairs, expected = list(combinations(items, 2)), []
    for first, second in pairs:
        sides = frozenset(first), frozenset(second)
        rule = oracle.Rule(*sides, counts.get(sides[0] | sides[1], 0), *map(counts.get, sides))
        p_value = hypergeom.cdf(rule.count, total, rule.antecedent_count, rule.consequent_count)
        if rule.leverage(total) < 0 and (adjusted := min(1, p_value * len(pairs))) <= (alpha or 1):
            expected.append((rule, p_value, adjusted))
    expected = sorted(expected, key=lambda row: row[0].leverage(total))[:top_k]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(negative_pairs, "_PAIRS_PER_TASK", 2)
        data = bm.Transactions(baskets, weights=weights)
        query = {"min_count": min_count, "alpha": alpha, "top_k": top_k, "exclude": "a"}
        actual = bm.find_negative_pairs(data, **query)
    assert oracle.list_rules(actual) == [row[0] for row in expected]
    p_values = actual[["p_value", "p_adjusted"]].to_numpy().ravel()
    assert p_values == pytest.approx(np.ravel([row[1:] for row in expected]), rel=1e-9, abs=0)
    margins = actual["antecedent_count"] * actual["consequent_count"]
    assert actual["expected_count"].tolist() == (margins / total).tolist()


def test_pairs_that_cannot_be_significant_are_not_counted():
    baskets = [[item, "tea" if item % 2 else "coffee"] for item in range(50_000)]
    pairs = bm.find_negative_pairs(baskets, min_count=1)
    assert oracle.list_rules(pairs) == [({"coffee"}, {"tea"}, 0, 25_000, 25_000)]


def test_limits_and_arguments():
    with pytest.raises(bm.ResultTooLarge, match=r"max_results=1 pairs.*top_k"):
        bm.find_negative_pairs(BASKETS, min_count=1, alpha=None, max_results=1)
    with pytest.raises(bm.ResultTooLarge, match="max_memory"):
        bm.find_negative_pairs(np.eye(900, dtype=bool), min_count=1, alpha=None, max_memory=1 << 20)
    with pytest.raises(ValueError, match="min_support or min_count"):
        bm.find_negative_pairs(BASKETS)
    assert bm.find_negative_pairs([], min_count=1).empty

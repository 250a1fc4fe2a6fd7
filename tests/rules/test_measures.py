import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mutual_info_score

import bitmine as bm
from bitmine.rules.measures import MEASURES, ContingencyTable, compute_measure
from tests.rules.strategies import BASKETS

RULE = pd.DataFrame({"antecedents": [{"x"}], "consequents": [{"y"}]})


def compute_measures(both, antecedent_only, consequent_only, neither):
    rows = bm.Transactions(
        [["x", "y"], ["x"], ["y"], []], weights=[both, antecedent_only, consequent_only, neither]
    )
    return bm.evaluate_rules(RULE, rows, list(MEASURES)).iloc[0][list(MEASURES)].to_dict()


def compute_p_value(a, b, c, d):
    return compute_measure("fisher_p", ContingencyTable([a], [a + b], [a + c], a + b + c + d))[0]


@given(st.lists(st.integers(1, 400), min_size=4, max_size=4))
def test_measures_equal_their_definitions(cells):
    table, n = np.reshape(cells, (2, 2)), sum(cells)
    xy, x, y = cells[0] / n, table[0].sum() / n, table[:, 0].sum() / n
    confidence, otherwise = xy / x, (y - xy) / (1 - x)
    flags = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], cells, axis=0)
    expected = {
        "support": xy,
        "confidence": confidence,
        "lift": confidence / y,
        "leverage": xy - x * y,
        "conviction": (1 - y) / (1 - confidence),
        "zhang": (confidence - otherwise) / max(confidence, otherwise),
        "jaccard": xy / (x + y - xy),
        "certainty": (confidence - y) / (1 - y),
        "kulczynski": (xy / x + xy / y) / 2,
        "imbalance": abs(x - y) / (x + y - xy),
        "cosine": xy / math.sqrt(x * y),
        "all_confidence": min(xy / x, xy / y),
        "odds_ratio": stats.fisher_exact(table).statistic,
        "phi": np.corrcoef(flags.T)[0, 1],
        "chi_squared": stats.chi2_contingency(table, correction=False).statistic,
        "mutual_information": mutual_info_score(None, None, contingency=table),
        "added_value": confidence - y,
        "fisher_p": stats.fisher_exact(table, "greater").pvalue,
    }
    assert compute_measures(*cells) == pytest.approx(expected, rel=1e-9, abs=1e-12)


def test_known_measures():
    names = ["conviction", "kulczynski", "imbalance", "zhang"]
    rules = bm.association_rules(
        BASKETS, min_count=2, antecedent="a", consequent="b", measures=names
    )
    assert rules[names].values.tolist() == [[1.6, 0.875, 0.25, 1]]
    assert list(rules.columns[-5:]) == ["consequent_count", *names]


def test_degenerate_tables():
    certain = compute_measures(3, 0, 2, 5)
    assert [certain[name] for name in ("conviction", "odds_ratio")] == [math.inf, math.inf]
    assert certain["certainty"] == 1
    everywhere = compute_measures(3, 0, 7, 0)
    undefined = {name for name, value in everywhere.items() if math.isnan(value)}
    assert undefined == {"conviction", "certainty", "odds_ratio", "phi", "chi_squared"}
    assert [everywhere[name] for name in ("lift", "zhang", "fisher_p")] == [1, 0, 1]
    assert everywhere["mutual_information"] == 0


@given(st.lists(st.integers(1, 2**51), min_size=4, max_size=4))
def test_lift_and_leverage_do_not_cancel_or_overflow(cells):
    a, b, c, _ = cells
    n, actual = sum(cells), compute_measures(*cells)
    assert actual["lift"] == float(Fraction(a * n, (a + b) * (a + c)))
    leverage = Fraction(a * n - (a + b) * (a + c), n * n)
    assert actual["leverage"] == float(leverage)


@pytest.mark.parametrize("scale", [3, 40, 3_000, 1_000_000])
def test_fisher_equals_scipy(scale):
    random = np.random.default_rng(scale)
    for _ in range(60):
        rows, columns = random.uniform(0.01, 1, (2, 2))
        expected = np.outer(rows, columns).ravel() * scale
        cells = np.maximum(0, random.normal(expected, 5 * expected**0.5)).astype(int)
        expected_value = stats.fisher_exact(cells.reshape(2, 2), "greater").pvalue
        assert compute_p_value(*cells) == pytest.approx(expected_value, rel=1e-7, abs=1e-300)


@pytest.mark.parametrize("z", [-3, -0.01, 0, 0.02, 0.1, 2, 25])
def test_fisher_on_billions_equals_the_sum_of_its_terms(z):
    expected = np.array([2e8, 1.8e9, 6e8, 5.4e9])
    deviation = (1 / expected).sum() ** -0.5
    a, b, c, d = expected + round(z * deviation) * np.array([1, -1, -1, 1])
    steps = np.arange(-round(40 * deviation), round(40 * deviation))
    logs = np.log((b - steps + 1) * (c - steps + 1) / ((a + steps) * (d + steps))).cumsum()
    terms = np.exp(logs - logs.max())
    assert compute_p_value(a, b, c, d) == pytest.approx(
        terms[steps >= 0].sum() / terms.sum(), rel=2e-5
    )


def test_p_values_rank_from_the_lowest_and_nan_comes_last():
    rules = bm.association_rules(
        BASKETS, min_count=1, kind="all", by="fisher_p", measures="fisher_p"
    )
    assert rules["fisher_p"].is_monotonic_increasing
    baskets = [[*basket, "always"] for basket in BASKETS]
    rules = bm.association_rules(baskets, min_count=1, kind="all", by="phi", measures="phi")
    assert rules["phi"].hasnans
    assert rules["phi"].fillna(-2).is_monotonic_decreasing

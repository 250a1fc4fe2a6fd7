from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import hypergeom

import bitmine as bm
from bitmine.rules import enumeration
from tests.rules import oracle
from tests.rules.strategies import ITEMS, databases, item_lists


def compute_max_p_value(rule, counts):
    parents = [rule.antecedent - {item} for item in rule.antecedent]
    rows, hits = [counts[x] for x in parents], [counts[x | rule.consequent] for x in parents]
    return hypergeom.sf(rule.count - 1, rows, hits, rule.antecedent_count).max()


def count_candidate_rules(antecedent, consequent, has_single_consequent):
    """Return the number of candidate rules of each length."""
    return Counter(
        length
        for length in range(2, len(ITEMS) + 1)
        for union in map(frozenset, combinations(ITEMS, length))
        for subset in oracle.list_proper_subsets(union)
        if (len(subset) == 1 if has_single_consequent else subset)
        and subset <= set(consequent or ITEMS)
        and union - subset <= set(antecedent or ITEMS)
    )


@pytest.mark.parametrize("kind", ["productive", "non-redundant", "all"])
@settings(max_examples=15)
@given(databases(), item_lists, item_lists, st.sampled_from([0.05, 1]))
def test_p_values_equal_scipy(kind, table, antecedent, consequent, alpha):
    baskets = table[0]
    weights = [7] * len(baskets)
    query = {"antecedent": antecedent or None, "consequent": consequent or None, "max_len": 3}
    counts = oracle.count_itemsets(baskets, 1, weights)
    candidate_counts = count_candidate_rules(
        antecedent, consequent, kind == "productive" or bool(consequent)
    )
    longest = 2 if len(antecedent) == 1 and (kind == "productive" or consequent) else 3
    fractions = {2: 1} if longest == 2 else {2: 2 / 3, 3: 1 / 3}
    expected = {}
    for rule in oracle.mine_rules(baskets, 1, weights=weights, kind=kind, **query):
        length, p_value = len(rule.antecedent | rule.consequent), compute_max_p_value(rule, counts)
        if (adjusted := min(1, p_value * candidate_counts[length] / fractions[length])) <= alpha:
            expected[rule] = p_value, adjusted
    data = bm.Transactions(baskets, weights=weights)
    for source in data, bm.closed_itemsets(data, min_count=1):
        actual = bm.association_rules(source, min_count=1, kind=kind, alpha=alpha, **query)
        assert oracle.list_rules(actual) == list(expected)
        p_values = actual[["p_value", "p_adjusted"]].to_numpy().ravel()
        assert p_values == pytest.approx(np.ravel(list(expected.values())), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("row_count", "item_count", "density", "max_len"),
    [(400, 8, 0.5, None), (2000, 6, 0.5, 2), (500, 200, 0.015, None)],
)
def test_independent_columns_rarely_give_a_rule(row_count, item_count, density, max_len):
    random = np.random.default_rng(row_count)
    onehots = (random.random((row_count, item_count)) < density for _ in range(120))
    actual = [bm.association_rules(x, min_count=3, max_len=max_len, alpha=0.05) for x in onehots]
    assert np.mean([len(rules) > 0 for rules in actual]) <= 0.05


def test_an_empty_result_has_the_minimum_adjusted_p_value(monkeypatch):
    monkeypatch.setattr(enumeration, "_RULES_PER_BATCH", 7)
    flags = np.random.default_rng(2).random((300, 7)) < 0.5
    flags[:, 0] |= flags[:, 1:4].all(axis=1)
    best = bm.association_rules(flags, min_count=1, alpha=1)["p_adjusted"].min()
    assert best < 0.5
    empty = bm.association_rules(flags, min_count=1, alpha=best * 0.99)
    assert empty.attrs["bitmine"]["stats"]["why_empty"].endswith(f"the best has {best:.6g}.")


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_a_p_value_too_small_for_a_float_is_rounded_up(extension, tmp_path):
    data = bm.Transactions([["a", "b"], []], weights=[5000, 5000])
    rules = bm.association_rules(data, min_count=1, max_len=2, alpha=0.05)
    minimum = np.finfo(float).tiny
    assert rules[["p_value", "p_adjusted"]].values.tolist() == [[minimum, 2 * minimum]] * 2
    bm.save(rules, tmp_path / f"rules.{extension}")
    assert bm.load(tmp_path / f"rules.{extension}").equals(rules)


def test_a_planted_rule_is_found_without_its_specializations():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((2000, 10)) < 0.4, columns=list("abcdefghij"))
    frame["j"] |= frame["a"] & frame["b"] & (random.random(2000) < 0.6)
    rules = bm.association_rules(frame, min_count=10, consequent="j", alpha=0.05)
    assert oracle.format_rules(rules) == {"a>j", "b>j", "ab>j"}


def test_titanic_with_survival_shuffled(public_data):
    columns = ["Survived", "Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]
    frame = pd.read_csv(public_data / "real/titanic.csv")[columns]

    def mine_rules(survived):
        data = bm.Transactions.from_categorical(frame.assign(Survived=survived), bins=4)
        outcomes = ["Survived=0", "Survived=1"]
        return bm.association_rules(data, 0.01, consequent=outcomes, alpha=0.05)

    assert {"Sex=female"} in mine_rules(frame["Survived"])["antecedents"].head(2).tolist()
    random = np.random.default_rng(0)
    shuffles = (random.permutation(frame["Survived"]) for _ in range(60))
    assert np.mean([len(mine_rules(survived)) > 0 for survived in shuffles]) <= 0.05

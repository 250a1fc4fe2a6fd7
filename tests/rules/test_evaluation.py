"""Rules on other transactions: evaluation, selection and recommendations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from bitmine import compat
from bitmine.rules import evaluation, recommendation
from tests.rules import oracle
from tests.rules.strategies import BASKETS, databases

basket_lists = st.lists(st.sets(st.sampled_from("abcdefz")), min_size=1, max_size=10).map(
    lambda baskets: [*baskets, set("abcdefg")]
)


@st.composite
def rule_frames(draw):
    """Rules in a random order, as ours or as another tool's plain sets."""
    kind = draw(st.sampled_from(["productive", "all"]))
    rules = bm.association_rules(draw(databases())[0], min_count=1, kind=kind, max_len=4)
    rules = rules.sample(min(len(rules), 80), random_state=draw(st.integers(0, 9)))
    sides = {name: list(map(set, rules[name])) for name in ("antecedents", "consequents")}
    return rules.assign(**sides) if len(rules) and draw(st.booleans()) else rules


def add_weights(baskets, is_weighted):
    weights = [(3 * row + 1) % 4 if is_weighted else 1 for row in range(len(baskets))][::-1]
    return bm.Transactions(baskets, weights=weights), weights


@given(rule_frames(), basket_lists, st.booleans())
def test_evaluate_rules_counts_the_other_rows(rules, baskets, is_weighted):
    data, weights = add_weights(baskets, is_weighted)
    counts = oracle.count_itemsets(baskets, 1, weights)
    actual = bm.evaluate_rules(rules, data)
    assert actual.index.equals(rules.index)
    sides = [(frozenset(r.antecedent), frozenset(r.consequent)) for r in oracle.list_rules(rules)]
    assert oracle.list_rules(actual) == [
        (
            antecedent,
            consequent,
            *(counts.get(x, 0) for x in (antecedent | consequent, antecedent, consequent)),
        )
        for antecedent, consequent in sides
    ]
    assert actual["confidence"].isna().equals(actual["antecedent_count"] == 0)


def test_evaluating_on_the_same_rows_changes_nothing():
    rules = bm.association_rules(BASKETS, min_count=1, kind="all", measures=["phi", "fisher_p"])
    pd.testing.assert_frame_equal(bm.evaluate_rules(rules, BASKETS, ["phi", "fisher_p"]), rules)


def test_known_evaluation():
    rule = bm.association_rules(BASKETS, min_count=2, antecedent="a", consequent="b")
    actual = bm.evaluate_rules(rule, [["a", "b"], ["a"], ["c"]])
    assert actual[["antecedent_count", "count"]].values.tolist() == [[2, 1]]


@pytest.mark.parametrize("function", [bm.evaluate_rules, bm.select_rules, bm.recommend])
def test_mismatched_bins_suggest_encode(function):
    first = pd.DataFrame({"age": range(100), "kind": ["young"] * 50 + ["old"] * 50})
    data, later = bm.Transactions.from_categorical(first, bins=2), first.iloc[30:]
    rules = bm.association_rules(data, 0.1)
    with pytest.raises(ValueError, match="encode"):
        function(rules, bm.Transactions.from_categorical(later, bins=2))
    assert len(function(rules, data.encode(later.assign(kind=[None, "old"] * 35))))


@pytest.mark.parametrize("function", [bm.evaluate_rules, bm.select_rules, bm.recommend])
def test_no_rules_no_rows_and_no_table(function):
    rules = bm.association_rules(BASKETS, min_count=2)
    assert function(rules.iloc[:0], BASKETS).dtypes.equals(function(rules, BASKETS).dtypes)
    assert len(function(rules, [])) == (len(rules) if function is bm.evaluate_rules else 0)
    with pytest.raises(ValueError, match="antecedents"):
        function(bm.closed_itemsets(BASKETS, min_count=2), BASKETS)
    with pytest.raises(TypeError, match="DataFrame"):
        function(BASKETS, rules)


@given(
    rule_frames(),
    basket_lists,
    st.booleans(),
    st.sampled_from([None, 2]),
    st.sampled_from([1, 2, 5, 90]),
)
def test_select_rules_is_greedy(rules, baskets, is_weighted, k, pool_size):
    data, weights = add_weights(baskets, is_weighted)
    unions = [rule.antecedent | rule.consequent for rule in oracle.list_rules(rules)]
    rows, expected = list(zip(baskets, weights, strict=True)), []
    while any(gains := [sum(w for row, w in rows if row >= union) for union in unions]):
        best = gains.index(max(gains))
        expected.append((rules.index[best], gains[best]))
        rows = [(row, w) for row, w in rows if not row >= unions[best]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "_MAX_POOL_SIZE", pool_size)
        actual = bm.select_rules(rules, data, k)
    assert list(actual["newly_covered"].items()) == expected[:k]


@given(rule_frames(), basket_lists, st.integers(1, 8), st.sampled_from(["confidence", "leverage"]))
def test_recommend_takes_each_items_best_rule(rules, baskets, k, by):
    scored = list(zip(oracle.list_rules(rules), rules[by], strict=True))
    total = rules.attrs["bitmine"]["n_transactions"]
    item_counts = {}
    for rule, _ in scored:
        for item in rule.consequent:
            item_counts[item] = max(item_counts.get(item, 0), rule.consequent_count)
    for item, count in sorted(item_counts.items(), key=lambda pair: (-pair[1], pair[0])):
        rule = oracle.Rule(frozenset(), frozenset(item), count, total, count)
        scored.append((rule, count / total if by == "confidence" else 0))
    expected = {}
    for name, basket in enumerate(baskets, 100):
        for rule, score in sorted(scored, key=lambda pair: -pair[1]):
            for item in sorted(rule.consequent - basket) if rule.antecedent <= basket else ():
                expected.setdefault(name, {}).setdefault(item, (score, rule.antecedent))
    actual = bm.recommend(rules, pd.Series(baskets, range(100, 100 + len(baskets))), k, by)
    assert list(actual.columns) == ["basket", "item", "score", "antecedents"]
    assert list(actual.itertuples(index=False)) == [
        (name, item, *best)
        for name, items in expected.items()
        for item, best in [*items.items()][:k]
    ]


def test_recommend_keeps_labels_and_skips_undefined_scores():
    lines = pd.DataFrame({"who": ["al", "al", "bo"], "day": [1, 1, 2], "item": [7, (1, 2), 7]})
    data = bm.Transactions.from_long(lines, ["who", "day"], "item")
    rules = bm.association_rules(data, min_count=1, kind="all")
    assert bm.recommend(rules, data).values.tolist() == [[("bo", 2), (1, 2), 0.5, {7}]]
    assert bm.recommend(rules.assign(confidence=np.nan), data, include_popular=False).empty
    with pytest.raises(ValueError, match="measures='phi'"):
        bm.recommend(rules, data, by="phi")
    with pytest.raises(ValueError, match="Did you mean 'lift'"):
        bm.recommend(rules, data, by="lifts")


def test_batched_recommendations_equal_individual_ones(monkeypatch):
    flags = np.random.default_rng(0).random((4200, 9)) < np.linspace(0.005, 0.6, 9)
    rules = bm.association_rules(flags, min_count=1, kind="all", max_len=4, min_lift=1.05)
    batch_result = bm.recommend(rules, flags, k=3)
    assert batch_result["basket"].iloc[-1] > 4096
    monkeypatch.setattr(recommendation, "MAX_BATCH_SIZE", 1)
    pd.testing.assert_frame_equal(bm.recommend(rules, flags, k=3), batch_result)


@pytest.mark.parametrize("basket", [["a", "b"], {"a"}, (1, 2)])
def test_a_bare_basket_is_refused(basket):
    with pytest.raises(TypeError, match=r"pass \[basket\]"):
        bm.recommend(bm.association_rules(BASKETS, min_count=2), basket)


def test_counting_over_many_tasks(monkeypatch):
    rules = bm.association_rules(BASKETS, min_count=1, kind="all")
    monkeypatch.setattr("bitmine.primitives.ranges.CHUNK_COST", 200)
    pd.testing.assert_frame_equal(bm.evaluate_rules(rules, BASKETS), rules)
    data, antecedents = bm.Transactions(BASKETS), rules["antecedents"]
    assert data.count_many(antecedents).tolist() == rules["antecedent_count"].tolist()
    assert data.cover(antecedents).sum().tolist() == rules["antecedent_count"].tolist()


def test_a_few_rules_cover_the_poisonous_mushrooms(public_data):
    data = bm.read_transactions(public_data / "real/mushrooms.csv", "categorical")
    rules = bm.association_rules(data, min_count=8, max_len=3, consequent="type=p")
    foul = rules[rules["antecedents"] == {"odor=f"}]
    assert foul[["count", "antecedent_count"]].values.tolist() == [[2160, 2160]]
    exact = bm.association_rules(
        data, min_count=8, max_len=4, consequent="type=p", min_confidence=1
    )
    selected = bm.select_rules(exact, data)
    assert selected["covered"].iloc[-1] == 3916
    assert len(selected) <= 8


@pytest.mark.parametrize(
    "function", [bm.evaluate_rules, bm.select_rules, bm.recommend, bm.evaluate_recommendations]
)
def test_data_with_no_common_item_is_refused(function):
    rules = bm.association_rules([[1, 2], [3]], min_count=1)
    with pytest.raises(ValueError, match=r"no item in common.*'1'"):
        function(rules, [["1", "2"]])


def test_a_basket_of_new_items_gets_the_popular_items():
    rules = bm.association_rules(BASKETS, min_count=2)
    expected = [["a", 0.8], ["b", 0.6], ["c", 0.4]]
    onehot = bm.Transactions(BASKETS).cover([{item} for item in "abcd"]).set_axis([*"abcd"], axis=1)
    mlxtend_rules = compat.association_rules(compat.apriori(onehot, 0.4, True), min_threshold=0)
    for frame in rules, mlxtend_rules, rules[["antecedents", "consequents", "confidence", "lift"]]:
        actual = bm.recommend(frame, [["new"]])
        assert actual[["item", "score"]].round(9).values.tolist() == expected
    assert bm.recommend(rules, [["new"]], include_popular=False).empty
    assert bm.recommend(rules.assign(profit=1), [["new"]], by="profit").empty


def test_popular_items_come_only_from_the_remaining_rows():
    baskets = [["tea", "jam"]] * 2 + [["secret", "hidden"], ["secret"], ["secret"]]
    stored = pickle.dumps(bm.association_rules(baskets, min_count=1).head(1))
    assert b"secret" not in stored
    actual = bm.recommend(pickle.loads(stored), [["egg"]])
    assert actual[["item", "score"]].values.tolist() == [["tea", 0.4]]


def test_recommend_matches_labels_with_surrounding_whitespace():
    rules = pd.DataFrame({"antecedents": [{" a"}], "consequents": [{"b "}], "confidence": [1.0]})
    assert bm.recommend(rules, [["a"], ["a", "b"]]).values.tolist() == [[0, "b", 1.0, {"a"}]]


@given(rule_frames())
def test_deduplicate_rules_keeps_the_most_confident_rule_of_each_itemset(rules):
    best = {}
    for label, rule in zip(rules.index, oracle.list_rules(rules), strict=True):
        union = frozenset(rule.antecedent | rule.consequent)
        if union not in best or rule.confidence > best[union][0]:
            best[union] = rule.confidence, label
    expected = rules[rules.index.isin([label for _, label in best.values()])]
    pd.testing.assert_frame_equal(bm.deduplicate_rules(rules), expected)


@given(rule_frames(), basket_lists, st.booleans(), st.integers(1, 4), st.integers(0, 9))
def test_evaluate_recommendations_equals_leave_one_out(rules, baskets, is_weighted, k, seed):
    data, weights = add_weights(baskets, is_weighted)
    rows = [(sorted(row), w) for row, w in zip(baskets, weights, strict=True) if w]
    tested = [(row, weight) for row, weight in rows if len(row) > 1]
    indices = np.random.default_rng(seed).integers([len(row) for row, _ in tested])
    hidden = [row.pop(index) for (row, _), index in zip(tested, indices, strict=True)]
    counts = {item: sum(w for row, w in rows if item in row) for item in data.items}
    best_sellers = sorted((item for item in counts if counts[item]), key=lambda x: -counts[x])
    by_rules = bm.recommend(rules, [row for row, _ in tested], k)
    lists_by_method = {
        "rules": [by_rules["item"][by_rules["basket"] == i].tolist() for i in range(len(tested))],
        "best sellers": [[x for x in best_sellers if x not in row][:k] for row, _ in tested],
    }
    actual = bm.evaluate_recommendations(rules, data, k, seed).set_index("method")
    tested_weights = [weight for _, weight in tested]
    for method, lists in lists_by_method.items():
        pairs = zip(lists, hidden, strict=True)
        scores = np.array([1 / (items.index(x) + 1) if x in items else 0 for items, x in pairs])
        means = np.average([scores > 0, scores], 1, tested_weights)
        coverage = len(set().union(*lists) & set(data.items)) / len(data.items)
        assert actual.loc[method].tolist() == pytest.approx([*means, coverage, sum(tested_weights)])


def test_evaluate_recommendations_needs_a_basket_of_two_items():
    with pytest.raises(ValueError, match="two or more items"):
        bm.evaluate_recommendations(bm.association_rules(BASKETS, min_count=2), [["a"], ["b"]])


def test_default_rules_match_the_best_sellers_on_the_bakery_data(public_data):
    path = public_data / "real/BreadBasket_DMS.csv"
    data = bm.read_transactions(
        path, "long", transaction="Transaction", item="Item", na_values=["NONE"]
    )
    is_training = np.arange(len(data.index)) < 0.7 * len(data.index)
    rules = bm.association_rules(data.select_rows(is_training), min_count=10)
    metrics = bm.evaluate_recommendations(rules, data.select_rows(~is_training), k=3)
    assert metrics["hit_rate"][0] > metrics["hit_rate"][1] - 0.01


@pytest.mark.parametrize(
    "function", [bm.evaluate_rules, bm.select_rules, bm.recommend, bm.evaluate_recommendations]
)
def test_max_memory_is_enforced(function):
    flags = np.random.default_rng(0).random((200, 12)) < 0.5
    rules = bm.association_rules(flags, min_count=5, kind="all")
    with pytest.raises(bm.ResultTooLarge, match="max_memory"):
        function(rules, flags, max_memory=1 << 20)

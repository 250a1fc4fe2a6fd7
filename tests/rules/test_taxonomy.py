"""`Transactions.add_taxonomy`, and mining with it, against brute force."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bitmine as bm
from bitmine.plot.threshold_curves import sweep_thresholds
from bitmine.runtime import ExecutionContext
from tests import oracle
from tests.rules import oracle as rule_oracle

PARENTS = {"tea": "drinks", "coffee": "drinks", "drinks": "food", "jam": "food", "oil": "fats"}
basket_lists = st.lists(st.sets(st.sampled_from("abcd")), max_size=8).map(
    lambda baskets: [*baskets, set("abcd")]
)
# A parent is later in the alphabet, so there is no cycle. "d" is both an item and a category.
taxonomies = st.fixed_dictionaries(
    {"a": st.sampled_from("dxy")},
    optional={"b": st.sampled_from("dxy"), "d": st.sampled_from("xy"), "x": st.just("y")},
)


def list_ancestors(item, parents):
    return [parents[item], *list_ancestors(parents[item], parents)] if item in parents else []


def find_ancestors(items, parents):
    return {ancestor for item in items for ancestor in list_ancestors(item, parents)}


def extend_baskets(baskets, parents):
    return [sorted(basket | find_ancestors(basket, parents)) for basket in baskets]


@pytest.mark.parametrize("family", ["closed", "maximal", "frequent", "generators"])
@settings(max_examples=40)
@given(basket_lists, taxonomies, st.integers(1, 2), st.integers(1, 4), st.sampled_from(["", *"ad"]))
def test_itemsets_equal_brute_force(family, baskets, parents, min_len, max_len, include):
    max_len, expected = max(min_len, max_len), {}
    for itemset, count in oracle.mine_itemsets(family, extend_baskets(baskets, parents), 2):
        reduced = itemset - find_ancestors(itemset, parents)
        is_member = family in ("closed", "maximal") or reduced == itemset
        if is_member and min_len <= len(reduced) <= max_len and reduced >= set(include):
            expected[reduced] = count
    data = bm.Transactions(baskets).add_taxonomy(parents)
    query = {"min_count": 2, "min_len": min_len, "max_len": max_len, "include": list(include)}
    mine = getattr(bm, family if family == "generators" else f"{family}_itemsets")
    actual = mine(data, **query)
    assert len(actual) == len(expected)
    assert dict(zip(actual["itemsets"], actual["count"], strict=True)) == expected
    assert mine(data, top_k=3, **query).equals(actual.head(3))
    assert bm.count_itemsets(data, kind=family, **query)["n_itemsets"].sum() == len(expected)
    assert not any(
        closure & find_ancestors(closure, parents) for closure in actual.get("closure", [])
    )


@pytest.mark.parametrize(
    "query",
    [{}, {"kind": "all"}, {"kind": "non-redundant", "consequent": list("bd")}],
)
@settings(max_examples=30)
@given(basket_lists, taxonomies)
def test_rules_equal_brute_force(query, baskets, parents):
    expected = {
        rule
        for rule in rule_oracle.mine_rules(extend_baskets(baskets, parents), 1, **query)
        if not (union := rule.antecedent | rule.consequent) & find_ancestors(union, parents)
    }
    data = bm.Transactions(baskets).add_taxonomy(parents)
    actual = bm.association_rules(data, min_count=1, **query)
    assert set(rule_oracle.list_rules(actual)) == expected
    assert bm.association_rules(data, top_k=4, **query).equals(actual.head(4))


def test_an_ancestor_sums_the_values_of_its_descendants():
    lines = pd.DataFrame({"order": [1, 1, 1, 2], "item": ["tea", "coffee", "jam", "jam"]})
    lines = lines.assign(price=[1, 2, 4, 8], weight=[3, 3, 3, 1])
    data = bm.Transactions.from_long(lines, "order", "item", value="price", weights="weight")
    data = data.add_taxonomy(pd.Series(PARENTS))
    (offsets, items), values = data.entry_values
    first_row = dict(zip(data.items[items[: offsets[1]]], values, strict=False))
    assert first_row == {"tea": 1, "coffee": 2, "jam": 4, "drinks": 3, "food": 7}
    assert (data.count("food"), data.count("drinks"), data.index.tolist()) == (4, 3, [1, 2])


def test_derived_transactions_keep_the_taxonomy():
    data = bm.Transactions([["tea", "egg"], ["jam"]]).add_taxonomy(PARENTS)
    for derived in (
        data.select_rows([True, False]),
        data.encode([["tea", "egg"]]),
        data.encode(data),
        bm.Transactions.concat([data, data]),
        pickle.loads(pickle.dumps(data)),
    ):
        pairs = bm.frequent_itemsets(derived, min_count=1, min_len=2)["itemsets"]
        assert set(pairs) == {frozenset(["egg", item]) for item in ("tea", "drinks", "food")}
    later = data.encode([["coffee", "oil"], ["egg"]])
    assert later.count({"food", "fats"}) == 1
    assert later.items[later.parent_ids[later.items.get_loc("oil")]] == "fats"


def test_one_hot_rows_are_encoded_by_position():
    frame = pd.DataFrame({"tea": [True, False], "jam": [False, True]})
    data = bm.Transactions(frame).add_taxonomy(PARENTS)
    counts = data.encode(np.array([[False, True]])).item_counts().to_dict()
    assert counts == {"tea": 0, "jam": 1, "drinks": 0, "food": 1}


@pytest.mark.parametrize(
    ("parents", "error", "message"),
    [
        ({"tea": "tea"}, ValueError, "its own ancestor"),
        ({"tea": "drinks", "drinks": "tea"}, ValueError, "its own ancestor"),
        (pd.Series(["a", "b"], ["tea", "tea"]), ValueError, "two parents"),
        ({"drinks": "tea"}, ValueError, "No key of parents is an item"),
        ({"drinks": ["tea"]}, TypeError, "one label"),
        (["tea"], TypeError, "dict or Series"),
    ],
)
def test_bad_taxonomies(parents, error, message):
    with pytest.raises(error, match=message):
        bm.Transactions([["tea"]]).add_taxonomy(parents)


def test_unsupported_combinations_are_refused():
    data = bm.Transactions([["tea", "jam"], ["oil"]]).add_taxonomy(PARENTS)
    with pytest.raises(ValueError, match="already have a taxonomy"):
        data.add_taxonomy(PARENTS)
    with pytest.raises(ValueError, match="different taxonomies"):
        bm.Transactions.concat([data, [["tea"]]])
    with pytest.raises(ValueError, match="needs consequent"):
        bm.association_rules(data, min_count=1, kind="non-redundant")
    with pytest.raises(bm.IncompleteTable, match="taxonomy"):
        bm.Lattice(bm.closed_itemsets(data, min_count=1))
    empty = bm.association_rules(data, min_count=1, antecedent="oil", consequent="fats")
    assert "its own ancestor" in empty.attrs["bitmine"]["stats"]["why_empty"]


def test_the_threshold_curves_count_the_filtered_itemsets():
    data = bm.Transactions([["tea", "jam"], ["coffee"]]).add_taxonomy(PARENTS)
    curves = sweep_thresholds(data.database, 60, ExecutionContext(), data.parent_ids)
    assert (
        curves["frequent"].itemset_counts[-1] == len(bm.frequent_itemsets(data, min_count=1)) == 7
    )


def list_antichains(baskets, parents):
    """Return the itemsets without an item and its ancestor, and the rows that contain each."""
    rows = list(map(set, extend_baskets(baskets, parents)))
    items = sorted(set().union(*rows))
    itemsets = (frozenset(c) for n in range(1, 5) for c in itertools.combinations(items, n))
    return {
        itemset: np.array([itemset <= row for row in rows])
        for itemset in itemsets
        if not itemset & find_ancestors(itemset, parents)
    }


@settings(max_examples=30)
@given(basket_lists, taxonomies, st.integers(0, 99))
def test_values_equal_brute_force(baskets, parents, seed):
    lines = pd.DataFrame([(i, item) for i, row in enumerate(baskets) for item in sorted(row)])
    lines[2] = np.random.default_rng(seed).integers(-3, 10, len(lines))
    data = bm.Transactions.from_long(lines, 0, 1, value=2).add_taxonomy(parents)
    data = data.select_rows(data.index != 1)
    expected = {}
    for itemset, cover in list_antichains(baskets, parents).items():
        if cover := set(np.flatnonzero(cover)) - {1}:
            expected[itemset] = sum(
                value
                for row, item, value in lines.itertuples(index=False)
                if row in cover and itemset & {item, *list_ancestors(item, parents)}
            )
    for mine in bm.frequent_itemsets, bm.closed_itemsets:
        actual = mine(data, min_count=1, by="value")
        assert set(actual["itemsets"]) == set(mine(data, min_count=1)["itemsets"])
        assert actual["value"].tolist() == [expected[itemset] for itemset in actual["itemsets"]]
        assert mine(data, min_count=1, by="value", top_k=3).equals(actual.head(3))
    assert data.sum_values(list(expected)).tolist() == list(expected.values())
    if len(data.index):
        with pytest.raises(ValueError, match="index 1 has an item with its own ancestor"):
            data.sum_values([{"a"}, {"a", parents["a"]}])


@settings(max_examples=30)
@given(basket_lists, basket_lists, taxonomies)
def test_group_comparison_equals_brute_force(first, second, parents):
    covers, expected = list_antichains(first + second, parents), set()
    groups = np.repeat([0, 1], [len(first), len(second)])
    for group, baskets in enumerate([first, second]):
        for itemset, count in oracle.mine_itemsets("closed", extend_baskets(baskets, parents), 1):
            if len(reduced := itemset - find_ancestors(itemset, parents)) <= 2:
                expected.add((group, reduced, count, covers[reduced][groups != group].sum()))
    data = bm.Transactions(first + second).add_taxonomy(parents)
    actual = bm.compare_groups(data, groups, min_count=1, max_len=2, alpha=None)
    columns = actual[["group", "itemsets", "count", "other_count"]]
    assert set(columns.itertuples(index=False, name=None)) == expected
    top = bm.compare_groups(data, groups, min_count=1, max_len=2, alpha=None, top_k=2)
    assert list(top["itemsets"]) == list(actual.groupby("group").head(2)["itemsets"])


def test_group_comparison_excludes_the_ancestors_of_the_groups():
    frame = pd.DataFrame({"shop": ["Ayr", "Ely"], "drink": ["tea", "coffee"]})
    data = bm.Transactions.from_categorical(frame)
    data = data.add_taxonomy({item: "north" for item in data.items if str(item) == "shop=Ayr"})
    differences = bm.compare_groups(data, "shop", min_count=1, alpha=None)
    assert differences["itemsets"].map(len).tolist() == [1, 1]


@settings(max_examples=30)
@given(basket_lists, taxonomies, st.integers(0, 99))
def test_subgroups_equal_brute_force(baskets, parents, seed):
    baskets = [set(), *baskets]
    target = np.r_[0, np.random.default_rng(seed).integers(0, 3, len(baskets) - 2), 2]
    expected = {
        itemset
        for itemset, cover in list_antichains(baskets, parents).items()
        if target[cover].sum() * len(target) > target.sum() * cover.sum()
    }
    data = bm.Transactions(baskets).add_taxonomy(parents)
    actual = bm.find_subgroups(data, target, selection="top", top_k=99, max_len=4, min_count=1)
    assert set(actual["itemsets"]) == expected


def test_the_ancestors_and_descendants_of_a_target_are_no_selectors():
    data = bm.Transactions([["tea", "egg"], ["jam"], ["oil"]]).add_taxonomy(PARENTS)
    subgroups = bm.find_subgroups(data, "drinks", selection="top", min_count=1)
    assert list(subgroups["itemsets"]) == [{"egg"}]


def test_a_hidden_item_is_not_revealed_by_its_categories():
    data = bm.Transactions([["tea", "jam"]] * 20 + [["oil"]] * 5).add_taxonomy(PARENTS)

    def evaluate_pairs(*pairs):
        rules = pd.DataFrame([({left}, {right}, 1.0) for left, right in pairs])
        rules.columns = ["antecedents", "consequents", "confidence"]
        return bm.evaluate_recommendations(rules, data, k=1)

    metrics = evaluate_pairs(("jam", "drinks"), ("jam", "tea"), ("drinks", "jam"))
    assert metrics["basket_count"].tolist() == [20, 20]
    assert metrics["hit_rate"].tolist() == [1, 1]
    assert metrics["coverage"].tolist() == [2 / 3, 2 / 3]
    assert evaluate_pairs(("drinks", "tea"))["hit_rate"][0] == 0


@pytest.mark.parametrize(
    "function", [bm.evaluate_rules, bm.select_rules, bm.recommend, bm.evaluate_recommendations]
)
def test_rules_with_categories_refuse_rows_without_them(function, tmp_path):
    baskets = [["tea", "egg"], ["coffee", "egg"], ["oil"], ["tea"]]
    data = bm.Transactions(baskets).add_taxonomy(PARENTS)
    bm.save(bm.association_rules(data, min_count=2), tmp_path / "rules.parquet")
    rules = bm.deduplicate_rules(bm.load(tmp_path / "rules.parquet"))
    with pytest.raises(ValueError, match="mined with a taxonomy"):
        function(rules, baskets)
    assert function(rules, data.encode(baskets)).equals(function(rules, data))

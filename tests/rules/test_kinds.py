"""Each kind of rule, from each source, against brute force."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bitmine as bm
from bitmine.rules import sources, top_k_search
from tests.rules import oracle
from tests.rules.strategies import BASKETS, constraints, databases

KINDS = ["productive", "non-redundant", "all"]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=200)
@given(databases(), st.integers(1, 3), constraints())
def test_rules_equal_brute_force_from_every_source(kind, table, row_count, query):
    baskets, weights = table
    min_count = row_count * min(weights or [1])
    data = bm.Transactions(baskets, weights=weights)
    expected = oracle.mine_rules(baskets, min_count, weights=weights, kind=kind, **query)
    for source in (
        data,
        bm.closed_itemsets(data, min_count=1),
        bm.frequent_itemsets(data, min_count=min_count),
    ):
        actual = bm.association_rules(source, min_count=min_count, kind=kind, **query)
        assert oracle.list_rules(actual) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"kind": "all", "min_confidence": 1.0}, "b>a c>a c>b c>ab ac>b bc>a"),
        ({"kind": "all", "min_confidence": 0.75}, "b>a c>a c>b c>ab ac>b bc>a a>b"),
        ({"kind": "non-redundant", "min_confidence": 1.0}, "b>a c>ab"),
        ({"kind": "all", "consequent": "b", "min_confidence": 0.75}, "a>b c>b ac>b"),
        ({"consequent": "b", "min_confidence": 0.75}, "a>b c>b"),
        ({"kind": "non-redundant", "consequent": "b"}, "a>b c>b"),
    ],
)
def test_known_rules(query, expected):
    assert oracle.format_rules(bm.association_rules(BASKETS, min_count=2, **query)) == set(
        expected.split()
    )


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=80)
@given(databases(), constraints(), st.integers(1, 12), st.sampled_from([1, 1, 3000]), st.data())
def test_top_k_by_leverage_equals_brute_force(kind, table, query, top_k, search_cost, data):
    baskets, weights = table
    query |= {"by": "leverage", "top_k": top_k, "kind": kind}
    min_count = data.draw(st.sampled_from([None, None, 2 * min(weights or [1])]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(top_k_search, "_ITEMSETS_PER_SEARCH", search_cost)
        patch.setattr(top_k_search, "_MAX_LARGE_STEP_ITEMSETS", search_cost)
        patch.setattr(top_k_search, "_MAX_DIRECT_ITEMSETS", search_cost)
        patch.setattr(top_k_search, "_INITIAL_NODE_COUNT", data.draw(st.sampled_from([1, 1024])))
        transactions = bm.Transactions(baskets, weights=weights)
        actual = bm.association_rules(transactions, min_count=min_count, **query)
    expected = oracle.mine_rules(baskets, min_count or 1, weights=weights, **query)
    assert oracle.list_rules(actual) == expected


@pytest.mark.parametrize("seed", range(12))
def test_leverage_bounds_keep_the_top_rules_of_dense_data(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    flags = rng.random((rng.choice([64, 150, 600]), 12)) < rng.uniform(0.4, 0.95, 12)
    flags[:, 0] = flags[:, 1:5].all(axis=1) ^ (rng.random(len(flags)) < 0.05)
    data = bm.Transactions(flags, weights=rng.integers(1, 99, len(flags)) if seed % 2 else None)
    query = {"kind": KINDS[seed % 3], "consequent": [0, 1, 7], "min_confidence": seed // 6 * 0.8}
    expected = bm.association_rules(data, min_count=1, **query)
    monkeypatch.setattr(top_k_search, "_ITEMSETS_PER_SEARCH", 1)
    monkeypatch.setattr(top_k_search, "_MAX_LARGE_STEP_ITEMSETS", 1)
    for top_k in (1, 7, 60):
        assert bm.association_rules(data, top_k=top_k, **query).equals(expected.head(top_k))


@pytest.mark.parametrize("min_support", [None, 0.01])
def test_top_k_does_not_combine_items_that_exclude_no_counterexample(min_support):
    """The 30 common items have a billion frequent combinations, none of which is in a top rule."""
    rng = np.random.default_rng(0)
    flags = rng.random((2000, 34)) < np.repeat([0.5, 0.97], [4, 30])
    flags[:, :4] = flags[:, [0]] ^ (rng.random((2000, 4)) < 0.05)
    actual = bm.association_rules(flags, min_support, top_k=6, max_memory=50 << 20)
    assert actual.equals(bm.association_rules(flags, min_count=1, max_len=4).head(6))


@pytest.mark.parametrize(("direct_limit", "max_round_count"), [(500_000, 4), (1, 60)])
def test_top_k_does_not_repeat_rounds_at_the_threshold(direct_limit, max_round_count, monkeypatch):
    """Fewer than `top_k` rules exist, and large weights allow for many lower targets."""
    rng = np.random.default_rng(0)
    data = bm.Transactions(rng.random((300, 10)) < 0.9, weights=rng.integers(1, 10**9, 300))
    expected = bm.association_rules(data, 0.6)
    monkeypatch.setattr(top_k_search, "_ITEMSETS_PER_SEARCH", 1)
    monkeypatch.setattr(top_k_search, "_MAX_LARGE_STEP_ITEMSETS", 1)
    monkeypatch.setattr(top_k_search, "_MAX_DIRECT_ITEMSETS", direct_limit)
    with mock.patch.object(top_k_search, "_run_round", wraps=top_k_search._run_round) as run_round:
        assert bm.association_rules(data, 0.6, top_k=len(expected) + 1).equals(expected)
    assert run_round.call_count <= max_round_count


def test_top_k_at_a_threshold_reports_its_progress():
    flags = np.random.default_rng(0).random((300, 10)) < 0.9
    with mock.patch("bitmine.runtime.progress.ProgressBar.update") as update:
        bm.association_rules(flags, 0.6, top_k=5, progress=True)
    assert max(call.args[0] for call in update.call_args_list) == pytest.approx(1)


def test_top_k_without_a_threshold_does_not_mine_the_rare_itemsets():
    flags = np.random.default_rng(0).random((2000, 40)) < 0.5
    flags[:, :5] = flags[:, [0]] ^ (np.random.default_rng(1).random((2000, 5)) < 0.1)
    actual = bm.association_rules(flags, top_k=10, alpha=0.05, max_memory=50 << 20)
    expected = bm.association_rules(flags, 0.2).head(10)
    assert oracle.list_rules(actual) == oracle.list_rules(expected)


@pytest.mark.parametrize("kind", KINDS)
@given(databases(), constraints(), st.lists(st.sampled_from("abc"), min_size=7, max_size=7))
def test_duplicate_item_reductions_equal_brute_force(kind, table, query, originals):
    copies = dict(zip("abcdefg", originals, strict=True))
    baskets = [[item for item in copies if copies[item] in basket] for basket in [*table[0], "abc"]]
    query |= {"kind": kind, "top_k": query.get("top_k", 3) % 4 or None}
    expected = oracle.mine_rules(baskets, 1, **query)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_MIN_DUPLICATE_COUNT", 3)
        for source in baskets, bm.closed_itemsets(baskets, min_count=1):
            assert oracle.list_rules(bm.association_rules(source, min_count=1, **query)) == expected

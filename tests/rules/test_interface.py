"""Arguments, sources, limits and sizes."""

import json
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bitmine as bm
from bitmine.rules import collector
from tests.rules import oracle
from tests.rules.strategies import BASKETS

COLUMNS = {
    **dict.fromkeys(["antecedents", "consequents"], "itemset"),
    **dict.fromkeys(["support", "confidence", "lift", "leverage"], "float64"),
    **dict.fromkeys(["count", "antecedent_count", "consequent_count"], "int64"),
}
KINDS = ["productive", "non-redundant", "all"]


@pytest.fixture(scope="module")
def dense():
    """Enough for many tasks and chunks, with items that imply others."""
    flags = np.random.default_rng(1).random((60, 13)) < 0.7
    flags[:, 0] |= flags[:, 1]
    return bm.Transactions(flags)


@pytest.mark.parametrize("source", [BASKETS, [], [[]], [["a"]] * 3, bm.closed_itemsets])
@pytest.mark.parametrize("support", [0.4, 0.9])
def test_columns_and_attrs_are_the_same_with_or_without_rules(source, support):
    rules = bm.association_rules(source(BASKETS, support) if callable(source) else source, support)
    assert list(rules.dtypes.astype(str).items()) == list(COLUMNS.items())
    assert json.loads(json.dumps(rules.attrs))["bitmine"]["family"] == "rules"


def test_a_closed_table_alone_gives_the_rules():
    closed = bm.closed_itemsets(BASKETS, min_count=2).iloc[::-1]
    assert len(bm.association_rules(closed, kind="all")) == 12
    rule = bm.association_rules(closed, antecedent="b", consequent="a")
    assert rule[["confidence", "lift"]].values.tolist() == [[1, 1.25]]


def test_an_incomplete_table_is_refused():
    closed = bm.closed_itemsets(BASKETS, min_count=2)
    short, plain = (
        bm.closed_itemsets(BASKETS, min_count=2, max_len=2),
        pd.DataFrame(closed.to_dict()),
    )
    for table in bm.maximal_itemsets(BASKETS, min_count=2), closed.iloc[1:], short, plain:
        with pytest.raises(bm.IncompleteTable):
            bm.association_rules(table)
    with pytest.raises(bm.IncompleteTable, match="mined at 2"):
        bm.association_rules(closed, min_count=1)


def test_a_one_hot_column_may_be_called_itemsets():
    frame = pd.DataFrame({"itemsets": [True, False], "rules": [True, False]})
    assert len(bm.association_rules(frame, 0.5)) == 2


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ({"min_count": None}, ValueError, "min_support or min_count"),
        ({"min_support": 10}, ValueError, "min_count"),
        ({"min_confidence": 60}, ValueError, "from 0 to 1"),
        ({"min_confidence": float("nan")}, ValueError, "min_confidence"),
        ({"min_confidence": "high"}, TypeError, "min_confidence"),
        ({"min_lift": -1}, ValueError, "min_lift"),
        ({"min_count": None, "top_k": 5, "max_lift": 0.9}, ValueError, "find_negative_pairs"),
        ({"min_lift": 2, "max_lift": 1}, ValueError, "above max_lift"),
        ({"min_count": None, "top_k": 3, "by": "lift"}, ValueError, "min_support or min_count"),
        ({"exclude": ("a", "typo")}, ValueError, "exclude.*'typo'"),
        ({"antecedent": "a,b"}, ValueError, "antecedent.*'a,b'"),
        ({"alpha": 5}, ValueError, "alpha"),
        ({"kind": "nonredundant"}, ValueError, "Did you mean 'non-redundant'"),
        ({"measures": ["convictoin"]}, ValueError, "Did you mean 'conviction'"),
        ({"measures": None}, TypeError, "measures takes names"),
        ({"by": "p_value"}, ValueError, "needs alpha"),
        ({"by": ["lift"]}, TypeError, "by"),
        ({"max_len": 1}, ValueError, "max_len"),
        ({"top_k": 0}, ValueError, "top_k"),
        ({"consequent": "B"}, ValueError, "Did you mean 'b'"),
        (
            {"antecedent": ["a", "b"], "exclude": "b"},
            ValueError,
            "'b' is in both antecedent and exclude",
        ),
    ],
)
def test_bad_arguments(query, error, message):
    with pytest.raises(error, match=message):
        bm.association_rules(BASKETS, **{"min_count": 2, **query})


@pytest.mark.parametrize(
    ("baskets", "query", "reason"),
    [
        (BASKETS, {"min_support": 0.9}, "in 5 or more transactions. Lower min_support"),
        (BASKETS, {"consequent": "d"}, "in 2 or more transactions. Lower min_support"),
        (
            BASKETS,
            {"consequent": "c", "min_confidence": 0.7},
            "min_confidence=0.7; the best has 0.66666",
        ),
        (BASKETS, {"min_lift": 2}, "min_lift=2.0; the best has 1.66667"),
        (BASKETS * 2, {"min_lift": 1.1, "alpha": 0.05}, "alpha=0.05; the best has 1"),
        (BASKETS, {"max_lift": 1}, "max_lift=1.0; the best has 1.25. Productive"),
        ([["a", "b"]] * 2, {}, "is productive"),
    ],
)
def test_an_empty_result_names_its_threshold(baskets, query, reason, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rules = bm.association_rules(baskets, min_count=2, **query)
    assert rules.empty
    assert reason in rules.attrs["bitmine"]["stats"]["why_empty"]
    assert reason in capsys.readouterr().err


def test_confidences_that_round_to_one_float_are_compared_exactly():
    n = 2**51
    data = bm.Transactions([["a", "b"], ["a"], ["b"], []], weights=[n, 1, n - 1, 1])
    assert n / (n + 1) == (2 * n - 1) / (2 * n + 1)
    assert oracle.format_rules(bm.association_rules(data, min_count=1)) == {"a>b", "b>a"}


@pytest.mark.parametrize("mine", [lambda data, min_count: data, bm.closed_itemsets])
def test_one_long_basket_does_not_list_its_subsets(mine):
    source = mine([range(40), [99]], min_count=1)

    def count_rules(**query):
        return len(bm.association_rules(source, min_count=1, **query))

    assert count_rules() == count_rules(max_len=20) == 40 * 39
    assert count_rules(kind="non-redundant") == 40
    assert count_rules(kind="non-redundant", max_len=39) == 40 * 39
    assert count_rules(kind="non-redundant", consequent=0) == 39
    assert count_rules(kind="all", max_len=2) == 40 * 39
    assert count_rules(kind="all", antecedent=[0, 1], consequent=list(range(40))) == 3 * 38 + 2
    assert count_rules(kind="all", consequent=99) == 0
    with pytest.raises(bm.ResultTooLarge, match=r'or kind="productive"\.$'):
        count_rules(kind="all", max_memory=20_000_000)


@pytest.mark.parametrize("kind", KINDS)
def test_constraints_prune_a_search_that_could_not_finish(kind):
    nearly_all = [[item for item in range(40) if item != row] for row in range(40)]
    baskets = [*nearly_all, [0, 1, "rare"], [50]]
    query = {"min_count": 1, "kind": kind, "max_memory": 50_000_000}
    actual = bm.association_rules(baskets, consequent="rare", **query)
    assert {0} in actual["antecedents"].tolist()
    assert len(bm.association_rules(baskets, antecedent="rare", **query))
    assert len(
        bm.association_rules(baskets, antecedent=[*range(8)], consequent=[*range(40)], **query)
    )
    assert len(bm.association_rules(baskets, max_len=3, **query))


def test_many_items():
    pairs = [[2 * i, 2 * i + 1] for i in range(35_000)]
    rules = bm.association_rules(pairs, min_count=1)
    assert len(rules) == 70_000
    assert oracle.list_rules(rules.tail(1)) == [({69_999}, {69_998}, 1, 1, 1)]


@pytest.mark.parametrize("kind", KINDS)
def test_threads_sources_and_top_k_agree_on_many_rules(dense, kind, monkeypatch):
    query = {"min_count": 3, "kind": kind, "by": "confidence", "min_confidence": 0.4}
    expected = bm.association_rules(dense, n_jobs=1, **query)
    assert len(expected) > 1500
    for source in dense, bm.closed_itemsets(dense, 0.01), bm.frequent_itemsets(dense, 0.01):
        assert bm.association_rules(source, n_jobs=3, **query).equals(expected)
    by = ["confidence", "count", "antecedents", "consequents"]
    assert expected.sort_values(by, ascending=[False, False, True, True]).equals(expected)
    monkeypatch.setattr(collector, "_MIN_SURPLUS", 100)
    assert bm.association_rules(dense, top_k=700, n_jobs=3, **query).equals(expected.head(700))


def test_limits_count_only_the_rules_that_are_kept(dense):
    query = {"min_count": 1, "kind": "all", "n_jobs": 2}
    with pytest.raises(bm.ResultTooLarge, match=r"max_results=1,000 rules.*top_k"):
        bm.association_rules(dense, max_results=1000, **query)
    with pytest.raises(bm.ResultTooLarge, match="max_memory"):
        bm.association_rules(dense, max_memory=15_000_000, **query)
    best = bm.association_rules(dense, top_k=9, max_results=9, max_memory=15_000_000, **query)
    assert len(best) == 9


def test_ctrl_c_stops_every_thread_and_the_next_call_works(dense, monkeypatch):
    thread_count, add = threading.active_count(), collector.RuleCollector.add_batch
    calls = []

    def interrupt_third_call(self, batch):
        calls.append(None)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        add(self, batch)

    monkeypatch.setattr(collector.RuleCollector, "add_batch", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        bm.association_rules(dense, min_count=1, kind="all", n_jobs=2)
    assert threading.active_count() == thread_count
    assert len(bm.association_rules(BASKETS, min_count=2, kind="all")) == 12


def test_progress_shows_a_bar(capsys):
    bm.association_rules(BASKETS, min_count=2, progress=True)
    assert "bitmine" in capsys.readouterr().err


@pytest.mark.parametrize("parameter", ["antecedent", "consequent", "exclude"])
@pytest.mark.parametrize("convert", [tuple, iter, frozenset, pd.Series, dict.fromkeys, np.array])
def test_any_iterable_is_several_items(parameter, convert):
    actual = bm.association_rules(BASKETS, min_count=1, **{parameter: convert(["a", "d"])})
    expected = oracle.mine_rules(BASKETS, 1, **{parameter: ["a", "d"]})
    assert oracle.list_rules(actual) == expected != oracle.mine_rules(BASKETS, 1)


@pytest.mark.parametrize("parameter", ["antecedent", "consequent", "exclude"])
def test_a_column_name_is_all_its_items(parameter):
    frame = pd.DataFrame({"sex": list("mmmfff"), "age": range(6), "deck": list("aabbbb")})
    data = bm.Transactions.from_categorical(frame, bins={"age": [2]})
    for source in data, bm.closed_itemsets(data, min_count=1):
        for name, items in ("sex", ["sex=f", "sex=m"]), ("age", ["age<=2", "age>2"]):
            actual = bm.association_rules(source, min_count=1, **{parameter: name})
            assert len(actual)
            assert actual.equals(bm.association_rules(source, min_count=1, **{parameter: items}))


@pytest.mark.parametrize("parameter", ["antecedent", "consequent", "exclude"])
@pytest.mark.parametrize("items", [["b"], []])
def test_an_unknown_name_may_be_an_absent_item(parameter, items):
    query = {parameter: [*items, "new"], "unknown": "absent"}
    actual = bm.association_rules(BASKETS, min_count=1, **query)
    assert oracle.list_rules(actual) == oracle.mine_rules(BASKETS, 1, **{parameter: items})


@pytest.mark.parametrize(
    "query", [{}, {"max_len": 2}, {"max_len": 3}, {"kind": "all", "max_len": 2}, {"table": True}]
)
def test_one_consequent_of_a_long_basket_needs_linear_memory(query):
    source = bm.Transactions([range(20_000), [0, 1], [1, 2]])
    if query.pop("table", False):
        source = bm.closed_itemsets(source, min_count=1)
    rules = bm.association_rules(source, min_count=1, consequent=0, max_memory=40 << 20, **query)
    assert len(rules) == (19_999 if "kind" in query else 19_997)


def test_several_consequent_groups_of_a_long_basket_need_linear_memory():
    query = {"antecedent": range(4, 20_000), "consequent": range(4), "max_memory": 40 << 20}
    rules = bm.association_rules([range(20_000), [0, 1], [1, 2]], min_count=1, **query)
    assert len(rules) == 3 * 19_996


def test_default_rules_of_a_very_long_basket():
    assert bm.association_rules([range(100_000)], min_count=1).empty
    data = bm.Transactions([range(100_000), [0, 1], [1, 2]])
    with pytest.raises(bm.ResultTooLarge, match=r"max_results=50,000,000 rules.*top_k"):
        bm.association_rules(data, min_count=1)
    for threshold in {"min_count": 1}, {}:
        rules = bm.association_rules(data, top_k=3, max_memory=60 << 20, **threshold)
        assert oracle.list_rules(rules.head(1)) == [({3}, {4}, 1, 1, 1)]


def test_the_expansion_of_nested_long_baskets_stays_within_the_budget():
    baskets = bm.Transactions([range(3000), range(0, 3000, 2), [0, 1], [1, 2]])
    query = {"min_count": 1, "consequent": 0, "max_memory": 8 << 20}
    bm.association_rules(baskets, **query)  # Loads the kernels.
    tracemalloc.start()
    try:
        rules = bm.association_rules(baskets, **query)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(rules) == 2997
    assert peak_bytes < 8 << 20

"""`bitmine.compat` compared with the installed mlxtend."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bitmine as bm
from bitmine import compat

mlxtend = pytest.importorskip("mlxtend.frequent_patterns")
preprocessing = pytest.importorskip("mlxtend.preprocessing")
pytestmark = [pytest.mark.filterwarnings("ignore:::mlxtend")]

MINERS = ["apriori", "fpgrowth", "fpmax", "hmine"]
METRICS = inspect.signature(mlxtend.association_rules).parameters["return_metrics"].default
BASKETS = [list(basket) for basket in ["abc", "abc", "ab", "ad", "d"]]
ONEHOT = pd.DataFrame([{item: item in basket for item in "abcd"} for basket in BASKETS])
seeds = st.integers(0, 10_000)


def generate_frame(seed, has_missing_values=False):
    random = np.random.default_rng(seed)
    flags = random.random((23, 5)) < random.choice([0.4, 0.7, 0.9, 1], 5)
    frame = pd.DataFrame(flags, columns=list("edcba"))
    return (
        frame.astype(float).mask(random.random(frame.shape) < 0.15) if has_missing_values else frame
    )


def assert_same(actual, reference, keys):
    assert list(actual.columns) == list(reference.columns)
    assert len(actual) == len(reference)
    if len(actual):
        assert {type(value) for key in keys for value in actual[key]} == {frozenset}
        actual, reference = (
            frame.loc[sorted(frame.index, key=lambda i: [sorted(frame[k][i]) for k in keys])]
            for frame in (actual, reference)
        )
        pd.testing.assert_frame_equal(
            actual.reset_index(drop=True), reference.reset_index(drop=True)
        )


def assert_same_rules(frequent, **arguments):
    actual, reference = (x.association_rules(frequent, **arguments) for x in (compat, mlxtend))
    assert_same(actual, reference, ["antecedents", "consequents"])
    assert actual.dtypes.equals(reference.dtypes)


@pytest.mark.parametrize("name", [*MINERS, "association_rules"])
def test_signatures(name):
    pytest.importorskip("mlxtend", minversion="0.25")
    actual, reference = (inspect.signature(getattr(x, name)).parameters for x in (compat, mlxtend))
    assert [(p.name, p.kind, p.default) for p in actual.values()] == [
        (p.name, p.kind, p.default) for p in reference.values()
    ]


@pytest.mark.parametrize("name", MINERS)
@settings(max_examples=20)
@given(seeds, st.sampled_from([0.1, 0.35]), st.booleans(), st.sampled_from([None, 1, 2]))
def test_miners(name, seed, support, use_colnames, max_len):
    query = {"min_support": support, "use_colnames": use_colnames, "max_len": max_len}
    actual, reference = (getattr(x, name)(generate_frame(seed), **query) for x in (compat, mlxtend))
    assert_same(actual, reference.astype({"support": float}), ["itemsets"])
    if name == "apriori":
        assert actual.equals(reference)


@pytest.mark.parametrize("dtype", [int, float, object, "boolean", pd.SparseDtype(bool)])
def test_other_dtypes(dtype):
    assert compat.apriori(ONEHOT.astype(dtype), 0.4).equals(mlxtend.apriori(ONEHOT, 0.4))


@pytest.mark.parametrize("columns", [[7, 3, 1, 0], ["a", "a", "b", "c"], [(1, 2), 1, "x", 2.5]])
def test_other_names(columns):
    frame = ONEHOT.set_axis(columns, axis=1)
    assert compat.apriori(frame, 0.4, True).equals(mlxtend.apriori(frame, 0.4, True))


def test_no_bound_on_the_length():
    assert len(compat.apriori(ONEHOT, 0.4, max_len=np.inf)) == 8


def test_nothing_frequent():
    for frame in ONEHOT, ONEHOT.iloc[:0], ONEHOT.iloc[:, :0]:
        assert compat.fpgrowth(frame, 1).dtypes.equals(mlxtend.apriori(ONEHOT, 1).dtypes)
        assert compat.fpgrowth(frame, 1).empty


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=5)
@given(seeds, st.sampled_from([0.0123, 0.6123, 1.0123]), st.booleans())
def test_rules(metric, seed, threshold, use_colnames):
    frequent = mlxtend.fpgrowth(generate_frame(seed), 0.2, use_colnames=use_colnames)
    assert_same_rules(frequent, metric=metric, min_threshold=threshold)


@settings(max_examples=10)
@given(seeds)
def test_rules_from_supports_that_are_no_counts(seed):
    frequent = mlxtend.apriori(generate_frame(seed), 0.2)
    noisy = frequent["support"] * np.random.default_rng(seed).uniform(0.7, 1, len(frequent))
    for supports in noisy, noisy.round(3):
        assert_same_rules(frequent.assign(support=supports), min_threshold=0.81234)


def test_rules_from_other_frames():
    frequent = mlxtend.apriori(ONEHOT, 0.4, use_colnames=True)
    expected = compat.association_rules(frequent)
    lists = frequent.assign(itemsets=frequent["itemsets"].map(sorted))
    for frame in lists, pd.concat([frequent, frequent]):
        assert compat.association_rules(frame).equals(expected)
    actual = compat.association_rules(bm.frequent_itemsets(ONEHOT, 0.4))
    assert_same(actual, expected, ["antecedents", "consequents"])
    assert_same_rules(frequent, return_metrics=["lift", "support"], min_threshold=0.7)
    assert_same_rules(frequent.iloc[:1])
    assert_same_rules(mlxtend.fpmax(ONEHOT, 0.2), support_only=True, min_threshold=0.3)


def test_rules_come_in_the_order_of_their_itemsets():
    frequent = mlxtend.fpgrowth(ONEHOT, 0.4)
    actual, reference = (
        [(len(left), left | right) for left, right in rules.iloc[:, :2].values]
        for rules in (x.association_rules(frequent, min_threshold=0) for x in (compat, mlxtend))
    )
    assert actual == reference


@pytest.mark.parametrize(("seed", "use_colnames"), [(0, False), (1, True), (2, True)])
def test_null_values(seed, use_colnames):
    frame = generate_frame(seed, has_missing_values=True).iloc[:13, :4]
    for name in "fpmax", "fpgrowth":
        results = [getattr(x, name)(frame, 0.31, True, use_colnames) for x in (compat, mlxtend)]
        assert_same(*results, ["itemsets"])
    frequent = mlxtend.fpgrowth(frame, 0.001, True, use_colnames, max_len=3)
    assert_same_rules(
        frequent, num_itemsets=len(frame), df_orig=frame, null_values=True, min_threshold=0.6123
    )


def test_fpmax_with_max_len_gives_only_maximal_sets():
    random = np.random.default_rng(4)
    frame = pd.DataFrame(random.random((17, 6)) < random.choice([0.2, 0.4, 0.7, 0.9], 6))
    short = {itemset for itemset in mlxtend.fpmax(frame, 0.21)["itemsets"] if len(itemset) <= 2}
    assert set(compat.fpmax(frame, 0.21, max_len=2)["itemsets"]) == short


def test_thresholds_are_exact():
    frame = pd.DataFrame({"a": [True] * 7 + [False] * 93})
    assert [len(getattr(compat, name)(frame, 0.07)) for name in MINERS] == [1, 1, 1, 1]
    rules = compat.association_rules(compat.apriori(ONEHOT, 0.4, True), min_threshold=0.75)
    assert rules.iloc[0, :2].tolist() == [{"a"}, {"b"}]
    assert rules["confidence"][0] == 0.75


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.apriori(ONEHOT, 0), ValueError),
        (lambda x: x.fpgrowth(ONEHOT, 1.5), ValueError),
        (lambda x: x.hmine(ONEHOT * 2), ValueError),
        (lambda x: x.fpmax(ONEHOT.astype(float).mask(~ONEHOT)), ValueError),
        (lambda x: x.association_rules(x.apriori(ONEHOT, 1)), ValueError),
        (lambda x: x.association_rules(ONEHOT), ValueError),
        (lambda x: x.association_rules(x.apriori(ONEHOT), metric="fun"), ValueError),
        (lambda x: x.association_rules(x.apriori(ONEHOT), null_values=True), TypeError),
        (lambda x: x.association_rules(x.apriori(ONEHOT), 1, ONEHOT, True), TypeError),
        (lambda x: x.association_rules(x.apriori(ONEHOT), return_metrics=["fun"]), KeyError),
        (lambda x: x.association_rules(x.fpmax(ONEHOT, 0.4)), KeyError),
        (lambda x: x.association_rules(x.fpmax(ONEHOT, 0.6)), KeyError),
    ],
)
def test_errors(call, error):
    pytest.importorskip("mlxtend", minversion="0.25")
    for library in compat, mlxtend:
        with pytest.raises(error):
            call(library)


def test_encoder():
    from sklearn.base import clone

    baskets = [*BASKETS, ["a", "a"], []]
    actual, reference = compat.TransactionEncoder(), preprocessing.TransactionEncoder()
    flags = actual.fit_transform(baskets)
    np.testing.assert_array_equal(flags, reference.fit_transform(baskets), strict=True)
    assert vars(actual) == vars(reference)
    assert actual.inverse_transform(flags) == reference.inverse_transform(flags)
    sparse = actual.transform(baskets, sparse=True)
    assert type(sparse) is type(reference.transform(baskets, sparse=True))
    np.testing.assert_array_equal(sparse.toarray(), flags, strict=True)
    assert actual.inverse_transform(sparse) == actual.inverse_transform(flags)
    frames = [
        clone(x).set_output(transform="pandas").fit_transform(baskets) for x in (actual, reference)
    ]
    pd.testing.assert_frame_equal(*frames)
    with pytest.raises(KeyError):
        actual.transform([["z"]])


def test_it_needs_neither_mlxtend_nor_scikit_learn():
    script = (
        "import sys; sys.modules.update(mlxtend=None, sklearn=None); from bitmine.compat import *;"
        "print(TransactionEncoder().fit_transform([[1, 2], [2]]).sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "3"


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"items": [["tea"]]}),
        pl.DataFrame({"items": ["tea"]}),
        ["tea", "jam"],
        [["tea"], b"jam"],
        pd.Series(["tea,jam"]),
        "tea",
    ],
)
def test_encoder_refuses_tables_and_text(data):
    encoder = compat.TransactionEncoder().fit([["t", "e", "a"]])
    for method in encoder.transform, encoder.fit, encoder.fit_transform:
        with pytest.raises(TypeError, match="basket"):
            method(data)


def test_encoder_refuses_a_dense_matrix_beyond_the_available_memory(monkeypatch):
    monkeypatch.setattr("bitmine.runtime.context.get_available_memory", lambda: 1 << 20)
    baskets = [[item] for item in range(4000)]
    with pytest.raises(bm.ResultTooLarge, match="sparse=True"):
        compat.TransactionEncoder().fit_transform(baskets)
    assert compat.TransactionEncoder().fit_transform(baskets, sparse=True).nnz == 4000


@pytest.mark.parametrize("use_colnames", [False, True])
def test_null_values_with_integer_column_names(use_colnames):
    def compute_confidences(frame):
        frequent = compat.fpgrowth(frame, 0.1, True, use_colnames)
        rules = compat.association_rules(frequent, len(frame), frame, True, min_threshold=0)
        return rules["confidence"].sort_values().tolist(), rules["lift"].sort_values().tolist()

    frame = generate_frame(1, has_missing_values=True)
    renamed = frame.set_axis([3, 0, 4, 2, 1], axis=1)
    assert compute_confidences(renamed) == compute_confidences(frame)

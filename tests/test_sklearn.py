import pickle
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks as checks

import bitmine as bm
from bitmine.sklearn import ItemsetFeatures

ONEHOT = bm.datasets.synthetic_onehot(600)
HAS_EGGS_AND_FLOUR = ONEHOT["eggs"] & ONEHOT["flour"]


@checks.parametrize_with_checks([ItemsetFeatures(3, max_len=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
    ],
)
def test_checks_of_names_and_output(check):
    check("ItemsetFeatures", ItemsetFeatures(3, max_len=2))


def compute_squared_error(columns, targets):
    design = np.column_stack([np.ones(len(targets)), *columns])
    return ((targets - design @ np.linalg.lstsq(design, targets)[0]) ** 2).sum()


@given(st.integers(0, 10**6), st.sampled_from([2, 3, "numbers"]))
def test_no_single_swap_lowers_the_squared_error(seed, class_count):
    random = np.random.default_rng(seed)
    table = random.random((70, 5)) < 0.6
    if class_count == "numbers":
        y = targets = np.r_[0, 4095, random.integers(0, 4096, 68)] / 4095
    else:
        y = random.integers(0, class_count, 70)
        targets = np.eye(class_count)[y]
    selected = list(ItemsetFeatures(4, max_len=None).fit_transform(table, y).T)
    candidates = [
        table[:, list(s)].all(axis=1) for s in bm.frequent_itemsets(table, 0.01)["itemsets"]
    ]
    assert len(selected) == 4
    error, losses = compute_squared_error(selected, targets), []
    for index in range(4):
        others = selected[:index] + selected[index + 1 :]
        reduced_error = compute_squared_error(others, targets)
        best_gain = reduced_error - min(
            compute_squared_error([*others, candidate], targets) for candidate in candidates
        )
        losses.append(reduced_error - error)
        assert losses[-1] == pytest.approx(best_gain, rel=2e-3)
    assert losses == pytest.approx(sorted(losses, reverse=True))


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_two_features_are_the_best_pair(seed):
    random = np.random.default_rng(seed)
    table, y = random.random((70, 4)) < 0.6, random.integers(0, 2, 70)
    selected = ItemsetFeatures(2, max_len=None).fit_transform(table, y).T
    candidates = [
        table[:, list(s)].all(axis=1) for s in bm.frequent_itemsets(table, 0.01)["itemsets"]
    ]
    min_error = min(compute_squared_error(pair, y) for pair in combinations(candidates, 2))
    assert compute_squared_error(selected, y) == pytest.approx(min_error, rel=1e-3)


@pytest.mark.parametrize(
    "data",
    [
        ONEHOT,
        ONEHOT.astype("Int8").where(ONEHOT),
        pl.from_pandas(ONEHOT),
        bm.datasets.synthetic_baskets(600),
        pd.Series(bm.datasets.synthetic_baskets(600)),
        bm.Transactions(ONEHOT),
    ],
    ids=["bool", "nullable", "polars", "lists", "series", "transactions"],
)
def test_every_input_format_selects_only_the_planted_itemset(data):
    features = ItemsetFeatures().fit(data, HAS_EGGS_AND_FLOUR)
    assert features.get_feature_names_out().tolist() == ["eggs & flour"]
    assert features.transform(data).ravel().tolist() == HAS_EGGS_AND_FLOUR.tolist()


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, lambda x: 3 * sparse.csr_array(x)])
def test_input_features_name_unnamed_columns(convert):
    table = convert(ONEHOT.to_numpy(int))
    features = ItemsetFeatures().fit(table, HAS_EGGS_AND_FLOUR)
    assert features.get_feature_names_out(ONEHOT.columns).tolist() == ["eggs & flour"]
    assert features.transform(table).ravel().tolist() == HAS_EGGS_AND_FLOUR.tolist()


def test_new_rows_get_the_bins_of_fit_and_may_have_new_values():
    people = pd.DataFrame({"age": range(1, 101), "town": ["Ayr", "Ely"] * 50})
    y = (people["age"] > 50) & (people["town"] == "Ely")
    features = ItemsetFeatures(bins=2).set_output(transform="pandas").fit(people, y)
    new = pd.DataFrame({"age": [70, 80, 10, None], "town": ["Ely", "Rye", "Ely", "Ely"]}, [*"wxyz"])
    assert features.transform(new)["age>50 & town=Ely"].to_dict() == {
        "w": 1,
        "x": 0,
        "y": 0,
        "z": 0,
    }
    unnamed = ItemsetFeatures(bins=2).fit(people.to_numpy(), y)
    assert unnamed.get_feature_names_out(["years", "x0"]).tolist() == ["years>50 & x0=Ely"]


def test_frequent_classes_determine_the_selection():
    y = pd.Series([f"row {row}" for row in range(len(ONEHOT))]).mask(HAS_EGGS_AND_FLOUR, "baker")
    assert ItemsetFeatures(1).fit(ONEHOT, y).get_feature_names_out().tolist() == ["eggs & flour"]


def test_without_y_the_most_frequent_distinct_tidsets_are_selected():
    baskets = [["all", "a", "twin", "b"], ["all", "a", "twin"], ["all", "a", "twin"], ["all", "b"]]
    assert ItemsetFeatures().fit(baskets).get_feature_names_out().tolist() == ["a", "b", "a & b"]


def test_pipeline_with_encoder_in_grid_search():
    boards = bm.datasets.tic_tac_toe()
    o_won = boards.pop("winner") == "o"
    pipeline = make_pipeline(OneHotEncoder(), ItemsetFeatures(8), LogisticRegression())
    splits = ShuffleSplit(2, random_state=0)
    search = GridSearchCV(pipeline, {"itemsetfeatures__max_len": [1, 3]}, cv=splits)
    assert search.fit(boards, o_won).best_params_ == {"itemsetfeatures__max_len": 3}
    names = search.best_estimator_[:-1].get_feature_names_out()
    assert "top_left_o & middle_middle_o & bottom_right_o" in names


def test_pickle_contains_no_rows():
    onehot = bm.datasets.synthetic_onehot(50_000).rename(lambda row: f"secret {row}")
    saved = pickle.dumps(ItemsetFeatures(max_len=2).fit(onehot))
    assert b"secret" not in saved
    assert len(saved) < 20_000
    assert pickle.loads(saved).transform(onehot[:5]).shape == (5, 20)


def test_invalid_input_raises():
    with pytest.raises(ValueError, match="600 rows, but y has 5"):
        ItemsetFeatures().fit(ONEHOT, HAS_EGGS_AND_FLOUR[:5])
    with pytest.raises(ValueError, match="y has missing"):
        ItemsetFeatures().fit([["a"], ["b"]], ["yes", None])
    with pytest.raises(ValueError, match="no item reaches min_support"):
        ItemsetFeatures(min_support=0.99).fit(ONEHOT)
    with pytest.raises(ValueError, match="without weights"):
        ItemsetFeatures().fit(bm.Transactions([["a"], ["b"]], weights=[2, 1]))


def test_three_itemsets_classify_poisonous_mushrooms(public_data):
    mushrooms = pd.read_csv(public_data / "real" / "mushrooms.csv")
    poisonous = mushrooms.pop("type")
    pipeline = make_pipeline(ItemsetFeatures(3), LogisticRegression())
    splits = ShuffleSplit(2, test_size=0.3, random_state=0)
    assert cross_val_score(pipeline, mushrooms, poisonous, cv=splits).min() > 0.98


def test_exceeding_the_memory_budget_raises(monkeypatch):
    table = np.random.default_rng(0).random((160_000, 50)) < 0.5
    monkeypatch.setattr("bitmine.runtime.context.get_available_memory", lambda: 80 << 20)
    with pytest.raises(bm.ResultTooLarge, match=r"50 items do not fit.*Lower max_candidates"):
        ItemsetFeatures(1, max_candidates=50).fit(table, table[:, 0])
    assert len(ItemsetFeatures(1, max_candidates=20).fit(table, table[:, 0]).itemsets_) == 1


TARGET = [1, 1, 0, 0] * 5
PEOPLE = pd.DataFrame(
    {
        "age": [age + offset for offset in range(5) for age in (60, 70, 80, 20)],
        "town": ["Ely", "Ely", "secret", "Ely"] * 5,
    }
)
# In each, TARGET is one itemset, and the label "secret" is not in it.
INPUTS = {
    "baskets": [["tea", "jam", "secret"], ["tea", "jam"], ["tea"], ["jam"]] * 5,
    "onehot": pd.DataFrame(
        {"secret": [1, 0, 0, 0] * 5, "tea": [1, 1, 1, 0] * 5, "jam": [1, 1, 0, 1] * 5}
    ),
    "categorical": PEOPLE,
    "array": PEOPLE.to_numpy(),
}


def round_trip(model):
    return pickle.loads(pickle.dumps(model))


with_and_without_pickling = pytest.mark.parametrize(
    "reload", [lambda model: model, round_trip], ids=["fitted", "unpickled"]
)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("is_released", [False, True], ids=["current", "migrated"])
def test_pickle_contains_only_the_labels_of_the_features(name, is_released):
    if is_released:
        pickled = Path(__file__).with_name("itemset_features_0.1.0.pickle").read_bytes()
        model = pickle.loads(pickled)[name]
    else:
        bins = {"age" if name == "categorical" else "x0": [50]}
        model = ItemsetFeatures(1, bins=bins).fit(INPUTS[name], TARGET)
    assert b"secret" not in pickle.dumps(model)
    for version in (model, round_trip(model), round_trip(round_trip(model))):
        assert version.transform(INPUTS[name]).ravel().tolist() == TARGET
        assert version.get_feature_names_out().tolist() == model.get_feature_names_out().tolist()


def test_pickle_contains_only_the_bin_edges_of_the_features():
    table = pd.DataFrame({"salary": np.arange(100) * 1000 + 100_001, "bonus": np.arange(100) % 20})
    y = table["salary"].between(125_001, 149_001)
    model = round_trip(ItemsetFeatures(1).fit(table, y))
    assert model._bin_edges == {"salary": [124_001, 149_001]}
    assert model.transform(table).ravel().tolist() == y.tolist()


def test_unpickled_onehot_model_validates_the_columns():
    onehot = INPUTS["onehot"]
    model = round_trip(ItemsetFeatures(1).fit(onehot, TARGET))
    assert model.transform(onehot.to_numpy()).ravel().tolist() == TARGET
    with pytest.raises(ValueError, match="Column 1 is 'secret', but was 'tea'"):
        model.transform(onehot[["tea", "secret", "jam"]])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.transform(onehot[["tea", "jam"]])


@with_and_without_pickling
@pytest.mark.parametrize("baskets", [[[1, 2], [3]], [["TEA", "Jam"]], [["x", "y"], ["z"]] * 50])
def test_baskets_with_no_item_in_common_raise(reload, baskets):
    model = reload(ItemsetFeatures(1).fit(INPUTS["baskets"], TARGET))
    with pytest.raises(ValueError, match=r"no item in common.*\['jam', 'tea'\]"):
        model.transform(baskets)
    assert not model.set_params(check_items=False).transform(baskets).any()
    assert model.set_params(check_items=True).transform([["secret"], []]).tolist() == [[0], [0]]


@with_and_without_pickling
def test_table_with_no_value_in_common_raises(reload):
    boards = bm.datasets.tic_tac_toe()
    model = reload(ItemsetFeatures(2).fit(boards, boards.pop("winner")))
    with pytest.raises(ValueError, match="no item in common"):
        model.transform(boards.head(2).map(str.upper))


@with_and_without_pickling
@pytest.mark.parametrize("fit_dtype", [bool, int])
@pytest.mark.parametrize("dtype", [bool, int, float, "boolean", "Int8", object, "category"])
def test_booleans_equal_zero_and_one(reload, fit_dtype, dtype):
    table = PEOPLE.assign(age=PEOPLE["age"] > 50).astype({"age": fit_dtype})
    model = reload(ItemsetFeatures(1).fit(table, TARGET))
    for source_dtype in (bool, int):
        converted = table.astype({"age": source_dtype}).astype({"age": dtype})
        assert model.transform(converted).ravel().tolist() == TARGET


@pytest.mark.parametrize(
    "array",
    [
        INPUTS["onehot"].to_numpy(),
        INPUTS["onehot"].to_numpy(bool),
        INPUTS["onehot"].to_numpy(float),
        PEOPLE.assign(age=PEOPLE["age"] + 0.5).to_numpy(),
    ],
    ids=["int", "bool", "float", "mixed"],
)
def test_nested_lists_equal_the_array(array):
    from_array, from_lists = (ItemsetFeatures(3).fit(X, TARGET) for X in (array, array.tolist()))
    assert from_lists.itemsets_.equals(from_array.itemsets_)
    assert np.array_equal(from_array.transform(array.tolist()), from_lists.transform(array))


@pytest.mark.parametrize("table", [PEOPLE, bm.datasets.tic_tac_toe()], ids=["numbers", "repeats"])
def test_ambiguous_nested_lists_raise_in_fit(table):
    rows = table.to_numpy().tolist()
    with pytest.raises(ValueError, match="X is ambiguous"):
        ItemsetFeatures().fit(rows)
    assert ItemsetFeatures().fit(pd.Series(rows)).layout_ == "baskets"
    model = ItemsetFeatures().fit(table.to_numpy())
    assert np.array_equal(model.transform(rows), model.transform(table.to_numpy()))


def test_baskets_of_equal_length_are_baskets():
    assert ItemsetFeatures().fit([["a", "b"], ["b", "c"], [3, None]]).layout_ == "baskets"


def test_sparse_matrix_equals_the_dense_array():
    counts = np.array([[2, 3], [2, 3], [2, 0], [0, 3]] * 5)
    assert ItemsetFeatures(1).fit(counts, TARGET).transform(sparse.csr_array(counts)).sum() == 10
    with_missing = np.where(counts, 1, np.nan)
    features = ItemsetFeatures(1).fit_transform(sparse.csr_array(with_missing), TARGET)
    assert features.ravel().tolist() == TARGET


@with_and_without_pickling
def test_released_models_with_padded_labels_still_transform(reload):
    people = PEOPLE.replace("Ely", " Ely").add_prefix(" ")
    padded = {"tea": "tea ", "jam": " jam"}
    cases = {
        "baskets": (
            [[padded.get(item, item) for item in row] for row in INPUTS["baskets"]],
            " jam & tea ",
        ),
        "onehot": (INPUTS["onehot"].rename(columns=padded | {"secret": "s"}), "tea  &  jam"),
        "cat": (people, " age>50 &  town= Ely"),
        "arr": (people.to_numpy(), "x0>50 & x1= Ely"),
    }
    models = pickle.loads(
        Path(__file__).with_name("itemset_features_0.1.0_padded.pickle").read_bytes()
    )
    for name, (data, expected_name) in cases.items():
        model = reload(models[name])
        assert model.get_feature_names_out().tolist() == [expected_name]
        assert model.transform(data).ravel().tolist() == TARGET

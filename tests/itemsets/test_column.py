"""The idioms of notebooks, against the same work done on plain frozensets."""

import datetime
import io
import json
import operator
import pickle
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitmine import ResultTooLarge, closed_itemsets, frequent_itemsets
from bitmine.itemsets import Itemset, ItemsetArray, array, as_itemset_array
from bitmine.itemsets.flat import FlatSets, recode_items
from bitmine.itemsets.labels import build_label_index, get_item_ids, sort_labels, to_item_list
from bitmine.runtime import chunks

MIXED_LABELS = [
    7,
    "7",
    1.2,
    (1, 2),
    ("a",),
    "a",
    "a\0",
    "",
    b"a",
    2**70 + 1,
    datetime.date(2020, 1, 1),
]
RELATIONS = [operator.eq, operator.ne, operator.le, operator.lt, operator.ge, operator.gt]


def create_column(rows, order=None):
    """A Series of itemsets, whose labels are in the given order."""
    itemsets = as_itemset_array(rows)
    if order is not None:
        labels = build_label_index(order)
        itemsets = ItemsetArray(itemsets.positions_in(labels)[0], labels, itemsets.isna())
    return pd.Series(itemsets, name="itemsets")


@st.composite
def columns(draw, labels="abcde", row_count=None, missing=False):
    """Plain frozensets, and the same as a column with some of the labels in any order."""
    order = draw(st.permutations(list(labels)))[: draw(st.integers(2, len(labels)))]
    sets = st.frozensets(st.sampled_from(order), max_size=3)
    sets = sets | st.none() if missing else sets
    rows = draw(st.lists(sets, min_size=row_count or 0, max_size=row_count or 12))
    return rows, create_column(rows, order)


def to_frozensets(series):
    return [frozenset(value) if isinstance(value, frozenset) else None for value in series]


@pytest.fixture
def shop():
    rows = [{"milk", "bread"}, {"tea"}, {"bread", "milk", "jam"}, {"tea"}]
    return create_column(rows, ["tea", "milk", "jam", "bread", "rice"])


def test_an_element_is_a_frozenset_in_item_order(shop):
    element = shop[2]
    assert isinstance(element, frozenset)
    assert hash(element) == hash(frozenset({"milk", "jam", "bread"}))
    assert repr(element) == str(element) == "{milk, jam, bread}"
    assert list(pickle.loads(pickle.dumps(element))) == ["milk", "jam", "bread"]
    assert list(Itemset("abca")) == ["a", "b", "c"]


def test_apply_keeps_what_the_function_returns(shop):
    assert shop.apply(len).tolist() == shop.apply(lambda s: len(s)).tolist() == [2, 1, 3, 1]
    assert shop.apply(lambda s: len(s)).dtype == shop.apply(len).dtype == np.int64
    assert shop.apply(sorted)[0] == ["bread", "milk"]
    assert shop.map(tuple)[0] == ("milk", "bread")
    assert shop.apply(", ".join)[0] == "milk, bread"
    assert [type(shop.apply(kind)[0]) for kind in (set, frozenset)] == [set, frozenset]
    assert shop[shop.apply(lambda s: "jam" in s)].index.tolist() == [2]
    assert shop.apply(lambda s: None).isna().all()
    assert shop.map({frozenset({"tea"}): 1}).fillna(0).tolist() == [0, 1, 0, 1]
    assert shop.astype(str)[0] == "{milk, bread}"
    assert shop.groupby([0, 0, 1, 1]).agg(lambda g: sorted(g.iloc[0]))[0] == ["bread", "milk"]
    assert shop.groupby([0, 0, 1, 1]).first().dtype == "itemset"


@pytest.mark.parametrize("relation", RELATIONS)
@given(
    columns(row_count=8, missing=True),
    columns(row_count=8, missing=True),
    st.sets(st.sampled_from("abz")),
)
def test_comparisons_are_those_of_sets(relation, left, right, one):
    def compute_expected(others):
        pairs = zip(left[0], others, strict=True)
        return [relation is operator.ne if None in pair else relation(*pair) for pair in pairs]

    assert relation(left[1], one).tolist() == compute_expected([one] * 8)
    assert relation(left[1], right[1]).tolist() == compute_expected(right[0])
    assert relation(left[1], pd.Series(right[0], dtype=object)).tolist() == compute_expected(
        right[0]
    )


@pytest.mark.parametrize("operation", [operator.or_, operator.and_, operator.sub])
@given(
    columns(row_count=6, missing=True),
    columns(row_count=6, missing=True),
    st.sets(st.sampled_from("abz")),
)
def test_operators_are_those_of_sets(operation, left, right, one):
    def compute_expected(lefts, rights):
        return [
            None if None in pair else operation(*pair) for pair in zip(lefts, rights, strict=True)
        ]

    assert to_frozensets(operation(left[1], right[1])) == compute_expected(left[0], right[0])
    # pandas itself refuses a set beside a Series in `|` and `&`.
    column = left[1] if operation is operator.sub else left[1].array
    assert to_frozensets(operation(column, one)) == compute_expected(left[0], [one] * 6)
    assert to_frozensets(operation(one, column)) == compute_expected([one] * 6, left[0])


def test_a_label_equals_its_singleton_and_has_no_order(shop):
    expected = [False, True, False, True]
    assert (shop == "tea").tolist() == (~(shop != "tea")).tolist() == expected
    assert shop.isin(["tea", "oil"]).tolist() == expected
    assert shop.isin(pd.Series(["tea"])).tolist() == expected
    assert (shop == pd.Series(["milk", "tea", "jam", "tea"])).tolist() == expected
    assert (pd.Series(["milk", "tea", "jam", "tea"]) == shop).tolist() == expected
    assert shop.isin([["bread", "milk"]]).tolist() == [True, False, False, False]
    assert shop.isin([("bread", "milk")]).tolist() == [True, False, False, False]
    assert create_column([{(1, 2)}, {1, 2}]).isin([(1, 2)]).tolist() == [True, False]
    with pytest.raises(TypeError, match=r"\{'tea'\}"):
        _ = shop >= "tea"
    with pytest.raises(TypeError, match="not 'tea'"):
        as_itemset_array(["tea"])


@given(columns(MIXED_LABELS, missing=True), columns(MIXED_LABELS, missing=True))
def test_isin_and_concat_across_labels(left, right):
    expected = [row in right[0] for row in left[0]]
    assert left[1].isin(right[1]).tolist() == expected
    assert left[1].isin([*right[0], "unknown"]).tolist() == expected
    both = pd.concat([left[1], right[1]])
    assert both.dtype == "itemset"
    assert to_frozensets(both) == left[0] + right[0]


def test_concat_of_sorted_labels_stays_sorted():
    both = pd.concat([create_column([{"b", "c"}]), create_column([{"a", "b"}])])
    assert both.sets.join("").tolist() == ["bc", "ab"]


@given(columns(missing=True))
def test_counting_and_grouping(drawn):
    rows, series = drawn
    counts = series.value_counts(dropna=False)
    assert dict(zip(to_frozensets(counts.index), counts, strict=True)) == Counter(rows)
    assert (
        to_frozensets(series.drop_duplicates())
        == to_frozensets(series.unique())
        == list(dict.fromkeys(rows))
    )
    present = [row for row in rows if row is not None]
    in_order = sorted(present, key=lambda row: (len(row), sorted(row)))
    assert to_frozensets(series.sort_values())[: len(present)] == in_order
    sizes = series.to_frame().groupby("itemsets").size()
    assert list(sizes.items()) == list(Counter(in_order).items())


@pytest.mark.parametrize("how", ["inner", "left", "outer"])
@pytest.mark.parametrize("labels", ["abc", MIXED_LABELS])
@given(st.data())
def test_merge_across_labels(how, labels, data):
    (lefts, left), (rights, right) = data.draw(columns(labels)), data.draw(columns(labels))
    merged = left.reset_index().merge(right.reset_index(), how, on="itemsets")
    expected = [(a, i, j) for i, a in enumerate(lefts) for j, b in enumerate(rights) if a == b]
    expected += [(a, i, -1) for i, a in enumerate(lefts) if how != "inner" and a not in rights]
    expected += [(b, -1, j) for j, b in enumerate(rights) if how == "outer" and b not in lefts]
    numbers = merged[["index_x", "index_y"]].fillna(-1).to_numpy().T
    assert Counter(zip(merged["itemsets"], *numbers, strict=True)) == Counter(expected)
    if how == "outer" and labels == "abc" and lefts and rights:
        assert to_frozensets(merged["itemsets"]) == to_frozensets(merged["itemsets"].sort_values())


@pytest.mark.parametrize("how", ["inner", "left", "right", "outer"])
@given(columns("abc", missing=True), columns("abc", missing=True))
def test_merge_on_two_keys_with_missing_rows(how, left, right):
    frames = [side[1].reset_index().assign(parity=lambda f: f.index % 2) for side in (left, right)]
    texts = [
        frame.assign(itemsets=frame["itemsets"].map(sorted, "ignore").astype(str).astype(object))
        for frame in frames
    ]
    for keys in (["itemsets"], ["itemsets", "parity"]):
        actual, expected = (
            pd.merge(*pair, how, keys)[["index_x", "index_y"]].fillna(-1).to_numpy().tolist()
            for pair in (frames, texts)
        )
        assert sorted(actual) == sorted(expected)


def test_merge_matches_labels_that_are_equal_and_plain_frozensets():
    left = create_column([{1, np.str_("a")}, {-0.0, (2, "b")}, {Decimal("0.5")}, {3}]).to_frame()
    rows = [frozenset(row) for row in ({True, "a"}, {0, (2.0, "b")}, {np.float32(0.5)}, {"3"})]
    assert len(left.merge(create_column(rows).to_frame())) == 3
    assert len(left.merge(pd.DataFrame({"itemsets": rows}))) == 3


@given(columns(MIXED_LABELS, missing=True))
def test_text_is_what_the_elements_print(drawn):
    rows, series = drawn
    expected = ["-" if row is None else str(each) for row, each in zip(rows, series, strict=True)]
    assert series.astype("string").fillna("-").tolist() == expected


@pytest.mark.parametrize("dtype", ["str", object, "category", "int64"])
@pytest.mark.parametrize("how", ["inner", "left", "right"])
@pytest.mark.parametrize("step", [1, -1], ids=["sorted", "unsorted"])
def test_merge_with_a_column_of_labels_raises(dtype, how, step):
    labels = [1, 2] if dtype == "int64" else ["jam", "tea"]
    rules = create_column([{label} for label in labels[::step]]).to_frame()
    products = pd.DataFrame({"product": pd.Series(labels, dtype=dtype), "price": [3, 4]})
    keys = {"left_on": "itemsets", "right_on": "product"}
    with pytest.raises(TypeError, match="explode"):
        rules.merge(products, how, **keys)
    with pytest.raises(TypeError, match="explode"):
        products.merge(rules, how, left_on="product", right_on="itemsets")
    with pytest.raises(TypeError, match="explode"):
        rules.join(products.set_index("product"), on="itemsets")
    assert len(rules.explode("itemsets").merge(products, how, **keys)) == 2
    assert pd.concat([rules["itemsets"], products["product"]]).dtype == object


@pytest.mark.parametrize(
    "labels", [["a", "b, c", "d,", " e", '"f"', "", "{g}\n", "7"], [3, -1, 20]]
)
@given(st.data())
def test_read_csv_parses_the_output_of_to_csv(labels, data):
    rows, series = data.draw(columns([*labels], missing=True))
    rows, series = [*rows, frozenset(labels)], pd.concat([series, create_column([labels])])
    loaded = pd.read_csv(io.StringIO(series.to_csv()), dtype={"itemsets": "itemset"})["itemsets"]
    assert loaded.dtype == "itemset"
    assert to_frozensets(loaded) == rows


def test_read_csv_rejects_other_text():
    with pytest.raises(ValueError, match="expected an itemset"):
        pd.read_csv(io.StringIO("a\ntea"), dtype="itemset")


def test_hashes_are_equal_across_processes():
    script = """
import datetime as dt, decimal, uuid, pandas as pd, bitmine
labels = [
    dt.date(2020, 1, 2), dt.date(2020, 1, 3), dt.datetime(2020, 1, 2), dt.time(9), dt.timedelta(1),
    pd.Timestamp("2020-01-02", tz="Europe/Paris"), pd.Period("2020Q1"), pd.Interval(0, 1), b"a",
    decimal.Decimal("0.1"), 2**70 + 1, uuid.UUID(int=1), frozenset("ab"), None, (dt.date.min, 1),
]
hashes = [
    int(pd.util.hash_pandas_object(pd.Series([{label}], dtype="itemset"))[0])
    for label in labels[::step]
][::step]
"""
    namespace = {"step": 1}
    exec(script, namespace)
    command = [sys.executable, "-c", f"step = -1{script}print(hashes)"]
    assert json.loads(subprocess.check_output(command)) == namespace["hashes"]
    assert len(set(namespace["hashes"])) == len(namespace["labels"])


def test_merge_matches_equal_times_of_different_types():
    utc = datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    left = [utc, datetime.datetime(2020, 1, 2), datetime.timedelta(1)]
    right = [pd.Timestamp(utc).tz_convert("Asia/Tokyo"), pd.Timestamp(left[1]), pd.Timedelta("1D")]
    left, right = (create_column([{label} for label in side]).to_frame() for side in (left, right))
    assert len(left.merge(right)) == 3


def test_explode(shop):
    frame = pd.concat([shop[:2], create_column([set(), None])], ignore_index=True).to_frame()
    exploded = frame.explode("itemsets")["itemsets"].fillna("-")
    assert list(exploded.items()) == [(0, "milk"), (0, "bread"), (1, "tea"), (2, "-"), (3, "-")]


def test_assignment_does_not_modify_copies(shop):
    frame = shop.to_frame().assign(count=1)
    before = frame.copy()
    frame.at[1, "itemsets"] = frozenset({"oil"})
    assert frame["itemsets"].dtype == "itemset"
    assert (frame["itemsets"][1], before["itemsets"][1]) == ({"oil"}, {"tea"})
    assert frame["itemsets"].sets.contains("oil").sum() == 1


def test_text_formats_are_in_item_order(shop):
    assert shop.to_csv(index=False).splitlines()[1] == '"{milk, bread}"'
    assert json.loads(shop.to_json())["2"] == ["milk", "jam", "bread"]


@given(columns(MIXED_LABELS, missing=True))
def test_pickle_and_frozensets(drawn):
    rows, series = drawn
    assert to_frozensets(pickle.loads(pickle.dumps(series))) == rows
    sets = series.array.to_frozensets()
    assert [value if type(value) is frozenset else None for value in sets] == rows


@pytest.mark.parametrize("labels", ["abc", [3, 1, 2], [1.5, 2.0, -1.0], [(1, 2), (1,), (0, 5)]])
@given(st.data())
def test_parquet(labels, data):
    rows, series = data.draw(columns(labels, missing=True))
    read = pd.read_parquet(io.BytesIO(series.to_frame().to_parquet(row_group_size=5)))["itemsets"]
    assert read.dtype == "itemset"
    assert to_frozensets(read) == rows


def test_parquet_never_confuses_labels_of_different_types():
    for labels in ({7, "7"}, {"a", b"b"}):
        with pytest.raises(pa.ArrowTypeError, match=r"bitmine\.save"):
            create_column([labels]).to_frame().to_parquet()


def test_display_makes_objects_only_for_the_rows_shown(monkeypatch):
    row_count = 1_000_000
    sets = FlatSets(np.arange(row_count + 1), np.zeros(row_count, np.uint16))
    frame = pd.DataFrame({"itemsets": ItemsetArray.from_flat(sets, build_label_index(["<b>\n"]))})
    created, make = [], array.create_itemsets
    monkeypatch.setattr(array, "create_itemsets", lambda rows: created.extend(rows) or make(rows))
    assert r"{<b>\n}" in repr(frame)
    assert r"{<b>\n}" in repr(frame["itemsets"])
    assert r"{&lt;b&gt;\n}" in frame._repr_html_()
    assert 0 < len(created) < 200


@given(columns(missing=True), st.data())
def test_accessor_tests(drawn, data):
    rows, series = drawn
    items = data.draw(st.lists(st.sampled_from(list(series.array.labels)), max_size=3))
    tests = {
        "contains": lambda row: row >= set(items),
        "contains_any": lambda row: bool(row & set(items)),
        "issubset": lambda row: row <= set(items),
    }
    for name, test in tests.items():
        expected = [row is not None and test(row) for row in rows]
        assert getattr(series.sets, name)(items).tolist() == expected
    assert series.sets.len().fillna(-1).tolist() == [-1 if r is None else len(r) for r in rows]


def test_accessor_conversions(shop, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 3)
    shop.index = list("wxyz")
    assert shop.sets.join("+").to_dict() == shop.apply("+".join).to_dict()
    renamed = shop.sets.rename({"bread": "tea", "jam": ("red", "jam")})
    assert list(map(list, renamed[["w", "y"]])) == [
        ["tea", "milk"],
        ["tea", "milk", ("red", "jam")],
    ]
    assert shop.sets.rename(len).tolist() == [{4, 5}, {3}, {3, 4, 5}, {3}]
    assert renamed.sets.contains(("red", "jam")).tolist() == [False, False, True, False]
    onehot = shop.sets.to_onehot()
    assert onehot.columns.tolist() == ["tea", "milk", "jam", "bread"]
    assert [set(row.index[row]) for _, row in onehot.iterrows()] == shop.tolist()
    assert create_column([{"a"}, None]).sets.join().isna().tolist() == [False, True]
    assert shop[:0].sets.join().tolist() == []


def test_accessor_rejects_invalid_arguments(shop):
    with pytest.raises(ValueError, match="Did you mean 'milk'"):
        shop.sets.contains("Milk")
    with pytest.raises(ValueError, match=r"pass the list \['tea', 'jam'\]"):
        shop.sets.contains(("tea", "jam"))
    assert not hasattr(pd.Series([1]), "sets")
    row_count = 3_000_000
    sets = FlatSets(np.arange(row_count + 1), np.arange(row_count, dtype=np.uint32))
    with pytest.raises(ResultTooLarge, match="explode"):
        pd.Series(ItemsetArray.from_flat(sets, pd.RangeIndex(row_count))).sets.to_onehot()


def test_item_ids_beyond_16_bits():
    few, many = create_column([{69_999}, {5}]), create_column([set(range(70_000)), {69_999}])
    assert pd.concat([few, many]).value_counts().tolist() == [2, 1, 1]
    assert (few <= many).tolist() == few.isin(many).tolist() == [True, False]
    backwards = recode_items(many.array.flat, np.arange(70_000)[::-1], 70_000)
    assert backwards.codes.tolist() == [*range(70_000), 0]


def test_labels_round_trip():
    labels = build_label_index(MIXED_LABELS)
    assert list(map(repr, labels)) == list(map(repr, MIXED_LABELS))
    assert get_item_ids(["7", (1, 2), 7], labels).tolist() == [1, 3, 0]
    assert get_item_ids(["2020-01-01", "a"], labels, ignore_unknown=True).tolist() == [5]
    assert build_label_index([(1, 2), (3, 4)]).nlevels == 1
    assert [to_item_list(value) for value in ("ab", (1, 2), [1, 2], {1}, ())] == [
        ["ab"],
        [(1, 2)],
        [1, 2],
        [1],
        [],
    ]


@pytest.mark.parametrize(
    "labels", [MIXED_LABELS, [frozenset("a"), frozenset("b"), frozenset("ac")]]
)
@given(st.data())
def test_label_order_is_independent_of_input_order(labels, data):
    assert sort_labels(data.draw(st.permutations(labels))) == sort_labels(labels)


@pytest.mark.parametrize("how", ["inner", "left", "outer"])
def test_merge_makes_objects_for_a_sample_only(monkeypatch, how):
    table = frequent_itemsets([range(13)], min_count=1)
    half, created_counts = table.iloc[::2].assign(kept=True), []
    monkeypatch.setattr(
        "bitmine.itemsets.array.create_itemsets",
        lambda tuples: created_counts.append(len(tuples)) or map(Itemset, tuples),
    )
    merged = table.iloc[::-1].merge(half[["itemsets", "kept"]], on="itemsets", how=how)
    assert sum(created_counts) < len(table) / 10
    assert set(merged["itemsets"][merged["kept"].notna()]) == set(half["itemsets"])


@pytest.mark.parametrize("builtin", [sorted, list, tuple, set, frozenset])
def test_iterating_builtins_equal_their_elementwise_result(builtin):
    table = pd.DataFrame({"b": [True, True], "a": [True, False]})
    column = closed_itemsets(table, min_count=1)["itemsets"]
    results = column.apply(builtin)
    assert results.dtype == object
    assert results.tolist() == [builtin(["b"]), builtin(["b", "a"])]
    assert {type(result) for result in results} == {type(builtin([]))}


def test_a_lookup_by_item_label_is_an_error_in_map_and_in_an_index_join():
    itemsets = pd.Series([{"jam"}, {"jam", "tea"}], dtype="itemset")
    prices = pd.Series({"jam": 2.0, "tea": 3.0}, name="price")
    counts = pd.DataFrame({"count": [5, 3]}, pd.Index(itemsets))
    for mapping in (prices, prices.to_dict()):
        with pytest.raises(TypeError, match="explode"):
            itemsets.map(mapping)
    for left, right in ((counts, prices), (prices.to_frame(), counts)):
        with pytest.raises(TypeError, match="explode"):
            left.join(right)
    assert itemsets.map(counts["count"]).tolist() == [5, 3]
    assert counts.join(counts[::-1].add_suffix("_right"))["count_right"].tolist() == [5, 3]

"""Small edge cases with known results."""

import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import bitmine as bm
from tests.random_queries import get_pairs

BASKETS = [list(basket) for basket in ("abc", "abc", "ab", "ad", "d")]
ALGORITHMS = ["charm", "a-close", "hash-close"]


def format_result(frame):
    return " ".join(f"{''.join(sorted(itemset))}:{count}" for itemset, count in get_pairs(frame))


def parse_baskets(text):
    return [list(basket) for basket in text.split()]


@pytest.mark.parametrize(
    ("miner", "data", "query", "expected"),
    [
        (bm.frequent_itemsets, BASKETS, {"min_count": 2}, "a:4 b:3 ab:3 c:2 d:2 ac:2 bc:2 abc:2"),
        (bm.closed_itemsets, BASKETS, {"min_count": 2}, "a:4 ab:3 d:2 abc:2"),
        (bm.maximal_itemsets, BASKETS, {"min_count": 2}, "d:2 abc:2"),
        (bm.generators, BASKETS, {"min_count": 2}, "a:4 b:3 c:2 d:2"),
        (bm.closed_itemsets, BASKETS, {"min_count": 2, "max_len": 2}, "a:4 ab:3 d:2"),
        (bm.closed_itemsets, BASKETS, {"min_count": 3, "min_support": 0.1}, "a:4 ab:3"),
        (bm.closed_itemsets, BASKETS, {"min_count": 1, "min_support": 0.8}, "a:4"),
        (bm.closed_itemsets, BASKETS, {"top_k": 3}, "a:4 ab:3 d:2"),
        (
            bm.closed_itemsets,
            parse_baskets("ab " * 7 + "c " * 93),
            {"min_support": 0.07},
            "c:93 ab:7",
        ),
        (bm.closed_itemsets, parse_baskets("ab a ac"), {"min_count": 1}, "a:3 ab:1 ac:1"),
        (bm.closed_itemsets, parse_baskets("ab ab ab"), {"min_support": 1.0}, "ab:3"),
        (bm.closed_itemsets, parse_baskets("ab " * 70_000), {"min_count": 1}, "ab:70000"),
        (
            bm.closed_itemsets,
            parse_baskets("abcdefghijkl " * 2),
            {"min_count": 2},
            "abcdefghijkl:2",
        ),
        (bm.maximal_itemsets, parse_baskets("pq pr r r"), {"min_count": 1}, "pq:1 pr:1"),
        (bm.maximal_itemsets, parse_baskets("ab b"), {"min_count": 1}, "ab:1"),
        (bm.maximal_itemsets, parse_baskets("xe xe x"), {"min_count": 2}, "ex:2"),
    ],
)
def test_known_results(miner, data, query, expected):
    assert format_result(miner(data, **query)) == expected


@pytest.mark.parametrize("row_count", [3, 7, 49, 100, 1000])
def test_a_support_means_the_smallest_count_that_reaches_it(row_count):
    data = bm.Transactions([["a"]] * row_count)
    for support in np.arange(1, 101) / 100:
        min_count = bm.closed_itemsets(data, support).attrs["bitmine"]["min_count"]
        assert min_count == min(
            count for count in range(row_count + 1) if count / row_count >= support
        )


@pytest.mark.parametrize(
    "data", [BASKETS, pd.DataFrame({"a": pd.Series([], dtype=bool)}), [[], []]]
)
def test_an_empty_result_has_the_same_columns(data):
    empty = bm.closed_itemsets(data, 0.9)
    assert get_pairs(empty) == []
    assert empty.dtypes.equals(bm.closed_itemsets(BASKETS, 0.2).dtypes)


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ({"min_support": 0.0}, ValueError, "min_support"),
        ({"min_support": 1.5}, ValueError, "min_support"),
        ({"min_support": math.nan}, ValueError, "min_support"),
        ({"min_support": 10}, (ValueError, TypeError), "min_count"),
        ({"min_support": "0.1"}, TypeError, "min_support"),
        ({}, ValueError, "min_support.*top_k"),
        ({"min_count": 0}, ValueError, "min_count"),
        ({"min_count": 2.5}, ValueError, "min_count"),
        ({"top_k": 0}, ValueError, "top_k"),
        ({"top_k": 1, "min_len": 3, "max_len": 2}, ValueError, "above max_len"),
        ({"top_k": 1, "include": "aa"}, ValueError, "'aa'.*'a'"),
        ({"top_k": 1, "include": "a", "exclude": ["a"]}, ValueError, "both"),
        ({"top_k": 1, "algorithm": "eclat"}, ValueError, "'charm'"),
        ({"top_k": 1, "unknown": "ignore"}, ValueError, "'absent'"),
        ({"top_k": 1, "exclude": [["a"]]}, TypeError, "exclude"),
        ({"top_k": 1, "n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_an_invalid_query_names_its_parameter(query, error, message):
    with pytest.raises(error, match=message):
        bm.closed_itemsets(BASKETS, **query)


SHOPPING = [["bag", "box", "tea"], ["bag", "tea"], ["box", "jam"]]
PASSENGERS = pd.DataFrame(
    {"sex": list("fmfm"), "sex2": list("aabb"), "age": [-5, 20, 40, 60], "age>9": list("nyyy")}
)


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        set,
        frozenset,
        iter,
        np.array,
        pd.Series,
        pa.array,
        lambda x: dict(enumerate(x)).values(),
    ],
)
def test_any_iterable_is_several_items(convert):
    excluded = bm.closed_itemsets(SHOPPING, min_count=1, exclude=convert(["bag", "box"]))
    assert get_pairs(excluded) == [({"tea"}, 2), ({"jam"}, 1)]
    included = bm.closed_itemsets(SHOPPING, min_count=1, include=convert(["bag", "box"]))
    assert get_pairs(included) == [({"bag", "box", "tea"}, 1)]


def test_a_range_is_several_items():
    assert get_pairs(bm.closed_itemsets([range(5)], min_count=1, exclude=range(3))) == [({3, 4}, 1)]


@pytest.mark.parametrize("label", [("a", "b"), frozenset("ab")])
def test_an_iterable_label_is_one_item(label):
    result = bm.closed_itemsets([["a", "b", label]], min_count=1, exclude=label)
    assert get_pairs(result) == [({"a", "b"}, 1)]


@pytest.mark.parametrize("column", PASSENGERS.columns)
def test_a_column_name_excludes_its_items(column):
    data = bm.Transactions.from_categorical(PASSENGERS, bins={"age": [-1.5, 30]})
    bins = {} if column == "age" else {"age": [-1.5, 30]}
    reduced = bm.Transactions.from_categorical(PASSENGERS.drop(columns=column), bins=bins)
    expected = bm.frequent_itemsets(reduced, min_count=1)
    assert get_pairs(bm.frequent_itemsets(data, min_count=1, exclude=[column])) == get_pairs(
        expected
    )
    with pytest.raises(ValueError, match="include has the column"):
        bm.frequent_itemsets(data, min_count=1, include=column)


@pytest.mark.parametrize("miner", [bm.closed_itemsets, bm.generators, bm.count_itemsets])
def test_an_unknown_name_is_an_error_unless_allowed(miner):
    for parameter in "include", "exclude":
        with pytest.raises(ValueError, match=f"{parameter}.*'bags'.*'bag'.*unknown='absent'"):
            miner(SHOPPING, min_count=1, **{parameter: ["box", "bags"]})
    allowed = miner(SHOPPING, min_count=1, exclude=["box", "bags"], unknown="absent")
    assert allowed.equals(miner(SHOPPING, min_count=1, exclude="box"))
    assert miner(SHOPPING, min_count=1, include=["box", "bags"], unknown="absent").empty


@pytest.mark.parametrize("algorithm", ["auto", "a-close", "hash-close"])
@pytest.mark.parametrize(("top_k", "max_len"), [(50, 1), (1000, 2)])
def test_top_generators_respect_max_len_while_searching(algorithm, top_k, max_len):
    matrix = np.random.default_rng(0).random((1000, 40)) < 0.8
    query = {"max_len": max_len, "algorithm": algorithm, "max_memory": 50 << 20}
    for miner in bm.generators, bm.closed_itemsets:
        expected = miner(matrix, min_count=1, **query).head(top_k)
        assert len(expected) == min(top_k, 820 if max_len == 2 else 40)
        assert get_pairs(miner(matrix, top_k=top_k, **query)) == get_pairs(expected)


def test_attrs_are_plain_json():
    metadata = bm.closed_itemsets(BASKETS, np.float64(0.4), max_len=np.int64(3)).attrs["bitmine"]
    assert json.loads(json.dumps(metadata)) == metadata


def test_one_long_basket():
    assert get_pairs(bm.closed_itemsets([range(40)], min_count=1)) == [(set(range(40)), 1)]
    result = bm.frequent_itemsets([range(40)], top_k=41)
    assert list(result["itemsets"]) == [{item} for item in range(40)] + [{0, 1}]


@pytest.mark.parametrize("algorithm", ["auto", "a-close"])
def test_top_generators_of_one_very_long_basket(algorithm):
    data = [range(6000), [0, 1], [1, 2]]
    result = bm.generators(data, top_k=10, algorithm=algorithm, max_memory=200 << 20)
    assert get_pairs(result) == [({1}, 3), ({0}, 2), ({2}, 2), *(({i}, 1) for i in range(3, 10))]
    assert [len(closure) for closure in result["closure"]] == [1, 2, 2] + [6000] * 7


def test_top_itemsets_of_one_very_long_basket():
    data = bm.Transactions([range(70_000), [0, 1], [1, 2]])
    singles = [({1}, 3), ({0}, 2), ({2}, 2)]
    doubles = [({0, 1}, 2), ({1, 2}, 2)]
    assert get_pairs(bm.frequent_itemsets(data, top_k=6)) == [*singles, *doubles, ({3}, 1)]
    expected = doubles + [({0, item}, 1) for item in range(2, 10)]
    assert get_pairs(bm.frequent_itemsets(data, top_k=10, min_len=2)) == expected
    expected = [({7}, 1), *(({7, item}, 1) for item in range(3))]
    assert get_pairs(bm.frequent_itemsets(data, top_k=4, include=7)) == expected
    expected = [({0, 7, item}, 1) for item in range(1, 5)]
    assert get_pairs(bm.frequent_itemsets(data, top_k=4, include=7, min_len=3)) == expected
    assert get_pairs(bm.maximal_itemsets(data, top_k=10, min_count=1)) == [(set(range(70_000)), 1)]


def test_top_k_does_not_list_every_tie():
    result = bm.frequent_itemsets([range(60)], top_k=10, min_len=20)
    assert list(result["itemsets"]) == [{*range(19), last} for last in range(19, 29)]


def test_counting_past_int64_is_exact_or_refused():
    histogram = bm.count_itemsets([range(200)], min_count=1, kind="frequent")
    assert histogram["n_itemsets"].tolist() == [math.comb(200, size) for size in range(1, 201)]
    with pytest.raises(bm.ResultTooLarge):
        bm.count_itemsets([range(3000)], min_count=1, kind="frequent", max_memory=10**8)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_items_that_never_co_occur(algorithm):
    result = bm.closed_itemsets([[i // 2] for i in range(4000)], min_count=2, algorithm=algorithm)
    assert get_pairs(result) == [({item}, 2) for item in range(2000)]


def test_one_item_among_many_rare_ones():
    lines = pd.DataFrame({"basket": np.arange(200_000) // 2, "item": np.arange(200_000)})
    lines.loc[::2, "item"] = -1
    data = bm.Transactions.from_long(lines, "basket", "item")
    assert get_pairs(bm.closed_itemsets(data, min_count=2, max_memory=20_000_000)) == [
        ({-1}, 100_000)
    ]


def test_empty_columns_change_nothing():
    rows, items = zip(
        *((row, ord(item)) for row, b in enumerate(BASKETS) for item in b), strict=True
    )
    matrix = sparse.coo_array((np.ones(len(rows)), (rows, items)), shape=(5, 100_200))
    result = get_pairs(bm.closed_itemsets(matrix, min_count=2))
    assert result == [({97}, 4), ({97, 98}, 3), ({100}, 2), ({97, 98, 99}, 2)]


@pytest.mark.parametrize("miner", [bm.closed_itemsets, bm.maximal_itemsets, bm.frequent_itemsets])
@pytest.mark.parametrize("min_count", [1, 2])
def test_item_ids_beyond_16_bits(miner, min_count):
    item_pairs = [[item, item + 1] for item in range(0, 70_000, 2)]
    result = miner(item_pairs + item_pairs[-3:], min_count=min_count, min_len=2)
    expected = [(set(item_pair), 2) for item_pair in item_pairs[-3:]] + [
        (set(item_pair), 1) for item_pair in item_pairs[:-3]
    ]
    assert get_pairs(result) == expected[: 3 if min_count == 2 else None]


def test_a_very_dense_table_has_one_maximal_set():
    matrix = np.random.default_rng(0).random((5000, 32)) < 0.97
    result = bm.maximal_itemsets(matrix, 0.1)
    assert get_pairs(result) == [(set(range(32)), matrix.all(axis=1).sum())]
    assert result.attrs["bitmine"]["stats"]["nodes"] < 1000


def test_top_k_where_the_most_frequent_items_share_one_closure():
    baskets = [list(range(8))] * 9 + [[10 + size] for size in range(1, 6) for _ in range(size)]
    assert bm.closed_itemsets(baskets, top_k=4)["count"].tolist() == [9, 5, 4, 3]

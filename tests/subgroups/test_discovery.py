"""`find_subgroups` against brute force from the definitions, and against known scores."""

import datetime
from decimal import Decimal
from fractions import Fraction
from itertools import combinations
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bitmine as bm
from bitmine.subgroups import searches


def force_search(search_class):
    return mock.patch(
        "bitmine.subgroups.discovery.choose_search",
        lambda selectors, target, round_count, context: search_class(selectors, target, context),
    )


def list_selectors(frame):
    """Yield (label, group, cover) in the selectors' order, for columns with few distinct values."""
    for name, column in frame.items():
        values = sorted(column.dropna().unique())
        if column.dtype.kind == "f":
            yield from (
                (f"{name}<={t:g}", f"{name}<=", (column <= t).to_numpy()) for t in values[:-1]
            )
            yield from ((f"{name}>{t:g}", f"{name}>", (column > t).to_numpy()) for t in values[:-1])
        else:
            yield from ((f"{name}={value}", name, (column == value).to_numpy()) for value in values)


def find_by_brute_force(
    selectors, target, weights, *, top_k, max_len, min_count, size_exponent, direction, selection
):
    """Return (labels, quality) pairs. Ranks use the exact rational quality ** 4."""
    total = int(weights.sum())
    overall_mean = Fraction(weights @ target) / total
    conjunctions = [
        (
            {label for label, _, _ in chosen},
            np.logical_and.reduce([cover for _, _, cover in chosen]),
        )
        for length in range(1, max_len + 1)
        for chosen in combinations(selectors, length)
        if len({group for _, group, _ in chosen}) == length
    ]

    def rank_conjunctions(is_active):
        ranked = []
        for labels, cover in conjunctions:
            if (count := int(weights @ (cover & is_active))) >= min_count:
                difference = Fraction(weights * target @ (cover & is_active)) / count - overall_mean
                if (difference := difference if direction == "high" else -difference) > 0:
                    power = Fraction(count, total) ** int(4 * size_exponent) * difference**4
                    ranked.append((power, labels, cover))
        return sorted(ranked, key=lambda entry: -entry[0])

    is_active = np.ones(len(target), bool)
    best = rank_conjunctions(is_active)[:top_k] if selection == "top" else []
    while (
        selection == "covering" and len(best) < top_k and (ranked := rank_conjunctions(is_active))
    ):
        best.append(ranked[0])
        is_active &= ~ranked[0][2]
    return [(labels, pytest.approx(float(power) ** 0.25)) for power, labels, _ in best]


queries = st.fixed_dictionaries(
    {
        "top_k": st.sampled_from([1, 3, 8, 500]),
        "max_len": st.integers(1, 4),
        "min_count": st.sampled_from([1, 2, 7]),
        "size_exponent": st.sampled_from([0, 0.25, 0.5, 1]),
        "direction": st.sampled_from(["high", "low"]),
        "selection": st.sampled_from(["top", "covering"]),
    }
)


def generate_target(rng, row_count):
    kinds = [0.0, 1.0], [0.0, 1.0, 2.0, 5.0], [-1000.0, -0.25, 0.5, 3.0, 3.0, 4096.0]
    target = rng.choice(kinds[rng.integers(3)], row_count)
    weights = rng.integers(0, 5, row_count) if rng.random() < 0.4 else np.ones(row_count, int)
    target[rng.random(row_count) < 0.1] = np.nan
    target[:2], weights[:2] = (0, 1), 1
    return target, weights


@settings(max_examples=100)
@given(st.integers(0, 10**6), queries)
def test_both_searches_equal_brute_force(seed, query):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([8, 25, 70, 600])
    frame = pd.DataFrame(
        {
            "x": rng.choice([-1.5, 0, 2, 7, np.nan], row_count),
            "colour": pd.array(rng.choice(["red", "blue", "green", None], row_count), "str"),
            "flag": rng.random(row_count) < 0.5,
            "y": rng.choice([1.0, 2.0, 3.0], row_count),
        }
    )
    frame["copy"] = frame["flag"]
    target, weights = generate_target(rng, row_count)
    kept = ~np.isnan(target) & (weights > 0)
    expected = find_by_brute_force(
        list(list_selectors(frame[kept])), target[kept], weights[kept], **query
    )
    arguments = {"weights": weights} if (weights != 1).any() else {}
    for search_class in (searches.BranchAndBoundSearch, searches.HistogramSearch):
        with (
            force_search(search_class),
            mock.patch.object(searches, "_WORDS_PER_TIME_SLICE", 1),
            mock.patch.object(searches, "_MAX_SUBGROUPS_PER_CALL", 10 ** (1 + seed % 4)),
            mock.patch.object(searches, "_MAX_CACHED_HISTOGRAM_BYTES", seed % 3 << 20),
        ):
            result = bm.find_subgroups(frame, target, n_jobs=1 + seed % 3, **arguments, **query)
        assert list(zip(result["itemsets"], result["quality"], strict=True)) == expected
    pd.testing.assert_frame_equal(bm.evaluate_subgroups(result, frame, target, **arguments), result)


@given(st.integers(0, 10**6), queries)
def test_items_equal_brute_force(seed, query):
    rng = np.random.default_rng(seed)
    table = rng.random((40, 7)) < 0.6
    target, weights = generate_target(rng, 40)
    weights, kept = weights.clip(min=1), ~np.isnan(target)
    transactions = bm.Transactions(table, weights=weights)
    selectors = [(item, item, table[kept, item]) for item in range(7)]
    result = bm.find_subgroups(transactions, target, **query)
    expected = find_by_brute_force(selectors, target[kept], weights[kept], **query)
    assert list(zip(result["itemsets"], result["quality"], strict=True)) == expected
    pd.testing.assert_frame_equal(bm.evaluate_subgroups(result, transactions, target), result)


@pytest.mark.parametrize(
    ("target", "size_exponent", "max_len", "expected"),
    [
        ("target", 1, 3, [0.094765, 0.032558]),
        ("target", 0.5, 4, [0.139733, 0.115347]),
        ("hours_value", 0.5, 3, [423.015773 / 32_561**0.5, 269.638589 / 32_561**0.5]),
    ],
)
def test_scores_equal_pysubgroups(public_data, target, size_exponent, max_len, expected):
    frame = pd.read_csv(public_data / "real" / "adult_binned.csv.gz")
    result = bm.find_subgroups(
        frame.iloc[:, :13],
        frame[target],
        exclude=["hours"] * (target == "hours_value"),
        top_k=100,
        min_count=1,
        selection="top",
        size_exponent=size_exponent,
        max_len=max_len,
    )
    assert result["quality"].iloc[[0, -1]].tolist() == pytest.approx(expected, abs=1e-6)


def test_titanic_children_are_found_despite_identifier_columns(public_data):
    result = bm.find_subgroups(pd.read_csv(public_data / "real" / "titanic.csv"), "Survived")
    assert result["itemsets"][0] >= {"Sex=female", "Pclass<=2"}
    assert any(label.startswith("Age<=") for label in result["itemsets"][1])


def generate_table(rng, row_count=300):
    return pd.DataFrame(
        {"x": rng.normal(size=row_count), "kind": rng.choice(list("abcd"), row_count)}
    )


@pytest.mark.parametrize("distribution", ["standard_cauchy", "random"])
def test_noise_is_significant_no_more_often_than_alpha(distribution):
    rng = np.random.default_rng(0)
    results = [
        bm.find_subgroups(
            generate_table(rng, 100), getattr(rng, distribution)(100), alpha=0.05, bins=4, top_k=1
        )
        for _ in range(100)
    ]
    assert sum(map(len, results)) <= 9  # The 97th percentile of Binomial(100, 0.05).


def test_a_planted_effect_is_significant_with_weights_as_with_repeated_rows():
    rng = np.random.default_rng(0)
    frame = generate_table(rng).round(1)
    frame["y"] = rng.normal(size=300) + 3 * ((frame["x"] > 0) & (frame["kind"] == "b"))
    frame["n"] = rng.integers(1, 3, 300)
    result = bm.find_subgroups(frame, "y", weights="n", alpha=0.05, bins=64)
    assert (result["itemsets"][0], result["p_adjusted"][0]) == ({"x>0", "kind=b"}, 0.005)
    repeated = frame.loc[frame.index.repeat(frame["n"]), ["x", "kind", "y"]]
    assert result.equals(bm.find_subgroups(repeated, "y", alpha=0.05, bins=64))


def test_a_dominant_value_takes_one_threshold():
    gain = np.r_[np.zeros(9000), np.arange(1, 1001)]
    result = bm.find_subgroups(pd.DataFrame({"gain": gain}), gain > 500, bins=4, top_k=1)
    assert (result["itemsets"][0], result.attrs["bitmine"]["stats"]["selectors"]) == (
        {"gain>500"},
        8,
    )


DAYS = pd.date_range("2024-03-01", periods=4)


@pytest.mark.parametrize(
    ("values", "label"),
    [
        (DAYS, "x>2024-03-02"),
        (DAYS.tz_localize("Europe/Paris"), "x>2024-03-02 00:00:00+01:00"),
        ([datetime.date(2024, 3, day) for day in range(1, 5)], "x>2024-03-02"),
        (DAYS - DAYS[0], "x>1 days 00:00:00"),
        (np.array([0.1, 0.2, 0.3, 0.4], np.float32), "x>0.2"),
        (pd.array([None, 2**60 + 1, 2**60 + 2, 2**60 + 3], "Int64"), f"x>{2**60 + 1}"),
        ([-np.inf, -np.inf, 0, np.inf], "x>-inf"),
        (pd.array([*map(Decimal, "1234")], pd.ArrowDtype(pa.decimal128(5, 2))), "x>2"),
        (pd.Series((DAYS - DAYS[0]).tolist(), dtype=object), "x>1 days 00:00:00"),
        (
            [day.tz_localize(zone) for day, zone in zip(DAYS, ["UTC", "CET"] * 2, strict=True)],
            "x>2024-03-01 23:00:00+00:00",
        ),
        (pd.Categorical([1, 2, 3, 3]), "x=3"),
        (["a", None, 7, "7"], "x=7"),
        (["a", "b", "c=d", " c=d"], "x=c=d"),
    ],
)
def test_a_label_selects_the_same_rows_when_it_is_parsed(values, label):
    frame, target = pd.DataFrame({"x": values}), [False, False, True, True]
    tables = [frame] if frame["x"].dtype in (object, "category") else [frame, pl.from_pandas(frame)]
    for table in tables:
        result = bm.find_subgroups(table, target, min_count=2)
        assert result["itemsets"].tolist() == [{label}]
        assert bm.cover_subgroups(result, table).iloc[:, 0].tolist() == target


def test_a_series_target_is_aligned_by_index_and_its_column_gives_no_selector():
    frame = generate_table(np.random.default_rng(0))
    frame["y"] = frame["kind"] == "a"
    result = bm.find_subgroups(frame, frame["y"].sort_values())
    assert result["itemsets"].tolist() == [{"kind=a"}]


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ([1] * 300, {}, "1 in every row"),
        ([0, 1], {}, "each of 300 rows"),
        ([None] * 300, {}, "No row has a target"),
        ([np.inf, *range(299)], {}, "infinite at row index 0"),
        ([1e307, *range(299)], {}, "overflow"),
        ("kind", {}, r"target=\(column == "),
        ("z", {}, "no column 'z'"),
        ("x", {"exclude": "knid"}, "kind"),
        ("x", {"size_exponent": 2}, "size_exponent"),
        ("x", {"selection": "best"}, "selection"),
        ("x", {"max_results": 1}, "max_results"),
    ],
)
def test_bad_arguments_are_named(target, arguments, message):
    frame = generate_table(np.random.default_rng(0)).assign(y=range(300))
    with pytest.raises((ValueError, TypeError), match=message):
        bm.find_subgroups(frame, target, **arguments)


def test_a_sparse_column_equals_its_dense_form():
    frame = generate_table(np.random.default_rng(0))
    target = (frame["x"] > 0).to_numpy()
    result = bm.find_subgroups(frame.astype({"x": "Sparse[float64]"}), target)
    assert result.equals(bm.find_subgroups(frame, target))


def test_a_constant_added_to_the_target_leaves_the_qualities_unchanged():
    frame = generate_table(np.random.default_rng(0))
    target = (frame["x"] > 0.3).to_numpy()
    expected = bm.find_subgroups(frame, target)["quality"].tolist()
    assert bm.find_subgroups(frame, target + 1e15)["quality"].tolist() == pytest.approx(expected)


def test_a_covering_subgroup_is_no_more_significant_than_an_earlier_one():
    # The rows that a and b share lower both means, and a removes them from b.
    counts = [60, 10, 60, 200]
    frame = pd.DataFrame({"a": [1, 1, 0, 0], "b": [0, 1, 1, 0]}).loc[np.arange(4).repeat(counts)]
    target = np.repeat([12.0, -60.0, 8.0, -3.0], counts)
    arguments = {"max_len": 1, "top_k": 2}
    candidates = bm.find_subgroups(frame, target, **arguments)
    assert candidates["quality"][1] > candidates["quality"][0]
    p_values = bm.find_subgroups(frame, target, alpha=0.999, **arguments)["p_adjusted"]
    assert p_values[0] == p_values[1] > 0.05
    assert bm.find_subgroups(frame, target, alpha=0.05, **arguments).empty


def test_many_thresholds_bin_like_few():
    frame = pd.DataFrame({"x": np.r_[np.nan, np.random.default_rng(0).permutation(1000)]})
    result = bm.find_subgroups(frame, (frame["x"] > 876).to_numpy(), bins=10**6, max_len=1)
    assert result[["itemsets", "count"]].to_numpy().tolist() == [[{"x>876"}, 123]]


def test_a_max_len_above_the_longest_transaction_takes_no_memory():
    transactions = bm.Transactions([[item, (item + 1) % 2000] for item in range(2000)])
    result = bm.find_subgroups(
        transactions, np.arange(2000) == 5, max_len=10**6, min_count=1, max_memory=16 << 20
    )
    assert result["itemsets"].tolist() == [{5, 6}]


@pytest.mark.parametrize(
    ("label", "values", "expected"),
    [
        ("x>0", [True, False], [True, False]),
        ("x=True", [1.0, 0.0], [True, False]),
        ("x=3.0", [3, 4], [True, False]),
        ("x<=3", [None, None], [False, False]),
        ("x=2024-03-01", DAYS[:2], [True, False]),
    ],
)
def test_a_selector_applies_to_equal_values_of_another_dtype(label, values, expected):
    assert (
        bm.cover_subgroups([{label}], pd.DataFrame({"x": values})).iloc[:, 0].tolist() == expected
    )


@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("x=male", [0, 1]),
        ("x>=3", [0, 1]),
        ("x>2024-03-02", DAYS.tz_localize("Asia/Tokyo")),
        ("x>2024-03-02 00:00:00+01:00", DAYS),
    ],
)
def test_a_selector_that_does_not_apply_to_its_column_is_an_error(label, values):
    with pytest.raises(ValueError, match="does not apply to column 'x'"):
        bm.cover_subgroups([{label}], pd.DataFrame({"x": values}))


def test_a_histogram_with_billions_of_subgroups_is_searched_in_short_calls():
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 4)))
    with (
        force_search(searches.HistogramSearch),
        mock.patch.object(searches, "search_histograms") as search_histograms,
    ):
        bm.find_subgroups(frame, np.arange(200), max_len=8)
    assert max(call.args[-1] for call in search_histograms.call_args_list) == 64 + 32 * 31 // 2


def test_a_tuple_target_an_absent_name_and_a_huge_min_count_are_accepted():
    frame, target = pd.DataFrame({"x": [1, 2, 3, 4]}), (0, 0, 1, 1)
    result = bm.find_subgroups(frame, target, min_count=1, exclude="id", unknown="absent")
    assert result["itemsets"].tolist() == [{"x>2"}]
    assert bm.find_subgroups(frame, target, min_count=10**30).empty

"""The widget's Python side, against pandas and the definitions."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from bitmine.cli import main
from tests.explorer.results import (
    RESULT_FACTORIES,
    build_irregular_frame,
    generate_customers,
    generate_labeled_baskets,
    generate_sequences,
)


def run_query(explorer, **changes):
    explorer.query = explorer.schema["initialQuery"] | changes
    return explorer.view


def get_rows(records):
    return [record["row"] for record in records]


@given(
    term=st.sampled_from(["", "ea", "BUTTER", '"jam"', "eggs, flour", "nothing"]),
    side=st.sampled_from(["any", "0", "1"]),
    min_confidence=st.none() | st.floats(0, 1),
    max_count=st.none() | st.integers(40, 200),
    sort_column=st.integers(0, 9),
    is_descending=st.booleans(),
    page=st.integers(0, 12),
)
def test_queries_match_pandas(
    rules, term, side, min_confidence, max_count, sort_column, is_descending, page
):
    explorer = bm.explore_patterns(rules)
    ranges = {"3": [min_confidence, None], "6": [None, max_count]}
    order = {"sortColumn": sort_column, "isDescending": is_descending}
    view = run_query(explorer, searches={side: term}, ranges=ranges, page=page, **order)
    itemsets = rules["antecedents"] | rules["consequents"]
    text = (itemsets if side == "any" else rules.iloc[:, int(side)]).sets.join("|")
    is_expected = (rules["confidence"] >= (min_confidence or 0)) & (
        rules["count"] <= (max_count or np.inf)
    )
    for word in term.lower().replace('"', "").split(", "):
        is_expected &= text.str.contains(word)
    name = rules.columns[sort_column]
    expected = rules[is_expected].sort_values(name, ascending=not is_descending, kind="stable")
    pd.testing.assert_frame_equal(explorer.selection, expected)
    start = 10 * min(page, max(0, len(expected) - 1) // 10)
    assert get_rows(view["records"]) == expected.index[start : start + 10].tolist()
    assert view["matchCount"] == sum(view["histograms"]["4"]) == len(expected)
    assert sum(count for _, _, count, _ in view["markers"]) == len(expected)


def test_histograms_match_numpy():
    values = np.random.default_rng(0).normal(size=500)
    frame = pd.DataFrame({"itemsets": [{"a"}] * 500, "linear": values, "log": np.exp(values)})
    histograms = bm.explore_patterns(frame).view["histograms"]
    assert histograms["1"] == histograms["2"] == np.histogram(values, 25)[0].tolist()


@pytest.mark.parametrize("is_descending", [False, True])
def test_missing_values_sort_last(is_descending):
    frame = build_irregular_frame().reset_index(drop=True)
    explorer = bm.explore_patterns(frame)
    expected = frame.sort_values("score", ascending=not is_descending, kind="stable").index
    for page in range(6):
        view = run_query(explorer, sortColumn=1, isDescending=is_descending, page=page)
        assert get_rows(view["records"]) == expected[10 * page :][:10].tolist()


def test_quoted_terms_match_whole_labels():
    explorer = bm.explore_patterns(pd.DataFrame({"itemsets": [{"tea"}, {"Steak"}, {"a,b"}, {"a"}]}))
    for term, expected_rows in {"tea": [0, 1], '"TEA"': [0], '"a,b"': [2], "a, k": [1]}.items():
        assert get_rows(run_query(explorer, searches={"0": term})["records"]) == expected_rows


@pytest.mark.parametrize("row", range(0, 100, 9))
def test_rule_details_match_the_definitions(rules, transactions, row):
    explorer = bm.explore_patterns(rules, transactions)
    explorer.selected_row = row
    antecedent, consequent = rules.iloc[row, :2]
    onehot = bm.datasets.synthetic_onehot(2000)
    left, right = (onehot[list(side)].all(axis=1) for side in (antecedent, consequent))
    cells = [left & right, left & ~right, ~left & right, ~left & ~right]
    assert explorer.details["contingency"] == [cell.sum() for cell in cells]
    for name, is_related in (("general", frozenset.__lt__), ("specific", frozenset.__gt__)):
        expected_rows = [
            other.Index
            for other in rules.itertuples()
            if other.consequents == consequent and is_related(other.antecedents, antecedent)
        ]
        assert explorer.details[name]["count"] == len(expected_rows)
        assert set(get_rows(explorer.details[name]["records"])) <= set(expected_rows)
    for examples, cell in zip(explorer.details["examples"], cells[:2], strict=True):
        assert examples["count"] == cell.sum()
        assert [(record["key"], set(*record["events"])) for record in examples["records"]] == [
            (str(key), set(onehot.columns[onehot.loc[key]])) for key in onehot.index[cell][:5]
        ]


def iterate_details(result, data=None, **options):
    explorer = bm.explore_patterns(result, data, **options)
    assert len(result) > 1
    for row in range(0, len(result), 1 + len(result) // 15):
        explorer.selected_row = row
        counts = [examples["count"] for examples in explorer.details["examples"]]
        yield result.iloc[row], explorer.details, counts


def test_concatenated_results_keep_their_own_totals():
    sizes = (300, 500)
    parts = [bm.association_rules(bm.datasets.synthetic_onehot(n), 0.05).head(1) for n in sizes]
    totals = [sum(details["contingency"]) for _, details, _ in iterate_details(pd.concat(parts))]
    assert totals == [300, 500]


@pytest.mark.parametrize("direction", ["high", "low"])
def test_subgroup_details(direction):
    customers = generate_customers()
    result = bm.find_subgroups(customers, "left", direction=direction, selection="top")
    for subgroup, details, counts in iterate_details(result, customers, target="left"):
        is_member = bm.cover_subgroups([subgroup["itemsets"]], customers).iloc[:, 0]
        cells = pd.crosstab(~is_member, ~customers["left"]).to_numpy()
        assert details["contingency"] == cells.ravel().tolist()
        assert counts == cells[0, :: 1 if direction == "high" else -1].tolist()
        example = details["examples"][0]["records"][0]
        assert example["events"][0][0] == f"age={customers['age'][int(example['key'])]}"


def test_subgroups_of_a_numeric_target_have_examples_but_no_contingency_table():
    customers = generate_customers()
    result = bm.find_subgroups(customers, "age", selection="top")
    for subgroup, details, counts in iterate_details(result, customers):
        assert details["contingency"] is None
        assert counts == [subgroup["count"]]


def test_group_comparison_details():
    onehot, groups = generate_labeled_baskets()
    result = RESULT_FACTORIES["groups"]()
    for pattern, details, counts in iterate_details(result, onehot, target=groups):
        is_match = onehot[list(pattern["itemsets"])].all(axis=1)
        cells = pd.crosstab(~is_match, groups != pattern["group"]).to_numpy()
        assert details["contingency"] == cells.ravel().tolist()
        assert counts == cells[0].tolist()
        in_group = result.loc[result["group"] == pattern["group"], "itemsets"]
        assert details["specific"]["count"] == (in_group > pattern["itemsets"]).sum()


@pytest.mark.parametrize("max_gap", [None, 1])
def test_sequence_details(max_gap):
    sequences = generate_sequences()
    result = bm.find_sequential_patterns(sequences, 0.2, max_gap=max_gap)
    for pattern, details, counts in iterate_details(result, sequences):
        assert counts == [pattern["count"]]
        sequence = bm.Sequences([pattern["patterns"]])
        subsequence_count = sum(sequence.count(p, unknown="absent") for p in result["patterns"])
        assert details["general"]["count"] == subsequence_count - 1
        example = details["examples"][0]["records"][0]
        assert list(map(set, example["events"])) == sequences[int(example["key"])]
    rules = bm.find_sequential_rules(sequences, 0.1, max_gap=max_gap)
    for rule, details, counts in iterate_details(rules, sequences):
        assert counts == [rule["count"], rule["antecedent_count"] - rule["count"]]
        assert details["contingency"] is None


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_state_is_strict_json(name):
    result = RESULT_FACTORIES[name]()
    explorer = bm.explore_patterns(result)
    explorer.selected_row = len(result) - 1 if len(result) else None
    state = explorer.get_state(["schema", "query", "view", "details"])
    assert json.loads(json.dumps(state, allow_nan=False)) == state
    assert explorer.selection.equals(result)


def test_view_size_does_not_grow_with_the_result(rules):
    values = np.random.default_rng(0).uniform(0.1, 1, (2, 200_000))
    large = rules.sample(200_000, replace=True, random_state=0)
    view = bm.explore_patterns(large.assign(support=values[0], confidence=values[1])).view
    assert len(view["markers"]) == 50 * 40
    assert len(json.dumps(view)) < 70_000


def test_invalid_input_raises(rules, transactions):
    with pytest.raises(TypeError, match="Transactions"):
        bm.explore_patterns(transactions)
    with pytest.raises(ValueError, match="no column of itemsets"):
        bm.explore_patterns(rules[["support"]])
    with pytest.raises(ValueError, match="no item in common"):
        bm.explore_patterns(rules, [[1, 2], [3]])
    categorized = transactions.add_taxonomy({"jam": "spreads"})
    with pytest.raises(ValueError, match="mined with a taxonomy"):
        bm.explore_patterns(bm.association_rules(categorized, top_k=5), transactions)


def test_report_contains_only_the_cells_of_the_result(tmp_path):
    baskets = pd.Series({f"secret key {i}": ["bread", "jam", f"secret {i}"] for i in range(9)})
    closed = bm.closed_itemsets(baskets, min_count=1).rename(lambda row: f"secret row {row}")
    bm.save_report(closed.head(1), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert '["bread","jam"]' in page
    assert "secret" not in page


def test_report_refuses_too_many_rows_and_other_extensions(rules, tmp_path):
    with pytest.raises(bm.ResultTooLarge, match=r"100,001.*top_k"):
        bm.save_report(rules.iloc[[0] * 100_001], tmp_path / "report.html")
    with pytest.raises(ValueError, match="extension"):
        bm.save_report(rules, tmp_path / "report.csv")
    assert not list(tmp_path.iterdir())


def test_anywidget_is_required_only_for_the_widget(tmp_path):
    script = f"""
import sys
sys.modules["anywidget"] = None
import pandas, bitmine as bm
result = pandas.DataFrame(dict(itemsets=[set("ab")]))
bm.save_report(result, {str(tmp_path / "report.html")!r})
bm.explore_patterns(result)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "requires anywidget: pip install anywidget" in process.stderr.splitlines()[-1]
    assert (tmp_path / "report.html").exists()


def test_command_writes_a_report(tmp_path):
    (tmp_path / "baskets.dat").write_text("1 2\n1 2\n3\n")
    path = tmp_path / "report.html"
    assert main(["rules", str(tmp_path / "baskets.dat"), "--min-count", "2", "-o", str(path)]) == 0
    assert '"title":"2 rules"' in path.read_text("utf-8")

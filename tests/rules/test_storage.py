"""Rules through `save`, `load` and the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bitmine as bm
from bitmine.cli import main
from tests.rules.strategies import BASKETS

BOARDS = Path(__file__).parents[2] / "data" / "tic_tac_toe.csv"
SPECIAL_LABELS = ["x,y", "it's", "a | b", "=1+1", "<b>", "$x$", 7, "7"]
EXTENSIONS = ["parquet", "csv", "xlsx"]


def check_round_trip(rules, path):
    bm.save(rules, path)
    loaded = bm.load(path)
    pd.testing.assert_frame_equal(loaded, rules, check_exact=True)
    assert loaded.attrs == rules.attrs
    return loaded


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_loaded_rules_are_equal_and_usable(tmp_path, extension):
    baskets = [[*SPECIAL_LABELS[start : start + 3], "always"] for start in range(6)]
    query = {"kind": "non-redundant", "alpha": 1, "measures": ["conviction", "odds_ratio"]}
    rules = bm.association_rules(baskets, min_count=1, **query)
    assert np.isinf(rules["conviction"]).any()
    assert rules["conviction"].hasnans
    loaded = check_round_trip(rules, tmp_path / f"rules.{extension}")
    assert set().union(*loaded["antecedents"]) >= set(SPECIAL_LABELS)
    for function in bm.evaluate_rules, bm.select_rules, bm.recommend:
        pd.testing.assert_frame_equal(function(loaded, baskets[1:]), function(rules, baskets[1:]))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_empty_filtered_and_derived_tables_are_saved(tmp_path, extension):
    rules = bm.association_rules(BASKETS, min_count=2)
    derived = (
        function(rules, [["a"], ["b", "c"]]) for function in (bm.evaluate_rules, bm.select_rules)
    )
    for table in (
        bm.association_rules(BASKETS, 0.9),
        rules.iloc[::-2],
        *derived,
        bm.recommend(rules, BASKETS),
    ):
        check_round_trip(table, tmp_path / f"rules.{extension}")
    check_round_trip(bm.deduplicate_rules(rules), tmp_path / f"distinct.{extension}")
    pairs = bm.find_negative_pairs(BASKETS, min_count=2, alpha=None)
    check_round_trip(pairs, tmp_path / f"pairs.{extension}")
    check_round_trip(bm.evaluate_recommendations(rules, BASKETS), tmp_path / f"scores.{extension}")


@pytest.mark.parametrize(
    ("flags", "query"),
    [
        ("--consequent winner=x --alpha 0.05", {"consequent": "winner=x", "alpha": 0.05}),
        ("--kind non-redundant --min-lift 1.2", {"kind": "non-redundant", "min_lift": 1.2}),
        ("--kind all --by phi --top-k 7", {"kind": "all", "by": "phi", "top_k": 7}),
        ("--antecedent winner=o --measures zhang", {"antecedent": "winner=o", "measures": "zhang"}),
        ("--exclude winner=x --max-len 2", {"exclude": "winner=x", "max_len": 2}),
    ],
)
def test_the_command_gives_the_librarys_rules(tmp_path, flags, query):
    output_path = tmp_path / "rules.parquet"
    arguments = [
        "rules",
        str(BOARDS),
        "--layout",
        "categorical",
        "--min-count",
        "50",
        *flags.split(),
    ]
    assert main([*arguments, "-o", str(output_path)]) == 0
    data = bm.read_transactions(BOARDS, "categorical")
    expected = bm.association_rules(data, min_count=50, **query)
    assert len(expected)
    pd.testing.assert_frame_equal(bm.load(output_path), expected, check_exact=True)


def test_the_command_finds_negative_pairs_and_deduplicates_rules_with_a_taxonomy(tmp_path):
    baskets, parents = [[1, 3]] * 20 + [[2, 4]] * 15 + [[1, 4]], {1: "odd", 3: "odd", "odd": "all"}
    (tmp_path / "baskets.dat").write_text("".join(f"{a} {b}\n" for a, b in baskets))
    (tmp_path / "parents.csv").write_text("item,parent\n1,odd\n3,odd\nodd,all\n")
    data = bm.Transactions(baskets).add_taxonomy(parents)
    rules = bm.association_rules(data, min_count=1, kind="all", max_lift=1)
    for command, expected in {
        "negative-pairs": bm.find_negative_pairs(data, min_count=1),
        "rules --kind all --max-lift 1 --deduplicate": bm.deduplicate_rules(rules),
    }.items():
        files = [tmp_path / "baskets.dat", "--layout=fimi", "--taxonomy", tmp_path / "parents.csv"]
        output_path = tmp_path / "result.parquet"
        assert (
            main([*command.split(), *map(str, [*files, "-o", output_path, "--min-count=1"])]) == 0
        )
        assert len(expected)
        pd.testing.assert_frame_equal(bm.load(output_path), expected)

import numpy as np
import pandas as pd
import pytest

import bitmine as bm
from bitmine.cli import main

LONG = ["--transaction", "order", "--item", "product"]


@pytest.fixture(scope="module")
def lines():
    lines = bm.datasets.synthetic_order_lines(500)
    has_jam = (lines["product"] == "jam").groupby(lines["order"]).transform("any")
    return lines.assign(paid=lines.index % 7 - 1.5, shop=np.where(has_jam, "Ayr", "Ely"))


@pytest.fixture(scope="module")
def people():
    table = pd.DataFrame({"age": np.arange(60.0), "region": ["NA", "EU", "EU"] * 20})
    table["loss"] = 1 * ((table["age"] < 30) & (table["region"] == "NA"))
    table.loc[59, "age"] = np.nan
    return table


@pytest.fixture
def run_command(tmp_path):
    """Return a function that writes a table, runs a subcommand on it, and loads the result."""

    def run(command, table, *words, suffix="csv", output="result.parquet"):
        path, output_path = tmp_path / f"data.{suffix}", tmp_path / output
        getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
        status = main([command, str(path), *map(str, words), "-o", str(output_path)])
        return bm.load(output_path) if status == 0 and output.endswith("parquet") else status

    return run


def assert_same_rows(actual, expected):
    assert len(expected)
    assert actual.to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_subgroups_of_a_table(run_command, people, suffix):
    words = "--target", "loss", "--bins", 64, "--min-count", 2, "--ignore", "copy"
    actual = run_command("subgroups", people.assign(copy=people["loss"]), *words, suffix=suffix)
    assert_same_rows(actual, bm.find_subgroups(people, "loss", bins=64, min_count=2))
    assert actual["itemsets"][0] == {"age<=27", "region=NA"}


def test_subgroups_of_a_long_table(run_command, lines):
    lines = lines.assign(late=1 * (lines["shop"] == "Ayr"))
    transactions = bm.Transactions.from_long(lines, "order", "product", attributes="late")
    for target in ("late", "jam"):
        words = "--attributes", "late", "--target", target
        actual = run_command("subgroups", lines, *LONG, *words)
        assert_same_rows(actual, bm.find_subgroups(transactions, target))


def test_numeric_column_with_a_missing_token_is_an_error(run_command, people, capsys):
    table = people.astype({"age": object}).fillna("?")
    assert run_command("subgroups", table, "--target", "loss") == 1
    assert "column 'age' has '?'" in capsys.readouterr().err
    actual = run_command("subgroups", table, "--target", "loss", "--na-values", "?")
    assert_same_rows(actual, bm.find_subgroups(people, "loss"))


def test_compare(run_command, lines, people):
    transactions = bm.Transactions.from_long(lines, "order", "product", attributes="shop")
    actual = run_command("compare", lines, *LONG, "--by", "shop", "--min-support", "10%")
    assert_same_rows(actual, bm.compare_groups(transactions, "shop", min_support=0.1))
    words = "--layout", "categorical", "--ignore", "age", "--by", "loss", "--top-k", 1
    actual = run_command("compare", people, *words)
    assert actual["group"].tolist() == ["loss=0", "loss=1"]
    assert actual["itemsets"].tolist() == [{"region=EU"}, {"region=NA"}]


def test_values(run_command, lines):
    transactions = bm.Transactions.from_long(lines, "order", "product", value="paid")
    words = *LONG, "--value", "paid", "--min-count", 9, "--top-k", 5
    query = {"min_count": 9, "top_k": 5, "by": "value"}
    expected = bm.closed_itemsets(transactions, **query)
    assert_same_rows(run_command("values", lines, *words), expected)
    expected = bm.frequent_itemsets(transactions, **query)
    assert_same_rows(run_command("frequent", lines, *words, "--by", "value"), expected)


def test_output_formats(run_command, lines, people, capsys):
    words = *LONG, "--by", "shop", "--top-k", 3
    assert run_command("compare", lines, *words, output="result.html") == 0
    assert run_command("subgroups", people, "--target", "loss", output="result.html") == 0
    assert run_command("compare", lines, *words, output="result.dat") == 1
    assert "has no field for the group" in capsys.readouterr().err

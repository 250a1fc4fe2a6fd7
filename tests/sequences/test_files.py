"""`read_sequences`, the subcommands, and the published counts of public files."""

import gzip
import io

import pandas as pd
import pytest

import bitmine as bm
from bitmine.cli import main

SPMF = "1 3 -1 2 -1 -2\n2 -1 1 -1 -2\n1 3 -1 4 -1 2 -1 -2\n"
EXPECTED = ["{1, 3} -> {2}", "{2} -> {1}", "{1, 3} -> {4} -> {2}"]
ORDERS = "user,date,product\nu,2024-03-20,2\nu,2024-03-01,3\nv,2024-01-09,2\nu,2024-03-01,1\n"
COLUMNS = {"sequence": "user", "time": "date", "item": "product"}


def read_text(text, **arguments):
    return list(map(str, bm.read_sequences(io.StringIO(text), **arguments)))


@pytest.mark.parametrize(
    "text",
    [
        SPMF,
        "\ufeff" + SPMF.replace("\n", " \r\n\r\n"),
        SPMF.replace(" ", " \t").rstrip(),
        SPMF.replace("-1 -2", "-2"),
        SPMF.replace(" -2", ""),
        SPMF.replace("1 3", "<0> 3 1 3"),
        "# A comment\n% another\n@CONVERTED_FROM_TEXT\n" + SPMF,
    ],
)
def test_spmf_variants(text):
    assert read_text(text) == EXPECTED


def test_item_names_empty_events_and_compression(tmp_path):
    text = "@ITEM=1=café au lait\n@ITEM=-1=|\n1 -1 -1 tea -1 -2\n-2\n"
    (path := tmp_path / "names.spmf.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    sequences = bm.read_sequences(path, encoding="cp1252")
    assert list(sequences) == [({"café au lait"}, set(), {"tea"}), ()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Cut short\n" + SPMF[:-5], "line 4 is not one SPMF sequence"),
        (SPMF.replace("\n", " ", 1), "line 1 is not one SPMF sequence"),
        ("1[5] -1 2[3] -1 -2 SUtility:8\n", "line 1"),
        (ORDERS, "Pass sequence='COLUMN', time='COLUMN', item='COLUMN'"),
        ("\n", "no data"),
    ],
)
def test_malformed_spmf_is_refused(text, message):
    with pytest.raises(bm.FileFormatError, match=message):
        read_text(text)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_long_tables(tmp_path, suffix):
    lines, path = pd.read_csv(io.StringIO(ORDERS), parse_dates=["date"]), tmp_path / f"t{suffix}"
    getattr(lines, f"to_{suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
    sequences = bm.read_sequences(path, **COLUMNS)
    assert (list(map(str, sequences)), [*sequences.index]) == (["{1, 3} -> {2}", "{2}"], [*"uv"])
    assert [sequences.count([1, 2], max_gap=gap) for gap in ("18D", "19D")] == [0, 1]


def test_times_are_never_sorted_as_text():
    assert read_text("user,date,product\nu,10.5,a\nu,9.25,b\n", **COLUMNS) == ["{b} -> {a}"]
    text = "user,date,product\nu,01/02/2024,a\nu,02/01/2024,b\n"
    with pytest.raises(
        bm.FileFormatError, match=r"'01/02/2024' at line 2.*\n.*'%d/%m/%Y'.*\n.*'%m/%d/%Y'"
    ):
        read_text(text, **COLUMNS)
    assert read_text(text, **COLUMNS, time_format="%d/%m/%Y") == ["{b} -> {a}"]
    assert read_text(text, **COLUMNS, time_format="%m/%d/%Y") == ["{a} -> {b}"]
    with pytest.raises(bm.FileFormatError, match="'01/02/2024' at line 2, which is not of"):
        read_text(text, **COLUMNS, time_format="%Y-%m-%d")


@pytest.mark.parametrize("times", [("1.5", "2", "3"), ("2024-01-01", "2024-01-02", "2024-01-03")])
@pytest.mark.parametrize(("suffix", "location"), [(".csv", "line 6"), (".parquet", "row 5")])
def test_an_unparsable_time_names_the_line(tmp_path, times, suffix, location):
    frame = pd.DataFrame(
        {"user": "u", "date": [times[0], *times, "soon"], "product": [*"abcde"], "quantity": 1}
    )
    frame.loc[2, "quantity"] = -1  # This event is dropped.
    path = tmp_path / f"lines{suffix}"
    (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
    with pytest.raises(bm.FileFormatError, match=f"'soon' at {location}"):
        bm.read_sequences(path, **COLUMNS, quantity="quantity")


@pytest.mark.parametrize(("cell", "column"), [("2024-01-09", "date"), ("v", "user")])
def test_a_missing_time_or_key_names_the_line(cell, column):
    with pytest.raises(bm.FileFormatError, match=f"'{column}' has no value .* line 4"):
        read_text(ORDERS.replace(cell, ""), **COLUMNS)


def test_a_long_table_needs_all_three_columns():
    with pytest.raises(ValueError, match="sequence=, time= and item="):
        read_text(ORDERS, item="product")


def test_subcommands(tmp_path, capsys):
    def run_command(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out.splitlines()

    (spmf := tmp_path / "s.spmf").write_text(SPMF)
    (orders := tmp_path / "orders.csv").write_text(ORDERS)
    closed = "sequences", spmf, "--min-count", 2, "--closed", "--min-len", 2
    assert run_command(*closed, "--format", "spmf") == ["1 3 -1 2 -1 #SUP: 2"]
    assert run_command(*closed)[1].startswith('"{1, 3} -> {2}",0.66')
    assert run_command(*closed, "--format", "table")[-1] == "1 sequential pattern in 3 sequences."
    run_command(*closed, "--max-gap", 1, "-o", tmp_path / "out.xlsx")
    assert bm.load(tmp_path / "out.xlsx")["patterns"].tolist() == [({1, 3},)]
    columns = [word for name, column in COLUMNS.items() for word in (f"--{name}", column)]
    rules = "sequential-rules", orders, *columns, "--min-count", 1, "--format", "spmf"
    assert run_command(*rules, "--max-gap", "19D")[-1] == "1 3 -1 ==> 2 #SUP: 1 #CONF: 1"
    assert run_command(*rules, "--max-gap", "18D") == []


@pytest.mark.parametrize(
    ("name", "conditions", "pattern_count"),
    [
        ("sign", {"min_count": 146}, 9_718),
        ("sign", {"min_count": 73}, 110_417),
        ("bms1", {"min_count": 36}, 461_521),
        ("leviathan", {"min_count": 117}, 33_387),
        ("kosarak10k", {"min_count": 20}, 19_477),
        ("sign", {"min_count": 146, "closed": True}, 9_717),
        ("sign", {"min_count": 292, "closed": True}, 518),
        ("kosarak10k", {"min_count": 20, "closed": True}, 8_102),
        ("leviathan", {"min_count": 29, "max_gap": 1}, 1_421),
        ("sign", {"min_count": 37, "max_gap": 3}, 508),
        ("online_retail_customers", {"min_support": 0.02}, 5_947),
    ],
)
def test_public_counts(public_data, name, conditions, pattern_count):
    sequences = bm.read_sequences(public_data / "sequences" / f"{name}.spmf.gz")
    result = bm.find_sequential_patterns(sequences, **conditions)
    assert len(result) == pattern_count
    for pattern, count in result.sample(10, random_state=0)[["patterns", "count"]].to_numpy():
        assert sequences.count(pattern, max_gap=conditions.get("max_gap")) == count


def test_a_table_without_lines_has_no_sequences():
    sequences = bm.read_sequences(io.StringIO("user,date,product\n"), **COLUMNS)
    assert bm.find_sequential_patterns(sequences, 0.5, max_gap="30D").empty

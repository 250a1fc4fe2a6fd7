import inspect
import io
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import bitmine as bm
from bitmine.cli import commands, flags, main

ROOT = Path(__file__).parents[2]
BOOKSTORE = ROOT / "data" / "bookstore.txt"
BASKETS = ROOT / "data" / "synthetic_baskets.csv"
TRANSACTIONS = [[1, 2, 7], [1, 2, 7], [1, 2], [1, 9], [9]]


@pytest.fixture
def fimi_path(tmp_path):
    (tmp_path / "d.dat").write_text(
        "".join(" ".join(map(str, basket)) + "\n" for basket in TRANSACTIONS)
    )
    return tmp_path / "d.dat"


@pytest.fixture
def bitmine(capsys):
    """Return a function that checks the exit status and returns stdout, or stderr on failure."""

    def run_command(*words, status=0):
        try:
            assert main([str(word) for word in words]) == status
        except SystemExit as stop:
            assert stop.code == status  # noqa: PT017
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run_command


def parse_counts(text):
    table = pd.read_csv(io.StringIO(text))
    return dict(zip(table["itemsets"], table["count"], strict=True))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("closed --min-count 2", {"{1}": 4, "{1, 2}": 3, "{9}": 2, "{1, 2, 7}": 2}),
        ("closed --min-support 60% --algorithm a-close", {"{1}": 4, "{1, 2}": 3}),
        ("closed --min-support 0.4 --include 7", {"{1, 2, 7}": 2}),
        (
            "closed --top-k 1 --exclude 1 99 --unknown absent --max-memory 1G --no-progress",
            {"{2}": 3},
        ),
        ("closed --min-count 1 --exclude 1,2", {"{7}": 2, "{9}": 2}),
        ("closed --min-support 1", {}),
        ("frequent --min-count 3 --no-sort --n-jobs 1", {"{1}": 4, "{2}": 3, "{1, 2}": 3}),
        ("maximal --min-count 2 --min-len 2 --max-results 1e3", {"{1, 2, 7}": 2}),
        ("generators --min-count 2 --max-len 1", {"{1}": 4, "{2}": 3, "{7}": 2, "{9}": 2}),
    ],
)
def test_itemsets_in_a_pipe(bitmine, fimi_path, words, expected):
    command, *options = words.split()
    assert parse_counts(bitmine(command, fimi_path, *options)) == expected


@pytest.mark.parametrize("command", commands.MINING_COMMANDS)
def test_every_argument_of_a_miner_has_a_flag(bitmine, command):
    names = list(
        inspect.signature(getattr(bm, commands.MINING_COMMANDS[command].function_name)).parameters
    )[1:]
    reads_sequences = commands.MINING_COMMANDS[command].read is bm.read_sequences
    reader = bm.read_sequences if reads_sequences else bm.read_transactions
    names += [name for name in inspect.signature(reader).parameters if name != "options"][1:]
    names = set(names).difference(dict(commands.MINING_COMMANDS[command].fixed_arguments))
    usage = bitmine(command, "--help")
    assert [n for n in names if f"--{n.replace('_', '-')}" not in usage and n != "client"] == []


@pytest.mark.parametrize("suffix", ["parquet", "csv", "xlsx"])
@pytest.mark.parametrize("command", ["closed", "generators", "rules"])
def test_saved_output_is_the_librarys_result(bitmine, fimi_path, tmp_path, command, suffix):
    assert bitmine(command, fimi_path, "--min-count", 2, "-o", tmp_path / f"out.{suffix}") == ""
    expected = getattr(bm, commands.MINING_COMMANDS[command].function_name)(
        TRANSACTIONS, min_count=2
    )
    pd.testing.assert_frame_equal(bm.load(tmp_path / f"out.{suffix}"), expected, check_exact=True)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "xlsx"])
def test_saved_closed_sets_are_still_complete(bitmine, fimi_path, tmp_path, suffix):
    saved = tmp_path / f"closed.{suffix}"
    bitmine("closed", fimi_path, "--min-count", 2, "-o", saved)
    query = ["--consequent", 2, "--min-confidence", 0.75, "--measures", "conviction"]
    from_data = bitmine("rules", fimi_path, "--min-count", 2, *query)
    assert bitmine("rules", saved, "--saved", *query) == from_data
    assert sorted(pd.read_csv(io.StringIO(from_data))["antecedents"]) == ["{1}", "{7}"]


def test_a_label_or_column_with_a_comma_is_not_split(bitmine, tmp_path):
    (tmp_path / "a.csv").write_text('"x,y",x\na,"b,c"\na,d\n')
    query = ["closed", tmp_path / "a.csv", "--layout", "categorical", "--header", "--min-count", 1]
    assert parse_counts(bitmine(*query, "--exclude", "x,y", "x=b,c")) == {"{x=d}": 1}


def test_the_readme_command_mines_packed_bit_columns(bitmine, tmp_path):
    words = ["closed", "data/synthetic_baskets.csv", "--top-k", "10", "--min-len", "2"]
    assert " ".join(words) in (ROOT / "README.md").read_text("utf-8")
    bitmine("closed", BASKETS, *words[2:], "-o", tmp_path / "out.parquet")
    result = bm.load(tmp_path / "out.parquet")
    assert (len(result), result.attrs["bitmine"]["stats"]["route"]) == (10, "dense")


def test_fimi_and_spmf_text(bitmine, fimi_path, tmp_path):
    bitmine("closed", fimi_path, "--min-count", 3, "-o", tmp_path / "out.dat")
    assert (tmp_path / "out.dat").read_text() == "1 (4)\n1 2 (3)\n"
    bitmine("closed", fimi_path, "--min-count", 3, "-o", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "1 #SUP: 4\n1 2 #SUP: 3\n"
    rules = ["rules", fimi_path, "--min-count", 3, "--consequent", 2, "--format"]
    assert bitmine(*rules, "spmf") == "1 ==> 2 #SUP: 3 #CONF: 0.75\n"
    assert bitmine(*rules, "fimi") == "1 ==> 2 (3, 0.75)\n"


def test_labels_stay_text(bitmine, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("=1+1,ice cream,\x1b[31m\n=1+1\n")
    query = ["closed", path, "--min-count", 1, "--no-header"]
    assert list(parse_counts(bitmine(*query))) == [
        r'{"\u003d1+1"}',
        r'{"\u001b[31m", "\u003d1+1", ice cream}',
    ]
    assert bitmine(*query, "--format", "fimi").endswith('"\\u001b[31m" =1+1 "ice cream" (1)\n')
    assert "\x1b" not in bitmine(*query, "--format", "table") + bitmine("info", path, "--no-header")


def test_a_terminal_gets_a_short_table(bitmine, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert bitmine("maximal", BOOKSTORE, "--min-support", 0.5).splitlines() == [
        "itemsets                              support  count  length",
        "{Christie, Doyle, Wodehouse}           0.5000      3       3",
        "{Austen, Christie, Twain, Wodehouse}   0.5000      3       4",
        "2 maximal itemsets in 6 transactions.",
    ]
    lines = bitmine("closed", BASKETS, "--top-k", 30).splitlines()
    assert len(lines) == 22
    assert lines[-1].startswith("30 closed itemsets in 2,000 transactions; the first 20 are shown")


def test_info_with_reading_flags(bitmine, tmp_path):
    (tmp_path / "a.txt").write_bytes(
        "x\nid\tâge\tsex\n1\t20\t?\n2\t40\tf\n3\t50\tf\n".encode("cp1252")
    )
    options = "--skiprows 1 --sep tab --encoding cp1252 --ignore id --na-values ? --bins âge=30,"
    assert bitmine("info", tmp_path / "a.txt", *options.split()).splitlines() == [
        "3 transactions, 3 items, 1.7 items per transaction",
        "",
        "item     count  support",
        "âge>30       2   0.6667",
        "sex=f        2   0.6667",
        "âge<=30      1   0.3333",
    ]


def test_suggestions_are_flags(bitmine, tmp_path):
    (tmp_path / "a.csv").write_text("Item(s),Item 1,Item 2\n2,a,b\n1,a,\n1,b,\n")
    assert "Pass --ignore 'Item(s)' if" in bitmine("info", tmp_path / "a.csv", status=1)
    (tmp_path / "a.csv").write_text("min_count=1,q\na,b\nb\n")
    message = bitmine("info", tmp_path / "a.csv", status=1)
    assert "Pass --no-header if" in message
    assert "\n  min_count=1,q\n" in message


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("closed FILE", 1, "--min-support"),
        ("closed FILE --min-support 10", 1, "--min-count"),
        ("closed FILE --min-support ten", 2, "'ten'"),
        ("closed FILE --min-count 1.5", 2, "'1.5'"),
        ("closed FILE --min-count 1 --max-memory much", 2, "'much'"),
        ("closed FILE --min-count 1 --include 8", 1, "no item"),
        ("closed FILE --min-count 1 --exclude 1,8", 1, "--unknown"),
        ("frequent FILE --min-count 1 --max-results 2", 1, "--top-k"),
        ("closed FILE --min-count 1 -o out.json", 1, "extension must be"),
        ("closed FILE --min-count 1 -o FILE", 1, "is the file to read"),
        ("closed FILE --min-count 1 -o no/such/directory.csv", 1, "No such directory"),
        ("closed none.dat --min-count 1", 1, "none.dat: No such file"),
        ("info FILE --bins 3 a=4", 1, "--bins takes"),
        ("", 2, "COMMAND"),
    ],
)
def test_errors_are_one_line(bitmine, fimi_path, words, status, message):
    printed = bitmine(*(fimi_path if w == "FILE" else w for w in words.split()), status=status)
    assert printed.startswith("bitmine: error: ")
    assert printed.count("\n") == 1
    assert message in printed


def test_a_percentage_is_the_float_that_its_decimal_is():
    assert [flags.parse_fraction(f"{n}%") for n in ("7", "0.7", "1.1")] == [0.07, 0.007, 0.011]


def test_version(bitmine):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert bitmine("--version") == f"bitmine {project['version']}\n"


def test_ctrl_c_prints_no_traceback(bitmine, fimi_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(bm, "closed_itemsets", interrupt)
    assert bitmine("closed", fimi_path, "--min-count", 1, status=130) == ""


def test_a_closed_pipe_prints_no_traceback(bitmine):
    query = ["closed", str(BASKETS), "--min-count", "10"]
    bitmine(*query)  # Fills the kernel cache, so that the subprocess prints no notice.
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = [sys.executable, "-m", "bitmine", *query]
    process = subprocess.run(
        command, stdout=write_descriptor, stderr=subprocess.PIPE, cwd=ROOT, check=False
    )
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (141, b"")


def test_mushroom(bitmine, public_data):
    printed = bitmine("closed", public_data / "fimi" / "mushroom.dat.gz", "--min-support", 0.1)
    assert len(parse_counts(printed)) == 4885

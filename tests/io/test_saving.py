import csv
import datetime
import decimal
import pickle
import re
import uuid
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
import python_calamine
from hypothesis import given
from hypothesis import strategies as st

import bitmine as bm
from bitmine.io.results import formats, table_codec
from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import FlatSets
from bitmine.itemsets.frame import get_complete_sets
from bitmine.itemsets.labels import build_label_index
from bitmine.primitives.csr import compute_offsets

SAVED = Path(__file__).parents[1] / "files" / "saved"
SAMPLES = Path(__file__).parent / "samples"  # Like SAVED, these files are never regenerated.
SUFFIXES = ["parquet", "csv", "xlsx"]
SPECIAL_LABELS = [
    "x,y",
    "it's",
    "a | b",
    "=1+1",
    "<b>",
    "$x$",
    7,
    "7",
    '"7"',
    "a, b",
    "{}",
    "",
    " ",
    "é\n",
]
OTHER_TYPES = [
    *(1.5, float("inf"), False, 2**70, b"\0", (1, ("a", None)), frozenset({1, "a"})),
    *(decimal.Decimal("1.10"), uuid.UUID(int=5), datetime.date(2020, 1, 2), datetime.time(9)),
    *(datetime.datetime(2020, 1, 2, 3), datetime.timedelta(1), pd.Timedelta(5), pd.Interval(0, 1)),
    *(pd.Timestamp("2020-07-01", tz="Europe/Paris"), pd.Period("2020Q1")),
]

every_format = pytest.mark.parametrize("suffix", SUFFIXES)


def make_column(sets, labels):
    codes = np.array([code for itemset in sets for code in sorted(itemset)], np.uint16)
    flat = FlatSets(compute_offsets(np.array([len(s) for s in sets], np.int64)), codes)
    return ItemsetArray.from_flat(flat, build_label_index(labels))


def make_frame(labels):
    """Each label but the last alone, and all of those together."""
    used = range(len(labels) - 1)
    return pd.DataFrame({"itemsets": make_column([*([n] for n in used), used], labels)})


def make_sample():
    """Return the frame that the sample files of every format version contain."""
    frame = pd.DataFrame(
        {
            "antecedents": make_column(
                [[0, 1, 3], [6, 7, 9], [14, 15]], [*SPECIAL_LABELS, (1, 2), 1.5]
            ),
            "consequents": make_column([[0], [0, 2], []], ["tea", "unused", "crème"]),
            "support": [0.1 + 0.2, 1e-300, np.nan],
            "conviction": [np.inf, 1.0, -2.5],
            "count": [3, 2**53 + 1, 0],
            "seen": [True, False, True],
            "maybe": pd.array([2**60 + 1, None, 3], "Int64"),
            "note": ["=cmd()", None, ""],
            "grade": pd.Categorical(["low", None, "@high"], ["low", "mid", "@high"], ordered=True),
            "when": pd.to_datetime(["2020-01-02 03:04", None, "2020-07-01 00:00"]).as_unit("ns"),
            "parts": [["a", 1], None, {"k": (1,)}],
        },
        pd.Index([5, 2, 9], name="rank"),
    )
    frame.attrs = {"bitmine": {"family": "rules", "stats": {"levels": [1.5]}}, "mine": {1: (2,)}}
    return frame


def drop_unused_categories(frame):
    frame = frame.copy()
    for name in frame.columns[frame.dtypes == "category"]:
        frame[name] = frame[name].cat.remove_unused_categories()
    return frame


def assert_same(loaded, saved, has_unused_labels=False):
    saved = saved if has_unused_labels else drop_unused_categories(saved)
    pd.testing.assert_frame_equal(loaded, saved, check_exact=True)
    assert loaded.attrs == saved.attrs
    for (_, actual), (_, expected_column) in zip(loaded.items(), saved.items(), strict=True):
        if isinstance(expected_column.array, ItemsetArray):
            labels, (_, codes) = expected_column.array.labels, expected_column.array.flat
            labels = labels if has_unused_labels else labels[np.unique(codes)]
            assert list(map(repr, actual.array.labels)) == list(map(repr, labels))


def round_trip(frame, directory, suffix):
    bm.save(frame, directory / f"a.{suffix}")
    return bm.load(directory / f"a.{suffix}")


@every_format
def test_files_of_format_version_1_still_open(suffix):
    assert_same(bm.load(SAVED / f"version_1.{suffix}"), make_sample(), has_unused_labels=True)
    closed = bm.load(SAVED / f"version_1_closed.{suffix}")
    assert ["".join(itemset) for itemset in closed["itemsets"]][:3] == ["C", "CW", "CD"]
    assert get_complete_sets(closed, ["closed"])[1].tolist() == [6, 5, 4, 4, 4, 3, 3]


@every_format
@pytest.mark.parametrize("rows", [slice(None), slice(0), slice(1, 2)], ids=["all", "none", "one"])
def test_every_kind_of_column(tmp_path, suffix, rows, monkeypatch):
    monkeypatch.setattr(table_codec, "_BATCH_ROWS", 2)
    assert_same(round_trip(make_sample().iloc[rows], tmp_path, suffix), make_sample().iloc[rows])


@every_format
@pytest.mark.parametrize("labels", [[3, -1, 2], [*SPECIAL_LABELS, "z"], [*OTHER_TYPES, "z"], ["z"]])
def test_labels_keep_their_types_and_order(tmp_path, suffix, labels):
    assert_same(round_trip(make_frame(labels), tmp_path, suffix), make_frame(labels))


@given(st.lists(st.text("7,\"\\ {}'\n=", max_size=4) | st.integers(6, 8), min_size=1, unique=True))
def test_any_text_is_a_label_and_a_note(tmp_path_factory, labels):
    table = make_frame(labels).assign(note=list(map(str, labels)))
    assert_same(round_trip(table, tmp_path_factory.mktemp("saved"), "csv"), table)


@every_format
def test_other_columns_names_and_indexes(tmp_path, suffix):
    table = make_frame(["a", "b", "c"])
    table["absent"] = table["itemsets"].array.take([0, -1, 1], allow_fill=True)
    table["bitmine"] = np.array([0.1, 2, 3], np.float32)
    table["=x"] = pd.cut([1, 5, 9], 2)
    table[7] = pd.date_range("2020-03-28", periods=3, tz="Europe/Paris")
    table["7"] = pd.to_timedelta([1, None, 3], "h")
    table["flag"] = pd.array([True, None, False], "boolean")
    table["text"] = pd.array(["a\r\nb", None, "#N/A"], "string")
    table["nothing"] = None
    for index in (table["itemsets"], [["a", "a", "b"], [1, 2, 1]], pd.Index([2, 1, 0])):
        indexed = table.set_index([*map(pd.Index, index)] if isinstance(index, list) else index)
        assert_same(round_trip(indexed, tmp_path, suffix), indexed)


@every_format
def test_frozensets_are_saved_as_itemsets(tmp_path, suffix):
    sets = [frozenset("ab"), frozenset([np.str_("c"), np.int64(1)])]
    assert round_trip(pd.DataFrame({"s": sets}), tmp_path, suffix)["s"].tolist() == sets


@every_format
def test_files_of_format_version_2_open(suffix):
    assert_same(bm.load(SAMPLES / f"version_2.{suffix}"), make_sample())
    closed = bm.load(SAMPLES / f"version_2_closed.{suffix}")
    assert get_complete_sets(closed, ["closed"])[1].tolist() == [7, 5, 2]


@every_format
def test_a_version_1_file_with_unused_labels_stays_complete(tmp_path, suffix):
    closed = bm.load(SAMPLES / "version_1_unused_labels.csv")
    assert len(closed["itemsets"].array.labels) == 8
    for loaded in (round_trip(closed, tmp_path, suffix), pickle.loads(pickle.dumps(closed))):
        _, counts, labels, _ = get_complete_sets(loaded, ["closed"])
        assert (counts.tolist(), labels.tolist()) == ([7, 5, 2], ["bread", "jam", "tea"])


def test_a_version_1_workbook_keeps_text_that_resembles_an_escape():
    loaded = bm.load(SAMPLES / "version_1_unescaped.xlsx")
    assert loaded["s"].tolist() == [{"Unit_x0020_Price"}]


def read_content(path):
    """Return everything that a reader could extract from the file."""
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist())).decode()
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path)
        return f"{table.to_pydict()}{table.schema.metadata}"
    return path.read_text("utf-8")


@every_format
def test_a_file_has_only_the_labels_of_its_rows(tmp_path, suffix):
    baskets = [["bread", "jam", f"asecret{n}", "secret"] for n in range(4)] + [["tea", "oil"]] * 2
    closed = bm.closed_itemsets(baskets, min_count=2, exclude=["secret"])
    rules = bm.association_rules(baskets, min_count=2, exclude=["secret"])
    shops = pd.Categorical(["north"], ["north", "secret"])
    for frame in (closed, closed.head(1).assign(shop=shops), rules.head(1), closed[:0]):
        frame = frame.set_index(frame.columns[0]) if len(frame) == 1 else frame
        assert round_trip(frame, tmp_path, suffix).to_csv() == frame.to_csv()
        content = read_content(tmp_path / f"a.{suffix}")
        assert "secret" not in content
        assert ("bread" in content) == ("bread" in frame.to_csv())
    loaded = round_trip(closed, tmp_path, suffix)
    assert bm.association_rules(loaded).to_csv() == rules.to_csv()
    assert not loaded["itemsets"].sets.contains("asecret1").any()
    with pytest.raises(bm.IncompleteTable):
        bm.association_rules(round_trip(closed.head(1), tmp_path, suffix))


@every_format
@pytest.mark.parametrize("row_count", [1, 2, 9])
def test_metadata_longer_than_a_cell(tmp_path, suffix, row_count):
    table = pd.DataFrame({"s": make_column([[5]] * row_count, range(20_000)), "bitmine 2": "x"})
    table.attrs["notes"] = [f"note {n}" for n in range(9000)]
    assert_same(round_trip(table, tmp_path, suffix), table)
    if suffix == "csv":
        with (tmp_path / "a.csv").open() as lines:
            cells = [cell for row in csv.reader(lines) for cell in row]
        assert max(map(len, cells)) <= formats.MAX_CELL_LENGTH


@every_format
def test_rows_with_only_missing_values(tmp_path, suffix):
    table = pd.DataFrame({"a": [np.nan, 1, np.nan], "b": [None, "x", None]})
    assert_same(round_trip(table, tmp_path, suffix), table)


@pytest.mark.parametrize("delimiter", ",;\t |:")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
def test_no_delimiter_exposes_a_formula(tmp_path, delimiter, quoting):
    texts = [f"x{delimiter}{start}SUM(1){delimiter}y" for start in ("=", "+", "-", "@", " =")]
    texts += ["=SUM(1)", "-SUM(1)", "sex=f", "age<=30", "a - b"]
    table = make_frame([*texts, "unused"])[:-1].assign(note=texts, kind=pd.Categorical(texts))
    table[texts[0]] = [[text] for text in texts]
    table["all"] = make_column([range(len(texts))] * len(texts), texts)
    table.attrs["note"] = texts
    assert_same(round_trip(table, tmp_path, "csv"), table)
    lines = (tmp_path / "a.csv").read_text().splitlines()
    rows = csv.reader(lines, delimiter=delimiter, quoting=quoting)
    assert [cell for row in rows for cell in row if re.match(r"\s*[-=+@].", cell)] == []
    assert "sex=f, age<=30, a - b}" in lines[1]


def test_a_workbook_keeps_text_that_resembles_markup(tmp_path):
    texts = ["Unit_x0020_Price", "_x0041_x0042_x0043_", "_x005F_", "<r>a</r>", "x;=1+1;y"]
    table = make_frame([*texts, "unused"])[:-1].assign(note=texts, **{texts[0]: 1})
    assert_same(round_trip(table, tmp_path, "xlsx"), table)
    book = python_calamine.load_workbook(tmp_path / "a.xlsx")
    rows = book.get_sheet_by_name("table", load_merged_cells=False).to_python()
    assert [row[1] for row in rows[1::2]] == texts[::2]


def test_a_workbook_is_formatted(tmp_path):
    bm.save(bm.closed_itemsets([["a", "b"], ["a"]], min_count=1), tmp_path / "a.xlsx")
    sheet, metadata_sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").worksheets
    assert all(cell.font.bold for cell in sheet[1])
    assert (sheet.auto_filter.ref, metadata_sheet.sheet_state) == ("A1:D3", "hidden")
    assert "0.0000" in sheet["B2"].number_format
    assert sheet["C2"].number_format == "#,##0"


@pytest.mark.parametrize("path", [SAVED / "version_1.parquet", SAMPLES / "version_2.parquet"])
def test_edited_parquet_metadata_is_refused(tmp_path, path):
    edited = path.read_bytes().replace(b'"name":"count"', b'"name":"total"')
    (tmp_path / "a.parquet").write_bytes(edited)
    with pytest.raises(ValueError, match="checksum"):
        bm.load(tmp_path / "a.parquet")


def test_rewritten_parquet_metadata_is_refused(tmp_path):
    table = pyarrow.parquet.read_table(SAMPLES / "version_2.parquet")
    edited = {k: v.replace(b'e":"count', b'e":"n') for k, v in table.schema.metadata.items()}
    pyarrow.parquet.write_table(table.replace_schema_metadata(edited), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="checksum"):
        bm.load(tmp_path / "a.parquet")


def test_other_tools_read_the_files(tmp_path):
    table = make_frame(["tea", "crème", "unused"]).assign(count=[3, 2, 1])
    for suffix in SUFFIXES:
        bm.save(table, tmp_path / f"a.{suffix}")
    lists = pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pydict()
    assert lists == {"itemsets": [["tea"], ["crème"], ["tea", "crème"]], "count": [3, 2, 1]}
    sheet = pd.read_excel(tmp_path / "a.xlsx", engine="openpyxl")
    for frame in (pd.read_csv(tmp_path / "a.csv"), sheet):
        assert frame["itemsets"].tolist() == ["{tea}", "{crème}", "{tea, crème}"]
        assert frame["count"].tolist() == [3, 2, 1]


def test_no_cell_is_a_formula(tmp_path):
    formulas = ["=1+1", "+1", "-1+A1", "@A1", "\t=1", " =1"]
    table = make_frame(formulas).assign(**{"=name": formulas, "kind": pd.Categorical(formulas)})
    table.index = formulas
    bm.save(table, tmp_path / "a.csv")
    cells = pd.read_csv(tmp_path / "a.csv", header=None).fillna("x").to_numpy().ravel()
    assert not [cell for cell in cells if cell.strip()[0] in "=+-@"]
    bm.save(table, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").worksheets[0]
    assert {cell.data_type for row in sheet for cell in row} == {"s"}


def test_a_workbook_has_typed_cells(tmp_path):
    rows = [
        ("&amp; ]]>", 10**15 - 1, 0.1 + 0.2, True),
        (None, -(10**15), -np.inf, False),
        ("</t></is></c></row></sheetData>", None, 1e300, None),
    ]
    table = pd.DataFrame(rows, columns=["</sheetData>", "n", "x", "flag"])
    bm.save(table.astype({"n": "Int64", "flag": "boolean"}), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").worksheets[0]
    rows[1] = (None, "-1000000000000000", "-inf", False)
    assert list(map(repr, sheet.values)) == list(map(repr, [tuple(table), *rows]))
    assert sheet.freeze_panes == "A2"


def test_a_csv_saved_again_with_other_number_formats(tmp_path):
    path, closed = tmp_path / "sets.csv", bm.closed_itemsets([["a", "b"], ["a"]], min_count=1)
    bm.save(closed, path)
    resaved = pd.read_csv(path).astype({"count": float})
    resaved.to_csv(path, sep=";", decimal=",", index=False)
    assert bm.load(path).equals(closed)
    resaved.assign(count="2.000").to_csv(path, index=False)
    with pytest.raises(ValueError, match="in column 'count'"):
        bm.load(path)


def test_a_csv_that_a_spreadsheet_saved_again(tmp_path):
    table = make_frame(["a", "b", "c"]).assign(count=[3, 2, 1])
    bm.save(table, tmp_path / "a.csv")
    edited = pd.read_csv(tmp_path / "a.csv").iloc[::-1, ::-1].assign(mine=["x", "y", "z"])
    text = edited.replace("{a, b}", "{b, a}").to_csv(sep=";", index=False, lineterminator="\r\n")
    (tmp_path / "a.csv").write_bytes((text + ";;;\r\n").encode("utf-8-sig"))
    expected = table.iloc[::-1].reset_index(drop=True).assign(mine=["x", "y", "z"])
    assert_same(bm.load(tmp_path / "a.csv"), expected)


@every_format
def test_a_truncated_file_is_refused(tmp_path, suffix):
    content = (SAVED / f"version_1.{suffix}").read_bytes()
    ends = {*range(0, len(content) - 1, 97), content.rindex(b"\n", 0, -1) + 1, len(content) - 2}
    for end in ends:
        (tmp_path / f"a.{suffix}").write_bytes(content[:end])
        with pytest.raises(ValueError, match=f"a.{suffix}(: it lacks| is damaged)"):
            bm.load(tmp_path / f"a.{suffix}")


def test_a_changed_byte_in_parquet_is_refused(tmp_path):
    bm.save(make_frame(["tea", "jam"]).assign(count=0x01020304050607), tmp_path / "a.parquet")
    content = (tmp_path / "a.parquet").read_bytes()
    (tmp_path / "a.parquet").write_bytes(content.replace(b"\5\4\3", b"\5\5\3", 1))
    with pytest.raises(ValueError, match="damaged"):
        bm.load(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{tea}", "{coffee}", "'coffee' is not one of its labels"),
        ("{tea}", "tea", "not an itemset"),
        ('"count",', '"n",', "no column 'count'"),
        ("$tuple", "$eval", "damaged"),
    ],
)
def test_an_edit_that_loses_meaning_is_refused(tmp_path, old, new, message):
    text = (SAVED / "version_1.csv").read_text("utf-8")
    (tmp_path / "a.csv").write_text(text.replace(old, new, 1), "utf-8")
    with pytest.raises(ValueError, match=message):
        bm.load(tmp_path / "a.csv")


@every_format
def test_newer_foreign_and_missing_files(tmp_path, suffix, monkeypatch):
    path = tmp_path / f"a.{suffix}"
    with pytest.raises(FileNotFoundError):
        bm.load(path)
    getattr(pd.DataFrame({"a": [1]}), f"to_{suffix}".replace("xlsx", "excel"))(path)
    with pytest.raises(ValueError, match="lacks the metadata"):
        bm.load(path)
    monkeypatch.setattr(table_codec, "FORMAT_VERSION", 3)
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        round_trip(make_sample(), tmp_path, suffix)


@every_format
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix, error, monkeypatch):
    def raise_error(_):
        raise error

    path = tmp_path / f"a.{suffix}"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", raise_error)
    with pytest.raises(error):
        bm.save(make_sample(), path)
    assert [(p, p.read_text()) for p in tmp_path.iterdir()] == [(path, "old")]


def test_saving_keeps_a_link_and_the_files_permissions(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "a.csv").symlink_to("private.csv")
    bm.save(make_sample(), tmp_path / "a.csv")
    assert len(bm.load(tmp_path / "private.csv")) == 3
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600


def test_what_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(ValueError, match="1,048,575 rows"):
        bm.save(pd.DataFrame(index=range(formats.MAX_SHEET_ROWS + 1)), tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="16,384 columns, but the table needs 16,385"):
        bm.save(pd.DataFrame(np.ones((1, 16_384)), index=["a"]), tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="32,767 characters"):
        bm.save(make_frame(["x" * 40_000, "y"]), tmp_path / "a.xlsx")
    with pytest.raises(TypeError, match="cannot be saved"):
        bm.save(make_frame([object(), "y"]), tmp_path / "a.csv")
    with pytest.raises(ValueError, match="extension must be"):
        bm.save(make_sample(), tmp_path / "a.pkl")
    with pytest.raises(FileNotFoundError, match="No such directory"):
        bm.save(make_sample(), tmp_path / "none" / "a.csv")
    assert not list(tmp_path.iterdir())

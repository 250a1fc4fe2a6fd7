"""Every file format gives the same transactions for the same data, or names the cell at fault."""

import gzip
import io
import json
import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from bitmine import FileFormatError, Transactions, read_transactions
from tests.transactions.checks import get_baskets

BASKETS = [["tea", "jam"], ["tea"], ["jam", "egg", "tea"]]
EXPECTED = list(map(set, BASKETS))
LONG = {"transaction": "order", "item": "product"}
RETURNS = "order,product,quantity\n1,tea,1\n1,jam,2\n2,tea,1\n3,jam,1\n3,egg,1\n3,tea,1\n4,egg,-1\n"
ARFF = "@relation shop\n@attribute tea {t}\n@attribute jam {t}\n@attribute egg {t}\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text, "utf-8")
        return read_transactions(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "T1: tea, jam\nT2: tea\nT3: jam, egg, tea\n"),
        ("a.txt", "ann: tea, jam\nbo: tea\nann: jam, egg, tea\n"),
        ("a.txt", "T1: tea, jam\nT2: tea\njam, egg, tea\n"),
        ("a.txt", "1. tea, jam\n2. tea\n3. jam, egg, tea\n"),
        ("a.txt", "T1 tea,jam\nT2 tea\nT3 jam,egg,tea\n"),
        ("a.txt", "T1: {tea, jam}\nT2: {tea}\nT3: {jam, egg, tea}\n"),
        ("a.txt", "['tea', 'jam']\n['tea']\n['jam', 'egg', 'tea']\n"),
        ("a.txt", "@ITEM=1=tea\n@ITEM=2=jam\n@ITEM=3=egg\n1 2|1\n1|2\n2 3 1|3\n"),
        ("a.txt", "@ITEM=1=tea\n@ITEM=2=jam\n@ITEM=3=egg\n#first\n1 2\n1\n#1 3\n2 3 1\n"),
        ("a.csv", 'order,products\n1,"tea,jam"\n2,"tea"\n3,"jam,egg,tea"\n'),
        ("a.csv", "1;tea,jam\n2;tea\n3;jam,egg,tea\n"),
        ("a.csv", """id,items\n1,"['tea', 'jam']"\n2,['tea']\n3,"['jam', 'egg', 'tea']"\n"""),
        ("a.csv", '"tea,jam"\n"tea"\n"jam,egg,tea"\n'),
        ("a.csv", "order,tea,jam,egg\n1,1,1,0\n2,1,0,0\n3,1,1,1\n"),
        ("a.csv", "tea,jam,egg\nt,t,?\nt,?,?\nt,t,t\n"),
        ("a.csv", " tea,jam,tea,egg\n1,1,0,0\n0,0,1,0\n0,1,1,1\n"),
        ("a.arff", ARFF + "t,t,?\nt,?,?\nt,t,t\n"),
        ("a.json", json.dumps(BASKETS)),
        ("a.json", json.dumps({"version": 1, "baskets": BASKETS}, indent=1)),
        ("a.json", json.dumps(dict(zip("pqr", BASKETS, strict=True)))),
        ("a.json", json.dumps([{"id": n, "items": basket} for n, basket in enumerate(BASKETS)])),
        ("a.json", json.dumps([dict.fromkeys(basket, True) for basket in BASKETS])),
        ("a.json", json.dumps({"tea": [1, 1, 1], "jam": [1, 0, 1], "egg": [0, 0, 1]})),
        ("a.jsonl", json.dumps(BASKETS)),
        ("a.jsonl", "\n".join(map(json.dumps, BASKETS))),
        ("a.jsonl", "\n".join(json.dumps({"items": basket}) for basket in BASKETS)),
    ],
    ids=lambda value: value[:25],
)
def test_files_that_need_no_arguments(read, name, text):
    assert get_baskets(read(name, text)) == EXPECTED
    for file in (
        io.StringIO(text),
        io.BytesIO(text.encode()),
        io.BytesIO(gzip.compress(text.encode())),
    ):
        assert get_baskets(read_transactions(file)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options", "message", "expected"),
    [
        ("1,101\n2,108,119\n3,115,126,107\n", {}, "column 0", [{101}, {108, 119}, {115, 126, 107}]),
        ("1 1 2\n2 1\n3 2 3 1\n", {"layout": "fimi"}, "column 0", [{1, 2}, {1}, {1, 2, 3}]),
        ("tea,jam\ntea\njam,egg,tea\n\n3 rows exported\n", {}, "line 5", EXPECTED),
        ("tea,jam\ntea\njam,egg,tea\nTotal: 3\n", {}, "line 4", EXPECTED),
        ("3\n1 2\n1\n2 3 1\n", {}, "line 1", [{1, 2}, {1}, {1, 2, 3}]),
        ("tea,jam,NA\ntea,NA,NA\njam,egg,tea\n", {}, "'NA', as in line 1", EXPECTED),
        ("tea,jam,egg\n1,1,0\n2,0,0\n2,1,1\n", {}, "'tea' has '2' at line 3", EXPECTED),
        ("tea,jam,egg\n1,1,0\n1,NaN,0\n1,1,1\n", {}, "'jam' has 'NaN' at line 3", EXPECTED),
        ("1 1 31\n1 1 32\n2 2 31\n2 2 33\n3 3 31\n", {}, "ambiguous", [{31, 32}, {31, 33}, {31}]),
        (RETURNS, {}, "quantity='quantity'", EXPECTED),
        ('order,product\n1,"tea,jam"\n2,tea\n3,"jam,egg,tea"\n', LONG, "'tea,jam'", EXPECTED),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else None,
)
def test_the_first_suggestion_gives_the_right_result(read, text, options, message, expected):
    with pytest.raises(FileFormatError, match=message) as error:
        read("a.csv", text, **options)
    assert get_baskets(read("a.csv", text, **options | error.value.suggestions[0][0])) == expected


@pytest.mark.parametrize("key", ["NULL", "", "nan", "#N/A"])
@pytest.mark.parametrize("other_keys", ["1", "A"])
def test_an_invalid_key_is_located(read, key, other_keys):
    with pytest.raises(FileFormatError, match=r"(?i)column 'order'.* line 3"):
        read("a.csv", f"order,product\n{other_keys}1,tea\n{key},jam\n{other_keys}2,tea\n", **LONG)


def write_ods(frame, path):
    def format_row(cells):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        texts = ("" if pd.isna(value) else value for value in cells)
        return f"<table:table-row>{''.join(map(cell.format, texts))}</table:table-row>"

    rows = "".join(map(format_row, [frame.columns, *frame.itertuples(index=False)]))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "ods": write_ods,
    "parquet": lambda frame, path: frame.to_parquet(path),
    "json": lambda frame, path: frame.to_json(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}
LINES = pd.read_csv(io.StringIO(RETURNS)).assign(price=1.5, shop=[*"aabbccd"])
LINE_OPTIONS = {"quantity": "quantity", "value": "price", "attributes": ["shop"]}
COUNTS = pd.DataFrame({"tea": [1, 2.5, 1], "jam": [3, 0, 1], "egg": [None, -1, 1]})
PEOPLE = pd.DataFrame({"age": range(30), "town": ["Ayr ", "Ely", None] * 10})
CELLS = pd.DataFrame({"title": list("pqq"), "genres": list(map("|".join, BASKETS))})
PADDED = pd.DataFrame(BASKETS, columns=["Item 1", "Item 2", "Item 3"])
TABLES = {
    "long": (
        LINES,
        LONG | LINE_OPTIONS,
        lambda: Transactions.from_long(LINES, **LONG | LINE_OPTIONS),
    ),
    "onehot": (COUNTS > 0, {}, lambda: Transactions(COUNTS > 0)),
    "quantities": (COUNTS, {"layout": "quantities"}, lambda: Transactions(COUNTS > 0)),
    "categorical": (PEOPLE, {"bins": 3}, lambda: Transactions.from_categorical(PEOPLE, bins=3)),
    "cells": (CELLS, {"item": "genres", "item_sep": "|"}, lambda: Transactions(BASKETS)),
    "baskets": (PADDED, {}, lambda: Transactions(BASKETS)),
}


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("layout", TABLES)
def test_every_format_equals_the_frame(tmp_path, layout, extension):
    frame, options, convert = TABLES[layout]
    WRITERS[extension](frame, path := tmp_path / f"a.{extension}")
    expected = convert()
    for source in (path, io.BytesIO(path.read_bytes())):
        tx = read_transactions(source, **options)
        assert get_baskets(tx) == get_baskets(expected)
        assert (tx.items.tolist(), tx.index.tolist()) == (
            expected.items.tolist(),
            expected.index.tolist(),
        )
        assert tx.attributes.to_dict() == expected.attributes.to_dict()
        assert tx.entry_values is expected.entry_values or tx.entry_values.values.sum() == 9


def test_a_parquet_directory_has_the_columns_of_all_its_files(tmp_path):
    pd.DataFrame({"tea": [True, True], "jam": [True, False]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"egg": [True], "jam": True, "tea": True}).to_parquet(tmp_path / "1.parquet")
    assert get_baskets(read_transactions(tmp_path)) == EXPECTED


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (pa.array([7, -1, 8]), [{7}, {8}]),
        (pa.array([7.0, -1.0, 8.0]), [{7}, {8}]),
        (pa.array([" a", "-1", "a "], pa.string_view()), [{"a"}, {"a"}]),
        (pa.array([2**53, None, 2**53 + 1]), [{2**53}, {2**53 + 1}]),
        (pa.array([[2**53, -1], [], [2**53 + 1, None]]), [{2**53}, {2**53 + 1}]),
    ],
)
def test_parquet_cells_are_treated_as_in_csv(tmp_path, items, expected):
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pa.table({"order": [1, 1, 2], "product": items}), path)
    assert get_baskets(read_transactions(path, na_values=[-1], **LONG)) == expected
    tx = read_transactions(path, "baskets", ignore="order", na_values=[-1])
    assert get_baskets(tx) == [expected[0], set(), expected[1]]


def write_workbook(path, cell, number_format="General"):
    """Write a hidden sheet, and then a long table whose cell B3 is `cell`."""
    book = openpyxl.Workbook()
    book.active.append(["settings"])
    book.active.sheet_state = "hidden"
    sheet = book.active = book.create_sheet("Sales")
    for row in (["order", "product", "note"], [1, "tea", "=1/0"], [2, cell, "#REF!"], [3, "tea"]):
        sheet.append(row)
    sheet["B3"].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("cell", "number_format", "expected"),
    [("jam_x000D_", "General", "jam"), (4006381333931, "yyyy-mm-dd", "4006381333931")],
)
def test_a_workbook_gives_its_visible_values(tmp_path, cell, number_format, expected):
    tx = read_transactions(write_workbook(tmp_path / "a.xlsx", cell, number_format), **LONG)
    assert get_baskets(tx) == [{"tea"}, {expected}, {"tea"}]


@pytest.mark.parametrize(
    ("cell", "message"), [("#N/A", "'#N/A'"), ("=B2", "a formula with no saved value")]
)
def test_a_workbook_cell_without_a_value_is_named(tmp_path, cell, message):
    with pytest.raises(FileFormatError, match=f"column 'product' has {message} at row 3"):
        read_transactions(write_workbook(tmp_path / "a.xlsx", cell), **LONG)


@pytest.mark.parametrize("saved_value", [None, 1])
def test_a_formula_gives_its_saved_value_but_not_a_placeholder(tmp_path, saved_value):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["tea", "jam"])
        sheet.write_formula(1, 0, "=1", None, saved_value or 0)
        sheet.write(1, 1, 0)
    if saved_value:
        assert get_baskets(read_transactions(tmp_path / "a.xlsx")) == [{"tea"}]
    else:
        with pytest.raises(
            FileFormatError, match="'tea' has a formula with no saved value at row 2"
        ):
            read_transactions(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[["tea"],\n["jam"', "line 2"),
        ("a.json", '[["tea"], "jam"]', "element 2"),
        ("a.json", '[[["tea"]]]', "hashable"),
        ("a.arff", ARFF + "{0 t, 1 t}\n", "line 6 is sparse"),
        ("a.arff", ARFF + "t,t,maybe\n", "maybe"),
        ("a.csv", "tea,jam\n0,1\n\uff13,0\n1,0\n1,1\n", "line 3"),
        ("a.xls", "tea,jam\n", "not a workbook"),
    ],
)
def test_malformed_files_name_the_cause(read, name, text, message):
    with pytest.raises(FileFormatError, match=re.escape(message)):
        read(name, text)

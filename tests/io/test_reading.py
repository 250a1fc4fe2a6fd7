import bz2
import csv
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitmine import FileFormatError, datasets, read_transactions
from tests.transactions.checks import get_baskets

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture
def read(tmp_path):
    def read(content, *layout, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return get_baskets(read_transactions(tmp_path / name, *layout, **options))

    return read


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def pad_rows(rows):
    return [[*row, *[""] * (max(map(len, rows)) - len(row))] for row in rows]


BASKETS = [["NA", "crème, brûlée", "007"], ["NA"], ["007", "茶"], ["茶", "NA", "crème, brûlée"]]
ITEMS = ["NA", "crème, brûlée", "007", "茶"]
LAYOUTS = {
    "baskets": (BASKETS, {}),
    "onehot": ([ITEMS, *([str(item in b) for item in ITEMS] for b in BASKETS)], {}),
    "long": (
        [["order", "day", "item"], *([n, "Mon", i] for n, b in enumerate(BASKETS) for i in b)],
        {"transaction": "order", "item": "item"},
    ),
    "categorical": (
        [["kind", "size"], *[["NA", "007"], ["crème, brûlée", "007"], ["NA", "12"]] * 3],
        {"layout": "categorical"},
    ),
}
CATEGORIES = [
    {"kind=NA", "size=007"},
    {"kind=crème, brûlée", "size=007"},
    {"kind=NA", "size=12"},
] * 3
DIALECTS = {
    "clean": format_csv,
    "semicolons": lambda rows: format_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs": lambda rows: format_csv(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
    "bom and crlf": lambda rows: "\ufeff" + format_csv(rows, lineterminator="\r\n"),
    "cr": lambda rows: format_csv(rows, lineterminator="\r"),
    "no last line end": lambda rows: format_csv(rows).rstrip(),
    "padded": lambda rows: format_csv(pad_rows(rows)),
    "trailing separator": lambda rows: format_csv([[*row, ""] for row in rows]),
    "trailing separator in data": lambda rows: format_csv([rows[0], *([*r, ""] for r in rows[1:])]),
    "empty rows": lambda rows: format_csv([[], *rows[:2], [], [" "], *rows[2:], ["", ""], []]),
    "blanks around": lambda rows: format_csv([[f" {cell}\xa0" for cell in row] for row in rows]),
    "blank before quote": lambda rows: format_csv(rows, quoting=csv.QUOTE_ALL).replace(
        '","', '", "'
    ),
    "decomposed accent": lambda rows: format_csv(rows).replace("è", "e\u0300", 1),
    "no-break space": lambda rows: format_csv(rows).replace(", ", ",\xa0", 1),
    "sep line": lambda rows: "sep=|\n" + format_csv(rows, delimiter="|"),
}


def get_expected(layout):
    return CATEGORIES if layout == "categorical" else list(map(set, BASKETS))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_dialect_gives_the_same_transactions(read, layout, dialect):
    rows, options = LAYOUTS[layout]
    assert read(DIALECTS[dialect](rows), **options) == get_expected(layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_worksheet_reads_as_csv_does(tmp_path, layout):
    rows, options = LAYOUTS[layout]
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Sales")
    for row in rows:
        sheet.append([{"True": True, "False": False, "12": 12.0}.get(c, c) for c in row])
    book.save(tmp_path / "a.xlsx")
    for name in ("Sales", 1):
        tx = read_transactions(tmp_path / "a.xlsx", sheet=name, **options)
        assert get_baskets(tx) == get_expected(layout)
    with pytest.raises(ValueError, match=r"(?s)no data.*sheet='Sales'"):
        read_transactions(tmp_path / "a.xlsx", **options)
    with pytest.raises(ValueError, match=r"no sheet 'Sale'.*'Sales'"):
        read_transactions(tmp_path / "a.xlsx", sheet="Sale", **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_title_is_skipped_or_named(read, layout):
    rows, options = LAYOUTS[layout]
    text = format_csv(pad_rows([["Sales report"], [], *rows]))
    if layout == "long":
        assert read(text, **options) == get_expected(layout)
    else:
        with pytest.raises(ValueError, match=r"(?s)Pass skiprows=2 .*begins:\n  Sales report"):
            read(text, **options)
    assert read(text, skiprows=2, **options) == get_expected(layout)


@pytest.mark.parametrize("layout", ["onehot", "long", "categorical"])
def test_the_header_of_a_second_file_is_no_data(read, layout):
    rows, options = LAYOUTS[layout]
    text = format_csv([*rows[:3], rows[0], *rows[3:]])
    assert read(text, **{"layout": layout, "header": True, **options}) == get_expected(layout)


def compress_zip(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.dat", content)
    return archive.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "BZ2": bz2.compress,
    "xz": lzma.compress,
    "zip": compress_zip,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_compressed_files_are_read_completely_or_rejected(read, extension):
    content = COMPRESSORS[extension](b"1 2 3\n2\n" * 50)
    assert read(content, name=f"a.dat.{extension}") == [{1, 2, 3}, {2}] * 50
    with pytest.raises(ValueError, match="damaged"):
        read(content[:-9], name=f"a.dat.{extension}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_not_guessed(read, encoding):
    content = "thé,jam\nthé\n".encode(encoding)
    with pytest.raises(ValueError, match="Pass encoding="):
        read(content)
    assert read(content, encoding=encoding) == [{"thé", "jam"}, {"thé"}]


@pytest.mark.parametrize(
    ("text", "options", "baskets"),
    [
        ("1 2 \n\n 30\t2  2\r\n", {}, [{1, 2}, {2, 30}]),
        ("# a, b\n% c\n@CONVERTED_FROM_TEXT\n1 2\n3\n", {}, [{1, 2}, {3}]),
        ("@ITEM=1=a, b\n@ITEM=2=c=d \n1 2 3\n1\n", {}, [{"a, b", "c=d", 3}, {"a, b"}]),
        ("007 7\n7\n", {}, [{"007", 7}, {7}]),
        (f"{2**70} 1\n1\n", {}, [{2**70, 1}, {1}]),
        ('#tag 7 "a\nNA 7\n', {"layout": "fimi"}, [{"#tag", 7, '"a'}, {"NA", 7}]),
        ("2 5 6\n1 5\n3 7 8 9\n", {"ignore": [0]}, [{5, 6}, {5}, {7, 8, 9}]),
        ("Title\n1 2\n3\n", {"header": True}, [{1, 2}, {3}]),
        ("1 5\n1 7\n2 5\n", {"transaction": 0, "item": 1, "header": False}, [{5, 7}, {5}]),
        ("0 1 1\n1 0 0\n0 0 0\n", {"layout": "onehot"}, [{1, 2}, {0}, set()]),
    ],
)
def test_whitespace_delimited_text(read, text, options, baskets):
    assert read(text, name="a.dat", **options) == baskets


@pytest.mark.parametrize(
    ("text", "options", "baskets"),
    [
        ("10,2\n2\n3,2,10\n", {}, [{10, 2}, {2}, {2, 3, 10}]),
        ("10,2.0\n2.0,\n10,\n", {}, [{10, 2}, {2}, {10}]),
        ("7,007\n7\n", {}, [{"7", "007"}, {"7"}]),
        ("Item 1,Item 2\na,b\nb,\n", {}, [{"a", "b"}, {"b"}]),
        (",0,1\n0,a,b\n1,b,\n2,,\n", {}, [{"a", "b"}, {"b"}, set()]),
        (",0\n0,a\n1,b\n", {"layout": "baskets"}, [{"a"}, {"b"}]),
        ("item1,item2\nitem1\nitem2\n", {}, [{"item1", "item2"}, {"item1"}, {"item2"}]),
        ("a,b\nNONE\na\n", {"na_values": "NONE"}, [{"a", "b"}, set(), {"a"}]),
        ('"a,b"\na\n', {"layout": "baskets", "sep": ",", "header": False}, [{"a", "b"}, {"a"}]),
        ("id,items\n1,a|b\n", {"layout": "baskets", "ignore": "items"}, [{1}]),
        ("a,b,c\nx,,X\n,,\nx,x,\n,,\n", {}, [{"a", "c"}, set(), {"a", "b"}]),
        ("a,b\nTRUE,no\n,\n1.0,Yes\n", {}, [{"a"}, {"a", "b"}]),
        ("a,b\n1,?\n0,1\n", {"na_values": ["?"]}, [{"a"}, {"b"}]),
        ("id,a,b\nr1,1,0\nr2,,\n", {"ignore": ["ID"]}, [{"a"}, set()]),
        ("K,I\n1,a\n1.0,b\n2,\n", {"transaction": "k", "item": "i"}, [{"a", "b"}, set()]),
        ("k,i\n01,a\n1,b\n", {"transaction": "k", "item": "i"}, [{"a"}, {"b"}]),
        ('k,n,i\n1,"x\ny",a\n2,,a\n', {"transaction": "k", "item": "i"}, [{"a"}, {"a"}]),
        ("k,d,i\n1,x,a\n1,y,a\n", {"transaction": ("k", "d"), "item": "i"}, [{"a"}, {"a"}]),
        ("k;p;i\n1;2,5;a, b\n", {"transaction": "k", "item": "i"}, [{"a, b"}]),
        ("k,i\n", {"transaction": "k", "item": "i"}, []),
    ],
)
def test_cells(read, text, options, baskets):
    assert read(text, **options) == baskets


LONG = {"transaction": "k", "item": "i"}
RAGGED = ["a,b", "b,c,a", "c", "b,a"] * 6


def format_column(values):
    return "n;kind\n" + "".join(f"{value};a\n" for value in values)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no data"),
        ("\n,,\n", {}, "no data"),
        ("k,i\nann,a\nann,b\nbob,a\n", {}, "transaction='COLUMN', item='COLUMN'"),
        ("k,i\n1,a\n1,b\n2,a\n", {"layout": "baskets"}, "column 0 has .1. at line 2.*keys"),
        ("k,i\n1,a\n1,b\n2,a\n3\n", {}, "layout is ambiguous"),
        ("k,i\n1,a\n", {"layout": "long"}, "needs its item column"),
        ("k,i\n1,a\n", {"transaction": "key", "item": "i"}, r"no column 'key'.*\['k', 'i'\]"),
        ("k,i\n1,a\n,b\n", LONG, "'k'"),
        ("k,i\n1,a\n2,a\n#N/A,b\n", LONG, "'#N/A' at line 4"),
        ("day,k,i\nMon,1,a\nMon,2,a\nTotal,3,\n,,\n", LONG, "row of totals"),
        (",a,b\n(no.),,\n" + "1,1,0\n2,0,1\n" * 11, {}, "line 2 is unlike"),
        (format_column([*range(20), "\uff12"]), {"bins": 2}, "but otherwise numbers"),
        ("k,i\n1,a\n2,a, b\n", LONG, "line 3 has 3"),
        ("k,i\n1,a\n(1 row)\n", LONG, "line 3 .* footer"),
        ('k,i,n\n1,a,"12\n2,b,x\n', LONG, "starts at line 2"),
        ('a,b\n"12 inch,a\nb\n', {}, "starts at line 2"),
        ("2,a,b\n1,a\n3,a,b,c\n", {}, r"size of each basket(?s:.*)ignore=\[0\]"),
        ("T1,a,b\nT2,a\nT3,b\n", {"layout": "baskets"}, r"ignore=\[0\]"),
        ("p,q\na,b\nb\n", {}, "header=True"),
        ("sex,size\nm,big\nf,\n", {"header": True}, "layout is ambiguous"),
        (
            "k,day,i\n1,1/2,a\n2,2/2,a\n3,3/2,b\n",
            {"layout": "baskets"},
            "column 0 has .1. at line 2.*keys",
        ),
        ("a,b\nc,d\n", {"layout": "fimi"}, "layout='baskets'"),
        ("2 5 6\n1 5\n3 7 8 9\n", {}, r"(?s)ignore=\[0\].*ignore=False"),
        (format_column(range(20)), {"layout": "categorical"}, r"(?s)bins=4.*ignore=\['n'\]"),
        ("0,1\n1,5\n5,\n", {}, "header=True"),
        ("a,b;c\nd;e,f\n", {}, "sep=';'"),
        ('"a,b"\n"a,c"\n', {"layout": "baskets"}, "sep=','"),
        ("x,[a,b]\nx,y,[b,a,c]\ny,[a]\n", {"layout": "baskets"}, "brackets"),
        ("a,b\n2,0\n1,1\n", {"layout": "onehot"}, "'a' has '2' at line 2"),
        ("a,a\nx,y\n", {"layout": "categorical", "header": True}, "repeats the name 'a'"),
        ("".join(f"{n % 3}@x.org,{b}\n" for n, b in enumerate(RAGGED)), {}, "first cell.*line 1"),
        ("".join(f"{b},{n % 3}.50\n" for n, b in enumerate(RAGGED)), {}, r"ignore=\[-1\]"),
        ("a,,b\n1,0,1\n", {"header": True}, "column 1 has no name"),
        ("a,b\n1,0\nTotal,1\n", {"layout": "onehot", "ignore": "a"}, "row of totals"),
        ("a,b\nkg,cm\n" + "1,2\n3,4\n5,6\n" * 9, {"bins": 2, "header": True}, "line 2 is unlike"),
        (format_column([*range(20), "NA"]), {"bins": 2}, r"na_values=\['NA'\]"),
        (format_column([f"{n},000" for n in range(1, 20)]), {"bins": 2}, "has '1,000'"),
        (format_column([*range(990, 1000), "1.001"]), {"bins": 2}, "has '1.001'"),
        (format_column([f"{n} kg" for n in range(20)]), {"bins": 2}, "has '0 kg'"),
        (format_column([*range(20), "#DIV/0!"]), {"bins": 2}, "has '#DIV/0!'"),
        (format_column([*range(20), "90+"]), {"bins": 2}, r"bins=\{'n': None\}"),
        (format_column([*range(30), "?", "-", "n/a", "unk"]), {"bins": 2}, "but otherwise numbers"),
        ("T100,I1,I2\nT200,I2\nT300,I2,I3,I1\n", {}, r"keys(?s:.*)ignore=\[0\]"),
        ("1-Jan-24,a,b\n1-Jan-24,b\n2-Jan-24,b,a,c\n", {}, "keys or dates"),
        ("a,b,c\nb,NA,NA\na,NA,NA\n", {"layout": "baskets"}, r"na_values=\['NA'\]"),
        ("a,b,c\na,,c\n,b,\n", {"layout": "baskets"}, "header=True"),
        ('k,i\n1,"a,b"\n2,"b,c"\n3,a\n', LONG, "item_sep=','"),
        (
            "k;d;i\n1;x;a,b\n2;x;b\n",
            {"layout": "baskets", "ignore": "k", "sep": ","},
            "other columns",
        ),
        ("".join(f"{n // 3} {100 + n % 7} {50 + n % 2}\n" for n in range(30)), {}, "ambiguous"),
        ("".join(f"{n // 3} {100 + n % 7} 51 52 53\n" for n in range(60)), {}, "ambiguous"),
        ("a b\na\n", {}, "layout='fimi'"),
        ("1 5\n1 7\n2 5\n", {}, "ambiguous"),
        ("1 -1 2 3 -1 -2\n", {}, "sequences"),
        ("3 5:30:1 29\n", {"layout": "fimi"}, "utilities"),
        ("My data\n1 2\n3\n", {}, "skiprows=1"),
        ("1 2 3\n4\n" * 3000 + "oops\n4\n", {}, "line 6001 has 'oops'"),
        ("a\n1\n", {"layout": "onehot", "ignore": "a"}, "no column is left"),
        ("k,k\n1,a\n", {"transaction": 0, "item": 1, "header": True}, "different names"),
        ("a", {"layout": "wide"}, "layout must be one of"),
        ("a", {"layout": "onehot", "bins": 3}, "bins are for"),
        ("a", {"layout": "onehot", "item": "a"}, "are for the layout"),
        ("a", {"sep": "::"}, "one ASCII character"),
        ("a", {"encoding": "nope"}, "no encoding"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_ambiguity_is_an_error_that_names_the_cause(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_items_are_not_mistaken_for_basket_sizes(read):
    text = "1,2\n2,1,3\n3,1,2,4\n"
    with pytest.raises(ValueError, match="ignore=False"):
        read(text)
    assert read(text, ignore=False) == [{1, 2}, {1, 2, 3}, {1, 2, 3, 4}]


@pytest.mark.parametrize(("outer", "inner"), [";,", ",|", ",;", "\t,", ", "])
def test_baskets_in_a_cell_with_a_separator_of_their_own(read, outer, inner):
    text = "k:i\n1:a/b\n2:b\n3:c/a/b\n".replace(":", outer).replace("/", inner)
    assert read(text, "baskets", ignore="k", sep=inner) == [{"a", "b"}, {"b"}, {"a", "b", "c"}]


def test_a_long_table_delimited_by_whitespace(read):
    found = read("1 tea\n1 jam\n2 tea\n", transaction=0, item=1, header=False)
    assert found == [{"tea", "jam"}, {"tea"}]


@pytest.mark.parametrize("last", [12, "12+", "?"])
def test_each_number_may_be_an_item(read, last):
    values = [*range(12), last]
    found = read(format_column(values), bins={"n": None}, ignore="kind")
    assert found == [{f"n={value}"} for value in values]


def test_pandas_header_number_is_refused(read):
    with pytest.raises(TypeError, match="skiprows"):
        read("a,b\n", header=0)


def test_decimal_commas_are_numbers(read):
    values = [f"{n}.25" for n in range(20)]
    with_points = read(format_column(values), bins={"N": [5]})
    assert read(format_column(values).replace(".", ","), bins={0: [5]}) == with_points
    assert sum("n<=5" in basket for basket in with_points) == 5


def test_similar_labels_get_a_warning(read):
    with pytest.warns(UserWarning, match="'Tea' and 'tea' look alike"):
        assert read("tea,jam\nTea\njam\n") == [{"tea", "jam"}, {"Tea"}, {"jam"}]


def test_a_saved_result_is_not_data():
    with pytest.raises(ValueError, match="saved result"):
        read_transactions(
            Path(__file__).parents[1] / "files" / "saved" / "version_1_closed.parquet"
        )


def test_an_unnamed_first_column_labels_the_rows(tmp_path):
    pd.DataFrame({"a": [1, 0], "b": [1, 1]}, ["r0", "r1"]).to_csv(tmp_path / "a.csv")
    assert read_transactions(tmp_path / "a.csv").rows("a").tolist() == ["r0"]


WORDS = st.text('ab, ;"\né', min_size=1, max_size=4).map(lambda word: f"<{word}>")


@given(st.lists(st.lists(WORDS, min_size=2, max_size=4), min_size=1, max_size=12))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, baskets):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_text(format_csv(baskets), "utf-8")
    tx = read_transactions(path, "baskets", header=False, sep=",", ignore=False, skipfooter=0)
    assert get_baskets(tx) == list(map(set, baskets))
    lines = [[n, item] for n, basket in enumerate(baskets) for item in basket]
    path.write_text(format_csv([["k", "i"], *lines]), "utf-8")
    assert get_baskets(read_transactions(path, item_sep=False, **LONG)) == list(map(set, baskets))


def format_fimi(baskets):
    return "".join(" ".join(map(str, basket)) + "\n" for basket in baskets)


SHORT = [{1, 2, 3}, {2, 4}, {5}] * 4
WIDE = [set(range(first, 3 * first + 10)) for first in range(12)]


@pytest.mark.parametrize("baskets", [SHORT, WIDE])
@pytest.mark.parametrize("top", ["12\n", "12 5\n", "5 12 2\n", "12\n5\n", "# a\n5\n\n12\n"])
def test_a_count_above_fimi_baskets_is_named(read, top, baskets):
    content, line_count = top + format_fimi(baskets), top.count("\n")
    for layout in (None, "fimi"):
        with pytest.raises(ValueError, match=f"(?s)12 in line.*skiprows={line_count}.*header=F"):
            read(content, layout)
    assert read(content, skiprows=line_count, ignore=False) == baskets
    assert read(content, header=False, ignore=False)[:-12] != []


@pytest.mark.parametrize(
    "baskets",
    [
        [{13}, *SHORT],
        [{12, 1, 2, 3}, *SHORT],
    ],
)
def test_a_first_basket_that_may_be_one_is_read(read, baskets):
    assert read(format_fimi(baskets), "fimi") == baskets


def test_a_table_with_blanks_between_its_columns(read):
    lines, keys = "order day item\n1 4 tea\n\n1  4 jam \n2 5 tea\n", {"transaction": 0, "item": 2}
    assert read(lines, header=True, **keys) == [{"tea", "jam"}, {"tea"}]
    assert read(lines + "3 6\n", header=True, **keys) == [{"tea", "jam"}, {"tea"}, set()]
    with pytest.raises(ValueError, match="3 columns, but line 6 has 4"):
        read(lines + "3 6 oat milk\n", header=True, **keys)


def test_a_large_table_of_few_words(tmp_path):
    flags = np.random.default_rng(0).random((3000, 200)) < 0.3
    pd.DataFrame(flags.astype(int)).add_prefix("item ").to_csv(tmp_path / "a.csv", index=False)
    tx = read_transactions(tmp_path / "a.csv")
    assert (tx.cover([{item} for item in tx.items]).to_numpy() == flags).all()


def test_the_example_files_in_many_blocks(monkeypatch):
    monkeypatch.setattr("bitmine.io.readers.text._BLOCK_BYTES", 1000)
    baskets = list(map(set, datasets.synthetic_baskets(2000)))
    assert get_baskets(read_transactions(DATA / "synthetic_baskets.csv")) == baskets
    lines = DATA / "synthetic_order_lines.csv"
    assert get_baskets(read_transactions(lines, transaction="order", item="product")) == baskets
    assert read_transactions(DATA / "bookstore.txt").count(["Christie", "Wodehouse"]) == 5
    assert read_transactions(DATA / "tic_tac_toe.csv", "categorical").count("winner=x") == 626


@pytest.mark.parametrize(
    ("frame", "options", "baskets"),
    [
        ({"id": [1, 2, 3], "b": [["a ", "7"], [], ["a"]]}, {}, [{"a", "7"}, set(), {"a"}]),
        ({"b": [[1, 2], [2]]}, {}, [{1, 2}, {2}]),
        ({"a ": [True, False], "b": [1, 1], "id": [5, 6]}, {"ignore": "id"}, [{"a", "b"}, {"b"}]),
        ({"K": [1, 1, 2], "i": [" 7", "b", "-"]}, {**LONG, "na_values": "-"}, [{"7", "b"}, set()]),
        ({"c": ["x ", None], "n": [1, 9]}, {"bins": {"n": [5]}}, [{"c=x", "n<=5"}, {"n>5"}]),
        ({"0": ["a", "b"], "1": ["b", None]}, {"layout": "baskets"}, [{"a", "b"}, {"b"}]),
        ({"0": [1, 2], "1": [2, None]}, {"layout": "baskets"}, [{1, 2}, {2}]),
        ({"0": ["a;b", "b"]}, {"layout": "baskets", "sep": ";"}, [{"a", "b"}, {"b"}]),
    ],
)
def test_parquet(read, frame, options, baskets):
    assert read(pd.DataFrame(frame).to_parquet(), name="a.parquet", **options) == baskets


def test_parquet_keeps_its_index_and_is_not_guessed(read, tmp_path):
    pd.DataFrame({"a": [True, False]}, ["r0", "r1"]).to_parquet(tmp_path / "a.parquet")
    assert read_transactions(tmp_path / "a.parquet").rows("a").tolist() == ["r0"]
    content = pd.DataFrame({"k": [1, 2], "i": ["a", "b"]}).to_parquet()
    with pytest.raises(ValueError, match="layout is ambiguous"):
        read(content, name="a.parquet")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_binary_file_that_is_damaged_or_missing(read, tmp_path, name):
    with pytest.raises(FileNotFoundError):
        read_transactions(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name}: it is damaged"):
        read("a,b\na\n", name=name)


TEA_BASKETS = [["tea", "jam"], ["tea"], ["jam", "egg", "tea"]]


def format_marks(basket, mark="1"):
    return ",".join(mark if item in basket else "0" for item in ("tea", "jam", "egg"))


def read_with_suggestions(read, content):
    """Follow the first suggestion of each error."""
    options = {}
    for _ in range(3):
        try:
            return read(content, **options)
        except FileFormatError as error:
            options |= error.suggestions[0][0]
    return read(content, **options)


@pytest.mark.parametrize("repeat_count", [1, 10])
@pytest.mark.parametrize(
    ("header", "format_line"),
    [
        ("id\titems\n", lambda n, basket: f"{n}\t{' '.join(basket)}"),
        ("id,items\n", lambda n, basket: f"{n},{'/'.join(basket)}"),
        ("id,items\n", lambda n, basket: f"{n},{' + '.join(basket)}"),
        ("id,items\n", lambda n, basket: f'{n},"{frozenset(basket)}"'),
        ("", lambda n, basket: f"T{n} = {{{', '.join(basket)}}}"),
        ("tea,jam,egg,Total\n", lambda n, basket: f"{format_marks(basket)},{len(basket)}"),
        ("nr,tea,jam,egg\n", lambda n, basket: f"{n},{format_marks(basket)}"),
        (",tea,jam,egg,order_id\n", lambda n, basket: f"{n},{format_marks(basket)},{n + 7}"),
        ("order,year,tea,jam,egg\n", lambda n, basket: f"{n},2011,{format_marks(basket, '2')}"),
    ],
)
def test_first_suggestions_give_the_baskets(read, header, format_line, repeat_count):
    baskets = TEA_BASKETS * repeat_count
    text = header + "".join(f"{format_line(*row)}\n" for row in enumerate(baskets))
    assert read_with_suggestions(read, text) == list(map(set, baskets))


@pytest.mark.parametrize("content", ["tea,jam\ntea\n".encode("utf-16"), b"tea,jam\ntea\n\x1a"])
def test_control_characters_of_an_encoding_are_no_items(read, content):
    assert read_with_suggestions(read, content) == [{"tea", "jam"}, {"tea"}]


def test_an_item_may_be_named_as_a_key_column(read):
    assert read("tea,basket\n1,2\n0,2\n", "quantities", ignore=False) == [
        {"tea", "basket"},
        {"basket"},
    ]


def test_line_counters_are_not_suggested_as_items(read):
    with pytest.raises(FileFormatError) as caught:
        read("order_id,item_id,description\n7,1,tea\n7,2,jam\n8,1,tea\n9,1,egg\n9,2,tea\n")
    assert "item_id" not in str(caught.value.suggestions)


def test_labels_with_spaces_are_not_split_in_an_unsorted_long_table(read):
    text = "order,product\n1,red cup\n2,cup holder\n1,big red cup\n3,red cup\n2,big red cup\n"
    assert read_with_suggestions(read, text) == [
        {"red cup", "big red cup"},
        {"cup holder", "big red cup"},
        {"red cup"},
    ]

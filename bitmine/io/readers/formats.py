"""The library calls that decompress, decode and parse every format other than delimited text."""

import bz2
import gzip
import importlib
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa

from bitmine.errors import FileFormatError
from bitmine.io.readers.grid import Grid, format_cell
from bitmine.io.readers.options import ReadOptions, find_column
from bitmine.io.readers.values import UNSAVED_FORMULA
from bitmine.transactions.frames import as_frame

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
UNSUPPORTED_SUFFIXES = (".feather", ".arrow", ".pkl", ".pickle", ".tar", ".tgz", ".xml", ".html")
# For a file object without a name.
_SUFFIXES_BY_SIGNATURE = {
    rb"PAR1": ".parquet",
    rb"\xd0\xcf\x11\xe0|PK\x03\x04": ".xlsx",
    rb"\x1f\x8b": ".gz",
    rb'\s*(\[\s*[\[{]|\{\s*"[^"]*"\s*:)': ".json",
    rb"(?i)(\s|%.*\n)*@relation": ".arff",
}
_FORMULA_CELL = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>'
)


def _read_only_member(content: bytes) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
    if len(names) != 1:
        raise FileFormatError(f"the archive must contain one file, but it contains {names[:10]}.")
    return archive.read(names[0])


_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zip": _read_only_member,
    ".zst": lambda content: pa.CompressedInputStream(pa.BufferReader(content), "zstd").read(),
}


def decompress(content: bytes, name: str) -> tuple[bytes, str]:
    """Return the uncompressed content, and the file extension of its format."""
    path = Path(name.lower())
    signatures = _SUFFIXES_BY_SIGNATURE.items()
    suffix = path.suffix or next((s for start, s in signatures if re.match(start, content)), "")
    if suffix not in _DECOMPRESSORS:
        return content, suffix
    try:
        content = _DECOMPRESSORS[suffix](content)
    except FileFormatError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise FileFormatError(f"it is damaged, or not a {suffix} file ({error}).") from None
    return decompress(content, path.stem)


def decode_text(content: bytes, encoding: str) -> bytes:
    """Return the text as UTF-8, with line feeds as line terminators."""
    try:
        decoded = content.decode(encoding)
        text = content.removeprefix(b"\xef\xbb\xbf") if "utf-8" in encoding else decoded.encode()
    except UnicodeError as error:
        detail = str(error)
    else:
        if "\0" not in decoded[:4]:
            return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
        detail = "it starts with null bytes"
    suggestions = [
        ({"encoding": "cp1252"}, "for a Western file from Excel on Windows, or name its encoding"),
        ({"encoding": "utf-16"}, 'for "Unicode text"'),
    ]
    suggestions = [pair for pair in suggestions if pair[0]["encoding"] != encoding]
    raise FileFormatError(f"it is not text in the encoding {encoding!r} ({detail}).", *suggestions)


def _import_optional(module_name: str, extra: str) -> Any:
    try:
        return importlib.import_module(module_name)
    except ImportError:
        raise ImportError(f"This format needs: pip install 'bitmine[{extra}]'") from None


def parse_workbook(content: bytes, sheet: int | str | None) -> tuple[Grid, list[str]]:
    """Parse one worksheet, by default the first visible one. Also return the other visible ones."""
    calamine = _import_optional("python_calamine", "excel")
    try:
        book = calamine.load_workbook(io.BytesIO(content))
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [s.name for s in sheets]
        visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        by_reference = {str(i): name for i, name in enumerate(names)} if sheet not in names else {}
        name = next(iter(visible), None) if sheet is None else by_reference.get(str(sheet), sheet)
        if name not in names:
            raise FileFormatError(f"there is no sheet {sheet!r}, but there are {names}.")
        worksheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise FileFormatError(f"it is damaged, or not a workbook ({error}).") from None
    for row, column in _find_unsaved_formulas(content, str(name)):
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = UNSAVED_FORMULA
    width = max(map(len, rows), default=0)
    grid = Grid.from_rows(
        [c.value if isinstance(c, calamine.CellError) else format_cell(c) for c in row]
        + [""] * (width - len(row))
        for row in rows
    )
    return replace(grid, unit="row"), [other for other in visible if other != name]


def _find_unsaved_formulas(content: bytes, sheet_name: str) -> list[tuple[int, int]]:
    """Return the (row, column) of such cells of an xlsx sheet, which calamine reports as blank."""
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return []
    workbook = archive.read("xl/workbook.xml")
    sheets = ElementTree.fromstring(workbook).findall(".//{*}sheet")
    sheet = next(element for element in sheets if element.get("name") == sheet_name)
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(e.attrib["Target"] for e in relationships if e.get("Id") == relationship_id)
    # Libraries that cannot calculate save the placeholder 0, and request a recalculation.
    has_placeholders = b'fullCalcOnLoad="1"' in workbook
    cells = _FORMULA_CELL.findall(archive.read(target[1:] if target[0] == "/" else f"xl/{target}"))
    return [
        (int(row) - 1, sum((c - 64) * 26**i for i, c in enumerate(reversed(letters))) - 1)
        for letters, row, attributes, value in cells
        if (has_placeholders if value else b't="str"' not in attributes)
    ]


def parse_parquet(source: Path | bytes, options: ReadOptions) -> pd.DataFrame:
    """Read a file, or a directory of files whose columns are united."""
    import pyarrow.dataset

    try:
        if isinstance(source, bytes):
            dataset = pyarrow.dataset.ParquetFileFormat().make_fragment(pa.py_buffer(source))
            schema = dataset.physical_schema
        else:
            dataset = pyarrow.dataset.dataset(source, format="parquet", partitioning="hive")
            schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
            schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
            dataset = pyarrow.dataset.dataset(source, schema, "parquet", partitioning="hive")
        if b"bitmine" in (schema.metadata or {}):
            raise FileFormatError("it contains a saved result, not transactions; `load` opens it.")
        names = options.get_long_columns()
        if not names or len(options.get_column_names()) < len(names):
            return as_frame(dataset.to_table())
        columns = dict.fromkeys(schema.names[find_column(name, schema.names)] for name in names)
        return as_frame(dataset.to_table(columns=list(columns)).replace_schema_metadata())
    except (pa.ArrowInvalid, pa.ArrowTypeError, OSError) as error:
        raise FileFormatError(f"it is damaged, or not Parquet with one schema ({error}).") from None


def parse_json(text: str, is_lines: bool, options: ReadOptions) -> pd.DataFrame | Grid:
    """Parse JSON or JSON Lines: baskets, records, baskets by key, or columns by name."""
    documents, decoder, position = [], json.JSONDecoder(), 0
    try:
        while start := re.compile(r"\S").search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (json.JSONDecodeError, RecursionError) as error:
        raise FileFormatError(f"it is not valid JSON ({error}).") from None
    is_lines = is_lines and not re.match(r"\s*\[\s*[\[{]", text)
    data = documents if is_lines or len(documents) != 1 else documents[0]
    is_table = options.layout not in (None, "baskets") or bool(options.ignore or options.header)
    index = None
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list)]
        if data.keys() >= {"columns", "data"}:  # pandas' orient="split"
            return pd.DataFrame(data["data"], data.get("index"), data["columns"], dtype=object)
        if len(lists) == 1 and all(isinstance(row, list | dict) for row in lists[0]):
            data = lists[0]
        elif len(lists) == len(data):
            if len({*map(len, lists)}) == 1 and (is_table or not _are_json_baskets(lists)):
                return pd.DataFrame(data, dtype=object)
            index, data = list(data), lists
        elif all(isinstance(v, dict) and all(map(str.isdecimal, v)) for v in data.values()):
            return pd.DataFrame(data, dtype=object).reset_index(drop=True)  # orient="columns"
    if isinstance(data, list) and all(isinstance(row, dict) for row in data):
        return pd.DataFrame(data, dtype=object)
    if isinstance(data, list) and all(isinstance(row, list | None) for row in data):
        if is_table:
            return replace(Grid.from_rows(map(format_cell, row or ()) for row in data), unit="row")
        return pd.DataFrame({"items": pd.Series(data, index, dtype=object)})
    rows = enumerate(data, 1) if isinstance(data, list) else ()
    location = next((f"element {n}" for n, row in rows if type(row) is not type(data[0])), "it")
    raise FileFormatError(
        f"{location} does not fit a list of baskets, a list of records, or an object of lists."
    )


def _are_json_baskets(lists: list[list[Any]]) -> bool:
    """Baskets share items with each other, and repeat none. Columns repeat their own values."""
    sets = [set(map(str, values)) for values in lists]
    is_shared = len(set().union(*sets)) < sum(map(len, sets))
    return is_shared and sum(map(len, sets)) == sum(map(len, lists))


def parse_arff(text: str) -> pd.DataFrame:
    arff = _import_optional("scipy.io.arff", "scipy")
    if match := re.search(r"(?m)^[ \t]*\{\s*\d+ ", text):
        line = text.count("\n", 0, match.start()) + 1
        raise FileFormatError(f"line {line} is sparse ARFF. Only dense ARFF is supported.")
    try:
        records, _ = arff.loadarff(io.StringIO(text))
    except (OSError, ValueError, IndexError, StopIteration, NotImplementedError) as error:
        raise FileFormatError(f"SciPy cannot parse it as ARFF ({error!r}).") from None
    frame = pd.DataFrame({name: records[name] for name in records.dtype.names})
    for name in frame:
        if records.dtype[name].kind == "S":
            frame[name] = pd.Series(records[name].astype(str)).where(records[name] != b"?")
    return frame

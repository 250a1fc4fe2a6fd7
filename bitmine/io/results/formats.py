"""Storage of an encoded table and its metadata as Parquet, CSV or xlsx."""

import codecs
import csv
import hashlib
import importlib
import io
import itertools
import math
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bitmine.io.results.cell_text import CSV_ESCAPES, XLSX_ESCAPES
from bitmine.io.results.metadata import (
    METADATA_HEADER_PATTERN,
    METADATA_KEY,
    FileMetadata,
    join_metadata,
    parse_metadata,
    serialize_metadata,
    split_metadata,
)
from bitmine.io.results.table_codec import TableDecoder, TableEncoder

_MAX_INT32 = 2**31 - 1
_CHECKSUM_KEY = b"bitmine.sha256"

MAX_SHEET_ROWS = 1_048_575  # Below the header.
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
_MAX_EXACT_INTEGER = 10**15 - 1  # Spreadsheets keep 15 digits.
_TABLE_SHEET = "table"
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 12, 60
_XLSX_ESCAPE_PATTERN = re.compile(rb"_(?=x[0-9A-Fa-f]{4}_)")


# Parquet: the metadata and its checksum are in the key-value metadata of the file.


def _write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    encoder = TableEncoder(frame, escapes=None)
    batches = encoder.iterate_batches()
    first_batch, text = next(batches), serialize_metadata(encoder.build_metadata()).encode()
    key_values = {METADATA_KEY: text, _CHECKSUM_KEY: hashlib.sha256(text).hexdigest()}
    schema = first_batch.schema.with_metadata(key_values)
    with pyarrow.parquet.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for batch in itertools.chain([first_batch], batches):
            writer.write_table(batch)


def _read_parquet(path: Path) -> pd.DataFrame:
    with pyarrow.parquet.ParquetFile(
        path, page_checksum_verification=True, thrift_string_size_limit=_MAX_INT32
    ) as file:
        key_values = file.metadata.metadata or {}
        metadata = parse_metadata(text := key_values.get(METADATA_KEY.encode(), b""))
        if metadata["format"] == 1 and _CHECKSUM_KEY not in key_values:
            # Version 1 has no checksum, but the stored Arrow schema has a copy of the metadata.
            is_intact = file.schema_arrow.metadata[METADATA_KEY.encode()] == text
        else:
            is_intact = key_values.get(_CHECKSUM_KEY) == hashlib.sha256(text).hexdigest().encode()
        if not is_intact:
            raise ValueError("its metadata does not match its checksum")
        table = file.read()
    _validate_row_count(table, metadata["rows"])
    return TableDecoder(metadata, as_text=False).decode(table)


# CSV: the metadata is in the first cells of the last columns.


def _write_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    encoder = TableEncoder(frame, CSV_ESCAPES)
    texts = [pa.array(encoder.headers, pa.string())]
    texts += [vocabulary.cell_values for vocabulary in encoder.vocabularies]
    texts += [array for array in encoder.arrays if isinstance(array, pa.LargeStringArray)]
    if any(pc.string_is_ascii(array).false_count for array in texts):
        file.write(codecs.BOM_UTF8)  # Without it, Excel assumes a legacy encoding.
    batches = encoder.iterate_batches()
    first_batch = next(batches)
    if not len(first_batch):  # The metadata needs a row.
        first_batch = first_batch.take(pa.nulls(1, pa.int64()))
    chunks = split_metadata(encoder.build_metadata())
    chunk_columns = list(itertools.batched(chunks, max(len(first_batch), 1)))

    def append_metadata(batch: pa.Table, columns: Sequence[Sequence[str]]) -> pa.Table:
        for number, cells in enumerate(columns, 1):
            header = METADATA_KEY if number == 1 else f"{METADATA_KEY} {number}"
            padding = pa.nulls(len(batch) - len(cells), pa.string())
            batch = batch.append_column(
                header, pa.concat_arrays([pa.array(cells, pa.string()), padding])
            )
        return batch

    other_batches = (append_metadata(batch, [()] * len(chunk_columns)) for batch in batches)
    write_csv_batches(
        itertools.chain([append_metadata(first_batch, chunk_columns)], other_batches), file
    )


def write_csv_batches(batches: Iterable[pa.Table], file: IO[bytes]) -> None:
    for index, batch in enumerate(batches):
        pyarrow.csv.write_csv(batch, file, pyarrow.csv.WriteOptions(include_header=index == 0))


def _read_csv(path: Path) -> pd.DataFrame:
    table = _read_csv_cells(path)
    headers = list(filter(METADATA_HEADER_PATTERN.fullmatch, table.column_names))
    metadata = join_metadata(cell for name in headers for cell in table[name].drop_null())
    saved_headers = {field["header"] for field in metadata["index"] + metadata["columns"]}
    table = table.drop_columns([name for name in headers if name not in saved_headers])
    table = _drop_added_empty_rows(table, metadata["rows"])
    _validate_row_count(table, metadata["rows"])
    return TableDecoder(metadata, as_text=True).decode(table)


def _read_csv_cells(path: Path) -> pa.Table:
    with path.open(encoding="utf-8-sig") as lines:
        first_line = lines.readline()
    for delimiter in ",;\t":  # A spreadsheet may have saved the file with another delimiter.
        headers = next(csv.reader([first_line], delimiter=delimiter), [])
        if METADATA_KEY in headers:
            break
    else:
        return pa.table({})
    return pyarrow.csv.read_csv(
        path,
        # A row with metadata may be longer than the default block.
        pyarrow.csv.ReadOptions(block_size=min(path.stat().st_size, _MAX_INT32)),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(headers, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _drop_added_empty_rows(table: pa.Table, saved_row_count: int) -> pa.Table:
    """Drop the empty rows if there are more rows than were saved, as spreadsheets add some."""
    if len(table) <= saved_row_count:
        return table
    has_value = pa.repeat(False, len(table))
    for column in table.columns:
        has_value = pc.or_(has_value, column.is_valid())
    return table.filter(has_value)


def _validate_row_count(table: pa.Table, saved_row_count: int) -> None:
    if len(table) != saved_row_count:
        raise ValueError(f"it has {len(table):,} rows, but was saved with {saved_row_count:,}")


# xlsx: the metadata is in a hidden second sheet.


class _RoundTripFloat(float):
    """XlsxWriter formats numbers with 16 significant digits, but a double may need 17."""

    def __format__(self, specification: str) -> str:
        return float.__repr__(self)


def _import_excel_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ImportError(f"xlsx files need {name}: pip install 'bitmine[excel]'") from None


def _write_xlsx(frame: pd.DataFrame, file: IO[bytes]) -> None:
    if len(frame) > MAX_SHEET_ROWS:
        raise ValueError(
            f"A sheet holds {MAX_SHEET_ROWS:,} rows, but the table has {len(frame):,}. "
            "Save it as .parquet or .csv, or save only its head."
        )
    xlsxwriter, encoder = _import_excel_module("xlsxwriter"), TableEncoder(frame, XLSX_ESCAPES)
    if len(encoder.headers) > MAX_SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds {MAX_SHEET_COLUMNS:,} columns, but the table needs "
            f"{len(encoder.headers):,}. Save it as .parquet or .csv."
        )
    table = pa.concat_tables(encoder.iterate_batches())
    widths = list(map(_compute_column_width, table.column_names, table.columns))
    chunks = split_metadata(encoder.build_metadata())
    # XlsxWriter leaves its temporary files behind after an error or an interrupt.
    with tempfile.TemporaryDirectory() as directory:
        options = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        sheet, metadata_sheet = book.add_worksheet(_TABLE_SHEET), book.add_worksheet(METADATA_KEY)
        bold = book.add_format({"bold": True})
        for index, (header, column) in enumerate(zip(encoder.headers, table.columns, strict=True)):
            cell_format = book.add_format({"num_format": _choose_number_format(column)})
            sheet.set_column(index, index, widths[index], cell_format)
            sheet.write_string(0, index, header, bold)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), max(len(widths) - 1, 0))
        _write_sheet_rows(sheet, table)
        for row_index, chunk in enumerate(chunks):
            metadata_sheet.write_string(row_index, 0, chunk)
        metadata_sheet.hide()
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError.


def _write_sheet_rows(sheet: Any, table: pa.Table) -> None:
    batches = (batch.to_pydict().values() for batch in table.to_batches(1 << 12))
    rows = itertools.chain.from_iterable(zip(*columns, strict=True) for columns in batches)
    for row_index, row in enumerate(rows, 1):
        if row.count(None) == len(row):  # Readers skip trailing rows that have no cell.
            sheet.write_string(row_index, 0, "")
        for column_index, value in enumerate(row):
            if type(value) is float and math.isfinite(value):
                sheet.write_number(row_index, column_index, _RoundTripFloat(value))
            elif type(value) is int and abs(value) <= _MAX_EXACT_INTEGER:
                sheet.write_number(row_index, column_index, value)
            elif type(value) is bool:
                sheet.write_boolean(row_index, column_index, value)
            elif value is not None:
                sheet.write_string(row_index, column_index, str(value))


def _choose_number_format(column: pa.ChunkedArray) -> str:
    if pa.types.is_integer(column.type):
        return "#,##0"
    if not pa.types.is_floating(column.type):
        return "General"
    # The scientific section keeps small p-values from being displayed as zero.
    return "[>=0.001]#,##0.0000;[<=-0.001]-#,##0.0000;0.0E+00"


def _compute_column_width(header: str, column: pa.ChunkedArray) -> int:
    max_length = len(header)
    if column.type == pa.large_string():
        max_length = max(max_length, pc.max(pc.utf8_length(column)).as_py() or 0)
    if max_length > MAX_CELL_LENGTH:
        raise ValueError(
            f"A cell holds {MAX_CELL_LENGTH:,} characters, but one in column {header!r:.80} has "
            f"{max_length:,}. Save the table as .parquet or .csv."
        )
    return min(max(_MIN_COLUMN_WIDTH, max_length) + 3, _MAX_COLUMN_WIDTH)


def _read_xlsx(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}  # Verifies checksums.
    metadata, rows = _read_sheets(io.BytesIO(path.read_bytes()))
    content = b"".join(parts.values()) if metadata["format"] == 1 else b""
    if _XLSX_ESCAPE_PATTERN.search(content) and b"_x005F_" not in content:
        # Version 1 did not escape text of the form _xHHHH_, which readers decode.
        with zipfile.ZipFile(escaped_file := io.BytesIO(), "w") as archive:
            for name, part in parts.items():
                archive.writestr(name, _XLSX_ESCAPE_PATTERN.sub(b"_x005F_", part))
        metadata, rows = _read_sheets(escaped_file)
    fields = metadata["index"] + metadata["columns"]
    number_headers = {field["header"] for field in fields if field["kind"] == "number"}
    columns = {
        _format_cell(header): _convert_cells(values, header in number_headers)
        for header, *values in zip(*rows, strict=True)
    }
    table = _drop_added_empty_rows(pa.table(columns), metadata["rows"])
    return TableDecoder(metadata, as_text=True).decode(table)


def _read_sheets(file: IO[bytes]) -> tuple[FileMetadata, list[list[Any]]]:
    file.seek(0)
    book = _import_excel_module("python_calamine").load_workbook(file)
    has_metadata = METADATA_KEY in book.sheet_names
    metadata_rows = (
        book.get_sheet_by_name(METADATA_KEY, load_merged_cells=False).to_python()
        if has_metadata
        else []
    )
    metadata = join_metadata(itertools.chain.from_iterable(metadata_rows))
    name = _TABLE_SHEET if _TABLE_SHEET in book.sheet_names else book.sheet_names[0]
    return metadata, book.get_sheet_by_name(name, load_merged_cells=False).to_python()


def _convert_cells(values: list[Any], is_number_column: bool) -> pa.Array:
    value_types = set(map(type, values))
    if is_number_column and value_types == {float}:
        return pa.array(values, pa.float64())
    texts = values if value_types == {str} else map(_format_cell, values)
    return pa.array([text or None for text in texts], pa.large_string())


def _format_cell(value: Any) -> str:
    """Return the text that a CSV file would have for a cell."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER:
        return str(int(value))
    return str(value).upper() if isinstance(value, bool) else str(value)


class ResultFormat(NamedTuple):
    write: Callable[[pd.DataFrame, IO[bytes]], None]
    read: Callable[[Path], pd.DataFrame]


FORMATS = {
    ".parquet": ResultFormat(_write_parquet, _read_parquet),
    ".csv": ResultFormat(_write_csv, _read_csv),
    ".xlsx": ResultFormat(_write_xlsx, _read_xlsx),
}

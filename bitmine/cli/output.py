"""Results on a terminal, in a pipe, and in files."""

import sys
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bitmine.explorer import save_report
from bitmine.io.results import save
from bitmine.io.results.cell_text import CSV_ESCAPES, NO_ESCAPES, quote_text, serialize_labels
from bitmine.io.results.files import get_suffix, open_atomically, validate_output_path
from bitmine.io.results.formats import FORMATS, write_csv_batches
from bitmine.io.results.table_codec import TableEncoder, build_item_lists
from bitmine.sequences.array import SequentialPatternArray
from bitmine.transactions import Transactions

_TEXT_FORMATS = {".dat": "fimi", ".fimi": "fimi", ".txt": "spmf", ".spmf": "spmf"}
_TERMINAL_ROWS = 20
_TOP_ITEMS = 10
_MAX_PADDED_WIDTH = 60
_BATCH_ROWS = 100_000
# By format and whether lines are rules: the texts around the count and the confidence.
_LINE_SEPARATORS = {
    ("fimi", False): (" (", ")\n"),
    ("fimi", True): (" (", ", ", ")\n"),
    ("spmf", False): (" #SUP: ", "\n"),
    ("spmf", True): (" #SUP: ", " #CONF: ", "\n"),
}


def validate_output(output_path: Path, input_path: Path) -> None:
    get_suffix(output_path, [*FORMATS, *_TEXT_FORMATS, ".html"])
    if output_path.exists() and output_path.samefile(input_path):
        raise ValueError(f"{output_path} is the file to read; choose another name for the result.")
    validate_output_path(output_path)


def write_result(result: pd.DataFrame, result_name: str, output_path: Path) -> None:
    if output_path.suffix.lower() in FORMATS:
        save(result, output_path)
    elif output_path.suffix.lower() == ".html":
        save_report(result, output_path)
    else:
        with open_atomically(output_path) as file:
            _write_lines(result, _TEXT_FORMATS[output_path.suffix.lower()], file)
    print(f"Wrote {_summarize_result(result, result_name)} to {output_path}.", file=sys.stderr)


def show_result(result: pd.DataFrame, result_name: str, output_format: str | None) -> None:
    if output_format == "table":
        _show_table(result, result_name, len(result))
    elif output_format is None and sys.stdout.isatty():
        _show_table(result, result_name, _TERMINAL_ROWS)
    elif output_format in ("fimi", "spmf"):
        _write_lines(result, output_format, sys.stdout.buffer)
    else:
        write_csv_batches(TableEncoder(result, CSV_ESCAPES).iterate_batches(), sys.stdout.buffer)


def show_info(transactions: Transactions) -> None:
    counts = transactions.item_counts().sort_values(ascending=False, kind="stable")
    transaction_count = max(transactions.n_transactions, 1)
    _print_text(
        f"{transactions.n_transactions:,} transactions, {len(counts):,} items, "
        f"{counts.sum() / transaction_count:.1f} items per transaction\n"
    )
    top = counts.head(_TOP_ITEMS)
    names, support = serialize_labels(top.index.tolist()), (top / transaction_count).tolist()
    _print_columns({"item": names, "count": top.tolist(), "support": support})


def _summarize_result(result: pd.DataFrame, result_name: str) -> str:
    summary = f"{len(result):,} {result_name}{'' if len(result) == 1 else 's'}"
    for noun in ("transactions", "sequences"):
        if input_count := result.attrs.get("bitmine", {}).get(f"n_{noun}"):
            return f"{summary} in {input_count:,} {noun}"
    return summary


def _show_table(result: pd.DataFrame, result_name: str, row_count: int) -> None:
    if len(result):
        batches = TableEncoder(result.head(row_count), NO_ESCAPES).iterate_batches()
        _print_columns(pa.concat_tables(batches).to_pydict())
    summary = _summarize_result(result, result_name)
    if len(result) > row_count:
        summary += f"; the first {row_count} are shown. Use -o or a pipe for all"
    _print_text(f"{summary}.")


def _print_columns(columns: dict[str, list]) -> None:
    """Print a table, with text aligned left and numbers aligned right."""
    padded = []
    for name, values in columns.items():
        cells = [name, *map(_format_cell, values)]
        width = min(max(map(len, cells)), _MAX_PADDED_WIDTH)
        is_text = any(isinstance(value, str) for value in values[:1])
        padded.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    _print_text("\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True)))


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _print_text(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _write_lines(result: pd.DataFrame, output_format: str, file: IO[bytes]) -> None:
    """Write lines in the FIMI format, `1 3 (4)`, or the SPMF format, `1 3 #SUP: 4`."""
    is_rules = "antecedents" in result
    sides = [
        result[name].array
        for name in ("antecedents", "consequents", "itemsets", "patterns")
        if name in result
    ]
    if not sides:
        raise ValueError(f"the {output_format} format holds only itemsets and rules")
    if "group" in result:
        raise ValueError(f"the {output_format} format has no field for the group; use CSV")
    side_texts = [
        pa.array(map(_quote_if_spaced, serialize_labels(side.labels.tolist())), pa.string())
        for side in sides
    ]
    numbers = [pa.array(result[name]) for name in ("count", "confidence")[: 1 + is_rules]]
    separators = [" ==> "] * is_rules + [*_LINE_SEPARATORS[output_format, is_rules]]
    for start in range(0, len(result), _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        cells = [
            _join_row(side[rows], texts) for side, texts in zip(sides, side_texts, strict=True)
        ]
        cells += [column[rows].cast(pa.string()) for column in numbers]
        parts = [part for pair in zip(cells, separators, strict=True) for part in pair]
        lines = pc.binary_join_element_wise(*parts, "")
        file.write("".join(lines.to_pylist()).encode())


def _join_row(rows: Any, label_texts: pa.Array) -> pa.Array:
    """Join each row's items with spaces. In a sequential pattern, -1 ends each event."""
    if not isinstance(rows, SequentialPatternArray):
        return pc.binary_join(build_item_lists(rows, label_texts), " ")
    events = rows.build_event_lists(lambda itemsets: _join_row(itemsets, label_texts))
    return pc.binary_join_element_wise(pc.binary_join(events, " -1 "), "-1", " ")


def _quote_if_spaced(label_text: str) -> str:
    return quote_text(label_text) if " " in label_text and label_text[0] != '"' else label_text

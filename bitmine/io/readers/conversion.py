"""Conversion of a grid or a typed frame to `Transactions`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bitmine.errors import FileFormatError, Suggestion
from bitmine.io.readers import values
from bitmine.io.readers.checks import ALL_ARE_ITEMS
from bitmine.io.readers.grid import Grid, compact_codes, format_cell, transpose_matrix
from bitmine.io.readers.inference import FileSchema, infer_schema, is_metadata_name
from bitmine.io.readers.options import LineNumberColumn, ReadOptions, find_column
from bitmine.itemsets.labels import normalize_name
from bitmine.primitives.csr import CsrArrays, compute_offsets
from bitmine.transactions import Transactions
from bitmine.transactions.baskets import factorize_baskets, is_list_column
from bitmine.transactions.frames import factorize_column
from bitmine.transactions.labeled import factorize_labels, recode_database
from bitmine.transactions.validation import check_padding, is_missing_token


def convert_grid(grid: Grid, options: ReadOptions) -> Transactions:
    schema = infer_schema(grid, options)
    body, index = _select_body(grid, schema).clear_words(options.na_values), None
    if schema.label_column is not None:
        cells = body.to_matrix(schema.label_column + 1)[:, -1]
        index = pd.Index(np.asarray(values.TextColumn(body, cells, None).to_labels()))
    if schema.layout in ("fimi", "baskets") and schema.item_column is None:
        return _convert_baskets(body, schema, options, index, as_text=bool(grid.item_names))
    _check_row_lengths(body, len(schema.names), allows_one_cell=schema.layout == "baskets")
    if schema.layout in ("onehot", "quantities"):
        return _convert_marks(body, schema, options, index)
    matrix, columns = body.to_matrix(len(schema.names)), {}
    if schema.layout == "categorical":
        bins, matrix = options.resolve_bins(schema.names), transpose_matrix(matrix).T
        for position in _select_item_columns(schema, matrix):
            column = values.TextColumn(body, matrix[:, position], schema.names[position])
            if not (isinstance(bins, dict) and bins.get(column.name, 0) is None):
                column.check_attribute()
            columns[column.name] = column.to_numbers()
        return Transactions.from_categorical(pd.DataFrame(columns, index, copy=False), bins=bins)

    if schema.item_column is not None:
        options = replace(options, item=schema.item_column, item_sep=schema.item_sep)
    arguments = options.resolve_long_columns(schema.names)
    keys, item = arguments["transaction"] or [], arguments["item"]
    for position in {find_column(column, schema.names) for column in options.get_long_columns()}:
        column = values.TextColumn(body, matrix[:, position], name := schema.names[position])
        if name in (arguments["quantity"], arguments["value"]):
            column.check_number_format()
        elif name in keys:
            column.check_outliers(min_number_count=2)
        cells = column.to_labels() if name in (*keys, item) else column.to_numbers()
        is_text_attribute = name in arguments["attributes"] and cells.dtype == "category"
        columns[name] = cells.astype("str") if is_text_attribute else cells
    frame = pd.DataFrame(columns, pd.Index(body.line_numbers, name=body.unit), copy=False)
    if keys and frame[item].hasnans:
        frame = frame.dropna(how="all", subset=[*keys, item])
    data = _convert_lines(frame, arguments, options)._data
    if not keys:
        rows = body.line_numbers.searchsorted(data.row_index)
        data = data._replace(row_labels=pd.Index(rows) if index is None else index[rows])
    # The items of split cells become integers if all of them are, as whole cells do.
    if pd.api.types.infer_dtype(data.items) == "string":
        labels = values.parse_integers(pa.array(data.items.tolist(), pa.large_string()))
        if pa.types.is_integer(labels.type) and len(labels.unique()) == len(labels):
            data = recode_database(data, *factorize_labels(labels.to_pylist(), sort=True))
    return Transactions._wrap(data)


def convert_frame(frame: pd.DataFrame, options: ReadOptions) -> Transactions:
    """Convert a frame from a format that has column names and types. The types are kept."""
    frame, options = frame.rename(columns=normalize_name), replace(options, header=True)
    names = frame.columns.tolist()
    ignored = {find_column(reference, names) for reference in options.ignore}
    for position in range(len(names) if options.na_values or ignored else 0):
        cells = None if position in ignored else _clear_values(frame.iloc[:, position], options)
        frame.isetitem(position, cells)
    if options.layout == "long" and options.item is not None:
        if options.transaction:
            frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
        return _convert_lines(frame, options.resolve_long_columns(names), options)
    if lists := [name for name, column in frame.items() if is_list_column(column)]:
        if len(lists) > 1 or options.layout not in (None, "baskets"):
            suggestion = {"layout": "long", "item": lists[0]}, "if each of its cells is a basket"
            raise FileFormatError(f"column {lists[-1]!r} contains lists.", suggestion)
        if options.are_all_items:
            return Transactions.from_long(frame, None, lists[0])
        try:
            return Transactions(frame[lists[0]])
        except TypeError as error:
            raise FileFormatError(f"column {lists[0]!r} has no baskets. {error}") from None
    used = frame.iloc[:, [position for position in range(len(names)) if position not in ignored]]
    if options.layout == "categorical":
        return Transactions.from_categorical(used, bins=options.resolve_bins(names))
    if options.layout in (None, "onehot") and {dtype.kind for dtype in used.dtypes} == {"b"}:
        return Transactions(used)
    grid = Grid.from_frame(frame)
    schema = infer_schema(grid, options, is_typed=True)
    if schema.label_column is not None:
        frame.index = pd.Index(frame.iloc[:, schema.label_column].tolist())
    if schema.layout in ("onehot", "quantities"):
        return _convert_marks(grid.skip_lines(0), schema, options, frame.index)
    if schema.item_column is not None:
        item = names[schema.item_column]
        return Transactions.from_long(frame, None, item, item_sep=schema.item_sep)
    as_text = any(isinstance(cell, str) for _, c in used.items() for cell in c.dropna().iloc[:1])
    return _convert_baskets(grid.skip_lines(0), schema, options, frame.index, as_text)


def _convert_lines(
    frame: pd.DataFrame, arguments: dict[str, Any], options: ReadOptions
) -> Transactions:
    """Call `from_long` with `arguments` on a frame whose index holds the line numbers."""
    if options.keeps_line_numbers:
        column = LineNumberColumn(str(frame.index.name))
        frame[column], arguments = frame.index, arguments | {"attributes": [column]}
    return Transactions.from_long(frame, **arguments)


def _clear_values(column: pd.Series, options: ReadOptions) -> pd.Series:
    """Return a typed column in which the values of `na_values` are missing."""

    def is_missing(value: Any) -> bool:
        return not {format_cell(value).strip(), str(value)}.isdisjoint(options.na_values)

    if not options.na_values:
        return column
    if is_list_column(column):
        rows, labels = factorize_baskets(column)
        objects = np.array([*(None if is_missing(x) else x for x in labels), None], object)
        return pd.Series(np.split(objects[rows.items], rows.offsets[1:])[:-1], column.index, object)
    codes, uniques = factorize_column(column, column.name)
    return column.mask(np.array([*map(is_missing, uniques.tolist()), False])[codes])


def _select_body(grid: Grid, schema: FileSchema) -> Grid:
    """Remove the header and its repetitions, as in concatenated files, and the empty rows."""
    (offsets, codes), header, is_data = grid.rows, schema.header, grid.is_filled.copy()
    start, stop = 0 if header is None else header.row + 1, grid.tail[-1].row
    cells = {cell for record in grid.head if record.row >= start for cell in record.cells}
    if schema.layout in ("onehot", "quantities") and all(map(values.parse_quantity, cells - {""})):
        # If absent items are blank, so is a transaction without items.
        is_data[:stop] |= np.diff(offsets)[:stop] > 1
    is_data[:start] = False
    if header is not None and not all(map(values.is_number, header.cells)):
        rows = np.flatnonzero(is_data & (np.diff(offsets) >= len(header.cells)))
        for position in range(len(header.cells)):
            rows = rows[codes[offsets[rows] + position] == codes[offsets[header.row] + position]]
        is_data[rows] = False
    return grid.select_rows(is_data)


def _check_row_lengths(grid: Grid, width: int, allows_one_cell: bool) -> None:
    offsets, codes = grid.rows
    lengths = np.diff(offsets)
    is_invalid = (lengths == 1) & (width > 1 and not allows_one_cell)
    if len(rows := np.flatnonzero(lengths > width)):
        filled_counts = compute_offsets(codes >= 0)
        is_invalid[rows] = filled_counts[offsets[rows + 1]] > filled_counts[offsets[rows] + width]
    for row, _, cells in grid.get_records(np.flatnonzero(is_invalid)[:1]):
        raise FileFormatError(
            f"the table has {width} columns, but {grid.describe_row(row)} has {len(cells)}: "
            f"{cells!r:.200}. Quote values that contain the delimiter, and remove any notes."
        )


def _select_item_columns(schema: FileSchema, matrix: np.ndarray) -> list[int]:
    """Return the positions of the columns of a table that stand for items."""
    positions, names = [], set()
    for position, name in enumerate(schema.names):
        is_skipped = position in schema.ignored or position == schema.label_column
        if is_skipped or (name == "" and matrix[:, position].max(initial=-1) < 0):
            continue
        if name == "" or (name in names and schema.layout == "categorical"):
            problem = f"repeats the name {name!r}" if name else "has no name"
            raise FileFormatError(f"column {position} {problem}. Give it a name of its own.")
        positions.append(position)
        names.add(name)
    if not positions:
        raise FileFormatError("no column is left to take items from.")
    return positions


def _convert_marks(
    grid: Grid, schema: FileSchema, options: ReadOptions, index: pd.Index | None
) -> Transactions:
    """Convert a one-hot table or a table of quantities. Columns of equal name are one item."""
    matrix = grid.to_matrix(len(schema.names))
    positions = _select_item_columns(schema, matrix)
    codes, dictionary = compact_codes(matrix.take(positions, axis=1), grid.words)
    words, names = dictionary.to_pylist(), [schema.names[position] for position in positions]
    parse = values.parse_mark if schema.layout == "onehot" else values.parse_quantity
    marks = list(map(parse, words))
    if "?" in words and False not in marks:  # Weka's mark for an absent item.
        marks[words.index("?")] = False
    for position, name in enumerate([] if options.are_all_items else names):
        if is_metadata_name(name):
            _check_metadata_column(name, codes[:, position], words, schema.layout)
    if None in marks:
        is_invalid = np.array([mark is None for mark in (*marks, False)])[codes]
        row, position = np.unravel_index(is_invalid.argmax(), codes.shape)
        column = values.TextColumn(grid, matrix[:, positions[position]], names[position])
        is_numeric = all(values.parse_quantity(w) is not None or is_missing_token(w) for w in words)
        raise _create_mark_error(column, words[codes[row, position]], is_numeric, schema.layout)
    frame = pd.DataFrame(np.array([*marks, False])[codes], index, names, copy=False)
    if not frame.columns.is_unique:
        frame = frame.T.groupby(level=0, sort=False).any().T
    return Transactions(frame)


def _check_metadata_column(name: Any, codes: np.ndarray, words: list[str], layout: str) -> None:
    """Raise if a column named as keys or totals are has no one-hot marks, and is rarely absent."""
    cells = [words[code] for code in np.unique(codes[codes >= 0])]
    is_absent = np.array([*(values.parse_quantity(word) is False for word in words), True])[codes]
    if None in map(values.parse_mark, cells) and is_absent.sum() <= 1 + len(codes) // 10:
        raise FileFormatError(
            f"column {name!r} appears to contain keys, dates or totals, not an item's marks.",
            ({"layout": layout, "ignore": [name]}, "if it is not an item"),
            ({"layout": "quantities", "ignore": False}, "if each cell is the quantity of an item"),
        )


def _create_mark_error(
    column: values.TextColumn, word: str, is_numeric: bool, layout: str
) -> FileFormatError:
    words = column.words[:1000].to_pylist()
    has_absent_mark = column.codes.min() < 0 or False in map(values.parse_mark, words)
    is_identifier = 2 * len(column.words) > len(column.codes) > 4
    is_date = not is_numeric and all(map(values.is_key_like, words))
    suggestions: list[Suggestion] = []
    if is_missing_token(word):
        suggestions.append(({"na_values": [word]}, "if that means absent"))
    elif not has_absent_mark and (is_identifier or is_date):
        suggestions.append(({"layout": layout, "ignore": [column.name]}, "if it is not an item"))
    if is_numeric and layout == "onehot" and values.is_number(word):
        suggestions.append(({"layout": "quantities"}, "if each cell is the quantity of an item"))
    if is_numeric or not has_absent_mark:
        suggestions.append(({"layout": "categorical"}, "if each column is an attribute"))
    marks = "true (1, true, yes, x) nor false (0, false, no, blank)"
    expected = marks if layout == "onehot" else "a number nor blank"
    return FileFormatError(f"{column.locate(word)}, which is neither {expected}.", *suggestions)


def _convert_baskets(
    grid: Grid, schema: FileSchema, options: ReadOptions, index: Any, as_text: bool
) -> Transactions:
    offsets, codes = grid.rows
    if ignored := {p for p in (*schema.ignored, schema.label_column) if p is not None}:
        codes = codes.copy()
        if -1 in ignored:
            codes[np.flatnonzero(codes >= 0)[grid.filled_offsets[1:][grid.is_filled] - 1]] = -1
        for position in ignored - {-1}:
            codes[(offsets[:-1] + position)[np.diff(offsets) > position]] = -1
    offsets, codes = replace(grid, rows=CsrArrays(offsets, codes)).remove_blank_cells().rows
    codes, words = compact_codes(codes, grid.words)
    codes = codes.astype(np.int32, copy=False)

    def locate(word: str) -> str:
        cell = np.argmax(codes == words.index(word).as_py())
        return f"{grid.describe_row(int(offsets.searchsorted(cell, 'right')) - 1)} has {word!r:.80}"

    values.check_spreadsheet_errors(words, locate)
    labels = (words if as_text else values.parse_integers(words)).to_pylist()
    if schema.layout == "fimi" and labels and isinstance(labels[0], str):
        if options.layout is None and (texts := [word for word in labels if not word.isdecimal()]):
            suggestion = {"layout": "fimi"}, "if that is an item"
            raise FileFormatError(f"{locate(texts[0])}, but other items are numbers.", suggestion)
        is_integer = re.compile("0|[1-9][0-9]{0,99}").fullmatch
        labels = [grid.item_names.get(w) or (int(w) if is_integer(w) else w) for w in labels]
    if not options.are_all_items:
        check_padding(CsrArrays(offsets, codes), labels, grid.describe_row)
        opening = words.filter(pc.match_substring_regex(words, r"^[\[{][^\]}]*$")).to_pylist()
        if opening and pc.match_substring_regex(words, r"^[^\[{]*[\]}]$").true_count:
            reason = f"{locate(opening[0])}, part of a list in brackets. Quote such lists."
            raise FileFormatError(reason, ALL_ARE_ITEMS)
    return Transactions.from_codes(offsets, codes, labels, index=index)

"""Inference of the layout, the header and the role of each column, from the first rows.

The layouts "categorical" and "baskets" accept almost any file, so an error suggests one of them
first only if there is evidence for it.
"""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from bitmine.errors import FileFormatError, Suggestion
from bitmine.io.readers import checks
from bitmine.io.readers.checks import TextRows, count_cross_column_cells, transpose_rows
from bitmine.io.readers.grid import Grid, GridRecord
from bitmine.io.readers.options import ReadOptions, find_column, match_name
from bitmine.io.readers.values import is_key_like, is_number, parse_mark
from bitmine.transactions.long import ItemSeparator, split_cells
from bitmine.transactions.validation import find_item_delimiter, is_missing_token

_INDEX_NAMES = ("", "Unnamed: 0")  # What pandas and R write above the row labels.
_KEY_NAME = re.compile(
    r"(?i:(transaction|trans|order|invoice|basket|receipt|ticket|session|cart|bill|customer|user"
    r"|member)s?[ _.-]?(id|no\.?|num|number|key)?|t?id|key|index|row|.*[ _]id)|.*[a-z]I[dD]"
)
_ITEM_NAME = re.compile(r"(?i)(item|product|article|sku|stock)(s|\(s\))?[ _.-]?(id|code|name)?")
_SUMMARY_NAME = re.compile(r"(?i)(grand )?total|sum|count|year|month|date|n[or]\.?|#")
_QUANTITY_NAME = re.compile(r"(?i)quantity|qty|units")


class FileSchema(NamedTuple):
    """How to read a grid. Columns are given by position."""

    layout: str
    header: GridRecord | None
    names: list[Hashable]  # Positions, if there is no header.
    ignored: frozenset[int] = frozenset()  # Among baskets, -1 is the last cell of each row.
    label_column: int | None = None  # The row labels.
    item_column: int | None = None  # For the layout "baskets": each of its cells is a basket.
    item_sep: ItemSeparator = None


class _RowSample:
    """The first rows, in which ignored columns and missing-value tokens are blank."""

    def __init__(self, grid: Grid, options: ReadOptions) -> None:
        self.grid, self.options, self.first = grid, options, grid.head[0].cells
        width = max(len(record.cells) for record in grid.head)
        self.names = names = [*self.first, *[""] * (width - len(self.first))]
        self.ignored = {-1 if str(c) == "-1" else find_column(c, names) for c in options.ignore}
        self.has_index = self.first[0] in _INDEX_NAMES and options.header is not False
        self.skipped = self.ignored | ({0} if self.has_index else set())
        self.rows = [self._clear_cells(record.cells) for record in grid.head]
        # The first row is left out unless it is known to be data.
        self.body = self.rows[options.header is not False :]
        self.columns = {p: cells for p, cells in enumerate(transpose_rows(self.body)) if any(cells)}
        self.keys = [position for position in self.columns if self._is_row_key(position)]
        # The rows as baskets, in which only a trailing token is missing.
        self.baskets = [
            [c for p, c in enumerate(record.cells[: len(row) or 1]) if p not in self.skipped]
            for record, row in zip(grid.head, self.rows, strict=True)
        ]

    def _clear_cells(self, cells: list[str]) -> list[str]:
        cells = cells[:-1] if -1 in self.skipped else cells
        cells = ["" if p in self.skipped else cell for p, cell in enumerate(cells)]
        cells = ["" if is_missing_token(c) or c in self.options.na_values else c for c in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _is_row_key(self, position: int) -> bool:
        column = self.columns[position]
        if "" in column or not 1 < len(set(column)) == len(column) or len(self.columns) < 2:
            return False
        if _KEY_NAME.fullmatch(self.names[position]):
            return None in map(parse_mark, column)
        is_text = all(parse_mark(cell) is None and not is_number(cell) for cell in column)
        return position == 0 and (is_text or (len(column) >= 10 and checks.is_increasing(column)))

    def build_schema(self, layout: str, has_header: bool) -> FileSchema:
        if not has_header:
            return FileSchema(layout, None, [*range(len(self.names))], frozenset(self.ignored))
        names: list[Any] = self.names if layout in ("fimi", "baskets") else self.first
        label_column = 0 if self.has_index else None
        return FileSchema(layout, self.grid.head[0], names, frozenset(self.ignored), label_column)


def infer_schema(grid: Grid, options: ReadOptions, is_typed: bool = False) -> FileSchema:
    """Return how to read `grid`, or raise `FileFormatError` with the likeliest suggestion first.

    `is_typed` says that `grid` was formatted from a frame, which has neither title nor footer.
    """
    if not grid.head:
        raise FileFormatError("there is no data in it.")
    if not is_typed:
        checks.check_title_and_footer(grid, options)
    if options.layout == "long":
        return _infer_long(grid, options)
    sample = _RowSample(grid, options)
    if options.layout in (None, "baskets") and (schema := _infer_basket_cells(sample)):
        return schema
    layout = options.layout or _choose_layout(sample)
    if layout in ("fimi", "baskets"):
        return _infer_baskets(sample, layout)
    if layout == "categorical":
        return sample.build_schema(layout, _infer_table_header(grid, options))
    has_header, first = options.header, sample.first
    if has_header is None:
        is_data = all(map(is_number, first)) if layout == "quantities" else False
        has_header = None in map(parse_mark, first) and not is_data
        if not has_header and len(set(first)) == len(first):
            raise _create_header_error(grid, is_likely=is_data and "0" not in first[1:])
    _check_second_header(grid, grid.head[has_header:], is_categorical=False)
    schema = sample.build_schema(layout, has_header)
    if has_header and sample.keys:  # The key replaces unnamed row labels.
        return schema._replace(label_column=sample.keys[0], ignored=frozenset(sample.skipped))
    return schema


def _count_rows_with_duplicates(rows: TextRows) -> int:
    return sum(len({*row} - {""}) < sum(map(bool, row)) for row in rows)


def _choose_layout(sample: _RowSample) -> str:
    """Return the layout if the rows leave no doubt. Long and categorical tables always do."""
    if _is_onehot(sample):
        return "onehot"
    if not sample.grid.is_whitespace_delimited:
        if _are_baskets(sample):
            return "baskets"
    elif re.fullmatch(r"[-:.\d]*", "".join(itertools.chain(*sample.baskets[1:] or sample.baskets))):
        rows = sample.baskets[bool(sample.options.header) :]
        if len(rows) < 3 or len({*map(len, rows)}) > 1:
            return "fimi"
        # Rows of equal length may be a matrix, or order lines.
        keys = [key for key, _ in itertools.groupby(row[:1] for row in rows)]
        is_grouped = 10 < len(keys) == len({*map(tuple, keys)}) < len(rows)
        is_narrow = len(rows[0]) <= (4 if len(rows) >= checks.MIN_SAMPLE_ROWS else 2)
        if not (is_grouped or is_narrow or 10 * _count_rows_with_duplicates(rows) > len(rows)):
            return "fimi"
    raise _create_layout_error(sample)


def _is_onehot(sample: _RowSample) -> bool:
    """Also true for most tables of quantities: the conversion names their first other cell."""
    first, offsets = sample.first, sample.grid.rows.offsets
    columns = [cells for p, cells in sample.columns.items() if p not in sample.keys[:1]]
    words = Counter(filter(None, itertools.chain(*columns)))
    mark_count = sum(count for word, count in words.items() if parse_mark(word) is not None)
    is_full = [offsets[r.row + 1] - offsets[r.row] >= len(sample.names) for r in sample.grid.head]
    has_names = sample.options.header is not None or None in map(parse_mark, first)
    if not (has_names and 1 < len(first) == len(sample.names) and fmean(is_full) > 0.75):
        return False
    rows = [["" if cell == "0" else cell for cell in row] for row in zip(*columns, strict=True)]
    # Baskets have their blanks at the end, and no duplicates.
    gap_count = sum(any(a < b for a, b in itertools.pairwise(map(bool, row))) for row in rows)
    is_table = 4 * (gap_count + _count_rows_with_duplicates([r[1:] for r in rows])) >= len(rows)
    is_table |= not (_is_numbered(first) or all(map(is_number, first[1:])))
    blank_count = sum(row.count("") for row in rows)
    are_counts = all(map(is_number, words)) and 5 * blank_count > len(rows) * len(columns)
    is_near = 4 * mark_count > 3 * words.total() or are_counts
    is_header = not (is_missing_token(first[-1]) and any(map(is_number, first)))
    return 0 < mark_count == words.total() or (is_near and is_table and is_header)


def _are_baskets(sample: _RowSample) -> bool:
    """Baskets differ in size, have no gaps and few duplicates, and put an item in any column."""
    first, *rows = sample.baskets
    is_unshared = set(first).isdisjoint(itertools.chain(*rows))
    is_numbered = _is_numbered(sample.first) and (is_unshared or sample.has_index)
    rows = rows if sample.options.header or is_numbered else sample.baskets
    rows = [[*itertools.dropwhile("0".__eq__, row[:0:-1]), *row[:1]][::-1] for row in rows]
    lengths, cell_count = Counter(map(len, rows)), sum(map(len, rows))
    has_gaps = any("" in row for row in rows)
    if len(lengths) < 2 or has_gaps or 4 * _count_rows_with_duplicates(rows) > len(rows):
        return False
    moved_count = count_cross_column_cells(rows)
    may_be_table = is_unshared and len(sample.first) == len(sample.names)
    if may_be_table and not is_numbered and sample.options.header is not False:
        return 2 * moved_count >= cell_count - len(first)
    is_ragged = max(lengths.values()) < 0.9 * len(rows)
    return len(rows) < 10 or (is_ragged and (len(lengths) > 3 or 4 * moved_count >= cell_count))


def _create_layout_error(sample: _RowSample) -> FileFormatError:
    rows, grid = sample.baskets, sample.grid
    basket_layout = "fimi" if grid.is_whitespace_delimited else "baskets"
    suggestions = {
        "long": _suggest_long(sample),
        "categorical": ({"layout": "categorical"}, "if each column is an attribute"),
        "baskets": ({"layout": basket_layout}, "if each line lists the items of a transaction"),
        "onehot": ({"layout": "onehot"}, "if each column is an item, marked true or false"),
    }
    cells = [(r, p, c) for r, row in enumerate(rows[1:], 1) for p, c in enumerate(row) if c]
    other_cells = [(r, p, cell) for r, p, cell in cells if parse_mark(cell) is None]
    has_names = _vote_header(sample.first, sample.rows[1:])
    has_key = any(_KEY_NAME.fullmatch(sample.names[p]) for p in {*sample.columns} - {*sample.keys})
    is_ragged, has_duplicates = len({*map(len, rows)}) > 1, _count_rows_with_duplicates(rows) > 0
    is_moving = count_cross_column_cells(rows) > (0 if is_ragged else len(cells) // 2)
    likeliest, reason = "long", "no line of column names precedes its marks"
    if not other_cells:
        likeliest = "onehot"
    elif "COLUMN" in suggestions["long"][0].values() and not has_key:
        if is_moving and not (has_duplicates or has_names):
            likeliest = "baskets"
        elif len(sample.columns) > 4 and not all(is_number(cell) for *_, cell in cells):
            likeliest = "categorical"
    for row, position, cell in other_cells[:1]:
        position = [p for p in range(len(sample.names)) if p not in sample.skipped][position]
        name = sample.names[position] if has_names else position
        reason = f"{grid.describe_cell(name, cell, grid.head[row].row)}, which is no one-hot mark"
        reason += ", and its rows are not clearly baskets"
    first = suggestions.pop(likeliest)
    return FileFormatError(f"its layout is ambiguous: {reason}.", first, *suggestions.values())


def _suggest_long(sample: _RowSample) -> Suggestion:
    """Name the key and item columns if there is one candidate for each."""
    distinct = {column: position for position, column in reversed(sample.columns.items())}
    positions = sorted(distinct.values())  # Without copies, as IBM Quest has of its key.
    keys, items, quantities = (
        [position for position in positions if pattern.fullmatch(sample.names[position])]
        for pattern in (_KEY_NAME, _ITEM_NAME, _QUANTITY_NAME)
    )
    names: Sequence[Hashable] = sample.names if keys or items else range(len(sample.names))
    keys = [position for position in keys if position not in items]
    keys = keys or [p for p in positions[:1] if all(map(is_key_like, sample.columns[p]))]
    items = items or [position for position in positions if position not in keys + quantities]
    arguments: dict[str, Any] = {"transaction": "COLUMN", "item": "COLUMN"}
    if len(keys) == len(items) == 1 and keys != items:
        runs = [key for key, _ in itertools.groupby(sample.columns[keys[0]])]
        is_named_pair = len(positions) == 2 and _KEY_NAME.fullmatch(sample.names[keys[0]])
        cells = sample.columns[items[0]]
        if len(set(runs)) == len(cells) and (item_sep := _find_uncommon_delimiter(cells)):
            arguments = {"item": names[items[0]], "item_sep": item_sep}
            return {"layout": "long"} | arguments, "if each of those cells is a basket"
        is_grouped = len(runs) == len(set(runs)) < len(sample.body)
        if (is_grouped and not _is_line_counter(sample.columns[keys[0]], cells)) or is_named_pair:
            arguments = {"transaction": names[keys[0]], "item": names[items[0]]}
            arguments |= {"quantity": sample.names[quantities[0]]} if quantities else {}
    layout = {"layout": "long"} if sample.options.layout else {}
    return layout | arguments, "if each line is one item of a transaction"


def _find_uncommon_delimiter(cells: Sequence[str]) -> str | None:
    """Return a delimiter, such as a space, whose tokens mostly occur at several positions."""
    for delimiter in "+/&: ":
        rows = [[token.strip() for token in cell.split(delimiter)] for cell in set(cells)]
        if 2 * count_cross_column_cells(rows) > sum(map(len, rows)):
            return delimiter
    return None


def _is_line_counter(keys: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether `cells` number the lines of each run of equal `keys`, from 1."""
    runs = (run for _, run in itertools.groupby(keys))
    return [*cells] == [str(number) for run in runs for number, _ in enumerate(run, 1)]


def _infer_long(grid: Grid, options: ReadOptions) -> FileSchema:
    if options.item is None:
        arguments, condition = _suggest_long(_RowSample(grid, options))
        keys = {"transaction": options.transaction} if options.transaction else {}
        raise FileFormatError("a long table needs its item column.", (arguments | keys, condition))
    if (names := options.get_column_names()) and options.header is not False:
        rows = [record.cells for record in grid.head[: checks.MAX_NOTE_ROWS]]
        match_counts = [sum(match_name(name, row) is not None for name in names) for row in rows]
        index = match_counts.index(max(match_counts))  # The names may stand below a title.
    elif _infer_table_header(grid, options):
        index = 0
    else:
        return FileSchema("long", None, [*range(max(len(record.cells) for record in grid.head))])
    _check_second_header(grid, grid.head[index + 1 :], is_categorical=False)
    return FileSchema("long", grid.head[index], [*grid.head[index].cells])


def _infer_basket_cells(sample: _RowSample) -> FileSchema | None:
    """Return a schema if one column holds whole baskets, and any other column is a row key."""
    options, grid = sample.options, sample.grid
    columns = {p: cells for p, cells in enumerate(transpose_rows(sample.rows)) if any(cells)}
    is_ragged = len(columns) > 1 and len({*map(len, sample.rows)} - {1}) > 1
    if options.item_sep is False or grid.is_whitespace_delimited or is_ragged:
        return None
    declared = options.item_sep or (options.sep if len(columns) == 1 else None)
    candidates: dict[int, str | None] = {}
    for position, column in columns.items():
        cells = list(dict.fromkeys(filter(None, column)))
        if split_cells(cells[1:] or cells, None) is not None:
            candidates[position] = None
        elif declared and any(declared in cell for cell in cells):
            candidates[position] = declared
        elif not options.are_all_items and (delimiter := find_item_delimiter(cells, True)):
            candidates[position] = delimiter
    if len(candidates) != 1:
        if len(columns) == 1 and not options.are_all_items:
            checks.check_single_column(grid, *columns.popitem(), ",;|\t" + " " * (not declared))
        return None
    position, item_sep = candidates.popitem()
    has_header, others = options.header, [p for p in columns if p != position]
    if has_header is None:
        first, *cells = columns[position]
        items = {str(i).strip() for basket in split_cells(cells, item_sep) or () for i in basket}
        is_basket = first in items or (item_sep or "\n") in first or first[:1] in "[{("
        has_header = not (is_basket or any(is_key_like(columns[p][0]) for p in others))
        if has_header and not (others or options.get_column_names() or _is_column_name(first)):
            raise _create_header_error(grid, is_likely=item_sep is None)
    schema = sample.build_schema("baskets", has_header)
    if item_sep and any(len({*columns[p]} - {""}) < len(columns[p]) for p in others):
        if options.layout == "baskets" and not options.item_sep:
            return None
        name, row = schema.names[position], [item_sep in c for c in columns[position]].index(True)
        raise FileFormatError(
            f"{grid.describe_cell(name, columns[position][row], grid.head[row].row)}, which "
            "appears to be a basket, but there are other columns.",
            ({"layout": "long", "item": name, "item_sep": item_sep}, "if each line is a basket"),
            ({"item_sep": False}, "if such a cell is one value"),
        )
    label_column = others[0] if others and not sample.has_index else schema.label_column
    return schema._replace(label_column=label_column, item_column=position, item_sep=item_sep)


def _infer_baskets(sample: _RowSample, layout: str) -> FileSchema:
    grid, has_header = sample.grid, sample.options.header
    if layout == "fimi":
        checks.check_spmf_variants([record.cells for record in grid.head])
    if has_header is None:
        checks.check_count_line(grid)
        has_header = _infer_basket_header(sample, layout)
    schema = sample.build_schema(layout, has_header is not False)
    if not sample.options.are_all_items:
        names = schema.names if has_header else range(len(schema.names))
        start = int(has_header is not False)
        rows, row = sample.rows[start:], grid.head[min(start, len(grid.head) - 1)].row
        checks.check_basket_columns(grid, rows, row, names, _suggest_long(sample))
        if layout == "baskets":
            checks.check_basket_ends(grid, rows, row)
    if has_header is None:
        # If most items recur, a first row that shares none is probably no basket.
        counts = Counter(map(str.casefold, itertools.chain(*sample.baskets[1:])))
        is_new = counts.keys().isdisjoint(map(str.casefold, sample.first))
        raise _create_header_error(grid, is_new and 2 * [*counts.values()].count(1) < len(counts))
    return schema


def _infer_basket_header(sample: _RowSample, layout: str) -> bool | None:
    """A first basket shares items with the others. A header shares none, but a basket may not."""
    first, *rows = ([cell for cell in row if cell] for row in sample.baskets)
    is_numbered = _is_numbered(sample.first) and len(sample.first) == len(sample.names)
    if _has_named_column(sample.first, sample.options) or (sample.has_index and is_numbered):
        return True
    is_numeric = all(map(is_number, first))
    if layout == "fimi":
        are_others_numeric = rows and all(map(is_number, itertools.chain(*rows)))
        return None if are_others_numeric and not is_numeric else False
    pairs = [pair for row in sample.baskets[1:] for pair in zip(row, first, strict=False)]
    if any(not cell for cell, _ in pairs) and all(cell in ("", name) for cell, name in pairs):
        return None  # One column per item, marked with the item's own name.
    is_shared = sample.grid.is_shared(first, sample.grid.head[0], scans_all=not is_numbered)
    if not is_shared and first and (is_numbered or all(map(_is_column_name, first))):
        return True
    return False if (is_shared or is_numeric) and not (is_numbered and first[0] == "0") else None


def is_metadata_name(name: Hashable) -> bool:
    """Return whether `name` is typical of a column of keys, dates or totals."""
    return bool(_KEY_NAME.fullmatch(str(name)) or _SUMMARY_NAME.fullmatch(str(name)))


def _is_column_name(cell: str) -> bool:
    return bool(_KEY_NAME.fullmatch(cell) or _ITEM_NAME.fullmatch(cell))


def _is_numbered(row: Sequence[str]) -> bool:
    """Return whether the row ends as "Item 1, Item 2, ..." or pandas' "0, 1, ..." do."""
    if (last := re.fullmatch(r"(.*?)(\d{1,6})", row[-1])) is None:
        return False
    stem, number = last[1], int(last[2])
    expected = [f"{stem}{n}" for n in range(1 if stem else 0, min(number, len(row)) + 1)]
    return (len(expected) > 1 or row[0] == "") and list(row[-len(expected) :]) == expected


def _has_named_column(row: Sequence[str], options: ReadOptions) -> bool:
    return any(match_name(name, row) is not None for name in options.get_column_names())


def _create_header_error(grid: Grid, is_likely: bool) -> FileFormatError:
    first = grid.head[0]
    suggestions = ({"header": True}, "if it is a header"), ({"header": False}, "if it is data")
    reason = f"{grid.describe_row(first.row)} could be a header or data: {first.cells!r:.80}."
    return FileFormatError(reason, *(suggestions if is_likely else suggestions[::-1]))


def _infer_table_header(grid: Grid, options: ReadOptions) -> bool:
    first, *rows = (record.cells for record in grid.head)
    has_header = options.header
    if has_header is None:
        has_header = _has_named_column(first, options) or _vote_header(first, rows)
    if has_header is None:
        raise _create_header_error(grid, is_likely=set(first).isdisjoint(itertools.chain(*rows)))
    _check_second_header(grid, grid.head[has_header:], options.layout == "categorical")
    return has_header


def _classify_header_cell(cell: str, column: Sequence[str]) -> bool | None:
    """Return whether `cell` is a name, unlike the cells below it, or None if that is unknown."""
    values = set(column) - {""}
    if not cell or not values or cell in values:
        return False if cell in values else None
    if 2 * sum(map(is_number, values)) > len(values):
        return not is_number(cell)
    if all(map(is_key_like, values)):
        return not is_key_like(cell)
    return True if len(column) >= 3 * len(values) or _is_column_name(cell) else None


def _vote_header(first: Sequence[str], rows: TextRows) -> bool | None:
    votes = list(map(_classify_header_cell, first, transpose_rows(rows)))
    name_count, value_count = votes.count(True), votes.count(False)
    is_strong = name_count > 1 or len(rows) >= checks.MIN_SAMPLE_ROWS or len(votes) < 4
    if name_count and not value_count and is_strong:
        return True
    return False if value_count > 3 * name_count and not _is_numbered(first) else None


def _check_second_header(grid: Grid, records: list[GridRecord], is_categorical: bool) -> None:
    """Raise if the first of `records` has text above numbers, or several attribute names."""
    if len(records) <= checks.MIN_SAMPLE_ROWS:
        return
    first, *rows = (record.cells for record in records)
    votes = list(map(_classify_header_cell, first, transpose_rows(rows)))
    is_above_number = any(v and is_number(cell) for v, cell in zip(votes, rows[0], strict=False))
    if False not in votes and (is_above_number or (is_categorical and votes.count(True) > 1)):
        raise FileFormatError(
            f"{grid.describe_row(records[0].row)} is unlike the rows below it, as units or a "
            f"second header are: {first!r:.80}. Keep one row of column names."
        )

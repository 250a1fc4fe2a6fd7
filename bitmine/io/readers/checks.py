"""Detection of rows and columns that are not data: titles, footers, keys and basket sizes."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from bitmine.errors import FileFormatError, Suggestion
from bitmine.io.readers.grid import Grid, GridRecord
from bitmine.io.readers.options import ReadOptions
from bitmine.io.readers.values import is_key_like, is_number

type TextRows = Sequence[Sequence[str]]

MAX_NOTE_ROWS = 20
MIN_SAMPLE_ROWS = 20  # From this many rows on, the absence of a pattern is evidence.
ALL_ARE_ITEMS: Suggestion = ({"ignore": False}, "if every cell is an item")
_NOTE = re.compile(
    r"(?i).*\b\d+ (rows?|records?|lines?|transactions|baskets|orders)\b|#+ |[-=*_]{3}"
    r"|(sources?|notes?|date|total( \w+)?|count|rows|filters?)\s*:"
    r"|(exported|generated|printed|created|end of|page \d|copyright)\b|©"
)
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum):?")


def count_cross_column_cells(rows: TextRows) -> int:
    """Return the number of cells whose value also occurs in another column."""
    pairs = {(cell, position) for row in rows for position, cell in enumerate(row) if cell}
    column_counts = Counter(cell for cell, _ in pairs)
    return sum(column_counts[cell] > 1 for row in rows for cell in row)


def transpose_rows(rows: TextRows) -> list[tuple[str, ...]]:
    return list(itertools.zip_longest(*rows, fillvalue=""))


def _count_notes(grid: Grid, records: list[GridRecord], is_table: bool) -> int:
    """Return how many of `records`, which start at the top or the bottom of `grid`, are notes.

    Notes occur nowhere else, and are prose, or set off by a blank line, or too narrow for a table.
    """
    inner = grid.head[len(grid.head) // 4 : -1] or grid.head
    width = int(np.median([sum(map(bool, record.cells)) for record in inner]))
    gap_count = sum(b.row - a.row > 1 for a, b in itertools.pairwise(grid.head))
    note_count = 0
    for index, (record, following) in enumerate(itertools.pairwise(records[:MAX_NOTE_ROWS])):
        first, *others = cells = [cell for cell in record.cells if cell]
        is_total = _TOTAL.fullmatch(first) and (is_table or any(map(is_number, others)))
        is_prose = bool(is_total or _NOTE.match(first))
        inner_cells = (c for other in inner if other.row != record.row for c in other.cells)
        if grid.is_whitespace_delimited:
            cells = [cell for cell in cells if not is_key_like(cell)] or cells
            is_text = len(grid.head) > 2 and (len(record.cells) != width or not is_table)
            is_text &= not is_key_like(cells[0]) and all(map(is_key_like, inner_cells))
            is_prose |= is_text or bool(_NOTE.match(" ".join(record.cells)))
        elif not others and (space_count := len(re.findall(r"\w \w", first))) > 2:
            counts = (cell.count(" ") for cell in inner_cells if "," not in cell)
            is_prose |= space_count > 1 + max(counts, default=0)
        is_set_off = abs(following.row - record.row) > 1 and gap_count <= 2 + len(grid.head) // 10
        is_short = len(cells) < max(2, width)
        # A header may lack the name of the row labels.
        is_narrow = 2 * len(cells) + (not record.cells[0]) <= width and not is_key_like(first)
        is_note = is_prose or (is_narrow and is_table) or (is_set_off and is_short)
        is_data = not is_note and len(record.cells) >= (width if is_table else 3)
        if is_data or grid.is_shared(cells[:1] if is_prose else cells, record, is_note):
            break
        note_count = index + 1 if is_note else note_count
    return note_count


def check_title_and_footer(grid: Grid, options: ReadOptions) -> None:
    lengths = Counter(len(record.cells) for record in grid.head)
    is_table = lengths[max(lengths)] >= max(3, 0.6 * len(grid.head))
    is_table |= options.layout not in (None, "fimi", "baskets")
    if options.skipfooter is None and (count := _count_notes(grid, grid.tail[::-1], is_table)):
        row, _, cells = grid.tail[-count]
        raise FileFormatError(
            f"{grid.describe_row(row)} appears to be a footer or a row of totals: {cells!r:.80}.",
            ({"skipfooter": count}, "to skip it"),
            ({"skipfooter": 0}, "if it is data"),
        )
    # The header of a long table is found by its names, even below a title.
    if options.header is False or (options.layout == "long" and options.get_column_names()):
        return
    allowed_count = options.header is True and not is_table  # The header of baskets.
    if (count := _count_notes(grid, grid.head, is_table)) > allowed_count:
        row, _, cells = grid.head[0]
        raise FileFormatError(
            f"{grid.describe_row(row)} appears to be a title or a note: {cells!r:.80}.",
            ({"skiprows": grid.head[count].line - 1}, "to skip it"),
            ({"header": False}, "if it is data"),
        )


def check_single_column(grid: Grid, position: int, cells: Sequence[str], delimiters: str) -> None:
    """Raise if the only column may hold baskets, although the evidence is weak."""
    for delimiter in delimiters:
        rows = [row for row, cell in enumerate(cells) if delimiter in cell]
        if len(rows) > (len(cells) // 2 if delimiter == " " else 0):
            cell = grid.describe_cell(position, cells[rows[0]], grid.head[rows[0]].row)
            raise FileFormatError(
                f"{cell}, which may be a basket.",
                ({"item_sep": delimiter}, "if that separates the items of a cell"),
                ({"item_sep": False}, "if each cell is one item"),
            )


def check_count_line(grid: Grid) -> None:
    """Raise if the first line or two give the number of baskets, and perhaps that of the items."""
    for line_count, last in enumerate(grid.head[: min(2, len(grid.head) - 1)], 1):
        cells = [cell for record in grid.head[:line_count] for cell in record.cells]
        basket_count = int(grid.is_filled.sum()) - line_count
        if len(cells) > 3 or str(basket_count) not in cells or basket_count < 2:
            continue
        record = grid.head[0] if str(basket_count) in grid.head[0].cells else last
        # Among several numbers, an item may equal the count by chance.
        are_baskets_long = min(len(other.cells) for other in grid.head[line_count:]) >= 10
        is_distinct = are_baskets_long or not grid.is_shared([str(basket_count)], record)
        if len(cells) == 1 or (basket_count >= 10 and is_distinct):
            next_cells = grid.head[1].cells
            is_item_count = next_cells == [str(len(grid.words) - 1)] and len(cells) == 1
            raise FileFormatError(
                f"the {basket_count} in {grid.describe_row(record.row)} appears to be the number "
                "of baskets, not an item.",
                ({"skiprows": (grid.head[1] if is_item_count else last).line}, "if it is a count"),
                ({"header": False}, "if it is an item"),
            )


def check_spmf_variants(rows: TextRows) -> None:
    if all(row[-1] in ("-1", "-2") for row in rows) and any("-2" in row for row in rows):
        raise FileFormatError("it contains SPMF sequences. Read it with read_sequences.")
    if all(re.fullmatch(r"[\d ]+:[-\d. ]+:[-\d. ]+", " ".join(row)) for row in rows):
        raise FileFormatError("it contains SPMF utilities. Remove each line's end from its colon.")
    if 2 * sum(any(re.search("[,;]", cell) for cell in row) for row in rows) > len(rows):
        raise FileFormatError(
            "most of its lines contain commas or semicolons.",
            ({"layout": "baskets"}, "if they separate the items"),
            ({"layout": "baskets", "sep": " "}, "if they are part of the items"),
        )


def check_basket_columns(
    grid: Grid, rows: TextRows, first_row: int, names: Sequence[Hashable], as_long: Suggestion
) -> None:
    """Raise if a column of baskets holds sizes, keys or dates. Ignored cells must be blank."""
    columns = transpose_rows(rows)
    if len(rows) < 3 or not columns:
        return
    # Such columns are among the first few, or last.
    for position in dict.fromkeys([*range(min(4, len(columns))), len(columns) - 1]):
        column, name = columns[position], names[position] or position
        if "" in column:
            continue
        other_cells = [c for row in rows for c in (*row[:position], *row[position + 1 :]) if c]
        suggestions = [({"ignore": [name]}, "if each line is a basket"), ALL_ARE_ITEMS]
        if _is_size_column(rows, position):
            role = "the size of each basket"
        elif other_cells and _is_key_column(column, other_cells):
            role = "keys or dates"
            if len(set(column)) < len(column) and len({*map(len, rows)}) == 1:
                suggestions.insert(0, as_long)
        else:
            continue
        cell = grid.describe_cell(name, column[0], first_row)
        raise FileFormatError(f"{cell}, and appears to contain {role}, not items.", *suggestions)


def _is_size_column(rows: TextRows, position: int) -> bool:
    """Return whether the column counts the other cells of each row, or those after it."""
    sizes = [row[position].removesuffix(".0") for row in rows]
    if not all(size.isdecimal() and len(size) < 10 for size in sizes) or len(set(sizes)) == 1:
        return False
    excess = {sum(map(bool, row)) - int(size) for row, size in zip(rows, sizes, strict=True)}
    return excess in ({1}, {position + 1})


def is_increasing(column: Sequence[str], max_step: float = np.inf) -> bool:
    """Return whether the cells are integers that increase strictly, by at most `max_step`."""
    numbers = [int(cell) for cell in column if cell.isdecimal() and len(cell) < 30]
    steps = [second - first for first, second in itertools.pairwise(numbers)]
    return len(numbers) == len(column) and all(0 < step <= max_step for step in steps)


def _is_key_column(column: Sequence[str], other_cells: list[str]) -> bool:
    values, others = set(column), set(other_cells)
    if is_increasing(column, 1 if len(column) < 10 else np.inf):
        # Three baskets may start with 1, 2 and 3 by chance, but then share those items.
        return len(column) > 4 or values.isdisjoint(others) or column[0] in ("0", "1")
    is_unique = len(values) == len(column)
    if is_unique and len(column) >= MIN_SAMPLE_ROWS and 3 * len(others) < len(other_cells):
        return True
    if len(values) == 1 or not values.isdisjoint(others):
        return False
    if is_unique and 3 * len(others) <= 2 * len(other_cells) and len(column) > 5:
        return True
    # Keys have a form that the items lack, as T100 has beside I1 and I2.
    forms, other_forms = ({re.sub(r"\d", "0", v) for v in cells} for cells in (values, others))
    are_items_words = 2 * sum(map(is_key_like, others)) < len(others)
    is_distinct = are_items_words or (is_unique and forms.isdisjoint(other_forms))
    return is_distinct and all(map(is_key_like, values))


def check_basket_ends(grid: Grid, table: TextRows, first_row: int) -> None:
    """Raise if the first or last cells of ragged baskets never occur among the other cells."""
    rows = [[cell.removesuffix(".0") for cell in row if cell] for row in table if row]
    if len(rows) < MIN_SAMPLE_ROWS or len({*map(len, rows)}) == 1:
        return
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        values, others = {row[end] for row in rows}, [row[rest] for row in rows]
        is_disjoint = len(values) > 1 and values.isdisjoint(itertools.chain(*others))
        if is_disjoint and 2 * count_cross_column_cells(others) > sum(map(len, others)):
            position = end or next((p for p, cell in enumerate(table[0]) if cell), 0)
            suggestions = [({"ignore": [position]}, "if it is no item"), ALL_ARE_ITEMS]
            if len(values) < 10 and all(map(str.isalpha, values)):
                suggestions.reverse()
            cell = f"{rows[0][end]!r} in {grid.describe_row(first_row)}"
            reason = f"the {'last' if end else 'first'} cell of a row, such as {cell}"
            raise FileFormatError(f"{reason}, never occurs among the other cells.", *suggestions)

"""`read_transactions`: its arguments, the choice of a parser, and the context of its errors."""

import itertools
import os
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import IO, Any

from bitmine.errors import FileFormatError, Suggestion
from bitmine.io.readers.options import LineNumberColumn, ReadOptions
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_integer, validate_optional_integer
from bitmine.transactions import Transactions
from bitmine.transactions.long import ItemSeparator
from bitmine.transactions.validation import InvalidDataError, warn_about_similar_labels

_PREVIEW_LINES = 4
_PREVIEW_WIDTH = 120


def read_transactions(
    path: str | os.PathLike[str] | IO[Any],
    layout: str | None = None,
    *,
    transaction: Hashable | list[Hashable] = None,
    item: Hashable = None,
    item_sep: ItemSeparator = None,
    quantity: Hashable = None,
    value: Hashable = None,
    attributes: Any = (),
    header: bool | None = None,
    ignore: Any = (),
    na_values: Any = (),
    bins: Any = None,
    sep: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: int | str | None = None,
    skiprows: int = 0,
    skipfooter: int | None = None,
) -> Transactions:
    """Read transactions from FIMI or SPMF text, CSV, JSON, ARFF, Parquet or a workbook.

    Columns are given by name, or by position from 0. If the file is ambiguous, a `FileFormatError`
    names the line or column, and the arguments that resolve it.

    Parameters
    ----------
    path : path or file object
        A file, which may be compressed (.gz, .bz2, .xz, .zst, .zip), or a Parquet directory.
    layout : {"fimi", "baskets", "onehot", "quantities", "long", "categorical"}, optional
        A row is: items between spaces; items in cells; a mark per item; a count per item; one item
        of a transaction; a value per attribute. `item` implies "long", and `bins` "categorical".
    transaction : column or list of columns, optional
        The key of a long table. Without it, each row is a transaction.
    item : column, optional
        The items of a long table.
    item_sep : str or False, optional
        The delimiter between the items of one cell. False makes each cell one item.
    quantity, value, attributes : columns, optional
        As in `Transactions.from_long`.
    header : bool, optional
        Whether the first row names the columns. By default it is inferred.
    ignore : column, list of columns or False
        Columns to leave out. False declares that no cell or column is a key or total.
    na_values : str or list
        Cell values that mean missing. By default only a blank cell does.
    bins : int or dict, optional
        As in `Transactions.from_categorical`.
    sep : str, optional
        The delimiter between cells. By default it is a comma, semicolon, tab or vertical bar.
    encoding : str
        The encoding of text.
    sheet : str or int, optional
        The name or position of a worksheet. By default it is the first visible one.
    skiprows : int
        The number of lines to skip at the top.
    skipfooter : int, optional
        The number of non-empty rows to skip at the end. By default a footer is an error.

    Returns
    -------
    Transactions

    Examples
    --------
    >>> import io
    >>> read_transactions(io.StringIO("tea,jam\\ntea\\njam,tea,bread\\n")).item_counts().to_dict()
    {'bread': 1, 'jam': 2, 'tea': 3}
    """
    keeps_line_numbers = isinstance(attributes, LineNumberColumn)
    options = ReadOptions(
        layout=layout,
        transaction=_to_list(transaction),
        item=item,
        item_sep=item_sep,
        quantity=quantity,
        value=value,
        attributes=[] if keeps_line_numbers else _to_list(attributes),
        keeps_line_numbers=keeps_line_numbers,
        header=header,
        ignore=[] if ignore is False else _to_list(ignore),
        are_all_items=ignore is False,
        na_values=[str(word).strip() for word in _to_list(na_values)],
        bins=bins,
        sep=sep,
        encoding=encoding,
        sheet=sheet,
        skiprows=validate_integer("skiprows", skiprows, minimum=0),
        skipfooter=validate_optional_integer("skipfooter", skipfooter, minimum=0),
    ).validate()
    source = path if hasattr(path, "read") else Path(path).expanduser()
    name = getattr(source, "name", "")
    reader = _FileReader(Path(name).name if isinstance(name, str) else "", options)
    try:
        transactions = reader.read_source(source)
    except InvalidDataError as error:
        raise reader.add_context(FileFormatError(error.reason, *error.suggestions)) from None
    except FileFormatError as error:
        reader.add_context(error)
        raise
    warn_about_similar_labels(transactions.items)
    return transactions


def _to_list(argument: Any) -> list[Any]:
    is_iterable = isinstance(argument, Iterable) and not isinstance(argument, str)
    return list(argument) if is_iterable else [] if argument is None else [argument]


class _FileReader:
    """Runs the three stages, and records what an error message needs."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._preview: Iterable[str] = ()
        self._other_sheets: list[str] = []

    def read_source(self, source: Any) -> Transactions:
        # Imported here, because pyarrow's readers would slow down `import bitmine`.
        from bitmine.io.readers import formats
        from bitmine.io.readers.conversion import convert_frame, convert_grid
        from bitmine.io.readers.grid import Grid
        from bitmine.io.readers.text import iterate_lines, parse_text

        options, encoding = self._options, self._options.encoding
        if isinstance(source, Path):
            source.stat()  # pyarrow's error for a missing file is only its name.
            if source.is_dir() or source.suffix.lower() in formats.PARQUET_SUFFIXES:
                return convert_frame(formats.parse_parquet(source, options), options)
        content = source.read_bytes() if isinstance(source, Path) else source.read()
        if isinstance(content, str):
            content, encoding = content.encode(), "utf-8-sig"
        content, suffix = formats.decompress(content, self._name)
        if suffix in formats.UNSUPPORTED_SUFFIXES:
            raise FileFormatError(f"{suffix} files are not supported. Save it as CSV or Parquet.")
        if suffix in formats.PARQUET_SUFFIXES:
            table = formats.parse_parquet(content, options)
        elif suffix in formats.WORKBOOK_SUFFIXES:
            table, self._other_sheets = formats.parse_workbook(content, options.sheet)
            self._preview = [" | ".join(record.cells) for record in table.head[:_PREVIEW_LINES]]
        else:
            content = formats.decode_text(content, encoding)
            self._preview = iterate_lines(content)
            if suffix in formats.JSON_SUFFIXES:
                table = formats.parse_json(content.decode(), suffix != ".json", options)
            elif suffix == ".arff":
                table = formats.parse_arff(content.decode())
            else:
                context, is_csv = ExecutionContext(progress=False), suffix in (".csv", ".tsv")
                table, options = parse_text(content, is_csv, options, context)
        if not isinstance(table, Grid):
            return convert_frame(table, options)
        return convert_grid(table.skip_lines(options.skiprows, options.skipfooter), options)

    def add_context(self, error: FileFormatError) -> FileFormatError:
        """Add the file name, its first lines and its other sheets, and complete the suggestions."""
        error.file_name = self._name
        sheets = [({"sheet": name}, "if the data is there") for name in self._other_sheets[:5]]
        error.suggestions = (*map(self._merge_arguments, error.suggestions), *sheets)
        for line in itertools.islice(self._preview, _PREVIEW_LINES):
            text = re.sub(r"[\0-\b\n-\x1f\x7f-\x9f]", "?", line[:_PREVIEW_WIDTH])
            error.first_lines.append(text + "..." * (len(line) > _PREVIEW_WIDTH))
        return error

    def _merge_arguments(self, suggestion: Suggestion) -> Suggestion:
        """Make a suggested list or dict include the elements that the caller has passed."""
        arguments, condition = dict(suggestion[0]), suggestion[1]
        for name in arguments.keys() & {"ignore", "na_values"}:
            if arguments[name]:
                arguments[name] = [*getattr(self._options, name), *arguments[name]]
        if "bins" in arguments and isinstance(self._options.bins, dict):
            arguments["bins"] = self._options.bins | arguments["bins"]
        return arguments, condition

"""`read_sequences`: SPMF's sequence format, and long tables in any format."""

# Arrow's readers would slow down `import bitmine`.
__lazy_modules__ = ["bitmine.io.readers.formats", "pyarrow.compute"]

import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bitmine.errors import FileFormatError
from bitmine.io.readers.formats import decode_text, decompress
from bitmine.io.readers.options import LineNumberColumn
from bitmine.io.readers.reader import read_transactions
from bitmine.io.readers.text import parse_item_names
from bitmine.primitives.csr import CsrArrays, compute_offsets
from bitmine.sequences import Sequences
from bitmine.sequences.database import build_database, convert_events
from bitmine.transactions.long import describe_row
from bitmine.transactions.validation import InvalidDataError

_COMMENT = re.compile(rb"^[ \t]*[@#%].*", re.MULTILINE)
_ITEM, _EVENT_END, _SEQUENCE_END, _TIMESTAMP = range(4)
_COLUMNS = {"sequence": "COLUMN", "time": "COLUMN", "item": "COLUMN"}, "if it is a long table"


def read_sequences(
    path: str | os.PathLike[str] | IO[Any],
    *,
    sequence: Hashable | list[Hashable] = None,
    time: Hashable = None,
    item: Hashable = None,
    time_format: str | None = None,
    encoding: str = "utf-8-sig",
    **options: Any,
) -> Sequences:
    """Read sequences from a file in SPMF's format, or from a long table.

    Parameters
    ----------
    path : path or file object
        The file, which may be compressed.
    sequence, time, item : columns, optional
        The columns of a long table, as in `Sequences.from_long`. Without them the format is SPMF's.
    time_format : str, optional
        The `strptime` format of the times. By default they are numbers or ISO 8601.
    encoding : str
        The encoding of text.
    **options
        For a long table, arguments of `read_transactions` such as `sep`, `sheet` or `quantity`.

    Returns
    -------
    Sequences

    Examples
    --------
    >>> import io
    >>> list(read_sequences(io.StringIO("1 3 -1 2 -1 -2\\n2 -1 1 -1 -2\\n")))
    [{1, 3} -> {2}, {2} -> {1}]
    """
    is_table = bool(options) or any(v is not None for v in (sequence, time, item, time_format))
    if is_table and any(column is None for column in (sequence, time, item)):
        raise ValueError("A long table needs all of the columns sequence=, time= and item=.")
    source = path if hasattr(path, "read") else Path(path).expanduser()
    name = Path(str(getattr(source, "name", ""))).name
    try:
        if is_table:
            keys = [*(sequence if isinstance(sequence, list | tuple) else [sequence]), time]
            options |= {"transaction": keys, "item": item, "encoding": encoding}
            return _read_long_table(source, time_format, options)
        content = source.read_bytes() if isinstance(source, Path) else source.read()
        if isinstance(content, str):
            content, encoding = content.encode(), "utf-8-sig"
        return _parse_spmf(decode_text(decompress(content, name)[0], encoding))
    except InvalidDataError as error:
        file_error = FileFormatError(error.reason, *error.suggestions)
    except FileFormatError as error:
        reason = error.reason.replace("transaction key", "value")
        file_error = FileFormatError(reason, *error.suggestions)
        file_error.first_lines = error.first_lines
    file_error.file_name = name
    raise file_error from None


def _read_long_table(source: Any, time_format: str | None, options: dict[str, Any]) -> Sequences:
    """Read each event as a transaction, whose key is the sequence's key and the time."""
    transactions = read_transactions(source, attributes=LineNumberColumn(), **options)
    keys = transactions.index.to_frame(index=False)
    *sequence_columns, time_column = keys.columns
    line_numbers = transactions.attributes.iloc[:, 0]
    keys.index = pd.Index(line_numbers, name=line_numbers.name.unit)
    times = keys[time_column]
    if time_format is not None and times.dtype.kind != "M":
        parsed = pd.to_datetime(times.astype(str), errors="coerce", format=time_format, utc=True)
        if len(cells := times[parsed.isna().to_numpy()]):
            raise FileFormatError(
                f"column {time_column!r} has '{cells.iloc[0]}' at {describe_row(cells.index)}, "
                f"which is not of the format {time_format!r}."
            )
        keys[time_column] = parsed.array
    elif pd.api.types.is_string_dtype(times):
        numbers = pd.to_numeric(times.to_numpy(object), errors="coerce")
        if not len(cells := times[pd.isna(numbers)]):
            keys[time_column] = numbers
        elif 2 * len(cells) < len(times):
            raise FileFormatError(
                f"column {time_column!r} has {cells.iloc[0]!r} at {describe_row(cells.index)}, "
                "but its other times are numbers."
            )
    offsets, codes = transactions.database.get_all_rows()
    entries = np.arange(len(keys)).repeat(np.diff(offsets)), codes, transactions.items.tolist()
    return Sequences(convert_events(keys, sequence_columns, time_column, *entries))


def _parse_spmf(text: bytes) -> Sequences:
    """Parse one sequence per line, in which -1 ends an event and -2 the sequence."""
    item_names = parse_item_names(text)
    if any(marker in text for marker in b"@#%"):
        text = _COMMENT.sub(b"", text)
    lines = pc.utf8_trim_whitespace(
        pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    )
    is_filled = pc.not_equal(lines, "")
    rows = pc.utf8_split_whitespace(lines.filter(is_filled))
    if not len(rows):
        raise FileFormatError("there is no data in it.")
    tokens, offsets = rows.flatten().dictionary_encode(), rows.offsets.to_numpy().astype(np.int64)
    words, codes = tokens.dictionary.to_pylist(), tokens.indices.to_numpy()
    word_kinds = np.array([*map(_classify_word, words)], np.int8)
    kinds, last_tokens = word_kinds[codes], offsets[1:] - 1
    terminator = _SEQUENCE_END if "-2" in words else _EVENT_END
    is_misplaced = kinds == _SEQUENCE_END
    is_misplaced[last_tokens] = kinds[last_tokens] != terminator
    if is_misplaced.any():
        row = offsets.searchsorted(is_misplaced.argmax(), "right") - 1
        line = int(np.flatnonzero(is_filled)[row])
        raise FileFormatError(
            f"line {line + 1} is not one SPMF sequence, such as '1 3 -1 2 -1 -2': it is "
            f"{lines[line].as_py()!r:.80}.",
            *([] if "-1" in words else [_COLUMNS]),
        )
    is_item, is_event_end = kinds == _ITEM, kinds == _EVENT_END
    is_event_end[1:] |= (kinds[1:] == _SEQUENCE_END) & is_item[:-1]
    events = CsrArrays(np.append(0, is_item.cumsum()[is_event_end]), codes[is_item])
    is_integer = re.compile("0|[1-9][0-9]{0,99}").fullmatch
    labels = [
        None if kind != _ITEM else item_names.get(word) or (int(word) if is_integer(word) else word)
        for word, kind in zip(words, word_kinds, strict=True)
    ]
    return Sequences(build_database(compute_offsets(is_event_end)[offsets], events, labels))


def _classify_word(word: str) -> int:
    if word[0] == "<" and re.fullmatch(r"<[\d.]+>", word):
        return _TIMESTAMP
    return {"-1": _EVENT_END, "-2": _SEQUENCE_END}.get(word, _ITEM)

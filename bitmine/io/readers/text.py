"""Parsing of delimited text: the choice of a delimiter, and the library call that splits at it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bitmine.errors import FileFormatError
from bitmine.io.readers.grid import Grid
from bitmine.io.readers.options import ReadOptions
from bitmine.runtime import ExecutionContext
from bitmine.transactions.validation import parse_list_literal

_DELIMITERS = ",;\t|"
_UNIT_SEPARATOR = "\x1f"  # The delimiter of lines that must not be split.
_BLOCK_BYTES = 1 << 20
_SAMPLE_LINES = 200
_COMMENT = re.compile(rb"^(?:@[A-Z_]+(?:=.*)?|[#%]+(?:[ \t].*)?) *$", re.MULTILINE)
_SPMF_COMMENT = re.compile(rb"^[@#%].*", re.MULTILINE)
_ITEM_NAME = re.compile(rb"^@ITEM=(\d+)=(.*)", re.MULTILINE)
# "T1: tea", "ann: tea", "1. tea", "1) tea", "T1 - tea", "T1 -> tea", "T1 = {tea}" and "1,{tea}".
_KEY_PREFIX = (
    r'^ *([^,;\t|:"\n]{1,40}(?=:[ \t]|:$)|[A-Za-z#_ -]{0,12}\d+)'
    r"(?: *:(?!\d)|\. |\)| - | *[-=]>|(?: *=|[,;\t ])(?= *[\[{]))[ \t]*"
)
_SPACED_KEY_PREFIX = r"^ *([A-Za-z#_-]{0,12}\d+) +"  # "T1 tea,jam"


def iterate_lines(text: bytes) -> Iterator[str]:
    return (line.decode().rstrip("\n") for line in io.BytesIO(text))


def _sample_lines(text: bytes) -> list[str]:
    """Return the first lines that are neither blank nor comments."""
    lines = (line for line in iterate_lines(text) if line.strip() and line[0] not in "@#%")
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    return sample or list(itertools.islice(iterate_lines(text), _SAMPLE_LINES))


def parse_text(
    text: bytes, has_csv_suffix: bool, options: ReadOptions, context: ExecutionContext
) -> tuple[Grid, ReadOptions]:
    """Parse UTF-8 text. Also return the options, with those that the text implies."""
    delimiter, skipped_count = options.sep, options.skiprows
    if declaration := re.match(rb'"?sep=(.)"?\n', text):  # As Excel declares the delimiter.
        delimiter, skipped_count = delimiter or declaration[1].decode(), max(skipped_count, 1)
    text = text[sum(map(len, itertools.islice(io.BytesIO(text), skipped_count))) :]
    lines = _sample_lines(text)
    lines = lines[: -options.skipfooter] if options.skipfooter and lines[1:] else lines
    are_baskets = options.layout in (None, "baskets", "fimi")

    key_prefix = _find_key_prefix(lines) if are_baskets and not options.are_all_items else None
    if key_prefix:
        lines = [key_prefix.sub("", line) for line in lines]
    if are_baskets and not delimiter and _has_timestamps(lines, text):
        text = re.sub(rb"(?m)^([\d ]+)\|\d+ *$", rb"\1", text)
        lines = _sample_lines(text)
    numeric_count = sum(re.fullmatch(r"[-\d\s:.]*", line) is not None for line in lines)

    if options.layout == "fimi":
        delimiter = None
    elif delimiter and options.ignore and options.layout == "baskets":
        # In "17;tea,jam" with sep=",", the columns have a delimiter of their own.
        if len(regular := _find_delimiters(lines)[0]) == 1 and regular != [delimiter]:
            delimiter, options = regular[0], replace(options, item_sep=delimiter)
    elif not delimiter and are_baskets and _are_list_literals(lines):
        delimiter = _UNIT_SEPARATOR
    elif not delimiter:
        delimiter = _choose_delimiter(lines)
        has_gaps = any(re.search(r"^\t|\t\t", line) for line in lines)
        is_fimi = numeric_count == len(lines) and not (has_csv_suffix or has_gaps or options.layout)
        if delimiter == "\t" and is_fimi:
            delimiter = None
        is_one_column = options.layout == "baskets" or options.get_long_columns() == [options.item]
        if is_one_column or options.item_sep or any(line[:1] == '"' for line in lines[:50]):
            delimiter = delimiter or _UNIT_SEPARATOR

    if key_prefix:
        text = _replace_key_prefix(text, key_prefix, delimiter or " ")
        options = replace(options, ignore=[0, *options.ignore])
    if delimiter:
        grid = _parse_delimited(text, delimiter, skipped_count, context)
    else:
        item_names = {}
        if any(marker in text for marker in b"@#%"):
            item_names = parse_item_names(text)
            text = (_SPMF_COMMENT if 2 * numeric_count > len(lines) else _COMMENT).sub(b"", text)
        text = text.replace(b"\t", b" ").replace(b" \n", b"\n")
        grid = _split_lines(text, " ", context).remove_blank_cells()
        grid = replace(grid, is_whitespace_delimited=True, item_names=item_names)
    return replace(grid, line_numbers=grid.line_numbers + skipped_count), options


def _has_timestamps(lines: list[str], text: bytes) -> bool:
    """Return whether the lines are SPMF's transactions with timestamps, such as "1 2|7"."""
    is_spmf = text.startswith(b"@") or any(re.match(r"\d+ \d", line) for line in lines)
    return is_spmf and all(re.fullmatch(r"[\d ]+\|\d+ *", line) for line in lines)


def _are_list_literals(lines: list[str]) -> bool:
    literals = [line for line in lines if re.fullmatch(r'\s*"?[\[{(].*[\]})]"?\s*', line)]
    lists = (parse_list_literal(line.strip().strip('"').replace('""', '"')) for line in literals)
    return 2 * len(literals) >= len(lines) and any(len(items or ()) > 1 for items in lists)


def _find_key_prefix(lines: list[str]) -> re.Pattern[str] | None:
    """Return the pattern of a transaction key that starts most lines, if there is one."""
    for pattern in map(re.compile, (_KEY_PREFIX, _SPACED_KEY_PREFIX)):
        matches = [match for match in map(pattern.match, lines) if match]
        keys, rest = {m[1] for m in matches}, "\n".join(m.string[m.end() :] for m in matches)
        if pattern.pattern == _SPACED_KEY_PREFIX:
            is_key = len(keys) == len(matches) > 2 and "," in rest
        else:  # "colour: red, size: L" has no key.
            is_key = len(keys) == len(matches) or all(":" in match[0] for match in matches)
        if is_key and len(keys) > 1 and 2 * len(matches) > len(lines) and ": " not in rest:
            return None if any(re.search(r'[,;\t|]"[\[{]', line) for line in lines) else pattern
    return None


def _replace_key_prefix(text: bytes, pattern: re.Pattern[str], delimiter: str) -> bytes:
    """Make the key prefix a column. A line without a key gets a blank one, or 0 between spaces."""

    def replace_prefix(match: re.Match[str]) -> str:
        return (match[1] or "0" * (delimiter == " ")).replace(" ", "_") + delimiter

    expression = rf"(?m){pattern.pattern}|^(?=[^@%\n])(?!# | *$)"
    return re.sub(expression, replace_prefix, text.decode()).encode()


def _find_delimiters(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return the candidates with one count in all lines, and the plausible ones, best first."""
    sample = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*"', "_", "\n".join(lines))
    lines = [line for line in sample.split("\n") if set(line) & set(_DELIMITERS)]
    counts = Counter(d for line in lines for d in _DELIMITERS if d in line)
    regular = [d for d in counts if len({line.count(d) for line in lines}) == 1]
    ranked = sorted(counts, key=lambda d: (-counts[d], -sample.count(d)))
    common = [d for d in ranked if 10 * counts[d] > len(lines)]
    # A comma that is always followed by a space may be part of a label such as "tea, green".
    if "," in common and common != [","] and sample.count(",") == sample.count(", "):
        return [d for d in regular if d != ","], sorted(common, key=",".__eq__)
    return regular, [d for d in ranked if 2 * counts[d] > counts[ranked[0]]]


def _choose_delimiter(lines: list[str]) -> str | None:
    regular, plausible = _find_delimiters(lines)
    candidates = [d for d in plausible if d in regular] or plausible
    if len(candidates) > 1:
        example = max(lines, key=lambda line: sum(d in line for d in candidates))
        raise FileFormatError(
            f"more than one character could be the delimiter in the line {example!r:.80}.",
            *(({"sep": candidate}, "if that separates the cells") for candidate in candidates),
        )
    return candidates[0] if candidates else None


def _parse_delimited(
    text: bytes, delimiter: str, skipped_count: int, context: ExecutionContext
) -> Grid:
    """The csv module defines the result. pyarrow is faster, and is used where it agrees."""
    if delimiter != " " and (grid := _parse_with_pyarrow(text, delimiter, context)):
        return grid
    if delimiter != " " and b'"' not in text:
        return _split_lines(text, delimiter, context)
    lines = map(bytes.decode, io.BytesIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_numbers = [1]

    def read_rows() -> Iterator[list[str]]:
        for cells in reader:
            line_numbers.append(reader.line_num + 1)
            yield cells

    try:
        return replace(Grid.from_rows(read_rows()), line_numbers=np.array(line_numbers[:-1], int))
    except csv.Error as error:
        raise FileFormatError(
            f"CSV parse error in the record that starts at line {skipped_count + line_numbers[-1]} "
            f"(sep={delimiter!r}, quotechar='\"'): {error}."
        ) from None


def _split_blocks(text: bytes) -> list[pa.Array]:
    """Return zero-copy Arrow strings of whole lines, each without its last line terminator."""
    blocks, start, buffer = [], 0, pa.py_buffer(text)
    while start < len(text):
        stop = text.find(b"\n", start + _BLOCK_BYTES)
        stop = len(text) - text.endswith(b"\n") if stop < 0 else stop
        offsets = pa.py_buffer(np.array([0, stop - start], np.int32))
        blocks.append(pa.StringArray.from_buffers(1, offsets, buffer[start:stop]))
        start = stop + 1
    return blocks


def _split_lines(text: bytes, delimiter: str, context: ExecutionContext) -> Grid:
    """Parse text in which quotes have no meaning. Unlike pyarrow.csv, this accepts ragged rows."""

    def split_block(block: pa.Array) -> tuple[np.ndarray, pa.DictionaryArray]:
        cells = pc.split_pattern(pc.split_pattern(block, "\n").flatten(), delimiter)
        return cells.value_lengths().to_numpy(), cells.flatten().dictionary_encode()

    results = context.map_tasks(split_block, _split_blocks(text))
    lengths = np.concatenate([np.empty(0, int), *(lengths for lengths, _ in results)])
    return Grid.from_parts(lengths, [cells for _, cells in results])


def _parse_with_pyarrow(text: bytes, delimiter: str, context: ExecutionContext) -> Grid | None:
    """Return None unless each line is one well-quoted row, and all rows have the same length."""
    # pyarrow keeps a quote that follows a space, and accepts one that is never closed.
    end = f"\\x{ord(delimiter):02x}\\n"
    cell = f'("([^"\\n]|"")*"| *([^" {end}][^{end}]*)?)'
    pattern = f"^{cell}([{end}]{cell})*$"
    blocks = _split_blocks(text) if b'"' in text else []
    if any(context.map_tasks(lambda b: pc.match_substring_regex(b, pattern).false_count, blocks)):
        return None
    column_count = re.sub('"[^"]*"', "", next(iterate_lines(text), "")).count(delimiter) + 1
    names = list(map(str, range(column_count)))
    column_types = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
    # pyarrow builds a dictionary for each column of each block.
    block_size = min(max(_BLOCK_BYTES, 4096 * column_count), 64 * _BLOCK_BYTES)
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=column_types),
        )
    except pa.ArrowInvalid:
        return None
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    grid = Grid.from_parts(np.full(len(table), column_count), chunks, are_columns=True)
    # pyarrow cannot tell an empty line from a row of blank cells, which may be a transaction.
    has_empty_line = (grid.is_filled[1:] > grid.is_filled[:-1]).any() and b"\n\n" in text
    return None if has_empty_line else grid


def parse_item_names(text: bytes) -> dict[str, str]:
    """Return the name of each item number that has an `@ITEM` line, as in SPMF's formats."""
    return {key.decode(): name.decode() for key, name in _ITEM_NAME.findall(text)}

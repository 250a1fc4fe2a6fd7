"""Labels, itemsets and strings as readable cells that no spreadsheet evaluates or alters.

Unsafe text is written as a JSON string, in which any character can be a `\\uXXXX` escape. Each
output format has an *escape pattern*, whose matches end in a character that must be escaped.
"""

import json
import re
from collections.abc import Hashable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

_UNPRINTABLE = "\\x00-\\x1f\\x7f-\\x9f\u2028\u2029\ufffe\uffff"
_FORMULA_START = "=+\\-@\uff1d\uff0b\uff0d\uff20"  # With the full-width forms.

EMPTY_PATTERN = "()"  # An empty cell is a missing value.
NO_ESCAPES = re.compile("(?!)")
# A spreadsheet may split a CSV line at another delimiter, ignoring the quotes, so no formula may
# start after one. A number is no formula.
CSV_ESCAPES = re.compile(
    rf"""(?:(?:^|[,;:|~^"'])\s*|\s(?!.\s))(?![-+][0-9.]+"?\Z)[{_FORMULA_START}]"""
)
# XlsxWriter escapes `_xHHHH_`, but not where two such sequences overlap.
XLSX_ESCAPES = re.compile("_(?=x[0-9A-Fa-f]{4}_x[0-9A-Fa-f]{4}_)")

_UNPRINTABLE_PATTERN = re.compile(f"[{_UNPRINTABLE}]")
_LABEL_SYNTAX_PATTERN = re.compile(f'[,"{{}}{_UNPRINTABLE}]')
# The remaining patterns are for Arrow's RE2. A leading "#" would be an error value.
_UNSAFE_CELL = f'^$|^[\\s\\pZ"#{_FORMULA_START}]|[\\s\\pZ]$|[{_UNPRINTABLE}]'
_MAY_NEED_ESCAPES = f"[{_FORMULA_START}]|_x"
_EVENT_AND_ARROW = r'(\{(?:"(?:[^"\\]|\\.)*"|[^"}])*\}) -> '
_LABEL_AND_COMMA = r'("(?:[^"\\]|\\.)*"|[^",]+)(?:, |$)'


def escape_last_character(match: re.Match[str]) -> str:
    return f"{match[0][:-1]}\\u{ord(match[0][-1]):04x}"


def quote_text(text: str, escapes: re.Pattern[str] = NO_ESCAPES) -> str:
    """Return a JSON string that escapes only unprintable characters and matches of `escapes`."""
    literal = _UNPRINTABLE_PATTERN.sub(escape_last_character, json.dumps(text, ensure_ascii=False))
    return escapes.sub(escape_last_character, literal)


def serialize_labels(
    labels: Sequence[Hashable], escapes: re.Pattern[str] = NO_ESCAPES
) -> list[str]:
    """Return a distinct text for each label, which is unambiguous within an itemset."""

    def serialize_label(text: str) -> str:
        is_trimmed = text and text == text.strip()
        if is_trimmed and not _LABEL_SYNTAX_PATTERN.search(text) and not escapes.search(text):
            return text
        return quote_text(text, escapes)

    texts = [serialize_label(str(label)) for label in labels]
    if len(set(texts)) < len(texts):
        # Of 7 and "7", the string gets the quotes.
        used_texts: set[str] = set()
        for index in sorted(range(len(labels)), key=lambda index: isinstance(labels[index], str)):
            text = str(labels[index])
            while texts[index] in used_texts:
                texts[index], text = quote_text(text, escapes), text + "'"
            used_texts.add(texts[index])
    return texts


def join_items(lists: pa.Array) -> pa.Array:
    """Format lists of serialised labels as `{bread, milk}`."""
    start, comma, end, empty = (pa.scalar(text, pa.large_string()) for text in ("{", ", ", "}", ""))
    return pc.binary_join_element_wise(start, pc.binary_join(lists, comma), end, empty)


def split_items(cells: pa.Array, label_texts: pa.Array) -> pa.Array:
    """Invert `join_items`."""
    has_braces = pc.and_(pc.starts_with(cells, "{"), pc.ends_with(cells, "}"))
    if has_braces.false_count:
        invalid_cell = cells.filter(pc.invert(has_braces))[0].as_py()
        raise ValueError(f"{invalid_cell!r:.80} is not an itemset")
    contents = pc.binary_slice(cells.view(pa.large_binary()), 1, -1).view(pa.large_string())
    separator = ", "
    if pc.match_substring(label_texts, separator).true_count:
        separator = "\n"  # No serialised label contains one.
        contents = pc.replace_substring_regex(contents, _LABEL_AND_COMMA, "\\1" + separator)
        contents = pc.ascii_rtrim(contents, separator)
    lists, is_empty = pc.split_pattern(contents, separator), pc.equal(contents, "")
    return pc.if_else(is_empty, pa.scalar([], lists.type), lists) if is_empty.true_count else lists


def split_events(cells: pa.Array) -> pa.Array:
    """Split sequential patterns such as `{a, c} -> {b}` into the texts of their itemsets."""
    lists = pc.split_pattern(pc.replace_substring_regex(cells, _EVENT_AND_ARROW, "\\1\n"), "\n")
    return pc.if_else(pc.equal(cells, EMPTY_PATTERN), pa.scalar([], lists.type), lists)


def join_events(lists: pa.Array) -> pa.Array:
    """Invert `split_events`."""
    texts = pc.binary_join(lists, pa.scalar(" -> ", pa.large_string()))
    return pc.if_else(pc.equal(texts, ""), EMPTY_PATTERN, texts)


def escape_cells(texts: pa.Array, escapes: re.Pattern[str]) -> pa.Array:
    """Quote each text that a spreadsheet could evaluate, trim or read as missing."""
    is_unsafe = pc.match_substring_regex(texts, _UNSAFE_CELL).fill_null(False)
    is_candidate = pc.or_kleene(is_unsafe, pc.match_substring_regex(texts, _MAY_NEED_ESCAPES))
    is_candidate = is_candidate.fill_null(False)
    candidates = (array.filter(is_candidate).to_pylist() for array in (texts, is_unsafe))
    escaped = [
        quote_text(text, escapes) if must_quote or escapes.search(text) else text
        for text, must_quote in zip(*candidates, strict=True)
    ]
    return pc.replace_with_mask(texts, is_candidate, pa.array(escaped, texts.type))


def unescape_cells(cells: pa.Array) -> pa.Array:
    is_quoted = pc.starts_with(cells, '"').fill_null(False)
    texts = pa.array(map(json.loads, cells.filter(is_quoted).to_pylist()), cells.type)
    return pc.replace_with_mask(cells, is_quoted, texts)

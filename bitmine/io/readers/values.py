"""The interpretation of text cells as marks, integers, keys and numbers."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bitmine.errors import FileFormatError, Suggestion
from bitmine.io.readers.grid import Grid, compact_codes
from bitmine.transactions.categorical import MAX_UNBINNED_VALUES

_MARKS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x", "✓", "✔"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", ""), False),
}
_INTEGER = r"^(0|-?[1-9][0-9]{0,18})(\.0+)?$"
_NUMBER = r"^[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$"
_DECIMAL_COMMA = r"^[-+]?(0|[1-9][0-9]*)(,[0-9]+)?$"
_GROUPED_DIGITS = r"^[-+]?[1-9][0-9]{0,2}([SEPARATOR][0-9]{3})*$|^0$"
# A number with grouped digits, a currency, a unit, or a sign other than a plain minus.
_FORMATTED_NUMBER = (
    r"^[-+\x{2212}(]?[$€£¥]? ?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([.,' \x{a0}\x{202f}][0-9]{3})+)"
    r"([.,][0-9]+)?([-)%€]| [^0-9 ]{1,3})?$"
)
_CODE = r"[-+]?(?=.*[0-9])\w([-+\w./:]*\w)?"  # C536379, 85123A or 007, but not 90+ or <1.
_KEY = r"[A-Za-z#_ -]{0,12}\d[-\d/:. T]*|\d\d?[- ][A-Za-z]{3}[- ]\d\d(\d\d)?"
_MAX_OUTLIERS = 12
UNSAVED_FORMULA = "#UNSAVED!"  # The text of a cell whose formula has no saved value.
_SPREADSHEET_ERROR = rf"^(#(N/A|NAME\?|(REF|DIV/0|VALUE|NULL|NUM|SPILL|CALC)!)|{UNSAVED_FORMULA})$"


def parse_mark(word: str) -> bool | None:
    """Return whether a one-hot cell means present, or None if it is no mark."""
    if re.fullmatch(r"[01]([.,]0+)?([eE][-+]?0+)?", word):
        word = word[0]
    return _MARKS.get(word.lower())


def parse_quantity(word: str) -> bool | None:
    """Return whether a cell is a positive number or a true mark, or None if it is neither kind."""
    if not is_number(word):
        return parse_mark(word)
    return word[0] != "-" and re.match(r"[^eE]*[1-9]", word) is not None


def is_number(word: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", word, re.ASCII) is not None


def is_key_like(word: str) -> bool:
    """Return whether `word` is like 17, T-100, 2024-01-31 09:00 or 31-Jan-24."""
    return re.fullmatch(_KEY, word) is not None


def _match_all(words: pa.Array, pattern: str) -> bool:
    return not any(pc.match_substring_regex(w, pattern).false_count for w in (words[:20], words))


def _select_mismatches(words: pa.Array, pattern: str) -> pa.Array:
    return words.filter(pc.invert(pc.match_substring_regex(words, pattern)))


def parse_integers(words: pa.Array) -> pa.Array:
    """Return int64 values if every word is an integer, as 12.0 is but 007 is not, or `words`."""
    if not _match_all(words, _INTEGER):
        return words
    try:
        return pc.list_element(pc.split_pattern(words, "."), 0).cast(pa.int64())
    except pa.ArrowInvalid:  # More than 64 bits.
        return words


def _parse_numbers(words: pa.Array) -> pa.Array:
    """Return numbers if every word is one, with a decimal point or an unambiguous comma."""
    if (integers := parse_integers(words)) is not words:
        return integers
    if _match_all(words, r"^[0-9]+$"):  # Codes such as 007, or more than 64 bits.
        return words
    if _match_all(words, _DECIMAL_COMMA) and not _has_grouped_digits(words, ","):
        words = pc.replace_substring(words, ",", ".")
    return words.cast(pa.float64()) if _match_all(words, _NUMBER) else words


def _has_grouped_digits(words: pa.Array, separator: str) -> bool:
    return _match_all(words, _GROUPED_DIGITS.replace("SEPARATOR", separator))


def check_spreadsheet_errors(words: pa.Array, locate: Callable[[str], str]) -> None:
    """Raise if a word is an error value. `locate` describes the first cell with a given word."""
    for word in words.filter(pc.match_substring_regex(words, _SPREADSHEET_ERROR))[:1].to_pylist():
        if word == UNSAVED_FORMULA:
            cell = locate(word).replace(repr(word), "a formula with no saved value")
            raise FileFormatError(f"{cell}. Save the workbook from a spreadsheet program.")
        suggestion = {"na_values": [word]}, "if that is a missing value"
        raise FileFormatError(f"{locate(word)}, a spreadsheet error.", suggestion)


class TextColumn:
    """One column of a table, with its own dictionary of words."""

    def __init__(self, grid: Grid, codes: np.ndarray, name: Hashable) -> None:
        self._grid, self.name = grid, name
        self.codes, self.words = compact_codes(codes.astype(np.intp), grid.words)
        check_spreadsheet_errors(self.words, self.locate)

    def locate(self, word: str) -> str:
        row = int(np.argmax(self.codes == self.words.index(word).as_py()))
        return self._grid.describe_cell(self.name, word, row)

    def to_labels(self) -> Any:
        return self._decode(parse_integers(self.words))

    def to_numbers(self) -> Any:
        return self._decode(_parse_numbers(self.words))

    def _decode(self, parsed: pa.Array) -> Any:
        if parsed.type != self.words.type:
            if self.codes.min(initial=0) >= 0:
                return parsed.to_numpy()[self.codes]
            return pd.array(parsed.to_numpy()).take(self.codes, allow_fill=True)
        order = pc.sort_indices(parsed).to_numpy()  # Categories define the order of the items.
        new_codes = np.append(order.argsort(), -1).astype(np.min_scalar_type(-1 - len(order)))
        codes, categories = new_codes.take(self.codes), parsed.take(order)
        return pd.Categorical.from_codes(codes, pd.Index(categories.to_pandas()), validate=False)

    def check_attribute(self) -> None:
        """Raise if the column needs bins, but some of its cells would prevent that."""
        if len(self.words) > MAX_UNBINNED_VALUES:
            suggestion = {"bins": {self.name: None}}, "if each value is an item"
            self.check_outliers(MAX_UNBINNED_VALUES + 1, suggestion)
            self.check_number_format(suggestion)

    def check_number_format(self, *suggestions: Suggestion) -> None:
        """Raise if the words are numbers in a format that `to_numbers` misreads or rejects."""
        words, examples = self.words, []
        if _has_grouped_digits(words, ".") and not _match_all(words, r"\."):  # 999 and 1.234
            examples = _select_mismatches(words, r"^[^.]*$")
        elif _match_all(words, _FORMATTED_NUMBER) and _parse_numbers(words).type == words.type:
            examples = _select_mismatches(words, _NUMBER)
        if len(examples):
            reason = f"{self.locate(examples[0].as_py())}, an ambiguous format for a number"
            raise FileFormatError(f"{reason}. Save numbers like -1234.5.", *suggestions)

    def check_outliers(self, min_number_count: int, *suggestions: Suggestion) -> None:
        """Raise if a few words stand among numbers, as missing values, totals and units do."""
        if pc.match_substring_regex(self.words[:100], r"\pL").true_count > _MAX_OUTLIERS:
            return
        others = _select_mismatches(self.words, _FORMATTED_NUMBER)
        is_few = len(others) <= min(max(3, len(self.words) // 5), _MAX_OUTLIERS)
        if not is_few or len(self.words) - len(others) < max(min_number_count, len(others)):
            return
        if outliers := [word for word in others.to_pylist() if not re.fullmatch(_CODE, word)]:
            if not re.search(r"\d", "".join(outliers)):
                suggestions = ({"na_values": outliers}, "if that is a missing value"), *suggestions
            reason = f"{self.locate(outliers[0])}, but otherwise numbers."
            raise FileFormatError(reason, *suggestions)

"""Normalisation and validation of labels and weights, for files and in-memory data alike."""

import ast
import contextlib
import csv
import json
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bitmine.errors import Suggestion, warn
from bitmine.itemsets.labels import normalize_label, to_object_array
from bitmine.primitives.csr import CsrArrays
from bitmine.transactions.database import MAX_TOTAL_WEIGHT
from bitmine.transactions.frames import (
    factorize_column,
    from_polars,
    recode_values,
    require_columns,
)

MISSING_VALUE_TOKENS = frozenset(
    ["na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "nil", "\\n", "?", "-", "."]
)
_MAX_SAMPLE_LABELS = 2000


class InvalidDataError(ValueError):
    """Data that would be misread.

    The message is `reason` and `hint`, which is for in-memory data. A file reader reports
    `reason` with `suggestions` instead.
    """

    def __init__(self, reason: str, hint: str, *suggestions: Suggestion) -> None:
        super().__init__(reason, hint, *suggestions)
        self.reason, self.hint, self.suggestions = reason, hint, suggestions

    def __str__(self) -> str:
        return f"{self.reason} {self.hint}".strip()


def factorize_normalized(column: Any, name: Hashable) -> tuple[np.ndarray, Any]:
    """Apply `factorize_column` to the values as `normalize_label` returns them."""
    codes, uniques = factorize_column(column, name)
    if uniques.dtype.kind not in "OU" or _are_normalized_ascii(uniques):
        return codes, uniques
    labels = uniques.tolist()
    normalized = list(map(normalize_label, labels))
    if normalized == labels:
        return codes, uniques
    new_codes, uniques = factorize_column(to_object_array(normalized), name)
    return recode_values(codes, new_codes), uniques


def _are_normalized_ascii(values: Any) -> bool:
    """A vectorised shortcut for Arrow strings, of which a key column has millions."""
    import pyarrow.compute as pc

    values = values.categories.array if isinstance(values, pd.Categorical) else values
    if not isinstance(values, pd.arrays.ArrowExtensionArray):
        return False
    strings = values.__arrow_array__()
    if strings.type not in (pa.string(), pa.large_string()):
        return False
    return bool(pc.all(pc.match_substring_regex(strings, "^[!-~]([ -~]*[!-~])?$")).as_py())


def warn_about_similar_labels(items: pd.Index) -> None:
    """Warn if two labels differ only in letter case, width, apostrophe or a final full stop."""
    labels_by_key: dict[str, str] = {}
    for label in items.tolist() if items.dtype.kind == "O" else ():
        if isinstance(label, str):
            key = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'").rstrip(".")
            if (first := labels_by_key.setdefault(key, label)) != label:
                warn(f"{first!r} and {label!r} look alike, but are read as different items.")
                return


def is_missing_token(label: object) -> bool:
    """Return whether `label` is a word such as "NA", or a spreadsheet error such as "#REF!"."""
    text = label.strip().lower() if isinstance(label, str) else ""
    return text in MISSING_VALUE_TOKENS or text[:1] + text[-1:] == "#!"


def check_baskets(rows: CsrArrays, labels: Sequence[Any]) -> None:
    """Raise if the baskets appear to be something else. Entries index `labels`."""
    if len(labels) <= 3 or isinstance(labels[0], float):  # Each NaN object has its own code.
        _check_onehot_rows(rows, labels)
    check_padding(rows, labels, lambda row: f"basket {row + 1:,}")
    if len(rows.items) < len(rows.offsets) and np.diff(rows.offsets).max(initial=0) == 1:
        hint = "Split them at {delimiter}. If each is one item, use Transactions.from_codes."
        check_joined_labels(labels, True, hint)


def check_padding(
    rows: CsrArrays, labels: Sequence[Any], describe_row: Callable[[int], str]
) -> None:
    """Raise if baskets of equal length end in a filler such as "NA". Entries index `labels`."""
    row_count = len(rows.offsets) - 1
    width = len(rows.items) // max(1, row_count)
    if row_count < 2 or width < 2 or (np.diff(rows.offsets) != width).any():
        return
    cells = rows.items.reshape(row_count, width)
    for code in np.flatnonzero(np.bincount(cells[:, -1] + 1)[1:]).tolist():
        label = labels[code]
        is_numeric = isinstance(label, str | int | np.integer) and str(label) in ("0", "-1")
        if not (is_missing_token(label) or (is_numeric and row_count > 2 and len(labels) > 3)):
            continue
        is_filler = cells == code
        is_suffix = (is_filler[:, 1:] >= is_filler[:, :-1]).all()
        # A number is an item unless it is often repeated, since sorted baskets may end in it.
        is_repeated = is_filler[:, -2].sum() > (row_count // 20 if is_numeric else 0)
        if is_suffix and (is_repeated or not (is_numeric or is_filler[:, -1].all())):
            raise InvalidDataError(
                f"The baskets are padded with {label!r}, as in "
                f"{describe_row(int(is_filler[:, -1].argmax()))}.",
                "Remove it, or replace it with None. If it is an item, use "
                "Transactions.from_codes or from_long.",
                ({"na_values": [str(label).strip()]}, "if it marks an empty cell"),
                ({"ignore": False}, "if it is an item"),
            )


def _check_onehot_rows(rows: CsrArrays, labels: Sequence[Any]) -> None:
    """Raise if the baskets are the rows of a one-hot table. Entries index `labels`."""
    lengths = np.diff(rows.offsets)
    values = {label for label in labels if pd.isna(label) is not True}
    if not values or not values <= {0, 1} or not 2 <= lengths.min() == lengths.max():
        return
    cells = rows.items.reshape(len(lengths), -1)
    is_boolean = all(isinstance(value, bool | np.bool_) for value in values)
    # Equal rows such as [0, 1] are valid baskets of two items.
    if is_boolean or (len(values) == 2 and (lengths[0] > 2 or (cells != cells[0]).any())):
        raise InvalidDataError(
            "The baskets have equal lengths and contain only 0 and 1, or False and True, as the "
            "rows of a one-hot table do.",
            "Pass np.array(rows) or pd.DataFrame(rows) for a table, and sets for baskets.",
            ({"layout": "onehot"}, "if each column is an item"),
        )


def find_item_delimiter(labels: Sequence[Any], has_one_label_per_row: bool) -> str | None:
    """Return the delimiter if `labels` appear to be whole baskets, such as "tea,jam".

    The evidence is tokens that occur at several positions, unlike those of "Smith, John".
    """
    texts = [label for label in labels[:_MAX_SAMPLE_LABELS] if isinstance(label, str)]
    for delimiter in ",;|":
        joined = [text for text in texts if delimiter in text]
        if 4 * len(joined) < len(texts) or not joined:
            continue
        positions = defaultdict(set)
        for text in texts:
            for position, token in enumerate(text.split(delimiter), delimiter in text):
                positions[token.strip()].add(position)
        required_count = 1 if has_one_label_per_row else 2
        basket_count = sum(
            sum(len(positions[token.strip()]) > 1 for token in text.split(delimiter))
            >= required_count
            for text in joined
        )
        # Among many distinct items, few recur. Prose has a space after its delimiter.
        is_ragged = len({text.count(delimiter) for text in joined}) > 1
        is_list = is_ragged and not any(f"{delimiter} " in text for text in joined)
        if 2 * basket_count >= len(joined) or (has_one_label_per_row and is_list):
            return delimiter
    return None


def check_joined_labels(labels: Sequence[Any], has_one_label_per_row: bool, hint: str) -> None:
    """Raise if `find_item_delimiter` finds one. `hint` may have the field `{delimiter}`."""
    if delimiter := find_item_delimiter(labels, has_one_label_per_row):
        example = next(label for label in labels if isinstance(label, str) and delimiter in label)
        raise InvalidDataError(
            f"Cells such as {reprlib.repr(example)} appear to contain several items.",
            hint.format(delimiter=repr(delimiter)),
            ({"item_sep": delimiter}, "to split them"),
            ({"item_sep": False}, "if each cell is one item"),
        )


def parse_list_literal(text: object) -> list[Any] | None:
    """Return the items of text such as `['a', 'b']`, `["a"]` or `{a,b}`, and otherwise None."""
    if isinstance(text, str) and text.startswith("frozenset({") and text.endswith("})"):
        text = text.removeprefix("frozenset(")[:-1]
    if not isinstance(text, str) or text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return None
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = parse(text)
            if isinstance(items, list | tuple | set) and not any(
                map(pd.api.types.is_list_like, items)
            ):
                # NumPy prints ['a' 'b'], which Python parses as one concatenated string.
                is_numpy = parse is ast.literal_eval and len(items) == 1 and "," not in text
                return text[1:-1].split("'")[1::2] if is_numpy and "' '" in text else list(items)
    if text[0] == "(" or any(bracket in text[1:-1] for bracket in "[]{}"):
        return None
    return next(csv.reader([text[1:-1].replace("\n", " ")], skipinitialspace=True), [])


def split_weight_column(frame: pd.DataFrame, weights: Any) -> tuple[pd.DataFrame, Any]:
    """If `weights` names a column, return the frame without it, and the column."""
    if not isinstance(weights, str):
        return frame, weights
    require_columns(frame, [weights])
    return frame.drop(columns=[weights]), frame[weights]


def can_align(series: pd.Series, index: pd.Index) -> bool:
    """Return whether `series` has one value for each label of `index`."""
    if series.index.equals(index):
        return True
    is_comparable = series.index.is_unique and series.index.nlevels == index.nlevels
    return is_comparable and bool(index.isin(series.index).all())


def align_series(values: Any, index: pd.Index | None, name: str) -> Any:
    """Reorder the argument `name` by the row labels `index`, if it is a Series."""
    if not isinstance(values, pd.Series) or index is None or values.index.equals(index):
        return values
    if not can_align(values, index):
        raise ValueError(
            f"{name} is a Series whose index does not match the row labels. "
            f"To match by position, pass {name}.to_numpy()."
        )
    return values.reindex(index)


def validate_weights(weights: Any, row_count: int, index: pd.Index | None = None) -> np.ndarray:
    """Return a copy of `weights` as int64. A Series is aligned with the row labels `index`."""
    values = np.asarray(from_polars(align_series(weights, index, "weights")))
    if values.ndim != 1:
        raise TypeError(f"weights must be a number for each row, not {type(weights).__name__}.")
    if len(values) != row_count:
        raise ValueError(f"There are {len(values):,} weights for {row_count:,} rows.")
    if values.dtype.kind not in "biufO" or (values.dtype == object and str in map(type, values)):
        raise TypeError("weights must be numbers.")
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values).astype(float)
    is_invalid = values < 0
    if values.dtype.kind == "f":
        is_invalid |= values != np.floor(values)
    if is_invalid.any():
        raise ValueError(
            f"weights must be non-negative integers, not {values[is_invalid][0]}. A weight is the "
            "number of times that its row occurs. For an amount such as revenue, pass value= to "
            "Transactions.from_long."
        )
    check_total_weight(values.max(initial=0, keepdims=True))
    return values.astype(np.int64)


def check_total_weight(weights: np.ndarray) -> None:
    # The first sum is rounded, but shows that the second cannot overflow.
    if weights.sum(dtype=float) > 2 * MAX_TOTAL_WEIGHT or weights.sum().item() > MAX_TOTAL_WEIGHT:
        raise ValueError(f"The sum of the weights exceeds the limit of {MAX_TOTAL_WEIGHT:,}.")

"""The converter of long tables, which have one line for each item of each transaction."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from bitmine.primitives.csr import CsrArrays, compute_offsets, get_entry_rows, group_by_key
from bitmine.transactions.baskets import factorize_baskets, is_list_column
from bitmine.transactions.frames import as_frame, factorize_column, recode_values, require_columns
from bitmine.transactions.labeled import (
    InputLayout,
    LabeledDatabase,
    build_from_rows,
    factorize_labels,
    normalize_labels,
)
from bitmine.transactions.validation import (
    InvalidDataError,
    align_series,
    can_align,
    check_joined_labels,
    factorize_normalized,
    parse_list_literal,
    validate_weights,
)

type ItemSeparator = str | Literal[False] | None
# Quantities such as 0.1 + 0.2 - 0.3 cancel to this fraction of their absolute sum, or less.
_CANCELLATION_TOLERANCE = 1e-12
# Unlike MISSING_VALUE_TOKENS, these are case-sensitive, because "Nan" and "Nat" are names.
_NULL_KEYS = [
    "NULL",
    "null",
    "NaN",
    "nan",
    "NaT",
    "None",
    "NONE",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "\\N",
    "?",
    "-",
]


def convert_long(
    data: Any,
    weights: Any,
    transaction: Any,
    item: Hashable,
    quantity: Hashable = None,
    value: Hashable = None,
    attributes: Any = None,
    item_sep: ItemSeparator = None,
) -> LabeledDatabase:
    frame = as_frame(data)
    keys, attributes = to_column_list(transaction, frame), to_column_list(attributes, frame)
    if (transaction is not None and not keys) or not isinstance(item, Hashable):
        raise ValueError("transaction must name one column or several, and item exactly one.")
    names = [*keys, item, *attributes, *(name for name in (quantity, value) if name is not None)]
    frame = add_index_columns(frame, names)
    require_columns(frame, [*names, *([weights] if isinstance(weights, str) else [])])
    if item in keys:
        raise ValueError(f"Column {item!r} cannot be both the item and a transaction key.")

    line_rows, index = factorize_keys(frame, keys)
    entry_lines, codes, labels = factorize_items(frame[item], item_sep, len(index) == len(frame))
    if value is not None and isinstance(entry_lines, np.ndarray):
        raise ValueError(f"value needs one item per line, but column {item!r} contains baskets.")
    weights = None if weights is None else _resolve_weights(weights, frame, line_rows, index)
    first_lines = frame[attributes].iloc[find_first_rows(line_rows)] if attributes else None
    values = keys_with_returns = None
    if quantity is None and value is None:
        rows = group_by_key(line_rows[entry_lines], codes, len(index))
    else:
        item_ids, items = factorize_labels(normalize_labels(labels), sort=False)
        codes, labels = recode_values(codes, item_ids), items.tolist()
        lines = np.arange(len(frame))[entry_lines][codes >= 0]
        entry_ids, rows = group_entries(line_rows[lines], codes[codes >= 0], len(index))
        if value is not None:
            values = np.bincount(entry_ids, _read_numbers(frame[value], lines)).astype(np.float64)
        if quantity is not None:
            quantities = _read_numbers(frame[quantity], lines)
            tolerances = _CANCELLATION_TOLERANCE * np.bincount(entry_ids, np.abs(quantities))
            is_present = np.bincount(entry_ids, quantities) > tolerances
            keys_with_returns = index[pd.unique(get_entry_rows(rows)[~is_present])]
            rows = CsrArrays(compute_offsets(is_present)[rows.offsets], rows.items[is_present])
            values = None if values is None else values[is_present]
            weights = (np.diff(rows.offsets) > 0) * (1 if weights is None else weights)

    options = {"transaction": keys or None, "item": item, "item_sep": item_sep}
    options |= {"quantity": quantity, "value": value, "attributes": attributes}
    result = build_from_rows(rows, labels, index, weights, first_lines, values)
    return result._replace(layout=InputLayout("long", options), keys_with_returns=keys_with_returns)


def add_index_columns(frame: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    """Copy to columns the index levels that are in `names`, unless such columns exist."""
    levels = [n for n in frame.index.names if n is not None and n in names and n not in frame]
    return frame.reset_index(levels).set_axis(frame.index) if levels else frame


def to_column_list(names: Any, frame: pd.DataFrame) -> list[Any]:
    if isinstance(names, tuple) and names in frame.columns:
        return [names]
    return list(names) if pd.api.types.is_list_like(names) else [] if names is None else [names]


def find_first_rows(codes: np.ndarray) -> np.ndarray:
    """Return the first index of each code. Codes are numbered by first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def group_entries(
    row_ids: np.ndarray, item_ids: np.ndarray, row_count: int
) -> tuple[np.ndarray, CsrArrays]:
    """Return the distinct (row, item) pairs as CSR rows, preceded by each pair's entry index."""
    pairs, entry_ids = np.unique(row_ids.astype(np.int64) << 32 | item_ids, return_inverse=True)
    offsets = compute_offsets(np.bincount(pairs >> 32, minlength=row_count))
    return entry_ids, CsrArrays(offsets, pairs.astype(np.int32))


def _read_numbers(column: pd.Series, lines: np.ndarray) -> np.ndarray:
    """Return the cells of `column` at the positions `lines` as finite float64 values."""
    if column.dtype.kind in "mM":
        raise TypeError(f"Column {column.name!r} must contain numbers, not {column.dtype} values.")
    numbers = column if column.dtype.kind in "biuf" else column.astype(object)
    numbers = pd.to_numeric(numbers, errors="coerce").to_numpy(np.float64, na_value=np.nan)[lines]
    if len(invalid_lines := lines[~np.isfinite(numbers)]):
        cell = column.iloc[invalid_lines[:1]]
        content = "no value" if cell.isna().all() else repr(cell.tolist()[0])
        raise InvalidDataError(
            f"Column {column.name!r} must contain finite numbers, but has {content} at "
            f"{describe_row(cell.index)}.",
            "Fill in the cell, or drop its line.",
        )
    return numbers


def describe_row(index: pd.Index) -> str:
    """Describe the first label of `index`. A file reader names its index "line" or "row"."""
    return f"{index.name or 'index'} {index[:1].tolist()[0]!r}"


def factorize_items(
    column: pd.Series, item_sep: ItemSeparator, has_one_line_per_row: bool
) -> tuple[np.ndarray | slice, np.ndarray, list[Any]]:
    """Return the line of each entry, its code and the labels. A cell may have several entries."""
    if is_list_column(column):
        rows, labels = factorize_baskets(column)
        return get_entry_rows(rows), rows.items, labels
    if not (item_sep is None or item_sep is False or (isinstance(item_sep, str) and item_sep)):
        raise ValueError(f"item_sep must be a non-empty string, False or None, not {item_sep!r}.")
    codes, uniques = factorize_column(column, column.name)
    labels = uniques.tolist()
    baskets = None if item_sep is False else split_cells(labels, item_sep)
    if baskets is None:
        if item_sep is None:
            hint = "Pass item_sep={delimiter} to split them, or item_sep=False to keep them."
            check_joined_labels(labels, has_one_line_per_row, hint)
        return slice(None), codes, labels
    (offsets, entries), labels = factorize_baskets(baskets)
    lengths = recode_values(codes, np.diff(offsets)).clip(0)
    shifts = (offsets[codes] - compute_offsets(lengths)[:-1]).repeat(lengths)
    return np.arange(len(codes)).repeat(lengths), entries[np.arange(len(shifts)) + shifts], labels


def split_cells(cells: list[Any], item_sep: str | None) -> list[list[Any]] | None:
    """Parse cells that are all list literals, or split them at `item_sep`, or else return None."""
    baskets = []
    for cell in cells:
        text = cell.strip() if isinstance(cell, str) else cell
        if (basket := parse_list_literal("[]" if text == "" else text)) is None:
            break
        baskets.append(basket)
    # A label such as "[unknown]" is no list, unless another cell has a delimiter or a quote.
    if len(baskets) == len(cells) and any(set(cell) & set(",'\"") for cell in cells):
        return baskets
    if item_sep is None:
        return None
    return [cell.split(item_sep) if isinstance(cell, str) else [cell] for cell in cells]


def _resolve_weights(
    weights: Any, frame: pd.DataFrame, line_rows: np.ndarray, index: pd.Index
) -> np.ndarray:
    """Return the weight of each transaction, from weights by line or by transaction key."""
    if isinstance(weights, Mapping):
        return validate_weights(pd.Series(weights), len(index), index)
    if isinstance(weights, str):
        weights = frame[weights]
    elif isinstance(weights, pd.Series) and _is_indexed_by_key(weights, frame, line_rows, index):
        return validate_weights(weights, len(index), index)
    return merge_line_weights(validate_weights(weights, len(frame), frame.index), line_rows, index)


def _is_indexed_by_key(
    weights: pd.Series, frame: pd.DataFrame, line_rows: np.ndarray, index: pd.Index
) -> bool:
    """Return whether `weights` is indexed by transaction key, and not by line label."""
    if not can_align(weights, index):
        return False
    if weights.index.names == index.names and None not in index.names:
        return True
    is_named_after_column = weights.name is not None and weights.name in frame.columns
    if not can_align(weights, frame.index):
        return not is_named_after_column or len(weights) == len(index)
    by_line = align_series(weights, frame.index, "weights").to_numpy()
    if (
        len(weights) == len(frame) > len(index)
        or (is_named_after_column and np.array_equal(by_line, frame[weights.name]))
        or np.array_equal(by_line, align_series(weights, index, "weights").to_numpy()[line_rows])
    ):
        return False
    raise ValueError(
        "The index of weights matches both the labels of the lines and the transaction keys. Pass "
        "weights.reindex(frame.index).to_numpy() to match lines, or weights.to_dict() for keys."
    )


def merge_line_weights(by_line: np.ndarray, line_rows: np.ndarray, index: pd.Index) -> np.ndarray:
    """Return the weight of each transaction, which must be equal on all its lines."""
    weights = np.zeros(len(index), np.int64)
    weights[line_rows] = by_line
    if len(conflicts := line_rows[weights[line_rows] != by_line]):
        raise ValueError(
            f"The lines of transaction {index[conflicts[:1]].tolist()[0]!r} have different "
            "weights. A weight is the number of times that a whole transaction occurs. For the "
            "amount of an item, pass quantity= or value=."
        )
    return weights


def factorize_keys(
    frame: pd.DataFrame, keys: list[Any], noun: str = "transaction key"
) -> tuple[np.ndarray, pd.Index]:
    """Return the transaction of each line, and the transaction keys by first appearance."""
    if not keys:
        return np.arange(len(frame), dtype=np.int32), frame.index
    line_rows, first_level = _factorize_key(frame[keys[0]], noun)
    if len(keys) == 1:
        return line_rows, first_level
    levels, level_codes = [first_level], [np.arange(len(first_level))]
    for key in keys[1:]:
        codes, level = _factorize_key(frame[key], noun)
        line_rows, pairs = factorize_column(line_rows * np.int64(len(level)) + codes, key)
        prefix_codes, last_codes = np.divmod(pairs, max(1, len(level)))
        levels.append(level)
        level_codes = [*(previous[prefix_codes] for previous in level_codes), last_codes]
    return line_rows, pd.MultiIndex(levels, level_codes, names=keys, verify_integrity=False)


def _factorize_key(column: pd.Series, noun: str) -> tuple[np.ndarray, pd.Index]:
    codes, uniques = factorize_normalized(column, column.name)
    if isinstance(uniques, pd.Categorical):
        uniques = uniques.categories.array.take(uniques.codes)
    dtype = column.dtype if isinstance(column.dtype, pd.StringDtype) else uniques.dtype
    keys = pd.Index(uniques, dtype=dtype, name=column.name, tupleize_cols=False)
    is_null = keys.isin(_NULL_KEYS) if keys.dtype.kind in "OU" else np.zeros(0, bool)
    # Among keys of two letters, "NA" is a country code.
    has_nulls = is_null.any() and (
        keys[is_null].tolist() != ["NA"] or max(map(len, map(str, keys))) > 2
    )
    if has_nulls or codes.min(initial=0) < 0:
        is_missing = np.append(is_null, True)[codes] if has_nulls else codes < 0
        example = f" ({keys[is_null][0]!r} is none)" if has_nulls else ""
        raise InvalidDataError(
            f"Column {column.name!r} has no {noun}{example} in {is_missing.sum():,} of "
            f"its lines, the first at {describe_row(column.index[is_missing])}.",
            "Fill in the cells, or drop those lines.",
        )
    return codes, keys

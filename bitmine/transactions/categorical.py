"""The converter of attribute tables, in which each value or bin of each column is an item."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.errors import warn
from bitmine.itemsets.labels import build_label_index, normalize_label, normalize_name, sort_labels
from bitmine.primitives.csr import CsrArrays
from bitmine.primitives.ranges import split_range
from bitmine.runtime.arguments import validate_choice, validate_integer
from bitmine.transactions.database import HorizontalDatabase, VerticalBitmap, allocate_tidsets
from bitmine.transactions.discretization import (
    assign_bins,
    compute_quantile_edges,
    format_bin_labels,
    format_value,
)
from bitmine.transactions.frames import as_frame, require_columns, require_distinct
from bitmine.transactions.labeled import InputLayout, LabeledDatabase, build_from_columns
from bitmine.transactions.validation import (
    InvalidDataError,
    factorize_normalized,
    split_weight_column,
    validate_weights,
)

MAX_UNBINNED_VALUES = 10
_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_MIN_ID_VALUES = 21
# With at most this many values per column and enough rows, one pass per value is the fastest.
_MAX_BITMAP_VALUES = 32
_MIN_BITMAP_ROWS = 5000

type Edges = list[Any] | None  # None if each value is an item.


class _FactorizedColumn(NamedTuple):
    name: Hashable
    codes: np.ndarray  # The index in `values` of each row's value, or -1.
    values: Any
    numbers: np.ndarray | None  # The values, if they are numbers.


def convert_categorical(data: Any, weights: Any, bins: Any, missing: str) -> LabeledDatabase:
    """Choose the bin edges of each column, and convert the table with them."""
    validate_choice("missing", missing, ("absent", "item"))
    frame, weights = _select_weighted_rows(data, weights)
    if isinstance(bins, Mapping):
        require_columns(frame, bins)
    elif bins is not None:
        if pd.api.types.is_list_like(bins):
            raise TypeError("Edges belong to one column: pass bins={column: edges}.")
        bins = validate_integer("bins", bins, minimum=2)
    columns = [_factorize_attribute(column) for _, column in frame.items()]
    edges = {column.name: _choose_edges(column, bins, weights) for column in columns}
    unbinned = [column for column in columns if edges[column.name] is None]
    explicit_names = bins if isinstance(bins, Mapping) else ()
    if names := [c.name for c in unbinned if _needs_bins(c) and c.name not in explicit_names]:
        raise InvalidDataError(
            f"These numeric columns have more than {MAX_UNBINNED_VALUES} distinct values: "
            f"{', '.join(map(repr, names))}.",
            f"Pass bins=4, or bins={{{names[0]!r}: number or edges}}, with None to keep each value "
            "as an item; or drop them.",
            ({"bins": 4 if bins is None else dict.fromkeys(names, 4)}, "to discretize them"),
            ({"bins": dict.fromkeys(names)}, "to keep each value as an item"),
            ({"ignore": names}, "if they are not attributes"),
        )
    for column in unbinned:
        _warn_about_column(column, is_binning=isinstance(bins, int))
    options = {"edges": edges, "missing": missing}
    options["dtypes"] = {column.name: _get_value_dtype(column) for column in columns}
    return _build_database(columns, frame.index, weights, options)


def convert_with_edges(
    data: Any,
    weights: Any,
    edges: dict[Hashable, Edges],
    missing: str,
    dtypes: dict[Hashable, str | None] | None = None,
) -> LabeledDatabase:
    """Convert a table with the columns, bin edges and value types of an earlier one."""
    frame, weights = _select_weighted_rows(data, weights)
    require_columns(frame, edges)
    columns = [_cast_values(_factorize_attribute(frame[n]), (dtypes or {}).get(n)) for n in edges]
    return _build_database(columns, frame.index, weights, {"edges": edges, "missing": missing})


def _select_weighted_rows(data: Any, weights: Any) -> tuple[pd.DataFrame, np.ndarray | None]:
    frame, weights = split_weight_column(as_frame(data), weights)
    require_distinct(frame.columns)
    if weights is None:
        return frame, None
    weights = validate_weights(weights, len(frame), frame.index)
    return (frame, weights) if weights.all() else (frame.loc[weights > 0], weights[weights > 0])


def _factorize_attribute(column: pd.Series) -> _FactorizedColumn:
    array = column.array
    if isinstance(array, pd.Categorical) and len(array.categories) <= _MAX_BITMAP_VALUES:
        categories = array.categories.tolist()
        if list(map(normalize_label, categories)) == categories:
            if not all((array.codes == code).any() for code in range(len(categories))):
                array = array.remove_unused_categories()
            values = pd.Categorical.from_codes(np.arange(len(array.categories)), dtype=array.dtype)
            return _FactorizedColumn(column.name, array.codes, values, None)
    codes, values = factorize_normalized(array, column.name)
    numbers = None
    if not isinstance(array, pd.Categorical):
        if values.dtype.kind in "iuf":
            values = numbers = np.asarray(values)
        elif len(values) == 0 or pd.api.types.infer_dtype(values) in _NUMERIC_KINDS:
            numbers = pd.to_numeric(np.asarray(values, object))
    return _FactorizedColumn(column.name, codes, values, numbers)


def _get_value_dtype(column: _FactorizedColumn) -> str | None:
    """Return the NumPy type of Boolean or numeric values, and otherwise None."""
    values = np.asarray(column.values) if column.numbers is None else column.numbers
    if len(values) and pd.api.types.infer_dtype(values) == "boolean":
        return "bool"
    return values.dtype.name if len(values) and values.dtype.kind in "iuf" else None


def _cast_values(column: _FactorizedColumn, dtype: str | None) -> _FactorizedColumn:
    """Give values that equal those of type `dtype` the same labels, as 1 and True must have."""
    actual_dtype = _get_value_dtype(column)
    if dtype is None or actual_dtype is None or dtype == actual_dtype:
        return column
    values = np.asarray(column.values).astype(float if actual_dtype == "bool" else actual_dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        cast_values = values.astype(dtype)
    if np.array_equal(cast_values, values):
        values = cast_values
    elif dtype == "bool":
        raise ValueError(
            f"Column {column.name!r} was Boolean, but now contains "
            f"{values[cast_values != values][0].item()!r}."
        )
    return column._replace(values=values, numbers=None if dtype == "bool" else values)


def _needs_bins(column: _FactorizedColumn) -> bool:
    return column.numbers is not None and len(column.numbers) > MAX_UNBINNED_VALUES


def _require_numbers(column: _FactorizedColumn) -> np.ndarray:
    if column.numbers is None:
        raise ValueError(
            f"Column {column.name!r} cannot be binned: its {column.values.dtype} values are not "
            "numbers. Convert it first, as pd.to_numeric does."
        )
    return column.numbers


def _choose_edges(column: _FactorizedColumn, bins: Any, weights: np.ndarray | None) -> Edges:
    if isinstance(bins, Mapping):
        bins = bins.get(column.name)
    elif not _needs_bins(column):
        bins = None
    if bins is None:
        return None
    numbers, argument = _require_numbers(column), f"bins[{column.name!r}]"
    if pd.api.types.is_list_like(bins):
        edges = np.array(list(bins))
        if edges.ndim != 1 or edges.dtype.kind not in "iuf":
            raise TypeError(f"{argument} must be a number of bins or a list of edges, not {bins!r}")
        if not (np.isfinite(edges).any() and (edges[1:] > edges[:-1]).all()):
            raise ValueError(f"{argument} must be increasing edges, not {bins!r}")
        return edges[np.isfinite(edges)].tolist()
    order = np.argsort(numbers)
    totals = np.bincount(column.codes + 1, weights, len(numbers) + 1)[1:]
    bin_count = validate_integer(argument, bins, minimum=2)
    return compute_quantile_edges(numbers[order], totals[order], bin_count) or None


def _warn_about_column(column: _FactorizedColumn, is_binning: bool) -> None:
    """Warn if an unbinned column contains numbers as text, or identifiers."""
    name, codes, values, _ = column
    if is_binning and len(values) > MAX_UNBINNED_VALUES and not isinstance(values, pd.Categorical):
        texts = pd.Series([value for value in values[:100] if isinstance(value, str)])
        if pd.to_numeric(texts, errors="coerce").count() > 0.9 * min(len(values), 100):
            warn(
                f"Column {name!r} contains numbers as text, so it is not binned. Convert it with "
                "pd.to_numeric, or with astype('category') if each value is an item."
            )
    if len(values) >= _MIN_ID_VALUES and 2 * len(values) > np.count_nonzero(codes >= 0):
        warn(
            f"Column {name!r} looks like an ID: it has {len(values):,} distinct values in "
            f"{len(codes):,} rows, and each becomes an item. You may want to drop it."
        )


def _build_labels(
    column: _FactorizedColumn, edges: Edges, missing: str
) -> tuple[list[str], np.ndarray]:
    """Return a column's item labels, and the label index of each value and then of no value."""
    name, values = normalize_name(str(column.name)), column.values
    if edges is not None:
        bins = assign_bins(_require_numbers(column), edges)
        is_used = np.bincount(bins) > 0
        indices = (is_used.cumsum() - 1).take(bins)
        labels = list(itertools.compress(format_bin_labels(name, edges), is_used))
    else:
        if isinstance(values.dtype, pd.StringDtype):  # Iterating over Arrow strings is slow.
            values = values.to_numpy(object)
        ordered = (
            values.sort_values() if isinstance(values, pd.Categorical) else sort_labels(values)
        )
        text_indices = dict(zip(dict.fromkeys(map(format_value, ordered)), itertools.count()))
        indices = np.fromiter(map(text_indices.get, map(format_value, values)), int, len(values))
        labels = [f"{name}={text}" for text in text_indices]
    if missing == "item" and column.codes.min(initial=0) < 0:
        return [*labels, f"{name}=missing"], np.append(indices, len(labels))
    return labels, np.append(indices, -1)


def _build_database(
    columns: list[_FactorizedColumn], index: pd.Index, weights: Any, options: dict[str, Any]
) -> LabeledDatabase:
    labels: list[str] = []
    recodings = []  # For each column, its codes and the item id of each code.
    for column in columns:
        new_labels, indices = _build_labels(
            column, options["edges"][column.name], options["missing"]
        )
        recodings.append((column.codes, np.where(indices < 0, -1, indices + len(labels))))
        labels += new_labels
    items = build_label_index(labels)
    if not items.is_unique:
        raise ValueError(
            f"Two different items would both be called {items[items.duplicated()][0]!r}. "
            "Rename the value or the column."
        )
    is_dense = len(items) <= _MAX_BITMAP_VALUES * len(columns) and len(index) > _MIN_BITMAP_ROWS
    database = (_build_vertical if is_dense else _build_horizontal)(
        recodings, len(index), len(items)
    )
    data = build_from_columns(database, items, index, weights)
    return data._replace(layout=InputLayout("categorical", options))


def _build_horizontal(
    recodings: list[tuple[np.ndarray, np.ndarray]], row_count: int, item_count: int
) -> HorizontalDatabase:
    entries = np.empty((row_count, len(recodings)), np.int32)
    for start, stop in split_range(row_count, 16 * len(recodings)):
        for position, (codes, item_ids) in enumerate(recodings):
            entries[start:stop, position] = item_ids.take(codes[start:stop])
    rows = CsrArrays(np.arange(row_count + 1) * len(recodings), entries.ravel())
    return HorizontalDatabase.from_raw_lists(rows, item_count)


def _build_vertical(
    recodings: list[tuple[np.ndarray, np.ndarray]], row_count: int, item_count: int
) -> VerticalBitmap:
    bits = allocate_tidsets(item_count, row_count)
    for codes, item_ids in recodings:
        local_ids, items = pd.factorize(item_ids)
        local_ids = local_ids.astype(np.min_scalar_type(len(items)))
        for start, stop in split_range(row_count, 4 * len(items), 64):
            row_ids = local_ids.take(codes[start:stop])
            for local_id in np.flatnonzero(items >= 0).tolist():
                packed = np.packbits(row_ids == local_id, bitorder="little")
                bits.view(np.uint8)[items[local_id], start // 8 :][: len(packed)] = packed
    return VerticalBitmap(bits, row_count)

"""The choice of a converter: by the type of the data, or by the layout of earlier data."""

import itertools
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from bitmine.itemsets.labels import get_vocabulary, normalize_name
from bitmine.transactions.baskets import convert_baskets
from bitmine.transactions.categorical import convert_with_edges
from bitmine.transactions.concatenation import concatenate_databases
from bitmine.transactions.frames import (
    as_frame,
    create_type_error,
    from_polars,
    is_frame,
    stack_short_columns,
)
from bitmine.transactions.labeled import ONE_HOT, LabeledDatabase
from bitmine.transactions.long import convert_long
from bitmine.transactions.onehot import (
    convert_onehot_array,
    convert_onehot_frame,
    convert_scipy_matrix,
)


def convert_data(data: Any, weights: Any) -> LabeledDatabase:
    """Convert a one-hot table or baskets."""
    if isinstance(data, list):
        return convert_baskets(data, weights)
    # A column of weights may have missing values, which must be reported.
    data = from_polars(data if isinstance(weights, str) else stack_short_columns(data))
    if is_frame(data):
        return convert_onehot_frame(data, weights)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return convert_onehot_array(data, weights)
    if type(data).__module__.startswith("scipy.sparse"):
        return convert_scipy_matrix(data, weights)
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError("Expected a table or baskets, not text. For a file use read_transactions.")
    if isinstance(data, Mapping):
        raise TypeError(
            "Expected a table or baskets, not a mapping. Pass pd.Series(data) for baskets by key, "
            "or pd.DataFrame(data) for one-hot columns."
        )
    if isinstance(data, SeriesGroupBy | DataFrameGroupBy):
        raise TypeError("Pass the ungrouped table to Transactions.from_long(frame, key, item).")
    if not isinstance(data, Iterable) or hasattr(type(data), "columns"):
        tables = "a table in memory from pandas, NumPy, SciPy, Polars or Arrow"
        raise create_type_error(f"baskets, or {tables}", data)
    return convert_baskets(data, weights)


def convert_like(reference: LabeledDatabase, data: Any, weights: Any) -> LabeledDatabase:
    """Convert `data` with the layout of `reference`. Unnamed columns are matched by position."""
    name, options, weight_column = reference.layout
    data = from_polars(data)
    if is_frame(data):
        data = as_frame(data)
        if weights is None and weight_column is not None and weight_column in data:
            weights = weight_column
    elif name == "categorical" and isinstance(data, list | tuple | np.ndarray):
        columns = list(options["edges"])
        for row in data[:1] if isinstance(data, np.ndarray) else data:
            _check_column_count(len(columns), len(row))
        data = pd.DataFrame(data if isinstance(data, np.ndarray) else list(data), columns=columns)
        weights = None if weights is None else np.asarray(weights)
    elif name == ONE_HOT.name and _is_onehot_matrix(data, len(reference.items)):
        data = np.array(data)

    if name == "categorical":
        return convert_with_edges(data, weights, **options)
    if name == "long" and is_frame(data):
        # New rows need not have the optional columns.
        names = {*data.columns, *data.index.names}
        options = options | {k: None for k in ("quantity", "value") if options.get(k) not in names}
        options["attributes"] = [name for name in options.get("attributes", ()) if name in names]
        return convert_long(data, weights, **options)
    result = convert_data(data, weights)
    if name == result.layout.name == ONE_HOT.name and not is_frame(data):
        _check_column_count(len(reference.items), len(result.items))
        return result._replace(items=reference.items)
    return result


def _is_onehot_matrix(data: Any, column_count: int) -> bool:
    """Return whether `data` is what `tolist` returns for a one-hot array of this width."""
    if not (isinstance(data, list | tuple) and data and column_count):
        return False
    if not all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == column_count for row in data
    ):
        return False
    try:
        values = set(itertools.chain.from_iterable(data))
    except TypeError:
        return False
    return all(pd.isna(value) is True for value in values - {0, 1})


def _check_column_count(expected: int, actual: int) -> None:
    if actual != expected:
        raise ValueError(f"Expected {expected:,} columns, not {actual:,}.")


def check_common_items(expected_items: pd.Index, actual_items: pd.Index) -> None:
    """Raise if both indexes have labels, but none in common: every count would be zero."""
    if not (len(expected_items) and len(actual_items)):
        return
    if (get_vocabulary(actual_items).find(map(normalize_name, expected_items)) < 0).all():
        expected, actual = (reprlib.repr(i[:5].tolist()) for i in (expected_items, actual_items))
        raise ValueError(
            f"The new rows have no item in common with the original ones: their items include "
            f"{actual}, not {expected}. Check the type and spelling of the labels, and the layout."
        )


def adopt_items(reference: LabeledDatabase, data: LabeledDatabase) -> LabeledDatabase:
    """Give `data` the layout and all the items of `reference`, in addition to its own."""
    data = data._replace(layout=reference.layout)
    if data.items is reference.items or data.items.tolist() == reference.items.tolist():
        return data._replace(items=reference.items)
    # A binned column has been matched, even if its new rows fall into bins that were empty.
    if not any(reference.layout.options.get("edges", {}).values()):
        check_common_items(reference.items, data.items)
    # Rows with equal labels must not be merged as parts of a long table are.
    result = concatenate_databases(
        [data._replace(row_labels=None, keys_with_returns=None)], reference.items
    )
    if result.items.tolist() == reference.items.tolist():
        result = result._replace(items=reference.items)
    return result._replace(row_labels=data.row_labels, keys_with_returns=data.keys_with_returns)

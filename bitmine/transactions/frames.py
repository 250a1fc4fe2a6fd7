"""Access to tables and columns of pandas, Polars and Arrow, as pandas objects."""

import reprlib
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bitmine.primitives.ranges import split_range
from bitmine.transactions.database import check_size

_MIN_SORTED_LENGTH = 1000
_MAX_STACKED_ROWS = 1000
_MAX_PYTHON_STRINGS = 200  # Up to this length, Arrow's call overhead exceeds the work.


def from_polars(data: Any) -> Any:
    """Convert a Polars frame or Series to Arrow or pandas, and return anything else unchanged."""
    if not type(data).__module__.startswith("polars."):
        return data
    import polars as pl

    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.Series):
        is_object = _needs_python_objects(data.dtype)
        return pd.Series(data.to_list(), dtype=object) if is_object else data.to_arrow()
    if not isinstance(data, pl.DataFrame):
        return data
    if not any(map(_needs_python_objects, set(data.dtypes))):
        return data.to_arrow()
    names = [name for name, dtype in data.schema.items() if _needs_python_objects(dtype)]
    frame = as_frame(data.with_columns(pl.lit(None).alias(name) for name in names))
    for name in names:
        frame[name] = from_polars(data.get_column(name))
    return frame


def _needs_python_objects(dtype: Any) -> bool:
    """Arrow has no 128-bit integers, and would receive the addresses of an Object's elements."""
    import polars as pl

    if isinstance(dtype, pl.List | pl.Array):
        return _needs_python_objects(dtype.inner)
    return dtype in (pl.Object, pl.Int128, pl.UInt128)


def stack_short_columns(data: Any) -> Any:
    """Convert a short Polars or Arrow table of one number type to a DataFrame with one block.

    Missing values become False or NaN. Anything else is returned unchanged. The libraries' own
    `to_pandas` takes several times as long per column.
    """
    is_polars = type(data).__module__.startswith("polars.") and type(data).__name__ == "DataFrame"
    if not (is_polars or isinstance(data, pa.Table | pa.RecordBatch)):
        return data
    if not 0 < len(data) <= _MAX_STACKED_ROWS or data.shape[1] < 2:
        return data
    matrix = _stack_polars_columns(data) if is_polars else _stack_arrow_columns(data)
    if matrix is None:
        return data
    names = data.columns if is_polars else data.schema.names
    return pd.DataFrame(matrix, columns=names, copy=False)


def _stack_polars_columns(frame: Any) -> np.ndarray | None:
    import polars as pl

    dtype = (dtypes := frame.dtypes)[0]
    # Number types have no parameters, and their classes are compared faster.
    if len(set(map(type, dtypes))) > 1 or _needs_python_objects(dtype):
        return None
    if dtype == pl.Boolean:  # `to_numpy` is slow for these, and gives objects if one is missing.
        cells = pl.concat(frame.get_columns()).fill_null(False)
        return cells.to_numpy().reshape(frame.width, -1).T
    return frame.to_numpy() if dtype.is_integer() or dtype.is_float() else None


def _stack_arrow_columns(table: pa.Table | pa.RecordBatch) -> np.ndarray | None:
    dtype = (dtypes := table.schema.types)[0]
    if dtypes.count(dtype) < len(dtypes) or _has_pandas_labels(table):
        return None
    is_number = pa.types.is_integer(dtype) or pa.types.is_floating(dtype)
    if not (is_number or pa.types.is_boolean(dtype)):
        return None
    batch = table.combine_chunks().to_batches()[0] if isinstance(table, pa.Table) else table
    if is_number:
        return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    cells = pa.concat_arrays(batch.columns).fill_null(False)  # A tensor cannot be Boolean.
    return np.asarray(cells).reshape(batch.num_columns, -1).T


def _has_pandas_labels(table: pa.Table | pa.RecordBatch) -> bool:
    """Return whether `to_pandas` would restore row labels, or column labels that are no strings."""
    metadata = table.schema.pandas_metadata or {}
    default_index = {"kind": "range", "name": None, "start": 0, "stop": len(table), "step": 1}
    label_types = [level["pandas_type"] for level in metadata.get("column_indexes", [])]
    has_row_labels = metadata.get("index_columns", []) not in ([], [default_index])
    return has_row_labels or label_types not in ([], ["unicode"])


def is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | pa.Table | pa.RecordBatch)


def create_type_error(expected: str, data: Any) -> TypeError:
    # Many libraries have a class named DataFrame.
    library, name = type(data).__module__.partition(".")[0], type(data).__name__
    hint = " Pass data.compute(), or mine it as DaskTransactions." if library == "dask" else ""
    actual = name if library == "builtins" else f"{library}'s {name}"
    return TypeError(f"Expected {expected}, not {actual}.{hint}")


def as_frame(data: Any) -> pd.DataFrame:
    """Return a pandas, Polars or Arrow table as a DataFrame, without copying where possible."""
    data = from_polars(data)
    if not is_frame(data):
        raise create_type_error("a table in memory from pandas, Polars or Arrow", data)
    check_size(len(data))
    return data if isinstance(data, pd.DataFrame) else data.to_pandas(types_mapper=_map_arrow_type)


def _map_arrow_type(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
    # pandas supports few operations on these types, and has native equivalents.
    predicates = pa.types.is_dictionary, pa.types.is_string_view, pa.types.is_null
    return None if any(is_type(arrow_type) for is_type in predicates) else pd.ArrowDtype(arrow_type)


def require_distinct(columns: pd.Index) -> None:
    if not columns.is_unique:
        name = columns[columns.duplicated()].tolist()[0]
        raise ValueError(f"More than one column is called {name!r}. Rename, merge or drop one.")


def require_columns(frame: pd.DataFrame, names: Iterable[Hashable]) -> None:
    for name in names:
        if name not in frame.columns:
            examples = ", ".join(map(repr, frame.columns[:30].tolist()))
            raise ValueError(f"There is no column {name!r}. The columns include {examples}.")
        if not isinstance(frame.columns.get_loc(name), int | np.integer):
            raise ValueError(f"More than one column is called {name!r}. Rename or drop one.")


def factorize_column(column: Any, name: Hashable) -> tuple[np.ndarray, Any]:
    """Return an int32 code per value, -1 if it is missing, and the values by first appearance."""
    values = _unwrap_array(column.array if isinstance(column, pd.Series) else column)
    is_integer = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    if (
        is_integer
        and len(values) > _MIN_SORTED_LENGTH
        and pd.Index(values, copy=False).is_monotonic_increasing
    ):
        run_ends = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
        run_lengths = np.diff(run_ends, prepend=-1)
        return np.arange(len(run_ends), dtype=np.int32).repeat(run_lengths), values[run_ends]
    try:
        return _factorize_in_chunks(values)
    except (TypeError, pa.ArrowNotImplementedError):
        example = reprlib.repr(next((v for v in values if not isinstance(v, Hashable)), values[0]))
        raise TypeError(
            f"Column {name!r} contains collections such as {example}, not single values. "
            f"If each is a basket, pass that column alone: Transactions(frame[{name!r}])."
        ) from None


def _unwrap_array(values: Any) -> Any:
    """Return the array type on which `pd.factorize` is fastest, and treats NaN as missing."""
    dtype = values.dtype
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        return np.asarray(values)
    if isinstance(dtype, pd.StringDtype) and len(values) <= _MAX_PYTHON_STRINGS:
        return np.asarray(values)
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return values.__arrow_array__().to_pandas().array
    if hasattr(dtype, "numpy_dtype") and dtype.kind == "f":
        return values.to_numpy(dtype.numpy_dtype, na_value=np.nan)
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "iu" and not values.isna().any():
        return values.to_numpy(dtype.numpy_dtype)
    return values


def _factorize_in_chunks(values: Any) -> tuple[np.ndarray, Any]:
    """Chunks let Ctrl-C through, and bound the memory of pandas' int64 codes."""
    chunks = [slice(*bounds) for bounds in split_range(len(values))] or [slice(0)]
    codes, chunk_uniques = np.empty(len(values), np.int32), []
    for chunk in chunks:
        codes[chunk], uniques = _factorize_chunk(values[chunk])
        chunk_uniques.append(uniques)
    if len(chunks) > 1:
        concatenate = (
            np.concatenate if isinstance(uniques, np.ndarray) else uniques._concat_same_type
        )
        merged_codes, uniques = _factorize_chunk(concatenate(chunk_uniques))
        recodings = np.split(merged_codes, np.cumsum([*map(len, chunk_uniques[:-1])]))
        for chunk, new_codes in zip(chunks[1:], recodings[1:], strict=True):
            codes[chunk] = recode_values(codes[chunk], new_codes)
    return codes, uniques


def _factorize_chunk(values: Any) -> tuple[np.ndarray, Any]:
    if values.dtype != object:
        return pd.factorize(values)
    # If all objects are strings, pandas compares them only up to the first null character.
    codes, uniques = pd.factorize(np.append(values, np.array(None)))
    return codes[:-1], uniques


def recode_values(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Return `new_codes[codes]` as int32. Code -1 is preserved."""
    return np.append(new_codes, -1).astype(np.int32)[codes]

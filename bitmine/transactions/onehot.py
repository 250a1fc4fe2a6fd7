"""The converters of one-hot tables. Sparse input is never made dense."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bitmine.itemsets import Itemset
from bitmine.itemsets.labels import build_label_index
from bitmine.primitives.csr import CsrArrays, group_by_key
from bitmine.primitives.ranges import split_range
from bitmine.transactions.database import (
    HorizontalDatabase,
    TransactionDatabase,
    VerticalBitmap,
    allocate_tidsets,
    check_size,
)
from bitmine.transactions.frames import as_frame, factorize_column, require_distinct
from bitmine.transactions.kernels.conversion import pack_column_major, pack_row_major
from bitmine.transactions.labeled import LabeledDatabase, build_from_columns, normalize_items
from bitmine.transactions.validation import split_weight_column

# Up to this many rows, copying Arrow columns to one NumPy block is faster than wrapping each.
_MAX_COPIED_ROWS = 20_000
_MAX_COPIED_CELLS = 1 << 16


def convert_onehot_frame(table: Any, weights: Any) -> LabeledDatabase:
    is_short_arrow = not isinstance(table, pd.DataFrame) and len(table) <= _MAX_COPIED_ROWS
    if (
        is_short_arrow
        and not isinstance(weights, str)
        and all(map(pa.types.is_primitive, set(table.schema.types)))
    ):
        table = table.to_pandas(use_threads=False)
    frame, weights = split_weight_column(as_frame(table), weights)
    items = build_label_index(frame.columns)
    require_distinct(items)
    database: TransactionDatabase
    # Listing the dtypes of a small frame takes longer than copying its values.
    if frame.size <= _MAX_COPIED_CELLS and _is_numpy_number((array := frame.to_numpy()).dtype):
        database = _pack_array(array, items)
    elif pd.SparseDtype in map(type, frame.dtypes.to_numpy()):
        database = _convert_sparse_frame(frame)
    else:
        database = _pack_frame(frame, items)
    return normalize_items(build_from_columns(database, items, frame.index, weights))


def _pack_frame(frame: pd.DataFrame, items: pd.Index) -> VerticalBitmap:
    bits = allocate_tidsets(len(items), len(frame))
    dtype_codes, dtypes = pd.factorize(frame.dtypes.to_numpy())
    for code, dtype in enumerate(dtypes):
        item_ids = np.flatnonzero(dtype_codes == code)
        columns = frame if len(dtypes) == 1 else frame.iloc[:, item_ids]
        if _is_numpy_number(dtype):
            for chunk, matrix in _split_matrices(columns, dtype):
                _pack_matrix(matrix, item_ids[chunk], items, bits)
        else:
            for item_id, (name, column) in zip(item_ids, columns.items(), strict=True):
                packed = _pack_column(column.array, name)
                bits[item_id].view(np.uint8)[: len(packed)] = packed
    return VerticalBitmap(bits, len(frame))


def _pack_array(array: np.ndarray, items: pd.Index) -> VerticalBitmap:
    bits = allocate_tidsets(len(items), len(array))
    _pack_matrix(array.T, np.arange(len(items)), items, bits)
    return VerticalBitmap(bits, len(array))


def convert_onehot_array(array: np.ndarray, weights: Any) -> LabeledDatabase:
    check_size(*array.shape)
    array = np.asarray(np.ma.filled(array, 0))
    if not _is_numpy_number(array.dtype):
        return convert_onehot_frame(
            pd.DataFrame(array), None if weights is None else np.asarray(weights)
        )
    items = pd.RangeIndex(array.shape[1])
    return build_from_columns(_pack_array(array, items), items, None, weights)


def convert_scipy_matrix(matrix: Any, weights: Any) -> LabeledDatabase:
    if matrix.ndim != 2:
        raise ValueError(f"A one-hot table has two dimensions, not {matrix.ndim}.")
    check_size(*matrix.shape)
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    is_present, invalid_index = _compare_with_one(matrix.data[: matrix.nnz])
    if invalid_index is not None:
        raise _create_value_error(int(matrix.indices[invalid_index]), matrix.data[invalid_index])
    rows = CsrArrays(matrix.indptr.astype(np.int64), matrix.indices[: matrix.nnz].astype(np.int32))
    rows.items[~is_present] = -1
    database = HorizontalDatabase.from_raw_lists(rows, matrix.shape[1])
    return build_from_columns(database, pd.RangeIndex(matrix.shape[1]), None, weights)


def _compare_with_one(values: np.ndarray) -> tuple[np.ndarray, tuple[int, ...] | None]:
    """Return which numbers are 1, and the index of the first that is not 1, 0 or NaN."""
    if values.dtype == bool:
        return values, None
    is_present, is_nonzero = values == 1, values != 0
    if np.count_nonzero(is_present) < np.count_nonzero(is_nonzero):
        is_invalid = is_nonzero & ~is_present & (values == values)
        if is_invalid.any():
            return is_present, tuple(np.argwhere(is_invalid)[0])
    return is_present, None


def _create_value_error(column: Hashable, value: Any) -> ValueError:
    column, value = (x.item() if isinstance(x, np.generic) else x for x in (column, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # An integer column may have been converted, to hold NaN.
    if isinstance(value, Itemset):
        return ValueError(
            f"Column {column!r} contains itemsets, so this is a result. Pass the transactions that "
            "it was mined from."
        )
    hint = "For baskets padded into a table, pass frame.to_numpy().tolist()."
    if pd.api.types.is_number(value):
        hint = "If it contains quantities, pass frame > 0."
    return ValueError(
        f"Column {column!r} contains {value!r}, but a one-hot table contains only True, False, 1, "
        f"0 and missing values. {hint} For attributes use Transactions.from_categorical, for "
        "order lines Transactions.from_long, and to read rows as earlier ones were, tx.encode."
    )


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _convert_to_mask(column: Any, name: Hashable) -> np.ndarray:
    """Return which rows of a column of any type contain its item."""
    if not isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        column = column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=0)
    if _is_numpy_number(column.dtype):
        is_present, invalid_index = _compare_with_one(column)
        if invalid_index is not None:
            raise _create_value_error(name, column[invalid_index])
        return is_present
    is_object = pd.api.types.is_object_dtype(column.dtype)
    if is_object and pd.api.types.infer_dtype(np.asarray(column), skipna=False) == "boolean":
        return np.asarray(column).astype(bool)  # As `fillna(False)` leaves them.
    codes, uniques = factorize_column(column, name)
    for value in uniques:
        is_number = pd.api.types.is_number(value) or pd.api.types.is_bool(value)
        if not is_number or value not in (0, 1):
            raise _create_value_error(name, value)
    return np.array([*(value == 1 for value in uniques), False])[codes]


def _pack_column(column: Any, name: Hashable) -> np.ndarray:
    if not (isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "b" and len(column)):
        return np.packbits(_convert_to_mask(column, name), bitorder="little")
    # Arrow stores bits already. Concatenating the chunks also moves the first row to bit 0.
    array = pa.concat_arrays(column.__arrow_array__().fill_null(False).chunks)
    packed = np.frombuffer(array.buffers()[1], np.uint8, -(-len(column) // 8)).copy()
    packed[-1] &= 0xFF >> -len(column) % 8
    return packed


def _split_matrices(frame: pd.DataFrame, dtype: np.dtype) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield ranges of columns with their transposed values, which are copies if not one block."""
    column_count = frame.shape[1]
    if not frame.iloc[:, 0].to_numpy().flags.contiguous:  # A row-major block.
        yield slice(None), frame.to_numpy().T
        return
    for start, stop in split_range(column_count, len(frame) * dtype.itemsize):
        yield slice(start, stop), frame.iloc[:, start:stop].to_numpy().T


def _pack_matrix(
    matrix: np.ndarray, item_ids: np.ndarray, items: pd.Index, bits: np.ndarray
) -> None:
    """Write `matrix[i]` to `bits[item_ids[i]]`, in blocks that fit the cache, in memory order."""
    column_count, row_count = matrix.shape
    is_row_major = column_count > 1 and abs(matrix.strides[0]) < abs(matrix.strides[1])
    cost = 1 if matrix.dtype == bool else 8 * matrix.itemsize
    column_ranges = (
        [(0, column_count)] if is_row_major else split_range(column_count, row_count * cost)
    )
    for first, last in column_ranges:
        for start, stop in split_range(row_count, (last - first) * cost, 64):
            block, block_ids = matrix[first:last, start:stop], item_ids[first:last]
            is_present, invalid_index = _compare_with_one(block)
            if invalid_index is not None:
                raise _create_value_error(items[block_ids[invalid_index[0]]], block[invalid_index])
            flags = np.ascontiguousarray(is_present.T if is_row_major else is_present).view(
                np.uint8
            )
            flags.flags.writeable = False  # As pandas' arrays may be, so there is one signature.
            if is_row_major:
                pack_row_major(flags, bits, block_ids, start // 64, np.empty(64, np.uint64))
            else:
                pack_column_major(flags, bits, block_ids, start // 64)


def _convert_sparse_frame(frame: pd.DataFrame) -> HorizontalDatabase:
    tid_lists = [_find_present_rows(column.array, name) for name, column in frame.items()]
    tids = np.concatenate(tid_lists, dtype=np.int32, casting="same_kind")
    item_ids = np.arange(len(tid_lists), dtype=np.int32).repeat([*map(len, tid_lists)])
    return HorizontalDatabase.from_raw_lists(
        group_by_key(tids, item_ids, len(frame)), len(tid_lists)
    )


def _find_present_rows(column: Any, name: Hashable) -> np.ndarray:
    if not isinstance(column, pd.arrays.SparseArray):
        return np.flatnonzero(_convert_to_mask(column, name))
    if not (pd.isna(column.fill_value) or column.fill_value == 0):
        return np.flatnonzero(_convert_to_mask(np.asarray(column), name))
    return column.sp_index.indices[_convert_to_mask(column.sp_values, name)]

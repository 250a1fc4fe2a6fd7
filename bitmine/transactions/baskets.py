"""The converters of baskets: nested iterables, list columns, and integer codes with offsets."""

import itertools
import operator
import reprlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bitmine.itemsets import ItemsetArray
from bitmine.jit.cpython import IS_SUPPORTED_INTERPRETER
from bitmine.primitives.csr import CsrArrays, compute_offsets, concatenate_csr, split_csr_rows
from bitmine.transactions.database import HorizontalDatabase, check_size
from bitmine.transactions.frames import factorize_column, from_polars
from bitmine.transactions.kernels.baskets import (
    SLOT_WORDS,
    TYPE_ADDRESSES,
    compute_basket_offsets,
    encode_baskets,
)
from bitmine.transactions.labeled import (
    LabeledDatabase,
    build_from_columns,
    build_from_rows,
    factorize_labels,
    normalize_labels,
)
from bitmine.transactions.validation import check_baskets

_BATCH_SIZE = 1 << 14
_MAX_CACHE_BITS = 19
_ARROW_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def convert_baskets(data: Any, weights: Any) -> LabeledDatabase:
    if isinstance(data, Sized):
        check_size(len(data))
    rows, labels = factorize_baskets(data)
    check_baskets(rows, labels)
    return build_from_rows(
        rows, labels, data.index if isinstance(data, pd.Series) else None, weights
    )


def convert_codes(
    offsets: Any, codes: Any, labels: Any, index: Any, weights: Any, sort: bool
) -> LabeledDatabase:
    labels = from_polars(labels)
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        labels = labels.to_pylist()
    labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    rows = _validate_codes(np.asarray(offsets), np.asarray(codes), len(labels))
    if index is not None:
        index = index if isinstance(index, pd.Index) else pd.Index(index)
        if len(index) != len(rows.offsets) - 1:
            raise ValueError(
                f"There are {len(rows.offsets) - 1:,} rows, but {len(index):,} labels."
            )
    if sort:
        return build_from_rows(rows, labels, index, weights)
    item_ids, items = factorize_labels(normalize_labels(labels), sort=False)
    database = HorizontalDatabase.from_raw_lists(rows, len(items), item_ids)
    return build_from_columns(database, items, index, weights)


def _validate_codes(offsets: np.ndarray, codes: np.ndarray, label_count: int) -> CsrArrays:
    for array in (offsets, codes):
        if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
            raise TypeError("offsets and codes must be 1-D arrays of integers.")
    check_size(len(offsets) - 1, label_count)
    is_sorted = len(offsets) and (offsets[1:] >= offsets[:-1]).all()
    if not (is_sorted and offsets[0] == 0 and offsets[-1] == len(codes)):
        raise ValueError("offsets must be non-decreasing, from 0 to the number of codes.")
    if len(codes) and not (codes.min() >= -1 and codes.max() < label_count):
        raise ValueError(f"codes must be indices into the {label_count:,} labels, or -1.")
    return CsrArrays(offsets.astype(np.int64), codes.astype(np.int32))


def is_list_column(column: pd.Series) -> bool:
    """Return whether the cells of `column` are baskets. A tuple or frozenset is a label."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return isinstance(column.dtype.pyarrow_dtype, _ARROW_LIST_TYPES)
    cells = column.to_numpy() if column.dtype == object else ()
    first_cell = next((cell for cell in cells if pd.isna(cell) is not True), None)
    return isinstance(first_cell, list | set | np.ndarray)


def factorize_baskets(data: Any) -> tuple[CsrArrays, list[Any]]:
    """Return the baskets as indices into a list of labels, which are not yet normalised."""
    if isinstance(data, pd.Series):
        data = data.array
        if isinstance(data.dtype, pd.ArrowDtype):
            data = data.__arrow_array__()
        elif isinstance(data, pd.arrays.NumpyExtensionArray):
            data = np.asarray(data).tolist()
    if isinstance(data, ItemsetArray):
        rows = CsrArrays(data.flat.offsets.copy(), data.flat.codes.astype(np.int32))
        return rows, data.labels.tolist()
    if isinstance(data, pa.Array | pa.ChunkedArray):
        if isinstance(data.type, _ARROW_LIST_TYPES) and not data.type.value_type.num_fields:
            return _factorize_arrow_lists(data)
        data = (value.as_py() for value in data)  # Mostly to raise the same errors.
    codes: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    if type(data) in (list, tuple) and (all_rows := _encode_batch(tuple(data), codes)):
        return all_rows, list(codes)
    batches = [_encode_batch(batch, codes) for batch in _split_batches(data)]
    return concatenate_csr(batches), list(codes)  # type: ignore[arg-type]


def _factorize_arrow_lists(column: pa.Array | pa.ChunkedArray) -> tuple[CsrArrays, list[Any]]:
    import pyarrow.compute as pc

    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    codes, labels = factorize_column(pd.arrays.ArrowExtensionArray(pc.list_flatten(column)), "item")
    return CsrArrays(compute_offsets(lengths), codes), labels.tolist()


def _split_batches(data: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    # Each basket is copied before the next is requested, since a generator may invalidate it.
    copy_basket: Callable[[Any], Any] = _copy_basket
    basket_types = set(map(type, data)) if type(data) in (list, tuple) else {object}
    if basket_types <= {list, tuple, set, frozenset}:
        copy_basket = tuple
    elif basket_types == {np.ndarray}:
        layouts = set(map(operator.attrgetter("ndim", "dtype"), data))
        if all(ndim == 1 and dtype.kind not in "mM" for ndim, dtype in layouts):
            copy_basket = np.ndarray.tolist
    return itertools.batched(map(copy_basket, data), _BATCH_SIZE)


def _copy_basket(basket: Any) -> tuple[Any, ...]:
    """Return a tuple, which the garbage collector stops tracking, unlike a list."""
    if isinstance(basket, (list, tuple, set, frozenset)):
        return tuple(basket)
    if isinstance(basket, np.ndarray) and basket.ndim == 1 and basket.dtype.kind not in "mM":
        return tuple(basket.tolist())
    if isinstance(basket, str | bytes | bytearray):
        raise TypeError(
            f"A basket is a list of items, not the text {reprlib.repr(basket)}. Split it first, "
            'as in [line.split(",") for line in lines] or series.str.split(",").'
        )
    if isinstance(basket, Mapping):
        raise TypeError(
            f"A basket is a list of items, not the mapping {reprlib.repr(basket)}. "
            "Pass its keys as a list or, for records, a DataFrame."
        )
    if isinstance(basket, Iterable):
        return tuple(basket)
    if pd.isna(basket) is True:
        return ()
    raise TypeError(
        f"A basket is a list of items, not {basket!r}. For one item, pass [{basket!r}]."
    )


def _encode_batch(baskets: tuple[Any, ...], codes: dict[Hashable, int]) -> CsrArrays | None:
    """Return the baskets as `codes[item]`, or None if a basket is neither a list nor a tuple."""
    encode = _encode_in_kernel if IS_SUPPORTED_INTERPRETER else _encode_in_python
    try:
        return encode(baskets, codes)
    except TypeError as error:
        raise TypeError(
            f"An item must be hashable, as a string, number or tuple is ({error})."
        ) from None


def _encode_in_python(baskets: tuple[Any, ...], codes: dict[Hashable, int]) -> CsrArrays | None:
    if not set(map(type, baskets)) <= {list, tuple}:
        return None
    baskets = tuple(map(tuple, baskets))  # Hashing an item, or another thread, may modify a list.
    offsets = compute_offsets(np.fromiter(map(len, baskets), np.int64, len(baskets)))
    entries = map(codes.__getitem__, itertools.chain.from_iterable(baskets))
    return CsrArrays(offsets, np.fromiter(entries, np.int32, offsets[-1]))


def _encode_in_kernel(baskets: tuple[Any, ...], codes: dict[Hashable, int]) -> CsrArrays | None:
    offsets = np.zeros(len(baskets) + 1, np.int64)
    if not compute_basket_offsets(id(baskets), TYPE_ADDRESSES, offsets):
        return None
    rows = CsrArrays(offsets, np.empty(offsets[-1], np.int32))
    slot_count = 1 << min(_MAX_CACHE_BITS, (len(rows.items) >> 4).bit_length())
    caches = np.zeros((slot_count + 1, SLOT_WORDS), np.int64), np.zeros(8 * slot_count, np.int32)
    for start, stop in split_csr_rows(rows, entry_cost=16):
        encode_baskets(id(baskets), id(codes), TYPE_ADDRESSES, caches, (*rows,), start, stop)
    return rows

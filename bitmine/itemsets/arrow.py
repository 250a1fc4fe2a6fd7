"""Conversion of itemsets to Arrow lists, to text, and to keys that are independent of item ids."""

import datetime
import decimal
import enum
import fractions
import itertools
import numbers
import struct
import uuid
from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa

from bitmine.itemsets.element import encode_itemsets
from bitmine.itemsets.flat import FlatSets, recode_items, recode_sorted_sets
from bitmine.itemsets.labels import Vocabulary, build_label_index, get_vocabulary, sort_labels
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime.chunks import map_chunks


def convert_to_lists(sets: FlatSets, labels: pd.Index, missing: np.ndarray | None) -> pa.Array:
    """Return a list array. Strings are dictionary-encoded, so that Parquet preserves item order."""
    objects = get_vocabulary(labels).objects.tolist()
    try:
        dictionary = pa.array(objects) if objects else pa.array([], pa.string())
        is_lossless = list(map(_make_hashable, dictionary.to_pylist())) == objects
    except (pa.ArrowException, OverflowError):
        is_lossless = False
    if not is_lossless:
        raise pa.ArrowTypeError("Arrow has no one type for these item labels: use bitmine.save")
    if pa.types.is_string(dictionary.type):
        items = pa.DictionaryArray.from_arrays(sets.codes.astype(np.int32), dictionary)
    else:
        items = dictionary.take(sets.codes)
    list_type = pa.ListArray if len(items) < 2**31 else pa.LargeListArray
    return list_type.from_arrays(
        sets.offsets, items, mask=None if missing is None else pa.array(missing)
    )


def convert_from_lists(lists: pa.Array) -> tuple[FlatSets, pd.Index, np.ndarray | None]:
    """Return the sets, the labels and the missing-row mask of a list array."""
    items = lists.flatten()
    if pa.types.is_nested(items.type) or items.null_count:
        return encode_itemsets(map(_make_hashable, lists.to_pylist()))
    encoded = items.dictionary_encode()
    objects = encoded.dictionary.to_pylist()
    keeps_order = pa.types.is_dictionary(items.type)
    labels = build_label_index(dict.fromkeys(objects) if keeps_order else sort_labels(objects))
    offsets = compute_offsets(lists.value_lengths().fill_null(0).to_numpy())
    unordered = FlatSets(offsets, encoded.indices.to_numpy().astype(np.uint32))
    sets = recode_items(unordered, get_vocabulary(labels).find(objects), len(labels))
    return sets, labels, lists.is_null().to_numpy(zero_copy_only=False)


def _make_hashable(value: Any) -> Any:
    return tuple(map(_make_hashable, value)) if isinstance(value, list) else value


def join_labels(sets: FlatSets, label_texts: pa.Array, separator: str | bytes) -> pa.ChunkedArray:
    """Join the elements of `label_texts` at each set's item ids with `separator`."""
    import pyarrow.compute as pc

    def join_chunk(rows: slice) -> pa.Array:
        bounds = sets.get_bounds(rows)
        items = label_texts.take(sets.codes[bounds[0] : bounds[-1]])
        lists = pa.LargeListArray.from_arrays(bounds - bounds[0], items)
        return pc.binary_join(lists, pa.scalar(separator, label_texts.type))

    return pa.chunked_array(map_chunks(join_chunk, sets.set_count))


def compute_portable_keys(sets: FlatSets, labels: pd.Index) -> np.ndarray:
    """Return bytes that are equal iff the sets are, and that sort by length and then by labels."""
    import pyarrow.compute as pc

    vocabulary = get_vocabulary(labels)
    if vocabulary not in _label_keys:
        _label_keys[vocabulary] = pa.array(
            map(_encode_label, vocabulary.objects), pa.large_binary()
        )
    encoded = _label_keys[vocabulary]
    order = pc.sort_indices(encoded).to_numpy()
    items = join_labels(
        recode_sorted_sets(sets, np.argsort(order), len(labels)), encoded.take(order), b""
    )
    lengths = pa.array(sets.get_lengths().astype(">u4").view("V4"), pa.binary(4)).cast(encoded.type)
    return pc.binary_join_element_wise(lengths, items, pa.scalar(b"", encoded.type)).to_numpy()


_label_keys: WeakKeyDictionary[Vocabulary, pa.Array] = WeakKeyDictionary()
# A label of any other type is defined only by its `__eq__`, so its key is valid in one process.
_serial_numbers: dict[Hashable, int] = {}
_next_serial_number = itertools.count()


def _encode_label(label: Any) -> bytes:
    """Return prefix-free bytes that are equal iff the labels are."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = pd.Index([label])[0]
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, str):
        return b"s" + label.encode(errors="surrogatepass").replace(b"\0", b"\0\xff") + b"\0\0"
    if isinstance(label, tuple):
        return b"t" + b"".join(map(_encode_label, label)) + b"\0"
    if (number := _to_exact_float(label)) is not None:
        bits = struct.unpack(">Q", struct.pack(">d", number + 0.0))[0]
        return b"n" + struct.pack(">Q", bits ^ (2**64 - 1 if number < 0 else 2**63))
    if (fields := _get_identity_fields(label)) is not None:
        return b"o" + _encode_label(fields)
    return b"x" + struct.pack(">Q", _serial_numbers.setdefault(label, next(_next_serial_number)))


def _get_identity_fields(label: Any) -> tuple[Any, ...] | None:
    """Return a type name and the values that determine equality, or None for an unknown type."""
    match label:
        case None | pd.api.typing.NaTType() | pd.api.typing.NAType():
            return (repr(label),)
        case int() | decimal.Decimal() | fractions.Fraction() if label == label:
            return "ratio", *map(hex, label.as_integer_ratio())
        case bytes():
            return "bytes", label.hex()
        case uuid.UUID():
            return "uuid", label.hex
        case frozenset():
            return "frozenset", *sorted(_encode_label(item).hex() for item in label)
        case datetime.datetime():
            time = label if label.tzinfo is None else label.astimezone(datetime.UTC)
            return "datetime", time.isoformat()
        case datetime.date():
            return "date", label.toordinal()
        case datetime.timedelta():
            nanoseconds = getattr(label, "nanoseconds", 0)
            return "timedelta", label.days, label.seconds, label.microseconds, nanoseconds
        case datetime.time(tzinfo=None):
            return "time", label.isoformat()
        case pd.Period():
            return "period", label.freqstr, label.ordinal
        case pd.Interval():
            return "interval", label.left, label.right, label.closed
        case enum.Enum():
            return "enum", type(label).__module__, type(label).__qualname__, label.name
    return None


def _to_exact_float(label: Any) -> float | None:
    if not isinstance(label, numbers.Number):
        return None
    number: Any = label
    try:
        return float(number.real) if float(number.real) == number else None
    except (OverflowError, ValueError):
        return None

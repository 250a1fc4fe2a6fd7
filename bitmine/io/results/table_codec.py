"""Conversion between a frame and Arrow columns with metadata, by one codec per kind of column.

The codecs depend only on dtypes, so a new kind of result needs no code here. A new column dtype
needs a `ColumnCodec` subclass in `_CODECS`.
"""

import json
import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bitmine.io.results import cell_text
from bitmine.io.results.json_values import decode_value, encode_value
from bitmine.io.results.metadata import (
    FORMAT_VERSION,
    METADATA_HEADER_PATTERN,
    ColumnMetadata,
    FileMetadata,
)
from bitmine.itemsets import ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import FlatSets, get_code_dtype, recode_items
from bitmine.itemsets.frame import add_item_mask
from bitmine.itemsets.labels import build_label_index, get_vocabulary, mark_partial
from bitmine.itemsets.rows import ItemsetRows, drop_unused_labels
from bitmine.primitives.csr import compute_offsets
from bitmine.sequences.array import SequentialPatternArray

_BATCH_ROWS = 1 << 17


class StoredVocabulary:
    """The labels that a file stores for one or more columns, and the cell value of each."""

    def __init__(self, labels: pd.Index, texts: list[str], as_text: bool) -> None:
        self.labels, self._texts, self._as_text = labels, texts, as_text

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any], as_text: bool) -> Self:
        values = decode_value(metadata["labels"])
        texts = list(map(str, values))
        for index, text in metadata["spellings"].items():
            texts[int(index)] = text
        labels = _restore_dtype(build_label_index(values), metadata["dtype"])
        return cls(mark_partial(labels, metadata.get("partial", False)), texts, as_text)

    def to_metadata(self) -> dict[str, Any]:
        values = self.labels.tolist()
        # Only strings and integers are certain to print identically in later Python versions.
        texts = {
            str(index): text
            for index, (label, text) in enumerate(zip(values, self._texts, strict=True))
            if type(label) not in (str, int) or text != str(label)
        }
        return {
            "dtype": str(self.labels.dtype),
            "labels": encode_value(values),
            "spellings": texts,
            "partial": get_vocabulary(self.labels).is_partial,
        }

    @cached_property
    def cell_values(self) -> pa.Array:
        """The serialised labels; in Parquet the labels, if all are strings or all are int64."""
        values = self.labels.tolist()
        if not self._as_text:
            if all(isinstance(label, str) for label in values):
                return pa.array(values, pa.large_string())
            if all(type(label) is int and abs(label) < 2**63 for label in encode_value(values)):
                return pa.array(values, pa.int64())
        return pa.array(self._texts, pa.large_string())

    def find_ids(self, cells: pa.Array) -> pa.Array:
        ids = pc.index_in(cells, self.cell_values.cast(cells.type))
        if ids.null_count > cells.null_count:
            unknown = cells.filter(pc.and_(ids.is_null(), cells.is_valid()))
            raise ValueError(f"{unknown[0].as_py()!r:.80} is not one of its labels")
        return ids


class TableEncoder:
    """Encodes a frame. With an escape pattern from `cell_text`, all but numbers becomes text."""

    def __init__(self, frame: pd.DataFrame, escapes: re.Pattern[str] | None) -> None:
        self._frame, self._escapes, self.as_text = frame, escapes, escapes is not None
        self.vocabularies: list[StoredVocabulary] = []
        levels = _get_index_levels(frame.index)
        headers = self._make_headers([*frame.columns, *(level.name or "index" for level in levels)])
        self.headers = headers[frame.shape[1] :] + headers[: frame.shape[1]]
        columns = _prepare_itemset_columns([*levels, *(column for _, column in frame.items())])
        self.arrays, self.fields = [], []
        for header, column in zip(self.headers, columns, strict=True):
            kind = next(kind for kind, codec in _CODECS.items() if codec.accepts(column))
            array, field = _CODECS[kind].encode(column, self)
            name = encode_value(column.name)
            self.arrays.append(array)
            self.fields.append({"header": header, "name": name, "kind": kind, **field})

    def build_metadata(self) -> FileMetadata:
        level_count = len(self.fields) - self._frame.shape[1]
        return {
            "format": FORMAT_VERSION,
            "rows": len(self._frame),
            "attrs": encode_value(add_item_mask(self._frame)),
            "index": self.fields[:level_count],
            "columns": self.fields[level_count:],
            "vocabularies": [vocabulary.to_metadata() for vocabulary in self.vocabularies],
        }

    def iterate_batches(self) -> Iterator[pa.Table]:
        """Yield the rows in at least one batch."""
        for start in range(0, max(len(self._frame), 1), _BATCH_ROWS):
            cells = [
                _CODECS[field["kind"]].expand(array[start : start + _BATCH_ROWS], field, self)
                for array, field in zip(self.arrays, self.fields, strict=True)
            ]
            yield pa.table(cells, self.headers)

    def add_vocabulary(self, labels: pd.Index) -> int:
        """Store `labels`, which must all occur in the rows, and return the vocabulary's index."""
        for index, vocabulary in enumerate(self.vocabularies):
            if vocabulary.labels is labels:
                return index
        texts = cell_text.serialize_labels(labels.tolist(), self._escapes or cell_text.NO_ESCAPES)
        self.vocabularies.append(StoredVocabulary(labels, texts, self.as_text))
        return len(self.vocabularies) - 1

    def escape(self, texts: pa.Array) -> pa.Array:
        return texts if self._escapes is None else cell_text.escape_cells(texts, self._escapes)

    def _make_headers(self, names: Iterable[Hashable]) -> list[str]:
        headers: dict[str, None] = {}
        for header in self.escape(pa.array(map(str, names), pa.large_string())).to_pylist():
            while header in headers or METADATA_HEADER_PATTERN.fullmatch(header):
                header += "_"
            headers[header] = None
        return list(headers)


class TableDecoder:
    """Inverts `TableEncoder`. With `as_text`, any cell may be text."""

    def __init__(self, metadata: FileMetadata, as_text: bool) -> None:
        self._metadata, self.as_text = metadata, as_text
        self.vocabularies = [
            StoredVocabulary.from_metadata(entry, as_text) for entry in metadata["vocabularies"]
        ]

    def decode(self, table: pa.Table) -> pd.DataFrame:
        level_count = len(self._metadata["index"])
        fields = self._metadata["index"] + self._metadata["columns"]
        present_headers = set(table.column_names)
        for field in fields:
            if field["header"] not in present_headers:
                raise ValueError(f"it has no column {field['header']!r}")
        columns = [self._decode_column(table, field) for field in fields]
        names = [decode_value(field["name"]) for field in fields]
        added_headers = present_headers.difference(field["header"] for field in fields)
        for header in filter(added_headers.__contains__, table.column_names):
            if table[header].null_count < len(table):
                columns.append(table[header].to_pandas())
                names.append(header)
        frame = pd.DataFrame(dict(enumerate(columns[level_count:])), copy=False)
        frame.columns = pd.Index(names[level_count:])
        levels = [pd.Index(columns[index], name=names[index]) for index in range(level_count)]
        if levels:
            frame.index = pd.MultiIndex.from_arrays(levels) if level_count > 1 else levels[0]
        frame.attrs = decode_value(self._metadata["attrs"])
        frame.attrs = add_item_mask(frame)
        return frame

    def unescape(self, cells: pa.Array) -> pa.Array:
        return cell_text.unescape_cells(cells) if self.as_text else cells

    def _decode_column(self, table: pa.Table, field: ColumnMetadata) -> pd.Series:
        try:
            if field["kind"] not in _CODECS:
                raise ValueError(f"the kind {field['kind']!r} is unknown")
            cells = table[field["header"]].combine_chunks()
            return _CODECS[field["kind"]].decode(cells, field, self)
        except (ValueError, TypeError) as error:
            raise ValueError(f"in column {field['header']!r}, {error}") from error


class ColumnCodec:
    """The codec for any Python values, as JSON. Subclasses handle specific dtypes."""

    def accepts(self, column: pd.Series) -> bool:
        return True

    def encode(self, column: pd.Series, encoder: TableEncoder) -> tuple[Any, ColumnMetadata]:
        """Return a sliceable array of the column's rows, and the keys that `decode` needs."""
        cells = (json.dumps(encode_value(value), ensure_ascii=False) for value in column)
        return encoder.escape(pa.array(cells, pa.large_string())), {"dtype": str(column.dtype)}

    def expand(self, rows: Any, field: ColumnMetadata, encoder: TableEncoder) -> pa.Array:
        """Convert a slice of the result of `encode` to cells, if those would take much memory."""
        return rows

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        values = (decode_value(json.loads(cell)) for cell in decoder.unescape(cells).to_pylist())
        column = pd.Series(np.fromiter(values, object, len(cells)), dtype=object)
        return _restore_dtype(column, field["dtype"])


class _ItemsetCodec(ColumnCodec):
    def accepts(self, column: pd.Series) -> bool:
        return isinstance(column.array, ItemsetArray)

    def encode(self, column: pd.Series, encoder: TableEncoder) -> tuple[Any, ColumnMetadata]:
        return column.array, {"vocabulary": encoder.add_vocabulary(column.array.labels)}

    def expand(self, rows: Any, field: ColumnMetadata, encoder: TableEncoder) -> pa.Array:
        lists = build_item_lists(rows, encoder.vocabularies[field["vocabulary"]].cell_values)
        return cell_text.join_items(lists) if encoder.as_text else lists

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        vocabulary = decoder.vocabularies[field["vocabulary"]]
        lists = cell_text.split_items(cells, vocabulary.cell_values) if decoder.as_text else cells
        label_count = len(vocabulary.labels)
        codes = vocabulary.find_ids(lists.flatten()).to_numpy().astype(get_code_dtype(label_count))
        offsets = compute_offsets(lists.value_lengths().fill_null(0).to_numpy())
        sets = FlatSets(offsets, codes)
        is_ascending = np.concatenate([[True], codes[1:] > codes[:-1], [True]])
        is_ascending[offsets] = True
        if not is_ascending.all():  # The cell was edited.
            sets = recode_items(sets, np.arange(label_count), label_count)
        missing = lists.is_null().to_numpy(zero_copy_only=False)
        return pd.Series(ItemsetArray(sets, vocabulary.labels, missing))


class _PatternCodec(_ItemsetCodec):
    """Stores a sequential pattern as the list of its events."""

    def accepts(self, column: pd.Series) -> bool:
        return isinstance(column.array, SequentialPatternArray)

    def expand(self, rows: Any, field: ColumnMetadata, encoder: TableEncoder) -> pa.Array:
        lists = rows.build_event_lists(partial(super().expand, field=field, encoder=encoder))
        return cell_text.join_events(lists) if encoder.as_text else lists

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        lists = cell_text.split_events(cells) if decoder.as_text else cells
        events = super().decode(lists.flatten(), field, decoder).array
        return pd.Series(SequentialPatternArray.from_event_lists(lists, events))


class _CategoryCodec(ColumnCodec):
    def accepts(self, column: pd.Series) -> bool:
        return isinstance(column.dtype, pd.CategoricalDtype)

    def encode(self, column: pd.Series, encoder: TableEncoder) -> tuple[Any, ColumnMetadata]:
        values = column.array.remove_unused_categories()
        index = encoder.add_vocabulary(values.categories)
        ids = pa.array(values.codes, mask=values.codes < 0)
        cells = encoder.escape(encoder.vocabularies[index].cell_values.take(ids))
        return cells, {"vocabulary": index, "ordered": bool(values.ordered)}

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        vocabulary = decoder.vocabularies[field["vocabulary"]]
        codes = vocabulary.find_ids(decoder.unescape(cells)).fill_null(-1).to_numpy()
        dtype = pd.CategoricalDtype(vocabulary.labels, field["ordered"])
        return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))


class _NumberCodec(ColumnCodec):
    def accepts(self, column: pd.Series) -> bool:
        return column.dtype.kind in "biuf"

    def encode(self, column: pd.Series, encoder: TableEncoder) -> tuple[Any, ColumnMetadata]:
        numbers = _convert_to_arrow(column)
        return numbers, {"dtype": str(column.dtype), "arrow": str(numbers.type)}

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        numbers = _parse_numbers(cells, pa.type_for_alias(field["arrow"]))
        return _restore_dtype(numbers.to_pandas(integer_object_nulls=True), field["dtype"])


class _TimeCodec(ColumnCodec):
    def accepts(self, column: pd.Series) -> bool:
        return column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype)

    def encode(self, column: pd.Series, encoder: TableEncoder) -> tuple[Any, ColumnMetadata]:
        times = _convert_to_arrow(column)
        field = {"unit": times.type.unit, "zone": times.type.tz}
        return times.cast(pa.large_string()) if encoder.as_text else times, field

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        return cells.cast(pa.timestamp(field["unit"], field["zone"])).to_pandas()


class _TextCodec(ColumnCodec):
    def accepts(self, column: pd.Series) -> bool:
        return pd.api.types.infer_dtype(column) == "string"

    def encode(self, column: pd.Series, encoder: TableEncoder) -> tuple[Any, ColumnMetadata]:
        texts = _convert_to_arrow(column).cast(pa.large_string())
        return encoder.escape(texts), {"dtype": str(column.dtype)}

    def decode(self, cells: pa.Array, field: ColumnMetadata, decoder: TableDecoder) -> pd.Series:
        return _restore_dtype(decoder.unescape(cells).to_pandas(), field["dtype"])


# By the `kind` in the metadata. The first codec that accepts a column encodes it.
_CODECS: dict[str, ColumnCodec] = {
    "itemsets": _ItemsetCodec(),
    "sequential_pattern": _PatternCodec(),
    "category": _CategoryCodec(),
    "number": _NumberCodec(),
    "time": _TimeCodec(),
    "text": _TextCodec(),
    "json": ColumnCodec(),
}


def build_item_lists(itemsets: ItemsetArray, values: pa.Array) -> pa.Array:
    """Return each itemset as the list of the elements of `values` at its item ids."""
    (offsets, codes), missing = itemsets.flat, itemsets.isna()
    mask = pa.array(missing) if missing.any() else None
    return pa.LargeListArray.from_arrays(offsets, values.take(codes), mask=mask)


def _get_index_levels(index: pd.Index) -> list[pd.Series]:
    """Return the levels to store: none for the default index."""
    is_default = index.names == [None] and index.dtype == np.int64
    if is_default and index.equals(pd.RangeIndex(len(index))):
        return []
    return [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]


def _prepare_itemset_columns(columns: list[pd.Series]) -> list[pd.Series]:
    """Convert columns of frozensets, and drop the labels that no row shows.

    Columns that share their labels, such as the two sides of rules, continue to do so.
    """
    groups: dict[int, dict[int, ItemsetRows]] = {}
    for index, column in enumerate(columns):
        is_object = column.dtype == object and len(column) > 0
        has_frozensets = is_object and all(isinstance(value, frozenset) for value in column)
        if has_frozensets or isinstance(column.array, ItemsetRows):
            array = as_itemset_array(column) if has_frozensets else column.array
            groups.setdefault(id(array.labels), {})[index] = array
    for group in groups.values():
        for index, array in zip(group, drop_unused_labels(list(group.values())), strict=True):
            columns[index] = pd.Series(array, name=columns[index].name)
    return columns


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    dense = column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column
    array = pa.array(dense, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _restore_dtype(values: Any, dtype: str) -> Any:
    return values if dtype == "category" else values.astype(pd.api.types.pandas_dtype(dtype))


def _parse_numbers(cells: pa.Array, number_type: pa.DataType) -> pa.Array:
    """Cast cells, which a spreadsheet may have rewritten: 3 as 3.0, or 0.5 as 0,5."""
    try:
        return cells.cast(number_type)
    except pa.ArrowInvalid:
        if not pa.types.is_large_string(cells.type):
            raise
    cells = pc.utf8_trim_whitespace(cells)
    if pa.types.is_integer(number_type):  # Not 3.000, which may be three thousand.
        return pc.replace_substring_regex(cells, r"[.,]00?$", "").cast(number_type)
    may_be_grouped = pc.match_substring_regex(cells, r"^-?[1-9]\d{0,2},\d{3}(\.|$)")
    if may_be_grouped.true_count < pc.match_substring(cells, ",").true_count:
        cells = pc.replace_substring(cells, ",", ".")
    return cells.cast(number_type)

"""The parsed form of text and worksheets: rows of dictionary-encoded text cells."""

import datetime
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bitmine.itemsets.labels import normalize_label
from bitmine.primitives.csr import CsrArrays, compute_offsets, select_csr_rows
from bitmine.primitives.ranges import split_range
from bitmine.transactions.frames import factorize_column, recode_values

# Inference sees at least this many cells and rows from the top, and this many rows from the end.
_HEAD_CELLS, _HEAD_ROWS, _TAIL_ROWS = 4000, 30, 12
_BATCH_ROWS = 20_000


class GridRecord(NamedTuple):
    """A non-empty row, without its trailing blank cells."""

    row: int
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Grid:
    """Rows of any length. A cell is an index into `words`, or -1 if it is blank."""

    rows: CsrArrays
    words: pa.Array  # Distinct and normalised strings.
    line_numbers: np.ndarray  # Of each row's first line, from 1.
    unit: str = "line"  # What messages call a line.
    is_whitespace_delimited: bool = False
    item_names: dict[str, str] = field(default_factory=dict)  # From SPMF's @ITEM lines.

    @classmethod
    def from_parts(
        cls, lengths: np.ndarray, parts: Sequence[pa.DictionaryArray], are_columns: bool = False
    ) -> Self:
        """Merge the dictionaries of consecutive ranges of cells, in row or column order."""
        dictionaries = pa.chunked_array([part.dictionary for part in parts], pa.string())
        merged = dictionaries.cast(pa.large_string()).combine_chunks().dictionary_encode()
        new_codes, words = _normalize_words(merged.dictionary)
        new_codes = new_codes[merged.indices.to_numpy()]
        offsets = compute_offsets(lengths)
        codes = unfilled = np.empty(offsets[-1], np.int32)
        for part in parts:
            new_codes.take(part.indices.to_numpy(), out=unfilled[: len(part)], mode="clip")
            new_codes, unfilled = new_codes[len(part.dictionary) :], unfilled[len(part) :]
        if are_columns and len(codes):
            codes = transpose_matrix(codes.reshape(-1, len(lengths))).ravel()
        return cls(CsrArrays(offsets, codes), words, np.arange(1, len(lengths) + 1))

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[str]]) -> Self:
        # The garbage collector stops tracking tuples of strings, but would rescan lists.
        batches = itertools.batched(map(tuple, rows), _BATCH_ROWS)
        lists = [pa.array(batch, pa.list_(pa.string())) for batch in batches]
        lengths = np.concatenate([np.empty(0, int), *(part.value_lengths() for part in lists)])
        return cls.from_parts(lengths, [part.flatten().dictionary_encode() for part in lists])

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Format a typed frame as text. The header is row 0, and the data is numbered from 1."""
        columns = []
        for name, column in frame.items():
            codes, values = factorize_column(column, name)
            words = pa.array(map(format_cell, [name, "", *values.tolist()]), pa.string())
            columns.append(pa.DictionaryArray.from_arrays(np.append(np.int32(0), codes + 2), words))
        grid = cls.from_parts(np.full(len(frame) + 1, frame.shape[1]), columns, are_columns=True)
        return replace(grid, line_numbers=grid.line_numbers - 1, unit="row")

    @cached_property
    def filled_offsets(self) -> np.ndarray:
        """The row offsets that result from removing the blank cells."""
        offsets, codes = self.rows
        if 2 * np.count_nonzero(is_blank := codes < 0) > len(codes):
            return np.flatnonzero(~is_blank).searchsorted(offsets)
        return offsets - np.flatnonzero(is_blank).searchsorted(offsets)

    @cached_property
    def is_filled(self) -> np.ndarray:
        """Whether each row has a cell that is not blank."""
        return np.diff(self.filled_offsets) > 0

    @cached_property
    def head(self) -> list[GridRecord]:
        rows = np.flatnonzero(self.is_filled)[:_HEAD_CELLS]
        cell_counts = self.filled_offsets[rows + 1]
        return self.get_records(rows[: max(_HEAD_ROWS, cell_counts.searchsorted(_HEAD_CELLS))])

    @cached_property
    def tail(self) -> list[GridRecord]:
        return self.get_records(np.flatnonzero(self.is_filled)[-_TAIL_ROWS:])

    def get_records(self, rows: np.ndarray) -> list[GridRecord]:
        offsets, codes = self.rows
        row_codes = [codes[offsets[row] : offsets[row + 1]].tolist() for row in rows.tolist()]
        words = {code: self.words[code].as_py() for code in set().union(*row_codes) - {-1}}
        records = []
        for row, cell_codes in zip(rows.tolist(), row_codes, strict=True):
            while cell_codes and cell_codes[-1] < 0:
                cell_codes.pop()
            cells = [words.get(code, "") for code in cell_codes]
            records.append(GridRecord(row, int(self.line_numbers[row]), cells))
        return records

    def is_shared(self, words: list[str], record: GridRecord, scans_all: bool = True) -> bool:
        """Return whether one of `words` occurs in the head, or in any row, outside of `record`."""
        others = (other.cells for other in self.head if other.row != record.row)
        if (is_shared := not set(words).isdisjoint(itertools.chain(*others))) or not scans_all:
            return is_shared
        is_target = np.append(pc.is_in(self.words, pa.array(words, self.words.type)), False)
        match_count = int(np.count_nonzero(is_target[self.rows.items]))
        return match_count > sum(map(record.cells.count, {*words}))

    def select_rows(self, is_selected: np.ndarray) -> Self:
        if is_selected.all():
            return self
        offsets, codes = self.rows
        start = int(is_selected.argmax())
        if is_selected[start:].all():  # Removing a header needs no copy of the cells.
            rows = CsrArrays(offsets[start:] - offsets[start], codes[offsets[start] :])
        else:
            rows = select_csr_rows(self.rows, is_selected)
        return replace(self, rows=rows, line_numbers=self.line_numbers[is_selected])

    def skip_lines(self, top_count: int, bottom_count: int | None = None) -> Self:
        """Remove the lines up to `top_count`, and the last `bottom_count` non-empty rows."""
        is_selected = self.line_numbers > top_count
        if bottom_count and self.is_filled.any():
            is_selected[np.flatnonzero(self.is_filled)[-bottom_count:][0] :] = False
        return self.select_rows(is_selected)

    def remove_blank_cells(self) -> Self:
        offsets, codes = self.filled_offsets, self.rows.items
        if offsets[-1] == len(codes):
            return self
        return replace(self, rows=CsrArrays(offsets, codes[codes >= 0]))

    def clear_words(self, na_values: Sequence[str]) -> Self:
        """Make the cells blank that equal one of `na_values`. -1.0 equals -1."""
        if not na_values:
            return self
        texts = pc.replace_substring_regex(self.words, r"^(-?\d+)\.0+$", r"\1")
        is_missing = [pc.is_in(t, pa.array(na_values, t.type)) for t in (self.words, texts)]
        new_codes = np.where(pc.or_(*is_missing), -1, np.arange(len(self.words)))
        codes = recode_values(self.rows.items, new_codes)
        return replace(self, rows=CsrArrays(self.rows.offsets, codes))

    def to_matrix(self, width: int) -> np.ndarray:
        """Return the first `width` cells of each row, padded with -1. It may be a view."""
        offsets, codes = self.rows
        lengths = np.diff(offsets)
        if len(lengths) and width <= lengths[0] and (lengths == lengths[0]).all():
            return codes.reshape(len(lengths), -1)[:, :width]
        matrix = np.full((len(lengths), width), -1, np.int32)
        for position in range(width):
            has_cell = lengths > position
            matrix[has_cell, position] = codes[offsets[:-1][has_cell] + position]
        return matrix

    def describe_row(self, row: int) -> str:
        return f"{self.unit} {self.line_numbers[row]}"

    def describe_cell(self, column_name: object, word: str, row: int) -> str:
        return f"column {column_name!r} has {word!r:.80} at {self.describe_row(row)}"


def transpose_matrix(matrix: np.ndarray) -> np.ndarray:
    """Return a C-contiguous transpose, copied in blocks that fit the cache."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    source, target = (matrix.T, result) if len(matrix) < len(result) else (matrix, result.T)
    for start, stop in split_range(len(source), 64 * source.shape[1], 16):
        target[start:stop] = source[start:stop]
    return result


def compact_codes(codes: np.ndarray, words: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Remove the words that `codes` do not refer to."""
    is_used = np.zeros(len(words) + 1, bool)
    is_used[codes] = True
    is_used[-1] = False
    if is_used[:-1].all():
        return codes, words
    dtype = np.min_scalar_type(-1 - int(is_used.sum()))
    new_codes = np.where(is_used, is_used.cumsum() - 1, -1).astype(dtype)
    return new_codes[codes], words.filter(is_used[:-1])


def _normalize_words(words: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Apply `normalize_label`. Return the new code of each word, and the distinct results."""
    texts = pc.ascii_trim(words, "\0\t\n\v\f\r\x1a ")  # 0x1A is the end-of-file mark of DOS.
    is_unicode = pc.invert(pc.string_is_ascii(texts))
    if is_unicode.true_count:
        normalized = map(normalize_label, texts.filter(is_unicode).to_pylist())
        texts = pc.replace_with_mask(texts, is_unicode, pa.array(normalized, texts.type))
    encoded = pc.if_else(pc.equal(texts, ""), None, texts).dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary


def format_cell(value: Any) -> str:
    """Return a typed value as the text that a CSV file would contain."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)

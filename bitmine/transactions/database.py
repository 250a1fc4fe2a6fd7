"""The integer-coded transaction database that the algorithms read, in its two representations."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from bitmine.jit import VECTOR_WORDS
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import CsrArrays, select_csr_rows, split_csr_rows
from bitmine.primitives.ranges import split_range
from bitmine.runtime import allocate_aligned
from bitmine.transactions.kernels.conversion import (
    ENTRY_PADDING,
    convert_bitsets_to_csr,
    convert_csr_to_bitsets,
    normalize_rows,
    project_rows,
)
from bitmine.transactions.kernels.counting import compute_bitset_supports

MAX_ROWS = 2**31 - 1
MAX_ITEMS = 2**31 - 1
MAX_TOTAL_WEIGHT = 2**53  # Up to this value a float64 represents every count exactly.
NO_WEIGHTS = np.empty(0, np.int64)

_BITS_PER_ENTRY = 32
_MIN_WORDS_TO_CONVERT = 2048
_DISCARD_COLUMN_COUNT = 32


class TransactionDatabase(ABC):
    """An immutable set of weighted rows of item ids, which threads may share.

    It has no rows of weight 0. Its arrays are C-contiguous and writable, so that kernels have one
    signature. Callers own what its methods return, but must not modify its attributes.
    """

    row_count: int
    item_count: int
    weights: np.ndarray | None  # int64, each at least 1; None if all are 1
    total_weight: int
    support_counts: np.ndarray  # int64: the total weight of the rows that contain each item
    occurrence_counts: np.ndarray  # int64: the number of those rows

    def __init__(self, row_count: int, occurrence_counts: np.ndarray) -> None:
        self.row_count = self.total_weight = row_count
        self.item_count = len(occurrence_counts)
        self.support_counts = self.occurrence_counts = occurrence_counts
        self.weights = None

    @abstractmethod
    def to_bitsets(self, items: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the tidsets of the distinct `items`, with one bit per row whatever its weight.

        The result, which is `out` if that is given, is an aligned uint64 array of shape
        `(len(items), get_bitset_word_count(row_count))`.
        """

    @abstractmethod
    def to_csr(self, items: np.ndarray) -> CsrArrays:
        """Return every row, projected on the distinct `items` and recoded by index in `items`."""

    def get_all_rows(self) -> CsrArrays:
        """Return every row with all its items. The arrays may be the database's own."""
        return self.to_csr(np.arange(self.item_count))

    def with_weights(self, weights: np.ndarray) -> Self:
        """Return these rows with `weights` instead of their own, without the rows of weight 0."""
        is_selected = weights > 0
        database = copy.copy(self) if is_selected.all() else self._select_rows(is_selected)
        TransactionDatabase.__init__(database, database.row_count, database.occurrence_counts)
        weights = weights[is_selected]
        if (weights > 1).any():
            database.weights, database.total_weight = weights, int(weights.sum())
            database.support_counts = database._compute_item_supports(weights)
        return database

    def select_rows(self, is_selected: np.ndarray) -> Self:
        """Return the rows for which the Boolean array `is_selected` is true, with their weights."""
        if is_selected.all():
            return self
        return self.with_weights(is_selected * (1 if self.weights is None else self.weights))

    def select_containing(self, items: tuple[int, ...]) -> Self:
        """Return the rows that contain all of `items`."""
        tidset = np.bitwise_and.reduce(self.to_bitsets(np.array(items)))
        return self.select_rows(unpack_bitsets(tidset, self.row_count))

    @abstractmethod
    def _select_rows(self, is_selected: np.ndarray) -> Self:
        """Return the selected rows without weights."""

    @abstractmethod
    def _compute_item_supports(self, weights: np.ndarray) -> np.ndarray:
        """Return for each item the sum of `weights` over the rows that contain it."""


class VerticalBitmap(TransactionDatabase):
    """The representation of dense data: `bits[item]` is the item's tidset."""

    def __init__(
        self, bits: np.ndarray, row_count: int, occurrence_counts: np.ndarray | None = None
    ) -> None:
        self.bits = bits
        if occurrence_counts is None:
            occurrence_counts = self._compute_item_supports(NO_WEIGHTS)
        super().__init__(row_count, occurrence_counts)

    def to_bitsets(self, items: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if out is None:
            out = allocate_aligned((len(items), self.bits.shape[1]), np.uint64)
        # In its default mode `take` would write to a temporary buffer first.
        return self.bits.take(items, axis=0, out=out, mode="clip")

    def to_csr(self, items: np.ndarray) -> CsrArrays:
        items = np.array(items, np.int64)
        entry_count = int(self.occurrence_counts[items].sum())
        offsets = np.zeros(self.row_count + 1, np.int64)
        entries = np.empty(entry_count + ENTRY_PADDING, np.int32)
        scratch = np.empty(-(-len(items) // 64) * 64, np.uint64)
        for start, stop in split_range(self.row_count, len(items) // 4, 64):
            convert_bitsets_to_csr(self.bits, items, (offsets, entries), scratch, start, stop)
        return CsrArrays(offsets, entries[:entry_count])

    def _select_rows(self, is_selected: np.ndarray) -> Self:
        rows = np.flatnonzero(is_selected)
        bits = allocate_tidsets(self.item_count, len(rows))
        for start, stop in split_range(self.item_count, self.row_count):
            flags = unpack_bitsets(self.bits[start:stop], self.row_count)
            packed = np.packbits(flags.take(rows, axis=1), axis=1, bitorder="little")
            bits.view(np.uint8)[start:stop, : packed.shape[1]] = packed
        return type(self)(bits, len(rows))

    def _compute_item_supports(self, weights: np.ndarray) -> np.ndarray:
        counts = np.empty(len(self.bits), np.int64)
        for start, stop in split_range(len(counts), max(self.bits.shape[1], len(weights) // 4)):
            compute_bitset_supports(self.bits[start:stop], weights, counts[start:stop])
        return counts


class HorizontalDatabase(TransactionDatabase):
    """The representation of sparse data: CSR rows of distinct item ids, in no particular order."""

    def __init__(self, rows: CsrArrays, occurrence_counts: np.ndarray) -> None:
        super().__init__(len(rows.offsets) - 1, occurrence_counts)
        self.rows = rows

    @classmethod
    def from_raw_lists(
        cls, rows: CsrArrays, item_count: int, new_ids: np.ndarray | None = None
    ) -> Self:
        """Build a database from rows that may contain duplicates, and -1 for no item.

        Each entry is replaced by `new_ids[entry]`. This overwrites and keeps `rows.items`.
        """
        check_size(len(rows.offsets) - 1, item_count)
        shifted_ids = np.arange(-1, item_count if new_ids is None else len(new_ids), dtype=np.int32)
        if new_ids is not None:
            shifted_ids[1:] = new_ids
        offsets = np.zeros(len(rows.offsets), np.int64)
        counters = np.zeros((item_count + 1, 2), np.int32)
        for start, stop in split_csr_rows(rows):
            normalize_rows((*rows,), shifted_ids, offsets, counters, start, stop)
        return cls(CsrArrays(offsets, rows.items[: offsets[-1]]), counters[1:, 0].astype(np.int64))

    def to_bitsets(self, items: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        shape = len(items), get_bitset_word_count(self.row_count)
        if out is None:
            out = allocate_aligned(shape, np.uint64)
        elif out.shape != shape:
            raise ValueError(f"out must have the shape {shape}, not {out.shape}")
        out[:, self.row_count // 64 :] = 0
        # Other items go to several discarded columns, so that a store does not wait for the last.
        new_ids = len(items) + np.arange(self.item_count, dtype=np.int32) % _DISCARD_COLUMN_COUNT
        new_ids[items] = np.arange(len(items))
        scratch = np.zeros((len(items) + _DISCARD_COLUMN_COUNT, VECTOR_WORDS), np.uint64)
        for start, stop in split_csr_rows(self.rows):
            convert_csr_to_bitsets((*self.rows,), new_ids, out, scratch, start, stop)
        return out

    def to_csr(self, items: np.ndarray) -> CsrArrays:
        entry_count = int(self.occurrence_counts[items].sum())
        offsets = np.zeros(self.row_count + 1, np.int64)
        entries = np.empty(entry_count + 1, np.int32)
        new_ids = np.full(self.item_count, -1, np.int32)
        new_ids[items] = np.arange(len(items))
        for start, stop in split_csr_rows(self.rows):
            project_rows((*self.rows,), new_ids, (offsets, entries), start, stop)
        return CsrArrays(offsets, entries[:entry_count])

    def get_all_rows(self) -> CsrArrays:
        return self.rows

    def _select_rows(self, is_selected: np.ndarray) -> Self:
        return self.from_raw_lists(select_csr_rows(self.rows, is_selected), self.item_count)

    def _compute_item_supports(self, weights: np.ndarray) -> np.ndarray:
        counts = np.zeros(self.item_count, np.int64)
        for start, stop in split_csr_rows(self.rows):
            offsets = self.rows.offsets[start : stop + 1]
            entries = self.rows.items[offsets[0] : offsets[-1]]
            np.add.at(counts, entries, np.repeat(weights[start:stop], np.diff(offsets)))
        return counts


def check_size(row_count: int, item_count: int = 0) -> None:
    """Raise `ValueError` if a count exceeds its limit. Call this before allocating."""
    for size, limit, noun in ((row_count, MAX_ROWS, "rows"), (item_count, MAX_ITEMS, "items")):
        if size > limit:
            raise ValueError(f"The data has {size:,} {noun}, and the limit is {limit:,}.")


def allocate_tidsets(item_count: int, row_count: int) -> np.ndarray:
    """Return one bitset per item, of which only the padding is initialised."""
    check_size(row_count, item_count)
    bits = allocate_aligned((item_count, get_bitset_word_count(row_count)), np.uint64)
    bits[:, row_count // 64 :] = 0
    return bits


def unpack_bitsets(bitsets: np.ndarray, bit_count: int) -> np.ndarray:
    """Return the first `bit_count` bits along the last axis as Booleans."""
    return np.unpackbits(bitsets.view(np.uint8), -1, bit_count, "little").view(bool)


def is_dense(row_count: int, item_count: int, entry_count: int) -> bool:
    """Return whether a `VerticalBitmap` takes no more memory than a `HorizontalDatabase`."""
    return item_count * get_bitset_word_count(row_count) * 64 <= _BITS_PER_ENTRY * entry_count


def choose_representation(database: TransactionDatabase) -> TransactionDatabase:
    """Return an unweighted database in the smaller representation. A small one is not converted."""
    row_count, counts = database.row_count, database.occurrence_counts
    if database.item_count * get_bitset_word_count(row_count) <= _MIN_WORDS_TO_CONVERT:
        return database
    is_vertical = is_dense(row_count, database.item_count, int(counts.sum()))
    if is_vertical == isinstance(database, VerticalBitmap):
        return database
    if is_vertical:
        return VerticalBitmap(database.to_bitsets(np.arange(len(counts))), row_count, counts)
    return HorizontalDatabase(database.get_all_rows(), counts)

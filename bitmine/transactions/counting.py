"""Support counts, covers and closures of given itemsets."""

from typing import Literal

import numpy as np
import pandas as pd

from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import FlatSets
from bitmine.itemsets.labels import get_item_ids, normalize_name
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import CsrArrays, get_entry_rows, group_by_key
from bitmine.primitives.ranges import split_range
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_choice
from bitmine.transactions.database import NO_WEIGHTS, TransactionDatabase, VerticalBitmap
from bitmine.transactions.discretization import check_same_bins
from bitmine.transactions.kernels.counting import HybridTidsets, count_itemset_supports

# In a sparse database, an item gets a bitset if it occurs in at least one of this many rows.
_ROWS_PER_OCCURRENCE = 128
# Down to this frequency a bitset is faster than a list, so it is used within `_BITSET_BYTES`.
_MAX_ROWS_PER_OCCURRENCE = 1024
_BITSET_BYTES = 64 << 20

type UnknownPolicy = Literal["error", "absent"]


def encode_itemsets(
    column: ItemsetArray, items: pd.Index, unknown: UnknownPolicy
) -> tuple[FlatSets, np.ndarray]:
    """Return the itemsets as indices into `items`, and which of them have an unknown item."""
    validate_choice("unknown", unknown, ("error", "absent"))
    if column.isna().any():
        raise ValueError("An itemset is missing. Drop those rows first, as dropna does.")
    sets, has_unknown = column.positions_in(items)
    if has_unknown.any():
        is_used = np.zeros(len(column.labels), bool)
        is_used[column.flat.codes] = True
        labels = column.labels[is_used].tolist()
        if list(map(normalize_name, labels)) != labels:
            return encode_itemsets(
                pd.Series(column).sets.rename(normalize_name).array, items, unknown
            )
        check_same_bins(labels, items, column.labels)
        get_item_ids(labels, items, ignore_unknown=unknown == "absent")
    return sets, has_unknown


def _choose_bitset_items(database: TransactionDatabase) -> np.ndarray:
    row_count, counts = max(database.row_count, 512), database.occurrence_counts
    has_bitset = counts * _ROWS_PER_OCCURRENCE >= row_count
    candidates = np.flatnonzero(counts * _MAX_ROWS_PER_OCCURRENCE >= max(row_count, 4096))
    max_bitset_count = _BITSET_BYTES // (8 * get_bitset_word_count(row_count))
    has_bitset[candidates[np.argsort(-counts[candidates])[:max_bitset_count]]] = True
    return has_bitset


def _build_tid_lists(database: TransactionDatabase, items: np.ndarray) -> CsrArrays:
    """Return a tid list for each item of `database`, which is empty unless it is in `items`."""
    if not database.occurrence_counts[items].any():
        return CsrArrays(np.zeros(database.item_count + 1, np.int64), np.empty(0, np.int32))
    rows = database.to_csr(items)
    return group_by_key(
        items.astype(np.int32)[rows.items], get_entry_rows(rows), database.item_count
    )


class SupportCounter:
    """A vertical index of a database: bitsets for frequent items, and tid lists for rare ones.

    Without a `context`, its methods run on the calling thread.
    """

    def __init__(self, database: TransactionDatabase) -> None:
        self._support_counts = database.support_counts
        self._word_count = get_bitset_word_count(database.row_count)
        if isinstance(database, VerticalBitmap):
            has_bitset, bits = np.ones(database.item_count, bool), database.bits
        else:
            has_bitset = _choose_bitset_items(database)
            bits = database.to_bitsets(np.flatnonzero(has_bitset))
        tid_lists = _build_tid_lists(database, np.flatnonzero(~has_bitset))
        all_rows = np.zeros(self._word_count, np.uint64)
        all_rows[: database.row_count // 64] = 2**64 - 1
        all_rows[database.row_count // 64 :][:1] = (1 << database.row_count % 64) - 1
        bitset_indices = np.where(has_bitset, has_bitset.cumsum() - 1, -1)
        weights = NO_WEIGHTS if database.weights is None else database.weights
        self._tidsets = HybridTidsets(bitset_indices, bits, *tid_lists, all_rows, weights)

    def count(
        self,
        sets: FlatSets,
        context: ExecutionContext | None = None,
        progress_fraction: float = 0.0,
    ) -> np.ndarray:
        """Return the support count of each itemset, as int64."""
        return self._count_in_chunks(sets, None, context, progress_fraction)

    def covers(self, sets: FlatSets, context: ExecutionContext | None = None) -> np.ndarray:
        """Return the tidset of each itemset as a bitset."""
        allocate_zeros = np.zeros if context is None else context.allocate_zeros
        covers = allocate_zeros((sets.set_count, self._word_count), np.uint64)
        self._count_in_chunks(sets, covers, context, 0.0)
        return covers

    def compute_closure(self, itemset: FlatSets) -> np.ndarray:
        """Return the ids of the items that occur in every row that contains the one `itemset`."""
        count = self.count(itemset)[0]
        is_in_closure = self._support_counts >= count
        candidates = np.setdiff1d(np.flatnonzero(is_in_closure), itemset.codes)
        length = len(itemset.codes) + 1
        for start, stop in split_range(len(candidates) if count else 0, length):
            items = candidates[start:stop]
            extensions = np.column_stack([items, np.tile(itemset.codes, (len(items), 1))])
            sets = FlatSets(np.arange(len(items) + 1) * length, extensions.ravel())
            is_in_closure[items] = self.count(sets) == count
        return np.flatnonzero(is_in_closure)

    def _count_in_chunks(
        self,
        sets: FlatSets,
        covers: np.ndarray | None,
        context: ExecutionContext | None,
        progress_fraction: float,
    ) -> np.ndarray:
        counts = np.zeros(sets.set_count, np.int64)

        def count_chunk(chunk: slice) -> None:
            offsets = sets.offsets[chunk.start : chunk.stop + 1]
            codes = sets.codes[offsets[0] : offsets[-1]].astype(np.int32)
            out = np.empty((1, self._word_count), np.uint64) if covers is None else covers[chunk]
            count_itemset_supports(self._tidsets, offsets - offsets[0], codes, counts[chunk], out)

        cost = 64 + self._word_count * (8 if len(self._tidsets.weights) else 1)
        chunks = [slice(*bounds) for bounds in split_range(sets.set_count, cost)]
        if context is None:
            for chunk in chunks:
                count_chunk(chunk)
        else:
            context.map_tasks(count_chunk, chunks, progress_fraction)
        return counts

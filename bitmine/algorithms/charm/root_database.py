"""The data of the root class: a bit matrix for dense input, or a transaction index for sparse."""

import threading
from itertools import pairwise

import numpy as np

from bitmine.algorithms.charm.kernels.database import (
    TILE_WORDS,
    DatabaseHeader,
    compute_layout,
    get_bitmap_words,
    get_database_words,
    transpose_words,
)
from bitmine.algorithms.charm.kernels.indexing import (
    LIST_PADDING,
    MAX_RECORD_WORDS,
    InputTransactions,
    RecodedTransactions,
    TransactionIndex,
    append_distinct_transactions,
    count_occurrences,
    get_first_dense_rank,
    get_max_record_words,
    recode_transactions,
    write_occurrences,
)
from bitmine.algorithms.charm.kernels.occurrences import PREFETCH_DISTANCE
from bitmine.errors import ResultTooLarge
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.ranges import split_range
from bitmine.runtime.chunks import allocate_array, convert_counts_to_cursors
from bitmine.runtime.context import POLL_INTERVAL_SECONDS, ExecutionContext
from bitmine.transactions.database import HorizontalDatabase, TransactionDatabase

EMPTY_ARRAY = np.empty(0, np.int64)
_TILES_PER_TASK = 1 << 13
_MAX_SLOT_BITS = 18


def build_root_database(
    database: TransactionDatabase,
    items: np.ndarray,
    codes: np.ndarray,
    stores_tid_sums: bool,
    context: ExecutionContext,
) -> np.ndarray:
    """Return the words of a `ProjectedDatabase` whose columns are `items`."""
    weights, item_count = database.weights, len(items)
    plane_words = [] if weights is None else _count_plane_words(weights, context)
    row_count = database.row_count if weights is None else 64 * sum(plane_words)
    word_count = 1 if row_count <= 64 else get_bitset_word_count(row_count)
    header = DatabaseHeader(word_count, item_count, item_count, 0, weights is not None)
    layout, bitmap_words = compute_layout(header), get_bitmap_words(item_count)
    words = context.allocate(get_database_words(header, stores_tid_sums), np.int64)
    words[: len(header)] = header
    words[layout.weight_exponents : layout.tidsets] = 0
    words[layout.codes :][:item_count] = codes
    tidsets = words[layout.tidsets :][: item_count * word_count].reshape(item_count, word_count)
    bitmaps = words[layout.row_bitmaps :][: 64 * word_count * bitmap_words].reshape(
        -1, bitmap_words
    )
    tid_sums = words[layout.tid_sums :]
    if weights is None:
        if word_count == 1:
            tidsets[:] = _get_tidsets(database, items, context)[:, :1]
        else:
            database.to_bitsets(items, tidsets.view(np.uint64))
        transpose_bits(tidsets, bitmaps, context)
        tid_sums.fill(1)
        tid_sums.cumsum(out=tid_sums)
    else:
        exponents = np.arange(len(plane_words)).repeat(plane_words)
        words[layout.weight_exponents :][: len(exponents)] = exponents
        _write_weight_planes(
            _get_tidsets(database, items, context), weights, bitmaps, tid_sums, context
        )
        transpose_bits(bitmaps, tidsets, context)
    return words


def _get_tidsets(
    database: TransactionDatabase, items: np.ndarray, context: ExecutionContext
) -> np.ndarray:
    tidsets = context.allocate((len(items), get_bitset_word_count(database.row_count)), np.uint64)
    return database.to_bitsets(items, tidsets).view(np.int64)


def _count_plane_words(weights: np.ndarray, context: ExecutionContext) -> list[int]:
    """Return, for each power of two, the words needed by the rows that have it in their weight."""

    def count_words(exponent: int) -> int:
        batches = (weights[start:stop] for start, stop in split_range(len(weights), 64))
        return -(-sum(int(np.count_nonzero(batch & 1 << exponent)) for batch in batches) // 64)

    return context.map_tasks(count_words, range(int(weights.max()).bit_length()))


def _write_weight_planes(
    tidsets: np.ndarray,
    weights: np.ndarray,
    bitmaps: np.ndarray,
    tid_sums: np.ndarray,
    context: ExecutionContext,
) -> None:
    """Write each transaction's bitmap once per set bit of its weight. `tid_sums` may be empty."""
    transactions = context.allocate((64 * tidsets.shape[1], bitmaps.shape[1]), np.int64)
    transpose_bits(tidsets, transactions, context)
    end = 0
    for exponent in range(int(weights.max()).bit_length()):
        for start, stop in split_range(len(weights), 64 + 8 * bitmaps.shape[1]):
            context.check_cancelled()
            indices = start + np.flatnonzero(weights[start:stop] & 1 << exponent != 0)
            rows = slice(end, end := end + len(indices))
            transactions.take(indices, 0, bitmaps[rows], "clip")
            if len(tid_sums):  # The heaviest row of a transaction has its tid.
                tid_sums[rows] = (indices + 1) * (weights[indices] >> exponent == 1)
        padding = slice(end, end := end + -end % 64)
        bitmaps[padding] = tid_sums[padding] = 0
    bitmaps[end:] = tid_sums[end:] = 0


def transpose_bits(source: np.ndarray, target: np.ndarray, context: ExecutionContext) -> None:
    """Write the transposition of the int64 bit matrix `source` to all rows of `target`."""
    word_count = -(-len(target) // 64)
    stride = max(1, _TILES_PER_TASK * 64 // (len(source) + 63))

    def transpose_range(start: int) -> None:
        tile = np.empty(TILE_WORDS, np.int64)
        transpose_words(source, target, start, min(start + stride, word_count), tile)

    context.map_tasks(transpose_range, range(0, word_count, stride))


def create_empty_index(codes: np.ndarray) -> TransactionIndex:
    """Return the index of dense input. It has the type of a full one, to share kernels."""
    no_codes = np.empty(0, codes.dtype)
    return TransactionIndex(EMPTY_ARRAY, EMPTY_ARRAY, EMPTY_ARRAY, no_codes, EMPTY_ARRAY)


def build_transaction_index(
    database: TransactionDatabase,
    items: np.ndarray,
    codes: np.ndarray,
    entries_per_batch: int,
    context: ExecutionContext,
) -> TransactionIndex:
    """Return the index of the distinct transactions, in which `items[i]` has the rank `i`."""
    is_converted = not isinstance(database, HorizontalDatabase)
    csr_bytes = is_converted * (4 * int(database.occurrence_counts.sum()) + 8 * database.row_count)
    context.reserve_memory(csr_bytes)
    try:
        index, bounds = _store_transactions(database, items, codes, entries_per_batch, context)
    finally:
        context.release_memory(csr_bytes)
    # This is a parallel counting sort, with a cursor for each partition of the batches and rank.
    batches = list(pairwise(bounds))
    partition_count = min(context.thread_count, len(batches), 1 + bounds[-1] // (4 * len(items)))
    partitions = range(partition_count)
    cursors = context.allocate_zeros((partition_count, len(items)), np.int64)

    def count_partition(partition: int) -> None:
        workspace = context.allocate(len(items) + LIST_PADDING, np.int32)
        for start, stop in batches[partition::partition_count]:
            context.check_cancelled()
            count_occurrences(index, cursors[partition], start, stop, workspace)

    def write_partition(partition: int) -> None:
        for start, stop in batches[partition::partition_count]:
            context.check_cancelled()
            write_occurrences(index, cursors[partition], start, stop)

    context.map_tasks(count_partition, partitions, thread_start_delay_seconds=0)
    offsets = context.allocate(len(items) + 1, np.int64)
    offsets[:] = convert_counts_to_cursors(cursors)
    occurrences = allocate_array(int(offsets[-1]) + PREFETCH_DISTANCE, np.int64, context)
    index = index._replace(occurrence_offsets=offsets, occurrences=occurrences)
    context.map_tasks(write_partition, partitions, thread_start_delay_seconds=0)
    return index


def _store_transactions(
    database: TransactionDatabase,
    items: np.ndarray,
    codes: np.ndarray,
    entries_per_batch: int,
    context: ExecutionContext,
) -> tuple[TransactionIndex, list[int]]:
    """Return the index without occurrences, and the offsets that divide its records in batches."""
    row_count, first_dense_rank = database.row_count, get_first_dense_rank(len(items))
    listed_count = int(database.occurrence_counts[items[:first_dense_rank]].sum())
    record_words = get_max_record_words(row_count, listed_count, codes.itemsize)
    if record_words >= MAX_RECORD_WORDS:
        raise ResultTooLarge(
            f"{row_count:,} transactions with {listed_count:,} entries exceed the 32 GiB of a "
            "transaction index."
        )
    records = allocate_array(record_words, np.int64, context)
    index = TransactionIndex(
        records, EMPTY_ARRAY, EMPTY_ARRAY, codes, database.support_counts[items]
    )
    ranks = context.allocate(database.item_count, np.int32)
    ranks.fill(-1)
    ranks[items] = np.arange(len(items))
    weights = EMPTY_ARRAY if database.weights is None else database.weights
    source = InputTransactions(*database.get_all_rows(), weights, ranks)
    slots = context.allocate_zeros(1 << min(row_count.bit_length(), _MAX_SLOT_BITS), np.int64)
    starts = source.offsets.searchsorted(np.arange(0, len(source.items), entries_per_batch))
    bounds = sorted({*starts.tolist(), *range(0, row_count, entries_per_batch // 2), row_count})
    append_events = [threading.Event() for _ in bounds]
    max_row_count = max(stop - start for start, stop in pairwise(bounds))
    max_entry_count = int(np.diff(source.offsets[bounds]).max())
    batch_words = get_max_record_words(max_row_count, max_entry_count, codes.itemsize)
    record_bounds, thread_state = [0], threading.local()

    def store_batch(batch_index: int) -> None:
        """Recode concurrently, but append in order, so that the index is deterministic."""
        start, stop = bounds[batch_index : batch_index + 2]
        if not hasattr(thread_state, "words"):
            thread_state.words = context.allocate(batch_words + max_row_count, np.int64)
        words = thread_state.words
        batch = RecodedTransactions(words[:batch_words], words[batch_words:][: stop - start])
        recode_transactions(source, start, index, batch)
        while not append_events[batch_index].wait(POLL_INTERVAL_SECONDS):
            context.check_cancelled()
        record_bounds.append(append_distinct_transactions(batch, index, slots, record_bounds[-1]))
        append_events[batch_index + 1].set()

    append_events[0].set()
    context.map_tasks(store_batch, range(len(bounds) - 1), thread_start_delay_seconds=0)
    return index, record_bounds

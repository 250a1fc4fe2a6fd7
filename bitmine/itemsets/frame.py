"""The DataFrame of a mining result, and the digest that shows that it is still complete.

The digest covers item ids. Stored results omit unused labels, which renumbers the remaining items,
so the metadata has an `item_mask`: a bitmap of the ids that were in use when the digest was taken.
Parquet preserves the order of string labels only, and other labels are sorted on reading. Where
that renumbers them, `item_order` has the permutation.
"""

import base64
import hashlib
import zlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bitmine.errors import IncompleteTable
from bitmine.itemsets.array import ItemsetArray, as_itemset_array
from bitmine.itemsets.flat import (
    FlatSets,
    find_used_items,
    get_code_dtype,
    recode_sorted_sets,
    take_sets,
)
from bitmine.itemsets.kernels.matching import digest_sets
from bitmine.itemsets.labels import get_vocabulary
from bitmine.itemsets.ordering import compute_result_order, sort_by_buckets
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, map_chunks

_MIN_BUCKET_SORT_SETS = 1 << 16  # Fewer sets fit in the CPU cache, so buckets gain nothing.


def build_itemset_frame(
    sets: FlatSets,
    counts: np.ndarray,
    labels: pd.Index,
    metadata: dict[str, Any],
    context: ExecutionContext,
    *,
    sort: bool,
    complete: bool,
    closures: FlatSets | None = None,
    is_used_item: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return the result frame. It takes ownership of the arrays, and may sort them in place.

    `is_used_item` is the result of `find_used_items`. A caller that knows it saves a pass.
    """
    use_buckets = len(counts) >= _MIN_BUCKET_SORT_SETS and closures is None
    if sort and len(counts) > 1 and not (use_buckets and sort_by_buckets(sets, counts, context)):
        order = compute_result_order(sets, counts, context)
        unsorted, counts = counts, allocate_array(len(counts), np.int64, context)
        map_chunks(
            lambda rows: unsorted.take(order[rows], None, counts[rows], "clip"), len(order), context
        )
        sets = take_sets(sets, order, context)
        closures = None if closures is None else take_sets(closures, order, context)
    support = allocate_array(len(counts), np.float64, context)
    lengths = allocate_array(len(counts), np.int64, context)

    def fill_columns(rows: slice) -> int:
        # Hashing comes first: it overlaps with the memory loads, and leaves them in the cache.
        hash_sum = _sum_hashes(sets, counts, len(labels), rows, lengths[rows]) if complete else 0
        bounds = sets.get_bounds(rows)
        np.subtract(bounds[1:], bounds[:-1], out=lengths[rows])
        np.divide(counts[rows], metadata["n_transactions"], out=support[rows])
        return hash_sum

    hash_sums = map_chunks(fill_columns, len(counts), context)
    itemsets = ItemsetArray(sets, labels)
    columns = {"itemsets": itemsets, "support": support, "count": counts, "length": lengths}
    if closures is not None:
        columns["closure"] = ItemsetArray(closures, labels)
    frame = build_frame(columns)
    frame.attrs["bitmine"] = metadata = {**metadata, "digest": None}
    if complete:
        if is_used_item is None:
            is_used_item = find_used_items(sets, len(labels), context)
        metadata["digest"] = _compute_digest(hash_sums, metadata)
        metadata["item_mask"] = _encode_item_mask(is_used_item)
        metadata |= _encode_item_order(labels, is_used_item)
    return frame


def build_frame(columns: dict[str, Any]) -> pd.DataFrame:
    """Return a frame of 1-D arrays of equal length, without copying them."""
    return pd.DataFrame(columns, copy=False)


def get_complete_sets(
    frame: pd.DataFrame, families: Collection[str], context: ExecutionContext | None = None
) -> tuple[FlatSets, np.ndarray, pd.Index, dict[str, Any]]:
    """Return the sets, counts, labels and metadata of a complete result of one of `families`."""
    requirement = f"This needs a complete table of {' or '.join(families)} itemsets"
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{requirement}, not {type(frame).__name__}.")
    metadata = frame.attrs.get("bitmine")
    if not isinstance(metadata, dict):
        raise IncompleteTable(f"{requirement}, but this one has no mining metadata in its attrs.")
    if metadata.get("family") not in families:
        raise IncompleteTable(f"{requirement}, but this one holds {metadata.get('family')!r}.")
    if metadata.get("digest") is None:
        raise IncompleteTable(
            f"{requirement}. Mine it again without top_k, min_len, max_len, include or a taxonomy."
        )
    edited_error = IncompleteTable(
        f"{requirement}, but this one was filtered or edited after mining. "
        "Pass it as it was mined, in any order, or as `load` returns it."
    )
    try:
        itemsets, count_column = as_itemset_array(frame["itemsets"]), frame["count"].to_numpy()
        with np.errstate(invalid="ignore"):
            counts = count_column.astype(np.int64)
    except (KeyError, TypeError, ValueError):
        raise edited_error from None
    if counts.ndim != 1 or not np.array_equal(counts, count_column):
        raise edited_error
    for sets, item_count in _restore_item_ids(itemsets, metadata, context):
        if _recompute_digest(sets, counts, item_count, metadata, context) == metadata["digest"]:
            return itemsets.flat, counts, itemsets.labels, metadata
    raise edited_error


def _recompute_digest(
    sets: FlatSets,
    counts: np.ndarray,
    item_count: int,
    metadata: dict[str, Any],
    context: ExecutionContext | None,
) -> str:
    hash_sums = map_chunks(
        lambda rows: _sum_hashes(sets, counts, item_count, rows, np.empty_like(counts[rows])),
        len(counts),
        context,
    )
    return _compute_digest(hash_sums, metadata)


def add_item_mask(frame: pd.DataFrame) -> dict[Any, Any]:
    """Return `frame.attrs`, with the `item_mask` that results of format version 1 do not have."""
    metadata, column = frame.attrs.get("bitmine"), frame.get("itemsets")
    itemsets = getattr(column, "array", None)
    has_digest = isinstance(metadata, dict) and metadata.get("digest")
    if not has_digest or "item_mask" in metadata or not isinstance(itemsets, ItemsetArray):
        return frame.attrs
    item_mask = _encode_item_mask(find_used_items(itemsets.flat, len(itemsets.labels)))
    return {**frame.attrs, "bitmine": {**metadata, "item_mask": item_mask}}


def _encode_item_mask(is_used: np.ndarray) -> str:
    bitmap = zlib.compress(np.packbits(is_used).tobytes(), 1)
    return f"{len(is_used)}:{base64.b64encode(bitmap).decode()}"


def _encode_item_order(labels: pd.Index, is_used: np.ndarray) -> dict[str, str]:
    """Return the `item_order` entry, or no entry if Parquet preserves the order of the labels."""
    if not len(labels) or isinstance(labels[0], str) or labels.is_monotonic_increasing:
        return {}
    order = get_vocabulary(labels).ranks[is_used].argsort().astype("<u4")
    return {"item_order": base64.b64encode(order.tobytes()).decode()}


def _restore_item_ids(
    itemsets: ItemsetArray, metadata: dict[str, Any], context: ExecutionContext | None
) -> Iterator[tuple[FlatSets, int]]:
    """Yield candidates for the sets with their original item ids, with the number of such ids."""
    sets, label_count = itemsets.flat, len(itemsets.labels)
    count_text, _, bitmap = metadata.get("item_mask", str(label_count)).partition(":")
    item_count = int(count_text)
    orders: list[slice | np.ndarray] = []
    if item_count == label_count:
        yield sets, item_count
    else:
        orders.append(slice(None))
    if "item_order" in metadata:
        orders.append(np.frombuffer(base64.b64decode(metadata["item_order"]), "<u4"))
    for order in orders:
        mask_bytes = zlib.decompressobj().decompress(base64.b64decode(bitmap), item_count // 8 + 1)
        original_ids = np.flatnonzero(np.unpackbits(np.frombuffer(mask_bytes, np.uint8)))[order]
        is_used = find_used_items(sets, label_count, context)
        if is_used.sum() == len(original_ids):
            new_ids = np.arange(label_count)
            new_ids[is_used] = original_ids
            yield recode_sorted_sets(sets, new_ids, item_count, context), item_count


def _sum_hashes(
    sets: FlatSets, counts: np.ndarray, item_count: int, rows: slice, scratch: np.ndarray
) -> int:
    bounds, codes = sets.get_bounds(rows), sets.codes
    if codes.dtype != get_code_dtype(item_count):  # The hash is of bytes.
        codes = sets.get_codes(rows).astype(get_code_dtype(item_count))
        bounds = bounds - bounds[0]
    return digest_sets(bounds, codes, counts[rows], scratch)


def _compute_digest(hash_sums: list[int], metadata: dict[str, Any]) -> str:
    parameters = (metadata.get(name) for name in ("family", "n_transactions", "min_count"))
    text = " ".join(map(str, (sum(hash_sums) % 2**64, *parameters)))
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()

"""Concatenation of databases, whose items are matched by label."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.itemsets.labels import build_label_index
from bitmine.primitives.csr import CsrArrays, concatenate_csr, get_entry_rows, group_by_key
from bitmine.primitives.ranges import split_range
from bitmine.transactions.database import (
    HorizontalDatabase,
    TransactionDatabase,
    VerticalBitmap,
    allocate_tidsets,
    check_size,
    choose_representation,
    is_dense,
)
from bitmine.transactions.labeled import (
    BASKETS,
    EntryValues,
    InputLayout,
    LabeledDatabase,
    Taxonomy,
    apply_weights,
    factorize_labels,
)
from bitmine.transactions.long import find_first_rows, group_entries, merge_line_weights


class _RecodedPart(NamedTuple):
    data: LabeledDatabase  # Without its item labels, to save memory.
    new_ids: np.ndarray  # The id in the result of each of its items.


def concatenate_databases(
    databases: Iterable[LabeledDatabase], known_items: Iterable[Hashable] = ()
) -> LabeledDatabase:
    """Return the rows of all `databases`. Items are sorted, or follow `known_items` as first seen.

    Rows of long tables with equal transaction keys are merged.
    """
    codes: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    _encode_labels(known_items, codes)
    parts = []
    for data in databases:
        parts.append(_RecodedPart(data._replace(items=None), _encode_labels(data.items, codes)))
        _check_same_edges(parts[0].data.layout, data.layout)
    layouts = [part.data.layout for part in parts]
    sort = all(layout.name in ("baskets", "long") for layout in layouts)
    new_ids, items = factorize_labels(list(codes), sort)
    if len(items) < len(codes):  # A one-hot column named None or NaN is still an item.
        new_ids, items = np.arange(len(codes)), build_label_index(codes)
    parts = [part._replace(new_ids=new_ids[part.new_ids].astype(np.int32)) for part in parts]

    index, weights = _concatenate_row_labels(parts), _concatenate_weights(parts)
    attributes, entry_values = _concatenate_attributes(parts), _concatenate_values(parts)
    has_keys = all(layout.options.get("transaction") for layout in layouts)
    keys_with_returns = _concatenate_keys_with_returns(parts) if has_keys else None
    database: TransactionDatabase
    if index is not None and has_keys and not index.is_unique:
        row_ids, index = index.factorize()[0].astype(np.int32), index.unique()
        rows = _concatenate_rows(parts) if entry_values is None else entry_values.rows
        entry_rows = row_ids[get_entry_rows(rows)]
        if entry_values is None:
            rows = group_by_key(entry_rows, rows.items, len(index))
        else:
            entry_ids, rows = group_entries(entry_rows, rows.items, len(index))
            entry_values = EntryValues(
                rows, np.bincount(entry_ids, entry_values.values).astype(float)
            )
        database = choose_representation(HorizontalDatabase.from_raw_lists(rows, len(items)))
        weights = None if weights is None else merge_line_weights(weights, row_ids, index)
        attributes = None if attributes is None else attributes.iloc[find_first_rows(row_ids)]
    else:
        database = _stack_databases(parts, len(items))
    layout = layouts[0] if layouts else BASKETS
    optional_fields = attributes, entry_values, keys_with_returns, _merge_taxonomies(parts)
    return apply_weights(LabeledDatabase(database, items, index, layout, *optional_fields), weights)


def _encode_labels(labels: Iterable[Hashable], codes: dict[Hashable, int]) -> np.ndarray:
    return np.fromiter(map(codes.__getitem__, labels), np.int32)


def _check_same_edges(first: InputLayout, other: InputLayout) -> None:
    other_edges, other_dtypes = (other.options.get(name, {}) for name in ("edges", "dtypes"))
    for column, edges in first.options.get("edges", {}).items():
        dtypes = {first.options.get("dtypes", {}).get(column), other_dtypes.get(column)} - {None}
        if other_edges.get(column, edges) != edges or (len(dtypes) == 2 and "bool" in dtypes):
            raise ValueError(
                f"Column {column!r} has different bins or types in two parts. Pass its edges in "
                "bins=, or read the later parts with first_part.encode(frame)."
            )


def _merge_taxonomies(parts: list[_RecodedPart]) -> Taxonomy | None:
    taxonomies = [part.data.taxonomy for part in parts if part.data.taxonomy is not None]
    if not taxonomies:
        return None
    parents = taxonomies[0].parents
    if len(taxonomies) < len(parts) or any(other.parents != parents for other in taxonomies):
        raise ValueError("The parts have different taxonomies. Call add_taxonomy after concat.")
    return Taxonomy(parents, frozenset().union(*(other.added_items for other in taxonomies)))


def _concatenate_row_labels(parts: list[_RecodedPart]) -> pd.Index | None:
    if all(part.data.row_labels is None for part in parts):
        return None
    non_empty_parts = [part for part in parts if part.data.database.row_count] or parts
    first, *others = (part.data.row_index for part in non_empty_parts)
    return first.append(others) if others else first


def _concatenate_weights(parts: list[_RecodedPart]) -> np.ndarray | None:
    databases = [part.data.database for part in parts]
    if all(database.weights is None for database in databases):
        return None
    return np.concatenate(
        [np.ones(d.row_count, np.int64) if d.weights is None else d.weights for d in databases]
    )


def _concatenate_attributes(parts: list[_RecodedPart]) -> pd.DataFrame | None:
    if all(part.data.attributes is None for part in parts):
        return None
    frames = [
        pd.DataFrame(index=data.row_index) if data.attributes is None else data.attributes
        for data, _ in parts
    ]
    return pd.concat(frames, ignore_index=True)


def _concatenate_values(parts: list[_RecodedPart]) -> EntryValues | None:
    pairs = [(data.entry_values, ids) for data, ids in parts if data.entry_values is not None]
    if not pairs:
        return None
    if len(pairs) < len(parts):
        raise ValueError("Only some of the parts were read with value=. Pass it for all or none.")
    rows = concatenate_csr([CsrArrays(e.rows.offsets, ids[e.rows.items]) for e, ids in pairs])
    return EntryValues(rows, np.concatenate([entries.values for entries, _ in pairs]))


def _concatenate_keys_with_returns(parts: list[_RecodedPart]) -> Any:
    """Raise if a part has discarded a quantity that belongs to a sum in another part."""
    return_keys = [d.keys_with_returns for d, _ in parts if d.keys_with_returns is not None]
    if not sum(map(len, return_keys)):
        return None
    first, *others = (
        d.row_index
        if d.keys_with_returns is None
        else d.row_index.append(d.keys_with_returns).unique()
        for d, _ in parts
    )
    all_keys, keys_with_returns = first.append(others), return_keys[0].append(return_keys[1:])
    if len(
        split_keys := keys_with_returns[keys_with_returns.isin(all_keys[all_keys.duplicated()])]
    ):
        raise ValueError(
            f"Transaction {split_keys[:1].tolist()[0]!r} is in several parts, and one has an item "
            "whose total quantity is not positive. Split the table between transactions."
        )
    return keys_with_returns


def _concatenate_rows(parts: list[_RecodedPart]) -> CsrArrays:
    recoded_rows = []
    for data, new_ids in parts:
        offsets, entries = data.database.get_all_rows()
        recoded_rows.append(CsrArrays(offsets, new_ids[entries]))
    return concatenate_csr(recoded_rows)


def _stack_databases(parts: list[_RecodedPart], item_count: int) -> TransactionDatabase:
    row_count = sum(part.data.database.row_count for part in parts)
    entry_count = sum(int(part.data.database.occurrence_counts.sum()) for part in parts)
    check_size(row_count, item_count)
    if not is_dense(row_count, item_count, entry_count):
        return HorizontalDatabase.from_raw_lists(_concatenate_rows(parts), item_count)
    bits = allocate_tidsets(item_count, row_count)
    bits.fill(0)
    first_row = 0
    for data, new_ids in parts:
        first_word, shift = divmod(first_row, 64)
        tidsets = data.database.to_bitsets(np.arange(len(new_ids)))
        for start, stop in split_range(len(tidsets), 4 * tidsets.shape[1]):
            block, block_ids = tidsets[start:stop], new_ids[start:stop]
            # Each word is split between two words. In NumPy, a shift by 64 gives zero.
            for word, shifted in enumerate((block << shift, block >> (64 - shift)), first_word):
                shifted = shifted[:, : max(0, bits.shape[1] - word)]
                bits[block_ids, word : word + shifted.shape[1]] |= shifted
        first_row += data.database.row_count
    return VerticalBitmap(bits, row_count)

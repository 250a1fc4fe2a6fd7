"""An item taxonomy: a forest over the items, in which a transaction has its items' ancestors."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bitmine.itemsets.flat import FlatSets
from bitmine.itemsets.labels import build_label_index, get_vocabulary, normalize_label
from bitmine.primitives.csr import CsrArrays, compute_offsets, get_entry_rows
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import HorizontalDatabase, choose_representation
from bitmine.transactions.labeled import EntryValues, LabeledDatabase, Taxonomy
from bitmine.transactions.long import group_entries

_BYTES_PER_ENTRY = 48  # An entry's row, item and value, and the keys that group them.


def validate_parents(parents: Any) -> dict[Hashable, Hashable]:
    """Return the normalised labels of a mapping or Series, without the missing parents."""
    if not isinstance(parents, Mapping | pd.Series):
        raise TypeError(f"parents must be a dict or Series by item, not {type(parents).__name__}.")
    result: dict[Hashable, Hashable] = {}
    for item, parent in parents.items():
        item, parent = normalize_label(item), normalize_label(parent)
        if not isinstance(parent, Hashable):
            raise TypeError(f"The parent of {item!r} must be one label, not {parent!r}.")
        if pd.isna(parent) is not True and result.setdefault(item, parent) != parent:
            raise ValueError(f"{item!r} has two parents: {result[item]!r} and {parent!r}.")
    acyclic: set[Hashable] = set()
    for item in result:
        path: set[Hashable] = set()
        while item in result and item not in acyclic:
            if item in path:
                raise ValueError(
                    f"{item!r} is its own ancestor. If a category has the name of an item, "
                    "rename the category."
                )
            path.add(item)
            item = result[item]
        acyclic |= path
    return result


def add_ancestors(data: LabeledDatabase, parents: dict[Hashable, Hashable]) -> LabeledDatabase:
    """Add to each row its items' ancestors. Those that are new items follow the existing ones."""
    if data.taxonomy is not None:
        raise ValueError("These rows already have a taxonomy. Pass all levels in one mapping.")
    labels = data.items.tolist()
    known = set(labels)
    for label in labels:  # The loop also visits the labels that it appends.
        if label in parents and parents[label] not in known:
            known.add(parents[label])
            labels.append(parents[label])
    items = build_label_index(labels)
    taxonomy = Taxonomy(parents, frozenset(labels[len(data.items) :]))
    parent_ids, depths = compute_parent_ids(taxonomy, items), np.zeros(len(items), np.int64)
    for indices, _ in _iterate_ancestors(np.arange(len(items)), parent_ids):
        depths[indices] += 1
    database, values = data.database, data.entry_values
    with ExecutionContext(progress=False) as context:
        entry_count = database.occurrence_counts @ (1 + depths[: database.item_count])
        context.reserve_memory(_BYTES_PER_ENTRY * int(entry_count))
        rows = database.get_all_rows() if values is None else values.rows
        levels = [(np.arange(len(rows.items)), rows.items)]
        levels += _iterate_ancestors(rows.items, parent_ids)
        sources, entries = map(np.concatenate, zip(*levels, strict=True))
        levels.clear()
        entry_ids, rows = group_entries(get_entry_rows(rows)[sources], entries, database.row_count)
    extended = HorizontalDatabase.from_raw_lists(rows, len(items))
    if values is not None:
        sums = np.bincount(entry_ids, values.values[sources]).astype(float)
        values = EntryValues(extended.rows, sums)
    result = choose_representation(extended)
    if database.weights is not None:
        result = result.with_weights(database.weights)
    return data._replace(database=result, items=items, entry_values=values, taxonomy=taxonomy)


def compute_parent_ids(taxonomy: Taxonomy, items: pd.Index) -> np.ndarray:
    """Return the item id of each item's parent, or -1, as int32."""
    vocabulary = get_vocabulary(items)
    parent_ids = vocabulary.find(map(taxonomy.parents.get, vocabulary.objects)).astype(np.int32)
    return np.where([label in taxonomy.parents for label in vocabulary.objects], parent_ids, -1)


def compute_max_depth(parent_ids: np.ndarray) -> int:
    """Return the maximum number of ancestors of an item."""
    return sum(1 for _ in _iterate_ancestors(np.arange(len(parent_ids)), parent_ids))


def compute_subtree_ranges(parent_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the stop of each item's subtree in a preorder traversal."""
    levels = list(_iterate_ancestors(np.arange(len(parent_ids)), parent_ids))
    sizes = np.ones(len(parent_ids), np.int64)
    for _, ancestors in levels:
        np.add.at(sizes, ancestors, 1)
    order = np.argsort(parent_ids, kind="stable")
    offsets, sorted_parents = compute_offsets(sizes[order]), parent_ids[order]
    sibling_offsets = np.empty_like(sizes)  # The total size of the earlier siblings' subtrees.
    sibling_offsets[order] = offsets[:-1] - offsets[sorted_parents.searchsorted(sorted_parents)]
    starts = sibling_offsets.copy()
    for indices, ancestors in levels:
        starts[indices] += 1 + sibling_offsets[ancestors]
    return starts, starts + sizes


def include_ancestors(sets: FlatSets, parent_ids: np.ndarray) -> CsrArrays:
    """Return each itemset with the ancestors of its items."""
    items = sets.codes.astype(np.int32)
    levels = [(np.arange(len(items)), items), *_iterate_ancestors(items, parent_ids)]
    sources, entries = map(np.concatenate, zip(*levels, strict=True))
    row_ids = get_entry_rows(CsrArrays(sets.offsets, items))[sources]
    return group_entries(row_ids, entries, sets.set_count)[1]


def remove_ancestors(sets: FlatSets, parent_ids: np.ndarray) -> FlatSets:
    """Return each itemset without the ancestors of its other items. Its tidset is unchanged."""
    row_keys = (np.arange(sets.set_count) * len(parent_ids)).repeat(sets.get_lengths())
    keys, is_kept = row_keys + sets.codes, np.ones(len(sets.codes), bool)
    for indices, ancestors in _iterate_ancestors(sets.codes, parent_ids):
        ancestor_keys = row_keys[indices] + ancestors
        matches = np.minimum(keys.searchsorted(ancestor_keys), len(keys) - 1)
        is_kept[matches[keys[matches] == ancestor_keys]] = False
    return FlatSets(compute_offsets(is_kept)[sets.offsets], sets.codes[is_kept])


def _iterate_ancestors(
    item_ids: np.ndarray, parent_ids: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each level up, yield the indices in `item_ids` that have an ancestor, and its id."""
    indices, ancestors = np.arange(len(item_ids)), parent_ids[item_ids]
    while (has_ancestor := ancestors >= 0).any():
        indices, ancestors = indices[has_ancestor], ancestors[has_ancestor]
        yield indices, ancestors
        ancestors = parent_ids[ancestors]

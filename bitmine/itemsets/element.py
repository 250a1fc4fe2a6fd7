"""One itemset as a Python object, and conversion between `FlatSets` and such objects."""

import gc
import json
import re
from collections.abc import Hashable, Iterable, Iterator, Set
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from bitmine.itemsets.flat import FlatSets, recode_items
from bitmine.itemsets.labels import build_label_index, get_vocabulary, sort_labels
from bitmine.primitives.csr import compute_offsets

COLLECTION_TYPES = (Set, list, tuple, np.ndarray)
_BATCH_SIZE = 256  # The objects of one batch stay in the CPU cache.
_LABEL_PATTERN = re.compile(r'("(?:[^"\\]|\\.)*"|.+?)(?:, |\Z)', re.DOTALL)
_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]*")


class Itemset(frozenset):
    """A frozenset that iterates and prints in item order, whatever the hash seed.

    Parameters
    ----------
    items : iterable of hashable
        The labels, in the order of iteration. Duplicates are dropped.

    Examples
    --------
    >>> basket = Itemset(["milk", "bread"])
    >>> basket, list(basket), basket == {"bread", "milk"}
    ({milk, bread}, ['milk', 'bread'], True)
    """

    __slots__ = ("_items",)
    _items: tuple[Hashable, ...]

    def __new__(cls, items: Iterable[Hashable] = ()) -> Self:
        items = tuple(items)
        itemset = frozenset.__new__(cls, items)
        itemset._items = items if len(items) == len(itemset) else tuple(dict.fromkeys(items))
        return itemset

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(format_label, self._items))}}}"

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self._items,)


def format_label(label: Hashable) -> str:
    """Return `str(label)`, as a JSON string where `parse_itemsets` would otherwise misread it."""
    text = str(label)
    if isinstance(label, str) and (", " in text or text[:1] in '"'):
        return json.dumps(text, ensure_ascii=False)
    return text


def parse_itemsets(texts: Iterable[Any]) -> list[list[Any] | None]:
    """Parse the `str` of itemsets. The labels are integers if all of them are, or else strings."""
    rows: list[list[str] | None] = []
    for text in texts:
        if is_missing(text):
            rows.append(None)
        elif isinstance(text, str) and text.startswith("{") and text.endswith("}"):
            rows.append(_LABEL_PATTERN.findall(text[1:-1]))
        else:
            raise ValueError(f"expected an itemset such as '{{bread, jam}}', not {text!r:.80}")
    tokens = set(chain.from_iterable(filter(None, rows)))
    labels: dict[str, Any]
    if all(map(_INTEGER_PATTERN.fullmatch, tokens)):
        labels = {token: int(token) for token in tokens}
    else:
        labels = {token: json.loads(token) if token[0] == '"' else token for token in tokens}
    return [None if row is None else [labels[token] for token in row] for row in rows]


def create_itemsets(tuples: list[tuple[Hashable, ...]]) -> Iterator[Itemset]:
    """Yield an `Itemset` for each tuple of distinct labels, without the cost of its constructor."""
    create_frozenset = frozenset.__new__
    for items in tuples:
        itemset = create_frozenset(Itemset, items)
        itemset._items = items
        yield itemset


def is_missing(value: object) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


def encode_itemsets(values: Iterable[Any]) -> tuple[FlatSets, pd.Index, np.ndarray | None]:
    """Return the sets, the sorted labels and the missing-row mask of collections of labels."""
    rows = list(values)
    missing = None
    if not all(issubclass(row_type, COLLECTION_TYPES) for row_type in set(map(type, rows))):
        missing = np.array([not isinstance(row, COLLECTION_TYPES) for row in rows])
        for index in np.flatnonzero(missing).tolist():
            if not is_missing(rows[index]):
                raise TypeError(
                    f"An itemset is a set, list or tuple of items, not {rows[index]!r}."
                )
            rows[index] = ()
    items = list(chain.from_iterable(rows))
    labels = build_label_index(sort_labels(set(items)))
    offsets = compute_offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
    unordered = FlatSets(offsets, get_vocabulary(labels).find(items).astype(np.uint32))
    return recode_items(unordered, np.arange(len(labels)), len(labels)), labels, missing


def iterate_tuple_batches(sets: FlatSets, labels: pd.Index) -> Iterator[list[tuple[Any, ...]]]:
    """Yield the sets as tuples of labels, `_BATCH_SIZE` at a time."""
    objects = get_vocabulary(labels).objects
    for first_row in range(0, sets.set_count, _BATCH_SIZE):
        bounds = sets.get_bounds(slice(first_row, first_row + _BATCH_SIZE))
        items = tuple(objects.take(sets.codes[bounds[0] : bounds[-1]]).tolist())
        yield [items[start:stop] for start, stop in pairwise((bounds - bounds[0]).tolist())]


def collect_objects(objects: Iterable[Any], object_count: int) -> np.ndarray:
    """Return an object array. The garbage collector is paused, to avoid repeated traversals."""
    should_pause = object_count > _BATCH_SIZE and gc.isenabled()
    try:
        if should_pause:
            gc.disable()
        return np.fromiter(objects, object, object_count)
    finally:
        if should_pause:
            gc.enable()

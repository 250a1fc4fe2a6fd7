"""Item labels, which are any hashable values, and their item ids: indices into a `pd.Index`."""

import difflib
import functools
import heapq
import operator
import unicodedata
import weakref
from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

_COLLECTION_TYPES = (list, Set, np.ndarray, pd.Index, pd.Series, pd.api.extensions.ExtensionArray)
_INVISIBLE = " \u200b\u200e\u200f\u2060\ufeff"  # Exports and copied web pages leave these behind.


def normalize_label(label: Any) -> Any:
    """Strip a string, replace its no-break spaces and compose its accents (NFC).

    A blank string becomes None. Any other label is returned unchanged, as is a normalised string.
    """
    if not isinstance(label, str):
        return label
    text = label.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " ").strip(_INVISIBLE))
    return (label if text == label else text) if text else None


def normalize_name(name: Any) -> Any:
    """Apply `normalize_label` to the name of a column, which is kept if it is blank."""
    return (normalize_label(name) or name) if isinstance(name, str) else name


def to_item_list(argument: object) -> list[Any]:
    """A list, set or array is several items; anything else, a string or tuple too, is one."""
    if isinstance(argument, tuple) and not argument:  # The default of `include` and `exclude`.
        return []
    if isinstance(argument, _COLLECTION_TYPES):
        return list(argument)
    if not isinstance(argument, Hashable):
        raise TypeError(f"expected an item, or a list or set of items, not {argument!r}")
    return [argument]


def to_object_array(values: Sequence[Any]) -> np.ndarray:
    """Return a 1-D object array of the values, even if they are tuples."""
    return np.fromiter(values, object, len(values))


def build_label_index(labels: Iterable[Hashable]) -> pd.Index:
    """Return a flat index of the labels, without type conversion."""
    if isinstance(labels, pd.Index):
        return labels.to_flat_index()
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "iu":
        return pd.Index(labels)
    return pd.Index(to_object_array(list(labels)), dtype=object, copy=False)


def sort_labels(labels: Iterable[Hashable]) -> list[Any]:
    """Return the sorted labels; without a total order, sorted by type name and repr."""
    unsorted: list[Any] = list(labels)
    try:
        ordered = sorted(unsorted)
        # Sets and NaN compare without an error, but not in a total order.
        if all(map(operator.lt, ordered, ordered[1:])):
            return ordered
    except (TypeError, ValueError):
        pass
    return sorted(unsorted, key=lambda label: (type(label).__name__, _get_stable_repr(label)))


def _get_stable_repr(label: object) -> str:
    """Return a repr that does not vary with the hash seed."""
    if isinstance(label, frozenset):
        return repr(sorted(map(_get_stable_repr, label)))
    return repr(label)


class Vocabulary:
    """Cached lookup tables for one index of labels."""

    def __init__(self, labels: pd.Index) -> None:
        self.objects = to_object_array(labels.tolist())
        # Stored results omit unused labels, so there an unknown label may be a valid item.
        self.is_partial = False

    @functools.cached_property
    def position(self) -> dict[Hashable, int]:
        # Not `get_indexer`, which takes "2020" for a date and a number for its interval.
        return dict(zip(self.objects, range(len(self.objects)), strict=True))

    def find(self, items: Iterable[Hashable]) -> np.ndarray:
        """Return the id of each item, or -1."""
        return np.fromiter(map(self.position.get, items, repeat(-1)), np.int64)

    def find_names(self, names: Iterable[Hashable]) -> list[int]:
        """Like `find`, but a name that is no label is normalised, as labels are on input."""
        ids = self.position
        return [ids[name] if name in ids else ids.get(normalize_name(name), -1) for name in names]

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """The rank of each label in sorted order."""
        return np.argsort(self.find(sort_labels(self.objects)))


_vocabularies: dict[int, Vocabulary] = {}


def get_vocabulary(labels: pd.Index) -> Vocabulary:
    """Return the vocabulary of an index, cached for the lifetime of the index."""
    vocabulary = _vocabularies.get(id(labels))
    if vocabulary is None:
        vocabulary = _vocabularies[id(labels)] = Vocabulary(labels)
        weakref.finalize(labels, _vocabularies.pop, id(labels), None)
    return vocabulary


def mark_partial(labels: pd.Index, is_partial: bool = True) -> pd.Index:
    """Set `Vocabulary.is_partial` for a new index, and return the index."""
    if is_partial:
        get_vocabulary(labels).is_partial = True
    return labels


def select_labels(labels: pd.Index, is_selected: np.ndarray) -> pd.Index:
    """Return the selected labels in an index that has no reference to the others."""
    selected = labels[is_selected]
    is_encoded = isinstance(labels.dtype, pd.CategoricalDtype | pd.ArrowDtype)
    return build_label_index(selected.tolist()) if is_encoded else selected


def merge_labels(indexes: Sequence[pd.Index]) -> pd.Index:
    """Return the union: sorted if each index is, and otherwise in order of first occurrence."""
    if all(labels is indexes[0] for labels in indexes):
        return indexes[0]
    vocabularies = list(dict.fromkeys(map(get_vocabulary, indexes)))
    merged = dict.fromkeys(label for each in vocabularies for label in each.objects)
    if len(merged) == len(indexes[0]):
        return indexes[0]
    are_sorted = all((each.ranks[1:] > each.ranks[:-1]).all() for each in vocabularies)
    labels = build_label_index(sort_labels(merged) if are_sorted else merged)
    return mark_partial(labels, any(each.is_partial for each in vocabularies))


def get_item_ids(
    items: Iterable[Hashable], labels: pd.Index, ignore_unknown: bool = False
) -> np.ndarray:
    """Return the id of each item. An unknown item raises `ValueError`, unless `ignore_unknown`."""
    items = list(items)
    if not items:
        return np.empty(0, np.int64)
    item_ids = get_vocabulary(labels).find_names(items)
    if -1 in item_ids:
        if not ignore_unknown:
            raise ValueError(_describe_unknown_item(items[item_ids.index(-1)], labels))
        item_ids = [item_id for item_id in item_ids if item_id >= 0]
    return np.array(item_ids, np.int64)


def _describe_unknown_item(item: Hashable, labels: pd.Index) -> str:
    vocabulary = get_vocabulary(labels)
    message = f"There is no item {item!r}."
    if isinstance(item, tuple) and all(part in vocabulary.position for part in item):
        return f"{message} A tuple is one item; for several, pass the list {list(item)!r}."
    by_text = {str(label).casefold(): label for label in vocabulary.objects}
    text = str(item).casefold()
    # difflib is slow, so it gets only the labels that share the most trigrams.
    trigrams = [text[index : index + 3] for index in range(min(len(text), 32))]
    candidates = heapq.nlargest(1000, by_text, lambda other: sum(map(other.__contains__, trigrams)))
    nearest = difflib.get_close_matches(text, candidates, 3)
    nearest += [other for other in by_text if text in other and other not in nearest][:3]
    if nearest:
        return f"{message} Did you mean {' or '.join(repr(by_text[n]) for n in nearest[:4])}?"
    examples = ", ".join(map(repr, vocabulary.objects[:5]))
    return f"{message} The {len(labels):,} items include {examples}." if examples else message

"""The pandas extension array of itemsets. Pickles name this module and its classes."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, ExtensionDtype, register_extension_dtype

from bitmine.itemsets import arrow, matching
from bitmine.itemsets.element import (
    COLLECTION_TYPES,
    Itemset,
    collect_objects,
    create_itemsets,
    format_label,
    is_missing,
    iterate_tuple_batches,
)
from bitmine.itemsets.flat import FlatSets, recode_sorted_sets
from bitmine.itemsets.index import ItemsetIndex
from bitmine.itemsets.labels import (
    get_item_ids,
    get_vocabulary,
    mark_partial,
    merge_labels,
)
from bitmine.itemsets.matching import (
    compute_dense_ranks,
    count_items_among,
    count_shared_items,
)
from bitmine.itemsets.rows import ItemsetRows, drop_unused_labels

_PANDAS_CONTAINERS = (pd.Series, pd.Index, pd.DataFrame)
_ARRAY_TYPES = (list, tuple, np.ndarray, ExtensionArray)
_ITERATING_BUILTINS = (sorted, list, tuple, set, frozenset)  # A tuple can replace the `Itemset`.


@register_extension_dtype
class ItemsetDtype(ExtensionDtype):
    """The dtype of a column of itemsets, whose name is "itemset".

    Examples
    --------
    >>> pd.Series([{"milk", "bread"}, None]).astype("itemset")
    0    {bread, milk}
    1              NaN
    dtype: itemset
    """

    name = "itemset"
    type = Itemset
    index_class = ItemsetIndex

    @classmethod
    def construct_array_type(cls) -> Any:
        return ItemsetArray

    def __repr__(self) -> str:
        return "ItemsetDtype()"

    def __from_arrow__(self, lists: pa.Array | pa.ChunkedArray) -> "ItemsetArray":
        chunks = getattr(lists, "chunks", [lists]) or [pa.array([], lists.type)]
        parts = [ItemsetArray(*arrow.convert_from_lists(chunk)) for chunk in chunks]
        array = ItemsetArray._concat_same_type(parts)
        mark_partial(array.labels)
        return array


def _define_comparison(relation: Callable[[Any, Any], Any]) -> Any:
    def compare(self: "ItemsetArray", other: Any) -> Any:
        if isinstance(other, _PANDAS_CONTAINERS):
            return NotImplemented
        return self._compare(relation, other)

    return compare


def _define_operator(
    set_operation: Callable[[FlatSets, FlatSets, int], FlatSets], reflected: bool = False
) -> Any:
    def operate(self: "ItemsetArray", other: Any) -> Any:
        if isinstance(other, Set):
            other = self._from_sequence([other]).repeat(len(self))
        elif not isinstance(other, _ARRAY_TYPES):
            return NotImplemented
        other = self._from_sequence(other)
        if len(other) != len(self):
            raise ValueError("Lengths must match; for one itemset, pass a set.")
        labels = merge_labels([self.labels, other.labels])
        left, right = (side._recode_to(labels) for side in (self, other)[:: -1 if reflected else 1])
        result = ItemsetArray(set_operation(left, right, len(labels)), labels)
        result[self.isna() | other.isna()] = None
        return result

    return operate


class ItemsetArray(ItemsetRows):
    """Itemsets as flat integer arrays. A row becomes an `Itemset` only when it is accessed.

    Create one with `pd.array(sets, dtype="itemset")`.

    Parameters
    ----------
    flat : FlatSets
        The item ids of each row.
    labels : pandas.Index
        The label of each item id.
    missing : numpy.ndarray of bool, optional
        The mask of missing rows.

    Examples
    --------
    >>> column = pd.array([{"a", "b"}, {"b"}], dtype="itemset")
    >>> column[0], column >= {"a"}
    ({a, b}, array([ True, False]))
    """

    __pandas_priority__ = 1001  # Above other arrays, so that `labels == itemsets` is reflected.

    dtype = ItemsetDtype()

    def count_items_among(self, items: Iterable[Any], ignore_unknown: bool = False) -> np.ndarray:
        """Count the items of each row that are in `items`.

        Parameters
        ----------
        items : iterable of hashable
            Item labels.
        ignore_unknown : bool, default False
            Skip labels that the data does not have, instead of raising `ValueError`.

        Returns
        -------
        numpy.ndarray of int64

        Examples
        --------
        >>> pd.array([{"a", "b"}, {"c"}], dtype="itemset").count_items_among(["a", "b"])
        array([2, 0])
        """
        ignore_unknown |= get_vocabulary(self.labels).is_partial
        item_ids = get_item_ids(items, self.labels, ignore_unknown)
        return count_items_among(self.flat, item_ids, len(self.labels))

    # Conversion to and from Python objects

    def __iter__(self) -> Iterator[Any]:
        return self._iterate_elements(create_itemsets)

    def _iterate_elements(self, convert_batch: Callable[[list], Iterable[Any]]) -> Iterator[Any]:
        elements = chain.from_iterable(
            map(convert_batch, iterate_tuple_batches(self.flat, self.labels))
        )
        if self._missing is None:
            return elements
        return (
            np.nan if is_na else each for each, is_na in zip(elements, self._missing, strict=True)
        )

    def to_frozensets(self) -> np.ndarray:
        """Convert each row to a plain `frozenset`.

        Returns
        -------
        numpy.ndarray of object
            NaN for a missing row.

        Examples
        --------
        >>> pd.array([{"a"}], dtype="itemset").to_frozensets()
        array([frozenset({'a'})], dtype=object)
        """
        return collect_objects(
            self._iterate_elements(lambda tuples: map(frozenset, tuples)), len(self)
        )

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = pd.api.types.pandas_dtype(dtype)
        if not isinstance(dtype, pd.StringDtype):
            return super().astype(dtype, copy)
        import pyarrow.compute as pc

        names = pa.array(map(format_label, get_vocabulary(self.labels).objects), pa.large_string())
        start, end, empty = (pa.scalar(text, names.type) for text in ("{", "}", ""))
        texts = pc.binary_join_element_wise(
            start, arrow.join_labels(self.flat, names, ", "), end, empty
        )
        return dtype.__from_arrow__(pc.if_else(self.isna(), None, texts))

    def __arrow_array__(self, type: Any = None) -> pa.Array:
        lists = arrow.convert_to_lists(*drop_unused_labels([self])[0]._cell[0])
        return lists if type is None else lists.cast(type)

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        keys = mapper.keys() if isinstance(mapper, Mapping | pd.Series) else ()
        if len(keys) and not any(isinstance(key, Set) or is_missing(key) for key in keys):
            raise TypeError(
                "No key of the mapping is a set, so no itemset can match. To map each item, "
                "use .sets.rename(mapping), or explode() first."
            )
        if self._missing is not None or not callable(mapper) or not len(self):
            return super().map(mapper, na_action)
        if mapper is len:
            return self.flat.get_lengths()
        if any(mapper is builtin for builtin in _ITERATING_BUILTINS):
            return collect_objects(
                self._iterate_elements(lambda tuples: map(mapper, tuples)), len(self)
            )
        # Each element is dropped as soon as it is used, so they never all exist at once.
        results = np.fromiter(map(mapper, self), object, len(self))
        try:
            return self._from_scalars(results, dtype=self.dtype)
        except TypeError:
            return pd.Series(results, dtype=object, copy=False).infer_objects()._values

    def _explode(self) -> tuple[np.ndarray, np.ndarray]:
        lengths = self.flat.get_lengths()
        items = get_vocabulary(self.labels).objects.take(self.flat.codes)
        if not lengths.all():
            items = np.insert(items, self.flat.offsets[:-1][lengths == 0], np.nan)
        return items, np.maximum(lengths, 1)

    # Comparison, grouping and sorting

    __eq__, __ne__ = _define_comparison(operator.eq), _define_comparison(operator.ne)
    __le__, __lt__ = _define_comparison(operator.le), _define_comparison(operator.lt)
    __ge__, __gt__ = _define_comparison(operator.ge), _define_comparison(operator.gt)

    __or__ = __ror__ = _define_operator(matching.compute_union)
    __and__ = __rand__ = _define_operator(matching.compute_intersection)
    __sub__, __rsub__ = (
        _define_operator(matching.compute_difference),
        _define_operator(matching.compute_difference, True),
    )

    def _compare(self, relation: Callable[[Any, Any], Any], other: Any) -> np.ndarray:
        """Compare as sets: `<=` tests for a subset. A missing value is unequal to everything."""
        if relation is operator.ne:
            return ~self._compare(operator.eq, other)
        if isinstance(other, Set):
            shared = self.count_items_among(other, ignore_unknown=True)
            other_lengths: Any = len(other)
        elif isinstance(other, _ARRAY_TYPES) and getattr(other, "ndim", None) != 0:
            if len(other) != len(self):
                raise ValueError("Lengths must match to compare; for one itemset, pass a set.")
            other = self._coerce_operands(other)
            shared = count_shared_items(self.flat, other._recode_to(self.labels))
            other_lengths = np.where(other.isna(), np.nan, other.flat.get_lengths())
        elif is_missing(other):
            return np.zeros(len(self), bool)
        elif relation is operator.eq:
            return self.isin([other])
        else:
            raise TypeError(
                f"Itemsets compare with sets, such as {{{other!r}}}, not with {other!r}."
            )
        lengths = self.flat.get_lengths()
        is_nested = shared == np.minimum(lengths, other_lengths)
        return is_nested & relation(lengths, other_lengths) & ~self.isna()

    def _coerce_operands(self, values: Any) -> "ItemsetArray":
        """Convert comparison operands. A label, which may be a tuple, is a set of one item."""
        if isinstance(values, ItemsetArray):
            return values

        def convert_value(value: Any) -> Any:
            is_label = isinstance(value, tuple) and value in get_vocabulary(self.labels).position
            if not is_label and (isinstance(value, COLLECTION_TYPES) or is_missing(value)):
                return value
            return [value]

        return self._from_sequence(list(map(convert_value, values)))

    def _values_for_argsort(self) -> np.ndarray:
        """Subsets give only a partial order, so sorting is by length and then by sorted labels."""
        return compute_dense_ranks(
            recode_sorted_sets(self.flat, get_vocabulary(self.labels).ranks, len(self.labels))
        )

    def _values_for_factorize(self) -> tuple[np.ndarray, Any]:
        """Return the keys that `merge` and `hash_pandas_object` use."""
        keys = arrow.compute_portable_keys(self.flat, self.labels)
        return keys if self._missing is None else np.where(self._missing, np.nan, keys), np.nan


def as_itemset_array(values: Iterable[Any]) -> ItemsetArray:
    """Convert a column or iterable of sets. The buffers of an itemset column are shared."""
    return ItemsetArray._from_sequence(values)

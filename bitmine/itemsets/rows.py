"""Storage, indexing and grouping of the itemset and pattern columns. Pickles name `_Content`."""

from collections.abc import Callable, Sequence, Set
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.indexers import check_array_indexer

from bitmine.itemsets.element import (
    Itemset,
    collect_objects,
    encode_itemsets,
    is_missing,
    parse_itemsets,
)
from bitmine.itemsets.flat import (
    FlatSets,
    concat_sets,
    find_used_items,
    recode_sorted_sets,
    take_sets,
)
from bitmine.itemsets.labels import (
    get_vocabulary,
    mark_partial,
    merge_labels,
    select_labels,
    to_object_array,
)
from bitmine.itemsets.matching import SetIndex, factorize_first_indices

# Line breaks in a label would break up a printed table.
_ESCAPES = str.maketrans({"\t": r"\t", "\r": r"\r", "\n": r"\n"})


class _Content(NamedTuple):
    """Immutable, so that copies can share it. A missing row stores the empty set."""

    flat: FlatSets
    labels: pd.Index
    missing: np.ndarray | None


class ItemsetRows(ExtensionArray):
    """The base class of columns whose rows are arrays of codes. By default a code is an item id."""

    _readonly = False
    _scalar_type: ClassVar[type] = Set  # An argument of this type is one row.

    def __init__(self, flat: FlatSets, labels: pd.Index, missing: np.ndarray | None = None) -> None:
        # Views share this list, so an assignment through one shows in the others.
        self._cell = [
            _Content(flat, labels, None if missing is None or not missing.any() else missing)
        ]

    @classmethod
    def from_flat(cls, sets: FlatSets, labels: pd.Index) -> Self:
        """Wrap sets of item ids, which are indices into `labels`, without a copy."""
        return cls(sets, labels)

    @property
    def flat(self) -> FlatSets:
        return self._cell[0].flat

    @property
    def labels(self) -> pd.Index:
        return self._cell[0].labels

    @property
    def _missing(self) -> np.ndarray | None:
        return self._cell[0].missing

    def __getstate__(self) -> dict[str, Any]:
        (array,) = drop_unused_labels([self])
        return {"_cell": array._cell, "is_partial": get_vocabulary(array.labels).is_partial}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._cell = list(state["_cell"])
        mark_partial(self.labels, state.get("is_partial", False))

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def positions_in(self, labels: pd.Index) -> tuple[FlatSets, np.ndarray]:
        """Return the sets recoded to `labels`, and which rows lost items or are missing."""
        sets = self._recode_to(labels)
        if len(sets.codes) == len(self.flat.codes):
            return sets, self.isna()
        return sets, (sets.get_lengths() != self.flat.get_lengths()) | self.isna()

    def _recode_to(self, labels: pd.Index) -> FlatSets:
        if labels is self.labels:
            return self.flat
        new_ids = get_vocabulary(labels).find(get_vocabulary(self.labels).objects)
        return self.recode_items(new_ids, labels).flat

    def recode_items(self, new_ids: np.ndarray, labels: pd.Index) -> Self:
        """Replace each item id by its index `new_ids[id]` in `labels`, or drop it if that is -1."""
        return type(self)(
            recode_sorted_sets(self.flat, new_ids, len(labels)), labels, self._missing
        )

    def _find_used_items(self) -> np.ndarray:
        return find_used_items(self.flat, len(self.labels))

    def _coerce_operands(self, values: Any) -> Self:
        return self._from_sequence(values)

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        scalars = scalars.array if isinstance(scalars, pd.Series | pd.Index) else scalars
        if isinstance(scalars, ItemsetRows) and not isinstance(scalars, cls):
            raise TypeError(f"expected a column of itemsets, not of dtype {scalars.dtype}")
        return scalars.copy() if isinstance(scalars, cls) else cls(*encode_itemsets(scalars))

    @classmethod
    def _from_sequence_of_strings(cls, strings: Any, *, dtype: Any, copy: bool = False) -> Self:
        array = cls._from_sequence(parse_itemsets(strings))
        mark_partial(array.labels)
        return array

    def __len__(self) -> int:
        return self.flat.set_count

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in (*self.flat, self._missing) if a is not None)

    def isna(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self._missing is None else self._missing.copy()

    def copy(self) -> Self:
        return type(self)(*self._cell[0])

    def _resolve_rows(self, key: Any) -> Any:
        """Return the row indices that `key` selects, in time independent of the array length."""
        if isinstance(key, tuple):
            parts = [part for part in key if part is not Ellipsis] or [slice(None)]
            if len(parts) > 1 or len(key) > 2:
                raise IndexError("too many indices for array.")
            key = parts[0]
        if isinstance(key, slice) or key is Ellipsis:
            return np.arange(*(slice(None) if key is Ellipsis else key).indices(len(self)))
        rows = np.asarray(check_array_indexer(self, key))
        if rows.dtype == bool and rows.ndim:
            return np.flatnonzero(rows)
        if rows.dtype.kind not in "iu" or rows.ndim > 1:
            raise IndexError(
                "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
                "and integer or boolean arrays are valid indices"
            )
        if (out_of_bounds := rows[(rows < -len(self)) | (rows >= len(self))]).size:
            raise IndexError(
                f"index {out_of_bounds[0]} is out of bounds for axis 0 with size {len(self)}"
            )
        return np.where(rows < 0, rows + len(self), rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.indices(len(self)) == (0, len(self), 1):
            view = self.copy()
            view._cell, view._readonly = self._cell, self._readonly
            return view
        is_valid_integer = type(key) is int and 0 <= key < len(self)
        rows = key if is_valid_integer else self._resolve_rows(key)
        if not is_valid_integer and rows.ndim:
            return self._take(rows)
        (offsets, codes), _, missing = self._cell[0]
        if missing is not None and missing[rows]:
            return np.nan
        return self._create_element(codes[offsets[rows] : offsets[rows + 1]])

    def _create_element(self, codes: np.ndarray) -> Any:
        return Itemset(get_vocabulary(self.labels).objects.take(codes))

    def _take(self, rows: np.ndarray) -> Self:
        missing = None if self._missing is None else self._missing[rows]
        return type(self)(take_sets(self.flat, rows), self.labels, missing)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        rows = np.asarray(indices, np.int64)
        if rows.size and not len(self) and (not allow_fill or rows.max() >= 0):
            raise IndexError("cannot do a non-empty take from an empty axes: out of bounds.")
        min_index = rows.min(initial=0)
        if min_index >= 0:
            return self._take(rows)
        if not allow_fill:
            return self._take(self._resolve_rows(rows))
        if min_index < -1:
            raise ValueError(f"With allow_fill, indices must be at least -1, not {min_index}.")
        if rows.max() >= len(self):
            raise IndexError(f"an index is out of bounds for {len(self)} itemsets")
        return self._append_rows(self._from_sequence([fill_value]))[rows]

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._readonly:
            raise ValueError("Cannot modify read-only array")
        rows = self._resolve_rows(key)
        if not rows.ndim and isinstance(value, ExtensionArray):
            raise ValueError("Cannot assign several itemsets to one row.")
        is_scalar = isinstance(value, self._scalar_type) or not pd.api.types.is_list_like(value)
        values = self._from_sequence([value] if is_scalar or not rows.ndim else value)
        if len(values) not in (1, rows.size):
            raise ValueError(f"Cannot assign {len(values)} itemsets to {rows.size} rows.")
        if rows.size:
            sources = np.arange(len(self))
            sources[rows.ravel()] = len(self) + np.arange(len(values))
            self._cell[0] = self._append_rows(values)._take(sources)._cell[0]

    def _putmask(self, mask: np.ndarray, value: Any) -> None:
        is_aligned = isinstance(value, np.ndarray | ExtensionArray | pd.Index | pd.Series)
        self[mask] = value[mask] if is_aligned else value

    def _where(self, mask: np.ndarray, value: Any) -> Self:
        result = self.copy()
        result._putmask(~mask, value)
        return result

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        labels = merge_labels([part.labels for part in to_concat])
        sets = concat_sets([part._recode_to(labels) for part in to_concat])
        return cls(sets, labels, np.concatenate([part.isna() for part in to_concat]))

    def _append_rows(self, other: Self) -> Self:
        return self._concat_same_type([self, other])

    @classmethod
    def _from_scalars(cls, scalars: Any, *, dtype: Any) -> Self:
        # pandas passes the results of a user's function: `apply(sorted)` must keep its lists.
        are_elements = (isinstance(value, dtype.type) or is_missing(value) for value in scalars)
        if not all(are_elements) or (len(scalars) and all(map(is_missing, scalars))):
            raise TypeError(f"These values are not of dtype {dtype}.")
        return cls._from_sequence(scalars)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array of itemsets.")
        objects = collect_objects(self, len(self))
        if dtype is not None and np.dtype(dtype).kind in "US":
            objects = to_object_array(list(map(str, objects)))
        return objects if dtype is None else objects.astype(dtype, copy=False)

    def to_numpy(self, *args: Any, **kwargs: Any) -> np.ndarray:
        # The result is always new, so it need not be read-only when this array is.
        return ExtensionArray.to_numpy(self.copy(), *args, **kwargs)

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return lambda element: str(element).translate(_ESCAPES)

    def isin(self, values: Any) -> np.ndarray:
        others = self._coerce_operands(values)
        sets, has_unknown_item = others.positions_in(self.labels)
        found = SetIndex(take_sets(sets, np.flatnonzero(~has_unknown_item))).find(self.flat) >= 0
        if self._missing is not None:
            found[self._missing] = pd.isna(values).any()
        return found

    def _find_first_equal_rows(self) -> np.ndarray:
        firsts = SetIndex(self.flat).firsts
        if self._missing is not None:  # Missing rows are stored as empty sets.
            for is_in_group in (self._missing, (self.flat.get_lengths() == 0) & ~self._missing):
                firsts[is_in_group] = is_in_group.argmax()
        return firsts

    def factorize(self, use_na_sentinel: bool = True) -> tuple[np.ndarray, Self]:
        group_numbers, distinct = factorize_first_indices(self._find_first_equal_rows())
        if use_na_sentinel and self._missing is not None:
            na_group = group_numbers[self._missing.argmax()]
            group_numbers = np.where(self._missing, -1, group_numbers - (group_numbers > na_group))
            distinct = np.delete(distinct, na_group)
        return group_numbers, self.copy() if len(distinct) == len(self) else self._take(distinct)

    def unique(self) -> Self:
        return self.factorize(use_na_sentinel=False)[1]

    def duplicated(self, keep: Any = "first") -> np.ndarray:
        firsts = self._find_first_equal_rows()
        if keep == "first":
            return firsts != np.arange(len(self))
        return pd.Index(firsts, copy=False).duplicated(keep)

    def value_counts(self, dropna: bool = True) -> pd.Series:
        group_numbers, distinct = self.factorize(use_na_sentinel=dropna)
        counts = np.bincount(group_numbers + 1, minlength=1)[1:]
        return pd.Series(counts, pd.Index(distinct), name="count", copy=False)

    def _mode(self, dropna: bool = True) -> Self:
        counts = self.value_counts(dropna)
        return counts.index[counts == counts.max()].sort_values().array

    def searchsorted(self, value: Any, side: Any = "left", sorter: Any = None) -> Any:
        is_scalar = isinstance(value, self._scalar_type)
        ranks = self._append_rows(
            self._from_sequence([value] if is_scalar else value)
        )._values_for_argsort()
        return ranks[: len(self)].searchsorted(
            ranks[-1] if is_scalar else ranks[len(self) :], side, sorter
        )


def drop_unused_labels[Rows: ItemsetRows](arrays: list[Rows]) -> list[Rows]:
    """Return arrays that share their labels, without the labels that none of them uses.

    Everything that stores or exports itemsets calls this, so that no other input label leaks.
    """
    labels = arrays[0].labels
    is_used = np.any([array._find_used_items() for array in arrays], axis=0)
    if is_used.all():
        return arrays
    labels, new_ids = mark_partial(select_labels(labels, is_used)), np.cumsum(is_used) - 1
    new_ids[~is_used] = -1
    return [array.recode_items(new_ids, labels) for array in arrays]

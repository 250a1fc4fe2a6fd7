"""`Series.sets`: vectorised operations on a column of itemsets."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bitmine.errors import ResultTooLarge
from bitmine.itemsets.array import ItemsetArray, as_itemset_array
from bitmine.itemsets.arrow import join_labels
from bitmine.itemsets.flat import find_used_items
from bitmine.itemsets.kernels.matching import mark_cells
from bitmine.itemsets.labels import (
    build_label_index,
    get_vocabulary,
    mark_partial,
    select_labels,
    to_item_list,
)
from bitmine.itemsets.rows import ItemsetRows
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import map_chunks


@pd.api.extensions.register_series_accessor("sets")
class SetsAccessor:
    """Methods on a column of itemsets, or of Python sets.

    A list or set is several items, and anything else is one. Every test is False for a
    missing row.

    Parameters
    ----------
    series : pandas.Series
        The column, which pandas passes on access to `series.sets`.

    Examples
    --------
    >>> column = pd.Series([{"tea", "jam"}, {"tea"}], dtype="itemset")
    >>> column[column.sets.contains("jam")]
    0    {jam, tea}
    dtype: itemset
    """

    def __init__(self, series: pd.Series) -> None:
        if series.dtype.kind != "O" or isinstance(series.dtype, pd.StringDtype):
            raise AttributeError(f".sets needs a column of itemsets, not of {series.dtype}")
        self._series = series

    @property
    def _array(self) -> ItemsetArray:
        values = self._series.array
        is_encoded = isinstance(values, ItemsetRows)  # A sequential pattern gives its set of items.
        return as_itemset_array(values.astype("itemset", copy=False) if is_encoded else values)

    def _wrap_values(self, values: Any) -> pd.Series:
        return pd.Series(values, self._series.index, name=self._series.name, copy=False)

    def len(self) -> pd.Series:
        """Count the items of each set.

        Returns
        -------
        pandas.Series of int

        Examples
        --------
        >>> pd.Series([{"a", "b"}, {"c"}]).sets.len().tolist()
        [2, 1]
        """
        array = self._array
        lengths, missing = array.flat.get_lengths(), array.isna()
        return self._wrap_values(np.where(missing, np.nan, lengths) if missing.any() else lengths)

    def contains(self, items: Any) -> pd.Series:
        """Test whether each set contains all of `items`.

        Parameters
        ----------
        items : hashable, list or set
            One item, or a collection of items.

        Returns
        -------
        pandas.Series of bool

        Examples
        --------
        >>> pd.Series([{"a", "b"}, {"a"}]).sets.contains(["a", "b"]).tolist()
        [True, False]
        """
        array, required_items = self._array, dict.fromkeys(to_item_list(items))
        return self._wrap_values(
            (array.count_items_among(required_items) == len(required_items)) & ~array.isna()
        )

    def contains_any(self, items: Any) -> pd.Series:
        """Test whether each set contains at least one of `items`.

        Parameters
        ----------
        items : hashable, list or set
            One item, or a collection of items.

        Returns
        -------
        pandas.Series of bool

        Examples
        --------
        >>> pd.Series([{"a"}, {"b"}, {"c"}]).sets.contains_any(["a", "b"]).tolist()
        [True, True, False]
        """
        return self._wrap_values(self._array.count_items_among(to_item_list(items)) > 0)

    def issubset(self, items: Any) -> pd.Series:
        """Test whether each set is a subset of `items`.

        Parameters
        ----------
        items : hashable, list or set
            One item, or a collection of items.

        Returns
        -------
        pandas.Series of bool

        Examples
        --------
        >>> pd.Series([{"a"}, {"a", "c"}, {"b"}]).sets.issubset(["a", "b"]).tolist()
        [True, False, True]
        """
        array = self._array
        return self._wrap_values(
            (array.count_items_among(to_item_list(items)) == array.flat.get_lengths())
            & ~array.isna()
        )

    def rename(self, mapping: Mapping[Any, Hashable] | pd.Series | Callable) -> pd.Series:
        """Replace labels. Items that get the same label are merged.

        Parameters
        ----------
        mapping : dict, pandas.Series or callable
            The new label of each old one. Labels that are not keys are unchanged.

        Returns
        -------
        pandas.Series of itemset

        Examples
        --------
        >>> pd.Series([{1, 2}, {3}]).sets.rename({1: "tea", 2: "jam"}).tolist()
        [{tea, jam}, {3}]
        """
        array = self._series.array if isinstance(self._series.array, ItemsetRows) else self._array
        old_labels = get_vocabulary(array.labels).objects
        if callable(mapping):
            new_labels = list(map(mapping, old_labels))
        elif isinstance(mapping, Mapping | pd.Series):
            names = dict(mapping.items())
            new_labels = list(map(names.get, old_labels, old_labels))
        else:
            raise TypeError(f"mapping must be a dict, a Series or a function, not {mapping!r}")
        labels = build_label_index(dict.fromkeys(new_labels))
        mark_partial(labels, get_vocabulary(array.labels).is_partial)
        return self._wrap_values(
            array.recode_items(get_vocabulary(labels).find(new_labels), labels)
        )

    def join(self, sep: str = ", ") -> pd.Series:
        """Join the labels of each set into a string.

        Parameters
        ----------
        sep : str, default ", "
            The separator.

        Returns
        -------
        pandas.Series of str

        Examples
        --------
        >>> pd.Series([{"tea", "jam"}, {1, 2}]).sets.join(" + ").tolist()
        ['jam + tea', '1 + 2']
        """
        if not isinstance(sep, str):
            raise TypeError(f"sep must be a string, not {sep!r}")
        array = self._array
        names = pa.array(map(str, get_vocabulary(array.labels).objects), pa.large_string())
        texts, missing = (
            self._wrap_values(join_labels(array.flat, names, sep).to_pandas().array),
            array.isna(),
        )
        return texts.mask(missing) if missing.any() else texts

    def to_onehot(self) -> pd.DataFrame:
        """Convert to one-hot format.

        Returns
        -------
        pandas.DataFrame of bool
            One column for each item that occurs, in item order.

        Examples
        --------
        >>> pd.Series([{"a", "b"}, {"b"}]).sets.to_onehot()
               a     b
        0   True  True
        1  False  True
        """
        array = self._array
        sets, context = array.flat, ExecutionContext(progress=False)
        is_used = find_used_items(sets, len(array.labels), context)
        shape = (int(is_used.sum()), sets.set_count)
        if not context.can_allocate(shape[0] * shape[1]):
            raise ResultTooLarge(
                f"A frame of {shape[1]:,} itemsets by {shape[0]:,} items would not fit in memory. "
                "Take fewer rows, or use explode() for a long table."
            )
        cells, column_offsets = np.zeros(shape, bool), (np.cumsum(is_used) - 1) * sets.set_count
        map_chunks(
            lambda rows: mark_cells(
                sets.get_bounds(rows), sets.codes, column_offsets + rows.start, cells
            ),
            sets.set_count,
            context,
        )
        return pd.DataFrame(
            cells.T, self._series.index, select_labels(array.labels, is_used), copy=False
        )

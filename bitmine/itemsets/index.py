"""Itemsets as an index and as a merge key. Pickles name this module."""

import functools
from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.reshape import merge

from bitmine.itemsets.rows import ItemsetRows

_SAMPLE_ROWS = 256


class ItemsetIndex(pd.Index):
    """An index that detects that it is unsorted from a sample, without creating every `Itemset`.

    `merge` tests its keys for monotonicity, and a million `Itemset` objects take a gigabyte.
    """

    @property
    def is_monotonic_increasing(self) -> bool:
        step = len(self) // _SAMPLE_ROWS
        if step > 1 and not self[::step].is_monotonic_increasing:
            return False
        return super().is_monotonic_increasing

    # pandas sets these for a plain index of an extension dtype, but not for a subclass.

    _can_use_libjoin = False

    def _get_engine_target(self) -> Any:
        return self.to_numpy(object)


def _has_itemset_dtype(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "index_class", None) is ItemsetIndex


def _validate_merge_keys(left_key: Any, right_key: Any) -> None:
    """Raise `TypeError` if one key has the itemset dtype and the other contains non-sets."""
    for key, other_key in ((left_key, right_key), (right_key, left_key)):
        if _has_itemset_dtype(key) and not _has_itemset_dtype(other_key):
            for value in other_key[pd.notna(other_key)]:
                if not isinstance(value, Set):
                    raise TypeError(
                        f"Cannot merge itemsets with a column of other values, such as {value!r}. "
                        "Call explode() on the itemset column first, for one row per item."
                    )


def _encode_merge_keys(left_key: Any, right_key: Any, sort: bool) -> list[np.ndarray]:
    """Return integers that are equal where the itemsets are, and with `sort` in their order."""
    keys = left_key._append_rows(right_key)
    codes = keys._values_for_argsort() if sort else keys.factorize()[0]
    codes[keys.isna()] = len(keys)
    return np.split(codes, [len(left_key)])


def _install_merge_hooks() -> None:
    """Wrap two functions of `merge`, which has no extension hook that sees both of its keys.

    Without the first, itemsets silently match no item label. Without the second, pandas needs a
    Python object for each row. Keys of other dtypes pass through unchanged.
    """
    try:
        coerce_keys = merge._MergeOperation._maybe_coerce_merge_keys
        factorize_keys = merge._factorize_keys
    except AttributeError:  # Another pandas version.
        return

    @functools.wraps(coerce_keys)
    def validate_and_coerce_keys(self: Any) -> None:
        for left_key, right_key in zip(self.left_join_keys, self.right_join_keys, strict=False):
            _validate_merge_keys(left_key, right_key)
        if (
            self.left_index
            and self.right_index
            and self.left.index.nlevels == self.right.index.nlevels
        ):
            _validate_merge_keys(self.left.index, self.right.index)
        coerce_keys(self)

    @functools.wraps(factorize_keys)
    def encode_and_factorize_keys(
        lk: Any, rk: Any, sort: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(lk, ItemsetRows) and isinstance(rk, ItemsetRows):
            lk, rk = _encode_merge_keys(lk, rk, sort)
        return factorize_keys(lk, rk, sort, *args, **kwargs)

    merge._MergeOperation._maybe_coerce_merge_keys = validate_and_coerce_keys
    merge._factorize_keys = encode_and_factorize_keys


_install_merge_hooks()

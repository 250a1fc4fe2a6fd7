"""The pandas column of sequential patterns. Pickles name this module and its classes."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import partial
from itertools import chain, islice
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionDtype, register_extension_dtype

from bitmine.itemsets import Itemset, ItemsetArray, ItemsetDtype
from bitmine.itemsets.arrow import compute_portable_keys, join_labels
from bitmine.itemsets.element import is_missing
from bitmine.itemsets.flat import FlatSets, get_code_dtype, recode_items
from bitmine.itemsets.labels import get_vocabulary
from bitmine.itemsets.ordering import argsort_by_keys
from bitmine.itemsets.rows import ItemsetRows
from bitmine.primitives.csr import compute_offsets
from bitmine.runtime import ExecutionContext
from bitmine.sequences.kernels.ordering import write_pattern_keys

EVENT_TYPES = (Set, list, np.ndarray)
EVENT_SEPARATOR = " -> "
_SEPARATOR_PATTERN = re.compile(r"(?<=\}) -> (?=\{)")


def to_event_list(events: Iterable[Any]) -> list[Any]:
    """Return each event as a collection. A set or a list is several items; a tuple is one."""
    return [event if isinstance(event, EVENT_TYPES) else (event,) for event in events]


def compute_pattern_order(
    patterns: FlatSets, counts: np.ndarray, context: ExecutionContext | None = None
) -> np.ndarray:
    """Return the permutation that sorts by count descending, then length, then codes."""
    max_count, max_length = int(counts.max(initial=0)), patterns.get_lengths().max(initial=0)
    maxima = max_count - counts.min(initial=max_count), max_length, patterns.codes.max(initial=1)
    key_layout: Any = max_count, *(int(maximum).bit_length() for maximum in maxima)
    key_writer = partial(write_pattern_keys, (*patterns,), counts, key_layout)
    return argsort_by_keys(len(counts), key_writer, context)


class SequentialPattern(tuple[Itemset, ...]):
    """A tuple of itemsets, one per event, that prints with arrows.

    Parameters
    ----------
    events : iterable of Itemset

    Examples
    --------
    >>> SequentialPattern([Itemset("ac"), Itemset("b")])
    {a, c} -> {b}
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return EVENT_SEPARATOR.join(map(repr, self))


@register_extension_dtype
class SequentialPatternDtype(ExtensionDtype):
    """The dtype of a column of sequential patterns, whose name is "sequential_pattern"."""

    name = "sequential_pattern"
    type = SequentialPattern

    @classmethod
    def construct_array_type(cls) -> Any:
        return SequentialPatternArray

    def __from_arrow__(self, lists: pa.Array | pa.ChunkedArray) -> "SequentialPatternArray":
        lists = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
        events = ItemsetDtype().__from_arrow__(lists.flatten())
        return SequentialPatternArray.from_event_lists(lists, events)


class SequentialPatternArray(ItemsetRows):
    """Patterns as the codes of `kernels/state.py`. A row becomes an object only on access."""

    dtype = SequentialPatternDtype()
    _scalar_type = tuple

    @classmethod
    def from_events(cls, offsets: np.ndarray, events: ItemsetArray, missing: Any = None) -> Self:
        """Return the patterns `events[offsets[i]:offsets[i + 1]]`, without their empty events."""
        starts, item_ids = events.flat
        codes = item_ids.astype(get_code_dtype(2 * len(events.labels))) << 1 | 1
        codes[starts[:-1][events.flat.get_lengths() > 0]] -= 1
        return cls(FlatSets(starts[offsets], codes), events.labels, missing)

    @classmethod
    def from_event_lists(cls, lists: pa.Array, events: ItemsetArray) -> Self:
        """Invert `build_event_lists`, given the decoded cells of `lists` as `events`."""
        offsets = compute_offsets(lists.value_lengths().fill_null(0).to_numpy())
        missing = lists.is_null().to_numpy(zero_copy_only=False)
        return cls.from_events(offsets, events, missing)

    def get_events(self) -> tuple[np.ndarray, ItemsetArray]:
        """Return the arguments of `from_events`: the offsets, and the events of all patterns."""
        offsets, codes = self.flat
        starts = np.append(np.flatnonzero(codes & 1 == 0), len(codes))
        item_ids = (codes >> 1).astype(get_code_dtype(len(self.labels)), copy=False)
        return starts.searchsorted(offsets), ItemsetArray(FlatSets(starts, item_ids), self.labels)

    def build_event_lists(self, encode_events: Any) -> pa.Array:
        """Return a list per pattern of the Arrow cells that `encode_events` makes of its events."""
        offsets, events = self.get_events()
        mask = None if self._missing is None else pa.array(self._missing)
        return pa.LargeListArray.from_arrays(offsets, encode_events(events), mask=mask)

    def recode_items(self, new_ids: np.ndarray, labels: pd.Index) -> Self:
        offsets, events = self.get_events()
        return self.from_events(offsets, events.recode_items(new_ids, labels), self._missing)

    def _find_used_items(self) -> np.ndarray:
        return self.get_events()[1]._find_used_items()

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        scalars = scalars.array if isinstance(scalars, pd.Series | pd.Index) else scalars
        if isinstance(scalars, cls):
            return scalars.copy()
        rows = list(scalars)
        missing = np.array([not isinstance(row, tuple | list | np.ndarray) for row in rows], bool)
        for index in np.flatnonzero(missing):
            if not is_missing(rows[index]):
                raise TypeError(f"A pattern is a tuple of events, not {rows[index]!r}.")
            rows[index] = ()
        events = ItemsetArray._from_sequence(to_event_list(chain.from_iterable(rows)))
        return cls.from_events(compute_offsets(np.array([*map(len, rows)], int)), events, missing)

    @classmethod
    def _from_sequence_of_strings(cls, strings: Any, *, dtype: Any, copy: bool = False) -> Self:
        rows = [[] if is_missing(text) else _SEPARATOR_PATTERN.split(text) for text in strings]
        events = ItemsetArray._from_sequence_of_strings(chain.from_iterable(rows), dtype=None)
        lengths = np.array([*map(len, rows)], int)
        return cls.from_events(compute_offsets(lengths), events, lengths == 0)

    def _create_element(self, codes: np.ndarray) -> SequentialPattern:
        events = np.split(codes >> 1, np.flatnonzero(codes & 1 == 0))[1:]
        return SequentialPattern(map(super()._create_element, events))

    def __iter__(self) -> Iterator[Any]:
        offsets, events = self.get_events()
        itemsets = iter(events)
        for length, is_na in zip(np.diff(offsets).tolist(), self.isna().tolist(), strict=True):
            yield np.nan if is_na else SequentialPattern(islice(itemsets, length))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = pd.api.types.pandas_dtype(dtype)
        if isinstance(dtype, ItemsetDtype):
            item_ids = np.arange(2 * len(self.labels)) >> 1
            sets = recode_items(self.flat, item_ids, len(self.labels))
            return ItemsetArray(sets, self.labels, self._missing)
        if not isinstance(dtype, pd.StringDtype):
            return super().astype(dtype, copy)
        import pyarrow.compute as pc

        lists = self.build_event_lists(
            lambda events: pa.chunked_array(pa.array(events.astype("str"))).combine_chunks()
        )
        separator = pa.scalar(EVENT_SEPARATOR, lists.type.value_type)
        return dtype.__from_arrow__(pc.binary_join(lists, separator))

    def __arrow_array__(self, type: Any = None) -> pa.Array:
        lists = self.build_event_lists(pa.array)
        return lists if type is None else lists.cast(type)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented
        if isinstance(other, tuple) or is_missing(other):
            return self.isin([other]) & ~self.isna()
        if isinstance(other, Set) or not pd.api.types.is_list_like(other):
            raise TypeError(f"Patterns compare with tuples of events, such as ({other!r},).")
        if len(other) != len(self):
            raise ValueError("Lengths must match to compare; for one pattern, pass a tuple.")
        firsts = self._append_rows(self._from_sequence(other))._find_first_equal_rows()
        return (firsts[: len(self)] == firsts[len(self) :]) & ~self.isna()

    def _values_for_argsort(self) -> np.ndarray:
        """Sort by length, and then by labels."""
        group_numbers, distinct = self.factorize(use_na_sentinel=False)
        patterns = distinct.recode_items(get_vocabulary(self.labels).ranks, self.labels).flat
        order = compute_pattern_order(patterns, np.zeros(len(distinct), np.int64))
        return order.argsort().take(group_numbers)

    def _values_for_factorize(self) -> tuple[np.ndarray, Any]:
        """Return the keys that `merge` and `hash_pandas_object` use."""
        offsets, events = self.get_events()
        event_keys = pa.array(compute_portable_keys(events.flat, self.labels), pa.large_binary())
        keys = join_labels(FlatSets(offsets, np.arange(len(events))), event_keys, b"").to_numpy()
        return np.where(self.isna(), np.nan, keys), np.nan

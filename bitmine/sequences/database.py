"""`Sequences`, and the conversion of nested lists and long tables to integer arrays."""

import contextlib
import datetime
import reprlib
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from bitmine.itemsets import ItemsetArray
from bitmine.itemsets.flat import FlatSets, recode_items
from bitmine.itemsets.labels import get_item_ids
from bitmine.itemsets.matching import count_items_among
from bitmine.primitives.csr import CsrArrays, compute_offsets, group_by_key
from bitmine.runtime.arguments import validate_choice, validate_integer
from bitmine.sequences.array import EVENT_TYPES, SequentialPattern, to_event_list
from bitmine.transactions.baskets import factorize_baskets
from bitmine.transactions.frames import (
    as_frame,
    from_polars,
    is_frame,
    recode_values,
    require_columns,
)
from bitmine.transactions.labeled import factorize_labels, normalize_labels
from bitmine.transactions.long import (
    ItemSeparator,
    add_index_columns,
    describe_row,
    factorize_items,
    factorize_keys,
    to_column_list,
)
from bitmine.transactions.validation import InvalidDataError

MAX_DATABASE_SIZE = 1 << 29  # Keeps the search's offsets within int32.
_MAX_TICKS = 2**63 - 1


class MaxGap(NamedTuple):
    """A number of events or, if `is_duration`, of the unit of the database's times."""

    size: int
    is_duration: bool


class SequenceDatabase(NamedTuple):
    """Sequence `s` has the events `offsets[s]:offsets[s + 1]`."""

    offsets: np.ndarray  # int64
    events: FlatSets  # With int32 item ids.
    labels: pd.Index
    keys: pd.Index
    times: pd.Index | None  # By event, if they are dates or durations.
    max_event_size: int

    @property
    def sequence_count(self) -> int:
        return len(self.offsets) - 1

    def parse_max_gap(self, max_gap: Any) -> MaxGap | None:
        if not isinstance(max_gap, str | datetime.timedelta | np.timedelta64):
            if max_gap is None:
                return None
            return MaxGap(min(validate_integer("max_gap", max_gap), _MAX_TICKS), False)
        duration = pd.NaT
        if not isinstance(max_gap, str) or any(map(str.isalpha, max_gap)):  # "30" would be 30 ns.
            with contextlib.suppress(ValueError):
                duration = pd.Timedelta(max_gap)
        if not duration > pd.Timedelta(0):
            raise ValueError(
                "max_gap must be a number of events, or a positive duration in fixed units such as "
                f'"30D" or "15min", not {max_gap!r}.'
            )
        if not self.events.set_count:
            return MaxGap(1, True)
        if self.times is None:
            raise ValueError(
                f"max_gap={max_gap!r} needs a time column of dates or durations in "
                "Sequences.from_long. An integer max_gap counts events."
            )
        return MaxGap(min(duration // pd.Timedelta(1, self.times.unit), _MAX_TICKS), True)

    def get_gap_limit(self, max_gap: MaxGap | None) -> tuple[np.ndarray, int]:
        """Return the events' int64 times, empty unless `max_gap` is a duration, and the gap."""
        if max_gap is not None and max_gap.is_duration and self.times is not None:
            return self.times.asi8.copy(), max_gap.size
        return np.empty(0, np.int64), _MAX_TICKS if max_gap is None else max_gap.size


class Sequences:
    """Sequences of events, encoded once for mining and counting.

    Parameters
    ----------
    data : iterable of sequences
        Each sequence is a list or tuple of events, in order. An event is one item, or a set or
        list of items. A Series and a Polars or Arrow list column are accepted too.

    Attributes
    ----------
    items : pandas.Index
        The sorted item labels.
    index : pandas.Index
        The key of each sequence.

    Examples
    --------
    >>> sequences = Sequences([["a", "b"], [{"a", "c"}, "b"]])
    >>> sequences
    Sequences: 2 sequences, 4 events, 3 items
    >>> list(sequences)
    [{a} -> {b}, {a, c} -> {b}]
    """

    def __init__(self, data: Any) -> None:
        if isinstance(data, Sequences):
            data = data.database
        elif not isinstance(data, SequenceDatabase):
            index = data.index if isinstance(data, pd.Series) else None
            data = build_database(*_encode_sequences(data), index)
        self.database: SequenceDatabase = data
        self.items, self.index = data.labels, data.keys

    @classmethod
    def from_long(
        cls,
        frame: Any,
        sequence: Any,
        time: Hashable | None,
        item: Hashable,
        *,
        item_sep: ItemSeparator = None,
    ) -> Self:
        """Read a table with one line for each item of each event, in any order.

        Parameters
        ----------
        frame : pandas.DataFrame, polars.DataFrame or pyarrow.Table
        sequence : column name, or list of column names
            The key of each line's sequence.
        time : column name or None
            Dates, durations, numbers, an ordered categorical or ISO 8601 strings. The lines of a
            sequence that have equal times are one event. With None each line is an event, in the
            order of the table.
        item : column name
            A line whose item is missing adds no item. A cell may be a list of items.
        item_sep : str or False, optional
            Split the cells of `item` at this string, as in `Transactions.from_long`.

        Returns
        -------
        Sequences

        Examples
        --------
        >>> lines = pd.DataFrame({"user": 7, "day": [2, 1, 1], "product": ["jam", "tea", "egg"]})
        >>> list(Sequences.from_long(lines, sequence="user", time="day", item="product"))
        [{egg, tea} -> {jam}]
        """
        frame = as_frame(frame)
        keys = to_column_list(sequence, frame)
        names = [*keys, item, *([] if time is None else [time])]
        if not keys or not all(map(pd.api.types.is_hashable, names)) or len({*names}) < len(names):
            raise ValueError(f"sequence, time and item must name different columns, not {names}.")
        frame = add_index_columns(frame, names)
        require_columns(frame, names)
        entries = factorize_items(frame[item], item_sep, False)
        return cls(convert_events(frame, keys, time, *entries))

    def __len__(self) -> int:
        return self.database.sequence_count

    def __iter__(self) -> Iterator[SequentialPattern]:
        events = iter(ItemsetArray(self.database.events, self.items))
        return (SequentialPattern(islice(events, n)) for n in np.diff(self.database.offsets))

    def __repr__(self) -> str:
        counts = len(self), self.database.events.set_count, len(self.items)
        return "Sequences: {:,} sequences, {:,} events, {:,} items".format(*counts)

    def count(self, pattern: Any, *, max_gap: Any = None, unknown: str = "error") -> int:
        """Count the sequences that contain a pattern.

        Parameters
        ----------
        pattern : list or tuple of events, or one event
        max_gap : int, str or timedelta, optional
            As in `find_sequential_patterns`.
        unknown : {"error", "absent"}, default "error"
            Whether an item that the data does not have raises `ValueError` or gives the count 0.

        Returns
        -------
        int

        Examples
        --------
        >>> sequences = Sequences([["a", "x", "b"], [{"a", "c"}, "b"]])
        >>> sequences.count(["a", "b"]), sequences.count(["a", "b"], max_gap=1)
        (2, 1)
        """
        return int(self.cover(pattern, max_gap=max_gap, unknown=unknown).sum())

    def cover(self, pattern: Any, *, max_gap: Any = None, unknown: str = "error") -> pd.Series:
        """Test which sequences contain a pattern.

        Parameters
        ----------
        pattern, max_gap, unknown
            As in `count`.

        Returns
        -------
        pandas.Series of bool
            Indexed by the keys of the sequences.

        Examples
        --------
        >>> Sequences([["a", "b"], ["b", "a"]]).cover(["a", "b"]).tolist()
        [True, False]
        """
        validate_choice("unknown", unknown, ("error", "absent"))
        database, ends = self.database, None
        times, gap = database.get_gap_limit(database.parse_max_gap(max_gap))
        sequence_ids = np.arange(len(self)).repeat(np.diff(database.offsets))
        events = FlatSets(database.events.offsets, database.events.codes.view(np.uint32))
        for event in to_event_list(pattern if isinstance(pattern, list | tuple) else [pattern]):
            labels = set(normalize_labels(list(event)))
            item_ids = get_item_ids(labels, self.items, unknown == "absent")
            is_match = count_items_among(events, item_ids, len(self.items)) == len(labels)
            matches = np.flatnonzero(is_match)
            if ends is not None:  # The nearest earlier end of the prefix has the minimum gap.
                matches = matches[matches > ends.min(initial=len(is_match))]
                previous = ends[ends.searchsorted(matches) - 1]
                steps = times[matches] - times[previous] if len(times) else matches - previous
                is_near = steps.view(np.uint64) <= gap
                matches = matches[is_near & (sequence_ids[matches] == sequence_ids[previous])]
            ends = matches
        is_covered = np.full(len(self), ends is None)
        is_covered[sequence_ids[ends]] = True
        return pd.Series(is_covered, self.index)


def build_database(
    offsets: np.ndarray,
    events: CsrArrays,
    labels: list[Any],
    keys: pd.Index | None = None,
    times: pd.Index | None = None,
) -> SequenceDatabase:
    """Sort the labels and each event, and drop repeated and missing items (code -1)."""
    if len(offsets) + len(events.offsets) + len(events.items) > MAX_DATABASE_SIZE:
        raise ValueError(f"The sequences, events and items exceed {MAX_DATABASE_SIZE:,} in all.")
    item_ids, items = factorize_labels(normalize_labels(labels), sort=True)
    sets = FlatSets(events.offsets, recode_values(events.items, item_ids))
    if (max_size := sets.get_lengths().max(initial=0)) > 1 or sets.codes.min(initial=0) < 0:
        sets = FlatSets(sets.offsets, (sets.codes + 1).view(np.uint32))
        sets = recode_items(sets, np.arange(-1, len(items)), len(items))
        sets = FlatSets(sets.offsets, sets.codes.astype(np.int32))
        max_size = sets.get_lengths().max(initial=0)
    keys = pd.RangeIndex(len(offsets) - 1) if keys is None else keys
    times = times if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    return SequenceDatabase(offsets, sets, items, keys, times, int(max_size))


def convert_events(
    frame: pd.DataFrame,
    keys: list[Any],
    time: Hashable | None,
    entry_lines: np.ndarray | slice,
    codes: np.ndarray,
    labels: list[Any],
) -> SequenceDatabase:
    """Group lines into events. Line `entry_lines[i]` of `frame` has the item `labels[codes[i]]`."""
    sequence_ids, index = factorize_keys(frame, keys, "sequence key")
    if time is None:
        time_ranks, times = np.arange(len(frame)), pd.RangeIndex(len(frame))
    else:
        time_ranks, times = _rank_times(frame, time)
    line_keys = sequence_ids * np.int64(len(times)) + time_ranks
    event_keys, event_ids = np.unique(line_keys, return_inverse=True)
    offsets = event_keys.searchsorted(np.arange(len(index) + 1) * len(times))
    events = group_by_key(event_ids[entry_lines].astype(np.int32), codes, len(event_keys))
    return build_database(offsets, events, labels, index, times[event_keys % len(times)])


def _encode_sequences(data: Any) -> tuple[np.ndarray, CsrArrays, list[Any]]:
    """Return the sequence offsets, the events as indices into the labels, and the labels."""
    data = from_polars(data)
    if is_frame(data) or isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise TypeError(
            f"data must be an iterable of sequences, not {type(data).__name__}. For a table use "
            "Sequences.from_long(frame, sequence, time, item), and for a file read_sequences(path)."
        )
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = data.to_pylist()
    if type(data) is not list or not set(map(type, data)) <= {list, tuple}:
        data = list(map(_validate_sequence, data))
    with contextlib.suppress(TypeError):  # An event is a set or a list, which is not hashable.
        (offsets, codes), labels = factorize_baskets(data)
        if not any(issubclass(kind, EVENT_TYPES) for kind in set(map(type, labels))):
            return offsets, CsrArrays(np.arange(len(codes) + 1), codes), labels
    offsets = compute_offsets(np.fromiter(map(len, data), np.int64, len(data)))
    return offsets, *factorize_baskets(to_event_list(chain.from_iterable(data)))


def _validate_sequence(sequence: Any) -> tuple[Any, ...]:
    if isinstance(sequence, np.ndarray) and sequence.dtype.kind not in "mM":
        return tuple(sequence.tolist())
    if isinstance(sequence, Iterable) and not isinstance(sequence, str | bytes | Set | Mapping):
        return tuple(sequence)
    if pd.isna(sequence) is True:
        return ()
    raise TypeError(
        f"A sequence is an ordered list of events, not {reprlib.repr(sequence)}. Split a string "
        "first, and put a single event in a list."
    )


def _rank_times(frame: pd.DataFrame, name: Hashable) -> tuple[np.ndarray, pd.Index]:
    """Return each line's rank among the distinct times, and those times in ascending order."""
    column = frame[name]
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    if is_ordered and column.cat.categories.dtype.kind not in "mM":
        frame = column.cat.codes.where(column.notna()).to_frame(name)
    codes, values = factorize_keys(frame, [name], "time")
    if isinstance(values.dtype, pd.ArrowDtype):
        values = pd.Index(pa.array(values).to_pandas())
    times = values.to_timestamp() if isinstance(values, pd.PeriodIndex) else values.infer_objects()
    if times.dtype.kind not in "iufmM" and times.inferred_type != "decimal":
        times = pd.to_datetime(values, errors="coerce", format="ISO8601", utc=True)
        if times.hasnans:
            cells = frame.loc[times.isna()[codes], name]
            raise InvalidDataError(
                f"Column {name!r} has {cells.iloc[0]!r} at {describe_row(cells.index)}, which is "
                "neither a number nor an ISO 8601 time.",
                "Convert the column with pd.to_datetime(column, format=...) or pd.to_numeric.",
                *(({"time_format": f}, "if that is their format") for f in _guess_formats(cells)),
            )
    ranks, sorted_times = times.factorize(sort=True)
    return ranks.take(codes), sorted_times


def _guess_formats(times: pd.Series) -> list[str]:
    """Return the formats that the first time may have, with the day or the month first."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns if `dayfirst` is impossible.
        formats = [guess_datetime_format(str(times.iloc[0]), flag) for flag in (True, False)]
    return [*filter(None, dict.fromkeys(formats))]

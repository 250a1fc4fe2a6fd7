"""The records of a PrefixSpan search, and the kernel that indexes its input.

A pattern is an array of codes: `2 * item_id` for the first item of an event (an S-extension), and
`2 * item_id + 1` for each further item (an I-extension). Items ascend within an event.

A database of `size` positions is one int32 array: `2 * item_id` by position, then the event id by
position. A sentinel event id ends it. In the root database a dummy event precedes each sequence,
and is the match of the empty pattern; its item is the complement of the sequence's index. A
projected database is a subsequence of the root database. The occurrences of a pattern are the
ascending positions at which a match ends.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import VECTOR_WORDS, kernel, pointer, prefetch
from bitmine.primitives.csr import ArrayPair, get_csr_pointers

PADDING = 16  # The int32 lanes of one vector.
SENTINEL_EVENT = 2**31 - 1
ROOT_DATABASE = -1
# A child is 4 int32 values in the arena. Its occurrences are at offsets from the first child.
CODE, COUNT, START, STOP = range(4)
CHILD_SIZE = 4

# One pattern on the search path, with its frequent extensions.
FRAME = np.dtype(
    [
        ("database", "i8"),  # The arena offset of the children's database, or ROOT_DATABASE.
        ("database_size", "i8"),
        ("mask_words", "i8"),  # A bit for each word of the suffix masks that has a frequent item.
        ("is_perfect_extension", "i8"),  # Whether the only child follows every occurrence.
        ("children", "i8"),  # The arena offset of the children, which ascend by code.
        ("child_count", "i8"),
        ("next_child", "i8"),  # The children in next_child:stop_child are still to be visited.
        ("stop_child", "i8"),
        ("arena_top", "i8"),  # The first arena offset that this frame does not use.
        ("count", "i8"),
        ("prefix_count", "i8"),  # The count of the pattern without its last event; 0 if empty.
    ]
)

# The parameters and the mutable state of one worker.
STATE = np.dtype(
    [
        ("min_count", "i8"),
        ("min_len", "i8"),
        ("max_len", "i8"),
        ("min_confidence", "f8"),
        ("is_closed", "i8"),
        ("has_gap", "i8"),
        ("uses_first_match", "i8"),  # No gap and no multi-item event: one occurrence per sequence.
        ("depth", "i8"),  # The index of the top frame, or -1 when the task is finished.
        ("stamp", "i8"),  # Greater than every value in `SearchBuffers.stamps`.
        ("output_count", "i8"),
        ("visited_count", "i8"),
        ("cost", "i8"),  # Roughly the positions read in this time slice.
        ("cost_limit", "i8"),  # Another thread may lower it.
        ("required_arena_size", "i8"),
    ]
)


class SequenceIndex(NamedTuple):
    """The read-only input of all workers."""

    root: np.ndarray  # The root database, with `PADDING` unused positions at both ends.
    event_offsets: np.ndarray  # int32 by event: the root position of its first item.
    dummy_events: np.ndarray  # int32 by event: the dummy event of its sequence.
    window_stops: np.ndarray  # int32 by event: the first event that is too late to follow it.
    item_bits: np.ndarray  # int64 by item: its bit in a signature, or -1 if it is not indexed.
    # For closed patterns, int64 (sequences, 2, VECTOR_WORDS): the bits that occur once and twice.
    signatures: np.ndarray


class SearchBuffers(NamedTuple):
    """The arrays of one worker. The first four are scratch space."""

    visits: np.ndarray  # int64: at least one element per possible visit of `_scan_windows`.
    stamps: np.ndarray  # int64 by code.
    counters: np.ndarray  # int32: three arrays by code, each of at least 64 elements.
    frequent_set: np.ndarray  # An empty bitmap set of codes.
    frames: np.ndarray  # FRAME: frame `d` holds the patterns of length `d` as its children.
    path: np.ndarray  # int32, padded: `path[1 : d + 1]` is the current pattern of length `d`.
    arena: np.ndarray  # int32: a stack of projected databases, children and occurrences.
    output_rows: np.ndarray  # int64 (n, 3): each result's end offset, count and prefix count.
    output_codes: np.ndarray  # int32, padded.


@kernel
def build_index(
    offsets: np.ndarray,
    itemsets: ArrayPair,
    order: np.ndarray,
    times: np.ndarray,
    max_gap: int,
    index: SequenceIndex,
) -> None:
    """Fill `index`, which has `item_bits` and zeroed `signatures`, with the sequences in `order`.

    Sequence `s` has the events `offsets[s]:offsets[s + 1]` of `itemsets`. An event can follow
    another in a match if their int64 `times` differ by at most `max_gap`. If `times` is empty,
    the limit applies to their indices.
    """
    sequence_offsets, (item_offsets, items) = pointer(offsets), get_csr_pointers(itemsets)
    codes, events = pointer(index.root), pointer(index.root) + len(index.root) // 2
    event_offsets, window_stops = pointer(index.event_offsets), pointer(index.window_stops)
    dummy_events, event_times = pointer(index.dummy_events), pointer(times)
    position, dummy, last_rank = PADDING, 0, len(order) - 1
    for rank in range(len(order)):
        prefetch(sequence_offsets, pointer(order)[min(rank + 12, last_rank)])
        prefetch(item_offsets, sequence_offsets[pointer(order)[min(rank + 8, last_rank)]])
        prefetch(items, item_offsets[sequence_offsets[pointer(order)[min(rank + 4, last_rank)]]])
        start = sequence_offsets[pointer(order)[rank]]
        stop = sequence_offsets[pointer(order)[rank] + 1]
        shift, window_stop = dummy + 1 - start, start
        codes[position], events[position] = ~rank, dummy
        event_offsets[dummy], window_stops[dummy] = position, stop + shift
        dummy_events[dummy] = dummy
        position += 1
        for source in range(start, stop):
            if len(times) == 0:
                window_stop = source + 1 + min(max_gap, stop - source - 1)
            while (
                len(times)
                and window_stop < stop
                and (  # A negative difference has overflowed.
                    0 <= event_times[window_stop] - event_times[source] <= max_gap
                )
            ):
                window_stop += 1
            event = source + shift
            event_offsets[event], window_stops[event] = position, window_stop + shift
            dummy_events[event] = dummy
            for entry in range(item_offsets[source], item_offsets[source + 1]):
                codes[position], events[position] = 2 * items[entry], event
                bit = pointer(index.item_bits)[items[entry]]
                position += bit >= 0
                if len(index.signatures) and bit >= 0:
                    word = pointer(index.signatures) + (2 * VECTOR_WORDS * rank + (bit >> 6))
                    word[VECTOR_WORDS] |= word[0] & (1 << (bit & 63))
                    word[0] |= 1 << (bit & 63)
        dummy = stop + shift
    event_offsets[dummy], events[position] = position, SENTINEL_EVENT

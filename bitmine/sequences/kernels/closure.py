"""Closure checks: BIDE's backward scan, and a filter for patterns that were mined with a gap."""

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    bit_length,
    broadcast,
    cast_pointer,
    inline_function,
    kernel,
    load_vector,
    pointer,
    store_vector,
)
from bitmine.primitives.arrays import are_elements_equal
from bitmine.primitives.bitset import set_bit
from bitmine.primitives.csr import ArrayPair, get_csr_pointers
from bitmine.primitives.hash_table import (
    EMPTY_SLOT,
    HASH_MULTIPLIER,
    find_empty_slot,
    find_slot,
    mix_hash,
)
from bitmine.sequences.kernels.extensions import Occurrences, find_next
from bitmine.sequences.kernels.state import PADDING, SearchBuffers, SequenceIndex

type Pattern = tuple[Pointer, Pointer, int]  # Codes, the offsets of its events, and their number.


@inline_function
def may_have_common_item(
    index: SequenceIndex,
    buffers: SearchBuffers,
    events: Pointer,
    occurrences: Occurrences,
    length: int,
) -> bool:
    """Return False if the signatures prove that the pattern's sequences share no further item.

    `events` is the array that `occurrences` index. `buffers.visits` is overwritten.
    """
    positions, count = occurrences
    pattern_bits = pointer(buffers.visits)
    store_vector(pattern_bits, 0, broadcast(pattern_bits, 0))
    for offset in range(1, length + 1):
        set_bit(pattern_bits, pointer(index.item_bits)[pointer(buffers.path)[offset] >> 1])
    other_bits, common_bits = ~load_vector(pattern_bits, 0), broadcast(pattern_bits, -1)
    for row in range(count):
        dummy = pointer(index.dummy_events)[events[positions[row]]]
        sequence = ~pointer(index.root)[pointer(index.event_offsets)[dummy]]
        signature = pointer(index.signatures) + 2 * VECTOR_WORDS * sequence
        common_bits &= (load_vector(signature, 0) & other_bits) | load_vector(
            signature, VECTOR_WORDS
        )
        if (common_bits != 0) == 0:
            return False
    return True


@inline_function
def has_backward_extension(
    index: SequenceIndex,
    buffers: SearchBuffers,
    state: np.record,
    events: Pointer,
    occurrences: Occurrences,
    length: int,
    in_subtree: bool,
) -> bool:
    """Return whether an item fits before or into an event of the pattern in all its sequences.

    With `in_subtree` the item must also fit every descendant (BIDE's BackScan pruning). `events`
    is the array that `occurrences` index. `buffers.visits` is overwritten.
    """
    codes, pattern_offsets = (
        pointer(buffers.path) + 1,
        cast_pointer(pointer(buffers.visits), np.int32),
    )
    event_count = 0
    for offset in range(length):
        pattern_offsets[event_count] = offset
        event_count += 1 - (codes[offset] & 1)
    pattern_offsets[event_count] = length
    pattern = codes, pattern_offsets, event_count
    root, event_offsets = pointer(index.root), pointer(index.event_offsets)
    root_events, dummy_events = root + len(index.root) // 2, pointer(index.dummy_events)
    positions, occurrence_count = occurrences
    stamps, next_row, located_count = pointer(buffers.stamps), 0, 0

    # Slot 2 * i is a new event before event i, and slot 2 * i + 1 is event i itself.
    for slot in range(0, 2 * event_count, 1 + state.uses_first_match):
        event, is_within = slot >> 1, slot & 1
        itemset = codes + pattern_offsets[event]
        own_count = is_within * (pattern_offsets[event + 1] - pattern_offsets[event])
        # A descendant may match the last event anywhere, and may add any greater item to it.
        is_per_event = in_subtree and slot == 2 * event_count - 1
        max_code = codes[length - 1] if is_per_event else len(buffers.stamps)
        # An item that was in every round so far has the stamp `state.stamp`.
        state.stamp += 1
        min_stamp, sequence, common_count = 0, 0, own_count + 1
        while common_count > own_count:
            periods = pattern_offsets + (event_count + 1) * (2 * sequence + 1)
            if sequence == located_count:  # Most slots fail after a few sequences.
                if next_row == occurrence_count:
                    state.stamp += 1
                    return True
                dummy = dummy_events[events[positions[next_row]]]
                while next_row < occurrence_count and (
                    dummy_events[events[positions[next_row]]] == dummy
                ):
                    next_row += 1
                _locate_periods(index, state, pattern, dummy, in_subtree, periods)
                located_count += 1
            start, stop = periods[event], periods[event_count + 1 + event + is_within]
            state.cost += 2 * (stop - start + event_count)
            previous_count, common_count = common_count if sequence else -1, 0
            while start < stop and (is_per_event or common_count != previous_count):
                range_stop = stop
                if is_within:
                    range_stop = event_offsets[root_events[start] + 1]
                    if not _contains_itemset(root, start, range_stop, itemset, own_count):
                        start = range_stop
                        continue
                if is_per_event:
                    previous_count, common_count = -1, 0
                stamp = state.stamp
                for position in range(start, range_stop):
                    code = root[position]
                    old = stamps[code]
                    is_common = (old >= min_stamp) & (old <= stamp) & (code <= max_code)
                    stamps[code] = old + ((stamp + 1 - old) & -int(is_common))
                    common_count += is_common
                    if common_count == previous_count:
                        break
                start = range_stop
                if is_per_event:
                    min_stamp = state.stamp = stamp + 1
            if not is_per_event:
                min_stamp = state.stamp = state.stamp + 1
            sequence += 1
    state.stamp += 1
    return False


@inline_function
def _locate_periods(
    index: SequenceIndex,
    state: np.record,
    pattern: Pattern,
    dummy: int,
    ends_early: bool,
    out: Pointer,
) -> None:
    """Write two arrays of `event_count + 1` root positions for a sequence that has the pattern.

    The first holds the end of the earliest match of each prefix. The second holds the start of the
    latest match of each suffix, which with `ends_early` must end where the earliest match does.
    """
    codes, pattern_offsets, event_count = pattern
    root, event_offsets = pointer(index.root), pointer(index.event_offsets)
    root_events = root + len(index.root) // 2
    position = out[0] = event_offsets[dummy + 1]
    for event in range(event_count):
        itemset = codes + pattern_offsets[event]
        size, is_found = pattern_offsets[event + 1] - pattern_offsets[event], False
        while not is_found:
            start = find_next(root, position, itemset[0])
            position, is_found = start + 1, state.uses_first_match != 0
            if not is_found:
                position = event_offsets[root_events[start] + 1]
                is_found = _contains_itemset(root, start, position, itemset, size)
        out[event + 1] = position
    stop = out[2 * event_count + 1] = event_offsets[pointer(index.window_stops)[dummy]]
    position = position if ends_early else stop
    for event in range(event_count - 1, -1, -1):
        itemset = codes + pattern_offsets[event]
        size, is_found = pattern_offsets[event + 1] - pattern_offsets[event], False
        while not is_found:
            position = start = _find_previous(root, position, itemset[0])
            is_found = state.uses_first_match != 0
            if not is_found:
                position, stop = (
                    event_offsets[root_events[start]],
                    event_offsets[root_events[start] + 1],
                )
                is_found = _contains_itemset(root, start, stop, itemset, size)
        out[event_count + 1 + event] = position


@inline_function
def _find_previous(root: Pointer, stop: int, key: int) -> int:
    """Return the last position of `key` before `stop`. It must exist."""
    while True:
        stop -= PADDING
        matches = load_vector(root, stop) == key
        if matches:
            return stop + bit_length(matches) - 1


@inline_function
def _contains_itemset(root: Pointer, start: int, stop: int, itemset: Pointer, size: int) -> bool:
    """Return whether the ascending `root[start:stop]` has the items of `itemset[:size]`."""
    found_count = 0
    while found_count < size and start < stop and root[start] <= itemset[found_count]:
        found_count += root[start] == itemset[found_count] & ~1
        start += 1
    return found_count == size


@kernel
def mark_absorbed_patterns(
    patterns: ArrayPair,
    counts: np.ndarray,
    powers: np.ndarray,
    table: np.ndarray,
    is_closed: np.ndarray,
    start: int,
    stop: int,
    is_lookup: bool,
) -> None:
    """Clear `is_closed` for each pattern to which a row in `start:stop` adds one item at no loss.

    A first pass without `is_lookup` adds all rows to `table`, whose slots are (row, polynomial
    hash). `powers[i]` is `HASH_MULTIPLIER ** (i + 1)`.
    """
    offsets, all_codes = get_csr_pointers(patterns)
    for row in range(start, stop):
        codes, length = all_codes + offsets[row], offsets[row + 1] - offsets[row]
        full_hash = 0
        for offset in range(length):
            full_hash += mix_hash(codes[offset] + 1) * pointer(powers)[offset]
        if not is_lookup:
            slot = find_empty_slot(pointer(table), len(table), 2, full_hash)
            slot[0], slot[1] = row, full_hash
            continue
        prefix_hash, suffix_hash = full_hash, 0
        for removed in range(length - 1, -1, -1):
            prefix_hash -= mix_hash(codes[removed] + 1) * pointer(powers)[removed]
            subpattern_hash, next_code = prefix_hash, -1
            if removed + 1 < length:
                # The next item starts an event if the removed one did.
                next_code = codes[removed + 1] & (codes[removed] | ~1)
                tail_hash = mix_hash(next_code + 1) + suffix_hash
                subpattern_hash += tail_hash * pointer(powers)[removed]
                suffix_hash = (suffix_hash + mix_hash(codes[removed + 1] + 1)) * HASH_MULTIPLIER
            key = patterns, counts, is_closed, subpattern_hash, row, removed, next_code
            slot = find_slot(pointer(table), len(table), 2, subpattern_hash, _is_absorbed, key)
            if slot[0] != EMPTY_SLOT:
                pointer(is_closed)[slot[0]] = False


@inline_function
def _is_absorbed(slot: Pointer, key: tuple) -> bool:
    """Match the subpattern only while it is unmarked, so that each is compared in full once."""
    patterns, counts, is_closed, subpattern_hash, row, removed, next_code = key
    if slot[1] != subpattern_hash or not pointer(is_closed)[slot[0]]:
        return False
    offsets, all_codes = get_csr_pointers(patterns)
    codes, other = all_codes + offsets[row], all_codes + offsets[slot[0]]
    length = offsets[row + 1] - offsets[row]
    return (
        pointer(counts)[slot[0]] <= pointer(counts)[row]
        and offsets[slot[0] + 1] - offsets[slot[0]] == length - 1
        and are_elements_equal(other, codes, removed)
        and (next_code < 0 or other[removed] == next_code)
        and are_elements_equal(other + (removed + 1), codes + (removed + 2), length - removed - 2)
    )

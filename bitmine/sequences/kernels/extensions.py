"""Three ways to find the frequent extensions of a pattern, and their occurrences.

Each `extend_*` function fills `frame`, which starts as a copy of the parent's database fields with
no children, and with `children` and `arena_top` at the top of the arena. If the arena is too small
it sets `state.required_arena_size` instead, and can be called again.
"""

import numpy as np

from bitmine.jit import (
    Pointer,
    broadcast,
    cast_pointer,
    count_trailing_zeros,
    get_lane_count,
    get_lane_indices,
    inline_function,
    load_vector,
    pointer,
    popcount,
    prefetch,
    store_vector,
)
from bitmine.primitives.sorting import extract_sorted_values, insert_value
from bitmine.sequences.kernels.state import (
    CHILD_SIZE,
    CODE,
    COUNT,
    PADDING,
    ROOT_DATABASE,
    SENTINEL_EVENT,
    START,
    STOP,
    SearchBuffers,
    SequenceIndex,
)

type Occurrences = tuple[Pointer, int]  # The positions and their number.
MASK_BITS = 64
MAX_MASK_ITEMS = 256
_CODE_MASK = 2**32 - 1  # A visit is `position << 32 | code`.


@inline_function
def get_database(index: SequenceIndex, buffers: SearchBuffers, frame: np.record) -> Pointer:
    if frame.database == ROOT_DATABASE:
        return pointer(index.root)
    return pointer(buffers.arena) + frame.database


@inline_function
def find_next(values: Pointer, start: int, key: int) -> int:
    """Return the first index of `key` from `start` on. It must exist. Padding: one vector."""
    while True:
        matches = load_vector(values, start) == key
        if matches:
            return start + count_trailing_zeros(matches)
        start += get_lane_count(values)


@inline_function
def _reserve_arena(buffers: SearchBuffers, state: np.record, frame: np.record, size: int) -> bool:
    """Return whether the arena has `size` elements after the frame's top, plus padding."""
    state.required_arena_size = frame.arena_top + size + MAX_MASK_ITEMS + 2 * PADDING
    return state.required_arena_size <= len(buffers.arena)


@inline_function
def extend_perfectly(
    index: SequenceIndex,
    buffers: SearchBuffers,
    state: np.record,
    frame: np.record,
    occurrences: Occurrences,
) -> bool:
    """If one item directly follows every first match, make it the only child, and return True.

    That item can be inserted under every other extension, so no pattern there is closed.
    """
    positions, count = occurrences
    codes = get_database(index, buffers, frame)
    events, window_stops = codes + frame.database_size, pointer(index.window_stops)
    code = codes[positions[0] + 1] if count else -1
    for row in range(count):
        position = positions[row]
        if events[position + 1] >= window_stops[events[position]] or codes[position + 1] != code:
            return False
    if _reserve_arena(buffers, state, frame, CHILD_SIZE + count):
        child = pointer(buffers.arena) + frame.children
        child[CODE], child[COUNT] = code, count
        child[START], child[STOP] = CHILD_SIZE, CHILD_SIZE + count
        for row in range(count):
            child[CHILD_SIZE + row] = positions[row] + 1
        frame.child_count = 1
        frame.arena_top += CHILD_SIZE + count
    state.cost += count
    return True


@inline_function
def extend_by_masks(
    buffers: SearchBuffers,
    state: np.record,
    frame: np.record,
    occurrences: Occurrences,
    needs_occurrences: bool,
) -> None:
    """Count 64 extensions at once, by a positional popcount of the occurrences' suffix masks."""
    positions, count = occurrences
    stop = CHILD_SIZE * MASK_BITS * popcount(frame.mask_words)
    if not _reserve_arena(buffers, state, frame, stop + frame.database_size):
        return
    bit_codes, bits, suffix_masks = _get_mask_arrays(pointer(buffers.arena), frame)
    masks, counts = pointer(buffers.visits), pointer(buffers.counters)
    byte_counts = cast_pointer(counts + MASK_BITS, np.uint8)
    children, words, frame.mask_words = pointer(buffers.arena) + frame.children, frame.mask_words, 0
    while words:
        word = count_trailing_zeros(words)
        words &= words - 1
        word_masks = suffix_masks + word * frame.database_size
        for bit in range(0, MASK_BITS, PADDING):
            store_vector(counts, bit, broadcast(counts, 0))
        for start in range(0, count, 255):
            lanes = broadcast(masks, 0)
            for row in range(start, min(start + 255, count)):
                mask = masks[row] = word_masks[positions[row]]
                lanes += (broadcast(masks, mask) >> get_lane_indices()) & 0x0101010101010101
            store_vector(cast_pointer(byte_counts, masks), 0, lanes)
            for bit in range(MASK_BITS):
                counts[bit] += byte_counts[bit]
        frequent_bits = 0
        for bit in range(0, MASK_BITS, PADDING):
            frequent_bits |= (load_vector(counts, bit) >= state.min_count) << bit
        frequent_mask, cursors = 0, counts + MASK_BITS
        checked_bits = frequent_bits if state.is_closed and needs_occurrences else 0
        while frequent_bits:
            bit = count_trailing_zeros(frequent_bits)
            frequent_bits &= frequent_bits - 1
            frequent_mask |= 1 << _transpose_bit(bit)
            child = children + CHILD_SIZE * frame.child_count
            child[CODE], child[COUNT] = bit_codes[MASK_BITS * word + bit], counts[bit]
            child[START] = cursors[bit] = stop
            child[STOP] = stop = stop + counts[bit] * needs_occurrences
            frame.child_count += 1
        frame.mask_words |= int(frequent_mask != 0) << word
        state.cost += count
        for row in range(count if needs_occurrences and frequent_mask else 0):
            prefetch(bits, positions[min(row + 8, count - 1)])
            mask = masks[row] & frequent_mask
            while mask:
                bit = _transpose_bit(count_trailing_zeros(mask))
                mask &= mask - 1
                children[cursors[bit]] = find_next(bits, positions[row] + 1, MASK_BITS * word + bit)
                cursors[bit] += 1
        # BackScan for the new event: no pattern in a child's subtree is closed if another item
        # precedes the child's in every match. Such a child keeps its count, and no occurrences.
        child = children + CHILD_SIZE * (frame.child_count - popcount(frequent_mask))
        while checked_bits:
            own_bit = 1 << _transpose_bit(count_trailing_zeros(checked_bits))
            checked_bits &= checked_bits - 1
            row, cursor, skipped_mask = 0, child[START], frequent_mask & ~own_bit
            while skipped_mask and cursor < child[STOP]:
                if masks[row] & own_bit:
                    skipped_mask &= masks[row] & ~word_masks[children[cursor]]
                    cursor += 1
                row += 1
            child[STOP] = child[START] if skipped_mask else child[STOP]
            child += CHILD_SIZE
    frame.arena_top += stop


@inline_function
def _transpose_bit(bit: int) -> int:
    """Return the bit of a mask word that the positional popcount adds to byte `bit % 64`."""
    return (bit & 7) << 3 | (bit >> 3) & 7


@inline_function
def _get_mask_arrays(arena: Pointer, frame: np.record) -> tuple[Pointer, Pointer, Pointer]:
    """Return the three arrays that follow a database with masks.

    They are the code by bit index, the uint8 bit index by position, and for each mask word the
    int64 mask of the sequence's later items by position.
    """
    bit_codes = arena + (frame.database + 2 * frame.database_size)
    masks = bit_codes + (MAX_MASK_ITEMS + 2 * (frame.database_size // 8 + 1))
    return (
        bit_codes,
        cast_pointer(bit_codes + MAX_MASK_ITEMS, np.uint8),
        cast_pointer(masks, np.int64),
    )


@inline_function
def extend_by_scan(
    index: SequenceIndex,
    buffers: SearchBuffers,
    state: np.record,
    frame: np.record,
    occurrences: Occurrences,
    needs_occurrences: bool,
) -> None:
    """Count the extensions by a scan, and deliver their occurrences by a counting sort.

    Without a gap limit an infrequent extension stays infrequent in the subtree, so the children get
    a projected database of the frequent ones. It has masks if they are few enough.
    """
    codes = get_database(index, buffers, frame)
    events, arena = codes + frame.database_size, pointer(buffers.arena)
    visits, counts = pointer(buffers.visits), pointer(buffers.counters)
    cursors, frequent_codes = counts + len(buffers.stamps), counts + 2 * len(buffers.stamps)
    visit_count = _scan_windows(index, buffers, state, codes, events, occurrences)
    child_count = extract_sorted_values(buffers.frequent_set, frequent_codes)
    if not child_count:
        return
    kept_count, min_count = 0, state.min_count
    for visit_index in range(visit_count * needs_occurrences):
        visit = visits[kept_count] = visits[visit_index]
        kept_count += counts[visit & _CODE_MASK] >= min_count
    _, count = occurrences
    word_count = (child_count + MASK_BITS - 1) // MASK_BITS
    # Masks are slower than a scan if an occurrence has more mask words than later items.
    has_masks = state.uses_first_match and child_count <= MAX_MASK_ITEMS
    has_masks = has_masks and (word_count - 1) * count < kept_count
    word_count *= has_masks
    size = (CHILD_SIZE + 1) * child_count + (4 + 2 * word_count) * (kept_count + 1)
    if not _reserve_arena(buffers, state, frame, size):
        return

    is_projected, uses_first_match = needs_occurrences and not state.has_gap, state.uses_first_match
    if is_projected:
        frame.database, frame.database_size = (frame.arena_top + 1) & ~1, kept_count + 1
        frame.children = frame.database + 2 * frame.database_size
        frame.mask_words = (1 << word_count) - 1
        if has_masks:
            frame.children += MAX_MASK_ITEMS + 2 + frame.database_size * (8 * word_count + 1) // 4
    for child_index in range(child_count):
        code = frequent_codes[child_index]
        cursors[code] = counts[code] * (uses_first_match & needs_occurrences)
    for visit_index in range(0 if uses_first_match else kept_count):
        cursors[visits[visit_index] & _CODE_MASK] += 1
    children, stop = arena + frame.children, CHILD_SIZE * child_count
    for child_index in range(child_count):
        child, code = children + CHILD_SIZE * child_index, frequent_codes[child_index]
        child[CODE], child[COUNT] = code, counts[code]
        child[START], child[STOP] = stop, stop + cursors[code]
        cursors[code], counts[code], stop = stop, child_index, child[STOP] + 1
    frame.child_count, frame.arena_top = child_count, frame.children + stop

    if not is_projected:
        for visit_index in range(kept_count):
            code = visits[visit_index] & _CODE_MASK
            children[cursors[code]] = visits[visit_index] >> 32
            cursors[code] += 1
        return
    new_codes = arena + frame.database
    new_events = new_codes + frame.database_size
    new_position, previous_position, first_stamp = -1, -1, state.stamp
    stamps, dummy_events = pointer(buffers.stamps), pointer(index.dummy_events)
    state.stamp += len(index.dummy_events)
    for visit_index in range(kept_count):
        position, code = visits[visit_index] >> 32, visits[visit_index] & _CODE_MASK
        new_position += position != previous_position
        previous_position, event, cursor = position, events[position], cursors[code]
        stamp = first_stamp + dummy_events[event]
        cursors[code] = cursor + ((stamps[code] != stamp) | (uses_first_match == 0))
        stamps[code] = visits[new_position] = stamp
        # A repeated occurrence is overwritten, or lands in the padding element after the list.
        children[cursor] = new_position
        new_codes[new_position], new_events[new_position] = code & ~1, event
    new_events[new_position + 1] = SENTINEL_EVENT
    bit_codes, bits, suffix_masks = _get_mask_arrays(arena, frame)
    for child_index in range(child_count * has_masks):
        bit_codes[child_index] = frequent_codes[child_index]
    for word in range(word_count):
        word_masks, mask, next_stamp = suffix_masks + word * frame.database_size, 0, -1
        for position in range(new_position, -1, -1):
            stamp, bit = visits[position], counts[new_codes[position]]
            mask &= -int(stamp == next_stamp)
            word_masks[position], bits[position], next_stamp = mask, bit, stamp
            mask |= int(bit >> 6 == word) << _transpose_bit(bit)


@inline_function
def _scan_windows(
    index: SequenceIndex,
    buffers: SearchBuffers,
    state: np.record,
    codes: Pointer,
    events: Pointer,
    occurrences: Occurrences,
) -> int:
    """Write each occurrence of each extension to `buffers.visits`, and return their number.

    Positions ascend. The visited codes are counted, and the frequent ones added to `frequent_set`.
    """
    positions, count = occurrences
    first_stamp, window_stop, size = state.stamp, 0, 0
    state.stamp += len(index.dummy_events)
    for row in range(count):
        far_position = positions[min(row + 16, count - 1)]
        near_event = events[positions[min(row + 8, count - 1)]]
        prefetch(codes, far_position)
        prefetch(events, far_position)
        prefetch(pointer(index.dummy_events), near_event)
        prefetch(pointer(index.window_stops), near_event)
        position, event = positions[row] + 1, events[positions[row]]
        limits = first_stamp, first_stamp + pointer(index.dummy_events)[event], state.min_count
        while events[position] == event:
            size = _record_visit(buffers, position, codes[position] + 1, limits, size)
            if event < window_stop:  # The event is in the window of the previous occurrence.
                size = _record_visit(buffers, position, codes[position], limits, size)
            position += 1
        window_stop = pointer(index.window_stops)[event]
        last_position = positions[row + 1] if row + 1 < count else SENTINEL_EVENT
        while (events[position] < window_stop) & (position <= last_position):
            size = _record_visit(buffers, position, codes[position], limits, size)
            position += 1
    state.cost += 4 * size + 8 * count
    return size


@inline_function
def _record_visit(
    buffers: SearchBuffers, position: int, code: int, limits: tuple[int, int, int], size: int
) -> int:
    """Count `code` once per sequence. A stamp below the scan's first marks a stale count."""
    first_stamp, stamp, min_count = limits
    stamps, counts = pointer(buffers.stamps), pointer(buffers.counters)
    is_first = int(stamps[code] != stamp)
    count = (counts[code] & -int(stamps[code] >= first_stamp)) + is_first
    stamps[code], counts[code] = stamp, count
    pointer(buffers.visits)[size] = position << 32 | code
    if count == min_count and is_first:
        insert_value(buffers.frequent_set, code)
    return size + 1

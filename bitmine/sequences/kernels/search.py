"""The depth-first driver of PrefixSpan (Pei et al., 2001), with BIDE (Wang and Han, 2004)."""

import numpy as np

from bitmine.jit import Pointer, inline_function, kernel, pointer
from bitmine.primitives.arrays import copy_elements
from bitmine.sequences.kernels.closure import has_backward_extension, may_have_common_item
from bitmine.sequences.kernels.extensions import (
    Occurrences,
    extend_by_masks,
    extend_by_scan,
    extend_perfectly,
    get_database,
)
from bitmine.sequences.kernels.state import (
    CHILD_SIZE,
    CODE,
    COUNT,
    PADDING,
    START,
    STOP,
    SearchBuffers,
    SequenceIndex,
)

_NODE_COST = 32


@kernel
def search_patterns(
    index: SequenceIndex, buffers: SearchBuffers, states: np.ndarray, top_k_bound: np.ndarray
) -> None:
    """Visit patterns until the task ends, `cost_limit` is passed, or a buffer is full.

    `states` holds one STATE record. `top_k_bound` is empty, or the count and then the codes of the
    k-th best pattern so far.
    """
    state, output_rows = states[0], pointer(buffers.output_rows)
    while state.depth >= 0:
        length, parent = state.depth, buffers.frames[state.depth]
        if parent.next_child == parent.stop_child:
            state.depth -= 1
            continue
        row = 3 * state.output_count
        code_count = output_rows[row - 3] if row else 0
        if state.output_count == len(buffers.output_rows) or (
            code_count + length + PADDING > len(buffers.output_codes)
        ):
            return
        frame = buffers.frames[length + 1]
        is_result = _visit_child(index, buffers, state, parent, frame, top_k_bound)
        if state.required_arena_size > len(buffers.arena):
            return
        parent.next_child += 1
        if is_result and (
            frame.prefix_count == 0 or frame.count / frame.prefix_count >= state.min_confidence
        ):
            path, out = pointer(buffers.path) + 1, pointer(buffers.output_codes) + code_count
            copy_elements(path, out, length)
            output_rows[row], output_rows[row + 1] = code_count + length, frame.count
            output_rows[row + 2] = frame.prefix_count
            state.output_count += 1
        frame.next_child, frame.stop_child = 0, frame.child_count
        state.depth += (frame.child_count > 0) & (length < state.max_len)
        state.cost += _NODE_COST
        if state.cost > state.cost_limit:
            return


@inline_function
def _visit_child(
    index: SequenceIndex,
    buffers: SearchBuffers,
    state: np.record,
    parent: np.record,
    frame: np.record,
    top_k_bound: np.ndarray,
) -> bool:
    """Fill `frame` for the next child of `parent`, and return whether its pattern is a result."""
    children, length = pointer(buffers.arena) + parent.children, state.depth
    child = children + CHILD_SIZE * parent.next_child
    occurrences = children + child[START], child[STOP] - child[START]
    pointer(buffers.path)[length] = child[CODE]
    frame.database, frame.database_size = parent.database, parent.database_size
    frame.children = frame.arena_top = parent.arena_top
    frame.mask_words, frame.child_count = parent.mask_words, 0
    frame.count = child[COUNT] if length else 0
    frame.prefix_count = parent.prefix_count if child[CODE] & 1 else parent.count
    if length and _is_below_bound(buffers, state, child[COUNT], top_k_bound):
        return False
    if state.is_closed and child[START] == child[STOP]:  # The parent has pruned it.
        return False
    events = get_database(index, buffers, parent) + parent.database_size
    if length + 1 < state.min_len and not _can_reach_min_len(index, state, events, occurrences):
        return False
    state.visited_count += 1
    is_result, may_be_absorbed = length >= state.min_len, False
    if state.is_closed:
        frame.is_perfect_extension = state.uses_first_match and extend_perfectly(
            index, buffers, state, frame, occurrences
        )
        if frame.is_perfect_extension and parent.is_perfect_extension:
            return False  # The check at the end of the chain prunes whatever this one would.
        may_be_absorbed = may_have_common_item(index, buffers, events, occurrences, length)
        if may_be_absorbed and has_backward_extension(
            index, buffers, state, events, occurrences, length, True
        ):
            frame.child_count = 0
            return False
        if frame.is_perfect_extension:
            return False
    # A closed pattern needs the counts of its extensions, even at `max_len`.
    remaining_length = state.max_len + state.is_closed - length
    if remaining_length and frame.mask_words:
        extend_by_masks(buffers, state, frame, occurrences, remaining_length > 1)
    elif remaining_length:
        extend_by_scan(index, buffers, state, frame, occurrences, remaining_length > 1)
    extensions = pointer(buffers.arena) + frame.children
    for child_index in range(frame.child_count * state.is_closed):
        is_result &= extensions[CHILD_SIZE * child_index + COUNT] < frame.count
    if is_result and may_be_absorbed:
        return not has_backward_extension(index, buffers, state, events, occurrences, length, False)
    return is_result


@inline_function
def _can_reach_min_len(
    index: SequenceIndex, state: np.record, events: Pointer, occurrences: Occurrences
) -> bool:
    """Return whether `min_count` occurrences may be followed by enough items for `min_len`."""
    positions, count = occurrences
    event_offsets, long_count = pointer(index.event_offsets), 0
    for row in range(count - 1, -1, -1):
        event = events[positions[row]]
        stop = event_offsets[pointer(index.window_stops)[pointer(index.dummy_events)[event]]]
        long_count += state.depth + stop - event_offsets[event] > state.min_len
        if long_count == state.min_count:
            return True
    return False


@inline_function
def _is_below_bound(
    buffers: SearchBuffers, state: np.record, count: int, top_k_bound: np.ndarray
) -> bool:
    """Return whether every result in the current pattern's subtree sorts after `top_k_bound`."""
    if len(top_k_bound) == 0 or count != pointer(top_k_bound)[0]:
        return count < state.min_count
    min_length, bound_length = max(state.depth, state.min_len), len(top_k_bound) - 1
    if min_length != bound_length:
        return min_length > bound_length
    for offset in range(1, state.depth + 1):
        if pointer(buffers.path)[offset] != pointer(top_k_bound)[offset]:
            return pointer(buffers.path)[offset] > pointer(top_k_bound)[offset]
    return False

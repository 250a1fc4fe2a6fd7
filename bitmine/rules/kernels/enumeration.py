"""Rule enumeration, and the sort keys of rules.

From each antecedent, a resumable depth-first search adds items to the consequent. Confidence is
anti-monotone along a path, so the path ends where it is below the threshold.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import Pointer, bit_length, inline_function, kernel, pointer, prefetch, shift_right
from bitmine.primitives.sorted_array import find_lower_bound_padded
from bitmine.rules.kernels.graph import GraphEdges, GraphNodes, follow_edge

# The int32 fields of a rule record: three nodes, and a rank that orders the consequents of one
# antecedent. Consequents of equal rank are enumerated in order.
UNION, CONSEQUENT, ANTECEDENT, CONSEQUENT_RANK, RECORD_SIZE = range(5)
# A stack frame has UNION and CONSEQUENT, the item added last, and the range of untested edges.
ITEM, NEXT_EDGE, STOP_EDGE, FRAME_SIZE = range(2, 6)
_STEPS_PER_CALL = 400_000
_PREFETCH_DISTANCE = 16
_MAX_INT64 = 2**63 - 1


class EnumerationParameters(NamedTuple):
    min_confidence: float
    max_len: int
    max_consequent_length: int
    maximal_only: bool  # Keep only rules whose consequent cannot grow at the same support.
    excess_length: int  # The length of the longest frequent itemset, minus `max_len`.
    is_usable: np.ndarray  # bool per edge


class EnumerationState(NamedTuple):
    antecedents: np.ndarray  # int64 nodes
    cursor: np.ndarray  # The index in `antecedents` and the stack depth, initially 0.
    stack: np.ndarray  # int64, `max_len + 1` frames
    is_in_rule: np.ndarray  # bool per item, initially false


class RuleBuffers(NamedTuple):
    """Consequents are written only under `maximal_only`, with capacity for `max_len` items each."""

    records: np.ndarray
    consequent_offsets: np.ndarray
    consequent_codes: np.ndarray


@inline_function
def _write_consequent(out: RuleBuffers, rule_index: int, stack: Pointer, length: int) -> None:
    start = pointer(out.consequent_offsets)[rule_index]
    for index in range(length):
        pointer(out.consequent_codes)[start + index] = stack[(index + 1) * FRAME_SIZE + ITEM]
    pointer(out.consequent_offsets)[rule_index + 1] = start + length


@inline_function
def _prune_edges(
    frame: Pointer,
    counts: Pointer,
    edges: GraphEdges,
    is_in_rule: Pointer,
    remaining_length: int,
    excess_length: int,
) -> bool:
    """Keep the edges that can reach a closed itemset, or `remaining_length` more items.

    Return whether the frame's union is closed. Items are added in ascending order, so a closure
    item that is skipped is never added later.
    """
    offsets = pointer(edges.offsets)
    stop = offsets[frame[UNION] + 1]
    closed_stop, max_length_stop, missing_count = stop, stop - remaining_length + 1, 0
    for edge in range(offsets[frame[UNION]], stop):
        is_implied = counts[pointer(edges.targets)[edge]] == counts[frame[UNION]]
        if is_implied and not is_in_rule[pointer(edges.items)[edge]]:
            closed_stop = min(closed_stop, edge + 1)
            missing_count += 1
            if missing_count > excess_length:
                max_length_stop = min(max_length_stop, edge + 1)
                break
    frame[STOP_EDGE] = max(closed_stop, max_length_stop)
    return missing_count == 0


@inline_function
def _set_item_flags(flags: Pointer, nodes: GraphNodes, node: int, value: bool) -> None:
    for index in range(pointer(nodes.offsets)[node], pointer(nodes.offsets)[node + 1]):
        flags[pointer(nodes.codes)[index]] = value


@kernel
def enumerate_rules(
    nodes: GraphNodes,
    edges: GraphEdges,
    parameters: EnumerationParameters,
    state: EnumerationState,
    out: RuleBuffers,
) -> int:
    """Advance `state` by one time slice, or until `out` is full. Return the rule count."""
    counts, is_in_rule = pointer(nodes.counts), pointer(state.is_in_rule)
    stack, cursor, offsets = pointer(state.stack), pointer(state.cursor), pointer(edges.offsets)
    index, depth, rule_count, step_count = cursor[0], cursor[1], 0, 0
    while (
        index < len(state.antecedents)
        and rule_count < len(out.records)
        and step_count < _STEPS_PER_CALL
    ):
        step_count += 1
        antecedent = pointer(state.antecedents)[index]
        if depth == 0:
            stack[UNION], stack[CONSEQUENT], depth = antecedent, 0, 1
            stack[NEXT_EDGE], stack[STOP_EDGE] = offsets[antecedent], offsets[antecedent + 1]
            _set_item_flags(is_in_rule, nodes, antecedent, True)
        frame = stack + (depth - 1) * FRAME_SIZE
        edge = frame[NEXT_EDGE]
        if edge >= frame[STOP_EDGE]:
            depth -= 1
            if depth:
                is_in_rule[frame[ITEM]] = False
            else:
                _set_item_flags(is_in_rule, nodes, antecedent, False)
                index += 1
            continue
        frame[NEXT_EDGE] = edge + 1
        item, union = pointer(edges.items)[edge], pointer(edges.targets)[edge]
        if is_in_rule[item] or not pointer(parameters.is_usable)[edge]:
            continue
        if counts[union] / counts[antecedent] < parameters.min_confidence:
            continue
        child, length, is_result = frame + FRAME_SIZE, depth, True
        child[UNION], child[ITEM] = union, item
        child[CONSEQUENT] = follow_edge(edges, frame[CONSEQUENT], item)
        span = pointer(nodes.offsets) + antecedent
        max_length = min(parameters.max_consequent_length, parameters.max_len - (span[1] - span[0]))
        if length < max_length:
            is_in_rule[item] = True
            depth += 1
            start, stop = offsets[union], offsets[union + 1]
            child[NEXT_EDGE] = find_lower_bound_padded(pointer(edges.items), start, stop, item + 1)
            child[STOP_EDGE] = stop
            if parameters.maximal_only:
                step_count += (stop - start) >> 3
                is_result = _prune_edges(
                    child, counts, edges, is_in_rule, max_length - length, parameters.excess_length
                )
        if is_result:
            record = pointer(out.records) + rule_count * RECORD_SIZE
            record[UNION], record[ANTECEDENT] = union, antecedent
            record[CONSEQUENT] = child[CONSEQUENT]
            record[CONSEQUENT_RANK] = length if parameters.maximal_only else child[CONSEQUENT]
            if parameters.maximal_only:
                _write_consequent(out, rule_count, stack, length)
            rule_count += 1
    cursor[0], cursor[1] = index, depth
    return rule_count


@inline_function
def _append_field(bits: int, bit_offset: int, value: int, bit_count: int) -> tuple[int, int]:
    """Return `bits` with a field at `bit_offset` from the top, and the offset of the next field."""
    if -bit_count < bit_offset < 64:
        aligned = value << (64 - bit_count)
        bits |= shift_right(aligned, bit_offset) if bit_offset >= 0 else aligned << -bit_offset
    return bits, bit_offset + bit_count


@inline_function
def _get_descending_key(value: float) -> int:
    """Return an unsigned integer that decreases as `value` increases."""
    bits = int(np.float64(value + 0.0).view(np.int64))  # Adding 0 turns -0 into 0.
    return bits if bits < 0 else _MAX_INT64 - bits


@kernel
def write_rule_keys(
    records: np.ndarray,
    scores: np.ndarray,
    node_counts: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    window: tuple[int, int, int],
) -> bool:
    """OR a window of each row's sort key into `keys`, and return whether the sort keys are longer.

    A sort key is the rule's score, confidence and support, all inverted, and its sides' ranks.
    `window` is the number of bits to skip, the number to take, and their left shift in `keys`.
    """
    skipped_bits, bit_count, shift = window
    counts, row_indices, offset = pointer(node_counts), pointer(rows), 0
    count_bits, node_bits = bit_length(counts[0]), bit_length(len(node_counts))
    # A confidence has 6 bits of exponent, and two distinct ones differ by at least 1 / total**2.
    unused_bits = max(0, 51 - 2 * count_bits)
    has_score = skipped_bits < 64  # Otherwise the score is unused, and the first is in the cache.
    for index in range(len(rows)):
        later_row = row_indices[min(index + 2 * _PREFETCH_DISTANCE, len(rows) - 1)]
        prefetch(pointer(records), later_row * RECORD_SIZE)
        prefetch(pointer(scores), later_row * has_score)
        later_row = row_indices[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]
        prefetch(counts, pointer(records)[later_row * RECORD_SIZE + UNION])
        record = pointer(records) + row_indices[index] * RECORD_SIZE
        count = counts[record[UNION]]
        score_key = _get_descending_key(pointer(scores)[row_indices[index] * has_score])
        confidence = count / counts[record[ANTECEDENT]]
        confidence_key = _get_descending_key(confidence) - _get_descending_key(1.0)
        bits, offset = _append_field(0, -skipped_bits, score_key, 64)
        bits, offset = _append_field(bits, offset, confidence_key >> unused_bits, 58 - unused_bits)
        bits, offset = _append_field(bits, offset, counts[0] - count, count_bits)
        bits, offset = _append_field(bits, offset, record[ANTECEDENT], node_bits)
        bits, offset = _append_field(bits, offset, record[CONSEQUENT_RANK], node_bits)
        pointer(keys)[index] |= shift_right(bits, 64 - bit_count) << shift
    return offset > bit_count

"""The policy for all frequent itemsets, by LCM's hypercube decomposition.

No sibling is removed, and perfect extensions are kept apart from the prefix. The search outputs one
hypercube per node: its prefix with any subset of its perfect extensions, all of equal support.
"""

from typing import Protocol

import numpy as np

from bitmine.algorithms.charm.kernels import closed
from bitmine.algorithms.charm.kernels.node_expansion import ExpansionResult
from bitmine.algorithms.charm.kernels.records import (
    ClassFrame,
    SearchContext,
    SearchOutput,
    get_max_length,
)
from bitmine.jit import (
    Pointer,
    broadcast,
    cast_pointer,
    count_trailing_zeros,
    create_record_dtype,
    get_lane_count,
    inline_function,
    insert_sorted_lane,
    load_vector,
    pointer,
    popcount,
    select_lanes,
    short_loops_kernel,
    store_vector,
)
from bitmine.primitives.arrays import copy_elements
from bitmine.primitives.sorted_array import insert_sorted, pad_sorted
from bitmine.primitives.sorting import shell_sort

TRAITS = closed.TRAITS._replace(prunes_non_closed=False, uses_pre_set=False)
can_prune_subtree = closed.can_prune_subtree
finish_node = closed.finish_node

SUBSET_SCRATCH_CODES = 32 * 32  # One vector of codes for each subset size.


class HypercubeCursor(Protocol):
    """The position of `expand_hypercubes`. It starts as zeros."""

    hypercube_index: int
    chosen_count: int  # The perfect extensions in the current itemset.
    next_choice: int  # The index of the perfect extension to add next.
    max_length: int  # Under `top_k`, lowered once `top_k` itemsets of one length are listed.
    is_started: bool  # The prefix of the hypercube has been listed.


CURSOR_DTYPE = create_record_dtype(HypercubeCursor)


@inline_function
def add_perfect_extensions(
    context: SearchContext, child: ClassFrame, result: ExpansionResult, code_type: Pointer
) -> None:
    codes = cast_pointer(context.arena + child.perfect_offset, code_type) + child.perfect_count
    for index in range(result.perfect_count):
        codes[index] = result.perfect_codes[index]
    child.perfect_count += result.perfect_count


@short_loops_kernel
def expand_hypercubes(
    parameter_array: np.ndarray,
    hypercubes: SearchOutput,
    hypercube_count: int,
    cursor_array: np.ndarray,
    stacks: np.ndarray,
    current: np.ndarray,
    output: SearchOutput,
) -> int:
    """List itemsets until `output` is full, and return their number: 0 when all are listed.

    The cursor, `stacks` and `current` keep the state between calls. `stacks` has two rows that are
    longer than any itemset: the chosen perfect extensions, and the number of listed itemsets by
    `chosen_count`. `current` has the current itemset, two vectors of padding, and then
    `SUBSET_SCRATCH_CODES` codes. Under `top_k`, the perfect extensions are sorted in place.
    """
    parameters, cursor = pointer(parameter_array)[0], pointer(cursor_array)[0]
    choices, listed_counts = pointer(stacks), pointer(stacks) + stacks.shape[1]
    itemset, offsets, set_count = pointer(current), pointer(output.offsets), 0
    max_sets, max_codes = parameters.max_output_sets, parameters.max_output_codes
    index, chosen_count, choice = cursor.hypercube_index, cursor.chosen_count, cursor.next_choice
    while index < hypercube_count and set_count < max_sets and offsets[set_count] <= max_codes:
        start, support = pointer(hypercubes.offsets)[index], pointer(hypercubes.supports)[index]
        prefix_length = pointer(hypercubes.prefix_lengths)[index]
        perfect_codes = pointer(hypercubes.codes) + (start + prefix_length)
        perfect_count = pointer(hypercubes.offsets)[index + 1] - start - prefix_length
        if not cursor.is_started:
            cursor.max_length, chosen_count, choice = parameters.max_len, 0, 0
        max_length = min(cursor.max_length, get_max_length(parameters, support))
        max_length *= support >= parameters.min_count
        length, source = prefix_length + chosen_count, itemset
        reachable_length = min(max_length, length + perfect_count - choice)
        if not cursor.is_started:
            cursor.is_started, source = True, pointer(hypercubes.codes) + start
            if parameters.top_k:  # In item order, the first k of a length outrank all later ones.
                shell_sort(perfect_codes, perfect_count)
                for size in range(perfect_count + 1):
                    listed_counts[size] = 0
            if perfect_count:
                copy_elements(source, itemset, length)
                pad_sorted(itemset, length)
        elif max(length + 1, parameters.min_len) <= reachable_length:
            insert_sorted(itemset, itemset, length, perfect_codes[choice])
            choices[chosen_count] = choice
            chosen_count, choice, length = chosen_count + 1, choice + 1, length + 1
        elif chosen_count:
            chosen_count -= 1
            _remove_sorted(itemset, length, perfect_codes[choices[chosen_count]])
            choice = choices[chosen_count] + 1
            continue
        else:
            cursor.is_started, index = False, index + 1
            continue
        if not parameters.min_len <= length <= max_length:
            continue
        copy_elements(source, pointer(output.codes) + offsets[set_count], length)
        offsets[set_count + 1] = offsets[set_count] + length
        pointer(output.supports)[set_count] = support
        set_count += 1
        listed_counts[chosen_count] += 1
        if listed_counts[chosen_count] == parameters.top_k:
            cursor.max_length = length - 1
        remaining_count = perfect_count - choice
        if (
            0 < remaining_count <= min(max_length - length, get_lane_count(itemset) - length, 30)
            and set_count + (1 << remaining_count) <= max_sets
            and offsets[set_count] + ((length + remaining_count) << remaining_count) <= max_codes
            and not parameters.top_k
        ):
            vectors = itemset + (current.size - SUBSET_SCRATCH_CODES)
            store_vector(vectors, 0, load_vector(itemset, 0))
            _list_supersets(
                vectors, length, perfect_codes + choice, remaining_count, output, set_count
            )
            set_count, choice = set_count + (1 << remaining_count) - 1, perfect_count
    cursor.hypercube_index, cursor.chosen_count, cursor.next_choice = index, chosen_count, choice
    return set_count


@inline_function
def _remove_sorted(codes: Pointer, length: int, code: int) -> None:
    for index in range(0, length, get_lane_count(codes)):
        lanes = load_vector(codes, index)
        store_vector(
            codes, index, select_lanes(load_vector(codes, index + 1), lanes >= code, lanes)
        )


@inline_function
def _list_supersets(
    vectors: Pointer,
    length: int,
    codes: Pointer,
    code_count: int,
    output: SearchOutput,
    set_count: int,
) -> None:
    """Append the last itemset, which is in `vectors`, with each non-empty subset of `codes`.

    Every such itemset must fit one vector. Subsets are counted in binary, so each is the latest
    subset with one element fewer, plus its lowest bit.
    """
    lane_count, offsets = get_lane_count(vectors), pointer(output.offsets) + set_count
    end, supports = offsets[0], pointer(output.supports) + (set_count - 1)
    support, zeros = supports[0], broadcast(vectors, 0)
    for subset in range(1, 1 << code_count):
        offset, code = lane_count * popcount(subset), codes[count_trailing_zeros(subset)]
        itemset = insert_sorted_lane(load_vector(vectors, offset - lane_count), zeros, code)
        store_vector(vectors, offset, itemset)
        store_vector(pointer(output.codes), end, itemset)
        end += length + popcount(subset)
        offsets[subset], supports[subset] = end, support

"""Sparse input: the search of a range of the root class's items, a few databases at a time."""

import numpy as np

from bitmine.algorithms.charm.kernels.conditional_databases import build_conditional_database
from bitmine.algorithms.charm.kernels.database import open_database
from bitmine.algorithms.charm.kernels.frames import is_last_level, set_extension
from bitmine.algorithms.charm.kernels.indexing import TransactionIndex
from bitmine.algorithms.charm.kernels.occurrences import (
    get_occurrences,
)
from bitmine.algorithms.charm.kernels.records import (
    HAS_WORK,
    NEEDS_GROWTH,
    ClassFrame,
    FamilyTraits,
    SearchContext,
    SearchOutput,
    WorkerBuffers,
    create_search_context,
    has_buffer_capacity,
)
from bitmine.jit import (
    Pointer,
    inline_function,
    pointer,
    short_loops_kernel,
)
from bitmine.jit.indirect_calls import call_kernel
from bitmine.primitives.arena import ARENA_HEADER_WORDS, allocate_words, reset_arena
from bitmine.primitives.arrays import copy_elements

_BATCH_WORDS = 1 << 14  # A batch stays in the cache until it is mined.


@short_loops_kernel
def search_item_range(
    buffers: WorkerBuffers,
    output: SearchOutput,
    index: TransactionIndex,
    search_address: int,
    traits: FamilyTraits,
    root_prefix: np.ndarray,
) -> int:
    """Do the work of the search kernel at `search_address`, and refill its stack when it is empty.

    A batch of databases is mined while it is still in the cache, without a return to Python.
    """
    context = create_search_context(buffers, traits)
    status = context.status
    while True:
        if not status.depth:
            _push_root_classes(context, buffers, index, root_prefix)
        flags = call_kernel(search_address, (buffers, output, index))
        has_items = status.next_rank < status.stop_rank
        if (
            flags & (HAS_WORK | NEEDS_GROWTH)
            or not has_items
            or status.estimated_cycles >= status.cycle_limit
        ):
            return flags | HAS_WORK * has_items


@inline_function
def _push_root_classes(
    context: SearchContext, buffers: WorkerBuffers, index: TransactionIndex, root_prefix: np.ndarray
) -> None:
    """For each of a batch of the next items, push the root class with only that item to expand."""
    status, end_offset, frames = context.status, ARENA_HEADER_WORDS, pointer(buffers.frames)
    while status.next_rank < status.stop_rank:
        rank = status.next_rank
        frame = frames[status.depth]
        frame.support = pointer(index.supports)[rank]
        frame.prefix_offset = frame.perfect_offset = end_offset
        frame.body_offset = end_offset + root_prefix.size
        reset_arena(context.scratch)
        column_ranks = allocate_words(context.scratch, index.supports.size)
        if frame.support >= context.parameters.min_count and build_conditional_database(
            context,
            frame,
            get_occurrences(index, rank),
            index.supports.size,
            column_ranks,
            pointer(buffers.item_counters),
        ):
            _initialize_root_class(context, frame, index, column_ranks)
            copy_elements(pointer(root_prefix), context.arena + end_offset, root_prefix.size)
            status.depth += 1
            end_offset = frame.end_offset
        elif not has_buffer_capacity(context):
            return
        status.next_rank += 1
        is_batch_full = end_offset > _BATCH_WORDS or 2 * status.depth >= buffers.frames.size
        if is_batch_full or status.estimated_cycles >= status.cycle_limit:
            return


@inline_function
def _initialize_root_class(
    context: SearchContext, frame: ClassFrame, index: TransactionIndex, column_ranks: Pointer
) -> None:
    codes = open_database(context.arena + frame.database_offset).codes
    for column in range(frame.extension_count):
        codes[column] = pointer(index.codes)[column_ranks[column]]
        set_extension(context, frame, column, column, pointer(index.supports)[column_ranks[column]])
    frame.prefix_length, frame.stop_index = context.parameters.included_count, 1
    frame.perfect_count = frame.level = frame.path_tid_count = frame.cycles_at_projection = 0
    # `has_common_prefix_item` was the subsumption check, but the last level has a stricter one.
    frame.is_subsumption_checked, frame.may_project = not is_last_level(context, frame), False
    offsets, rank = pointer(index.occurrence_offsets), column_ranks[0]
    frame.progress_fraction = (offsets[rank + 1] - offsets[rank]) / offsets[index.supports.size]

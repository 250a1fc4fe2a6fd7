"""CHARM-EXTEND, from Figure 5 of the paper, on an explicit stack.

The loop is compiled once per policy module: `closed`, `hashed`, `frequent` and `maximal`. A policy
defines `TRAITS` and these inline functions, which `closed.py` documents: `can_prune_subtree`,
`finish_node` and `add_perfect_extensions`.

Each iteration is one step, which allocates its buffers and then runs only if they fit. Otherwise
the kernel returns with the search state unchanged, and Python grows the buffers.
"""

from types import ModuleType

from bitmine.algorithms.charm.kernels import closed, frequent, hashed, maximal
from bitmine.algorithms.charm.kernels.compressed_class import (
    advance_in_compressed_class,
    allocate_compressed_expansion,
    allocate_compression,
    compress_child,
    expand_compressed_node,
    may_compress_child,
    should_compress_child,
)
from bitmine.algorithms.charm.kernels.database import ProjectedDatabase, open_database
from bitmine.algorithms.charm.kernels.frames import (
    advance_to_next_extension,
    emit_itemset,
    emit_last_level,
    is_last_level,
    write_itemset,
)
from bitmine.algorithms.charm.kernels.indexing import TransactionIndex
from bitmine.algorithms.charm.kernels.node_expansion import (
    allocate_expansion,
    expand_node,
    finish_child_class,
)
from bitmine.algorithms.charm.kernels.projection import (
    allocate_projection,
    cancel_oversized_projection,
    project_database,
    should_project,
)
from bitmine.algorithms.charm.kernels.records import (
    HAS_WORK,
    NEEDS_GROWTH,
    ROOT_DATABASE_OFFSET,
    SHOULD_FLUSH,
    ClassFrame,
    SearchContext,
    SearchOutput,
    WorkerBuffers,
    create_search_context,
    get_max_length,
    has_buffer_capacity,
)
from bitmine.algorithms.charm.kernels.small_class import search_small_class
from bitmine.algorithms.charm.kernels.zeta_transform import (
    allocate_subset_table,
    enumerate_by_zeta_transform,
    should_use_zeta_transform,
)
from bitmine.jit import inline_function, macro, pointer, short_loops_kernel
from bitmine.primitives.arena import reset_arena


@macro
def _run_depth_first_search(
    policy: ModuleType,
    buffers: WorkerBuffers,
    output_arrays: SearchOutput,
    index: TransactionIndex,
) -> int:
    """Mine the classes on the stack until it is empty, the time slice ends or a buffer is full.

    Past the limits in the parameters, the output needs space for one step: `MAX_SUBSETS` itemsets
    and `get_max_step_codes` codes. Return `HAS_WORK`, `NEEDS_GROWTH` and `SHOULD_FLUSH` as flags.
    """
    context, frames = create_search_context(buffers, policy.TRAITS), pointer(buffers.frames)
    offsets, codes, supports, prefix_lengths, tid_sums = output_arrays
    output = SearchOutput(
        pointer(offsets),
        pointer(codes),
        pointer(supports),
        pointer(prefix_lengths),
        pointer(tid_sums),
    )
    status, item_counters = context.status, pointer(buffers.item_counters)
    while 0 < status.depth < buffers.frames.size and _can_take_step(context, output):
        parent, child = frames[status.depth - 1], frames[status.depth]
        reset_arena(context.scratch)

        # Line 4: for each Xi in [P].
        if not _advance(context, parent):
            status.depth -= 1  # Line 10: delete the class.
            continue

        if parent.compressed_word_count and parent.small_stack_depth:
            search_small_class(context, parent, output)
            status.depth -= parent.small_stack_depth == 0
            continue

        # Lines 5 to 8: combine Xi with each later Xj, which gives the class [Pi].
        if parent.compressed_word_count:
            compressed_scratch = allocate_compressed_expansion(context, parent, child)
            if not has_buffer_capacity(context):
                break
            result = expand_compressed_node(context, parent, child, compressed_scratch)
        else:
            is_root = parent.database_offset == ROOT_DATABASE_OFFSET
            database = open_database(
                pointer(buffers.root_database)
                if is_root
                else context.arena + parent.database_offset
            )
            if _apply_class_strategy(context, parent, database, output):
                continue
            scratch = allocate_expansion(context, parent, child, database)
            may_compress = may_compress_child(context, parent, database)
            compressed_scratch = allocate_compression(context, child, database, may_compress)
            if not has_buffer_capacity(context):
                break
            result = expand_node(policy, context, parent, child, database, may_compress, scratch)
            if result.is_pruned:
                continue
            if may_compress and should_compress_child(child):
                compress_child(context, child, database, scratch, compressed_scratch)
            elif child.extension_count:
                finish_child_class(context, parent, child, database, scratch)
            result = policy.finish_node(
                context, parent, child, database, result, scratch, index, item_counters
            )
        if result.is_pruned:
            continue

        # Lines 15 and 17: X is the prefix, Xi, and the perfect extensions.
        write_itemset(context, parent, child, result.code, output.codes)
        policy.add_perfect_extensions(context, child, result, output.codes)
        # Line 11: add X to C. Nothing below changes X, so this can precede the recursion.
        if result.is_output:
            emit_itemset(context, child, output)
        # Line 9: recurse into [Pi].
        _push_child(context, parent, child)

    needs_growth = status.depth == buffers.frames.size or not has_buffer_capacity(context)
    should_flush = _is_output_full(context, output, 2)
    return HAS_WORK * (status.depth > 0) | NEEDS_GROWTH * needs_growth | SHOULD_FLUSH * should_flush


@inline_function
def _can_take_step(context: SearchContext, output: SearchOutput) -> bool:
    has_time = context.status.estimated_cycles < context.status.cycle_limit
    return has_time and has_buffer_capacity(context) and not _is_output_full(context, output, 1)


@inline_function
def _is_output_full(context: SearchContext, output: SearchOutput, divisor: int) -> bool:
    """Return whether `output` has reached `1 / divisor` of one of its limits."""
    parameters, set_count = context.parameters, context.status.set_count
    return (
        divisor * set_count >= parameters.max_output_sets
        or divisor * output.offsets[set_count] > parameters.max_output_codes
    )


@inline_function
def _advance(context: SearchContext, frame: ClassFrame) -> bool:
    if frame.compressed_word_count:
        return advance_in_compressed_class(context, frame)
    return advance_to_next_extension(context, frame)


@inline_function
def _apply_class_strategy(
    context: SearchContext, frame: ClassFrame, database: ProjectedDatabase, output: SearchOutput
) -> bool:
    """Take one step on the whole class if any is due, and return whether one was.

    Figure 5 has none of these. The subsumption check replaces that of line 11; the others only
    save time.
    """
    is_last = is_last_level(context, frame)
    if not is_last and should_use_zeta_transform(context, frame, database):
        subset_table = allocate_subset_table(context, frame, database)
        if has_buffer_capacity(context):
            enumerate_by_zeta_transform(context, frame, database, subset_table, output)
    elif not is_last and should_project(context, frame, database):
        projection_scratch = allocate_projection(context, frame, database)
        if has_buffer_capacity(context):
            project_database(context, frame, database, projection_scratch)
        cancel_oversized_projection(context, frame)
    elif not frame.is_subsumption_checked and context.traits.uses_pre_set:
        subsumption_scratch = closed.allocate_subsumption_check(context, frame)
        if has_buffer_capacity(context):
            closed.check_subsumption(context, frame, database, subsumption_scratch)
    elif is_last:
        emit_last_level(context, frame, database, output)
    else:
        return False
    return True


@inline_function
def _push_child(context: SearchContext, parent: ClassFrame, child: ClassFrame) -> None:
    """Push `child` if its extensions can give an itemset whose length is in range."""
    parameters, extension_count = context.parameters, child.extension_count
    child.level = parent.level + 1
    context.statistics.nodes += 1
    context.statistics.depth = max(context.statistics.depth, child.level)
    if (
        extension_count > 0
        and child.prefix_length < get_max_length(parameters, child.support)
        and child.prefix_length + child.perfect_count + extension_count >= parameters.min_len
    ):
        child.progress_fraction = parent.progress_fraction / extension_count
        context.status.depth += 1


@short_loops_kernel
def search_closed(buffers: WorkerBuffers, output: SearchOutput, index: TransactionIndex) -> int:
    return _run_depth_first_search(closed, buffers, output, index)


@short_loops_kernel
def search_hashed(buffers: WorkerBuffers, output: SearchOutput, index: TransactionIndex) -> int:
    return _run_depth_first_search(hashed, buffers, output, index)


@short_loops_kernel
def search_frequent(buffers: WorkerBuffers, output: SearchOutput, index: TransactionIndex) -> int:
    return _run_depth_first_search(frequent, buffers, output, index)


@short_loops_kernel
def search_maximal(buffers: WorkerBuffers, output: SearchOutput, index: TransactionIndex) -> int:
    return _run_depth_first_search(maximal, buffers, output, index)

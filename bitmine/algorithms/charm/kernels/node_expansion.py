"""Lines 5 to 8 of Figure 5, which expand one node, and CHARM-PROPERTY (lines 12 to 22)."""

from types import ModuleType
from typing import NamedTuple

from bitmine.algorithms.charm.kernels.bit_sliced_counters import get_counter_words
from bitmine.algorithms.charm.kernels.database import (
    ProjectedDatabase,
    get_bitmap_words,
    get_tidset,
)
from bitmine.algorithms.charm.kernels.frames import (
    allocate_class,
    allocate_itemset_buffers,
    consume_extension,
    get_next_column,
)
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    DECREASING,
    INCREASING,
    SORT_KEY_SHIFT,
    ClassFrame,
    SearchContext,
    SearchParameters,
)
from bitmine.algorithms.charm.kernels.support_counting import (
    MAX_LISTED_ROWS,
    NodeScratch,
    count_extensions_horizontally,
    count_extensions_with_diffsets,
    count_extensions_with_tidsets,
    estimate_horizontal_cycles,
    estimate_vertical_cycles,
)
from bitmine.jit import Pointer, inline_function
from bitmine.primitives.arena import allocate_words, pad_words, set_required_words
from bitmine.primitives.arrays import copy_elements, fill_elements
from bitmine.primitives.bitset import count_set_bits, intersect_bitsets, set_bit
from bitmine.primitives.sorting import sort_distinct

POLICY_BITSET_COUNT = 10  # `NodeScratch.workspace` has space for this many bitsets of columns.
_MAX_VERTICAL_EXTENSIONS = 12  # Up to this many extensions are never counted horizontally.


class ExpansionResult(NamedTuple):
    """What an expansion adds to the parent's prefix."""

    is_pruned: bool  # The node's subtree has no result for this task.
    is_output: bool  # The node itself belongs to the family.
    code: int
    perfect_count: int
    perfect_codes: Pointer
    workspace: Pointer  # For `perfect_count` elements.


@inline_function
def allocate_expansion(
    context: SearchContext, parent: ClassFrame, child: ClassFrame, database: ProjectedDatabase
) -> NodeScratch:
    """Allocate the child class in the arena, and the scratch of `expand_node`."""
    scratch, sibling_count = context.scratch, parent.extension_count - parent.next_index
    allocate_itemset_buffers(parent, child)
    allocate_class(child, database, sibling_count, child.body_offset)
    diffset_words = pad_words(database.extension_column_count)
    diffset_words += sibling_count * pad_words(database.word_count)
    set_required_words(
        context.arena, child.end_offset + diffset_words * context.parameters.use_diffsets
    )
    row_count = min(parent.row_count, MAX_LISTED_ROWS)
    workspace_words = (
        database.word_count
        + sibling_count
        + get_counter_words(row_count, database.bitmap_words, parent.support)
        + POLICY_BITSET_COUNT * pad_words(database.bitmap_words)
    )
    return NodeScratch(
        allocate_words(scratch, sibling_count),
        allocate_words(scratch, sibling_count),
        allocate_words(scratch, sibling_count),
        allocate_words(scratch, row_count),
        allocate_words(scratch, row_count),
        allocate_words(scratch, workspace_words),
    )


@inline_function
def expand_node(
    policy: ModuleType,
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    may_compress: bool,
    scratch: NodeScratch,
) -> ExpansionResult:
    """Turn the parent's next extension Xi into the class [Pi] in `child`, except for its prefix.

    The extensions are left in `scratch.columns`, for `finish_child_class` or `compress_child`.
    """
    arena, column = context.arena, get_next_column(context, parent)
    # Line 5: X = Xi, and [Pi] is empty.
    _initialize_child(context, parent, child, database, column)
    consume_extension(context, parent, column, True)
    sibling_count = parent.extension_count - parent.next_index
    if policy.can_prune_subtree(context, child, database, sibling_count, scratch):
        return ExpansionResult(True, False, 0, 0, scratch.perfect_codes, scratch.workspace)

    # Lines 6, 7 and 12: find each later Xj for which t(Xi) & t(Xj) is frequent.
    siblings = arena + (parent.extensions_offset + parent.next_index)
    is_horizontal = _should_count_horizontally(database, child, sibling_count)
    if is_horizontal:
        siblings = scratch.columns
        sibling_count = count_extensions_horizontally(
            context, parent, child, database, may_compress, scratch
        )
    if context.parameters.use_diffsets:
        sibling_count = count_extensions_with_diffsets(
            context, parent, child, database, column, siblings, sibling_count, scratch
        )
    elif not is_horizontal:
        sibling_count = count_extensions_with_tidsets(
            context, child, database, siblings, sibling_count, scratch
        )

    # Line 8.
    child_supports = arena + child.supports_offset
    perfect_count = apply_charm_properties(
        context, parent, child, database.codes, child_supports, sibling_count, scratch
    )
    code = database.codes[column]
    return ExpansionResult(
        False, True, code, perfect_count, scratch.perfect_codes, scratch.workspace
    )


@inline_function
def _initialize_child(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    column: int,
) -> None:
    """Set the child's support, tidset, row count and pre-set."""
    arena, word_count = context.arena, database.word_count
    tidset = arena + child.tidset_offset
    child.support, child.next_index = arena[parent.supports_offset + column], 0
    intersect_bitsets(
        arena + parent.tidset_offset, get_tidset(database, column), tidset, word_count
    )
    if 8 * parent.row_count >= 7 * parent.support:  # Nearly all weights are 1.
        child.row_count = min(child.support, parent.row_count)
    else:
        child.row_count = count_set_bits(tidset, word_count)
    copy_elements(
        arena + parent.pre_set_offset, arena + child.pre_set_offset, database.bitmap_words
    )
    context.status.estimated_cycles += 150 + word_count // 2 + 2 * database.bitmap_words


@inline_function
def _should_count_horizontally(
    database: ProjectedDatabase, child: ClassFrame, sibling_count: int
) -> bool:
    if sibling_count <= _MAX_VERTICAL_EXTENSIONS:
        return False
    bitmap_words = get_bitmap_words(database.extension_column_count)
    horizontal_cycles = estimate_horizontal_cycles(database, child.row_count, bitmap_words)
    return horizontal_cycles < estimate_vertical_cycles(database, sibling_count)


@inline_function
def finish_child_class(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    scratch: NodeScratch,
) -> None:
    """Sort the child's extensions by the ordering f of section 4.1, and set its other fields."""
    extensions = context.arena + child.extensions_offset
    if parent.prefix_length + 2 < context.parameters.max_len or context.traits.expands_every_node:
        sort_distinct(scratch.columns, extensions, child.extension_count)
    else:  # The order of the last level does not matter.
        copy_elements(scratch.columns, extensions, child.extension_count)
    if child.extension_count > _MAX_VERTICAL_EXTENSIONS:
        post_set = context.arena + child.post_set_offset
        fill_elements(post_set, database.bitmap_words, 0)
        for index in range(child.extension_count):
            set_bit(post_set, context.arena[child.extensions_offset + index] & COLUMN_MASK)
    child.database_offset = parent.database_offset
    child.start_index, child.stop_index = 0, child.extension_count
    child.covers_all_rows = parent.covers_all_rows & (child.support == parent.support)
    child.cycles_at_projection = context.status.estimated_cycles
    child.is_subsumption_checked, child.may_project = False, True


@inline_function
def apply_charm_properties(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    codes: Pointer,
    child_supports: Pointer,
    sibling_count: int,
    scratch: NodeScratch,
) -> int:
    """Apply CHARM-PROPERTY to the frequent siblings in `scratch`, without branching on it.

    `codes` and `child_supports` are by column. The child's unsorted extension list overwrites
    `scratch.columns`. Return the number of codes written to `scratch.perfect_codes`.
    """
    parameters, statistics = context.parameters, context.statistics
    parent_supports = context.arena + parent.supports_offset
    extension_count, perfect_count, subsumed_count, equal_count, tid_count = 0, 0, 0, 0, 0
    for index in range(sibling_count):
        column, support = scratch.columns[index], scratch.supports[index]
        if parent_supports[column] == 0:
            continue
        # Equal supports prove containment. Property 1 is both of these, and Property 4 neither.
        is_perfect = support == child.support  # t(Xi) <= t(Xj): Properties 1 and 2.
        is_subsumed = support == parent_supports[column]  # t(Xi) >= t(Xj): Properties 1 and 3.
        # Lines 14 and 19: remove Xj from [P].
        parent_supports[column] *= not (is_subsumed & context.traits.prunes_non_closed)
        # Lines 15 and 17: add Xj to X.
        scratch.perfect_codes[perfect_count] = codes[column]
        perfect_count += is_perfect
        # Lines 20 and 22: add Xj to [Pi].
        child_supports[column] = support
        sort_key = _get_sort_key(parameters, codes[column], support)
        scratch.columns[extension_count] = sort_key << SORT_KEY_SHIFT | column
        extension_count += not is_perfect

        subsumed_count += is_subsumed
        equal_count += is_perfect & is_subsumed
        tid_count += (
            child.support - support if parameters.use_diffsets else support * (not is_perfect)
        )
    child.extension_count = extension_count
    child.path_tid_count = parent.path_tid_count + tid_count
    context.status.estimated_cycles += 16 * sibling_count
    statistics.property_1 += equal_count
    statistics.property_2 += perfect_count - equal_count
    statistics.property_3 += subsumed_count - equal_count
    statistics.property_4 += extension_count - (subsumed_count - equal_count)
    statistics.peak_tids = max(statistics.peak_tids, child.path_tid_count)
    return perfect_count


@inline_function
def _get_sort_key(parameters: SearchParameters, code: int, support: int) -> int:
    if parameters.order == INCREASING:
        return support >> parameters.support_shift
    if parameters.order == DECREASING:
        return 0x7FFFFFFF - (support >> parameters.support_shift)
    return code

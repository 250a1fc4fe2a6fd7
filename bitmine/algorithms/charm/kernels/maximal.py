"""The policy for maximal itemsets: closed itemsets without a frequent extension or pre-set item."""

from bitmine.algorithms.charm.kernels import closed
from bitmine.algorithms.charm.kernels.bit_sliced_counters import (
    count_items_bit_sliced,
    keep_frequent_columns,
)
from bitmine.algorithms.charm.kernels.database import (
    ProjectedDatabase,
    compute_intersection_support,
    get_row_bitmap,
    get_tidset,
    list_rows,
)
from bitmine.algorithms.charm.kernels.indexing import (
    WEIGHT,
    TransactionIndex,
    get_list,
    get_list_length,
)
from bitmine.algorithms.charm.kernels.node_expansion import POLICY_BITSET_COUNT, ExpansionResult
from bitmine.algorithms.charm.kernels.records import COLUMN_MASK, ClassFrame, SearchContext
from bitmine.algorithms.charm.kernels.support_counting import (
    MAX_LISTED_ROWS,
    NodeScratch,
    estimate_horizontal_cycles,
    estimate_vertical_cycles,
)
from bitmine.jit import Pointer, bit_length, count_trailing_zeros, inline_function, pointer
from bitmine.primitives.arena import pad_words
from bitmine.primitives.arrays import copy_elements
from bitmine.primitives.bitset import (
    count_set_bits,
    has_any_bit,
    intersect_bitsets,
    intersect_weighted,
)

TRAITS = closed.TRAITS._replace(counts_pre_set=True, expands_every_node=True)
add_perfect_extensions = closed.add_perfect_extensions

_MAX_CHOSEN_ROWS = POLICY_BITSET_COUNT - 2  # The list of rows, and one bitset per prefix of it.
_MIN_SIBLINGS, _ITERATIONS_PER_SIBLING = 16, 32


@inline_function
def can_prune_subtree(
    context: SearchContext,
    child: ClassFrame,
    database: ProjectedDatabase,
    sibling_count: int,
    scratch: NodeScratch,
) -> bool:
    """Return True if every frequent subset of the child's rows has a pre-set item in common.

    Then the subtree has no maximal itemset. The subsets are enumerated, so this returns False
    without a proof unless `min_count` is small and the rows are few relative to `sibling_count`.
    """
    min_count, stride = context.parameters.min_count, pad_words(database.bitmap_words)
    if (
        min_count > _MAX_CHOSEN_ROWS
        or sibling_count < _MIN_SIBLINGS
        or child.row_count > min(sibling_count, MAX_LISTED_ROWS)
    ):
        return False
    tidset = context.arena + child.tidset_offset
    rows = list_rows(database, tidset, scratch.row_indices, scratch.row_weights)
    chosen_rows, common_items = scratch.workspace, scratch.workspace + stride
    copy_elements(context.arena + child.pre_set_offset, common_items, stride)
    chosen_count, weight, row = 0, 0, 0
    for _ in range(_ITERATIONS_PER_SIBLING * sibling_count):
        context.status.estimated_cycles += 10 + stride // 4
        if row < rows.row_count:
            common = common_items + chosen_count * stride
            intersect_bitsets(common, get_row_bitmap(rows, row), common + stride, stride)
            if not has_any_bit(common + stride, stride):
                return False
            if weight + rows.weights[row] < min_count:
                chosen_rows[chosen_count] = row
                chosen_count, weight = chosen_count + 1, weight + rows.weights[row]
        elif chosen_count:
            chosen_count -= 1
            row = chosen_rows[chosen_count]
            weight -= rows.weights[row]
        else:
            return True
        row += 1
    return False


@inline_function
def finish_node(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    result: ExpansionResult,
    scratch: NodeScratch,
    index: TransactionIndex,
    item_counters: Pointer,
) -> ExpansionResult:
    """Apply lookahead pruning, and output the node only if it is maximal."""
    codes, perfect_count = result.perfect_codes, result.perfect_count
    perfect_count += _apply_lookahead(context, child, database, codes + perfect_count, scratch)
    is_maximal = not (
        _filter_pre_set(context, child, database, scratch)
        or child.extension_count > 0
        or _has_frequent_omitted_item(context, child, database, index, item_counters)
    )
    return ExpansionResult(False, is_maximal, result.code, perfect_count, codes, result.workspace)


@inline_function
def _apply_lookahead(
    context: SearchContext,
    child: ClassFrame,
    database: ProjectedDatabase,
    codes: Pointer,
    scratch: NodeScratch,
) -> int:
    """If the child is frequent with all its extensions, make it that itemset, without extensions.

    This is Max-Miner's superset-frequency pruning, or MAFIA's FHUT. Return the number of absorbed
    extensions, whose codes are written to `codes`.
    """
    tidset, support = context.arena + child.tidset_offset, child.support
    extension_count, word_count = child.extension_count, database.word_count
    for position in range(extension_count):
        column = context.arena[child.extensions_offset + position] & COLUMN_MASK
        codes[position], other = database.codes[column], get_tidset(database, column)
        support = intersect_weighted(
            tidset, other, scratch.workspace, database.weight_exponents, word_count
        )
        if support < context.parameters.min_count:
            return 0
        tidset = scratch.workspace
    copy_elements(tidset, context.arena + child.tidset_offset, word_count)
    child.support, child.extension_count = support, 0
    return extension_count


@inline_function
def _filter_pre_set(
    context: SearchContext, child: ClassFrame, database: ProjectedDatabase, scratch: NodeScratch
) -> bool:
    """Remove the infrequent items from the child's pre-set, and return whether any remain."""
    tidset, pre_set = context.arena + child.tidset_offset, context.arena + child.pre_set_offset
    min_count, bitmap_words = context.parameters.min_count, database.bitmap_words
    cycles = estimate_horizontal_cycles(database, child.row_count, bitmap_words)
    if cycles < estimate_vertical_cycles(database, count_set_bits(pre_set, bitmap_words)):
        rows = list_rows(database, tidset, scratch.row_indices, scratch.row_weights)
        counters = count_items_bit_sliced(
            rows, bitmap_words, child.support, min_count, scratch.workspace
        )
        keep_frequent_columns(counters, pre_set, bitmap_words, pre_set)
        context.status.estimated_cycles += cycles
        return has_any_bit(pre_set, bitmap_words)
    has_frequent_item = False
    for word in range(bitmap_words - 1, -1, -1):  # The last columns tend to be the most frequent.
        bits = pre_set[word]
        while bits:
            bit = bit_length(bits) - 1
            bits ^= 1 << bit
            support = compute_intersection_support(database, tidset, 64 * word + bit)
            pre_set[word] ^= (support < min_count) << bit
            has_frequent_item |= support >= min_count
            context.status.estimated_cycles += estimate_vertical_cycles(database, 1)
            if has_frequent_item and not child.extension_count:
                return True
    return has_frequent_item


@inline_function
def _has_frequent_omitted_item(
    context: SearchContext,
    child: ClassFrame,
    database: ProjectedDatabase,
    index: TransactionIndex,
    item_counters: Pointer,
) -> bool:
    """Return whether a pre-set item that has no column is frequent in the child's transactions."""
    if not database.omitted_rank_count:
        return False
    min_count, has_frequent_item = context.parameters.min_count, False
    rank_type = pointer(index.codes)
    for sign in (1, -1):  # The second pass restores the counters to zero.
        for word in range(database.word_count):
            bits = context.arena[child.tidset_offset + word]
            while bits:
                tid = database.tid_sums[64 * word + count_trailing_zeros(bits)]
                bits &= bits - 1
                if not tid:
                    continue
                record, offset = pointer(index.records) + (tid - 1), 0
                items, length = get_list(record, rank_type), get_list_length(record, rank_type)
                weight = sign * record[WEIGHT]
                while offset < length and items[offset] < database.omitted_rank_count:
                    item_counters[items[offset]] += weight
                    has_frequent_item |= item_counters[items[offset]] >= min_count
                    offset += 1
                context.status.estimated_cycles += 20 + 2 * offset
    return has_frequent_item

"""The policy for closed itemsets with the paper's subsumption check (section 4.2).

The search outputs every candidate with the sum of its tids. Afterwards a hash table on that sum
finds the candidates that have a superset of equal support.
"""

import numpy as np

from bitmine.algorithms.charm.kernels import closed
from bitmine.algorithms.charm.kernels.database import ProjectedDatabase
from bitmine.algorithms.charm.kernels.node_expansion import ExpansionResult
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    ClassFrame,
    SearchContext,
    SearchOutput,
)
from bitmine.algorithms.charm.kernels.support_counting import NodeScratch
from bitmine.jit import Pointer, count_trailing_zeros, inline_function, pointer, short_loops_kernel
from bitmine.primitives.arena import NULL_OFFSET
from bitmine.primitives.hash_table import EMPTY_SLOT, find_slot, mix_hash
from bitmine.primitives.sorted_array import count_common

TRAITS = closed.TRAITS._replace(uses_pre_set=False, sums_tids=True, expands_every_node=True)
can_prune_subtree = closed.can_prune_subtree
add_perfect_extensions = closed.add_perfect_extensions


@inline_function
def finish_node(
    context: SearchContext,
    parent: ClassFrame,
    child: ClassFrame,
    database: ProjectedDatabase,
    result: ExpansionResult,
    scratch: NodeScratch,
    index: None,
    item_counters: Pointer,
) -> ExpansionResult:
    """Set the child's tid sum. With diffsets, h(PX) = h(P) - h(d(PX)), as in section 4.3."""
    arena = context.arena
    if parent.diffsets_offset == NULL_OFFSET:
        child.tid_sum = _sum_tids(database, arena + child.tidset_offset)
    else:
        column = arena[parent.extensions_offset + parent.next_index - 1] & COLUMN_MASK
        diffset = arena + arena[parent.diffsets_offset + column]
        child.tid_sum = parent.tid_sum - _sum_tids(database, diffset)
    return result


@inline_function
def _sum_tids(database: ProjectedDatabase, tidset: Pointer) -> int:
    total = 0
    for word in range(database.word_count):
        bits = tidset[word]
        while bits:
            total += database.tid_sums[64 * word + count_trailing_zeros(bits)]
            bits &= bits - 1
    return total


@short_loops_kernel
def insert_unsubsumed(candidates: SearchOutput, indices: np.ndarray, table: np.ndarray) -> None:
    """Insert each of `indices` into the hash table, unless a candidate in it subsumes that one.

    Longer candidates must be inserted before shorter ones.
    """
    for position in range(indices.size):
        index = pointer(indices)[position]
        hash_value = mix_hash(pointer(candidates.tid_sums)[index])
        hash_value += pointer(candidates.supports)[index]
        slot = find_slot(pointer(table), table.size, 1, hash_value, _subsumes, (candidates, index))
        if slot[0] == EMPTY_SLOT:
            slot[0] = index


@inline_function
def _subsumes(slot: Pointer, key: tuple[SearchOutput, int]) -> bool:
    candidates, inner = key
    offsets, codes, outer = pointer(candidates.offsets), pointer(candidates.codes), slot[0]
    tid_sums, supports = pointer(candidates.tid_sums), pointer(candidates.supports)
    if tid_sums[outer] != tid_sums[inner] or supports[outer] != supports[inner]:
        return False
    length, outer_length = offsets[inner + 1] - offsets[inner], offsets[outer + 1] - offsets[outer]
    return (
        count_common(codes + offsets[inner], length, codes + offsets[outer], outer_length) == length
    )

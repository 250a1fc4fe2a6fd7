"""The records of a search.

All state is in arrays that Python owns, and references are offsets into those arrays. So a search
can stop after any step, and be resumed, given larger buffers, or copied to another worker.
"""

from typing import NamedTuple, Protocol

import numpy as np

from bitmine.jit import Pointer, create_record_dtype, inline_function, macro, pointer
from bitmine.primitives.arena import NULL_OFFSET, has_capacity

INCREASING, DECREASING, LEXICOGRAPHIC = range(3)
ROOT_DATABASE_OFFSET = NULL_OFFSET  # The root database is shared, so it is in no worker's arena.
# An entry of a class's extension list is `sort_key << SORT_KEY_SHIFT | column`.
SORT_KEY_SHIFT = 31
COLUMN_MASK = (1 << SORT_KEY_SHIFT) - 1
# A search kernel's result: the task is unfinished, a buffer is too small, the output is half full.
HAS_WORK, NEEDS_GROWTH, SHOULD_FLUSH = 1, 2, 4


class FamilyTraits(NamedTuple):
    """The constants by which a policy module configures the shared steps."""

    prunes_non_closed: bool  # Properties 1 and 3 remove siblings.
    uses_pre_set: bool  # A node is pruned if a pre-set item occurs in all its transactions.
    counts_pre_set: bool  # The supports of pre-set items matter, so projection preserves them.
    sums_tids: bool  # Each itemset is output with the sum of its tids.
    expands_every_node: bool  # Neither the zeta transform nor compressed classes apply.


class SearchParameters(Protocol):
    """The thresholds, options and limits of a search. Python may change them between slices."""

    min_count: int
    min_len: int
    max_len: int
    max_len_at_min_count: int  # Under `top_k`, the bound on itemsets of exactly `min_count`.
    top_k: int  # 0 if there is no such limit.
    included_count: int  # The length of the root class's prefix.
    order: int  # INCREASING, DECREASING or LEXICOGRAPHIC.
    support_shift: int  # A right shift that makes any support fit a 31-bit sort key.
    max_projection_words: int  # For one projected database, and for the scratch that builds it.
    # Maximal itemsets on sparse input only: if the pre-set columns of a conditional database need
    # more bits than this per transaction entry, omit them and test maximality on the transactions.
    max_pre_set_bits_per_entry: int
    max_output_sets: int  # The kernel returns when the output has this many itemsets,
    max_output_codes: int  # or more than this many codes.
    stores_tid_sums: bool  # Databases have `tid_sums`.
    use_diffsets: bool
    use_zeta_transform: bool
    use_compressed_classes: bool
    use_small_classes: bool


class SearchStatus(Protocol):
    depth: int  # The number of frames on the stack.
    set_count: int  # The number of itemsets in the output.
    next_rank: int  # Sparse input: the items `next_rank:stop_rank` have no class on the stack yet.
    stop_rank: int
    estimated_cycles: int
    cycle_limit: int  # The kernel returns at this value. Another thread may lower it.


class SearchStatistics(Protocol):
    """The field names are public: docs/charm.md defines them."""

    nodes: int
    subsumed: int
    intersections: int
    property_1: int
    property_2: int
    property_3: int
    property_4: int
    tables: int
    cubes: int
    compacted: int
    small_classes: int
    depth: int
    peak_tids: int


class ClassFrame(Protocol):
    """The stack frame of one class. Offsets are into the arena, and listed in its order."""

    prefix_offset: int  # The codes of the prefix, ascending.
    perfect_offset: int  # Frequent itemsets only: the codes of the prefix's perfect extensions.
    body_offset: int  # Projection rewrites everything from here to `end_offset`.
    database_offset: int  # `body_offset` of this class or an ancestor, or ROOT_DATABASE_OFFSET.
    tidset_offset: int  # The rows of the prefix.
    pre_set_offset: int  # A bitset of columns.
    post_set_offset: int  # A bitset of columns, kept only while horizontal counting may use it.
    supports_offset: int  # By column: an extension's support, or 0 once it has been removed.
    extensions_offset: int  # The extension list, in search order.
    diffsets_offset: int  # By column: the offset of an extension's diffset. May be NULL_OFFSET.
    end_offset: int

    prefix_length: int
    perfect_count: int
    support: int
    tid_sum: int
    row_count: int  # An upper bound on the bits set in the tidset.
    extension_count: int
    next_index: int  # Of the extension to expand next.
    start_index: int  # Extensions outside `start_index:stop_index` belong to other tasks.
    stop_index: int

    # A compressed class has these in place of a database, tidset, bitsets and extension list.
    compressed_word_count: int  # Of one tidset. 0 if the class is not compressed.
    compressed_stride: int
    compressed_pre_set_count: int  # Extension `i` is column `compressed_pre_set_count + i`.
    compressed_codes_offset: int
    compressed_tidsets_offset: int
    small_stack_offset: int  # Only a small class has this stack,
    small_stack_depth: int  # and in any other compressed class this is 0.

    level: int  # In the search tree. A task's first frame need not be the root.
    path_tid_count: int  # The total size of the tidsets or diffsets of the classes on this path.
    cycles_at_projection: int  # `estimated_cycles` when the class was created or last projected.
    progress_fraction: float  # Of the whole search, per extension.
    covers_all_rows: bool  # The tidset has all the rows that the database was built from.
    is_subsumption_checked: bool
    may_project: bool


PARAMETERS_DTYPE = create_record_dtype(SearchParameters)
STATUS_DTYPE = create_record_dtype(SearchStatus)
STATISTICS_DTYPE = create_record_dtype(SearchStatistics)
CLASS_FRAME_DTYPE = create_record_dtype(ClassFrame)


class SearchOutput[Array: (np.ndarray, Pointer)](NamedTuple):
    """Itemset `i` is `codes[offsets[i]:offsets[i + 1]]`."""

    offsets: Array
    codes: Array
    supports: Array
    prefix_lengths: Array  # Frequent itemsets only: the codes after these are perfect extensions.
    tid_sums: Array  # Only with `FamilyTraits.sums_tids`.


class WorkerBuffers(NamedTuple):
    """The arrays of one worker. Each of the first three has one record."""

    parameters: np.ndarray
    status: np.ndarray
    statistics: np.ndarray
    frames: np.ndarray  # The stack of `ClassFrame` records.
    arena: np.ndarray  # What the frames refer to.
    scratch: np.ndarray  # An arena that is reset before each step.
    item_counters: np.ndarray  # Sparse input: by item rank, and all zero between uses.
    root_database: np.ndarray  # Dense input.


class SearchContext(NamedTuple):
    """`WorkerBuffers` as records and pointers, for inline functions."""

    traits: FamilyTraits
    parameters: SearchParameters
    status: SearchStatus
    statistics: SearchStatistics
    arena: Pointer
    scratch: Pointer


@macro
def create_search_context(buffers: WorkerBuffers, traits: FamilyTraits) -> SearchContext:
    return SearchContext(
        traits,
        pointer(buffers.parameters)[0],
        pointer(buffers.status)[0],
        pointer(buffers.statistics)[0],
        pointer(buffers.arena),
        pointer(buffers.scratch),
    )


@inline_function
def has_buffer_capacity(context: SearchContext) -> bool:
    """Return whether everything allocated in the arena and the scratch may be used."""
    return has_capacity(context.arena) & has_capacity(context.scratch)


@inline_function
def get_max_length(parameters: SearchParameters, support: int) -> int:
    """Return the greatest length at which an itemset with this support is a result."""
    is_at_threshold = support == parameters.min_count
    return parameters.max_len_at_min_count if is_at_threshold else parameters.max_len

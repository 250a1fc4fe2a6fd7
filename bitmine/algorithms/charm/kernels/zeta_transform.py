"""Enumeration of a class with few extensions by a superset-sum (zeta) transform.

Each row is added to the entry of the exact subset of the extensions that it contains. The transform
then gives every subset its support, and the columns that are missing from some row of it, which is
the closure test. A subset costs a few vector operations, whereas a node costs hundreds of cycles.
"""

from typing import NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels.database import (
    ProjectedDatabase,
    get_tidset,
    select_rows_with_any,
)
from bitmine.algorithms.charm.kernels.frames import get_next_column, list_active_extensions
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    SORT_KEY_SHIFT,
    ClassFrame,
    SearchContext,
    SearchOutput,
    get_max_length,
)
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    Vector,
    broadcast,
    cast_pointer,
    count_trailing_zeros,
    get_lane_count,
    inline_function,
    load_vector,
    popcount,
    select_lanes,
    store_vector,
    swap_lanes,
)
from bitmine.primitives.arena import allocate_words
from bitmine.primitives.arrays import copy_elements, copy_short_elements, fill_elements
from bitmine.primitives.sorted_array import insert_sorted, pad_sorted
from bitmine.primitives.sorting import sort_distinct

_MIN_EXTENSIONS, _MAX_EXTENSIONS = 3, 11  # The largest table fits the L1 cache.
MAX_SUBSETS = 1 << _MAX_EXTENSIONS
_MAX_LENGTH = 63
_ITEMSET_STRIDE = 96  # `_MAX_LENGTH` codes and their padding.
_CYCLES_PER_NODE = 120


class SubsetTable(NamedTuple):
    """Bit `i` of a subset stands for `extensions[i]`. A mask is a one-word bitset of columns."""

    extensions: Pointer  # `code << SORT_KEY_SHIFT | column`, ascending.
    supports: Pointer  # By subset.
    non_closure_masks: Pointer  # By subset: the columns that some row of it lacks.
    # The masks of the subsets of the first three extensions, then of the subsets of the others.
    subset_masks: Pointer
    half_itemsets: Pointer  # See `_emit_subsets`.
    tidset: Pointer
    workspace: Pointer  # Two vectors.


def get_max_step_codes(item_count: int) -> int:
    """Return how many codes one step of the search may write to the output, with padding."""
    return (
        min(1 << min(item_count, 30), MAX_SUBSETS) * min(item_count, _MAX_LENGTH) + item_count + 128
    )


@inline_function
def should_use_zeta_transform(
    context: SearchContext, frame: ClassFrame, database: ProjectedDatabase
) -> bool:
    parameters, extension_count = context.parameters, frame.extension_count - frame.next_index
    if (
        context.traits.expands_every_node
        or not _MIN_EXTENSIONS <= extension_count <= _MAX_EXTENSIONS
        or not parameters.use_zeta_transform
        or frame.stop_index < frame.extension_count
        or (context.traits.uses_pre_set and database.bitmap_words > 1)
        or frame.prefix_length + frame.perfect_count + extension_count > _MAX_LENGTH
    ):
        return False
    # Estimate the nodes below, as if all extensions were independent and as rare as the next.
    support = context.arena[frame.supports_offset + get_next_column(context, frame)]
    expected_support, size = float(support), 1
    subset_count = node_count = extension_count
    while size < extension_count and frame.prefix_length + size < parameters.max_len:
        subset_count = subset_count * (extension_count - size) // (size + 1)
        node_count += subset_count
        size += 1
        expected_support *= support / frame.support
        if expected_support < parameters.min_count:
            break
    search_cycles = node_count * (_CYCLES_PER_NODE + database.word_count)
    return search_cycles > _estimate_transform_cycles(frame, database, extension_count)


@inline_function
def _estimate_transform_cycles(
    frame: ClassFrame, database: ProjectedDatabase, extension_count: int
) -> int:
    # Long tidsets miss the cache when `_gather_subset_byte` reads one word of each.
    gather_cycles = 6 * extension_count * max(0, min(frame.row_count, database.word_count) - 512)
    return 300 + (3 << extension_count) + 4 * frame.row_count + gather_cycles


@inline_function
def allocate_subset_table(
    context: SearchContext, frame: ClassFrame, database: ProjectedDatabase
) -> SubsetTable:
    scratch, extension_count = context.scratch, frame.extension_count - frame.next_index
    return SubsetTable(
        allocate_words(scratch, _MAX_EXTENSIONS),
        allocate_words(scratch, 1 << extension_count),
        allocate_words(scratch, 1 << extension_count),
        allocate_words(scratch, VECTOR_WORDS + (1 << extension_count >> 3)),
        allocate_words(scratch, _ITEMSET_STRIDE << ((extension_count + 1) >> 1)),
        allocate_words(scratch, database.word_count),
        allocate_words(scratch, 2 * VECTOR_WORDS),
    )


@inline_function
def enumerate_by_zeta_transform(
    context: SearchContext,
    frame: ClassFrame,
    database: ProjectedDatabase,
    table: SubsetTable,
    output: SearchOutput,
) -> None:
    """Emit the itemsets of all the remaining extensions, which finishes the class."""
    keys, tidset = table.workspace, context.arena + frame.tidset_offset
    extension_count = list_active_extensions(
        context, frame, frame.next_index, frame.stop_index, keys
    )
    frame.next_index = frame.stop_index
    select_rows_with_any(database, tidset, keys, extension_count, table.tidset)
    closure_candidate_mask = context.arena[frame.pre_set_offset]
    for index in range(extension_count):
        closure_candidate_mask |= 1 << (keys[index] & 63)
        keys[index] |= database.codes[keys[index]] << SORT_KEY_SHIFT
    sort_distinct(keys, table.extensions, extension_count)
    _write_subset_masks(table.extensions, 3, table.subset_masks)
    _write_subset_masks(
        table.extensions + 3, max(0, extension_count - 3), table.subset_masks + VECTOR_WORDS
    )
    _accumulate_rows(table, extension_count, database)
    _transform_across_vectors(table, 1 << extension_count)
    _emit_subsets(context, frame, table, extension_count, closure_candidate_mask, output)
    context.status.estimated_cycles += _estimate_transform_cycles(frame, database, extension_count)
    context.statistics.cubes += 1


@inline_function
def _write_subset_masks(extensions: Pointer, extension_count: int, masks: Pointer) -> None:
    masks[0] = 0
    for subset in range(1, 1 << extension_count):
        column = extensions[count_trailing_zeros(subset)] & 63
        masks[subset] = masks[subset & (subset - 1)] | 1 << column


@inline_function
def _accumulate_rows(table: SubsetTable, extension_count: int, database: ProjectedDatabase) -> None:
    """Add each row of `table.tidset` to the entry of the subset that it contains."""
    subset_bytes = cast_pointer(table.workspace, np.uint8)
    fill_elements(table.supports, 1 << extension_count, 0)
    fill_elements(table.non_closure_masks, 1 << extension_count, 0)
    for word in range(database.word_count):
        bits = table.tidset[word]
        if not bits:
            continue
        low = _gather_subset_byte(table, 0, min(extension_count, 8), database, word)
        high = _gather_subset_byte(table, 8, extension_count, database, word)
        store_vector(subset_bytes, 0, low)
        store_vector(subset_bytes, 64, high)
        weight, bitmaps = 1 << database.weight_exponents[word], database.row_bitmaps + 64 * word
        while bits:
            row = count_trailing_zeros(bits)
            bits &= bits - 1
            subset = subset_bytes[row] | subset_bytes[64 + row] << 8
            table.supports[subset] += weight
            table.non_closure_masks[subset] |= ~bitmaps[row]


@inline_function
def _gather_subset_byte(
    table: SubsetTable, start: int, stop: int, database: ProjectedDatabase, word: int
) -> Vector:
    """Return a byte for each row of `word`, with one bit per extension in `start:stop`."""
    byte_type = cast_pointer(table.workspace, np.uint8)
    subsets = broadcast(byte_type, 0)
    for index in range(stop - 1, start - 1, -1):
        rows = get_tidset(database, table.extensions[index] & COLUMN_MASK)[word]
        subsets = subsets + subsets - select_lanes(broadcast(byte_type, -1), rows, 0)
    return subsets


@inline_function
def _transform_across_vectors(table: SubsetTable, subset_count: int) -> None:
    """Apply the transform for all but the first three extensions, which index a vector's lanes."""
    near = VECTOR_WORDS
    while 2 * near < subset_count:  # Two extensions per pass save a third of the memory accesses.
        subset, far = 0, 2 * near
        while subset < subset_count:
            both = _load_entries(table, subset + near + far)
            near_only = _load_entries(table, subset + near)
            with_far = _combine_entries(_load_entries(table, subset + far), both)
            without_far = _combine_entries(_load_entries(table, subset), near_only)
            _store_entries(table, subset, _combine_entries(without_far, with_far))
            _store_entries(table, subset + near, _combine_entries(near_only, both))
            _store_entries(table, subset + far, with_far)
            subset = (subset + near + far + VECTOR_WORDS) & ~(near + far)
        near *= 4
    for subset in range(0, subset_count - near, VECTOR_WORDS):
        entries = _combine_entries(
            _load_entries(table, subset), _load_entries(table, subset + near)
        )
        _store_entries(table, subset, entries)


type _Entries = tuple[Vector, Vector]  # The supports and non-closure masks of eight subsets.


@inline_function
def _load_entries(table: SubsetTable, subset: int) -> _Entries:
    return load_vector(table.supports, subset), load_vector(table.non_closure_masks, subset)


@inline_function
def _store_entries(table: SubsetTable, subset: int, entries: _Entries) -> None:
    store_vector(table.supports, subset, entries[0])
    store_vector(table.non_closure_masks, subset, entries[1])


@inline_function
def _combine_entries(left: _Entries, right: _Entries) -> _Entries:
    return left[0] + right[0], left[1] | right[1]


@inline_function
def _transform_within_vector(entries: _Entries, distance: int, lanes: int) -> _Entries:
    """Add to each of `lanes` the lane `distance` above it."""
    supports, masks = entries
    return (
        supports + select_lanes(swap_lanes(supports, distance), lanes, 0),
        masks | select_lanes(swap_lanes(masks, distance), lanes, 0),
    )


@inline_function
def _select_subsets(
    context: SearchContext, table: SubsetTable, subset: int, outside_masks: Vector
) -> int:
    """Finish the transform of eight subsets, and return a bit for each that is in the family.

    A subset is closed if every closure candidate in its `outside_masks` is missing from some row.
    """
    entries = _transform_within_vector(_load_entries(table, subset), 1, 0b01010101)
    entries = _transform_within_vector(entries, 2, 0b00110011)
    supports, non_closure_masks = _transform_within_vector(entries, 4, 0b00001111)
    store_vector(table.supports, subset, supports)
    closed_lanes = (outside_masks & ~non_closure_masks) == 0
    frequent_lanes = supports >= context.parameters.min_count
    return frequent_lanes & (closed_lanes if context.traits.prunes_non_closed else -1)


@inline_function
def _write_half_itemsets(
    itemsets: Pointer, codes: Pointer, length: int, extensions: Pointer, extension_count: int
) -> None:
    """Write the sorted union of `codes[:length]` with each subset of `extensions`."""
    copy_elements(codes, itemsets, length)
    pad_sorted(itemsets, length)
    for subset in range(1, 1 << extension_count):
        smaller, code = subset & (subset - 1), extensions[count_trailing_zeros(subset)]
        source, target = itemsets + smaller * _ITEMSET_STRIDE, itemsets + subset * _ITEMSET_STRIDE
        insert_sorted(source, target, length + popcount(smaller), code >> SORT_KEY_SHIFT)


@inline_function
def _emit_subsets(
    context: SearchContext,
    frame: ClassFrame,
    table: SubsetTable,
    extension_count: int,
    closure_candidate_mask: int,
    output: SearchOutput,
) -> None:
    """Emit each itemset as two precomputed halves, split at the code of the middle extension."""
    parameters, status, low_count = context.parameters, context.status, extension_count >> 1
    lows = cast_pointer(table.half_itemsets, output.codes)
    highs = lows + (_ITEMSET_STRIDE << low_count)
    prefix = cast_pointer(context.arena + frame.prefix_offset, lows)
    perfect_codes = cast_pointer(context.arena + frame.perfect_offset, lows)
    prefix_length, perfect_count, split = frame.prefix_length, frame.perfect_count, 0
    high_extensions = table.extensions + low_count
    for index in range(0, prefix_length, get_lane_count(prefix)):
        high_lanes = load_vector(prefix, index) >= high_extensions[0] >> SORT_KEY_SHIFT
        split += get_lane_count(prefix) - popcount(high_lanes)
    _write_half_itemsets(lows, prefix, split, table.extensions, low_count)
    _write_half_itemsets(
        highs, prefix + split, prefix_length - split, high_extensions, extension_count - low_count
    )

    outside_masks = ~load_vector(table.subset_masks, 0) & closure_candidate_mask
    set_count, subset_count = status.set_count, 1 << extension_count
    end, min_length = output.offsets[set_count], parameters.min_len - perfect_count
    max_length = min(parameters.max_len, parameters.max_len_at_min_count)
    checks_length = prefix_length + 1 < min_length or prefix_length + extension_count > max_length
    for start in range(0, subset_count, 64):
        selected = 0
        for subset in range(start, min(start + 64, subset_count), VECTOR_WORDS):
            masks = outside_masks & ~table.subset_masks[VECTOR_WORDS + (subset >> 3)]
            selected |= _select_subsets(context, table, subset, masks) << (subset - start)
        selected &= -1 if start else -2  # The prefix itself has been emitted.
        while selected:
            subset = start + count_trailing_zeros(selected)
            selected &= selected - 1
            support, length = table.supports[subset], prefix_length + popcount(subset)
            if checks_length and not min_length <= length <= get_max_length(parameters, support):
                continue
            low = subset & ((1 << low_count) - 1)
            low_length, high = (
                split + popcount(low),
                highs + (subset >> low_count) * _ITEMSET_STRIDE,
            )
            copy_short_elements(lows + low * _ITEMSET_STRIDE, output.codes + end, low_length)
            copy_short_elements(high, output.codes + (end + low_length), length - low_length)
            end += length
            if not context.traits.prunes_non_closed:
                copy_short_elements(perfect_codes, output.codes + end, perfect_count)
                end += perfect_count
                output.prefix_lengths[set_count] = length
            output.supports[set_count] = support
            set_count += 1
            output.offsets[set_count] = end
    status.estimated_cycles += 10 * (set_count - status.set_count)
    status.set_count = set_count

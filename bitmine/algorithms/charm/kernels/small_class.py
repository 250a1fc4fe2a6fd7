"""The search of a small class: a compressed class with few extensions and pre-set items.

This is Close-by-One on masks of extensions. Every descendant reads the tidsets of the class itself,
so a node copies and sorts nothing. The search has a stack of its own, and is never split.
"""

from bitmine.algorithms.charm.kernels.interleaved_tidsets import (
    MAX_WORDS,
    InterleavedTidsets,
    count_intersections,
    get_interleaved_tidsets,
    has_superset,
)
from bitmine.algorithms.charm.kernels.records import (
    COLUMN_MASK,
    ClassFrame,
    SearchContext,
    SearchOutput,
    get_max_length,
)
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    cast_pointer,
    count_trailing_zeros,
    inline_function,
    popcount,
)
from bitmine.primitives.arena import pad_words
from bitmine.primitives.arrays import copy_elements, copy_short_elements, fill_elements
from bitmine.primitives.sorted_array import insert_sorted

_MAX_EXTENSIONS = 16  # So that the part of a search that cannot be split takes milliseconds.
_MAX_PRE_SET_ITEMS = 128
# The words of a stack entry. The masks are of extensions: those that are not yet expanded, and
# those in all rows of the node. The itemset has `_LENGTH` codes, and the tidset up to `MAX_WORDS`.
_CANDIDATES, _CLOSURE, _LENGTH, _TIDSET = range(4)
_ITEMSET = pad_words(_TIDSET + MAX_WORDS)


@inline_function
def is_small_class(context: SearchContext, extension_count: int, pre_set_count: int) -> bool:
    is_small = extension_count <= _MAX_EXTENSIONS and pre_set_count <= _MAX_PRE_SET_ITEMS
    return is_small and context.parameters.use_small_classes


@inline_function
def _get_entry_words(frame: ClassFrame) -> int:
    return _ITEMSET + frame.perfect_offset - frame.prefix_offset


@inline_function
def get_small_stack_words(frame: ClassFrame) -> int:
    """Return the size of the stack. `allocate_itemset_buffers` must have been called."""
    return (_MAX_EXTENSIONS + 1) * _get_entry_words(frame)


@inline_function
def initialize_small_class(
    context: SearchContext, frame: ClassFrame, pre_set_count: int, entries: Pointer, codes: Pointer
) -> None:
    """Append the stack to a class that has the tidsets of its extensions, then of its pre-set.

    `entries` is its extension list, whose columns index `codes`.
    """
    for index in range(frame.extension_count):
        context.arena[frame.compressed_codes_offset + index] = codes[entries[index] & COLUMN_MASK]
    frame.compressed_pre_set_count = pre_set_count
    frame.next_index = frame.start_index = frame.stop_index = 0
    frame.small_stack_offset, frame.small_stack_depth = frame.end_offset, 1
    frame.end_offset += get_small_stack_words(frame)
    root = context.arena + frame.small_stack_offset
    fill_elements(root, _ITEMSET, -1)
    root[_CANDIDATES], root[_CLOSURE] = (1 << frame.extension_count) - 1, 0
    context.statistics.small_classes += 1


@inline_function
def search_small_class(context: SearchContext, frame: ClassFrame, output: SearchOutput) -> None:
    """Emit the descendants of the class until there are no more, or `output` is full."""
    parameters, status = context.parameters, context.status
    is_closed, codes = (
        context.traits.prunes_non_closed,
        context.arena + frame.compressed_codes_offset,
    )
    root, depth = context.arena + frame.small_stack_offset, frame.small_stack_depth
    entry_words, root[_LENGTH] = _get_entry_words(frame), frame.prefix_length
    prefix = cast_pointer(context.arena + frame.prefix_offset, output.codes)
    copy_elements(prefix, cast_pointer(root + _ITEMSET, prefix), frame.prefix_length + 1)

    tidsets, extension_count = get_interleaved_tidsets(context, frame), frame.extension_count
    pre_set_end = extension_count + frame.compressed_pre_set_count
    min_count, min_length = parameters.min_count, parameters.min_len - frame.perfect_count
    max_sets, max_codes = parameters.max_output_sets, parameters.max_output_codes
    set_count, end, node_count = status.set_count, output.offsets[status.set_count], 0
    while depth and set_count < max_sets and end <= max_codes:
        parent = root + (depth - 1) * entry_words
        child, column = parent + entry_words, count_trailing_zeros(parent[_CANDIDATES])
        candidates = parent[_CANDIDATES] = parent[_CANDIDATES] & (parent[_CANDIDATES] - 1)
        depth -= candidates == 0  # The last candidate has no children.
        node_count += 1

        tidset = InterleavedTidsets(child + _TIDSET, 1, tidsets.word_count)
        support = _intersect_with_column(parent + _TIDSET, tidsets, column, tidset.words)
        frequent, added = _compare_with_extensions(
            tidsets, extension_count, tidset, support, min_count
        )
        added &= ~parent[_CLOSURE] if is_closed else candidates
        # The canonicity test: no earlier extension or pre-set item may join the closure.
        is_subsumed = is_closed and (added & ((1 << column) - 1) != 0) | has_superset(
            tidsets, tidset, extension_count, pre_set_end
        )
        if is_subsumed or support < min_count:
            continue

        itemset, length = output.codes + end, parent[_LENGTH] + 1
        insert_sorted(cast_pointer(parent + _ITEMSET, itemset), itemset, length - 1, codes[column])
        closure, perfect = parent[_CLOSURE] | added, added & candidates if is_closed else 0
        while perfect:
            insert_sorted(itemset, itemset, length, codes[count_trailing_zeros(perfect)])
            perfect, length = perfect & (perfect - 1), length + 1
        max_length, frequent = get_max_length(parameters, support), frequent & candidates & ~added
        missing_count = min_length - length - (0 if is_closed else popcount(closure))
        if frequent and length < max_length and popcount(frequent) >= missing_count:
            copy_elements(itemset, cast_pointer(child + _ITEMSET, itemset), length + 1)
            child[_CANDIDATES], child[_CLOSURE], child[_LENGTH] = frequent, closure, length
            depth += 1
        if missing_count <= 0 and length <= max_length:
            end += length
            if not is_closed:
                output.prefix_lengths[set_count] = length
                end += _write_perfect_extensions(context, frame, closure, output.codes + end)
            output.offsets[set_count + 1], output.supports[set_count] = end, support
            set_count += 1
    frame.small_stack_depth, status.set_count = depth, set_count
    status.estimated_cycles += node_count * (60 + tidsets.word_count * pre_set_end)


@inline_function
def _intersect_with_column(
    rows: Pointer, tidsets: InterleavedTidsets, column: int, out: Pointer
) -> int:
    """Write the intersection of `rows` and a column to `out`, and return its size."""
    support = 0
    for word in range(tidsets.word_count):
        bits = out[word] = rows[word] & tidsets.words[word * tidsets.stride + column]
        support += popcount(bits)
    return support


@inline_function
def _compare_with_extensions(
    tidsets: InterleavedTidsets,
    extension_count: int,
    tidset: InterleavedTidsets,
    support: int,
    min_count: int,
) -> tuple[int, int]:
    """Return the masks of the extensions that are frequent with `tidset`, and that contain it."""
    frequent = supersets = 0
    for first in range(0, extension_count, VECTOR_WORDS):
        supports = count_intersections(tidsets, first, tidset)
        frequent |= (supports >= min_count) << first
        supersets |= (supports == support) << first
    return frequent, supersets & ((1 << extension_count) - 1)


@inline_function
def _write_perfect_extensions(
    context: SearchContext, frame: ClassFrame, mask: int, out: Pointer
) -> int:
    """Write the class's perfect extensions and the extensions in `mask`. Return their number."""
    code_count = frame.perfect_count
    copy_short_elements(cast_pointer(context.arena + frame.perfect_offset, out), out, code_count)
    while mask:
        out[code_count] = context.arena[frame.compressed_codes_offset + count_trailing_zeros(mask)]
        mask, code_count = mask & (mask - 1), code_count + 1
    return code_count

"""The edges of the Hasse diagram, and the equivalence class of each closed itemset.

The edges from a closed itemset lead to its maximal closed subsets, which are searched in a prefix
tree of all closed itemsets. The search includes an item before it excludes it, so an itemset is
found before its subsets, and a branch is pruned once it is within an itemset that was found.

An edge's face is the difference of its two itemsets, as a bit mask of positions in the superset.
The itemsets with a given closure are its subsets that intersect every one of its faces.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import Pointer, count_trailing_zeros, inline_function, kernel, pointer
from bitmine.primitives.bitset import set_bit
from bitmine.primitives.sorted_array import find_lower_bound

MAX_EXPANDED_LENGTH = 62  # Subsets are enumerated as one-word bit masks.
_STEPS_PER_CALL = 1 << 20


class PrefixTree(NamedTuple):
    """Nodes in level order from the root, 0. Siblings are consecutive, by ascending item."""

    first_children: np.ndarray  # Per node, and one more.
    items: np.ndarray
    rows: np.ndarray  # Per node: the itemset that ends there, or -1.


class HasseEdges(NamedTuple):
    subsets: np.ndarray
    supersets: np.ndarray
    faces: np.ndarray  # One row per edge, with a bit per item of the longest itemset.


class SubsetBuffers(NamedTuple):
    """Capacity for `len(closure_rows)` itemsets of the maximum length."""

    offsets: np.ndarray
    codes: np.ndarray
    closure_rows: np.ndarray


@kernel
def insert_paths(
    offsets: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    start: int,
    level_cursors: np.ndarray,
    tree: PrefixTree,
) -> None:
    """Insert `len(rows)` itemsets from index `start` on, in prefix order, with the ids `rows`.

    `level_cursors` has the next free node of each level and of one more, and is advanced. If the
    arrays of `tree` are empty, the nodes are only counted.
    """
    bounds, items, cursors = pointer(offsets), pointer(codes), pointer(level_cursors)
    for index in range(start, start + len(rows)):
        offset, length = bounds[index], bounds[index + 1] - bounds[index]
        previous, prefix_length = bounds[max(0, index - 1)], 0
        while prefix_length < min(length, offset - previous):
            if items[previous + prefix_length] != items[offset + prefix_length]:
                break
            prefix_length += 1
        for level in range(prefix_length, length):
            node = cursors[level]
            cursors[level] += 1
            if len(tree.rows):
                pointer(tree.first_children)[node] = cursors[level + 1]
                pointer(tree.items)[node] = items[offset + level]
                pointer(tree.rows)[node] = -1
        if len(tree.rows):
            pointer(tree.rows)[cursors[length - 1] - 1] = pointer(rows)[index - start]


@inline_function
def _get_suffix_mask(position: int, word: int) -> int:
    """Return word `word` of the bit mask of all positions from `position` on."""
    shift = max(0, position - 64 * word)
    return -1 << shift if shift < 64 else 0


@inline_function
def _has_disjoint_face(
    faces: Pointer, face_count: int, word_count: int, mask: Pointer, position: int
) -> bool:
    """Return whether a face is disjoint from `mask` and from all positions from `position` on."""
    for face in range(face_count - 1, -1, -1):  # The most recent face is the most likely.
        common = 0
        for word in range(word_count):
            reachable = mask[word] | _get_suffix_mask(position, word)
            common |= faces[face * word_count + word] & reachable
        if not common:
            return True
    return False


@inline_function
def _find_maximal_subsets(
    tree: PrefixTree, codes: Pointer, length: int, stack: Pointer, out: HasseEdges, start: int
) -> tuple[int, int]:
    """Write an itemset's edges to `out[start:]`. Return their count (-1 if full) and the cost."""
    children, items = pointer(tree.first_children), pointer(tree.items)
    word_count = out.faces.shape[1]
    faces, mask = pointer(out.faces) + start * word_count, stack + 2 * length
    for word in range(word_count):
        mask[word] = 0
    node = depth = position = checked_position = edge_count = step_count = 0
    child = children[0]
    while True:
        step_count += 1 + edge_count
        stop = children[node + 1]
        while child < stop and position < length and items[child] != codes[position]:
            if items[child] < codes[position]:
                child = find_lower_bound(items, child + 1, stop, codes[position])
            else:
                position += 1
        is_match = child < stop and position < length
        if is_match and (
            position == checked_position
            or not _has_disjoint_face(faces, edge_count, word_count, mask, position)
        ):
            stack[2 * depth], stack[2 * depth + 1] = node, position
            set_bit(mask, position)
            node, child, position, depth = child, children[child], position + 1, depth + 1
            checked_position = position  # Until an item is skipped, the check cannot change.
            continue
        row = pointer(tree.rows)[node]
        is_subset = row >= 0 and depth < length
        if is_subset and not _has_disjoint_face(faces, edge_count, word_count, mask, length):
            if start + edge_count == len(out.subsets):
                return -1, step_count
            pointer(out.subsets)[start + edge_count] = row
            for word in range(word_count):
                faces[edge_count * word_count + word] = ~(
                    mask[word] | _get_suffix_mask(length, word)
                )
            edge_count += 1
        if depth == 0:
            return edge_count, step_count
        child, depth, checked_position = node + 1, depth - 1, -1
        node, position = stack[2 * depth], stack[2 * depth + 1]
        mask[position >> 6] ^= 1 << (position & 63)
        position += 1


@kernel
def find_edges(
    tree: PrefixTree,
    offsets: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    stack: np.ndarray,
    out: HasseEdges,
) -> tuple[int, int]:
    """Write the edges to the subsets of a prefix of `rows`; return the row and edge counts.

    `stack` is overwritten, and needs two words per item of the longest itemset, plus one face. The
    row count is 0 if `out` is too short for the first row.
    """
    bounds, row_count, edge_count, step_count = pointer(offsets), 0, 0, 0
    while row_count < len(rows) and step_count < _STEPS_PER_CALL:
        row = pointer(rows)[row_count]
        items, length = pointer(codes) + bounds[row], bounds[row + 1] - bounds[row]
        new_count, cost = _find_maximal_subsets(
            tree, items, length, pointer(stack), out, edge_count
        )
        if new_count < 0:
            break
        for edge in range(edge_count, edge_count + new_count):
            pointer(out.supersets)[edge] = row
        row_count, edge_count, step_count = row_count + 1, edge_count + new_count, step_count + cost
    return row_count, edge_count


@inline_function
def _contains_face(mask: int, faces: Pointer, face_count: int) -> bool:
    is_found = False
    for face in range(face_count):
        is_found |= faces[face] & ~mask == 0
    return is_found


@kernel
def enumerate_classes(
    offsets: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    edges: HasseEdges,
    state: np.ndarray,
    out: SubsetBuffers,
) -> int:
    """Write to `out` the next itemsets whose closure is one of `rows`, and return their number.

    `edges` are those of `rows`, in the same order. `state` starts as three zeros, and is advanced:
    the index in `rows`, the index in `edges`, and the next mask of items to omit.
    """
    index, start, omitted = pointer(state)[0], pointer(state)[1], pointer(state)[2]
    faces, set_count, code_count = pointer(edges.faces), 0, 0
    while index < len(rows) and set_count < len(out.closure_rows):
        row = pointer(rows)[index]
        items = pointer(codes) + pointer(offsets)[row]
        full_mask = (1 << (pointer(offsets)[row + 1] - pointer(offsets)[row])) - 1
        stop, required = start, 0
        while stop < len(edges.supersets) and pointer(edges.supersets)[stop] == row:
            required |= faces[stop] if faces[stop] & (faces[stop] - 1) == 0 else 0
            stop += 1
        while omitted < full_mask and set_count < len(out.closure_rows):
            if _contains_face(omitted, faces + start, stop - start):
                omitted |= omitted - 1  # The masks up to this one all contain that face.
            else:
                kept = full_mask & ~omitted
                while kept:
                    pointer(out.codes)[code_count] = items[count_trailing_zeros(kept)]
                    kept &= kept - 1
                    code_count += 1
                pointer(out.closure_rows)[set_count] = row
                set_count += 1
                pointer(out.offsets)[set_count] = code_count
            omitted = ((omitted | required) + 1) & ~required
        if omitted >= full_mask:
            index, start, omitted = index + 1, stop, 0
    pointer(state)[0], pointer(state)[1], pointer(state)[2] = index, start, omitted
    return set_count

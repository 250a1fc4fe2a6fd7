"""The CPU kernels that arrange a batch of candidates as the tiles of a matrix product."""

from typing import NamedTuple

import numpy as np

from bitmine.algorithms.levelwise.kernels.records import Candidates
from bitmine.jit import kernel, pointer
from bitmine.primitives.csr import CsrArrays
from bitmine.primitives.sorting import extract_sorted_values, insert_value

TILE_PREFIXES, TILE_ITEMS = 32, 64


class TileLayout(NamedTuple):
    """A batch as int32 arrays. A group of `TILE_PREFIXES` prefixes has a column per distinct item.

    A tile is a group with up to `TILE_ITEMS` of its columns.
    """

    tiles: np.ndarray  # (n, 3): the group, the first column and the number of columns
    prefixes: np.ndarray  # (groups, prefix length, TILE_PREFIXES)
    items: np.ndarray  # The item of each column.
    # At `column * TILE_PREFIXES + row`: the index of that candidate in the batch, or -1
    candidate_indices: np.ndarray


@kernel
def find_group_items(
    candidates: Candidates, order: np.ndarray, bitmap_set: np.ndarray, out: CsrArrays
) -> None:
    """Write to `out` the distinct candidate items of each group of the prefixes in `order`.

    `bitmap_set` is empty scratch. The first offset of `out` must be 0.
    """
    offsets, out_offsets = pointer(candidates.offsets), pointer(out.offsets)
    for group in range(len(out.offsets) - 1):
        for row in range(group * TILE_PREFIXES, min((group + 1) * TILE_PREFIXES, len(order))):
            prefix = pointer(order)[row]
            for candidate in range(offsets[prefix], offsets[prefix + 1]):
                insert_value(bitmap_set, pointer(candidates.items)[candidate])
        item_count = extract_sorted_values(bitmap_set, pointer(out.items) + out_offsets[group])
        out_offsets[group + 1] = out_offsets[group] + item_count


@kernel
def write_candidate_indices(
    candidates: Candidates,
    order: np.ndarray,
    group_items: CsrArrays,
    item_columns: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write `TileLayout.candidate_indices` to `out`, which must be filled with -1.

    `item_columns` is scratch with one element per item.
    """
    offsets, group_offsets = pointer(candidates.offsets), pointer(group_items.offsets)
    for group in range(len(group_items.offsets) - 1):
        for column in range(group_offsets[group], group_offsets[group + 1]):
            pointer(item_columns)[pointer(group_items.items)[column]] = column
        for row in range(min(TILE_PREFIXES, len(order) - group * TILE_PREFIXES)):
            prefix = pointer(order)[group * TILE_PREFIXES + row]
            for candidate in range(offsets[prefix], offsets[prefix + 1]):
                column = pointer(item_columns)[pointer(candidates.items)[candidate]]
                pointer(out)[column * TILE_PREFIXES + row] = candidate

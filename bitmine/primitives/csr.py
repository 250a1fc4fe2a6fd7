"""Lists of integers in compressed sparse row (CSR) format."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bitmine.jit import VECTOR_BITS, Pointer, inline_function, kernel, pointer, prefetch
from bitmine.primitives.ranges import split_range

type ArrayPair = tuple[np.ndarray, np.ndarray]  # Offsets and values, as a kernel argument.


class CsrArrays(NamedTuple):
    """Row `r` is `items[offsets[r]:offsets[r + 1]]`."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32


@inline_function
def get_csr_pointers(rows: ArrayPair) -> tuple[Pointer, Pointer]:
    offsets, values = rows
    return pointer(offsets), pointer(values)


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return 0 followed by the cumulative sums of `lengths`, as int64."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def get_entry_rows(rows: CsrArrays) -> np.ndarray:
    """Return the row index of each entry, as int32."""
    return np.arange(len(rows.offsets) - 1, dtype=np.int32).repeat(np.diff(rows.offsets))


def split_csr_rows(rows: CsrArrays, entry_cost: int = 1) -> Iterator[tuple[int, int]]:
    """Apply `split_range` to the rows. Every start is a multiple of `VECTOR_BITS`."""
    row_count = len(rows.offsets) - 1
    row_cost = entry_cost * (1 + len(rows.items) // (row_count + 1))
    return split_range(row_count, row_cost, VECTOR_BITS)


def select_csr_rows(rows: CsrArrays, is_selected: np.ndarray) -> CsrArrays:
    lengths = np.diff(rows.offsets)
    return CsrArrays(compute_offsets(lengths[is_selected]), rows.items[is_selected.repeat(lengths)])


def concatenate_csr(parts: list[CsrArrays]) -> CsrArrays:
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([np.empty(0, int), *(np.diff(part.offsets) for part in parts)])
    items = np.concatenate([np.empty(0, np.int32), *(part.items for part in parts)])
    return CsrArrays(compute_offsets(lengths), items)


def group_by_key(keys: np.ndarray, values: np.ndarray, key_count: int) -> CsrArrays:
    """Return one row per key with its values, by a stable counting sort. Both arrays are int32."""
    offsets = np.zeros(key_count + 1, np.int64)
    for start, stop in split_range(len(keys)):
        np.add.at(offsets[1:], keys[start:stop], 1)
    offsets.cumsum(out=offsets)
    cursors, grouped = offsets.copy(), np.empty_like(values)
    for start, stop in split_range(len(keys)):
        _scatter_values(keys[start:stop], values[start:stop], cursors, grouped)
    return CsrArrays(offsets, grouped)


@kernel
def _scatter_values(
    keys: np.ndarray, values: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> None:
    """Write `values[i]` to `out[cursors[keys[i]]]`, and increment that cursor."""
    key_data, cursor_data, last_index = pointer(keys), pointer(cursors), len(keys) - 1
    for index in range(len(keys)):
        prefetch(cursor_data, key_data[min(index + 32, last_index)])
        prefetch(pointer(out), cursor_data[key_data[min(index + 16, last_index)]])
        pointer(out)[cursor_data[key_data[index]]] = pointer(values)[index]
        cursor_data[key_data[index]] += 1

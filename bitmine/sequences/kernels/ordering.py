"""Sort keys for patterns: count descending, then length, then codes lexicographically."""

import numpy as np

from bitmine.jit import inline_function, kernel, pointer, shift_right
from bitmine.primitives.csr import ArrayPair, get_csr_pointers


@kernel
def write_pattern_keys(
    patterns: ArrayPair,
    counts: np.ndarray,
    layout: tuple[int, int, int, int],
    rows: np.ndarray,
    keys: np.ndarray,
    window: tuple[int, int, int],
) -> bool:
    """A `KeyWriter` for `argsort_by_keys`, whose bit string is the three fields at fixed widths.

    `layout` is the greatest count, and the bit widths of a count, a length and a code.
    """
    offsets, codes = get_csr_pointers(patterns)
    max_count, count_bits, length_bits, code_bits = layout
    skipped_bits, window_bits, key_shift = window
    codes_start, has_more = count_bits + length_bits - skipped_bits, False
    first_offset = max(0, -codes_start) // code_bits
    stop_offset = max(0, window_bits - codes_start + code_bits - 1) // code_bits
    for index in range(len(rows)):
        row = pointer(rows)[index]
        length = offsets[row + 1] - offsets[row]
        bits = _shift_field(max_count - pointer(counts)[row], 64 + skipped_bits - count_bits)
        bits |= _shift_field(length, 64 - codes_start)
        for offset in range(first_offset, min(length, stop_offset)):
            field_stop = codes_start + (offset + 1) * code_bits
            bits |= _shift_field(codes[offsets[row] + offset], 64 - field_stop)
        pointer(keys)[index] |= shift_right(bits, 64 - window_bits) << key_shift
        has_more |= codes_start + length * code_bits > window_bits
    return has_more


@inline_function
def _shift_field(value: int, distance: int) -> int:
    """Shift left by a `distance` of any sign and size."""
    if distance < 0:
        return value >> min(-distance, 63)
    return value << distance if distance < 64 else 0

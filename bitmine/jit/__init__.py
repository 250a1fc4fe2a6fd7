"""The compiler layer: decorators, pointers, SIMD vectors and bit intrinsics for kernels.

This is the only package that imports Numba or llvmlite.
"""

from bitmine.jit.bits import (
    bit_length,
    count_trailing_zeros,
    extract_bits,
    is_product_greater,
    popcount,
    shift_right,
)
from bitmine.jit.decorators import (
    inline_function,
    kernel,
    macro,
    measure_compilation,
    short_loops_kernel,
)
from bitmine.jit.lanes import (
    compare_lanes_greater,
    extract_lane,
    get_lane_count,
    get_lane_indices,
    insert_sorted_lane,
    mask_zero_lanes,
    popcount_lanes,
    select_lanes,
    shift_lanes,
    sum_lanes,
    swap_lanes,
)
from bitmine.jit.memory import copy_half_vector, copy_memory, load_packed, load_widened
from bitmine.jit.pointers import Pointer, cast_pointer, pointer, prefetch
from bitmine.jit.records import create_record_dtype
from bitmine.jit.simd import VECTOR_BITS, VECTOR_WORDS, Vector, broadcast, load_vector, store_vector

__all__ = [
    "VECTOR_BITS",
    "VECTOR_WORDS",
    "Pointer",
    "Vector",
    "bit_length",
    "broadcast",
    "cast_pointer",
    "compare_lanes_greater",
    "copy_half_vector",
    "copy_memory",
    "count_trailing_zeros",
    "create_record_dtype",
    "extract_bits",
    "extract_lane",
    "get_lane_count",
    "get_lane_indices",
    "inline_function",
    "insert_sorted_lane",
    "is_product_greater",
    "kernel",
    "load_packed",
    "load_vector",
    "load_widened",
    "macro",
    "mask_zero_lanes",
    "measure_compilation",
    "pointer",
    "popcount",
    "popcount_lanes",
    "prefetch",
    "select_lanes",
    "shift_lanes",
    "shift_right",
    "short_loops_kernel",
    "store_vector",
    "sum_lanes",
    "swap_lanes",
]

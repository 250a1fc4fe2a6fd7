"""Lane-wise operations, shuffles and reductions on the vectors of `simd.py`."""

from typing import Any

from llvmlite import ir
from numba import types

from bitmine.jit.intrinsics import INT64, define_intrinsic
from bitmine.jit.simd import (
    VECTOR_BITS,
    VECTOR_WORDS,
    WORD_VECTOR,
    VectorType,
    call_lanewise,
    get_first_type,
    splat_scalar,
)


@define_intrinsic(types.int64)
def get_lane_count(context: Any, builder: Any, argument_types: Any, base: Any) -> Any:
    """Return the number of elements of `base` in one vector, a compile-time constant."""
    return INT64(VECTOR_BITS // argument_types[0].dtype.bitwidth)


@define_intrinsic(get_first_type)
def compare_lanes_greater(
    context: Any, builder: Any, argument_types: Any, vector: Any, value: Any
) -> Any:
    """Return 1 in each lane that is greater than `value` (signed), and 0 in the others."""
    is_greater = builder.icmp_signed(">", vector, splat_scalar(builder, value, vector.type))
    return builder.zext(is_greater, vector.type)


@define_intrinsic(get_first_type)
def mask_zero_lanes(context: Any, builder: Any, argument_types: Any, vector: Any) -> Any:
    """Return all ones in each lane that is zero, and zero in the others."""
    return builder.sext(builder.icmp_unsigned("==", vector, vector.type(None)), vector.type)


@define_intrinsic(types.int64)
def extract_lane(context: Any, builder: Any, argument_types: Any, vector: Any, lane: Any) -> Any:
    return builder.zext(builder.extract_element(vector, lane), INT64)


@define_intrinsic(get_first_type)
def insert_sorted_lane(
    context: Any, builder: Any, argument_types: Any, vector: Any, previous: Any, value: Any
) -> Any:
    """Return `vector`, a part of a sorted array, after the insertion of `value` into that array.

    `previous` is the preceding vector. Each lane becomes the median of its left neighbour, `value`
    and itself, which needs no branch.
    """
    count = vector.type.count
    indices = ir.VectorType(ir.IntType(32), count)(list(range(count - 1, 2 * count - 1)))
    neighbours = builder.shuffle_vector(previous, vector, indices)
    inserted = splat_scalar(builder, value, vector.type)
    larger = call_lanewise(builder, "umax", vector.type, neighbours, inserted)
    return call_lanewise(builder, "umin", vector.type, larger, vector)


@define_intrinsic(get_first_type)
def popcount_lanes(context: Any, builder: Any, argument_types: Any, vector: Any) -> Any:
    return call_lanewise(builder, "ctpop", vector.type, vector)


@define_intrinsic(types.int64)
def sum_lanes(context: Any, builder: Any, argument_types: Any, vector: Any) -> Any:
    total = call_lanewise(builder, "vector.reduce.add", vector.type.element, vector)
    return builder.zext(total, INT64)


@define_intrinsic(get_first_type)
def select_lanes(
    context: Any, builder: Any, argument_types: Any, if_set: Any, lanes: Any, if_clear: Any
) -> Any:
    """Take each lane from `if_set` if its bit is set in `lanes`, and otherwise from `if_clear`."""
    count = if_set.type.count
    mask = builder.trunc(lanes, ir.IntType(count))
    mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), count))
    return builder.select(mask, if_set, splat_scalar(builder, if_clear, if_set.type))


@define_intrinsic(get_first_type)
def swap_lanes(context: Any, builder: Any, argument_types: Any, vector: Any, distance: Any) -> Any:
    """Swap each lane `i` with lane `i ^ distance`. A constant `distance` gives one shuffle."""
    swapped = vector
    for lane in map(INT64, range(vector.type.count)):
        element = builder.extract_element(vector, builder.xor(lane, distance))
        swapped = builder.insert_element(swapped, element, lane)
    return swapped


@define_intrinsic(VectorType(64))
def get_lane_indices(context: Any, builder: Any, argument_types: Any) -> Any:
    """Return the vector of 64-bit lanes 0, 1, ..., 7."""
    return WORD_VECTOR(list(range(VECTOR_WORDS)))


@define_intrinsic(VectorType(64))
def shift_lanes(context: Any, builder: Any, argument_types: Any, words: Any, distances: Any) -> Any:
    """Shift each word left by its distance, or right if that is negative. 64 or more gives 0."""
    zeros, width = WORD_VECTOR(None), WORD_VECTOR([64] * VECTOR_WORDS)
    left, right = (
        builder.select(builder.icmp_unsigned("<", by, width), shift(words, by), zeros)
        for shift, by in ((builder.shl, distances), (builder.lshr, builder.sub(zeros, distances)))
    )
    return builder.or_(left, right)

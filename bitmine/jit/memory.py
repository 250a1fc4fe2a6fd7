"""Copies and loads of less than one vector, which replace loops with unpredictable trip counts."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils

from bitmine.jit.intrinsics import INT64, define_intrinsic
from bitmine.jit.pointers import get_element_address
from bitmine.jit.simd import VECTOR_BITS, VECTOR_WORDS, WORD_VECTOR, VectorType, splat_scalar


def _get_range_address(context: Any, builder: Any, base: Any, element_count: Any) -> Any:
    if config.BOUNDSCHECK:
        limit = builder.add(builder.extract_value(base, 1), INT64(1))
        cgutils.do_boundscheck(context, builder, element_count, limit)
    return builder.extract_value(base, 0)


@define_intrinsic(types.void)
def copy_memory(
    context: Any, builder: Any, argument_types: Any, target: Any, source: Any, length: Any
) -> None:
    """Copy `length` elements between pointers of one type."""
    addresses = [_get_range_address(context, builder, base, length) for base in (target, source)]
    cgutils.raw_memcpy(builder, *addresses, length, argument_types[0].dtype.bitwidth // 8)


def _load_lanes(
    context: Any, builder: Any, base: Any, length: Any, readable_count: Any, count: int
) -> Any:
    """Load `length` elements into `count` zero-padded lanes, reading at most `readable_count`."""
    vector = ir.VectorType(base.type.elements[0].pointee, count)
    full_count = INT64(count)
    length = builder.select(builder.icmp_signed("<", length, full_count), length, full_count)
    buffer = cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", readable_count, full_count), likely=True) as (
        in_bounds,
        at_end,
    ):
        with in_bounds:
            address = _get_range_address(context, builder, base, full_count)
            direct = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
            in_bounds_block = builder.block
        with at_end:
            builder.store(vector(None), buffer)
            address = _get_range_address(context, builder, base, length)
            cgutils.raw_memcpy(builder, buffer, address, length, vector.element.width // 8)
            copied = builder.load(buffer)
            at_end_block = builder.block
    lanes = builder.phi(vector)
    lanes.add_incoming(direct, in_bounds_block)
    lanes.add_incoming(copied, at_end_block)
    is_valid = builder.icmp_signed(
        "<", vector(list(range(count))), splat_scalar(builder, length, vector)
    )
    return builder.select(is_valid, lanes, vector(None))


@define_intrinsic(VectorType(64))
def load_packed(
    context: Any, builder: Any, argument_types: Any, base: Any, length: Any, readable_count: Any
) -> Any:
    """Load the bytes of up to `length` elements as a zero-padded vector of 64-bit lanes."""
    count = VECTOR_BITS // argument_types[0].dtype.bitwidth
    return builder.bitcast(
        _load_lanes(context, builder, base, length, readable_count, count), WORD_VECTOR
    )


@define_intrinsic(VectorType(64))
def load_widened(
    context: Any, builder: Any, argument_types: Any, base: Any, length: Any, readable_count: Any
) -> Any:
    """Load up to `length` elements, each zero-extended to a 64-bit lane. Other lanes are 0."""
    return builder.zext(
        _load_lanes(context, builder, base, length, readable_count, VECTOR_WORDS), WORD_VECTOR
    )


@define_intrinsic(types.void)
def copy_half_vector(
    context: Any, builder: Any, argument_types: Any, source: Any, target: Any
) -> None:
    """Copy 32 bytes between pointers of one type."""
    count = VECTOR_BITS // 2 // argument_types[0].dtype.bitwidth
    half = ir.VectorType(ir.IntType(argument_types[0].dtype.bitwidth), count).as_pointer()
    source_address, target_address = (
        builder.bitcast(get_element_address(context, builder, base, INT64(0), count), half)
        for base in (source, target)
    )
    builder.store(builder.load(source_address, align=1), target_address, align=1)

"""Bit intrinsics on 64-bit words, which kernels represent as int64."""

from typing import Any

from llvmlite import ir
from numba import types

from bitmine.jit.intrinsics import INT64, call_llvm, define_intrinsic


@define_intrinsic(types.int64)
def popcount(context: Any, builder: Any, argument_types: Any, word: Any) -> Any:
    return builder.ctpop(word)


@define_intrinsic(types.int64)
def count_trailing_zeros(context: Any, builder: Any, argument_types: Any, word: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `word` is 0."""
    return builder.cttz(word, ir.IntType(1)(0))


@define_intrinsic(types.int64)
def bit_length(context: Any, builder: Any, argument_types: Any, word: Any) -> Any:
    return builder.sub(word.type(64), builder.ctlz(word, ir.IntType(1)(0)))


@define_intrinsic(types.int64)
def shift_right(context: Any, builder: Any, argument_types: Any, word: Any, distance: Any) -> Any:
    """Logical right shift. `distance` must be less than 64."""
    return builder.lshr(word, distance)


@define_intrinsic(types.int64)
def extract_bits(context: Any, builder: Any, argument_types: Any, word: Any, selector: Any) -> Any:
    """PEXT: pack the bits of `word` that are set in `selector` into the low bits of the result."""
    if "+bmi2" in context.codegen().magic_tuple()[2].split(","):
        return call_llvm(builder, "llvm.x86.bmi.pext.64", INT64, word, selector)
    signature = types.int64(types.int64, types.int64)
    return context.compile_internal(builder, _extract_bits_portably, signature, (word, selector))


def _extract_bits_portably(word: int, selector: int) -> int:
    extracted, bits = 0, word & selector
    while bits:
        extracted |= 1 << popcount(selector & (bits - 1) & ~bits)
        bits &= bits - 1
    return extracted


@define_intrinsic(types.boolean)
def is_product_greater(
    context: Any, builder: Any, argument_types: Any, a: Any, b: Any, c: Any, d: Any
) -> Any:
    """Return `a * b > c * d` for non-negative operands, computed in 128 bits."""
    a, b, c, d = (builder.zext(value, ir.IntType(128)) for value in (a, b, c, d))
    return builder.icmp_unsigned(">", builder.mul(a, b), builder.mul(c, d))

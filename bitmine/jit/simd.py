"""512-bit vectors as values in kernels. LLVM lowers them to AVX-512, AVX2, SSE or NEON.

`load_vector(p, i)` reads 64 bytes at `p[i]`. The pointer's element type determines the lanes: 8 of
64 bits, 16 of 32 bits, and so on. `& | ^ + - * << >>` are lane-wise, with a vector or a scalar as
the right operand; `>>` is a logical shift. `== != >=` are unsigned and return a lane bit mask.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from bitmine.jit.intrinsics import INT64, call_llvm, define_intrinsic
from bitmine.jit.pointers import get_element_address

Vector = Any
VECTOR_BITS = 512
VECTOR_WORDS = VECTOR_BITS // 64
WORD_VECTOR = ir.VectorType(INT64, VECTOR_WORDS)


class VectorType(types.Type):
    def __init__(self, lane_bits: int) -> None:
        self.lane_bits = lane_bits
        super().__init__(f"Vector[{lane_bits}]")


def _get_llvm_type(lane_bits: int) -> Any:
    return ir.VectorType(ir.IntType(lane_bits), VECTOR_BITS // lane_bits)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, _get_llvm_type(vector_type.lane_bits))


def get_vector_type(base: Any, *others: Any) -> VectorType:
    """Return the type of the vectors that a pointer loads."""
    return VectorType(base.dtype.bitwidth)


def get_first_type(first: Any, *others: Any) -> Any:
    return first


def splat_scalar(builder: Any, value: Any, vector: Any) -> Any:
    """Broadcast an int64 to the LLVM type `vector`. A vector `value` is returned unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    lane = builder.trunc(value, vector.element)
    first = builder.insert_element(vector(ir.Undefined), lane, INT64(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def call_lanewise(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    """Call the LLVM intrinsic `name`, overloaded for the first value's vector type."""
    vector = values[0].type
    suffix = f"v{vector.count}i{vector.element.width}"
    return call_llvm(builder, f"llvm.{name}.{suffix}", returns, *values)


def _get_vector_address(context: Any, builder: Any, base: Any, index: Any, vector: Any) -> Any:
    address = get_element_address(context, builder, base, index, vector.count)
    return builder.bitcast(address, vector.as_pointer())


@define_intrinsic(get_vector_type)
def load_vector(context: Any, builder: Any, argument_types: Any, base: Any, index: Any) -> Any:
    """Return the 64 bytes that start at `base[index]`."""
    vector = _get_llvm_type(argument_types[0].dtype.bitwidth)
    return builder.load(_get_vector_address(context, builder, base, index, vector), align=1)


@define_intrinsic(types.void)
def store_vector(
    context: Any, builder: Any, argument_types: Any, base: Any, index: Any, vector: Any
) -> None:
    """Write one element for each lane from `base[index]` on, truncated or zero-extended."""
    target = ir.VectorType(ir.IntType(argument_types[0].dtype.bitwidth), vector.type.count)
    if target != vector.type:
        is_narrower = target.element.width < vector.type.element.width
        vector = (builder.trunc if is_narrower else builder.zext)(vector, target)
    builder.store(vector, _get_vector_address(context, builder, base, index, target), align=1)


@define_intrinsic(get_vector_type)
def broadcast(
    context: Any, builder: Any, argument_types: Any, dtype_pointer: Any, value: Any
) -> Any:
    """Return `value` in every lane of the vector type that `dtype_pointer` loads."""
    return splat_scalar(builder, value, _get_llvm_type(argument_types[0].dtype.bitwidth))


def _define_operator(functions: tuple[Any, ...], emit: Any, returns: Any = None) -> None:
    def get_result_type(left: Any, right: Any) -> Any:
        is_supported = isinstance(left, VectorType) and (
            right == left or isinstance(right, types.Integer)
        )
        return (returns or left) if is_supported else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        if isinstance(signature.args[1], types.Integer):
            right = context.cast(builder, right, signature.args[1], types.int64)
        return emit(builder, left, splat_scalar(builder, right, left.type))

    for function in functions:
        type_callable(function)(lambda context: get_result_type)
        lower_builtin(function, VectorType, VectorType)(lower)
        lower_builtin(function, VectorType, types.Integer)(lower)


def _build_comparison(relation: str) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        lanes = builder.icmp_unsigned(relation, left, right)
        return builder.zext(builder.bitcast(lanes, ir.IntType(left.type.count)), INT64)

    return emit


_define_operator((operator.and_, operator.iand), ir.IRBuilder.and_)
_define_operator((operator.or_, operator.ior), ir.IRBuilder.or_)
_define_operator((operator.xor, operator.ixor), ir.IRBuilder.xor)
_define_operator((operator.add, operator.iadd), ir.IRBuilder.add)
_define_operator((operator.sub, operator.isub), ir.IRBuilder.sub)
_define_operator((operator.mul,), ir.IRBuilder.mul)
_define_operator((operator.lshift,), ir.IRBuilder.shl)
_define_operator((operator.rshift,), ir.IRBuilder.lshr)
_define_operator((operator.eq,), _build_comparison("=="), types.int64)
_define_operator((operator.ne,), _build_comparison("!="), types.int64)
_define_operator((operator.ge,), _build_comparison(">="), types.int64)


@type_callable(operator.invert)
def _type_invert(context: Any) -> Any:
    return lambda vector: vector if isinstance(vector, VectorType) else None


@lower_builtin(operator.invert, VectorType)
def _invert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.xor(values[0], splat_scalar(builder, INT64(-1), values[0].type))

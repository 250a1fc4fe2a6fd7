"""Raw pointers for kernels: `p = pointer(array)`, then `p[i]`, `p[i] = x` and `p + offset`.

Unlike an array, a pointer has no test for negative indices, so loops over it vectorise. Integers
of any type load as int64 and are truncated on store. Under NUMBA_BOUNDSCHECK=1 a pointer
also carries the remaining length of its array, and every access is checked.
"""

import operator
from typing import Any, Protocol, Self

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from bitmine.jit.intrinsics import INT64, call_llvm, define_intrinsic, widen_type


class Pointer(Protocol):
    """The static type of a pointer, for type checkers."""

    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...
    def __add__(self, offset: int) -> Self: ...


class PointerType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer[{dtype}]")


@register_model(PointerType)
class _PointerModel(models.StructModel):
    def __init__(self, manager: Any, pointer_type: PointerType) -> None:
        members = [("address", types.CPointer(pointer_type.dtype))]
        if config.BOUNDSCHECK:
            members.append(("length", types.int64))
        super().__init__(manager, pointer_type, members)


def _build_pointer(builder: Any, address: Any, length: Any) -> Any:
    members = [address, length] if config.BOUNDSCHECK else [address]
    return cgutils.make_anonymous_struct(builder, members)


def get_element_address(
    context: Any, builder: Any, base: Any, index: Any, element_count: int = 1
) -> Any:
    """Return the LLVM address of `base[index]`, for an access to `element_count` elements."""
    if config.BOUNDSCHECK:
        limit = builder.sub(builder.extract_value(base, 1), INT64(element_count - 1))
        cgutils.do_boundscheck(context, builder, index, limit)
    return builder.gep(builder.extract_value(base, 0), [index])


def _get_pointer_type(array: Any) -> PointerType:
    if array.layout != "C":
        raise TypeError("a pointer needs a C-contiguous array")
    return PointerType(array.dtype)


@define_intrinsic(_get_pointer_type)
def pointer(context: Any, builder: Any, argument_types: Any, array: Any) -> Any:
    """Return a pointer to the first element of a C-contiguous array of any shape."""
    parts = context.make_array(argument_types[0])(context, builder, array)
    return _build_pointer(builder, parts.data, parts.nitems)


@define_intrinsic(lambda base, dtype_source: PointerType(dtype_source.dtype))
def cast_pointer(
    context: Any, builder: Any, argument_types: Any, base: Any, dtype_source: Any
) -> Any:
    """Reinterpret `base` with the element type of `dtype_source`, a NumPy type or a pointer."""
    old, new = argument_types[0].dtype, argument_types[1].dtype
    target = context.get_value_type(types.CPointer(new))
    length = None
    if config.BOUNDSCHECK:
        bit_count = builder.mul(builder.extract_value(base, 1), INT64(old.bitwidth))
        length = builder.sdiv(bit_count, INT64(new.bitwidth))
    return _build_pointer(builder, builder.bitcast(builder.extract_value(base, 0), target), length)


@define_intrinsic(types.void)
def prefetch(context: Any, builder: Any, argument_types: Any, base: Any, index: Any) -> None:
    """Start loading `base[index]` into the cache. Any index is safe."""
    address = builder.gep(builder.extract_value(base, 0), [index])
    address = builder.bitcast(address, cgutils.voidptr_t)
    hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # Read access, high locality, data cache.
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)


def _is_indexing(base: Any, index: Any) -> bool:
    return isinstance(base, PointerType) and isinstance(index, types.Integer)


def _cast_offset(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.cast(builder, values[1], signature.args[1], types.int64)


@type_callable(operator.getitem)
def _type_load(context: Any) -> Any:
    return lambda base, index: widen_type(base.dtype) if _is_indexing(base, index) else None


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    dtype = signature.args[0].dtype
    address = get_element_address(
        context, builder, values[0], _cast_offset(context, builder, signature, values)
    )
    element = context.unpack_value(builder, dtype, address)
    return context.cast(builder, element, dtype, signature.return_type)


@type_callable(operator.setitem)
def _type_store(context: Any) -> Any:
    return lambda base, index, value: types.void if _is_indexing(base, index) else None


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    dtype = signature.args[0].dtype
    address = get_element_address(
        context, builder, values[0], _cast_offset(context, builder, signature, values)
    )
    element = context.cast(builder, values[2], signature.args[2], dtype)
    context.pack_value(builder, dtype, element, address)
    return context.get_dummy_value()


@type_callable(operator.add)
@type_callable(operator.iadd)
def _type_advance(context: Any) -> Any:
    return lambda base, offset: base if _is_indexing(base, offset) else None


@lower_builtin(operator.add, PointerType, types.Integer)
@lower_builtin(operator.iadd, PointerType, types.Integer)
def _lower_advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    offset = _cast_offset(context, builder, signature, values)
    address = builder.gep(builder.extract_value(values[0], 0), [offset])
    length = None
    if config.BOUNDSCHECK:
        # The lower bound is not tracked, so a negative offset gives a pointer of length 0.
        remaining = builder.sub(builder.extract_value(values[0], 1), offset)
        length = builder.select(builder.icmp_signed("<", offset, INT64(0)), INT64(0), remaining)
    return _build_pointer(builder, address, length)

"""CPython's C API for kernels. An object is its address, `id(object)`; 0 means an error.

Every function needs the GIL, which a kernel holds between `acquire_gil` and `release_gil`. Lists,
tuples and small ints are read from their structs: the stable ABI's calls are slower.
"""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from bitmine.jit.decorators import inline_function
from bitmine.jit.intrinsics import INT64, call_llvm, define_intrinsic
from bitmine.jit.pointers import get_element_address

# The struct layouts below hold for these interpreters. Nothing here may be called on another.
IS_SUPPORTED_INTERPRETER = (
    sys.implementation.name == "cpython"
    and sys.version_info < (3, 16)
    and sys.byteorder == "little"
    and sys.maxsize == 2**63 - 1
    and object.__basicsize__ == 16  # Free-threaded and reference-tracing builds have more fields.
)

_ADDRESS, _INT, _VOID = ir.IntType(8).as_pointer(), ir.IntType(32), ir.VoidType()
# The offsets of ob_type, of ob_size or an int's tag, and of a list's ob_item or an int's digits.
_TYPE_OFFSET, _SIZE_OFFSET, _DATA_OFFSET = 8, 16, 24
_TUPLE_ITEMS_OFFSET = tuple.__basicsize__


def _declare_function(name: str, return_type: Any, *parameter_types: Any) -> Callable[..., int]:
    """Declare a C function whose arguments and result are passed as int64."""

    def emit_call(builder: Any, *values: Any) -> Any:
        arguments = [
            (builder.inttoptr if c_type is _ADDRESS else builder.trunc)(value, c_type)
            for value, c_type in zip(values, parameter_types, strict=True)
        ]
        result = call_llvm(builder, name, return_type, *arguments)
        if return_type is _VOID:
            return INT64(0)
        return (builder.ptrtoint if return_type is _ADDRESS else builder.sext)(result, INT64)

    emitters_by_arity = (
        lambda context, builder, argument_types: emit_call(builder),
        lambda context, builder, argument_types, first: emit_call(builder, first),
        lambda context, builder, argument_types, first, second: emit_call(builder, first, second),
    )
    return define_intrinsic(types.int64)(emitters_by_arity[len(parameter_types)])


acquire_gil = _declare_function("PyGILState_Ensure", _INT)
release_gil = _declare_function("PyGILState_Release", _VOID, _INT)
increment_refcount = _declare_function("Py_IncRef", _VOID, _ADDRESS)
decrement_refcount = _declare_function("Py_DecRef", _VOID, _ADDRESS)
clear_error = _declare_function("PyErr_Clear", _VOID)
get_item = _declare_function("PyObject_GetItem", _ADDRESS, _ADDRESS, _ADDRESS)
convert_to_int = _declare_function("PyLong_AsSsize_t", INT64, _ADDRESS)
get_utf8 = _declare_function("PyUnicode_AsUTF8AndSize", _ADDRESS, _ADDRESS, _ADDRESS)


def _define_load(bit_count: int) -> Callable[..., int]:
    def emit_load(context: Any, builder: Any, argument_types: Any, address: Any) -> Any:
        source = builder.inttoptr(address, ir.IntType(bit_count).as_pointer())
        return builder.zext(builder.load(source, align=1), INT64)

    return define_intrinsic(types.int64)(emit_load)


load_uint8, load_uint32, load_int64 = _define_load(8), _define_load(32), _define_load(64)


@define_intrinsic(types.int64)
def get_address(context: Any, builder: Any, argument_types: Any, base: Any) -> Any:
    """Return the address of a `Pointer`, as an integer."""
    return builder.ptrtoint(get_element_address(context, builder, base, INT64(0)), INT64)


@define_intrinsic(types.void)
def propagate_error(context: Any, builder: Any, argument_types: Any, has_failed: Any) -> None:
    """If `has_failed`, leave the kernel with the exception that the interpreter has set."""
    with builder.if_then(builder.icmp_signed("!=", has_failed, INT64(0)), likely=False):
        context.call_conv.return_exc(builder)


@inline_function
def get_type(instance: int) -> int:
    return load_int64(instance + _TYPE_OFFSET)


@inline_function
def get_length(sequence: int) -> int:
    """Return the length of a list or a tuple."""
    return load_int64(sequence + _SIZE_OFFSET)


@inline_function
def get_element(sequence: int, is_list: bool, index: int) -> int:
    """Return a borrowed element of a list or a tuple. `index` is not checked."""
    elements = load_int64(sequence + _DATA_OFFSET) if is_list else sequence + _TUPLE_ITEMS_OFFSET
    return load_int64(elements + 8 * index)


@inline_function
def get_small_int(instance: int, example: int) -> int:
    """Return the value of a positive one-digit int, as `example` is, and 0 for any other object."""
    # An int's tag encodes its sign and its number of digits.
    if get_type(instance) == get_type(example) and get_length(instance) == get_length(example):
        return load_uint32(instance + _DATA_OFFSET)
    return 0

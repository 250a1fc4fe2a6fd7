"""Calls from one kernel to another by address. A direct call would compile the callee again."""

from typing import Any

import numba
from numba import types

from bitmine.jit.intrinsics import define_intrinsic


def get_kernel_address(kernel: Any, *arguments: Any) -> int:
    """Compile or load `kernel` for the types of `arguments`, and return its address."""
    argument_types = tuple(map(numba.typeof, arguments))
    if argument_types not in kernel.overloads:
        kernel.compile(argument_types)
    compiled = kernel.overloads[argument_types]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@define_intrinsic(types.int64)
def call_kernel(
    context: Any, builder: Any, argument_types: Any, address: Any, arguments: Any
) -> Any:
    """Call a kernel that returns an integer, with a tuple of the types that gave its `address`."""
    _, parameter_types = argument_types
    convention = context.call_conv
    function_type = convention.get_function_type(types.int64, tuple(parameter_types))
    values = [builder.extract_value(arguments, index) for index in range(len(parameter_types))]
    status, result = convention.call_function(
        builder,
        builder.inttoptr(address, function_type.as_pointer()),
        types.int64,
        tuple(parameter_types),
        values,
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result

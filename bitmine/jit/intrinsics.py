"""Definition of operations in LLVM IR."""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

INT64 = ir.IntType(64)


def define_intrinsic(return_type: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Define an operation by its code generator, `emit(context, builder, argument_types, *values)`.

    `return_type` is a Numba type, or a function from the argument types to one. Integer and Boolean
    arguments are converted to int64.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature.args, *values)

        def resolve_types(typing_context: Any, *argument_types: Any) -> Any:
            widened = [widen_type(argument_type) for argument_type in argument_types]
            result = return_type if isinstance(return_type, types.Type) else return_type(*widened)
            return result(*widened), generate_code

        # Numba matches a call against the signature of `resolve_types` without its first parameter.
        parameters = list(inspect.signature(emit).parameters.values())[2:]
        resolve_types.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        resolve_types.__name__, resolve_types.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(resolve_types)

    return define


def widen_type(numba_type: Any) -> Any:
    """Map integer and Boolean types to int64. Numba would promote uint64 with int64 to float64."""
    return types.int64 if isinstance(numba_type, types.Integer | types.Boolean) else numba_type


def call_llvm(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    """Emit a call of the LLVM intrinsic or C function `name`."""
    signature = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)

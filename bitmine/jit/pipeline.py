"""A reduced compiler pipeline, which shortens the first call severalfold.

Numba optimises each function and generates its machine code, and repeats both in every caller. Here
an inline function is only simplified, and the kernel that contains it is optimised once.

Only the Numba passes that kernels need are run. So a kernel has no closures or `with` statements,
and each variable has one type: a variable that is assigned an integer and a float is a float.
"""

import gc
from typing import Any, ClassVar

from llvmlite import binding
from numba import types
from numba.core import codegen, compiler, compiler_machinery, ir, typed_passes, untyped_passes


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _WidenIntegerLiterals(compiler_machinery.FunctionPass):
    """Type integer constants as int64. Each literal type would need its own overload resolution."""

    _name = "bitmine_widen_integer_literals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assign in block.find_insts(ir.Assign):
                value = assign.value
                if isinstance(value, ir.Global | ir.Const) and type(value.value) is int:
                    assign.value = ir.Const(value.value, value.loc, use_literal_type=False)
        return True


class _MemoizedTypingContext:
    """A proxy of Numba's typing context that resolves each operator once per operand types."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, typing_context: Any) -> None:
        self._typing_context = typing_context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._typing_context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        if kws or not isinstance(function, types.Function):
            return self._typing_context.resolve_function_type(function, args, kws)
        if (key := (function, *args)) not in self._signatures:
            self._signatures[key] = self._typing_context.resolve_function_type(function, args, kws)
        return self._signatures[key]


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.InlineInlinables,
    untyped_passes.DeadBranchPrune,
    _WidenIntegerLiterals,
    typed_passes.NopythonTypeInference,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _SimplifyingLibrary(codegen.JITCodeLibrary):
    """A code library that runs only SROA and CFG simplification on each added module."""

    def _create_pass_builder(self) -> Any:
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = False
        return binding.create_pass_builder(self._codegen._tm, options)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._create_pass_builder())


class _InlineFunctionLibrary(_SimplifyingLibrary):
    """A code library that is only linked into others: it generates no machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ShortLoopsLibrary(_SimplifyingLibrary):
    def _optimize_final_module(self) -> None:
        builder = self._create_pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class KernelPipeline(compiler.CompilerBase):
    library_class: ClassVar[Any] = codegen.JITCodeLibrary

    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("kernel")
        for compiler_pass in _PASSES:
            manager.add_pass(compiler_pass)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        state.flags.no_compile = self.library_class is _InlineFunctionLibrary
        state.typingctx = _MemoizedTypingContext(state.typingctx)
        was_gc_enabled = gc.isenabled()
        gc.disable()  # The IR is many small objects that stay alive until compilation ends.
        try:
            return super().compile_extra(function)
        finally:
            if was_gc_enabled:
                gc.enable()


class InlineFunctionPipeline(KernelPipeline):
    library_class = _InlineFunctionLibrary


class ShortLoopsPipeline(KernelPipeline):
    library_class = _ShortLoopsLibrary

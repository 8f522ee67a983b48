"""A Numba pipeline that optimises a function and everything that it calls once, together.

Left alone, Numba optimises each function and turns it into machine code, then does both again inside every caller. A
kernel calls dozens, several deep. It also leaves all those copies under one name, so that which of them runs,
and so the last bits of a result, depends on what the process had compiled before.
"""

import gc
from collections.abc import Callable

import llvmlite.binding as llvm
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary, RuntimeLinker

_WRAPPERS = ("cfunc.", "_ZN7cpython")  # the ways into compiled code from C and from Python
_ENVIRONMENT = "_ZN08NumbaEnv"


class Compiler(compiler.Compiler):
    """Numba's pipeline, during which every function that it meets goes into a `_Library`."""

    def compile_extra(self, function: Callable[..., object]) -> compiler.CompileResult:
        codegen = self.state.targetctx.codegen()
        library_class, collecting = codegen._library_class, gc.isenabled()
        codegen._library_class = self._library()  # Numba's lock keeps other threads from compiling meanwhile
        gc.disable()  # compiling makes millions of objects that all stay in use, and looking through them takes seconds
        try:
            return super().compile_extra(function)
        finally:
            codegen._library_class = library_class
            if collecting:
                gc.enable()

    def _library(self) -> type["_Library"]:
        return _Library


class ShortLoopCompiler(Compiler):
    """LLVM writes a loop of a few dozen turns out in full before it looks for vectors. This keeps it as a loop."""

    def _library(self) -> type["_Library"]:
        return _ShortLoopLibrary


class _Library(JITCodeLibrary):
    """Self-contained machine code if it has a way in. Otherwise it is only kept, as written, for its callers."""

    _final_module: llvm.ModuleRef
    _kept = False

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module = self._final_module
        defined = [function for function in module.functions if not function.is_declaration]
        variables = [variable.name for variable in module.global_variables]
        if any(name.startswith(RuntimeLinker.PREFIX) for name in variables):  # mutual recursion is resolved by name
            super()._optimize_final_module()
        elif any(function.name.startswith(_WRAPPERS) for function in defined):
            for function in defined:
                if function.linkage == llvm.Linkage.linkonce_odr:
                    # LLVM may change this copy's arguments. An "internal" one would keep its symbol, and the loader
                    # would hand that to code compiled later, such as a user's own PyMC model.
                    function.linkage = "private"
            super()._optimize_final_module()
        else:
            for function in defined:
                if function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
            # Numba goes on to store the address of each function's environment, so those variables must exist.
            stub = "".join(
                f'@"{name}" = common global ptr null\n' for name in variables if name.startswith(_ENVIRONMENT)
            )
            self._kept, self._shared_module, self._final_module = True, module, llvm.parse_assembly(stub)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        if self._kept and any(function.name == name for function in self._shared_module.functions):
            whole = JITCodeLibrary(self._codegen, self.name)
            whole.add_llvm_module(self._shared_module.clone())
            whole.get_function(name).linkage = "external"
            return whole.get_pointer_to_function(name)
        return super().get_pointer_to_function(name)


class _ShortLoopLibrary(_Library):
    def _optimize_final_module(self) -> None:
        self._codegen._pass_builder = self._pass_builder
        try:
            super()._optimize_final_module()
        finally:
            del self._codegen._pass_builder

    def _pass_builder(self, opt: int = 3, loop_vectorize: bool = True, **others: object) -> llvm.PassBuilder:
        options = llvm.create_pipeline_tuning_options(opt)
        options.loop_vectorization, options.loop_unrolling = loop_vectorize, False
        return llvm.create_pass_builder(self._codegen._tm, options)

"""Numba's compiler, with the options and the tuning that every function of the engine and its users gets."""

import itertools
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from llvmlite.ir import FunctionType
from numba.core import bytecode, codegen, compiler, inline_closurecall, ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass
from numba.np import npyimpl

from mcsweep.native.allocation import use_pools
from mcsweep.native.expressions import is_simple, lower_simple
from mcsweep.native.intrinsics import loop_hints
from mcsweep.native.rewrites import Pasting, RewritingCalls, RewritingReturns
from mcsweep.native.unwinding import UnwindingLower

# Numba tells functions of one name apart by a serial number. Code cached by two processes must not share numbers.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


class _InlineOnly(codegen.JITCodeLibrary):
    """A function that is always pasted into its callers needs no optimising or machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pooling(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        use_pools(self._final_module, self._codegen._pass_builder())


def _update_indices(helper: Any, loop_indices: Any, name: str) -> None:
    """Numba broadcasts by choosing between an index and 0, which stops LLVM from vectorising. Given a step of 1 or 0
    instead, LLVM makes a vector loop for the usual case.
    """
    builder, shape = helper.array.builder, helper.array.shape
    indices = loop_indices[len(loop_indices) - len(helper.indices) :]
    for index, slot, size in zip(indices, helper.indices, shape, strict=False):
        step = builder.zext(builder.icmp_signed(">", size, size.type(1)), size.type)
        # Empty assembly hides where the step came from, or LLVM turns the product back into a choice.
        hidden = builder.asm(FunctionType(size.type, [size.type]), "", "=r,0", [step], side_effect=False)
        hidden.attributes.add("readnone")
        hidden.attributes.add("nounwind")
        builder.store(builder.mul(index, hidden), slot)


# What Numba's own pipelines, which have no other way in, use while the engine compiles.
_IN_NUMBA = [
    (typed_passes.NativeLowering, "lowering_class", UnwindingLower),
    (npyimpl._ArrayIndexingHelper, "update_indices", _update_indices),
    (inline_closurecall, "enable_inline_arraycall", False),  # it takes a comprehension's items for numbers
]


@contextmanager
def _in_numba() -> Iterator[None]:
    """Hold the compiler's lock."""
    with ExitStack() as stack:
        for owner, name, value in _IN_NUMBA:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


class TunedLower(UnwindingLower):
    """LLVM avoids AVX-512's full width on some processors, and on others unrolls loops until short ones are slow."""

    def pre_lower(self) -> None:
        super().pre_lower()
        set.add(self.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's add() knows no such name
        if isinstance(self.library, _InlineOnly):
            self.function.attributes.add("alwaysinline")  # Numba's forceinline would spread to all that it calls
        self.loop_hints = loop_hints(self.module)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if is_simple(expression, self.fndesc.typemap):
            return lower_simple(self, expression)
        return super().lower_expr(kind, expression)

    def lower_inst(self, instruction: Any) -> None:
        super().lower_inst(instruction)
        if isinstance(instruction, ir.Jump | ir.Branch):  # LLVM heeds the hints only on a branch that closes a loop
            self.builder.block.terminator.set_metadata("llvm.loop", self.loop_hints)


class _Lowering(typed_passes.NativeLowering):
    inlined: bool

    def run_pass(self, state: Any) -> bool:
        if not self.inlined:
            if getattr(state.func_id.func, "has_pools", False):
                state.library = _Pooling(state.targetctx.codegen(), state.func_id.func_qualname)
                state.library.enable_object_caching()
            return bool(super().run_pass(state))
        state.library = _InlineOnly(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        handle = object().__dir__  # Numba finds a callee by its Python entry point: any unique built-in will do
        state.targetctx.insert_user_function(handle, state.cr.fndesc, [state.library])
        state.cr = state.cr._replace(cfunc=handle)
        return True


def options(lower: type[TunedLower], inlined: bool, replacing: dict[type, list[type]]) -> dict[str, Any]:
    """Options for `njit`. `replacing` gives the passes to run in place of some of Numba's."""
    members = {"_name": f"mcsweep_{lower.__name__}_{inlined}", "lowering_class": lower, "inlined": inlined}
    lowering = register_pass(mutates_CFG=True, analysis_only=False)(type("Lowering", (_Lowering,), members))
    replacing = replacing | {typed_passes.NativeLowering: [lowering]}

    class Compiler(compiler.Compiler):
        def compile_extra(self, function: Any) -> Any:
            with _in_numba():
                return super().compile_extra(function)

        def define_pipelines(self) -> Any:
            (manager,) = super().define_pipelines()
            manager.passes = [(ours, text) for step, text in manager.passes for ours in replacing.get(step, [step])]
            manager.add_pass_after(RewritingReturns, untyped_passes.IRProcessing)
            manager.add_pass_after(Pasting, RewritingReturns)
            manager.add_pass_after(RewritingCalls, untyped_passes.InlineClosureLikes)
            manager.finalize()
            return [manager]

    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Python calls routines through ctypes
    return {"error_model": "numpy", "fastmath": False, "pipeline_class": Compiler, **no_wrappers}


OPTIONS, INLINE_OPTIONS = options(TunedLower, False, {}), options(TunedLower, True, {})

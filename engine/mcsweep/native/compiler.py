"""Numba's compiler, with the options and the tuning that every function of the engine and its users gets."""

import itertools
import secrets
from typing import Any

from llvmlite.ir import MDValue, Ret
from numba.core import bytecode, callconv, codegen, compiler, ir, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass

from mcsweep.native.spellings import Respelling

# Numba tells functions of one name apart by a serial number. Code cached by two processes must not share numbers.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


class _InlineOnly(codegen.JITCodeLibrary):
    """A function that is always pasted into its callers needs no optimising or machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _UnwindingLower(lowering.Lower):
    """Numba leaks a function's arrays when an exception passes through it, and here a run goes on after millions.

    So users' functions, which are those with bounds checks, leave by one exit that frees whatever their variables
    still hold. Numba zeroes a variable's slot before its first use and after its last.
    """

    @property
    def _disable_sroa_like_opt(self) -> bool:
        return bool(self.flags.boundscheck)  # gives every variable a slot

    def post_lower(self) -> None:
        super().post_lower()
        if not self.flags.boundscheck or self.generator_info:
            return
        normal = callconv.RETCODE_OK, callconv.RETCODE_NONE
        exits = [block for block in self.function.blocks if isinstance(block.terminator, Ret)]
        if exits := [block for block in exits if block.terminator.return_value not in normal]:
            self.builder.position_at_end(unwind := self.function.append_basic_block("unwind"))
            code = self.builder.phi(callconv.errcode_t)
            for name, slot in self.varmap.items():
                self.decref(self.typeof(name), self.builder.load(slot))
            self.builder.ret(code)
            for block in exits:
                code.add_incoming(block.instructions.pop().return_value, block)
                block.terminator = None
                self.builder.position_at_end(block)
                self.builder.branch(unwind)


class _TunedLower(_UnwindingLower):
    """LLVM avoids AVX-512's full width on some processors, and on others unrolls loops until short ones are slow."""

    def pre_lower(self) -> None:
        super().pre_lower()
        set.add(self.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's add() knows no such name
        if isinstance(self.library, _InlineOnly):
            self.function.attributes.add("alwaysinline")  # Numba's forceinline would spread to all that it calls
        hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        self.loop_hints = MDValue(self.module, [], str(len(self.module.metadata)))
        self.loop_hints.operands = self.loop_hints, hint

    def lower_inst(self, instruction: Any) -> None:
        super().lower_inst(instruction)
        if isinstance(instruction, ir.Jump | ir.Branch):  # LLVM heeds the hints only on a branch that closes a loop
            self.builder.block.terminator.set_metadata("llvm.loop", self.loop_hints)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "mcsweep_lowering"
    lowering_class = _TunedLower


@register_pass(mutates_CFG=True, analysis_only=False)
class _InlineLowering(_Lowering):
    _name = "mcsweep_inline_lowering"

    def run_pass(self, state: Any) -> bool:
        state.library = _InlineOnly(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        handle = object().__dir__  # Numba finds a callee by its Python entry point: any unique built-in will do
        state.targetctx.insert_user_function(handle, state.cr.fndesc, [state.library])
        state.cr = state.cr._replace(cfunc=handle)
        return True


def _options(ours: type) -> dict[str, Any]:
    class Compiler(compiler.Compiler):
        def define_pipelines(self) -> Any:
            (manager,) = super().define_pipelines()
            manager.passes = [(ours if step is typed_passes.NativeLowering else step, _) for step, _ in manager.passes]
            manager.add_pass_after(Respelling, untyped_passes.IRProcessing)
            manager.finalize()
            return [manager]

    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Python calls routines through ctypes
    return {"error_model": "numpy", "fastmath": False, "pipeline_class": Compiler, **no_wrappers}


OPTIONS, INLINE_OPTIONS = _options(_Lowering), _options(_InlineLowering)

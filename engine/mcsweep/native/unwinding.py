"""Numba leaks a function's arrays when an exception passes through it, and here a run goes on after millions.

So all that is compiled for the engine, Numba's own functions included, leaves by one exit that frees what its
variables still hold.
"""

from typing import Any

from llvmlite.ir import Block, Ret
from numba import types
from numba.core import callconv, errors, lowering

from mcsweep.native.explanations import WRITES


def fails(block: Block) -> bool:
    normal = callconv.RETCODE_OK, callconv.RETCODE_NONE
    return isinstance(block.terminator, Ret) and block.terminator.return_value not in normal


class UnwindingLower(lowering.Lower):
    """Numba zeroes a variable's slot before its first use and after its last, so every slot can be released."""

    _singly_assigned_vars: set[str]  # those that get no slot

    def init(self) -> None:
        super().init()
        self.unwinds = self.context.enable_nrt and not self.generator_info
        if self.unwinds:
            self._singly_assigned_vars = {name for name in self._singly_assigned_vars if not self._owns_memory(name)}

    def _owns_memory(self, name: str) -> bool:
        return bool(self.context.data_model_manager[self.typeof(name)].contains_nrt_meminfo())

    def lower_setitem(self, target: Any, *others: Any) -> Any:
        """Numba forgets that `flat` may view a read-only array, in its own functions as in users'."""
        kind = self.typeof(target.name)
        if isinstance(kind, types.NumpyFlatType) and not kind.array_type.mutable:
            raise errors.TypingError(WRITES, loc=self.loc)
        return super().lower_setitem(target, *others)

    def post_lower(self) -> None:
        super().post_lower()
        owners = list(filter(self._owns_memory, self.varmap)) if self.unwinds else []
        if owners and (exits := list(filter(fails, self.function.blocks))):
            code = self.merge_exits(exits)
            for name in owners:
                self.decref(self.typeof(name), self.builder.load(self.varmap[name]))
            self.builder.ret(code)

    def merge_exits(self, exits: list[Block]) -> Any:
        """Send these blocks to a new one, and go there. Returns the code that they would have returned."""
        self.builder.position_at_end(merged := self.function.append_basic_block("unwind"))
        code = self.builder.phi(callconv.errcode_t)
        for block in exits:
            code.add_incoming(block.instructions.pop().return_value, block)
            block.terminator = None
            self.builder.position_at_end(block)
            self.builder.branch(merged)
        self.builder.position_at_end(merged)
        return code

"""Code generation for users' functions, which puts guards around operations and gives exceptions their lines."""

from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.dispatcher import Dispatcher

from mcsweep.native import compiler, places
from mcsweep.native.guards import GUARDS, Guard, unpacking
from mcsweep.native.operations import (
    Operation,
    Unpacking,
    compiled,
    is_checked,
    operation_of,
    signature_for,
)
from mcsweep.native.read_only import view_guards
from mcsweep.native.unwinding import fails

RAISES = ir.StaticRaise | ir.DynamicRaise


class GuardingLower(compiler.TunedLower):
    def init(self) -> None:
        super().init()
        self.nameless: dict[Any, str] = {}  # the blocks that return a failure with no line, and their lines

    def lower_inst(self, statement: Any) -> None:
        operation = operation_of(statement, self.fndesc.typemap)
        guards = self._guards(statement, operation) if operation else []
        for guard in guards:
            if operation and not guard.after:
                self._emit(guard, operation)
        first = len(self.function.blocks)
        super().lower_inst(statement)
        if not isinstance(statement, RAISES) and not (operation and is_checked(operation.function)):
            self.nameless |= dict.fromkeys(filter(fails, self.function.blocks[first:]), places.name_of(self.loc))
        for guard in guards:
            if operation and guard.after:
                operands = [statement.target, *operation.operands, *operation.keywords.values()]
                self._emit(guard, operation._replace(operands=operands, keywords={}))

    def _guards(self, statement: Any, operation: Operation) -> list[Guard]:
        if statement in self.metadata["widened"]:
            return list(self.metadata["widened"][statement])
        kinds, keywords = operation.types(self.fndesc.typemap)
        if isinstance(operation.function, Unpacking):
            return [unpacking(operation.function.length)] if isinstance(kinds[0], types.Array | types.List) else []
        python = all(variable.name in self.metadata["python"] for variable in operation.operands)
        found = GUARDS.apply(operation.function, kinds, keywords)
        guards = [guard for some in found for guard in some if python or not guard.python_only]
        if isinstance(statement, ir.Assign) and not isinstance(operation.function, Dispatcher):
            guards += view_guards(operation, [*kinds, *keywords.values()], self.typeof(statement.target.name))
        return guards

    def _emit(self, guard: Guard, operation: Operation) -> None:
        """The exception is a constant, so that a guard in a Gibbs step vectorises with it."""
        signature = signature_for(self.context.typing_context, guard.fails, *operation.types(self.fndesc.typemap))
        values = self.fold_call_args(None, signature, operation.operands, operation.rest, operation.keywords)
        failed = self.context.get_function(compiled(guard.fails), signature)(self.builder, values)
        with cgutils.if_unlikely(self.builder, failed):
            self.return_exception(guard.error, (f"{guard.message} ({places.name_of(self.loc)})",), self.loc)

    def _cast_var(self, variable: Any, kind: Any) -> Any:
        if isinstance(variable, ir.Var) and isinstance(method := self.typeof(variable.name), types.BoundFunction):
            return self.context.cast(self.builder, self.loadvar(variable.name), method.this, kind)
        return super()._cast_var(variable, kind)

    def post_lower(self) -> None:
        if self.nameless and not self.generator_info:
            places.name_places(self, self.nameless)
        super().post_lower()

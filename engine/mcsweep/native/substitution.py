"""Type inference for users' functions, which swaps each operation that Numba would get wrong for its substitute."""

from typing import Any, NamedTuple

from numba import types
from numba.core import errors, ir, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.ir_utils import build_definitions

from mcsweep.native import arithmetic
from mcsweep.native.operations import (
    compiled,
    function_of,
    is_array,
    kind_of,
    operation_of,
    plain,
    present,
    read_by,
    signature_for,
    statements,
)
from mcsweep.native.provenance import python_numbers
from mcsweep.native.read_only import is_writable, refuse_writes
from mcsweep.native.returns import is_fit
from mcsweep.native.rewrites import constant
from mcsweep.native.substitutes import FALLBACKS, SUBSTITUTES
from mcsweep.native.widening import widen


class _Arithmetic(NamedTuple):
    """Stands for an operator or a ufunc while types are inferred, to say which of its operands are Python's numbers."""

    function: Any
    python: tuple[bool, ...]


def _substitute(function: Any, kinds: list[Any], keywords: dict[str, Any], python: tuple[bool, ...] = ()) -> Any:
    if arithmetic.ufunc_of(function) and not keywords:
        python = python or (False,) * len(kinds)
        if substitute := arithmetic.substitute(function, tuple(map(present, kinds)), python):
            return substitute
    named = {name: kind if isinstance(kind, types.BooleanLiteral) else plain(kind) for name, kind in keywords.items()}
    found = next(SUBSTITUTES.apply(function, list(map(plain, kinds)), named), None)
    return found or next(FALLBACKS.apply(None, [function, *map(plain, kinds)], named), None)


class _SubstitutingContext:
    """Numba's typing context, but a call that has a substitute gets the substitute's type."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        """A fit is indexed by its coefficients."""
        return None if is_fit(value) else self._context.resolve_static_getitem(value, index)

    def resolve_function_type(self, callee: Any, kinds: Any, keywords: dict[str, Any]) -> Any:
        if isinstance(callee, _Arithmetic):
            (function, python), callee = callee, self._context.resolve_value_type(callee.function)
        else:
            function, python = function_of(callee), ()
        operands = [callee.this, *kinds] if isinstance(callee, types.BoundFunction) else list(kinds)
        if substitute := _substitute(function, operands, keywords, python):
            return signature_for(self._context, substitute, operands, keywords)
        return self._context.resolve_function_type(callee, kinds, keywords)


def _marked(code: ir.FunctionIR, expression: Any, python: set[str]) -> ir.Expr | None:
    """An operator, or a ufunc of two operands, with an _Arithmetic for its function. None for anything else."""
    match kind_of(expression):
        case "unary":
            function, operands = expression.fn, {"value": expression.value}
        case "binop" | "inplace_binop":
            function, operands = expression.fn, {"lhs": expression.lhs, "rhs": expression.rhs}
        case "call" if len(expression.args) == 2 and not (expression.kws or expression.vararg):
            function, operands = constant(code, expression.func), {"lhs": expression.args[0], "rhs": expression.args[1]}
        case _:
            return None
    if not arithmetic.ufunc_of(function):
        return None
    marked = _Arithmetic(function, tuple(operand.name in python for operand in operands.values()))
    return ir.Expr("unary" if len(operands) == 1 else "binop", expression.loc, fn=marked, **operands)


@register_pass(mutates_CFG=True, analysis_only=False)
class Substitution(typed_passes.NopythonTypeInference):
    _name = "mcsweep_substitution"

    def run_pass(self, state: Any) -> bool:
        code, context = state.func_ir, state.typingctx
        python = python_numbers(code, getattr(state.func_id.func, "is_entry", False))
        originals = {}
        for statement in statements(code):
            if isinstance(statement, ir.Assign) and (marked := _marked(code, statement.value, python)):
                originals[statement], statement.value = statement.value, marked
        state.typingctx = _SubstitutingContext(context)
        try:
            super().run_pass(state)
        finally:
            state.typingctx = context
        marks = {statement: statement.value.fn for statement in originals}
        for statement, original in originals.items():
            state.calltypes[original], statement.value = state.calltypes.pop(statement.value), original
        for block in code.blocks.values():
            block.body = [new for old in block.body for new in _substituted(state, old, marks.get(old))]
            _finish_before_writes(state, block)
        code._definitions = build_definitions(code.blocks)
        state.metadata.update(python=python, widened=widen(state))
        return True


def _substituted(state: Any, statement: Any, mark: _Arithmetic | None) -> list[Any]:
    if not (operation := operation_of(statement, state.typemap)):
        return [statement]
    refuse_writes(statement, operation, state)
    function, python = mark or (operation.function, ())
    kinds, keywords = operation.types(state.typemap)
    if not (substitute := _substitute(function, kinds, keywords, python)):
        return [statement]
    loc, scope = statement.loc, statement.target.scope
    with errors.new_error_context("typing of call at {loc}", loc=loc):
        callee, signature = scope.make_temp(loc), signature_for(state.typingctx, substitute, kinds, keywords)
    call = ir.Expr.call(callee, operation.operands, list(operation.keywords.items()), loc, operation.rest)
    state.typemap[callee.name], state.calltypes[call] = compiled(substitute), signature
    target = statement.target
    if not isinstance(statement, ir.Assign):  # it sets an item, and has no result
        target = scope.make_temp(loc)
        state.typemap[target.name] = signature.return_type
    return [
        ir.Assign(ir.Global("substitute", compiled(substitute).dispatcher, loc), callee, loc),
        ir.Assign(call, target, loc),
    ]


def _finish_before_writes(state: Any, block: ir.Block) -> None:
    """Numba fuses `(a + 1) * f(a)` into one loop, which runs after f may have changed a. A second name stops that."""
    unused: dict[str, ir.Assign] = {}
    old, block.body = block.body, []
    for statement in old:
        kinds = [state.typemap[variable.name] for variable in read_by(statement)]
        for variable in read_by(statement):
            unused.pop(variable.name, None)
        if any(isinstance(kind, types.Dispatcher) for kind in kinds) and any(map(is_writable, kinds)):
            for name, earlier in unused.items():
                target, earlier.target = earlier.target, block.scope.make_temp(earlier.loc)
                state.typemap[earlier.target.name] = state.typemap[name]
                block.body.append(ir.Assign(earlier.target, target, earlier.loc))
            unused.clear()
        block.body.append(statement)
        may_fuse = isinstance(statement, ir.Assign) and kind_of(statement.value) in ("unary", "binop", "call")
        if may_fuse and statement.target.is_temp and is_array(state.typemap[statement.target.name]):
            unused[statement.target.name] = statement

"""What NumPy users write and Numba lacks, rewritten before a function is typed."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.inline_closurecall import inline_closure_call
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.postproc import PostProcessor
from numba.extending import intrinsic, overload

from mcsweep.declare.source import is_builtin

TAKE_TUPLES = (np.array, np.asarray, np.concatenate, np.hstack, np.vstack, np.column_stack, np.stack)
DTYPES = {float: np.float64, int: np.int64, bool: np.bool_}


@intrinsic
def _print_into(_: Any, letters: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = context.make_array(letters)(context, builder, args[0])
        return cgutils.snprintf(builder, array.data, array.nitems, "%.15g", args[1])

    return types.int32(letters, types.float64), emit


def _text(value: Any) -> str:
    return str(value)


@overload(_text, strict=False)
def _choose_text(value: Any) -> Any:
    def digits(value: float) -> str:
        letters, text = np.empty(32, np.uint8), ""
        for i in range(_print_into(letters, value)):
            text += chr(letters[i])
        return text

    return digits if isinstance(value, types.Float) else _text


def _allow_floats_in_text(function: Any, assignments: dict[str, Any]) -> None:
    """Numba's str, which f-strings call, gives a float's type and not its value."""
    for call in _calls(assignments):
        if constant(function, call.func) is str and (callee := assignments.get(call.func.name)):
            callee.value = ir.Global("str", _text, callee.loc)


def constant(function: Any, variable: Any) -> Any:
    """The value of a constant, a global or a module's attribute, or else None."""
    found = guard(get_definition, function, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        holder = constant(function, found.value)
        return getattr(holder, found.attr, None) if isinstance(holder, ModuleType) else None
    return found.value if isinstance(found, ir.Const | ir.Global | ir.FreeVar) else None


def _calls(assignments: dict[str, Any]) -> list[Any]:
    return [a.value for a in assignments.values() if isinstance(a.value, ir.Expr) and a.value.op == "call"]


def _allow_pythons_types(function: Any, assignments: dict[str, Any]) -> None:
    """`float`, `int` and `bool` as the dtype of an array."""
    for call in _calls(assignments):
        callee = assignments.get(call.func.name)
        is_numpys = getattr(constant(function, call.func), "__module__", "") == "numpy"
        if is_numpys or (callee and getattr(callee.value, "_kws", {}).get("attr") in ("astype", "sum")):
            for argument in [*call.args, *dict(call.kws).values()]:
                given = constant(function, argument)
                if isinstance(given, type) and given in DTYPES and argument.is_temp:
                    assignments[argument.name].value = ir.Global(given.__name__, DTYPES[given], argument.loc)


def _allow_lists(function: Any, assignments: dict[str, Any]) -> None:
    """A list that is written out in a call of NumPy becomes a tuple, whose items may differ in type."""

    def convert(variable: Any) -> None:
        held = assignments.get(variable.name)
        is_own = held and variable.is_temp and len(function._definitions[variable.name]) == 1
        if held and is_own and isinstance(held.value, ir.Expr) and held.value.op == "build_list" and held.value.items:
            for item in held.value.items:
                convert(item)
            held.value = ir.Expr.build_tuple(held.value.items, held.loc)

    for call in _calls(assignments):
        callee = assignments.get(call.func.name)
        if call.args and any(constant(function, call.func) is taker for taker in TAKE_TUPLES):
            convert(call.args[0])
        elif callee and getattr(callee.value, "_kws", {}).get("attr") == "multivariate_normal":
            for argument in [*call.args, *dict(call.kws).values()]:
                convert(argument)


def _is_nan(function: Any, variable: Any) -> bool:
    found = guard(get_definition, function, variable)
    if isinstance(found, ir.Expr) and found.op == "build_tuple":
        return all(_is_nan(function, item) for item in found.items)
    if isinstance(found, ir.Expr) and found.op == "call" and constant(function, found.func) is float:
        return [str(constant(function, item)).lower() for item in found.args] == ["nan"]
    value = constant(function, variable)
    return isinstance(value, float) and value != value


def _return_none_for_nan(function: Any, assignments: dict[str, Any]) -> None:
    for block in function.blocks.values():
        if isinstance(block.terminator, ir.Return):
            cast = assignments[block.terminator.value.name]
            if _is_nan(function, cast.value.value):
                cast.value = ir.Const(None, cast.loc)


def _only_returned(function: Any) -> set[str]:
    """The variables whose values go nowhere but into what the function returns."""
    sources: dict[str, list[str]] = {}
    used = []
    for statement in (statement for block in function.blocks.values() for statement in block.body):
        value = statement.value if isinstance(statement, ir.Assign) else None
        if isinstance(value, ir.Var) or (isinstance(value, ir.Expr) and value.op in ("cast", "build_tuple")):
            passed = [value] if isinstance(value, ir.Var) else value.list_vars()
            sources.setdefault(statement.target.name, []).extend(variable.name for variable in passed)
        elif not isinstance(statement, ir.Return | ir.Del):
            used += [
                own.name for own in statement.list_vars() if own is not getattr(statement, "target", None) or not value
            ]
    for name in used:  # the list grows as it is read
        used += sources.pop(name, [])
    return {name for names in sources.values() for name in names} - set(used)


def _return_variants_as_tuples(function: Any, variants: tuple[str, ...]) -> None:
    """A dict of variants that is written out becomes (..., each one's result): Numba's dicts are slow."""
    returned = _only_returned(function)
    for block in function.blocks.values():
        for assignment in list(block.find_insts(ir.Assign)):
            value, place = assignment.value, assignment.loc
            if isinstance(value, ir.Expr) and value.op == "build_map" and assignment.target.name in returned:
                items = {constant(function, key): item for key, item in value.items}
                if items.keys() == set(variants):
                    marker = block.scope.redefine("$variants", place)
                    block.prepend(ir.Assign(ir.Const(..., place), marker, place))
                    assignment.value = ir.Expr.build_tuple([marker, *map(items.get, variants)], place)


class _Rewrite(FunctionPass):
    def __init__(self) -> None:
        super().__init__()

    def rewrite(self, function: Any, assignments: dict[str, Any], original: Any) -> None:
        raise NotImplementedError

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = build_definitions(function.blocks)
        assignments = {a.target.name: a for block in function.blocks.values() for a in block.find_insts(ir.Assign)}
        self.rewrite(function, assignments, state.func_id.func)
        function._definitions = build_definitions(function.blocks)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class RewritingReturns(_Rewrite):
    _name = "mcsweep_rewriting_returns"

    def rewrite(self, function: Any, assignments: dict[str, Any], original: Any) -> None:
        if getattr(original, "nan_is_undefined", False):
            _return_none_for_nan(function, assignments)
        if variants := getattr(original, "variants", None):
            _return_variants_as_tuples(function, variants)


@register_pass(mutates_CFG=True, analysis_only=False)
class Pasting(FunctionPass):
    """Numba cannot pass a closure on, but can paste it where it is called. So what is given one is pasted first."""

    _name = "mcsweep_pasting"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        while found := next(_pasted_calls(code), None):
            inline_closure_call(code, found[2].__globals__, *found)
            code._definitions = build_definitions(code.blocks)
            _spell_out_stars(code)
            PostProcessor(code).run()
        return True


def _spell_out_stars(code: Any) -> None:
    """Numba pastes no closure that is called as f(*items). Its own arguments say how many there are."""
    for block in code.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            call, loc = statement.value, statement.loc
            is_starred = isinstance(call, ir.Expr) and call.op == "call" and call.vararg
            if is_starred and getattr(closure := guard(get_definition, code, call.func), "op", "") == "make_function":
                defaults = guard(get_definition, code, closure.defaults) if closure.defaults else None
                count = closure.code.co_argcount - len(
                    getattr(defaults, "items", None) or getattr(defaults, "value", ())
                )
                items = [block.scope.redefine("$item", loc) for _ in range(count - len(call.args))]
                place = block.body.index(statement)
                block.body[place:place] = [
                    ir.Assign(ir.Expr.static_getitem(call.vararg, i, None, loc), item, loc)
                    for i, item in enumerate(items)
                ]
                call.args, call.vararg = [*call.args, *items], None
    code._definitions = build_definitions(code.blocks)


def _pasted_calls(code: Any) -> Iterator[tuple[Any, int, Any]]:
    for block in code.blocks.values():
        for place, statement in enumerate(block.body):
            call = statement.value if isinstance(statement, ir.Assign) else None
            if (
                isinstance(call, ir.Expr)
                and call.op == "call"
                and getattr(constant(code, call.func), "is_pasted", False)
            ):
                given = [guard(get_definition, code, argument) for argument in [*call.args, *dict(call.kws).values()]]
                if any(isinstance(one, ir.Expr) and one.op == "make_function" and one.closure for one in given):
                    yield block, place, constant(code, call.func)


@register_pass(mutates_CFG=False, analysis_only=False)
class RewritingCalls(_Rewrite):
    """It runs once comprehensions and inner functions are pasted in."""

    _name = "mcsweep_rewriting_calls"

    def rewrite(self, function: Any, assignments: dict[str, Any], original: Any) -> None:
        _allow_floats_in_text(function, assignments)
        _allow_pythons_types(function, assignments)
        if not is_builtin(original):
            _allow_lists(function, assignments)

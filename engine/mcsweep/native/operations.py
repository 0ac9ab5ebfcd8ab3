"""A statement of a typed function, seen as the Python function that it applies and the variables that it applies it to.

`a + b` is operator.add, `a[i] = x` is operator.setitem, and `a.mean()` is np.ndarray.mean with `a` as first operand.
That operand is the variable for `a.mean`, which holds `a`, and outlives the variable for `a` itself.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core import ir
from numba.core.dispatcher import Dispatcher
from numba.np.numpy_support import as_dtype

from mcsweep.native.compiler import INLINE_OPTIONS

Function = Callable[..., Any]


class Operation(NamedTuple):
    function: Any
    operands: list[ir.Var]
    keywords: dict[str, ir.Var]
    rest: ir.Var | None = None  # a tuple of further operands: f(*rest)

    def types(self, typemap: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        kinds = [receiver_of(typemap[variable.name]) for variable in self.operands]
        kinds += typemap[self.rest.name] if self.rest else ()
        return kinds, {name: typemap[variable.name] for name, variable in self.keywords.items()}


class Unpacking(NamedTuple):
    """The function in `a, b = items`."""

    length: int


def statements(code: ir.FunctionIR) -> Iterator[Any]:
    return (statement for block in code.blocks.values() for statement in block.body)


def kind_of(expression: Any) -> str | None:
    """Numba's name for an expression, such as "call" or "binop". None for anything else."""
    return expression.op if isinstance(expression, ir.Expr) else None


def operation_of(statement: Any, typemap: dict[str, Any]) -> Operation | None:
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
        return Operation(operator.setitem, [statement.target, index, statement.value], {})
    if not (isinstance(statement, ir.Assign) and isinstance(expression := statement.value, ir.Expr)):
        return None
    match expression.op:
        case "binop" | "inplace_binop":
            copies = expression.op == "inplace_binop" and not plain(typemap[expression.lhs.name]).mutable
            return Operation(expression.immutable_fn if copies else expression.fn, [expression.lhs, expression.rhs], {})
        case "unary":
            return Operation(expression.fn, [expression.value], {})
        case "getitem":
            return Operation(operator.getitem, [expression.value, expression.index], {})
        case "static_getitem" if expression.index_var:
            return Operation(operator.getitem, [expression.value, expression.index_var], {})
        case "exhaust_iter":
            return Operation(Unpacking(expression.count), [expression.value], {})
        case "getattr":
            return Operation(getattr, [expression.value], {})
        case "call":
            callee = typemap[expression.func.name]
            receiver = [expression.func] if isinstance(callee, types.BoundFunction) else []
            return Operation(
                function_of(callee), [*receiver, *expression.args], dict(expression.kws), expression.vararg
            )
    return None


def function_of(callee: Any) -> Any:
    """What a callable type stands for, or None."""
    if not isinstance(callee, types.Type):  # Numba looks up some operators by themselves
        return callee
    if isinstance(callee, types.BoundFunction):
        key = callee.typing_key  # (the type, the name), or "array.name"
        name = key[1] if isinstance(key, tuple) else str(key).rpartition(".")[2]
        return getattr(np.ndarray, name, None) if isinstance(callee.this, types.Array) else None
    if isinstance(callee, types.NumberClass):
        return as_dtype(callee.instance_type).type
    if isinstance(callee, types.RecursiveCall):
        return callee.dispatcher_type.dispatcher
    if isinstance(callee, types.Dispatcher):
        return callee.dispatcher
    return callee.typing_key if isinstance(callee, types.Function) else None


def receiver_of(kind: Any) -> Any:
    return kind.this if isinstance(kind, types.BoundFunction) else kind


def present(kind: Any) -> Any:
    """The type of a value that may be None, when it is not."""
    return kind.type if isinstance(kind, types.Optional) else kind


def plain(kind: Any) -> Any:
    """The type without what is known of its value, so that one compiled function serves every constant."""
    return types.unliteral(present(kind))


def element(kind: Any) -> Any:
    kind = plain(kind)
    return kind.dtype if isinstance(kind, types.Array) else kind


def is_array(kind: Any) -> bool:
    return isinstance(plain(kind), types.Array)


def is_mask(kind: Any) -> bool:
    return is_array(kind) and element(kind) == types.boolean


@cache
def compiled(function: Function) -> types.Dispatcher:
    return types.Dispatcher(_inlined(function))


@cache
def _inlined(function: Function) -> Any:
    return njit(**INLINE_OPTIONS)(function)  # kept here, since its type holds only a weak reference


class Rules:
    """A table of rules by function. A rule takes the function and the types of its arguments, and may return None.

    Later rules come first.
    """

    def __init__(self) -> None:
        self._rules: dict[Any, list[Function]] = {}

    def __call__(self, *functions: Any) -> Callable[[Function], Function]:
        def register(rule: Function) -> Function:
            for function in functions:
                self._rules.setdefault(function, []).insert(0, cache(rule))
            return rule

        return register

    def apply(self, function: Any, kinds: list[Any], keywords: dict[str, Any]) -> Iterator[Any]:
        """What each rule that takes these arguments makes of them."""
        for rule in self._rules.get(function, ()):
            try:
                inspect.signature(rule).bind(function, *kinds, **keywords)
            except TypeError:
                continue
            if outcome := rule(function, *kinds, **keywords):
                yield outcome


def read_by(statement: Any) -> list[ir.Var]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    return [source] if isinstance(source, ir.Var) else source.list_vars() if isinstance(source, ir.Inst) else []


def signature_for(context: Any, function: Function, kinds: list[Any], keywords: dict[str, Any]) -> Any:
    named = {name: plain(kind) for name, kind in keywords.items()}
    return context.resolve_function_type(compiled(function), list(map(plain, kinds)), named)


def is_checked(function: Any) -> bool:
    """Whether it is a user's function, whose exceptions already have their lines."""
    return isinstance(function, Dispatcher) and bool(function.targetoptions.get("boundscheck"))

"""Compile a plain function together with the plain helpers that it calls.

Each compilation works on fresh copies, so Numba's memory of an earlier version of a helper or a constant is never used.
"""

import inspect
import itertools
import random
from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit, types, vectorize
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.np.ufunc.dufunc import DUFunc

from mcsweep.declare.declarations import Declaration
from mcsweep.declare.settings import REQUIRED, VARIADIC
from mcsweep.declare.source import is_builtin, is_numpy_code, is_users, package_of, references
from mcsweep.errors import InputError
from mcsweep.native import checking, compiler
from mcsweep.native.explanations import explain, place_of
from mcsweep.native.read_only import frozen
from mcsweep.native.routines import by_type

STAND_INS: list[
    Callable[[Any], Any]
] = []  # each gives what compiled code calls in place of a library's function, or None
HOLDERS = ("mcsweep", "scipy", "scipy.special", "scipy.optimize")  # the modules whose members may have stand-ins


def compile_function(
    function: Callable[..., Any], argument_types: Sequence[Any], variants: tuple[str, ...] | None = None
) -> tuple[Any, Any]:
    """The function compiled for these argument types, and the type that it returns.

    One that writes into its arrays gets copies of them. A method, which is given its `variants` even if it has
    none, may return NaN in place of any result.
    """
    cpu_target.target_context.refresh()
    given = tuple(argument_types)
    own = tuple(map(writable, given))
    for kinds in dict.fromkeys([given, own]):
        for nan_is_undefined in (False, True):
            copier = _Copier(package_of(function))
            compiled = copier.function(function)
            vars(compiled.py_func).update(is_entry=True, nan_is_undefined=nan_is_undefined, variants=variants)
            users = [original for original in copier.copies if not is_builtin(original)]
            try:
                compiled.compile(kinds)
                returned = compiled.overloads[kinds].signature.return_type
                return compiled if kinds == given else _on_copies(compiled), returned
            except Exception as error:  # Numba raises many kinds, not all of them its own
                failure = error
            if variants is None or "unify return type" not in str(failure):
                break
    raise InputError(explain(function, failure, users)) from failure


def writable(kind: Any) -> Any:
    """The type that `copied` gives a value."""
    return kind.copy(readonly=False, layout="C") if isinstance(kind, types.Array) else kind


def _on_copies(compiled: Any) -> Any:
    return njit(lambda *values: compiled(*copied(values)), **compiler.INLINE_OPTIONS)


@by_type
def copied(values: Any) -> Any:
    if not len(values):
        return lambda values: ()
    if isinstance(values[0], types.Array):
        return lambda values: (values[0].copy(),) + copied(values[1:])  # noqa: RUF005
    return lambda values: (values[0],) + copied(values[1:])  # noqa: RUF005


def _is_unseeded(value: Any) -> bool:
    """Whether this is np.random or random, or one of their functions."""
    owner = getattr(value, "__self__", None)
    return value is np.random or value is random or isinstance(owner, np.random.RandomState | random.Random)


def _without_keyword_only(function: Any) -> tuple[CodeType, tuple[Any, ...]]:
    """Code and defaults in which keyword-only arguments, which Numba mishandles, are ordinary ones."""
    code, arguments = function.__code__, inspect.signature(function, follow_wrapped=False).parameters.values()
    named = [argument.default for argument in arguments if argument.kind not in VARIADIC]
    from_first_default = itertools.dropwhile(lambda default: default is REQUIRED, named)
    ordinary = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return ordinary, tuple(None if default is REQUIRED else default for default in from_first_default)


class _Copier:
    def __init__(self, package: str) -> None:
        self.package = package
        self.copies: dict[Any, Any] = {}

    def function(self, original: Any) -> Any:
        original = getattr(original, "compiled_body", original)
        if original in self.copies:
            return self.copies[original]
        code, defaults = _without_keyword_only(original)
        namespace = {"__name__": __name__, "__builtins__": original.__builtins__}
        cells = {name: CellType() for name in code.co_freevars}
        copy = FunctionType(code, namespace, original.__name__, frozen(defaults), tuple(cells.values()))
        recursive = any(value is original for value in references(original).values())
        pipeline = checking if is_numpy_code(original) else compiler
        self.copies[original] = njit(copy, **pipeline.OPTIONS if recursive else pipeline.INLINE_OPTIONS)
        replaced: dict[tuple[str, ...], Any] = {}
        for path, value in references(original).items():
            if _is_unseeded(value):
                raise InputError(
                    f"{place_of(original)}: {original.__name__} uses {'.'.join(path)}, which no seed controls in "
                    "compiled code. Take an argument `rng` and draw from that."
                )
            replaced[path] = self.replacement(value)
            if len(path) == 1:
                namespace[path[0]] = cells.get(path[0], CellType()).cell_contents = replaced[path]
            elif isinstance(replaced[path[:-1]], _StandIn):
                setattr(replaced[path[:-1]], path[-1], replaced[path])
        return self.copies[original]

    def replacement(self, value: Any) -> Any:
        if isinstance(value, Declaration):
            value = value.function
        if isinstance(value, Dispatcher) and is_users(value.py_func, self.package):
            return self.function(value.py_func)
        if isinstance(value, ModuleType) and (is_users(value, self.package) or value.__name__ in HOLDERS):
            return _StandIn(value.__name__)
        if isinstance(value, DUFunc) and is_users(value._dispatcher.py_func, self.package):
            return vectorize(self.function(value._dispatcher.py_func).py_func)
        if isinstance(value, FunctionType) and is_users(value, self.package):
            return self.function(value)
        if isinstance(value, FunctionType) and is_builtin(value):
            try:
                cpu_target.typing_context.resolve_value_type(value)
            except ValueError:  # Numba has no overload for it
                return self.function(value)
        stand_in = next(filter(None, (find(value) for find in STAND_INS)), None)
        return frozen(value) if stand_in is None else stand_in


class _StandIn(ModuleType):
    """A module that holds the compiled copies of another's functions."""

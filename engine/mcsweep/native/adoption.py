"""Compile a plain function together with the plain helpers that it calls, and explain it briefly when Numba cannot.

Each compilation works on fresh copies, so Numba's memory of an earlier version of a helper or a constant is never used.
"""

import re
from collections.abc import Callable, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any

from numba import njit
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

from mcsweep.declare.declarations import Declaration
from mcsweep.declare.source import is_builtin, is_users, package_of, references
from mcsweep.errors import InputError
from mcsweep.native.compiler import INLINE_OPTIONS, OPTIONS

HINTS = {
    "readonly": "Methods share the data, so it is read-only: work on a .copy().",
    "read-only": "Methods share the data, so it is read-only: work on a .copy().",
    "unify return type": "Return the same kind of result on every path, or mcsweep.undefined.",
}


def adopt(function: Callable[..., Any], argument_types: Sequence[Any]) -> tuple[Any, Any]:
    """The function compiled for these argument types, and the type that it returns."""
    cpu_target.target_context.refresh()
    compiled = _Copier(package_of(function)).function(function)
    try:
        compiled.compile(tuple(argument_types))
        return compiled, compiled.overloads[tuple(argument_types)].signature.return_type
    except InputError:
        raise
    except Exception as error:  # Numba raises many kinds, not all of them its own
        raise InputError(_explain(function, error)) from error


def place_of(function: Any) -> str:
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


class _Copier:
    def __init__(self, package: str) -> None:
        self.package = package
        self.copies: dict[Any, Any] = {}

    def function(self, original: Any) -> Any:
        if original in self.copies:
            return self.copies[original]
        code = original.__code__
        namespace = {"__name__": __name__, "__builtins__": original.__builtins__}
        cells = {name: CellType() for name in code.co_freevars}
        copy = FunctionType(code, namespace, original.__name__, original.__defaults__, tuple(cells.values()))
        copy.__kwdefaults__ = original.__kwdefaults__
        recursive = any(value is original for value in references(original).values())
        self.copies[original] = njit(
            copy, **OPTIONS if recursive else INLINE_OPTIONS, boundscheck=not is_builtin(original)
        )
        replaced: dict[tuple[str, ...], Any] = {}
        for path, value in references(original).items():
            if isinstance(value, ModuleType) and value.__name__ in ("numpy.random", "random"):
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
        if isinstance(value, ModuleType) and (is_users(value, self.package) or value.__name__ == "mcsweep"):
            return _StandIn(value.__name__)
        if isinstance(value, FunctionType) and (is_users(value, self.package) or is_builtin(value)):
            try:
                cpu_target.typing_context.resolve_value_type(value)
            except ValueError:  # Numba has no overload for it
                return self.function(value)
        return value


class _StandIn(ModuleType):
    """A module that holds the compiled copies of another's functions."""


def _explain(function: Any, error: Exception) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines()]
    reason = next((line for line in lines if line and not line.startswith("Failed in nopython")), type(error).__name__)
    if reason.startswith("No implementation of function"):
        name = re.search(r"function ([\w.]+)|$", reason.removeprefix("No implementation of function"))
        call = next((line.removeprefix(">>> ") for line in lines if line.startswith(">>>")), name and name[1])
        reason = f"there is no {call}"
    places = re.findall(r'File "([^"]+)", line (\d+):\n[^\n]*\n(?:\s*<source elided>\n)?([^\n]*)', text)
    place, source = place_of(function), ""
    for file, line, shown in places:
        if not re.search(r"(numba|mcsweep/(native|random|declare))[/\\]", file):
            place, source = f"{file}, line {line}", f"\n    {shown.strip()}\n" if shown.strip() else ""
            break
    hint = next((hint + " " for sign, hint in HINTS.items() if sign in reason), "")
    return (
        f"{place}: Numba cannot compile {function.__name__}: {reason[:300].rstrip('.:')}.{source or ' '}"
        f"{hint}To run it as plain Python, declare it with compiled=False."
    )

"""What a user's function reaches, and a digest of it: its code, its helpers and the constants that they read.

The digest is of the code as loaded, not of its file, so comments and layout do not count and notebooks need no file.
"""

import dis
import hashlib
import importlib.util
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcsweep.declare.declarations import Declaration, Sweep

ENGINE = Path(__file__).parents[1]
UNSET = object()
Sources = dict[str, tuple[str, bytes]]  # by module: its file's name and text


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    return (instruction for code in _codes(function.__code__) for instruction in dis.get_instructions(code))


def names_in(function: FunctionType) -> set[str]:
    """The globals and attributes that a function mentions."""
    return {name for code in _codes(function.__code__) for name in code.co_names}


def references(function: FunctionType) -> dict[tuple[str, ...], Any]:
    """Each global or enclosed name that a function reads, followed through modules: ("np", "linalg", "solve")."""
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            enclosed[name] = cell.cell_contents
    found: dict[tuple[str, ...], Any] = {}
    path: tuple[str, ...] = ()
    for instruction in _instructions(function):
        name, operation = instruction.argval, instruction.opname
        if operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            path, value = (name,), (enclosed if operation == "LOAD_DEREF" else function.__globals__).get(name, UNSET)
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(found.get(path), ModuleType):
            path, value = (*path, name), getattr(found[path], name, UNSET)
        elif operation == "EXTENDED_ARG":
            continue
        else:
            path, value = (), UNSET
        if value is not UNSET:
            found[path] = value
    return found


@cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    standard = file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib"))
    return standard or path.is_relative_to(ENGINE) or bool({"site-packages", "dist-packages"} & set(path.parts))


def is_builtin(function: Any) -> bool:
    return Path(function.__code__.co_filename).is_relative_to(ENGINE)


def is_users(thing: Any, package: str = "") -> bool:
    """Whether a function, class or module is the user's own, or from the same package as the code that they named."""
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or ""
    if module.partition(".")[0] == package != "mcsweep":
        return True
    if isinstance(thing, FunctionType):
        return not _is_installed(thing.__code__.co_filename)
    holder = thing if isinstance(thing, ModuleType) else sys.modules.get(module)
    file = getattr(holder, "__file__", None)
    return not _is_installed(file) if file else holder is None or module == "__main__"


def package_of(function: Any) -> str:
    return str(function.__module__).partition(".")[0]


class Digest:
    """`hex` changes when what the code computes may have. `places` and `modules` say where that code is."""

    def __init__(self, *things: Any) -> None:
        self.places: list[tuple[str, int]] = []
        self.modules: set[str] = set()
        self.late_imports: Sources = {}  # what functions import only when they are called
        self._seen: dict[int, tuple[int, Any]] = {}
        self._package = package_of(getattr(things[0], "function", things[0]))
        self.hex = hashlib.sha256(repr(self._describe(things)).encode()).hexdigest()[:16]

    def _describe(self, thing: Any) -> Any:
        if thing is None or isinstance(thing, bool | int | float | complex | str | bytes | np.generic):
            return thing
        if isinstance(thing, tuple):
            return getattr(thing, "_fields", ()), [self._describe(item) for item in thing]
        if isinstance(thing, set | frozenset):
            return sorted(repr(self._describe(item)) for item in thing)
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            return str(thing.dtype), thing.shape, hashlib.sha256(thing.tobytes()).hexdigest()
        if isinstance(thing, CodeType):
            return self._code(thing)
        if id(thing) in self._seen:
            return "seen", self._seen[id(thing)][0]
        self._seen[id(thing)] = len(self._seen), thing
        if isinstance(thing, list | np.ndarray):
            return [self._describe(item) for item in thing]
        if isinstance(thing, dict):
            return [self._describe(item) for item in thing.items()]
        if isinstance(thing, FunctionType | type | ModuleType):
            return self._definition(thing)
        return self._object(thing)

    def _code(self, code: CodeType) -> Any:
        """By instruction, so that a docstring, which is a constant that nothing loads, is left out."""
        steps = [  # dis does not look up every constant: not the names of a call's keywords
            (i.opname, self._describe(code.co_consts[i.arg or 0] if i.opcode in dis.hasconst else i.argval))
            for i in dis.get_instructions(code)
            if i.opname != "NOP"
        ]
        return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], steps, code.co_exceptiontable

    def _definition(self, thing: Any) -> Any:
        if not is_users(thing, self._package):
            return getattr(thing, "__qualname__", thing.__name__), self._describe(getattr(thing, "__wrapped__", None))
        self.modules.add(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)
        if isinstance(thing, ModuleType):
            return thing.__name__  # references() finds what is used of it
        if isinstance(thing, type):
            members = {name: member for name, member in vars(thing).items() if name not in CLASS_TRIVIA}
            return thing.__name__, self._describe((thing.__bases__, dict(sorted(members.items()))))
        self.places.append((thing.__code__.co_filename, thing.__code__.co_firstlineno))
        found = references(thing)
        whole = [  # modules that are passed around, as to getattr, so that anything in them may be used
            {name: member for name, member in vars(module).items() if not name.startswith("__")}
            for path, module in found.items()
            if isinstance(module, ModuleType) and is_users(module, self._package)
            if not any(other[:-1] == path for other in found)
        ]
        defaults = thing.__defaults__, thing.__kwdefaults__
        self.late_imports.update(late := _imported_by(thing.__code__, package_of(thing)))
        return self._describe((thing.__code__, defaults, found, whole, [text for _, text in late.values()]))

    def _object(self, thing: Any) -> Any:
        if isinstance(thing, Declaration | Sweep):
            return self._describe(
                {name: part for name, part in vars(thing).items() if name != "settings"} | _defaults(thing)
            )
        if isinstance(thing, partial):
            return self._describe((thing.func, thing.args, thing.keywords))
        if isinstance(thing, MethodType):
            return self._describe((thing.__func__, thing.__self__ if is_users(thing.__func__) else None))
        if isinstance(inner := getattr(thing, "py_func", None), FunctionType) and not is_users(inner, self._package):
            return self._describe((inner, inner.__code__))  # a library's, but compiled into the user's code
        for holder in ("py_func", "__wrapped__", "_dispatcher", "fget"):
            if callable(inner := getattr(thing, holder, None)):
                return self._describe(inner)
        if callable(thing) and hasattr(thing, "__name__") and not is_users(type(thing), self._package):
            return thing.__name__  # a ufunc, or a function written in C
        try:  # what pickling would keep, less what differs from one process to the next
            kept = None if thing is os.environ or isinstance(thing, np.random.RandomState) else thing.__reduce_ex__(4)
            parts = (
                tuple(list(p) if isinstance(p, Iterator) else p for p in kept[1:]) if isinstance(kept, tuple) else kept
            )
        except (TypeError, pickle.PicklingError):
            parts = None
        return self._describe((type(thing), parts))


CLASS_TRIVIA = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def _defaults(declared: Any) -> dict[str, Any]:
    return {"defaults": [(name, setting.default) for name, setting in getattr(declared, "settings", {}).items()]}


def _imported_by(code: CodeType, package: str) -> Sources:
    """The user's own modules that code imports when it runs, and those that they import in turn."""
    found: Sources = {}
    waiting = [code]
    while waiting:
        steps = [step for inner in _codes(waiting.pop()) for step in dis.get_instructions(inner)]
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        for level, step in zip(steps, steps[2:], strict=False):
            top = (package if level.argval else step.argval.partition(".")[0]) if step.opname == "IMPORT_NAME" else ""
            for name, file in _users_files(top) if top and top not in found else ():
                found[name] = str(file), file.read_bytes()
                with suppress(SyntaxError):  # a package may hold a file that nothing imports
                    waiting.append(compile(found[name][1], file, "exec"))
    return found


def _users_files(top: str) -> Iterator[tuple[str, Path]]:
    """The modules under a top-level name, if it is the user's own."""
    with suppress(ValueError):  # it is loaded, but not from a file
        spec = None if top == "__main__" else importlib.util.find_spec(top)
        if spec and spec.origin and spec.origin.endswith(".py") and not _is_installed(spec.origin):
            yield top, (origin := Path(spec.origin))
            for file in sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else ():
                steps = top, *file.relative_to(origin.parent).with_suffix("").parts
                yield ".".join(steps).removesuffix(".__init__"), file

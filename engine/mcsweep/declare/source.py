"""What a user's function reaches, and a digest of it: its code, its helpers and the constants that they read.

The digest is of the code as loaded, not of its file, so comments and layout do not count and notebooks need no file.
It sees everything that is compiled in. Plain Python can reach more, which only recomputing a replicate will show.
"""

import dis
import hashlib
import os
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mcsweep.declare.declarations import Declaration, Sweep

ENGINE = Path(__file__).parents[1]
UNSET = object()
VERSIONED = {"mcsweep", "numba", "numpy", "scipy", *sys.stdlib_module_names}  # the compile cache knows their versions
GENERATORS = np.random.Generator | np.random.RandomState | np.random.BitGenerator | random.Random


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@lru_cache(4096)
def _disassembled(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    return (instruction for code in codes_in(function.__code__) for instruction in _disassembled(code))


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


def _both_ways(path: Path) -> set[Path]:
    """As it is written, and with its links followed."""
    return {path, Path(os.path.realpath(path))} if path.is_absolute() else {path}


@cache
def _library_folders() -> set[Path]:
    """Python's own account of them may differ from where its modules came from. Windows keeps some in DLLs."""
    stated = [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders = ENGINE, Path(random.__file__).parent, Path(sys.base_exec_prefix, "DLLs"), *stated
    return {way for folder in folders for way in _both_ways(folder)}


@cache
def is_installed(file: str) -> bool:
    folders = (folder for path in _both_ways(Path(file)) for folder in path.parents)
    return file.startswith("<frozen") or any(
        folder in _library_folders() or folder.name in ("site-packages", "dist-packages") for folder in folders
    )


def is_builtin(function: Any) -> bool:
    return Path(function.__code__.co_filename).is_relative_to(ENGINE)


def is_numpy_code(function: Any) -> bool:
    """Whether it is compiled to agree with NumPy, as users' code and the built-in models are."""
    return not is_builtin(function) or Path(function.__code__.co_filename).is_relative_to(ENGINE / "models")


def is_users(thing: Any, package: str = "") -> bool:
    """Whether a function, class or module is the user's own, or from the same package as the code that they named."""
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or ""
    if module.partition(".")[0] == package != "mcsweep":
        return True
    if isinstance(thing, FunctionType):
        return not is_installed(thing.__code__.co_filename)
    holder = thing if isinstance(thing, ModuleType) else sys.modules.get(module)
    file = getattr(holder, "__file__", None)
    return not is_installed(file) if file else holder is None or module == "__main__"


def package_of(function: Any) -> str:
    return str(function.__module__).partition(".")[0]


def code_of(thing: Any) -> str | None:
    """The digest that a result records: none for the built-ins, which the stream version covers."""
    return None if is_builtin(getattr(thing, "function", thing)) else Digest(thing).hex


class Digest:
    """`hex` changes when what the code computes may have.

    With `libraries` it also covers the files of those that the code names, and what their jitted functions reach.
    """

    def __init__(self, *things: Any, libraries: bool = False) -> None:
        self.functions: list[FunctionType] = []
        self.modules: set[str] = set()
        self.generators: list[Any] = []  # of random numbers
        self._seen: dict[int, tuple[int, Any]] = {}
        self._package, self._libraries = package_of(getattr(things[0], "function", things[0])), libraries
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
            for i in _disassembled(code)
            if i.opname != "NOP"
        ]
        return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], steps, code.co_exceptiontable

    def _definition(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self.modules.update([thing.__name__] * is_users(thing, self._package))
            return thing.__name__  # references() finds what is used of it
        if not is_users(thing, self._package):
            files = _files_of(package_of(thing)) if self._libraries and package_of(thing) not in VERSIONED else None
            return thing.__qualname__, files, self._describe(getattr(thing, "__wrapped__", None))
        self.modules.add(thing.__module__)
        if isinstance(thing, type):
            members = {name: member for name, member in vars(thing).items() if name not in CLASS_TRIVIA}
            return thing.__name__, self._describe((thing.__bases__, dict(sorted(members.items()))))
        self.functions.append(thing)
        return self._body(thing)

    def _body(self, function: FunctionType) -> Any:
        return self._describe((function.__code__, function.__defaults__, function.__kwdefaults__, references(function)))

    def _object(self, thing: Any) -> Any:
        if isinstance(thing, Declaration | Sweep):
            parts = {name: part for name, part in vars(thing).items() if name != "settings"}
            return self._describe((parts, [(s.name, s.default) for s in getattr(thing, "settings", {}).values()]))
        if isinstance(thing, GENERATORS):
            self.generators.append(thing)
            return None
        if isinstance(owner := getattr(thing, "__self__", None), GENERATORS) or isinstance(thing, MethodType):
            return self._describe((getattr(thing, "__func__", thing.__name__), owner))
        if self._libraries and isinstance(inner := getattr(thing, "py_func", None), FunctionType):
            return self._describe(inner), package_of(inner) in VERSIONED or self._body(inner)
        for holder in ("py_func", "__wrapped__", "_dispatcher", "fget"):
            if callable(inner := getattr(thing, holder, None)):
                return self._describe(inner)
        try:  # what pickling would keep, less what differs from one process to the next
            kept = None if thing is os.environ else thing.__reduce_ex__(4)
        except Exception:  # what cannot be pickled says so in many ways
            kept = None
        if isinstance(kept, tuple):
            kept = tuple(list(part) if isinstance(part, Iterator) else part for part in kept[1:])
        return self._describe((type(thing), kept))


CLASS_TRIVIA = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


@cache
def _files_of(package: str) -> str:
    """A digest of an installed package's sources. Like its import, it is taken once in a process."""
    file = Path(getattr(sys.modules.get(package), "__file__", None) or os.devnull)
    files = sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()

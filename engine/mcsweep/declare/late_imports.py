"""The user's own modules that their functions import only when called."""

import dis
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType

from mcsweep.declare.source import codes_in, is_installed, package_of

Sources = dict[str, tuple[str, bytes]]  # by module: its file's name and text


def late_imports(functions: Iterable[FunctionType]) -> Sources:
    return {name: file for f in functions for name, file in _imported_by(f.__code__, package_of(f)).items()}


def _imported_by(code: CodeType, package: str) -> Sources:
    """The user's own modules that code imports when it runs, and those that they import in turn."""
    found: Sources = {}
    waiting = [code]
    while waiting:
        steps = [step for inner in codes_in(waiting.pop()) for step in dis.get_instructions(inner)]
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
        if spec and spec.origin and spec.origin.endswith(".py") and not is_installed(spec.origin):
            yield top, (origin := Path(spec.origin))
            for file in sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else ():
                steps = top, *file.relative_to(origin.parent).with_suffix("").parts
                yield ".".join(steps).removesuffix(".__init__"), file

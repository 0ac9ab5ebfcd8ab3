"""A study as bytes, with the user's code inside it, for processes that may not have the files."""

import dis
import importlib.util
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from mcsweep.declare.source import Digest, is_users
from mcsweep.errors import InputError
from mcsweep.study.study import Study

Sources = dict[str, tuple[str, bytes]]  # by module: its file's name and text


def packed(study: Study) -> bytes:
    """What the user's functions refer to goes by value. Modules that they import only when called go as text."""
    names = {name for declared in study.declarations for name in Digest(declared).modules} - {"__main__"}
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value() if name in sys.modules]
    _ = study.design
    packer = _Packer(buffer := io.BytesIO())
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        packer.dump(study)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"the study's code cannot be sent to another process ({error}). Make that object inside the function that "
            "uses it."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return pickle.dumps((packer.sources, buffer.getvalue()))


def unpacked(parcel: bytes) -> Study:
    """The parcel's modules take the place of the last one's."""
    sources, study = pickle.loads(parcel)
    for name in (*_SENT.sources, *sources):
        sys.modules.pop(name, None)
    _SENT.sources = sources
    if _SENT not in sys.meta_path:
        sys.meta_path.insert(0, _SENT)
    return pickle.loads(study)


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: Sources = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType) and is_users(thing):
            self._add_imports(thing.__code__, str(thing.__globals__.get("__package__") or ""))
        return super().reducer_override(thing)

    def _add_imports(self, code: CodeType, package: str = "") -> None:
        for step in dis.get_instructions(code):
            if isinstance(step.argval, CodeType):
                self._add_imports(step.argval, package)
            elif step.opname == "IMPORT_NAME":
                for top in {step.argval.partition(".")[0], package.partition(".")[0]} - {"", *self.sources}:
                    self._add_modules(top)

    def _add_modules(self, top: str) -> None:
        added = {name: (str(file), file.read_bytes()) for name, file in _users_files(top)}
        self.sources |= added
        for file, text in added.values():
            with suppress(SyntaxError):  # a package may hold a file that nothing imports
                self._add_imports(compile(text, file, "exec"))


def _users_files(top: str) -> Iterator[tuple[str, Path]]:
    """The modules of a top-level name, if it is the user's own."""
    spec = None if top == "__main__" else importlib.util.find_spec(top)
    if spec and (spec.origin or "").endswith(".py") and is_users(importlib.util.module_from_spec(spec)):
        origin = Path(str(spec.origin))
        yield top, origin
        for file in origin.parent.rglob("*.py") if spec.submodule_search_locations else ():
            steps = top, *file.relative_to(origin.parent).with_suffix("").parts
            yield ".".join(steps).removesuffix(".__init__"), file


class _SentModules(SourceLoader):
    def __init__(self) -> None:
        self.sources: Sources = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in self.sources else None

    def get_filename(self, fullname: str) -> str:
        return self.sources[fullname][0]

    def get_data(self, path: str) -> bytes:
        return dict(self.sources.values()).get(path) or Path(path).read_bytes()


_SENT = _SentModules()

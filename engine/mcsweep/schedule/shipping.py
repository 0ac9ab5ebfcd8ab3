"""A program as bytes, with the user's code inside it, for processes that may not have the files."""

import importlib.util
import io
import marshal
import pickle
import sys
from collections.abc import Iterable
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from mcsweep.built_ins import BUILT_IN
from mcsweep.declare.late_imports import Sources, late_imports
from mcsweep.declare.source import Digest
from mcsweep.errors import InputError
from mcsweep.execute.python_random import GLOBAL_GENERATORS
from mcsweep.program.program import Program
from mcsweep.storage.plan import Plan, Witness

BUILT_IN_FUNCTIONS = {declared.name: declared.function for declared in BUILT_IN}


class _Pickler(cloudpickle.Pickler):
    def persistent_id(self, thing: Any) -> int | str | None:
        """The worker must use its own global generators, which scipy.stats.norm holds too, and its own built-ins."""
        if isinstance(thing, FunctionType) and thing in BUILT_IN_FUNCTIONS.values():
            return thing.__name__
        return next((index for index, generator in enumerate(GLOBAL_GENERATORS) if thing is generator), None)

    def reducer_override(self, thing: Any) -> Any:
        """cloudpickle drops the name of a function's file, which rows' messages hold."""
        return (marshal.loads, (marshal.dumps(thing),)) if type(thing) is CodeType else super().reducer_override(thing)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: int | str) -> Any:
        return BUILT_IN_FUNCTIONS[name] if isinstance(name, str) else GLOBAL_GENERATORS[name]


def packed(program: Program, plans: Iterable[Plan] = ()) -> bytes:
    """What the user's functions refer to goes by value. Modules that they import only when called go as text.

    A worker on another machine gets the plans' witnesses too, since its surroundings may differ.
    """
    study = program.study
    digests = [Digest(code) for code in (*study.declarations, *(own.function for own in study.measures.values()))]
    sources = late_imports(function for digest in digests for function in digest.functions)
    names = {name for digest in digests for name in digest.modules} - {"__main__"}
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value() if name in sys.modules]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        _Pickler(contents := io.BytesIO()).dump((program, [one for plan in plans for one in plan.witnesses]))
        return pickle.dumps((sources, contents.getvalue()))
    except (TypeError, ValueError, NotImplementedError, pickle.PicklingError) as error:
        raise InputError(
            f"the study's code cannot be sent to another process ({error}). Make that object inside the function that "
            "uses it."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def unpacked(parcel: bytes) -> tuple[Program, list[Witness]]:
    """The parcel's modules take the place of the last one's."""
    sources, contents = pickle.loads(parcel)
    for name in (*_SENT.sources, *sources):
        sys.modules.pop(name, None)
    _SENT.sources = sources
    if _SENT not in sys.meta_path:
        sys.meta_path.insert(0, _SENT)
    return _Unpickler(io.BytesIO(contents)).load()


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

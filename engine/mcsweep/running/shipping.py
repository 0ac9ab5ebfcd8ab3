"""A study as bytes, with the user's code inside it, for processes that may not have the files."""

import importlib.util
import pickle
import sys
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import cloudpickle

from mcsweep.declare.source import Digest, Sources
from mcsweep.errors import InputError
from mcsweep.study.study import Study


def packed(study: Study) -> bytes:
    """What the user's functions refer to goes by value. Modules that they import only when called go as text."""
    digests = [Digest(declared) for declared in study.declarations]
    sources = {name: source for digest in digests for name, source in digest.late_imports.items()}
    names = {name for digest in digests for name in digest.modules} - {"__main__"}
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value() if name in sys.modules]
    _ = study.design
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return pickle.dumps((sources, cloudpickle.dumps(study)))
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"the study's code cannot be sent to another process ({error}). Make that object inside the function that "
            "uses it."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def unpacked(parcel: bytes) -> Study:
    """The parcel's modules take the place of the last one's."""
    sources, study = pickle.loads(parcel)
    for name in (*_SENT.sources, *sources):
        sys.modules.pop(name, None)
    _SENT.sources = sources
    if _SENT not in sys.meta_path:
        sys.meta_path.insert(0, _SENT)
    return pickle.loads(study)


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

"""`mcsweep list`."""

import pyarrow as pa

from mcsweep.built_ins import BUILT_IN
from mcsweep.declare.declarations import Method, Model
from mcsweep.declare.settings import REQUIRED, Setting, show
from mcsweep.storage import arrays


def catalog() -> pa.Table:
    """The built-in models and methods: `kind`, `name`, `description`, `parameters` and `settings`."""
    rows = [
        {
            "kind": type(declared).__name__.lower(),
            "name": declared.name,
            "description": declared.description,
            "parameters": ", ".join(_parameters(declared)),
            "settings": ", ".join(_shown(s) for s in declared.settings.values() if not s.name.startswith("true_")),
        }
        for declared in BUILT_IN
    ]
    return arrays.table({key: arrays.repeated([row[key] for row in rows], "str") for key in rows[0]})


def _parameters(declared: Model | Method) -> list[str]:
    if isinstance(declared, Model):
        return list(declared.truth)
    names = {"coefficient": "beta or theta"} | {name: f"{name} (in a fit)" for name in declared.latent}
    return [names.get(name, name) for name in declared.parameters]


def _shown(setting: Setting) -> str:
    if setting.default is REQUIRED:
        return setting.name
    others = [show(choice) for choice in setting.choices if choice != setting.default]
    return (
        f"{setting.name} (optional)"
        if setting.default is None
        else f"{setting.name}={'|'.join([show(setting.default), *others])}"
    )

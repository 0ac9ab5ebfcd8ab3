"""`mcsweep replay`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mcsweep.analysis.posteriors import summarise_fit
from mcsweep.declare.declarations import TRUE, Model
from mcsweep.declare.settings import Bounds, Setting, plain
from mcsweep.errors import InputError, located, suggest
from mcsweep.execute.executor import Executor
from mcsweep.execute.inspection import inspect_method, messages_of
from mcsweep.execute.shapes import settle
from mcsweep.messages import say
from mcsweep.program.program import Program
from mcsweep.results import FitResult
from mcsweep.schedule.witnesses import first_difference
from mcsweep.storage import arrays, files
from mcsweep.storage.design import CellKey, Design, element
from mcsweep.storage.estimates import estimates_table
from mcsweep.storage.plan import Segment
from mcsweep.storage.runs import RunFolder
from mcsweep.study.cells import describe
from mcsweep.study.lookup import restoring_imports
from mcsweep.study.spec import Source, Spec, read_spec
from mcsweep.study.study import Study, read_study

GIVE_THE_STUDY = "Give the study: --study FILE, or study= in Python."
TRY_NEW_CODE = f"To try the new code on this replicate: {GIVE_THE_STUDY}"


@restoring_imports()
def replay(
    folder: files.Folder,
    *,
    replicate: int,
    cell: str | Mapping[str, Any] | None = None,
    out: files.Folder | None = None,
    overwrite: bool = False,
    study: Source | None = None,
) -> FitResult:
    """Compute one replicate of a stored run again, keeping its data, draws and tracebacks.

    `cell` is a dict, or text like "n=5,sigma2=15", with enough settings to single one out. `study` is needed only if
    the run's own code cannot be found again, or to try the replicate on code that has been edited.
    """
    path, destination = files.result_folder(folder), None if out is None else files.as_path(out, "out")
    if not (plans := RunFolder(path).plans(to_extend=True)):
        raise InputError(f"{path} is not a run. Give the folder that `run` wrote.")
    stored = plans[-1].design
    with located(path):
        key = _find_cell(stored, cell)
        replicate = Setting("replicate", int, bounds=Bounds(at_least=0, below=stored.replicates_of[key])).checked(
            replicate
        )
        witnesses = [one for plan in plans for one in plan.witnesses if study is None]
        cells = list(dict.fromkeys([key, *(one.cell for one in witnesses)]))
        checked = _stored_study(stored, cells) if study is None else read_study(read_spec(study, "study"))
        if checked.seed != stored.seed:
            raise InputError(
                f"the study has seed {checked.seed}, and the run {stored.seed}. Give the study that was run."
            )
        if checked.grid.columns != tuple(stored.columns) or key not in checked.grid.cells:
            raise InputError(f"the study has no cell {describe(stored.columns, key)}. Give the study that was run.")
    if destination:
        if destination.resolve() == path.resolve():
            raise InputError(f"--out {destination} is the run itself. Choose another folder.")
        files.check_destination(destination, "replay", overwrite)

    checked.grid = checked.grid._replace(cells={one: checked.grid.cells[one] for one in cells})
    with located(path):
        settle(executor := Executor(Program(checked)), whole=False, stored=stored if study is None else None)
        if difference := first_difference(executor, witnesses):
            raise InputError(
                f"the code, or something that it reads, has changed since the run: {difference.words}. {TRY_NEW_CODE}"
            )
    if not all(declared.repeatable for declared in checked.declarations):
        say("Some of this study's code is declared repeatable=False, so these results may not be the run's.")
    segments, design = [Segment(key, replicate, replicate + 1)], executor.program.design
    found = {label: inspect_method(executor, label, segments) for label in checked.entries}
    tables, contents = summarise_fit(
        [one for inspection in found.values() for one in inspection.fitted], checked.levels
    )
    rows, messages = np.concatenate([one.rows for one in found.values()]), [one.message for one in found.values()]
    notes = np.repeat([i if text else -1 for i, text in enumerate(messages)], [len(one.rows) for one in found.values()])
    tables["estimates"] = arrays.decoded(estimates_table(design, segments, design.series(key), rows.T, messages, notes))
    dataset, model = next(iter(found.values())).values, checked.grid.cells[key].model
    tables["data"] = _data_table({name: dataset[name] for name in model.data if name in dataset})
    described = {
        "seed": design.seed,
        "chains": 1,
        "levels": design.levels,
        "model": design.model,
        "model_repeatable": design.model_repeatable,
        "replicate": replicate,
    }
    described |= {
        "cell": dict(zip(design.columns, key, strict=True)),
        "truth": dict(_truths(model, dataset)),
        "methods": design.to_json()["methods"],
    }
    contents |= {"study": described, "messages": messages_of(found.values())}
    traceback = "".join(f"{label}:\n{one.traceback}\n" for label, one in found.items() if one.traceback)
    result = FitResult(files.stamped("replay", contents), tables, traceback)
    if destination:
        result.save(destination, overwrite)
    return result


def _find_cell(design: Design, cell: str | Mapping[str, Any] | None) -> CellKey:
    if isinstance(cell, str):
        pairs = [pair.partition("=") for pair in re.split(r",(?![^\[]*\])", cell) if pair.strip()]
        cell = {name.strip(): value.strip().strip("\"'") for name, _, value in pairs}
    if not isinstance(cell, Mapping | None):
        raise InputError(f'cell = {cell!r} is not allowed. Give a dict of settings, or text like "n=5,sigma2=15".')
    matches = design.cells
    for name, wanted in (cell or {}).items():
        if name not in design.columns:
            raise InputError(
                f"--cell names {name!r}, which is not a setting of this study. {suggest(name, design.columns)}"
            )
        place = list(design.columns).index(name)
        values = list(dict.fromkeys(plain(key[place]) for key in matches))
        if not (matches := [key for key in matches if _same(key[place], wanted)]):
            raise InputError(f"no cell has {name} = {wanted}. Choose from: {', '.join(values[:50])}.")
    if len(matches) > 1:
        example = describe(design.columns, matches[0]).replace(" ", "")
        raise InputError(f"{len(matches):,} cells match. Single one out, as in --cell {example}")
    return matches[0]


def _same(value: Any, wanted: Any) -> bool:
    if isinstance(value, str) and value.startswith("[") and value != wanted:
        vector = Setting("--cell", float, is_vector=True)
        return vector.checked(value) == vector.checked(wanted)
    if isinstance(wanted, str) and not isinstance(value, str):
        try:
            return bool(float(wanted) == value)
        except ValueError:
            return wanted.lower() == plain(value).lower()
    return bool(value == wanted)


def _stored_study(design: Design, cells: list[CellKey]) -> Study:
    if None in (design.model_use, *(method.use for method in design.methods)):
        raise InputError(f"this run's model or methods were passed as Python objects. {GIVE_THE_STUDY}")
    table = {
        "seed": design.seed,
        "replicates": 1,
        "level": design.levels,
        "parameters": list(dict.fromkeys(name for method in design.methods for name in method.parameters)),
        "data": [{"model": design.model_use, **dict(zip(design.columns, key, strict=True))} for key in cells],
        "methods": {method.label: {"use": method.use, **method.settings} for method in design.methods},
    }
    try:
        study = read_study(Spec(table, "", Path.cwd()))
    except InputError as error:
        raise InputError(f"{error} {GIVE_THE_STUDY}") from None
    codes = [(design.model, design.model_code, study.grid.code)]
    codes += [(old.label, old.code, study.entries[old.label].code) for old in design.methods]
    for name, old, new in codes:
        if old != new:
            raise InputError(f"the code of {name} has changed since the run. {TRY_NEW_CODE}")
    return study


def _truths(model: Model, values: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name in model.truth:
        truth = values.get(TRUE + name, np.nan)
        own = [(element(name, j), one) for j, one in enumerate(truth)] if np.ndim(truth) else [(name, truth)]
        yield from ((key, float(value)) for key, value in own if np.isfinite(value))


def _data_table(data: dict[str, Any]) -> pa.Table:
    """A column for each vector, and for each column of a matrix. Numbers are repeated; short columns end in nulls."""
    columns = dict(column for name, value in data.items() for column in _columns(name, value))
    length = max((len(values) for values in columns.values() if values.ndim), default=1)
    lists = {name: values.tolist() if values.ndim else [values.item()] * length for name, values in columns.items()}
    return pa.table(
        {name: pa.array(values + [None] * (length - len(values)), from_pandas=True) for name, values in lists.items()}
    )


def _columns(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, tuple | dict) or hasattr(value, "columns"):
        fields = getattr(value, "_fields", None) or range(len(value))
        members = (
            zip(fields, value, strict=True)
            if isinstance(value, tuple)
            else ((k, value[k]) for k in getattr(value, "columns", value))
        )
        for field, member in members:
            yield from _columns(f"{name}_{field}", member)
    elif (array := np.asarray(value, object if isinstance(value, list) else None)).ndim > 1:
        for column in range(array.shape[1]):
            yield from _columns(f"{name}_{column}", array[:, column])
    else:
        plain_values = array.dtype.kind in "biufU" or all(
            isinstance(item, int | float | str | None) for item in array.flat
        )
        yield name, array if plain_values else np.vectorize(str, otypes=[object])(array)

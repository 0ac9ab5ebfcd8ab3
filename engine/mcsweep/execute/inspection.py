"""One dataset through one method, with everything kept: the step that `fit` and `replay` share."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mcsweep.analysis.posteriors import Fitted
from mcsweep.declare.answers import Draws, Estimate
from mcsweep.declare.declarations import arguments_of
from mcsweep.declare.settings import LONGEST_VECTOR
from mcsweep.errors import InputError
from mcsweep.execute.batch import NO_PROBLEM, Batch, Values
from mcsweep.execute.executor import Executor
from mcsweep.execute.kinds_of_code import values_before
from mcsweep.machine import require_memory
from mcsweep.storage.design import index_of, vector_of
from mcsweep.storage.plan import Segment
from mcsweep.study.entries import Entry

FEWEST_DRAWS = 39  # for a 95% interval
BYTES_FOR_A_DRAW = 100  # its copies in the table, and the diagnostics' working memory
NO_STATE = "Latent values that each sweep draws afresh need not be in the state."


class Inspection(NamedTuple):
    fitted: list[Fitted]
    values: Values  # the first chain's, as are the rows
    rows: np.ndarray
    message: str  # of an exception or a warning
    traceback: str


def inspect_method(executor: Executor, label: str, chains: list[Segment]) -> Inspection:
    """A method that is not a Gibbs step runs once, and again for the other chains only if it may return draws."""
    entry, cells = executor.study.entries[label], executor.study.grid.cells

    def run(segments: list[Segment]) -> tuple[Batch, list[list[Any]]]:
        batch, absent = executor.run(segments, (label,), keep_values=True), [None] * len(entry.results)
        batch.raise_if_fatal()
        return batch, [own.get(entry.key, absent * len(entry.design.methods)) for own in batch.values or ()]

    is_real = cells[chains[0].cell].model.is_real
    for cell in cells.values() if is_real else ():
        cell.lengths = ()
    if is_real and entry.method.sweep:
        _shape_as_the_start(executor, entry, chains)
    batch, results = run(chains if entry.method.sweep else chains[:1])
    if entry.method.sweep and not is_real:
        count = entry.settings["chains"]
        results = [
            [one and one._replace(values=np.split(one.values, count)[i]) for one in results[0]] for i in range(count)
        ]
    if is_real and not entry.method.sweep:
        if any(isinstance(result, np.ndarray | Draws) for result in results[0]):
            key, _, stop = chains[0]
            batch, results = run(chains if len(chains) > 1 else [*chains, Segment(key, stop, stop + 1)])
        if lengths := tuple(_lengths(entry, results).items()):
            for own in cells.values():
                own.lengths = lengths
            batch = run(chains[:1])[0]
        results = results[: len(chains)]
    notes = [] if batch.notes is None else batch.notes[batch.notes != NO_PROBLEM].tolist()
    problems = sorted((batch.problems[note] for note in dict.fromkeys(notes)), key=lambda problem: problem.is_warning)
    failed = bool(problems) and not problems[0].is_warning
    fitted = _by_parameter(entry, batch, [] if failed else results, dict(cells[chains[0].cell].lengths))
    message, traceback = problems[0].text if problems else "", problems[0].traceback if failed else ""
    return Inspection(fitted, (batch.values or [{}])[0], batch.rows[0].copy(), message, traceback)


def _shape_as_the_start(executor: Executor, entry: Entry, chains: list[Segment]) -> None:
    """Real data have no truth to give a shape. A latent matrix is not reported."""
    cells = executor.study.grid.cells
    sampler = next(stage for stage in executor.program.all_stages((entry.label,)) if stage.is_sampler)
    first = values_before(executor, sampler, chains[0].cell).get(sampler.starts[0].link, ())
    shapes = dict(zip(entry.results, map(np.shape, first if isinstance(first, tuple) else [first]), strict=False))
    hidden = {name for name in entry.method.latent if len(shapes.get(name, ())) > 1}
    entry.parameters[:] = [name for name in entry.parameters if name not in hidden]
    lengths = tuple((name, shape[0]) for name, shape in shapes.items() if len(shape) == 1)
    for cell in cells.values():
        cell.lengths = lengths
    if (elements := len(entry.design.series(lengths, [0]))) > LONGEST_VECTOR:
        raise InputError(
            f"{entry.label} has {elements:,} elements, and a fit reports up to {LONGEST_VECTOR:,}. {NO_STATE}"
        )
    draws = len(chains) * entry.kept_draws * elements
    require_memory(
        BYTES_FOR_A_DRAW * draws, f"{draws:,} kept draws", f"Raise thin, or lower iterations or chains. {NO_STATE}"
    )


def messages_of(inspections: Iterable[Inspection]) -> dict[str, str]:
    return {one.method: found.message for found in inspections if found.message for one in found.fitted}


def _lengths(entry: Entry, results: list[list[Any]]) -> dict[str, int]:
    """Real data have no truth to give a shape. A bare vector is an estimate if it is the same in every chain."""
    lengths = {}
    for index, (first, *others) in enumerate(zip(*results, strict=True)):
        if isinstance(first, Estimate):
            levels = "levels" in arguments_of(entry.method.function)
            shapes = [np.shape(field) for field in first[:-2]] + [np.shape(limit)[levels:] for limit in first[-2:]]
        elif isinstance(first, np.ndarray) and first.ndim == 1:
            is_stuck = len(first) >= FEWEST_DRAWS and not np.ptp(first)
            is_fixed = all(np.array_equal(first, other, equal_nan=True) for other in others if other is not None)
            shapes = [first.shape] * (is_fixed and not is_stuck)
        else:
            shapes = [np.shape(first.values if isinstance(first, Draws) else first)[1:]]
        if shape := max(shapes, key=len, default=()):
            lengths[entry.results[index % len(entry.results)]] = shape[-1]
    return lengths


def _by_parameter(entry: Entry, batch: Batch, results: list[list[Any]], lengths: dict[str, int]) -> list[Fitted]:
    levels, fitted = len({one.level for one in batch.layout.series}), []
    for row in range(0, len(batch.layout.series), levels or 1):
        method, parameter, _ = batch.layout.series[row]
        name = vector_of(parameter)
        place = entry.design.methods.index(method) * len(entry.results) + entry.results.index(name)
        index = index_of(parameter) if name in lengths else None
        own = [_element(chain[place], index) for chain in results] or [None]
        fitted.append(Fitted(method, parameter, entry.method.posterior, batch.rows[0, row : row + levels].copy(), own))
    return fitted


def _element(result: Any, index: int | None) -> Any:
    """A number's result, or that of one element of a vector, with any draws as Draws."""
    if isinstance(result, np.ndarray) and result.ndim > (index is not None):
        result = Draws(result)
    if index is None or not isinstance(result, Estimate | Draws):
        return result
    fields: tuple[Any, ...] = result
    return type(result)(*(field[..., index][()] if np.ndim(field) else field for field in fields))

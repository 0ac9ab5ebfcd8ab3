"""What only a model's first replicates can tell: the lengths of its vectors, and which stages can be compiled."""

import itertools
from collections.abc import Iterator

import numpy as np

from mcsweep.declare.declarations import TRUE
from mcsweep.declare.settings import LONGEST_VECTOR
from mcsweep.errors import InputError, UserCodeError
from mcsweep.execute.batch import Values
from mcsweep.execute.executor import Executor
from mcsweep.execute.kinds_of_code import REPLICATES_TRIED, Kinds, choose_kinds_of_code, keep_plain, try_to_compile
from mcsweep.storage.design import CellKey, Design, index_of, vector_of
from mcsweep.storage.plan import Segment
from mcsweep.study.cells import describe
from mcsweep.study.study import Study

MOST_SUMMARY_ROWS = 1_000_000
CELLS_TRIED = 16


def settle(executor: Executor, whole: bool = True, stored: Design | None = None) -> None:
    """Complete the executor's program, and check it if it is a `whole` study and not a few cells of one.

    What a `stored` study ran as plain Python stays so.
    """
    study = executor.study
    for model, binding in executor.program.bindings.items():
        keys = [key for key, cell in study.grid.cells.items() if cell.model is model]
        first, example, kinds = keys[0], Values(), Kinds()
        keep_plain(binding, stored.plain if stored else ())
        if binding.model.compiled:  # its types tell, without a replicate
            try_to_compile(executor, binding.model, first, kinds, example)
        if not binding.model.compiled:
            first, example = _first_dataset(executor, keys[:: len(keys) // CELLS_TRIED + 1])
        vectors = [name for name in model.truth if getattr((example or kinds)[TRUE + name], "ndim", 0)]
        measure_vectors(executor, vectors, keys)
        choose_kinds_of_code(executor, binding, first, kinds)
    if whole:
        _check_rows(executor)


def measure_vectors(executor: Executor, vectors: list[str], keys: list[CellKey]) -> None:
    for key in keys if vectors else ():
        values = _first_dataset(executor, [key])[1]
        executor.study.grid.cells[key].lengths = tuple(_lengths(executor.study, vectors, values, key))


def _first_dataset(executor: Executor, keys: list[CellKey]) -> tuple[CellKey, Values]:
    """The first replicate that the model can make in any of these cells."""
    problems = []
    for replicate, key in itertools.product(range(REPLICATES_TRIED), keys):
        batch = executor.run([Segment(key, replicate, replicate + 1)], (), keep_values=True)
        batch.raise_if_fatal()
        if batch.values and batch.values[0]:
            return key, batch.values[0]
        problems += [problem for problem in batch.problems if not problem.is_warning]
    executor.run_hooks(keys)  # one that the model does not read may say why
    raise UserCodeError(problems[0].account(executor.study.grid.whereabouts(keys[0], 0)))


def _lengths(study: Study, vectors: list[str], values: Values, key: CellKey) -> Iterator[tuple[str, int]]:
    for name in vectors:
        shape = np.shape(values[TRUE + name])
        if len(shape) != 1 or not 0 < shape[0] <= LONGEST_VECTOR:
            raise InputError(
                f"{study.grid.model.name} gave {name} a truth of shape {shape} in the cell "
                f"{describe(study.grid.columns, key)}, where shape (length,) is wanted, with a length from "
                f"1 to {LONGEST_VECTOR:,}. A truth is a number in every cell or a vector in every cell: ravel a matrix."
            )
        yield name, shape[0]


def _check_rows(executor: Executor) -> None:
    """What the study says of vectors, now that their lengths are known."""
    study, design = executor.study, executor.program.design
    named = [*(name for method in design.methods for name in method.parameters), *design.null]
    for name in (name for name in named if name != vector_of(name)):
        longest = max(design.lengths.get(vector_of(name), [0]))
        if index_of(name) >= longest:
            shape = f"has at most {longest} elements, counted from 0" if longest else "is a number"
            raise InputError(f"there is no {name}, since {vector_of(name)} {shape}. Name another, or leave it out.")
    for name, given in study.null_lengths.items():
        if given < (longest := max(design.lengths.get(name, [0]))):
            raise InputError(
                f"null gives {name} {given} values, but it has {longest} elements. Give a value for each, one for all, "
                f'or name single elements, as in "{name}[0]".'
            )
    for name in {*study.pool} - {*design.lengths}:
        raise InputError(f"pool names {name}, which is a number. Only a vector's elements can be pooled: leave it out.")
    rows = 0
    for cell in design.cells:
        if (rows := rows + len(design.series(cell))) > MOST_SUMMARY_ROWS:
            raise InputError(
                f"the summary would have over {MOST_SUMMARY_ROWS:,} rows, which is the limit. A pooled vector counts "
                "as its elements. Split the study."
            )

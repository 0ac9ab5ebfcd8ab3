"""A Gibbs step as the loop of a whole chain, for several replicates at once."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from mcsweep.columns import ROWS
from mcsweep.declare.declarations import arguments_of
from mcsweep.errors import WrongResult
from mcsweep.lanes import arrays, cells
from mcsweep.lanes.arrays import READ_ONLY, Array, Storage
from mcsweep.lanes.calls import compile_call
from mcsweep.lanes.cells import Cell
from mcsweep.lanes.context import INTERRUPTED, Context, Failure, Refusal
from mcsweep.lanes.passes import compile_in_lanes, job_words
from mcsweep.lanes.variates import Stream
from mcsweep.native.emitter import INT, KINDS, Scalar
from mcsweep.native.intrinsics import Floats, Words
from mcsweep.native.packing import ARRAY_DATA, ARRAY_SHAPE, record, size_of
from mcsweep.random.streams import STREAM_WORDS

ANY = ...


class Sweeps(NamedTuple):
    """The job of a chain's kernel. A table has a row for each item, and a column for each lane."""

    stopped: int  # gets a bit for each lane that stopped it
    sources: Words  # a table of where the arguments are, in words from here. The first state comes last
    streams: Words  # a table of their words
    memory: int  # the address of room for arrays
    memory_end: int
    targets: Words  # for each variable of the state: its target, or 0
    draws: Floats  # for each wanted element, a table of its kept draws
    draws_apart: int  # from one element's to the next
    burn_in: int
    thin: int
    kept: int
    interrupt: Words


class Input(NamedTuple):
    name: str
    kind: Any
    is_constant: bool  # throughout a cell
    known: Any = ANY  # of a method's setting: its text, None, False for numbers, or a tuple of these


def _load(c: Context, path: tuple[Any, ...], words: Scalar, kind: Any, is_constant: bool, known: Any = ANY) -> Any:
    """Each lane's packed value. A cell's arrays and whole numbers are held once, for all its lanes."""
    emit = c.emit
    if isinstance(kind, types.BaseTuple):
        starts = np.cumsum([0, *map(size_of, kind)]).tolist()
        stated = known if isinstance(known, tuple) else [ANY] * len(kind)
        members = [
            _load(c, (*path, at), words + 8 * at, own, is_constant, x)
            for at, own, x in zip(starts, kind, stated, strict=False)
        ]
        return record(*kind.fields)(*members) if hasattr(kind, "fields") else tuple(members)
    if known is None or kind == types.none:
        return None
    if isinstance(known, str) and getattr(kind, "type", kind) == types.unicode_type:
        return known
    kind = kind.type if isinstance(kind, types.Optional) and known is not ANY else kind
    element = getattr(kind, "dtype", kind)
    if not isinstance(element, types.Integer | types.Float | types.Boolean):
        raise Refusal("it takes text or None that may differ between cells", "Make that a setting of the method.")
    dtype = np.dtype(str(element))
    if not isinstance(kind, types.Array):
        return c.agreed(emit.load(words, dtype)) if is_constant and dtype.kind != "f" else emit.load(words, dtype)
    data, *sizes = (emit.load(words + 8 * at, np.int64) for at in range(ARRAY_DATA, ARRAY_SHAPE + 2 * kind.ndim))
    shape, strides = tuple(map(c.agreed, sizes[: kind.ndim])), sizes[kind.ndim :]
    data, *strides = map(c.agreed, [data, *strides]) if is_constant else [data, *strides]
    source = Array(shape, KINDS[dtype.kind], False, True, Storage(None), address=data, strides=tuple(strides))
    site = "input", *path
    storage = Storage(None, lock=READ_ONLY) if is_constant else Storage(site, hoisted_from=site)
    out = arrays.empty(c, shape, source.kind, not is_constant, storage)
    out.fixed = ("stays", site) not in c.facts  # a chain may write to its own copy of the data
    arrays.fill(c, out, lambda index: emit.load(arrays.address_of(source, index), dtype))
    return out


def _members(state: Any, count: int) -> tuple[Any, ...]:
    return (state,) if count == 1 and not (isinstance(state, tuple) and len(state) == 1) else state


def _keep(c: Context, job: Sweeps, state: list[Any], out: Any) -> None:
    """Store the wanted elements of the state."""
    emit, place = c.emit, c.emit.variable(INT, False)
    emit.set(place, out)

    def store(x: Scalar) -> None:
        emit.store(emit.get(place), emit.cast(x, KINDS["f"]), row=True)
        emit.prefetch(emit.get(place) + 2 * 8 * emit.width)
        emit.set(place, emit.get(place) + 8 * job.draws_apart)

    for number, x in enumerate(state):
        with emit.region(setup=True):
            target = emit.load(job.targets + 8 * number, np.int64)
        with emit.branch(emit.apply("ne", target, 0)):
            if not isinstance(x, Array):
                store(x)
            elif x.ndim == 1:
                with emit.range(x.shape[0]) as j, emit.branch(emit.load(target + 8 * (ROWS + j), np.int64) >= 0):
                    store(arrays.item(c, x, (j,)))


def _write(c: Context, step: Any, names: tuple[str, ...], inputs: tuple[Input, ...]) -> None:
    emit, width = c.emit, c.emit.width
    c.place = step.__code__.co_filename, step.__code__.co_firstlineno
    job = Sweeps(*job_words(c, len(Sweeps._fields)))
    emit.set(c.free, job.memory)
    c.end = job.memory_end
    given = {
        one.name: _load(
            c, (row,), job.sources + 8 * emit.load(job.sources + 8 * width * row, np.int64, row=True), *one[1:]
        )
        for row, one in enumerate(inputs)
    }
    given["rng"] = Stream(c, [emit.load(job.streams + 8 * width * i, np.int64, row=True) for i in range(STREAM_WORDS)])
    first = _members(given["state"], len(names))
    state = [Cell(c, ("state", name), name, x) for name, x in zip(names, first, strict=True)]
    for cell, x in zip(state, first, strict=True):
        cell.set(x)
        if isinstance(x, Array):
            cell.array.fixed = False
    wait, out = emit.variable(INT, False), emit.variable(INT, False)
    emit.set(wait, job.burn_in + job.thin)
    emit.set(out, job.draws)
    with emit.region(setup=False):
        mark = emit.get(c.free)
        with emit.range(job.burn_in + job.thin * job.kept):
            emit.depth = 0
            emit.set(c.free, mark)
            emit.stop(emit.apply("ne", emit.watch(job.interrupt), 0), INTERRUPTED)
            given["state"] = record(*names)(*(cell.get() for cell in state))
            new = _members(compile_call(c, step, {name: given[name] for name in arguments_of(step)}), len(names))
            new = tuple(arrays.as_array(c, x) for x in new) if isinstance(new, tuple) else ()
            if [len(arrays.shape_of(x)) for x in new] != [len(arrays.shape_of(x)) for x in first]:
                raise WrongResult([len(arrays.shape_of(x)) for x in new])
            cells.set_together(c, state, new)
            emit.set(wait, emit.get(wait) - 1)
            with emit.branch(emit.get(wait) < 1):
                _keep(c, job, [cell.get() for cell in state], emit.get(out))
                emit.set(wait, job.thin)
                emit.set(out, emit.get(out) + 8 * width)
    emit.finish()


def chain_of(step: Any, names: tuple[str, ...], inputs: tuple[Input, ...], width: int) -> tuple[Any, list[Failure]]:
    """An intrinsic that does a job of Sweeps and returns 0 or why it stopped, and the failures that it can give."""
    return compile_in_lanes(lambda c: _write(c, step, names, inputs), width)

"""A Gibbs step as a kernel for kernels.chains: in lanes if it can be, and else for one replicate at a time."""

import linecache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from mcsweep.columns import ROWS
from mcsweep.declare.declarations import Method, arguments_of
from mcsweep.errors import InputError, WrongResult
from mcsweep.kernels.bridge import RNG_ARGUMENT, Build, key_of
from mcsweep.kernels.chains import load_sweeps
from mcsweep.lanes.chain import Input, chain_of
from mcsweep.lanes.context import INTERRUPTED, Failure, Refusal
from mcsweep.messages import count
from mcsweep.native import cache
from mcsweep.native.arguments import RECORD, Argument, fetcher
from mcsweep.native.explanations import place_of
from mcsweep.native.functions import compile_function, copied, writable
from mcsweep.native.intrinsics import Floats, Words, at, words_at
from mcsweep.native.packing import tuple_type
from mcsweep.native.returns import NUMBERS
from mcsweep.native.routines import by_type, compile_once, inline
from mcsweep.random.generator import RNG, as_rng


class Sampler(NamedTuple):
    address: int
    width: int
    failures: list[Failure]
    notice: str = ""  # why it is not in lanes


def state_members(method: Method, kind: Any, function: Any) -> list[Any]:
    """The types of the state's variables, as this function returns them. One variable need not be in a tuple."""
    members = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
    are_numbers = all(
        isinstance(getattr(member, "dtype", member), NUMBERS) and not isinstance(member, types.List)
        for member in members
    )
    if len(members) != len(method.parameters) or not are_numbers:
        raise _wrong_count(method, function, len(members) * are_numbers)
    return members


def _wrong_count(method: Method, function: Any, given: int) -> WrongResult:
    who, gives = (
        "the step" if function is method.function else "the start",
        f" It gives {count(given, 'value')}." * bool(given),
    )
    rule = f"must return a number or an array for each of {', '.join(method.parameters)}, with commas between them"
    return WrongResult(f"{place_of(function)}: {who} {rule}.{gives}")


def _check_axes(method: Method, first: list[Any], axes: list[int]) -> None:
    """That the step returns each variable with as many axes as the start gives it."""
    if len(axes) != len(first):
        raise _wrong_count(method, method.function, len(axes))
    words = ["a number", "a vector", "a matrix", "an array of more axes"]
    for name, kind, ndim in zip(method.parameters, first, axes, strict=True):
        if (started := getattr(kind, "ndim", 0)) != ndim:
            raise WrongResult(
                f"{place_of(method.function)}: the step returns {name} as {words[min(ndim, 3)]}, but it starts as "
                f"{words[min(started, 3)]}. A variable keeps its shape: change the start or the step."
            )


def first_state(method: Method, inputs: tuple[Input, ...]) -> list[Any]:
    assert method.sweep
    return state_members(method, inputs[-1].kind, method.sweep.start)


def sampler(method: Method, inputs: tuple[Input, ...], width: int) -> Sampler:
    """`inputs` are the step's arguments but `rng`, with the state last."""
    first_state(method, inputs)
    key = key_of("sampler", (method.function,), (method.parameters, inputs))
    if not (refusal := cache.fetch(f"not in lanes {key}")):
        try:
            code = compile_once(f"{width} lanes {key}", lambda: _in_lanes(method, inputs, width))
            return Sampler(code.address, width, code.metadata)
        except Refusal as found:
            cache.store(f"not in lanes {key}", refusal := (found.place, *found.args))
    if not cache.fetch(f"not compiled {key}"):
        try:
            code = compile_once(f"alone {key}", lambda: _alone(method, inputs))
            how = f"{method.name} runs one replicate at a time, which is several times slower than in lanes"
            return Sampler(code.address, 1, [], _notice(how, *refusal))
        except WrongResult:
            raise
        except InputError:
            cache.store(f"not compiled {key}", True)
    raise InputError(_notice(f"{method.name} cannot be compiled", *refusal))


def _notice(how: str, place: tuple[str, int], reason: str, fix: str) -> str:
    linecache.checkcache(place[0])
    source = linecache.getline(*place).strip()
    fix = fix or "The manual's page on compiled code lists what runs in lanes."
    return f"{place[0]}, line {place[1]}: {how}: {reason.rstrip('.')}." + (f"\n    {source}\n" if source else " ") + fix


def _in_lanes(method: Method, inputs: tuple[Input, ...], width: int) -> Build:
    try:
        run, failures = chain_of(method.function, method.parameters, inputs, width)
    except WrongResult as wrong:
        _check_axes(method, first_state(method, inputs), *wrong.args)
        raise

    def kernel(job: Words, outcome: Words) -> None:
        outcome[0] = run(job)

    return kernel, failures


@by_type
def _as_tuple(state: Any) -> Any:
    return (lambda state: state) if isinstance(state, types.BaseTuple) else (lambda state: (state,))


@by_type
def _like(new: Any, old: Any) -> Any:
    """The new variables, with the old ones' types and shapes, in memory of their own."""
    if not len(new):
        return lambda new, old: ()
    if not isinstance(old[0], types.Array):
        convert = {types.float64: float, types.int64: int, types.boolean: bool}[old[0]]
        return lambda new, old: (convert(new[0]),) + _like(new[1:], old[1:])  # noqa: RUF005

    def with_array(new: Any, old: Any) -> Any:
        if new[0].shape != old[0].shape:
            raise ValueError("the state must keep its shape")
        return (np.ascontiguousarray(new[0]).astype(old[0].dtype),) + _like(new[1:], old[1:])  # noqa: RUF005

    return with_array


@by_type
def _keep(state: Any, targets: Any, out: Any, apart: Any) -> Any:
    """Store the wanted elements."""

    def number(state: Any, targets: Words, out: Floats, apart: int) -> None:
        if targets[0]:
            out[0] = state[0]
        _keep(state[1:], at(targets, 1), at(out, apart if targets[0] else 0), apart)

    def array(state: Any, targets: Words, out: Floats, apart: int) -> None:
        for j in range(state[0].size if targets[0] else 0):
            if words_at(targets[0])[ROWS + j] >= 0:
                out[0], out = state[0].flat[j], at(out, apart)
        _keep(state[1:], at(targets, 1), out, apart)

    return (
        (array if isinstance(state[0], types.Array) else number)
        if len(state)
        else lambda state, targets, out, apart: None
    )


def _widest(*kinds: Any) -> Any:
    """The type of a variable that holds each of these in turn."""
    elements, ndim = [getattr(kind, "dtype", kind) for kind in kinds], getattr(kinds[0], "ndim", 0)
    ranks = [2 if isinstance(one, types.Float) else int(isinstance(one, types.Integer)) for one in elements]
    element = (types.boolean, types.int64, types.float64)[max(ranks)]
    return types.Array(element, ndim, "C") if ndim else element


def _alone(method: Method, inputs: tuple[Input, ...]) -> Build:
    names, kinds = arguments_of(method.function), {one.name: one.kind for one in inputs} | {"rng": RNG}
    members, wider = list[Any](), list(map(_widest, first_state(method, inputs)))
    while members != wider:
        kinds["state"] = tuple_type(members := wider, method.parameters)
        step, returned = compile_function(method.function, [writable(kinds[name]) for name in names])
        new = state_members(method, returned, method.function)
        _check_axes(method, members, [getattr(kind, "ndim", 0) for kind in new])
        wider = list(map(_widest, members, new))
    others = [RNG_ARGUMENT if name == "rng" else Argument(RECORD, kinds[name]) for name in names if name != "state"]
    fetch, state_class = fetcher((*others, Argument(RECORD, inputs[-1].kind))), kinds["state"].instance_class
    place, taken, last = (*names, "state").index("state"), int("state" in names), len(others)
    blank = _blanks(members)

    def kernel(job_words: Words, outcome: Words) -> None:
        job = load_sweeps(job_words)
        given = copied(fetch(job.sources, job.sources, as_rng(job.streams), 0.0))  # for this chain to write to
        first = _as_tuple(given[last])
        state, wait, out = _like(first, blank(first)), job.burn_in + job.thin, job.draws
        for _ in range(job.burn_in + job.thin * job.kept):
            if job.interrupt[0]:
                outcome[0] = INTERRUPTED
                return
            new = step(*(given[:place] + (state_class(*state),)[:taken] + given[place:last]))
            state, wait = _like(_as_tuple(new), state), wait - 1
            if not wait:
                _keep(state, job.targets, out, job.draws_apart)
                wait, out = job.thin, at(out, 1)

    return kernel, None


def _blanks(members: list[Any]) -> Any:
    """A function that gives values of these types, with the shapes of some others."""
    if not members:
        return inline(lambda values: ())
    rest, zero = _blanks(members[1:]), np.dtype(str(getattr(members[0], "dtype", members[0]))).type(0)
    if isinstance(members[0], types.Array):
        return inline(lambda values: (np.full(values[0].shape, zero),) + rest(values[1:]))  # noqa: RUF005
    return inline(lambda values: (zero,) + rest(values[1:]))  # noqa: RUF005

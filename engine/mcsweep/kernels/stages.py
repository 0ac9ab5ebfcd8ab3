"""The bridge to users' code: each declared function wrapped as a stage that the driver can call.

A stage's constants are a stream key and then, for each argument, its value or its place in the record.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from mcsweep.columns import FIELDS
from mcsweep.declare.declarations import Method
from mcsweep.declare.source import Digest
from mcsweep.errors import InputError
from mcsweep.kernels.chains import FAILURES, TRACE_SIZE, Layout, set_shape
from mcsweep.kernels.driver import CONSTANTS, REPLICATE, STAGE, Stage, load_stage
from mcsweep.kernels.parallel import STOP
from mcsweep.kernels.recording import check_results, write_results
from mcsweep.native.adoption import adopt
from mcsweep.native.explanations import place_of
from mcsweep.native.intrinsics import FLOATS, I64, WORDS, Floats, Words, at, stack, words, words_at
from mcsweep.native.packing import emit_load, loader, shareable, size_of, storer, tuple_type
from mcsweep.native.routines import Code, compile_once, inline, only_borrows, trying
from mcsweep.random.generator import RNG, as_rng
from mcsweep.random.lanes import BLOCK_SIZE, LANES, spare_stream, start_main_stream
from mcsweep.random.streams import KEY_WORDS, STREAM_WORDS, seed_stream

CONSTANT, RECORD, STREAM, LEVEL = "constant", "record", "stream", "level"
Build = tuple[Callable[..., Any], Any]


class Argument(NamedTuple):
    name: str
    origin: str
    kind: Any

    @property
    def size(self) -> int:
        """How many of the stage's constants it takes."""
        return size_of(self.kind) if self.origin == CONSTANT else int(self.origin == RECORD)


RNG_ARGUMENT, LEVEL_ARGUMENT = Argument("rng", STREAM, RNG), Argument("level", LEVEL, types.float64)


def _compiled(role: str, code: Any, shape: Any, build: Callable[[], Build]) -> Code:
    digest = Digest(*code) if isinstance(code, tuple) else Digest(code)
    return compile_once(repr((role, digest.hex, digest.places, shape)), build)


def _fetcher(arguments: tuple[Argument, ...], borrow: bool = False) -> Any:
    """An intrinsic that gathers a function's arguments into a tuple."""
    gathered = types.Tuple([argument.kind for argument in arguments])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        constants, record, rng, level = args
        values, offset = [], KEY_WORDS
        for argument in arguments:
            pointer = builder.gep(constants, [I64(offset)])
            pointer = builder.gep(record, [builder.load(pointer)]) if argument.origin == RECORD else pointer
            direct = {STREAM: rng, LEVEL: level}.get(argument.origin)
            values.append(direct or emit_load(context, builder, argument.kind, pointer, borrow=borrow))
            offset += argument.size
        return context.make_tuple(builder, gathered, values)

    return intrinsic(lambda _, constants, record, rng, level: (gathered(constants, record, rng, level), emit))


def _over_lanes(one: Callable[..., None]) -> Callable[..., None]:
    """The kernel that calls `one` for each of some replicates, and keeps any exception as that replicate's failure."""
    attempt = trying(inline(one), (STAGE, WORDS, WORDS, FLOATS, FLOATS, types.int64))

    def kernel(stage_words: Words, scratch: Floats, rows: Floats, first: int, last: int, control: Words) -> None:
        stage = load_stage(stage_words)
        for lane in range(first, last):
            if control[STOP]:
                return
            record, own_rows = words(at(scratch, lane * stage.record_size)), at(rows, lane * stage.row_count * FIELDS)
            constants, room = at(words_at(record[CONSTANTS]), stage.constants_at), at(scratch, stage.room_at)
            record[stage.failure_at] = (
                record[stage.needs] or attempt((stage, constants, record, own_rows, room, lane))[0]
            )

    return kernel


def _shareable(function: Any, kind: Any) -> Any:
    try:
        return shareable(kind)
    except TypeError as error:
        raise InputError(
            f"{place_of(function)}: {function.__name__} cannot return this: {error}. "
            "Return numbers, strings, arrays and tuples of them."
        ) from None


def _members(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, types.BaseTuple) else [kind]


def _all_numbers(kinds: Any) -> bool:
    return all(isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds)


def producer(
    function: Any, arguments: tuple[Argument, ...], data: tuple[str, ...] = (), truth: tuple[str, ...] = ()
) -> Code:
    """A model, or without names a reduction to statistics. The facts are the type that it leaves in the record."""

    def build() -> Build:
        compiled, returned = adopt(function, [argument.kind for argument in arguments])
        kind = _shareable(function, returned)
        if data:
            members = _members(kind)
            if len(members) != len(data + truth) or not _all_numbers(members[len(data) :]):
                raise InputError(
                    f"{place_of(function)}: {function.__name__} must end `return {', '.join(data + truth)}`: its data, "
                    f"then one number for each truth. It returns {returned}."
                )
            kind = types.Tuple(members[: len(data)] + [types.float64] * len(truth))
        fetch, store, random = _fetcher(arguments, only_borrows(compiled)), storer(kind), RNG_ARGUMENT in arguments

        def one(stage: Stage, constants: Words, record: Words, rows: Floats, room: Floats, lane: int) -> None:
            stream = words(stack(STREAM_WORDS))
            if random:
                seed_stream(stream, constants, record[REPLICATE])
            store(at(record, stage.result_at), compiled(*fetch(constants, record, as_rng(stream), 0.0)))

        return _over_lanes(one), kind

    return _compiled("producer", function, (arguments, data, truth), build)


def estimator(method: Method, arguments: tuple[Argument, ...]) -> Code:
    """A compiled method. The facts are the type of its result, which it leaves in the record if asked to."""

    def build() -> Build:
        compiled, returned = adopt(method.function, [argument.kind for argument in arguments], estimates=True)
        check_results(method, returned)
        kind = _shareable(method.function, returned)
        fetch, store = _fetcher(arguments, only_borrows(compiled)), storer(kind)
        random, by_level = RNG_ARGUMENT in arguments, LEVEL_ARGUMENT in arguments

        def one(stage: Stage, constants: Words, record: Words, rows: Floats, memos: Floats, lane: int) -> None:
            stream = words(stack(STREAM_WORDS))
            for first in range(stage.level_count if by_level else 1):
                if random:  # every level sees the same random numbers
                    seed_stream(stream, constants, record[REPLICATE])
                results = compiled(*fetch(constants, record, as_rng(stream), stage.levels[first]))
                count = 1 if by_level else stage.level_count
                write_results(results, stage.targets, (rows, memos, stage.levels, first, count))
                if stage.result_at and first == 0:
                    store(at(record, stage.result_at), results)

        return _over_lanes(one), kind

    return _compiled("estimator", method.function, (arguments, len(method.parameters)), build)


def sampler(method: Method, arguments: tuple[Argument, ...]) -> tuple[Code, Code]:
    """A Gibbs step's two routines: one starts a replicate's lane, one sweeps all lanes. The facts are their Layout.

    The arguments are `stats`, `prior` and `spread`.
    """
    sweep = method.sweep
    assert sweep and method.statistics
    reduced, prior = arguments[0].kind, arguments[1].kind
    if not _all_numbers(_members(reduced)):
        raise InputError(f"{place_of(method.statistics)}: a Gibbs step's statistics must be numbers, not {reduced}.")
    state = tuple_type([types.float64] * len(sweep.state), sweep.state)
    stats = tuple_type([types.float64] * len(_members(reduced)), getattr(reduced, "fields", None))
    stats = stats if isinstance(reduced, types.BaseTuple) else types.float64
    load_stats = loader(stats, LANES)

    def giving_state(function: Any, *kinds: Any) -> Any:
        compiled, returned = adopt(function, kinds)
        if len(_members(returned)) != len(state) or not _all_numbers(_members(returned)):
            raise InputError(
                f"{place_of(function)}: {function.__name__} must return a number for each of {sweep.state}."
            )
        return compiled

    def build_start() -> Build:
        start = giving_state(sweep.start, stats, prior, types.float64)
        shapes_of, shapes = adopt(sweep.gammas or _no_shapes, [stats, prior])
        if not _all_numbers(_members(shapes)):
            raise InputError(f"{place_of(sweep.gammas)}: gammas must return a shape or a tuple of them, not {shapes}.")
        gammas = len(_members(shapes))
        layout = Layout.of(len(state), size_of(stats), sweep.normals, sweep.uniforms, gammas)
        fetch, store_stats, store_state = _fetcher(arguments), storer(stats, LANES), storer(state, TRACE_SIZE)
        store_shapes = storer(tuple_type([types.float64] * gammas))
        stats_at, trace_at, room_for_shapes = layout.stats_at, layout.trace_at, gammas + 1

        def one(stage: Stage, constants: Words, record: Words, rows: Floats, room: Floats, lane: int) -> None:
            stream = spare_stream(words(room), lane)
            seed_stream(stream, constants, record[REPLICATE])
            start_main_stream(words(room), lane)
            reduced, prior, spread = fetch(constants, record, as_rng(stream), 0.0)
            store_stats(at(room, stats_at + lane), reduced)
            stats, shapes = load_stats(at(room, stats_at + lane)), stack(room_for_shapes)
            store_state(at(room, trace_at + lane), start(stats, prior, spread))
            store_shapes(shapes, shapes_of(stats, prior))
            for gamma in range(gammas):
                set_shape(room, gamma, lane, shapes[gamma])

        return _over_lanes(one), layout

    def build_sweep() -> Build:
        layout = starter.facts
        counts = layout.normals, layout.uniforms, layout.gammas
        noise = tuple_type([tuple_type([types.float64] * count) for count in counts], ("normal", "uniform", "gamma"))
        step = trying(giving_state(method.function, state, stats, prior, noise), (state, stats, prior, noise))
        load_state, store_state = loader(state, TRACE_SIZE), storer(state, TRACE_SIZE)
        load_noise, load_prior = loader(noise, BLOCK_SIZE), loader(prior)
        stats_at, noise_at, trace_at = layout.stats_at, layout.noise_at, layout.trace_at

        def kernel(room: Floats, prior_words: Words) -> None:
            prior = load_prior(prior_words)
            for row in range(0, BLOCK_SIZE, LANES):
                for lane in range(LANES):
                    trace, stats = at(room, trace_at + row + lane), load_stats(at(room, stats_at + lane))
                    failure, state = step(
                        (load_state(trace), stats, prior, load_noise(at(room, noise_at + row + lane)))
                    )
                    store_state(at(trace, LANES), state)
                    if failure and not words(room)[FAILURES + lane]:
                        words(room)[FAILURES + lane] = failure

        return kernel, layout

    starter = _compiled("start", (method.function, sweep), arguments, build_start)
    return starter, _compiled("sweep", (method.function, sweep), arguments, build_sweep)


def _no_shapes(stats: Any, prior: Any) -> tuple[()]:
    return ()

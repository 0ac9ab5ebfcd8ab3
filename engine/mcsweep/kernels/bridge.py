"""The bridge to users' code: each declared function wrapped as a kernel that the driver can call.

A stage's constants are a stream key and then, for each argument, its value or its offset in the record.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from mcsweep.columns import FIELDS
from mcsweep.declare.declarations import Function, Method, Model
from mcsweep.declare.source import Digest
from mcsweep.errors import InputError
from mcsweep.kernels.chains import LANE_ERRORS, TRACE_SIZE, ChainBuffer, set_shape
from mcsweep.kernels.driver import CALL, CONSTANTS, REPLICATE, Call, load_call
from mcsweep.kernels.outputs import output_writer
from mcsweep.kernels.parallel import STOP
from mcsweep.native import cache
from mcsweep.native.arguments import LEVEL, STREAM, Argument, fetcher
from mcsweep.native.explanations import place_of
from mcsweep.native.functions import compile_function
from mcsweep.native.intrinsics import FLOATS, WORDS, Floats, Words, at, keep_alive, stack, words, words_at
from mcsweep.native.packing import loader, shareable, size_of, storer, tuple_type
from mcsweep.native.returns import NUMBERS, Piece, gatherer, members_of, real_type, results_in
from mcsweep.native.routines import Code, compile_once, inline, only_borrows, trying
from mcsweep.random.generator import RNG, as_rng
from mcsweep.random.lanes import BLOCK_SIZE, LANES, spare_stream, start_main_stream
from mcsweep.random.streams import KEY_WORDS, STREAM_WORDS, seed_stream

RNG_ARGUMENT, LEVEL_ARGUMENT = Argument(STREAM, RNG), Argument(LEVEL, types.float64)
Build = tuple[Callable[..., Any], Any]


def _key(role: str, code: tuple[Any, ...], shape: Any) -> str:
    digest = Digest(*code, libraries=True)
    lines = [(function.__code__.co_filename, list(function.__code__.co_lines())) for function in digest.functions]
    return repr((role, digest.hex, lines, shape))  # error messages hold line numbers


def _over_lanes(one: Callable[..., int]) -> Callable[..., None]:
    """The kernel that calls `one` for each of some replicates, and keeps what it returns or raises as an error code."""
    attempt = trying(inline(one), (CALL, WORDS, WORDS, FLOATS, FLOATS, types.int64))

    def kernel(call_words: Words, scratch: Floats, rows: Floats, first: int, last: int, control: Words) -> None:
        call = load_call(call_words)
        for lane in range(first, last):
            if control[STOP]:
                return
            record, own_rows = words(at(scratch, lane * call.record_size)), at(rows, lane * call.row_count * FIELDS)
            record[call.error_at] = record[call.needs_at]
            if not record[call.error_at]:
                constants = at(words_at(record[CONSTANTS]), call.constants_at)
                raised, returned = attempt((call, constants, record, own_rows, at(scratch, call.buffer_at), lane))
                record[call.error_at] = raised or returned

    return kernel


def _calling(
    function: Function,
    arguments: tuple[Argument, ...],
    pieces_of: Callable[[Any], list[Piece]],
    outputs: int = 0,
    variants: tuple[str, ...] | None = None,
) -> Build:
    """A kernel that calls a function, and the flat tuple type of its values, of which the last are `outputs`."""
    compiled, returned = compile_function(function, [argument.kind for argument in arguments], variants)
    pieces = pieces_of(returned)
    kind = types.Tuple([piece.kind for piece in pieces])
    fetch, gather = fetcher(arguments, only_borrows(compiled)), gatherer(returned, pieces)
    lend, store, size = storer(kind, borrow=True), storer(kind), size_of(kind)
    write = output_writer(list(kind), outputs)
    random, by_level = RNG_ARGUMENT in arguments, LEVEL_ARGUMENT in arguments

    def one(call: Call, constants: Words, record: Words, rows: Floats, memos: Floats, lane: int) -> int:
        stream, buffer = words(stack(STREAM_WORDS)), words(stack(size))
        for level in range(call.level_count if by_level else 1):
            if random:  # every level sees the same random numbers
                seed_stream(stream, constants, record[REPLICATE])
            values = gather(compiled(*fetch(at(constants, KEY_WORDS), record, as_rng(stream), call.levels[level])))
            if call.value_at and level == 0:
                store(at(record, call.value_at), values)
            lend(buffer, values)
            error = write(call, buffer, rows, memos, level, 1 if by_level else call.level_count)
            keep_alive(values)
            if error:
                return error
        return 0

    return _over_lanes(one), kind


def _shareable(function: Any, kind: Any) -> Any:
    try:
        return shareable(kind)
    except TypeError as error:
        raise InputError(
            f"{place_of(function)}: {function.__name__} cannot return this: {error}. "
            "Return numbers, strings, arrays and tuples of them."
        ) from None


def _all_numbers(kinds: Any) -> bool:
    return all(isinstance(kind, NUMBERS) for kind in kinds)


def model(declared: Model, arguments: tuple[Argument, ...]) -> Code:
    """Its values are the data and then the truths."""
    function, count = declared.function, len(declared.data + declared.truth)

    def pieces_of(returned: Any) -> list[Piece]:
        whole = count == 1 and not (isinstance(returned, types.BaseTuple) and len(returned) == 1)
        members = [returned] if whole else members_of(returned)
        truths = [real_type(member) for member in members[len(declared.data) :]]
        if len(members) != count or not all(truth and getattr(truth, "ndim", 1) == 1 for truth in truths):
            raise InputError(f"{place_of(function)}: {declared.results_rule}. It returns {returned}.")
        kinds = [_shareable(function, kind) for kind in members[: len(declared.data)] + truths]
        return [Piece(() if whole else (index,), kind) for index, kind in enumerate(kinds)]

    key = _key("model", (function,), (arguments, len(declared.data), count))
    return compile_once(key, lambda: _calling(function, arguments, pieces_of, len(declared.truth)))


def statistics(function: Function, arguments: tuple[Argument, ...]) -> Code:
    """It has one value. If it cannot be compiled it runs as plain Python, so the refusal is cached too."""
    key = _key("statistics", (function,), arguments)
    if refusal := cache.fetch(f"refused {key}"):
        raise InputError(refusal)
    try:
        return compile_once(
            key, lambda: _calling(function, arguments, lambda returned: [Piece((), _shareable(function, returned))])
        )
    except InputError as error:
        cache.store(f"refused {key}", str(error))
        raise


def estimator(method: Method, arguments: tuple[Argument, ...]) -> Code:
    """Its values are the results of each variant in turn."""

    def pieces_of(returned: Any) -> list[Piece]:
        try:
            found = [list(results_in(returned, method.variants, variant)) for variant in method.variants or [""]]
        except TypeError:
            found = [[]]
        counted = all(len(pieces) == len(method.results) for pieces in found)
        if not counted or returned == types.none or (len(found) > 1 and found[0] == found[1]):
            raise InputError(f"{place_of(method.function)}: {method.results_rule}. It returns {returned!s:.200}.")
        return [piece for pieces in found for piece in pieces]

    outputs = len(method.results) * (len(method.variants) or 1)
    key = _key("estimator", (method.function,), (arguments, len(method.results), method.variants))
    return compile_once(key, lambda: _calling(method.function, arguments, pieces_of, outputs, method.variants))


def sampler(method: Method, arguments: tuple[Argument, ...]) -> tuple[Code, Code]:
    """A Gibbs step's two routines: one starts a replicate's lane, one sweeps all lanes. Each has a ChainBuffer.

    The arguments are `stats`, `prior` and `spread`.
    """
    sweep = method.sweep
    assert sweep and method.statistics
    reduced, prior = arguments[0].kind, arguments[1].kind
    if not _all_numbers(members_of(reduced)):
        raise InputError(f"{place_of(method.statistics)}: a Gibbs step's statistics must be numbers, not {reduced}.")
    state = tuple_type([types.float64] * len(sweep.state), sweep.state)
    stats = tuple_type([types.float64] * len(members_of(reduced)), getattr(reduced, "fields", None))
    stats = stats if isinstance(reduced, types.BaseTuple) else types.float64
    load_stats = loader(stats, LANES)

    def giving_state(function: Any, *kinds: Any) -> Any:
        compiled, returned = compile_function(function, kinds)
        if len(members_of(returned)) != len(state) or not _all_numbers(members_of(returned)):
            raise InputError(
                f"{place_of(function)}: {function.__name__} must return a number for each of {sweep.state}."
            )
        return compiled

    def build_start() -> Build:
        start = giving_state(sweep.start, stats, prior, types.float64)
        shapes_of, shapes = compile_function(sweep.gammas or _no_shapes, [stats, prior])
        if not _all_numbers(members_of(shapes)):
            raise InputError(f"{place_of(sweep.gammas)}: gammas must return a shape or a tuple of them, not {shapes}.")
        gammas = len(members_of(shapes))
        offsets = ChainBuffer.of(len(state), size_of(stats), sweep.normals, sweep.uniforms, gammas)
        fetch, store_stats, store_state = fetcher(arguments), storer(stats, LANES), storer(state, TRACE_SIZE)
        store_shapes = storer(tuple_type([types.float64] * gammas))
        stats_at, trace_at, shapes_size = offsets.stats_at, offsets.trace_at, gammas + 1

        def one(call: Call, constants: Words, record: Words, rows: Floats, buffer: Floats, lane: int) -> int:
            stream = spare_stream(words(buffer), lane)
            seed_stream(stream, constants, record[REPLICATE])
            start_main_stream(words(buffer), lane)
            reduced, prior, spread = fetch(at(constants, KEY_WORDS), record, as_rng(stream), 0.0)
            store_stats(at(buffer, stats_at + lane), reduced)
            stats, shapes = load_stats(at(buffer, stats_at + lane)), stack(shapes_size)
            store_state(at(buffer, trace_at + lane), start(stats, prior, spread))
            store_shapes(shapes, shapes_of(stats, prior))
            for gamma in range(gammas):
                set_shape(buffer, gamma, lane, shapes[gamma])
            return 0

        return _over_lanes(one), offsets

    def build_sweep() -> Build:
        offsets = starter.metadata
        counts = offsets.normals, offsets.uniforms, offsets.gammas
        noise = tuple_type([tuple_type([types.float64] * count) for count in counts], ("normal", "uniform", "gamma"))
        step = trying(giving_state(method.function, state, stats, prior, noise), (state, stats, prior, noise))
        load_state, store_state = loader(state, TRACE_SIZE), storer(state, TRACE_SIZE)
        load_noise, load_prior = loader(noise, BLOCK_SIZE), loader(prior)
        stats_at, noise_at, trace_at = offsets.stats_at, offsets.noise_at, offsets.trace_at

        def kernel(buffer: Floats, prior_words: Words) -> None:
            prior = load_prior(prior_words)
            for row in range(0, BLOCK_SIZE, LANES):
                for lane in range(LANES):
                    trace, stats = at(buffer, trace_at + row + lane), load_stats(at(buffer, stats_at + lane))
                    error, state = step(
                        (load_state(trace), stats, prior, load_noise(at(buffer, noise_at + row + lane)))
                    )
                    store_state(at(trace, LANES), state)
                    if error and not words(buffer)[LANE_ERRORS + lane]:
                        words(buffer)[LANE_ERRORS + lane] = error

        return kernel, offsets

    key = _key("sampler", (method.function, sweep), arguments)
    starter = compile_once(f"start {key}", build_start)
    return starter, compile_once(f"sweep {key}", build_sweep)


def _no_shapes(stats: Any, prior: Any) -> tuple[()]:
    return ()

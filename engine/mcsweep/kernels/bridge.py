"""The bridge to users' code: each declared function wrapped as a kernel that the driver can call.

A stage's constants are a stream key and then, for each argument, its value or its offset in the record.
"""

from collections.abc import Callable
from typing import Any

from numba import types

import mcsweep.everyday  # noqa: F401
from mcsweep.columns import FIELDS
from mcsweep.declare.declarations import Function, Method, Model
from mcsweep.declare.source import Digest
from mcsweep.errors import InputError, WrongResult
from mcsweep.kernels.driver import CALL, CONSTANTS, REPLICATE, Call, load_call
from mcsweep.kernels.intervals import JITTER
from mcsweep.kernels.outputs import output_writer
from mcsweep.kernels.parallel import STOP
from mcsweep.native import cache
from mcsweep.native.arguments import LEVEL, STREAM, Argument, fetcher
from mcsweep.native.explanations import place_of
from mcsweep.native.functions import compile_function
from mcsweep.native.intrinsics import FLOATS, WORDS, Floats, Words, at, keep_alive, stack, words, words_at
from mcsweep.native.packing import owner_offsets, shareable, size_of, storer
from mcsweep.native.returns import Piece, gatherer, members_of, real_type, results_in
from mcsweep.native.routines import Code, compile_once, inline, only_borrows, trying
from mcsweep.random.generator import RNG, as_rng
from mcsweep.random.streams import KEY_WORDS, STREAM_WORDS, seed_stream

RNG_ARGUMENT, LEVEL_ARGUMENT = Argument(STREAM, RNG), Argument(LEVEL, types.float64)
Build = tuple[Callable[..., Any], Any]


def key_of(role: str, code: tuple[Any, ...], shape: Any) -> str:
    digest = Digest(*code, libraries=True)
    lines = [(function.__code__.co_filename, list(function.__code__.co_lines())) for function in digest.functions]
    return repr((role, digest.hex, lines, shape))  # error messages hold line numbers


def _compiled(key: str, build: Callable[[], Build]) -> Code:
    """What cannot be compiled may run as plain Python, so a refusal is cached too."""
    if refusal := cache.fetch(f"refused {key}"):
        raise refusal
    try:
        return compile_once(key, build)
    except InputError as error:
        cache.store(f"refused {key}", type(error)(*error.args))
        raise


def _over_lanes(one: Callable[..., int]) -> Callable[..., None]:
    """The kernel that calls `one` for each of some replicates, and keeps what it returns or raises as an error code."""
    attempt = trying(inline(one), (CALL, WORDS, WORDS, FLOATS, FLOATS))

    def kernel(call_words: Words, scratch: Floats, rows: Floats, first: int, last: int, control: Words) -> None:
        call = load_call(call_words)
        for lane in range(first, last):
            if control[STOP]:
                return
            record, own_rows = words(at(scratch, lane * call.record_size)), at(rows, lane * call.row_count * FIELDS)
            record[call.error_at] = record[call.needs_at]
            if not record[call.error_at]:
                constants = at(words_at(record[CONSTANTS]), call.constants_at)
                raised, returned = attempt((call, constants, record, own_rows, at(scratch, call.memos_at)))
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
    may_outlive = not outputs and any(True for _ in owner_offsets(kind))  # a sampler's view of the data does
    fetch, gather = fetcher(arguments, only_borrows(compiled) and not may_outlive), gatherer(returned, pieces)
    lend, store, size = storer(kind, borrow=True), storer(kind), size_of(kind)
    write = output_writer(list(kind), outputs)
    random, by_level = RNG_ARGUMENT in arguments, LEVEL_ARGUMENT in arguments

    def one(call: Call, constants: Words, record: Words, rows: Floats, memos: Floats) -> int:
        stream, buffer = words(stack(STREAM_WORDS)), words(stack(size))
        words(memos)[JITTER] = call.salt + constants[0] + record[REPLICATE]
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


def model(declared: Model, arguments: tuple[Argument, ...]) -> Code:
    """Its values are the data and then the truths."""
    function, count = declared.function, len(declared.data + declared.truth)

    def pieces_of(returned: Any) -> list[Piece]:
        whole = count == 1 and not (isinstance(returned, types.BaseTuple) and len(returned) == 1)
        members = [returned] if whole else members_of(returned)
        truths = [real_type(member) for member in members[len(declared.data) :]]
        if len(members) != count or not all(truth and getattr(truth, "ndim", 1) == 1 for truth in truths):
            raise WrongResult(f"{place_of(function)}: {declared.results_rule}. It returns {returned}.")
        kinds = [_shareable(function, kind) for kind in members[: len(declared.data)] + truths]
        return [Piece(() if whole else (index,), kind) for index, kind in enumerate(kinds)]

    key = key_of("model", (function,), (arguments, len(declared.data), count))
    return _compiled(key, lambda: _calling(function, arguments, pieces_of, len(declared.truth)))


def statistics(function: Function, arguments: tuple[Argument, ...]) -> Code:
    """It has one value."""
    key = key_of("statistics", (function,), arguments)
    return _compiled(
        key, lambda: _calling(function, arguments, lambda returned: [Piece((), _shareable(function, returned))])
    )


def estimator(method: Method, arguments: tuple[Argument, ...]) -> Code:
    """Its values are the results of each variant in turn."""

    def pieces_of(returned: Any) -> list[Piece]:
        try:
            found = [list(results_in(returned, method.variants, variant)) for variant in method.variants or [""]]
        except TypeError:
            found = [[]]
        counted = all(len(pieces) == len(method.results) for pieces in found)
        if not counted or returned == types.none or (len(found) > 1 and found[0] == found[1]):
            raise WrongResult(f"{place_of(method.function)}: {method.results_rule}. It returns {returned!s:.200}.")
        return [piece for pieces in found for piece in pieces]

    outputs = len(method.results) * (len(method.variants) or 1)
    key = key_of("estimator", (method.function,), (arguments, len(method.results), method.variants))
    return _compiled(key, lambda: _calling(method.function, arguments, pieces_of, outputs, method.variants))

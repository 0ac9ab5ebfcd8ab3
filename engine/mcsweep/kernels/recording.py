"""Whatever a compiled method returns, into its rows. The choice among kinds of result is made while compiling."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from mcsweep.columns import FIELDS
from mcsweep.declare.declarations import Method
from mcsweep.declare.results import ABSENT, STUDENT_T, Estimate, limit
from mcsweep.errors import InputError
from mcsweep.kernels.draws import write_draws
from mcsweep.kernels.intervals import MEMO_SIZE, write_estimate_inline
from mcsweep.native.compiler import INLINE_OPTIONS
from mcsweep.native.explanations import place_of
from mcsweep.native.intrinsics import at, floats, keep_alive
from mcsweep.native.routines import by_type

LIMITS_RULE = "lower and upper must both be numbers, or both have one value for each of `levels`"


def results_rule(method: Method) -> str:
    what = "a number, mcsweep.estimate(...), a one-dimensional array of draws, or mcsweep.undefined"
    form = " a tuple that has" * (len(method.parameters) > 1)
    rule = f"{method.name} must return{form}, for {' and then '.join(method.parameters)}, {what}"
    return f"{rule}. A value with its standard error is mcsweep.estimate(value, se=...)"


@overload(limit, strict=False, jit_options=INLINE_OPTIONS)
def _limit(value: Any) -> Any:
    if isinstance(value, types.List | types.BaseTuple):
        return lambda value: np.array(value) * 1.0
    return lambda value: value * 1.0


def _is_estimate(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Estimate


def _is_several(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple) and not _is_estimate(kind)


def _present(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


def check_results(method: Method, returned: Any) -> None:
    results = [_present(kind) for kind in (_present(returned) if _is_several(_present(returned)) else [returned])]
    known = types.Integer | types.Float | types.Boolean | types.NoneType
    fit = all(_is_estimate(kind) or isinstance(kind, known) or getattr(kind, "ndim", 0) == 1 for kind in results)
    if not fit or len(results) != len(method.parameters) or returned == types.none:
        raise InputError(f"{place_of(method.function)}: {results_rule(method)}. It returns {returned}.")
    for *_, lower, upper in filter(_is_estimate, results):
        if {getattr(lower, "ndim", None), getattr(upper, "ndim", None)} not in ({None}, {1}):
            raise InputError(f"{place_of(method.function)}: in {method.name}, {LIMITS_RULE}.")


@intrinsic
def _value_of(_: Any, optional: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = context.make_helper(builder, optional, value=args[0]).data
        context.nrt.incref(builder, optional.type, value)
        return value

    return optional.type(optional), emit


@by_type
def write_results(results: Any, targets: Any, sink: Any) -> Any:
    """`sink` is (rows, memos, levels, the first level that the results are for, how many levels they are for)."""

    def if_defined(results: Any, targets: Any, sink: Any) -> None:
        if results is not None:
            write_results(_value_of(results), targets, sink)

    def each(results: Any, targets: Any, sink: Any) -> None:
        write_results(results[0], targets, sink)
        write_results(results[1:], at(targets, 1), sink)

    def one(results: Any, targets: Any, sink: Any) -> None:
        rows, memos, levels, first, count = sink
        if targets[0] >= 0:
            row = targets[0] + first
            _write(results, at(rows, row * FIELDS), at(memos, row * MEMO_SIZE), at(levels, first), count)

    if isinstance(results, types.Optional):
        return if_defined
    if results == types.none or (_is_several(results) and not len(results)):
        return lambda results, targets, sink: None
    return each if _is_several(results) else one


@by_type
def _write(result: Any, rows: Any, memos: Any, levels: Any, count: Any) -> Any:
    def number(result: Any, rows: Any, memos: Any, levels: Any, count: int) -> None:
        write_estimate_inline(
            rows, memos, levels, count, 1.0 * result, ABSENT, STUDENT_T, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT
        )

    def estimate(result: Any, rows: Any, memos: Any, levels: Any, count: int) -> None:
        value, se, law, scale, df, p_value, lower, upper = result
        write_estimate_inline(rows, memos, levels, count, value, se, law, scale, df, p_value, lower, upper)

    def estimate_by_level(result: Any, rows: Any, memos: Any, levels: Any, count: int) -> None:
        value, se, law, scale, df, p_value, lower, upper = result
        if len(lower) != count or len(upper) != count:
            raise ValueError(LIMITS_RULE)
        for i in range(count):
            write_estimate_inline(
                at(rows, i * FIELDS), memos, levels, 1, value, se, law, scale, df, p_value, lower[i], upper[i]
            )

    def draws(result: Any, rows: Any, memos: Any, levels: Any, count: int) -> None:
        values = np.empty(len(result))
        for i in range(len(result)):
            values[i] = result[i]
        write_draws(floats(values), len(values), 1, levels, count, rows, 0)
        keep_alive(values)

    if _is_estimate(result):
        return estimate_by_level if isinstance(result[-1], types.Array) else estimate
    return draws if isinstance(result, types.Array) else number

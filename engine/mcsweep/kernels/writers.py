"""Results and truths into rows. Compiled code and plain Python both pack a value into words and call these.

A value's type decides its writer and its form, which gives the offset and the number of dimensions of each field. A
target, which mcsweep.columns lays out, says where it goes: an element's first row is -1 if it is not wanted. For a
truth, the list of rows is a count and so many pairs (row, element).
"""

import math
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numba import types

from mcsweep.columns import FIELDS, LENGTH, NUMBER, POSTERIOR, ROWS, TRUTH
from mcsweep.declare.answers import ABSENT, STUDENT_T, Draws, Estimate
from mcsweep.errors import WrongShape
from mcsweep.kernels.intervals import JITTER, MEMO_SIZE, write_estimate, write_estimate_inline
from mcsweep.kernels.samples import write_sample
from mcsweep.native.intrinsics import Floats, Words, address_of, at, floats, floats_at, keep_alive, stack, words
from mcsweep.native.packing import ARRAY_DATA, ARRAY_SHAPE, size_of
from mcsweep.native.routines import inline, routine

VALUE, SE, LAW, SCALE, DF, P_VALUE, LOWER, UPPER = range(ESTIMATE_SIZE := len(Estimate._fields))
VALUES, CENTRE, BY_MEDIAN, SHORTEST, CHAINS, ACCELERATION = range(len(Draws._fields))
AS_ESTIMATE, AS_DRAWS, AS_TRUTH, AS_STATE = range(ESTIMATE_SIZE, ESTIMATE_SIZE + 4)
FIELD_NAMES = ("an estimate", "an se", "", "a scale", "a df", "a p_value", "a lower limit", "an upper limit")
FIELD_NAMES += ("an array", "draws", "a truth", "a start")  # type: ignore[assignment]


@cache
def writer_for(kind: Any) -> tuple[Any, np.ndarray]:
    """The writer of a result of this type, and its form."""
    fields = getattr(kind, "fields", None)
    writer = {Estimate._fields: _write_estimates, Draws._fields: _write_draws}.get(fields, _write_bare)  # type: ignore[arg-type]
    if fields == Estimate._fields and not any(isinstance(member, types.Array) for member in kind):
        writer = write_numbers
    return writer, form_of(kind)


@cache
def form_of(kind: Any) -> np.ndarray:
    members = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
    offsets = accumulate(map(size_of, members), initial=0)
    return np.array([(offset, getattr(member, "ndim", 0)) for member, offset in zip(members, offsets, strict=False)])


@inline
def _ndim(form: Words, field: int) -> int:
    return form[2 * field + 1]


@inline
def _extent(value: Words, form: Words, field: int, axis: int) -> int:
    return value[form[2 * field] + ARRAY_SHAPE + axis] if 0 <= axis < _ndim(form, field) else 0


@inline
def _run(value: Words, form: Words, field: int, level: int = 0, is_vector: bool = True) -> tuple[int, int]:
    """The address of a field's first element, and the step to the next. A number is repeated, and an axis that the
    truth lacks is the levels'.
    """
    own, ndim = at(value, form[2 * field]), _ndim(form, field)
    if ndim == 0:
        return address_of(own), 0
    strides = at(own, ARRAY_SHAPE + ndim)
    return own[ARRAY_DATA] + (level * strides[0] if ndim > is_vector else 0), strides[ndim - 1]


@inline
def _nth(run: tuple[int, int], j: int) -> float:
    return floats_at(run[0] + j * run[1])[0]


@inline
def _item(value: Words, form: Words, field: int, j: int) -> float:
    return _nth(_run(value, form, field), j)


@routine
def _require(value: Words, form: Words, target: Words, field: int, name: int, front: int) -> None:
    """That a field has the truth's shape, behind an axis of length `front` unless that is -1."""
    ndim, length = _ndim(form, field), target[LENGTH]
    first, last = _extent(value, form, field, 0), _extent(value, form, field, ndim - 1)
    if ndim != (front >= 0) + (length >= 0) or (front >= 0 and first != front) or (length >= 0 and last != length):
        raise WrongShape(target[NUMBER], name, ndim, first, last, front, length)


@routine
def write_truth(
    value: Words, form: Words, target: Words, rows: Floats, memos: Floats, levels: Floats, first: int, count: int
) -> None:
    _require(value, form, target, 0, AS_TRUTH, -1)
    for i in range(target[ROWS]):
        rows[target[ROWS + 1 + 2 * i] * FIELDS + TRUTH] = _item(value, form, 0, target[ROWS + 2 + 2 * i])


@routine
def require_state(value: Words, form: Words, target: Words) -> None:
    """That a variable of a Gibbs step's first state has the shape of its truth."""
    _require(value, form, target, 0, AS_STATE, -1)


@inline
def write_true_number(
    value: Words, form: Words, target: Words, rows: Floats, memos: Floats, levels: Floats, first: int, count: int
) -> None:
    """A truth that compiled code has typed as a number, so that its shape needs no check."""
    for i in range(target[ROWS]):
        rows[target[ROWS + 1 + 2 * i] * FIELDS + TRUTH] = floats(value)[0]


@routine
def _write_estimates(
    value: Words, form: Words, target: Words, rows: Floats, memos: Floats, levels: Floats, first: int, count: int
) -> None:
    """A vector's se, scale and df may be numbers. So may anything that is absent or NaN, and an infinite limit."""
    vector = target[LENGTH] >= 0
    by_level = max(_ndim(form, LOWER), _ndim(form, UPPER)) > vector
    for field in range(ESTIMATE_SIZE):
        if _ndim(form, field) == 0:
            number = _item(value, form, field, 0)
            if SE <= field <= DF or number == ABSENT or number != number or (field >= LOWER and math.isinf(number)):
                continue
        _require(value, form, target, field, field, count if by_level and field >= LOWER else -1)
    for i in range(count if by_level else 1):
        values, se, law, scale = (
            _run(value, form, VALUE),
            _run(value, form, SE),
            _run(value, form, LAW),
            _run(value, form, SCALE),
        )
        df, p_value = _run(value, form, DF), _run(value, form, P_VALUE)
        lower, upper = _run(value, form, LOWER, i, vector), _run(value, form, UPPER, i, vector)
        for j in range(abs(target[LENGTH])):
            row = target[ROWS + j] + first + i
            if target[ROWS + j] >= 0:
                write_estimate_inline(
                    at(rows, row * FIELDS),
                    at(memos, row * MEMO_SIZE),
                    at(levels, first + i),
                    1 if by_level else count,
                    target[POSTERIOR],
                    _nth(values, j),
                    _nth(se, j),
                    _nth(law, j),
                    _nth(scale, j),
                    _nth(df, j),
                    _nth(p_value, j),
                    _nth(lower, j),
                    _nth(upper, j),
                )


@routine
def write_numbers(
    value: Words, form: Words, target: Words, rows: Floats, memos: Floats, levels: Floats, first: int, count: int
) -> None:
    """An Estimate with no arrays in it."""
    own, row = floats(value), target[ROWS] + first
    if target[LENGTH] >= 0:
        spilt = stack(ESTIMATE_SIZE)  # so that, once this is inlined, `value` can stay in registers
        for field in range(ESTIMATE_SIZE):
            spilt[field] = own[field]
        _write_estimates(words(spilt), form, target, rows, memos, levels, first, count)
    else:
        fields = own[VALUE], own[SE], own[LAW], own[SCALE], own[DF], own[P_VALUE], own[LOWER], own[UPPER]
        place = at(rows, row * FIELDS), at(memos, row * MEMO_SIZE), at(levels, first), count
        write_estimate_inline(*(*place, target[POSTERIOR], *fields))


@routine
def _write_columns(
    value: Words,
    form: Words,
    target: Words,
    rows: Floats,
    jitter: int,
    levels: Floats,
    first: int,
    count: int,
    declared: int,
) -> None:
    """Each element's draws, from a bare array or, if `declared`, from Draws."""
    size, vector = _extent(value, form, VALUES, 0), target[LENGTH] >= 0
    _require(value, form, target, VALUES, AS_DRAWS, size)
    if declared and (_ndim(form, CENTRE) or _item(value, form, CENTRE, 0) != ABSENT):
        _require(value, form, target, CENTRE, VALUE, -1)
    by_median, shortest = (value[form[2 * BY_MEDIAN]], value[form[2 * SHORTEST]]) if declared else (0, 0)
    buffer, chains = np.empty(size), value[form[2 * CHAINS]] if declared else 1
    for j in range(abs(target[LENGTH])):
        if target[ROWS + j] >= 0:
            first_draw = value[ARRAY_DATA] + (j * value[ARRAY_SHAPE + 3] if vector else 0)
            stride = value[ARRAY_SHAPE + _ndim(form, VALUES)]
            for i in range(size):
                buffer[i] = floats_at(first_draw + i * stride)[0]
            centre = _item(value, form, CENTRE, j) if declared else ABSENT
            own = at(rows, (target[ROWS + j] + first) * FIELDS)
            acceleration = _item(value, form, ACCELERATION, j) if declared else ABSENT
            write_sample(
                floats(buffer),
                size,
                centre,
                acceleration,
                by_median,
                shortest,
                chains,
                jitter,
                at(levels, first),
                count,
                own,
            )
    keep_alive(buffer)


@routine
def _write_draws(
    value: Words, form: Words, target: Words, rows: Floats, memos: Floats, levels: Floats, first: int, count: int
) -> None:
    _write_columns(value, form, target, rows, words(memos)[JITTER], levels, first, count, 1)


@routine
def _write_bare(
    value: Words, form: Words, target: Words, rows: Floats, memos: Floats, levels: Floats, first: int, count: int
) -> None:
    """A number or an array with the truth's shape is an estimate. With one more axis, in front, it is draws."""
    if _ndim(form, 0) > (target[LENGTH] >= 0):
        _write_columns(value, form, target, rows, words(memos)[JITTER], levels, first, count, 0)
        return
    if _ndim(form, 0) or (target[LENGTH] >= 0 and not math.isnan(floats(value)[0])):
        _require(value, form, target, 0, AS_ESTIMATE if _ndim(form, 0) else VALUE, -1)
    for j in range(abs(target[LENGTH])):
        if target[ROWS + j] >= 0:
            own, number = at(rows, (target[ROWS + j] + first) * FIELDS), _item(value, form, 0, j)
            write_estimate(
                own, memos, levels, count, 0, number, ABSENT, STUDENT_T, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT
            )


def explained(wrong: WrongShape, function: str, names: tuple[str, ...]) -> WrongShape:
    """The same error in words, given whose outputs these are."""
    number, field, ndim, first, last, front, length = wrong.args
    given = ("()", f"({first},)", f"({first}, {last})", f"({first}, ..., {last})")[min(ndim, 3)]
    axes = ["draws" if field == AS_DRAWS else str(front)] * (front >= 0) + [str(length)] * (length >= 0)
    wanted = f"shape ({', '.join(axes)}{',' * (len(axes) == 1)})" if axes else "a number"
    if field == AS_TRUTH:
        rule = "A truth keeps its shape throughout a cell, and is a vector in every cell or in none."
    elif field == AS_STATE:
        rule = "Start each variable with the shape of its truth, or list it under latent=."
    else:
        truth = f"The truth is a vector of length {length}" if length >= 0 else "The truth is a number"
        limits = "lower and upper must both have its shape, or both have an axis in front for `levels`"
        rule = f"{truth}, and {limits if field in (LOWER, UPPER) else 'draws have one more axis in front'}."
    name = names[number % len(names)]
    return WrongShape(f"{function} gave {name} {FIELD_NAMES[field]} of shape {given}, where {wanted} is wanted. {rule}")

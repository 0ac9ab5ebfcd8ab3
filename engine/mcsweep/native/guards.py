"""What users' code is tested for, where Python or NumPy raises and Numba would go on with a wrong value."""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from mcsweep.native.intrinsics import instruction
from mcsweep.native.operations import Rules, element, is_array, is_mask, plain
from mcsweep.native.routines import by_type

GUARDS = Rules()  # each gives a list of guards
INTEGERS = [np.dtype(code).type for code in "bhilqBHILQ"]
SMALLEST = -(2**63)


class Guard(NamedTuple):
    fails: Callable[..., Any]  # of the operands
    error: type[Exception]
    message: str
    after: bool = False  # whether `fails` takes the result too, first
    python_only: bool = False  # whether it is for operands that are Python's numbers, and not NumPy's


def _whole(*kinds: Any) -> bool:
    """Whether arithmetic on these is Python's on integers. NumPy's other integer types wrap, as they do in NumPy."""
    return all(plain(kind) in (types.int64, types.boolean) for kind in kinds)


# Integers


def _overflowing(name: str) -> Callable[[int, int], bool]:
    @instruction(types.boolean(types.int64, types.int64))
    def overflows(builder: Any, a: Any, b: Any) -> Any:
        return builder.extract_value(getattr(builder, f"s{name}_with_overflow")(a, b), 1)

    return lambda a, b: overflows(a, b)


def too_big(fails: Callable[..., Any]) -> Guard:
    return Guard(fails, OverflowError, "an integer does not fit in 64 bits: work in floats")


def _negative_second(a: int, b: int) -> bool:
    return b < 0


_BY_ZERO = Guard(lambda a, b: b == 0, ZeroDivisionError, "integer division or modulo by zero")
_DIVISION = [_BY_ZERO, too_big(lambda a, b: a == SMALLEST and b == -1)]
_NEGATION = [too_big(lambda a: a == SMALLEST)]
_POWER = [
    Guard(_negative_second, ValueError, "an integer to a negative power is not an integer: make the base a float"),
    too_big(lambda a, b: abs((1.0 * a) ** b) > 9.2233720368547e18),  # just under 2^63, to allow for rounding
]
_ON_INTEGERS: dict[Any, list[Guard]] = {
    operator.add: [too_big(_overflowing("add"))],
    operator.sub: [too_big(_overflowing("sub"))],
    operator.mul: [too_big(_overflowing("mul"))],
    operator.mod: [_BY_ZERO],
    operator.lshift: [
        Guard(_negative_second, ValueError, "negative shift count"),
        too_big(lambda a, b: b > 63 or (a << b) >> b != a),
    ],
    **dict.fromkeys([operator.floordiv, divmod], _DIVISION),
    **dict.fromkeys([operator.neg, abs], _NEGATION),
    **dict.fromkeys([operator.pow, pow], _POWER),
}


@GUARDS(*_ON_INTEGERS)
def _integer_arithmetic(function: Any, *operands: Any) -> Any:
    return _whole(*operands) and _ON_INTEGERS[function]


# Numbers that become integers


def _becoming(integer: Any, kind: Any) -> list[Guard]:
    """Guards on the last operand, a number of type `kind`."""
    kind, limits = plain(kind), np.iinfo(str(integer))
    low, high = limits.min, limits.max
    outside = f"a number does not fit in {integer}"
    if isinstance(kind, types.Float):
        below, above = min(low - 1.0, math.nextafter(low, -math.inf)), high + 1.0
        return [
            Guard(lambda *given: math.isnan(given[-1]), ValueError, "cannot convert float NaN to integer"),
            Guard(lambda *given: given[-1] <= below or given[-1] >= above, OverflowError, outside),
        ]
    if isinstance(kind, types.Integer) and not low <= kind.minval <= kind.maxval <= high:
        return [Guard(lambda *given: given[-1] < low or given[-1] > high, OverflowError, outside)]
    return []


@GUARDS(int, round, math.floor, math.ceil, math.trunc)
def _rounding(_: Any, x: Any) -> Any:
    return _becoming(types.int64, x)


@GUARDS(*INTEGERS)
def _conversion(integer: Any, x: Any) -> Any:
    wraps = isinstance(plain(x), types.Integer)  # if it is NumPy's
    return [guard._replace(python_only=wraps) for guard in _becoming(np.dtype(integer), x)]


@GUARDS(operator.setitem)
def _storing(_: Any, target: Any, index: Any, x: Any) -> Any:
    return is_array(target) and isinstance(element(target), types.Integer) and _becoming(element(target), x)


@GUARDS(np.ndarray.fill)
def _filling(function: Any, target: Any, x: Any) -> Any:
    return _storing(function, target, None, x)


# The math module raises where NumPy gives a NaN or an infinity


def _domain(fails: Callable[..., Any], after: bool = False) -> Guard:
    return Guard(fails, ValueError, "math domain error", after)


def _range(fails: Callable[..., Any]) -> Guard:
    return Guard(fails, OverflowError, "math range error", after=True)


_OVERFLOWS = _range(lambda result, x: math.isinf(result) and math.isfinite(x))
_OF_MATH: dict[Any, list[Guard]] = {
    math.sqrt: [_domain(lambda x: x < 0)],
    math.log1p: [_domain(lambda x: x <= -1)],
    math.acosh: [_domain(lambda x: x < 1)],
    math.atanh: [_domain(lambda x: abs(x) >= 1)],
    math.gamma: [_domain(lambda x: x <= 0 and x == np.floor(x)), _OVERFLOWS],
    math.lgamma: [_domain(lambda x: -math.inf < x <= 0 and x == np.floor(x)), _OVERFLOWS],
    math.ldexp: [_range(lambda result, x, _: math.isinf(result) and math.isfinite(x))],
    math.pow: [
        _domain(lambda x, y: math.isfinite(y) and ((x == 0 and y < 0) or (-math.inf < x < 0 and y != np.floor(y)))),
        _range(lambda result, x, y: math.isinf(result) and math.isfinite(x) and math.isfinite(y)),
    ],
    **{function: [_domain(lambda x: x <= 0)] for function in (math.log, math.log2, math.log10)},
    **{function: [_domain(lambda x: abs(x) > 1)] for function in (math.asin, math.acos)},
    **{function: [_domain(lambda x: math.isinf(x))] for function in (math.sin, math.cos, math.tan)},
    **{function: [_OVERFLOWS] for function in (math.exp, math.exp2, math.expm1, math.sinh, math.cosh)},
}


@GUARDS(*_OF_MATH)
def _math(function: Any, *operands: Any) -> Any:
    return _OF_MATH[function]


# Indices. Numba checks no mask, and leaks its result when it finds an array of indices out of bounds

OUT_OF_BOUNDS = "index is out of bounds"
WRONG_MASK = "a mask does not have the shape of what it indexes"


def _axes_taken(index: Any) -> int:
    return plain(index).ndim if is_mask(index) else int(index not in (types.none, types.ellipsis))


@by_type
def outside(positions: Any, size: Any) -> Any:
    def any_outside(positions: Any, size: int) -> bool:
        found = False
        for i in positions.flat:
            found |= (i < -size) | (i >= size)
        return found

    if isinstance(positions, types.Integer):
        return lambda positions, size: not -size <= positions < size
    return any_outside


def _misfitting(of_masks: bool) -> Any:
    """A test of whether any mask among some indices, or else any array of positions, does not fit an array's shape."""

    @by_type
    def misfits(shape: Any, indices: Any) -> Any:
        if not any(map(is_array, indices)):
            return lambda shape, indices: False
        first = indices[0]
        taken = len(shape) - sum(map(_axes_taken, indices)) if first == types.ellipsis else _axes_taken(first)
        if not is_array(first) or is_mask(first) != of_masks:
            return lambda shape, indices: misfits(shape[taken:], indices[1:])
        if of_masks:
            return lambda shape, indices: (
                (indices[0].size > 0 and indices[0].shape != shape[:taken]) or misfits(shape[taken:], indices[1:])
            )
        return lambda shape, indices: outside(indices[0], shape[0]) or misfits(shape[1:], indices[1:])

    return misfits


@cache
def _fitting(of_masks: bool, is_tuple: bool) -> Guard:
    misfits = _misfitting(of_masks)
    fails = (lambda a, i, *_: misfits(a.shape, i)) if is_tuple else (lambda a, i, *_: misfits(a.shape, (i,)))
    return Guard(fails, IndexError, WRONG_MASK if of_masks else OUT_OF_BOUNDS)


_IN_LIST = Guard(lambda items, i, *_: outside(i, len(items)), IndexError, OUT_OF_BOUNDS)
_IN_ARRAY = Guard(lambda a, indices, axis=None: outside(indices, a.size), IndexError, OUT_OF_BOUNDS)
_ON_AXIS = Guard(lambda a, indices, axis: outside(indices, a.shape[axis]), IndexError, OUT_OF_BOUNDS)


@GUARDS(operator.getitem, operator.setitem)
def _indexing(_: Any, target: Any, index: Any, value: Any = None) -> Any:
    if isinstance(plain(target), types.List):
        return isinstance(plain(index), types.Integer) and [_IN_LIST]
    is_tuple = isinstance(index, types.BaseTuple)
    masks = {is_mask(kind) for kind in (index if is_tuple else [index]) if is_array(kind)}
    return is_array(target) and [_fitting(of_masks, is_tuple) for of_masks in sorted(masks)]


@GUARDS(np.take, np.ndarray.take, np.take_along_axis, np.delete)
def _taking(_: Any, a: Any, indices: Any, axis: Any = types.none) -> Any:
    by_position = is_array(a) and isinstance(element(indices), types.Integer)
    return by_position and [_IN_ARRAY if axis == types.none else _ON_AXIS]


# Sizes


@GUARDS(min, max)
def _extreme(_: Any, items: Any) -> Any:
    is_sized = isinstance(plain(items), types.Array | types.List)
    return is_sized and [Guard(_is_empty, ValueError, "an empty sequence has no minimum or maximum")]


@GUARDS(np.percentile, np.quantile)
def _quantile(_: Any, a: Any, q: Any) -> Any:
    return is_array(a) and [Guard(lambda a, q: a.size == 0, IndexError, "an empty array has no quantiles")]


def _is_empty(items: Any) -> bool:
    return len(items) == 0


@cache
def unpacking(count: int) -> Guard:
    """Numba's own check leaks the array."""
    return Guard(lambda items: len(items) != count, ValueError, f"there are not {count} values to unpack")

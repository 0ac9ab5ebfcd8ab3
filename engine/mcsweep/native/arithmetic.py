"""Operators and ufuncs, where Numba's types, values or order of writing are not NumPy's or Python's.

NumPy itself says which types an operation works in. A Python number takes on the type of what it meets there, so
`python` tells which operands are known to be Python's.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import errors
from numba.core.typing import npydecl
from numba.np.numpy_support import as_dtype

from mcsweep.native.explanations import ADDS_BOOLEANS, WRITES
from mcsweep.native.operations import Function, element, is_array, plain
from mcsweep.native.overlap import apart
from mcsweep.native.read_only import is_read_only
from mcsweep.native.routines import by_type, inline

IN_PLACE = {op: getattr(np, name) for op, name in npydecl.NumpyRulesInplaceArrayOperator._op_map.items()}
UFUNCS = IN_PLACE | {
    op: getattr(np, name)
    for rules in (npydecl.NumpyRulesArrayOperator, npydecl.NumpyRulesUnaryArrayOperator)
    for op, name in rules._op_map.items()
}
UFUNCS |= {pow: np.power}
COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
BITWISE = {np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert}
MAY_OVERFLOW = {np.add, np.subtract, np.multiply}
SHIFTS = {np.left_shift, np.right_shift}
REAL = types.Integer | types.Float | types.Boolean
USUAL = {types.int64, types.float64, types.boolean}


def ufunc_of(function: Any) -> np.ufunc | None:
    if isinstance(function, np.ufunc):
        return function if function.nout == 1 and not function.signature else None
    return UFUNCS.get(function)


@cache
def substitute(function: Any, kinds: tuple[Any, ...], python: tuple[bool, ...]) -> Function | None:
    """What to call in place of an operator or a ufunc, or None if Numba is right."""
    ufunc = ufunc_of(function)
    if not ufunc or len(kinds) < ufunc.nin or not all(isinstance(element(kind), REAL) for kind in kinds):
        return None
    on_numbers = function is not ufunc and set(map(plain, kinds)) <= USUAL
    on_floats = function is operator.pow and element(kinds[0]) == types.float64
    if ufunc is np.power and (on_numbers or on_floats) and (exponent := _constant(kinds[1], 0)) < 0:
        return _negative_power(exponent)
    if on_numbers:
        return _on_numbers(ufunc, kinds, all(python))
    return _in_numpy(function, ufunc, kinds, python)


def _in_numpy(function: Any, ufunc: np.ufunc, kinds: tuple[Any, ...], python: tuple[bool, ...]) -> Function | None:
    inputs, outputs = kinds[: ufunc.nin], kinds[ufunc.nin :]
    if in_place := function in IN_PLACE and is_array(kinds[0]):
        outputs = kinds[:1]
    if len(outputs) > 1 or not all(map(is_array, outputs)):
        return None  # Numba refuses it
    if any(map(is_read_only, outputs)):
        raise errors.TypingError(WRITES)
    loop = _loop(ufunc, inputs, python, outputs)
    apply = None if _is_ordinary(function, ufunc, inputs, loop) else _in_types(ufunc, loop)
    if loop[0].kind == "i" and loop[0].itemsize < 8 and ufunc in MAY_OVERFLOW and not any(map(is_array, kinds)):
        return _without_wrapping(ufunc, loop[0].type)
    if not outputs:
        return apply
    if in_place and not apply:
        return (lambda a, b: ufunc(a, _fitting(b, a), a)) if is_array(kinds[1]) else None
    write = inline(_writing(ufunc, apply))
    return (lambda a, b: write(a, b, a)) if in_place else write.py_func


@cache
def _negative_power(exponent: int) -> Function:
    positive = -exponent
    return lambda a, _: 1 / (1.0 * a) ** positive


def _shift_right(a: int, b: int) -> int:
    if b < 0:
        raise ValueError("negative shift count")
    return a >> min(b, 63)


def _on_numbers(ufunc: np.ufunc, kinds: tuple[Any, ...], python: bool) -> Function | None:
    elements = set(map(plain, kinds))
    if ufunc is np.right_shift and types.float64 not in elements and not 0 <= _constant(kinds[1], -1) < 64:
        return _shift_right
    if elements == {types.boolean} and ufunc is np.invert and python:
        return lambda a: ~int(a)
    if elements == {types.boolean} and ufunc is np.add and not python:
        raise errors.TypingError(ADDS_BOOLEANS)
    return None


def _constant(kind: Any, otherwise: int) -> int:
    return kind.literal_value if isinstance(kind, types.IntegerLiteral) else otherwise


def _loop(ufunc: np.ufunc, inputs: tuple[Any, ...], python: tuple[bool, ...], outputs: tuple[Any, ...]) -> Any:
    """The types that NumPy converts the inputs to."""
    weak = {types.int64: int, types.float64: float}
    given = [
        (is_python and weak.get(plain(kind))) or as_dtype(element(kind))
        for kind, is_python in zip(inputs, python, strict=False)
    ]
    try:
        return ufunc.resolve_dtypes((*given, as_dtype(element(outputs[0])) if outputs else None))[:-1]
    except TypeError as error:
        raise errors.TypingError(f"NumPy refuses this too. {error}") from None


def _is_ordinary(function: Any, ufunc: np.ufunc, inputs: tuple[Any, ...], loop: tuple[np.dtype, ...]) -> bool:
    """Whether Numba agrees with NumPy, even after fusing this with other operations into one loop over scalars."""
    elements = set(map(element, inputs))
    if any(dtype.kind not in "biuf" or dtype == np.float16 for dtype in loop):
        return True  # Numba has no such type
    if ufunc in {np.power, *SHIFTS} and element(inputs[1]) != types.float64 and not 0 <= _constant(inputs[1], -1) < 64:
        return False
    if (ufunc, loop[0].kind) in CORRECTED and (function is ufunc or function in IN_PLACE):
        return False
    if loop[0].kind != "f" and ufunc in COMPARISONS:
        return True
    if elements == {types.boolean}:
        return ufunc in BITWISE or ufunc.__name__.startswith("logical")
    return elements <= USUAL or elements == {types.float32}


@by_type
def _converted(x: Any, to: Any) -> Any:
    if element(x) == to.instance_type:
        return lambda x, to: x
    if is_array(x):
        return lambda x, to: x.astype(to)
    if not isinstance(to.instance_type, types.Integer):
        return lambda x, to: to(x)

    def if_it_fits(x: int, to: Any) -> int:
        if to(x) != x:
            raise OverflowError("an integer does not fit in the small type that NumPy works in here")
        return to(x)

    return if_it_fits


def _without_wrapping(ufunc: np.ufunc, kind: Any) -> Function:
    """For small signed scalars, whose overflow NumPy warns of, and LLVM assumes away."""
    return lambda a, b: _converted(ufunc(np.int64(_converted(a, kind)), np.int64(_converted(b, kind))), kind)


def _power(_: np.ufunc, kind: Any) -> Function:
    def power(a: Any, b: Any) -> Any:
        if np.any(np.asarray(b < 0)):
            raise ValueError("Integers to negative integer powers are not allowed.")
        return _converted(_converted(a, np.int64) ** _converted(b, np.int64), kind)

    return power


def _shift(ufunc: np.ufunc, kind: Any) -> Function:
    bits = np.iinfo(kind).bits

    def shift(a: Any, b: Any) -> Any:
        if np.any(np.asarray((b < 0) | (b >= bits))):
            raise ValueError("a shift count is negative, or not less than the number of bits")
        return ufunc(a, b)

    return shift


# Numba's loops that are wrong, by ufunc and kind of dtype. Its operators on scalars, which fused loops use, are right.
CORRECTED: dict[tuple[np.ufunc, str], Callable[[np.ufunc, Any], Function]] = {
    (np.floor_divide, "f"): lambda *_: lambda a, b: a // b,
    (np.remainder, "f"): lambda *_: lambda a, b: a % b,
    (np.fmod, "i"): lambda *_: lambda a, b: np.multiply(np.sign(a), np.remainder(np.abs(a), np.abs(b))),
    (np.sign, "u"): lambda _, kind: lambda a: np.minimum(a, kind(1)),
    **{(np.power, kind): _power for kind in "iu"},
    **{(ufunc, kind): _shift for ufunc in SHIFTS for kind in "iu"},
}


def _in_types(ufunc: np.ufunc, loop: tuple[np.dtype, ...]) -> Function:
    """The operation on inputs converted to these types, in a function of its own, so that nothing is fused with it."""
    first, second, correct = loop[0].type, loop[-1].type, CORRECTED.get((ufunc, loop[0].kind))
    apply = inline(correct(ufunc, first)) if correct else ufunc
    if ufunc.nin == 1:
        return lambda a: apply(_converted(a, first))
    return lambda a, b: apply(_converted(a, first), _converted(b, second))


@by_type
def _fitting(x: Any, out: Any) -> Any:
    """An operand that is checked to broadcast to `out`, and that writing to `out` cannot change before it is read."""
    if not is_array(x):
        return lambda x, out: x
    if x.ndim > out.ndim:
        raise errors.TypingError("an operand has more dimensions than the array that takes the result")
    if not x.ndim:
        return lambda x, out: x[()]

    def fitting(x: Any, out: Any) -> Any:
        for axis in range(-x.ndim, 0):
            if x.shape[axis] != 1 and x.shape[axis] != out.shape[axis]:
                raise ValueError("operands could not be broadcast together")
        return x if x is out else apart(x, out)

    return fitting


def _writing(ufunc: np.ufunc, apply: Function | None) -> Function:
    """The operation with an array for its result."""
    if not apply:
        if ufunc.nin == 1:
            return lambda a, out: ufunc(_fitting(a, out), out)
        return lambda a, b, out: ufunc(_fitting(a, out), _fitting(b, out), out)
    result = inline(apply)

    def write(*operands: Any) -> Any:
        out = operands[-1]
        out[...] = result(*operands[:-1])
        return out

    return write

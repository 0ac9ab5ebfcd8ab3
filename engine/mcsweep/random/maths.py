"""Functions for models and methods. Each can be called from plain Python and from compiled code."""

from typing import Any

import numpy as np
from numba import types

from mcsweep.native.extensions import anywhere, compile_as
from mcsweep.native.routines import Special, by_type
from mcsweep.numerics import elementary

ndtr = Special(__name__, "ndtr", 1)
ndtri = Special(__name__, "ndtri", 1)
stdtr = Special(__name__, "stdtr", 2)
stdtrit = Special(__name__, "stdtrit", 2)
chdtrc = Special(__name__, "chdtrc", 2)
fdtrc = Special(__name__, "fdtrc", 3)
gammaincinv = Special(__name__, "gammaincinv", 2)


def exp(x: Any) -> Any:
    """e^x. In compiled code it vectorises, unlike math.exp, and its bits do not depend on the processor."""
    return np.exp(x)


def log(x: Any) -> Any:
    """The natural logarithm, with the same virtues as mcsweep.exp."""
    return np.log(x)


def _compile_elementwise(function: Any, scalar: Any) -> None:
    def each(x: Any) -> Any:
        out = np.empty(x.shape)
        for i, value in enumerate(x.flat):
            out.flat[i] = scalar(float(value))
        return out

    def choose(x: Any) -> Any:
        return each if isinstance(x, types.Array) else lambda x: scalar(float(x))

    compile_as(function, choose)


_compile_elementwise(exp, elementary.exp)
_compile_elementwise(log, elementary.log)


def each(function: Any, *args: Any) -> Any:
    """A function of numbers, applied to numbers or element by element to arrays that broadcast."""
    return function(*args)


@by_type
def _spread_each(args: Any, zeros: Any) -> Any:
    """With each array flat, and as long as the zeros."""
    if not len(args):
        return lambda args, zeros: ()
    if isinstance(args[0], types.Array):
        return lambda args, zeros: ((zeros + args[0]).ravel(),) + _spread_each(args[1:], zeros)  # noqa: RUF005
    return lambda args, zeros: (float(args[0]),) + _spread_each(args[1:], zeros)  # noqa: RUF005


@by_type
def _items(args: Any, i: Any) -> Any:
    if not len(args):
        return lambda args, i: ()
    if isinstance(args[0], types.Array):
        return lambda args, i: (args[0][i],) + _items(args[1:], i)  # noqa: RUF005
    return lambda args, i: (args[0],) + _items(args[1:], i)  # noqa: RUF005


@by_type
def _common_shape(args: Any) -> Any:
    return (
        (lambda args: np.broadcast_shapes(np.shape(args[0]), _common_shape(args[1:])))
        if len(args) > 1
        else (lambda args: np.shape(args[0]))
    )


def _to_each(function: Any, *args: Any) -> Any:
    out = np.zeros(_common_shape(args))
    spread = _spread_each(args, out)
    for i in range(out.size):
        out.flat[i] = function(*_items(spread, i))
    return out


compile_as(each, lambda function, *args: _to_each if any(hasattr(arg, "ndim") for arg in args) else each)


@anywhere
def normal_quantile(p: float) -> float:
    return each(ndtri, p)


@anywhere
def normal_tail(x: float) -> float:
    """P(Z > x)."""
    return each(ndtr, -x)


@anywhere
def t_quantile(p: float, df: float) -> float:
    return np.copysign(each(stdtrit, df, p), p - 0.5)  # SciPy gives +inf at p = 0


@anywhere
def t_tail(x: float, df: float) -> float:
    """P(T > x)."""
    return each(stdtr, df, -x)


@anywhere
def chi2_quantile(p: float, df: float) -> float:
    return 2 * each(gammaincinv, df / 2, p)


@anywhere
def chi2_tail(x: float, df: float) -> float:
    """P(X > x)."""
    return each(chdtrc, df, np.maximum(x, 0.0))


@anywhere
def f_tail(x: float, df1: float, df2: float) -> float:
    """P(F > x)."""
    return each(fdtrc, df1, df2, np.maximum(x, 0.0))

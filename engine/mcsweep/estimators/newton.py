"""The control of Newton's steps on a concave log likelihood of a linear predictor, eta."""

from typing import Any

from mcsweep.estimators.basis import add_dots, add_multiple, newton_step, row
from mcsweep.native.intrinsics import floats
from mcsweep.native.routines import inline
from mcsweep.numerics.vectors import dot

MOST_STEPS = 32  # under separation eta grows by about 1 a step, and beyond 36 the weights are lost in rounding
SETTLED = 1e-7  # the largest change in eta. The coefficients' error is about its square


@inline
def overshoots(u: Any, change: Any, promised: float, count: int) -> bool:
    """Whether the slope along the last step, which was `promised`, is now steeply negative."""
    return promised > 0 and not dot(u, change, count) >= -0.8 * promised


@inline
def go_half_back(step: Any, coef: Any, eta: Any, change: Any, count: int) -> None:
    for j in range(len(step)):
        coef[j], step[j] = coef[j] - 0.5 * step[j], 0.5 * step[j]
    for i in range(count):
        eta[i], change[i] = eta[i] - 0.5 * change[i], 0.5 * change[i]


@inline
def choose_step(Q: Any, root: Any, u: Any, score: Any, step: Any) -> float:
    """Newton's, for the score Q u. Returns the slope along it."""
    score[:] = 0.0
    add_dots(floats(score), 1.0, u, Q, len(step))
    newton_step(root, score, step)
    return dot(floats(score), floats(step), len(step))


@inline
def largest_change(Q: Any, step: Any, coef: Any, eta: Any, change: Any) -> float:
    """Take the step. Returns a bound on the change in any eta."""
    n = Q.shape[1]
    for i in range(n):
        change[i] = 0.0
    for j in range(len(step)):
        coef[j] += step[j]
        add_multiple(change, step[j], row(Q, j), n)
    add_multiple(eta, 1.0, change, n)
    return dot(change, change, n) ** 0.5

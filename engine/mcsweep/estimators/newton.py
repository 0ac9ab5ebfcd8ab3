"""The control of Newton's steps on a concave log likelihood of a linear predictor, eta."""

from typing import Any

from mcsweep.estimators.normal_equations import COEF, LENGTH, ROWS, SCORE, STEP, TAKEN
from mcsweep.native.routines import inline

MOST_STEPS = 32  # under separation eta grows by about 1 a step, and beyond 36 the weights are lost in rounding
SETTLED = 1e-7  # the change in eta. The coefficients' error is about its square


@inline
def overshoots(A: Any, promised: float) -> bool:
    """Whether the slope along the last step, which was `promised`, is now steeply negative."""
    p, slope = len(A) - ROWS, 0.0
    for j in range(p):
        slope += A[p + SCORE, j] * A[p + TAKEN, j]
    return promised > 0 and not slope >= -0.8 * promised


@inline
def go_half_back(A: Any) -> None:
    p = len(A) - ROWS
    for j in range(p):
        A[p + TAKEN, j] *= 0.5
        A[p + COEF, j] -= A[p + TAKEN, j]


@inline
def take_step(A: Any) -> tuple[float, float]:
    """Returns the slope along it, and the squared length of the changes that the columns make to eta."""
    p, slope, change = len(A) - ROWS, 0.0, 0.0
    for j in range(p):
        step = A[p + TAKEN, j] = A[p + STEP, j]
        A[p + COEF, j] += step
        slope, change = slope + A[p + SCORE, j] * step, change + A[p + LENGTH, j] * step * step
    return slope, change

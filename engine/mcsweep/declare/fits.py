"""What the estimators return."""

from typing import Any, NamedTuple

import numpy as np

from mcsweep.declare.answers import ABSENT, Estimate

REASONS = (
    "",
    "singular design: the columns of X are collinear, or there are too few rows",
    "separation: some coefficient's maximum likelihood estimate is infinite",
    "no events",
    "no degrees of freedom are left for the variance: there are too few rows, clusters or groups",
    "the data hold a NaN or an infinity",
    "the fit did not converge",
    "a row has leverage 1, so HC2 and HC3 do not exist",
    "singular design: a column of X, or a combination of them, is constant among those at risk. cox takes no intercept",
)
SINGULAR, SEPARATION, NO_EVENTS, NO_DF, NOT_FINITE, NOT_CONVERGED, FULL_LEVERAGE, CONSTANT = range(1, len(REASONS))


class _Fields(NamedTuple):
    coef: Any
    se: Any
    cov: Any
    df: Any  # for t intervals: a number, infinite for normal ones, or one for each coefficient
    converged: bool  # if not, every figure is NaN
    scale: float  # the residual variance
    group_variance: float  # of random intercepts
    reason: int  # its place among REASONS


class Fit(_Fields):
    """A method may return it as a vector's result, or `fit[j]` as one coefficient's."""

    __slots__ = ()

    def __getitem__(self, j: Any) -> Any:
        return part_of(self, j)

    @property
    def message(self) -> str:
        return REASONS[self.reason]


def as_estimate(fit: Fit) -> Estimate:
    """A law below 0 says why an Estimate is undefined."""
    return Estimate(fit.coef, fit.se, 0.0 - fit.reason, ABSENT, fit.df, ABSENT, ABSENT, ABSENT)


def part_of(fit: Fit, j: Any) -> Estimate:
    df = np.broadcast_to(fit.df, fit.coef.shape)[j] * 1.0
    return Estimate(fit.coef[j], fit.se[j], 0.0 - fit.reason, ABSENT, df, ABSENT, ABSENT, ABSENT)

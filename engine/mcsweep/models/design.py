"""A regression on normal covariates, each with variance 1 and one correlation between every pair.

With eta = X beta, the response is N(eta, sigma2), or 1 with the chance that the link gives eta, or Poisson(exp(eta)).
"""

import math
from typing import Annotated, Any, Literal

import numpy as np

from mcsweep.declare.decorators import model
from mcsweep.declare.settings import Bounds, Positive
from mcsweep.models.linear import Size


def check_correlation(beta: list[float], correlation: float = 0.0, intercept: bool = True) -> None:
    if 1 + (len(beta) - intercept - 1) * correlation <= 0:
        raise ValueError(f"{len(beta) - intercept} covariates cannot all have correlation {correlation}. Raise it")


@model(
    data=["X", "y"],
    truth=["beta", "sigma2"],
    null={"beta": 0.0},
    prepare=check_correlation,
    only_with={"sigma2": {"response": "normal"}, "link": {"response": "binary"}},
    memory=lambda n, beta: 8 * n * (2 * len(beta) + 3),
)
def regression(
    rng: Any,
    n: Size,
    beta: list[float],
    correlation: Annotated[float, Bounds(above=-1, below=1)] = 0.0,
    response: Literal["normal", "binary", "count"] = "normal",
    sigma2: Positive = 1.0,
    link: Literal["logit", "probit"] = "logit",
    intercept: bool = True,
    effect_sd: Annotated[float, Bounds(at_least=0)] = 0.0,
    sigma2_df: Positive | None = None,
) -> Any:
    """A normal, binary or count response on correlated normal covariates."""
    p, first = len(beta), int(intercept)
    beta = beta + effect_sd * rng.standard_normal(p)
    sigma2 = sigma2 if sigma2_df is None else sigma2_df * sigma2 / rng.chisquare(sigma2_df)
    X = rng.standard_normal((n, p))
    if correlation:
        covariates, own = max(p - first, 1), math.sqrt(1 - correlation)
        common = (math.sqrt(1 + (covariates - 1) * correlation) - own) / covariates
        X = own * X + common * (X @ (np.arange(p) >= first))[:, None]
    X[:, :first] = 1.0
    eta = X @ beta
    if response == "normal":
        return X, rng.normal(eta, math.sqrt(sigma2)), beta, sigma2
    if response == "count":
        return X, 1.0 * rng.poisson(np.exp(eta)), beta, math.nan
    is_one = rng.standard_normal(n) < eta if link == "probit" else rng.random(n) < 1 / (1 + np.exp(-eta))
    return X, 1.0 * is_one, beta, math.nan

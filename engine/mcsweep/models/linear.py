"""y = coefficient x + e, with Var(e) = sigma2. In `genotype` x counts alleles; in `normal_mean` it is 1.

With normal errors the statistics have an exact law given Sxx, which `draw = "statistics"` uses:

    slope ~ N(coefficient, sigma2 / Sxx)        RSS ~ sigma2 chi-square(n - 1)
"""

import math
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from mcsweep.declare.decorators import model
from mcsweep.declare.settings import Bounds, Positive
from mcsweep.models.regression import Regression, least_squares

Size: TypeAlias = Annotated[int, Bounds(at_least=2, at_most=10**9)]
Frequency: TypeAlias = Annotated[float, Bounds(above=0, below=1)]
Errors: TypeAlias = Literal["normal", "t", "exponential"]
ErrorDf: TypeAlias = Annotated[float, Bounds(above=2)]
Spread: TypeAlias = Annotated[float, Bounds(at_least=0)]


def linear_model(coefficient: str) -> Any:
    return model(
        data=["x", "y"],
        truth=[coefficient, "sigma2"],
        null={coefficient: 0.0},
        aliases={"coefficient": coefficient},
        only_with={"df": {"errors": "t"}},
        memory=lambda n: 24 * n,
    )


def draw_truth(rng: Any, coefficient: float, effect_sd: float, sigma2: float, sigma2_df: Any) -> tuple[float, float]:
    if effect_sd > 0:
        coefficient = rng.normal(coefficient, effect_sd)
    if sigma2_df is not None:
        sigma2 = sigma2_df * sigma2 / rng.chisquare(sigma2_df)
    return coefficient, sigma2


def draw_response(rng: Any, x: Any, coefficient: float, sigma2: float, errors: str, df: Any) -> Any:
    if errors == "normal":
        noise = rng.standard_normal(len(x))
    elif errors == "t":
        noise = math.sqrt((df - 2) / df) * rng.standard_t(df, len(x))
    else:
        noise = rng.standard_exponential(len(x)) - 1
    return coefficient * x + math.sqrt(sigma2) * noise


def draw_regression(rng: Any, n: int, sxx: float, coefficient: float, sigma2: float) -> Regression:
    if sxx == 0:
        return Regression(float(n), 0.0, 0.0, sigma2 * rng.chisquare(float(n)))
    slope = rng.normal(coefficient, math.sqrt(sigma2 / sxx))
    return Regression(float(n), sxx, slope, sigma2 * rng.chisquare(n - 1.0))


@linear_model("beta")
def genotype(
    rng: Any,
    n: Size,
    sigma2: Positive,
    beta: float,
    maf: Frequency | None = None,
    errors: Errors = "normal",
    df: ErrorDf | None = None,
    effect_sd: Spread = 0.0,
    sigma2_df: Positive | None = None,
) -> Any:
    """y = beta x + e, with x uniform on {0, 1, 2} or Binomial(2, maf)."""
    beta, sigma2 = draw_truth(rng, beta, effect_sd, sigma2, sigma2_df)
    if maf is None:
        x = 1.0 * rng.integers(0, 3, n)
    else:
        u = rng.random(n)
        x = 1.0 * (u < maf * (2 - maf)) + (u < maf * maf)
    return x, draw_response(rng, x, beta, sigma2, errors, df), beta, sigma2


@genotype.draws(least_squares)
def genotype_statistics(
    rng: Any, n: int, sigma2: float, beta: float, maf: Any, effect_sd: float, sigma2_df: Any
) -> Any:
    beta, sigma2 = draw_truth(rng, beta, effect_sd, sigma2, sigma2_df)
    twos = rng.binomial(n, 1 / 3 if maf is None else maf * maf)
    ones = rng.binomial(n - twos, 1 / 2 if maf is None else 2 * maf / (1 + maf))
    return draw_regression(rng, n, ones + 4.0 * twos, beta, sigma2), beta, sigma2


@linear_model("theta")
def normal_mean(
    rng: Any,
    n: Size,
    sigma2: Positive,
    theta: float,
    errors: Errors = "normal",
    df: ErrorDf | None = None,
    effect_sd: Spread = 0.0,
    sigma2_df: Positive | None = None,
) -> Any:
    """y = theta + e."""
    theta, sigma2 = draw_truth(rng, theta, effect_sd, sigma2, sigma2_df)
    x = np.ones(n)
    return x, draw_response(rng, x, theta, sigma2, errors, df), theta, sigma2


@normal_mean.draws(least_squares)
def normal_mean_statistics(rng: Any, n: int, sigma2: float, theta: float, effect_sd: float, sigma2_df: Any) -> Any:
    theta, sigma2 = draw_truth(rng, theta, effect_sd, sigma2, sigma2_df)
    return draw_regression(rng, n, float(n), theta, sigma2), theta, sigma2

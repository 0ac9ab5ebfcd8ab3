"""SciPy in compiled code: each real function of scipy.special, and a root finder."""

import importlib
import math
from functools import cache
from typing import Any

import numpy as np

from mcsweep.native.extensions import anywhere
from mcsweep.native.functions import STAND_INS
from mcsweep.native.routines import Special
from mcsweep.numerics.elementary import exp
from mcsweep.numerics.roots import brentq
from mcsweep.random.maths import each


@cache
def __getattr__(name: str) -> Special:
    """Cached code finds its symbols here."""
    if name.startswith("__"):
        raise AttributeError(name)
    return Special(__name__, name, getattr(importlib.import_module("scipy.special"), name).nin)


def special_for(value: Any) -> Special | None:
    if not isinstance(value, np.ufunc) or (hasattr(np, value.__name__) and getattr(np, value.__name__) is value):
        return None
    try:
        return special if value.nout == 1 and (special := __getattr__(value.__name__)).address else None
    except (AttributeError, ImportError):
        return None


@cache
def _on_numbers_or_arrays(special: Special) -> Any:
    return anywhere(lambda *args: each(special, *args))


@anywhere
def _expit(x: float) -> float:
    return 1 / (1 + exp(-x))


@anywhere
def _polygamma(n: float, x: float) -> float:
    """For n from 1 and x above 0, by the Euler-Maclaurin sum for Hurwitz's zeta function."""
    if not (1 <= n <= 20 and n == np.floor(n) and x > 0):
        raise ValueError("compiled polygamma needs a whole n from 1 to 20 and x above 0. For n = 0, use digamma")
    total, far = 0.0, x
    while far < 20 + 2 * n:
        total, far = total + (1 / far) ** (int(n) + 1), far + 1
    term = (1 / far) ** (int(n) + 1)
    total, term = total + term * (far / n + 0.5), term * (n + 1) / far
    for k, ratio in enumerate((1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)):
        total, term = total + ratio * term, term * (n + 2 * k + 2) * (n + 2 * k + 3) / far**2
    return total * math.gamma(n + 1.0) * (1 if n % 2 else -1)


def logsumexp(a: Any) -> float:
    values = np.asarray(a) * 1.0
    top = values.max()
    return top + np.log(np.sum(np.exp(values - top))) if abs(top) < math.inf else top


def softmax(x: Any) -> Any:
    weights = np.exp(x - np.max(x))
    return weights / weights.sum()


WRITTEN_HERE = {
    "expit": anywhere(lambda x: each(_expit, x)),
    "logsumexp": anywhere(logsumexp),
    "softmax": anywhere(softmax),
    "polygamma": anywhere(lambda n, x: each(_polygamma, n, x)),
    "brentq": brentq,
}


@STAND_INS.append
def _stand_in(value: Any) -> Any:
    special = special_for(value)
    if special or str(getattr(value, "__module__", "")).startswith(("scipy.special", "scipy.optimize")):
        return WRITTEN_HERE.get(getattr(value, "__name__", "")) or (special and _on_numbers_or_arrays(special))
    return None

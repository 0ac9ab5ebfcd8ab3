"""A root within a bracket, by Chandrupatla's method: inverse quadratic interpolation where that is safe, and else
bisection.
"""

from typing import Any

from mcsweep.native.checking import takes_functions


@takes_functions
def brentq(
    f: Any, a: float, b: float, args: Any = (), xtol: float = 2e-12, rtol: float = 8.9e-16, maxiter: int = 100
) -> float:
    """It stands for SciPy's function of this name, and finds the root as closely."""
    new, old, older = 1.0 * a, 1.0 * b, 1.0 * b
    at_new, at_old, at_older, share = 0.0, 0.0, 0.0, 0.0
    for trial in range(maxiter + 2):
        x = new + share * (old - new)
        value = 1.0 * f(*((x,) + args))  # noqa: RUF005
        if value != value:
            raise ValueError("the function whose root is wanted gave a NaN")
        if value == 0:
            return x
        if trial == 0:
            at_new, share = value, 1.0
            continue
        if (value > 0) != (at_new > 0):
            older, at_older, old, at_old = old, at_old, new, at_new
        elif trial == 1:
            raise ValueError("f(a) and f(b) must have different signs")
        else:
            older, at_older = new, at_new
        new, at_new, share = x, value, 0.5
        least = (xtol + rtol * abs(new)) / (2 * abs(old - new))
        if least > 0.5:
            return new if abs(at_new) < abs(at_old) else old
        if trial > 1:
            place, height = (new - old) / (older - old), (at_new - at_old) / (at_older - at_old)
            if height**2 < place and (1 - height) ** 2 < 1 - place:
                share = at_new / (at_old - at_new) * at_older / (at_old - at_older)
                share += (older - new) / (old - new) * at_new / (at_older - at_new) * at_old / (at_older - at_old)
        share = min(max(share, least), 1 - least)
    raise RuntimeError("no root was found within maxiter steps")

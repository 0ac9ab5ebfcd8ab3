"""The kinds of row that a summary counts."""

from typing import Any

import numpy as np

from mcsweep.columns import OK, WARNED


def is_ok(status: Any) -> Any:
    return (status == OK) | (status == OK + WARNED)


def failed(status: Any) -> Any:
    return ~is_ok(status)


def warned(status: Any) -> Any:
    return status >= WARNED


def unbounded(estimate: Any, lower: Any, upper: Any) -> Any:
    return (abs(estimate) == np.inf) | (abs(lower) == np.inf) | (abs(upper) == np.inf)


COUNTS = (failed, warned, unbounded)

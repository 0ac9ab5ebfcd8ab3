"""A fit's `formula`, as the matrix X and the response y. formulaic reads it."""

import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mcsweep.errors import InputError
from mcsweep.messages import say_once


@contextmanager
def _explained(formula: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except Exception as error:  # it evaluates the user's expressions
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f'formula = "{formula}" cannot be used: {reason} Write one like "y ~ dose + C(site)".'
        ) from None


def columns_in(formula: str) -> list[str]:
    from formulaic import Formula

    with _explained(formula):
        parsed: Any = Formula(formula)
        if not (hasattr(parsed, "lhs") and len(parsed.lhs) == 1 and not isinstance(parsed.rhs, tuple)):
            raise ValueError("it needs one response, then ~, then the terms.")
        return sorted(map(str, parsed.required_variables))


def _notice_look_alikes(name: str, values: Any) -> None:
    """They may be slips, or genotypes such as AA and Aa."""
    seen: dict[str, str] = {}
    for level in sorted(set(values.tolist())):
        first = seen.setdefault(unicodedata.normalize("NFKC", level).casefold().strip(" ."), level)
        if first != level:
            say_once(
                f"{name} has both {first!r} and {level!r}, fitted as two levels. If they are one, spell them alike."
            )
            return


def matrices(formula: str, frame: Any) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """X, y and the names of X's columns, from a DataFrame of complete rows."""
    from formulaic import model_matrix

    frame = frame.copy()
    for name, values in frame.items():
        if values.dtype == "category":
            frame[name] = values.cat.remove_unused_categories()
        elif values.dtype != float:
            _notice_look_alikes(name, values)
    with _explained(formula):
        y, X = model_matrix(formula, frame, context={"np": np}, na_action="ignore")
    if y.shape[1] != 1:
        raise InputError(
            f"the response has the values {', '.join(y.columns[:4])}. Code it as numbers, such as 0 and 1."
        )
    if not X.shape[1]:
        raise InputError(f'formula = "{formula}" has no terms. Add one.')
    for name, values in (*y.items(), *X.items()):
        if not (finite := np.isfinite(values.to_numpy(float))).all():
            raise InputError(
                f"{name} is not finite in complete row {finite.argmin() + 1:,}. Change the formula or the data."
            )
    names = [name.replace(".0]", "]") for name in X.columns]  # whole numbers as levels, which are read as floats
    return (
        np.ascontiguousarray(X, float),
        y.to_numpy(float).ravel(),
        names if len(set(names)) == X.shape[1] else list(X.columns),
    )

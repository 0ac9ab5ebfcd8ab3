"""Numbers and settings as people read them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from mcsweep.declare.settings import plain


def printable(text: str) -> str:
    """Control codes, line breaks and changes of direction are spelt out, so that they do nothing."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def setting(value: Any) -> str:
    return "none" if value is None else plain(float(f"{value:.15g}") if isinstance(value, float) else value)


def settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {setting(value)}" for name, value in values.items())


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def some(items: Iterable[str], most: int = 3) -> str:
    items = list(items)
    return "; ".join(items[:most]) + (f"; and {len(items) - most:,} more" if len(items) > most else "")


def leading_place(value: float) -> int:
    """The power of ten of the first digit."""
    return math.floor(math.log10(abs(value))) if value else 0


def last_place(mcse: float) -> int:
    """The power of ten of the last digit worth showing: the MCSE's first or, if that is a 1, its second."""
    digits, power = f"{mcse:.1e}".split("e")
    return int(power) - (digits[0] == "1")


def rounded(value: float | None, place: int) -> str:
    if value is None or math.isinf(value):
        return str(value or "")
    value = round(value, -place) + 0.0  # never -0
    if -7 <= place <= 4:
        return f"{value:.{max(0, -place)}f}"
    return f"{value:.{max(0, leading_place(value) - place)}e}" if value else "0"


def with_mcse(value: float | None, mcse: float | None) -> str:
    if value is None:
        return ""
    if mcse is None or mcse <= 1e-14 * abs(value):  # no more than rounding error
        return f"{value + 0.0:.5g}" + ("" if mcse is None else " (0)")
    return f"{rounded(value, last_place(mcse))} ({rounded(mcse, last_place(mcse))})"

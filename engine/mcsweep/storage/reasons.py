"""Why replicates failed or warned, counted."""

import re
from collections.abc import Iterable, Iterator

from mcsweep.messages import count

UNDEFINED = "it gave a NaN or mcsweep.undefined, or the truth is not finite"
KEPT, SHOWN, LONGEST = 50, 5, 300
NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?")
Reason = tuple[str, str, int]  # who did what, one of its messages, and in how many replicates


class Reasons:
    """Messages that differ only in their numbers are one reason."""

    def __init__(self, reasons: Iterable[Reason] = ()) -> None:
        self._found: dict[tuple[str, str], Reason] = {}
        for reason in reasons:
            self.add(*reason)

    def add(self, who: str, message: str, replicates: int) -> None:
        key = who, NUMBER.sub("0", message[: 4 * LONGEST])[:LONGEST]
        _, example, before = self._found.get(key, (who, message[:LONGEST], 0))
        self._found[key] = who, example, before + replicates

    def commonest(self) -> list[Reason]:
        return sorted(self._found.values(), key=lambda reason: -reason[2])[:KEPT]

    def lines(self) -> Iterator[str]:
        for who, message, replicates in self.commonest()[:SHOWN]:
            yield f"{who} in {count(replicates, 'replicate')}: {message}"
        if len(self._found) > SHOWN:
            yield f"and {count(len(self._found) - SHOWN, 'rarer reason')}"

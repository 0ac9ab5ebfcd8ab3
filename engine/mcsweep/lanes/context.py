"""What one pass of the compiler knows: where it is in the source, and what earlier passes have learnt.

Code is emitted on a guess: that a variable never changes in a loop, say, or that an array is never written to. Where
the guess proves wrong the pass *learns* so, and is repeated. Facts only grow, so the passes end.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcsweep.native.emitter import INT, Emitter, Number, Scalar, varies

# Why a function stopped, if not for an exception. The code of the n-th Failure is FIRST_FAILURE - n.
INTERRUPTED, SHORT_OF_MEMORY, LANES_DIFFER, FIRST_FAILURE = -1, -2, -3, -4
ALIGNMENT = 64


class Refusal(Exception):
    """Code that cannot run in lanes: what it does, and what to write."""

    place: tuple[str, int]  # the user's file and line


class Failure(NamedTuple):
    """An exception, in a form that can be stored with the code."""

    name: str
    base: type[BaseException]  # a class that is not the user's
    message: str

    def exception(self) -> BaseException:
        return type(self.name, (self.base,), {"__str__": lambda _: self.message, "__module__": "builtins"})()


class Context:
    call: Callable[..., Any]  # compiles a call of any function

    def __init__(self, emit: Emitter, facts: dict[Any, Any]) -> None:
        self.emit, self.facts, self.has_learnt = emit, facts, False
        self.site: tuple[Any, ...] = ()  # the calls and the statement being compiled
        self.hoisted_from: tuple[Any, ...] | None = None  # the site, if its statement has been moved to the setup
        self.place: tuple[str, int] = ("", 0)  # the last of the user's lines among those calls
        self.is_trusted = False  # the engine's own code checks its indices and integers itself
        self.failures: dict[Failure, int] = {}
        self.free = emit.variable(INT, False)  # arrays are cut from one stretch of memory, from here on
        self.end: Scalar = 0
        self.tables: dict[int, tuple[Any, Any]] = {}  # constant arrays, by their identity

    def learn(self, key: Any, value: Any = True) -> None:
        if self.facts.get(key) != value:
            self.facts[key], self.has_learnt = value, True

    def fail(self, condition: Scalar, error: BaseException, placed: bool = True) -> None:
        """Raise in the lanes where the condition holds."""
        file, line = self.place
        name = file.replace("\\", "/").rpartition("/")[2]
        base = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        failure = Failure(
            type(error).__name__, base, f"{error} ({name}, line {line})" if placed and file else str(error)
        )
        if condition is not False:
            with self.emit.region(self.emit.in_setup or (self.emit.depth == 0 and getattr(condition, "fixed", False))):
                self.emit.stop(condition, FIRST_FAILURE - self.failures.setdefault(failure, len(self.failures)))

    def agreed(self, x: Scalar) -> Scalar:
        """A size, which lanes must share. Replicates that differ in one that the data fix are run apart."""
        if not varies(x):
            return x
        if not x.fixed:
            raise Refusal(
                "a size changes with the state", "Give arrays one shape, and use np.where to leave items out."
            )
        with self.emit.region(setup=True):
            self.emit.stop(self.emit.apply("ne", x, first := self.emit.first(x)), LANES_DIFFER)
        return first

    def allocate(self, size: Scalar) -> Number:
        emit = self.emit
        address = emit.get(self.free)
        emit.stop(size + ALIGNMENT > self.end - address, SHORT_OF_MEMORY)
        emit.set(self.free, (address + size + (ALIGNMENT - 1)) & -ALIGNMENT)
        return address

"""Models and methods, as the decorators declare them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from mcsweep.declare.settings import Bounds, Setting

Function = Callable[..., Any]

ENGINE_ARGUMENTS = ("rng", "shared", "stats", "level", "levels", "spread")
STEP_ARGUMENTS = ("state", "prior")
TRUE = "true_"
TEST = "test"  # the parameter of a method that names none
CHAIN_SETTINGS = {
    "iterations": Setting("iterations", int, 10_000, bounds=Bounds(at_least=1, at_most=10**9)),
    "burn_in": Setting("burn_in", int, 2_000, bounds=Bounds(at_least=0)),
    "thin": Setting("thin", int, 1, bounds=Bounds(at_least=1)),
    "chains": Setting("chains", int, 1, bounds=Bounds(at_least=1, at_most=1000)),
    "estimate": Setting("estimate", str, "mean", choices=("mean", "median")),
    "interval": Setting("interval", str, "equal", choices=("equal", "hpd")),
}
DRAW = Setting("draw", str, "observations", choices=("observations", "statistics"))


@dataclass(eq=False, repr=False, kw_only=True)
class Declaration:
    function: Function
    settings: dict[str, Setting]
    prepare: Function | None = None
    statistics: Function | None = None
    compiled: bool | None = None  # if it can be
    repeatable: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function as it was written, to try it out."""
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<mcsweep {type(self).__name__.lower()} {self.name}>"


@dataclass(eq=False, repr=False, kw_only=True)
class Model(Declaration):
    data: tuple[str, ...]
    truth: tuple[str, ...]
    null: dict[str, Any] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    only_with: dict[str, dict[str, Any]] = field(default_factory=dict)
    memory: Function | None = None
    shortcut: "Model | None" = None
    is_real: bool = False  # it gives a fit's one dataset

    @property
    def results_rule(self) -> str:
        truths = ", then a number or a vector for each truth" * bool(self.truth)
        return f"{self.name} must end `return {', '.join(self.data + self.truth)}`: its data{truths}"

    def draws(self, statistics: Function) -> Callable[[Function], Function]:
        """Declare a function that draws these statistics from their exact law, for `draw = "statistics"`.

        It returns the statistics and the true values. A setting that it does not take must be left at its default.
        """

        def declare(function: Function) -> Function:
            self.settings["draw"] = DRAW
            self.shortcut = replace(self, function=function, data=("stats",), statistics=statistics, memory=None)
            return function

        return declare


@dataclass(frozen=True)
class Sweep:
    """What a Gibbs step needs around it."""

    prior: tuple[str, ...]
    start: Function
    check: Function | None


@dataclass(eq=False, repr=False, kw_only=True)
class Method(Declaration):
    parameters: tuple[str, ...]
    extras: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    latent: tuple[str, ...] = ()
    posterior: bool = False
    sweep: Sweep | None = None

    @property
    def results(self) -> tuple[str, ...]:
        return self.parameters + self.extras

    @property
    def state_rule(self) -> str:
        names = ", ".join(self.parameters)
        return f"{self.name} and its start must each end `return {names}`: numbers or arrays, which keep their shapes"

    @property
    def results_rule(self) -> str:
        what = "a number, an array, mcsweep.estimate(...), mcsweep.draws(...) or mcsweep.undefined"
        form = " a tuple that has" * (len(self.results) > 1)
        names = " and then ".join(self.results[:5]) + " and so on" * (len(self.results) > 5)
        variants = f", in a dict with the keys {', '.join(self.variants)}" * bool(self.variants)
        fix = "A value with its standard error is mcsweep.estimate(value, se=...)"
        return f"{self.name} must return{form}, for {names}, {what}{variants}. {fix}"


@lru_cache(1024)
def arguments_of(function: Function) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)

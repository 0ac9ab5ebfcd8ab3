"""The three decorators, and what they declare. Nothing is compiled until a study needs it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from mcsweep.columns import DRAW_KEYS
from mcsweep.declare.settings import Bounds, Setting, settings_of
from mcsweep.errors import InputError, suggest
from mcsweep.measures import is_output_column

Function = Callable[..., Any]
Names = str | Iterable[str]

ENGINE_ARGUMENTS = ("rng", "shared", "stats", "level", "levels", "spread")
TRUE = "true_"
TEST = "test"  # the parameter of a method that names none
CHAIN_SETTINGS = {
    "iterations": Setting("iterations", int, 10_000, bounds=Bounds(at_least=1, at_most=10**9)),
    "burn_in": Setting("burn_in", int, 2_000, bounds=Bounds(at_least=0)),
    "thin": Setting("thin", int, 1, bounds=Bounds(at_least=1)),
}
NOISE = Bounds(at_least=0, at_most=100)
DRAW = Setting("draw", str, "observations", choices=("observations", "statistics"))


@dataclass(eq=False, repr=False, kw_only=True)
class Declaration:
    function: Function
    settings: dict[str, Setting]
    prepare: Function | None = None
    statistics: Function | None = None
    compiled: bool = True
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

    state: tuple[str, ...]
    prior: tuple[str, ...]
    start: Function
    normals: int
    uniforms: int
    gammas: Function | None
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
    def results_rule(self) -> str:
        what = "a number, an array, mcsweep.estimate(...), mcsweep.draws(...) or mcsweep.undefined"
        form = " a tuple that has" * (len(self.results) > 1)
        names = " and then ".join(self.results[:5]) + " and so on" * (len(self.results) > 5)
        variants = f", in a dict with the keys {', '.join(self.variants)}" * bool(self.variants)
        fix = "A value with its standard error is mcsweep.estimate(value, se=...)"
        return f"{self.name} must return{form}, for {names}, {what}{variants}. {fix}"


def model(
    *,
    data: Names,
    truth: Names = (),
    null: Mapping[str, Any] | None = None,
    prepare: Function | None = None,
    compiled: bool = True,
    repeatable: bool = True,
    aliases: Mapping[str, str] | None = None,
    only_with: Mapping[str, dict[str, Any]] | None = None,
    memory: Function | None = None,
) -> Callable[[Function], Model]:
    """Declare a data generator: a function of `rng` and its settings that returns its `data`, then its `truth`.

    A truth is a number or a vector. `null` gives parameters their null values, for power. `prepare` runs once a cell,
    in plain Python, and its result is the argument `shared`. `aliases` gives parameters other names that methods may
    use. `only_with` ties a setting to the values of others. `memory` gives the bytes that one dataset takes, so that an
    impossible cell is refused. `repeatable=False` admits code whose results no seed can fix.
    """

    def declare(function: Function) -> Model:
        function = _unwrapped(function)
        settings = _settings(function, prepare, skip=("rng", "shared", "levels"))
        declared = Model(
            function=function,
            settings=settings,
            prepare=prepare,
            compiled=compiled,
            repeatable=repeatable,
            data=_names(data, "data", required=True),
            truth=_names(truth, "truth"),
            null=dict(null or {}),
            aliases=dict(aliases or {}),
            only_with=dict(only_with or {}),
            memory=memory,
        )
        for name in (*settings, *declared.data, *{"levels"} & {*arguments_of(function)}):
            if name in ENGINE_ARGUMENTS or name.startswith(TRUE):
                _refuse(function, name, "is an argument that the engine supplies")
            if name in settings and (is_output_column(name) or name == "model"):
                _refuse(function, name, "collides with a column of the results")
            if name in settings and name in declared.data:
                _refuse(function, name, "is both a setting and data")
        _check_parameters(function, declared.truth)
        _check_among(function, "null", (name.partition("[")[0] for name in declared.null), declared.truth)
        _check_among(function, "aliases", declared.aliases.values(), declared.truth)
        _check_among(function, "only_with", declared.only_with, settings)
        if "shared" in arguments_of(function) and not prepare:
            raise InputError(f"{function.__name__} takes `shared`, but nothing prepares it. Add prepare=.")
        return declared

    return declare


def method(
    parameters: Names = (),
    *,
    variants: Names = (),
    extras: Names = (),
    statistics: Function | None = None,
    prepare: Function | None = None,
    compiled: bool = True,
    repeatable: bool = True,
    posterior: bool = False,
) -> Callable[[Function], Method]:
    """Declare an estimator: a function that returns one result for each of its `parameters`, and then its `extras`.

    Its arguments are matched by name with the model's data and settings, `true_<parameter>`, `rng`, `level`, `levels`,
    `spread`, `shared` (what `prepare` returned) and `stats` (what `statistics` made of the data). The others are its
    own settings. With no parameters it is a test. With `variants`, a dict with those keys stands in place of a result.
    `posterior` says that its intervals come from a posterior, whose median a fit then reports.
    """
    names, extra_names = _names(parameters, "parameters") or (TEST,), _names(extras, "extras")
    _names([*names, *extra_names], "parameters and extras")

    def declare(function: Function) -> Method:
        function = _unwrapped(function)
        _check_parameters(function, names + extra_names)
        settings = _settings(function, prepare, skip=ENGINE_ARGUMENTS)
        if "use" in settings:
            _refuse(function, "use", "is how a study names a method")
        if ("stats" in arguments_of(function)) != (statistics is not None):
            raise InputError(f"{function.__name__}: the argument `stats` and the option statistics= go together.")
        return Method(
            function=function,
            settings=settings,
            prepare=prepare,
            statistics=statistics and _unwrapped(statistics),
            compiled=compiled,
            repeatable=repeatable,
            parameters=names,
            extras=extra_names,
            variants=_names(variants, "variants"),
            posterior=posterior,
        )

    return declare


def gibbs_step(
    *,
    state: Names,
    statistics: Function,
    start: Function,
    prior: Any = None,
    normals: int = 0,
    uniforms: int = 0,
    gammas: Function | None = None,
    latent: Names = (),
    check: Function | None = None,
) -> Callable[[Function], Method]:
    """Declare one sweep of a sampler, `step(state, stats, prior, noise) -> state`, to be run in SIMD lanes.

    `statistics` reduces a dataset to a tuple of numbers. `prior` is a NamedTuple class or a dict of defaults: the
    method's settings. `start(stats, prior, spread)` gives the first state. A sweep gets `normals` standard normals,
    `uniforms` uniforms and a standard gamma for each shape in `gammas(stats, prior)`. `latent` names the parts of the
    state that only a fit reports. `check(stats, prior, iterations)` may raise a Warning, which the rows then carry.
    """
    names, hidden = _names(state, "state", required=True), _names(latent, "latent")

    def declare(function: Function) -> Method:
        function = _taking(function, "a Gibbs step", "state, stats, prior, noise")
        _check_parameters(function, names)
        if isinstance(prior, Mapping):
            settings = {name: Setting(name, default=value, optional=value is None) for name, value in prior.items()}
        else:
            settings = settings_of(prior) if prior else {}
        for name in settings.keys() & {*CHAIN_SETTINGS, "use"}:
            _refuse(function, name, "is a setting of every sampler")
        _check_among(function, "latent", hidden, names)
        counts = [
            Setting(name, int, bounds=NOISE).checked(n) for name, n in (("normals", normals), ("uniforms", uniforms))
        ]
        sweep = Sweep(
            state=names,
            prior=tuple(settings),
            start=_taking(start, "start", "stats, prior, spread"),
            normals=counts[0],
            uniforms=counts[1],
            gammas=None if gammas is None else _taking(gammas, "gammas", "stats, prior"),
            check=None if check is None else _taking(check, "check", "stats, prior, iterations"),
        )
        return Method(
            function=function,
            settings=settings | CHAIN_SETTINGS,
            statistics=_unwrapped(statistics),
            parameters=names,
            latent=hidden,
            posterior=True,
            sweep=sweep,
        )

    return declare


@lru_cache(1024)
def arguments_of(function: Function) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _unwrapped(function: Function) -> Function:
    function = getattr(function, "py_func", function)  # it may already carry @numba.njit
    if not inspect.isfunction(function):
        raise InputError(f"{function!r} is not a Python function. Write one, with def, that calls it.")
    return function


def _taking(function: Function, role: str, arguments: str) -> Function:
    if not callable(function) or len(arguments_of(_unwrapped(function))) != len(arguments.split(",")):
        shown = getattr(function, "__name__", function)
        raise InputError(f"{shown} cannot be {role}. Give a function of ({arguments}).")
    return _unwrapped(function)


def _settings(function: Function, prepare: Function | None, skip: Iterable[str]) -> dict[str, Setting]:
    own = settings_of(function)
    hook = settings_of(prepare) if prepare else {}
    return {name: own.get(name) or hook[name] for name in own | hook if name not in skip}


def _names(names: Names, role: str, required: bool = False) -> tuple[str, ...]:
    if callable(names):
        raise InputError(f'Name what {names.__name__} estimates: write @mcsweep.method("beta") above it.')
    listed = (names,) if isinstance(names, str) else tuple(names)
    if (
        (required and not listed)
        or len(set(listed)) < len(listed)
        or not all(str(name).isidentifier() for name in listed)
    ):
        raise InputError(
            f"{role} = {names!r:.200} is not allowed. Give a name, or a list of distinct names like variables'."
        )
    return listed


def _check_parameters(function: Function, names: Iterable[str]) -> None:
    for name in names:
        if name.lower() in DRAW_KEYS:
            _refuse(function, name, "collides with a column of the draws")


def _check_among(function: Function, option: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"{function.__name__}: {option} names {name!r}, which is not known. {suggest(name, known)}"
            )


def _refuse(function: Function, name: str, reason: str) -> None:
    raise InputError(f"{function.__name__}: the name {name!r} {reason}. Rename it.")

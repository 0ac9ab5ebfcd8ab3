"""The three decorators. Nothing is compiled until a study needs it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mcsweep.columns import DRAW_KEYS
from mcsweep.declare.declarations import (
    CHAIN_SETTINGS,
    ENGINE_ARGUMENTS,
    TEST,
    TRUE,
    Function,
    Method,
    Model,
    Sweep,
    arguments_of,
)
from mcsweep.declare.settings import Bounds, Setting, settings_of
from mcsweep.errors import InputError, suggest
from mcsweep.measures import is_output_column

Names = str | Iterable[str]
NOISE = Bounds(at_least=0, at_most=100)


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

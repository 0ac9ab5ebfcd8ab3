"""The three decorators. Nothing is compiled until a study needs it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mcsweep.columns import DRAW_KEYS
from mcsweep.declare.declarations import (
    CHAIN_SETTINGS,
    ENGINE_ARGUMENTS,
    STEP_ARGUMENTS,
    TEST,
    TRUE,
    Function,
    Method,
    Model,
    Sweep,
    arguments_of,
)
from mcsweep.declare.settings import REQUIRED, Setting, settings_of
from mcsweep.errors import InputError, suggest
from mcsweep.measures import is_output_column

Names = str | Iterable[str]
NO_MORE_NOISE = (
    "a Gibbs step takes `rng` in place of `noise`. Remove normals=, uniforms= and gammas=. Write rng.normal() for "
    "noise.normal[i], rng.random() for noise.uniform[i], and rng.gamma(shape) for noise.gamma[i]."
)


def model(
    *,
    data: Names,
    truth: Names = (),
    null: Mapping[str, Any] | None = None,
    prepare: Function | None = None,
    compiled: bool | None = None,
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
    compiled: bool | None = None,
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
    start: Function,
    latent: Names = (),
    statistics: Function | None = None,
    prior: Any = None,
    prepare: Function | None = None,
    check: Function | None = None,
    compiled: bool | None = None,
    **unknown: Any,
) -> Callable[[Function], Method]:
    """Declare one sweep of a sampler: a function that returns the next `state`, to be run in SIMD lanes.

    The step takes `state`, and by name what a method may take, but for `level`. So does `start`, which gives the first
    state, and `check`, which may raise a Warning for the rows to carry. `latent` names the parts of the state that
    only a fit reports. `prior`, a NamedTuple class or a dict of defaults, gathers settings into the argument `prior`.
    """
    names, hidden = _names(state, "state", required=True), _names(latent, "latent")

    def declare(function: Function) -> Method:
        if not callable(start):
            raise InputError(f"start = {start!r:.80} is not a function. Write start=lambda: {start!r:.80}.")
        functions = [_unwrapped(one) for one in (function, start, *([check] if check else []))]
        function, taken = functions[0], {name for one in functions for name in arguments_of(one)}
        if unknown.keys() & {"normals", "uniforms", "gammas"} or _uses_noise(function):
            raise InputError(f"{function.__name__}: {NO_MORE_NOISE}")
        _check_among(function, "gibbs_step", unknown, arguments_of(gibbs_step)[:-1])
        _check_parameters(function, names)
        _check_among(function, "latent", hidden, names)
        if isinstance(prior, Mapping):
            gathered = {name: Setting(name, default=value, optional=value is None) for name, value in prior.items()}
        else:
            gathered = settings_of(prior) if prior else {}
        settings = dict(gathered)
        for one in functions:
            for name, setting in _settings(one, prepare, skip=(*ENGINE_ARGUMENTS, *STEP_ARGUMENTS)).items():
                if name not in settings or (name not in gathered and settings[name].default is REQUIRED):
                    settings[name] = setting
        for name, setting in settings.items():
            if name == "use" or (name in CHAIN_SETTINGS and (name in gathered or setting.default is not REQUIRED)):
                _refuse(function, name, "is a setting of every sampler")
        if "stats" in taken and statistics is None:
            raise InputError(f"{function.__name__} takes `stats`, but has no statistics. Add statistics=.")
        return Method(
            function=function,
            settings=settings | CHAIN_SETTINGS,
            prepare=prepare,
            statistics=statistics and _unwrapped(statistics),
            compiled=compiled,
            parameters=names,
            latent=hidden,
            posterior=True,
            sweep=Sweep(tuple(gathered), functions[1], functions[2] if check else None),
        )

    return declare


def _uses_noise(step: Function) -> bool:
    return "noise" in arguments_of(step) and "rng" not in arguments_of(step)


def _unwrapped(function: Function) -> Function:
    function = getattr(function, "py_func", function)  # it may already carry @numba.njit
    if not inspect.isfunction(function):
        raise InputError(f"{function!r} is not a Python function. Write one, with def, that calls it.")
    return function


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

"""Matching each argument of a model, its methods, their statistics and their hooks with the place it comes from."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mcsweep.declare.declarations import CHAIN_SETTINGS, TRUE, Function, Model, arguments_of
from mcsweep.declare.settings import REQUIRED, read_only, settings_of
from mcsweep.errors import InputError, located
from mcsweep.program.stages import FIRST_STATE, Hook, Port, Role, Source, Stage
from mcsweep.study.entries import Entry
from mcsweep.study.study import Study

Scope = Mapping[str, Port]  # what a function may ask for
RNG, LEVEL, SPREAD = Port("rng", Source.RNG), Port("level", Source.LEVEL), Port("spread", Source.SPREAD)


class Binding:
    """The stages of one model, which may be the study's shortcut, and of every method."""

    def __init__(self, study: Study, model: Model) -> None:
        self._model, self._full = model, study.grid.model
        self.hooks: list[Port] = []
        self._cell: dict[str, Port] = {
            name: Port(name, Source.SETTING, None, s) for name, s in study.grid.settings.items()
        }
        self._cell |= {"rng": RNG, "levels": Port("levels", Source.FIXED, read_only(np.array(study.levels)))}
        self._cell |= self._prepared(model.prepare, self._cell, model.name)
        truths = {TRUE + name: TRUE + name for name in model.truth}
        aliases = {TRUE + alias: TRUE + name for alias, name in model.aliases.items() if name in model.truth}
        keys = {name: name for name in model.data} | truths | aliases
        self._replicate = self._cell | {name: Port(name, Source.VALUE, key) for name, key in keys.items()}
        ports = self._ports(model.function, self._cell, model.name)
        self.model = Stage(
            Role.MODEL,
            self._full.name,
            self._full,
            model.function,
            ports,
            (*model.data, *truths),
            None,
            model.compiled is not False,
        )
        self.statistics: dict[Function, Stage] = {}
        self.methods: dict[str, list[Stage]] = {}  # each one's stage, with any starts and check
        for label, entry in study.entries.items():
            with located(f"[methods.{entry.table}]"):
                self.methods[label] = self._method_stages(entry)

    def stages(self, labels: tuple[str, ...]) -> tuple[Stage, ...]:
        """What these methods take, in an order in which they can run."""
        own = [stage for label in labels for stage in self.methods[label]]
        return tuple(dict.fromkeys([self.model, *(s.needs for s in own if s.needs and not s.needs.entry), *own]))

    def _ports(self, function: Function, scope: Scope, user: str) -> tuple[Port, ...]:
        for name in arguments_of(function):
            if name in scope:
                continue
            if name == "shared":
                raise InputError(f"{user} takes `shared`, but nothing prepares it. Declare a hook with prepare=.")
            if name in self._full.data:
                raise InputError(f'{user} needs {name}, which draw = "statistics" does not make. Draw "observations".')
            given = [key for key, port in scope.items() if port.source in (Source.VALUE, Source.SETTING)]
            raise InputError(
                f"{user} needs {name}, which {self._model.name} does not give. It gives {', '.join(given)}."
            )
        return tuple(scope[name] for name in arguments_of(function))

    def _prepared(self, hook: Function | None, scope: Scope, user: str) -> dict[str, Port]:
        if hook is None:
            return {}
        for name in {*arguments_of(hook)} - {*scope, "shared"}:
            raise InputError(f"{user}'s hook takes {name}, but runs once a cell. It may take settings, rng and levels.")
        self.hooks.append(Port("shared", Source.SHARED, Hook(hook, self._ports(hook, scope, user))))
        return {"shared": self.hooks[-1]}

    def _statistics_of(self, entry: Entry) -> tuple[Stage, str]:
        """The stage that a method follows, and the key of its statistics."""
        function = entry.method.statistics
        if function is None or function is self._model.statistics:
            return self.model, "stats"
        if function not in self.statistics:
            defaults = {
                name: Port(name, Source.FIXED, setting.default)
                for name, setting in settings_of(function).items()
                if setting.default is not REQUIRED
            }
            ports, name = self._ports(function, defaults | self._replicate, entry.method.name), function.__name__
            key = f"statistics {len(self.statistics)}"
            self.statistics[function] = Stage(
                Role.STATISTICS, name, entry.method, function, ports, (key,), self.model, True, f"statistics {name}"
            )
        return self.statistics[function], self.statistics[function].gives[0]

    def _method_stages(self, entry: Entry) -> list[Stage]:
        method, (needs, key) = entry.method, self._statistics_of(entry)
        own = {name: Port(name, Source.FIXED, value, entry.kinds[name]) for name, value in entry.settings.items()}
        scope = self._replicate | own | {"stats": Port("stats", Source.VALUE, key), "spread": SPREAD}
        scope |= self._prepared(method.prepare, self._cell | own, method.name)
        described = Stage(
            Role.METHOD,
            entry.label,
            method,
            method.function,
            (),
            (entry.key,),
            needs,
            method.compiled is not False,
            entry.identity,
            entry,
        )
        if method.sweep:
            return self._sampler_stages(
                described, {**scope, **{n: p for n, p in self._replicate.items() if n in CHAIN_SETTINGS}}
            )
        if {"level", "levels"} <= {*arguments_of(method.function)}:
            raise InputError(f"{method.name} takes both `level` and `levels`. Keep one.")
        return [replace(described, ports=self._ports(method.function, scope | {"level": LEVEL}, method.name))]

    def _sampler_stages(self, sampler: Stage, scope: dict[str, Port]) -> list[Stage]:
        """A start for each chain, the step, and any check. In a fit the chains are cells."""
        assert sampler.entry and sampler.entry.method.sweep
        entry, sweep = sampler.entry, sampler.entry.method.sweep
        kinds, name = {name: entry.kinds[name] for name in sweep.prior}, entry.method.name
        scope["prior"] = Port("prior", Source.FIXED, tuple(entry.settings[name] for name in kinds), kinds)
        chains, stages = 1 if self._model.is_real else entry.settings["chains"], list[Stage]()
        for chain, spread in enumerate(np.linspace(-1, 1, chains).tolist()):
            own = scope | ({"spread": Port("spread", Source.FIXED, spread)} if chains > 1 else {})
            ports, needs = (
                self._ports(sweep.start, own, f"the start of {name}"),
                stages[-1] if stages else sampler.needs,
            )
            gives, stream = (f"start {chain} of {entry.label}",), f"{entry.identity} start {chain}"
            stages.append(
                replace(
                    sampler, role=Role.START, function=sweep.start, ports=ports, gives=gives, needs=needs, stream=stream
                )
            )
        starts = [Port(f"{FIRST_STATE}{chain}", Source.VALUE, stage.gives[0]) for chain, stage in enumerate(stages)]
        ports = self._ports(sampler.function, scope | {"state": starts[0]}, name)
        stages.append(
            replace(sampler, ports=(*(port for port in ports if port is not starts[0]), *starts), needs=stages[-1])
        )
        if sweep.check:
            ports = self._ports(sweep.check, scope, f"the check of {name}")
            stages.append(
                replace(
                    sampler,
                    role=Role.CHECK,
                    function=sweep.check,
                    ports=ports,
                    gives=(),
                    stream=f"{entry.identity} check",
                )
            )
        return stages

"""Stages in plain Python, a replicate at a time."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mcsweep.declare.answers import Draws, Estimate, real
from mcsweep.declare.declarations import Method, Model
from mcsweep.declare.fits import Fit, as_estimate
from mcsweep.execute import crashes
from mcsweep.execute.batch import Batch, Values
from mcsweep.execute.constants import Constants
from mcsweep.execute.copies import private, unshared
from mcsweep.execute.plain_chains import run_chains
from mcsweep.execute.python_random import PythonRandom, StreamUse
from mcsweep.execute.recorder import Recorder
from mcsweep.program.stages import Role, Source, Stage
from mcsweep.study.cells import Cell

NOT_ABOUT_THE_DATA = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


class _Call(NamedTuple):
    """How a stage is called throughout one cell."""

    arguments: dict[str, Any]
    from_values: list[tuple[str, str]]  # the other arguments, and their keys
    copies_shared: bool  # a list or a DataFrame, unlike an array, cannot be made read-only
    key: np.ndarray  # of its stream
    key_address: int
    whereabouts: bytes


class PlainCaller(ExitStack):
    """While open, it holds Python's random state, its warnings and the signals of a crash."""

    def __init__(self, constants: Constants, batch: Batch, uses: dict[Stage, dict[Any, StreamUse]] | None) -> None:
        super().__init__()
        self._constants, self._batch, self._uses = constants, batch, uses
        self._recorder = Recorder(constants.study.levels, batch.rows)
        self._calls = lru_cache(2 * len(batch.layout.of))(self._call_for)

    def __enter__(self) -> "PlainCaller":
        self._random = self.enter_context(PythonRandom())
        self._caught: Any = self.enter_context(warnings.catch_warnings(record=True))
        self.enter_context(np.errstate(all="warn", under="ignore"))
        self.enter_context(crashes.reported())
        warnings.simplefilter("always")
        return self

    def _call_for(self, stage: Stage, cell: Cell) -> _Call:
        direct = {Source.RNG: self._random.rng, Source.LEVEL: None}
        arguments = {
            port.name: direct[port.source] if port.source in direct else self._constants.value(cell, port)
            for port in stage.ports
            if port.source is not Source.VALUE
        }
        from_values = [(port.name, port.link) for port in stage.ports if port.source is Source.VALUE]
        shared, key = arguments.get("shared"), np.array(self._constants.key(cell, stage))
        whereabouts = crashes.whereabouts(str(stage), self._constants.study.grid.describe(cell))
        return _Call(arguments, from_values, unshared(shared) is not shared, key, key.ctypes.data, whereabouts)

    def run(self, stage: Stage, cell: Cell, replicate: int, slot: int, values: Values) -> bool:
        """Add a stage's values to the replicate's, write its rows, and return whether it worked."""
        call, levels = self._calls(stage, cell), self._constants.study.levels
        by_level, worked = "level" in call.arguments and stage.role is Role.METHOD, True

        def invoke() -> Any:
            arguments = call.arguments | {name: private(values[key]) for name, key in call.from_values}
            if call.copies_shared:
                arguments["shared"] = unshared(arguments["shared"])
            if by_level:
                arguments["level"] = levels[level]
            if stage.is_sampler:
                return run_chains(stage, arguments, [one is not None for one in self._batch.layout.targets[stage]])
            return stage.function(**arguments)

        self._recorder.jitter[0] = (self._constants.salt + call.key.item(0) * stage.is_random + replicate) % 2**64
        crashes.note(call.whereabouts, replicate)
        try:
            for level in range(len(levels) if by_level else 1):  # every level sees the same random numbers
                returned = self._random.repeatably(call.key_address, replicate, invoke)
                if self._uses is not None:
                    self._uses.setdefault(stage, {})[cell, replicate] = self._random.use()
                self._keep(stage, cell, returned, values, slot, level, 1 if by_level else len(levels))
        except (Exception, SystemExit) as error:
            self._batch.report(stage, [slot], error)
            worked = False
        if self._caught:
            relevant = (caught.message for caught in self._caught if not isinstance(caught.message, NOT_ABOUT_THE_DATA))
            if (warning := next(relevant, None)) is not None:
                self._batch.report(stage, [slot], warning, is_warning=True)
            self._caught.clear()
        return worked

    def _keep(self, stage: Stage, cell: Cell, returned: Any, values: Values, slot: int, *levels: int) -> None:
        if stage.role is Role.MODEL:
            data, truths = _dataset(cell.model, returned)
            values.update(zip(stage.gives, [*data, *truths], strict=True))
            self._recorder.write_truths(truths, self._batch.layout.targets[stage], slot)
        elif stage.role is Role.METHOD and stage.entry:
            results = _results(stage.entry.method, returned)
            values.setdefault(stage.gives[0], results)
            self._recorder.write_results(results, self._batch.layout.targets[stage], slot, *levels)
        elif stage.gives:
            values[stage.gives[0]] = private(returned)


def _dataset(model: Model, returned: Any) -> tuple[list[Any], list[Any]]:
    """The data and the truths, copied, since a model may use its arrays again. Real data never change."""
    count = len(model.data + model.truth)
    members = (returned,) if count == 1 and not (type(returned) is tuple and len(returned) == 1) else returned
    if not isinstance(members, tuple) or len(members) != count:
        raise TypeError(model.results_rule)
    data = list(members[: len(model.data)] if model.is_real else map(private, members[: len(model.data)]))
    return data, [private(_real(truth, model)) for truth in members[len(model.data) :]]


def _real(value: Any, declared: Model | Method) -> Any:
    if not isinstance(value, float) and np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(declared.results_rule)
    return real(value)


def _results(method: Method, returned: Any) -> list[Any]:
    """The results of each variant in turn. native.returns does the same to a compiled method's."""
    if isinstance(returned, Estimate | float) and len(method.results) == 1 and not method.variants:
        return [returned]
    by_variant = [list(_results_in(method, returned, variant)) for variant in method.variants or [""]]
    by_variant = [[None] * len(method.results) if len(own) == 1 and own[0] is None else own for own in by_variant]
    has_dict = any(isinstance(item, Mapping) for item in (returned if isinstance(returned, tuple) else [returned]))
    if any(len(own) != len(method.results) for own in by_variant) or (
        method.variants and not has_dict and any(map(_is_defined, by_variant[0][: len(method.parameters)]))
    ):
        raise TypeError(method.results_rule)
    return [result for own in by_variant for result in own]


def _is_defined(result: Any) -> bool:
    return not (result is None or (isinstance(result, float) and result != result))


def _results_in(method: Method, returned: Any, variant: str) -> Iterator[Any]:
    if isinstance(returned, Mapping):
        if not variant:
            raise TypeError(f"{method.results_rule}. A dict needs the declaration variants={list(returned)}")
        if returned.keys() != set(method.variants):
            raise TypeError(f"the dict has the keys {', '.join(map(str, returned))}, but {method.results_rule}")
        yield from _results_in(method, returned[variant], variant)
    elif isinstance(returned, Fit):
        yield as_estimate(returned)
    elif returned is None or isinstance(returned, Estimate | Draws):
        yield returned
    elif isinstance(returned, tuple):
        for item in returned:
            yield from _results_in(method, item, variant)
    else:
        yield _real(returned, method)

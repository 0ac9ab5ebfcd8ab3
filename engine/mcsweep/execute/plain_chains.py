"""A Gibbs step that cannot be compiled, run in plain Python."""

from typing import Any

import numpy as np

from mcsweep.declare.answers import ABSENT, Draws
from mcsweep.declare.declarations import arguments_of
from mcsweep.execute.copies import private
from mcsweep.program.stages import Source, Stage, named_tuple


def _state(stage: Stage, returned: Any, before: Any = None) -> Any:
    assert stage.entry
    method = stage.entry.method
    members = returned if isinstance(returned, tuple) else (returned,)
    if len(members) != len(method.parameters) or (
        before and list(map(np.shape, members)) != list(map(np.shape, before))
    ):
        raise TypeError(method.state_rule)
    return named_tuple(method.parameters)(*(np.array(x) if np.ndim(x) else x for x in members))


def run_chains(stage: Stage, arguments: dict[str, Any], wanted: list[bool]) -> tuple[Draws | None, ...]:
    """Each wanted variable's draws."""
    assert stage.entry
    settings, names = stage.entry.settings, arguments_of(stage.function)
    kept: list[list[Any]] = [[] for _ in wanted]
    for start in stage.starts:
        state = _state(stage, arguments[start.name])
        given = arguments | {
            port.name: private(arguments[port.name]) for port in stage.ports if port.source is Source.VALUE
        }
        for sweep in range(1 - settings["burn_in"], stage.entry.kept_draws * settings["thin"] + 1):
            given["state"] = state
            state = _state(stage, stage.function(**{name: given[name] for name in names}), state)
            for own, x, is_wanted in zip(kept, state, wanted, strict=True):
                if is_wanted and sweep > 0 and sweep % settings["thin"] == 0:
                    own.append(np.array(x, float))
    return tuple(
        Draws(np.array(own), ABSENT, *stage.entry.summarised, len(stage.starts)) if own else None for own in kept
    )

"""One dataset through one method, with everything kept: the step that `fit` and `replay` share."""

from typing import Any, NamedTuple

import numpy as np

from mcsweep.analysis.posteriors import Fitted
from mcsweep.columns import STATUS
from mcsweep.declare.results import Estimate
from mcsweep.running.pilot import culprit_of, traceback_of
from mcsweep.running.plain import each_result
from mcsweep.running.simulator import Simulator
from mcsweep.storage.plan import Segment


class Inspection(NamedTuple):
    fitted: list[Fitted]
    dataset: dict[Any, Any]
    rows: np.ndarray  # the first chain's
    message: str  # of an exception or a warning
    traceback: str


def inspect_method(simulator: Simulator, label: str, chains: list[Segment]) -> Inspection:
    """A method that is not a Gibbs step runs once, and again for the other chains only if it returns draws."""
    study = simulator.study
    variant = study.variants[label]
    method = variant.method
    for segments in [chains] if method.sweep or len(chains) == 1 else [chains[:1], chains]:
        batch = simulator.run(segments, (label,), details=True)
        datasets = batch.details or []
        failed = np.flatnonzero(batch.rows[:, 0, STATUS] < 0)
        returned = [None if len(failed) else _as_declared(details.get(variant)) for details in datasets]
        results = [each_result(method, result) for result in returned]
        by_parameter = batch.rows[0].reshape(len(variant.parameters), len(study.levels), -1).copy()
        fitted = [
            Fitted(label, name, method.posterior, rows, [chain[place] for chain in results])
            for (name, place), rows in zip(variant.parameters.items(), by_parameter, strict=True)
        ]
        if all(one.draws is None for one in fitted):
            break
    message, traceback = next(iter(batch.messages.values()), ""), ""
    for slot in failed[:1]:
        message = batch.messages[slot * batch.rows.shape[1]]
        traceback = traceback_of(batch.errors[message], culprit_of(batch.rows[slot, 0], study.grid.model, method))
    return Inspection(fitted, datasets[0], batch.rows[0].copy(), message, traceback)


def _as_declared(result: Any) -> Any:
    """A result that was read back from compiled code, with its Estimates restored."""
    if getattr(result, "_fields", None) == Estimate._fields:
        return Estimate(*result)
    return tuple(map(_as_declared, result)) if isinstance(result, tuple) else result

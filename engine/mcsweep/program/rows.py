"""Where each stage's outputs go among a replicate's rows, given the lengths of the cell's vectors."""

import numpy as np

from mcsweep.program.stages import Role, Stage
from mcsweep.storage.design import Lengths, Series, element, index_of, vector_of


class RowLayout:
    """The first stage is the model. A target, for each output of a stage, is as kernels.writers describes it."""

    def __init__(self, stages: tuple[Stage, ...], lengths: Lengths, levels: tuple[float, ...]) -> None:
        self.series: list[Series] = []
        self.targets: dict[Stage, list[np.ndarray | None]] = {}  # None where no row wants the output
        self._lengths, self._level, spans = dict(lengths), levels[0], {}
        for stage in stages:
            if stage.role is Role.METHOD and stage.entry:
                first = len(self.series)
                self.series += stage.entry.design.series(lengths, levels)
                spans[stage.entry] = np.arange(first, len(self.series))
                self.targets[stage] = self._result_targets(stage, first)
        self.targets[stages[0]], self.has_truth = self._truth_targets(stages[0])
        posteriors = [row for entry, own in spans.items() if entry.method.posterior for row in own]
        self.posteriors = np.array(posteriors, np.int64)
        self.of = {s: spans.get(s.entry, np.empty(0, int)) for s in stages if s.entry}  # the rows that it can spoil
        for stage in (stage for stage in stages if not stage.entry):
            spoilt = [spans[other.entry] for other in self.targets if other.entry and other.depends_on(stage)]
            self.of[stage] = np.concatenate([np.empty(0, int), *spoilt])

    def _result_targets(self, stage: Stage, first: int) -> list[np.ndarray | None]:
        assert stage.entry
        indices, targets = {one: row for row, one in enumerate(self.series[first:], first)}, list[np.ndarray | None]()
        posterior = stage.entry.method.posterior
        for method in stage.entry.design.methods:
            for name in stage.outputs:
                length = self._lengths.get(name, -1)
                names = [name] if length < 0 else [element(name, j) for j in range(length)]
                rows = [indices.get(Series(method, parameter, self._level), -1) for parameter in names]
                targets.append(
                    np.array([len(targets), length, posterior, *rows]) if max(rows, default=-1) >= 0 else None
                )
        return targets

    def _truth_targets(self, model: Stage) -> tuple[list[np.ndarray | None], np.ndarray]:
        pairs: dict[str, list[int]] = {name: [] for name in model.outputs}
        for row, one in enumerate(self.series):
            if (name := vector_of(one.parameter)) in pairs:
                pairs[name] += row, index_of(one.parameter)
        targets = [
            np.array([number, self._lengths.get(name, -1), 0, len(own) // 2, *own]) if own else None
            for number, (name, own) in enumerate(pairs.items())
        ]
        return targets, np.array([vector_of(one.parameter) in pairs for one in self.series], np.int64)

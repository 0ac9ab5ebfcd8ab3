"""The studies that the cases run, and the answers that the peers must reproduce."""

import json
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import mcsweep

from .peers.workloads import BETA, HYPERPRIOR, ITERATIONS, MEASURES, MIDGE, MIDGE_PRIOR, SEED, WING_LENGTHS

Study = dict[str, Any]


class Answers(NamedTuple):
    figures: dict[Any, tuple[float, float]]  # each value and its Monte Carlo standard error
    work: float


def study(data: dict[str, Any], methods: dict[str, Any], **options: Any) -> Study:
    return {"seed": SEED, **options, "data": data, "methods": methods}


def genotype(methods: dict[str, Any], **settings: Any) -> Study:
    data = {"model": "genotype", "n": [5, 50, 500], "sigma2": [0.5, 15], "beta": BETA}
    return study(data | settings, methods, parameters=["beta"])


def midge(methods: dict[str, Any]) -> Study:
    data = {"model": "normal_mean", "n": 9, "sigma2": MIDGE.rss / 8, "theta": MIDGE.slope}
    return study(data, methods, parameters=["theta"])


def variances(count: int) -> list[float]:
    return [0.5 + i / 8 for i in range(count)]


def cells(study: Study) -> int:
    return prod(len(value) for value in study["data"].values() if isinstance(value, list))


def to_toml(study: Study, path: Path) -> Path:
    def lines(table: dict[str, Any], *keys: str) -> Iterator[str]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield f"[{'.'.join((*keys, key))}]"
                yield from lines(value, *keys, key)
            else:
                yield f"{key} = {json.dumps(value)}"

    path.write_text("\n".join(lines(study)))
    return path


GIBBS, CLOSED_FORM = {"gibbs": {}}, {"mle": {}, "bayes_known": {}}
_PRIOR = {"prior_mean": MIDGE_PRIOR.mean, "prior_sd": MIDGE_PRIOR.sd, "nu0": MIDGE_PRIOR.nu0}
G = midge({"gibbs": _PRIOR | {"s0_sq": MIDGE_PRIOR.s0_sq}})
HIERARCHICAL = midge({"gibbs_hierarchical": _PRIOR | dict(zip("acd", HYPERPRIOR, strict=True))})
S, C, STATISTICS = genotype(GIBBS), genotype(CLOSED_FORM), genotype(CLOSED_FORM, draw="statistics")


def midge_answers(sampler: Study, chains: int = 16) -> Answers:
    """A run simulates its data, so the posterior on the real wing lengths comes from a fit."""
    fit = study({"y": "y"}, sampler["methods"], chains=chains)
    rows = mcsweep.fit(fit, data={"y": list(WING_LENGTHS)}).summary.to_pylist()
    return Answers({row["parameter"]: (row["estimate"], row["mcse"]) for row in rows}, chains * ITERATIONS)


def genotype_answers(study: Study, replicates: int) -> Answers:
    rows = mcsweep.run(study, replicates=replicates, summary_only=True).summary.to_pylist()
    figures = {
        (row["n"], row["sigma2"], row["method"], name): (row[name], row[f"{name}_mcse"])
        for row in rows
        for name in MEASURES
    }
    return Answers(figures, replicates * cells(study))


def standard_error(study: Study, replicates: int = 300) -> Answers:
    """Of the first parameter."""
    row = mcsweep.run(study, replicates=replicates, summary_only=True).summary.to_pylist()[0]
    return Answers({"se": (row["model_se"], row["model_se_mcse"])}, replicates)


class Sampler(NamedTuple):
    """An example in examples/gibbs, at one size."""

    file: str
    model: str
    sizes: dict[str, int]
    parameters: int

    @property
    def study(self) -> Study:
        path = Path(__file__).parents[1] / "examples" / "gibbs" / f"{self.file}.py"
        return study({"model": f"{path}:{self.model}", **self.sizes}, {"gibbs": {"use": f"{path}:{self.file}"}})

    def answers(self, replicates: int = 256) -> Answers:
        rows = mcsweep.run(self.study, replicates=replicates, summary_only=True).summary.to_pylist()
        return Answers(
            {place: (row["width"], row["width_mcse"]) for place, row in enumerate(rows)}, replicates * ITERATIONS
        )

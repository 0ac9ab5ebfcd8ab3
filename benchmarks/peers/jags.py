"""JAGS through rjags, with a model built for each chain, as its users must for each new dataset."""

from . import rscript
from .workloads import GIBBS, Outcome, midge_outcome, study_outcome

SCRIPT = "jags.R"
PACKAGES = ("rjags",)


def available() -> bool:
    return rscript.find(PACKAGES) is not None


def sweeps(chains: int) -> Outcome:
    return midge_outcome(*rscript.run(SCRIPT, PACKAGES, "sweeps", chains))


def gibbs_study(replicates: int) -> Outcome:
    seconds, totals = rscript.run(SCRIPT, PACKAGES, "gibbs_study", replicates)
    return study_outcome(seconds, GIBBS, totals)

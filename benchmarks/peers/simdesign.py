"""R's SimDesign, with MCMCpack's compiled sampler for the Gibbs workloads."""

from . import rscript
from .workloads import CLOSED_FORM, GIBBS, Outcome, midge_outcome, study_outcome

SCRIPT = "simdesign.R"
PACKAGES = ("SimDesign", "MCMCpack")


def available() -> bool:
    return rscript.find(PACKAGES) is not None


def sweeps(chains: int) -> Outcome:
    return midge_outcome(*rscript.run(SCRIPT, PACKAGES, "sweeps", chains))


def gibbs_study(replicates: int) -> Outcome:
    seconds, totals = rscript.run(SCRIPT, PACKAGES, "gibbs_study", replicates)
    return study_outcome(seconds, GIBBS, totals)


def closed_form_study(replicates: int) -> Outcome:
    seconds, totals = rscript.run(SCRIPT, PACKAGES, "closed_form_study", replicates)
    return study_outcome(seconds, CLOSED_FORM, totals)

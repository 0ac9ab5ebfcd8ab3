"""Single-threaded, float64 implementations of the benchmark workloads that share no code with the engine.

Each peer has `available()` and whichever it supports of `sweeps(chains)`, `hierarchical_sweeps(chains)`,
`gibbs_study(replicates)` and `closed_form_study(replicates)`. `workloads` defines them and their `Outcome`.
"""

from types import ModuleType

from . import gsl, jags, numba_generator, numpy_vectorised, simdesign

PEERS: dict[str, ModuleType] = {
    "gsl": gsl,
    "numba_generator": numba_generator,
    "numpy_vectorised": numpy_vectorised,
    "jags": jags,
    "simdesign": simdesign,
}

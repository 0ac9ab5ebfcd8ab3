"""C++ with the GNU Scientific Library: `gsl.cpp`, built on first use and called through ctypes."""

import ctypes
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from . import workloads
from .workloads import CELLS, CLOSED_FORM, GIBBS, SEED, Outcome, midge_outcome, study_outcome

FLAGS = ("-std=c++17", "-O3", "-march=native", "-fno-math-errno", "-DHAVE_INLINE", "-shared", "-fPIC")
CONSTANTS = ("BETA", "BURN_IN", "KEPT", "TAIL", "MIDGE", "MIDGE_PRIOR", "GENOTYPE_PRIOR")


def _define(name: str) -> str:
    value = getattr(workloads, name)
    literal = "{" + ",".join(map(str, value)) + "}" if isinstance(value, tuple) else value
    return f"-D{name}={literal}"


@cache
def _library() -> ctypes.CDLL:
    gsl = shlex.split(subprocess.check_output(["gsl-config", "--cflags", "--libs"], text=True))
    with TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".cpp"), str(Path(folder, "peer.so"))
        subprocess.run(["c++", *FLAGS, *map(_define, CONSTANTS), source, "-o", built, *gsl], check=True)
        library = ctypes.CDLL(built)
    long, out = ctypes.c_long, np.ctypeslib.ndpointer(np.float64, flags="C")
    library.sweeps.argtypes = [long, long, out]
    library.gibbs_cell.argtypes = library.closed_form_cell.argtypes = [long, long, long, ctypes.c_double, out]
    return library


def _study(function: str, methods: tuple[str, ...], replicates: int) -> Outcome:
    run_cell, totals = getattr(_library(), function), np.zeros((len(CELLS), len(methods), 5))
    start = perf_counter()
    for i, (n, sigma2) in enumerate(CELLS):
        run_cell(SEED + i, replicates, n, sigma2, totals[i])
    return study_outcome(perf_counter() - start, methods, totals)


def available() -> bool:
    return all(shutil.which(program) for program in ("c++", "gsl-config"))


def sweeps(chains: int) -> Outcome:
    library, means = _library(), np.zeros(2)
    start = perf_counter()
    library.sweeps(SEED, chains, means)
    return midge_outcome(perf_counter() - start, means)


def gibbs_study(replicates: int) -> Outcome:
    return _study("gibbs_cell", GIBBS, replicates)


def closed_form_study(replicates: int) -> Outcome:
    return _study("closed_form_cell", CLOSED_FORM, replicates)

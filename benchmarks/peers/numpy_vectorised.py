"""NumPy alone, vectorised across chains or replicates, with noise drawn in blocks that fit in cache."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
from numpy.random import SFC64, Generator
from scipy.special import ndtri, stdtrit

from .intervals import summarise, tally
from .workloads import (
    BETA,
    BURN_IN,
    CELLS,
    CLOSED_FORM,
    GENOTYPE_PRIOR,
    GIBBS,
    ITERATIONS,
    KEPT,
    MIDGE,
    MIDGE_PRIOR,
    SEED,
    TAIL,
    Array,
    Outcome,
    Prior,
    midge_outcome,
    study_outcome,
)

BLOCK = 16  # sweeps whose noise is drawn at once; divides ITERATIONS and BURN_IN
CHAINS = 4096  # most chains in lockstep
REPLICATES = 512  # most replicates of each cell in lockstep: 200 MB of draws
OBSERVATIONS = 32_768  # observations drawn at once


def _batches(total: int, most: int) -> list[int]:
    """Nearly equal sizes, since a short last batch would pay the interpreter as much as a full one."""
    count = -(-total // most)
    return [(total + i) // count for i in range(count)]


def _simulate(rng: Generator, replicates: int, n: int, sigma2: float) -> tuple[Array, Array, Array]:
    """Sxx, the slope and RSS of each replicate."""
    x = rng.integers(3, size=(replicates, n), dtype=np.uint32).astype(np.float64)
    y = rng.standard_normal((replicates, n))
    y *= np.sqrt(sigma2)
    y += BETA * x
    sxx, sxy, syy = (np.einsum("ij,ij->i", a, b) for a, b in ((x, x), (x, y), (y, y)))
    slope = sxy / np.maximum(sxx, 1)  # Sxx is a whole number, and Sxy is 0 when it is
    return sxx, slope, syy - slope * sxy


def _gibbs(rng: Generator, sizes: list[float], data: Array, prior: Prior) -> Iterator[tuple[Array, Array]]:
    """Blocks of kept draws of b and the precision. `data` is (Sxx, slope, RSS) by cell by chain; `sizes` is each n."""
    sxx, slope, rss = data.reshape(3, -1)
    prior_precision = 1 / prior.sd**2
    pull, half_sxx, least_rate = (prior.mean - slope) * prior_precision, sxx / 2, (rss + prior.nu0 * prior.s0_sq) / 2
    shapes, chains = (np.array(sizes) + prior.nu0) / 2, data.shape[-1]
    precision = np.repeat(shapes, chains) / least_rate
    for done in range(0, ITERATIONS, BLOCK):
        # Each sweep overwrites its noise with its draws, working with the offset b - slope.
        offsets = rng.standard_normal((BLOCK, sxx.size))
        precisions = np.hstack([rng.standard_gamma(shape, (BLOCK, chains)) for shape in shapes])
        for offset, gamma in zip(offsets, precisions, strict=True):
            weight = precision * sxx + prior_precision
            offset *= np.sqrt(weight)
            offset += pull
            offset /= weight
            precision = np.divide(gamma, half_sxx * offset * offset + least_rate, out=gamma)
        if done >= BURN_IN:
            offsets += slope
            yield offsets, precisions


def available() -> bool:
    return True


def sweeps(chains: int) -> Outcome:
    start = perf_counter()
    rng, sums = Generator(SFC64(SEED)), np.zeros(2)
    for size in _batches(chains, CHAINS):
        data = np.repeat(MIDGE[1:], size).reshape(3, 1, size)
        for theta, precision in _gibbs(rng, [MIDGE.n], data, MIDGE_PRIOR):
            sums += theta.sum(), (1 / precision).sum()
    return midge_outcome(perf_counter() - start, sums / (chains * KEPT))


def gibbs_study(replicates: int) -> Outcome:
    start = perf_counter()
    rng, totals = Generator(SFC64(SEED)), np.zeros((len(CELLS), 5))
    for size in _batches(replicates, REPLICATES):
        # All cells advance together, which spreads the cost of each call over six times as many chains.
        data = np.stack([_simulate(rng, size, *cell) for cell in CELLS], axis=1)
        draws = np.empty((len(CELLS) * size, KEPT))
        for i, (beta, _) in enumerate(_gibbs(rng, [n for n, _ in CELLS], data, GENOTYPE_PRIOR)):
            draws[:, i * BLOCK : (i + 1) * BLOCK] = beta.T
        totals += [tally(*summarise(cell)) for cell in np.split(draws, len(CELLS))]
    return study_outcome(perf_counter() - start, GIBBS, totals)


def closed_form_study(replicates: int) -> Outcome:
    start = perf_counter()
    rng, prior, totals = Generator(SFC64(SEED)), GENOTYPE_PRIOR, np.zeros((len(CELLS), 2, 5))
    for (mle, bayes), (n, sigma2) in zip(totals, CELLS, strict=True):
        t, z = stdtrit(n - 1, 1 - TAIL), ndtri(1 - TAIL)
        for size in _batches(replicates, OBSERVATIONS):
            sxx, slope, rss = np.hstack([_simulate(rng, k, n, sigma2) for k in _batches(size, OBSERVATIONS // n)])
            defined = sxx > 0
            estimate, half = slope[defined], t * np.sqrt(rss[defined] / ((n - 1) * sxx[defined]))
            mle += tally(estimate, estimate - half, estimate + half)
            v = 1 / (sxx / sigma2 + 1 / prior.sd**2)
            estimate, half = v * (sxx * slope / sigma2 + prior.mean / prior.sd**2), z * np.sqrt(v)
            bayes += tally(estimate, estimate - half, estimate + half)
    return study_outcome(perf_counter() - start, CLOSED_FORM, totals)

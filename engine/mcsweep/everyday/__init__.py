"""Everyday NumPy and SciPy that Numba lacks, or is slow at. Importing this teaches it to the compiler."""

from mcsweep.everyday import lists, matrices, reductions, special, speed
from mcsweep.random import distributions

__all__ = ["distributions", "lists", "matrices", "reductions", "special", "speed"]

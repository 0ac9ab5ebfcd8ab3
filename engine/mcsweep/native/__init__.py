"""Numba's internals, kept here so that the rest of the engine reads as statistics."""

"""A study bound into stages whose every argument has a source. All executors run this, and it knows no Numba."""

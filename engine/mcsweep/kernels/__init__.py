"""Compiled code that does the work: the driver, chains in lanes, results into rows, rows into sums."""

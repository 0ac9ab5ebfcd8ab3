"""The built-in models. Both are y = coefficient x + e, so one set of statistics serves every method."""

"""The built-in methods, declared as users declare theirs. Gamma(shape, rate) throughout; b is the coefficient."""

"""A Monte Carlo engine for coverage studies."""

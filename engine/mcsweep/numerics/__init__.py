"""Sums, sorting, small matrices and roots, in vector code whose bits do not depend on the processor."""

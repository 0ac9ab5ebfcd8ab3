"""A compiler from a function in ordinary NumPy, written for one replicate, to code that does many in SIMD lanes."""

"""Exact answers and slow, obvious twins. Nothing here imports mcsweep."""

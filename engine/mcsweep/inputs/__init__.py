"""The one place that reads users' data tables."""

from mcsweep.inputs.sources import read_columns

__all__ = ["read_columns"]

"""The one place that reads users' data tables."""

from mcsweep.inputs.sources import number_types, read_columns, read_mixed

__all__ = ["number_types", "read_columns", "read_mixed"]

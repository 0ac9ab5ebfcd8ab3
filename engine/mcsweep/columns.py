"""The names in mcsweep's tables, and the layout of a row while it is in the engine."""

# A row in the engine is eight floats, with NaN for what does not exist.
ROW = ("truth", "estimate", "se", "lower", "upper", "p_value", "ess", "status")
TRUTH, ESTIMATE, SE, LOWER, UPPER, P_VALUE, ESS, STATUS = range(FIELDS := len(ROW))

# The status is OK or UNDEFINED, plus WARNED if there was a warning. An error is any negative number.
OK, UNDEFINED, WARNED, ERROR = 0.0, 1.0, 2.0, -1.0

SERIES_KEYS = ("method", "parameter", "level")
ESTIMATE_COLUMNS = (
    *("replicate", *SERIES_KEYS, "truth", "estimate", "se", "lower", "upper"),
    *("covered", "status", "ess", "p_value", "message"),
)
DRAW_KEYS = ("method", "chain", "draw")

"""The names in mcsweep's tables, and the layout of a row while it is in the engine."""

# A row in the engine is some floats, with NaN for what does not exist.
ROW = ("truth", "estimate", "se", "lower", "upper", "p_value", "ess", "rank", "rhat", "poorly_mixed", "status")
TRUTH, ESTIMATE, SE, LOWER, UPPER, P_VALUE, ESS, RANK, RHAT, POORLY_MIXED, STATUS = range(FIELDS := len(ROW))
REASON = ESS  # until its batch is finished, this field of an undefined row may say why a fit failed

# The status is OK or UNDEFINED, plus WARNED if there was a warning. An error is any negative number.
OK, UNDEFINED, WARNED, ERROR = 0.0, 1.0, 2.0, -1.0

# A target says where an output goes: its number, its length (-1 for a number), whether an Estimate is a posterior, and
# then each element's first row.
NUMBER, LENGTH, POSTERIOR, ROWS = range(4)

SERIES_KEYS = ("method", "parameter", "level")
ESTIMATE_COLUMNS = (
    *("replicate", *SERIES_KEYS, "truth", "estimate", "se", "lower", "upper"),
    *("covered", "status", "ess", "p_value", "message", "rank", "rhat", "poorly_mixed"),
)
DRAW_KEYS = ("method", "chain", "draw")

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
MEASURES = (
    *("bias", "relative_bias", "empirical_se", "mse", "rmse", "model_se", "relative_se_error"),
    *("coverage", "truth_below", "truth_above", "bias_eliminated_coverage", "width", "interval_score"),
    *("power", "power_given_ok", "relative_precision", "coverage_difference", "width_difference"),
)
WILSON_MEASURES = ("coverage", "power")
SUMMARY_FIGURES = (
    *("replicates", "failed", "warned", "min_ess"),
    *(
        measure + suffix
        for measure in MEASURES
        for suffix in ("", "_mcse", *(("_lower", "_upper") if measure in WILSON_MEASURES else ()))
    ),
)
DRAW_KEYS = ("method", "chain", "draw")


def is_output_column(name: str) -> bool:
    """Case is ignored, as it is by SQL."""
    return name.lower() in ESTIMATE_COLUMNS + SUMMARY_FIGURES or name.lower().startswith("method_")

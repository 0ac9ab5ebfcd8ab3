"""One dataset's results as a fit's summary and draws. The diagnostics are ArviZ's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mcsweep.columns import ESTIMATE, FIELDS, LOWER, ROW, SE, UPPER
from mcsweep.declare.answers import ABSENT, STUDENT_T, Draws, Estimate
from mcsweep.errors import InputError
from mcsweep.kernels.intervals import MEMO_SIZE, write_estimate
from mcsweep.kernels.samples import write_sample
from mcsweep.storage import arrays

FIGURES = ("level", "estimate", "se", "lower", "median", "upper", "mcse", "ess_bulk", "ess_tail", "rhat", "p_value")


class Fitted(NamedTuple):
    """One method's result for one parameter."""

    method: str
    parameter: str
    posterior: bool
    rows: np.ndarray  # the first chain's, by level
    results: list[Any]  # each chain's: Draws, an Estimate, None, or a bare estimate

    @property
    def draws(self) -> np.ndarray | None:
        shapes = {result.values.shape if isinstance(result, Draws) else None for result in self.results}
        if len(shapes) > 1:
            raise InputError(f"{self.method} must return as many draws of {self.parameter} from every chain.")
        return None if None in shapes else np.array([result.values for result in self.results], float)


def _pooled(draws: np.ndarray, how: Draws, levels: Sequence[float]) -> tuple[np.ndarray, dict[str, float]]:
    from arviz_stats.base import array_stats

    rows = np.full((1 + len(levels), FIELDS), np.nan)
    write_sample(draws.flatten(), draws.size, ABSENT, ABSENT, True, False, 1, 0, np.array(levels[:1]), 1, rows[0])
    write_sample(
        draws.flatten(),
        draws.size,
        how.estimate,
        how.acceleration,
        how.by_median,
        how.shortest,
        1,
        0,
        np.array(levels),
        len(levels),
        rows[1:],
    )
    if not 0 < rows[0, SE] < math.inf:
        return rows[1:], {"median": rows[0, ESTIMATE]}
    scale = 2.0 ** math.frexp(rows[0, SE])[1]  # ArviZ takes a spread below 1e-15 for none. A power of 2 keeps the ranks
    standard = draws / scale
    return rows[1:], {
        "median": rows[0, ESTIMATE],
        "mcse": array_stats.mcse(standard, method="mean") * scale,
        "ess_bulk": array_stats.ess(standard, method="bulk"),
        "ess_tail": array_stats.ess(standard, method="tail", prob=(0.05, 0.95)),
        "rhat": array_stats.rhat(standard, method="rank") if len(draws) > 1 else math.nan,
    }


def _law(result: Any) -> dict[str, Any] | None:
    """The distribution that an estimate's intervals come from, if the engine built them."""
    if (
        not isinstance(result, Estimate)
        or np.any(result.own_lower != ABSENT)
        or result.own_scale == result.se == ABSENT
    ):
        return None
    df, scale = (
        None if result.df in (ABSENT, math.inf) else result.df,
        result.se if result.own_scale == ABSENT else result.own_scale,
    )
    if result.law == STUDENT_T:
        return {"law": "t", "centre": result.value, "scale": scale, "df": df}
    return {"law": "inverse_chi2", "scale": scale, "df": df}


def _median(result: Estimate) -> float:
    row = np.full(FIELDS, np.nan)
    write_estimate(row, np.zeros(MEMO_SIZE), np.zeros(1), 1, 0, *result)
    return float(row[LOWER])


def summarise_fit(fitted: list[Fitted], levels: Sequence[float]) -> tuple[dict[str, pa.Table], dict[str, Any]]:
    """The tables `summary` and `draws`, and what the manifest says of each method's draws or closed-form law."""
    figures, laws, sampled = [], {}, {}  # type: ignore[var-annotated]
    for one in fitted:
        rows, extra = one.rows, dict[str, float]()
        if (draws := one.draws) is not None:
            rows, extra = _pooled(draws, one.results[0], levels)
            sampled.setdefault(one.method, {})[one.parameter] = draws
        elif (law := _law(one.results[0])) and np.isfinite(rows[0, LOWER] + rows[0, UPPER]):
            laws.setdefault(one.method, {})[one.parameter] = law | {"posterior": one.posterior}
            extra = {"median": _median(one.results[0])} if one.posterior else {}
        for level, row in zip(levels, rows, strict=True):
            own = dict(zip(ROW, row, strict=True)) | extra | {"level": level}
            figures.append([float(own.get(name, math.nan)) for name in FIGURES])
    summary = {
        key: arrays.repeated([getattr(one, key) for one in fitted], "str", len(levels))
        for key in ("method", "parameter")
    }
    summary |= dict(zip(FIGURES, map(arrays.numbers, np.array(figures).T), strict=True))
    if summary["p_value"].null_count == len(figures):
        del summary["p_value"]
    shapes = {}
    for method, by_parameter in sampled.items():
        if len(found := {draws.shape for draws in by_parameter.values()}) > 1:
            raise InputError(f"{method} must return as many draws of each of its parameters.")
        shapes[method] = found.pop()
    described = {m: {"chains": c, "draws": d, "parameters": list(sampled[m])} for m, (c, d) in shapes.items()}
    tables = {"summary": arrays.table(summary), "draws": _draws_table(sampled, shapes)}
    return tables, {"draws": described, "laws": laws}


def _draws_table(sampled: dict[str, dict[str, np.ndarray]], shapes: dict[str, tuple[int, int]]) -> pa.Table:
    sizes = np.array([chains * draws for chains, draws in shapes.values()], np.int64)
    indices = np.concatenate(
        [np.empty((2, 0), np.int64), *(np.indices(shape).reshape(2, -1) for shape in shapes.values())], axis=1
    )
    columns = {
        "method": arrays.repeated(list(shapes), "str", sizes),
        "chain": arrays.numbers(indices[0]),
        "draw": arrays.numbers(indices[1]),
    }
    for name in dict.fromkeys(name for by_parameter in sampled.values() for name in by_parameter):
        pieces = [
            sampled[m][name].ravel() if name in sampled[m] else np.full(size, np.nan)
            for m, size in zip(shapes, sizes, strict=True)
        ]
        columns[name] = arrays.numbers(np.concatenate(pieces))
    return arrays.table(columns)

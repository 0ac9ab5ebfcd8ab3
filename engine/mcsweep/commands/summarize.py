"""`mcsweep summarize`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcsweep.analysis.outside import Keys, group_rows, measure_groups
from mcsweep.declare.settings import Setting, show
from mcsweep.errors import InputError, located
from mcsweep.inputs import read_columns
from mcsweep.measures import SUMMARY_FIGURES
from mcsweep.results import Result
from mcsweep.storage import arrays, files
from mcsweep.study.spec import LEVEL, listed

MADE_BY = {"mcsweep_command": "summarize"}


def summarize(
    table: Any,
    *,
    estimate: str,
    truth: str | float,
    se: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    df: str | None = None,
    method: str | None = None,
    by: str | Sequence[str] | None = None,
    replicate: str | None = None,
    reference: str | None = None,
    level: float = 0.95,
    null: float = 0.0,
    out: files.Folder | None = None,
) -> Result:
    """The performance measures for any tool's estimates, in a file, a DataFrame or an Arrow table.

    The keyword arguments up to `replicate` name columns; `truth` may be a number instead.
    """
    by = [name.strip() for name in by.split(",")] if isinstance(by, str) else [] if by is None else list(listed(by))
    roles = {"estimate": estimate, "se": se, "df": df, "lower": lower, "upper": upper}
    for option, name in [*roles.items(), ("method", method), ("replicate", replicate), *(("by", name) for name in by)]:
        if not isinstance(name, str) and (name is not None or option in ("estimate", "by")):
            raise InputError(f"{option} = {show(name)} is not a column's name. Give the name, as a string.")
    level, null = LEVEL.checked(level), Setting("null", float).checked(null)
    _check_combination(se, lower, upper, df, method, by, replicate, reference)
    path = None if out is None else _destination(files.as_path(out, "out"))
    with suppress(TypeError, ValueError):
        truth = float(truth)
    sources = roles | {"truth": truth, "level": "level" if "level" in by else level}
    named = {role: name for role, name in sources.items() if isinstance(name, str)}
    labels = [name for name in (*by, method, replicate) if name is not None]
    read = read_columns(table, numbers=list(named.values()), labels=labels)
    fixed = {"truth": math.nan if "truth" in named else Setting("truth", float).checked(truth), "level": level}
    values = {role: np.array([fixed.get(role, math.nan)]) for role in ("truth", "se", "df", "lower", "upper", "level")}
    values |= {role: arrays.as_floats(read[name]) for role, name in named.items()}
    keys = Keys(
        {name: read[name] for name in by}, read[method] if method else None, read[replicate] if replicate else None
    )
    with located(table if isinstance(table, str | Path) else "the data"):
        _check_values(values, named)
        groups = group_rows(keys, read.num_rows, None if reference is None else str(reference))
    heads = arrays.numbers(groups.order[groups.starts[:-1]])
    columns = {name: column.take(heads) for name, column in keys.by.items()}
    if method or "method" not in by:
        columns["method"] = (
            read[method].take(heads).cast(pa.string()) if method else arrays.repeated([estimate], "str", len(heads))
        )
    columns.setdefault("parameter", arrays.repeated([estimate], "str", len(heads)))
    columns.setdefault("level", arrays.repeated([level], "float", len(heads)))
    summary = arrays.table(columns | measure_groups(values, groups, null, by_se=lower is None))
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_table(summary, path, MADE_BY)
    return Result(summary)


def _check_combination(
    se: Any, lower: Any, upper: Any, df: Any, method: Any, by: list[str], replicate: Any, reference: Any
) -> None:
    if (lower is None) != (upper is None):
        raise InputError("--lower and --upper go together. Give both, or neither.")
    if df is not None and (se is None or lower is not None):
        raise InputError(
            f"--df {df} has no effect unless intervals are built from --se. Remove it, or give --se and no limits."
        )
    if reference is not None and None in (method, replicate):
        raise InputError(
            f"--reference {reference} needs --method, and --replicate to match the methods' rows. Add them."
        )
    for name in by:
        if name.lower() in SUMMARY_FIGURES or (method and name in ("method", method)) or by.count(name) > 1:
            raise InputError(f"--by {name} would give the summary two columns of one name. Rename it, or name it once.")


def _destination(path: Path) -> Path:
    """Only an earlier output of `summarize` may be replaced."""
    if path.suffix.lower() != ".parquet":
        raise InputError(f"--out {path} would hold Parquet. End its name in .parquet; for text, use --format csv.")
    for parent in path.parents:
        if parent.is_file():
            raise InputError(f"--out {path} cannot be made, since {parent} is a file. Choose another --out.")
    if path.exists():
        with suppress(OSError, pa.ArrowException):
            if b"mcsweep_command" in (pq.read_schema(path).metadata or {}):
                return path
        raise InputError(f"{path} exists, and `summarize` did not write it. Choose another --out.")
    return path


def _check_values(values: dict[str, np.ndarray], named: dict[str, str]) -> None:
    rules = {
        "se": (lambda v: v["se"] < 0, "a standard error cannot be negative"),
        "df": (lambda v: v["df"] <= 0, "degrees of freedom must be above 0"),
        "lower": (lambda v: v["lower"] > v["upper"], "a lower limit cannot be above the upper"),
        "level": (lambda v: ~((v["level"] > 0) & (v["level"] < 1)), "a level must be between 0 and 1"),
    }
    for role, (is_broken, rule) in rules.items():
        if role in named and (broken := is_broken(values)).any():
            row = broken.argmax()
            raise InputError(
                f"column {named[role]!r} holds {values[role][row]} in data row {row + 1:,}, but {rule}. Check it."
            )

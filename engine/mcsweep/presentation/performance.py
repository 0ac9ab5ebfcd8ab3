"""The performance measures of a run or of `summarize`: which rows deserve attention, and their table."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import pyarrow as pa

from mcsweep.columns import MEASURES, SERIES_KEYS
from mcsweep.messages import count
from mcsweep.presentation.formats import Column, Table, width_of
from mcsweep.presentation.summaries import POOR_ESS, Layout, Summary, chosen
from mcsweep.presentation.wording import percent, setting, settings, with_mcse

FALSE_ALARM = 0.05  # the chance that any coverage in a whole study is marked when all are nominal
MAIN = ("bias", "rmse", "coverage", "width")
LESSER = ("power", "relative_precision", "coverage_difference", "width_difference")
PAIRED = LESSER[1:]


def coverage_p_value(coverage: float, level: float, intervals: float) -> float:
    """Two-sided, from the binomial likelihood ratio with a continuity correction, which holds far into the tails."""
    gap = coverage - level
    share = level + math.copysign(max(0, abs(gap) - 0.5 / intervals), gap)
    divergence = share * math.log(share / level) + (1 - share) * math.log((1 - share) / (1 - level))
    return math.erfc(math.sqrt(max(0, intervals * divergence)))


class Performance(Summary):
    def __init__(self, table: pa.Table, model: str | None = None, reference: str | None = None) -> None:
        super().__init__(table)
        self.model, self.reference = model, reference
        keys = table.column_names[: table.column_names.index("replicates")]
        last = max(map(keys.index, SERIES_KEYS))
        of_methods = [name for name in keys[last:] if name.startswith("method_")]
        self.settings = [name for name in keys if name not in (*SERIES_KEYS, *of_methods)]

    def varying(self, names: Iterable[str], rows: Iterable[int] | None = None) -> list[str]:
        return [name for name in names if len(self.values(name, rows)) > 1]

    def at(self, row: int, names: Iterable[str]) -> dict[str, Any]:
        return {name: self[name][row] for name in names}

    def figure(self, measure: str, row: int) -> str:
        return with_mcse(self[measure][row], self[f"{measure}_mcse"][row])

    @cached_property
    def p_values(self) -> dict[int, float]:
        """For each row with intervals: that its coverage is its level."""
        found = {}
        for row in self.having("coverage"):
            share, mcse = self["coverage"][row], self["coverage_mcse"][row]
            intervals = share * (1 - share) / mcse**2 if mcse else self["replicates"][row] - self["failed"][row]
            found[row] = coverage_p_value(share, self["level"][row], intervals)
        return found

    @cached_property
    def off_nominal(self) -> set[int]:
        return {row for row, p in self.p_values.items() if p < FALSE_ALARM / len(self.p_values)}

    @cached_property
    def troubled(self) -> dict[str, set[int]]:
        found = {name: {row for row in self.rows if self[name][row]} for name in ("failed", "warned")}
        return found | {"min_ess": {row for row in self.having("min_ess") if self["min_ess"][row] < POOR_ESS}}

    def _remarks(self, row: int, flat: bool) -> str:
        forms = {"failed": "{:,} failed", "warned": "{:,} warned", "min_ess": "ESS {}"}
        remarks = [form.format(int(self[name][row])) for name, form in forms.items() if row in self.troubled[name]]
        return ", ".join(remarks + ["coverage off nominal"] * (flat and row in self.off_nominal))

    def _column(self, measure: str, rows: list[int], marked: bool) -> Column:
        marks = self.off_nominal if marked and measure == "coverage" else ()
        return Column(measure, [self.figure(measure, row) + "*" * (row in marks) for row in rows], True)

    def tabulated(self, layout: Layout) -> Table:
        keys = [*self.settings, "parameter", "level", "method"]
        rows = self.grouped(keys[:-1])[: layout.most_rows]
        shown = keys if layout.flat else [*self.varying(keys[:-1]), "method"]
        before = [Column(name, [setting(self[name][row]) for row in rows]) for name in shown]
        counts = ["replicates", "failed", "warned"] if layout.flat else self.varying(["replicates"])
        after = [Column(name, [str(self[name][row]) for row in rows], True) for name in counts]
        if any(remarks := [self._remarks(row, layout.flat) for row in rows]) or layout.flat:
            after.append(Column("notes", remarks))

        present = [name for name in MEASURES if self.table[name].null_count < len(self.rows)]
        if layout.measures is None:
            lesser = [
                name for name in LESSER if name in present and set(self[name]) - {None} != {float(name == "power")}
            ]
            measures = [name for name in MAIN if name in present]
        else:
            lesser, measures = [], present if layout.measures == "all" else chosen("measure", layout.measures, MEASURES)
        figures = [self._column(name, rows, not layout.flat) for name in measures]
        for name in lesser:
            column = self._column(name, rows, not layout.flat)
            if not layout.width or width_of([*before, *figures, column, *after]) <= layout.width:
                figures.append(column)
        names = [column.name for column in figures]
        notes = self.cut_note(layout) + self._legend(names, [name for name in lesser if name not in names])
        return Table(self._heading(shown), [*before, *figures, *after], notes, len(shown) - 1)

    def _heading(self, shown: list[str]) -> str:
        if not self.rows:
            return "No rows."
        parts = [f"Model {self.model}" if self.model else ""]
        parts.append(settings(self.at(0, [name for name in self.settings if name not in shown])))
        if "parameter" not in shown:
            parts.append(f"estimating {self['parameter'][0]}")
        if "level" not in shown and self.p_values:
            parts.append(f"{percent(self['level'][0])} intervals")
        if not self.varying(["replicates"]):
            parts.append(count(self["replicates"][0], "replicate") + " a cell")
        return "; ".join(filter(None, parts))

    def _legend(self, measures: list[str], omitted: list[str]) -> list[str]:
        comparisons = count(len(self.p_values), "comparison")
        lines = {
            "Figures are estimate (Monte Carlo standard error).": measures,
            f"* Coverage is off nominal beyond Monte Carlo error, allowing for {comparisons}.": (
                "coverage" in measures and self.off_nominal
            ),
            "failed: no result, one not finite, or an error. Only power counts these.": self.troubled["failed"],
            "warned: gave a warning, and still counted.": self.troubled["warned"],
            f"ESS: poorly mixed. The worst chain has under {POOR_ESS} effective draws.": self.troubled["min_ess"],
            f"Differences and relative precision (% gain) are paired with {self.reference or 'the reference'}.": (
                set(PAIRED) & set(measures)
            ),
            f"With --format markdown or .to_markdown(): also {', '.join(omitted)}.": omitted,
        }
        return [line for line, applies in lines.items() if applies]

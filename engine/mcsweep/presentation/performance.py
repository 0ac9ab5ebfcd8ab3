"""The performance measures of a run or of `summarize`: which rows deserve attention, and their table."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import pyarrow as pa

from mcsweep.columns import SERIES_KEYS
from mcsweep.measures import JOINT_MEASURES, MEASURES
from mcsweep.messages import count
from mcsweep.presentation.formats import Column, Table, width_of
from mcsweep.presentation.summaries import POOR_ESS, Layout, Summary, chosen, first_elements, is_pooled
from mcsweep.presentation.wording import percent, setting, settings, with_mcse

FALSE_ALARM = 0.05  # the chance that any coverage, or any size, in a whole study is marked when all are nominal
COUNTED = ("failed", "warned", "unbounded")
MAIN = ("bias", "rmse", "coverage", "width")
PAIRED = tuple(measure.name for measure in MEASURES if measure.is_paired)
JOINT = tuple(measure.name for measure in JOINT_MEASURES)
BUILT_IN = (*(measure.name for measure in MEASURES), *JOINT)
BOUNDED_ONLY = (  # the measures that leave out infinite estimates or limits
    *("mean", "bias", "relative_bias", "empirical_se", "mse", "rmse", "relative_se_error", "relative_precision"),
    *("width", "interval_score", "width_difference"),
)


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
        self._names, self._figures = set(table.column_names), table.column_names[len(keys) :]
        last = max(map(keys.index, SERIES_KEYS))
        of_methods = [name for name in keys[last:] if name.startswith("method_")]
        self.settings = [name for name in keys if name not in (*SERIES_KEYS, *of_methods)]

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._names:  # a result in an older format lacks the newer figures
            self._columns.setdefault(name, [None] * len(self.rows))
        return super().__getitem__(name)

    @cached_property
    def measures(self) -> list[str]:
        """All that the summary has columns for, the user's own included."""
        return [name for name in self._figures if f"{name}_mcse" in self._figures]

    @cached_property
    def own_measures(self) -> list[str]:
        return [name for name in self.measures if name not in BUILT_IN]

    def varying(self, names: Iterable[str], rows: Iterable[int] | None = None) -> list[str]:
        return [name for name in names if len(self.values(name, rows)) > 1]

    def at(self, row: int, names: Iterable[str]) -> dict[str, Any]:
        return {name: self[name][row] for name in names}

    def figure(self, measure: str, row: int) -> str:
        return with_mcse(self[measure][row], self[f"{measure}_mcse"][row])

    def _p_values(self, measure: str, nominal: dict[int, float]) -> dict[int, float]:
        found = {}
        for row in self.having(measure, nominal):
            share, mcse = self[measure][row], self[f"{measure}_mcse"][row]
            rows = self["replicates"][row] - self["failed"][row] * (measure == "coverage")
            found[row] = coverage_p_value(share, nominal[row], share * (1 - share) / mcse**2 if mcse else max(rows, 1))
        return found

    @cached_property
    def p_values(self) -> dict[int, float]:
        """For each row with intervals: that its coverage is its level."""
        return self._p_values("coverage", dict(enumerate(self["level"])))

    @cached_property
    def off_nominal(self) -> set[int]:
        return _beyond_chance(self.p_values)

    @cached_property
    def sizes(self) -> dict[int, float]:
        """The rows whose truth is the null value, so that their power is a size: the p-value that it is alpha."""
        return self._p_values(
            "power", {row: 1 - self["level"][row] for row, share in enumerate(self["true_nulls"]) if share == 1}
        )

    @cached_property
    def off_size(self) -> set[int]:
        return _beyond_chance(self.sizes)

    @cached_property
    def extras(self) -> list[int]:
        """The rows with estimates and no truth, which have only a mean to show."""
        return [row for row in self.having("mean") if self["bias"][row] is None] if "mean" in self.measures else []

    @cached_property
    def troubled(self) -> dict[str, set[int]]:
        found = {
            name: {row for row, count in enumerate(self[name]) if count and name in self._figures} for name in COUNTED
        }
        return found | {"min_ess": {row for row in self.having("min_ess") if self["min_ess"][row] < POOR_ESS}}

    def _remarks(self, row: int, flat: bool) -> str:
        forms = {name: f"{{:,}} {name}" for name in COUNTED} | {"min_ess": "ESS {}"}
        remarks = [form.format(int(self[name][row])) for name, form in forms.items() if row in self.troubled[name]]
        marks = {"coverage off nominal": self.off_nominal, "size off nominal": self.off_size} if flat else {}
        return ", ".join(remarks + [text for text, rows in marks.items() if row in rows])

    def _columns_for(self, measure: str, rows: list[int], layout: Layout) -> list[Column]:
        """For people, power is split into size and power, and a default table has the means of extras alone."""
        marks = {} if layout.flat else {"coverage": self.off_nominal, "size": self.off_size}
        wanted: dict[str, Any] = {measure: self.rows}
        if measure == "power" and self.sizes and not layout.flat:
            powers = set(self.having("power")) - self.sizes.keys()
            wanted = {"size": self.sizes} | ({"power": powers} if powers else {})
        elif measure == "mean" and layout.measures is None:
            wanted = {measure: set(self.extras)}
        return [
            Column(
                name,
                [(self.figure(measure, row) + "*" * (row in marks.get(name, ()))) * (row in own) for row in rows],
                True,
            )
            for name, own in wanted.items()
        ]

    def _shown_rows(self, layout: Layout) -> tuple[list[int], list[str]]:
        """The rows in order and, if a table for people leaves some out, notes that say which."""
        rows, notes = self.grouped([*self.settings, "parameter", "level"]), list[str]()
        if layout.most_rows and len(rows) > layout.most_rows:
            kept, notes = first_elements(self.values("parameter"))
            rows = [row for row in rows if self["parameter"][row] in kept]
        return rows[: layout.most_rows], notes + self.cut_note(len(rows[: layout.most_rows]), not notes)

    def _chosen_measures(self, layout: Layout) -> tuple[list[str], list[str]]:
        """Those to show, and those to add if there is room."""
        present = [name for name in self.measures if self.table[name].null_count < len(self.rows)]
        if layout.measures is not None:
            return present if layout.measures == "all" else chosen("measure", layout.measures, self.measures), []
        only_tests = any(self["coverage"][row] is None for row in self.having("power"))
        main = [*["mean"] * bool(self.extras), *MAIN, *["power"] * only_tests, *self.own_measures]
        lesser = [
            name
            for name in (*JOINT, "power", *PAIRED)
            if name in present and name not in main and set(self[name]) - {None} != {float(name == "power")}
        ]
        return [name for name in main if name in present], lesser

    def tabulated(self, layout: Layout) -> Table:
        keys, (rows, notes) = [*self.settings, "parameter", "level", "method"], self._shown_rows(layout)
        shown = keys if layout.flat else [*self.varying(keys[:-1]), "method"]
        before = [Column(name, [setting(self[name][row]) for row in rows]) for name in shown]
        counts = ["replicates", "failed", "warned"] if layout.flat else self.varying(["replicates"])
        after = [Column(name, [str(self[name][row]) for row in rows], True) for name in counts]
        if any(remarks := [self._remarks(row, layout.flat) for row in rows]) or layout.flat:
            after.append(Column("notes", remarks))

        measures, lesser = self._chosen_measures(layout)
        figures, omitted = [column for name in measures for column in self._columns_for(name, rows, layout)], []
        for name in lesser:
            columns = self._columns_for(name, rows, layout)
            if not layout.width or width_of([*before, *figures, *columns, *after]) <= layout.width:
                figures += columns
            else:
                omitted += [column.name for column in columns]
        notes += self._legend([column.name for column in figures], omitted)
        return Table(self._heading(shown), [*before, *figures, *after], notes, len(shown) - 1)

    def _heading(self, shown: list[str]) -> str:
        if not self.rows:
            return "No rows."
        parts = [f"Model {self.model}" if self.model else ""]
        parts.append(settings(self.at(0, [name for name in self.settings if name not in shown])))
        if "parameter" not in shown and (self.having("bias") or self.p_values or not self.having("power")):
            parts.append(f"estimating {self['parameter'][0]}")
        if "level" not in shown and (self.p_values or self.having("power")):
            level = self["level"][0]
            parts.append(f"{percent(level)} intervals" if self.p_values else f"tests at the {percent(1 - level)} level")
        if not self.varying(["replicates"]):
            parts.append(count(self["replicates"][0], "replicate") + " a cell")
        return "; ".join(filter(None, parts))

    def _legend(self, measures: list[str], omitted: list[str]) -> list[str]:
        beyond = "beyond Monte Carlo error, allowing for"
        bounded = ", ".join(name for name in measures if name in BOUNDED_ONLY)
        left_out = f"These leave out the values that are infinite: {bounded}." if bounded else "They count."
        lines = {
            "Figures are estimate (Monte Carlo standard error).": measures,
            f"* Coverage is off nominal {beyond} {count(len(self.p_values), 'comparison')}.": (
                "coverage" in measures and self.off_nominal
            ),
            "size: the power where the truth is the null value.": "size" in measures,
            f"* Size differs from alpha {beyond} {count(len(self.sizes), 'comparison')}.": (
                "size" in measures and self.off_size
            ),
            "[*]: each measure is averaged over the vector's elements.": any(map(is_pooled, self.values("parameter"))),
            "failed: no result, a NaN, or an error. Only power counts these.": self.troubled["failed"],
            "warned: gave a warning, and still counted.": self.troubled["warned"],
            f"unbounded: an infinite estimate or limit. {left_out}": self.troubled["unbounded"],
            f"ESS: poorly mixed. The worst chain has under {POOR_ESS} effective draws.": self.troubled["min_ess"],
            f"Differences and relative precision (% gain) are paired with {self.reference or 'the reference'}.": (
                set(PAIRED) & set(measures)
            ),
            f"With --format markdown or .to_markdown(): also {', '.join(omitted)}.": omitted,
        }
        return [line for line, applies in lines.items() if applies]


def _beyond_chance(p_values: dict[int, float]) -> set[int]:
    return {row for row, p in p_values.items() if p < FALSE_ALARM / len(p_values)}

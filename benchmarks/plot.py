"""Throughput over commits: a panel for each case, and a line for each machine."""

from math import ceil

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from .records import Row

COLUMNS, MOST_TICKS = 4, 8


def plot(history: list[Row]) -> Figure:
    cases, commits, machines = (
        list(dict.fromkeys(row[key] for row in history)) for key in ("case", "commit", "machine")
    )
    columns, rows = min(COLUMNS, len(cases)), ceil(len(cases) / COLUMNS)
    figure = Figure((max(6, 3.4 * columns), 2.2 * rows + 0.25 * len(machines) + 0.3), layout="constrained")
    ticks, lines = range(len(commits) - 1, -1, -ceil(len(commits) / MOST_TICKS)), {}
    for place, case in enumerate(cases, 1):
        axes, own = figure.add_subplot(rows, columns, place), [row for row in history if row["case"] == case]
        for i, machine in enumerate(machines):
            points = {commits.index(row["commit"]): row["throughput"] for row in own if row["machine"] == machine}
            x = sorted(points)
            (lines[machine],) = axes.plot(x, [points[at] for at in x], color=f"C{i}", marker="os^Dv"[i % 5])
        axes.set(title=case, ylabel=f"{own[-1]['unit']} / s", xlim=(-0.5, len(commits) - 0.5))
        axes.set_ylim(0, 1.15 * max(row["throughput"] for row in own))
        axes.set_xticks(ticks, [commits[tick] for tick in ticks], rotation=45, ha="right", fontsize=7)
        axes.yaxis.set_major_locator(MaxNLocator(4))
        if axes.get_ylim()[1] > 1000:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", frameon=False)
    return figure

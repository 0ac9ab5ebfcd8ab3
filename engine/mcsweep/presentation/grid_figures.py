"""Figures of a summary's measures against the grid. They need no stored rows."""

import math
from typing import Any, Unpack

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mcsweep.declare.declarations import TEST
from mcsweep.presentation import canvas
from mcsweep.presentation.canvas import FONT, GUIDE, NothingToDraw, label
from mcsweep.presentation.selection import Choice, Selection, are_numbers
from mcsweep.presentation.summaries import chosen
from mcsweep.presentation.wording import percent, setting
from mcsweep.storage.design import CellKey, index_of

MOST_PANELS, MOST_TICKS, MOST_BARS = 12, 8, 24
THIN: dict[str, Any] = {"markersize": 2.5, "linewidth": 1}
UNJOINED: dict[str, Any] = {"linestyle": "none"}
BARS = "bars are 95% Monte Carlo intervals"
ABOUT_ZERO = (
    "bias",
    "median_bias",
    "relative_bias",
    "relative_se_error",
    "relative_precision",
    "coverage_difference",
    "width_difference",
)
SIZES = ("empirical_se", "mse", "rmse", "model_se", "width", "median_width", "interval_score")
COVERAGES = ("coverage", "bias_eliminated_coverage", "joint_coverage")
REJECTIONS = ("power", "power_given_ok", "familywise_error")


def _name(name: str) -> str:
    words = " ".join(word.upper() if word in ("se", "mse", "rmse") else word for word in name.split("_"))
    return words[0].upper() + words[1:]


def _title(name: str, shown: Selection) -> str:
    if name in ("coverage", "width"):
        return f"{_name(name)} of {percent(shown.level)} intervals for {shown.parameter}"
    subject = f" {'of' if name == 'mean' else 'for'} {shown.parameter}" * (shown.parameter != TEST)
    return _axis_name(name, shown) + subject + f" at the {percent(1 - shown.level)} level" * (name in REJECTIONS)


def _axis_name(name: str, shown: Selection) -> str:
    """Power is size where the truth is the null value."""
    sizes = {row in shown.summary.sizes for row in shown.summary.having(name, shown.all_rows) if name == "power"}
    return "Size" if sizes == {True} else "Size and power" if True in sizes else _name(name)


def _target(name: str, shown: Selection) -> float | None:
    is_size = name == "power" and (shown.parameter == TEST or _axis_name(name, shown) != _name(name))
    if is_size or name == "familywise_error":
        return round(1 - shown.level, 12)
    return shown.level if name in COVERAGES else 0 if name in ABOUT_ZERO else None


def _with_bars(shown: Selection, name: str, cells: list[CellKey], method: str) -> tuple[np.ndarray, np.ndarray]:
    values = shown.values(name, cells, method)
    if f"{name}_lower" in shown.summary.table.column_names:
        return values, abs(
            np.array([shown.values(f"{name}_{end}", cells, method) for end in ("lower", "upper")]) - values
        )
    return values, 1.96 * shown.values(f"{name}_mcse", cells, method)


def _positions(values: list[Any]) -> np.ndarray:
    """Where a few values go, with their smallest gap 1: to scale, or to a log scale, unless both would crowd them."""
    scales = [np.array(values, float)] if are_numbers(values) and len(values) > 1 else []
    scales += [np.log(scale) for scale in scales if scale[0] > 0]
    roomy = [scale / gap for scale in scales if (gap := np.diff(scale).min()) > np.ptp(scale) / 10]
    return min(roomy, key=np.ptp, default=np.arange(len(values), dtype=float))


def _shift(shown: Selection, rank: int) -> float:
    """Sideways, as a share of the smallest gap, so that methods' bars do not hide each other."""
    return min(0.075, 0.6 / len(shown.methods)) * (rank - (len(shown.methods) - 1) / 2)


def measure(result: Any, name: str, *, x: str | None = None, **choice: Unpack[Choice]) -> Figure:
    """Any measure against the setting `x`, with a panel for each value of the others: or, if too many, a heat map.

    For a whole vector it is drawn against the element.
    """
    shown = Selection(result, name, choice, vectors=True)
    if shown.elements:
        return _by_element(shown, name)
    if x is None and not shown.varying:
        return _by_method(shown, name)
    counts = {key: [value for (value,) in shown.distinct([key])] for key in shown.summary.settings}
    across = x or max(shown.varying, key=lambda key: (len(counts[key]), are_numbers(counts[key])))
    values, others = counts[chosen("setting", across, list(counts))[0]], [key for key in shown.varying if key != across]
    groups, numeric = shown.distinct(others), are_numbers(values)
    if len(groups) > MOST_PANELS or (not numeric and len(values) > 3 * MOST_TICKS):
        return heat_map(result, name, **choice)

    dense = numeric and len(values) > MOST_TICKS
    places = dict(zip(values, values if dense else _positions(values), strict=True))
    columns = 2 if len(groups) == 4 else min(3, len(groups))
    shown.notes.append(BARS)
    size = (2.3, 2.9 if len(groups) <= 3 else 2.1)
    figure, grid = canvas.panels(len(groups), columns, size, _title(name, shown), shown.note, sharex=True, sharey=True)
    target = _target(name, shown)
    for axes, group in zip(grid, groups, strict=True):
        own = {shown.part_of(cell, [across])[0]: cell for cell in shown.cells if shown.part_of(cell, others) == group}
        cells, at = [own[v] for v in values if v in own], np.array([places[v] for v in values if v in own], float)
        for rank, (method, style) in enumerate(shown.looks.items()):
            style = style | ({} if numeric else UNJOINED) | ({"markersize": 2.5} if len(at) > 20 else {})
            shift = 0 if dense else _shift(shown, rank)
            axes.errorbar(at + shift, *_with_bars(shown, name, cells, method), elinewidth=0.8, **style)
        if target is not None:
            axes.axhline(target, zorder=1, **GUIDE)
        axes.grid(axis="y", color="#ebebeb")
        canvas.name_panel(axes, shown.name_of(cells[0], others), 90 // columns)
        if not dense:
            _name_ticks(axes, places, 80 // columns)
    if dense and canvas.spans_decades(values) and values[len(values) // 2] < values[-1] / 4:
        canvas.make_logarithmic(grid[0].xaxis)
    if name in SIZES and canvas.spans_decades([shown.values(name, shown.cells, method) for method in shown.methods]):
        canvas.make_logarithmic(grid[0].yaxis)
    canvas.name_axes(grid, columns, across, _axis_name(name, shown))
    canvas.legend(figure, shown.looks | ({f"nominal {percent(target)}": GUIDE} if target else {}))
    return figure


def _name_ticks(axes: Axes, places: dict[Any, float], room: int) -> None:
    names = [label(setting(value), 16, 2) for value in places]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(list(places.values()), names, **(slant if max(map(len, names)) * len(names) > room else {}))
    axes.set_xlim(min(places.values()) - 0.45, max(places.values()) + 0.45)


def _by_method(shown: Selection, name: str) -> Figure:
    shown.notes.append(BARS)
    figure, (axes,) = canvas.panels(1, 1, (0, 0.3 * len(shown.methods) + 0.3), _title(name, shown), shown.note)
    for row, (method, style) in enumerate(shown.looks.items()):
        values, bars = _with_bars(shown, name, shown.cells, method)
        axes.errorbar(values, [row], xerr=bars, **style)
    if (target := _target(name, shown)) is not None:
        axes.axvline(target, **GUIDE)
    canvas.name_rows(axes, shown.methods)
    canvas.name_axes([axes], 1, _axis_name(name, shown))
    return figure


def _by_element(shown: Selection, name: str) -> Figure:
    """Across a vector, with a panel for each cell."""
    summary, series = shown.summary, dict[tuple[CellKey, str], list[int]]()
    for row in shown.all_rows:
        series.setdefault((shown.cell_of(row), summary["method"][row]), []).append(row)
    shown.keep_cells(MOST_PANELS)
    longest = MOST_BARS // len(shown.methods)  # the most elements that get a bar each
    shown.notes.append(BARS.replace("bars", "bars and bands") if len(shown.elements) > longest else BARS)
    columns = 2 if len(shown.cells) == 4 else min(3, len(shown.cells))
    size = (2.3, 2.9 if len(shown.cells) <= 3 else 2.1)
    figure, grid = canvas.panels(len(shown.cells), columns, size, _title(name, shown), shown.note, sharey=True)
    for axes, cell in zip(grid, shown.cells, strict=True):
        for rank, (method, style) in enumerate(shown.looks.items()):
            rows = series.get((cell, method), [])
            at = np.array([index_of(summary["parameter"][row]) for row in rows])
            values, mcse = (np.array([summary[key][row] for row in rows], float) for key in (name, f"{name}_mcse"))
            if len(rows) > longest:
                axes.fill_between(
                    at, values - 1.96 * mcse, values + 1.96 * mcse, color=style["color"], alpha=0.15, lw=0
                )
                axes.plot(at, values, markevery=len(at) // 25 + 1, **style | THIN)
            else:
                axes.errorbar(at + _shift(shown, rank), values, 1.96 * mcse, elinewidth=0.8, **style | UNJOINED)
        if (target := _target(name, shown)) is not None:
            axes.axhline(target, zorder=1, **GUIDE)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.grid(axis="y", color="#ebebeb")
        canvas.name_panel(axes, shown.name_of(cell), 90 // columns)
    canvas.name_axes(grid, columns, f"Element of {shown.parameter}", _axis_name(name, shown))
    canvas.legend(figure, shown.looks | ({f"nominal {percent(target)}": GUIDE} if target else {}))
    return figure


def heat_map(result: Any, name: str = "coverage", **choice: Unpack[Choice]) -> Figure:
    """A measure over a large grid: a panel for each method, with the settings shared between rows and columns."""
    shown = Selection(result, name, choice)
    splits = [(shown.varying[:cut], shown.varying[cut:]) for cut in range(len(shown.varying) + 1)]
    sides = min(splits, key=lambda split: max(len(shown.distinct(keys)) for keys in split))
    ticks = [{values: place for place, values in enumerate(shown.distinct(keys))} for keys in sides]
    spots = tuple(
        [own[shown.part_of(cell, keys)] for cell in shown.cells] for keys, own in zip(sides, ticks, strict=True)
    )
    values = np.array([shown.values(name, shown.cells, method) for method in shown.methods])
    if (target := None if name == "power" else _target(name, shown)) is not None:
        reach = np.nanquantile(abs(values - target), 0.95) or 0.05
        reach = min(reach, 2 * (1 - target)) if target else reach  # or a few collapses would hide all else
        colours, norm = "RdBu", Normalize(target - reach, target + reach)
    else:
        scale = LogNorm if name in SIZES and canvas.spans_decades(values) else Normalize
        colours, norm = "viridis", scale(np.nanmin(values), np.nanmax(values))
    off = shown.summary.off_nominal if name == "coverage" else set()
    shown.notes += ["dots mark coverage off nominal" * bool(off), "grey is no value" * bool(np.isnan(values).any())]
    columns = min(len(values), {4: 2, 7: 4, 8: 4, 10: 5}.get(len(values), 3))
    figure, grid = canvas.panels(
        len(values), columns, (2.8, 3), _title(name, shown), shown.note, sharex=True, sharey=True
    )
    for axes, method, own in zip(grid, shown.methods, values, strict=True):
        image = np.full([len(side) for side in ticks], np.nan)
        image[spots] = own
        palette = colormaps[colours].with_extremes(bad="#999999")
        drawn = axes.imshow(image, cmap=palette, norm=norm, aspect="auto", interpolation="nearest")
        marked = [shown.rows.get((cell, method)) in off for cell in shown.cells]
        dot = min(3, 100 / max(image.shape))
        axes.plot(*np.array(spots)[::-1, marked], "o", markersize=dot, color="white", mec="black", mew=dot / 7)
        canvas.name_panel(axes, method, 34)
        for axis, side in zip((axes.yaxis, axes.xaxis), ticks, strict=True):
            kept = list(side)[:: math.ceil(len(side) / 25)]
            names = [label(", ".join(map(setting, key)), 30, 1) for key in kept]
            axis.set_ticks([side[key] for key in kept], names, fontsize=FONT - 2.5, rotation=90 * (axis is axes.xaxis))
    canvas.name_axes(grid, columns, ", ".join(sides[1]), ", ".join(sides[0]))
    bar = figure.colorbar(
        drawn,
        ax=grid,
        shrink=0.6,
        aspect=35,
        pad=0.02,
        extend="neither" if target is None else "min" if target else "both",
    )
    if isinstance(norm, LogNorm):
        canvas.make_logarithmic(bar.ax.yaxis)
    bar.set_label(_name(name), fontsize=FONT)
    bar.ax.tick_params(labelsize=FONT - 1)
    if name in COVERAGES and (norm.vmax or 0) > 1:
        bar.ax.set_ylim(top=1)
    return figure


def calibration(result: Any, **choice: Unpack[Choice]) -> Figure:
    """Coverage less its level, against the level: a calibrated method keeps to 0."""
    shown = Selection(result, "coverage", choice)
    if len(levels := sorted(shown.summary.values("level"))) < 2:
        raise NothingToDraw("a calibration curve needs several levels. Give the study level = [0.5, 0.8, 0.95], say.")
    by_level = [Selection(result, "replicates", choice | {"level": level}) for level in levels]
    shown.keep_cells(MOST_PANELS)
    shown.notes.append(BARS)
    columns, title = min(3, len(shown.cells)), f"Calibration of intervals for {shown.parameter}"
    figure, grid = canvas.panels(len(shown.cells), columns, (2.3, 2.3), title, shown.note, sharex=True, sharey=True)
    for axes, cell in zip(grid, shown.cells, strict=True):
        for rank, (method, style) in enumerate(shown.looks.items()):
            at = np.array(levels) + _shift(shown, rank) * np.diff(levels).min()
            values, bars = zip(*(_with_bars(one, "coverage", [cell], method) for one in by_level), strict=True)
            axes.errorbar(at, np.hstack(values) - levels, np.hstack(bars), elinewidth=0.8, **style)
        axes.axhline(0, zorder=1, **GUIDE)
        canvas.name_panel(axes, shown.name_of(cell), 90 // columns)
    canvas.name_axes(grid, columns, "Nominal level", "Coverage less nominal")
    canvas.legend(figure, shown.looks)
    return figure

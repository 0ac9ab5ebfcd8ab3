"""Figures of a fit or a replay."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcsweep.errors import InputError
from mcsweep.presentation import canvas
from mcsweep.presentation.canvas import GUIDE, MOST_METHODS, NothingToDraw, look
from mcsweep.presentation.posterior import Posterior
from mcsweep.presentation.summaries import Names, chosen
from mcsweep.presentation.wording import percent

MOST_CHAINS, MOST_POINTS, LAGS, MOST_PARAMETERS = 8, 1000, 30, 12


def _summary(result: Any) -> Posterior:
    if not isinstance(summary := getattr(result, "view", None), Posterior):
        raise InputError("this figure is of one dataset. Give what `fit`, `replay` or `load` returned.")
    return summary


def _rows(summary: Posterior, parameter: str | None, methods: Names, level: Any = None) -> tuple[str, dict[str, int]]:
    parameter = chosen("parameter", parameter or summary["parameter"][0], summary.values("parameter"))[0]
    rows = summary.rows_of(parameter, chosen("level", level or summary.main_level, summary.values("level"))[0])  # type: ignore[arg-type]
    return parameter, {method: rows[method] for method in chosen("method", methods or list(rows), list(rows))}


def _method_panels(
    methods: list[str], title: str, columns: int, note: str = "", **sharing: Any
) -> tuple[Figure, dict[str, Axes]]:
    if not methods:
        raise NothingToDraw(f"{title}: no method has the draws for it. Choose another figure.")
    notes = [note, f"the first {MOST_METHODS} of {len(methods)} methods" * (len(methods) > MOST_METHODS)]
    methods, size = methods[:MOST_METHODS], (3.5, 1.2 if len(methods) > 2 * columns else 1.7)
    figure, grid = canvas.panels(len(methods), columns, size, title, "; ".join(filter(None, notes)), **sharing)
    for axes, method in zip(grid, methods, strict=True):
        canvas.name_panel(axes, method)
    return figure, dict(zip(methods, grid, strict=True))


def _sampled(result: Any, parameter: str | None, methods: Names) -> tuple[str, dict[str, np.ndarray]]:
    summary = _summary(result)
    parameter, rows = _rows(summary, parameter, methods)
    drawn = [method for method, row in rows.items() if summary.chains_of(row) and summary["estimate"][row] is not None]
    return parameter, {method: result.chains(method)[parameter][:MOST_CHAINS] for method in drawn}


def _name_chains(figure: Figure, draws: dict[str, np.ndarray]) -> None:
    if (chains := max(map(len, draws.values()))) > 1:
        canvas.legend(figure, {f"chain {chain}": look(chain, marker="") for chain in range(chains)})


def traces(result: Any, *, parameter: str | None = None, methods: Names = None) -> Figure:
    """Each sampler's chains, after burn-in."""
    parameter, draws = _sampled(result, parameter, methods)
    step = -(-max((chains.shape[1] for chains in draws.values()), default=1) // MOST_POINTS)
    figure, grid = _method_panels(list(draws), f"Traces of {parameter}", 2, f"one draw in {step}" * (step > 1))
    for method, axes in grid.items():
        at = np.arange(0, draws[method].shape[1], step if draws[method].shape[1] > MOST_POINTS else 1)
        for chain, values in enumerate(draws[method]):
            axes.plot(at, values[at], **look(chain, marker="", linewidth=0.5, alpha=0.75))
        if draws[method].min() > 0 and canvas.spans_decades(np.quantile(draws[method], [0.001, 0.999])):
            canvas.make_logarithmic(axes.yaxis)
    canvas.name_axes(figure.axes, 2, "Draw", parameter)
    _name_chains(figure, draws)
    return figure


def autocorrelation(result: Any, *, parameter: str | None = None, methods: Names = None) -> Figure:
    """Of each sampler's chains."""
    parameter, draws = _sampled(result, parameter, methods)
    figure, grid = _method_panels(list(draws), f"Autocorrelation of {parameter}", 2, sharex=True, sharey=True)
    for method, axes in grid.items():
        for chain, values in enumerate(draws[method]):
            if np.ptp(values) > 0:
                centred = (values - values.mean()) / np.ptp(values)
                products = np.array(
                    [centred[lag:] @ centred[: len(values) - lag] for lag in range(min(LAGS + 1, len(values)))]
                )
                axes.plot(products / products[0], **look(chain, marker=""))
        axes.axhline(0, color="#888888", linewidth=0.6, zorder=1)
        if len(axes.lines) == 1:
            canvas.say_empty(axes, "stuck")
    canvas.name_axes(figure.axes, 2, "Lag", "Correlation")
    _name_chains(figure, draws)
    return figure


def _law_quantiles(law: dict[str, Any], shares: np.ndarray) -> np.ndarray:
    from scipy import special

    if law["law"] == "inverse_chi2":
        return law["scale"] / special.chdtri(law["df"], shares)
    return law["centre"] + law["scale"] * (special.stdtrit(law["df"], shares) if law["df"] else special.ndtri(shares))


def _density(sample: np.ndarray, low: float, high: float, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel estimate, by binning, with Silverman's bandwidth times `smoothing`."""
    own = canvas.bulk_of([sample], 0.0002)
    counts, edges = np.histogram(sample, 400, (max(own[0], 2 * low - high), min(own[1], 2 * high - low)))
    spread, step = np.ptp(np.quantile(sample, [0.25, 0.75])) / 1.34, edges[1] - edges[0]
    kernel = np.exp(-0.5 * (np.arange(-50, 51) / max(1, smoothing * spread * len(sample) ** -0.2 / step)) ** 2)
    return edges[:-1] + step / 2, np.convolve(counts, kernel / kernel.sum(), "same") / (len(sample) * step)


def densities(
    result: Any, *, parameter: str | None = None, level: float | None = None, methods: Names = None
) -> Figure:
    """Each posterior, from its draws or its closed form, with its interval shaded."""
    summary = _summary(result)
    (parameter, rows), samples = _rows(summary, parameter, methods, level), {}
    for method in summary.values("method", summary.having("lower", rows.values())):
        if summary.chains_of(rows[method]):
            samples[method] = result.chains(method)[parameter].ravel()
        elif (law := summary.manifest["laws"].get(method, {}).get(parameter)) and law["posterior"]:
            samples[method] = _law_quantiles(law, (np.arange(100_000) + 0.5) / 100_000)
    samples = {method: sample[np.isfinite(sample)] for method, sample in samples.items()}
    figure, grid = _method_panels(list(samples), f"Posterior density of {parameter}", 1, sharex=True)
    truth = [summary.truth[parameter]] if parameter in summary.truth else []
    ends = [np.quantile(sample, [0.002, 0.998]) for sample in samples.values()]
    positive = all(sample.min() > 0 for sample in samples.values())
    logarithmic = positive and canvas.spans_decades([*np.ravel(ends), *truth])
    forth, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    low, high = canvas.bulk_of([forth(sample) for sample in (*samples.values(), np.array(truth))], 0.002)
    for method, axes in grid.items():
        estimate, lower, upper = np.array(
            [summary[name][rows[method]] for name in ("estimate", "lower", "upper")], float
        )
        style = look(summary.values("method").index(method))
        at, heights = _density(forth(samples[method]), low, high, 1.3 if summary.chains_of(rows[method]) else 0.4)
        axes.plot(back(at), heights, color=style["color"], linewidth=1.2)
        inside = np.linspace(forth(lower), forth(upper), 300)
        axes.fill_between(back(inside), np.interp(inside, at, heights), color=style["color"], alpha=0.3, linewidth=0)
        axes.plot(estimate, 0, clip_on=False, zorder=3, **style | canvas.RINGED)
        for value in truth:
            axes.axvline(value, **GUIDE)
        axes.set(xlim=back([low, high]), ylim=(0, None))
    if logarithmic:
        canvas.make_logarithmic(figure.axes[0].xaxis)
    canvas.name_axes(figure.axes, 1, parameter, "Density of log" if logarithmic else "Density")
    key = {f"{percent(level or summary.main_level)} interval": {"color": "#cccccc", "linewidth": 7}}
    canvas.legend(
        figure,
        key | {"estimate": canvas.MEAN_KEY} | ({"truth": GUIDE} if truth else {}),
    )
    return figure


def forest(result: Any, *, parameters: Names = None, level: float | None = None, methods: Names = None) -> Figure:
    """Every method's estimate and interval, side by side: how much the prior matters."""
    summary = _summary(result)
    everyone, defined = summary.values("method"), summary.values("parameter", summary.having("estimate"))
    if not defined:
        raise NothingToDraw("no method has an estimate for these data. Choose another figure.")
    names = chosen("parameter", parameters or defined, defined)
    methods = chosen("method", methods or everyone, everyone)
    note = f"the first {MOST_PARAMETERS} of {len(names)} parameters" * (len(names) > MOST_PARAMETERS)
    names, title = names[:MOST_PARAMETERS], f"Estimates and {percent(level or summary.main_level)} intervals"
    figure, grid = canvas.panels(len(names), 2, (3.5, 0.28 * len(methods) + 0.5), title, note, sharey=True)
    for axes, name in zip(grid, names, strict=True):
        rows, shown = _rows(summary, name, None, level)[1], [summary.truth.get(name, np.nan)]
        drawn = {
            place: np.array([summary[column][rows[method]] for column in ("estimate", "lower", "upper")], float)
            for place, method in enumerate(methods)
            if method in rows
        }
        shown += [value for values in drawn.values() for value in values]
        axes.update_datalim([(value, 0) for value in shown if np.isfinite(value)])
        if name in summary.truth:
            axes.axvline(summary.truth[name], **GUIDE)
        if canvas.spans_decades(shown):
            canvas.make_logarithmic(axes.xaxis)
        axes.autoscale_view()
        edges = axes.set_xlim(axes.get_xlim())
        for place, values in drawn.items():
            estimate, *limits = values.clip(*edges)
            style = look(everyone.index(methods[place]), markersize=5.5)
            axes.plot(limits, [place, place], color=style["color"], linewidth=1.6)
            axes.plot(estimate if np.isfinite(values[0]) else np.nan, place, **style)
            for edge, end, arrow in zip(edges, (-np.inf, np.inf), "<>", strict=True):
                if end in values:
                    axes.plot(edge, place, arrow, color=style["color"], markersize=5, clip_on=False)
        axes.grid(axis="x", color="#ebebeb")
        canvas.name_rows(axes, methods)
        canvas.name_panel(axes, name)
    if summary.truth:
        canvas.legend(figure, {"truth": GUIDE})
    return figure

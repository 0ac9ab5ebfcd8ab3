"""A run's summary, from the tallies of its parts."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from mcsweep.analysis.measures import bias_of, covers_unbiased, measure_columns
from mcsweep.analysis.tallies import Tests, merged, totals, with_leaves
from mcsweep.kernels.moments import SERIES
from mcsweep.storage import arrays
from mcsweep.storage.design import Design, Series
from mcsweep.storage.estimates import series_columns, setting_columns
from mcsweep.storage.plan import Part
from mcsweep.storage.runs import Store, Tally

MERGE_EVERY = 256  # parts, so that memory does not grow with their number


def tests_of(design: Design, series: Iterable[Series]) -> Tests:
    pairs = [(design.null.get(one.parameter, np.nan), one.level) for one in series]
    return Tests(*np.array(pairs).T.copy())


def summarise_run(design: Design, parts: list[Part], store: Store) -> pa.Table:
    series = design.series()
    cells, places = ({key: place for place, key in enumerate(keys)} for keys in (design.cells, series))

    def summary_rows(part: Part) -> np.ndarray:
        """Segments by series: the row of the summary that each belongs to."""
        firsts = np.array([cells[segment.cell] for segment in part.segments]) * len(series)
        return firsts[:, None] + [places[one] for one in design.series(part.methods)]

    tests = Tests(*(np.tile(values, len(cells)) for values in tests_of(design, series)))
    tallies: list[Tally] = []
    for done, part in enumerate(parts, 1):
        tally, rows = store.tally(part), summary_rows(part).ravel()
        nodes, loose = tally.nodes.copy(), tally.loose.copy()
        nodes[:, SERIES], loose[:, SERIES] = rows[nodes[:, SERIES]], rows[loose[:, SERIES]]
        tallies.append(with_leaves(tally._replace(nodes=nodes, loose=loose), tests, design.replicates))
        if done % MERGE_EVERY == 0:
            tallies[-MERGE_EVERY:] = [with_leaves(merged(tallies[-MERGE_EVERY:]), tests, design.replicates)]
    tallies[:] = [Tally.joined(tallies)]  # so that no copy is held here while `totals` makes its own
    attempted, sums = totals(tallies.pop(), tests, design.replicates)

    cover_unbiased, bias = None, bias_of(sums)
    if not design.summary_only:
        cover_unbiased = np.zeros(len(sums))
        for part in parts:
            table, slot = store.rows(part, ["truth", "lower", "upper"]), 0
            fields = [arrays.as_floats(column).reshape(part.replicates, -1) for column in table.columns]
            for segment, rows in zip(part.segments, summary_rows(part), strict=True):
                own = slice(slot, slot := slot + segment.stop - segment.start)
                covered = covers_unbiased(
                    (field[own].ravel() for field in fields), np.tile(bias[rows], own.stop - own.start)
                )
                cover_unbiased[rows] += [np.count_nonzero(covered[k :: len(rows)]) for k in range(len(rows))]

    columns = setting_columns(design, design.cells, len(series)) | series_columns(series, len(cells))
    for name in dict.fromkeys(name for method in design.methods for name in method.varied):
        values = [design.by_label[one.method].settings.get(name) for one in series]
        columns[f"method_{name}"] = arrays.repeated(*_one_kind(values * len(cells)))
    columns |= measure_columns(attempted, sums, cover_unbiased)
    return arrays.table(columns)


def _one_kind(values: list) -> tuple[list, str]:
    """Two methods may have settings of one name and different kinds."""
    kinds = {type(value).__name__ for value in values if value is not None}
    if len(kinds) == 1 or kinds <= {"int", "float"}:
        return values, min(kinds, default="float")
    return [None if value is None else str(value) for value in values], "str"

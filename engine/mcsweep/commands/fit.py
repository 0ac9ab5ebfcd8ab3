"""`mcsweep fit`."""

import time
from typing import Any

from mcsweep.analysis.posteriors import summarise_fit
from mcsweep.errors import UserCodeError, located
from mcsweep.machine import require_memory
from mcsweep.results import FitResult
from mcsweep.running.inspection import inspect_method
from mcsweep.running.simulator import Simulator
from mcsweep.storage import files
from mcsweep.storage.plan import Segment
from mcsweep.study.fitting import read_fit
from mcsweep.study.spec import Source, read_spec

BYTES_FOR_A_DRAW = 100  # its copies in the table, and the diagnostics' working room


def fit(fit: Source, *, data: Any = None, out: files.Folder | None = None, overwrite: bool = False) -> FitResult:
    """Run methods on real data. `data`, a file, DataFrame, Arrow table or dict of arrays, replaces the fit's own."""
    started, spec = time.perf_counter(), read_spec(fit, "fit")
    folder = None if out is None else files.as_path(out, "out")
    with located(spec.name):
        study, dataset = read_fit(spec, data)
        chains = [Segment(cell, chain, chain + 1) for chain, cell in enumerate(study.grid.cells)]
        draws = len(chains) * sum(variant.kept_draws * len(variant.parameters) for variant in study.variants.values())
        require_memory(BYTES_FOR_A_DRAW * draws, f"{draws:,} kept draws", "Raise thin, or lower iterations or chains.")
    if folder:
        files.check_destination(folder, "fit", overwrite)
    with located(spec.name):
        simulator, inspections = Simulator(study), {}
        for label in study.variants:
            inspections[label] = inspect_method(simulator, label, chains)
            if inspections[label].traceback:
                raise UserCodeError(f"{label} failed on these data.\n{inspections[label].traceback}")
        tables, contents = summarise_fit([one for found in inspections.values() for one in found.fitted], study.levels)
    described = {"seed": study.seed, "chains": len(chains), "levels": list(study.levels), "data": dataset.description}
    contents = {
        "study": described | {"methods": [vars(method) for method in study.method_designs]},
        **contents,
        "messages": {label: found.message for label, found in inspections.items() if found.message},
        "timings": {"seconds": round(time.perf_counter() - started, 3)},
    }
    result = FitResult(files.stamped("fit", contents), tables)
    if folder:
        result.save(folder, overwrite)
    return result

"""Deciding what a run has to do, and agreeing on it with any other run into the same folder."""

from typing import NamedTuple

from mcsweep.errors import InputError
from mcsweep.machine import require_memory
from mcsweep.running.pilot import estimate_costs, run_hooks
from mcsweep.running.simulator import Simulator
from mcsweep.storage import files
from mcsweep.storage.design import Design
from mcsweep.storage.estimates import BYTES_IN_MEMORY, BYTES_ON_DISK
from mcsweep.storage.plan import Plan, Work, new_work, total_seconds
from mcsweep.storage.runs import RunFolder

PART_SECONDS, SHORTEST_PART_SECONDS = 2.0, 0.1
TOO_MANY_ROWS = "Lower replicates, or keep no rows with --summary-only (summary_only=True in Python)."


class Workforce(NamedTuple):
    threads: int  # that share one part
    processes: int  # that each take whole parts
    shards: int


def plan_in_memory(simulator: Simulator, workforce: Workforce) -> Plan:
    design = simulator.study.design
    work = new_work(None, design)
    require_memory(
        BYTES_IN_MEMORY * _rows(design, work), "with no `out`, the rows", f"Give a folder as out. {TOO_MANY_ROWS}"
    )
    return _cut(simulator, 0, work, workforce)


def plan_in_folder(simulator: Simulator, workforce: Workforce, folder: RunFolder, overwrite: bool) -> list[Plan]:
    """The folder's plans, with one added if the study has grown. Nothing is removed before the pilot has run."""
    design = simulator.study.design
    while True:
        plans = [] if overwrite else folder.plans(to_extend=True)
        if not plans and not overwrite and files.kind_of(folder.path) and not folder.plans():
            raise InputError(
                f"{folder.path} holds a result whose parts/ folder is gone. Start afresh with --overwrite."
            )
        if plans and (changes := list(plans[-1].design.changes_to(design))):
            raise InputError(
                f"{folder.path} holds a different study: {'; '.join(changes[:8])}. A study may only gain replicates, "
                "cells or methods. Choose another --out, or add --overwrite."
            )
        if not (work := new_work(plans[-1].design if plans else None, design)):
            return plans
        freed = sum(path.stat().st_size for path in files.part_files(folder.path)) if overwrite else 0
        files.require_disk(folder.path, BYTES_ON_DISK * _rows(design, work) - freed, TOO_MANY_ROWS)
        plan = _cut(simulator, len(plans), work, workforce)
        if overwrite:
            files.remove_result(folder.path)
            overwrite = False
        folder.add(plan)


def _rows(design: Design, work: list[Work]) -> int:
    sizes = ((design.replicates - item.start) * len(item.cells) * len(design.series(item.methods)) for item in work)
    return 0 if design.summary_only else sum(sizes)


def _cut(simulator: Simulator, number: int, work: list[Work], workforce: Workforce) -> Plan:
    """Parts take a second or two, which is all that a crash can lose, or less if there would be too few to share."""
    run_hooks(simulator)
    design, costs = simulator.study.design, [estimate_costs(simulator, item) for item in work]
    total, seconds = total_seconds(design, work, costs), PART_SECONDS * workforce.threads
    if workforce.processes > 1:
        seconds = min(seconds, max(SHORTEST_PART_SECONDS, total / (16 * workforce.processes * workforce.shards)))
    if workforce.shards > 1:
        seconds = min(seconds, total / (4 * workforce.shards))
    return Plan.cut(number, design, work, costs, seconds)

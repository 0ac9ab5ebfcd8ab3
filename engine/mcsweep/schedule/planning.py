"""Deciding what a run has to do, and agreeing on it with any other run into the same folder."""

from typing import NamedTuple

from mcsweep.errors import InputError
from mcsweep.execute.executor import Executor
from mcsweep.machine import require_memory
from mcsweep.schedule.pilot import Pilot, run_hooks
from mcsweep.schedule.randomness import watching_generators
from mcsweep.schedule.witnesses import first_difference
from mcsweep.storage import files
from mcsweep.storage.design import Design
from mcsweep.storage.estimates import BYTES_IN_MEMORY, BYTES_ON_DISK
from mcsweep.storage.plan import Plan, Work, new_work, total_seconds
from mcsweep.storage.runs import RunFolder

PART_SECONDS, SHORTEST_PART_SECONDS = 2.0, 0.1
TOO_MANY_ROWS = "Lower replicates, or keep no rows with --summary-only (summary_only=True in Python)."
AFRESH = "Choose another --out, or add --overwrite."


class Workforce(NamedTuple):
    threads: int  # that share one part
    processes: int  # that each take whole parts
    shards: int


def plan_in_memory(executor: Executor, workforce: Workforce) -> Plan:
    design = executor.program.design
    work = new_work(None, design)
    require_memory(
        BYTES_IN_MEMORY * _rows(design, work), "with no `out`, the rows", f"Give a folder as out. {TOO_MANY_ROWS}"
    )
    return _cut(executor, 0, work, workforce)


def plan_in_folder(executor: Executor, workforce: Workforce, folder: RunFolder, overwrite: bool) -> list[Plan]:
    """The folder's plans up to this study's, which is added if it is new. Nothing is removed before the pilot."""
    design, vouched_for = executor.program.design, set()
    while True:
        plans = [] if overwrite else folder.plans(to_extend=True)
        if not plans and not overwrite and files.kind_of(folder.path) and not folder.plans():
            raise InputError(
                f"{folder.path} holds a result whose parts/ folder is gone. Start afresh with --overwrite."
            )
        plans = _plans_within(plans, design, folder)
        witnesses = [witness for plan in plans if plan.token not in vouched_for for witness in plan.witnesses]
        if difference := first_difference(executor, witnesses):
            raise InputError(
                f"{folder.path} holds a different study: {difference.words}. So the code of the method "
                f"{difference.label} has changed, or the model's, or something that they read: a file, an environment "
                f"variable or a library. {AFRESH}"
            )
        if not (work := new_work(plans[-1].design if plans else None, design)):
            return plans
        freed = sum(path.stat().st_size for path in files.part_files(folder.path)) if overwrite else 0
        files.require_disk(folder.path, BYTES_ON_DISK * _rows(design, work) - freed, TOO_MANY_ROWS)
        plan = _cut(executor, len(plans), work, workforce)
        if overwrite:
            files.remove_result(folder.path)
            overwrite = False
        folder.add(plan)
        vouched_for |= {own.token for own in (*plans, plan)}


def _plans_within(plans: list[Plan], design: Design, folder: RunFolder) -> list[Plan]:
    """All of them, if the study is the latest or has grown from it. For an earlier one, those up to its own."""
    if not plans or not (changes := list(plans[-1].design.changes_to(design))):
        return plans
    for plan in plans:
        if not any(plan.design.changes_to(design)) and not new_work(plan.design, design):
            return plans[: plan.number + 1]
    sizes = ", ".join(f"{count:,}" for count in dict.fromkeys(plan.design.replicates for plan in plans))
    again = f", or be one that was run here before, with its cells, methods and replicates ({sizes})" * (len(plans) > 1)
    raise InputError(
        f"{folder.path} holds a different study: {'; '.join(changes[:8])}. A study may only gain replicates, cells or "
        f"methods{again}. {AFRESH}"
    )


def _rows(design: Design, work: list[Work]) -> int:
    sizes = (
        (design.replicates_of[cell] - item.start) * len(design.series(cell, item.methods))
        for item in work
        for cell in item.cells
    )
    return 0 if design.summary_only else sum(sizes)


def _cut(executor: Executor, number: int, work: list[Work], workforce: Workforce) -> Plan:
    """Parts take a second or two, which is all that a crash can lose, or less if there would be too few to share."""
    run_hooks(executor)
    design, pilots = executor.program.design, [Pilot(executor, item) for item in work]
    with watching_generators(executor.program):
        costs = [pilot.costs() for pilot in pilots]
    total, seconds = total_seconds(design, work, costs), PART_SECONDS * workforce.threads
    if workforce.processes > 1:
        seconds = min(seconds, max(SHORTEST_PART_SECONDS, total / (16 * workforce.processes * workforce.shards)))
    if workforce.shards > 1:
        seconds = min(seconds, total / (4 * workforce.shards))
    return Plan.cut(number, design, work, costs, seconds, [one for pilot in pilots for one in pilot.witnesses])

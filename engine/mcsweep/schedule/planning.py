"""Deciding what a run has to do, and agreeing on it with any other run into the same folder."""

from dataclasses import replace
from typing import NamedTuple

from mcsweep.errors import InputError, RunError
from mcsweep.execute.executor import Executor
from mcsweep.machine import require_memory
from mcsweep.schedule.pilot import Pilot
from mcsweep.schedule.randomness import watching_generators
from mcsweep.schedule.witnesses import first_difference
from mcsweep.storage import files
from mcsweep.storage.design import CellKey, Design
from mcsweep.storage.estimates import BYTES_IN_MEMORY, BYTES_ON_DISK
from mcsweep.storage.plan import Plan, Work, new_work, total_seconds
from mcsweep.storage.runs import RunFolder

PART_SECONDS, SHORTEST_PART_SECONDS = 2.0, 0.1
FEW_PARTS = 64  # which a study may have for its shards, however short they are
TOO_MANY_ROWS = "Lower replicates, or keep no rows with --summary-only (summary_only=True in Python)."
AFRESH = "Choose another --out, or add --overwrite."


class Workforce(NamedTuple):
    threads: int  # that share one part
    processes: int  # that each take whole parts
    shards: int


def plan_in_memory(executor: Executor, workforce: Workforce) -> Plan:
    design = executor.program.design
    _require_room(None, design, work := new_work(None, design))
    return _piloted(executor, 0, design, work, workforce)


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
        stored, wanted = plans[-1].design if plans else None, design
        if stored and executor.study.first_round:
            wanted = replace(design, cell_replicates=list((design.replicates_of | stored.replicates_of).values()))
        if stored and _is_run_by(stored, design):
            return plans
        freed = sum(path.stat().st_size for path in files.part_files(folder.path)) if overwrite else 0
        _require_room(folder, wanted, work := new_work(stored, wanted), freed)
        plan = _piloted(executor, len(plans), wanted, work, workforce)
        if overwrite:
            files.remove_result(folder.path)
            overwrite = False
        folder.add(plan)
        vouched_for |= {own.token for own in (*plans, plan)}


def next_round(
    plans: list[Plan], design: Design, precision: dict, workforce: Workforce, folder: RunFolder | None
) -> list[Plan]:
    """These plans and one more, which is another run's if that was first. It needs no pilot."""
    work, known = new_work(plans[-1].design, design), _costs_in(plans, design)
    _require_room(folder, design, work if folder else new_work(None, design))
    costs = [[known[cell] for cell in item.starts] for item in work]
    plan = Plan.cut(len(plans), design, work, costs, _part_seconds(total_seconds(design, work, costs), workforce), [])
    plan = replace(plan, precision=precision)
    if not folder:
        return [*plans, plan]
    folder.add(plan)
    if not (later := folder.plans(first=len(plans))) or later[0].design.seed != design.seed:
        raise RunError(f"{folder.path} has been overwritten or removed during this run.")
    if not _is_run_by(later[0].design, design) or later[0].design.replicates_of != design.replicates_of:
        raise InputError(f"{folder.path} was extended before this study had finished. Run the larger study. {AFRESH}")
    return [*plans, later[0]]


def _costs_in(plans: list[Plan], design: Design) -> dict[CellKey, float]:
    """Of one replicate of every method. A new cell has the cost of the next that has one."""
    costs: dict[CellKey, float] = {}
    for plan in plans:
        for block in (block for block in plan.blocks if not any(block.starts)):
            for cell, seconds in zip(map(plan.design.cells.__getitem__, block.cells), block.seconds, strict=True):
                costs[cell] = costs.get(cell, 0) + seconds
    last = max(costs.values())
    for cell in reversed(design.cells):
        last = costs.setdefault(cell, last)
    return costs


def _is_run_by(stored: Design, design: Design) -> bool:
    """Whether a study that has lost nothing has gained nothing."""
    same_ends = (stored.replicates, stored.target_mcse) == (design.replicates, design.target_mcse)
    return same_ends and stored.by_label.keys() == design.by_label.keys() and {*stored.cells} == {*design.cells}


def _plans_within(plans: list[Plan], design: Design, folder: RunFolder) -> list[Plan]:
    """All of them, if the study is the latest or has grown from it. For an earlier one, those up to its own."""
    if not plans or not (changes := list(plans[-1].design.changes_to(design))):
        return plans
    for plan in reversed(plans):
        if _is_run_by(plan.design, design) and not any(plan.design.changes_to(design)):
            return plans[: plan.number + 1]
    if design.search:
        raise InputError(f"{folder.path.parent} holds a different search: {'; '.join(changes[:8])}. {AFRESH}")
    sizes = ", ".join(f"{count:,}" for count in dict.fromkeys(plan.design.replicates for plan in plans))
    again = f", or be one that was run here before, with its cells, methods and replicates ({sizes})" * (len(plans) > 1)
    tighter = ", or tighten its target_mcse" * bool(design.target_mcse)
    raise InputError(
        f"{folder.path} holds a different study: {'; '.join(changes[:8])}. A study may only gain replicates, cells or "
        f"methods{tighter}{again}. {AFRESH}"
    )


def _require_room(folder: RunFolder | None, design: Design, work: list[Work], freed: int = 0) -> None:
    sizes = (
        count * len(design.series(cell, item.methods)) for item in work for cell, count in item.counts(design).items()
    )
    rows = 0 if design.summary_only else sum(sizes)
    if folder:
        files.require_disk(folder.path, BYTES_ON_DISK * rows - freed, TOO_MANY_ROWS)
    else:
        require_memory(BYTES_IN_MEMORY * rows, "with no `out`, the rows", f"Give a folder as out. {TOO_MANY_ROWS}")


def _piloted(executor: Executor, number: int, design: Design, work: list[Work], workforce: Workforce) -> Plan:
    executor.run_hooks(executor.study.grid.cells)
    pilots = [Pilot(executor, item) for item in work]
    with watching_generators(executor.program):
        costs = [pilot.costs() for pilot in pilots]
    seconds = _part_seconds(total_seconds(design, work, costs), workforce)
    return Plan.cut(number, design, work, costs, seconds, [one for pilot in pilots for one in pilot.witnesses])


def _part_seconds(total: float, workforce: Workforce) -> float:
    """Parts take a second or two, which is all that a crash can lose, or less if there would be too few to share."""
    seconds = PART_SECONDS * workforce.threads
    if workforce.processes > 1:
        seconds = min(seconds, max(SHORTEST_PART_SECONDS, total / (16 * workforce.processes * workforce.shards)))
    if workforce.shards > 1:
        seconds = min(seconds, max(total / (4 * workforce.shards), min(SHORTEST_PART_SECONDS, total / FEW_PARTS)))
    return seconds

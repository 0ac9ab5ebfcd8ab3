"""Which of users' stages are compiled: all that can be, unless they are declared otherwise or were stored otherwise."""

from collections.abc import Collection
from typing import Any

from mcsweep.declare.source import is_builtin
from mcsweep.errors import InputError, WrongResult
from mcsweep.execute.batch import Values
from mcsweep.execute.compiling import compiled_type
from mcsweep.execute.executor import Executor
from mcsweep.messages import say_once
from mcsweep.native.explanations import AS_PLAIN
from mcsweep.program.binding import Binding
from mcsweep.program.stages import Role, Source, Stage
from mcsweep.storage.design import CellKey
from mcsweep.storage.plan import Segment

REPLICATES_TRIED = 32
Kinds = dict[str, Any]  # the types of a replicate's values, by key, where they are known


def try_to_compile(
    executor: Executor, stage: Stage, key: CellKey, kinds: Kinds, values: Values, quiet: bool = False
) -> None:
    """Add the types of its values to `kinds`, or make it plain. `values` has any that it takes and `kinds` lacks."""
    try:
        kinds |= {link: compiled_type(values[link], link) for link in stage.links(Source.VALUE) if link not in kinds}
        members = executor.compiler.kernel(stage, executor.study.grid.cells[key], kinds).members
        kinds |= zip(stage.gives, members, strict=False)
    except InputError as refusal:
        if isinstance(refusal, WrongResult) or (stage.declaration.compiled and stage.role is not Role.STATISTICS):
            raise
        stage.compiled = False
        name = f"the start of {stage.declaration.name}" if stage.role is Role.START else stage.function.__name__
        if not quiet:
            say_once(f"{name} runs as plain Python, which is slower. {str(refusal).removesuffix(AS_PLAIN).rstrip()}")


def choose_kinds_of_code(executor: Executor, binding: Binding, key: CellKey, kinds: Kinds) -> None:
    """For the stages after the model."""
    stages = binding.stages(tuple(binding.methods))[1:]
    wanted = [stage for stage in stages if stage.compiled and not is_builtin(stage.function)]
    for stage in (one for one in stages if one.compiled and any(other.depends_on(one) for other in wanted)):
        unknown, values = set(stage.links(Source.VALUE)) - kinds.keys(), Values()
        if (unknown or stage.is_sampler) and not (values := values_before(executor, stage, key)).keys() >= unknown:
            continue  # what it needs fails, which the pilot will report
        stage.words = _size(tuple(values.get(link) for link in stage.links(Source.VALUE)))
        is_for_plain = not stage.entry and not any(other.compiled and other.needs is stage for other in stages)
        try_to_compile(executor, stage, key, kinds, values, quiet=is_for_plain)


def keep_plain(binding: Binding, stored: Collection[str]) -> None:
    for stage in binding.stages(tuple(binding.methods)):
        stage.compiled &= str(stage) not in stored or bool(
            stage.declaration.compiled and stage.role is not Role.STATISTICS
        )


def _size(value: Any) -> int:
    return sum(map(_size, value)) if isinstance(value, tuple) else getattr(value, "size", 1)


def values_before(executor: Executor, stage: Stage, key: CellKey) -> Values:
    """What the stages that this one needs make of the first replicate on which they work."""
    assert stage.needs
    binding = executor.program.bindings[executor.study.grid.cells[key].model]
    labels = tuple(label for label, own in binding.methods.items() if any(one.depends_on(stage) for one in own))
    for replicate in range(REPLICATES_TRIED):
        batch = executor.run([Segment(key, replicate, replicate + 1)], labels, keep_values=True, only=stage.needs)
        batch.raise_if_fatal()
        if batch.values and stage.needs.gives[0] in batch.values[0]:
            return batch.values[0]
    return {}

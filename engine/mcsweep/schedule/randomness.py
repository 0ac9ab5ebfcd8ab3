"""Refusing code whose random numbers do not come from its replicate's stream, since its replicates would repeat."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from mcsweep.declare.seeds import MAKERS, SEED_KEYWORDS, fixed_seeds
from mcsweep.declare.source import Digest, codes_in
from mcsweep.errors import InputError
from mcsweep.execute.executor import Executor
from mcsweep.execute.python_random import GLOBAL_GENERATORS, StreamUse
from mcsweep.native.explanations import place_of
from mcsweep.program.program import Program
from mcsweep.program.stages import Role, Source, Stage
from mcsweep.schedule.witnesses import first_difference
from mcsweep.storage.plan import Segment, Witness

TAKE_RNG = "Take an argument `rng` and draw from that: give it to SciPy as random_state=rng, and to others as a seed."
UNLESS = "If the code cannot repeat, as when it reads a clock, declare it with repeatable=False."
IN_A_HOOK = "Draw what every replicate shares, such as a fixed design, in a prepare= hook."


def _refuse(function: Any, habit: str) -> NoReturn:
    raise InputError(
        f"{place_of(function)}: {function.__name__} {habit}, so replicates would repeat. {TAKE_RNG} {IN_A_HOOK}"
    )


@contextmanager
def watching_generators(program: Program) -> Iterator[None]:
    """Refuse code that, meanwhile, draws from a generator which it keeps."""
    kept = [
        (declared, generator, _state(generator))
        for declared in program.study.declarations
        for generator in (Digest(declared).generators if declared.repeatable else ())
        if not any(generator is other for other in GLOBAL_GENERATORS)
    ]
    try:
        yield
    finally:  # this is the likelier cause of anything else that was refused
        for declared, generator, state in kept:
            if _state(generator) != state:
                _refuse(declared.function, "draws from a generator of its own, which every process and run starts anew")


def _state(generator: Any) -> bytes | None:
    try:
        return pickle.dumps(generator)
    except NotImplementedError:  # the system's entropy has none
        return None


def _makes_generators(stage: Stage, digest: Digest) -> bool:
    codes = [code for function in digest.functions for code in codes_in(function.__code__)]
    keywords = {word for code in codes for names in code.co_consts if isinstance(names, tuple) for word in names}
    named = MAKERS & {name for code in codes for name in code.co_names}
    return bool(named or (stage.role is Role.MODEL and SEED_KEYWORDS & keywords))


def check_seeding(executor: Executor, segment: Segment, labels: tuple[str, ...]) -> None:
    """See what plain Python does with the streams of these replicates."""
    uses: dict[Stage, dict[Any, StreamUse]] = {}
    executor.run([segment], labels, uses=uses)
    for stage, by_replicate in uses.items():
        drew, *ends = zip(*by_replicate.values(), strict=True)
        if any(len(set(own)) < len(own) for own in ends):
            _refuse(stage.function, "sets the seed of np.random or random")
        settings = [port.name for port in stage.ports if port.source in (Source.SETTING, Source.FIXED)]
        digest = Digest(stage.function)
        for function in digest.functions:
            for call in fixed_seeds(function, settings * (function is stage.function), stage.role is Role.MODEL):
                _refuse(function, f"has a fixed seed, in {call}")
        suspect = not any(drew) and (stage.role is Role.MODEL or not stage.is_random)
        if suspect and stage.declaration.repeatable and _makes_generators(stage, digest):
            _refuse(stage.function, "makes a generator of its own")


def check_repeats(executor: Executor, witnesses: list[Witness]) -> None:
    """Compute the same replicates again, with any hook that has or makes a generator run afresh."""
    stages = list(executor.program.all_stages())
    hooks = {hook.function: stage for stage in stages for hook in stage.links(Source.SHARED)}
    if any((digest := Digest(hook)).generators or _makes_generators(stage, digest) for hook, stage in hooks.items()):
        executor = Executor(executor.program)
    if difference := first_difference(executor, reversed(witnesses)):
        raise InputError(
            f"{difference.label} or the model does not repeat. Computed twice, {difference.words}. One of them may "
            f"have a generator of its own, or keep state between calls. {TAKE_RNG} {UNLESS}"
        )

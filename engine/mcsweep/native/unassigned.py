"""Numba reads a variable that was never assigned as 0. Here any that may be so has a flag, which is checked."""

import dis
from typing import Any

from numba import types
from numba.core import analysis, ir
from numba.core.ir_utils import build_definitions
from numba.extending import intrinsic

from mcsweep.native.guards import GUARDS, Guard
from mcsweep.native.operations import read_by


@intrinsic(prefer_literal=True)
def _reading(_: Any, name: Any, is_assigned: Any) -> Any:
    return types.none(name, is_assigned), lambda context, *_: context.get_dummy_value()


def _is_unassigned(name: str, is_assigned: bool) -> bool:
    return not is_assigned


@GUARDS(_reading)
def _assigned(_: Any, name: Any, is_assigned: Any) -> list[Guard]:
    return [Guard(_is_unassigned, UnboundLocalError, f"the variable {name.literal_value} has no value yet")]


def _read_before_assignment(code: ir.FunctionIR) -> set[str]:
    """The user's variables that some path from the start reads before it assigns them."""
    graph, (read, assigned) = analysis.compute_cfg_from_blocks(code.blocks), analysis.compute_use_defs(code.blocks)
    waiting = [(name, label) for label, names in read.items() for name in names if not name.startswith("$")]
    needed = set(waiting)
    while waiting:
        name, label = waiting.pop()
        for earlier, _ in graph.predecessors(label):
            if name not in assigned[earlier] and (name, earlier) not in needed:
                needed.add((name, earlier))
                waiting.append((name, earlier))
    return {name for name, label in needed if label == graph.entry_point()}


def flag_unassigned(code: ir.FunctionIR) -> None:
    """To be done before variables are renamed into single assignments."""
    # From Python 3.12, a comprehension puts aside any variable with the name of its own, assigned or not.
    put_aside = {
        step.argval for step in dis.get_instructions(code.func_id.func) if step.opname == "LOAD_FAST_AND_CLEAR"
    }
    entry, doubtful = code.blocks[min(code.blocks)], sorted(_read_before_assignment(code) - put_aside)
    flags = {name: entry.scope.redefine("$assigned", entry.loc) for name in doubtful}
    if not flags:
        return
    for block in code.blocks.values():
        old, block.body = block.body, []
        if block is entry:
            block.body += [ir.Assign(ir.Const(False, entry.loc), flag, entry.loc) for flag in flags.values()]
        for statement in old:
            assigns, loc = isinstance(statement, ir.Assign), statement.loc
            for variable in read_by(statement):
                if variable.name in flags:
                    block.body += _check(entry.scope, variable.name, flags[variable.name], loc)
            block.body.append(statement)
            if assigns and statement.target.name in flags:
                block.body.append(ir.Assign(ir.Const(True, loc), flags[statement.target.name], loc))
    code._definitions = build_definitions(code.blocks)


def _check(scope: ir.Scope, name: str, flag: ir.Var, loc: ir.Loc) -> list[ir.Assign]:
    function, text, result = (scope.make_temp(loc) for _ in range(3))
    return [
        ir.Assign(ir.Global("reading", _reading, loc), function, loc),
        ir.Assign(ir.Const(name.partition(".")[0], loc), text, loc),
        ir.Assign(ir.Expr.call(function, [text, flag], (), loc), result, loc),
    ]

"""A Python function as blocks of calls. Numba reads the bytecode, which differs between versions of Python."""

import operator
from collections import Counter
from functools import cache
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from numba.core import analysis, ir
from numba.core.compiler import run_frontend

EXIT, RETURNED = -1, "$returned"  # every `return` sets this variable and jumps there


class Name(NamedTuple):
    name: str


class Statement(NamedTuple):
    """`target = operation(*arguments)`. An operation is a function, or a word for one that has no function."""

    target: str
    operation: Any
    arguments: tuple[Any, ...]  # Names and constants
    line: int


class Block(NamedTuple):
    statements: list[Statement]
    test: str | None  # the condition that chooses between two targets or, if there are none, the exception to raise
    targets: tuple[int, ...]
    line: int


class Graph(NamedTuple):
    blocks: dict[int, Block]  # in an order in which only a loop jumps back
    loops: dict[int, set[int]]  # each header, and all the blocks of its loop
    live: dict[int, set[str]]  # the variables that may be read from the start of each block on
    used_again: set[str]  # all but those that one statement reads, in the block that sets them


def _operation(value: Any, is_named: bool) -> tuple[Any, ...]:
    match value.op if isinstance(value, ir.Expr) else type(value):
        case ir.Var:
            return "copy", value
        case ir.Const:
            return "copy", value.value
        case ir.Arg:
            return "argument", value.index
        case ir.Global if not is_named:  # Numba's own, such as the `bool` of a branch
            return "copy", value.value
        case ir.Global | ir.FreeVar:
            return "global", value.name
        case "cast" | "getiter":
            return "copy", value.value
        case "binop" | "inplace_binop":
            return value.fn, value.lhs, value.rhs
        case "unary":
            return value.fn, value.value
        case "getattr":
            return getattr, value.value, value.attr
        case "getitem" | "static_getitem":
            return operator.getitem, value.value, value.index
        case "pair_first" | "pair_second":
            return operator.getitem, value.value, int(value.op == "pair_second")
        case "build_tuple" | "build_list":
            return value.op.removeprefix("build_"), *value.items
        case "exhaust_iter":
            return "unpack", value.value, value.count
        case "iternext":
            return "next", value.value
        case "make_function":
            return "function", value.code, value.closure, value.defaults
        case "call":
            keywords = dict(value.kws)
            return "call", value.func, value.vararg, tuple(keywords), *value.args, *keywords.values()
    return ("unknown",)


def _statement(statement: Any) -> Statement:
    if isinstance(statement, ir.Assign):
        target = statement.target.name
        operation, *arguments = _operation(statement.value, "load_global" in target or not target.startswith("$"))
        operation, arguments = (
            ("appender", arguments[:1]) if "list_append" in target and operation is getattr else (operation, arguments)
        )
    elif isinstance(statement, ir.SetItem):
        target, operation, arguments = "$", operator.setitem, [statement.target, statement.index, statement.value]
    else:
        target, operation, arguments = "$", "unknown", []
    named = tuple(Name(argument.name) if isinstance(argument, ir.Var) else argument for argument in arguments)
    return Statement(target, operation, named, statement.loc.line)


def _block(block: ir.Block) -> Block:
    statements, end = list(map(_statement, block.body[:-1])), block.terminator
    if isinstance(end, ir.Return):
        result = Statement(RETURNED, "copy", (Name(end.value.name),), end.loc.line)
        return Block([*statements, result], None, (EXIT,), end.loc.line)
    test = getattr(end, "cond", None) or getattr(end, "exception", None)
    return Block(statements, test and test.name, tuple(end.get_targets()), end.loc.line)


@cache
def graph_of(code: CodeType) -> Graph:
    blocks = run_frontend(FunctionType(code, {}, closure=tuple(CellType(0) for _ in code.co_freevars))).blocks
    flow, uses = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
    loops = {header: set(loop.body) for header, loop in flow.loops().items()}
    live = analysis.compute_live_map(flow, blocks, uses.usemap, uses.defmap)

    def outermost(label: int, within: set[int]) -> int:
        inner = [header for header, body in loops.items() if label in body and body < within]
        return max(inner, key=lambda header: len(loops[header]), default=label)

    def ordered(first: int, within: set[int]) -> list[int]:
        """Each loop's blocks stay together, and each block follows all that lead to it."""
        after, seen = list[int](), {first}

        def visit(label: int) -> None:
            is_loop = label in loops and loops[label] < within
            members = loops[label] if is_loop else {label}
            targets = {t for member in members for t in blocks[member].terminator.get_targets() if t in within}
            for target in sorted({outermost(target, within) for target in targets}, reverse=True):
                if target not in seen:
                    seen.add(target)
                    visit(target)
            after[:0] = ordered(label, members) if is_loop else [label]

        visit(first)
        return after

    own = {label: _block(blocks[label]) for label in ordered(min(blocks), {*blocks, EXIT})}
    reads = Counter(x.name for b in own.values() for s in b.statements for x in s.arguments if isinstance(x, Name))
    used_again = {name for name, count in reads.items() if count > 1}.union(
        *live.values(), (b.test or "" for b in own.values())
    )
    return Graph(own, loops, {**live, EXIT: {RETURNED}}, used_again)

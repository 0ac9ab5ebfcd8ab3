"""Finding, in a function's text, a seed that is the same in every replicate."""

import ast
import linecache
from collections import Counter
from collections.abc import Collection, Iterator
from numbers import Integral
from types import FunctionType

from mcsweep.declare.source import codes_in, references

MAKERS = {"default_rng", "Generator", "RandomState", "Random", "manual_seed", "SeedSequence", "PCG64", "MT19937"}
SEED_KEYWORDS = {"random_state", "seed", "rng"}


def _nodes(function: FunctionType) -> list[ast.AST]:
    lines = {line for code in codes_in(function.__code__) for _, _, line in code.co_lines()} - {None}
    try:
        tree = ast.parse("".join(linecache.getlines(function.__code__.co_filename, function.__globals__)))
    except SyntaxError:  # a notebook's cell, say
        return []
    return [node for node in ast.walk(tree) if getattr(node, "lineno", None) in lines]


def _is_fixed(node: ast.AST, names: Collection[str]) -> bool:
    match node:
        case ast.Constant(value=int()):
            return True
        case ast.Name(id=name):
            return name in names
        case ast.BinOp(left=left, right=right):
            return _is_fixed(left, names) and _is_fixed(right, names)
    return False


def _fixed_names(function: FunctionType, nodes: list[ast.AST], settings: Collection[str]) -> set[str]:
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    names = {path[0] for path, value in references(function).items() if len(path) == 1 and isinstance(value, Integral)}
    names = (names | set(settings)) - set(stores)
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if stores[name] == 1 and _is_fixed(value, names):
                names.add(name)
    return names


def fixed_seeds(function: FunctionType, settings: Collection[str], of_any_call: bool) -> Iterator[str]:
    """The calls that make a generator or a sample from such a seed, or else `of_any_call` that is given one."""
    nodes = _nodes(function)
    names = _fixed_names(function, nodes, settings)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        callee = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        seeds = call.args[:1] if callee in MAKERS else []
        if of_any_call or callee in (*MAKERS, "rvs"):
            seeds += [keyword.value for keyword in call.keywords if keyword.arg in SEED_KEYWORDS]
        if any(_is_fixed(seed, names) for seed in seeds):
            yield ast.unparse(call)

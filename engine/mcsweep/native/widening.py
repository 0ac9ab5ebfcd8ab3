"""Integer products and powers that only ever become floats are computed as floats.

So `n * (n - 1) * (n - 2) * (n - 3) / 24` does not overflow, and `x * 10**k` allows a negative k. Below 2^53 the value
is the same. Sums stay integers, whose cancellation is exact, unless they take in a power that may be a fraction.
"""

import math
import operator
from collections import defaultdict
from typing import Any

import numpy as np
from numba import types
from numba.core import analysis, ir

from mcsweep.native.guards import Guard, too_big
from mcsweep.native.operations import Operation, element, operation_of, plain, read_by

SUMS = {operator.add, operator.sub}
PRODUCTS = {operator.mul, operator.neg, operator.pow}
TAKE_FLOATS = {*SUMS, *PRODUCTS, operator.truediv, float, math.sqrt, math.log, np.sqrt, np.log}
EXACT = 2.0**53

_CANCELS = [too_big(lambda a, b: min(abs(a), abs(b)) > EXACT)]


def widen(state: Any) -> dict[ir.Assign, list[Guard]]:
    """Change the types of those variables, and of the operations on them. Returns the guards that these now need."""
    code, typemap = state.func_ir, state.typemap
    order = analysis.compute_cfg_from_blocks(code.blocks).topo_order()
    steps = [(s, operation_of(s, typemap)) for label in order for s in code.blocks[label].body]
    readers, fractions, candidates = defaultdict(list), set[str](), []
    for statement, operation in steps:
        for variable in read_by(statement):
            readers[variable.name].append((statement, operation))
        if isinstance(statement, ir.Assign) and typemap[statement.target.name] == types.int64:
            if _may_be_fraction(statement, operation, typemap, fractions):
                fractions.add(statement.target.name)
            if _can_widen(statement, operation, fractions):
                candidates.append(statement.target.name)
    wide: set[str] = set()
    for name in reversed(candidates):
        if readers[name] and all(_takes_float(name, *reader, typemap, wide) for reader in readers[name]):
            wide.add(name)
    for name in wide:
        dict.__setitem__(typemap, name, types.float64)  # the map refuses a second entry
    guards = {}
    for statement, operation in steps:
        widened = isinstance(statement, ir.Assign) and statement.target.name in wide
        if operation and (widened or any(variable.name in wide for variable in operation.operands)):
            _retype(state, statement, operation, widened)
            if widened:
                guards[statement] = _CANCELS if operation.function in SUMS else []
    return guards


def _may_be_fraction(statement: ir.Assign, operation: Operation | None, typemap: Any, fractions: set[str]) -> bool:
    exponent = operation.operands[1] if operation and operation.function is operator.pow else None
    if exponent and not isinstance(typemap[exponent.name], types.Literal):
        return True
    return any(variable.name in fractions for variable in read_by(statement))


def _can_widen(statement: ir.Assign, operation: Operation | None, fractions: set[str]) -> bool:
    if not operation:
        return isinstance(statement.value, ir.Var)
    return operation.function in PRODUCTS or (operation.function in SUMS and statement.target.name in fractions)


def _takes_float(name: str, statement: Any, operation: Operation | None, typemap: Any, wide: set[str]) -> bool:
    if not isinstance(statement, ir.Assign):
        return False
    if operation is None:
        return statement.target.name in wide
    if operation.function is operator.pow and operation.operands[1].name == name:
        return False
    usual = all(element(typemap[v.name]) in (types.int64, types.float64, types.boolean) for v in operation.operands)
    gives_float = statement.target.name in wide or element(typemap[statement.target.name]) == types.float64
    return operation.function in TAKE_FLOATS and usual and gives_float


def _retype(state: Any, statement: ir.Assign, operation: Operation, widened: bool) -> None:
    kinds = [plain(state.typemap[variable.name]) for variable in operation.operands]
    if widened:
        kinds[0] = types.float64
    function = state.typingctx.resolve_value_type(operation.function)
    dict.__setitem__(state.calltypes, statement.value, state.typingctx.resolve_function_type(function, kinds, {}))

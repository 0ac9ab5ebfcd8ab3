"""Which numbers are certainly Python's, and not NumPy's. Numba has one type for both, but they behave differently."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.ir_utils import get_definition, guard

from mcsweep.native.operations import kind_of, read_by, statements
from mcsweep.native.rewrites import constant

GIVE_PYTHON = {len, int, float, bool, range, *filter(callable, vars(math).values())}
KEEP_PYTHON = {abs, min, max, pow, round, divmod}
SIZES = {"size", "ndim", "shape"}
PASS_ON = {"binop", "inplace_binop", "unary", "phi", "cast", "getattr", "pair_first", "iternext"}


def python_numbers(code: ir.FunctionIR, arguments_are_python: bool) -> set[str]:
    """The variables that, if they hold a number, hold one of Python's. Each must be assigned only once."""
    found, doubtful, dependents = set(), [], defaultdict(list)
    for statement in statements(code):
        if isinstance(statement, ir.Assign):
            found.add(name := statement.target.name)
            sources = _sources(code, statement, arguments_are_python)
            doubtful += [name] if sources is None else []
            for source in sources or ():
                dependents[source.name].append(name)
    while doubtful:
        if (name := doubtful.pop()) in found:
            found.remove(name)
            doubtful += dependents[name]
    return found


def _sources(code: ir.FunctionIR, statement: ir.Assign, arguments_are_python: bool) -> list[ir.Var] | None:
    """The variables that must be Python's for this one to be, or None if it may be NumPy's anyway."""
    value = statement.value
    if isinstance(value, ir.Var):
        return [value]
    if isinstance(value, ir.Arg):
        return [] if arguments_are_python else None
    if (known := constant(code, statement.target)) is not None:
        return None if isinstance(known, np.generic) else []
    operation = kind_of(value)
    if operation == "call":
        callee = constant(code, value.func)
        return [] if callee in GIVE_PYTHON else list(value.args) if callee in KEEP_PYTHON else None
    if operation == "getattr" and value.attr in SIZES:
        return []
    if operation in ("getitem", "static_getitem", "getiter"):  # an array's items are NumPy's
        return [] if _has_python_items(code, value.value) else None
    return read_by(statement) if operation in PASS_ON else None


def _has_python_items(code: ir.FunctionIR, variable: ir.Var) -> bool:
    source: Any = guard(get_definition, code, variable)
    if kind_of(source) == "exhaust_iter":
        return _has_python_items(code, source.value)
    if kind_of(source) == "call":
        return constant(code, source.func) is range
    return kind_of(source) == "getattr" and source.attr == "shape"

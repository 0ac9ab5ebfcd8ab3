"""An expression of vectors, such as `w * (x - mean) ** 2`, as one loop over eight values at a time.

LLVM would vectorise Numba's loop too, but behind checks and before a scalar tail, which for a sample of 30 cost more
than the work. An expression with any other operation or type is left to Numba.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite.ir import VectorType
from numba import types
from numba.core import cgutils, ir

from mcsweep.native.intrinsics import I64, new_array
from mcsweep.native.vectors import VECTOR, WIDTH, Vector, computed, in_eights, load, repeated, store

FLOAT, TRUTH = types.float64, types.boolean
KINDS = {float: FLOAT, int: types.int64, bool: TRUTH}

ARITHMETIC: dict[Any, Any] = {
    **{function: function for function in (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg)},
    np.abs: abs,
    np.sqrt: partial(computed, "sqrt"),
    np.square: lambda x: x * x,
    np.minimum: lambda a, b: np.where((a <= b) | ~(a == a), a, b),
    np.maximum: lambda a, b: np.where((a >= b) | ~(a == a), a, b),
}
COMPARISONS = {operator.lt, operator.le, operator.gt, operator.ge, operator.eq}
LOGIC = {operator.and_, operator.or_, operator.invert}
POWERS: dict[int, Callable[[Vector], Vector]] = {2: lambda x: x * x, 3: lambda x: x * (x * x)}


def _kind(tree: Any, typemap: Any) -> Any:
    """The type of its items, or None if it cannot be done here. An integer is good only as an operand of a float."""
    if not isinstance(tree, tuple):
        kind = types.unliteral(typemap[tree.name]) if isinstance(tree, ir.Var) else KINDS.get(type(tree.value))
        kind = kind.dtype if isinstance(kind, types.Array) and kind.ndim == 1 and kind.layout == "C" else kind
        return kind if kind in KINDS.values() else None
    function, operands = tree
    kinds = {_kind(operand, typemap) for operand in operands}
    if function is operator.pow:
        return FLOAT if _kind(operands[0], typemap) == FLOAT and _power(operands[1]) else None
    if function in LOGIC:
        return TRUTH if kinds == {TRUTH} else None
    if None in kinds or (FLOAT not in kinds and function is not operator.truediv):
        return None
    return FLOAT if function in ARITHMETIC else TRUTH if function in COMPARISONS else None


def _power(exponent: Any) -> Callable[[Vector], Vector] | None:
    return POWERS.get(exponent.value) if isinstance(exponent, ir.Const) and type(exponent.value) is int else None


def is_simple(expression: ir.Expr, typemap: Any) -> bool:
    return expression.op == "arrayexpr" and _kind(expression.expr, typemap) == expression.ty.dtype != types.int64


def _value(tree: Any, leaf: Callable[[Any], Vector]) -> Vector:
    if not isinstance(tree, tuple):
        return leaf(tree)
    function, operands = tree
    if function is operator.pow:
        return POWERS[operands[1].value](_value(operands[0], leaf))
    values = [_value(operand, leaf) for operand in operands]
    operation: Any = ARITHMETIC.get(function, function)
    return operation(*(x if function in LOGIC else x.real for x in values))


def lower_simple(lower: Any, expression: ir.Expr) -> Any:
    """Numba's value for the new array."""
    context, builder = lower.context, lower.builder
    given = {variable.name: lower.loadvar(variable.name) for variable in expression.list_vars()}
    arrays = {
        name: context.make_array(kind)(context, builder, given[name])
        for name in given
        if isinstance(kind := lower.typeof(name), types.Array)
    }
    lengths = [array.nitems for array in arrays.values()]
    count = reduce(lambda a, b: builder.select(builder.icmp_signed("==", a, I64(1)), b, a), lengths)
    places = {name: _place(lower, array, count) for name, array in arrays.items()}
    out = new_array(context, builder, expression.ty, [count])

    def leaf(start: Any, left: Any, tree: Any) -> Vector:
        if isinstance(tree, ir.Const):
            kind = TRUTH if type(tree.value) is bool else FLOAT
            return Vector(builder, repeated(builder, context.get_constant(kind, kind.cast_python_value(tree.value))))
        if tree.name not in places:
            return Vector(builder, repeated(builder, given[tree.name]))
        first, moves = places[tree.name]
        items = Vector(builder, load(builder, builder.gep(first, [builder.and_(start, moves)]), left))
        return items > 0 if lower.typeof(tree.name).dtype == TRUTH else items

    def write(start: Any, left: Any) -> None:
        items = _value(expression.expr, partial(leaf, start, left)).value
        items = items if items.type == VECTOR else builder.zext(items, VectorType(out.data.type.pointee, WIDTH))
        store(builder, items, builder.gep(out.data, [start]))

    in_eights(builder, count, write)
    return out._getvalue()


def _place(lower: Any, array: Any, count: Any) -> tuple[Any, Any]:
    """Where an operand's items are, and a mask for their index. One of length 1 is repeated eight times, and stays."""
    builder = lower.builder
    copies = cgutils.alloca_once(builder, VectorType(array.data.type.pointee, WIDTH))
    with cgutils.if_unlikely(builder, differs := builder.icmp_signed("!=", array.nitems, count)):
        with builder.if_then(builder.icmp_signed("!=", array.nitems, I64(1))):
            lower.return_exception(ValueError, ("operands could not be broadcast together",), lower.loc)
        builder.store(repeated(builder, builder.load(array.data)), copies)
    first = builder.select(differs, builder.bitcast(copies, array.data.type), array.data)
    return first, builder.select(differs, I64(0), I64(-1))

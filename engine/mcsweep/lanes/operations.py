"""Operators and functions of numbers, with NumPy's meaning. Each also works on arrays, element by element."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numba import uint64

from mcsweep.lanes import arrays
from mcsweep.lanes.arrays import NUMBERS, Array, as_array, elementwise
from mcsweep.lanes.context import Context, Refusal
from mcsweep.native import intrinsics
from mcsweep.native.emitter import BOOL, COMPARISONS, FLOAT, INT, WORD, Kind, Number, Scalar, kind_of
from mcsweep.numerics import elementary

Operation = Callable[..., Any]  # of a Context, and then the function's own arguments
OPERATIONS: dict[Any, Operation] = {}
HIGHEST_BY_PRODUCTS = 4
_ufunc: Any


def compiles(*functions: Any) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(functions, operation))
        return operation

    return register


def on_each(*functions: Any, kind: Kind | None = None) -> Callable[[Operation], Operation]:
    """Register an operation on numbers for numbers and arrays."""

    def register(operation: Operation) -> Operation:
        return compiles(*functions)(lambda c, *xs: elementwise(c, partial(operation, c), *xs, kind=kind))

    return register


def _arithmetic(name: str, c: Context, a: Scalar, b: Scalar) -> Scalar:
    kind = max(kind_of(a), kind_of(b))
    if kind == BOOL and name != "mul":
        raise Refusal("it adds or subtracts two booleans", "To count, write int(a) + int(b).")
    if kind == INT and not c.is_trusted and (isinstance(a, Number) or isinstance(b, Number)):
        c.fail(c.emit.overflows(name, a, b), OverflowError("an integer has overflowed"))
    return c.emit.apply("and_" if kind == BOOL else name, a, b)


def _plain(name: str, c: Context, a: Scalar, b: Scalar) -> Scalar:
    if name not in (*COMPARISONS, "truediv") and max(kind_of(a), kind_of(b)) == FLOAT:
        raise Refusal("it uses & or | on floats", "Put each comparison in brackets.")
    return c.emit.apply(name, a, b)


for _name, _ufunc in {"add": np.add, "sub": np.subtract, "mul": np.multiply}.items():
    on_each(getattr(operator, _name), _ufunc)(partial(_arithmetic, _name))
for _name in ("and_", "or_", "xor"):
    on_each(getattr(operator, _name))(partial(_plain, _name))
for _name in COMPARISONS:
    on_each(getattr(operator, _name), kind=BOOL)(partial(_plain, _name))
on_each(operator.truediv, np.divide, kind=FLOAT)(partial(_plain, "truediv"))
compiles(operator.matmul, np.matmul, np.dot)(arrays.matmul)


def _divided(c: Context, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    emit = c.emit
    if not isinstance(a, Number) and not isinstance(b, Number):
        return divmod(a, b)
    if max(kind_of(a), kind_of(b)) != INT:
        raise Refusal("it uses // or % on floats", "Use np.floor(a / b).")
    c.fail(not c.is_trusted and emit.apply("eq", b, 0), ZeroDivisionError("integer division by zero"))
    rest = a - b * (quotient := emit.apply("floordiv", a, emit.select(emit.apply("eq", b, 0), 1, b)))
    is_over = emit.apply("ne", rest, 0) & emit.apply("xor", rest < 0, b < 0)  # the machine rounds towards 0
    return emit.select(is_over, quotient - 1, quotient), emit.select(is_over, rest + b, rest)


on_each(operator.floordiv)(lambda c, a, b: _divided(c, a, b)[0])
on_each(operator.mod)(lambda c, a, b: _divided(c, a, b)[1])


@compiles(operator.pow, np.power)
def _power(c: Context, x: Any, power: Any) -> Any:
    x, power = as_array(c, x), as_array(c, power)
    is_constant = not isinstance(power, Number | Array)
    if is_constant and not isinstance(x, Number | Array | tuple):
        return x**power
    if not (is_constant and kind_of(power) == INT and power >= 0):
        if not is_constant and max(_kind(x), _kind(power)) != FLOAT:
            raise Refusal("it raises an integer to a power that may be negative", "Write float(n) ** k.")
        x = _as(FLOAT, c, x)

    def raised(x: Scalar, power: Scalar) -> Scalar:
        if is_constant and power < 0 and abs(power) in (0.5, *range(HIGHEST_BY_PRODUCTS + 1)):
            return 1.0 / raised(x, -power)
        if is_constant and power == 0.5:
            return c.emit.intrinsic("sqrt", x)
        if is_constant and (kind_of(x) != FLOAT or power in range(HIGHEST_BY_PRODUCTS + 1)):
            return reduce(partial(_arithmetic, "mul", c), [x] * int(power)) if power else 1
        return c.emit.each_lane("pow", [x, power])

    return elementwise(c, raised, x, power)


def _kind(x: Any) -> Kind:
    return arrays.kind_in(x[0] if isinstance(x, tuple) else x)


def _as(kind: Kind, c: Context, x: Any) -> Any:
    return elementwise(c, lambda item: arrays.converted(c, item, kind), x, kind=kind)


def _number_as(kind: Kind, python: type, c: Context, x: Any) -> Scalar:
    if isinstance(x, Array | arrays.Selection | arrays.List) or (isinstance(x, tuple) and kind != BOOL):
        raise Refusal(f"it takes an array as one {python.__name__}", "Use .astype, .any() or .all().")
    return arrays.converted(c, x, kind) if isinstance(x, Number) else python(x)


KINDS_OF_TYPES = {float: FLOAT, np.float64: FLOAT, int: INT, np.int64: INT, bool: BOOL, np.bool_: BOOL}
for _type, _own in KINDS_OF_TYPES.items():
    compiles(_type)(partial(_number_as, _own, _type))


@compiles(np.ndarray.astype)
def astype(c: Context, x: Any, dtype: Any) -> Any:
    if dtype not in KINDS_OF_TYPES:
        raise Refusal("it uses a type other than float, int or bool", "")
    return _as(KINDS_OF_TYPES[dtype], c, x)


@on_each(operator.neg, np.negative)
def _negative(c: Context, x: Scalar) -> Scalar:
    return x * -1.0 if kind_of(x) == FLOAT else _arithmetic("sub", c, kind_of(x) == INT and 0, x)


@on_each(operator.invert)
def _inverted(c: Context, x: Scalar) -> Scalar:
    return c.emit.negate(x) if kind_of(x) == BOOL else -1 - x


@on_each(abs, np.abs, math.fabs)
def _absolute(c: Context, x: Scalar) -> Scalar:
    if kind_of(x) != FLOAT or not isinstance(x, Number):
        return c.emit.select(x < 0, 0 - x, x)
    return c.emit.intrinsic("fabs", x)


def _truth(c: Context, x: Scalar) -> Scalar:
    return c.emit.cast(x, BOOL) if isinstance(x, Number) else bool(x)


on_each(operator.pos)(lambda c, x: x)
on_each(np.square)(lambda c, x: _arithmetic("mul", c, x, x))
on_each(np.logical_not, kind=BOOL)(lambda c, x: c.emit.negate(_truth(c, x)))
on_each(np.logical_and, kind=BOOL)(lambda c, a, b: _truth(c, a) & _truth(c, b))
on_each(np.logical_or, kind=BOOL)(lambda c, a, b: _truth(c, a) | _truth(c, b))
on_each(np.isnan, math.isnan, kind=BOOL)(lambda c, x: c.emit.apply("ne", x, x))
on_each(np.isinf, math.isinf, kind=BOOL)(lambda c, x: c.emit.intrinsic("fabs", x) >= math.inf)
on_each(np.isfinite, math.isfinite, kind=BOOL)(lambda c, x: c.emit.intrinsic("fabs", x) < math.inf)
compiles(operator.not_)(lambda c, x: c.emit.negate(c.call(bool, [x], {})))
compiles(operator.is_)(lambda c, a, b: _is_none(a, b))
compiles(operator.is_not)(lambda c, a, b: not _is_none(a, b))


def _is_none(a: Any, b: Any) -> bool:
    if a is not None and b is not None:
        raise Refusal("it uses `is`", "Write ==.")
    return a is b


def _compares_text(name: str, numeric: Operation, c: Context, a: Any, b: Any) -> Any:
    return getattr(operator, name)(a, b) if any(isinstance(x, str | None) for x in (a, b)) else numeric(c, a, b)


for _name in ("eq", "ne"):
    compiles(getattr(operator, _name))(partial(_compares_text, _name, OPERATIONS[getattr(operator, _name)]))


@compiles(operator.contains)
def _contains(c: Context, options: Any, x: Any) -> Scalar:
    if type(options) is not tuple:
        raise Refusal("it uses `in` on something other than a tuple", "Use np.any(options == x).")
    return reduce(operator.or_, (c.call(operator.eq, [x, option], {}) for option in options), False)


@on_each(np.minimum)
def minimum(c: Context, a: Scalar, b: Scalar) -> Scalar:
    return c.emit.select((a < b) | c.emit.apply("ne", a, a), a, b)


@on_each(np.maximum)
def maximum(c: Context, a: Scalar, b: Scalar) -> Scalar:
    return c.emit.select((a > b) | c.emit.apply("ne", a, a), a, b)


@compiles(np.where)
def _where(c: Context, condition: Any, a: Any, b: Any) -> Any:
    a, b = as_array(c, a), as_array(c, b)
    return elementwise(
        c, lambda test, x, y: c.emit.select(_truth(c, test), x, y), condition, a, b, kind=max(_kind(a), _kind(b))
    )


def _instruction(name: str, c: Context, *operands: Scalar) -> Scalar:
    return c.emit.intrinsic(name, *operands)


def _in_python(function: Any, c: Context, *operands: Scalar) -> Scalar:
    return c.call(function, [c.emit.cast(x, FLOAT) for x in operands], {})


def _in_c(name: str, c: Context, *operands: Scalar) -> Scalar:
    return c.emit.each_lane(name, operands)


def _as_math(ufunc: Any, c: Context, x: Scalar) -> Scalar:
    """Where NumPy gives a NaN or an infinity, `math` raises."""
    emit, result = c.emit, c.call(ufunc, [c.call(float, [x], {})], {})
    if ufunc is np.exp:
        c.fail((result >= math.inf) & (x < math.inf), OverflowError("math range error"))
    else:
        c.fail({np.sqrt: x < 0, np.log: x <= 0, np.log1p: x <= -1}[ufunc], ValueError("math domain error"))
    return emit.cast(result, FLOAT)


for _ufunc, _name in {np.sqrt: "sqrt", np.floor: "floor", np.ceil: "ceil", np.rint: "rint"}.items():
    on_each(_ufunc, kind=FLOAT)(partial(_instruction, _name))
for _ufunc, _own in {np.exp: elementary.exp, np.log: elementary.log, np.log1p: elementary.log1p}.items():
    on_each(_ufunc, kind=FLOAT)(partial(_in_python, _own))
for _ufunc in (np.sqrt, np.exp, np.log, np.log1p):
    compiles(getattr(math, _ufunc.__name__))(partial(_as_math, _ufunc))
for _name in ("sin", "cos", "tan", "tanh", "expm1", "erf", "erfc", "lgamma"):
    on_each(*{getattr(math, _name), getattr(np, _name, getattr(math, _name))}, kind=FLOAT)(partial(_in_c, _name))
on_each(np.copysign, math.copysign, kind=FLOAT)(partial(_instruction, "copysign"))
compiles(math.floor)(lambda c, x: arrays.converted(c, c.emit.intrinsic("floor", x), INT))
compiles(math.ceil)(lambda c, x: arrays.converted(c, c.emit.intrinsic("ceil", x), INT))

# What the engine's generators and elementary functions are written in
compiles(intrinsics.fma)(partial(_instruction, "fma"))
compiles(intrinsics.choose)(lambda c, *operands: c.emit.select(*operands))
compiles(intrinsics.as_bits)(lambda c, x: c.emit.reinterpret(x, FLOAT, WORD))
compiles(intrinsics.as_float)(lambda c, x: c.emit.reinterpret(x, WORD, FLOAT))
compiles(uint64)(lambda c, x: c.emit.cast(x, WORD))


def _shifted(name: str, c: Context, a: Scalar, b: Scalar) -> Scalar:
    if kind_of(a) != WORD:
        raise Refusal("it shifts bits", "Multiply or divide by a power of 2.")
    return c.emit.apply(name, a, b)


for _name in ("lshift", "rshift"):
    compiles(getattr(operator, _name))(partial(_shifted, _name))


def _on_sequences(function: Any, numeric: Operation, c: Context, *operands: Any) -> Any:
    """Between tuples, lists and numbers, Python's operators are not NumPy's."""
    own = [x.items if isinstance(x, arrays.List) else x for x in operands]
    if any(isinstance(x, Array | arrays.Selection | np.ndarray) for x in operands) or all(
        isinstance(x, NUMBERS | str | None) for x in own
    ):
        return numeric(c, *operands)
    if function not in (operator.add, operator.mul) or any(isinstance(x, Number | Array) for x in own):
        raise Refusal("it computes with a tuple or a list", "Make it an array first, with np.array.")
    result = function(*own)
    return arrays.List(result) if isinstance(result, list) else result


for _function in [one for one in OPERATIONS if getattr(one, "__module__", "") == "_operator"]:
    if _function not in (operator.contains, operator.is_, operator.is_not, operator.not_):
        compiles(_function)(partial(_on_sequences, _function, OPERATIONS[_function]))


def _in_place(operation: Any, c: Context, a: Any, b: Any) -> Any:
    if isinstance(a, arrays.List | list | np.ndarray):
        raise Refusal("it changes a list, or an array that is not its own", "Work on an np.array of it.")
    if not isinstance(a, Array):
        return c.call(operation, [a, b], {})
    arrays.claim(c, a)
    if isinstance(b := as_array(c, b), Array) and a.storage in b.sources:
        b = arrays.stored(c, arrays.copy(c, b))
    if (result := c.call(operation, [a, b], {})).kind > a.kind:
        raise Refusal("it stores floats in an array of integers", "Start the array as floats.")
    arrays.fill(c, a, arrays.spread_exactly(c, result, a.shape), c.emit.mask)
    return a


IN_PLACE = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor")
}
for _own, _operation in IN_PLACE.items():
    compiles(_own)(partial(_in_place, _operation))

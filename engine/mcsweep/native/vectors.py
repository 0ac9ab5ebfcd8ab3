"""Several values at a time, for where LLVM would not vectorise, or not in one order everywhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from mcsweep.native.intrinsics import DOUBLE, I32, I64, call, loop_hints

WIDTH = 8
VECTOR, OCTET = ir.VectorType(DOUBLE, WIDTH), ir.VectorType(I64, WIDTH)


def _operator(on_words: str, on_floats: str = "", reflected: bool = False) -> Callable[..., "Vector"]:
    def apply(self: "Vector", other: Any) -> "Vector":
        operands = self.value, self._like(other)
        emit = getattr(self.builder, on_floats if self.is_float else on_words)
        return Vector(self.builder, emit(*operands[:: -1 if reflected else 1]))

    return apply


def _comparison(symbol: str) -> Callable[..., Any]:
    def apply(self: "Vector", other: Any) -> "Vector":
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Vector(self.builder, compare(symbol, self.value, self._like(other)))

    return apply


@dataclass(eq=False)
class Vector:
    """Floats, words or truth values while code is being generated. Arithmetic on them emits instructions."""

    builder: Any
    value: Any

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", reflected=True)
    __radd__, __rmul__ = __add__, __mul__
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lt__, __le__, __gt__, __ge__, __eq__ = map(_comparison, ("<", "<=", ">", ">=", "=="))

    @property
    def is_float(self) -> bool:
        return bool(self.value.type.element == DOUBLE)

    def _type(self, element: Any) -> Any:
        return ir.VectorType(element, self.value.type.count)

    def _like(self, other: Any) -> Any:
        if isinstance(other, Vector):
            return other.value
        return self.value.type([float(other) if self.is_float else int(other)] * self.value.type.count)

    def _floats(self, values: Any) -> list[Any]:
        count = self.value.type.count
        return [x.real.value if isinstance(x, Vector) else self._type(DOUBLE)([float(x)] * count) for x in values]

    @property
    def real(self) -> "Vector":
        convert = self.builder.sitofp if self.value.type.element == I64 else self.builder.uitofp
        return self if self.is_float else Vector(self.builder, convert(self.value, self._type(DOUBLE)))

    def view(self, element: Any) -> "Vector":
        return Vector(self.builder, self.builder.bitcast(self.value, self._type(element)))

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def __invert__(self) -> "Vector":
        return self ^ 1

    def __abs__(self) -> "Vector":
        return computed("fabs", self)

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, *choices = arguments
        return Vector(self.builder, self.builder.select(condition.value, *self._floats(choices)))


def computed(name: str, *operands: Any) -> Vector:
    """One of LLVM's functions of floats."""
    first = next(x for x in operands if isinstance(x, Vector))
    kind = (values := first._floats(operands))[0].type
    return Vector(first.builder, call(first.builder, f"llvm.{name}.v{kind.count}f64", kind, *values))


@dataclass
class _Table:
    floats: np.ndarray

    def __getitem__(self, index: Vector) -> Vector:
        builder = index.builder
        first = builder.bitcast(table(builder.module, self.floats), DOUBLE.as_pointer())
        return Vector(builder, gathered(builder, DOUBLE, lambda offset: builder.gep(first, [offset]), index.value))


_ON_VECTORS = {
    "as_float": lambda bits: bits.view(DOUBLE),
    "as_bits": lambda x: x.view(I64) if isinstance(x, Vector) else np.float64(x).view(np.uint64),
    "choose": np.where,
    "fma": lambda *operands: computed("fma", *operands),
}


def traced(function: Any) -> Callable[..., Any]:
    """A function with no branches, with the inline functions that it calls, made to take Vectors."""
    function = getattr(function, "py_func", function)
    names = dict(function.__globals__)
    for name in names.keys() & function.__code__.co_names:
        if isinstance(value := names[name], np.ndarray) or hasattr(value, "py_func"):
            names[name] = _Table(value) if isinstance(value, np.ndarray) else traced(value)
    return FunctionType(function.__code__, names | _ON_VECTORS, closure=function.__closure__)


def repeated(builder: Any, scalar: Any, width: int = WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, width)(None))


def shuffled(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(indices))(indices))


@contextmanager
def looping(builder: Any, stop: Any, step: int = WIDTH, start: Any = None) -> Iterator[Any]:
    """Code for each index of a range."""
    before, (test, body, end) = builder.block, (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(I64)
    index.add_incoming(start or I64(0), before)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, end)
    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, I64(step), flags=["nsw"]), builder.block)
    builder.branch(test).set_metadata("llvm.loop", loop_hints(builder.module))
    builder.position_at_end(end)


def in_eights(builder: Any, count: Any, write: Callable[[Any, Any], None], start: Any = None) -> None:
    """`write(first, left)` emits the code for eight items. `left` is None, or for the last few their number."""
    whole = builder.and_(count, I64(-WIDTH))
    with looping(builder, whole, start=start) as first:
        write(first, None)
    with builder.if_then(builder.icmp_signed("<", whole, count)):
        write(whole, builder.sub(count, whole))


def _first(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", OCTET(list(range(WIDTH))), repeated(builder, count))


def load(builder: Any, pointer: Any, left: Any = None, padding: Any = None, width: int = WIDTH) -> Any:
    """A vector's items, or only the first `left` of eight and then the padding, or zeros."""
    kind = ir.VectorType(element := pointer.type.pointee, width)
    if left is None:
        return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)
    name = f"llvm.masked.load.v8{element.intrinsic_name}.p0"
    return call(builder, name, kind, pointer, I32(1), _first(builder, left), padding or kind(None))


def store(builder: Any, items: Any, pointer: Any, left: Any = None) -> None:
    """A vector's items, or only the first `left` of eight floats."""
    if left is None:
        builder.store(items, builder.bitcast(pointer, items.type.as_pointer()), align=1)
    else:
        pointer = builder.bitcast(pointer, DOUBLE.as_pointer())
        call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), items, pointer, I32(8), _first(builder, left))


class _VolatileLoad(ir.LoadInstr):
    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("load", "load volatile", 1)


def gathered(builder: Any, element: Any, pointer_to: Callable[[Any], Any], offsets: Any) -> Any:
    """The elements at a vector of offsets or addresses, or at eight that are in memory.

    A vector goes through memory too, where the processor can load several at once. That is twice as fast as its gather.
    """
    if isinstance(offsets.type, ir.VectorType):
        builder.store(offsets, offsets := cgutils.alloca_once(builder, offsets.type))
    result = ir.VectorType(element, getattr(offsets.type.pointee, "count", WIDTH))(None)
    for lane in range(result.type.count):
        offset = builder.load(builder.gep(builder.bitcast(offsets, I64.as_pointer()), [I64(lane)]))
        offset.__class__ = _VolatileLoad  # or LLVM would take them from the register, one at a time
        result = builder.insert_element(result, builder.load(pointer_to(offset), align=1), I32(lane))
    return result


def table(module: Any, array: np.ndarray) -> Any:
    """A pointer to a constant."""
    held = cgutils.global_constant(module, "table", cgutils.make_bytearray(array.tobytes()))
    held.align = 64
    return held

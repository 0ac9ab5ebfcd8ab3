"""Machine code on numbers that hold a value for each of several lanes.

A number is *varying*, with a value for each lane, or the same in all of them. A Python number is a constant. `mask`
says which lanes the code being emitted is for. The function has two regions: a setup, which runs once, and the rest.
Whatever cannot go on in some lanes *stops* the function, which returns a code and says which lanes they were.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from mcsweep.native.intrinsics import DOUBLE, I32, I64, WORDS, call, loop_hints
from mcsweep.native.routines import Routine, failure_of
from mcsweep.native.vectors import gathered, repeated, table

I1 = ir.IntType(1)
EFFECT = 1000  # the cost of what must not run unless some lane wants it. An operation costs 1


class Kind(IntEnum):
    """Operands are converted to the later of their kinds."""

    BOOL, INT, WORD, FLOAT = range(4)


BOOL, INT, WORD, FLOAT = Kind
TYPES = {BOOL: I1, INT: I64, WORD: I64, FLOAT: DOUBLE}
KINDS = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}  # of NumPy's dtypes
COMPARISONS = dict(zip(("lt", "le", "gt", "ge", "eq", "ne"), ("<", "<=", ">", ">=", "==", "!="), strict=True))
ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
ON_INTEGERS = {"lshift": "shl", "rshift": "lshr", "floordiv": "sdiv"}  # the others have Python's names
NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "or_": False, "and_": True}


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda self, other: self.emitter.apply(name, *(self, other)[:: -1 if reflected else 1])


class Number:
    """Its operators are the machine's: none checks for overflow."""

    __array_ufunc__ = None

    def __init__(self, emitter: "Emitter", value: Any, kind: Kind) -> None:
        self.emitter, self.value, self.kind = emitter, value, kind
        self.fixed = emitter.in_setup  # and so the same in every sweep
        emitter.cost = self.born = emitter.cost + 1

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("add", "sub", "mul", "truediv"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_operator(name, True) for name in ("add", "sub", "mul", "truediv"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __and__, __or__ = __rand__, __ror__ = _operator("and_"), _operator("or_")

    def __bool__(self) -> bool:
        raise TypeError("this must be known when the step is compiled")


Scalar = Any  # a Number or a constant


def kind_of(x: Scalar) -> Kind:
    return x.kind if isinstance(x, Number) else KINDS[np.result_type(float if isinstance(x, float) else type(x)).kind]


def varies(*values: Scalar) -> bool:
    return any(isinstance(x, Number) and isinstance(x.value.type, ir.VectorType) for x in values)


class Emitter:
    """It writes one function, `code = f(job)`. Word 0 of the job gets a bit for each lane that stopped it."""

    def __init__(self, context: Any, module: ir.Module, width: int) -> None:
        self.context, self.width = context, width
        self.function = ir.Function(module, ir.FunctionType(I64, [I64]), module.get_unique_name("lanes"))
        self.function.linkage = "internal"
        for attribute in ("noinline", '"prefer-vector-width"="512"', '"min-legal-vector-width"="512"'):
            set.add(self.function.attributes, attribute)
        self._stack, self._setup, self._rest = (ir.IRBuilder(self.function.append_basic_block()) for _ in range(3))
        self._starts = self._setup.block, self._rest.block
        self.builder, self.cost, self.depth = self._setup, 0, 0  # depth counts the loops and branches around
        self.mask: Scalar = True
        self.job = Number(self, self.function.args[0], INT)
        self.lane = Number(self, self._type(INT, True)(list(range(width))), INT)
        self._hints = loop_hints(module)

    @property
    def in_setup(self) -> bool:
        return self.builder is self._setup

    @contextmanager
    def region(self, setup: bool) -> Iterator[None]:
        """Add to the end of a region, whatever is being emitted in the other."""
        saved = self.builder, self.mask, self.depth
        if setup != self.in_setup:
            self.builder, self.mask, self.depth = self._setup if setup else self._rest, True, 0
        try:
            yield
        finally:
            self.builder, self.mask, self.depth = saved

    def finish(self) -> None:
        self._stack.position_at_end(self._stack.block)  # Numba adds to this block too
        self._stack.branch(self._starts[0])
        self._setup.branch(self._starts[1])
        self._rest.ret(I64(0))

    # Arithmetic

    def _type(self, kind: Kind | ir.Type, varying: bool) -> Any:
        element = TYPES[kind] if isinstance(kind, Kind) else kind
        return ir.VectorType(element, self.width) if varying else element

    def _suffix(self, kind: Any) -> str:
        return f"v{self.width}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name

    def _value(self, x: Scalar, kind: Kind, varying: bool) -> Any:
        builder, wanted = self.builder, self._type(kind, varying)
        if not isinstance(x, Number):
            x = float(x) if kind == FLOAT else int(bool(x) if kind == BOOL else x)
            return wanted([x] * self.width if varying else x)
        if varies(x) and not varying:
            return wanted(None)  # only in a pass that has learnt that it must be repeated
        value, own = x.value, self._type(kind, varies(x))
        if kind == BOOL != x.kind:
            compare = builder.fcmp_unordered if x.kind == FLOAT else builder.icmp_signed
            value = compare("!=", value, value.type(None))
        elif value.type != own:
            to_float = builder.sitofp if x.kind == INT else builder.uitofp
            value = (to_float if kind == FLOAT else builder.fptosi if x.kind == FLOAT else builder.zext)(value, own)
        if varying and not varies(x):
            value = repeated(builder, value, self.width)
        return value

    def cast(self, x: Scalar, kind: Kind, varying: bool = False) -> Number:
        if isinstance(x, Number) and x.kind == kind and varies(x) >= varying:
            return x
        return Number(self, self._value(x, kind, varying or varies(x)), kind)

    def reinterpret(self, x: Scalar, source: Kind, target: Kind) -> Number:
        bits = self.builder.bitcast(self._value(x, source, varies(x)), self._type(target, varies(x)))
        return Number(self, bits, target)

    def apply(self, name: str, a: Scalar, b: Scalar) -> Scalar:
        """The function of this name in `operator`."""
        if not isinstance(a, Number) and not isinstance(b, Number):
            return getattr(operator, name)(a, b)
        kind = FLOAT if name == "truediv" else max(kind_of(a), kind_of(b), INT if name in ON_FLOATS else BOOL)
        for x, constant in ((a, b), (b, a))[: 1 if name == "sub" else 2]:
            if name in NEUTRAL and not isinstance(constant, Number) and x.kind == kind == kind_of(constant) != FLOAT:
                if constant == NEUTRAL[name] and (kind == BOOL or name != "and_"):
                    return x
                if kind == BOOL:
                    return constant
        builder, operands = self.builder, [self._value(x, kind, varies(a, b)) for x in (a, b)]
        if name in COMPARISONS:
            on_floats = builder.fcmp_unordered if name == "ne" else builder.fcmp_ordered
            compare = on_floats if kind == FLOAT else builder.icmp_signed if kind == INT else builder.icmp_unsigned
            return Number(self, compare(COMPARISONS[name], *operands), BOOL)
        instruction = ON_FLOATS[name] if kind == FLOAT else ON_INTEGERS.get(name, name)
        return Number(self, getattr(builder, instruction)(*operands), kind)

    def overflows(self, name: str, a: Scalar, b: Scalar) -> Number:
        kind, operands = self._type(INT, varies(a, b)), [self._value(x, INT, varies(a, b)) for x in (a, b)]
        pair = ir.LiteralStructType([kind, self._type(BOOL, varies(a, b))])
        outcome = call(self.builder, f"llvm.s{name}.with.overflow.{self._suffix(kind)}", pair, *operands)
        return Number(self, self.builder.extract_value(outcome, 1), BOOL)

    def intrinsic(self, name: str, *operands: Scalar) -> Number:
        """One of LLVM's functions of floats."""
        values = [self._value(x, FLOAT, varies(*operands)) for x in operands]
        kind = values[0].type
        return Number(self, call(self.builder, f"llvm.{name}.{self._suffix(kind)}", kind, *values), FLOAT)

    def negate(self, condition: Scalar) -> Scalar:
        return self.apply("xor", condition, True)

    def select(self, condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
        kind, varying = max(kind_of(a), kind_of(b)), varies(condition, a, b)
        if not isinstance(condition, Number):
            return chosen if kind_of(chosen := a if condition else b) == kind else self.cast(chosen, kind)
        choices = self._value(a, kind, varying), self._value(b, kind, varying)
        return Number(self, self.builder.select(self._value(condition, BOOL, varies(condition)), *choices), kind)

    def _bits(self, condition: Scalar) -> Any:
        packed = self.builder.bitcast(self._value(condition, BOOL, True), ir.IntType(self.width))
        return self.builder.zext(packed, I64)

    def any(self, condition: Scalar) -> Scalar:
        """Whether it holds in any lane of the mask."""
        if not varies(condition := condition & self.mask):
            return condition
        return Number(self, self.builder.icmp_signed("!=", self._bits(condition), I64(0)), BOOL)

    def first(self, x: Scalar) -> Scalar:
        return Number(self, self.builder.extract_element(x.value, I32(0)), x.kind) if varies(x) else x

    # Variables and memory

    def variable(self, kind: Kind, varying: bool) -> Any:
        return self._stack.alloca(self._type(kind, varying)), kind, varying

    def get(self, variable: Any) -> Number:
        return Number(self, self.builder.load(variable[0]), variable[1])

    def set(self, variable: Any, x: Scalar, where: Scalar = True) -> None:
        x = x if where is True else self.select(where, x, self.get(variable))
        self.builder.store(self._value(x, *variable[1:]), variable[0])

    def table(self, array: np.ndarray) -> Number:
        """The address of a constant."""
        return Number(self, table(self.function.module, array).ptrtoint(I64), INT)

    def _pointer(self, address: Scalar, pointee: Any) -> Any:
        kind = self._type(pointee.as_pointer(), varies(address))
        self.cost += EFFECT
        return self.builder.inttoptr(self._value(address, INT, varies(address)), kind)

    def load(self, address: Scalar, dtype: Any, row: bool = False) -> Number:
        """A value of a NumPy type: from each lane's address if that varies, or a `row` with one for each lane."""
        dtype, builder, varying = np.dtype(dtype), self.builder, row or varies(address)
        element = {"f8": DOUBLE, "f4": ir.FloatType()}.get(dtype.str[1:], ir.IntType(8 * dtype.itemsize))
        stored, kind = self._type(element, varying), FLOAT if dtype.kind == "f" else INT
        if varies(address):
            places = self._value(self.select(self.mask, address, self.job), INT, True)  # an idle lane's may be wild
            value = gathered(builder, element, lambda at: self._pointer(Number(self, at, INT), element), places)
        else:
            value = builder.load(self._pointer(address, stored), align=1)
        if dtype.itemsize < 8:
            widen = {"f": builder.fpext, "i": builder.sext}.get(dtype.kind, builder.zext)
            value = widen(value, self._type(kind, varying))
        return self.cast(Number(self, value, kind), KINDS[dtype.kind])

    def prefetch(self, address: Scalar) -> None:
        """A row that will soon be stored."""
        for line in range(0, 8 * self.width, 64):
            call(
                self.builder,
                "llvm.prefetch.p0",
                ir.VoidType(),
                self._pointer(address + line, I64),
                I32(1),
                I32(3),
                I32(1),
            )

    def watch(self, address: Scalar) -> Number:
        """A word that another thread may change."""
        return Number(self, self.builder.load_atomic(self._pointer(address, I64), "monotonic", 8), INT)

    def store(self, address: Scalar, x: Scalar, row: bool = False, where: Scalar = True) -> None:
        """A word, or a row of them, or one to each lane's address."""
        value = self._value(x, max(kind_of(x), INT), row or varies(address))
        if varies(address) or where is not True:
            many, suffix = varies(address), self._suffix(value.type)
            name = f"scatter.{suffix}.v{self.width}p0" if many else f"store.{suffix}.p0"
            pointer = self._pointer(address, value.type.element if many else value.type)
            call(
                self.builder,
                f"llvm.masked.{name}",
                ir.VoidType(),
                value,
                pointer,
                I32(8),
                self._value(where, BOOL, True),
            )
        else:
            self.builder.store(value, self._pointer(address, value.type), align=8)

    # Control

    @contextmanager
    def branch(self, condition: Scalar, rare: bool = False) -> Iterator[list[Number]]:
        """Code for when a condition, the same in all lanes, holds. Numbers made there that are put in the list can be
        used after it, where they are 0 if it did not run.
        """
        builder, kept, start = self.builder, list[Number](), self.cost
        inside, after, before = builder.append_basic_block(), builder.append_basic_block(), builder.block
        jump = builder.cbranch(self._value(condition, BOOL, False), inside, after)
        if rare:
            jump.set_weights([1, 1000])
        builder.position_at_end(inside)
        self.cost, self.depth = self.cost + EFFECT, self.depth + 1
        yield kept
        self.depth -= 1
        if falls_through := not (last := builder.block).is_terminated:
            builder.branch(after)
        builder.position_at_end(after)
        for number in {id(x): x for x in kept if x.born > start and x.fixed == self.in_setup}.values():
            merged = builder.phi(number.value.type)
            for incoming in [(number.value.type(None), before), (number.value, last)][: 1 + falls_through]:
                merged.add_incoming(*incoming)
            number.value = merged

    @contextmanager
    def loop(self) -> Iterator[tuple[Number, Callable[[], None]]]:
        """Code that repeats, with the count of its trips so far and a function that leaves it."""
        builder, trips = self.builder, self.variable(INT, False)
        head, after = builder.append_basic_block(), builder.append_basic_block()
        self.set(trips, 0)
        builder.branch(head)
        builder.position_at_end(head)
        self.cost, self.depth = self.cost + EFFECT, self.depth + 1
        yield (trip := self.get(trips)), lambda: builder.branch(after)
        self.depth -= 1
        self.set(trips, trip + 1)
        builder.branch(head).set_metadata("llvm.loop", self._hints)
        builder.position_at_end(after)

    @contextmanager
    def range(self, count: Scalar) -> Iterator[Number]:
        with self.loop() as (trip, leave):
            with self.branch(trip >= count):
                leave()
            yield trip

    def stop(self, condition: Scalar, code: Scalar) -> None:
        """Return the code if the condition holds in any lane of the mask."""
        if (wanted := self.any(condition)) is not False:
            with self.branch(wanted, rare=True):
                self.builder.store(self._bits(condition & self.mask), self._pointer(self.job, I64))
                self.builder.ret(self._value(code, INT, False))

    def each_lane(self, callee: Any, arguments: Sequence[Scalar], stream: Sequence[Any] = ()) -> Number:
        """Call a Linked function, or one of floats in the C library, for one lane of the mask at a time.

        `stream` is the variables whose words a routine's first argument points at.
        """
        builder, declared = self.builder, getattr(callee, "signature", None)
        declared = declared or types.float64(*[types.float64] * len(arguments))
        result_kind, *kinds = (FLOAT if t == types.float64 else INT for t in (declared.return_type, *declared.args))
        if not (stream or varies(*arguments)):
            values = [self._value(x, kind, False) for x, kind in zip(arguments, kinds, strict=True)]
            self.cost += EFFECT
            return Number(self, self._call(callee, values, self.lane), result_kind)
        own = [self.variable(kind, True) for kind in (result_kind, *kinds[bool(stream) :], *[WORD] * len(stream))]
        for variable, x in zip(own, (0, *arguments, *map(self.get, stream)), strict=True):
            self.set(variable, x)
        left, words = self.variable(INT, False), self._stack.alloca(I64, max(1, len(stream)))
        self.set(left, Number(self, self._bits(self.mask), INT))
        with self.loop() as (_, leave):
            with self.branch(self.apply("eq", lanes := self.get(left), 0)):
                leave()
            lane = builder.cttz(lanes.value, cgutils.true_bit)
            self.set(left, lanes & (lanes - 1))
            result, *slots = (builder.gep(builder.bitcast(v, TYPES[k].as_pointer()), [lane]) for v, k, _ in own)
            copies = [(slot, builder.gep(words, [I64(i)])) for i, slot in enumerate(slots[len(arguments) :])]
            for slot, word in copies:
                builder.store(builder.load(slot), word)
            values = [words] * bool(stream) + [builder.load(slot) for slot in slots[: len(arguments)]]
            builder.store(self._call(callee, values, Number(self, lane, INT)), result)
            for slot, word in copies:
                builder.store(builder.load(word), slot)
        for variable, changed in zip(stream, own[1 + len(arguments) :], strict=True):
            self.set(variable, self.get(changed))
        return self.get(own[0])

    def _call(self, callee: Any, values: list[Any], lane: Number) -> Any:
        if isinstance(callee, str):
            return call(self.builder, callee, DOUBLE, *values)
        if not isinstance(callee, Routine):
            return callee.emit_call(self.context, self.builder, callee.signature, values)
        status, result = callee.emit_attempt(self.context, self.builder, values)
        with self.branch(Number(self, status.is_error, BOOL), rare=True):
            self.stop(self.apply("eq", self.lane, lane), Number(self, failure_of(self.builder, status), INT))
        return result


@contextmanager
def dry_emitter(width: int) -> Iterator[Emitter]:
    """One whose code is thrown away."""
    context = cpu_target.target_context
    with context.push_code_library(context.codegen().create_library("dry run")):
        yield Emitter(context, ir.Module(), width)


def emitted(width: int, write: Callable[[Emitter], None]) -> Any:
    """An intrinsic that calls the function that `write` emits."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        write(emitter := Emitter(context, builder.module, width))
        return builder.call(emitter.function, [builder.ptrtoint(args[0], I64)])

    return intrinsic(lambda _, job: (types.int64(WORDS), emit))

"""Machine operations that Python has no words for."""

from collections.abc import Callable
from itertools import accumulate
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

FLOATS, WORDS = types.CPointer(types.float64), types.CPointer(types.int64)
Floats: TypeAlias = Annotated[Any, FLOATS]
Words: TypeAlias = Annotated[Any, WORDS]

I32, I64, I128, DOUBLE = ir.IntType(32), ir.IntType(64), ir.IntType(128), ir.DoubleType()
with_item = tuple_setitem  # a tuple of one type, with an item replaced


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *operands)` callable from compiled code, with this one signature."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *operands: Any) -> Any:
            packed = signature.return_type(types.StarArgTuple.from_types(signature.args))
            return packed, lambda _, builder, __, args: emit(builder, *cgutils.unpack_tuple(builder, args[0]))

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call of a C function or an LLVM intrinsic."""
    declared = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), operands)


def loop_hints(module: Any) -> Any:
    """For the branch that closes a loop. On some processors LLVM would unroll it until short runs are slow."""
    hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    hints = ir.values.MDValue(module, [], str(len(module.metadata)))
    hints.operands = hints, hint
    return hints


@instruction(types.float64(types.uint64))
def as_float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, DOUBLE)


@instruction(types.uint64(types.float64))
def as_bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(x, I64)


@instruction(types.float64(types.float64, types.float64, types.float64))
def fma(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """x y + z with one rounding, on every processor."""
    return builder.fma(x, y, z)


@instruction(types.float64(types.boolean, types.float64, types.float64))
def choose(builder: Any, condition: Any, if_so: Any, if_not: Any) -> Any:
    """A conditional expression with no branch, so that it can be traced into vector code."""
    return builder.select(condition, if_so, if_not)


@instruction(types.uint64(types.uint64, types.uint64))
def high_product(builder: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of a b."""
    return builder.trunc(builder.lshr(builder.mul(builder.zext(a, I128), builder.zext(b, I128)), I128(64)), I64)


@instruction(types.int64(types.int64))
def trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, cgutils.false_bit)


@instruction(types.int64(types.uint64))
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@instruction(types.int64())
def clock(builder: Any) -> Any:
    """The processor's steady counter, in ticks of its own."""
    return call(builder, "llvm.readcyclecounter", I64)


@instruction(types.int64(FLOATS))
def prefetch(builder: Any, pointer: Any) -> Any:
    """Memory that will soon be used."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(1), I32(3), I32(1))
    return I64(0)


@instruction(types.int64(WORDS))
def take_next(builder: Any, counter: Any) -> Any:
    """Add one to a counter that threads share, and return what it held."""
    return builder.atomic_rmw("add", counter, I64(1), "monotonic")


@instruction(FLOATS(types.int64))
def floats_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, DOUBLE.as_pointer())


@instruction(WORDS(types.int64))
def words_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I64.as_pointer())


@instruction(types.int64(types.int64))
def release(builder: Any, owner: Any) -> Any:
    """Give up one reference to memory that Numba allocated."""
    call(builder, "NRT_decref", ir.VoidType(), builder.inttoptr(owner, cgutils.voidptr_t))
    return I64(0)


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """The pointer `offset` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


def pointer_cast(target: Any) -> Any:
    """An intrinsic that views a pointer, or a contiguous array, as a pointer of the target type."""

    def cast(_: Any, source: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            is_array = isinstance(source, types.Array)
            pointer = context.make_array(source)(context, builder, args[0]).data if is_array else args[0]
            return builder.bitcast(pointer, context.get_value_type(target))

        return target(source), emit

    return intrinsic(cast)


floats, words = pointer_cast(FLOATS), pointer_cast(WORDS)


@intrinsic(prefer_literal=True)
def stack(_: Any, count: Any) -> Any:
    """A buffer of a constant number of floats, which lasts until the calling function returns."""

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        with builder.goto_entry_block():
            buffer = builder.alloca(ir.ArrayType(DOUBLE, count.literal_value))
        buffer.align = 64
        return builder.bitcast(buffer, DOUBLE.as_pointer())

    return (FLOATS(count), emit) if isinstance(count, types.IntegerLiteral) else None


def new_array(context: Any, builder: Any, kind: Any, shape: list[Any]) -> Any:
    """A contiguous array, aligned, and with room for a whole last eight."""
    array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    size, *strides = reversed([*accumulate(reversed(shape), builder.mul, initial=I64(context.get_abi_sizeof(element)))])
    owner = context.nrt.meminfo_alloc_aligned(builder, builder.and_(builder.add(size, I64(63)), I64(-64)), 64)
    data = builder.bitcast(context.nrt.meminfo_data(builder, owner), element.as_pointer())
    return populate_array(array, data, shape, strides, strides[-1], owner)


@intrinsic
def roomy(_: Any, shape: Any) -> Any:
    """Such an array of floats, for the shape of another, whose size needs no check."""
    kind = types.Array(types.float64, len(shape), "C")
    return kind(shape), lambda context, builder, _, args: new_array(
        context, builder, kind, cgutils.unpack_tuple(builder, args[0])
    )._getvalue()


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda _, builder, __, args: builder.ptrtoint(args[0], I64)


@intrinsic
def keep_alive(_: Any, array: Any) -> Any:
    """Numba frees an array after its last use by name. This is such a use, for after a pointer to it is done with."""
    return types.none(array), lambda context, *_: context.get_dummy_value()

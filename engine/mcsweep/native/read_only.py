"""Keep read-only arrays so, where Numba would write to one or give a writable view of it."""

from typing import Any

import numpy as np
from numba import types
from numba.core import errors, ir
from numba.extending import intrinsic

from mcsweep.declare.settings import read_only
from mcsweep.native.explanations import WRITES
from mcsweep.native.guards import Guard
from mcsweep.native.operations import Operation, plain

# Through these, memory can be written with no regard to the type of its array.
RAW_ACCESS = types.ArrayCTypes | types.NumpyNdIterType
NEVER_VIEW = {np.ndarray.copy, np.copy, np.sort}  # common enough that compiling their guards would be a waste


def frozen(value: Any) -> Any:
    """A constant whose arrays are read-only."""
    if isinstance(value, np.ndarray):
        return read_only(value)
    return getattr(value, "_make", tuple)(map(frozen, value)) if isinstance(value, tuple) else value


def _arrays_in(kind: Any, path: tuple[int, ...] = ()) -> dict[tuple[int, ...], types.Array]:
    if isinstance(kind, types.BaseTuple):
        return {at: array for i, member in enumerate(kind) for at, array in _arrays_in(member, (*path, i)).items()}
    return {path: kind} if isinstance(kind, types.Array) else {}


def is_read_only(kind: Any) -> bool:
    """Whether it is, or holds, a read-only array."""
    return any(not array.mutable for array in _arrays_in(plain(kind)).values())


def is_writable(kind: Any) -> bool:
    return any(array.mutable for array in _arrays_in(plain(kind)).values())


def refuse_writes(statement: Any, operation: Operation, state: Any) -> None:
    """Raise if a read-only array is given as `out`, or its memory is exposed."""
    kinds, named = operation.types(state.typemap)
    if any(map(is_read_only, [*kinds, *named.values()])) and isinstance(statement, ir.Assign):
        signature = state.calltypes.get(statement.value)
        if signature and signature.pysig and not hasattr(operation.function, "py_func"):
            named |= zip(signature.pysig.parameters, kinds[bool(signature.recvr) :], strict=False)
        if is_read_only(named.get("out", types.none)) or isinstance(state.typemap[statement.target.name], RAW_ACCESS):
            raise errors.TypingError(WRITES, loc=statement.loc)


@intrinsic
def as_read_only(_: Any, value: Any) -> Any:
    """The same array, or tuple of arrays."""

    def locked(kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return types.BaseTuple.from_types([locked(member) for member in kind])
        return kind.copy(readonly=True)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.cast(builder, args[0], value, signature.return_type)
        context.nrt.incref(builder, signature.return_type, result)
        return result

    return locked(value)(value), emit


@intrinsic
def _share_an_owner(_: Any, result: Any, operands: Any) -> Any:
    """Whether a writable array in the result views a read-only operand. A new array has an owner of its own."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def owners(kind: Any, value: Any, mutable: bool) -> list[Any]:
            return [
                context.make_array(array)(context, builder, builder.extract_value(value, at) if at else value).meminfo
                for at, array in _arrays_in(kind).items()
                if array.mutable == mutable
            ]

        shared = context.get_constant(types.boolean, False)
        for view in owners(result, args[0], True):
            for source in owners(operands, args[1], False):
                shared = builder.or_(shared, builder.icmp_unsigned("==", view, source))
        return shared

    return types.boolean(result, operands), emit


_UNLOCKED = Guard(
    lambda result, *operands: _share_an_owner(result, operands),
    ValueError,
    "this would make a read-only array writable: give it a .copy()",
    after=True,
)


def view_guards(operation: Operation, kinds: list[Any], result: Any) -> list[Guard]:
    """The safety net for any of Numba's functions that returns a writable view and has no substitute."""
    may_view = not (operation.function in NEVER_VIEW or isinstance(operation.function, np.ufunc))
    return [_UNLOCKED] if is_writable(result) and may_view and any(map(is_read_only, kinds)) else []

"""NumPy reads every operand before it writes a result. Numba does not, so an operand that overlaps it is copied."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np import arrayobj

from mcsweep.native.routines import by_type


@intrinsic
def _may_overlap(_: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ends = []
        for kind, value in zip(signature.args, args, strict=True):
            array = context.make_array(kind)(context, builder, value)
            shape, strides = cgutils.unpack_tuple(builder, array.shape), cgutils.unpack_tuple(builder, array.strides)
            ends += arrayobj.get_array_memory_extents(context, builder, kind, array, shape, strides, array.data)
        return arrayobj.extents_may_overlap(context, builder, *ends)

    return types.boolean(first, second), emit


@by_type
def apart(x: Any, out: Any) -> Any:
    """`x`, or a copy if writing to `out` might change it."""
    if isinstance(x, types.Array):
        return lambda x, out: np.copy(x) if _may_overlap(x, out) else x
    return lambda x, out: x

"""The compiler for users' functions, which give what the same lines give in plain Python, or an error with their line.

While types are inferred, an operation that Numba would get wrong is swapped for a *substitute*. While code is
generated, one that Python would refuse gets a *guard*, and any other exception is told which line it passed through.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba import njit
from numba.core import ir, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher

from mcsweep.native import compiler
from mcsweep.native.extensions import compile_as
from mcsweep.native.guarding import GuardingLower
from mcsweep.native.operations import is_checked, statements
from mcsweep.native.substitution import Substitution
from mcsweep.native.unassigned import flag_unassigned


@register_pass(mutates_CFG=False, analysis_only=False)
class _Preparation(FunctionPass):
    """Numba compiles a lambda or inner function that is passed on with its own options. It gets these instead."""

    _name = "mcsweep_preparation"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for statement in statements(state.func_ir):
            if isinstance(statement, ir.Assign) and _is_inner_function(
                source := statement.value, state.func_id.filename
            ):
                source.value = njit(source.value.py_func, **INLINE_OPTIONS)
        flag_unassigned(state.func_ir)
        return True


def _is_inner_function(source: Any, file: str) -> bool:
    value = source.value if isinstance(source, ir.Global) else None
    return isinstance(value, Dispatcher) and not is_checked(value) and value.py_func.__code__.co_filename == file


def _options(inlined: bool) -> dict[str, Any]:
    replacing = {
        typed_passes.NopythonTypeInference: [Substitution],
        untyped_passes.LiteralUnroll: [untyped_passes.LiteralUnroll, _Preparation],
    }
    return compiler.options(GuardingLower, inlined, replacing) | {"boundscheck": True}


OPTIONS, INLINE_OPTIONS = _options(inlined=False), _options(inlined=True)


def checked_inline(function: Any) -> Any:
    return njit(function, **INLINE_OPTIONS)


def takes_functions(function: Callable[..., Any]) -> Any:
    """As `anywhere`, but compiled as users' code is, so that a NumPy function that it is given agrees with NumPy. To be
    given a closure, its body is pasted into its caller's.
    """
    vars(function)["is_pasted"] = True
    compile_as(function, wraps(function)(lambda *_, **__: function), INLINE_OPTIONS)
    return function

"""A handler for the signals of a crash. It is machine code, since Python may be in no state to run by then."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from mcsweep.native.intrinsics import I32, I64, call

CRASHES = [
    getattr(signal, name) for name in ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL") if hasattr(signal, name)
]
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))


@cache
@global_compiler_lock
def _handler(address: int) -> tuple[Any, int]:
    library = cpu_target.target_context.codegen().create_library("last_words")
    module, name = library.create_ir_module("last_words"), f"last_words_{address}"
    builder = ir.IRBuilder(ir.Function(module, ir.FunctionType(ir.VoidType(), [I32]), name).append_basic_block())
    text = builder.inttoptr(I64(address), cgutils.voidptr_t)
    call(builder, "_write" if os.name == "nt" else "write", I64, I32(2), text, call(builder, "strlen", I64, text))
    call(builder, "_exit", ir.VoidType(), I32(1))
    builder.ret_void()
    library.add_ir_module(module)
    return library, library.get_pointer_to_function(name)


@contextmanager
def last_words(text: Any) -> Iterator[None]:
    """On a crash, print what this buffer then holds and exit with status 1. Others' handlers are left in place."""
    unhandled = [number for number in CRASHES if not _get_handler(number)]
    for number in unhandled:
        _set_handler(number, _handler(ctypes.addressof(ctypes.c_char.from_buffer(text)))[1])
    try:
        yield
    finally:
        for number in unhandled:
            if _get_handler(number) == _handler(ctypes.addressof(ctypes.c_char.from_buffer(text)))[1]:
                _set_handler(number, None)

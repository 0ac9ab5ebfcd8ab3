"""The two ways in which a function is compiled, and the one place that holds the compiler's options.

An `inline` function is pasted into its callers. A `routine` is compiled once, cached on disk, and called by address
from Python and from other compiled code, so that compiling a user's method does not compile the engine again.
"""

import ctypes
import importlib
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, get_args

import llvmlite.binding as llvm
from numba import njit, types
from numba.core import callconv, cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import make_concrete_template
from numba.extending import get_cython_function_address, intrinsic, lower_builtin, typeof_impl

from mcsweep.messages import say_once
from mcsweep.native import cache
from mcsweep.native.compiler import INLINE_OPTIONS, OPTIONS
from mcsweep.native.extensions import compile_as
from mcsweep.native.intrinsics import DOUBLE, I32, I64, call

RETURNED = callconv.RETCODE_OK.constant, callconv.RETCODE_NONE.constant
UNKNOWN_FAILURE = 1  # any other failure is the address of Numba's record of the exception
# Words of that record. FLAG is a C int, above 0 if the record was allocated. With the bits PLACED, a PLACE follows.
PICKLE, FLAG, PLACE, PLACED = 0, 4, 5, 2**31 - 1


def inline(function: Callable[..., Any]) -> Any:
    return njit(**INLINE_OPTIONS)(function)


def by_type(choose: Callable[..., Any]) -> Any:
    """An inline function whose body `choose` picks from the types of its arguments."""
    compile_as(choose, choose)
    return choose


class Linked:
    """Machine code that compiled callers reach through a symbol, which is its own import path."""

    def __init__(self, symbol: str, signature: Any) -> None:
        self.symbol, self.signature = symbol, signature
        self.numba_type = types.Function(make_concrete_template(symbol, self, [signature]))
        lower_builtin(self, *signature.args)(self.emit_call)

    @property
    def address(self) -> int:
        raise NotImplementedError

    def emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raise NotImplementedError

    def __reduce__(self) -> Any:
        return _linked, (self.symbol,)

    def link(self) -> None:
        llvm.add_symbol(self.symbol, self.address)

    def imported(self, context: Any) -> str:
        """The symbol, linked now, and again whenever a cache (ours or Numba's) loads the code being compiled."""
        self.link()
        context.active_code_library._reload_init.add(self.link)
        return self.symbol


def _linked(symbol: str) -> Any:
    module, _, name = symbol.rpartition(".")
    return getattr(importlib.import_module(module), name)


typeof_impl.register(Linked)(lambda linked, _: linked.numba_type)


class Special(Linked):
    """A function of scipy.special, callable from Python and from compiled code."""

    def __init__(self, module: str, name: str, arity: int) -> None:
        super().__init__(f"{module}.{name}", types.float64(*[types.float64] * arity))
        self.name = name

    @property
    def address(self) -> int:
        module = importlib.import_module("scipy.special.cython_special")
        for name, capsule in module.__pyx_capi__.items():  # a name has a prefix if it has variants for several types
            is_real = f'"double ({"double, " * len(self.signature.args)}int' in repr(capsule)
            if name.removeprefix("__pyx_fuse_").lstrip("0123456789_") == self.name and is_real:
                return int(get_cython_function_address(module.__name__, name))
        raise ImportError(f"this SciPy has no compiled {self.name}")

    def emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, self.imported(context), DOUBLE, *args, I32(0))

    def __call__(self, *args: Any) -> Any:
        return getattr(importlib.import_module("scipy.special"), self.name)(*args)


class Code(NamedTuple):
    library: Any
    address: int
    metadata: Any  # what the builder learnt while compiling, such as a user function's return type


class _Saved(NamedTuple):
    library: Any
    entry: str
    imports: list[str]  # the symbols that it uses and does not define
    environments: list[Any]  # Python objects that it needs in order to raise an exception
    initialisers: list[Callable[[], None]]  # among them, those that link the engine's symbols
    metadata: Any


_LOADED: dict[str, Code] = {}


@global_compiler_lock
def compile_once(key: str, build: Callable[[], tuple[Callable[..., Any], Any]], **options: Any) -> Code:
    """The code stored under `key`. If there is none, compile the annotated function that `build` returns."""
    if key not in _LOADED:
        saved = cache.fetch(key)
        library, saved = (_load(saved), saved) if saved else _compile(key, build, options)
        for environment in saved.environments:
            library.codegen.set_env(environment.env_name, environment)
        library.environments = saved.environments  # the machine code points at them
        _LOADED[key] = Code(library, library.get_pointer_to_function(saved.entry), saved.metadata)
    return _LOADED[key]


def _compile(key: str, build: Callable[[], Any], options: dict[str, Any]) -> tuple[Any, _Saved]:
    say_once("Compiling. The result is kept, so the next run starts at once.")
    function, metadata = build()
    function.has_pools = options.pop("has_pools", True)
    (result,) = njit(signature_of(function), **OPTIONS | options)(function).overloads.values()
    library, module = result.library, result.library._final_module
    declared = [item.name for item in (*module.functions, *module.global_variables) if item.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    environments = result._find_referenced_environments()
    saved = _Saved(None, result.fndesc.llvm_func_name, imports, environments, list(result.reload_init), metadata)
    if not library.has_dynamic_globals:  # addresses that hold only in this process
        cache.store(key, saved._replace(library=library.serialize_using_object_code()))
    return library, saved


def _load(saved: _Saved) -> Any:
    context = cpu_target.target_context
    rtsys.initialize(context)
    for initialise in saved.initialisers:
        initialise()
    for symbol in saved.imports:
        if not symbol.startswith("NRT_") and not llvm.address_of_symbol(symbol):
            context.refresh()  # slow, so only for code that needs the parts of Numba that it loads
    return context.codegen().unserialize_library(saved.library)


def numba_type(annotation: Any) -> Any:
    return {int: types.int64, float: types.float64, None: types.none}.get(annotation) or get_args(annotation)[1]


def signature_of(function: Callable[..., Any]) -> Any:
    annotations = inspect.get_annotations(function)
    result = numba_type(annotations.pop("return"))
    return result(*map(numba_type, annotations.values()))


class Routine(Linked):
    """A function of numbers and pointers. Python passes arrays or addresses for the pointers, and releases the GIL."""

    prototype: Any = staticmethod(ctypes.CFUNCTYPE)

    def __init__(self, function: Callable[..., Any], symbol: str = "", build: Any = None, **options: Any) -> None:
        """With `build`, which gives the function to compile, `function` is only its signature."""
        super().__init__(symbol or f"{function.__module__}.{function.__name__}", signature_of(function))
        self.function, self.options, self._build = function, options, build or (lambda: (function, None))

    @cached_property
    def code(self) -> Code:
        return compile_once(self.symbol, self._build, **self.options)

    @property
    def address(self) -> int:
        return self.code.address

    def emit_attempt(self, context: Any, builder: Any, args: Any) -> tuple[Any, Any]:
        """Its status and its result."""
        result, kinds = self.signature.return_type, self.signature.args
        declared = context.call_conv.get_function_type(result, kinds)
        callee = cgutils.get_or_insert_function(builder.module, declared, self.imported(context))
        return context.call_conv.call_function(builder, callee, result, kinds, args)

    def emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        status, result = self.emit_attempt(context, builder, args)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    @cached_property
    def _callable(self) -> tuple[Any, Any, list[int]]:
        """The C function, its result's type, and which of its arguments are pointers."""
        result, arguments = _c_type(self.signature.return_type), self.signature.args
        hidden = ctypes.POINTER(result), ctypes.POINTER(ctypes.c_int64)  # Numba's convention: the result, the failure
        function = self.prototype(ctypes.c_int32, *hidden, *map(_c_type, arguments))(self.address)
        return function, result, [place for place, kind in enumerate(arguments) if isinstance(kind, types.CPointer)]

    def __call__(self, *args: Any) -> Any:
        function, result_type, pointers = self._callable
        result, failure, values = result_type(), ctypes.c_int64(UNKNOWN_FAILURE), list(args)
        for place in pointers:
            if type(args[place]) is not int:
                values[place] = args[place].ctypes.data
        if function(result, failure, *values) not in RETURNED:
            raise exception_of(failure.value)
        return result.value


def _c_type(numba_type: Any) -> Any:
    return ctypes.c_double if numba_type == types.float64 else ctypes.c_int64


def routine(function: Callable[..., Any], **options: Any) -> Any:
    return Routine(function, **options)


def failure_of(builder: Any, status: Any) -> Any:
    known = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, I64), I64(UNKNOWN_FAILURE))
    return builder.select(status.is_error, known, I64(0))


@intrinsic
def try_address(_: Any, address: Any, arguments: Any) -> Any:
    """Call the routine at an address. Returns 0 or, rather than lose an exception on a worker thread, its failure."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        declared = context.call_conv.get_function_type(types.none, arguments.types)
        callee, values = builder.inttoptr(args[0], declared.as_pointer()), cgutils.unpack_tuple(builder, args[1])
        return failure_of(
            builder, context.call_conv.call_function(builder, callee, types.none, arguments.types, values)[0]
        )

    return types.int64(types.int64, arguments), emit


@intrinsic
def address_of_routine(_: Any, callee: Any) -> Any:
    linked = callee.typing_key

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        declared = context.call_conv.get_function_type(linked.signature.return_type, linked.signature.args)
        return builder.ptrtoint(cgutils.get_or_insert_function(builder.module, declared, linked.imported(context)), I64)

    return types.int64(callee), emit


def only_borrows(function: Any) -> bool:
    """Whether a compiled function cannot put its arguments into an exception, where they would outlive the call."""
    modules = [compiled.library._get_module_for_linking() for compiled in function.overloads.values()]
    names = [routine.name for module in modules for routine in module.functions]
    return bool(names) and not any(name.startswith("__excinfo_unwrap_args") for name in names)


def trying(function: Any, argument_types: tuple[Any, ...]) -> Any:
    """An intrinsic that calls an inline function on a tuple and returns (0 or its failure, its result)."""
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    signature = compiled.signature
    outcome = types.Tuple([types.int64, signature.return_type])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        values = cgutils.unpack_tuple(builder, args[0])
        status, result = context.call_internal_no_propagate(builder, compiled.fndesc, signature, values)
        return context.make_tuple(builder, outcome, [failure_of(builder, status), result])

    return intrinsic(lambda _, arguments: (outcome(types.Tuple(argument_types)), emit))


@intrinsic
def _set_python_error(_: Any, failure: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        record = builder.inttoptr(args[0], callconv.excinfo_ptr_t)
        status = context.call_conv._get_return_status(builder, callconv.RETCODE_USEREXC, record)
        context.call_conv.raise_error(builder, context.get_python_api(builder), status)
        return context.get_dummy_value()

    return types.none(types.int64), emit


@routine
def _raise(failure: int) -> None:
    _set_python_error(failure)


_raise.prototype = ctypes.PYFUNCTYPE  # keeps the GIL, and raises the error that is set


def exception_of(failure: int) -> Exception:
    """The exception behind a failure. Ask only once for each: this frees the record of a formatted message."""
    if failure != UNKNOWN_FAILURE:
        record = ctypes.cast(failure, ctypes.POINTER(ctypes.c_int64))
        place = record[FLAG] & PLACED == PLACED and ctypes.string_at(record[PLACE]).decode()
        try:
            _raise(failure)
        except Exception as error:
            if place:
                reason = str(error).partition("\n")[0]  # any more is a place inside Numba
                error.args = (f"{reason} ({place})".lstrip(),)
            return error
    return RuntimeError("compiled code failed")

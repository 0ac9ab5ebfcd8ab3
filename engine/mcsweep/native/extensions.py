"""Ways to teach Numba a type, a method or a function."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.core.typing.templates import builtin_registry
from numba.extending import models, overload, overload_method, register_model

from mcsweep.native.compiler import INLINE_OPTIONS


class Handle(types.Type):
    """A pointer to words that compiled code uses through methods. Each subclass has methods of its own."""

    dtype = types.int64
    methods: dict[str, Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        register_model(cls)(models.PointerModel)
        cls.methods = {}

    @classmethod
    def method(cls, function: Callable[..., Any]) -> None:
        choose, cls.methods[function.__name__] = wraps(function)(lambda *_, **__: function), function
        overload_method(cls, function.__name__, strict=False, jit_options=INLINE_OPTIONS)(choose)


def compile_as(function: Callable[..., Any], choose: Callable[..., Any], options: Any = INLINE_OPTIONS) -> None:
    """Where compiled code calls `function`, inline the body that `choose` picks from the types of the arguments."""
    overload(function, strict=False, jit_options=options)(choose)
    # A module may first be imported while Numba types the code that uses it, after Numba has read its registry.
    if builtin_registry in cpu_target.typing_context._registries:
        cpu_target.typing_context.install_registry(builtin_registry)


def anywhere(function: Callable[..., Any]) -> Any:
    """A plain Python function that compiled code can call too."""
    compile_as(function, wraps(function)(lambda *_, **__: function))
    return function

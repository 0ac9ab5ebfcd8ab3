"""Functions that only compiled code can run, made callable from plain Python, with the same bits."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np

from mcsweep.native.extensions import compile_as
from mcsweep.native.functions import compile_function
from mcsweep.native.intrinsics import Words, release
from mcsweep.native.packing import loader, owner_offsets, reader, size_of, storer, to_words, tuple_type, type_of
from mcsweep.native.routines import Routine, compile_once, routine


def portable(body: Callable[..., Any]) -> Any:
    """Compiled callers inline `body`. Python calls a routine, compiled and cached for each set of argument types."""
    signature = inspect.signature(body)

    @wraps(body)
    def function(*args: Any, **keywords: Any) -> Any:
        given = signature.bind(*args, **keywords)
        given.apply_defaults()
        values = tuple(map(_coded, given.args))
        kinds = tuple_type(map(type_of, values))
        compiled, kept = _compiled(body, kinds), list[Any]()
        returned = compiled.code.metadata
        result = np.zeros(size_of(returned), np.int64)
        compiled(np.array(to_words(kinds, values, kept), np.int64), result)
        value = reader(returned)(result.tolist(), 0)
        for offset in owner_offsets(returned):
            _release(int(result[offset]))
        return value

    del function.__wrapped__  # which would count in the digest of every user's function that names this one
    vars(function).update(__signature__=signature, compiled_body=body)
    compile_as(function, wraps(body)(lambda *_, **__: body))
    return function


def _coded(value: Any) -> Any:
    """A table of mixed types becomes floats, and labels that are text become numbers."""
    if isinstance(value, str | tuple | None) or (array := np.asarray(value)).dtype.kind not in "OUS":
        return value
    is_text = [isinstance(item, str | bytes) for item in array]
    if any(is_text) and not all(is_text):
        raise ValueError(
            f"the label in row {is_text.index(False)} is missing or is not text. Mend it, or leave the row out"
        )
    return np.unique(array, return_inverse=True)[1] if any(is_text) else array.astype(float)


@cache
def _compiled(body: Callable[..., Any], kinds: Any) -> Routine:
    def build() -> tuple[Callable[..., None], Any]:
        compiled, returned = compile_function(body, kinds.types)
        load, store = loader(kinds), storer(returned)

        def kernel(arguments: Words, result: Words) -> None:
            store(result, compiled(*load(arguments)))

        return kernel, returned

    made = Routine(_prototype)
    made.code = compile_once(repr((body.__module__, body.__qualname__, kinds)), build)
    return made


def _prototype(arguments: Words, result: Words) -> None:
    """How each of those routines is called."""


@routine
def _release(owner: int) -> None:
    release(owner)

"""Keeping one call of plain Python from changing what another sees."""

import copy
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from mcsweep.declare.settings import read_only
from mcsweep.declare.source import is_users
from mcsweep.execute.python_random import GLOBAL_GENERATORS

IMMUTABLE = (int, float, str, np.generic, type(None))


def private(value: Any) -> Any:
    """A copy of one of a replicate's values. Whatever draws from a global generator still does."""
    if isinstance(value, IMMUTABLE):
        return value
    return value.copy() if type(value) is np.ndarray else copy.deepcopy(value, {id(g): g for g in GLOBAL_GENERATORS})


def _rebuilt(value: Any, leaf: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """The value with its containers and the user's own objects copied, and `leaf` applied to all else in them."""
    if isinstance(value, IMMUTABLE) or id(value) in done:
        return done.get(id(value), value)
    if isinstance(value, tuple):
        items = [_rebuilt(item, leaf, done) for item in value]
        return value if all(map(operator.is_, items, value)) else getattr(value, "_make", tuple)(items)
    own = isinstance(value, SimpleNamespace) or (is_users(type(value)) and hasattr(value, "__dict__"))
    if isinstance(value, list | dict) or own:
        done[id(value)] = duplicate = copy.copy(value)
        holder = duplicate if isinstance(value, list | dict) else vars(duplicate)
        for key in range(len(holder)) if isinstance(holder, list) else list(holder):
            holder[key] = _rebuilt(holder[key], leaf, done)
        return duplicate
    return leaf(value)


def frozen(shared: Any) -> Any:
    """A hook's result, with its arrays read-only."""
    return _rebuilt(shared, lambda item: read_only(item) if isinstance(item, np.ndarray) else item, {})


def unshared(shared: Any) -> Any:
    """A frozen result, with a copy of all in it that cannot be frozen. If there is none, the result itself."""

    def own(item: Any) -> Any:
        return item.copy() if hasattr(item, "copy") and not isinstance(item, np.ndarray | type) else item

    return _rebuilt(shared, own, {})

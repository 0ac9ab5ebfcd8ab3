"""Statements and calls. A helper is compiled where it is called, and what never changes is moved to the setup."""

import builtins
import dis
import inspect
import operator
from collections import Counter
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from mcsweep.declare.declarations import Declaration
from mcsweep.declare.source import is_builtin, is_users, package_of
from mcsweep.lanes import arrays, library, variates
from mcsweep.lanes.arrays import Array, List
from mcsweep.lanes.cells import SAME_KIND, UNSET
from mcsweep.lanes.context import Context, Refusal
from mcsweep.lanes.flow import Deferred, Flow, Variables
from mcsweep.lanes.operations import IN_PLACE
from mcsweep.native.emitter import BOOL, Number
from mcsweep.native.flow_graph import Name, Statement, graph_of

DEEPEST = 40  # calls within calls


class Closure(NamedTuple):
    """A function with the values that it encloses, which may be the compiler's."""

    code: CodeType
    owner: Any  # the function that it is, or that defines it
    enclosed: tuple[Any, ...]
    defaults: tuple[Any, ...]


def _is_fixed(values: Any) -> bool:
    return all(getattr(x, "fixed", True) is True for x in arrays.leaves(values))


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


class Caller:
    def __init__(self, c: Context, package: str) -> None:
        self._c, self._package = c, package
        self._frames: list[Variables] = []
        c.call = self.call

    def call(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        c = self._c
        if isinstance(function, library.Method):
            return self.call(function.function, [function.owner, *arguments], keywords)
        if isinstance(function, Closure):
            return self._compile(function, function.owner, arguments, keywords)
        if isinstance(function, type) and issubclass(function, BaseException):
            if any(isinstance(x, Number | Array) for x in arrays.leaves(arguments)):
                raise Refusal("it puts a value in an exception", "Give the exception a constant message.")
            return function(*arguments)
        if (isinstance(function, type) and hasattr(function, "_fields")) or _name_of(function) == "_replace":
            return function(*arguments, **keywords)
        if compile_it := library.find(function) or variates.find(function):
            try:
                inspect.signature(compile_it).bind(c, *arguments, **keywords)
            except TypeError:
                raise Refusal(f"it gives {_name_of(function)} an argument that lanes lack", "") from None
            return compile_it(c, *arguments, **keywords)
        body = function.function if isinstance(function, Declaration) else getattr(function, "py_func", function)
        body = getattr(body, "compiled_body", body)
        if not isinstance(body, FunctionType) or not (is_builtin(body) or is_users(body, self._package)):
            raise Refusal(f"it calls {_name_of(function)}", library.HINTS.get(_name_of(function), ""))
        enclosed = tuple(cell.cell_contents for cell in body.__closure__ or ())
        return self._compile(Closure(body.__code__, body, enclosed, ()), body, arguments, keywords)

    def _compile(self, closure: Closure, owner: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        c, code = self._c, closure.code
        if len(self._frames) > DEEPEST or code.co_flags & (inspect.CO_GENERATOR | inspect.CO_VARKEYWORDS):
            raise Refusal("it uses recursion, a generator or **", "Write a loop, or a list in square brackets.")
        signature = inspect.signature(owner if code is owner.__code__ else _blank(closure), follow_wrapped=False)
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        values = [given.arguments[name] for name in given.signature.parameters]
        saved, is_trusted = (c.site, c.place, c.is_trusted), is_builtin(owner)
        outside = [value for frame in self._frames[-1:] for value in frame.values()]
        if not is_trusted:  # it might write to what a formula reads
            arrays.stored(c, tuple(outside))
        c.site, c.is_trusted = (*c.site, code), is_trusted
        frame = _Frame(c, closure, values, self._frames)
        self._frames.append({})
        result = frame.flow.result()
        self._frames.pop()
        c.site, c.place, c.is_trusted = saved
        return result


def _blank(closure: Closure) -> FunctionType:
    cells = tuple(CellType() for _ in closure.enclosed)
    return FunctionType(closure.code, {}, None, closure.defaults, cells)


class _Frame:
    def __init__(self, c: Context, closure: Closure, values: list[Any], frames: list[Variables]):
        self._c, self._closure, self._values, self._frames = c, closure, values, frames
        named = [value for frame in frames for name, value in frame.items() if not name.startswith("$")]
        self.flow = Flow(c, graph := graph_of(closure.code), self._execute, named)
        self._used_again = graph.used_again

    def _execute(self, statement: Statement, variables: Variables) -> None:
        c, emit, (target, operation, operands, line) = self._c, self._c.emit, statement
        self._frames[-1] = variables
        if not c.is_trusted:
            c.place = self._closure.code.co_filename, line
        values = [variables.get(x.name, UNSET) if isinstance(x, Name) else x for x in operands]
        if any(value is UNSET for value in values):
            raise Refusal("it reads a variable that may be unset", SAME_KIND)
        for x in operands:  # a formula that has been used need never be stored
            if isinstance(x, Name) and x.name.startswith("$") and x.name not in self._used_again:
                variables.pop(x.name, None)
        if operation is operator.setitem or operation in IN_PLACE:
            arrays.stored(c, tuple(variables.values()))
        computes = operation == "call" or not isinstance(operation, str)
        is_hoisted = (
            computes and not (emit.in_setup or emit.depth or ("stays", c.site) in c.facts) and _is_fixed(values)
        )
        outer, c.hoisted_from = c.hoisted_from, c.site if is_hoisted else c.hoisted_from
        with emit.region(setup=is_hoisted or emit.in_setup):
            if isinstance(operation, str):
                value = getattr(self, f"_{operation}")(*values)
            else:
                value = c.call(operation, values, {})
        variables[target] = value if target.startswith("$") else arrays.stored(c, value)
        c.hoisted_from = outer

    def _copy(self, value: Any) -> Any:
        return value

    def _argument(self, index: int) -> Any:
        return self._values[index]

    def _global(self, name: str) -> Any:
        code, owner, enclosed, _ = self._closure
        if name in code.co_freevars:
            return enclosed[code.co_freevars.index(name)]
        if name not in owner.__globals__ and not hasattr(builtins, name):
            raise Refusal(f"{name} is not defined", "Check its spelling.")
        return owner.__globals__[name] if name in owner.__globals__ else getattr(builtins, name)

    def _tuple(self, *items: Any) -> tuple[Any, ...]:
        return items

    def _list(self, *items: Any) -> List:
        return List(list(items), self._c.site, self.flow.trip)

    def _unpack(self, whole: Any, count: int) -> tuple[Any, ...]:
        items = self._c.call(iter, [whole], {})
        self._c.fail(
            self._c.emit.apply("ne", items.length, count), ValueError(f"there are not {count} values to unpack")
        )
        return tuple(map(items.at, range(count)))

    def _next(self, items: Any) -> tuple[Deferred, Any]:
        trip = self.flow.trip
        return Deferred(lambda: items.at(trip)), trip < items.length

    def _function(self, code: CodeType, enclosed: Any, defaults: Any) -> Closure:
        own = self._closure.code
        stores = Counter(i.argval for i in dis.get_instructions(own) if i.opname == "STORE_DEREF")
        stores.update(own.co_varnames[: own.co_argcount])
        rebinds = any(i.opname == "STORE_DEREF" and i.argval in code.co_freevars for i in dis.get_instructions(code))
        if rebinds or (code.co_name != "<listcomp>" and any(stores[name] > 1 for name in code.co_freevars)):
            raise Refusal("an inner function reads a variable that changes", "Pass it as an argument.")
        return Closure(code, self._closure.owner, enclosed or (), defaults or ())

    def _call(self, function: Any, rest: Any, names: tuple[str, ...], *values: Any) -> Any:
        count = len(values) - len(names)
        if isinstance(function, library.Method) and function.function is list.append:
            return self._append(function.owner, *values)
        return self._c.call(function, [*values[:count], *(rest or ())], dict(zip(names, values[count:], strict=True)))

    def _appender(self, target: List) -> library.Method:
        return library.Method(list.append, target)

    def _append(self, target: List, value: Any) -> None:
        """A comprehension's list grows by one item in each trip of its loop."""
        c, trip = self._c, self.flow.trip
        if not (self.flow.is_certain and self.flow.enclosing_trip is target.made_in):
            raise Refusal("a comprehension has a condition or two loops", "Fill an array from np.empty.")
        if not isinstance(trip, Number) and isinstance(target.items, list):
            target.items.append(arrays.stored(c, value))
        elif not isinstance(value, arrays.NUMBERS):
            raise Refusal("it makes a list of arrays", "Fill a matrix from np.empty, a row at a time.")
        else:
            key = "filled", target.made_at
            c.learn(key, max(c.facts.get(key, BOOL), arrays.kind_in(value)))
            if isinstance(target.items, Array):
                arrays.put(c, target.items, (trip,), value)

    def _unknown(self) -> None:
        raise Refusal(
            "it uses a part of Python that lanes lack", "Use variables, tuples and arrays, and return the new state."
        )


def compile_call(c: Context, function: Any, arguments: dict[str, Any]) -> Any:
    return Caller(c, package_of(function)).call(function, [], arguments)

"""One call of a function, for all lanes at once.

Lanes cannot jump apart. So every block is emitted in turn, under a *predicate* that says which lanes pass through it,
and where paths join each lane takes the value from its own. A costly block is skipped when no lane wants it. A loop
goes on while any lane is in it.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from mcsweep.lanes import arrays, cells
from mcsweep.lanes.arrays import Array
from mcsweep.lanes.cells import UNSET, Cell
from mcsweep.lanes.context import Context, Refusal
from mcsweep.native.emitter import BOOL, INT, Number, Scalar, varies
from mcsweep.native.flow_graph import EXIT, RETURNED, Block, Graph, Statement

Variables = dict[str, Any]
Paths = frozenset[tuple[tuple[object, bool], ...]]  # each a series of decisions
WORTH_SKIPPING = 16  # operations


class Items(NamedTuple):
    """What a `for` goes through."""

    length: Scalar
    at: Callable[[Scalar], Any]
    unrolled: bool
    made_of: tuple[Any, ...]


class Predicate(NamedTuple):
    """Relative to the start of the function, or of one trip of a loop. The paths show when branches have all joined."""

    holds: Scalar
    paths: Paths

    def split(self, c: Context, condition: Scalar) -> tuple["Predicate", "Predicate"]:
        decision, ways = object(), ((condition, True), (c.emit.negate(condition), False))
        yes, no = (Predicate(self.holds & x, frozenset((*p, (decision, way)) for p in self.paths)) for x, way in ways)
        return yes, no


ALWAYS = Predicate(True, frozenset([()]))
LEFT = Predicate(True, frozenset())  # of the edge by which all lanes leave a loop together


class Edge(NamedTuple):
    predicate: Predicate
    variables: Variables


Edges = dict[int, list[Edge]]  # by their target


def _union(predicates: list[Predicate]) -> Paths:
    paths = {path for predicate in predicates for path in predicate.paths}
    while pair := next(
        ({p, twin} for p in paths if p and (twin := (*p[:-1], (p[-1][0], not p[-1][1]))) in paths), None
    ):
        paths = paths - pair | {pair.pop()[:-1]}
    return frozenset(paths)


def _numbers_in(values: Any) -> Iterator[Number]:
    for x in arrays.leaves(values):
        parts = (*x.shape, x.address, *x.strides) if isinstance(x, Array) else [x]
        yield from (part for part in parts if isinstance(part, Number))


class Flow:
    """`execute` compiles one statement. `outside` is what the callers' variables hold."""

    def __init__(self, c: Context, graph: Graph, execute: Callable[[Statement, Variables], None], outside: list[Any]):
        self._c, self._graph, self._execute, self._outside = c, graph, execute, outside
        self._known = {ALWAYS.paths: ALWAYS}
        self._leave: tuple[set[int], Callable[[], None]] | None = None  # the loop that has one plain way out
        self.is_certain = True  # whether every lane in this trip of it, or in the function, reaches the current block
        self.trip: Scalar = None  # of the innermost loop
        self.enclosing_trip: Scalar = None

    def result(self) -> Any:
        blocks = self._graph.blocks
        returns = self._walk(set(blocks), next(iter(blocks)), Edge(ALWAYS, {}), is_loop=False).get(EXIT)
        if not returns:
            raise Refusal("it calls a function that never returns", "")
        return self._joined(EXIT, returns).variables[RETURNED]

    @contextmanager
    def _at(self, *place: Any) -> Iterator[tuple[Any, ...]]:
        outer = self._c.site
        self._c.site = (*outer, place)
        yield self._c.site
        self._c.site = outer

    def _walk(self, labels: set[int], first: int, entry: Edge, is_loop: bool) -> Edges:
        """Emit these blocks. Returns the edges that leave them, or go back to the first."""
        pending, graph = {first: [entry]}, self._graph
        for label in graph.blocks:
            if label in labels and label in pending:
                edge = self._joined(label, pending.pop(label))
                compile_it = self._loop if label in graph.loops and not (is_loop and label == first) else self._block
                for target, onward in compile_it(label, edge):
                    live = {name: onward.variables.get(name, UNSET) for name in sorted(graph.live[target])}
                    pending.setdefault(target, []).append(Edge(onward.predicate, live))
        return pending

    def _joined(self, label: int, edges: list[Edge]) -> Edge:
        if len(edges) == 1:
            self._known[edges[0].predicate.paths] = edges[0].predicate
            return edges[0]
        if (paths := _union([edge.predicate for edge in edges])) not in self._known:
            holds: Scalar = False
            for edge in edges:
                holds = holds | edge.predicate.holds
            self._known[paths] = Predicate(holds, paths)
        variables = {}
        with self._at("join", label) as site:
            for name in edges[0].variables:
                choices = [(edge.predicate.holds, edge.variables[name]) for edge in edges]
                variables[name] = cells.merged(self._c, (site, name), name, choices)
        for edge in edges:
            self._lock_aliases(edge.variables, variables)
        return Edge(self._known[paths], variables)

    def _lock_aliases(self, before: Variables, after: Variables) -> None:
        for name, value in before.items():
            if after[name] is not value:
                others = [other for key, other in before.items() if key != name]
                cells.lock_aliases([value], [after[name]], [*others, *self._outside])

    @contextmanager
    def _under(self, holds: Scalar, site: Any) -> Iterator[list[Number]]:
        c, emit, outer = self._c, self._c.emit, self._c.emit.mask
        if holds is True:
            yield []
            return
        is_skipped, emit.depth = ("skipped", site) in c.facts, emit.depth + 1
        guard: Any = emit.branch(emit.any(holds)) if is_skipped else nullcontext([])
        with guard as kept:
            emit.mask, cost = outer & holds if varies(holds) else outer, emit.cost
            yield kept
            if emit.cost - cost > WORTH_SKIPPING:
                c.learn(("skipped", site))
        emit.mask, emit.depth = outer, emit.depth - 1

    def _statements(self, block: Block, variables: Variables, live: set[str]) -> None:
        for name, value in variables.items():
            variables[name] = value.get() if isinstance(value, Deferred) else value
        for number, statement in enumerate(block.statements):
            with self._at(number):
                self._execute(statement, variables)
        arrays.stored(self._c, tuple(value for name, value in variables.items() if name in live))

    def _block(self, label: int, edge: Edge) -> list[tuple[int, Edge]]:
        c, graph, (predicate, variables) = self._c, self._graph, (edge.predicate, dict(edge.variables))
        block, self.is_certain = graph.blocks[label], predicate.holds is True
        if not block.targets:
            self._raise(label, predicate.holds, variables)
            return []
        live = {name for target in block.targets for name in graph.live[target]}
        with self._at(label) as site, self._under(predicate.holds, site) as kept:
            self._statements(block, variables, live)
            test = variables[block.test] if block.test else None
            kept += _numbers_in([test, *(variables.get(name) for name in live)])
        if len(block.targets) < 2 or not isinstance(test, Number):
            taken = block.targets[1:] if block.test and not test else block.targets[:1]
            return [(target, Edge(predicate, variables)) for target in taken]
        return self._branch(block.targets, c.emit.cast(test, BOOL), Edge(predicate, variables))

    def _branch(self, targets: tuple[int, ...], condition: Number, edge: Edge) -> list[tuple[int, Edge]]:
        c, emit = self._c, self._c.emit
        with emit.region(emit.in_setup or (condition.fixed and edge.predicate.holds is True)):
            ways = edge.predicate.split(c, condition)
        for way, target, other in zip(ways, targets, targets[::-1], strict=True):
            if not self._graph.blocks[target].targets:  # it raises, which stops every lane
                self._raise(target, way.holds, dict(edge.variables))
                return [(other, edge)]
            if self._leave and target not in self._leave[0] and edge.predicate is ALWAYS and not varies(condition):
                with emit.branch(way.holds):
                    self._leave[1]()
                return [(target, edge._replace(predicate=LEFT)), (other, edge)]
        return [(target, Edge(way, edge.variables)) for way, target in zip(ways, targets, strict=True)]

    def _raise(self, label: int, holds: Scalar, variables: Variables) -> None:
        block = self._graph.blocks[label]
        with self._at(label):
            if any(statement.operation not in ("global", "copy", "call", getattr) for statement in block.statements):
                raise Refusal("it computes something and then raises", "Raise at once, with a constant message.")
            self._statements(block, variables, set())
        error = variables.get(block.test or "", RuntimeError)
        self._c.fail(holds, error() if isinstance(error, type) else error, placed=self._c.is_trusted)

    def _loop(self, header: int, entry: Edge) -> list[tuple[int, Edge]]:
        first = next(iter(self._graph.blocks[header].statements), None)
        items = None
        if first and first.operation == "next":
            name = first.arguments[0].name
            items = self._c.call(iter, [entry.variables[name]], {})
            entry = entry._replace(variables=entry.variables | {name: items})
        outer, self.enclosing_trip = (self.trip, self.enclosing_trip, self._leave), self.trip
        exits = self._unrolled(header, entry) if items and items.unrolled else self._repeated(header, entry, items)
        self.trip, self.enclosing_trip, self._leave = outer
        return exits

    def _unrolled(self, header: int, edge: Edge) -> list[tuple[int, Edge]]:
        exits, self._leave = [], None
        for trip in itertools.count():
            with self._at(header, trip):
                self.trip = trip
                pending = self._walk(self._graph.loops[header], header, edge, is_loop=True)
                again = pending.pop(header, None)
                exits += [(target, one) for target, edges in pending.items() for one in edges]
                if not again:
                    break
                edge = self._joined(header, again)
        return exits

    def _repeated(self, header: int, entry: Edge, items: Items | None) -> list[tuple[int, Edge]]:
        c, emit = self._c, self._c.emit
        with self._at(header, "loop") as site, self._under(entry.predicate.holds, site) as kept:
            names = [name for name in entry.variables if ("changes", site, name) in c.facts]
            carried = {name: Cell(c, (site, name), name, entry.variables[name]) for name in names}
            for name, cell in carried.items():
                cell.set(entry.variables[name])
            for value in entry.variables.values():
                if items and isinstance(value, arrays.List) and ("filled", value.made_at) in c.facts:
                    value.reserve(c, items.length)
            exits, outer = _Exits(c, site, entry.variables), emit.mask
            with emit.loop() as (self.trip, leave):
                exits.begin(self.trip)
                self._leave = (self._graph.loops[header], leave) if exits.is_plain else None
                before = entry.variables | {name: cell.get() for name, cell in carried.items()}
                self._lock_aliases(entry.variables, before)
                pending = self._walk(self._graph.loops[header], header, Edge(ALWAYS, before), is_loop=True)
                again = pending.pop(header, None)
                onward, after = self._joined(header, again) if again else (Predicate(False, frozenset()), before)
                ways = [edge.predicate for edges in pending.values() for edge in edges]
                if len(ways) > 1 or any(way is not LEFT for way in ways):
                    c.learn(("diverges", site))
                exits.end({target: self._joined(target, own) for target, own in pending.items()}, onward.holds, leave)
                for name, value in after.items():
                    if not cells.is_same(value, before[name]):
                        c.learn(("changes", site, name))
                self._lock_aliases(
                    {n: after[n] for n in after if after[n] is not before[n] or n not in carried}, before
                )
                cells.set_together(c, list(carried.values()), [after[name] for name in carried])
            emit.mask = outer
            outcomes = exits.outcomes
            kept += _numbers_in([(taken, *variables.values()) for _, taken, variables in outcomes])
        edges, rest = [], entry.predicate
        for number, (target, taken, variables) in enumerate(outcomes, 1):
            way, rest = rest.split(c, taken) if number < len(outcomes) else (rest, rest)
            edges.append((target, Edge(way, variables)))
        return edges


class Deferred:
    """A loop's next item, which must not be read until it is known that there is one."""

    def __init__(self, get: Callable[[], Any]) -> None:
        self.get = get


class _Exits:
    """The ways out of a loop. It is *plain* if there is one, which all lanes take together. Otherwise each lane's
    variables are put aside as it leaves.
    """

    def __init__(self, c: Context, site: Any, entry: Variables) -> None:
        self._c, self._site, self._entry, self._outer = c, site, entry, c.emit.mask
        self.is_plain = ("diverges", site) not in c.facts
        self.outcomes: list[tuple[int, Scalar, Variables]] = []  # each target, who went there, and their variables
        self._active, self._mark = Cell(c, (site, "active"), "$", True), c.emit.variable(INT, False)
        self._active.set(True)
        c.emit.set(self._mark, c.emit.get(c.free))

    def begin(self, trip: Scalar) -> None:
        """A trip uses the last one's memory again."""
        c, self._trip, self._staying = self._c, trip, True if self.is_plain else self._active.get()
        c.emit.set(c.free, c.emit.get(self._mark))
        c.emit.mask = self._outer & self._staying if varies(self._staying) else self._outer

    def end(self, edges: dict[int, Edge], goes_on: Scalar, leave: Callable[[], None]) -> None:
        c, emit = self._c, self._c.emit
        way = Cell(c, (self._site, "way"), "$", 0)
        for target, (predicate, variables) in edges.items():
            if not self.is_plain:
                way.set(target, where := self._staying & predicate.holds)
                variables = {name: self._put_aside((target, name), variables, where) for name in variables}
            self.outcomes.append((target, False, variables))
        if not self.is_plain:
            self.outcomes = [(target, emit.apply("eq", way.get(), target), own) for target, _, own in self.outcomes]
            self._active.set(staying := self._staying & goes_on)
            inside, emit.mask = emit.mask, self._outer
            with emit.branch(emit.negate(emit.any(staying))):
                leave()
            emit.mask = inside

    def _put_aside(self, key: tuple[int, str], variables: Variables, where: Scalar) -> Any:
        value = variables[name := key[1]]
        if cells.is_same(value, self._entry.get(name, UNSET)):
            return value
        cell = Cell(self._c, (self._site, *key), name, value, partial(self._lasting, where))
        cell.set(value, where)
        cells.lock_aliases([value], [cell.get()], [other for own, other in variables.items() if own != name])
        return cell.get()

    def _lasting(self, where: Scalar, c: Context, *described: Any) -> Array:
        """An array that is made when the first lane needs it, and kept for the later trips."""
        emit, is_made = c.emit, c.emit.variable(BOOL, False)
        emit.set(is_made, False, self._trip < 1)
        with emit.branch(emit.any(where) & emit.negate(emit.get(is_made))):
            array = arrays.empty(c, *described)
            held = [emit.variable(INT, False) for _ in range(1 + 2 * array.ndim)]
            for variable, value in zip(
                [*held, is_made, self._mark],
                [array.address, *array.shape, *array.strides, True, emit.get(c.free)],
                strict=True,
            ):
                emit.set(variable, value)
        address, *sizes = map(emit.get, held)
        return replace(array, address=address, shape=tuple(sizes[: array.ndim]), strides=tuple(sizes[array.ndim :]))

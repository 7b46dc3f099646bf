"""Makes one node of a Python loop.

What the loop must carry shows only in its body: which variables change, to which types, and which
arrays they may be. So the body is traced on a guess, and again whenever it proves the guess wrong.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from numtape.array.convert import cell_of
from numtape.array.labels import is_table_class
from numtape.array.ragged.integers import Integer, limits
from numtape.array.tensor import Scalar, Tensor
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.effects import Attempt, assign, made
from numtape.capture.escapes import texts
from numtape.capture.escapes.values import is_traced
from numtape.capture.flow.bodies import (
    ATTEMPTS,
    Held,
    Hoisting,
    Key,
    Mismatch,
    Order,
    Region,
    Variables,
    as_carried,
    as_complex,
    check_alike,
    in_order,
    is_array,
    is_numeric,
    is_same,
    joined,
    order_of,
    zeros,
)
from numtape.capture.flow.checks import check_bound
from numtape.capture.flow.sequences import ENDLESS
from numtape.capture.introspection.locations import Location
from numtape.capture.introspection.objects import MISSING, is_equal
from numtape.capture.state import state
from numtape.ir import Graph, Input, Type
from numtape.ops.loop import INDEX, Loop, counter_input, known
from numtape.tape.cell import Cell
from numtape.tape.scopes import context, open_scopes, setting
from numtape.tracing.carries import Slot
from numtape_kernels.scalar import BOOL, INT64

#: A loop over constants that has more steps than this, inner ones included, is worth compiling.
_PYTHON_STEPS = 10_000
#: A loop that may stop early gets logs that grow, unless it has at most this many steps.
_BOUNDED_STEPS = 256

_COUNT, _GO_ON = "count", "go on"
_FLAG = Slot(Type((), BOOL), is_scalar=True, is_weak=False)
_COUNTER = Slot(INDEX, is_scalar=True, is_weak=True)


class Plain(Exception):
    """The loop touches no traced value, and Python can run it exactly."""


class Steps(NamedTuple):
    #: None for a `while`, which starts if `enters` holds.
    count: Integer | None  # type: ignore[assignment]
    body: Callable[[Any], None]
    #: Asked after each step, if the loop may stop early.
    go_on: Callable[[], Any] | None
    enters: Any = True


class NativeLoop:
    def __init__(self, steps: Steps, variables: Variables, *, can_be_plain: bool = True) -> None:
        self._steps, self._variables, self._can_be_plain = steps, variables, can_be_plain
        self._is_sure = steps.enters is True and (steps.count is None or limits(steps.count)[0] > 0)
        self._most = None if steps.count is None else max(limits(steps.count)[1], 1)
        if self._most is not None and self._most >= (_BOUNDED_STEPS + 1 if steps.go_on else ENDLESS):
            self._most = None
        self._locations: list[Location] = []
        #: What each location holds before the loop. Where it is unbound, a slot stands for each number.
        self._before: dict[Hashable, Held] = {}
        #: The locations whose values a step reads before it assigns them.
        self._entering: dict[Hashable, None] = {}
        self._carried: dict[Key, Slot] = {}
        self._orders: dict[Key, Order] = {}
        self._surely_carried: dict[Key, None] = {}
        #: Which carried arrays may be one, at the start of a step. False if only in part.
        self._pairs: dict[array_aliases.Pair, bool] = {}
        #: The numbers that are complex on some paths, and so on all.
        self._promoted: list[Key] = []
        self.is_committed = False

    def run(self) -> None:
        variables = self._variables
        with Hoisting(variables) as self._hoisting:
            for location in variables.leaving:
                self._add(location, location in variables.entering, location in variables.rebound)
            for number in range(ATTEMPTS):
                region = self._trace()
                older, found = region.older_arrays(is_first=number == 0), region.found_locations(self._locations)
                if self._is_settled and not (older or found):
                    return self._commit(region)
                self._hoisting.add(older)
                for location in found:
                    self._add(location, is_entering=True, is_rebound=True)
            raise region.never_settles()

    def _add(self, location: Location, is_entering: bool, is_rebound: bool) -> None:
        self._locations.append(location)
        held = self._before[location.key] = Held.of(location.get() if is_entering or not self._is_sure else MISSING)
        self._entering.update({location.key: None} if is_entering else {})
        is_rebound &= not is_table_class(location.get().__class__)  # `table += x` must reach the table itself
        for number, leaf in enumerate(held.leaves):
            self._orders[location.key, number] = order_of(leaf) if is_numeric(leaf) else None
            if is_numeric(leaf) and (is_rebound or not is_array(leaf)):
                self._carried[location.key, number] = Slot.of(leaf)

    def _initial(self) -> dict[Hashable, Any]:
        """What the carried leaves start as."""
        leaves = {key: self._before[key[0]].leaves[key[1]] for key in self._carried}
        self._hoisting.add([x for x in leaves.values() if type(x) is np.ndarray and x.flags.writeable])
        return {key: zeros(x) if isinstance(x, Slot) else as_carried(x) for key, x in leaves.items()}

    # Tracing

    def _trace(self) -> Region:
        self._is_settled = True
        self._learn(array_aliases.relations(self._initial(), None))
        count = self._steps.count
        is_known = self._steps.enters is True and not is_traced(count)
        attempt = Attempt(is_loop=True, trips=count if is_known else None, is_known=is_known)
        region = Region("a loop", attempt, [*self._variables.assigned, *self._locations])
        with region.tracing():
            self._is_settled, lost = True, state.lost_lists
            self._step(region)
            self._is_settled &= state.lost_lists == lost  # the next step must not read one
            if region.staging.has_shown:
                raise texts.refusal()
        return region

    def _step(self, region: Region) -> None:
        staging, go_on = region.staging, self._steps.go_on
        counter = staging.input(INDEX, known(counter_input(self._most)))
        self._counter = staging.node_of(counter)
        if go_on is not None:
            count = staging.input(INDEX, Input(is_bookkeeping=True))
            region.inputs[_COUNT] = staging.node_of(count)
            region.give(_COUNT, Scalar(count) + 1)
        given = {
            key: region.take(key, slot, self._orders.get(key))
            for key, slot in self._carried.items()
            if key[0] in self._entering
        }
        flags = {pair: region.take(pair, _FLAG, None) if is_whole else None for pair, is_whole in self._pairs.items()}
        array_aliases.link_all(flags, given)  # type: ignore[arg-type]
        starts = {}
        for location in self._locations:
            if any(key[0] == location.key for key in given):
                value = self._before[location.key].build(location.key, given)
                container_aliases.note(
                    container_aliases.containers_in(value), container_aliases.containers_in(location.get())
                )
                location.set(value)
            starts[location.key] = location.get()
        self._steps.body(_COUNTER.tensor(counter))
        if go_on is not None:
            region.give(_GO_ON, go_on())
        values: dict[Hashable, Any] = {}
        self._unchanged: dict[Key, None] = {}
        #: The lists, dicts and dataclasses that a step leaves in each location, and the numbers that are not traced.
        self._containers: dict[Hashable, list[Any]] = {}
        self._constants: dict[Key, Any] = {}
        for location in self._locations:
            values |= self._after(location, starts[location.key], given)
        for location, _ in region.attempt.journal.values():  # from the second step on, it may have another name
            container_aliases.changing(location.owner)
        self._leaving = array_aliases.relations(values, staging.born)
        self._learn(self._leaving)
        for key, value in values.items():
            region.give(key, value)
        for pair in filter(self._pairs.get, self._pairs):
            region.give(pair, False if self._leaving.get(pair) is None else self._leaving[pair])
        # The next step may read an array from outside that this one wrote under another name.
        for storage in [x for x in staging.overdue if x in staging.captured or any(x is y for _, y in self._pairs)]:
            staging.current(storage)

    def _after(self, location: Location, start: Any, given: dict[Key, Tensor]) -> dict[Hashable, Any]:
        """The carried leaves of a location after a step, which may correct the guess."""
        is_entering, before, value = location.key in self._entering, self._before[location.key], location.get()
        is_given = any(key[0] == location.key for key in given)
        if value is start and is_entering and not is_given:
            return {}
        self._promoted += [(location.key, number) for number in Held.of(value).lacks_complex(before)]
        value = as_complex(value, location.key, self._promoted) if self._promoted else value
        after, self._containers[location.key] = Held.of(value), container_aliases.sources_of(value)
        container_aliases.note(self._containers[location.key], container_aliases.containers_in(start))
        if (real := before.lacks_complex(after)) and not any(is_array(before.leaves[number]) for number in real):
            self._promote(location, real)
            return {}
        if before.structure is None:
            leaves = [Slot.of(leaf) if is_numeric(leaf) else leaf for leaf in after.leaves]
            before = self._before[location.key] = after._replace(leaves=leaves)
            self._carried |= {(location.key, n): leaf for n, leaf in enumerate(leaves) if isinstance(leaf, Slot)}
            self._is_settled &= not is_entering or after.structure is None
        check_alike(location, before, after)
        values: dict[Hashable, Any] = {}
        for number, (old, new) in enumerate(zip(before.leaves, after.leaves, strict=True)):
            key = location.key, number
            if key not in self._carried:
                if not is_same(old, new):
                    self._carried[key], self._surely_carried[key] = joined(location, Slot.of(old), Slot.of(new)), None
                    self._is_settled = False
                continue
            if key in given and is_same(given[key], new) and not isinstance(old, Slot):
                if not is_array(new):
                    self._unchanged[key] = None
                elif key not in self._surely_carried:  # as after `u = step(u)`, where `step` works in place
                    del self._carried[key]
                    self._pairs = {pair: x for pair, x in self._pairs.items() if key not in pair}
                    self._is_settled = False
                    continue
            slot = joined(location, self._carried[key], Slot.of(new))
            if is_entering:
                self._check_first_step(location, self._carried[key], slot, new)
            if self._orders.setdefault(key, order_of(new)) not in (order_of(new), None):
                self._orders[key] = None
                self._is_settled &= not is_entering
            if isinstance(new, int | float | np.generic):
                self._constants[key] = new
            self._is_settled &= slot == self._carried[key] or not is_entering
            self._carried[key], values[key] = slot, as_carried(new)
        return values

    def _check_first_step(self, location: Location, before: Slot, after: Slot, new: Any) -> None:
        """A write in the first step must round, and reach other names, as it does in Python."""
        if not before.is_scalar and before.type.dtype != after.type.dtype:
            raise Mismatch(location, str(before), str(after))
        if before.is_scalar == is_array(new) and location in self._variables.written:
            raise Mismatch(location, "a scalar", "a 0-d array")

    def _promote(self, location: Location, numbers: list[int]) -> None:
        """Start again, with these leaves of the location complex."""
        before, keys = self._before[location.key], [(location.key, number) for number in numbers]
        starts = {(location.key, n): zeros(x)[()] for n, x in enumerate(before.leaves) if isinstance(x, Slot)}
        held = self._before[location.key] = Held.of(as_complex(before.build(location.key, starts), location.key, keys))
        self._carried |= {key: Slot.of(held.leaves[key[1]]) for key in keys}
        self._surely_carried |= dict.fromkeys(keys)
        self._is_settled = False

    def _learn(self, relations: dict[array_aliases.Pair, array_aliases.Flag]) -> None:
        for pair, flag in relations.items():
            is_whole = flag is not None and self._pairs.get(pair, True)
            if self._pairs.get(pair) is not is_whole and all(isinstance(x, Cell) or x in self._carried for x in pair):
                self._pairs[pair] = is_whole
                self._is_settled &= not all(isinstance(x, Cell) or x[0] in self._entering for x in pair)  # type: ignore[index]

    # The node

    def _commit(self, region: Region) -> None:
        steps, initial = self._steps, self._initial()
        entering = array_aliases.relations(initial, None)
        types: dict[Hashable, Type] = {_COUNT: INDEX} if steps.go_on else {}
        types |= {key: slot.type for key, slot in self._carried.items()}
        types |= {pair: _FLAG.type for pair, is_whole in self._pairs.items() if is_whole}
        starts = initial | {_COUNT: 0} | {pair: entering.get(pair, False) for pair in self._pairs}
        cells = [cell_of(starts[key], type.dtype) for key, type in types.items()]
        body = region.body(self._counter, types, region.outputs.get(_GO_ON))
        loop = Loop(body, len(types) + len(region.written), stops_early=steps.go_on is not None)
        trips = cell_of(self._trips(), INT64)
        is_constant = not any(map(_is_recorded, (trips, *cells, *region.operands())))
        if is_constant and self._can_be_plain and (steps.go_on or _steps_in(loop) <= _PYTHON_STEPS):
            raise Plain
        self.is_committed = True
        for location in () if self._is_sure else self._locations:
            if location.owner is not None and location.get() is MISSING:
                check_bound(Scalar(trips) > 0, location.name)
        with setting("staging", None if is_constant and state.attempt is None else context.staging):
            results = dict(zip(types, region.run(loop, trips, cells), strict=True))
        tensors = {
            key: _value(slot, results[key], self._orders.get(key))
            for key, slot in self._carried.items()
            if key not in self._unchanged
        }
        pairs = [pair for pair in self._pairs if pair in self._leaving or (pair in entering and not self._is_sure)]
        array_aliases.link_all({pair: Scalar(results[pair]) if self._pairs[pair] else None for pair in pairs}, tensors)  # type: ignore[arg-type]
        tensors |= {key: x for key, x in self._constants.items() if self._is_sure or is_equal(x, initial[key])}
        self._variables.forget_the_dead()
        for location in self._locations:
            if location.key not in self._entering or any(key[0] == location.key for key in tensors):
                value = self._before[location.key].build(location.key, tensors)
                sources = container_aliases.containers_in(location.get()), self._containers.get(location.key, [])
                container_aliases.note(list(map(made, container_aliases.containers_in(value))), *sources)
                assign(location, value)

    def _trips(self) -> Any:
        steps, all_is_well = self._steps, state.all_is_well
        if steps.go_on is None:
            return steps.count
        trips = ENDLESS if steps.count is None else steps.count
        trips = trips if steps.enters is True else np.where(steps.enters, trips, 0)
        # A `raise` that came first may be all that keeps this loop from being endless.
        return np.where(all_is_well, trips, 0) if is_traced(all_is_well) else trips  # type: ignore[arg-type]


def _is_recorded(cell: Cell) -> bool:
    assert context.staging is not None
    return context.staging.current(cell).data is None or bool(open_scopes(cell))


def _value(slot: Slot, cell: Cell, order: Order) -> Any:
    if cell.data is None or not slot.is_scalar:
        return in_order(slot, cell, order)
    return cell.data.item() if slot.is_weak else cell.data[()]


def _steps_in(loop: Loop) -> int:
    return (loop.most_trips or _PYTHON_STEPS) * (1 + sum(map(_steps_in, _inner_loops(loop.region))))


def _inner_loops(graph: Graph) -> list[Loop]:
    return [node.op for node in graph.nodes if isinstance(node.op, Loop) and node.op.name == "loop"]

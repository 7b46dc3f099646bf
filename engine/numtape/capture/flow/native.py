"""Makes one node of a Python loop.

What the loop must carry shows only in its body: which variables change, to which types, and which
arrays they may be. So the body is traced on a guess, and again whenever it proves the guess wrong.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Scalar, cell_of
from numtape.array.integers import Integer, limits
from numtape.array.labels import is_table_class
from numtape.capture import appends
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.aliasing.array_aliases import Pair
from numtape.capture.effects import SideEffect
from numtape.capture.escapes import texts
from numtape.capture.escapes.failures import check_bound
from numtape.capture.escapes.values import is_traced
from numtape.capture.flow.bodies import (
    ATTEMPTS,
    FLAG,
    Body,
    Hoisting,
    Variables,
    as_carried,
    rebind,
    unbound_value,
    with_complex,
)
from numtape.capture.flow.carries import (
    CarriedVariable,
    Held,
    LeafKey,
    Outcome,
    is_mutable_array,
    is_numeric,
    join_aliases,
    join_step,
    lies_within,
)
from numtape.capture.introspection.locations import Location
from numtape.capture.introspection.objects import MISSING, is_equal
from numtape.capture.state import Attempt, state
from numtape.ops.loop import Loop
from numtape.tape import Cell, context, open_scopes, setting
from numtape.tracing.carries import Slot
from numtape.tracing.lengths import with_room_to_grow
from numtape.tracing.regions import ENDLESS
from numtape_kernels.scalar import INT64

#: A loop over constants that has more steps than this, inner ones included, is worth compiling.
_PYTHON_STEPS = 10_000
#: A loop that may stop early gets logs that grow, unless it has at most this many steps.
_BOUNDED_STEPS = 256
#: A carry whose bound still grows after so many tracings is taken to grow in every step.
_STEADY_BY = 2
#: A loop of no more steps is then better unrolled, since its arrays keep their tight bounds.
_UNROLLED_GROWTH = 16


class NothingTraced(Exception):
    """The loop touches no traced value, and Python can run it exactly."""


class Steps(NamedTuple):
    #: None for a `while`, which starts if `enters` holds.
    length: Integer | None
    body: Callable[[Any], None]
    #: Asked after each step, if the loop may stop early.
    go_on: Callable[[], Any] | None
    enters: Any = True

    @property
    def surely_runs(self) -> bool:
        return self.enters is True and (self.length is None or limits(self.length)[0] > 0)

    @property
    def bound(self) -> int | None:
        most = ENDLESS if self.length is None else max(limits(self.length)[1], 1)
        return None if most >= ENDLESS else most

    @property
    def most_trips(self) -> int | None:
        return None if self.go_on and (self.bound or ENDLESS) > _BOUNDED_STEPS else self.bound

    def trips(self) -> Any:
        if self.go_on is None:
            return self.length
        trips: Any = ENDLESS if self.length is None else self.length
        if self.enters is not True:
            trips = np.where(self.enters, trips, 0)
        # A `raise` that came first may be all that keeps this loop from being endless.
        checks_passed: Any = state.checks_passed
        return np.where(checks_passed, trips, 0) if is_traced(checks_passed) else trips


class _Guess(NamedTuple):
    """All that a tracing of the step assumes."""

    variables: list[CarriedVariable]
    #: Which carried arrays may be one, at the start of a step. False if only in part.
    aliases: dict[Pair, bool]

    @property
    def slots(self) -> dict[LeafKey, Slot]:
        return {key: slot for variable in self.variables for key, slot in variable.keyed_slots.items()}

    @property
    def entering_slots(self) -> dict[LeafKey, Slot]:
        return self._replace(variables=[x for x in self.variables if x.is_entering]).slots

    @property
    def flagged(self) -> list[Pair]:
        return [pair for pair, is_whole in self.aliases.items() if is_whole]

    def joined(self, body: Body) -> "_Guess":
        """The guess that also holds after this step."""
        variables = []
        for variable in self.variables:
            if (outcome := body.outcomes.get(variable.location.key)) is not None:
                variable = _promoted(variable, outcome) or join_step(variable, outcome)
            variables.append(variable)
        return self._replace(variables=variables).with_aliases(body.aliases)

    def with_room_to_grow(self, before: "_Guess") -> "_Guess":
        old = before.slots

        def grown(variable: CarriedVariable) -> CarriedVariable:
            slots = {
                key[1]: slot._replace(type=with_room_to_grow(old.get(key, slot).type, slot.type))
                for key, slot in variable.keyed_slots.items()
            }
            return variable._replace(slots=slots)

        return self._replace(variables=list(map(grown, self.variables)))

    def with_aliases(self, found: dict[Pair, array_aliases.Flag]) -> "_Guess":
        return self._replace(aliases=join_aliases(self.aliases, found, self.slots))

    def is_traced_alike(self, other: "_Guess") -> bool:
        entering = other.entering_slots
        changed = (pair for pair, is_whole in other.aliases.items() if self.aliases.get(pair) is not is_whole)
        are_alike = all(map(CarriedVariable.is_traced_alike, self.variables, other.variables))
        return are_alike and not any(lies_within(pair, entering) for pair in changed)


class NativeLoop:
    def __init__(self, steps: Steps, variables: Variables, *, can_be_plain: bool = True) -> None:
        self._steps, self._variables, self._can_be_plain = steps, variables, can_be_plain
        self.is_committed = False

    def run(self) -> None:
        variables = self._variables
        most = self._steps.bound
        is_exact = self._steps.go_on is None and isinstance(self._steps.length, int)
        with Hoisting(variables) as self._hoisting, appends.Room(most, is_exact=is_exact) as room:
            carried = [self._carried(x, x in variables.entering, x in variables.rebound) for x in variables.leaving]
            guess = _Guess(carried, {})
            for number in range(ATTEMPTS):
                guess = guess.with_aliases(array_aliases.relations(self._initial(guess), None))
                lost_lists = state.lost_lists  # the next step must not read one
                body = self._trace(guess, room)
                older = body.older_arrays(is_first=number == 0)
                joined = guess.joined(body)
                found = body.found_locations([x.location for x in guess.variables])
                if room.storages and self._can_be_plain and self._is_constant(joined, body, room.storages):
                    raise SideEffect("makes a list of constants")
                has_room = room.suffices_for(body.attempt, body.nodes) and state.lost_lists == lost_lists
                if guess.is_traced_alike(joined) and not (older or found) and has_room:
                    self._commit(joined, body)
                    appends.hand_on(body.attempt, most, is_exact=is_exact)
                    return
                self._hoisting.add(older)
                if number >= _STEADY_BY and not (is_exact and (most or 0) <= _UNROLLED_GROWTH):
                    joined = joined.with_room_to_grow(guess)
                carried = [self._carried(location, is_entering=True, is_rebound=True) for location in found]
                guess = joined._replace(variables=[*joined.variables, *carried])
            raise body.never_converges()

    def _carried(self, location: Location, is_entering: bool, is_rebound: bool) -> CarriedVariable:
        """The first guess. An array that is only written into needs no carry of its own."""
        initial = Held.of(location.get() if is_entering or not self._steps.surely_runs else MISSING)
        is_rebound &= not is_table_class(location.get().__class__)  # `table += x` must reach the table itself
        slots = {
            number: Slot.of(leaf, keeps_order=True)
            for number, leaf in enumerate(initial.leaves)
            if is_numeric(leaf) and (is_rebound or not is_mutable_array(leaf))
        }
        return CarriedVariable(location, is_entering, location in self._variables.written, initial, slots)

    def _initial(self, guess: _Guess) -> dict[Hashable, Any]:
        """What the carried leaves start as."""
        leaves = {key: x.initial.leaves[key[1]] for x in guess.variables for key in x.keyed_slots}
        self._hoisting.add([x for x in leaves.values() if type(x) is np.ndarray and x.flags.writeable])
        return {key: unbound_value(x.type) if isinstance(x, Slot) else as_carried(x) for key, x in leaves.items()}

    def _trace(self, guess: _Guess, room: appends.Room) -> Body:
        steps = self._steps
        is_known = steps.enters is True and not is_traced(steps.length)
        trips: Any = steps.length if is_known else None
        attempt = Attempt(is_loop=True, trips=trips, is_known=is_known)
        body = Body("a loop", attempt, [*self._variables.assigned, *(x.location for x in guess.variables)])
        try:
            with body.tracing():
                self._step(guess, body)
                if body.staging.has_shown:
                    raise texts.refusal()
            return body
        except appends.NeedsRoom as need:
            if need.attempt is not attempt:
                raise
            tally = need.tally
        room.make(tally)
        return self._trace(guess, room)

    def _is_constant(self, guess: _Guess, body: Body, apart_from: list[Cell]) -> bool:
        cells = [*map(cell_of, self._initial(guess).values())]
        return not any(_is_recorded(cell) for cell in (*cells, *body.operands()) if cell not in apart_from)

    def _step(self, guess: _Guess, body: Body) -> None:
        steps, staging = self._steps, body.staging
        counter = body.start_step(steps.length, steps.most_trips, stops_early=steps.go_on is not None)
        given = {key: body.take(key, slot) for key, slot in guess.entering_slots.items()}
        flags = {pair: body.take(pair, FLAG) if is_whole else None for pair, is_whole in guess.aliases.items()}
        array_aliases.link_all(flags, given)
        for location, is_entering, _, initial, slots, _ in guess.variables:
            if is_entering and slots:
                value = initial.with_leaves(location.key, given).build()
                container_aliases.join(*map(container_aliases.containers_in, (value, location.get())))
                location.set(value)
        starts = [variable.location.get() for variable in guess.variables]

        steps.body(counter)
        if steps.go_on is not None:
            body.go_on_if(steps.go_on())

        for (location, is_entering, _, initial, slots, _), start in zip(guess.variables, starts, strict=True):
            value = location.get()
            if value is start and is_entering and not slots:
                continue
            value = with_complex(value, Held.of(value).lacks_complex(initial))
            wanted = None if initial.structure is None else slots
            outcome = body.leave(location, value, initial.with_leaves(location.key, given), Held.of(value), wanted)
            container_aliases.join(outcome.containers, container_aliases.containers_in(start))
        for location, _ in body.attempt.journal.values():  # from the second step on, it may have another name
            container_aliases.changing(location.owner)
        body.give_all()
        for pair in guess.flagged:
            if pair not in body.outputs:
                body.give(pair, cell_of(False))
        # The next step may read an array from outside that this one wrote under another name.
        linked = {other for _, other in (*guess.aliases, *body.aliases)}
        for storage in [x for x in staging.overdue if x in staging.captured or x in linked]:
            staging.current(storage)

    def _commit(self, guess: _Guess, body: Body) -> None:
        steps, initial = self._steps, self._initial(guess)
        entering = array_aliases.relations(initial, None)
        types = {key: slot.type for key, slot in (*guess.slots.items(), *dict.fromkeys(guess.flagged, FLAG).items())}
        starts = initial | {pair: entering.get(pair, False) for pair in guess.flagged}
        cells = [cell_of(starts[key], type.dtype) for key, type in types.items()]
        loop, trips = body.loop(types), cell_of(steps.trips(), INT64)
        is_constant = not any(map(_is_recorded, (trips, *cells, *body.operands())))
        if is_constant and self._can_be_plain and (steps.go_on or _steps_in(loop) <= _PYTHON_STEPS):
            raise NothingTraced
        self.is_committed = True
        for location in (x.location for x in guess.variables):
            if not steps.surely_runs and location.owner is not None and location.get() is MISSING:
                check_bound(Scalar(trips) > 0, location.name)
        with setting("staging", None if is_constant and state.attempt is None else context.staging):
            results = dict(zip(types, body.run(loop, trips, cells), strict=True))

        finals: dict[LeafKey, Any] = {}
        constants: dict[LeafKey, Any] = {}
        for variable in guess.variables:
            for key, slot in variable.keyed_slots.items():
                outcome, number = body.outcomes[key[0]], key[1]
                if not (slot.is_scalar and variable.is_kept(number, outcome)):
                    finals[key] = _final_value(slot, results[key])
                if number in outcome.constants:
                    constants[key] = outcome.constants[number]
        pairs = [x for x in guess.aliases if x in body.aliases or (x in entering and not steps.surely_runs)]
        array_aliases.link_all({x: Scalar(results[x]) if guess.aliases[x] else None for x in pairs}, finals)
        finals |= {key: x for key, x in constants.items() if steps.surely_runs or is_equal(x, initial[key])}

        self._variables.forget_the_dead()
        for variable in guess.variables:
            location = variable.location
            if not variable.is_entering or not finals.keys().isdisjoint(variable.keyed_slots):
                sources = container_aliases.containers_in(location.get()), body.outcomes[location.key].containers
                rebind(location, variable.initial.with_leaves(location.key, finals), *sources)


def _promoted(variable: CarriedVariable, outcome: Outcome) -> CarriedVariable | None:
    """The variable with complex scalars from the start, if a step has made some of them so."""
    initial = variable.initial
    numbers = initial.lacks_complex(outcome.held)
    if not numbers or any(is_mutable_array(initial.leaves[number]) for number in numbers):
        return None
    starts = [unbound_value(leaf.type)[()] if isinstance(leaf, Slot) else leaf for leaf in initial.leaves]
    initial = Held.of(with_complex(initial._replace(leaves=starts).build(), numbers))
    slots = variable.slots | {number: Slot.of(initial.leaves[number]) for number in numbers}
    return variable._replace(initial=initial, slots=slots, replaced=variable.replaced.union(numbers))


def _is_recorded(cell: Cell) -> bool:
    assert context.staging is not None
    return context.staging.current(cell).data is None or bool(open_scopes(cell))


def _final_value(slot: Slot, cell: Cell) -> Any:
    if cell.data is None or not slot.is_scalar:
        return slot.tensor(cell)
    return cell.data.item() if slot.is_weak else cell.data[()]


def _steps_in(loop: Loop) -> int:
    inner = [node.op for node in loop.region.nodes if isinstance(node.op, Loop) and node.op.name == "loop"]
    return (loop.most_trips or _PYTHON_STEPS) * (1 + sum(map(_steps_in, inner)))

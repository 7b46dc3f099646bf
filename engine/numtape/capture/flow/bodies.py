"""What loops and branches share: the variables that they hand on, and a body that is traced on speculation."""

import contextlib
from collections.abc import Collection, Container, Hashable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple, Self

import numpy as np

from numtape.array import Tensor, as_tensor, cell_of, storage_of
from numtape.capture import appends
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.aliasing.adoption import adopted, adopted_since, adoptions, can_adopt, discard, later_adoptions
from numtape.capture.effects import assign, made, refuse
from numtape.capture.escapes.callback_reach import check_unchanged
from numtape.capture.escapes.failures import fail_by_now, keep_failures
from numtape.capture.escapes.values import use
from numtape.capture.flow.carries import Held, Outcome, is_mutable_array, is_numeric, is_same_leaf
from numtape.capture.introspection.locations import Location, variable
from numtape.capture.introspection.objects import MISSING, owner_of
from numtape.capture.state import Attempt, state
from numtape.errors import UnsupportedError, message
from numtape.ir import Array, Type
from numtape.ir.dimensions import has_dims
from numtape.tape import context
from numtape.tracing.carries import Slot
from numtape.tracing.containers import flatten
from numtape.tracing.lengths import varies
from numtape.tracing.regions import Region
from numtape_kernels.scalar import BOOL

#: The fields of a `Variables`, as the rewriting found them.
Names = tuple[tuple[str, ...], ...]

#: How often a body is traced, each time with what the last one showed, before that is given up.
ATTEMPTS = 8


#: Whether two names are one array.
FLAG = Slot(Type((), BOOL), is_scalar=True, is_weak=False)


class Variables(NamedTuple):
    """The variables that the blocks of one statement assign."""

    assigned: Sequence[Location]
    #: Those that may be read after a block, before it assigns them, and after the whole statement.
    leaving: Sequence[Location]
    entering: Sequence[Location]
    following: Sequence[Location]
    #: Those that are given another object, and those whose object may be changed in place.
    rebound: Sequence[Location]
    written: Sequence[Location]
    stop: Location | None

    @staticmethod
    def of(names: Names, *blocks: FunctionType) -> "Variables":
        cells = {n: x for b in blocks for n, x in zip(b.__code__.co_freevars, b.__closure__ or (), strict=True)}
        locations = {name: variable(name, cell) for name, cell in cells.items()}
        groups = [[locations[name] for name in group if name in cells] for group in names]
        assigned, leaving, entering, following, rebound, written, stop = groups
        return Variables(assigned, leaving, entering, following, rebound, written, stop[0] if stop else None)

    @staticmethod
    def carrying(*locations: Location, stop: Location | None = None) -> "Variables":
        return Variables(locations, locations, locations, locations, locations, (), stop)

    def at_the_end(self) -> "Variables":
        """For a branch around all the steps that a loop has left."""
        return self._replace(leaving=self.following)

    def forget_the_dead(self) -> None:
        for location in self.assigned:
            if location not in self.leaving:
                location.set(MISSING)


class Hoisting:
    """The plain arrays that a body writes, adopted before it so that they can be carried."""

    def __init__(self, variables: Variables) -> None:
        self._owners: list[Array] = []
        self.add([x for location in variables.written if type(x := location.get()) is np.ndarray and can_adopt(x)])

    def add(self, arrays: Sequence[Array]) -> None:
        for array in arrays:
            if id(owner_of(array)) not in adoptions.by_owner:
                adopted(np.asarray(array))
                self._owners.append(owner_of(array))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """An array that holds nothing traced, and that no other name may be, is plain again."""
        assert context.staging is not None
        for owner in self._owners:
            adoption = adoptions.by_owner[id(owner)]
            is_known = not adoption.is_written or (adoption.storage.data is not None and state.attempt is None)
            if is_known and adoption.storage not in context.staging.watchers:
                adoption.end()
            elif adoption.is_written and state.attempt is None:
                adoption.poison()


class Body(Region):
    """One tracing of a block of Python's. Afterwards every location is as it was."""

    def __init__(self, name: str, attempt: Attempt, locations: Sequence[Location]) -> None:
        super().__init__(name, carries=True)
        self.attempt = attempt
        self._saved = [(location, location.own_value()) for location in locations]
        self._leaving: dict[Hashable, Any] = {}
        #: What it has left in each location, by key, and how those arrays may alias others.
        self.outcomes: dict[Hashable, Outcome] = {}
        self.aliases: dict[array_aliases.Pair, array_aliases.Flag] = {}

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Self]:
        if state.hints is not None and state.hints.has_inner_effects:
            fail_by_now()
        state.attempt, caught_refusal, errstate = self.attempt, state.caught_refusal, np.geterr()
        known_rows, known_callbacks = len(state.rows), len(state.callbacks)
        try:
            with super().tracing():
                yield self
                if state.errstate is not None and np.geterr() != errstate:
                    refuse("changes NumPy's handling of errors")
                if self.attempt.appends:
                    stored = [location for location, _ in (*self._saved, *self.attempt.journal.values())]
                    appends.check_items(
                        self.attempt, [x.get() for x in stored if x.key in self.outcomes or x.owner is not None]
                    )
                appends.check_rows(known_rows)
                if self.attempt.is_loop:  # the next step's callbacks come after this one's changes
                    check_unchanged(state.callbacks[known_callbacks:])
                keep_failures(self.outputs.values())
                self._catch_up()
        except BaseException:
            discard(later_adoptions(self.staging.born))
            state.caught_refusal = caught_refusal
            np.seterr(**errstate)
            raise
        finally:
            state.attempt = self.attempt.outer
            del state.rows[known_rows:]
            for location, value in [*reversed(self.attempt.journal.values()), *self._saved]:
                location.set(value)
            container_aliases.forget(self.attempt.fresh)
            self.attempt.fresh.clear()
            self._leaving.clear()

    def leave(
        self, location: Location, value: object, before: Held, after: Held, wanted: Container[int] | None = None
    ) -> Outcome:
        """At the end of the block, for what a location holds. The `wanted` leaves, or else all, become outputs."""
        outcome = Outcome(Held([], after.structure), set(), {}, container_aliases.sources_of(value))
        for number, leaf in enumerate(after.leaves):
            if is_numeric(leaf):
                is_wanted = wanted is None or number in wanted
                if after.structure == before.structure and is_same_leaf(leaf, before.leaves[number]):
                    outcome.unchanged.add(number)
                if isinstance(leaf, int | float | np.generic):
                    outcome.constants[number] = leaf
                if is_wanted:
                    self._leaving[location.key, number] = as_carried(leaf)
                if is_wanted or number not in outcome.unchanged:
                    leaf = Slot.of(leaf, keeps_order=True).outside()
            outcome.held.leaves.append(leaf)
        self.outcomes[location.key] = outcome
        return outcome

    def give_all(self) -> None:
        """After the last `leave`."""
        self.aliases = array_aliases.relations(self._leaving, self.staging.born)
        for key, value in [*self._leaving.items(), *self.aliases.items()]:
            if value is not None:
                self.give(key, cell_of(value))

    def _catch_up(self) -> None:
        staging = self.staging
        # A write to a storage from outside is announced again after the body, and reaches the others then. One to a
        # storage of its own is not. And two that will both be announced must leave with the same elements.
        for storage, sources in list(staging.overdue.items()):
            if storage in staging.captured:
                is_written = staging.captured[storage].node is not staging.entries[storage]
                if is_written or any(source.born > staging.born for source in sources):
                    staging.current(storage)

    def older_arrays(self, *, is_first: bool) -> list[Array]:
        """The plain arrays that it adopted but did not make. They outlive it, and must be hoisted.

        A full collection is slow, and garbage among them costs only one more tracing. So the first goes without.
        """
        return discard(adopted_since(self.staging.born, is_thorough=not is_first))

    def found_locations(self, known: Sequence[Location]) -> list[Location]:
        """The attributes, items and closure variables that it assigned to, besides these."""
        keys = {location.key for location in known}
        return [location for key, (location, _) in self.attempt.journal.items() if key not in keys]

    def never_converges(self) -> Exception:
        return UnsupportedError(
            message(
                f"{self.staging.name} changes other variables or arrays each time that it is traced.",
                "Keep its state in local variables and in arrays that are made before it.",
            )
        )


def reason_for(error: Exception) -> str:
    """Why a body could not be staged, in one line."""
    headline = " ".join(line.strip() for line in f"tracing it raised {type(error).__name__}: {error}".split("\n")[:2])
    return getattr(error, "reason", None) or headline


def rebind(location: Location, held: Held, *sources: Sequence[Any]) -> None:
    """After the statement. In Python, each container of the new value would be one of the `sources`."""
    value = held.build()
    container_aliases.join(list(map(made, container_aliases.containers_in(value))), *sources)
    assign(location, value)


def as_carried(leaf: object) -> Any:
    """A plain array gets a storage, so that it can be told whether two names are one array."""
    if type(leaf) is np.ndarray and leaf.flags.writeable and can_adopt(leaf):
        return adopted(leaf)
    return use(leaf)


def with_complex(value: object, wanted: Collection[int]) -> Any:
    """What a location holds, with the leaves of these numbers complex."""
    if not wanted or value is MISSING:
        return value
    leaves, structure = flatten(value)
    real = [
        n for n, is_pair in enumerate(structure.are_pairs()) if n in wanted and not is_pair and is_numeric(leaves[n])
    ]
    for number in real:
        old = as_carried(leaves[number])
        leaves[number] = old + 0j
        if isinstance(old, Tensor) and is_mutable_array(old):  # in Python the name may still be that array
            array_aliases.link(storage_of(leaves[number]), storage_of(old), None)
    return structure.build(leaves) if real else value


def unbound_value(type: Type) -> Array:
    """What a variable that is not bound yet starts as."""
    zero, shape = type.dtype.type(0), tuple(0 if varies(n) else n for n in type.shape)
    return np.broadcast_to(as_tensor(zero) if has_dims(shape) else zero, shape)

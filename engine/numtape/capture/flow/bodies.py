"""What loops and branches share: the variables that they hand on, and a body that is traced once."""

import contextlib
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple, Self

import numpy as np

from numtape.array.base import DTYPES, RaggedBase
from numtape.array.convert import as_tensor, cell_of, memory_order, new_array, result_type
from numtape.array.internal import is_same_view, is_weak, storage_of
from numtape.array.tensor import Scalar, Tensor
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.aliasing.adoption import adopted, adopted_since, can_adopt, discard, resolved
from numtape.capture.effects import Attempt
from numtape.capture.escapes.values import SIMPLE, is_traced, python_number, unpack, use
from numtape.capture.flow.failures import keep_failures
from numtape.capture.introspection.locations import Location, variable
from numtape.capture.introspection.objects import MISSING, is_equal, owner_of
from numtape.capture.operations.calls import special_method
from numtape.capture.state import state
from numtape.errors import NeedsPython, UnsupportedError, message
from numtape.ir import INPUT, Array, Builder, Graph, Node, Type
from numtape.ops.elementwise import AsType
from numtape.ops.loop import Loop
from numtape.tape.cell import Cell
from numtape.tape.record import replay
from numtape.tape.scopes import context
from numtape.tape.staging import Staging
from numtape.tape.storage import replace
from numtape.tracing.carries import Slot
from numtape.tracing.containers import CONTAINERS, Structure, flatten

#: A location's key, and the number of a leaf of what it holds.
Key = tuple[Hashable, int]

#: How the axes of an array lie in memory, outermost first. None is as in C.
Order = tuple[int, ...] | None

#: The fields of a `Variables`, as the rewriting found them.
Names = tuple[tuple[str, ...], ...]

#: How often a body is traced, each time with what the last one showed, before that is given up.
ATTEMPTS = 8


class Mismatch(UnsupportedError):
    """A variable is not of one type on every path."""

    def __init__(self, location: Location, before: str, after: str) -> None:
        name = "the result" if location.name.startswith(".") else location.name
        self.reason = f"{name} is {before} on one path, and {after} on another"
        super().__init__(
            message(
                f"{self.reason}, through a loop or a branch that depends on a traced value.",
                "It must be numbers or arrays of the same shapes on all of them. Start it as such an array.",
            )
        )


class LabelMismatch(Mismatch, NeedsPython):
    """The paths differ in what pandas or xarray keeps beside the numbers."""


def truth(value: Any) -> Any:
    """A bool, traced if need be."""
    if type(value) is bool:
        return value
    if type(value) not in SIMPLE:
        if method := special_method(value, "__bool__") or special_method(value, "__len__"):
            return truth(method())
        if not (hasattr(type(value), "__bool__") or hasattr(type(value), "__len__")):
            return True
        value = unpack(value) if isinstance(value, CONTAINERS) else use(value)
    if not isinstance(value, Tensor) or not is_traced(value):
        return bool(value)
    if value.size != 1:
        raise ValueError(message("The truth value of an array with more than one element is ambiguous."))
    return python_number(value if value.dtype.kind == "b" else value != 0, bool)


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


class Held(NamedTuple):
    """What a location holds, taken apart."""

    leaves: list[Any]
    structure: Structure | None

    @staticmethod
    def of(value: Any) -> "Held":
        return Held([], None) if value is MISSING else Held(*flatten(value))

    def lacks_complex(self, other: "Held") -> list[int]:
        """The leaves that are real here and complex there, if the two are otherwise alike."""
        mine, theirs = self.structure, other.structure
        if mine is None or theirs is None or mine == theirs:
            return []
        if mine.with_complex_leaves() != theirs.with_complex_leaves():
            return []
        parts = enumerate(zip(self.leaves, mine.are_pairs(), theirs.are_pairs(), strict=True))
        return [n for n, (leaf, a, b) in parts if b and not a and (isinstance(leaf, Slot) or is_numeric(leaf))]

    def build(self, key: Hashable, values: Mapping[Key, Any]) -> Any:
        leaves = [values.get((key, number), leaf) for number, leaf in enumerate(self.leaves)]
        return MISSING if self.structure is None else self.structure.build(leaves)


def as_complex(value: Any, key: Hashable, wanted: Container[Key]) -> Any:
    """What a location holds, with these of its leaves complex."""
    leaves, structure = Held.of(value)
    real = [] if structure is None else [n for n, is_pair in enumerate(structure.are_pairs()) if not is_pair]
    if structure is None or not (changed := [n for n in real if (key, n) in wanted and is_numeric(leaves[n])]):
        return value
    for number in changed:
        old = as_carried(leaves[number])
        leaves[number] = old + 0j
        if isinstance(old, Tensor) and is_array(old):  # in Python the name may still be that array
            array_aliases.link(storage_of(leaves[number]), storage_of(old), None)
    return structure.build(leaves)


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, RaggedBase):
        raise UnsupportedError(message("an array whose shape is traced cannot leave a loop's step or a branch."))
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype in DTYPES
    return isinstance(leaf, Tensor) or type(leaf) in (float, bool) or (type(leaf) is int and abs(leaf) < 2**63)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, Scalar)


def as_carried(leaf: Any) -> Any:
    """A plain array gets a storage, so that it can be told whether two names are one array."""
    if type(leaf) is np.ndarray and leaf.flags.writeable and can_adopt(leaf):
        return adopted(leaf)
    return use(leaf)


def order_of(leaf: Any) -> Order:
    return tuple(memory_order(as_tensor(leaf), "K")) if is_array(leaf) and leaf.ndim > 1 else None


def in_order(slot: Slot, cell: Cell, order: Order) -> Tensor:
    """The order decides whether a later `reshape` gives a view."""
    return slot.tensor(cell) if order is None else new_array(cell, order)


def is_same(a: Any, b: Any) -> bool:
    """Whether a leaf is what it was: an equal number, or the same elements of the same array."""
    a, b = (resolved(x) if isinstance(x, np.ndarray) else x for x in (a, b))
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return is_same_view(a, b) and is_weak(a) == is_weak(b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.__array_interface__ == b.__array_interface__
    return is_equal(a, b)


def joined(location: Location, a: Slot, b: Slot) -> Slot:
    """The type for the values of both. A dtype may widen, a 0-d array may become a scalar, and that is all."""
    if a.type.shape != b.type.shape:
        raise Mismatch(location, str(a), str(b))
    wider = Type(a.type.shape, result_type(a.type.dtype, b.type.dtype))
    return (a.joined(b) or Slot(wider, is_scalar=False, is_weak=False))._replace(is_scalar=a.is_scalar or b.is_scalar)


def check_alike(location: Location, a: Held, b: Held) -> None:
    if a.structure != b.structure:
        is_labelled = any(x is not None and x.has_labels() for x in (a.structure, b.structure))
        raise (LabelMismatch if is_labelled else Mismatch)(location, _described(a), _described(b))
    for x, y in zip(a.leaves, b.leaves, strict=True):
        if not (all(isinstance(z, Slot) or is_numeric(z) for z in (x, y)) or is_same(x, y)):
            raise Mismatch(location, _described(Held([x], Structure())), _described(Held([y], Structure())))


def _described(held: Held) -> str:
    if held.structure is None or held.structure.kind is not None:
        return "unbound" if held.structure is None else f"a {held.structure}"
    (leaf,) = held.leaves
    return str(leaf if isinstance(leaf, Slot) else Slot.of(leaf) if is_numeric(leaf) else f"{leaf!r:.40}")


class Hoisting:
    """The plain arrays that a body writes, adopted before it so that they can be carried."""

    def __init__(self, variables: Variables) -> None:
        self._owners: list[Array] = []
        self.add([x for location in variables.written if type(x := location.get()) is np.ndarray and can_adopt(x)])

    def add(self, arrays: Sequence[Array]) -> None:
        for array in arrays:
            if id(owner_of(array)) not in state.adoptions:
                adopted(array)
                self._owners.append(owner_of(array))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """An array that holds nothing traced, and that no other name may be, is plain again."""
        assert context.staging is not None
        for owner in self._owners:
            adoption = state.adoptions[id(owner)]
            is_known = not adoption.is_written or (adoption.storage.data is not None and state.attempt is None)
            if is_known and adoption.storage not in context.staging.watchers:
                adoption.end()
            elif adoption.is_written and state.attempt is None:
                adoption.poison()


class Region:
    """One tracing of a body. Afterwards every location is as it was, and the body is a graph."""

    def __init__(self, name: str, attempt: Attempt, locations: Sequence[Location]) -> None:
        self.staging = Staging(name, is_body=True, carries=True)
        self.attempt = attempt
        self._saved = [(location, location.own_value()) for location in locations]
        #: The nodes of the inputs that the body was given, and of the values that it gives, by any keys.
        self.inputs: dict[Hashable, Node] = {}
        self.outputs: dict[Hashable, Node] = {}
        #: The input for each storage from outside that it reads, and the final value of each that it writes.
        self.captured: dict[Cell, Node] = {}
        self.written: dict[Cell, Node] = {}
        self.nodes: list[Node] = []

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Self]:
        state.attempt, staging = self.attempt, self.staging
        try:
            with staging:
                yield self
                self._finish()
        except BaseException:
            discard([x for x in list(state.adoptions.values()) if x.storage.born > staging.born])
            raise
        finally:
            state.attempt = self.attempt.outer
            for location, value in [*reversed(self.attempt.journal.values()), *self._saved]:
                location.set(value)
            container_aliases.forget(self.attempt.fresh)
            self.attempt.fresh.clear()
            staging.release()

    def take(self, key: Hashable, slot: Slot, order: Order) -> Tensor:
        cell = self.staging.input(slot.type)
        self.inputs[key] = self.staging.node_of(cell)
        return in_order(slot, cell, order)

    def give(self, key: Hashable, value: Any) -> None:
        self.outputs[key] = self.staging.node_of(self.staging.current(cell_of(value)))

    def _finish(self) -> None:
        staging = self.staging
        keep_failures(self.outputs.values())
        # A write to a storage from outside is announced again after the body, and reaches the others then. One to a
        # storage of its own is not. And two that will both be announced must leave with the same elements.
        for storage, sources in list(staging.overdue.items()):
            if storage in staging.captured:
                is_written = staging.captured[storage].node is not staging.entries[storage]
                if is_written or any(source.born > staging.born for source in sources):
                    staging.current(storage)
        self.captured = dict(staging.entries)
        self.written = {x: staging.node_of(y) for x, y in staging.captured.items() if y.node is not self.captured[x]}
        self.nodes = staging.nodes

    def older_arrays(self, *, is_first: bool) -> list[Array]:
        """The plain arrays that it adopted but did not make. They outlive it, and must be hoisted.

        A full collection is slow, and garbage among them costs only one more tracing. So the first goes without.
        """
        return discard(adopted_since(self.staging.born, is_thorough=not is_first))

    def found_locations(self, known: Sequence[Location]) -> list[Location]:
        """The attributes, items and closure variables that it assigned to, besides these."""
        keys = {location.key for location in known}
        return [location for key, (location, _) in self.attempt.journal.items() if key not in keys]

    def never_settles(self) -> Exception:
        return UnsupportedError(
            message(
                f"{self.staging.name} changes other variables or arrays each time that it is traced.",
                "Keep its state in local variables and in arrays that are made before it.",
            )
        )

    def body(self, counter: Node, types: Mapping[Hashable, Type], go_on: Node | None = None) -> Graph:
        """The region of a loop that carries the outputs with these keys, and then the written storages."""
        carries = [self.inputs.get(key) or Node(INPUT, (), type) for key, type in types.items()]
        with Builder() as casts:
            outputs = [cast(self.outputs[key], type) for key, type in types.items()]
        steady = [node for storage, node in self.captured.items() if storage not in self.written]
        inputs = [counter, *carries, *map(self.captured.__getitem__, self.written), *steady]
        return Graph(inputs, [*self.nodes, *casts.nodes], [*outputs, *self.written.values(), *filter(None, [go_on])])

    def operands(self) -> list[Cell]:
        return [*self.written, *(storage for storage in self.captured if storage not in self.written)]

    def run(self, loop: Loop, trips: Cell, initial: Sequence[Cell]) -> list[Cell]:
        """Apply the loop. The written storages take their results, and the others are returned."""
        cells = [trips, *initial, *self.operands()]
        inputs = [Node(INPUT, (), cell.type) for cell in cells]
        with Builder() as builder:
            outputs = loop.results(*inputs)
        results = replay(Graph(inputs, builder.nodes, outputs), cells)
        for storage, result in zip(self.written, results[len(initial) :], strict=True):
            replace(storage, result)
        return results[: len(initial)]


def cast(node: Node, type: Type) -> Node:
    return node if node.dtype == type.dtype else AsType(type.dtype)(node)


def zeros(slot: Slot) -> Any:
    """What a variable that is not bound yet starts as."""
    return np.broadcast_to(slot.type.dtype.type(0), slot.type.shape)

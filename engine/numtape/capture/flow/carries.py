"""What a loop or a branch hands on in each variable. Nothing here traces or changes anything."""

from collections.abc import Container, Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numtape.array import Scalar, Tensor, is_same_view, is_weak
from numtape.capture.aliasing.adoption import resolved
from numtape.capture.aliasing.array_aliases import Flag, Pair
from numtape.capture.introspection.locations import Location
from numtape.capture.introspection.objects import MISSING, is_equal
from numtape.errors import NeedsPython, UnsupportedError, message
from numtape.tape import Cell
from numtape.tracing import outlines
from numtape.tracing.carries import Slot, widen
from numtape.tracing.containers import Structure, flatten

#: A location's key, and the number of a leaf of what it holds.
LeafKey: TypeAlias = tuple[Hashable, int]


class Held(NamedTuple):
    """What a location holds, taken apart. A Slot may stand for a number or an array. Unbound, it has no structure."""

    leaves: list[Any]
    structure: Structure | None

    @staticmethod
    def of(value: object) -> "Held":
        return Held([], None) if value is MISSING else Held(*flatten(value))

    @property
    def slots(self) -> dict[int, Slot]:
        return {number: leaf for number, leaf in enumerate(self.leaves) if isinstance(leaf, Slot)}

    def with_leaves(self, key: Hashable, values: Mapping[LeafKey, Any]) -> "Held":
        return self._replace(leaves=[values.get((key, number), leaf) for number, leaf in enumerate(self.leaves)])

    def build(self) -> Any:
        return MISSING if self.structure is None else self.structure.build(self.leaves)

    def lacks_complex(self, other: "Held") -> list[int]:
        """The leaves that are real here and complex there, if the two are otherwise alike."""
        mine, theirs = self.structure, other.structure
        if mine is None or theirs is None or mine == theirs:
            return []
        if mine.with_complex_leaves() != theirs.with_complex_leaves():
            return []
        parts = enumerate(zip(self.leaves, mine.are_pairs(), theirs.are_pairs(), strict=True))
        return [n for n, (leaf, is_complex, should_be) in parts if should_be and not is_complex and is_numeric(leaf)]

    def __str__(self) -> str:
        if self.structure is None:
            return "unbound"
        if self.structure.kind is not None:
            return f"a {self.structure}"
        (leaf,) = self.leaves
        if isinstance(leaf, Slot):
            return str(leaf)
        return str(Slot.of(leaf)) if is_numeric(leaf) else f"{leaf!r:.40}"


class Outcome(NamedTuple):
    """What one tracing of a body has left in a location. It keeps none of the body's own arrays alive."""

    #: With a Slot for each leaf that the body gives or changes.
    held: Held
    #: By number, the leaves that are what they were, and those that are scalars which nothing traces.
    unchanged: set[int]
    constants: dict[int, Any]
    #: The lists, dicts and dataclasses in it.
    containers: list[Any]


class CarriedVariable(NamedTuple):
    """What a loop assumes of one location."""

    location: Location
    #: Whether a step may read it before it assigns it, and whether it may write into what it holds.
    is_entering: bool
    is_written: bool
    #: Before the loop. If it is unbound then, Slots stand for the numbers that a step leaves in it.
    initial: Held
    #: The leaves that are carried, by number, and those of them that a step has been seen to replace.
    slots: dict[int, Slot]
    replaced: frozenset[int] = frozenset()

    @property
    def keyed_slots(self) -> dict[LeafKey, Slot]:
        return {(self.location.key, number): slot for number, slot in self.slots.items()}

    def is_kept(self, number: int, outcome: Outcome) -> bool:
        """Whether a step gives back this leaf as it got it."""
        return self.is_entering and number in outcome.unchanged and not isinstance(self.initial.leaves[number], Slot)

    def is_traced_alike(self, other: "CarriedVariable") -> bool:
        """Whether a step that was traced on this assumption serves for the other."""
        if self.is_entering:
            return (self.initial.structure, self.slots) == (other.initial.structure, other.slots)
        is_alike = (self.initial.structure, self.slots.keys()) == (other.initial.structure, other.slots.keys())
        return is_alike or self.initial.structure is None


def join_step(before: CarriedVariable, after: Outcome) -> CarriedVariable:
    """The least assumption that holds both before a step and after it."""
    location, initial = before.location, before.initial
    if initial.structure is None:
        return before._replace(initial=after.held, slots=after.held.slots)
    _check_alike(location, initial, after.held)
    slots, replaced = dict(before.slots), set(before.replaced)
    for number, new in after.held.slots.items():
        if (old := slots.get(number)) is None:
            slots[number] = _widened(location, Slot.of(initial.leaves[number], keeps_order=True), new)
            replaced.add(number)
        elif before.is_kept(number, after) and not new.is_scalar and number not in replaced:
            del slots[number]  # as after `u = step(u)`, where `step` works in place
        else:
            slots[number] = _widened(location, old, new)
            _check_first_step(before, old, new, slots[number])
    return before._replace(slots=slots, replaced=frozenset(replaced))


def _check_first_step(variable: CarriedVariable, old: Slot, new: Slot, joined: Slot) -> None:
    """A write in the first step must round, and reach other names, as it does in Python."""
    if variable.is_entering and not old.is_scalar and old.type.dtype != joined.type.dtype:
        raise Mismatch(variable.location, str(old), str(joined))
    if variable.is_entering and variable.is_written and old.is_scalar != new.is_scalar:
        raise Mismatch(variable.location, "a scalar", "a 0-d array")


def join_aliases(
    before: Mapping[Pair, bool], after: Mapping[Pair, Flag], carried: Container[object]
) -> dict[Pair, bool]:
    """The pairs of carried arrays that may be one at the start of a step. False is for those that may be so in part."""
    joined = {**before, **{pair: flag is not None and before.get(pair, True) for pair, flag in after.items()}}
    return {pair: is_whole for pair, is_whole in joined.items() if lies_within(pair, carried)}


def lies_within(pair: Pair, keys: Container[object]) -> bool:
    return all(isinstance(end, Cell) or end in keys for end in pair)


def join_sides(location: Location, before: Held, first: Outcome, second: Outcome) -> Held:
    """What a location holds after a branch, with a Slot for each leaf that the sides must compute."""
    _check_alike(location, first.held, second.held)
    leaves = list(first.held.leaves)
    for number, slot in first.held.slots.items():
        if number in first.unchanged and number in second.unchanged:
            leaves[number] = before.leaves[number]
        elif number in first.constants and is_equal(first.constants[number], second.constants.get(number)):
            leaves[number] = first.constants[number]
        else:
            leaves[number] = _widened(location, slot, second.held.leaves[number])
    return first.held._replace(leaves=leaves)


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


def _widened(location: Location, a: Slot, b: Slot) -> Slot:
    if (slot := widen(a, b)) is None:
        raise Mismatch(location, str(a), str(b))
    return slot


def _check_alike(location: Location, a: Held, b: Held) -> None:
    if a.structure != b.structure:
        is_labelled = any(x is not None and x.has_labels() for x in (a.structure, b.structure))
        raise (LabelMismatch if is_labelled else Mismatch)(location, str(a), str(b))
    for x, y in zip(a.leaves, b.leaves, strict=True):
        if not ((is_numeric(x) and is_numeric(y)) or is_same_leaf(x, y)):
            raise Mismatch(location, str(Held([x], Structure())), str(Held([y], Structure())))


def is_numeric(leaf: object) -> bool:
    """Whether it is a number or an array that can be carried, or the Slot of one."""
    return isinstance(leaf, Slot) or outlines.is_numeric(leaf)


def is_mutable_array(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, Scalar)


def is_same_leaf(a: object, b: object) -> bool:
    """An equal number, or the same elements of the same array."""
    a, b = (resolved(x) if isinstance(x, np.ndarray) else x for x in (a, b))
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return is_same_view(a, b) and is_weak(a) == is_weak(b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.__array_interface__ == b.__array_interface__
    return is_equal(a, b)

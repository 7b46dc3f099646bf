"""One call of a function that has custom derivatives: its arguments and results as lists of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, cell_of
from numtape.array.lengths import with_lengths, zeros
from numtape.capture.state import state
from numtape.errors import message
from numtape.invocation.recording import is_differentiable
from numtape.tape import duplicate
from numtape.tracing.boundary import is_array
from numtape.tracing.carries import Slot
from numtape.tracing.containers import flatten
from numtape.tracing.packing import Packing


class RuleArguments:
    """The Tensors among the leaves are the operands. The other leaves are the same for every rule."""

    def __init__(self, args: tuple[Any, ...], nondiff: Sequence[int]) -> None:
        leaves, self.structure = flatten(args)
        self.nondiff = nondiff
        self.operands: list[Tensor] = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        self.slots = list(map(Slot.of, self.operands))
        self._is_operand = [isinstance(leaf, Tensor) for leaf in leaves]
        self.constants = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        #: For each operand, the position of its argument and its number among that argument's leaves.
        self.places = [
            (position, number)
            for position, arg in enumerate(args)
            for number, leaf in enumerate(flatten(arg)[0])
            if isinstance(leaf, Tensor)
        ]
        #: For each operand, whether its argument is outside `nondiff`.
        self.counted = [position not in nondiff for position, _ in self.places]
        # A Python float differs from a NumPy one by leaving float32 alone, and by lacking its methods.
        self._is_narrow = any(is_array(x) and Slot.of(x).type.dtype == np.float32 for x in leaves)

    def keep(self) -> None:
        """Prepare for rules that run after the caller has changed its arrays."""
        self.constants, self.operands = list(map(copy_of, self.constants)), []

    def build(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments with these operands. They are copies, which the function may write."""
        given = map(self.as_given, self.slots, operands)
        pairs = zip(self.constants, self._is_operand, strict=True)
        built: tuple[Any, ...] = self.structure.build([next(given) if flag else copy_of(x) for x, flag in pairs])
        return built

    def as_given(self, slot: Slot, value: object) -> Any:
        """A copy of an operand or of its tangent, that is an array, a scalar or a number as the operand was."""
        if isinstance(value, Tensor):
            return slot.tensor(duplicate(cell_of(value)))
        array = np.array(value)
        if not slot.is_scalar:
            return array
        return array.item() if slot.is_weak and (self._is_narrow or not slot.type.is_float) else array[()]

    def split(self, args: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...]]:
        """The arguments that have no derivatives, and the others."""
        return [args[p] for p in self.nondiff], tuple(x for p, x in enumerate(args) if p not in self.nondiff)


def copy_of(leaf: object) -> Any:
    return leaf.copy("K") if isinstance(leaf, np.ndarray) and leaf.flags.writeable else leaf


def copied(value: object) -> Any:
    """What a rule gave, safe from its next use of a work array."""
    leaves, structure = flatten(value)
    return structure.build([x.copy("K") if type(x) is Tensor or _may_change(x) else x for x in leaves])


def _may_change(leaf: object) -> bool:
    """A read-only view changes with its base. An array from outside `jit` must stay itself, to be read at each call."""
    if not isinstance(leaf, np.ndarray) or (state.guards is not None and state.guards.is_outside(leaf)):
        return False
    return leaf.flags.writeable or leaf.base is not None


class Results:
    """The structure of the function's result. Its floating-point leaves are packed into one array."""

    def __init__(self, result: object) -> None:
        leaves, self.structure = flatten(result)
        self.moves = list(map(is_differentiable, leaves))
        self.slots = [Slot.of(leaf) for leaf in leaves if is_differentiable(leaf)]
        self.packing = Packing([slot.type for slot in self.slots])

    def unpacked(self, packed: object, others: Sequence[Any] | None = None) -> Any:
        """The result, or a cotangent of it. Its other leaves come from `others`, or are None."""
        found = map(_in_form, self.slots, self.packing.unpack(packed))
        others = others or [None] * len(self.moves)
        return self.structure.build([next(found) if moves else x for x, moves in zip(others, self.moves, strict=True)])

    def packed(self, value: object, what: str) -> Any:
        """What a rule gave for the result or its tangent."""
        leaves = zip(self.structure.leaves_of(value, what), self.structure.paths(what), self.moves, strict=True)
        given = [(leaf, path) for leaf, path, moves in leaves if moves]
        return self.packing.pack([conforming(*pair, slot) for pair, slot in zip(given, self.slots, strict=True)])


def _in_form(slot: Slot, value: object) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, Scalar) == slot.is_scalar else slot.tensor(cell_of(value))
    return np.asarray(value)[()] if slot.is_scalar else np.asarray(value)


def conforming(leaf: object, what: str, slot: Slot) -> Any:
    """A derivative that a rule gave, which must have the type of its value. None is zero."""
    shape, dtype = slot.type
    if leaf is None:
        return zeros(slot.type)
    if not (is_array(leaf) or type(leaf) is int):
        raise TypeError(message(f"{what} should be {slot}, but is a {type(leaf).__name__}."))
    found = Slot.of(leaf := with_lengths(leaf, shape, f"{what} is not as long as the value that it belongs to"))
    if found.type.shape != shape:
        raise ValueError(
            message(
                f"{what} has shape {found.type.shape}, but the value that it belongs to has shape {shape}.",
                "If the function broadcasts an argument, sum its cotangent over the axes that were added.",
            )
        )
    if found.type.dtype != dtype and not (
        (found.is_weak or slot.is_weak) and np.can_cast(found.type.dtype, dtype, "same_kind")
    ):
        raise TypeError(
            message(
                f"{what} has dtype {found.type.dtype}, but the value that it belongs to has dtype {dtype}.",
                "Convert it with .astype.",
            )
        )
    return leaf.astype(dtype) if isinstance(leaf, Tensor) else np.asarray(leaf, dtype)

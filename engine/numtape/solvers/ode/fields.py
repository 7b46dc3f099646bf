"""The right-hand side of an equation, and those of the equations for its derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from numtape.array import cell_of
from numtape.invocation.custom.own_rules import Derivatives, pull_back, push_forward, spread
from numtape.tracing.packing import Packing

#: `field(t, y, *parameters)` gives the slope of `y`. It closes over no Tensor.
#: The *inputs* of a problem are its first state and then its parameters.
Field: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Tangent:
    """The field of a state followed by its tangent. After the parameters it takes the tangents of those that move."""

    field: Field
    moving: tuple[bool, ...]

    def __call__(self, t: Any, pair: Any, *operands: Any) -> Any:
        (y, tangent), count = np.split(pair, 2), len(self.moving)
        tangents = [None, tangent, *spread(operands[count:], self.moving)]
        return np.concatenate(push_forward(self.field, [t, y, *operands[:count]], tangents))


def with_tangents(field: Field, inputs: Sequence[Any], tangents: Derivatives) -> tuple[Tangent, list[Any]]:
    """The field and the inputs of the problem that gives the tangent too."""
    (y, *parameters), (tangent, *others) = inputs, tangents
    moving = tuple(x is not None for x in others)
    pair = np.concatenate([y, np.zeros_like(y) if tangent is None else tangent])
    return Tangent(field, moving), [pair, *parameters, *compress(others, moving)]


class Adjoints:
    """One vector of the adjoints of the state, and of those parameters that are wanted."""

    def __init__(self, inputs: Sequence[Any], wanted: Sequence[bool]) -> None:
        self.wanted = (True, *wanted[1:])
        self._packing = Packing([cell_of(x).type for x in compress(inputs, self.wanted)])

    def pack(self, values: Sequence[Any]) -> Any:
        """From a value for each input."""
        return self._packing.pack(list(compress(values, self.wanted)))

    def unpack(self, vector: Any) -> list[Any]:
        return spread(self._packing.unpack(vector), self.wanted)

    def start(self, adjoint: Any) -> Any:
        """From that of the state."""
        return np.concatenate([adjoint, np.zeros(self._packing.type.size - len(adjoint))])

    def rate(self, field: Field, t: Any, y: Any, parameters: Sequence[Any], adjoint: Any) -> Any:
        """How the vector changes as time runs back, given the adjoint of the state."""
        return self.pack(pull_back(field, [t, y, *parameters], adjoint, [False, *self.wanted])[1:])

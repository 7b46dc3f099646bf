"""What is known about the values that steer: indices, conditions, trip counts and constant factors."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from numtape.ir import UNBOUNDED, Array, Node
from numtape.ops.indices import WrapIndex
from numtape.ops.primitive import Pointwise
from numtape.ops.require import Require

#: A few arrays, one of which each element is taken from. None if the value may be anything.
#: So `x[np.where(v > 0, i - 1, i + 1)]` reads two elements, and not all. A condition has its least value first,
#: and its greatest last.
Choices: TypeAlias = Sequence[Array] | None

_MOST_CHOICES = 8


def anything(node: Node) -> Choices:
    if node.dtype.kind != "b" or UNBOUNDED in node.shape:
        return None
    return np.zeros(node.shape, bool), np.ones(node.shape, bool)


def only(choices: Choices) -> Array | None:
    """The value, if it is certain."""
    return choices[0] if choices is not None and len(choices) == 1 else None


def among(node: Node, *alternatives: Choices) -> Choices:
    """Those of a value that is any of several."""
    if any(choices is None for choices in alternatives):
        return anything(node)
    arrays = [array for choices in alternatives for array in choices or ()]
    if node.dtype.kind == "b":
        arrays = [np.all(arrays, axis=0), np.any(arrays, axis=0)]
    distinct = list({array.tobytes(): array for array in arrays}.values())
    return distinct if len(distinct) <= _MOST_CHOICES else None


def evaluated(node: Node, operands: Sequence[Choices]) -> Choices:
    known = [choices for choices in operands if choices is not None]
    count = math.prod(map(len, known))
    # Only an op that takes one element of each operand cannot mix two choices.
    if len(known) < len(operands) or count > (_MOST_CHOICES**2 if isinstance(node.op, Pointwise) else 1):
        return anything(node)
    try:
        results = [_result(node, arrays) for arrays in itertools.product(*known)]
    except (ArithmeticError, IndexError, ValueError):
        return anything(node)
    return results if count == 1 else among(node, results)


def _result(node: Node, operands: Sequence[Array]) -> Array:
    """A check that fails here may be on a path that no call takes, and must not cost the other elements."""
    if isinstance(node.op, WrapIndex):
        return operands[0] % node.op.extent
    return operands[1] if isinstance(node.op, Require) else node.op.evaluate(*operands)

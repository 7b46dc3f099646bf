"""What is known about the values that steer: indices, conditions, trip counts and constant factors."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from numtape.analysis.bounds import bounds
from numtape.ir import UNBOUNDED, Array, Node
from numtape.ops.indices import WrapIndex
from numtape.ops.primitive import Pointwise
from numtape.ops.require import Require

#: An array with one more axis in front, along which lie the values that each element may have. None if it may have any.
#: So `x[np.where(v > 0, i - 1, i + 1)]` reads two elements, and not all.
Choices: TypeAlias = Array | None

#: The most that an op is evaluated for, and the most that a range is spelled out in.
_MOST_EVALUATED, _WIDEST_RANGE = 32, 2**20


def certain(value: Array) -> Choices:
    return np.asarray(value)[None]


def only(choices: Choices) -> Array | None:
    """The value, if it is certain."""
    return choices[0] if choices is not None and len(choices) == 1 else None


def whatever_the_data(node: Node) -> Choices:
    """All that its type and its bounds allow."""
    limits = (0, 1) if node.dtype.kind == "b" else bounds(node)
    if limits is None or limits[1] - limits[0] > _WIDEST_RANGE or UNBOUNDED in node.shape:
        return None
    values = np.arange(limits[0], limits[1] + 1).astype(node.dtype)
    return np.broadcast_to(values.reshape(-1, *[1] * len(node.shape)), (len(values), *node.shape))


def among(*alternatives: Choices) -> Choices:
    """Those of a value that is any of several."""
    known = [choices for choices in alternatives if choices is not None]
    if len(known) < len(alternatives) or sum(map(len, known)) > _MOST_EVALUATED:
        return None
    values = np.concatenate(known)
    if values.dtype.kind == "b":
        values = np.stack([values.all(axis=0), values.any(axis=0)])
    return np.stack(list({value.tobytes(): value for value in values}.values()))


def evaluated(node: Node, operands: Sequence[Choices]) -> Choices:
    known = [choices for choices in operands if choices is not None]
    count = math.prod(map(len, known))
    # Only an op that takes one element of each operand cannot mix two choices.
    if len(known) < len(operands) or count > (_MOST_EVALUATED if isinstance(node.op, Pointwise) else 1):
        return None
    try:
        if count == 1:
            return certain(_result(node, [choices[0] for choices in known]))
        return among(*(certain(_result(node, arrays)) for arrays in itertools.product(*known)))
    except (ArithmeticError, IndexError, ValueError):
        return None


def _result(node: Node, operands: Sequence[Array]) -> Array:
    """A check that fails here may be on a path that no call takes, and must not cost the other elements."""
    if isinstance(node.op, WrapIndex):
        return operands[0] % node.op.extent
    return operands[1] if isinstance(node.op, Require) else node.op.evaluate(*operands)

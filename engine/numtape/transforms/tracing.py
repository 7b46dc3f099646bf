"""Runs a function on values without data, to get its graph."""

import enum
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array.convert import as_tensor
from numtape.array.masked import Masked
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message
from numtape.ir import Graph, Type
from numtape.optimize import optimize as optimized
from numtape.tape.staging import Staging
from numtape.transforms.boundary import as_argument, is_array, standing_for
from numtape.transforms.structure import Structure, flatten

#: Values that cannot change, so that a trace made for one stays right.
_STATIC = (
    *(int, str, bytes, range, enum.Enum, np.dtype, type, types.NoneType, types.EllipsisType),
    *(types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum), types.ModuleType),
)


def static(leaf: Any) -> tuple[type, Any]:
    """What a leaf that is not an array adds to the signature."""
    if isinstance(leaf, slice) and all(isinstance(x, int | None) for x in (leaf.start, leaf.stop, leaf.step)):
        return slice, (leaf.start, leaf.stop, leaf.step)
    if not (isinstance(leaf, _STATIC) or (callable(leaf) and hasattr(leaf, "__wrapped__"))):
        raise TypeError(
            message(
                f"jit cannot take a {type(leaf).__name__} as an argument, because it could not tell when that changes.",
                "Pass arrays, numbers, strings and functions, in tuples, lists, dicts or dataclasses if you like.",
            )
        )
    return type(leaf), leaf


class Trace:
    """The graph takes the array leaves, then the `captured` storages. It gives the arrays among the
    `outputs`, then the final value of each leaf that is `written`.
    """

    def __init__(self, name: str, function: Callable[..., Any], leaves: Sequence[Any], structure: Structure) -> None:
        with Staging(name) as staging:
            stand_ins = {}
            for number, leaf in enumerate(leaves):
                if is_array(leaf):
                    original = as_argument(leaf)
                    stand_ins[number] = standing_for(original, staging.input(Type(original.shape, original.dtype)))
            args, kwargs = structure.build([stand_ins.get(number, leaf) for number, leaf in enumerate(leaves)])
            outputs, self.structure = flatten(function(*args, **kwargs))
            self.written = [number for number, tensor in stand_ins.items() if tensor.version > 0]
            results = [leaf for leaf in outputs if _is_computed(leaf)] + [stand_ins[n] for n in self.written]
            self.graph = staging.graph([as_tensor(leaf)._cell() for leaf in results])
        self.captured = list(staging.captured)
        staging.release()
        #: For each leaf of the result, its type if the graph computes it, and otherwise the leaf itself.
        self.outputs = [Computed(isinstance(x, Scalar | np.generic)) if _is_computed(x) else x for x in outputs]


class Computed:
    def __init__(self, is_scalar: bool) -> None:
        self.is_scalar = is_scalar


def _is_computed(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | Masked | np.ndarray | np.generic) and not isinstance(leaf, str)


def trace(f: Callable[..., Any], *args: Any, optimize: bool = True) -> Graph:
    """The graph that `jit(f)` would compile for these arguments, before fusion.

    With `optimize=False` it holds every op that `f` ran.
    """
    graph = Trace("trace", f, *flatten((args, {}))).graph
    return optimized(graph) if optimize else graph

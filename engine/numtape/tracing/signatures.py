"""The arguments of a call: what they add to a signature, and what the user calls them."""

import datetime
import enum
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Tensor, storage_of
from numtape.errors import message
from numtape.tape import Cell
from numtape.tracing.boundary import is_input
from numtape.tracing.containers import CONTAINERS, Structure, flatten
from numtape.tracing.free_lengths import FreeAxis, free_axes

#: Values that cannot change, so that a trace made for one stays right.
STATIC = (
    *(int, str, bytes, range, enum.Enum, np.dtype, type, types.NoneType, types.EllipsisType),
    *(types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum), types.ModuleType),
)


def static_key(leaf: object) -> tuple[type, Any]:
    """What a leaf that is not an array adds to the signature. An object counts by identity, and guards do the rest."""
    if isinstance(leaf, slice) and all(isinstance(x, int | None) for x in (leaf.start, leaf.stop, leaf.step)):
        return slice, (leaf.start, leaf.stop, leaf.step)
    if isinstance(leaf, (*STATIC, types.MethodType, frozenset, datetime.date, datetime.timedelta)):
        return type(leaf), leaf
    if not (
        hasattr(leaf, "__dict__") or hasattr(leaf, "__slots__") or isinstance(leaf, (np.random.Generator, *CONTAINERS))
    ):
        raise TypeError(
            message(
                f"jit cannot take a {type(leaf).__name__} as an argument, because it could not tell when that changes.",
                "Pass arrays, numbers, strings, functions and your own objects, in tuples, lists or dicts if you like.",
            )
        )
    return type(leaf), id(leaf)


class Arguments(NamedTuple):
    """Those of one call."""

    #: The positional ones, and those by keyword.
    given: tuple[tuple[Any, ...], dict[str, Any]]
    leaves: list[Any]
    structure: Structure
    #: By the positions of their leaves, the first axes that the code is to take at any length. And those lengths.
    free_axes: Mapping[int, FreeAxis] = {}
    lengths: Sequence[int] = ()

    @staticmethod
    def of(*args: object) -> "Arguments":
        return Arguments((args, {}), *flatten((args, {})))

    def with_free_axes(self) -> "Arguments":
        return Arguments(self.given, self.leaves, self.structure, *free_axes(self.leaves))

    def statics(self) -> list[Any]:
        """The objects that a signature knows by identity."""
        return [leaf for leaf in self.leaves if not is_input(leaf)] + self.structure.held()


def label_of(storage: Cell) -> str | None:
    return storage.epoch.name if storage.epoch else None


def input_names(
    function: Callable[..., Any], arguments: Mapping[int, tuple[list[Any], Structure]], is_input: Callable[[Any], bool]
) -> list[str]:
    """For the leaves of these positional arguments, a Tensor's own name or else a path such as `params['w']`."""
    names = []
    for position, (leaves, structure) in arguments.items():
        for leaf, path in zip(leaves, structure.paths(parameter_name(function, position)), strict=True):
            if is_input(leaf):
                names.append((label_of(storage_of(leaf)) if isinstance(leaf, Tensor) else None) or path)
    return names


def parameter_name(function: Callable[..., Any], position: int) -> str:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # some built-in functions do not say
        parameters = []
    for number, parameter in enumerate(parameters[: position + 1]):
        if parameter.kind is parameter.VAR_POSITIONAL:
            return f"{parameter.name}[{position - number}]"
        if number == position:
            return parameter.name
    return f"args[{position}]"

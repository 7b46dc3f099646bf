"""What the user calls the inputs of a graph."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from numtape.array.tensor import Tensor
from numtape.tape.cell import Cell
from numtape.transforms.structure import Structure


def name_of(storage: Cell) -> str | None:
    return storage.epoch.name if storage.epoch else None


def input_names(
    function: Callable[..., Any], arguments: Mapping[int, tuple[list[Any], Structure]], is_input: Callable[[Any], bool]
) -> list[str]:
    """For the leaves of these positional arguments, a Tensor's own name or else a path such as `params['w']`."""
    names = []
    for position, (leaves, structure) in arguments.items():
        for leaf, path in zip(leaves, structure.paths(parameter_name(function, position)), strict=True):
            if is_input(leaf):
                names.append((name_of(leaf._storage) if isinstance(leaf, Tensor) else None) or path)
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

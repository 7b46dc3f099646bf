"""Which parameters an optimizer has, and which gradient belongs to each."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from numtape.array import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import message
from numtape.nn.module import Module, Parameters
from numtape.nn.tree import Tree, check_container

Trainable: TypeAlias = Module | Mapping[str, Tensor] | Iterable[Tensor] | Iterable[tuple[str, Tensor]]
Gradients: TypeAlias = Module | Mapping[str, ArrayLike | None] | Sequence[ArrayLike | None]


def source_of(parameters: Any) -> Module | dict[str, Tensor] | list[Tensor]:
    """A module is kept whole, so that a parameter that is replaced later is still the one that gets trained."""
    if isinstance(parameters, set | frozenset):
        check_container(parameters, "the optimizer's first argument")
    if isinstance(parameters, Parameters) and parameters.module is not None:
        now = parameters.module.parameters()
        if len(now) == len(parameters) and all(map(operator.is_, now, parameters)):
            parameters = parameters.module
    if isinstance(parameters, Tensor | np.ndarray):
        raise TypeError(message("an optimizer takes a collection of Tensors, not one array.", "Put it in a list."))
    if not isinstance(parameters, Module):
        parameters = dict(parameters) if isinstance(parameters, Mapping) else list(parameters)
        if parameters and all(isinstance(x, tuple) and len(x) == 2 for x in parameters):
            parameters = dict(parameters)
    _check(by_name(parameters))
    return parameters  # type: ignore[no-any-return]


def _check(parameters: dict[str, Any]) -> None:
    if not parameters:
        raise ValueError(message("the optimizer was given no parameters."))
    names: dict[int, str] = {}
    for name, parameter in parameters.items():
        if not isinstance(parameter, Tensor) or parameter.dtype.kind != "f":
            found = parameter.dtype if isinstance(parameter, Tensor) else type(parameter).__name__
            what = f"an optimizer takes Tensors of real floats, but {name} is {found}."
            raise TypeError(message(what, "Use nn.Parameter(data)."))
        if names.setdefault(id(parameter), name) != name:
            raise ValueError(message(f"parameters {names[id(parameter)]} and {name} are one Tensor.", "List it once."))


def by_name(values: Trainable | Gradients) -> dict[str, Any]:
    """The items of a list are named by their positions."""
    if isinstance(values, Module):
        return Tree(values).parameters
    if isinstance(values, Mapping):
        return {str(name): value for name, value in values.items()}
    return {str(position): value for position, value in enumerate(values)}


def matched(
    source: Trainable, shapes: Mapping[str, tuple[int, ...]], gradients: Gradients | None
) -> list[tuple[str, Tensor, ArrayLike]]:
    """The name, the parameter and the gradient, for each parameter that has one."""
    parameters = by_name(source)
    if {name: parameter.shape for name, parameter in parameters.items()} != shapes:
        what = "the names or the shapes of the module's parameters have changed since its optimizer was made."
        raise ValueError(message(what, "Make a new optimizer."))
    if gradients is None:
        found = {name: parameter.grad for name, parameter in parameters.items()}
    else:
        found = _named_like(parameters, gradients, by_position=isinstance(source, list))
    for name, parameter in parameters.items():
        if found[name] is not None and np.shape(found[name]) != parameter.shape:
            what = f"the gradient for {name} has shape {np.shape(found[name])}, and the parameter {parameter.shape}."
            raise ValueError(message(what))
    return [(name, parameter, found[name]) for name, parameter in parameters.items() if found[name] is not None]


def _named_like(parameters: dict[str, Any], gradients: Gradients, *, by_position: bool) -> dict[str, Any]:
    if not isinstance(gradients, Module | Mapping | list | tuple):
        what = f"step takes the gradients as a module, a dict or a list, not {type(gradients).__name__}."
        raise TypeError(message(what))
    found = by_name(gradients)
    if any(found.get(name) is parameter for name, parameter in parameters.items()):
        raise ValueError(message("step was given the parameters themselves.", "Pass their gradients, or nothing."))
    if isinstance(gradients, list | tuple) or (by_position and isinstance(gradients, Module)):
        if len(found) != len(parameters):
            raise ValueError(message(f"step was given {len(found)} gradients for {len(parameters)} parameters."))
        return dict(zip(parameters, found.values(), strict=True))
    if missing := [name for name in parameters if name not in found]:
        what = f"step was given no gradient for {', '.join(missing)}."
        raise ValueError(message(what, "Give None to leave a parameter as it is."))
    return found

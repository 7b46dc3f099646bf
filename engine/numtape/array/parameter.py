"""`Parameter`: a leaf Tensor that a model owns."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numtape.array.backward import tensor
from numtape.array.base import holds_complex
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.errors import unsupported
from numtape.ir import Shape
from numtape.runtime.devices import copied
from numtape.tape import context
from numtape.tape.placement import destination

Initializer: TypeAlias = Callable[[np.random.Generator, Shape], ArrayLike]


class Parameter(Tensor):
    """A Tensor with a copy of `data` that requires a gradient, and that a Module counts as one of its parameters.

    With `init`, `data` gives only the shape and the dtype. The values are `init(generator, shape)`, which
    `Module.initialize` calls, and the module cannot be used until they have been written.
    """

    __slots__ = ("_init", "_needs_values")

    def __init__(self, data: ArrayLike, *, init: Initializer | None = None) -> None:
        if holds_complex([data]):
            raise unsupported("a complex Parameter", "Keep the real and the imaginary part in one Parameter each.")
        if init is not None:
            data = np.full_like(tensor(data, requires_grad=True), np.nan)
        super().__init__(tensor(data, requires_grad=True)._storage)
        assert self._storage.node is not None
        self._storage.node.leaf = weakref.ref(self)
        self._init, self._needs_values = init, init is not None

    @property
    def _is_blank(self) -> bool:
        return self._needs_values and self.version == 0

    def detach(self) -> Tensor:
        return Tensor(self._storage).detach()

    def __deepcopy__(self, memo: object) -> Parameter:
        return _unpickle_parameter(self.detach(), self.grad, self._init, self._is_blank)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle_parameter, (self.detach(), self.grad, self._init, self._is_blank)


def _unpickle_parameter(data: Tensor, grad: Tensor | None, init: Initializer | None, is_blank: bool) -> Parameter:
    parameter = Parameter(data)
    parameter.grad, parameter._init, parameter._needs_values = grad, init, is_blank
    return parameter


# Pickles name this function, so they name it where it will stay.
_unpickle_parameter.__module__ = "numtape"


def move(state: Tensor, device: str) -> None:
    """Put a parameter or a buffer on a device in place, so that whatever refers to it follows."""
    if context.transforms:
        raise unsupported("moving a module inside a transform", "Move it before the call.")
    storage = getattr(state, "_pairs", state)._storage
    if (name := destination(device, storage)) != state.device:
        storage.data, storage.memory = copied(storage.data, name), None
        state.grad = None if state.grad is None else state.grad.to(name)

"""The methods and attributes that a Tensor has because an `ndarray` has them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from numtape.array import dispatch
from numtape.array.base import TensorBase
from numtape.array.dispatch import FUNCTIONS
from numtape.errors import UnsupportedError, message


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Methods, *args: Any, **kwargs: Any) -> Any:
        return dispatch.call(function, (self, *args), kwargs)

    method.__doc__ = f"As `np.{function.__name__}` of this Tensor."
    return method


def _gathered(values: tuple[Any, ...]) -> Any:
    """`f(2, 3)` and `f((2, 3))` alike."""
    return values[0] if len(values) == 1 and (values[0] is None or np.ndim(values[0]) > 0) else values


class Methods(TensorBase):
    __slots__ = ()

    all, any, argmax, argmin = map(_method, (np.all, np.any, np.argmax, np.argmin))
    max, min, sum, prod = map(_method, (np.max, np.min, np.sum, np.prod))
    mean, var, std, cumsum, cumprod = map(_method, (np.mean, np.var, np.std, np.cumsum, np.cumprod))
    argsort, nonzero, clip, round = map(_method, (np.argsort, np.nonzero, np.clip, np.round))
    ravel, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat))
    diagonal, trace, take, dot = map(_method, (np.diagonal, np.trace, np.take, np.dot))

    @property
    def T(self) -> Any:
        return FUNCTIONS[np.transpose](self)

    @property
    def mT(self) -> Any:
        return dispatch.call(np.matrix_transpose, (self,), {})

    @property
    def real(self) -> Self:
        return self

    def conj(self) -> Self:
        return self

    conjugate = conj

    def transpose(self, *axes: Any) -> Any:
        return FUNCTIONS[np.transpose](self, _gathered(axes) if axes else None)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return FUNCTIONS[np.reshape](self, _gathered(shape), order=order, copy=copy)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Any:
        return FUNCTIONS["astype"](self, self.dtype, order)

    def astype(self, dtype: Any, order: str = "K", casting: str = "unsafe", *, copy: bool = True) -> Any:
        return FUNCTIONS["astype"](self, dtype, order, casting, copy)

    def fill(self, value: Any) -> None:
        if np.size(value) != 1:
            raise ValueError(message("setting an array element with a sequence."))
        FUNCTIONS["setitem"](self, ..., value)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _MissingAttribute(message(f"numtape does not support ndarray.{name} on a Tensor."))
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")


class _MissingAttribute(UnsupportedError, AttributeError):
    """`hasattr` must stay quiet."""

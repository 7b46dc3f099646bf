"""The methods and attributes that a Tensor has because an `ndarray` has them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from numtape.array import dispatch
from numtape.array.base import TensorBase
from numtape.array.complexness import is_complex
from numtape.array.dispatch import COMPLEX, FUNCTIONS
from numtape.array.flags import Flags
from numtape.errors import UnsupportedAttributeError, message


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
    argpartition, searchsorted, choose, put = map(_method, (np.argpartition, np.searchsorted, np.choose, np.put))

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return dispatch.call(np.compress, (condition, self, *args), kwargs)

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self._rewrite(np.sort, operator.index(axis), *args, **kwargs)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self._rewrite(np.partition, kth, operator.index(axis), *args, **kwargs)

    def _rewrite(self, function: Any, *args: Any, **kwargs: Any) -> None:
        # From a copy, so that the write spoils nothing that the function's own gradient reads.
        FUNCTIONS["setitem"](self, ..., dispatch.call(function, (self.copy(), *args), kwargs))

    if not TYPE_CHECKING:  # a checker cannot follow a setter that is added to an inherited property
        shape = TensorBase.shape.setter(lambda self, shape: FUNCTIONS["set_shape"](self, shape))

    @property
    def flat(self) -> Any:
        return FUNCTIONS["flat"](self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    @property
    def flags(self) -> Flags:
        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = write

    def view(self, dtype: Any = None) -> Any:
        if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != self.dtype:
            return COMPLEX["view"](self, np.dtype(dtype))
        return self if self._is_scalar else (COMPLEX if is_complex(self) else FUNCTIONS)["getitem"](self, ...)

    @property
    def T(self) -> Any:
        return dispatch.call(np.transpose, (self,), {})

    @property
    def mT(self) -> Any:
        return dispatch.call(np.matrix_transpose, (self,), {})

    @property
    def real(self) -> Self:
        return self

    @real.setter
    def real(self, value: Any) -> None:
        FUNCTIONS["setitem"](self, ..., value)

    @property
    def imag(self) -> Any:
        zeros = FUNCTIONS[np.imag](self)
        zeros._read_only = "it is the imaginary part of a real array"
        return zeros

    def conj(self) -> Self:
        return self

    conjugate = conj

    def transpose(self, *axes: Any) -> Any:
        return dispatch.call(np.transpose, (self, _gathered(axes) if axes else None), {})

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return dispatch.call(np.reshape, (self, _gathered(shape), order), {} if copy is None else {"copy": copy})

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Any:
        return FUNCTIONS["astype"](self, self.dtype, order)

    def astype(self, dtype: Any, order: str = "K", casting: str = "unsafe", *, copy: bool = True) -> Any:
        return FUNCTIONS["astype"](self, dtype, order, casting, copy)

    def fill(self, value: Any) -> None:
        if np.size(value) != 1:
            raise ValueError(message("setting an array element with a sequence."))
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnsupportedAttributeError(message(f"numtape does not support ndarray.{name} on a Tensor."))
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")

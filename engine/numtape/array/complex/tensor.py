"""`Complex`: the surface that NumPy code meets. Most of it is inherited, and finds the complex table by dispatch."""

from __future__ import annotations

import copy
from typing import Any, NoReturn, cast

import numpy as np

from numtape.array.complexness import ComplexBase, NotReal
from numtape.array.convert import view
from numtape.array.dispatch import COMPLEX
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message
from numtape.ir import Array, DType, Graph, Shape
from numtape.ops.pairs import complex_view
from numtape.tape.layout import Layout
from numtape.tape.record import duplicate

_DTYPES: dict[DType, DType] = {np.dtype(code): np.dtype(code.upper()) for code in "fd"}


def _refuse(self: Complex) -> NoReturn:
    raise NotReal(self.dtype)


def _of_pairs(name: str) -> Any:
    return property(lambda self: getattr(self._pairs, name), lambda self, value: setattr(self._pairs, name, value))


def _part_property(number: int) -> Any:
    def assign(self: Complex, value: Any) -> None:
        self._part(number)[...] = value

    return property(lambda self: self._part(number), assign)


class Complex(ComplexBase, Tensor):
    """A Tensor of complex numbers."""

    __slots__ = ("_pairs",)
    _pairs: Tensor

    def __init__(self, pairs: Tensor) -> None:
        self._pairs = pairs

    # Code for real values starts from the storage, and so cannot take the pairs for elements.
    _storage = cast(Any, property(_refuse))
    _selection, _detached, _read_only, _weak = map(_of_pairs, ("_selection", "_detached", "_read_only", "_weak"))

    requires_grad, version, device = map(_of_pairs, ("requires_grad", "version", "device"))
    real, imag = map(_part_property, (0, 1))

    @property
    def shape(self) -> Shape:
        return self._pairs.shape[:-1]

    @property
    def dtype(self) -> DType:
        return _DTYPES[self._pairs.dtype]

    @property
    def _layout(self) -> Layout:
        shape, strides, offset = self._pairs._layout
        return Layout(shape[:-1], tuple([stride // 2 for stride in strides[:-1]]), offset // 2)

    def _part(self, number: int) -> Tensor:
        shape, strides, offset = self._pairs._layout
        return view(self._pairs, Layout(shape[:-1], strides[:-1], offset + number * strides[-1]))

    # Gradients

    @property
    def grad(self) -> Tensor | None:
        return None if (pairs := self._pairs.grad) is None else Complex(pairs)

    @grad.setter
    def grad(self, value: Any) -> None:
        self._pairs.grad = None if value is None else self._fitting(value, "a gradient")

    def backward(self, gradient: Any = None, retain_graph: bool = False) -> None:
        if gradient is None:
            raise TypeError(
                message(
                    f"backward() needs a real scalar, but this Tensor is {self.dtype}.",
                    "Call it on a real loss, such as np.abs(z).sum() or z.real.sum(), or pass gradient=.",
                )
            )
        self._pairs.backward(self._fitting(gradient, "gradient="), retain_graph)

    def _fitting(self, value: Any, what: str) -> Any:
        if np.shape(value) != self.shape:
            raise ValueError(message(f"{what} has shape {np.shape(value)}, but the Tensor has shape {self.shape}"))
        return COMPLEX["pairs"](value)

    def graph(self) -> Graph:
        return self._pairs.graph()

    def detach(self) -> Tensor:
        return type(self)(self._pairs.detach())

    def bump_version(self) -> None:
        self._pairs.bump_version()

    def to(self, device: str) -> Tensor:
        return self if (moved := self._pairs.to(device)) is self._pairs else type(self)(moved)

    def __deepcopy__(self, memo: Any) -> Any:
        return type(self)(copy.deepcopy(self._pairs, memo))

    def _shown(self) -> Array | None:
        return None if (data := self._pairs._shown()) is None else complex_view(data)

    # Elements

    def __getitem__(self, key: Any) -> Any:
        return COMPLEX["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        COMPLEX["setitem"](self, key, value)

    def conj(self) -> Any:
        return np.conjugate(self)

    conjugate = conj


class ComplexScalar(Complex, Scalar):
    """Nothing else may write its pairs, so its parts are copies."""

    __slots__ = ()

    def _part(self, number: int) -> Tensor:
        part = Scalar(duplicate(super()._part(number)._cell()))
        part._weak = self._weak
        return part

    __setitem__ = Scalar.__setitem__

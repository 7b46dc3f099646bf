"""`Complex`: the surface that NumPy code meets. Most of it is inherited."""

from __future__ import annotations

import copy
from typing import Any, NoReturn, cast

import numpy as np

from numtape.array.base import ComplexBase, NotReal
from numtape.array.tensor import Scalar, Tensor, select
from numtape.array.types import ArrayLike
from numtape.inspection.graphs import DrawableGraph
from numtape.ir import Array, DType, Shape
from numtape.ops.pairs import complex_view
from numtape.tape import Layout, Selection, duplicate

_DTYPES: dict[DType, DType] = {np.dtype(code): np.dtype(code.upper()) for code in "fd"}


def _refuse(self: Complex) -> NoReturn:
    raise NotReal(self.dtype)


def _of_pairs(name: str) -> Any:
    return property(lambda self: getattr(self._pairs, name), lambda self, value: setattr(self._pairs, name, value))


def _part_property(number: int) -> Any:
    def assign(self: Complex, value: ArrayLike) -> None:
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
    def _dims(self) -> Shape:
        return self._pairs._dims[:-1]

    @property
    def dtype(self) -> DType:
        return _DTYPES[self._pairs.dtype]

    @property
    def _layout(self) -> Layout:
        shape, strides, offset = self._pairs._layout
        return Layout(shape[:-1], tuple([stride // 2 for stride in strides[:-1]]), offset // 2)

    def _part(self, number: int) -> Tensor:
        shape, strides, offset = self._pairs._layout
        layout = Layout(shape[:-1], strides[:-1], offset + number * strides[-1])
        return select(self._pairs, Selection(layout, self._pairs._picks))

    def graph(self) -> DrawableGraph:
        return self._pairs.graph()

    def detach(self) -> Tensor:
        return type(self)(self._pairs.detach())

    def bump_version(self) -> None:
        self._pairs.bump_version()

    def to(self, device: str) -> Tensor:
        return self if (moved := self._pairs.to(device)) is self._pairs else type(self)(moved)

    def __deepcopy__(self, memo: dict[int, object]) -> Tensor:
        return type(self)(copy.deepcopy(self._pairs, memo))

    def _shown(self) -> Array | None:
        return None if (data := self._pairs._shown()) is None else complex_view(data)

    def conj(self) -> Tensor:
        return np.conjugate(self)

    conjugate = conj


class ComplexScalar(Complex, Scalar):
    """Nothing else may write its pairs, so its parts are copies."""

    __slots__ = ()

    def _part(self, number: int) -> Tensor:
        part = Scalar(duplicate(super()._part(number)._cell()))
        part._weak = self._weak
        return part


def from_pairs(pairs: Tensor) -> Complex:
    """Without dimensions it is a scalar, as NumPy's results are. Nothing else may then write the pairs."""
    return Complex(pairs) if pairs.ndim > 1 else ComplexScalar(pairs)

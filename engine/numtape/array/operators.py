"""Python's operators on a Tensor, each of which is a ufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.base import RaggedBase, TensorBase
from numtape.array.dispatch import FUNCTIONS
from numtape.array.labels import any_labelled, apply_ufunc


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Operators, *others: Any) -> Any:
        if others and (isinstance(others[0], RaggedBase) or getattr(others[0], "__array_ufunc__", True) is None):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        if any_labelled(others):
            return apply_ufunc(ufunc, "__call__", operands, {})
        return FUNCTIONS["operator"](ufunc, *operands)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """`a + b`, `b + a` and `a += b`."""
    general, general_reflected = _operator(ufunc), _operator(ufunc, reflected=True)

    def plain_form(self: Operators, other: Any) -> Any:
        result = FUNCTIONS["arithmetic"](ufunc, self, other)
        return general(self, other) if result is None else result

    def reflected(self: Operators, other: Any) -> Any:
        result = FUNCTIONS["arithmetic"](ufunc, other, self)
        return general_reflected(self, other) if result is None else result

    def in_place(self: Operators, other: Any) -> Any:
        return plain_form(self, other) if self._is_scalar else ufunc(self, other, out=(self,))

    return plain_form, reflected, in_place


def _equality(ufunc: np.ufunc) -> Callable[..., Any]:
    compare = _operator(ufunc)
    return lambda self, other: NotImplemented if other is None or isinstance(other, str) else compare(self, other)


class Operators(TensorBase):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, reflected=True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    # As in PyTorch, so that optimizers can keep state for each parameter.
    __hash__ = object.__hash__

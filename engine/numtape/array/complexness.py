"""How the code for real values tells complex ones, to leave them to `array.complex`."""

from __future__ import annotations

from collections.abc import Iterable
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from numtape.array.base import TensorBase
from numtape.errors import UnsupportedError, message
from numtape.ir import DType

if TYPE_CHECKING:
    from numtape.array.tensor import Tensor


class ComplexBase(TensorBase):
    """A complex Tensor. Real ones leave every operation with a complex value to `array.complex`."""

    __slots__ = ()
    _pairs: Tensor


class WeakPair(np.ndarray):
    """The two parts of a Python complex number, which takes the dtype of the array beside it."""


class NotReal(UnsupportedError, TypeError):
    """A complex value has reached code for real ones."""

    def __init__(self, dtype: DType | str) -> None:
        super().__init__(
            message(
                f"numtape does not support a {dtype} value here, where only real ones are taken.",
                "Use its .real or .imag. An array that is to hold it must be complex from the start.",
            )
        )


#: Every call is checked, so the usual classes are known at a glance. Those of real Tensors join when first seen.
_ALWAYS_REAL = {int, float, bool, NoneType, slice}


def holds_complex(values: Iterable[object]) -> bool:
    """Whether any of these is a complex number, array or dtype, or a list or tuple with one."""
    for value in values:  # noqa: SIM110 (a generator would take twice as long)
        if type(value) not in _ALWAYS_REAL and is_complex(value):
            return True
    return False


def is_complex(value: Any) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        return bool(value.dtype.kind == "c")
    if kind is tuple or kind is list:
        return holds_complex(value)
    if isinstance(value, complex | ComplexBase):
        return True
    if isinstance(value, TensorBase):
        _ALWAYS_REAL.add(kind)
        return False
    if isinstance(value, type):
        return issubclass(value, complex | np.complexfloating)
    if isinstance(value, str):
        return value.startswith("complex") or value in ("c8", "c16", "cdouble", "csingle")
    return getattr(getattr(value, "dtype", value), "kind", None) == "c"

"""The base classes of numtape's arrays. A Tensor is made of a storage, and a selection of its elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from numtape.array.registry import Implementation
from numtape.array.types import Args, Kwargs
from numtape.errors import UnsupportedError, message
from numtape.ir import DType, Shape
from numtape.ir.dimensions import bounded, has_dims
from numtape.ops.linear import StopGradient
from numtape.tape import BACKWARD, Cell, Layout, Selection, apply, context, layout_of
from numtape.tape.selection import Pick
from numtape.tape.staging import SYMBOLS
from numtape.tape.storage import read

if TYPE_CHECKING:
    from numtape.array.tensor import Tensor


def as_methods(*functions: Implementation) -> Iterator[Callable[..., Tensor]]:
    """NumPy's functions, as the methods of the same names."""
    return map(_as_method, functions)


def _as_method(function: Implementation) -> Callable[..., Tensor]:
    def method(self: ArrayBase, *args: object, **kwargs: object) -> Any:
        return self.__array_function__(function, (), (self, *args), kwargs)

    method.__doc__ = f"As `np.{function.__name__}` of this Tensor."
    return method


class ArrayBase:
    """The methods of an `ndarray` that Tensors and the stand-ins for subclasses both have."""

    __slots__ = ()

    def __array_function__(self, function: Implementation, types: object, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError

    all, any, argmax, argmin = as_methods(np.all, np.any, np.argmax, np.argmin)
    max, min, sum, prod = as_methods(np.max, np.min, np.sum, np.prod)
    mean, var, std, cumsum, cumprod = as_methods(np.mean, np.var, np.std, np.cumsum, np.cumprod)
    dot, clip = as_methods(np.dot, np.clip)


class TensorBase(ArrayBase):
    """The state of a Tensor."""

    __slots__ = ("__weakref__", "_detached", "_grad", "_read_only", "_selection", "_storage", "_weak")
    _is_scalar = False

    def __init__(self, storage: Cell, selection: Selection | None = None) -> None:
        if not isinstance(storage, Cell):
            raise TypeError("Tensor is not called directly. Make one with numtape.tensor(data).")
        self._storage = storage
        #: None is the whole storage.
        self._selection = selection
        self._detached = False
        #: Why writes are refused, if they are.
        self._read_only: str | None = None
        #: Stands for a Python number, which takes the dtype of the array beside it.
        self._weak = False
        self._grad: Tensor | None = None

    def _cell(self) -> Cell:
        """The current value."""
        cell = self._storage if self._selection is None else read(self._storage, self._selection)
        # In a trace, a storage from outside may have been given a history that only its stand-in shows.
        if self._detached and (cell.node is not None or context.staging is not None):
            shared, cell = cell, apply(StopGradient(), cell)
            cell.epoch, cell.layout = shared.epoch, shared.layout
        return cell

    @property
    def _layout(self) -> Layout:
        return layout_of(self._storage) if self._selection is None else self._selection.layout

    def _is_dense(self, axes: Sequence[int]) -> bool:
        """Whether NumPy's array would be, with these axes outermost first, whatever the run-time lengths are."""
        layout = self._layout
        if self._selection is None and has_dims(layout.shape):  # the gaps that its padding leaves are not NumPy's
            layout = layout._replace(shape=bounded(layout.shape))
        return layout.is_dense(axes)

    @property
    def _picks(self) -> tuple[Pick, ...]:
        """The computed indices that place this view in its storage."""
        return () if self._selection is None else self._selection.picks

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` can carry a gradient through this Tensor."""
        node = self._storage.node
        return node is not None and BACKWARD in node.scopes and not self._detached

    @property
    def _dims(self) -> Shape:
        """The shape, with a `Dim` for each length that is known only at run time."""
        return self._storage.type.shape if self._selection is None else self._selection.layout.shape

    @property
    def shape(self) -> Shape:
        if SYMBOLS and has_dims(self._dims):
            return self._traced_shape()
        return self._storage.type.shape if self._selection is None else self._selection.layout.shape

    def _traced_shape(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        return self._storage.type.dtype

    @property
    def ndim(self) -> int:
        return len(self._dims)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as NumPy would lay this array out."""
        return tuple(stride * self.dtype.itemsize for stride in self._layout.strides)


class InstanceBase:
    """It stands for an array of a subclass. Tensors leave every operation with one to `array.subclasses`."""

    __slots__ = ()

    def __array_function__(self, function: Implementation, types: object, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError


#: The dtypes that numtape computes with, and for each the one that stands for all that equal it.
CODES = "?bhilqBHILQfd"
DTYPES: dict[DType, DType] = {np.dtype(code): np.dtype(np.dtype(code).name) for code in CODES}


# How the code for real values tells complex ones, to leave them to `array.complex`.


class ComplexBase(TensorBase):
    """A complex Tensor. Real ones leave every operation with a complex value to `array.complex`."""

    __slots__ = ()
    _pairs: Tensor


class WeakPair(np.ndarray):
    """The two parts of a Python complex number, which takes the dtype of the array beside it."""


def _is_subclass(kind: type) -> bool:
    """Whether this is the class of stand-ins for subclasses of `ndarray`, or a subclass that one can stand for."""
    if issubclass(kind, InstanceBase):
        return True
    if not issubclass(kind, np.ndarray) or kind in (np.ndarray, WeakPair) or issubclass(kind, np.memmap | np.recarray):
        return False
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    return not has_slots and (kind is np.ma.MaskedArray or not issubclass(kind, np.ma.MaskedArray))


is_subclass: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_subclass)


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

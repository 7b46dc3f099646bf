"""Copies, casts and new leaves, and the functions that ask how an array lies in memory or what it holds."""

import math
import warnings
from typing import Any

import numpy as np

from numtape.array.assign import check_cast
from numtape.array.backward import tensor
from numtape.array.complex.convert import as_complex, from_parts, handles, part_dtype, parts
from numtape.array.complex.linear import by_parts
from numtape.array.complex.tensor import Complex
from numtape.array.complexness import is_complex
from numtape.array.convert import array_of, as_tensor, cell_of, holds_tensor, memory_order, new_array
from numtape.array.dispatch import COMPLEX, FUNCTIONS, implements
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message, unsupported
from numtape.ir import DType
from numtape.tape.record import duplicate


@handles("tensor")
def _tensor(data: Any, requires_grad: bool, dtype: Any, device: str | None, name: str | None) -> Tensor:
    source = as_tensor(data if dtype is None or holds_tensor(data) else array_of(data, dtype))
    source = source if dtype is None else source.astype(dtype, copy=False)
    if not isinstance(source, Complex):
        return tensor(source, requires_grad, None, device, name)
    return Complex(tensor(source._pairs, requires_grad, None, device, name))


@handles("astype")
def _astype(a: Tensor, dtype: Any, order: str = "K", casting: str = "unsafe", copy: bool = True) -> Any:
    dtype, axes = np.dtype(dtype), memory_order(a, order)
    if dtype == a.dtype and not copy and (order == "K" or a._layout.is_dense(axes)):
        return a
    check_cast(a, dtype, casting)
    if dtype.kind == "b":
        return (a != 0).astype(dtype, order)
    if dtype.kind != "c":
        warnings.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning, 4)
        return a.real.astype(dtype, order)
    real = part_dtype(dtype)
    z = a if isinstance(a, Complex) else from_parts(*parts(a, real))
    pairs = new_array(duplicate(cell_of(z._pairs, real)), [*axes, a.ndim])
    return type(z)(pairs) if isinstance(a, Scalar) else Complex(pairs)


handles(np.astype)(lambda x, dtype, /, *, copy=True: _astype(as_tensor(x), dtype, copy=copy))
handles(np.copy)(lambda a, order="K", subok=False: Complex(as_complex(a).copy(order)._pairs))


@handles("view")
def _view(a: Tensor, dtype: DType) -> Any:
    """Between complex numbers and twice as many real ones, which is how an optimizer for real vectors gets them."""
    if a.dtype.char + dtype.char not in ("fF", "Ff", "dD", "Dd") or not dtype.isnative:
        raise unsupported("a view with another dtype or class", "To convert the values, use .astype.")
    if not a.ndim or (a.shape[-1] > 1 and a._layout.strides[-1] != 1):
        raise ValueError(message("To change to a dtype of a different size, the last axis must be contiguous"))
    if isinstance(a, Complex):
        return a._pairs.reshape((*a.shape[:-1], 2 * a.shape[-1]), copy=False)
    if a.shape[-1] % 2:
        raise ValueError(message(f"the last axis has {a.shape[-1]} elements, which do not make whole complex numbers"))
    return Complex(a.reshape((*a.shape[:-1], a.shape[-1] // 2, 2), copy=False))


@handles(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    a = as_tensor(a)
    dtype, model = np.dtype(a.dtype if dtype is None else dtype), a._layout.phantom()
    if dtype.kind != "c":
        return FUNCTIONS[np.full_like](model, fill_value, dtype, order, subok, shape)
    real = part_dtype(dtype)
    re, im = (FUNCTIONS[np.full_like](model, part, real, order, subok, shape) for part in parts(fill_value, real))
    return Complex(from_parts(re, im)._pairs)


@handles(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
    return _full_like(a, 0, dtype, order, subok, shape)


@handles(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
    return _full_like(a, 1, dtype, order, subok, shape)


# The parts are never contiguous, so what depends on that is decided here.
@handles(np.reshape)
def _reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    a = as_complex(a)
    if order.upper() == "A":
        order = "C" if memory_order(a, "A") == list(range(a.ndim)) else "F"
    return by_parts(np.reshape)(a, shape, order, copy=copy)


@handles(np.ravel)
def _ravel(a: Any, order: str = "C") -> Any:
    a = as_complex(a)
    axes = memory_order(a, order)
    return _reshape(a.transpose(axes), -1, copy=None if a._layout.is_dense(axes) else True)


def _each_alone(function: Any) -> None:
    def each(*arys: Any) -> Any:
        results = tuple((by_parts(function) if is_complex(x) else FUNCTIONS[function])(x) for x in arys)
        return results[0] if len(results) == 1 else results

    handles(function)(each)


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _each_alone(_function)


# These read only shapes, or are written with functions that take complex values, in a way that is right for them.
_AS_THEY_ARE: list[Any] = [
    *(np.shape, np.ndim, np.size, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from, np.einsum_path),
    *(
        np.can_cast,
        np.common_type,
        np.broadcast_arrays,
        np.meshgrid,
        np.vander,
        np.apply_along_axis,
        np.apply_over_axes,
    ),
    *(np.polyval, np.sinc, np.trapezoid, np.count_nonzero, np.linalg.multi_dot),
    *(np.array_equal, np.isclose, np.allclose),
]
COMPLEX.update({function: FUNCTIONS[function] for function in _AS_THEY_ARE})

handles(np.real)(lambda val: as_complex(val).real)
handles(np.imag)(lambda val: as_complex(val).imag)
handles(np.iscomplexobj)(lambda x: True)
handles(np.isrealobj)(lambda x: False)
handles(np.iscomplex)(implements(np.iscomplex)(lambda x: np.imag(x) != 0))
handles(np.isreal)(implements(np.isreal)(lambda x: np.imag(x) == 0))


@handles(np.angle)
@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    z = as_tensor(z)
    radians = np.arctan2(z.imag if isinstance(z, Complex) else 0, z.real)
    return radians * (180 / math.pi) if deg else radians

"""`Ragged`: the surface that NumPy code meets. The work is done by the functions in its own dispatch table."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from numtape.array.base import RaggedBase
from numtape.array.complexness import holds_complex
from numtape.array.convert import as_tensor
from numtape.array.dispatch import implements, name_of, out_by_keyword
from numtape.array.ragged.axes import Axis, are_fixed, length_of
from numtape.array.ragged.integers import Integer, as_integer
from numtape.array.registry import F, resolve
from numtape.array.tensor import Tensor
from numtape.errors import UnsupportedAttributeError, UnsupportedError, unsupported
from numtape.ir import DType

#: The functions that know how to keep padding out of their results.
_FUNCTIONS: dict[object, Callable[..., Any]] = {}

#: Those of them that are right for complex values as they stand.
_COMPLEX_TOO = (
    *(np.shape, np.ndim, np.size, np.transpose, np.copy, np.astype, np.zeros_like, np.ones_like, np.empty_like),
    *(np.real, np.imag, np.where, np.sum, np.prod, np.mean, np.matmul, np.dot, np.outer),
    *(np.flip, np.flipud, np.fliplr, np.expand_dims, np.reshape, np.diff, np.vdot, np.inner),
)


def handles(*keys: object) -> Callable[[F], F]:
    def register(function: F) -> F:
        _FUNCTIONS.update(dict.fromkeys(keys, function))
        return function

    return register


@implements("ragged")
def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    ours = _FUNCTIONS.get(function) or resolve(function).ragged
    if ours is None:
        raise refusal(name_of(function))
    args, kwargs = out_by_keyword(function, tuple(args), kwargs)
    kwargs = {key: value for key, value in kwargs.items() if key != "out" or value is not None}
    if function not in _COMPLEX_TOO and holds_complex([*args, *kwargs.values()]):
        raise refusal(f"{name_of(function)} of complex values")
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as mismatch:
        raise refusal(f"this call of {name_of(function)} ({mismatch})") from None
    return ours(*args, **kwargs)


def refusal(action: str, remedy: str = "") -> UnsupportedError:
    return unsupported(
        f"{action} for an array whose shape depends on a traced slice bound or mask",
        remedy
        or "Reduce it, or assign it into an array of fixed shape, as in y[:i] = part or y[mask] = part. "
        "Or keep the whole array, and choose with np.where(mask, a, b).",
    )


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: call(function, (self, *args), kwargs)


def _refused(action: str, remedy: str = "") -> Callable[..., NoReturn]:
    def method(self: Ragged, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(action, remedy)

    return method


class Ragged(RaggedBase, NDArrayOperatorsMixin):
    """The elements of `padded` that count along all of `axes`. It is a view of whatever `padded` is a view of."""

    __slots__ = ("axes", "padded")

    def __init__(self, padded: Tensor, axes: Sequence[Axis]) -> None:
        self.padded, self.axes = padded, tuple(axes)

    @property
    def dtype(self) -> DType:
        return self.padded.dtype

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[Integer, ...]:
        return tuple(_weak(length_of(axis)) for axis in self.axes)

    @property
    def size(self) -> Integer:
        return math.prod(self.shape)

    @property
    def version(self) -> int:
        return self.padded.version

    def __repr__(self) -> str:
        shape = ", ".join(str(axis) if isinstance(axis, int) else f"<={axis.extent}" for axis in self.axes)
        return f"tensor(<traced>, shape=({shape}), dtype={self.dtype})"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _FUNCTIONS["ufunc"](ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return _FUNCTIONS["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _FUNCTIONS["setitem"](self, key, value)

    __array__ = _refused("a use that needs a fixed shape, such as a result of jit or a loop's carry,")
    __len__ = _refused("len()", "Use .shape[0] or .size, which are traced integers.")
    __iter__ = _refused("iteration", "Write a `for` statement over it, or over range(len(...)).")
    __bool__ = __float__ = __int__ = _refused("conversion to a Python number")

    all, any, sum, prod, max, min = map(_method, (np.all, np.any, np.sum, np.prod, np.max, np.min))
    mean, var, std, argmax, argmin = map(_method, (np.mean, np.var, np.std, np.argmax, np.argmin))
    cumsum, cumprod = map(_method, (np.cumsum, np.cumprod))
    dot, clip, copy, astype = map(_method, (np.dot, np.clip, np.copy, np.astype))

    @property
    def T(self) -> Any:
        return _transpose(self)

    real, imag = property(_method(np.real)), property(_method(np.imag))

    def reshape(self, *shape: Any) -> Any:
        return call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})

    def flatten(self) -> Any:
        return self.reshape(-1).copy()

    def conj(self) -> Any:
        return np.conjugate(self)

    def fill(self, value: Any) -> None:
        self[...] = np.reshape(value, ())

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnsupportedAttributeError(*refusal(f"ndarray.{name}").args)
        raise AttributeError(f"'Ragged' object has no attribute {name!r}")


def _weak(length: Integer) -> Integer:
    """NumPy's lengths are Python ints, which take the dtype of the array beside them."""
    length = as_integer(length)
    if isinstance(length, Tensor):
        length._weak = True
    return length


def parts(array: Any) -> tuple[Tensor, tuple[Axis, ...]]:
    """The padded Tensor and the axes of any array."""
    if isinstance(array, Ragged):
        return array.padded, array.axes
    tensor = as_tensor(array)
    return tensor, tensor.shape


def assemble(padded: Any, axes: Sequence[Axis]) -> Any:
    """The inverse of `parts`."""
    return padded if are_fixed(axes) else Ragged(padded, axes)


def valid(axes: Sequence[Axis]) -> Any:
    """Which elements count, as bools that broadcast to the padded shape. Some axis must be ragged."""
    sides = [
        axis.valid()[(..., *[None] * (len(axes) - 1 - k))] for k, axis in enumerate(axes) if not isinstance(axis, int)
    ]
    return functools.reduce(operator.and_, sides)


def filled(array: Any, value: float) -> Any:
    """The padded Tensor with `value` for padding. Any other array is returned as it is."""
    if not isinstance(array, Ragged):
        return array
    return np.where(valid(array.axes), array.padded, array.dtype.type(value))


@handles(np.transpose)
def _transpose(a: Ragged, axes: Any = None) -> Ragged:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return Ragged(a.padded.transpose(tuple(order)), [a.axes[k] for k in order])


handles(np.shape)(lambda a: a.shape)
handles(np.ndim)(lambda a: a.ndim)
handles(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
handles(np.copy)(lambda a: Ragged(a.padded.copy(), a.axes))
handles(np.real)(lambda val: Ragged(val.padded.real, val.axes))
handles(np.imag)(lambda val: Ragged(val.padded.imag, val.axes))
handles(np.astype)(lambda x, dtype: Ragged(filled(x, 0).astype(dtype), x.axes))
handles(np.zeros_like, np.empty_like)(lambda a, dtype=None: Ragged(np.zeros_like(a.padded, dtype), a.axes))
handles(np.ones_like)(lambda a, dtype=None: Ragged(np.ones_like(a.padded, dtype), a.axes))

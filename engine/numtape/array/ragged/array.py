"""`Ragged`: the surface that NumPy code meets."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from numtape.array.base import RaggedBase, as_methods, holds_complex
from numtape.array.convert import as_tensor
from numtape.array.dispatch import canonical_arguments, qualified_name
from numtape.array.keys import along
from numtape.array.ragged.axes import Axis, Span, are_fixed, length_of
from numtape.array.ragged.integers import Integer, as_integer
from numtape.array.registry import Implementation, resolve
from numtape.array.tensor import Tensor
from numtape.array.types import Args, ArrayLike, Kwargs, ShapeLike
from numtape.errors import TracedShapeError, UnsupportedAttributeError, message
from numtape.ir import DType
from numtape.tape import context


def call(function: Implementation, args: Args, kwargs: Kwargs) -> Any:
    """Run the ragged version of a function."""
    entry = resolve(function)
    ours = entry.ragged
    if ours is None:
        raise refusal(qualified_name(function))
    args, kwargs = canonical_arguments(function, args, kwargs)
    kwargs = {key: value for key, value in kwargs.items() if key != "out" or value is not None}
    if not entry.ragged_complex and holds_complex([*args, *kwargs.values()]):
        raise refusal(f"{qualified_name(function)} of complex values")
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as mismatch:
        raise refusal(f"this call of {qualified_name(function)} ({mismatch})") from None
    return ours(*args, **kwargs)


def refusal(action: str, remedy: str = "") -> TracedShapeError:
    return TracedShapeError(
        message(
            f"numtape does not support {action} for an array whose shape depends on a traced slice bound or mask.",
            remedy
            or "Reduce it, or assign it into an array of fixed shape, as in y[:i] = part or y[mask] = part. "
            "Or keep the whole array, and choose with np.where(mask, a, b).",
        )
    )


class _MissingAttribute(TracedShapeError, UnsupportedAttributeError):
    pass


def _refused(action: str, remedy: str = "") -> Callable[..., NoReturn]:
    def method(self: Ragged, *args: object, **kwargs: object) -> NoReturn:
        raise refusal(action, remedy)

    return method


class Ragged(RaggedBase, NDArrayOperatorsMixin):
    """The elements of `padded` that count along all of `axes`. It is a view of whatever `padded` is a view of."""

    __slots__ = ("axes", "padded")
    padded: Tensor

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: ArrayLike, **options: object) -> object:
        return elementwise.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Implementation, types: object, args: Args, kwargs: Kwargs) -> Any:
        return call(function, args, kwargs)

    def __getitem__(self, key: object) -> MaybeRagged:
        return indexing.getitem(self, key)

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        indexing.setitem(self, key, value)

    __array__ = _refused("a use that needs a fixed shape, such as a result of jit or a loop's carry,")
    __len__ = _refused("len()", "Use .shape[0] or .size, which are traced integers.")
    __iter__ = _refused("iteration", "Write a `for` statement over it, or over range(len(...)).")
    __bool__ = __float__ = __int__ = _refused("conversion to a Python number")

    copy, astype = as_methods(np.copy, np.astype)
    T, real, imag = map(property, as_methods(np.transpose, np.real, np.imag))

    def reshape(self, *shape: ShapeLike) -> Any:
        return call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})

    def flatten(self) -> Any:
        return self.reshape(-1).copy()

    def conj(self) -> MaybeRagged:
        return np.conjugate(self)

    def fill(self, value: ArrayLike) -> None:
        self[...] = np.reshape(value, ())

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _MissingAttribute(*refusal(f"ndarray.{name}").args)
        raise AttributeError(f"'Ragged' object has no attribute {name!r}")


MaybeRagged: TypeAlias = Tensor | Ragged


def _weak(length: Integer) -> Integer:
    """NumPy's lengths are Python ints, which take the dtype of the array beside them."""
    length = as_integer(length)
    if isinstance(length, Tensor):
        length._weak = True
    return length


def disassemble(array: ArrayLike | RaggedBase) -> tuple[Tensor, tuple[Axis, ...]]:
    """The padded Tensor and the axes of any array."""
    if isinstance(array, Ragged):
        return array.padded, array.axes
    tensor = as_tensor(array)
    return tensor, tensor.shape


def assemble(padded: Tensor, axes: Sequence[Axis]) -> MaybeRagged:
    """The inverse of `disassemble`."""
    if are_fixed(axes):
        return padded
    if not fixes_lengths():
        return Ragged(padded, axes)
    for k, axis in enumerate(axes):
        if not isinstance(axis, int):
            padded = along(padded, k, slice(axis.low, axis.high) if isinstance(axis, Span) else axis.flags)
    return padded


def fixes_lengths() -> bool:
    return context.staging is not None and context.staging.fixes_lengths


def valid(axes: Sequence[Axis]) -> Tensor:
    """Which elements count, as bools that broadcast to the padded shape. Some axis must be ragged."""
    sides = [
        axis.valid()[(..., *[None] * (len(axes) - 1 - k))] for k, axis in enumerate(axes) if not isinstance(axis, int)
    ]
    return functools.reduce(operator.and_, sides)


def filled(array: Any, value: float) -> Tensor:
    """The padded Tensor with `value` for padding. Any other array is returned as it is."""
    if not isinstance(array, Ragged):
        return cast(Tensor, array)
    return np.where(valid(array.axes), array.padded, array.dtype.type(value))


def padded_of(value: Any) -> Any:
    return value.padded if isinstance(value, Ragged) else value


# Ragged's methods call functions that make ragged arrays, so these can only be imported once the class exists.
from numtape.array.ragged import elementwise, indexing  # noqa: E402

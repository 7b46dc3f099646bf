"""Small steps that several families of functions share."""

from typing import Any

from numtape.array.convert import as_tensor, cell_of, new_result
from numtape.array.dispatch import with_numpy
from numtape.array.tensor import Tensor
from numtape.ir import DType

#: The default of an argument for which None is a value.
MISSING: Any = object()


def as_array(value: Any) -> Tensor:
    """As `np.asarray`: a Python number gets a dtype of its own, and no longer takes that of its neighbour."""
    tensor = as_tensor(value)
    return tensor.copy() if tensor._weak else tensor


def with_ndim(a: Tensor, ndim: int) -> Any:
    """A view with axes of length 1 in front, so that it has at least `ndim`."""
    return a[(*[None] * (ndim - a.ndim), ...)]


def as_dtype(value: Any, dtype: DType) -> Tensor:
    """As `np.asarray` with a dtype."""
    if isinstance(value, Tensor) and not value._weak:
        cast: Tensor = value if value.dtype == dtype else value.astype(dtype)
        return cast
    return new_result(cell_of(value, dtype))


def known(value: Any, what: str) -> Any:
    """An argument that decides a shape or a layout, as plain data. Raises if it is traced."""
    return with_numpy(lambda plain: plain, what, (value,), {})


def along(a: Tensor, axis: int, key: Any) -> Tensor:
    """`a` indexed along one axis, which must not be negative."""
    selected: Tensor = a[(*[slice(None)] * axis, key)]
    return selected


def scalar_if_0d(result: Any) -> Any:
    """As NumPy hands out a result without dimensions."""
    return result if result.ndim else result[()]

"""What the functions of this package share: how they are registered, and how they take their arguments."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from numtape.array import as_tensor, compute, holds_tensor, is_weak
from numtape.array.convert import AnyArray, plain_array
from numtape.array.labels import unlabelled
from numtape.array.registry import SAME, F, implements
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import unsupported
from numtape.ir import Op

P = ParamSpec("P")
R = TypeVar("R")


def implements_scipy(ours: F) -> F:
    """Register `numtape.scipy.part.name` for `scipy.part.name`. It gets complex arguments too."""
    name = f"{ours.__module__.removeprefix('numtape.')}.{ours.__name__}"
    return implements(name, complex=SAME)(ours)


def array_like(value: ArrayLike) -> Any:
    """A Tensor or a plain array."""
    array: Any = unlabelled(value)
    array = as_tensor(array) if holds_tensor(array) else plain_array(array)
    if array.dtype.kind == "c":
        raise unsupported("complex arguments to this SciPy function")
    return array


def floats(value: ArrayLike, dtype: DTypeLike = np.float64) -> AnyArray:
    array = array_like(value)
    return array.astype(dtype) if is_weak(array) or array.dtype != dtype else array


def applied(op: Op, *operands: ArrayLike) -> Any:
    """An elementwise op that has no ufunc, on operands from `floats`."""
    return compute(op, *operands) if holds_tensor(operands) else op.evaluate(*operands)


def quiet(function: Callable[P, R]) -> Callable[P, R]:
    """For a function that computes values and then discards them, of which NumPy should not warn."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return call

"""`Subset`: the rows of a Series that a traced mask, slice or array of positions has chosen.

Their labels are not known while `jit` traces, so it cannot be a Series. It has what needs no labels.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from numtape.array import dispatch, labels
from numtape.array.convert import AnyArray, as_tensor
from numtape.array.integers import fingerprint
from numtape.array.tables import reductions
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import NeedsPython, needs_python


def refusal(action: str) -> NeedsPython:
    return needs_python(
        f"{action} the rows of a Series that a traced value has chosen",
        "Reduce them, take their .values, or keep all the rows with .where(mask).",
    )


def choice_of(key: object) -> Hashable:
    """Equal for two keys only if they choose the same rows."""
    if isinstance(key, slice):
        return tuple(map(choice_of, (key.start, key.stop, key.step)))
    return fingerprint(key._cell()) if isinstance(key, Tensor) else key


class Subset(NDArrayOperatorsMixin, labels.Carrier):
    ndim = 1
    __pandas_priority__ = 4900

    def __init__(self, array: Tensor, index: pd.Index, choice: Hashable, name: Hashable) -> None:
        self._array = array
        #: The labels of the whole Series, and the `choice_of` the key.
        self._index, self._choice = index, choice
        self.name = name

    def with_values(self, array: Tensor) -> Subset:
        return Subset(array, self._index, self._choice, self.name)

    def has_rows(self, index: pd.Index, choice: Hashable) -> bool:
        return self._choice == choice and bool(self._index.equals(index))

    def _unlabelled(self) -> Tensor:
        return self._array

    def _as_leaf(self) -> NoReturn:
        raise refusal("returning or carrying")

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = False) -> Tensor:
        return self._array.astype(dtype or self.dtype)

    values = property(to_numpy)
    shape = property(lambda self: self._array.shape)
    size = property(lambda self: self._array.size)
    dtype = property(lambda self: self._array.dtype)
    T = property(lambda self: self)
    empty = property(lambda self: self.size == 0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for x in inputs:
            is_alike = isinstance(x, Subset) and x.has_rows(self._index, self._choice)
            if labels.any_labelled([x]) and not is_alike:
                raise refusal("aligning other labels with")
        targets = options.pop("out", ())
        if method != "__call__" or ufunc.nout > 1 or any(target is not self for target in targets):
            raise refusal(f"this use of {ufunc.__name__} on")
        result = ufunc(*map(labels.unlabelled, inputs), **options)
        if targets:
            self._array = result
            return self
        return self.with_values(result) if ufunc.signature is None else result

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
        return dispatch.call(function, args, kwargs)

    def _reduce(self, name: str, axis: Any = None, dtype: Any = None, out: None = None, **options: Any) -> AnyArray:
        return reductions.reduce(name, self._array, **options)

    def _accumulate(self, name: str, axis: Any = None, dtype: Any = None, out: None = None, **options: Any) -> Subset:
        return self.with_values(as_tensor(reductions.accumulate(name, self._array, **options)))

    def quantile(self, q: ArrayLike = 0.5, interpolation: str = "linear") -> AnyArray:
        if np.ndim(q):
            raise refusal("several quantiles of")
        return self._reduce("quantile", q=q, interpolation=interpolation)

    def abs(self) -> Subset:
        return abs(self)

    def pow(self, other: object) -> Subset:
        return self**other

    def dot(self, other: object) -> AnyArray:
        return self @ other

    def copy(self, deep: bool = True) -> Subset:
        return self.with_values(self._array.copy())

    def astype(self, dtype: DTypeLike) -> Subset:
        return self.with_values(self._array.astype(dtype))

    def round(self, decimals: int = 0, out: None = None) -> Subset:
        return self.with_values(np.round(self._array, decimals))

    def __getitem__(self, key: object) -> Subset:
        """A slice of integers counts positions, so it needs no labels."""
        if type(key) is not slice or not all(x is None or type(x) is int for x in (key.start, key.stop, key.step)):
            raise refusal("this subscript of")
        return Subset(self._array[key].copy(), self._index, (self._choice, choice_of(key)), self.name)

    def clip(self, lower: ArrayLike | None = None, upper: ArrayLike | None = None, out: None = None) -> Any:
        raised = self if lower is None else np.maximum(self, lower)
        return raised if upper is None else np.minimum(raised, upper)

    def __getattr__(self, name: str) -> Callable[..., AnyArray | Subset]:
        if name in reductions.REDUCTIONS:
            return functools.partial(self._reduce, name)
        if name in reductions.RUNNING:
            return functools.partial(self._accumulate, name)
        if name.startswith("_"):
            raise AttributeError(name)
        raise refusal(f".{name} of")

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise refusal("this use of")

    __array__ = __len__ = __iter__ = __setitem__ = __bool__ = __contains__ = _refuse

    def __repr__(self) -> str:
        return f"Series(<traced rows>, name={self.name!r}, dtype={self.dtype})"

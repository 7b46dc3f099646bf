"""Values that would be a pandas Series if the function ran without numtape.

Their labels are dropped. But `Series.std()` divides by `n - 1` where an array's divides by `n`, and the
program must still get the number that it would have got. So numtape's own code calls `np.std` and `np.var`.
"""

import functools
from collections.abc import Callable
from typing import Any

from numtape.array.dispatch import implements
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import message, unsupported


def _method(name: str, **defaults: int) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: marked(getattr(Tensor, name)(self, *args, **defaults | kwargs), self)


class SeriesValues(Tensor):
    __slots__ = ()

    std, var = _method("std", ddof=1), _method("var", ddof=1)
    astype, clip, copy, round, cumsum, cumprod = map(_method, ("astype", "clip", "copy", "round", "cumsum", "cumprod"))
    __getitem__ = _method("__getitem__")

    @property
    def iloc(self) -> Any:
        return self

    @property
    def values(self) -> Any:
        return self.view()

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        return self.values.astype(self.dtype if dtype is None else dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        text = f"inside a transform, a pandas Series has only its values and the methods of an ndarray, not .{name}"
        raise AttributeError(message(text, "Compute that outside, and pass the result as an argument."))


_USUAL = frozenset([Tensor, Scalar, float, int])


@functools.cache
def _is_from_pandas(kind: type) -> bool:
    return hasattr(kind, "iloc") and hasattr(kind, "__pandas_priority__")


@implements("marked")
def marked(result: Any, *operands: Any) -> Any:
    """A new Tensor that was computed from `operands`, as `SeriesValues` if pandas would have computed it."""
    for operand in operands:
        if operand.__class__ not in _USUAL and _is_from_pandas(operand.__class__) and result.__class__ is Tensor:
            if result.ndim == 1:
                result.__class__ = SeriesValues
            elif operand.ndim == 2:
                raise unsupported(
                    "a traced DataFrame, whose subscripts and reductions are not those of an array",
                    "Use its .to_numpy(), or pass its columns.",
                )
    return result

"""`x[mask]` for a traced mask, for as long as its length need not be known.

That covers `y[mask] += c` and `y[mask] = f(x[mask])` with an elementwise `f`. Every element is
computed, and the assignment keeps the selected ones. The others cannot poison a gradient, since
their adjoints are exactly zero.
"""

from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from numtape.errors import UnsupportedError, unsupported
from numtape.ir import INPUT, DType, Node

#: How far two expressions, such as the two `x > 0` in `y[x > 0] = x[x > 0]`, are compared.
_DEPTH = 8


def refusal() -> UnsupportedError:
    return unsupported(
        "this use of a mask that depends on a traced value, since a shape would depend on it",
        "Use np.where(mask, a, b). These also work: y[mask] = c, y[mask] += c, and y[mask] = f(x[mask]) "
        "for an elementwise f and arrays of the mask's shape.",
    )


class Masked(NDArrayOperatorsMixin):
    """Those elements of the Tensor `whole`, which it owns, where the value of `mask` is true."""

    def __init__(self, whole: Any, mask: Node) -> None:
        self._whole, self._mask = whole, mask

    @property
    def dtype(self) -> DType:
        dtype: DType = self._whole.dtype
        return dtype

    def spread(self, mask: Node) -> Any:
        """A Tensor that holds these elements where `mask` selects them."""
        if not _is_same(mask, self._mask, _DEPTH):
            raise refusal()
        return self._whole

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", ())
        scalars = [x for x in inputs if not isinstance(x, Masked)]
        is_elementwise = method == "__call__" and ufunc.signature is None and ufunc.nout == 1 and not options
        if not is_elementwise or any(map(np.ndim, scalars)) or not all(isinstance(x, Masked) for x in out):
            raise refusal()
        operands = [x.spread(self._mask) if isinstance(x, Masked) else x for x in inputs]
        if not out:
            return Masked(ufunc(*operands), self._mask)
        ufunc(*operands, out=out[0].spread(self._mask))
        return out[0]

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal()

    __array__ = __array_function__ = __bool__ = __float__ = __iter__ = __len__ = __getitem__ = __setitem__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        raise refusal() if not name.startswith("_") and hasattr(np.ndarray, name) else AttributeError(name)


def _is_same(first: Node, second: Node, depth: int) -> bool:
    if first is second:
        return True
    if depth == 0 or first.op is INPUT or first.op != second.op or len(first.inputs) != len(second.inputs):
        return False
    return all(_is_same(a, b, depth - 1) for a, b in zip(first.inputs, second.inputs, strict=True))

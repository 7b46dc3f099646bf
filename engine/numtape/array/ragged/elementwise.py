"""Ufuncs, and the functions that work like them."""

from typing import Any

import numpy as np

from numtape.array.assign import check_cast
from numtape.array.dispatch import qualified_name
from numtape.array.ragged.alignment import broadcast
from numtape.array.ragged.array import Ragged, assemble, call, filled, padded_of, refusal
from numtape.array.ragged.indexing import add_at, setitem
from numtape.array.registry import Implementation
from numtape.array.tensor import Tensor
from numtape.array.types import Args, ArrayLike, Kwargs
from numtape.errors import Padded, message, place_of
from numtape.tape import context


def mapped(function: Implementation, *operands: ArrayLike, **options: object) -> Any:
    """An elementwise function of operands that may be ragged."""
    operands_in_frame, frame = broadcast(operands)
    # Ones are harmless as divisors and exponents, and keep a NaN in the padding from meeting a
    # derivative. Sums and choices have no partials for it to get into.
    is_linear = function in (np.add, np.subtract, np.negative, np.where)
    result = function(*(padded_of(x) if is_linear else filled(x, 1) for x in operands_in_frame), **options)
    if is_linear and context.detects_anomalies and isinstance(result, Tensor) and (node := result._storage.node):
        # The same op on clean padding is checked in its place. Nothing uses that one, so no result changes.
        node.site = Padded(place_of(node.site))
        function(*(filled(x, 1) for x in operands_in_frame), **options)
    return tuple(assemble(x, frame) for x in result) if isinstance(result, tuple) else assemble(result, frame)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Args, options: Kwargs) -> object:
    if method == "at" and ufunc in (np.add, np.subtract) and isinstance(inputs[0], Tensor | Ragged):
        add_at(inputs[0], inputs[1], inputs[2], ufunc)
        return None
    if method != "__call__":
        raise refusal(f"{qualified_name(ufunc)}.{method}")
    if not options.keys() <= ({"out", "dtype", "casting"} if ufunc.nout == 1 else {"dtype", "casting"}):
        raise refusal(f"{qualified_name(ufunc)} with {sorted(options)}")
    (target,) = options.pop("out", (None,))
    result = mapped(ufunc, *inputs, **options) if ufunc.signature is None else call(ufunc, inputs, options)
    if target is None:
        return result
    if not isinstance(target, Tensor | Ragged):
        raise refusal("a write into a plain NumPy array", "Make the target with np.zeros_like(x, shape=...).")
    if np.ndim(result) > target.ndim:
        raise ValueError(message("the output operand has fewer dimensions than the result"))
    check_cast(padded_of(result), target.dtype, options.get("casting", "same_kind"))
    setitem(target, ..., result)
    return target

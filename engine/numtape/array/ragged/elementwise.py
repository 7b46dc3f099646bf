"""Ufuncs, and the functions that work like them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.assign import check_cast
from numtape.array.dispatch import name_of
from numtape.array.ragged.alignment import broadcast, padded_of
from numtape.array.ragged.array import Ragged, assemble, call, filled, handles, refusal
from numtape.array.ragged.indexing import add_at, setitem
from numtape.array.tensor import Tensor
from numtape.errors import Padded, message, place_of
from numtape.tape.scopes import context


def _mapped(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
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


@handles("ufunc")
def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if method == "at" and ufunc in (np.add, np.subtract) and isinstance(inputs[0], Tensor | Ragged):
        return add_at(inputs[0], inputs[1], inputs[2], ufunc)
    if method != "__call__":
        raise refusal(f"{name_of(ufunc)}.{method}")
    if not options.keys() <= ({"out", "dtype", "casting"} if ufunc.nout == 1 else {"dtype", "casting"}):
        raise refusal(f"{name_of(ufunc)} with {sorted(options)}")
    (target,) = options.pop("out", (None,))
    result = _mapped(ufunc, *inputs, **options) if ufunc.signature is None else call(ufunc, inputs, options)
    if target is None:
        return result
    if not isinstance(target, Tensor | Ragged):
        raise refusal("a write into a plain NumPy array", "Make the target with np.zeros_like(x, shape=...).")
    if np.ndim(result) > target.ndim:
        raise ValueError(message("the output operand has fewer dimensions than the result"))
    check_cast(padded_of(result), target.dtype, options.get("casting", "same_kind"))
    setitem(target, ..., result)
    return target


@handles(np.where)
def _where(condition: Any, x: Any, y: Any, /) -> Any:
    return _mapped(np.where, condition, x, y)


@handles(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    raised = np.positive(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)

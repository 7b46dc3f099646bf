"""Reductions. Each first fills the padding with a value that changes nothing."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.convert import compute
from numtape.array.functions.reductions import axes_of, extreme_values
from numtape.array.ragged.alignment import padded_of
from numtape.array.ragged.array import Ragged, assemble, filled, handles, refusal, valid
from numtape.array.ragged.axes import Span
from numtape.ops.length import root, safe_scale


def _reduced(a: Ragged, result: Any, axis: Any, keepdims: bool) -> Any:
    """The reduction of the padded Tensor, with the axes that are left."""
    gone = axes_of(a.padded, axis)
    return assemble(result, [1 if k in gone else x for k, x in enumerate(a.axes) if keepdims or k not in gone])


def _count(a: Ragged, axis: Any) -> Any:
    shape = a.shape
    return math.prod([shape[k] for k in axes_of(a.padded, axis)])


def _register(function: Callable[..., Any], identity: int) -> None:
    @handles(function)
    def reduction(a: Ragged, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        options = {} if dtype is None else {"dtype": dtype}
        return _reduced(a, function(filled(a, identity), axis, keepdims=keepdims, **options), axis, keepdims)


_register(np.sum, 0)
_register(np.prod, 1)
_register(np.any, 0)
_register(np.all, 1)


def _extremum(a: Ragged, axis: Any, keepdims: bool, *, is_max: bool) -> Any:
    text = f"zero-size array to reduction operation {'maximum' if is_max else 'minimum'} which has no identity"
    gone = axes_of(a.padded, axis)
    axes = [
        x if k not in gone or isinstance(x, int) else x.requiring(x.length() > 0, text) for k, x in enumerate(a.axes)
    ]
    padding = extreme_values(a.dtype)[0 if is_max else 1]
    result = (np.max if is_max else np.min)(filled(Ragged(a.padded, axes), padding), axis, keepdims=keepdims)
    if a.dtype.kind == "f":
        # An infinite or NaN result ties with the padding. Scaling it returns the padding's shares of the gradient.
        counted = np.sum(np.broadcast_to(valid(a.axes), a.padded.shape), axis, keepdims=keepdims)
        scale = math.prod(a.padded.shape[k] for k in gone) / np.maximum(counted, 1)
        result = result * np.where(result > padding if is_max else result < padding, 1, scale).astype(a.dtype)
    return _reduced(a, result, axis, keepdims)


@handles(np.max, np.amax)
def _max(a: Ragged, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extremum(a, axis, keepdims, is_max=True)


@handles(np.min, np.amin)
def _min(a: Ragged, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extremum(a, axis, keepdims, is_max=False)


def _first(a: Ragged, extremum: Callable[[Ragged], Any]) -> Any:
    span = a.axes[0]
    if a.ndim > 1 or not isinstance(span, Span):
        raise refusal("argmax or argmin, except of a slice of a vector,", "Use np.where(mask, x, -np.inf) or np.inf.")
    # As in NumPy, a NaN wins, and so does the first of several winners.
    return np.argmax(valid(a.axes) & ((a.padded == extremum(a)) | np.isnan(a.padded))) - span.low


handles(np.argmax)(lambda a: _first(a, _max))
handles(np.argmin)(lambda a: _first(a, _min))


handles(np.count_nonzero)(lambda a, axis=None: np.sum(a != 0, axis))


@handles(np.mean)
def _mean(a: Ragged, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = a.sum(axis, float if dtype is None and a.dtype.kind not in "fc" else dtype, keepdims=keepdims)
    return (total / _count(a, axis)).astype(total.dtype)


@handles(np.var)
def _var(a: Ragged, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return _mean_square(a - _mean(a, axis, keepdims=True), axis, ddof, keepdims)


def _mean_square(deviations: Any, axis: Any, ddof: float, keepdims: bool) -> Any:
    total = np.sum(np.square(deviations), axis, keepdims=keepdims)
    return total / np.maximum(_count(deviations, axis) - ddof, 0).astype(total.dtype)


@handles(np.std)
def _std(a: Ragged, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    """Rescaled, as for a Tensor."""
    deviations = a - _mean(a, axis, keepdims=True)
    padded = filled(deviations, 0)
    sizes = abs(padded.detach())
    scale = compute(safe_scale, (np.max if sizes.size else np.sum)(sizes, axis, keepdims=True))
    variance = _mean_square(Ragged(padded * scale, deviations.axes), axis, ddof, keepdims)
    scaled = compute(root, padded_of(variance))
    return _reduced(a, scaled / scale.reshape(scaled.shape), axis, keepdims)


@handles(np.linalg.norm)
def _norm(x: Ragged, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if isinstance(ord, int | float) and ord < 0:
        raise refusal("a norm of negative order", "Write it with np.min or np.sum.")
    return _reduced(x, np.linalg.norm(filled(x, 0), ord, axis, keepdims), axis, keepdims)

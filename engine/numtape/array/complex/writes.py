"""Subscripts and writes. Each is one read or one write of the pairs."""

from typing import Any

import numpy as np

from numtape.array import assign
from numtape.array.complex.convert import from_pairs, handles, pairs_of
from numtape.array.complex.tensor import Complex
from numtape.array.complexness import NotReal, is_complex
from numtape.array.convert import as_tensor
from numtape.array.keys import is_integer, read_item, spare_axes
from numtape.array.ragged.array import Ragged
from numtape.array.tensor import Scalar, Tensor
from numtape.ops.pairs import pairs_view


def _key_for_pairs(ndim: int, key: Any) -> tuple[tuple[Any, ...], bool]:
    """The key with the last axis taken whole, and whether it picks one element."""
    given = key if isinstance(key, tuple) else (key,)
    items = [item if isinstance(item, Ragged) else read_item(item) for item in given]
    is_element = spare_axes(ndim, items) == 0 and all(map(is_integer, items))
    return (*given, slice(None)) if any(item is ... for item in items) else given, is_element


@handles("getitem")
def _getitem(z: Complex, key: Any) -> Any:
    key, is_element = _key_for_pairs(z.ndim, key)
    pairs = z._pairs[key]
    if isinstance(pairs, Ragged):
        return Ragged(Complex(pairs.padded), pairs.axes[:-1])
    if is_element:
        return from_pairs(pairs.copy())
    return Complex(pairs.copy() if isinstance(z, Scalar) else pairs)


@handles("setitem")
def _setitem(z: Complex | Ragged, key: Any, value: Any) -> None:
    pairs = pairs_of(z)
    if not is_complex(value) and not isinstance(value, Ragged):
        value = as_tensor(value).astype(pairs.dtype)
    pairs[_key_for_pairs(z.ndim, key)[0]] = pairs_of(value)


def add_at(ufunc: np.ufunc, target: Any, key: Any, value: Any) -> None:
    assign.check_cast(value, target.dtype, "same_kind")
    ufunc.at(_writable_pairs(target), _key_for_pairs(target.ndim, key)[0], pairs_of(value))


def _writable_pairs(target: Any) -> Any:
    if isinstance(target, Scalar):
        assign.check_writable(target)
    if not is_complex(target):
        raise NotReal("complex")
    return pairs_view(target) if isinstance(target, np.ndarray) else pairs_of(target)


@handles("deliver")
def deliver(result: Any, out: Any, casting: str = "same_kind", *, stretches: bool = False, where: Any = True) -> Any:
    if not (is_complex(result) or is_complex(out)) or not isinstance(out, Tensor | np.ndarray):
        return assign.deliver(result, out, casting, stretches=stretches, where=where)
    assign.check_cast(result, out.dtype, casting)
    if where is not True:
        where = as_tensor(where).astype(bool, casting="safe")[..., None]
    assign.deliver(pairs_of(result), _writable_pairs(out), "unsafe", stretches=stretches, where=where)
    return out


@handles(np.copyto)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    src = as_tensor(src)
    while src.ndim > dst.ndim and src.shape[0] == 1:
        src = src[0]
    deliver(src, dst, casting, stretches=True, where=where)


def apart_from(target: Any, operands: Any) -> list[Any]:
    """`operands`, with those in the target's storage copied, so that `z *= w` keeps the `z` that its gradient needs."""

    def real(value: Any) -> Any:
        return value._pairs if isinstance(value, Complex) else value

    found = zip(operands, assign.apart_from(real(target), list(map(real, operands))), strict=True)
    return [type(x)(apart) if isinstance(x, Complex) else apart for x, apart in found]

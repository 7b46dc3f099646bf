"""Subscripts of complex arrays. Each is one read or one write of the pairs."""

import numpy as np

from numtape.array.assign import check_cast, writable_pairs
from numtape.array.base import is_complex
from numtape.array.complex.convert import pairs_of
from numtape.array.complex.tensor import Complex, from_pairs
from numtape.array.convert import as_tensor
from numtape.array.keys import is_integer, items_of, read_item, spare_axes
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike


def _key_for_pairs(ndim: int, key: object) -> tuple[tuple[object, ...], bool]:
    """The key with the last axis taken whole, and whether it picks one element."""
    given = items_of(key)
    items = list(map(read_item, given))
    is_element = spare_axes(ndim, items) == 0 and all(map(is_integer, items))
    if any(item is ... for item in items):
        given += (slice(None),)
    return given, is_element


def getitem(z: Complex, key: object) -> Tensor:
    key, is_element = _key_for_pairs(z.ndim, key)
    pairs = z._pairs[key]
    if is_element:
        return from_pairs(pairs.copy())
    return Complex(pairs.copy() if isinstance(z, Scalar) else pairs)


def setitem(z: Complex, key: object, value: ArrayLike) -> None:
    pairs = z._pairs
    if not is_complex(value):
        value = as_tensor(value).astype(pairs.dtype)
    pairs[_key_for_pairs(z.ndim, key)[0]] = pairs_of(value)


def add_at(ufunc: np.ufunc, target: Tensor, key: object, value: ArrayLike) -> None:
    check_cast(value, target.dtype, "same_kind")
    ufunc.at(writable_pairs(target), _key_for_pairs(target.ndim, key)[0], pairs_of(value))  # type: ignore[arg-type]

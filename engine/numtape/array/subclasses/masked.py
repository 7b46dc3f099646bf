"""`np.ma`, for traced data and traced masks.

NumPy's own source asks at each step whether anything is masked, which a trace cannot know. This gives the same data,
also under the mask, and the same masks without asking. Capture rewrites it as it does the user's code, so masks and
data may be plain arrays. What is masked is discarded by `np.where`, and so no NaN in it reaches a derivative.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.ma import masked, nomask

from numtape.array.functions.reductions import extreme_values
from numtape.array.subclasses.instance import bare, holds, is_traced, known, new
from numtape.errors import unsupported

Array = Any
_TINY = np.finfo(float).tiny


def _is_near_zero(a: Array, b: Array) -> Array:
    return np.abs(a) * _TINY >= np.abs(b)


#: Where a ufunc's operands are outside its domain, and what `__array_wrap__` puts there.
_DOMAINS: dict[Any, tuple[Callable[..., Array], float]] = {
    np.sqrt: (lambda x: x < 0, 0),
    np.arccosh: (lambda x: x < 1, 1),
    np.arctanh: (lambda x: np.abs(x) > 1 - 1e-15, 0),
    np.tan: (lambda x: np.abs(np.cos(x)) < 1e-35, 0),
    **dict.fromkeys([np.log, np.log2, np.log10], (lambda x: x <= 0, 1)),
    **dict.fromkeys([np.arcsin, np.arccos], (lambda x: np.abs(x) > 1, 0)),
}
_DOMAINS |= dict.fromkeys([np.divide, np.floor_divide, np.remainder, np.fmod], (_is_near_zero, 1))


# The parts of a masked array


def getdata(a: Any, subok: bool = True) -> Array:
    data = 0.0 if a is masked else bare(a)
    return data if isinstance(data, np.ndarray) else np.asarray(data)


def _is_masked_array(a: Any) -> bool:
    return isinstance(a, np.ma.MaskedArray)


def _mask_of(a: Any) -> Array:
    return a._mask if _is_masked_array(a) else nomask


def getmask(a: Any) -> Array:
    is_nomask = _have_nomask(a)
    return nomask if is_nomask is True or not holds(np.logical_not(is_nomask), "a mask that may be nomask") else a._mask


def getmaskarray(arr: Any) -> Array:
    mask = _mask_of(arr)
    return np.zeros_like(getdata(arr), bool) if mask is nomask else mask


def filled(a: Any, fill_value: Any = None) -> Array:
    data, mask = getdata(a), _mask_of(a)
    if mask is nomask:
        return data
    filler = a.fill_value if fill_value is None else fill_value
    return np.where(mask, np.asarray(filler).astype(data.dtype), data)


def _filled_or_data(a: Any, fill_value: Any = None) -> Array:
    """With nothing masked NumPy gives the data itself, so that a write reaches the array."""
    return filled(a, fill_value) if np.any(_mask_of(a)) else getdata(a)


def _union(*masks: Array) -> Array:
    union = nomask
    for mask in masks:
        if mask is not nomask:
            union = mask if union is nomask else union | mask
    return union


def _array(data: Array, mask: Array, *parents: Any, is_nomask: Any = None) -> Any:
    """A masked array with this very mask, and the settings of the first masked array among the `parents`.

    NumPy often has `nomask` for a mask without a True, and a program that reads the mask can tell. `is_nomask` says
    whether it would here, and may be traced. By default it would if all the parents have `nomask`.
    """
    sources = [x for x in parents if _is_masked_array(x)]
    attributes: dict[str, Any] = {"_fill_value": None, "_hardmask": False, "_baseclass": np.ndarray, "_optinfo": {}}
    if sources:
        attributes |= {"_fill_value": sources[0]._fill_value, "_hardmask": sources[0]._hardmask}
    if is_nomask is None:
        is_nomask = _have_nomask(*parents) if parents else False
    if is_traced(is_nomask):
        attributes["_is_nomask"] = is_nomask
    elif is_nomask:
        mask = nomask
    if mask is not nomask and not isinstance(mask, np.ndarray):
        mask = np.asarray(mask)
    return new(data, np.ma.MaskedArray, _mask=known(mask), **attributes)


def _have_nomask(*arrays: Any) -> Any:
    answer: Any = True
    for flag in [_mask_of(x) is nomask or getattr(x, "_is_nomask", False) for x in arrays]:
        if flag is False:
            return False
        answer = flag if answer is True else answer & flag
    return answer


def _is_empty(mask: Array) -> Any:
    return ~np.any(mask)


def _stays_nomask(a: Any, more: Array) -> Any:
    is_nomask = _have_nomask(a)
    return False if is_nomask is False else is_nomask & _is_empty(more)


def _result(data: Array, mask: Array, *parents: Any, is_nomask: Any = None) -> Any:
    """An array with a mask of its own, a number, or `masked`."""
    if data.ndim:
        mask = mask if mask is nomask else mask | np.zeros_like(data, bool)
        return _array(data, mask, *parents, is_nomask=is_nomask)
    return data[()] if _is_unmasked(mask) else masked


def _is_unmasked(mask: Array) -> bool:
    return mask is nomask or holds(~mask, "a result that is np.ma.masked")


# Making one


def array(
    data: Any,
    dtype: Any = None,
    copy: bool = False,
    order: Any = None,
    mask: Any = nomask,
    fill_value: Any = None,
    keep_mask: bool = True,
    hard_mask: bool | None = False,
    shrink: bool = True,
    subok: bool = True,
    ndmin: int = 0,
) -> Any:
    own = _mask_of(data) if keep_mask else nomask
    if isinstance(data, list | tuple) and True in [isinstance(x, np.ma.MaskedArray) for x in data]:
        own, data = np.array([getmaskarray(x) for x in data]), [getdata(x) for x in data]
    elif isinstance(data, np.ndarray) and type(data) not in (np.ndarray, np.ma.MaskedArray):
        raise unsupported(f"a masked array of {type(data).__name__}", "Mask its np.asarray instead.")
    elements = np.array(bare(data), dtype, copy=copy or None, order=order or "K", ndmin=ndmin)
    if mask is not nomask:
        mask = np.asarray(bare(mask), bool)
        if mask.size not in (1, elements.size):
            raise np.ma.MaskError(f"Mask and data not compatible: sizes {mask.size} and {elements.size}.")
        mask = np.full(elements.shape, mask.reshape(())) if mask.size == 1 else mask.reshape(elements.shape)
    is_nomask = mask is nomask and (_is_empty(own) if isinstance(data, list) else _have_nomask(data))
    mask = _union(mask, own if own is nomask else own.reshape(elements.shape))
    result = _array(elements, mask.copy() if copy and mask is not nomask else mask, data, is_nomask=is_nomask)
    if fill_value is not None:
        result._fill_value = fill_value
    if hard_mask is not None:
        result._hardmask = hard_mask
    return result


def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    return array(a, dtype, order=order, hard_mask=None)


def asanyarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    return a if isinstance(a, np.ma.MaskedArray) and dtype is None and order is None else asarray(a, dtype, order)


def masked_where(condition: Any, a: Any, copy: bool = True) -> Any:
    is_in_place = not copy and _is_masked_array(a)
    condition, a = filled(condition, True).astype(bool), asanyarray(a)
    if condition.ndim and condition.shape != a.shape:
        raise IndexError(f"Inconsistent shape between the condition and the input: {condition.shape} and {a.shape}")
    mask = condition | getmaskarray(a)
    if is_in_place:
        _set_mask(a, mask, _stays_nomask(a, mask))
        return a
    return _array(getdata(a).copy() if copy else getdata(a), mask, a, is_nomask=_stays_nomask(a, mask))


def _masked_if(compare: np.ufunc, x: Any, value: Any, copy: bool = True) -> Any:
    result = masked_where(_binary(compare, x, value), x, copy)
    if compare is np.equal:
        result._fill_value = value
    return result


def masked_inside(x: Any, v1: Any, v2: Any, copy: bool = True) -> Any:
    return masked_where((getdata(x) >= min(v1, v2)) & (getdata(x) <= max(v1, v2)), x, copy)


def masked_outside(x: Any, v1: Any, v2: Any, copy: bool = True) -> Any:
    return masked_where((getdata(x) < min(v1, v2)) | (getdata(x) > max(v1, v2)), x, copy)


def masked_values(x: Any, value: Any, rtol: float = 1e-5, atol: float = 1e-8, copy: bool = True) -> Any:
    data = filled(x, value)
    result = masked_where(np.isclose(data, value, rtol, atol) if data.dtype.kind == "f" else data == value, data, copy)
    result._fill_value = value
    return result


def masked_invalid(a: Any, copy: bool = True) -> Any:
    result = masked_where(~np.isfinite(getdata(a)), a, copy)
    return (
        result
        if _have_nomask(result) is False
        else _array(getdata(result), getmaskarray(result), result, is_nomask=False)
    )


def fix_invalid(a: Any, mask: Any = nomask, copy: bool = True, fill_value: Any = None) -> Any:
    a = array(a, mask=mask, copy=copy)
    data, is_invalid = getdata(a), ~np.isfinite(getdata(a))
    data[...] = np.where(is_invalid, a.fill_value if fill_value is None else fill_value, data)
    return _array(data, _union(a._mask, is_invalid), a, is_nomask=_stays_nomask(a, is_invalid))


# Elementwise functions


def _unary(function: Any, a: Any, *args: Any) -> Any:
    data, mask = getdata(a), _mask_of(a)
    with np.errstate(divide="ignore", invalid="ignore"):
        result = function(data, *args)
        if function in _DOMAINS:
            mask = _union(~np.isfinite(result), _DOMAINS[function][0](data), mask)
    result = _with_first_operand(result, mask, data)
    return _result(result, mask, a, is_nomask=False) if function in _DOMAINS else _with_same_mask(result, a)


def _with_same_mask(data: Array, a: Any) -> Any:
    """NumPy shares it with the operand."""
    return _array(data, _mask_of(a), a) if data.ndim else _result(data, _mask_of(a))


def _binary(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    x, y, mask = getdata(a), getdata(b), _union(_mask_of(a), _mask_of(b))
    with np.errstate(divide="ignore", invalid="ignore"):
        result = ufunc(x, y)
        if ufunc in _DOMAINS:
            mask = _union(~np.isfinite(result), _is_near_zero(x, y), mask)
    return _result(
        _with_first_operand(result, mask, x), mask, a, b, is_nomask=ufunc not in _DOMAINS and _have_nomask(a, b)
    )


def _with_first_operand(result: Array, mask: Array, operand: Array) -> Array:
    """That is what NumPy leaves under the mask."""
    return result if mask is nomask else np.where(mask, operand.astype(result.dtype, copy=False), result)


def power(a: Any, b: Any) -> Any:
    mask = _union(_mask_of(a), _mask_of(b))
    with np.errstate(divide="ignore", invalid="ignore"):
        is_square = type(b) is int and b == 2 and getdata(a).dtype == np.float64  # which compiles to less
        result = _with_first_operand(getdata(a) ** (2 if is_square else getdata(b)), mask, getdata(a))
    is_invalid = ~np.isfinite(result)
    filler = np.asarray(_array(result, nomask, a).fill_value).astype(result.dtype)
    is_nomask = _is_empty(mask)
    is_nomask = (is_traced(is_nomask) or bool(is_nomask)) and is_nomask & _is_empty(is_invalid)
    return _result(np.where(is_invalid, filler, result), _union(mask, is_invalid), a, is_nomask=is_nomask)


def _compared(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    result, mask = ufunc(getdata(a), getdata(b)), _union(_mask_of(a), _mask_of(b))
    if mask is not nomask and ufunc in (np.equal, np.not_equal):
        result = np.where(mask, ufunc(_mask_of(a), _mask_of(b)), result)
    return _result(result, mask, a, is_nomask=_is_empty(mask))


def _update(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """`a += b` and its kin, which leave the data under the mask alone."""
    data, other, mask = getdata(a), getdata(b), _mask_of(b)
    if ufunc in _DOMAINS:
        mask = _union(mask, _is_near_zero(data, other))
    if mask is not nomask:
        _set_mask(a, getmaskarray(a) | mask, _stays_nomask(a, mask))
    if a._mask is not nomask:
        other = np.where(a._mask, other.dtype.type(ufunc not in (np.add, np.subtract)), other)
    ufunc(data, other, out=data)
    return a


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    chosen = filled(condition, False)
    if x is None and y is None:
        return np.nonzero(chosen)
    first = np.zeros((), getdata(y).dtype) if x is masked else getdata(x)
    second = np.zeros((), first.dtype) if y is masked else getdata(y)
    mask = np.where(chosen, getmaskarray(x), getmaskarray(y)) | getmaskarray(condition)
    return _array(np.where(chosen, first, second), mask, is_nomask=_is_empty(mask))


def _extremum(compare: np.ufunc, a: Any, b: Any) -> Any:
    return where(_binary(compare, a, b), a, b)


# Reductions


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise unsupported("out= in a reduction of a masked array", "Assign the result.")


def _reduced(function: Any, a: Any, filler: Any, axis: Any, out: Any, keepdims: Any, **options: Any) -> Any:
    _refuse_out(out)
    keepdims = keepdims is not np._NoValue and keepdims
    mask = nomask if a._mask is nomask else np.all(a._mask, axis, keepdims=keepdims)
    data = function(filled(a, filler), axis, keepdims=keepdims, **options)
    if function in (np.min, np.max) and data.ndim and mask is not nomask:
        data = filled(_array(data, mask))
    return _result(data, mask, is_nomask=_have_nomask(a))


def _running(function: Any, a: Any, filler: int, axis: Any, dtype: Any, out: Any) -> Any:
    _refuse_out(out)
    data = function(filled(a, filler), axis, dtype)
    return _result(data, a._mask if a._mask is nomask else a._mask.reshape(data.shape), is_nomask=_have_nomask(a))


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = asanyarray(a)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        return (mean, np.asarray(a.count(axis)).astype(mean.dtype)[()]) if returned else mean
    weights = asanyarray(weights)
    if weights.shape != a.shape:
        if not isinstance(axis, int) or weights.shape != (a.shape[axis],):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = weights.reshape((-1,) + (1,) * (a.ndim - 1 - axis % a.ndim))
    weights = _array(np.broadcast_to(getdata(weights), a.shape), getmaskarray(a) | _mask_of(weights))
    total = weights.sum(axis, keepdims=keepdims)
    mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean


def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    _refuse_out(out)
    a = asanyarray(a)
    mask = np.all(getmaskarray(a), axis, keepdims=True)
    data = np.where(mask, 0, np.where(a._mask, np.nan, getdata(a)))
    middle = np.nanmedian(data, axis, keepdims=keepdims)
    has_nan = np.any(np.isnan(filled(a, 0)), axis, keepdims=keepdims)
    return _result(np.where(has_nan, np.nan, middle), mask.reshape(middle.shape))


def dot(a: Any, b: Any, strict: bool = False) -> Any:
    first, second = ~getmaskarray(a), ~getmaskarray(b)
    data = np.dot(filled(a, 0), filled(b, 0))
    pairs = np.dot(first.astype(float), second.astype(float))
    return _array(data, pairs < first.shape[-1] if strict and first.ndim and second.ndim else pairs == 0)


def outer(a: Any, b: Any) -> Any:
    mask = np.logical_or.outer(getmaskarray(a).ravel(), getmaskarray(b).ravel())
    return _array(np.outer(filled(a, 0), filled(b, 0)), mask, is_nomask=_is_empty(mask))


# Rearranging


def _joined(function: Any, arrays: Any, *args: Any, **kwargs: Any) -> Any:
    data = function([getdata(x) for x in arrays], *args, **kwargs)
    mask = function([getmaskarray(x) for x in arrays], *args, **kwargs)
    return _array(data, mask, is_nomask=function is np.concatenate and _is_empty(mask))


def _rearranging(name: str) -> Callable[..., Any]:
    """The method that does the same to the data and to the mask."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        data = getattr(getdata(self), name)(*args, **kwargs)
        return _array(data, nomask if self._mask is nomask else getattr(self._mask, name)(*args, **kwargs), self)

    return method


def _operators(function: Callable[..., Any], *ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    def forward(self: Any, other: Any) -> Any:
        return NotImplemented if getattr(other, "__array_ufunc__", True) is None else function(*ufunc, self, other)

    return forward, lambda self, other: function(*ufunc, other, self)


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    return *_operators(_binary, ufunc), _operators(_update, ufunc)[0]


class MaskedArray:
    """Its methods replace those of NumPy's class. `self` is an Instance."""

    def __new__(cls, data: Any = None, mask: Any = nomask, dtype: Any = None, copy: bool = False, **more: Any) -> Any:
        return array(data, dtype, copy, mask=mask, hard_mask=more.pop("hard_mask", None), **more)

    def __array_finalize__(self: Any, parent: Any) -> None:
        mask = _mask_of(parent)
        fits = mask is not nomask and mask.size == self.size
        model = _array(getdata(self), mask.reshape(self.shape).copy() if fits else nomask, parent)
        for name, value in vars(model).items():
            setattr(self, name, value)

    def __array_wrap__(self: Any, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        data = getdata(result)
        if context is None:
            return result if result is self else _array(data, nomask, self)
        ufunc, operands = context[0], context[1][: context[0].nin]
        if ufunc.signature is not None or max([np.ndim(x) for x in operands]) != data.ndim:
            return _array(data, _refused_if_masked(ufunc, operands), self)
        mask = _union(*[_mask_of(x) for x in operands]) | np.zeros_like(data, bool)
        if ufunc in _DOMAINS:
            is_outside, filler = _DOMAINS[ufunc]
            with np.errstate(invalid="ignore"):
                mask_of_domain = is_outside(*[getdata(x) for x in operands])
            mask = mask | mask_of_domain
            data = np.where(mask if ufunc.nin == 1 else mask_of_domain, data.dtype.type(filler), data)
        elif ufunc.nin == 1 and result is not self and _have_nomask(self) is False:
            return _with_same_mask(data, self)
        if result is not self:
            is_nomask = ufunc.nin > 1 and _is_empty(mask)
            return _array(data, mask, self, is_nomask=is_nomask) if data.ndim or _is_unmasked(mask) else masked
        getdata(self)[...] = data
        self._mask = nomask  # it no longer shares that of another view
        _set_mask(self, mask, ufunc.nin > 1 and _is_empty(mask))
        return self

    def __getitem__(self: Any, key: Any) -> Any:
        data, mask = getdata(self)[bare(key)], nomask if self._mask is nomask else self._mask[bare(key)]
        return _array(data, mask, self) if isinstance(data, np.ndarray) else _result(data, mask)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        if self._hardmask:
            raise _hard_mask()
        if value is not masked:
            getdata(self)[bare(key)] = bare(value)
        is_kept = isinstance(key, np.ma.MaskedArray) and not isinstance(value, np.ma.MaskedArray)
        if not is_kept and (self._mask is not nomask or _mask_of(value) is not nomask):
            _write_mask(self, bare(key), True if value is masked else _mask_of(value))

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __pow__, __rpow__ = _operators(power)
    __lt__, __le__, __eq__, __ne__, __ge__, __gt__ = (
        _operators(_compared, x)[0]
        for x in (np.less, np.less_equal, np.equal, np.not_equal, np.greater_equal, np.greater)
    )

    def __ipow__(self: Any, other: Any) -> Any:  # type: ignore[misc]
        self[...] = power(self, other)
        return self

    def __float__(self: Any) -> Any:
        return float(self.reshape(())[()])

    def __int__(self: Any) -> Any:
        return int(self.reshape(())[()])

    copy, diagonal, flatten, ravel = map(_rearranging, ("copy", "diagonal", "flatten", "ravel"))
    repeat, reshape, squeeze = map(_rearranging, ("repeat", "reshape", "squeeze"))
    swapaxes, transpose = map(_rearranging, ("swapaxes", "transpose"))

    filled = _filled_or_data
    dot = dot
    data = _data = property(getdata)
    T = property(lambda self: self.transpose())
    dtype = property(lambda self: getdata(self).dtype)
    real = property(lambda self: _result(getdata(self).real, self._mask))
    imag = property(lambda self: _result(getdata(self).imag, self._mask))

    @property
    def shape(self: Any) -> Any:
        return getdata(self).shape

    @shape.setter
    def shape(self: Any, shape: Any) -> None:
        raise unsupported("assigning the .shape of a masked array", "Write x = x.reshape(shape).")

    @property
    def mask(self: Any) -> Array:
        return getmask(self)

    @mask.setter
    def mask(self: Any, value: Any) -> None:
        if value is not nomask or self._mask is not nomask:
            value = np.asarray(True if value is masked else bare(value), bool)
            _write_mask(self, ..., value.reshape(self.shape if value.size > 1 else ()))

    def __setmask__(self: Any, mask: Any) -> None:
        self.mask = mask

    def _update_from(self: Any, parent: Any) -> None:
        if _is_masked_array(parent):
            self._fill_value, self._hardmask = parent._fill_value, parent._hardmask

    @property
    def fill_value(self: Any) -> Any:
        if self._fill_value is None:
            return np.asarray(np.ma.default_fill_value(self.dtype))[()]
        return np.asarray(self._fill_value).astype(self.dtype)[()]

    @fill_value.setter
    def fill_value(self: Any, value: Any) -> None:
        self._fill_value = value

    def view(self: Any, dtype: Any = None, type: Any = None) -> Any:
        if dtype is np.ndarray or (dtype is None and type is np.ndarray):
            return getdata(self)[...]
        if dtype not in (None, np.ma.MaskedArray) or type not in (None, np.ma.MaskedArray):
            raise unsupported("a view of a masked array with another dtype or class", "View its .data.")
        return self[...]

    def compressed(self: Any) -> Array:
        return getdata(self).ravel() if self._mask is nomask else getdata(self).ravel()[~self._mask.ravel()]

    def take(self: Any, indices: Any, axis: Any = None, out: None = None, mode: Any = "raise") -> Any:
        positions = filled(indices, 0)
        mask = nomask if self._mask is nomask else np.take(self._mask, positions, axis, mode=mode)
        return _result(
            np.take(getdata(self), positions, axis, out, mode),
            _union(mask, _mask_of(indices)),
            is_nomask=_have_nomask(self, indices),
        )

    def round(self: Any, decimals: int = 0, out: None = None) -> Any:
        return _with_same_mask(np.round(getdata(self), decimals, out), self)

    def trace(self: Any, *args: Any, **kwargs: Any) -> Any:
        total = np.trace(filled(self, 0), *args, **kwargs)
        return _result(total, nomask) if self._mask is nomask else total

    def nonzero(self: Any) -> Any:
        return np.nonzero(filled(self, 0))

    def count(self: Any, axis: Any = None, keepdims: Any = False) -> Any:
        return np.sum(~getmaskarray(self), axis, keepdims=keepdims is not np._NoValue and keepdims)

    def sum(self: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        return _reduced(np.sum, self, 0, axis, out, keepdims, dtype=dtype)

    def prod(self: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        return _reduced(np.prod, self, 1, axis, out, keepdims, dtype=dtype)

    def any(self: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        return _reduced(np.any, self, False, axis, out, keepdims)

    def all(self: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        return _reduced(np.all, self, True, axis, out, keepdims)

    def min(self: Any, axis: Any = None, out: Any = None, fill_value: Any = None, keepdims: Any = False) -> Any:
        return _reduced(np.min, self, _neutral(self, 1, fill_value), axis, out, keepdims)

    def max(self: Any, axis: Any = None, out: Any = None, fill_value: Any = None, keepdims: Any = False) -> Any:
        return _reduced(np.max, self, _neutral(self, 0, fill_value), axis, out, keepdims)

    def ptp(self: Any, axis: Any = None, out: Any = None, fill_value: Any = None, keepdims: Any = False) -> Any:
        return self.max(axis, out, fill_value, keepdims) - self.min(axis, out, fill_value, keepdims)

    def argmin(self: Any, axis: Any = None, fill_value: Any = None, out: Any = None, **options: Any) -> Any:
        return np.argmin(filled(self, _neutral(self, 1, fill_value)), axis, out, **options)

    def argmax(self: Any, axis: Any = None, fill_value: Any = None, out: Any = None, **options: Any) -> Any:
        return np.argmax(filled(self, _neutral(self, 0, fill_value)), axis, out, **options)

    def cumsum(self: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return _running(np.cumsum, self, 0, axis, dtype, out)

    def cumprod(self: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return _running(np.cumprod, self, 1, axis, dtype, out)

    def mean(self: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        if self._mask is nomask:
            return _reduced(np.mean, self, None, axis, out, keepdims, dtype=dtype)
        return self.sum(axis, dtype, out, keepdims) * 1.0 / self.count(axis, keepdims)

    def anom(self: Any, axis: Any = None, dtype: Any = None) -> Any:
        return self - self.mean(axis, dtype, keepdims=axis is not None)

    def var(
        self: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: Any = False
    ) -> Any:
        if self._mask is nomask:
            return _reduced(np.var, self, None, axis, out, keepdims, dtype=dtype, ddof=ddof)
        deviations = self - self.mean(axis, dtype, keepdims=True)
        squares = _unary(np.absolute, deviations) ** 2 if self.dtype.kind == "c" else deviations * deviations
        degrees = np.maximum(self.count(axis, keepdims) - ddof, 0)
        result = _binary(np.divide, squares.sum(axis, None, out, keepdims), degrees)
        if np.ndim(degrees) == 0:
            return result
        return _array(getdata(result), degrees == 0, self, is_nomask=_is_empty(degrees == 0))

    def std(
        self: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: int = 0, keepdims: Any = False
    ) -> Any:
        return _unary(np.sqrt, self.var(axis, dtype, out, ddof, keepdims))

    def argsort(self: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Array:
        return np.argsort(filled(self, np.nan if self.dtype.kind == "f" else _neutral(self, 1, None)), axis, kind)

    def sort(self: Any, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
        positions = self.argsort(axis, kind)
        getdata(self)[...] = np.take_along_axis(getdata(self), positions, axis)
        if self._mask is not nomask:
            self._mask[...] = np.take_along_axis(self._mask, positions, axis)


def _neutral(a: Any, end: int, given: Any) -> Any:
    """The least or the greatest value of the dtype, unless another filler is given."""
    return extreme_values(a.dtype)[end] if given is None else given


def _write_mask(a: Any, key: Any, value: Any) -> None:
    if a._hardmask:
        raise _hard_mask()
    if getmask(a) is nomask:  # it then shares none with its views
        a._mask = np.zeros(a.shape, bool)
    if value is not nomask and hasattr(a, "_is_nomask"):
        a._is_nomask = False
    a._mask[key] = value


def _set_mask(a: Any, mask: Array, is_nomask: Any) -> None:
    if is_traced(is_nomask) or not is_nomask:
        _write_mask(a, ..., mask)
    if is_traced(is_nomask):
        a._is_nomask = is_nomask


def _hard_mask() -> Exception:
    return unsupported("a write into an array with a hard mask", "Call its .soften_mask() outside the function.")


def _refused_if_masked(ufunc: np.ufunc, operands: Any) -> Array:
    """NumPy joins the masks of a matrix product, or of an outer one, as if it were elementwise."""
    for operand in operands:
        if np.any(_mask_of(operand)):
            raise unsupported(f"{ufunc.__name__} of masked elements", "Use np.ma.dot, or the array's .filled(0).")
    return nomask


def _by_method(name: str, a: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(asanyarray(a), name)(*args, **kwargs)


def _by_function(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    return function(asanyarray(a), *args, **kwargs)


def _functions() -> dict[str, Callable[..., Any]]:
    found: dict[str, Callable[..., Any]] = {}
    for name, theirs in vars(np.ma).items():
        if (family := type(theirs).__name__) == "_MaskedUnaryOperation":
            found[name] = functools.partial(_unary, theirs.f)
        elif family in ("_MaskedBinaryOperation", "_DomainedBinaryOperation"):
            found[name] = functools.partial(_binary, theirs.f)
    for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
        found[f"masked_{name}"] = functools.partial(_masked_if, getattr(np, name))
    for name in ("concatenate", "stack", "vstack", "hstack", "dstack", "column_stack"):
        found[name] = functools.partial(_joined, getattr(np, name))
    for name in (
        "diff",
        "clip",
        "sort",
        "expand_dims",
        "zeros_like",
        "ones_like",
        "empty_like",
        "shape",
        "ndim",
        "size",
    ):
        found[name] = functools.partial(_by_function, getattr(np, name))
    methods = [name for name, x in vars(MaskedArray).items() if callable(x) and name in np.ma.__all__]
    written = (getdata, getmask, getmaskarray, array, asarray, asanyarray, power, where, average, median, dot)
    masking = (masked_where, masked_inside, masked_outside, masked_values, masked_invalid, fix_invalid, outer)
    return {
        **{name: functools.partial(_by_method, name) for name in methods},
        **found,
        **{function.__name__: function for function in (*written, *masking)},
        "filled": _filled_or_data,
        "maximum": functools.partial(_extremum, np.greater),
        "minimum": functools.partial(_extremum, np.less),
        "append": lambda a, b, axis=None: _joined(np.concatenate, [a, b], axis),
        "count_masked": lambda arr, axis=None: np.sum(getmaskarray(arr), axis),
        "is_masked": lambda x: bool(np.any(_mask_of(x))),
        "isMaskedArray": _is_masked_array,
    }


#: By the `id` of each function of `np.ma`, its version here.
FUNCTIONS = {id(getattr(np.ma, name)): version for name, version in _functions().items()}

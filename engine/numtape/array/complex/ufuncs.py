"""Ufuncs with a complex operand or result."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.complex import arithmetic, elementary
from numtape.array.complex.convert import Parts, from_parts, handles, part_dtype, parts
from numtape.array.complex.writes import add_at, apart_from, deliver
from numtape.array.convert import as_tensor
from numtape.array.dispatch import COMPLEX, FUNCTIONS, call, name_of, with_numpy
from numtape.array.functions.common import as_array, scalar_if_0d
from numtape.array.tensor import Tensor
from numtape.errors import unsupported
from numtape.ir import DType


def _each_part(ufunc: np.ufunc) -> Callable[[Parts], Parts]:
    return lambda z: Parts(ufunc(z.re), ufunc(z.im))


def _of_truths(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *operands: ufunc(*[~arithmetic.is_zero(z) for z in operands])


def _ordered(ufunc: np.ufunc) -> Callable[[Parts, Parts], Any]:
    """By the real parts, and then by the imaginary ones. A NaN anywhere compares as false."""
    return lambda z, w: np.where(z.re == w.re, ufunc(z.im, w.im), ufunc(z.re, w.re) & ~np.isnan(z.im) & ~np.isnan(w.im))


#: Each takes the parts of its operands, and gives parts or one real Tensor.
FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.divide: arithmetic.divide,
    np.square: arithmetic.square,
    np.reciprocal: arithmetic.reciprocal,
    np.sqrt: arithmetic.sqrt,
    np.sign: arithmetic.sign,
    np.absolute: lambda z: np.hypot(*z),
    np.conjugate: lambda z: Parts(z.re, -z.im),
    np.positive: lambda z: z,
    np.negative: _each_part(np.negative),
    np.rint: _each_part(np.rint),
    np.power: elementary.power,
    np.float_power: elementary.power,
    np.exp: elementary.exp,
    np.exp2: elementary.exp2,
    np.expm1: elementary.expm1,
    np.log: elementary.log,
    np.log2: elementary.logarithm(2),
    np.log10: elementary.logarithm(10),
    np.log1p: elementary.log1p,
    np.sinh: elementary.sinh,
    np.cosh: elementary.cosh,
    np.tanh: elementary.tanh,
    np.sin: elementary.rotated(elementary.sinh),
    np.cos: elementary.cos,
    np.tan: elementary.rotated(elementary.tanh),
    np.arcsin: elementary.arcsin,
    np.arccos: elementary.arccos,
    np.arctan: elementary.rotated(elementary.arctanh),
    np.arcsinh: elementary.rotated(elementary.arcsin),
    np.arccosh: elementary.arccosh,
    np.arctanh: elementary.arctanh,
    np.equal: lambda z, w: (z.re == w.re) & (z.im == w.im),
    np.not_equal: lambda z, w: (z.re != w.re) | (z.im != w.im),
    np.isnan: lambda z: np.isnan(z.re) | np.isnan(z.im),
    np.isinf: lambda z: np.isinf(z.re) | np.isinf(z.im),
    np.isfinite: lambda z: np.isfinite(z.re) & np.isfinite(z.im),
    **{ufunc: _ordered(ufunc) for ufunc in (np.less, np.less_equal, np.greater, np.greater_equal)},
    **{ufunc: _of_truths(ufunc) for ufunc in (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)},
}

_METHODS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}

#: Up to here NumPy too computes a whole power by multiplying.
_LARGEST_WHOLE = 99


def _kind(value: Any) -> DType | type:
    """What NumPy's promotion sees of an operand."""
    if not isinstance(value, Tensor):
        return type(value)
    return type(value.dtype.type(0).item()) if value._weak and value.dtype.kind != "b" else value.dtype


@functools.lru_cache(maxsize=4096)
def _loop(ufunc: np.ufunc, kinds: tuple[DType | type, ...], dtype: DType | None, casting: Any) -> DType:
    """The dtype that NumPy computes in."""
    if ufunc.__name__.startswith("logical_"):
        return np.dtype(complex)
    if dtype is None and all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))
    signature = (*[None] * ufunc.nin, *[dtype] * ufunc.nout)
    return ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=signature, casting=casting)[0]


def _whole_exponent(value: Any) -> int | None:
    if np.ndim(value) or isinstance(value, Tensor) or not abs(value) <= _LARGEST_WHOLE:
        return None
    return int(value.real) if value == int(value.real) else None


def _evaluate(ufunc: np.ufunc, inputs: Any, dtype: Any = None, casting: str = "same_kind") -> Any:
    operands = [x if type(x) in (int, float, complex) else as_tensor(x) for x in inputs]
    loop = _loop(ufunc, tuple(map(_kind, operands)), None if dtype is None else np.dtype(dtype), casting)
    if loop.kind != "c":
        operands = [x.astype(loop) if isinstance(x, Tensor) else x for x in operands]
        return FUNCTIONS["ufunc"](ufunc, "__call__", operands, {"dtype": dtype, "casting": casting})
    if ufunc.signature is not None:
        return COMPLEX[ufunc](*[as_tensor(x).astype(np.result_type(part_dtype(loop), _unit(x))) for x in operands])
    split = [parts(x, part_dtype(loop)) for x in operands]
    exponent = _whole_exponent(inputs[1]) if FORMULAS[ufunc] is elementary.power else None
    with np.errstate(all="ignore"):  # the formulas compute branches that they then discard
        result = FORMULAS[ufunc](*split) if exponent is None else arithmetic.whole_power(split[0], exponent)
    if isinstance(result, Parts):
        return from_parts(*result)
    return scalar_if_0d(result)


def _unit(value: Any) -> complex:
    """A real factor of a product stays real, which halves the work."""
    return 1j if as_tensor(value).dtype.kind == "c" else 1


@handles("operator")
def _operator(ufunc: np.ufunc, *inputs: Any) -> Any:
    result = _ufunc(ufunc, "__call__", inputs, {})
    if all(x._weak if isinstance(x, Tensor) else type(x) in (bool, int, float, complex) for x in inputs):
        result._weak = True
    return result


@handles("ufunc")
def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    is_known = ufunc in FORMULAS or ufunc in COMPLEX
    if method == "__call__" and is_known and options.keys() <= {"dtype", "casting", "out", "where"}:
        return _call(ufunc, inputs, **options)
    if method == "outer" and ufunc in FORMULAS:
        left, right = map(as_array, inputs)
        return _ufunc(ufunc, "__call__", (left.reshape(left.shape + (1,) * right.ndim), right), options)
    if (ufunc, method) in _METHODS:
        given = {key: value for key, value in options.items() if key == "axis" or value is not None}
        return call(_METHODS[ufunc, method], inputs, {"axis": 0, **given, "out": options.get("out", (None,))[0]})
    name = f"{name_of(ufunc)}{'' if method == '__call__' else '.' + method} of complex values"
    if method == "at":
        if ufunc not in (np.add, np.subtract):
            raise unsupported(name, "Use np.add.at, or an assignment.")
        return add_at(ufunc, *inputs)
    if method == "__call__" and not is_known:  # where NumPy has no complex loop either, the error is its own
        ufunc.resolve_dtypes((*[as_tensor(x).dtype for x in inputs], *[None] * ufunc.nout))
    return with_numpy(getattr(ufunc, method), name, inputs, options)


def _call(ufunc: np.ufunc, inputs: Any, out: tuple[Any, ...] = (None,), where: Any = True, **options: Any) -> Any:
    (target,) = out
    operands = inputs if target is None else apart_from(target, inputs)
    result = _evaluate(ufunc, operands, **options)
    if target is None:
        return result if where is True else np.where(where, result, result.dtype.type(0))
    casting = options.get("casting", "same_kind")
    return deliver(result, target, casting, stretches=ufunc.signature is None, where=where)

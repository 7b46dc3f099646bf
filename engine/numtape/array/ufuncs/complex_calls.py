"""Ufuncs with a complex operand or result."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.assign import apart_from, deliver
from numtape.array.complex.convert import Parts, from_parts, parts
from numtape.array.complex.indexing import add_at
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_array, as_tensor, part_dtype, scalar_if_0d
from numtape.array.dispatch import call, qualified_name, with_numpy
from numtape.array.functions.complex_formulas import whole_power
from numtape.array.registry import Implementation, entry_of
from numtape.array.tensor import Tensor
from numtape.array.types import Args, ArrayLike, DTypeLike, Kwargs
from numtape.errors import unsupported
from numtape.ir import DType

_METHODS: dict[tuple[np.ufunc, str], Implementation] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}

#: Up to here NumPy too computes a whole power by multiplying.
_LARGEST_WHOLE = 99


def _kind(value: object) -> DType | type:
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


def _evaluate(
    ufunc: np.ufunc, inputs: Sequence[ArrayLike], dtype: DTypeLike = None, casting: Any = "same_kind"
) -> Tensor:
    operands = [x if type(x) in (int, float, complex) else as_tensor(x) for x in inputs]
    loop = _loop(ufunc, tuple(map(_kind, operands)), None if dtype is None else np.dtype(dtype), casting)
    if loop.kind != "c":
        operands = [x.astype(loop) if isinstance(x, Tensor) else x for x in operands]
        return as_tensor(ufunc(*operands, dtype=dtype, casting=casting))
    version, real = entry_of(ufunc).complex, part_dtype(loop)
    assert version is not None
    if ufunc.signature is not None:
        # A real factor of a product stays real, which halves the work.
        factors = [x.astype(loop if isinstance(x, Complex) else real) for x in map(as_tensor, operands)]
        return as_tensor(version(*factors))
    split = [parts(x, real) for x in operands]
    exponent = _whole_exponent(inputs[1]) if ufunc in (np.power, np.float_power) else None
    with np.errstate(all="ignore"):  # the formulas compute branches that they then discard
        result = version(*split) if exponent is None else whole_power(split[0], exponent)
    return from_parts(*result) if isinstance(result, Parts) else scalar_if_0d(result)


def call_operator(ufunc: np.ufunc, *inputs: ArrayLike) -> object:
    result = call_ufunc(ufunc, "__call__", inputs, {})
    if all(x._weak if isinstance(x, Tensor) else type(x) in (bool, int, float, complex) for x in inputs):
        result._weak = True
    return result


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Args, options: Kwargs) -> Any:
    is_known = entry_of(ufunc).complex is not None
    if method == "__call__" and is_known and options.keys() <= {"dtype", "casting", "out", "where"}:
        return _call(ufunc, inputs, **options)
    if method == "outer" and is_known and ufunc.signature is None:
        left, right = map(as_array, inputs)
        return call_ufunc(ufunc, "__call__", (left.reshape(left.shape + (1,) * right.ndim), right), options)
    if (ufunc, method) in _METHODS:
        given = {key: value for key, value in options.items() if key == "axis" or value is not None}
        return call(_METHODS[ufunc, method], inputs, {"axis": 0, **given, "out": options.get("out", (None,))[0]})
    name = qualified_name(ufunc) if method == "__call__" else f"{qualified_name(ufunc)}.{method}"
    name += " of complex values"
    if method == "at":
        if ufunc not in (np.add, np.subtract):
            raise unsupported(name, "Use np.add.at, or an assignment.")
        return add_at(ufunc, *inputs)
    if method == "__call__" and not is_known:  # where NumPy has no complex loop either, the error is its own
        ufunc.resolve_dtypes((*[as_tensor(x).dtype for x in inputs], *[None] * ufunc.nout))
    return with_numpy(getattr(ufunc, method), name, inputs, options)


def _call(
    ufunc: np.ufunc,
    inputs: Sequence[ArrayLike],
    out: tuple[object, ...] = (None,),
    where: ArrayLike = True,
    **options: Any,
) -> object:
    (target,) = out
    operands = inputs if target is None else _apart_from(target, inputs)
    result = _evaluate(ufunc, operands, **options)
    if target is None:
        return result if where is True else np.where(where, result, result.dtype.type(0))
    casting = options.get("casting", "same_kind")
    return deliver(result, target, casting, stretches=ufunc.signature is None, where=where)


def _apart_from(target: object, operands: Sequence[ArrayLike]) -> list[ArrayLike]:
    """As `apart_from`, by the storages of their pairs."""
    reals = [x._pairs if isinstance(x, Complex) else x for x in operands]
    apart = apart_from(target._pairs if isinstance(target, Complex) else target, reals)
    return [type(x)(as_tensor(y)) if isinstance(x, Complex) else y for x, y in zip(operands, apart, strict=True)]

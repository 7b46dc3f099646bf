"""Where Numba's types give the source of a function another meaning than it has in Python."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Scalar, is_weak
from numtape.capture.operations.numbers import GROWING

_ARITHMETIC = (*GROWING, operator.truediv)
_NUMBERS = (int, float, np.number, np.bool_, Scalar)


def operands(op: Callable[[Any, Any], Any], a: Any, b: Any) -> tuple[Any, Any]:
    """Arithmetic on integers and bools has 64 bits, and so has any with a number of Python's."""
    if op not in _ARITHMETIC or not (isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS)):
        return a, b
    kinds = {_kind(a), _kind(b)}
    if kinds <= set("biu"):
        return _widened(a, np.int64), _widened(b, np.int64)
    if "c" not in kinds and (_is_pythons(a) or _is_pythons(b)):
        return _widened(a, np.float64), _widened(b, np.float64)
    return a, b


def wrapped(op: Callable[[Any, Any], Any], a: int, b: int) -> Any:
    if op is operator.pow and b < 0:
        return a**-b if abs(a) == 1 else 0
    result = op(a, b)
    return (result + 2**63) % 2**64 - 2**63 if op in GROWING and type(result) is int else result


def _kind(number: Any) -> str:
    return "i" if isinstance(number, int) else "f" if isinstance(number, float) else str(number.dtype.kind)


def _is_pythons(value: object) -> bool:
    return type(value) in (int, float) or (isinstance(value, Scalar) and is_weak(value))


def _widened(value: Any, dtype: type[np.number]) -> Any:
    is_narrow = isinstance(value, np.generic | Scalar) and value.dtype.itemsize < 8
    return value.astype(dtype) if is_narrow else value


def with_declared_types(dispatcher: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """A signature that was written out casts the numbers that are passed and returned."""
    if getattr(dispatcher, "_can_compile", True):
        return function

    def call(*args: Any, **kwargs: object) -> Any:
        def matches(signature: Any) -> int:
            return sum(
                _dtype(x) == np.result_type(y) for x, y in zip(signature.args, args, strict=False) if _is_numeric(y)
            )

        signature = max(dispatcher.nopython_signatures, key=matches)
        return _cast(function(*map(_cast, args, signature.args), **kwargs), signature.return_type)

    return call


def _is_numeric(value: object) -> bool:
    return isinstance(value, int | float | complex) or hasattr(value, "dtype")


def _dtype(declared: Any) -> np.dtype | None:
    element = getattr(declared, "dtype", declared)
    return np.dtype(element.name) if hasattr(element, "bitwidth") else None


def _cast(value: object, declared: Any) -> Any:
    return cast(value, declared.name) if hasattr(declared, "bitwidth") else value


def declared_locals(dispatcher: Any) -> tuple[tuple[str, str], ...]:
    """The numbers among its `locals=`, each with the name of its dtype."""
    declared = getattr(dispatcher, "locals", {})
    return tuple((name, kind.name) for name, kind in declared.items() if hasattr(kind, "bitwidth"))


def cast(value: Any, dtype: str) -> Any:
    if not isinstance(value, _NUMBERS) or np.result_type(value) == dtype:
        return value
    return value.astype(dtype) if isinstance(value, Scalar) else np.asarray(value).astype(dtype)[()]

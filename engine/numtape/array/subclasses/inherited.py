"""What a subclass inherits from `ndarray`, for an Instance."""

from __future__ import annotations

import builtins
import copy
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy._core import _methods

from numtape.array.base import ArrayBase, is_subclass
from numtape.array.registry import Implementation
from numtape.array.subclasses import protocols
from numtape.array.subclasses.instance import (
    MISSING,
    Hooks,
    Instance,
    bare,
    call_method,
    class_of,
    derived,
    follow,
    has_own,
    lookup,
    run,
    unhooked,
)
from numtape.array.tensor import Scalar
from numtape.array.types import Args, Kwargs
from numtape.array.ufuncs.calls import ARITHMETIC, POWERS
from numtape.errors import message, unsupported

_ARITHMETIC = {
    **ARITHMETIC,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "ge": np.greater_equal,
    "gt": np.greater,
}
UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
CONVERSIONS: dict[str, Any] = {"float": float, "int": int, "complex": complex, "bool": bool, "index": operator.index}
#: For each binary operator, the method that Python tries on the right operand.
SWAPPED: dict[str, str] = {
    **{name: f"r{name}" for name in _ARITHMETIC},
    "lt": "gt",
    "le": "ge",
    "eq": "eq",
    "ne": "ne",
    "ge": "le",
    "gt": "lt",
}
#: The methods that NumPy writes with ufuncs, as it writes them.
_SOURCES: dict[str, Any] = {
    **{name: getattr(_methods, f"_{name}") for name in ("sum", "prod", "mean", "var", "std", "clip", "any", "all")},
    **{name: getattr(_methods, f"_a{name}") for name in ("max", "min")},
    "conj": np.conjugate,
    "conjugate": np.conjugate,
    "cumsum": lambda a, axis=None, dtype=None, out=None: _running(np.add, a, axis, dtype, out),
    "cumprod": lambda a, axis=None, dtype=None, out=None: _running(np.multiply, a, axis, dtype, out),
}


@functools.lru_cache(maxsize=1024)
def find(name: str) -> Any:
    if name in vars(_Written) and callable(vars(_Written)[name]):
        return vars(_Written)[name]
    if (found := vars(np.ndarray).get(name)) is None:
        return MISSING
    if name == "__array_priority__":
        return 0.0
    if not callable(found):
        return property(functools.partial(_attribute, name), functools.partial(_set_attribute, name))
    return _operator(name.strip("_")) if name.startswith("__") else _method(name)


def _attribute(name: str, self: Instance) -> Any:
    value = run(getattr, bare(self), name)
    return derived(value, class_of(self), self) if name in ("T", "mT", "real", "imag") else value


def _set_attribute(name: str, self: Instance, value: Any) -> None:
    if name != "shape":
        return run(setattr, bare(self), name, bare(value))  # type: ignore[no-any-return]
    if self._nt_original is not None:
        raise unsupported(f"assigning this {class_of(self).__name__}'s .shape", "Write x = x.reshape(shape).")
    object.__setattr__(self, "_nt_elements", run(bare(self).reshape, value, copy=False))


def _method(name: str) -> Implementation:
    def of_elements(elements: Any, *args: Any, **kwargs: Any) -> Any:
        return run(getattr(elements, name), *args, **kwargs)

    def method(*args: Any, **kwargs: Any) -> Any:
        return protocols.as_numpy_does(getattr(np.ndarray, name), of_elements, _SOURCES.get(name), args, kwargs)

    return method


def _running(ufunc: np.ufunc, a: Instance, axis: int | None, dtype: Any, out: Any) -> Any:
    a = a if axis is not None else find("ravel")(a)
    return run(ufunc.accumulate, a, axis=axis or 0, dtype=dtype, **({} if out is None else {"out": out}))


def _operator(name: str) -> Any:
    if name in UNARY:
        return lambda self: run(UNARY[name], self)
    if name in CONVERSIONS:
        return lambda self: run(CONVERSIONS[name], bare(self))
    if name in _ARITHMETIC or name in COMPARISONS:
        return lambda self, other, modulus=None: operate((_ARITHMETIC | COMPARISONS)[name], self, other)
    if name[0] == "r" and name[1:] in _ARITHMETIC:
        return lambda self, other: operate(_ARITHMETIC[name[1:]], other, self)
    if name[0] == "i" and name[1:] in _ARITHMETIC:
        return lambda self, other: operate(_ARITHMETIC[name[1:]], self, other, out=(self,))
    return MISSING


def operate(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    """An operator of `ndarray`, which gives way to an operand that asks for that."""
    for other, own in ((b, a), (a, b)):
        if getattr(class_of(other), "__array_ufunc__", MISSING) is None or other is None or isinstance(other, str):
            return NotImplemented
        is_foreign = not hasattr(type(other), "__array_ufunc__") and not isinstance(other, np.generic)
        if is_foreign and getattr(other, "__array_priority__", -math.inf) > getattr(own, "__array_priority__", 0):
            return NotImplemented
    if ufunc is np.power and type(b) in (int, float) and b in POWERS and (b == 2 or bare(a).dtype.kind in "fc"):
        return run(POWERS[b], a, **options)
    return run(ufunc, a, b, **options)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | ArrayBase) and not isinstance(value, Scalar)


@unhooked
def view(array: Any, dtype: Any = None, type: Any = None) -> Any:
    """`ndarray.view`, for any kind of array."""
    if type is None and isinstance(dtype, builtins.type) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    elements = bare(array)
    elements = run(operator.getitem, elements, ...) if dtype is None else run(elements.view, dtype)
    kind = type or class_of(array)
    if kind is np.ndarray:
        return elements
    if not is_subclass(kind):
        raise unsupported(f"traced values in a {kind.__name__}", "Keep them in a plain array.")
    return derived(elements, kind, array)


class _Written:
    """The methods that need more than the class of their result."""

    view: Callable[..., Any] = view

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        return run(np.array, bare(self), dtype, copy=copy)

    def __array_finalize__(self: Any, parent: object) -> None:
        pass

    def __array_wrap__(self: Any, array: Any, context: object = None, return_scalar: bool = False) -> Any:
        return array if class_of(array) is class_of(self) else derived(bare(array), class_of(self), self)

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = (*inputs, *options.get("out", ()))
        if any(isinstance(x, Instance) and has_own(class_of(x), "__array_ufunc__") for x in operands):
            return NotImplemented
        return protocols.call_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self: Any, function: Any, types: object, args: Args, kwargs: Kwargs) -> Any:
        return protocols.call_implementation(function, args, kwargs)

    def __getitem__(self: Any, key: Any) -> Any:
        part = run(operator.getitem, bare(self), bare(key))
        return derived(part, class_of(self), self) if is_array(part) else part

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        run(operator.setitem, bare(self), bare(key), bare(value))

    def __setattr__(self: Any, name: str, value: Any) -> None:
        found = lookup(class_of(self), name)
        if isinstance(found, property) and found.fset is not None:
            follow(found.fset, self, value)
        elif isinstance(found, property):
            raise AttributeError(message(f"property {name!r} of {class_of(self).__name__!r} object has no setter"))
        elif hasattr(found, "__set__"):
            run(found.__set__, self, value)
        else:
            Hooks.changing(vars(self), f"assigns to {class_of(self).__name__}.{name}")
            run(operator.setitem, vars(self), name, value)

    def __len__(self: Any) -> Any:
        return run(len, bare(self))

    def __iter__(self: Any) -> Iterator[Any]:
        return (call_method(self, "__getitem__", position) for position in range(len(bare(self))))

    def __contains__(self: Any, value: Any) -> Any:
        return run(np.any, protocols.binary("eq", self, value))

    def __copy__(self: Any) -> Any:
        return derived(run(np.copy, bare(self)), class_of(self), self)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return copy.copy(self)

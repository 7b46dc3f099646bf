"""SciPy finds the answer: at once, or in a trace by a callback that hands it the user's functions compiled."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np
from scipy.optimize import OptimizeResult

from numtape.array import Tensor
from numtape.capture import call_captured
from numtape.capture.escapes.failures import check
from numtape.capture.escapes.opaque_calls import Opaque
from numtape.errors import needs_python
from numtape.ir import Array, Type
from numtape.solvers.optimize.arguments import UserFunction, constant, mapped
from numtape.solvers.running import in_python
from numtape.tape import context, left_to_python
from numtape.tracing.outlines import Outline

#: Makes an argument of SciPy's from the operands of the callback.
_Maker = Callable[[Sequence[Array]], Any]


def by_scipy(
    solve: Callable[..., Any], arguments: dict[str, Any], like: Callable[[], dict[str, Any]], *, prints: object = False
) -> Any:
    """`solve(**arguments)` without derivatives, which is a dict.

    A trace must know the result's types beforehand. There it has a "message" and the fields of which `like` gives
    examples, and any other leaves the call to Python.
    """
    if context.staging is None:
        return solve(**mapped(_for_scipy, arguments))
    if prints:
        raise left_to_python("a solver that prints", "Turn off its disp or verbose.")
    operands: list[Any] = []
    template = mapped(functools.partial(_deferred, operands), arguments)
    examples = like()
    outline, _ = Outline.of(examples)

    def run(*arrays: Array) -> Any:
        return solve(**mapped(lambda x: x.make(arrays) if isinstance(x, _Deferred) else x, template))

    def fields(*arrays: Array) -> list[Any]:
        result = run(*arrays)
        are_there = [_is_like(result.get(key), x) for key, x in examples.items()]
        pairs = zip(examples.items(), are_there, strict=True)
        return [are_there, *(result[key] if is_there else x for (key, x), is_there in pairs)]

    types = [Type((len(examples),), np.dtype(bool)), *(slot.type for slot in outline.slots)]
    are_there, *values = in_python(fields, types, *operands)
    found = outline.build(values) | {"message": text_from(lambda *arrays: run(*arrays)["message"], *operands)}
    return TracedResult(found, dict(zip(examples, are_there, strict=True)))


def text_from(function: Callable[..., str], *operands: Tensor) -> Opaque:
    """In a trace, a text that depends on these values. It is made only if it is used."""
    return Opaque(str, function, list(operands), needs_python("this use of a solver's message", "Print it."))


def _for_scipy(leaf: Any) -> Any:
    if isinstance(leaf, UserFunction):
        return lambda *args: constant(leaf.as_written(*args))
    if isinstance(leaf, FunctionType | MethodType | functools.partial):  # SciPy reads the signature of a callback
        return functools.wraps(leaf)(lambda *args, **kwargs: constant(call_captured(leaf, *args, **kwargs)))
    return constant(leaf)


@dataclass
class _Deferred:
    make: _Maker


def _deferred(operands: list[Any], leaf: Any) -> Any:
    """What stands for a leaf until the graph runs. It adds to the operands."""
    start = len(operands)
    if isinstance(leaf, Tensor):
        operands.append(constant(leaf))
        return _Deferred(lambda arrays: arrays[start][()])
    if isinstance(leaf, UserFunction):
        operands += constant(leaf.closed[1])
        return _Deferred(functools.partial(_compiled, leaf, slice(start, len(operands))))
    if callable(leaf):
        raise left_to_python("a solver with a callback, or with a method of the user's")
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf  # the function may yet write into it


def _compiled(function: UserFunction, closure: slice, arrays: Sequence[Array]) -> Callable[..., Any]:
    closed, shapes = function.closed[0], list(map(np.shape, function.examples))

    def call(*given: Any) -> Any:
        if list(map(np.shape, given)) != shapes or any(map(np.iscomplexobj, given)):
            raise needs_python("a solver that calls its function on complex numbers, or on other shapes")
        results = [x[()] for x in closed.on_arrays(*given, *arrays[closure])]
        return tuple(results) if function.has_several else results[0]

    return call


def _is_like(value: Any, example: Any) -> bool:
    is_numeric = isinstance(value, np.ndarray | np.generic | int | float)
    return is_numeric and np.shape(value) == np.shape(example) and not np.iscomplexobj(value)


class TracedResult(OptimizeResult):  # type: ignore[misc]
    """Which fields SciPy gives depends on its version, on the method and on the data. So each read is checked."""

    def __init__(self, fields: Mapping[str, Any], are_there: Mapping[str, Any]) -> None:
        super().__init__(fields)
        object.__setattr__(self, "_are_there", are_there)  # any other attribute is a field

    def __getitem__(self, key: str) -> Any:
        check(self._are_there.get(key, True), needs_python(f"the {key} of this solver's result"))
        return super().__getitem__(key)

    def __missing__(self, key: str) -> NoReturn:
        if key.startswith("_"):
            raise KeyError(key)
        raise left_to_python(f"the {key} of a solver's result")

    def __contains__(self, key: str) -> bool:
        return self[key] is not None

    def get(self, key: str, default: object = None) -> Any:
        return self[key]

    def _needs_every_field(self, *args: object) -> NoReturn:
        raise left_to_python("this use of a solver's whole result", "Take the fields that are needed.")

    keys = values = items = copy = __iter__ = __len__ = __repr__ = __reduce_ex__ = _needs_every_field


def taken(result: dict[str, Any], *keys: str) -> list[Any]:
    """These fields, which the result then lacks."""
    values = [result[key] for key in keys]
    for key in keys:
        del result[key]
    return values

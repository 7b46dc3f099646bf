"""Asks NumPy what a function does with a subclass, by calling it on made-up arrays of the same shapes.

Some functions drop the class, some keep it, and some call its methods. A table of that would be long, and would differ
between releases of NumPy.
"""

from __future__ import annotations

import functools
import math
import warnings
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from numtape.array.base import is_subclass
from numtape.array.convert import HARMLESS
from numtape.array.lengths import dims_of
from numtape.array.subclasses.instance import Instance, bare, class_of, has_own
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import Args, Kwargs
from numtape.ir import DType, Shape
from numtape.ir.dimensions import bounded

RUNS_OWN_CODE, FAILS = object(), object()


class Descent(NamedTuple):
    """A result has the class of one of the arguments."""

    #: That of the argument, among the instances.
    position: int
    #: How many arrays NumPy has made on the way from it. None if the result only has its class.
    steps: int | None
    #: Whether the last step was the class's own `__array_wrap__`.
    is_wrapped: bool


class _Outline(NamedTuple):
    shape: Shape
    dtype: DType
    #: None for a scalar.
    kind: type | None


class _OwnCode(Exception):
    pass


def outcome_of(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """None for a plain result, a Descent, a tuple of these, `RUNS_OWN_CODE` or `FAILS`."""
    try:
        return _outcome(function, _outline(args), _outline(tuple(kwargs.items())))
    except _OwnCode:
        return RUNS_OWN_CODE
    except Exception:
        return FAILS


def _outline(value: Any) -> Any:
    """Hashable, and without elements."""
    if type(value) in (list, tuple):
        return type(value), *map(_outline, value)
    if callable(value) and not isinstance(value, type | Instance):  # it must not see the made-up arrays
        raise _OwnCode
    array = bare(value)
    if hasattr(array, "iloc") or hasattr(array, "dims"):
        return _Outline(array.shape, np.dtype(float), np.ndarray)
    if not isinstance(array, np.ndarray | Tensor):
        return 0.5 if type(value) is float else value
    kind = class_of(value) if isinstance(value, Instance) else None if isinstance(value, Scalar) else np.ndarray
    return _Outline(bounded(dims_of(array)), array.dtype, kind)


@functools.lru_cache(maxsize=4096)
def _outcome(function: Any, args: Any, kwargs: Any) -> Any:
    kinds: list[type] = []
    args, kwargs = _made_up(args, kinds), dict(_made_up(kwargs, kinds))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return _descent(function(*args, **kwargs), kinds if isinstance(function, FunctionType) else None)


def _made_up(outline: Any, kinds: list[type]) -> Any:
    """Matrices are regular, vectors increase, and integers in arrays are in range as positions."""
    if type(outline) is tuple:
        return outline[0](_made_up(part, kinds) for part in outline[1:])
    if not isinstance(outline, _Outline):
        return outline
    shape, dtype, kind = outline
    array: Any = np.full(shape, dtype.kind == "b" or kind is None, dtype)
    if dtype.kind in "fc":
        array[...] = (
            np.eye(shape[-2], shape[-1]) if len(shape) > 1 else np.linspace(0.5, 1, math.prod(shape)).reshape(shape)
        )
    if kind is None or kind is np.ndarray:
        return array if kind else array[()]
    probe = np.ndarray.view(array, _probe_class(kind, len(kinds)))
    probe.steps = 0
    kinds.append(kind)
    return probe


def _descent(result: Any, kinds: list[type] | None) -> Any:
    if isinstance(result, list | tuple):
        parts = tuple(_descent(part, kinds) for part in result)
        return parts if any(parts) else None
    if not isinstance(result, _Probe):
        if is_subclass(type(result)):  # the function has chosen a class by itself
            raise _OwnCode
        return None
    if kinds and (result.steps or 0) > 1 and issubclass(kinds[result.position], np.matrix | np.ma.MaskedArray):
        raise _OwnCode  # each step may change the shape or the mask
    return Descent(result.position, result.steps, result.is_wrapped)


class _Probe(np.ndarray):
    position: int
    steps: int | None
    is_wrapped = False

    def __array_finalize__(self, parent: object) -> None:
        self.steps = (parent.steps or 0) + 1 if isinstance(parent, _Probe) else None
        super().__array_finalize__(parent)  # type: ignore[arg-type]


def _stop(*args: object, **kwargs: object) -> NoReturn:
    raise _OwnCode


def _wrap(self: _Probe, array: Any, context: object = None, return_scalar: bool = False) -> Any:
    if context is not None:
        raise _OwnCode
    result: Any = np.ndarray.__array_wrap__(self, np.asarray(array))
    result.is_wrapped = True
    return result


def own_names(kind: type) -> tuple[str, ...]:
    """Those of an ndarray's attributes in which the class may compute something else."""
    names = (name for name in vars(np.ndarray) if name not in (*HARMLESS, "shape", "dtype") or name == "__array_wrap__")
    return tuple(name for name in names if has_own(kind, name))


@functools.lru_cache(maxsize=1024)
def _probe_class(kind: Any, position: int) -> type[_Probe]:
    traps: dict[str, Any] = {x: _stop if callable(getattr(np.ndarray, x)) else property(_stop) for x in own_names(kind)}
    if "__array_wrap__" in traps:
        traps["__array_wrap__"] = _wrap
    priority = kind.__array_priority__ if has_own(kind, "__array_priority__") else 0.0
    bases = (_Probe, np.matrix) if issubclass(kind, np.matrix) else (_Probe,)  # NumPy's functions ask for that class
    return type("Probe", bases, {**traps, "position": position, "__array_priority__": priority})

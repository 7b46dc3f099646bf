"""Tells the containers that have labels, and hands their operations to `tables` or to their own library.

Nothing here imports pandas. `tables` does, and so is imported only once one of pandas' objects has turned up.
"""

import enum
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from numtape.array.base import TensorBase, is_subclass
from numtape.array.types import Args, Kwargs
from numtape.errors import unsupported

_LABEL_ATTRIBUTES = ("dims", "coords", "index", "columns", "labels", "axes")


class Carrier:
    """One of pandas' containers, or a stand-in for one, that holds a Tensor."""

    ndim: int

    def _unlabelled(self) -> Any:
        """What `np.asarray` would give, as a Tensor. It must not be written."""
        raise NotImplementedError

    def _as_leaf(self) -> Any:
        """What a transform hands on for one that is no table."""
        return self._unlabelled()


class LabelLibrary(enum.Enum):
    PANDAS = enum.auto()
    #: Its arrays hold a Tensor as they hold any array that follows NumPy's protocols.
    XARRAY = enum.auto()
    #: Another whose arrays compute ufuncs in their own way.
    OTHER = enum.auto()


@functools.lru_cache(maxsize=1024)
def library_of(kind: type) -> LabelLibrary | None:
    """None for a class that means no more to a ufunc than its elements do."""
    takes_ufuncs = getattr(kind, "__array_ufunc__", None) is not None
    if issubclass(kind, TensorBase | np.ndarray | np.generic) or not takes_ufuncs:
        return None
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if issubclass(kind, Carrier) or "pandas" in packages:
        is_index = hasattr(kind, "get_loc")
        return LabelLibrary.PANDAS if hasattr(kind, "ndim") and not is_index else None
    if "xarray" in packages:
        return LabelLibrary.XARRAY
    return LabelLibrary.OTHER if hasattr(kind, "__array__") and not hasattr(kind, "__cuda_array_interface__") else None


@functools.lru_cache(maxsize=1024)
def is_table_class(kind: type) -> bool:
    """Whether it is pandas' Series or DataFrame, or a subclass."""
    return any(base.__name__ == "NDFrame" and base.__module__.startswith("pandas.") for base in kind.__mro__)


@functools.lru_cache(maxsize=1024)
def is_container_class(kind: type) -> bool:
    """Whether a transform takes it apart, into arrays and labels."""
    if is_subclass(kind):
        return True
    return is_table_class(kind) or (library_of(kind) is LabelLibrary.XARRAY and hasattr(kind, "to_dataset"))


#: Every op asks, so the classes without labels are known at a glance. They join when first seen.
_BARE: set[type] = set()


def any_labelled(values: Iterable[Any]) -> bool:
    for value in values:
        if type(value) not in _BARE:
            if library_of(value.__class__) is not None:
                return True
            if type(value) not in (list, tuple):
                _BARE.add(type(value))
    return False


def any_nested(values: Iterable[Any]) -> bool:
    """Like `any_labelled`, which also looks into lists and tuples."""
    for value in values:
        if type(value) in _BARE:
            continue
        if any_nested(value) if type(value) in (list, tuple) else any_labelled([value]):
            return True
    return False


def has_labels(value: Any) -> bool:
    """Whether a Tensor in the place of this array-like would have other subscripts or reductions."""
    if isinstance(value, TensorBase | np.ndarray | np.generic | float):
        return False
    found = (getattr(value, name, None) for name in _LABEL_ATTRIBUTES)
    return library_of(value.__class__) is not None or any(x is not None and not callable(x) for x in found)


def carries_tensor(value: Any) -> bool:
    if isinstance(value, Carrier):
        return True
    # `.data` would load a variable that is still on the disk.
    is_array = library_of(value.__class__) is LabelLibrary.XARRAY and hasattr(type(value), "variable")
    variable = value.variable if is_array else None
    return isinstance(getattr(variable, "_data", None), TensorBase)


def unlabelled(value: Any) -> Any:
    """The Tensor in a labelled container. Any other value is returned as it is."""
    if type(value) in _BARE or not carries_tensor(value):
        return value
    return value._unlabelled() if isinstance(value, Carrier) else value.data


def as_elements(value: Any) -> Any:
    """`value`, with an array or a Tensor for each labelled container in it, as a NumPy function would see it."""
    if type(value) in (list, tuple):
        return type(value)(map(as_elements, value))
    if not any_labelled([value]):
        return value
    return unlabelled(value) if carries_tensor(value) else np.asarray(value)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Args, options: Kwargs) -> Any:
    """A ufunc of Tensors and labelled containers."""
    others = [x for x in inputs if library_of(x.__class__) in (LabelLibrary.XARRAY, LabelLibrary.OTHER)]
    if not others:
        from numtape.array.tables import operators

        return operators.apply_ufunc(ufunc, method, inputs, options)
    remedy = "Convert it with np.asarray, which drops its labels and no longer skips NaN."
    refusal = f"{ufunc.__name__} of a Tensor and a {type(others[0]).__name__}"
    if any(is_table_class(x.__class__) for x in inputs):
        raise unsupported(f"{ufunc.__name__} of a pandas table and a {type(others[0]).__name__}", remedy)
    try:
        result = others[0].__array_ufunc__(ufunc, method, *inputs, **options)
    except (TypeError, NotImplementedError) as error:
        raise unsupported(refusal, remedy) from error
    if result is NotImplemented:
        raise unsupported(refusal, remedy)
    return result


def is_called_by_xarray() -> bool:
    """Whether xarray has called the function that asks."""
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("xarray.")


def call_method(function: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """A function that `calls_method`, with a labelled first argument."""
    first = args[0]
    if is_table_class(first.__class__):
        from numtape.array.tables import containers

        first = containers.as_traced(first)
    return function.__wrapped__(first, *args[1:], **kwargs)  # type: ignore[attr-defined]

"""Sparse matrices in rewritten code.

One of SciPy's may come to hold traced values. If they are in its `data`, a `TracedSparse` stands in for it at each use.
A write that changes its pattern turns the object itself into one.
"""

from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from numtape.array.escape import OWN_RULE
from numtape.array.registry import resolve
from numtape.capture.effects import is_outside, made
from numtape.capture.escapes import opaque_calls
from numtape.capture.escapes.values import beside_traced, current, is_tensor, use
from numtape.capture.introspection import purity
from numtape.capture.operations.arguments import changing_opaquely, writable
from numtape.errors import TraceEscapeError, message
from numtape.scipy.sparse import sparse_operator
from numtape.scipy.sparse.arguments import LISTED_FORMATS, is_sparse
from numtape.scipy.sparse.functions import has_traced_entries, with_data
from numtape.scipy.sparse.traced import TracedSparse, is_any_sparse

Operator = Callable[[Any, Any], Any]

#: The attributes of a matrix that are computed from its `data`.
VIEWS = ("T", "real", "imag")


def lifted(value: Any) -> Any:
    """`value`, with a `TracedSparse` for each of SciPy's matrices in it whose `data` is traced."""
    if type(value) in (list, tuple):
        parts = list(map(lifted, value))
        return value if all(a is b for a, b in zip(parts, value, strict=True)) else type(value)(parts)
    if is_sparse(value) and is_tensor(data := current(getattr(value, "data", None))):
        use([part for name, part in vars(value).items() if name != "data"])
        return with_data(value, data)
    return value


def as_scipy_has_it(value: object) -> object:
    """For `isinstance` and `type`."""
    return value.scipy_class((1, 1)) if isinstance(value, TracedSparse) else value


def meet(matrix: object, *others: object) -> bool:
    """Whether it is a sparse matrix, and it or one of the others is traced."""
    return is_any_sparse(matrix) and has_traced_entries(lifted(current((matrix, *others))))


def operand(value: object) -> Any:
    if isinstance(value, TracedSparse) and not is_outside(value):  # all that it holds is guarded already
        return value
    return use(lifted(value))


def takes_operator(a: object, b: object) -> bool:
    """A traced integer is no entry, but may be multiplied by a constant matrix."""
    return (is_any_sparse(a) or is_any_sparse(b)) and any(map(_is_traced, lifted((a, b))))


def _is_traced(value: object) -> bool:
    return is_tensor(value) or isinstance(value, TracedSparse)


def binary(op: Operator, a: object, b: object) -> Any:
    return made(sparse_operator(op, *(operand(x) if is_any_sparse(x) else beside_traced(x) for x in (a, b))))


def in_place(op: Operator, target: Any, value: object) -> Any:
    if not TracedSparse.works_in_place(target, op, value := operand(value)):
        return binary(op, target, value)
    write(target, lambda matrix: matrix.update(op, value))
    return target


def write(target: Any, change: Callable[[TracedSparse], object]) -> None:
    if isinstance(target, TracedSparse):
        changing_opaquely(target)
        change(target)
        return
    before = TracedSparse.of(operand(target))
    change(after := before.copy())
    values = after.entries.values
    if target.format in LISTED_FORMATS and after.entries.lies_as(before.entries) and len(target.data) == len(values):
        writable(target.data, values)[...] = values
    else:
        changing_opaquely(target)
        after.become(target)


def concerns(function: object, args: tuple[Any, ...]) -> bool:
    """Whether it is a method of a sparse matrix, a ufunc of one, or a function of `scipy.sparse`."""
    if type(function) is np.ufunc:
        return len(args) == 1 and meet(args[0])
    is_scipys = str(getattr(function, "__module__", "")).startswith(("scipy.sparse", "scipy._lib._sparse"))
    return is_scipys or (type(function) is MethodType and is_any_sparse(function.__self__))


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NotImplemented if nothing is traced, or numtape has no version."""
    if type(function) is np.ufunc:
        with np.errstate(all="ignore"):
            keeps_zeros = function(0.0) == 0 and not kwargs
        return made(operand(args[0]).mapped(function)) if keeps_zeros else NotImplemented
    owner = function.__self__ if type(function) is MethodType else None
    if is_any_sparse(owner):
        if not meet(owner, *args, *kwargs.values()):
            return NotImplemented
        if purity.kind_of(function) is purity.Kind.CHANGES:
            return write(owner, lambda matrix: _run(getattr(matrix, function.__name__), args, kwargs))
        is_ours = isinstance(owner, TracedSparse)
        return _run(function if is_ours else getattr(TracedSparse.of(operand(owner)), function.__name__), args, kwargs)
    version, values = resolve(function).real, lifted(current((*args, *kwargs.values())))
    return _run(version, args, kwargs) if version and has_traced_entries(values) else NotImplemented


def _run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = function(*map(operand, args), **{key: operand(x) for key, x in kwargs.items()})
    is_old = any(result is x for x in (getattr(function, "__self__", None), *args))  # as `tocsr` may give
    return result if is_old else made(result)


def proxy(value: object) -> object:
    """For any other function of SciPy's: its own matrix, from which results without a derivative can still be had."""
    if not isinstance(value := lifted(value), TracedSparse):
        return value
    kind, build, operands = value.recipe()
    refusal = TraceEscapeError(message("SciPy's functions lose the derivative by a sparse matrix's entries.", OWN_RULE))
    return opaque_calls.deferred(kind, build, operands, {}, refusal)

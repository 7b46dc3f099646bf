"""The classes and functions of `scipy.sparse`, for traced entries. SciPy's own check and lay out the pattern."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.functions.common import is_tracked
from numtape.array.registry import implements
from numtape.array.subclasses import bare
from numtape.errors import message, unsupported
from numtape.scipy.sparse.arguments import LISTED_FORMATS, constant, dense, scipy_sparse, stored_entries
from numtape.scipy.sparse.traced import Numbering, TracedSparse, is_any_sparse

Version = Callable[..., Any]

FORMATS = (*LISTED_FORMATS, "dia", "bsr", "lil", "dok")


def has_traced_entries(value: Any) -> bool:
    """Whether it is or holds a matrix with traced entries, or values that would be such."""
    if type(value) in (list, tuple):
        return any(map(has_traced_entries, value))
    if isinstance(value := bare(value), Tensor):
        return value.dtype.kind in "fc" and is_tracked(value)
    return isinstance(value, TracedSparse)


def with_data(matrix: Any, data: Tensor) -> TracedSparse:
    """One of SciPy's, as if this were its `data`."""
    numbering, model = Numbering(), copy.copy(matrix)
    model.data = numbering.number(data)
    if model.format not in LISTED_FORMATS:
        return numbering.take(model)
    traced = TracedSparse.of(model)
    traced.data = data
    return traced


def _replaces(*names: str) -> Callable[[Version], Version]:
    """The version is handed SciPy's function before the arguments."""

    def decorate(version: Version) -> Version:
        for name in names:
            implements(f"scipy.sparse.{name}", joins_arrays=True)(functools.partial(_call, version, name))
        return version

    return decorate


def _call(version: Version, name: str, /, *args: object, **kwargs: object) -> Any:
    if not has_traced_entries([*args, *kwargs.values()]):
        return NotImplemented
    return version(functools.reduce(getattr, name.split("."), scipy_sparse()), *args, **kwargs)


def _as_type(matrix: TracedSparse, dtype: Any) -> TracedSparse:
    return matrix if dtype is None else matrix.astype(dtype, copy=False)


@_replaces(*(f"{format}_{kind}" for format in FORMATS for kind in ("array", "matrix")))
def _construct(kind: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False, **options: Any) -> Any:
    format, is_matrix, shape = kind.__name__[:3], issubclass(kind, scipy_sparse().spmatrix), constant(shape)
    if type(arg1) is tuple and format not in LISTED_FORMATS:
        return _as_type(_from_blocks(kind, *arg1, shape=shape, **options), dtype)
    if options:
        raise unsupported(f"{', '.join(options)} in this call of {kind.__name__} with traced entries")
    if type(arg1) is not tuple:
        source = TracedSparse.of(arg1 := arg1 if is_any_sparse(arg1) else dense(arg1))
        own_shape = arg1.shape if arg1.ndim == 1 and not is_matrix else source.entries.shape
        if shape is not None and tuple(shape) != own_shape:
            raise ValueError(message(f"inconsistent shapes: {shape} != {own_shape}"))
        entries = source.asformat(format, copy).entries
        return _as_type(TracedSparse(*entries[:3], own_shape, format, is_matrix, entries.surplus), dtype)
    values, pattern = as_tensor(dense(arg1[0])), constant(arg1[1:])
    own_format = format if len(pattern) == 2 else "coo"  # the others would merge the entries that repeat
    layout = getattr(scipy_sparse(), own_format + kind.__name__[3:])((np.ones(values.shape), *pattern), shape=shape)
    entries = stored_entries(layout)
    values = values[: len(entries.rows)].astype(dtype or values.dtype, copy=copy)
    return TracedSparse(values, entries.rows, entries.columns, layout.shape, own_format, is_matrix).asformat(format)


# The functions that only move entries.


@_replaces("spdiags")
def _from_blocks(function: Version, data: Any, *pattern: Any, **options: Any) -> Any:
    numbering = Numbering()
    return numbering.take(function(*_grouped(function, numbering.number(data), *constant(pattern)), **options))


def _grouped(function: Version, *arguments: Any) -> tuple[Any, ...]:
    """A class takes them as one tuple."""
    return (arguments,) if isinstance(function, type) else arguments


@_replaces("tril", "triu")
def _triangle(function: Version, A: Any, k: int = 0, format: str | None = None) -> Any:
    numbering = Numbering()
    return numbering.take(function(numbering.number(A), constant(k), format))


@_replaces("diags", "diags_array")
def _diags(
    function: Version, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    numbering, (offsets, shape) = Numbering(), constant((offsets, shape))
    numbers = list(map(numbering.number, diagonals)) if np.ndim(offsets) else numbering.number(diagonals)
    return _as_type(numbering.take(function(numbers, offsets=offsets, shape=shape, format=format)), dtype)


@_replaces("hstack", "vstack", "block_diag")
def _stack(function: Version, blocks: Any = None, format: Any = None, dtype: Any = None, *, mats: Any = None) -> Any:
    numbering = Numbering()
    numbers = list(map(numbering.number, mats if blocks is None else blocks))
    return _as_type(numbering.take(function(numbers, format=format)), dtype)


@_replaces("bmat", "block_array")
def _grid(function: Version, blocks: Any, format: str | None = None, dtype: Any = None) -> Any:
    numbering = Numbering()
    numbers = [[None if block is None else numbering.number(block) for block in row] for row in blocks]
    return _as_type(numbering.take(function(numbers, format=format)), dtype)


# Products and norms


@_replaces("kron")
def _kron(_: Version, A: Any, B: Any, format: str | None = None) -> TracedSparse:
    left, right = TracedSparse.of(A), TracedSparse.of(B)
    if 1 in (left.ndim, right.ndim):
        raise unsupported("kron of a sparse vector and traced entries", "Reshape it to a matrix.")
    is_matrix = all(x.is_matrix for x, given in ((left, A), (right, B)) if is_any_sparse(given))
    entries = left.entries.kron(right.entries)
    return TracedSparse(*entries[:4], "coo", is_matrix, entries.surplus).asformat(format)


@_replaces("kronsum")
def _kronsum(function: Version, A: Any, B: Any, format: str | None = None) -> Any:
    (m, m_across), (n, n_across) = np.shape(A), np.shape(B)
    if (m, n) != (m_across, n_across):
        raise ValueError(message(f"kronsum needs square matrices, not shapes {np.shape(A)} and {np.shape(B)}."))
    is_matrix = all(TracedSparse.of(x).is_matrix for x in (A, B) if is_any_sparse(x))
    identity = functools.partial(scipy_sparse().eye if is_matrix else scipy_sparse().eye_array, dtype=np.int8)
    return (_kron(function, identity(n), A) + _kron(function, B, identity(m))).asformat(format)


@_replaces("linalg.matrix_power")
def _matrix_power(_: Version, A: TracedSparse, power: int) -> Any:
    return A.matrix_power(power)


@_replaces("linalg.norm")
def _norm(_: Version, x: Any, ord: Any = None, axis: int | None = None) -> Any:
    if not isinstance(x, TracedSparse):
        raise TypeError(message("input is not sparse. use numpy.linalg.norm"))
    if axis is None and ord in (None, "fro", "f"):
        return np.linalg.norm(x.entries.merged().values)
    sizes = abs(TracedSparse(*x.entries[:4], "coo", False))
    if axis is None and ord in (1, np.inf):
        return np.max(sizes.sum(0 if ord == 1 else 1))
    if axis in (0, 1, -1, -2) and ord in (None, 1, 2):
        return sizes.sum(axis) if ord == 1 else np.sqrt(sizes.power(2).sum(axis))
    raise unsupported(f"the norm {ord} with axis={axis} of a sparse matrix whose entries are traced")


@_replaces("issparse", "isspmatrix", *(f"isspmatrix_{format}" for format in FORMATS))
def _is_kind(function: Version, x: object) -> Any:
    return function(x.scipy_class((1, 1)) if isinstance(x, TracedSparse) else None)

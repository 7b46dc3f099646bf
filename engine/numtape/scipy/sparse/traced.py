"""A sparse matrix whose entries are traced, and whose pattern is constant."""

import abc
import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.functions.common import is_tracked
from numtape.array.types import NDArray
from numtape.errors import UnsupportedAttributeError, message, unsupported
from numtape.scipy.sparse.arguments import (
    LISTED_FORMATS,
    as_matrix,
    constant,
    dense,
    is_np_matrix,
    is_sparse,
    np_matrix_if,
    scipy_class,
    scipy_sparse,
    stored_entries,
)
from numtape.scipy.sparse.entries import Entries, Surplus, every_entry, totals
from numtape.tape import context

_REMEDY = "Use .toarray(), or .data of .tocsr(). For anything else, give the call a derivative with nt.custom_vjp."

#: The attributes and methods of SciPy's matrices that depend on the pattern alone.
_OF_THE_PATTERN = (
    *("nnz", "size", "indices", "indptr", "row", "col", "coords", "offsets", "getnnz"),
    *("has_sorted_indices", "has_canonical_format"),
)
#: The methods that only move entries.
_REARRANGING = ("diagonal", "reshape", "getrow", "getcol")
#: The methods that apply NumPy's function of that name, which keeps a zero.
_ELEMENTWISE = (
    *("sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "expm1", "log1p", "sqrt"),
    *("rint", "sign", "floor", "ceil", "trunc", "deg2rad", "rad2deg"),
)


class TracedSparse:
    """It stands for any of SciPy's classes, and shares its values with other arrays where that one would."""

    #: Arrays and Tensors leave their operators to it.
    __array_ufunc__ = None

    def __init__(
        self,
        values: Any,
        rows: NDArray,
        columns: NDArray,
        shape: tuple[int, ...],
        format: str,
        is_matrix: bool,
        surplus: Surplus = Surplus.NONE,
    ) -> None:
        """Entries that repeat add up. For the `spmatrix` classes, which `is_matrix` means, `*` is the product."""
        self._shape, self.format, self.is_matrix = shape, format, is_matrix
        self.scipy_class = scipy_class(format, is_matrix)
        rows, columns = (np.asarray(x, np.int64) for x in (rows, columns))
        self._stored = Entries(as_tensor(values), rows, columns, as_matrix(shape), surplus).stored_as(format)
        #: The single elements that have been assigned since. To insert each by itself would take quadratic time.
        self._assigned: dict[tuple[int, int], Any] = {}
        self._trace = id(context.staging)

    @staticmethod
    def of(value: Any) -> "TracedSparse":
        """From one of SciPy's matrices or a dense one."""
        if isinstance(value, TracedSparse):
            return value
        if is_sparse(value):
            entries = stored_entries(value)
            return TracedSparse(*entries[:3], value.shape, value.format, isinstance(value, scipy_sparse().spmatrix))
        if not isinstance(array := np.atleast_2d(dense(value)), Tensor):
            return TracedSparse.of(scipy_sparse().coo_array(array))
        if array.ndim > 2:
            raise ValueError(message(f"a sparse matrix has two dimensions, but this array has shape {array.shape}."))
        return TracedSparse(*every_entry(array)[:4], "coo", False, Surplus.ALL)

    def like(self, entries: Entries, format: str | None = None) -> "TracedSparse":
        shape = self.shape if entries.shape == self._stored.shape else entries.shape
        return TracedSparse(*entries[:3], shape, format or self.format, self.is_matrix, entries.surplus)

    def filled(self, array: Tensor) -> "TracedSparse":
        """For a dense result, which SciPy would give as a sparse matrix of this kind."""
        return self.like(every_entry(array), "csr" if self.format == "csr" else "csc")

    def become(self, matrix: Any) -> None:
        """Turn one of SciPy's objects into this, for all who hold it."""
        # An object can only take on a class that is laid out as its own is.
        for kind in (TracedSparse, _LikeAbstract, _LikeDict):
            with contextlib.suppress(TypeError):
                matrix.__class__ = kind
                matrix.__dict__ = vars(self)
                return
        raise unsupported(f"a write of traced values that changes the pattern of a {type(matrix).__name__}")

    def recipe(self) -> tuple[type, Callable[..., Any], list[Any]]:
        """SciPy's class for it, a function that makes one from plain arrays, and those arrays."""
        entries, kind, shape = self.entries, self.scipy_class, self.shape
        coo, has_surplus = scipy_class("coo", self.is_matrix), bool(entries.surplus)

        def build(values: NDArray, *at: NDArray) -> Any:
            listed = coo((values, at[-len(shape) :]), shape, copy=True)
            if has_surplus:
                listed.eliminate_zeros()
            return kind(listed)

        return kind, build, list(entries[:3])

    def holding(self, values: NDArray) -> Any:
        """SciPy's matrix that stores these in place of the values."""
        _, rows, columns, (height, width), _ = self.entries
        if self.format not in ("csr", "csc"):
            coo = scipy_class("coo", self.is_matrix)
            return self.scipy_class(coo((values, (rows, columns)[-self.ndim :]), self.shape, copy=True))
        major, minor, count = (rows, columns, height) if self.format == "csr" else (columns, rows, width)
        return self.scipy_class((values, minor.copy(), np.searchsorted(major, np.arange(count + 1))), self.shape)

    # What it holds

    @property
    def entries(self) -> Entries:
        if not self._assigned:
            return self._stored
        stored, (rows, columns) = self._stored, np.array(list(self._assigned), np.int64).T
        kept = stored.only(~np.isin(stored.positions, rows * stored.shape[1] + columns))
        entries = kept.plus(Entries(np.stack(list(self._assigned.values())), rows, columns, stored.shape))
        if id(context.staging) == self._trace:  # what the body of a loop computes does not outlast it
            self._stored, self._assigned = entries, {}
        return entries

    @property
    def shape(self) -> Any:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stored.values.dtype

    @property
    def data(self) -> Tensor:
        if self.format not in LISTED_FORMATS:
            raise unsupported(f".data of a {self.format} matrix whose entries are traced", "Take .tocsr() first.")
        return self._shown().values

    @data.setter
    def data(self, values: Any) -> None:
        if np.shape(values) != self.data.shape:
            raise ValueError(message(f"the matrix stores {len(self.data)} entries, not shape {np.shape(values)}."))
        self._stored = self._stored._replace(values=as_tensor(values))

    def _shown(self) -> Entries:
        if self.entries.surplus is Surplus.ALL:
            what = "the stored entries of a sparse matrix that was made from a traced dense array"
            raise unsupported(what, "Make it from (data, (rows, columns)), so that its pattern is constant.")
        return self.entries

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.scipy_class((1, 1)), name):
            raise AttributeError(name if name.startswith("_") else message(f"{self!r} has no attribute {name!r}."))
        if name in _OF_THE_PATTERN:
            found = getattr(self.holding(np.ones(len(self._shown().rows))), name)
            for array in found if isinstance(found, tuple) else [found]:
                if isinstance(array, np.ndarray):
                    array.flags.writeable = False  # a write would not reach the matrix
            return found
        if name in _REARRANGING:
            return lambda *args, **kwargs: self._rearranged(operator.methodcaller(name, *constant(args), **kwargs))
        if name in _ELEMENTWISE:
            return functools.partial(self.mapped, getattr(np, name))
        if name.startswith("to") and len(name) == len("tocsr"):
            return functools.partial(self._converted, name.removeprefix("to"))
        what = f"numtape does not support .{name} on a sparse matrix whose entries are traced."
        raise UnsupportedAttributeError(message(what, _REMEDY))

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> "TracedSparse":
        if format in (None, self.format):
            return self.copy() if copy else self
        entries = self.entries
        if format != "coo":
            entries = entries.T.merged().T if format == "csc" else entries.merged()
        return self.like(entries._replace(values=entries.values.copy()), format)

    def _converted(self, format: str, copy: bool = False) -> Any:
        """A matrix that has `become` one of these may outlast the transform, and then leads back to SciPy's own."""
        converted = self.asformat(format, copy)
        if context.transforms or is_tracked(values := converted.entries.values):
            return converted
        return converted.holding(np.array(values))

    def copy(self) -> "TracedSparse":
        return self._with(self.entries.values.copy())

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "TracedSparse":
        return self.copy()

    def astype(self, dtype: Any, casting: str = "unsafe", copy: bool = True) -> "TracedSparse":
        if self.dtype == dtype:
            return self.asformat(None, copy)
        return self._with(self.entries.values.astype(dtype, casting=casting))._merged()

    def asfptype(self) -> "TracedSparse":
        return self.astype(np.promote_types(self.dtype, np.float32), copy=False)

    def toarray(self, order: str | None = None) -> Any:
        return self.entries.dense().reshape(self.shape).copy(order or ("F" if self.format == "csc" else "C"))

    def todense(self, order: str | None = None) -> Any:
        return np_matrix_if(self.is_matrix, self.toarray(order))

    def transpose(self, axes: object = None, copy: bool = False) -> "TracedSparse":
        if axes not in (None, (1, 0)):
            raise ValueError(message("Sparse arrays/matrices do not support an 'axes' parameter."))
        entries = (self.copy() if copy or self.format not in LISTED_FORMATS else self).entries
        return self if self.ndim == 1 else self.like(entries.T, {"csr": "csc", "csc": "csr"}.get(self.format))

    def conjugate(self, copy: bool = True) -> "TracedSparse":
        return self._with(np.conjugate(self.entries.values)) if self.dtype.kind == "c" else self.asformat(None, copy)

    conj = conjugate

    def getH(self) -> "TracedSparse":
        return self.conjugate().transpose()

    T = property(transpose)
    real = property(lambda self: self._with(self.entries.values.real))
    imag = property(lambda self: self._with(self.entries.values.imag.copy()))

    def _with(self, values: Any, format: str | None = None) -> "TracedSparse":
        return self.like(self.entries._replace(values=values), format)

    def _merged(self) -> "TracedSparse":
        return self.like(self.entries.T.merged().T if self.format == "csc" else self.entries.merged())

    def mapped(self, function: Callable[[Any], Any]) -> "TracedSparse":
        """By an elementwise function that keeps a zero."""
        merged = self._merged()
        return merged._with(function(merged.entries.values))

    # Subscripts and writes

    def _rearranged(self, function: Callable[[Any], Any]) -> Any:
        numbering = Numbering()
        return numbering.take(function(numbering.number(self)))

    def _element(self, key: Any) -> tuple[int, int] | None:
        """The one that this subscript names, in a format that is made for filling one element at a time."""
        is_pair = type(key) is tuple and len(key) == self.ndim == 2 and self.format in ("lil", "dok")
        if not (is_pair and all(isinstance(i, int | np.integer) for i in key)):
            return None
        (i, j), (height, width) = map(int, key), self.shape
        return (i % height, j % width) if -height <= i < height and -width <= j < width else None

    def __getitem__(self, key: Any) -> Any:
        if (element := self._element(key := constant(key))) is None:
            return self._rearranged(operator.itemgetter(key))
        if element in self._assigned:
            return self._assigned[element]
        (found,) = np.nonzero((self._stored.rows == element[0]) & (self._stored.columns == element[1]))
        return self._stored.values[found[0]] if len(found) else self.dtype.type(0)

    def __iter__(self) -> Iterator[Any]:
        return map((self.tocsr() if self.format not in ("csc", "lil") else self).__getitem__, range(self.shape[0]))

    def __setitem__(self, key: Any, value: Any) -> None:
        element = self._element(key := constant(key))
        if element is not None and is_number(value) and (isinstance(value, Tensor) or value):
            self._assigned[element] = as_tensor(value).astype(self.dtype)[()]
        else:
            self._write(lambda matrix, numbers: matrix.__setitem__(key, numbers), value)

    def setdiag(self, values: Any, k: int = 0) -> None:
        self._write(lambda matrix, numbers: matrix.setdiag(numbers, constant(k)), values)

    def _write(self, write: Callable[[Any, Any], None], value: Any) -> None:
        numbering = Numbering()
        write(matrix := numbering.number(self), numbering.number(value))
        self._replace(numbering.take(matrix))

    def _replace(self, other: "TracedSparse") -> None:
        """The values stay in their array if the pattern does."""
        old, new = self.entries, other.entries
        values = new.values.astype(self.dtype, copy=False)
        if self.format in LISTED_FORMATS and values is not old.values and old.lies_as(new):
            old.values[...] = values
            values = old.values
        self._stored, self._assigned = new._replace(values=values), {}

    def sum_duplicates(self) -> None:
        self._replace(self._merged())

    def eliminate_zeros(self) -> None:
        self._stored = (entries := self.entries)._replace(surplus=max(entries.surplus, Surplus.SOME))

    def sort_indices(self) -> None:
        if not self.has_sorted_indices:
            self.sum_duplicates()

    def works_in_place(self, operation: object, other: object) -> bool:
        """Whether SciPy's class has this as an assignment, such as `*=`."""
        if operation in (operator.mul, operator.truediv):
            return is_number(other)
        return self.format == "lil" and operation in (operator.add, operator.sub)

    def update(self, operation: Callable[[Any, Any], Any], other: Any) -> "TracedSparse":
        result = operation(self, other)
        if not self.works_in_place(operation, other):
            return result
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(message(f"Cannot cast the result from {result.dtype} to {self.dtype} in place."))
        self._replace(TracedSparse.of(result).asformat(self.format))
        return self

    __imul__, __itruediv__, __iadd__, __isub__ = map(
        functools.partialmethod, [update] * 4, (operator.mul, operator.truediv, operator.add, operator.sub)
    )

    # Reductions

    def sum(self, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
        if out is not None:
            raise unsupported("out= for a sparse matrix whose entries are traced", "Assign the result.")
        entries = self.entries
        values = entries.values.astype(dtype or self.dtype, copy=False)
        axes = np.lib.array_utils.normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        if len(axes) == self.ndim:
            return np.sum(values)
        found = totals(values, (entries.columns, entries.rows)[axes[0]], self.shape[1 - axes[0]])
        return np_matrix_if(True, np.expand_dims(found, axes)) if self.is_matrix else found

    def mean(self, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
        count = math.prod(self.shape) if axis is None else np.prod(np.take(self.shape, axis)).item()
        return (self * (1 / count)).sum(axis, dtype, out)

    def trace(self, offset: int = 0) -> Any:
        return np.sum(self.diagonal(offset))

    def _extremum(self, function: Callable[[Any], Any], axis: None = None) -> Any:
        if axis is not None:
            raise unsupported("an extremum along an axis of a sparse matrix whose entries are traced", _REMEDY)
        values = self.entries.merged().values
        return function(np.append(values, np.zeros(int(len(values) < math.prod(self.shape)), self.dtype)))

    max, min = functools.partialmethod(_extremum, np.max), functools.partialmethod(_extremum, np.min)

    # Arithmetic

    @property
    def _compressed(self) -> str:
        """The format of what it makes with another sparse matrix."""
        return "csc" if self.format == "csc" else "csr"

    def __neg__(self) -> "TracedSparse":
        return self._with(-self.entries.values)

    def __abs__(self) -> "TracedSparse":
        return self.mapped(abs)

    def power(self, n: Any, dtype: Any = None) -> "TracedSparse":
        if not is_number(n) or (not isinstance(n, Tensor) and n == 0):
            raise NotImplementedError(message("the power of a sparse matrix must be a number other than zero."))
        return self.mapped(lambda values: values.astype(dtype or self.dtype, copy=False) ** n)

    def __pow__(self, n: Any) -> Any:
        return self.matrix_power(n) if self.is_matrix else self.power(n)

    def matrix_power(self, power: Any) -> Any:
        if operator.index(power) < 0 or self.shape[0] != self.shape[-1]:
            raise ValueError(message("a matrix power needs a square matrix, and an exponent that is not negative."))
        identity = self.scipy_class(scipy_sparse().eye_array(self.shape[0], dtype=self.dtype))
        return functools.reduce(operator.matmul, [self] * power, identity)

    def __add__(self, other: Any) -> Any:
        if is_number(other):
            if isinstance(other, Tensor) or other != 0:  # Python's `sum` starts with a zero
                raise NotImplementedError(message("adding a nonzero scalar to a sparse array is not supported"))
            return self.copy()
        if not is_any_sparse(other):
            return np_matrix_if(self.is_matrix, self.toarray() + np.broadcast_to(dense(other), self.shape))
        if other.shape != self.shape:
            raise ValueError(message(f"inconsistent shapes {self.shape} and {other.shape}"))
        return self.like(self.entries.plus(TracedSparse.of(other).entries), self._compressed)

    def __radd__(self, other: Any) -> Any:
        return TracedSparse.of(other) + self if is_sparse(other) else self + other

    def __sub__(self, other: Any) -> Any:
        other = other if is_any_sparse(other) else dense(other)
        return self + (other * self.dtype.type(-1) if other.dtype.kind in "bu" else -other)

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self.is_matrix and not is_number(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return TracedSparse.of(other) * self
        return self.__rmatmul__(other) if self.is_matrix and not is_number(other) else self.multiply(other)

    def __truediv__(self, other: Any) -> "TracedSparse":
        if is_any_sparse(other):
            raise unsupported("the quotient of two sparse matrices whose entries are traced", _REMEDY)
        if not is_number(other):
            return self.multiply(1 / dense(other))
        values = self.entries.values  # SciPy divides real entries in float64
        return self._with((values if self.dtype.kind == "c" else values.astype(np.float64, copy=False)) / other)

    def multiply(self, other: Any) -> "TracedSparse":
        if is_number(other):
            return self._with(self.entries.values * other)
        other = TracedSparse.of(other) if is_any_sparse(other) else dense(other)
        entries = self.entries.broadcast_to(np.broadcast_shapes(self._stored.shape, other.shape))
        if isinstance(other, TracedSparse):
            return self.like(entries.times_each(other.entries.broadcast_to(entries.shape)), self._compressed)
        factors = np.broadcast_to(other, entries.shape)[entries.rows, entries.columns]
        return self.like(entries._replace(values=entries.values * factors), "coo")

    def dot(self, other: Any) -> Any:
        return self * other if is_number(other) else self @ other

    def __matmul__(self, other: Any) -> Any:
        if hasattr(type(other), "matvec"):
            return NotImplemented
        right = TracedSparse.of(other) if is_any_sparse(other) else dense(other)
        if right.ndim not in (1, 2) or right.shape[0] != self.shape[-1]:
            raise ValueError(message(f"matmul: dimension mismatch between shapes {self.shape} and {right.shape}"))
        if not isinstance(right, TracedSparse):
            product = self.entries.apply(right)
            return product[0] if self.ndim == 1 else np_matrix_if(self.is_matrix and is_np_matrix(other), product)
        if 1 in (self.ndim, right.ndim):
            raise unsupported("a product of sparse arrays with traced entries, of which one is a vector", _REMEDY)
        return self.like(self.entries.times(right.entries), self._compressed)

    def __rmatmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return TracedSparse.of(other) @ self
        return np_matrix_if(self.is_matrix and is_np_matrix(other), (self.T @ dense(other).T).T)

    # What it lacks

    def _refuse(self, *args: object) -> NoReturn:
        raise unsupported("this use of a sparse matrix whose entries are traced", _REMEDY)

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = _refuse
    __hash__ = object.__hash__

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OF_THE_PATTERN:
            raise unsupported(f"a write to .{name} of a sparse matrix whose entries are traced", "Make a new matrix.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        """SciPy's solvers swallow a refusal, and show this instead."""
        return f"<{self.scipy_class.__name__} of shape {self.shape} whose entries are traced>"

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray:
        # A matrix of SciPy's leaves a product to the other operand only if that converts to a single object.
        if sys._getframe(1).f_code.co_name not in ("_matmul_dispatch", "_rmatmul_dispatch"):
            self._refuse()
        return np.array(None)


class _LikeAbstract(abc.ABC, TracedSparse):
    """For the array classes."""


class _LikeDict(TracedSparse, dict[Any, Any]):  # type: ignore[misc]
    """For the `dok` classes."""

    keys = values = items = get = pop = __len__ = __contains__ = __delitem__ = TracedSparse._refuse


class Numbering:
    """Lets SciPy move entries about. It is handed their numbers, and its result says where each value goes."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._surplus = Surplus.NONE

    def number(self, value: Any) -> Any:
        """A matrix or an array, with numbers from 1 for its elements. A constant zero stays, for SciPy to drop."""
        if is_any_sparse(value):
            matrix = TracedSparse.of(value)._merged()  # SciPy would add the numbers of entries that repeat
            self._surplus = max(self._surplus, matrix.entries.surplus)
            return matrix.holding(self._numbers(matrix.entries.values))
        array = dense(value)
        numbers = self._numbers(array.ravel()).reshape(array.shape)
        if not isinstance(array, Tensor):
            return np.where(array == 0, 0, numbers)[()]
        self._surplus = max(self._surplus, Surplus.SOME)
        return numbers[()]

    def _numbers(self, values: Any) -> NDArray:
        self._values.append(values)
        return np.arange(-len(values), 0.0) + 1 + sum(map(len, self._values))

    def take(self, numbers: Any) -> Any:
        """What SciPy would have given for the values."""
        if not is_sparse(numbers):
            return np_matrix_if(isinstance(numbers, np.matrix), self._at(np.asarray(numbers)))
        entries, is_matrix = stored_entries(numbers), isinstance(numbers, scipy_sparse().spmatrix)
        at = entries.rows, entries.columns
        return TracedSparse(self._at(entries.values), *at, numbers.shape, numbers.format, is_matrix, self._surplus)

    def _at(self, numbers: NDArray) -> Any:
        pool = np.concatenate([np.zeros(1, self._values[0].dtype), *self._values])
        return as_tensor(pool)[numbers.astype(np.int64)[()]]


def is_any_sparse(value: object) -> bool:
    return isinstance(value, TracedSparse) or is_sparse(value)


def is_number(value: Any) -> bool:
    return not (is_any_sparse(value) or hasattr(value, "matvec")) and dense(value).ndim == 0

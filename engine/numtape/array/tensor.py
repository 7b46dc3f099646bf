"""`Tensor`: the surface that NumPy code meets. The work is done by the functions in the dispatch table."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.array import dispatch
from numtape.array.base import RaggedBase, TensorBase
from numtape.array.dispatch import FUNCTIONS
from numtape.array.escape import exported, plain
from numtape.errors import UnsupportedError, message, unsupported, user_site
from numtape.ir import Array
from numtape.tape.scopes import BACKWARD, context, setting


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Tensor, *others: Any) -> Any:
        if others and (isinstance(others[0], RaggedBase) or getattr(others[0], "__array_ufunc__", True) is None):
            return NotImplemented
        return FUNCTIONS["operator"](ufunc, *others, self) if reflected else FUNCTIONS["operator"](ufunc, self, *others)

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """`a + b`, `b + a` and `a += b`."""
    plain_form = _operator(ufunc)

    def in_place(self: Tensor, other: Any) -> Any:
        return plain_form(self, other) if isinstance(self, Scalar) else ufunc(self, other, out=(self,))

    return plain_form, _operator(ufunc, reflected=True), in_place


def _equality(ufunc: np.ufunc) -> Callable[..., Any]:
    compare = _operator(ufunc)
    return lambda self, other: NotImplemented if other is None or isinstance(other, str) else compare(self, other)


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return dispatch.call(function, (self, *args), kwargs)

    method.__doc__ = f"As `np.{function.__name__}` of this Tensor."
    return method


class Tensor(TensorBase):
    """An array that behaves as an `ndarray` does, and records what is done with it. Make one with `tensor`."""

    __slots__ = ()

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` can carry a gradient through this Tensor."""
        node = self._storage.node
        return node is not None and BACKWARD in node.scopes and not self._detached

    @property
    def grad(self) -> Tensor | None:
        """What calls of `backward` have added up, for a Tensor made with `requires_grad=True`."""
        grad: Tensor | None = FUNCTIONS["get_grad"](self)
        return grad

    @grad.setter
    def grad(self, value: Any) -> None:
        FUNCTIONS["set_grad"](self, value)

    def backward(self, gradient: Any = None, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to the `.grad` of each Tensor that it was computed from.

        `gradient` weights the elements, and is needed if there are several. Unless `retain_graph`
        is set, the values kept for this gradient are then freed.
        """
        FUNCTIONS["backward"](self, gradient, retain_graph)

    def detach(self) -> Tensor:
        """A view through which no gradient flows. It shares this Tensor's data and version."""
        view = type(self)(self._storage, self._selection)
        view._detached, view._read_only, view._weak = True, self._read_only, self._weak
        return view

    @property
    def version(self) -> int:
        """How many writes this Tensor's storage has had. Views share it."""
        return 0 if self._storage.epoch is None else self._storage.epoch.version

    def bump_version(self) -> None:
        """Declare that outside code has written this Tensor's memory."""
        FUNCTIONS["bump_version"](self, user_site())

    # Plain data

    def numpy(self) -> Array:
        """A copy of the data."""
        return np.array(plain(self, ".numpy()", "explicit"))

    def item(self, *position: Any) -> Any:
        return plain(self, ".item()", "explicit").item(*position)

    def tolist(self) -> Any:
        return plain(self, ".tolist()", "explicit").tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(exported(self, "Conversion to a NumPy array"), dtype, copy=copy)

    def __float__(self) -> float:
        return float(plain(self, "float()", "implicit"))

    def __complex__(self) -> complex:
        return complex(plain(self, "complex()", "implicit"))

    def __int__(self) -> int:
        return int(plain(self, "int()", "constant"))

    def __index__(self) -> int:
        if self.shape != () or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(plain(self, "Use as a Python int", "constant"))

    def __bool__(self) -> bool:
        return bool(plain(self, "bool(), as in an `if` or a `while`,", "constant"))

    @property
    def device(self) -> str:
        return "cpu"

    def to(self, device: str) -> Tensor:
        if device != "cpu":
            raise unsupported(f"the device {device!r}", 'Use "cpu".')
        return self

    # Printing

    def _shown(self) -> Array | None:
        if self._storage.data is None or context.staging is not None:
            return None
        with setting("grad_enabled", False):
            return self._cell().data

    def __repr__(self) -> str:
        data = self._shown()
        if data is None:
            return f"tensor(<traced>, shape={self.shape}, dtype={self.dtype})"
        extras = "" if self.dtype.name in ("float64", "int64", "bool") else f", dtype={self.dtype}"
        extras += ", requires_grad=True" if self.requires_grad else ""
        return f"tensor({np.array2string(np.asarray(data), separator=', ', prefix='tensor(')}{extras})"

    def __str__(self) -> str:
        return repr(self) if (data := self._shown()) is None else str(data)

    def __format__(self, spec: str) -> str:
        return repr(self) if (data := self._shown()) is None else format(data, spec)

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if context.staging is not None and any(isinstance(x, RaggedBase) for x in (*inputs, *options.get("out", ()))):
            return NotImplemented
        return FUNCTIONS["ufunc"](ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch.call(function, args, kwargs)

    # Elements

    def __getitem__(self, key: Any) -> Any:
        return FUNCTIONS["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        FUNCTIONS["setitem"](self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ValueError(message("cannot delete array elements"))

    def __len__(self) -> int:
        if self.shape == ():
            raise TypeError(message("len() of unsized object"))
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if self.shape == ():
            raise TypeError(message("iteration over a 0-d array"))
        return map(self.__getitem__, range(self.shape[0]))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    # Operators

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, reflected=True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    # As in PyTorch, so that optimizers can keep state for each parameter.
    __hash__ = object.__hash__

    # The methods of ndarray

    all, any, argmax, argmin = map(_method, (np.all, np.any, np.argmax, np.argmin))
    max, min, sum, prod = map(_method, (np.max, np.min, np.sum, np.prod))
    mean, var, std, cumsum, cumprod = map(_method, (np.mean, np.var, np.std, np.cumsum, np.cumprod))
    argsort, nonzero, clip, round = map(_method, (np.argsort, np.nonzero, np.clip, np.round))
    ravel, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat))
    diagonal, trace, take, dot = map(_method, (np.diagonal, np.trace, np.take, np.dot))

    @property
    def T(self) -> Any:
        return FUNCTIONS[np.transpose](self)

    @property
    def mT(self) -> Any:
        return dispatch.call(np.matrix_transpose, (self,), {})

    @property
    def real(self) -> Tensor:
        return self

    def conj(self) -> Tensor:
        return self

    conjugate = conj

    def transpose(self, *axes: Any) -> Any:
        return FUNCTIONS[np.transpose](self, _gathered(axes) if axes else None)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return FUNCTIONS[np.reshape](self, _gathered(shape), order=order, copy=copy)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Any:
        return FUNCTIONS["astype"](self, self.dtype, order)

    def astype(self, dtype: Any, order: str = "K", casting: str = "unsafe", *, copy: bool = True) -> Any:
        return FUNCTIONS["astype"](self, dtype, order, casting, copy)

    def fill(self, value: Any) -> None:
        if np.size(value) != 1:
            raise ValueError(message("setting an array element with a sequence."))
        self[...] = value

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return FUNCTIONS["deepcopy"](self)

    def __reduce__(self) -> Any:
        raise unsupported("pickling a Tensor", "Pickle its .numpy() instead.")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _MissingAttribute(message(f"numtape does not support ndarray.{name} on a Tensor."))
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")


class _MissingAttribute(UnsupportedError, AttributeError):
    """`hasattr` must stay quiet."""


class Scalar(Tensor):
    """What NumPy would give as a scalar: a value, which no write can change."""

    __slots__ = ()

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(message(f"'numpy.{self.dtype}' object does not support item assignment"))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(plain(self, "round()", "constant")[()]) if ndigits is None else np.round(self, ndigits)


numbers.Number.register(Scalar)  # so that `np.isscalar` holds


def _gathered(values: tuple[Any, ...]) -> Any:
    """`f(2, 3)` and `f((2, 3))` alike."""
    return values[0] if len(values) == 1 and (values[0] is None or np.ndim(values[0]) > 0) else values

"""`Tensor`: the surface that NumPy code meets. The work is done by the modules that are imported at the foot."""

from __future__ import annotations

import builtins
import numbers
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from numtape.array.base import InstanceBase, TensorBase, as_methods
from numtape.array.escape import checked_data, exported, has_data, plain, shared
from numtape.array.flags import Flags
from numtape.array.labels import any_labelled, apply_ufunc
from numtape.array.registry import Implementation
from numtape.array.types import Args, ArrayLike, DTypeLike, Kwargs, Order, ShapeLike
from numtape.errors import UnsupportedAttributeError, message, unsupported, user_site
from numtape.inspection.graphs import DrawableGraph
from numtape.ir import Array
from numtape.runtime.devices import CPU, DLPACK_CPU, DLPACK_CUDA, on_host
from numtape.tape import Selection, context, left_to_python, open_scopes, setting
from numtape.tape.history import history
from numtape.tape.placement import location

_Binary: TypeAlias = Callable[["Tensor", ArrayLike], "Tensor"]

#: NumPy prints a subclass of `ndarray` under its own name, with every print option.
_Printed = type("tensor", (np.ndarray,), {})


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[..., Tensor]:
    def method(self: Tensor, *others: ArrayLike) -> Any:
        if others and (isinstance(others[0], InstanceBase) or getattr(others[0], "__array_ufunc__", True) is None):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        if any_labelled(others):
            return apply_ufunc(ufunc, "__call__", operands, {})
        return calls.call_operator(ufunc, *operands)

    return method


def _operators(ufunc: np.ufunc) -> tuple[_Binary, _Binary, _Binary]:
    """`a + b`, `b + a` and `a += b`."""
    general, general_reflected = _operator(ufunc), _operator(ufunc, reflected=True)

    def plain_form(self: Tensor, other: ArrayLike) -> Tensor:
        result = fast_path.binary(ufunc, self, other)
        return general(self, other) if result is None else result

    def reflected(self: Tensor, other: ArrayLike) -> Tensor:
        result = fast_path.binary(ufunc, other, self)
        return general_reflected(self, other) if result is None else result

    def in_place(self: Tensor, other: ArrayLike) -> Tensor:
        return plain_form(self, other) if self._is_scalar else ufunc(self, other, out=(self,))

    return plain_form, reflected, in_place


def _equality(ufunc: np.ufunc) -> Callable[..., Tensor]:
    compare = _operator(ufunc)
    return lambda self, other: NotImplemented if other is None or isinstance(other, str) else compare(self, other)


def _gathered(values: tuple[Any, ...]) -> object:
    """`f(2, 3)` and `f((2, 3))` alike."""
    return values[0] if len(values) == 1 and (values[0] is None or np.iterable(values[0])) else values


class Tensor(TensorBase):
    """An array that behaves as an `ndarray` does, and records what is done with it. Make one with `tensor`."""

    __slots__ = ()

    # Gradients

    @property
    def grad(self) -> Tensor | None:
        """What calls of `backward` have added up, for a Tensor made with `requires_grad=True`."""
        return backward.get_grad(self)

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        backward.set_grad(self, value)

    def backward(self, gradient: ArrayLike | None = None, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to the `.grad` of each Tensor that it was computed from.

        `gradient` weights the elements, and is needed if there are several. Unless `retain_graph`
        is set, the values kept for this gradient are then freed.
        """
        backward.backward(self, gradient, retain_graph)

    def graph(self) -> DrawableGraph:
        """The ops that were recorded on the way to this Tensor, in the order in which they ran."""
        with setting("grad_enabled", True):
            return history(self._cell())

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
        assign.bump_version(self, user_site())

    # NumPy's protocols, and Python's operators

    #: pandas leaves an operator to an operand that outranks its own classes.
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: ArrayLike, **options: Any) -> Any:
        if method == "__call__" and len(inputs) <= 2 and not options:
            result = fast_path.unary(ufunc, *inputs) if ufunc.nin == 1 else fast_path.binary(ufunc, *inputs)
            if result is not None:
                return result
        if any_labelled(inputs):
            return apply_ufunc(ufunc, method, inputs, options)
        return calls.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Implementation, types: object, args: Args, kwargs: Kwargs) -> Any:
        return dispatch.call(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        from numtape.array import namespace  # it makes Tensors

        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return namespace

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
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    # As in PyTorch, so that optimizers can keep state for each parameter.
    __hash__ = object.__hash__

    # Elements

    def __getitem__(self, key: object) -> Tensor:
        return indexing.getitem(self, key)

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        indexing.setitem(self, key, value)

    def __delitem__(self, key: object) -> None:
        raise ValueError(message("cannot delete array elements"))

    def __len__(self) -> int:
        if self._dims == ():
            raise TypeError(message("len() of unsized object"))
        return operator.index(self._dims[0])

    def _traced_shape(self) -> tuple[Any, ...]:
        return tuple(map(lengths.as_traced, self._dims))

    def __iter__(self) -> Iterator[Tensor]:
        if self._dims == ():
            raise TypeError(message("iteration over a 0-d array"))
        return map(self.__getitem__, range(self._dims[0]))

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, value: ArrayLike) -> None:
        self.flat[:] = value

    def fill(self, value: ArrayLike) -> None:
        if np.size(value) != 1:
            raise ValueError(message("setting an array element with a sequence."))
        self[...] = value

    # The other methods and attributes of an ndarray

    argsort, argpartition, searchsorted = as_methods(np.argsort, np.argpartition, np.searchsorted)
    ravel, squeeze, swapaxes, repeat = as_methods(np.ravel, np.squeeze, np.swapaxes, np.repeat)
    diagonal, trace, take, choose = as_methods(np.diagonal, np.trace, np.take, np.choose)
    nonzero, put, round = as_methods(np.nonzero, np.put, np.round)

    def compress(self, condition: ArrayLike, *args: object, **kwargs: object) -> Tensor:
        return _call(np.compress, (condition, self, *args), kwargs)

    def sort(self, axis: int = -1, *args: object, **kwargs: object) -> None:
        self._rewrite(np.sort, operator.index(axis), *args, **kwargs)

    def partition(self, kth: ShapeLike, axis: int = -1, *args: object, **kwargs: object) -> None:
        self._rewrite(np.partition, kth, operator.index(axis), *args, **kwargs)

    def _rewrite(self, function: Implementation, *args: object, **kwargs: object) -> None:
        # From a copy, so that the write overwrites nothing that the function's own gradient reads.
        indexing.setitem(self, ..., dispatch.call(function, (self.copy(), *args), kwargs))

    if not TYPE_CHECKING:  # a checker cannot follow a setter that is added to an inherited property
        shape = TensorBase.shape.setter(lambda self, shape: views.set_shape(self, shape))

    @property
    def flags(self) -> Flags:
        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = write

    def view(self, dtype: DTypeLike = None, type: builtins.type | None = None) -> Tensor:
        kind = dtype if type is None else type
        if kind is not np.ndarray and isinstance(kind, builtins.type) and issubclass(kind, np.ndarray):
            return self if self._is_scalar else inherited.view(self, dtype, type)
        if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != self.dtype:
            return views.reinterpreted(self, np.dtype(dtype))
        return self if self._is_scalar else self[...]

    @property
    def T(self) -> Tensor:
        return _call(np.transpose, (self,), {})

    @property
    def mT(self) -> Tensor:
        return _call(np.matrix_transpose, (self,), {})

    def transpose(self, *axes: ShapeLike | None) -> Tensor:
        return _call(np.transpose, (self, _gathered(axes) if axes else None), {})

    def reshape(self, *shape: ShapeLike, order: str = "C", copy: bool | None = None) -> Tensor:
        return _call(np.reshape, (self, _gathered(shape), order), {} if copy is None else {"copy": copy})

    @property
    def real(self) -> Tensor:
        return self

    @real.setter
    def real(self, value: ArrayLike) -> None:
        indexing.setitem(self, ..., value)

    @property
    def imag(self) -> Tensor:
        zeros = np.imag(self)
        zeros._read_only = "it is the imaginary part of a real array"
        return zeros

    def conj(self) -> Tensor:
        return self

    conjugate = conj

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnsupportedAttributeError(message(f"numtape does not support ndarray.{name} on a Tensor."))
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")

    # Copies

    def astype(self, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", *, copy: bool = True) -> Tensor:
        return copies.astype(self, dtype, order, casting, copy)

    def copy(self, order: str = "C") -> Tensor:
        return copies.astype(self, self.dtype, order)

    def flatten(self, order: str = "C") -> Tensor:
        return self.ravel(order).copy()

    def __copy__(self) -> Tensor:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, object]) -> Tensor:
        return backward.deepcopy(self)

    def __reduce__(self) -> tuple[object, ...]:
        return pickling.reduce(self)

    # Devices, and other libraries

    @property
    def device(self) -> str:
        """Where the data is: "cpu" or "cuda:N"."""
        return location(self._storage)

    def to(self, device: str) -> Tensor:
        """This Tensor if it is on "cpu", "cuda" or "cuda:N" already, or else a copy that passes gradients back."""
        return backward.to(self, device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == CPU:
            raise AttributeError("only a Tensor on a GPU has a __cuda_array_interface__")
        if self._picks:
            raise BufferError(message("this Tensor's elements are picked by an index.", "Share its .copy()."))
        return shared(self, "__cuda_array_interface__").cuda_array_interface()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        action = "Export through DLPack"
        if self.device != CPU and dl_device in (None, self.__dlpack_device__()):
            # No stream needs to wait: our work is finished before the memory is handed over.
            data = checked_data(self, action, "implicit").copy() if copy else shared(self, action)
            return data.dlpack(max_version=max_version)
        if self.device != CPU and (copy is False or dl_device != (DLPACK_CPU, 0)):
            raise BufferError(message(f"DLPack cannot lend a Tensor on {self.device} to another device.", "Use .to()."))
        if copy is None and (max_version is None or max_version[0] < 1):
            copy = True  # before version 1, DLPack cannot mark memory as read-only
        data = exported(self, action)
        return data.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self.device == CPU else (DLPACK_CUDA, int(self.device.partition(":")[2]))

    # Plain data

    def numpy(self) -> Array:
        """A copy of the data."""
        return np.array(plain(self, ".numpy()", "explicit"))

    def item(self, *position: int | tuple[int, ...]) -> Any:
        return plain(self, ".item()", "explicit").item(*position)

    def tolist(self) -> Any:
        return plain(self, ".tolist()", "explicit").tolist()

    def tobytes(self, order: Order = "C") -> bytes:
        return bytes(self.numpy().tobytes("F" if order == "A" and self.flags.fnc else order))

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Array:
        # A masked array converts the other operand itself, so this is the only place to name it.
        is_masked = sys._getframe(1).f_globals.get("__name__") == "numpy.ma.core"
        action = "Arithmetic with a masked array" if is_masked else "Conversion to a NumPy array"
        return np.array(exported(self, action), dtype, copy=copy)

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

    # Printing

    def _shown(self) -> Array | None:
        if context.staging is not None:
            context.staging.has_shown = True
        if self._storage.data is None or context.staging is not None:
            return None
        if context.transforms and self.dtype.kind in "fc" and not self._detached and open_scopes(self._storage):
            context.formatted = self
        with setting("grad_enabled", False):
            return on_host(self._cell().data)

    def __repr__(self) -> str:
        data = self._shown()
        if data is None:
            return f"tensor(<traced>, shape={self._dims}, dtype={self.dtype})"
        if self._weak and not self.shape and context.transforms:
            return repr(data.item())
        text = np.array_repr(np.asarray(data).view(_Printed))
        if self.device != CPU:
            text = f"{text[:-1]}, device={self.device!r})"
        return text[:-1] + ", requires_grad=True)" if self.requires_grad else text

    def __str__(self) -> str:
        return repr(self) if (data := self._shown()) is None else str(data)

    def __format__(self, spec: str) -> str:
        return repr(self) if (data := self._shown()) is None else format(data, spec)


class Scalar(Tensor):
    """What NumPy would give as a scalar: a value, which no write can change."""

    __slots__ = ()
    _is_scalar = True

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        if self._read_only:
            raise unsupported(f"a write into a value that {self._read_only}", "Assign to the name instead.")
        raise TypeError(message(f"'numpy.{self.dtype}' object does not support item assignment"))

    def __hash__(self) -> int:
        """It finds its entry in a dict or a set, as NumPy's scalar does."""
        if self.dtype.kind in "fc" and not has_data(self):
            raise left_to_python("a traced float as a key of a dict, or in a set", "Index an array instead.")
        value = plain(self, "Use as a key", "constant")[()]
        return hash(value) if value == value else id(self)

    def __round__(self, ndigits: int | None = None) -> Tensor | int:
        return round(plain(self, "round()", "constant")[()]) if ndigits is None else np.round(self, ndigits)

    def __floor__(self) -> int:
        return int(np.floor(plain(self, "math.floor()", "constant")))

    def __ceil__(self) -> int:
        return int(np.ceil(plain(self, "math.ceil()", "constant")))

    def __trunc__(self) -> int:
        return int(self)

    def is_integer(self) -> Tensor:
        return np.isfinite(self) & (np.floor(self) == self)

    def as_integer_ratio(self) -> tuple[int, int]:
        numerator, denominator = plain(self, ".as_integer_ratio()", "explicit").item().as_integer_ratio()
        return numerator, denominator

    def hex(self) -> str:
        return float.hex(plain(self, ".hex()", "explicit").item())


numbers.Number.register(Scalar)  # so that `np.isscalar` holds


def select(tensor: Tensor, selection: Selection, read_only: str | None = None) -> Tensor:
    """A view of these elements of the tensor's storage."""
    result = Tensor(tensor._storage, selection)
    result._detached, result._read_only = tensor._detached, read_only or tensor._read_only
    return result


# Tensor's methods call functions that make Tensors, so these can only be imported once the class exists.
from numtape.array import assign, backward, dispatch, indexing, lengths, pickling  # noqa: E402
from numtape.array.flat import Flat  # noqa: E402
from numtape.array.functions import copies, views  # noqa: E402
from numtape.array.subclasses import inherited  # noqa: E402
from numtape.array.ufuncs import calls, fast_path  # noqa: E402

#: For the functions that give one Tensor.
_call: Callable[..., Tensor] = dispatch.call

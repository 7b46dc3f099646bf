"""`Tensor`: the surface that NumPy code meets. The work is done by the functions in the dispatch table."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from numtape.array import dispatch
from numtape.array.base import RaggedBase
from numtape.array.conversions import Conversions
from numtape.array.dispatch import FUNCTIONS
from numtape.array.escape import has_data, plain
from numtape.array.exchange import Exchange
from numtape.array.labels import any_labelled, apply_ufunc
from numtape.array.methods import Methods
from numtape.array.operators import Operators
from numtape.errors import message, unsupported, user_site
from numtape.ir import Graph
from numtape.tape.history import history
from numtape.tape.scopes import context, left_to_python, setting


class Tensor(Operators, Methods, Conversions, Exchange):
    """An array that behaves as an `ndarray` does, and records what is done with it. Make one with `tensor`."""

    __slots__ = ()

    # Gradients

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

    def graph(self) -> Graph:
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
        FUNCTIONS["bump_version"](self, user_site())

    # NumPy's protocols

    #: pandas leaves an operator to an operand that outranks its own classes.
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_plain_call = method == "__call__" and len(inputs) <= 2 and not options
        if (
            is_plain_call
            and (result := FUNCTIONS["of_one" if ufunc.nin == 1 else "arithmetic"](ufunc, *inputs)) is not None
        ):
            return result
        if context.staging is not None and any(isinstance(x, RaggedBase) for x in (*inputs, *options.get("out", ()))):
            return NotImplemented
        if any_labelled(inputs):
            return apply_ufunc(ufunc, method, inputs, options)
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

    # Copies

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return FUNCTIONS["deepcopy"](self)

    def __reduce__(self) -> Any:
        return FUNCTIONS["reduce"](self)


class Scalar(Tensor):
    """What NumPy would give as a scalar: a value, which no write can change."""

    __slots__ = ()
    _is_scalar = True

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._read_only:
            raise unsupported(f"a write into a value that {self._read_only}", "Assign to the name instead.")
        raise TypeError(message(f"'numpy.{self.dtype}' object does not support item assignment"))

    def __hash__(self) -> int:
        """It finds its entry in a dict or a set, as NumPy's scalar does."""
        if self.dtype.kind in "fc" and not has_data(self):
            raise left_to_python("a traced float as a key of a dict, or in a set", "Index an array instead.")
        value = plain(self, "Use as a key", "constant")[()]
        return hash(value) if value == value else id(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(plain(self, "round()", "constant")[()]) if ndigits is None else np.round(self, ndigits)

    def __floor__(self) -> int:
        return int(np.floor(plain(self, "math.floor()", "constant")))

    def __ceil__(self) -> int:
        return int(np.ceil(plain(self, "math.ceil()", "constant")))

    def __trunc__(self) -> int:
        return int(self)


numbers.Number.register(Scalar)  # so that `np.isscalar` holds

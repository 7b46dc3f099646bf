"""A Tensor as plain data: arrays, Python numbers and text."""

import operator
import sys
from typing import Any

import numpy as np

from numtape.array.base import TensorBase
from numtape.array.escape import exported, plain
from numtape.array.flags import Flags
from numtape.ir import Array
from numtape.runtime.devices import CPU, on_host
from numtape.tape.scopes import context, open_scopes, setting

#: NumPy prints a subclass of `ndarray` under its own name, with every print option.
_Printed = type("tensor", (np.ndarray,), {})


class Conversions(TensorBase):
    __slots__ = ()

    def numpy(self) -> Array:
        """A copy of the data."""
        return np.array(plain(self, ".numpy()", "explicit"))

    def item(self, *position: Any) -> Any:
        return plain(self, ".item()", "explicit").item(*position)

    def tolist(self) -> Any:
        return plain(self, ".tolist()", "explicit").tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return bytes(self.numpy().tobytes("F" if order == "A" and Flags(self).fnc else order))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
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
            return f"tensor(<traced>, shape={self.shape}, dtype={self.dtype})"
        if self._weak and not self.shape and context.transforms:
            return repr(data.item())
        text = np.array_repr(np.asarray(data).view(_Printed))
        if (device := getattr(self, "device", CPU)) != CPU:
            text = f"{text[:-1]}, device={device!r})"
        return text[:-1] + ", requires_grad=True)" if self.requires_grad else text

    def __str__(self) -> str:
        return repr(self) if (data := self._shown()) is None else str(data)

    def __format__(self, spec: str) -> str:
        return repr(self) if (data := self._shown()) is None else format(data, spec)

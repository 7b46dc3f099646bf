"""A Tensor as plain data: arrays, Python numbers and text."""

import operator
from typing import Any

import numpy as np

from numtape.array.base import TensorBase
from numtape.array.escape import exported, plain
from numtape.ir import Array
from numtape.tape.scopes import context, setting


class Conversions(TensorBase):
    __slots__ = ()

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

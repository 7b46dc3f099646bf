"""`Tensor.flags`, which tells how NumPy would have laid the array out."""

from numtape.array.base import TensorBase
from numtape.errors import message
from numtape.ir.dimensions import refuse

_FROZEN = "its writeable flag was cleared"

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable", "A": "aligned"}


class Flags:
    __slots__ = ("_tensor",)

    aligned = True
    writebackifcopy = False

    def __init__(self, tensor: TensorBase) -> None:
        self._tensor = tensor

    @property
    def c_contiguous(self) -> bool:
        return self._is_dense(range(self._tensor.ndim))

    @property
    def f_contiguous(self) -> bool:
        return self._is_dense(range(self._tensor.ndim)[::-1])

    def _is_dense(self, axes: range) -> bool:
        if self._tensor._is_dense(axes):
            return True
        if self._tensor._layout.may_be_dense(axes):
            refuse()
        return False

    contiguous, fortran = c_contiguous, f_contiguous

    @property
    def fnc(self) -> bool:
        return not self._tensor._layout.is_row_major() and self.f_contiguous and not self.c_contiguous

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def owndata(self) -> bool:
        return self._tensor._selection is None and not self._tensor._detached

    @property
    def writeable(self) -> bool:
        return not (self._tensor._read_only or self._tensor._is_scalar)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        reason = self._tensor._read_only
        if value and reason not in (None, _FROZEN):
            raise ValueError(message(f"cannot set WRITEABLE flag to True of this array: {reason}.", "Take a .copy()."))
        self._tensor._read_only = None if value else reason or _FROZEN

    def __getitem__(self, key: str) -> bool:
        flag = getattr(self, _LETTERS.get(key, key.lower()), None) if key.isupper() else None
        if not isinstance(flag, bool):
            raise KeyError("Unknown flag")
        return flag

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError("Unknown flag")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(
            f"  {name.upper()} : {getattr(self, name)}\n" for name in (*_LETTERS.values(), "writebackifcopy")
        )

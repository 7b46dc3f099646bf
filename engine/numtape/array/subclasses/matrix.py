"""The few methods of `np.matrix` whose source cannot be followed, since it warns or changes `self` in passing."""

from typing import Any

import numpy as np

from numtape.array.subclasses.inherited import view
from numtape.array.subclasses.instance import bare, new
from numtape.errors import unsupported


class matrix:
    def __new__(cls, data: Any, dtype: Any = None, copy: bool = True) -> Any:
        return view(np.array(bare(data), dtype, copy=copy or None), cls)

    def __array_finalize__(self: Any, parent: object) -> None:
        self._getitem = False
        if self.ndim != 2:
            shape = [n for n in self.shape if n > 1] if self.ndim > 2 else list(self.shape)
            if len(shape) > 2:
                raise ValueError("shape too large to be a matrix.")
            self.shape = [1] * (2 - len(shape)) + shape

    def __getitem__(self: Any, key: Any) -> Any:
        part = bare(self)[bare(key)]
        if part.ndim == 0:
            return part[()]
        if part.ndim > 2:
            raise unsupported("a subscript that gives a matrix a third axis", "Convert it with np.asarray.")
        if part.ndim == 1:
            is_column = isinstance(key, tuple | list) and len(key) > 1 and np.isscalar(key[1])
            part = part[:, None] if is_column else part[None]
        return new(part, type(self), **vars(self))

"""SciPy's functions for Tensors, under SciPy's names.

Inside a transform, SciPy's own names lead here: a function by its entry in the registry, and an object or a bound
method by `equivalent`. Code on bare Tensors names these modules itself. Importing them loads no slow part of SciPy.
"""

import importlib
from collections.abc import Callable
from types import BuiltinMethodType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from numtape.scipy import (  # the private ones only register what they define
    _advice,
    _rotations,
    _scattered,
    _splines,
    fft,
    integrate,
    linalg,
    ndimage,
    signal,
    sparse,
    spatial,
    special,
)

if TYPE_CHECKING:
    from numtape.scipy import stats

__all__ = ["fft", "integrate", "linalg", "ndimage", "signal", "sparse", "spatial", "special", "stats"]


def __getattr__(name: str) -> ModuleType:
    """`stats` has nothing to register, and so waits for its first use."""
    if name != "stats":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def equivalent(theirs: Any) -> Callable[..., Any] | None:
    """numtape's version of a distribution, or of a bound method of one, of a sparse matrix or of its factors."""
    is_bound = isinstance(theirs, MethodType | BuiltinMethodType)
    owner, method = (theirs.__self__, theirs.__name__) if is_bound else (theirs, None)
    if (found := sparse.equivalent(owner, method)) is not None:
        return found
    if not str(type(owner).__module__).startswith("scipy.stats."):
        return None
    from numtape.scipy import stats

    return stats.equivalent(owner, method)

"""numtape's versions of those SciPy callables that do not dispatch. Nothing here imports a part of SciPy."""

import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from numtape import scipy as ours
from numtape.array import Tensor
from numtape.errors import unsupported


def equivalent(function: Any) -> Callable[..., Any] | None:
    """numtape's version of a function, a bound method or a distribution of SciPy's, if there is one."""
    if isinstance(function, MethodType):
        return _method(function.__self__, function.__name__)
    if isinstance(function, FunctionType) or type(function).__module__ == "uarray":  # as scipy.fft's are
        return _function(function)
    distribution: Callable[..., Any] | None = _distribution(function)
    return distribution


def sparse_operator(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`left @ right` or `left * right` for a sparse matrix and a Tensor, and otherwise NotImplemented."""
    matrix, dense = (right, left) if isinstance(left, Tensor) else (left, right)
    if not (isinstance(dense, Tensor) and _is_sparse(matrix)):
        return NotImplemented
    # For the old matrix classes, `*` is the matrix product too.
    if operation is operator.matmul or (dense.ndim and isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)):
        return ours.sparse.matmul(left, right)
    raise unsupported(
        "a sparse matrix with traced entries, which this elementwise product would be",
        "Scale the dense side instead: write c * (A @ x) for (c * A) @ x.",
    )


def _is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def _function(function: Any) -> Callable[..., Any] | None:
    for part in ("special", "linalg", "fft", "integrate"):
        # Looking in `vars` wakes none of the hooks by which SciPy warns of deprecated names.
        theirs, name = sys.modules.get(f"scipy.{part}"), getattr(function, "__name__", "")
        if theirs is not None and vars(theirs).get(name) is function:
            module = getattr(ours, part)
            return getattr(module, name) if name in module.__all__ else None
    return None


def _method(owner: Any, name: str) -> Callable[..., Any] | None:
    if _is_sparse(owner):
        return functools.partial(ours.sparse.matmul, owner) if name in ("dot", "__matmul__") else None
    if not _is_from_stats(owner) or (name.startswith("_") and name != "__call__"):
        return None
    return getattr(_distribution(owner) or _frozen(owner), name, None)


def _is_from_stats(value: Any) -> bool:
    return str(type(value).__module__).startswith("scipy.stats.")


def _distribution(theirs: Any) -> Any:
    """Matched by class, since SciPy gives each frozen distribution an instance of its own."""
    if not _is_from_stats(theirs):
        return None
    stats = sys.modules["scipy.stats"]
    return next((getattr(ours.stats, n) for n in ours.stats.__all__ if type(theirs) is type(getattr(stats, n))), None)


def _frozen(theirs: Any) -> Any:
    if type(theirs).__name__ == "multivariate_normal_frozen":
        return ours.stats.multivariate_normal(theirs.mean, theirs.cov_object)
    distribution = _distribution(getattr(theirs, "dist", None))
    return None if distribution is None else distribution(*theirs.args, **theirs.kwds)

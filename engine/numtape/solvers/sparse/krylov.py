"""The iterative solvers. SciPy's own finds the solution, and solves the linear system of each derivative."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import linalg

from numtape.array import mark_weak
from numtape.capture import call_captured
from numtape.errors import message, unsupported
from numtape.invocation.custom.own_rules import nan_slope_unless
from numtape.ir import Array, DType, Type
from numtape.scipy.sparse.arguments import constant, dense
from numtape.scipy.sparse.lu import from_reals, reals
from numtape.solvers.running import data_of, in_python
from numtape.solvers.sparse.operators import Maps, as_numbers, as_reals, close, is_constant, size_of, working_dtype
from numtape.tape import context, left_to_python
from numtape.transforms.implicit import root_of
from numtape_kernels.cpu.blas_threads import single_threaded
from numtape_kernels.scalar import INT64

Method = Callable[..., tuple[Array, int]]

#: The options that shape a solver's iteration, and so hold for the derivatives too.
_OF_THE_ITERATION = ("restart", "inner_m", "outer_k", "m", "k", "truncate")
#: SciPy's default, and the most that a derivative is given.
_LOOSEST_RTOL = 1e-5


def _solve(method: Method, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    options = inspect.signature(method).bind(*args, **kwargs).arguments
    A, b, x0, M, callback = (options.pop(name, None) for name in ("A", "b", "x0", "M", "callback"))
    if is_constant(A, b, x0, M):
        return method(A, b, x0, M=M, callback=callback and functools.partial(call_captured, callback), **options)
    options = {name: constant(x) for name, x in options.items()}
    for name in ("shift", "outer_v", "CU"):  # another equation, and lists that SciPy fills for a later call
        if options.get(name) not in (None, 0):
            raise unsupported(f"{name}= in {method.__name__} with traced values", "Leave it out.")
    n, dtype = size_of(A), working_dtype(A, b := dense(b))
    b, starts = _vector("b", b, n, dtype), [] if x0 is None or isinstance(x0, str) else [_vector("x0", x0, n, dtype)]
    maps, operands = close([A], [M], dtype)

    def iterate(b: Array, *arrays: Array) -> tuple[Array, int]:
        (A, M), start = maps.for_scipy(arrays), as_numbers(arrays[-1], dtype) if starts else x0
        reporter = callback and functools.partial(call_captured, callback)
        x, info = method(A, as_numbers(b, dtype), start, M=M, callback=reporter, **options)
        return as_reals(x, dtype), info

    if context.staging is None:
        with single_threaded():
            x, info = iterate(*map(data_of, (b, *operands, *starts)))
    elif callback is not None or options.get("show"):
        raise left_to_python(f"the callback or the printing of {method.__name__}", "Leave it out.")
    else:
        x, info = in_python(iterate, [Type(b.shape, b.dtype), Type((), INT64)], b, *operands, *starts)
        info = mark_weak(info[()])
    own_options = {name: x for name, x in options.items() if name in _OF_THE_ITERATION}
    limits = {name: options[name] for name in ("rtol", "maxiter") if options.get(name) is not None}
    system = _System(maps, dtype, functools.partial(solve_or_nan, functools.partial(method, **own_options), **limits))
    x = root_of(system.residual, x, [b, *operands], system.inverse)
    return from_reals(nan_slope_unless(info == 0, x), dtype), info


def _vector(name: str, value: Any, n: int, dtype: DType) -> Any:
    if (value := dense(value)).shape not in ((n,), (n, 1)):
        raise ValueError(message(f"shapes of A {(n, n)} and {name} {value.shape} are incompatible"))
    return reals(value.astype(dtype).ravel())


@dataclass(frozen=True)
class _System:
    maps: Maps
    dtype: DType
    solve: Callable[..., Array]

    def residual(self, x: Any, b: Any, *operands: Any) -> Any:
        return reals(self.maps.products(operands)[0](from_reals(x, self.dtype))) - b

    def inverse(self, is_transposed: bool, side: Any, x: Any, b: Any, *operands: Any) -> Any:
        def solved(side: Array, *arrays: Array) -> list[Array]:
            A, M = self.maps.for_scipy(arrays)
            if is_transposed:
                A, M = (x if x is None else linalg.aslinearoperator(x).H for x in (A, M))
            return [as_reals(self.solve(A, as_numbers(side, self.dtype), M=M), self.dtype)]

        return in_python(solved, [Type(side.shape, side.dtype)], side, *operands)[0]


def solve_or_nan(method: Method, A: Any, b: Array, rtol: float = _LOOSEST_RTOL, M: Any = None, **limits: int) -> Array:
    """For a derivative, which is linear in `b`. So its tolerance is relative, whatever the user's was."""
    scale, eps = np.max(np.abs(b), initial=0), np.finfo(b.dtype).eps
    if not 0 < scale < np.inf:
        return b if scale == 0 else np.full_like(b, np.nan)
    b, rtol = b / scale, np.clip(rtol, eps**0.75, _LOOSEST_RTOL)  # some tests for a breakdown are absolute
    start = None
    # A sparse `b` invites a breakdown, and `minres` stops short of the true residual. `lgmres` does neither.
    for solver in method, linalg.lgmres:
        with np.errstate(all="ignore"):
            x, _ = solver(A, b, start, rtol=rtol, M=M, **limits)
            error = np.linalg.norm(A @ x - b) / np.linalg.norm(b)
            is_solved = error <= max(10 * rtol, np.sqrt(eps)) or error <= _rounding(A, x) / np.linalg.norm(b)
        if is_solved and error <= max(10 * _LOOSEST_RTOL, np.sqrt(eps)):
            return x * scale
        start = x if error < 1 else None
    return np.full_like(b, np.nan)


def _rounding(A: Any, x: Array) -> Any:
    """The residual that rounding alone may leave, which is large if `A` is ill conditioned."""
    signs = np.random.default_rng(0).choice([-1, 1], len(x))
    return 1000 * np.finfo(x.dtype).eps * np.linalg.norm(A @ (signs * x))


cg, cgs, bicg, bicgstab, minres, tfqmr, gmres, lgmres, gcrotmk = (
    functools.partial(_solve, getattr(linalg, name))
    for name in ("cg", "cgs", "bicg", "bicgstab", "minres", "tfqmr", "gmres", "lgmres", "gcrotmk")
)

"""`expm_multiply`, as native code: steps of a Taylor polynomial.

SciPy ends each series once its terms are small. Those of the derivative need not be small then, as for a matrix of
zeros. So here the degree is fixed, at one where the polynomial's first two derivatives are the exponential's too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from numtape.array import as_tensor
from numtape.errors import message
from numtape.ir import Array, DType, Type
from numtape.scipy.sparse.arguments import constant, dense
from numtape.scipy.sparse.lu import from_reals, reals
from numtape.scipy.sparse.traced import TracedSparse, is_any_sparse
from numtape.solvers.loops import repeat_for
from numtape.solvers.running import in_python, natively
from numtape.solvers.sparse.operators import Maps, as_numbers, as_reals, close, is_constant, size_of, working_dtype

#: The most that the norm of one step may be. The first term that the second derivative lacks is 4**31 / 31!, or 6e-16.
_REACH = 4
_DEGREE = 32
#: So many steps of the power method leave a norm too small by a fifth only from one start in millions.
_POWER_STEPS = 40
_MARGIN = 1.25


def expm_multiply(
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: Any = None,
) -> Any:
    if is_constant(A, B, start, stop, traceA):
        return linalg.expm_multiply(A, B, start, stop, num, endpoint, traceA)
    n, x = size_of(A), TracedSparse.of(B).toarray() if is_any_sparse(B) else dense(B)
    if x.ndim not in (1, 2) or len(x) != n:
        raise ValueError(message(f"shapes of matrices A {(n, n)} and B {x.shape} are incompatible"))
    is_grid = any(option is not None for option in (start, stop, num, endpoint))
    first, spacing, count = _grid(start, stop, constant(num), endpoint) if is_grid else (1.0, 0.0, 1)
    dtype = np.promote_types(working_dtype(A, x), float if is_grid else np.float32)
    real = np.finfo(dtype).dtype
    maps, operands = close([A], [], dtype)
    flow = _Flow(maps, dtype, count)
    trace = reals(as_tensor(np.nan if traceA is None else traceA).astype(dtype).reshape(1))
    shift, norm = in_python(flow.shift_and_norm, [Type(trace.shape, real), Type((), real)], trace, *operands)
    times = [as_tensor(t).astype(real) for t in (first, spacing)]
    found = from_reals(natively(flow, reals(x.astype(dtype)), *times, shift, norm, *operands)[0], dtype)
    if is_grid:
        return found
    return TracedSparse.of(B).filled(found[0]) if is_any_sparse(B) else found[0]


def _grid(start: Any, stop: Any, num: int | None, endpoint: bool | None) -> tuple[Any, Any, int]:
    """As `np.linspace` has it."""
    count = 50 if num is None else int(num)
    if start is None or stop is None or count < 2:
        raise ValueError(message("at least two time points are required", "Give start, stop and a num of 2 or more."))
    return start, (stop - start) / (count - 1 if endpoint is None or endpoint else count), count


@dataclass(frozen=True)
class _Flow:
    maps: Maps
    dtype: DType
    count: int

    def shift_and_norm(self, trace: Array, *arrays: Array) -> list[Any]:
        """The mean of the diagonal, and the norm of what is left without it. They decide only how long a step is."""
        (A,), n = self.maps.for_scipy(arrays), self.maps.maps[0].n
        is_function = isinstance(A, linalg.LinearOperator)
        trace = as_numbers(trace, self.dtype)[0]
        shift = (trace if np.isfinite(trace) else 0 if is_function else A.trace()) / n
        rest = shift * sparse.eye_array(n)
        norm = _estimated_norm(A - linalg.aslinearoperator(rest)) if is_function else np.max(abs(A - rest).sum(axis=0))
        return [as_reals(shift, self.dtype), norm]

    def __call__(self, x: Any, first: Any, spacing: Any, shift: Any, norm: Any, *operands: Any) -> list[Any]:
        (A,), x, shift = self.maps.products(operands), from_reals(x, self.dtype), from_reals(shift, self.dtype)[0]

        def sample(number: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
            x, samples = state
            samples[number] = x = _advance(A, x, np.where(number == 0, first, spacing), shift, norm)
            return x, samples

        if self.count == 1:
            return [reals(_advance(A, x, first, shift, norm)[None])]
        return [reals(repeat_for(self.count, sample, (x, np.zeros((self.count, *x.shape), self.dtype)))[1])]


def _advance(A: Callable[[Any], Any], x: Any, time: Any, shift: Any, norm: Any) -> Any:
    reach = np.ceil(np.abs(time) * norm / _REACH)
    steps = np.where((reach > 1) & (reach < np.inf), reach, 1).astype(np.int64)
    length = time / steps.astype(time.dtype)

    def step(_: Any, x: Any) -> Any:
        def horner(number: Any, total: Any) -> Any:
            return x + length / (_DEGREE - number) * (A(total) - shift * total)

        return np.exp(length * shift) * repeat_for(_DEGREE, horner, x)

    return repeat_for(steps, step, x)


def _estimated_norm(A: Any) -> float:
    """SciPy's `onenormest` draws from NumPy's global generator."""
    x, square = np.random.default_rng(0).normal(size=A.shape[0]), 1.0
    for _ in range(_POWER_STEPS):
        x = A.rmatvec(A.matvec(x / np.linalg.norm(x)))
        if not (square := float(np.linalg.norm(x))) > 0:
            break
    return _MARGIN * float(np.sqrt(square))

"""`eigsh`. ARPACK finds the eigenpairs, whose derivatives are those of `A v = w M v`.

Note: repeated eigenvalues. A copy of one may lie beyond the `k` that were asked for, or be missed altogether, so the
values cannot show that one is simple. The vectors can: from another start, ARPACK finds the same vector again only for
a simple eigenvalue, and the same span only if it has found every copy.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from numtape.array import as_tensor
from numtape.errors import message, unsupported
from numtape.invocation.custom.own_rules import Derivatives, nan_slope_unless, pull_back, push_forward, with_rules
from numtape.ir import Array, DType, Type
from numtape.scipy.sparse.arguments import constant, dense
from numtape.scipy.sparse.lu import from_reals, reals
from numtape.solvers.running import in_python
from numtape.solvers.sparse.krylov import solve_or_nan
from numtape.solvers.sparse.operators import Maps, as_numbers, as_reals, close, is_constant, size_of, working_dtype
from numtape.tape import context, left_to_python
from numtape.transforms.differentiate import stop_gradient
from numtape.transforms.implicit import root_of
from numtape_kernels.scalar import INT64

#: The number of the cluster of an eigenvalue whose copies were not all found.
_INCOMPLETE = -1


def eigsh(*args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(linalg.eigsh).bind(*args, **kwargs).arguments
    A, M, Minv, OPinv, sigma, v0 = (options.pop(name, None) for name in ("A", "M", "Minv", "OPinv", "sigma", "v0"))
    if is_constant(A, M, Minv, OPinv, sigma, v0):
        return linalg.eigsh(*args, **kwargs)
    options = {name: constant(x) for name, x in options.items()}
    wants_vectors, n, k = options.pop("return_eigenvectors", True), size_of(A), int(options.get("k", 6))
    if k <= 0:
        raise ValueError(message("k must be greater than 0."))
    if k >= n - (working_dtype(A).kind == "c"):
        raise unsupported(f"eigsh with k={k} for a matrix of {n} rows", "Use np.linalg.eigh of the dense matrix.")
    dtype = working_dtype(A)
    real = np.finfo(dtype).dtype
    maps, operands = close([A, M], [Minv, OPinv], dtype)
    arpack = _Arpack(maps, dtype, options)
    start = _start(n, options.pop("rng", None)) if v0 is None else dense(v0).ravel()
    given = [reals(start.astype(dtype)), np.zeros(0) if sigma is None else as_tensor(sigma).reshape(1), *operands]
    types = [Type((k,), real), Type((k, (n + 1) * dtype.itemsize // real.itemsize), real)]
    values, pairs = in_python(arpack.pairs, types, *given)
    if not wants_vectors:  # SciPy then has them in another order
        ordered = in_python(arpack.values, types[:1], *given)[0]
        values, pairs = ordered, pairs[np.argsort(values)[np.argsort(np.argsort(ordered))]]
    (clusters,) = in_python(arpack.clusters, [Type((k,), INT64)], pairs, *given[1:])
    problem = _Eigenproblem(maps, dtype, k)
    pairs = root_of(problem.residual, pairs.ravel(), [pairs.ravel(), clusters, *operands], problem.inverse)
    values = with_rules("eigsh", values, [pairs, clusters, *operands], problem.forward, problem.reverse)
    if not wants_vectors:
        return values
    vectors, _ = problem.split(pairs)
    if options.get("mode") == "buckling" and sigma is not None:  # there, `A` gives the vectors their lengths
        lengths = _dots(vectors, maps.products(operands)[0](vectors))
        vectors = vectors * np.sqrt(stop_gradient(lengths) / lengths)
    return values, vectors


def _start(n: int, seed: Any) -> Array:
    """Without a seed SciPy would draw another at each call."""
    if context.staging is not None and not isinstance(seed, int | np.integer | None):
        raise left_to_python("a generator as the rng of eigsh", "Pass an integer, or v0.")
    return np.random.default_rng(0 if seed is None else seed).uniform(-1, 1, n)


@dataclass(frozen=True)
class _Arpack:
    """SciPy's calls, on plain arrays. A pair is a row: the vector, and then the value."""

    maps: Maps
    dtype: DType
    options: dict[str, Any]

    def _run(self, start: Array, shift: Array, *arrays: Array, seed: int = 0, **more: bool) -> Any:
        A, M, Minv, OPinv = self.maps.for_scipy(arrays)
        # It draws again if it meets an invariant subspace. Before SciPy 1.17 that takes no seed.
        seeded = {"rng": seed} if "rng" in inspect.signature(linalg.eigsh).parameters else {}
        sigma, v0 = shift[0] if len(shift) else None, as_numbers(start, self.dtype)
        return linalg.eigsh(A, M=M, sigma=sigma, v0=v0, Minv=Minv, OPinv=OPinv, **self.options | seeded | more)

    def values(self, *arrays: Array) -> list[Array]:
        return [self._run(*arrays, return_eigenvectors=False)]

    def pairs(self, *arrays: Array) -> list[Array]:
        values, vectors = self._run(*arrays)
        return [values, as_reals(np.vstack([vectors, values]).T, self.dtype)]

    def clusters(self, pairs: Array, *arrays: Array) -> list[Array]:
        """A number for each pair, which is the same for the copies of an eigenvalue."""
        ours = as_numbers(pairs, self.dtype)[:, :-1].T
        start = np.random.default_rng([1, 1]).normal(size=pairs.shape[1] * len(ours) // (len(ours) + 1))
        try:
            others = self._run(start.astype(pairs.dtype), *arrays, seed=1)[1]
        except linalg.ArpackError:
            return [np.full(len(pairs), _INCOMPLETE)]
        ours, others = (x / np.linalg.norm(x, axis=0) for x in (ours, others))
        slack = max(self.options.get("tol", 0), np.finfo(self.dtype).eps) ** 0.25
        weights = np.linalg.lstsq(others, ours)[0]
        is_part = np.abs(weights) > slack
        _, clusters = csgraph.connected_components(is_part.T @ is_part)
        is_strange = np.linalg.norm(ours - others @ weights, axis=0) > slack
        if self.dtype.kind == "c":  # its vectors for one eigenvalue need not be orthogonal
            is_strange |= is_part.sum(0) > 1
        return [np.where(np.isin(clusters, clusters[is_strange]), _INCOMPLETE, clusters)]


@dataclass(frozen=True)
class _Eigenproblem:
    """The pairs are a root. The values have rules of their own besides, which need no solve."""

    maps: Maps
    dtype: DType
    k: int

    def split(self, pairs: Any) -> tuple[Any, Any]:
        columns = from_reals(pairs.reshape(self.k, -1), self.dtype).T
        return columns[:-1], columns[-1]

    def residual(self, pairs: Any, found: Any, clusters: Any, *operands: Any) -> Any:
        (vectors, values), (A, M, *_) = self.split(pairs), self.maps.products(operands)
        weighted = M(vectors)
        gauge = (1 - _dots(vectors, weighted)) / 2
        if self.dtype.kind == "c":  # the phase stays that of the vector that was found
            gauge = gauge - 1j * np.sum(np.conjugate(self.split(found)[0]) * weighted, axis=0).imag
        return reals(np.vstack([A(vectors) - values * weighted, gauge]).T).ravel()

    def inverse(self, is_transposed: bool, sides: Any, pairs: Any, found: Any, clusters: Any, *operands: Any) -> Any:
        """The Jacobian is symmetric."""

        def solved(sides: Array, pairs: Array, is_simple: Array, *arrays: Array) -> list[Array]:
            A, M, *_ = self.maps.for_scipy(arrays)
            sides, pairs = (as_numbers(x, self.dtype).reshape(self.k, -1) for x in (sides, pairs))
            M, steps = sparse.eye_array(A.shape[0], dtype=self.dtype) if M is None else M, np.zeros_like(sides)
            for i in np.flatnonzero(sides.any(axis=1)):
                steps[i] = _bordered_solve(A, M, pairs[i], sides[i]) if is_simple[i] else np.nan * sides[i]
            return [as_reals(steps, self.dtype)]

        return in_python(solved, [Type(sides.shape, sides.dtype)], sides, pairs, _is_simple(clusters), *operands)[0]

    def _quotients(self, pairs: Any, operands: Sequence[Any]) -> Callable[..., Any]:
        """A function of the operands whose slopes are those of the values, by the Hellmann-Feynman theorem."""
        vectors, values = self.split(pairs)
        lengths = _dots(vectors, self.maps.products(operands)[1](vectors))

        def quotients(*operands: Any) -> Any:
            A, M, *_ = self.maps.products(operands)
            return _dots(vectors, A(vectors) - values * M(vectors)) / lengths

        return quotients

    def forward(self, _: Any, given: Sequence[Any], tangents: Derivatives) -> Any:
        pairs, clusters, *operands = given
        slopes = push_forward(self._quotients(pairs, operands), operands, tangents[2:])[1]
        return slopes * np.where(_is_simple(clusters), 1, np.nan)

    def reverse(self, _: Any, given: Sequence[Any], cotangent: Any, wanted: Sequence[bool]) -> Derivatives:
        """The copies of an eigenvalue have a derivative together, if all count alike."""
        pairs, clusters, *operands = given
        weights = stop_gradient(cotangent)
        are_alike = np.abs(weights[:, None] - weights) <= np.finfo(weights.dtype).eps ** 0.5 * np.abs(weights)
        is_even = np.all(are_alike | (clusters[:, None] != clusters), axis=1) & (clusters != _INCOMPLETE)
        cotangent = nan_slope_unless(_is_simple(clusters), cotangent) * np.where(is_even | (weights == 0), 1, np.nan)
        return [None, None, *pull_back(self._quotients(pairs, operands), operands, cotangent, wanted[2:])]


def _dots(left: Any, right: Any) -> Any:
    return np.sum((np.conjugate(left) * right).real, axis=0)


def _is_simple(clusters: Any) -> Any:
    return (np.sum(clusters[:, None] == clusters, axis=1) == 1) & (clusters != _INCOMPLETE)


def _bordered_solve(A: Any, M: Any, pair: Array, side: Array) -> Array:
    """Solves `(A - w M) dv - M v dw = r` and `-v* M dv = s`, without the border, which would fill the factors."""
    v, w, r, s = pair[:-1], pair[-1].real, side[:-1], side[-1]
    weighted = M @ v
    length = np.vdot(weighted, v)
    dw = -np.vdot(v, r) / length
    # With one element held at zero, where `v` is largest, the singular system becomes regular. This is Nelson's method.
    is_free = np.arange(len(v)) != np.argmax(np.abs(v))
    dv = np.zeros_like(v)
    dv[is_free] = _solver_for(A, M, w, is_free)((r + weighted * dw)[is_free])
    return np.append(dv - v * (s + np.vdot(weighted, dv)) / length, dw)


def _solver_for(A: Any, M: Any, w: float, is_free: Array) -> Callable[[Array], Array]:
    if not any(isinstance(x, linalg.LinearOperator) for x in (A, M)):
        return linalg.factorized(sparse.csc_array(A - w * M)[is_free][:, is_free])  # type: ignore[no-any-return]

    def product(x: Array) -> Array:
        whole = np.zeros(len(is_free), A.dtype)
        whole[is_free] = as_numbers(x, A.dtype)
        return as_reals((A @ whole - w * (M @ whole))[is_free], A.dtype)

    def solve(b: Array) -> Array:
        b = as_reals(b, A.dtype)  # `minres` takes only real systems
        system = linalg.LinearOperator((len(b), len(b)), product, dtype=b.dtype)
        return as_numbers(solve_or_nan(linalg.minres, system, b, 0), A.dtype)

    return solve

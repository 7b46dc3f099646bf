"""Adaptive Gauss-Kronrod quadrature of a vector from 0 to 1, with QUADPACK's estimate of the error."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import integrate

from numtape.array import as_tensor, cell_of
from numtape.array.types import NDArray
from numtape.invocation.closures import convert_closure
from numtape.solvers.loops import Table, repeat_for, repeat_while, when
from numtape.solvers.ode.stepping import EPSILON, TINY
from numtape.solvers.running import in_python
from numtape.transforms.vmap import vmap

#: The most intervals. An integrand that needs more is left to SciPy.
_ROOM = 1024


def _kronrod(n: int) -> tuple[NDArray, NDArray, NDArray]:
    """On the interval from 0 to 1: the nodes, their weights, and those of the Gauss rule among them."""
    gauss, gauss_weights = legendre.leggauss(n)
    # The further nodes are the roots of the polynomial that is orthogonal to all lower ones, under the weight P_n.
    x, weights = legendre.leggauss(2 * n)
    basis = legendre.legvander(x, n + 1)
    products = (basis[:, :-1].T * weights * basis[:, n]) @ basis
    further = legendre.legroots(np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1)).real
    nodes = np.concatenate([gauss, further])
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * n).T, np.eye(2 * n + 1)[0])
    return (nodes + 1) / 2, weights, np.pad(gauss_weights / 2, (0, n + 1))


_NODES, _WEIGHTS, _GAUSS_WEIGHTS = _kronrod(10)


class Estimate(NamedTuple):
    value: Any
    error: Any
    #: The integral of the absolute value, which the rounding errors follow.
    magnitude: Any

    def plus(self, other: "Estimate", sign: float = 1) -> "Estimate":
        return Estimate(*(ours + sign * theirs for ours, theirs in zip(self, other, strict=True)))


class Interval(NamedTuple):
    left: Any
    right: Any
    estimate: Estimate


class Integral(NamedTuple):
    value: Any
    error: Any
    #: For each element.
    has_converged: Any
    evaluations: Any


class Partition(NamedTuple):
    intervals: Table
    number: Any


def integral_of(
    integrand: Callable[[Any], Any], rtol: Any, atol: Any, limit: int, *, warns: bool = True
) -> tuple[Integral, Partition]:
    """The tolerances have an element for each of the integrand's.

    Bisection cannot master a strong singularity. SciPy's extrapolation then takes over, and reports its own failure.
    """
    room = min(max(limit, 2), _ROOM)

    def tolerance(total: Estimate) -> Any:
        return np.maximum(np.maximum(atol, rtol * np.abs(total.value)), 100 * EPSILON * total.magnitude) + TINY

    def split(state: tuple[Table, Any, Any, Estimate]) -> tuple[Table, Any, Any, Estimate]:
        intervals, urgencies, number, total = state
        left, right, old = intervals.get(worst := np.argmax(urgencies))
        ends = left, (left + right) / 2, right
        halves = _estimates(integrand, np.stack(ends[:2]), ends[1] - left)
        total = total.plus(old, -1).plus(halves[0]).plus(halves[1])
        for half, row in enumerate((worst, number)):
            intervals.put(row, Interval(ends[half], ends[half + 1], halves[half]))
            urgencies[row] = np.max(halves[half].error / tolerance(total))
        return intervals, urgencies, number + 1, total

    def goes_on(state: tuple[Table, Any, Any, Estimate]) -> Any:
        _, _, number, total = state
        return (number == 1) | (np.any(total.error > tolerance(total)) & (number < room))

    whole = Interval(np.float64(0), np.float64(1), nothing := Estimate(*[np.zeros(len(atol))] * 3))
    start = Table.like(whole, room).put(0, whole), np.zeros(room), np.int64(1), nothing
    intervals, _, number, _ = repeat_while(goes_on, split, start)
    total = repeat_for(number, lambda row, total: total.plus(intervals.get(row).estimate), nothing)
    has_converged = (total.error <= tolerance(total)) & np.isfinite(total.value)
    found = Integral(total.value, total.error, has_converged, 2 * len(_NODES) * (number - 1))
    found = when(~np.all(has_converged), lambda _: _by_scipy(integrand, rtol, atol, found, limit, warns), found)
    return found, Partition(intervals, number)


def _estimates(integrand: Callable[[Any], Any], starts: Any, width: Any) -> list[Estimate]:
    values = vmap(integrand)((starts[:, None] + width * _NODES).ravel()).reshape(len(starts), len(_NODES), -1)

    def mean(values: Any, weights: NDArray = _WEIGHTS) -> Any:
        return np.sum(values * weights[:, None], axis=1)

    value, difference = mean(values), np.abs(mean(values, _WEIGHTS - _GAUSS_WEIGHTS))
    spread, magnitude = mean(np.abs(values - value[:, None])), mean(np.abs(values))
    ratio = np.minimum(200 * difference / (spread + TINY), 1)
    error = np.maximum(spread * ratio * np.sqrt(ratio), 50 * EPSILON * magnitude)
    return [Estimate(*parts) for parts in zip(width * value, width * error, width * magnitude, strict=True)]


def _by_scipy(
    integrand: Callable[[Any], Any], rtol: Any, atol: Any, like: Integral, limit: int, warns: bool
) -> Integral:
    function, closure = convert_closure("quad", lambda u: [integrand(u)], np.float64(0.5))

    def each_element(rtols: NDArray, atols: NDArray, *closure: NDArray) -> list[Any]:
        def element(u: float, number: int) -> Any:
            return function.on_arrays(u, *closure)[0][number]

        results = [
            integrate.quad(element, 0, 1, (number,), True, atol + TINY, rtol, limit)
            for number, (rtol, atol) in enumerate(zip(rtols, atols, strict=True))
        ]
        complaints = [result[3] for result in results if len(result) > 3]
        if complaints and warns:
            warnings.warn(complaints[0], integrate.IntegrationWarning, stacklevel=1)
        values, errors, reports, *_ = zip(*results, strict=False)
        return [values, errors, [len(result) == 3 for result in results], sum(report["neval"] for report in reports)]

    types = [cell_of(as_tensor(x)).type for x in like]
    return Integral(*in_python(each_element, types, np.broadcast_to(rtol, len(atol)), atol, *closure))

"""The dense output of a solution that SciPy itself has found, at traced times."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from numtape.array import as_tensor
from numtape.array.functions.common import is_tracked
from numtape.capture.escapes.values import use
from numtape.capture.operations import library

#: That of LSODA's polynomials, which have the highest.
_DEGREE = 12


def dense_output(solution: Any) -> Callable[[Any], Any]:
    def call(t: Any) -> Any:
        if not is_tracked(t := use(t)):
            return library.call(solution, t)
        ends, pieces = use(solution).ts_sorted, solution.interpolants[:: 1 if solution.ascending else -1]
        middles, radii, nodes = (ends[1:] + ends[:-1]) / 2, np.diff(ends) / 2, chebyshev.chebpts1(_DEGREE + 1)
        values = [piece(middle + radius * nodes) for piece, middle, radius in zip(pieces, middles, radii, strict=True)]
        series = as_tensor(np.array(values) @ np.linalg.inv(chebyshev.chebvander(nodes, _DEGREE)).T)
        number = np.clip(np.searchsorted(ends, t) - 1, 0, len(pieces) - 1)
        x = (t - as_tensor(middles)[number]) / as_tensor(radii)[number]
        terms = [x * 0 + 1, x]
        while len(terms) <= _DEGREE:
            terms.append(2 * x * terms[-1] - terms[-2])
        return np.sum(series[number] * np.stack(terms, -1)[..., None, :], -1).T

    return call

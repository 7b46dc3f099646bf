"""The matrix exponential."""

from dataclasses import dataclass

import numpy as np

from numtape.ir import Array
from numtape.ops.linalg.gradient import Gradient
from numtape.ops.linalg.lapack import scipy_linalg
from numtape.ops.linalg.matrices import each_matrix


@dataclass(frozen=True)
class ExpmOfTranspose(Gradient):
    """It is the gradient of `trace(expm(a))`."""

    name = "expm"

    def of_finite(self, a: Array, *directions: Array) -> Array:
        return each_matrix(_derivative, a.mT, *[direction.mT for direction in directions])


def _derivative(a: Array, *directions: Array) -> Array:
    if not directions:
        return scipy_linalg().expm(a)
    first, *others = directions
    if not others:
        return scipy_linalg().expm_frechet(a, first, compute_expm=False, check_finite=False)
    # A function of [[a, e], [0, a]] has its derivative along `e` in the corner. A large `e` would add squarings.
    _, exponent = np.frexp(np.abs(first).max())
    doubled = np.block([[a, np.ldexp(first, -exponent)], [np.zeros_like(a), a]])
    whole = _derivative(doubled, *[np.kron(np.eye(2), other) for other in others])
    return np.ldexp(whole[: len(a), len(a) :], exponent)

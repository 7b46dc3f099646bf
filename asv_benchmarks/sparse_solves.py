"""The gradient through `spsolve` for conduction on a square grid, beside an adjoint written by hand on SciPy."""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve

import numtape as nt

from .common import MODES, ratio_of_times

_SIDE = 120
_CELLS = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
#: The two ends of each edge.
_A, _B = np.r_[_CELLS[:-1].ravel(), _CELLS[:, :-1].ravel()], np.r_[_CELLS[1:].ravel(), _CELLS[:, 1:].ravel()]
_LOAD = np.sin(_CELLS.ravel())


def _matrix(k):
    edges = sparse.coo_array((np.r_[k, k, -k, -k], (np.r_[_A, _B, _A, _B], np.r_[_A, _B, _B, _A])))
    return (edges + 0.01 * sparse.eye_array(_CELLS.size)).tocsc()


def _loss(k):
    return np.sum(spsolve(_matrix(k), _LOAD) ** 2)


def _by_hand(k):
    factors = splu(_matrix(k))
    u = factors.solve(_LOAD)
    v = factors.solve(2 * u, "T")
    return -(u[_A] - u[_B]) * (v[_A] - v[_B])


class Conduction:
    params = (MODES,)
    param_names = ("mode",)

    def setup(self, mode):
        # Each call gets another matrix than the one before, as in an optimisation.
        self.points = itertools.cycle(np.random.default_rng(0).uniform(0.5, 1, (3, len(_A))))
        self.gradient = nt.jit(nt.grad(_loss)) if mode == "jit" else nt.grad(_loss)
        np.testing.assert_allclose(self.gradient(k := next(self.points)), _by_hand(k), atol=1e-9)

    def time_gradient(self, mode):
        self.gradient(next(self.points))

    def track_time_over_that_by_hand(self, mode):
        return ratio_of_times(lambda: self.time_gradient(mode), lambda: _by_hand(next(self.points)))

    track_time_over_that_by_hand.unit = "ratio"

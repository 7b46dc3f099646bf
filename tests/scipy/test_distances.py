"""scipy.spatial.distance has SciPy's values, and derivatives that agree with differences."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import numtape as nt
from tests.support.complex.harness import X, assert_close, both_modes

ours = nt.scipy.spatial.distance
A, B, W = X(5, 3), X(2, 3), np.array([0.5, 0, 2])
WEIGHTED = ["chebyshev", "cityblock", "correlation", "cosine", "euclidean", "minkowski", "sqeuclidean"]


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *[(metric, {}) for metric in [*WEIGHTED, "mahalanobis", "seuclidean"]],
        *[(metric, {"w": W}) for metric in WEIGHTED],
        ("minkowski", {"p": 3, "w": W}),
        ("seuclidean", {"V": W + 1}),
    ],
)
def test_metrics(metric, options):
    assert_close(ours.pdist(nt.tensor(A), metric, **options), pdist(A, metric, **options))
    assert_close(ours.cdist(nt.tensor(A), B, metric, **options), cdist(A, B, metric, **options))


@both_modes
def test_the_distance_of_a_point_from_itself_has_no_slope(run):
    expected = nt.grad(lambda x: np.sum(squareform(pdist(x))))(A)
    assert_close(run(nt.grad(lambda x: np.sum(cdist(x, x))))(A), expected)
    nt.check_grads(pdist, (A,))


def test_squareform():
    for x in X(0), X(1), X(6), squareform(X(6)):
        assert_close(ours.squareform(nt.tensor(x)), squareform(x))
    for x in X(4), X(3, 3), X(2, 3):
        with pytest.raises(ValueError, match=r"pairs|symmetric|square"):
            ours.squareform(nt.tensor(x))

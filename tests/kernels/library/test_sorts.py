"""The kernels for sorts and partitions."""

import numpy as np
import pytest
from scipy.stats import rankdata

import numtape as nt
from numtape.array.convert import compute
from numtape.ops.sorting import Ranks
from tests.support.compiler.library import most_tasks, natively

#: On both sides of a vector's width, of counting, and of the part that a partition sorts.
LENGTHS = [1, 2, 7, 8, 9, 16, 17, 257, 20_000]


def awkward_rows(rng, n):
    x = rng.normal(size=(9, n))
    x[1], x[2], x[3], x[4] = x[1].round(), np.sort(x[2]), -np.sort(x[3]), 1
    x[5] = rng.choice([0.0, -0.0, 1.0], n)
    x[6] = np.where(rng.random(n) < 0.3, rng.choice([np.nan, np.inf, -np.inf], n), x[6])
    x[7], x[8] = np.nan, np.minimum(np.arange(n), np.arange(n)[::-1])
    return x


@pytest.mark.parametrize("kind", ["quicksort", "stable"])
@pytest.mark.parametrize("n", LENGTHS)
def test_ties_and_nans_fall_as_in_numpy(n, kind, rng):
    x = awkward_rows(rng, n)
    values, positions = natively(lambda x: (np.sort(x, kind=kind), np.argsort(x, kind=kind)), x)
    np.testing.assert_array_equal(values, np.sort(x, kind=kind))
    np.testing.assert_array_equal(np.signbit(values), np.signbit(np.sort(x, kind=kind)))
    np.testing.assert_array_equal(positions, np.argsort(x, kind=kind))


@pytest.mark.parametrize("n", LENGTHS)
def test_ranks(n, rng):
    x = awkward_rows(rng, n)
    finite = np.nan_to_num(x, nan=1e300, posinf=1e299)
    np.testing.assert_array_equal(natively(lambda x: compute(Ranks(), x), x), rankdata(finite, "min", axis=1) - 1)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.uint64, np.int64, np.float32])
def test_each_dtype_over_its_whole_range(dtype, rng):
    for n in (7, 600):
        x = rng.integers(0, 2 if dtype is bool else 256, (5, n * np.dtype(dtype).itemsize), np.uint8).view(dtype)
        values, positions, middle = natively(lambda x: (np.sort(x), np.argsort(x), np.partition(x, 3)[:, 3]), x)
        np.testing.assert_array_equal(values, np.sort(x))
        np.testing.assert_array_equal(positions, np.argsort(x))
        np.testing.assert_array_equal(middle, np.sort(x)[:, 3])


@pytest.mark.parametrize("places", [[0], [-1], [0.5], [0.9, 0.1, 0.1, 0.5, -2]])
@pytest.mark.parametrize("n", [9, 257, 3000, 20_000])
def test_partitions(n, places, rng):
    x, kth = awkward_rows(rng, n), [k if isinstance(k, int) else int(k * n) for k in places]
    values, positions = natively(lambda x: (np.partition(x, kth), np.argpartition(x, kth)), x)
    np.testing.assert_array_equal(np.sort(positions), np.broadcast_to(np.arange(n), x.shape))
    for found in (values, np.take_along_axis(x, positions, 1)):
        np.testing.assert_array_equal(found[:, kth], np.sort(x)[:, kth])
        sides = np.split(found, np.unique(np.mod(kth, n)), 1)
        np.testing.assert_array_equal(np.hstack(list(map(np.sort, sides))), np.sort(x))


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[::-1, 1:, 2:], lambda x: x[..., ::-2], lambda x: x.reshape(2, 2, 5, 3, 2)]
)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_view_and_axis(view, axis, rng):
    x = rng.normal(size=(4, 5, 6))
    np.testing.assert_array_equal(natively(lambda x: np.sort(view(x), axis), x), np.sort(view(x), axis))
    np.testing.assert_array_equal(natively(lambda x: np.sort(x, axis), view(x)), np.sort(view(x), axis))


def test_a_batch_is_shared_and_ties_share_their_gradient(rng):
    x, weights = rng.integers(4, size=(20_000, 8)).astype(float), np.arange(8.0)
    assert most_tasks(np.sort, x) >= 8
    gradient = natively(nt.grad(lambda x: np.sum(np.sort(x) * weights)), x)
    np.testing.assert_allclose(gradient, rankdata(x, axis=1) - 1, rtol=1e-15)

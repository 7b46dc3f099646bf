"""Sums against `math.fsum`. Errors are in units of `eps * sum(abs(x))`."""

import math

import numpy as np
import pytest

import numtape as nt

DATA = {
    "constant": lambda rng, n: np.full(n, 0.1),
    "uniform": lambda rng, n: rng.random(n),
    "ill_conditioned": lambda rng, n: rng.normal(size=n) * np.exp(8 * rng.random(n)),
}

#: NumPy's pairwise sum errs by up to this much on constant vectors, and a running sum by thousands.
PAIRWISE = 2.5

both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])
all_data = pytest.mark.parametrize("kind", DATA)


def both_ways(reduce, x, axis=None):
    return [nt.jit(lambda x: reduce(x, axis=axis))(x), reduce(nt.tensor(x), axis=axis).numpy()]


def errors(totals, terms):
    exact = math.fsum(memoryview(terms.astype(np.float64)))
    unit = float(np.finfo(terms.dtype).eps) * np.abs(terms).sum(dtype=np.float64)
    return [abs(float(total) - exact) / unit for total in totals]


@both_widths
@all_data
@pytest.mark.parametrize("length", [1000, 100_003, 10_000_000])
def test_a_vector(dtype, kind, length, rng):
    x = DATA[kind](rng, length).astype(dtype)
    assert max(errors(both_ways(np.sum, x), x)) <= PAIRWISE


@both_widths
@all_data
@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a[:, :-1], lambda a: a.reshape(-1, 5)[:, :3]],
    ids=["C", "F", "strided", "padded", "narrow"],
)
def test_a_whole_matrix(dtype, kind, view, rng):
    x = view(DATA[kind](rng, 1_000_000).astype(dtype).reshape(1000, 1000))
    assert max(errors(both_ways(np.sum, x), x.ravel())) <= PAIRWISE


def test_millions_of_short_rows():
    x = np.lib.stride_tricks.sliding_window_view(np.full(8_000_000, 0.1, np.float32), 3)[::2]
    assert max(errors(both_ways(np.sum, x), x.ravel())) <= PAIRWISE


@both_widths
@all_data
@pytest.mark.parametrize("sums", [3, 40])
@pytest.mark.parametrize("axis", [0, 1])
def test_along_the_contiguous_axis(dtype, kind, sums, axis, rng):
    rows = DATA[kind](rng, 1_200_000).astype(dtype).reshape(sums, -1)
    totals = both_ways(np.sum, rows if axis == 1 else rows.T, axis)
    assert max(errors([total[-1] for total in totals], rows[-1])) <= PAIRWISE


@both_widths
@all_data
@pytest.mark.parametrize("sums", [3, 40, 300])
@pytest.mark.parametrize("axis", [0, 1])
def test_across_the_contiguous_axis(dtype, kind, sums, axis, rng):
    """Here NumPy keeps a running sum, and so that is the bar."""
    columns = DATA[kind](rng, 1_200_000).astype(dtype).reshape(-1, sums)
    totals = [*both_ways(np.sum, columns if axis == 0 else columns.T, axis), columns.sum(axis=0)]
    *ours, numpys = np.max([errors([total[i] for total in totals], columns[:, i]) for i in range(3)], axis=0)
    assert max(ours) <= max(PAIRWISE, numpys)


@both_widths
@pytest.mark.parametrize("reduce", [np.sum, np.max, np.min])
@pytest.mark.parametrize("length", [3, 1001, 700_001])
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_infinities_and_nan(dtype, reduce, length):
    compiled = nt.jit(reduce)
    for first, last in [(np.inf, 1), (1, -np.inf), (np.inf, np.inf), (np.inf, -np.inf), (np.nan, 1), (np.inf, np.nan)]:
        x = np.ones(length, dtype)
        x[0], x[-1] = first, last
        np.testing.assert_array_equal([compiled(x), reduce(nt.tensor(x)).numpy()], [reduce(x)] * 2, strict=True)


@both_widths
@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_that_overflows_is_infinite(dtype, sign):
    x = np.full(100_000, sign * np.finfo(dtype).max / 100, dtype)
    assert both_ways(np.sum, x) == [sign * np.inf] * 2

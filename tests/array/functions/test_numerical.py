"""The options of the numerical functions, run eagerly, and what no comparison with NumPy shows."""

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.derivatives import check_differences
from tests.support.ops.harness import both_modes
from tests.support.ops.numerical_uses import USES, at, check_values, record_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("use", USES)
def test_uses(use):
    check_values(use, "eager")
    check_values(use, "eager", np.float32)
    record = record_of(use)
    check_differences(record, record.samples, order=2)


def gradient(f, x, mode):
    return (nt.jit(nt.grad(f)) if mode == "jit" else nt.grad(f))(np.array(x, float))


@both_modes
def test_a_long_product_that_leaves_the_range_and_returns(mode):
    x = np.repeat([0.25, 4], 10_000)
    np.testing.assert_array_equal(gradient(np.prod, x, mode), 1 / x)


@both_modes
def test_the_curvature_of_a_product_with_two_zeros(mode):
    slope = nt.grad(np.prod)
    np.testing.assert_array_equal(gradient(lambda x: slope(x)[1], [2, 0, 3, 0], mode), [0, 0, 0, 6])


@both_modes
def test_maximum_at_shares_among_ties(mode):
    found = gradient(lambda x: at(np.maximum, x[:2], [0, 1, 0], x[2:]).sum(), [4, 0, 4, 1, 4], mode)
    np.testing.assert_allclose(found, [1 / 3, 0, 1 / 3, 1, 1 / 3])


def test_a_perfect_correlation_has_its_curvature():
    for x in np.random.default_rng(0).normal(size=(8, 4)):  # some of these round to more than 1
        nt.check_grads(lambda y, x=x: np.corrcoef(x, y)[0, 1], (3 * x,), order=2)


def test_at_keeps_what_backward_needs():
    x = nt.tensor([2.0, 3.0], requires_grad=True)
    at(np.multiply, x, slice(1), x[1]).sum().backward()
    assert x.grad.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda i: np.bincount(i, minlength=2), "less than minlength"),
        (lambda i: np.add.reduceat(i, i), "must not decrease"),
    ],
)
def test_traced_indices_are_checked(f, text):
    with pytest.raises(ValueError, match=text):
        nt.jit(f)(np.array([2, 0, 1]))


@pytest.mark.parametrize("f", [np.cumsum, np.cumprod, np.prod, np.median, lambda x: np.convolve(x, x)])
def test_the_graph_does_not_grow_with_the_array(f):
    small, large = (nt.trace(nt.grad(lambda x: f(x).sum()), np.ones(n)) for n in (10, 10_000))
    assert len(small.nodes) == len(large.nodes)


def test_data_that_nothing_tracks_is_left_to_numpy():
    labels = nt.tensor([2, 0, 2])
    assert np.unique(labels, axis=0).tolist() == [0, 2]
    assert type(np.histogram(labels, "auto")[0]) is np.ndarray


def test_a_plain_out_by_position_takes_a_traced_result():
    def f(x):
        out = np.zeros(2)
        np.var(x, 0, None, out, 1)
        return out.sum()

    x = np.array([[1.0, 2], [3, 6]])
    np.testing.assert_allclose(nt.grad(f)(x), [[-2, -4], [2, 4]])


def test_two_plain_outs_by_position():
    def f(x):
        fraction, whole = np.zeros(2), np.zeros(2)
        np.modf(x, fraction, whole)
        return fraction @ whole

    np.testing.assert_array_equal(nt.grad(f)(np.array([2.5, -3.25])), [2, -3])


def test_positions_past_out_for_a_traced_shape():
    assert nt.jit(lambda x: x[x > 0].max(0, None, True))(np.array([1.0, -5, 3])).tolist() == [3]


@pytest.mark.parametrize("rtol", [None, 0.5])
def test_rtol_of_a_complex_pseudo_inverse(rtol):
    z = np.array([[2j, 1], [0.5, 0.1]])
    np.testing.assert_allclose(
        nt.jit(lambda z: np.linalg.pinv(z, rtol=rtol))(z), np.linalg.pinv(z, rtol=rtol), atol=1e-14
    )


@pytest.mark.parametrize("transform", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_asarray_chkfinite_checks(transform):
    f = transform(nt.value_and_grad(lambda x: np.sum(np.asarray_chkfinite(x))))
    assert f(np.ones(2))[0] == 2
    with pytest.raises(ValueError, match="infs or NaNs"):
        f(np.array([1, np.inf]))


def test_the_series_of_numpy_polynomial():
    def f(c):
        at = np.polynomial.legendre.leggauss(3)[0]
        return np.polynomial.polynomial.polyval(at, c) @ np.polynomial.chebyshev.chebval(c[0] * at, c)

    c = np.array([0.5, -1, 2, 0.25])
    nt.check_grads(f, (c,), order=2)
    value, gradient = nt.jit(nt.value_and_grad(f))(c)
    np.testing.assert_allclose([value, *gradient], [f(c), *nt.grad(f)(c)], rtol=1e-13)

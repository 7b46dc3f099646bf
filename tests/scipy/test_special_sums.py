"""logsumexp, softmax, log_softmax and polygamma take what SciPy's take, and give what they give."""

import numpy as np
import pytest
from scipy import special

import numtape as nt

ours = nt.scipy.special
inf, nan = np.inf, np.nan
both_modes = pytest.mark.parametrize("mode", ["eager", "jit"])

X = np.random.default_rng(0).normal(size=(3, 4)) * 3
EDGES = np.array([[-inf, -inf], [inf, 0], [inf, inf], [nan, 1], [-inf, 2], [1e300, 1e300], [0, -40], [-800, -800]])


def check(name, mode, *arrays, **options):
    def f(module, a, *b):
        return getattr(module, name)(a, **options, **({"b": b[0]} if b else {}))

    with np.errstate(all="ignore"):
        expected = f(special, *arrays)
    found = nt.jit(lambda *xs: f(ours, *xs))(*arrays) if mode == "jit" else f(ours, *map(nt.tensor, arrays))
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    for x, y in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
        tolerance = 16 * np.finfo(y.dtype).eps
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance * (name == "log_softmax"), strict=True)
        assert np.isscalar(x) == np.isscalar(y)


@both_modes
@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_axes_dtypes_and_infinities(name, mode):
    for axis in (None, -1, (0, 1)):
        check(name, mode, X, axis=axis)
    check(name, mode, X.astype(np.float32), axis=0)
    check(name, mode, X.astype(int), axis=0)
    check(name, mode, np.array(1.5))
    check(name, mode, EDGES, axis=1)


@both_modes
def test_weights_and_signs(mode):
    check("logsumexp", mode, X, np.array([1, 0, 2, 3]), axis=1, keepdims=True)
    check("logsumexp", mode, X[0].astype(np.float32), -X.astype(np.float32), axis=1, return_sign=True)
    check("logsumexp", mode, EDGES, axis=1, return_sign=True)
    a = np.array([[inf, 1], [nan, 1], [1, 1], [1, 2], [0, -40], [0, -40], [inf, 0], [2, 3], [-inf, -inf], [1, 2]])
    b = np.array([[0, 1], [0, 2], [1, -1], [1, -1], [1, 1], [-1, 1], [-1, 1], [0, 0], [1, 1], [inf, 1]])
    for return_sign in (False, True):
        check("logsumexp", mode, a, b, axis=1, return_sign=return_sign)
        check("logsumexp", mode, np.ones((2, 0)), axis=1, return_sign=return_sign)


def test_a_python_weight_keeps_float32():
    assert nt.jit(lambda a, b: ours.logsumexp(a, b=b))(X.astype(np.float32), 0.5).dtype == np.float32


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ours.logsumexp(x, axis=0),
        lambda x: ours.logsumexp(x[0], b=x[1], return_sign=True)[0],
        lambda x: ours.logsumexp(x[0] - x[0].max(), b=1 + 0.01 * x[1]),
        lambda x: ours.softmax(x, 1),
        lambda x: ours.log_softmax(x, 1),
        lambda x: ours.polygamma([[0], [1], [3]], x),
    ],
)
def test_derivatives(f):
    nt.check_grads(f, (X,), order=2)
    gradient = nt.grad(lambda x: np.sum(f(x) ** 2))
    np.testing.assert_allclose(nt.jit(gradient)(X), gradient(X), rtol=1e-12, atol=1e-14)


@both_modes
def test_gradients_at_infinities_ties_and_zero_weights(mode):
    def gradients(x, b):
        plain = nt.grad(lambda x: np.sum(ours.logsumexp(x, axis=1)))(x)
        return plain, *nt.grad(lambda a, b: ours.logsumexp(a, b=b), (0, 1))(np.log(np.array([4.0, 8, 2])), b)

    x = np.array([[-inf, -inf], [inf, 0], [-inf, 2], [1e300, 1e300]])
    with np.errstate(all="ignore"):
        by_x, by_a, by_b = (nt.jit(gradients) if mode == "jit" else gradients)(x, np.array([1.0, 0, 0]))
    np.testing.assert_array_equal(by_x, [[0.5, 0.5], [1, 0], [0, 1], [0.5, 0.5]])
    np.testing.assert_allclose([by_a, by_b], [[1, 0, 0], [1, 2, 0.5]], rtol=1e-15)


def test_curvature_at_a_tie():
    curvature = nt.jvp(nt.grad(ours.logsumexp), (np.zeros(2),), (np.array([1.0, 0]),))[1]
    np.testing.assert_allclose(curvature, [0.25, -0.25])


def test_a_selection_of_traced_length():
    def f(module, x):
        chosen = x[x > 0]
        return module.logsumexp(chosen) + np.sum(
            module.softmax(chosen) * module.log_softmax(chosen) * module.polygamma(1, chosen)
        )

    assert nt.jit(lambda x: f(ours, x))(X[0]) == pytest.approx(f(special, X[0]), rel=1e-14)


def test_plain_arguments_give_plain_results():
    for name, args in [
        ("logsumexp", (X, 1, X * X)),
        ("softmax", (X,)),
        ("log_softmax", (X,)),
        ("polygamma", ([0, 1, 2, 3], X)),
    ]:
        found = getattr(ours, name)(*args)
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, getattr(special, name)(*args), rtol=1e-13)


@pytest.mark.parametrize("order", [-1, 0.5, nan])
def test_polygamma_refuses_other_orders(order):
    with pytest.raises(nt.UnsupportedError, match="order"):
        ours.polygamma(order, nt.tensor(1.0))


@pytest.mark.parametrize("by_keyword", [False, True])
def test_a_complex_selection_of_traced_length_is_refused(by_keyword):
    def f(x):
        z = (x * 1j)[x > 0]
        return special.logsumexp(a=z) if by_keyword else ours.logsumexp(z)

    with pytest.raises(nt.UnsupportedError, match="complex"):
        nt.trace(f, np.array([1.0, -2.0, 3.0]))


def test_out_is_refused_where_scipy_has_none():
    with pytest.raises(nt.UnsupportedError, match=r"scipy\.special\.softmax with out="):
        nt.grad(lambda x: special.softmax(x, out=np.zeros(2))[0])(np.ones(2))

"""Ties, poles, zeros and extreme magnitudes, which random samples and finite differences do not reach."""

import mpmath
import numpy as np
import pytest
from scipy import special

import numtape as nt
from numtape.ops.arithmetic import raised
from numtape_kernels import scalar
from tests.support.ops.harness import assert_same, both_modes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

norm, inf, nan = np.linalg.norm, np.inf, np.nan

#: A function, a point, and the gradient of the function's sum there.
GRADIENTS = {
    "abs at 0": (np.abs, [0, -0.0, -2], [0, 0, -1]),
    "hypot at 0": (lambda x: np.hypot(*x), [0, 0], [0, 0]),
    "hypot of huge": (lambda x: np.hypot(*x), [3e200, 4e200], [0.6, 0.8]),
    "hypot of tiny": (lambda x: np.hypot(*x), [3e-200, 4e-200], [0.6, 0.8]),
    "hypot overflows": (lambda x: np.hypot(*x), [1.2e308, 1.6e308], [0.6, 0.8]),
    "hypot of subnormals": (lambda x: np.hypot(*x), [5e-324, -5e-324], [0.5**0.5, -(0.5**0.5)]),
    "hypot of far apart": (lambda x: np.hypot(*x), [1e-150, 1e124], [1e-274, 1]),
    "hypot at infinity": (lambda x: np.hypot(*x), [[-inf, inf], [2, inf]], [[-1, 0.5**0.5], [0, 0.5**0.5]]),
    "arctan2 at infinity": (lambda x: np.arctan2(*x), [[inf, 1, inf], [1, -inf, inf]], [[0, 0, 0], [0, 0, 0]]),
    "norm at 0": (lambda x: norm(x, axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "norm of huge": (norm, [3e200, 4e200], [0.6, 0.8]),
    "norm of tiny": (norm, [3e-300, 4e-300], [0.6, 0.8]),
    "3-norm at 0": (lambda x: norm(x, 3), [0, 0], [0, 0]),
    "3-norm of huge": (lambda x: norm(x, 3), [1e200, 0], [1, 0]),
    "std of a constant": (np.std, [2, 2], [0, 0]),
    "std of huge": (np.std, [1e200, -1e200], [0.5, -0.5]),
    "std of tiny": (lambda x: np.std(x, 1), [[1e-200, -1e-200], [1, 3]], [[0.5, -0.5], [-0.5, 0.5]]),
    "std of a tiny selection": (lambda x: x[x < 1].std(), [1e-200, 5, -1e-200], [0.5, 0, -0.5]),
    "arctan2 at 0": (lambda x: np.arctan2(*x), [0, 0], [0, 0]),
    "arctan2 of huge": (lambda x: np.arctan2(*x), [1e200, 1e200], [5e-201, -5e-201]),
    "arctan2 of tiny": (lambda x: np.arctan2(*x), [1e-200, 1e-200], [5e199, -5e199]),
    "arcsinh of huge": (np.arcsinh, [1e200, -inf], [1e-200, 0]),
    "arccosh of huge": (np.arccosh, [1e200], [1e-200]),
    "arcsin near 1": (np.arcsin, [1 - 2.0**-40], [2**19.5 / np.sqrt(1 - 2.0**-41)]),
    "divide tiny": (lambda x: x[0] / x[1], [1e-200, 1e-200], [1e200, -1e200]),
    "logaddexp tie": (lambda x: np.logaddexp(*x), [-inf, -inf], [0.5, 0.5]),
    "logaddexp2 far apart": (lambda x: np.logaddexp2(*x), [5000, -inf], [1, 0]),
    "log_expit far out": (special.log_expit, [-1000, 1000], [1, 0]),
    "xlogy at 0": (lambda y: special.xlogy(np.array([0, 3]), y), [0, 2], [0, 1.5]),
    "xlog1py at 0": (lambda y: special.xlog1py(0, y), [-1], [0]),
    "power of 0": (lambda x: x**0 + x**1 + x**1.5 + x**2, [0], [1]),
    "0 to a power": (lambda y: 0.0**y, [2], [0]),
    "0 to the power 0": (lambda x: x[0] ** x[1], [0, 0], [0, 0]),
    "prod with zeros": (lambda x: np.prod(x, 1), [[2, 0, 3], [0, 5, 0]], [[0, 6, 0], [0, 0, 0]]),
    "prod underflows": (np.prod, [1e-200, 1e-200, 3], [3e-200, 3e-200, 0]),
    "prod alternates": (np.prod, [1e200, 1e-200] * 2, [1e-200, 1e200] * 2),
    "prod underflows midway": (np.prod, [1e-200, 1e-200, 1e200, 1e200], [1e200, 1e200, 1e-200, 1e-200]),
    "prod overflows midway": (np.prod, [1e200, 1e200, 1e-200, -1e-200, 0], [0, 0, 0, 0, -1]),
    "prod with an infinity": (np.prod, [2, inf, 3, 5], [inf, 30, inf, inf]),
    "cumprod with zeros": (np.cumprod, [3, 0, 2, 0, 5], [1, 9, 0, 0, 0]),
    "running max tie": (np.maximum.accumulate, [1, 1, 1, 2], [11 / 6, 5 / 6, 1 / 3, 1]),
    "sort tie": (lambda x: np.sort(x) * [1, 2, 4, 9], [5, 5, 0, 5], [5, 5, 1, 5]),
    "sort discards NaN": (lambda x: np.sort(np.sqrt(x))[:2], [4, -1, 1], [0.25, 0, 0.5]),
    "partition tie": (lambda x: np.partition(x, 1)[1], [2, 0, 2, 7], [0.5, 0, 0.5, 0]),
    "unique tie": (np.unique, [2, 0, 2], [0.5, 1, 0.5]),
    "median tie": (np.median, [2, 1, 2, 2, 9], [1 / 3, 0, 1 / 3, 1 / 3, 0]),
    "nanmedian": (lambda x: np.nanmedian(x, 1), [[nan, 1, 3], [3, 2, 1]], [[0, 0.5, 0.5], [0, 1, 0]]),
    "nanmax tie": (np.nanmax, [3, nan, 3], [0.5, 0, 0.5]),
    "nanstd": (lambda x: np.nanstd(x, 1)[0], [[1, nan, 3], [nan, nan, nan]], [[-0.5, 0, 0.5], [0, 0, 0]]),
    "a mask discards NaN": (lambda x: np.var(np.sqrt(x), where=x > 0), [1, -1, 9], [-0.5, 0, 1 / 6]),
    "interp at knots": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [-1, 0, 1, 2, inf], [0, 1, 3, 3, 0]),
    "sinc near 0": (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3 * 1e-9]),
    "max tie": (np.max, [1, 3, 3], [0, 0.5, 0.5]),
    "maximum tie": (lambda x: np.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
    "fmax skips NaN": (lambda x: np.fmax(*x), [[nan, 1, 1], [1, nan, 1]], [[0, 1, 0.5], [1, 0, 0.5]]),
    "fmin skips NaN": (lambda x: np.fmin(*x), [[nan, 1, 1], [1, nan, 1]], [[0, 1, 0.5], [1, 0, 0.5]]),
    "clip at a bound": (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
    "clip discards overflow": (lambda x: np.clip(np.exp(x), 0, 2), [0, 1000], [1, 0]),
    "tril discards NaN": (lambda x: np.tril(np.sqrt(x)), [[1, -1], [1, 1]], [[0.5, 0], [0.5, 0.5]]),
    "heaviside at 0": (lambda x: np.heaviside(*x), [[0, 1], [5, 5]], [[0, 0], [1, 0]]),
    "remainder just below a multiple": (lambda x: x[0] % x[1], [1, 0.1], [1, -9]),
    "fmod just below a multiple": (lambda x: np.fmod(*x), [1, 0.1], [1, -9]),
    "modf at a whole number": (lambda x: np.modf(x)[0], [2, -2], [1, 1]),
}


@both_modes
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name, mode):
    f, point, expected = GRADIENTS[name]
    x = np.array(point, float)

    def total(x):
        return np.sum(f(x))

    def both_ways(x):
        return nt.grad(total)(x), [nt.jvp(total, (x,), (unit.reshape(x.shape),))[1] for unit in np.eye(x.size)]

    for found in (nt.jit(both_ways) if mode == "jit" else both_ways)(x):
        np.testing.assert_allclose(np.reshape(found, x.shape), expected, rtol=1e-15)


@both_modes
@pytest.mark.parametrize("length", [norm, np.std])
def test_a_length_has_no_curvature_at_0(length, mode):
    def along(f):
        return lambda x: nt.jvp(f, (x,), (np.array([1.0, -2.0]),))[1]

    curvature = along(along(length))
    assert (nt.jit(curvature) if mode == "jit" else curvature)(np.zeros(2)) == 0


def magnitudes(dtype, count):
    """Positive floats from the least to the greatest."""
    limits = np.finfo(dtype)
    return np.exp2(np.random.default_rng(0).uniform(limits.minexp - limits.nmant, limits.maxexp - 1, count)).astype(
        dtype
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [*range(-6, 7), -2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
def test_small_constant_powers(exponent, dtype):
    x = np.concatenate([magnitudes(dtype, 5000), [0, inf, nan]], dtype=dtype)
    x, y = np.concatenate([x, -x]), dtype(exponent)
    assert_same(
        nt.jit(lambda x: np.power(x, y))(x), np.sqrt(x) if y == 0.5 else np.power(x, np.full_like(x, y)), ulps=3
    )
    body = raised(scalar.make("argument", x.dtype), scalar.const(y, x.dtype))
    assert all(expr.op != "call" for expr in scalar.walk([body]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_integer_powers_wrap(dtype):
    x, y = np.arange(-9, 9).astype(dtype)[:, None], np.array([0, 1, 2, 7, 40, 127], dtype)
    assert_same(nt.jit(np.power)(x, y), x**y)


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lengths_over_the_whole_range(dtype, mode):
    x = magnitudes(dtype, 20_000)
    y = x * np.random.default_rng(1).random(x.size, dtype)

    def lengths(x, y):
        return np.hypot(x, y), norm(np.stack([x, y]), axis=0)

    found = nt.jit(lengths)(x, y) if mode == "jit" else lengths(nt.tensor(x), nt.tensor(y))
    assert_same(found, (np.hypot(x, y),) * 2, ulps=2)


def test_logit_keeps_its_digits():
    x = np.concatenate([0.5 + np.geomspace(1e-16, 0.49, 99), 0.5 - np.geomspace(1e-16, 0.49, 99), [1e-300, 1 - 1e-16]])
    with mpmath.workdps(50):
        expected = np.array([mpmath.log(p / (1 - p)) for p in map(mpmath.mpf, x)], float)
    assert_same(nt.jit(special.logit)(x), expected, ulps=3)


@pytest.mark.parametrize("function", [np.argmax, np.argmin])
def test_the_first_of_tied_positions_wins(function):
    x = np.array([[1, 3, 3, 1], [inf, nan, -inf, nan], [0.0, -0.0, 0.0, -0.0], [-inf] * 4])
    assert_same(nt.jit(lambda x: function(x, 1))(x), function(x, 1))


def test_einsum_chooses_a_cheap_order():
    matrix, vector = np.ones((9, 9)), np.ones(9)
    graph = nt.trace(lambda a, b, v: np.einsum("ij,jk,k->i", a, b, v), matrix, matrix, vector)
    assert [node.shape for node in graph.nodes if node.op.name == "matmul"] == [(9,), (9,)]

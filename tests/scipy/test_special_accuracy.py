"""Compiled special functions and their derivatives against mpmath, over their whole ranges."""

import functools

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import numtape as nt

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EPS, TINIEST = np.finfo(float).eps, np.finfo(float).smallest_subnormal
inf, nan = np.inf, np.nan


@pytest.fixture(autouse=True)
def precision():
    with mp.workdps(100):
        yield


def between(low, high, count=12):
    return np.random.default_rng(0).uniform(low, high, count)


def decades(low, high, count=12):
    return 10 ** between(low, high, count)


def assert_within(ulps, found, reference, *points):
    expected = [float(reference(*map(mp.mpf, point))) for point in zip(*points, strict=True)]
    np.testing.assert_allclose(found, expected, rtol=ulps * EPS, atol=ulps * TINIEST)


def erfcinv(q):
    if q > 1e-10:
        return mp.erfinv(1 - q)
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / q), mp.sqrt(-mp.log(q)))


def polygamma(n, x):
    return (
        mp.psi(n, x) if x > -100 else (-1) ** n * mp.psi(n, 1 - x) - mp.pi * mp.diff(lambda t: mp.cot(mp.pi * t), x, n)
    )


def ours_polygamma(n):
    return functools.partial(nt.scipy.special.polygamma, n)


NEAR_POLES = -np.arange(1, 9) + decades(-12, -2, 8)
POSITIVE = [between(0, 3), between(3, 30), decades(-100, 0)]
BESSEL = [between(-3, 3), between(3, 24), between(24, 40), decades(-100, 0), [23.999, 24]]

#: For each function: ours, mpmath's, and where to compare them.
FUNCTIONS = {
    "gammaln": (
        special.gammaln,
        lambda x: mp.loggamma(x).real,
        [*POSITIVE, decades(1, 100), 1 + decades(-15, -3), 2 - decades(-15, -3), between(-1, 0), NEAR_POLES[:4]],
    ),
    "gamma": (special.gamma, mp.gamma, [*POSITIVE, between(30, 170), NEAR_POLES]),
    "digamma": (
        special.digamma,
        mp.digamma,
        [*POSITIVE, decades(1, 50), 1.4616321449683623 + between(-1e-9, 1e-9), -decades(-100, -1), NEAR_POLES],
    ),
    "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [between(-2, 0), between(0, 5), decades(0, 12)]),
    "log_ndtr": (
        special.log_ndtr,
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        [-decades(0, 12), between(-5, 5), between(5, 37), [0]],
    ),
    "i0": (special.i0, lambda x: mp.besseli(0, x), [*BESSEL, between(40, 700)]),
    "i1": (special.i1, lambda x: mp.besseli(1, x), [*BESSEL, between(40, 700)]),
    "i0e": (special.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [*BESSEL, decades(1, 12)]),
    "i1e": (special.i1e, lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [*BESSEL, decades(1, 12)]),
    "erfinv": (special.erfinv, mp.erfinv, [between(-1, 1), decades(-300, 0), 1 - decades(-16, -1)]),
    "erfcinv": (special.erfcinv, erfcinv, [between(0, 2), decades(-150, -3), decades(-4, -2)]),
    "ndtri": (
        special.ndtri,
        lambda p: -mp.sqrt(2) * erfcinv(2 * p),
        [between(0, 1), decades(-150, -3), 1 - decades(-16, -1)],
    ),
}

#: More places, whose derivatives are out of range or near a root.
VALUES_ONLY = {
    "gammaln": [decades(-323, -300), decades(100, 305), between(-300, -20)],
    "gamma": [between(-24, 0), between(-170, -24), between(-180, -170), [171.6, 1e-308]],
    "erfcinv": [decades(-323, -150), [TINIEST]],
    "ndtri": [decades(-323, -150), [TINIEST]],
    "erfcx": [decades(12, 100), between(-26, -5)],
    "i0": [[713.9]],
    "i1": [[-713.9]],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values(name):
    ours, reference, ranges = FUNCTIONS[name]
    x = np.concatenate([*ranges, *VALUES_ONLY.get(name, [])])
    assert_within(6, nt.jit(ours)(x), reference, x)


def slope(f):
    return nt.grad(lambda x: np.sum(f(x)))


def gaussian_inverse(y, first, rate):
    return first, rate * y * first * first


#: The first two derivatives, given the argument and the value, where differences would take too long.
CLOSED_FORMS = {
    "gammaln": lambda x, y: (polygamma(0, x), polygamma(1, x)),
    "digamma": lambda x, y: (polygamma(1, x), polygamma(2, x)),
    "erfinv": lambda x, y: gaussian_inverse(y, mp.sqrt(mp.pi) / 2 * mp.exp(y * y), 2),
    "erfcinv": lambda x, y: gaussian_inverse(y, -mp.sqrt(mp.pi) / 2 * mp.exp(y * y), 2),
    "ndtri": lambda x, y: gaussian_inverse(y, 1 / mp.npdf(y), 1),
}


def exact_derivatives(name, x):
    reference = FUNCTIONS[name][1]
    if name in CLOSED_FORMS:
        return CLOSED_FORMS[name](x, reference(x))
    # A step in proportion, since the poles at zero come as near as the points do.
    h = (abs(x) or 1) * mp.mpf(10) ** -35
    with mp.workdps(320 if abs(x) < 1e-5 else 110):
        left, middle, right = reference(x - h), reference(x), reference(x + h)
        return (right - left) / (2 * h), (right - 2 * middle + left) / h**2


#: In ulp, for the first and the second derivative. docs/accuracy.md gives the reasons.
LOOSER = {"erfcx": (8, 64), "log_ndtr": (800, 800), "i0e": (256, 8192), "i1e": (256, 8192)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives(name):
    ours, _, ranges = FUNCTIONS[name]
    x = np.concatenate([points[:6] for points in ranges])

    def derivatives(x):
        return slope(ours)(x), slope(slope(ours))(x), nt.jvp(slope(ours), (x,), (np.ones_like(x),))[1]

    first, second = np.array([exact_derivatives(name, mp.mpf(point)) for point in x], float).T
    first_ulps, second_ulps = LOOSER.get(name, (16, 32))
    for found in (nt.jit(derivatives)(x), derivatives(x)):
        np.testing.assert_allclose(found[0], first, rtol=first_ulps * EPS)
        np.testing.assert_allclose(found[1:], [second, second], rtol=second_ulps * EPS)


@pytest.mark.parametrize("n", [1, 2, 5, 12])
def test_polygamma(n):
    x = np.concatenate(
        [between(0, 3), between(3, 50), decades(1, 10), decades(-20, 0), between(-20, 0), [-1e12 - 0.25]]
    )
    for found in (nt.jit(ours_polygamma(n))(x), ours_polygamma(n)(nt.tensor(x)).numpy()):
        assert_within(8 + 2 * n, found, functools.partial(polygamma, n), x)
    edges = np.array([0, -0.0, -1, -7, nan])
    np.testing.assert_array_equal(nt.jit(ours_polygamma(n))(edges), special.polygamma(n, edges))
    assert ours_polygamma(n)(inf) == 0


PAIRS = [
    (between(1.5, 10), between(1.5, 10)[::-1]),
    (between(0.5, 10), decades(1, 15)),
    (decades(1, 9), decades(1, 9)[::-1]),
    (decades(-100, -1), decades(-100, 3)[::-1]),
    (between(-9, -1), decades(3, 9)),
]


def test_betaln_and_its_derivatives():
    a, b = map(np.concatenate, zip(*PAIRS, strict=True))

    def derivatives(a, b):
        by_b = nt.grad(lambda b: np.sum(special.betaln(a, b)))
        return special.betaln(a, b), slope(lambda a: special.betaln(a, b))(a), by_b(b), slope(by_b)(b)

    references = [
        lambda a, b: mp.log(abs(mp.beta(a, b))),
        lambda a, b: mp.digamma(a) - mp.digamma(a + b),
        lambda a, b: mp.digamma(b) - mp.digamma(a + b),
        lambda a, b: mp.psi(1, b) - mp.psi(1, a + b),
    ]
    eager = [x.numpy() for x in derivatives(nt.tensor(a), nt.tensor(b))]
    with mp.workdps(150):
        for compiled, interpreted, reference in zip(nt.jit(derivatives)(a, b), eager, references, strict=True):
            reference = functools.cache(reference)
            assert_within(16, compiled, reference, a, b)
            assert_within(16, interpreted, reference, a, b)


def test_beta():
    a = np.array([2, 0.5, 1e-300, TINIEST, -2.5, -3, -4, 100.5, -1e20, 3])
    b = np.array([3, 0.5, 1, TINIEST, 0.25, 2, 3, 50.25, 1, 1e6])
    assert_within(32, nt.jit(special.beta)(a, b), lambda a, b: mp.gammaprod([a, b], [a + b]), a, b)


def test_factorials_are_exact():
    n = np.arange(23)
    assert nt.jit(special.gamma)(n + 1.0).tolist() == [special.factorial(k, exact=True) for k in n]


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (special.i0, 0, [0, 0.5, 0]),
        (special.i1, 0, [0.5, 0, 0.375]),
        (special.i0e, 0, [0, 1.5, 0]),
        (special.erfinv, 0, [np.pi**0.5 / 2, 0, np.pi**1.5 / 4]),
        (special.erfinv, -1, [inf, -inf, inf]),
        (special.ndtri, 0.5, [(2 * np.pi) ** 0.5, 0, (2 * np.pi) ** 1.5]),
        (special.log_ndtr, -1e200, [1e200, -1, 0]),
        (special.log_ndtr, -inf, [inf, -1, 0]),
        (special.log_ndtr, 1e200, [0, 0, 0]),
        (special.erfcx, inf, [0, 0, 0]),
        (special.gammaln, 0, [-inf, inf, -inf]),
        (special.entr, 0, [inf, -inf, inf]),
        (lambda y: special.rel_entr(0, y), 0, [0, 0, 0]),
    ],
)
def test_three_derivatives_at_an_edge(f, x, expected):
    first = nt.grad(f)
    found = [g(float(x)) for g in (first, nt.grad(first), nt.grad(nt.grad(first)))]
    np.testing.assert_allclose(found, expected, rtol=4 * EPS)


def test_rel_entr_where_the_quotient_fails():
    x, y = np.array([1 + 2.0**-40, 1e300, 1e-300]), np.array([1, 1e-300, 1e300])
    assert_within(4, nt.jit(special.rel_entr)(x, y), lambda x, y: x * mp.log(x / y), x, y)
    assert_within(4, slope(lambda x: special.rel_entr(x, y))(x), lambda x, y: 1 + mp.log(x / y), x, y)

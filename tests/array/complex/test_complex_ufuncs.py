"""Complex ufuncs: NumPy's values on the cuts and at the ends of the range, and the derivatives of calculus."""

import itertools

import numpy as np
import pytest

import numtape as nt
from numtape.array.registry import defined, entry_of
from tests.support.complex.harness import X, Z, assert_close, both_modes

SLOPES = {
    np.square: lambda z: 2 * z,
    np.reciprocal: lambda z: -1 / z**2,
    np.sqrt: lambda z: 0.5 / np.sqrt(z),
    np.exp: np.exp,
    np.exp2: lambda z: np.log(2) * np.exp2(z),
    np.expm1: np.exp,
    np.log: lambda z: 1 / z,
    np.log2: lambda z: 1 / z / np.log(2),
    np.log10: lambda z: 1 / z / np.log(10),
    np.log1p: lambda z: 1 / (1 + z),
    np.sin: np.cos,
    np.cos: lambda z: -np.sin(z),
    np.tan: lambda z: 1 / np.cos(z) ** 2,
    np.sinh: np.cosh,
    np.cosh: np.sinh,
    np.tanh: lambda z: 1 / np.cosh(z) ** 2,
    np.arcsin: lambda z: 1 / np.cos(np.arcsin(z)),
    np.arccos: lambda z: -1 / np.sin(np.arccos(z)),
    np.arctan: lambda z: 1 / (1 + z * z),
    np.arcsinh: lambda z: 1 / np.cosh(np.arcsinh(z)),
    np.arccosh: lambda z: 1 / np.sinh(np.arccosh(z)),
    np.arctanh: lambda z: 1 / (1 - z * z),
}


def each(ufuncs):
    return pytest.mark.parametrize("ufunc", ufuncs, ids=lambda ufunc: ufunc.__name__)


def grid(sizes, dtype=complex):
    values = [sign * size for size in sizes for sign in (1, -1)]
    return np.array([complex(x, y) for x, y in itertools.product(values, values)], dtype)


@each([f for f in defined() if isinstance(f, np.ufunc) and f.signature is None and entry_of(f).complex])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_values(ufunc, dtype):
    operands = [Z(3, 4, dtype=dtype), Z(4, seed=1, dtype=dtype)][: ufunc.nin]
    assert_close(ufunc(*map(nt.tensor, operands)), ufunc(*operands))


@each(SLOPES)
@both_modes
def test_cuts_and_extremes(ufunc, run):
    z = grid([0.0, 5e-324, 1e-200, 1e-9, 0.3, 1, 1 + 1e-9, 2.5, 40, 710, 1500, 1e200, 1e308])
    if ufunc is np.exp2:  # NumPy's is exp of a rounded product
        z = z[np.abs(z) < 3]
    with np.errstate(all="ignore"):
        expected = ufunc(z)
        if ufunc is np.log1p:  # NumPy's forms 1 + z
            expected = np.where(np.abs(z) < 1e-6, z - z * z / 2, expected)
        if ufunc is np.expm1:  # NumPy's overflows early
            expected = np.where(z.real > 700, np.exp(z), expected)
        found = run(ufunc)(nt.tensor(z)).numpy()
        error = np.abs(found / 2 - expected / 2) - 1e-15 * np.abs(expected / 2)
    is_wrong = np.isfinite(expected) & ~(error < 1e-322)
    assert not is_wrong.any(), (z[is_wrong][:5], found[is_wrong][:5], expected[is_wrong][:5])
    assert not np.isfinite(found[~np.isfinite(expected)]).any()


def test_the_usual_infinities():
    z = nt.tensor([complex(np.inf, 0), complex(-np.inf, 0), complex(1000, 0), 0j])
    with np.errstate(all="ignore"):
        for ufunc in (np.exp, np.log, np.sqrt, np.tanh, np.abs):
            np.testing.assert_allclose(ufunc(z).numpy(), ufunc(z.numpy()), rtol=1e-15)


@each(SLOPES)
def test_slopes_on_the_axes_and_the_cuts(ufunc):
    """A formula with `abs` of a part would lose its slope exactly where a real number was made complex."""
    z = grid([0.0, 0.4, 0.9, 2.5])
    with np.errstate(all="ignore"):
        z = z[np.isfinite(SLOPES[ufunc](z)) & np.isfinite(ufunc(z))]
    v, slope = Z(len(z)), SLOPES[ufunc](z)
    assert_close(nt.jvp(ufunc, (z,), (v,))[1], slope * v)
    assert_close(nt.vjp(ufunc, z)[1](v), slope.conj() * v)
    second = nt.jvp(lambda z: nt.jvp(ufunc, (z,), (v,))[1], (z,), (v,))[1]
    assert_close(second, nt.jvp(SLOPES[ufunc], (z,), (v,))[1] * v, roundings=1024)


@each([np.multiply, np.divide, np.power, np.sign, np.absolute, np.conjugate])
def test_against_finite_differences(ufunc):
    nt.check_grads(ufunc, [Z(2, 3), Z(3, seed=1)][: ufunc.nin], order=2)


def test_division_squares_nothing():
    z, w = np.array([1e300 + 1e300j, 1e-300j]), np.array([2e300 - 1e300j, 3e-300 + 1e-300j])
    assert_close(nt.tensor(z) / w, z / w)
    assert_close(nt.vjp(np.divide, z, w)[1](np.ones(2))[0] * w.conj(), np.ones(2, complex))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -2, 7.0, 0.5, -1.5, 2 + 0j, 1 - 2j, 150])
def test_powers(exponent):
    z = np.append(Z(4) / abs(Z(4)), [-1, 1j])
    assert_close(nt.tensor(z) ** exponent, z**exponent, roundings=512)
    assert_close(1.5 ** nt.tensor(z), 1.5**z)


def test_powers_of_zero():
    def f(z):
        return z ** np.arange(4)

    def slope(z):
        return nt.jvp(f, (z,), (1 + 0j,))[1]

    assert [list(x) for x in nt.jvp(f, (0j,), (1 + 0j,))] == [[1, 0, 0, 0], [0, 1, 0, 0]]
    assert list(nt.jvp(slope, (0j,), (1 + 0j,))[1]) == [0, 0, 2, 0]
    assert not np.isfinite(nt.jvp(lambda z: z**0.5, (0j,), (1 + 0j,))[1])


OPERANDS = [1j, 2.0, 3, True, np.complex64(1j), np.complex128(1j), np.float64(2), np.int8(2)]
OPERANDS += [Z(2), Z(2, dtype=np.complex64), X(2), X(2, dtype=np.float32), np.arange(2), np.arange(2, dtype=np.int8)]


def test_promotion():
    for a, b in itertools.product(OPERANDS, repeat=2):
        if isinstance(a, np.ndarray):
            assert_close(nt.tensor(a) * b, a * b)
            assert_close(b - nt.tensor(a), b - a)


def test_python_numbers_stay_weak_in_transforms():
    x = X(3, dtype=np.float32)

    def f(c, s, x):
        return (c * 2 + 1j * s) * x, c.real * x, abs(c) * x, np.exp(c) * x

    assert_close(nt.jit(f)(1 + 2j, 0.5, x), f(1 + 2j, 0.5, x))
    assert_close(nt.vjp(f, 1 + 2j, 0.5, x)[0], f(1 + 2j, 0.5, x))


def test_keywords_and_methods():
    z, x, mask = Z(2, 3), X(2, 3), X(3) > 0
    for f in [
        lambda z, x: np.sqrt(x, dtype=complex),
        lambda z, x: np.multiply(z, x, dtype=np.complex64),
        lambda z, x: np.multiply(z, 2j, out=z, where=mask),
        lambda z, x: np.add(x, x, out=z),
        lambda z, x: np.abs(z, out=x),
        lambda z, x: np.subtract.outer(z, x[0]),
        lambda z, x: (np.add.reduce(z), np.multiply.reduce(z, 1), np.add.accumulate(z), np.multiply.accumulate(z, 1)),
        lambda z, x: (np.add.at(z, ([0, 0], [1, 1]), 1j), np.subtract.at(z, 1, x[0]), z)[-1],
    ]:
        assert_close(f(nt.tensor(z), nt.tensor(x)), f(z.copy(), x.copy()))


def test_what_numpy_rejects():
    z, x = nt.tensor(Z(3)), nt.tensor(X(3))
    for f in [lambda: np.floor(z), lambda: z % 2, lambda: np.hypot(x, 1j), lambda: x.__iadd__(z), lambda: float(z[0])]:
        with pytest.raises(TypeError):
            f()


def test_discarded_branches_hold_no_anomaly():
    z = np.append(Z(3), [2, 0.5j])
    with nt.detect_anomaly():
        for f in [*SLOPES, np.sign, lambda z: z**z]:
            nt.grad(lambda z, f=f: abs(f(z)).sum())(z)

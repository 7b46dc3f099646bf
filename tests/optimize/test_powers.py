"""Whole exponents and negative bases, which need no call of the C library."""

import math
from fractions import Fraction

import numpy as np
import pytest

import numtape as nt
from tests.support.loops.nests import agrees, lowered

BASES = np.random.default_rng(0).uniform(-3, 3, 200)
EDGES = np.array([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e200, -1e200, 1e-200, -1e-200, 5e-324, -2.0])


def ulps(found, bases, n):
    return max(abs(Fraction(y) - Fraction(x) ** n) / Fraction(math.ulp(y)) for x, y in zip(bases, found, strict=True))


def assert_same_edges(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-15)
    np.testing.assert_array_equal(np.signbit(found)[~np.isnan(found)], np.signbit(expected)[~np.isnan(found)])


@pytest.mark.parametrize("n", [7, 8, 23, 64])
def test_a_constant_exponent(n):
    power = nt.jit(lambda x: x**n)
    assert ulps(power(BASES), BASES, n) < 0.51
    with np.errstate(all="ignore"):
        assert_same_edges(power(EDGES), EDGES**n)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_exponent_of_any_base(dtype):
    exponents = np.array([0, 1, 2, 3, -1, -2, -3, 0.5, -0.5, 2.5, 2.0**60, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        x, y = (grid.ravel() for grid in np.meshgrid(EDGES.astype(dtype), exponents))
        assert_same_edges(nt.jit(np.power)(x, y), np.power(x, y))


def test_an_odd_power_of_a_negative_base():
    assert ulps(nt.jit(np.power)(BASES, np.full(200, -9.0)), BASES, -9) < 1


def test_many_powers_of_each_base_come_from_tables():
    def f(x):
        return np.sum(np.sin(x[:, None] ** np.arange(40)))

    assert max(node.size for node in lowered(f, BASES).nodes if node.op.name == "power") == len(BASES)
    agrees(f, np.append(BASES / 3, 0.0), rtol=1e-13)
    table = nt.jit(lambda x: x[:, None] ** np.arange(64))
    assert max(ulps(column, BASES, n) for n, column in enumerate(table(BASES).T)) < 6
    with np.errstate(all="ignore"):
        assert_same_edges(table(EDGES), EDGES[:, None] ** np.arange(64))

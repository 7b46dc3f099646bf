"""Compares the derivatives of a singular program with those of its regular twin."""

import numpy as np

import numtape as nt


def along(f, direction):
    return lambda x: nt.jvp(f, (x,), (direction,))[1]


def derivatives(f, x):
    """The first derivative in both modes, and then the second in every pairing."""
    u, v = 1 + 0.5 * np.cos(np.arange(2 * x.size)).reshape(2, *x.shape)
    gradient, slope = nt.grad(f), along(f, u)
    second = along(gradient, v), along(slope, v), nt.grad(slope), lambda x: nt.vjp(gradient, x)[1](v)[0], nt.hessian(f)
    return [g(x) for g in (gradient, slope, *second)]


def compared(case, run):
    f, point, regular = case
    x = np.array(point, float)
    with np.errstate(all="ignore"):
        return list(zip(run(lambda x: derivatives(f, x))(x), derivatives(regular, x), strict=True))


def assert_right(pairs):
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13, equal_nan=False)


def assert_right_where_finite(pairs):
    assert_right((np.where(np.isfinite(found), found, expected), expected) for found, expected in pairs)

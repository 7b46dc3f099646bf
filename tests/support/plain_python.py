"""Compares a transformed function with what plain Python makes of it."""

import numpy as np

import numtape as nt

X = np.array([0.3, 0.7, 1.2, 0.45])


def check(f, x=X):
    """Its value is Python's and its slopes are those of differences: eagerly, forward, and compiled at two points."""
    step = nt.value_and_grad(f)
    compiled = nt.jit(step)
    for run, point in ((step, x), (compiled, x), (compiled, 1.07 * x[::-1])):
        value, gradient = run(point.copy())
        slopes = [float(f(point + h) - f(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))]
        np.testing.assert_allclose(float(value), float(f(point.copy())), rtol=1e-12)
        np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(float(nt.jvp(f, (point,), (x,))[1]), gradient @ x, rtol=1e-12)


def assert_alike(found, expected):
    """In class, elements and public attributes, and for masked arrays in the mask and the data under it."""
    assert type(found) is type(expected) or (np.isscalar(found) and np.isscalar(expected))
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-12, strict=True)
    if isinstance(expected, np.ma.MaskedArray):
        np.testing.assert_array_equal(found.mask, expected.mask, strict=True)
    for name, value in getattr(expected, "__dict__", {}).items():
        if not name.startswith("_"):
            np.testing.assert_array_equal(getattr(found, name), value)


def check_results(f, x=X):
    """`f` gives a list of arrays, and gives the same ones under a transform."""
    with np.errstate(all="ignore"):
        expected = f(x.copy())
        for results in (nt.vjp(f, x)[0], nt.jit(f)(x.copy())):
            for number, pair in enumerate(zip(results, expected, strict=True)):
                try:
                    assert_alike(*pair)
                except AssertionError as error:
                    error.add_note(f"in result {number}")
                    raise

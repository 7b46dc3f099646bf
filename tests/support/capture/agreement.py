"""Checks a function of plain NumPy against itself under each transform."""

import numpy as np

import numtape as nt

X = np.array([0.7, -1.3, 0.4, 1.9, -0.6, 1.1])


def slopes(f, x, *rest):
    def moved(i, step):
        y = x.copy()
        y.flat[i] += step
        return f(y, *map(copied, rest))

    return np.reshape([(moved(i, 1e-6) - moved(i, -1e-6)) / 2e-6 for i in range(x.size)], x.shape)


def copied(value):
    return value.copy() if isinstance(value, np.ndarray) else value


def assert_agrees(f, x=X, *rest, modes=("eager", "jit")):
    value, gradient = f(x.copy(), *map(copied, rest)), slopes(f, x, *rest)
    for mode in modes:
        both = nt.value_and_grad(f) if mode == "eager" else nt.jit(nt.value_and_grad(f))
        for _ in range(2):
            found = both(x, *rest)
            np.testing.assert_allclose(found[0], value, rtol=1e-12, atol=1e-14, err_msg=mode)
            np.testing.assert_allclose(found[1], gradient, rtol=2e-6, atol=2e-7 * max(1, abs(value)), err_msg=mode)


def loop_outcomes(f, *args):
    """The first word of what became of each Python loop, in the order of their lines."""
    section = nt.explain(f, *args).split("\n\n")[0].splitlines()[1:]
    return [line.split()[0].rstrip(",") for line in section if line.startswith("    ")]


def collector():
    """A list, and a decorator that adds a function to it."""
    found = []
    return found, lambda f: found.append(f) or f


def assert_like_python(scenario, transform=nt.jit):
    """A scenario makes its own state, transforms functions with its argument, and gives what it saw."""
    assert_alike(scenario(transform), scenario(lambda f: f))


def assert_alike(found, expected):
    if isinstance(expected, dict):
        found, expected = list(found.items()), list(expected.items())
    if isinstance(expected, list | tuple):
        assert (type(found), len(found)) == (type(expected), len(expected)), (found, expected)
        for parts in zip(found, expected, strict=True):
            assert_alike(*parts)
    elif isinstance(expected, float | complex | np.ndarray | np.inexact):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    else:
        assert found == expected


def outcome(f, *args):
    try:
        return f(*args)
    except Exception as error:
        return next(kind.__name__ for kind in type(error).__mro__ if not kind.__module__.startswith("numtape"))

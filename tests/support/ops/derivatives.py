"""A record's calls as functions to differentiate, and their derivatives of the first and second order."""

import numpy as np

import numtape as nt
from tests.support.ops.harness import leaves
from tests.support.ops.records import RECORDS


def is_float(value):
    return hasattr(value, "dtype") and value.dtype.kind == "f"


def differentiable_form(record, sample, dtype=np.float64):
    """The call as a function from its float operands to its float results, and those operands."""
    operands = [np.float64(x) if type(x) is float else x for x in sample.draw(dtype)]

    def f(*floats):
        given = iter(floats)
        result = record.bound(sample)(*[next(given) if is_float(x) else x for x in operands])
        return [leaf for leaf in leaves(result) if is_float(leaf)]

    return f, list(filter(is_float, operands))


def has_derivative(record, sample):
    f, point = differentiable_form(record, sample)
    try:
        results = f(*point)
    except (TypeError, ValueError, IndexError):
        return False
    return bool(point and results) and all(np.isfinite(result).all() for result in results)


def directions(values):
    """Scattered numbers. They are not drawn, since `jit` refuses that."""
    counts = [np.arange(1, x.size + 1).reshape(x.shape) for x in values]
    return [np.asarray(2 * np.sin(counts[k] ** 2 + k), x.dtype) for k, x in enumerate(values)]


def assert_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.max(np.abs(theirs), initial=1))


def first_derivatives(f, point, v):
    out, pullback = nt.vjp(f, *point)
    return [*nt.jvp(f, point, v)[1], *pullback(directions(out))]


def curvatures(f, point, v, residual):
    """The Hessian of a sum of squared residuals, times `v`: forward over reverse, then reverse over reverse."""
    numbers = tuple(range(len(point)))
    gradient = nt.grad(lambda *x: sum(np.sum(residual(y) ** 2) for y in f(*x)), numbers)
    return [*nt.jvp(gradient, point, v)[1], *nt.vjp(gradient, *point)[1](tuple(v))]


def exactly_zero(y):
    return y - nt.stop_gradient(y)


def check_differences(record, samples, order):
    for sample in samples:
        with np.errstate(invalid="ignore"):
            if not has_derivative(record, sample):
                continue
        nt.check_grads(*differentiable_form(record, sample), order=order)


def check_compiled(record, sample, derivatives):
    """`derivatives(f, point, v)` is the same compiled as it is eagerly."""
    f, point = differentiable_form(record, sample)
    v = directions(point)
    assert_close(nt.jit(lambda *args: derivatives(f, *args))(point, v), derivatives(f, point, v), 1e-13)


DIFFERENTIABLE = [record for record in RECORDS if has_derivative(record, record.samples[0])]

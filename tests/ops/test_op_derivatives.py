"""Every record's derivatives agree with finite differences, and compiled ones agree with eager ones."""

import numpy as np
import pytest
from op_harness import each, leaves
from op_records import RECORDS

import numtape as nt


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
    except (TypeError, ValueError):
        return False
    return bool(point and results) and all(np.isfinite(result).all() for result in results)


def directions(values):
    random = np.random.default_rng(1)
    return [np.asarray(random.normal(size=x.shape), x.dtype) for x in values]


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


DIFFERENTIABLE = [record for record in RECORDS if has_derivative(record, record.samples[0])]


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom")
@each(DIFFERENTIABLE)
def test_against_finite_differences(record):
    for sample in record.samples:
        with np.errstate(invalid="ignore"):
            if not has_derivative(record, sample):
                continue
        nt.check_grads(*differentiable_form(record, sample), order=2)


@each(DIFFERENTIABLE)
def test_hessian_where_the_residual_is_zero(record):
    f, point = differentiable_form(record, record.samples[0])
    v = directions(point)
    gauss_newton = [2 * x for x in nt.vjp(f, *point)[1](nt.jvp(f, point, v)[1])]
    assert_close(curvatures(f, point, v, exactly_zero), gauss_newton * 2, 1e-13)


@each(DIFFERENTIABLE)
def test_float32(record):
    f, point = differentiable_form(record, record.samples[0], np.float32)
    v = directions(point)
    found = first_derivatives(f, point, v)
    assert [x.dtype for x in found] == [x.dtype for x in (*f(*point), *point)]
    assert_close(found, first_derivatives(f, *([x.astype(float) for x in xs] for xs in (point, v))), 1e-5)


@each(DIFFERENTIABLE)
def test_compiled(record):
    f, point = differentiable_form(record, record.samples[0])

    def derivatives(point, v):
        second = [*curvatures(f, point, v, exactly_zero), *curvatures(f, point, v, lambda y: y - 1)]
        return [*first_derivatives(f, point, v), *second]

    v = directions(point)
    assert_close(nt.jit(derivatives)(point, v), derivatives(point, v), 1e-13)


@each([record for record in DIFFERENTIABLE if record.large])
def test_large(record):
    """At this size, eager mode computes the derivative's ops with native kernels too."""
    f, point = differentiable_form(record, record.large)
    v = directions(point)
    assert_close(nt.jit(lambda *args: first_derivatives(f, *args))(point, v), first_derivatives(f, point, v), 1e-13)

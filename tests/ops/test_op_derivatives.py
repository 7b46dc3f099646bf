"""Every record's derivatives agree with finite differences, and compiled ones agree with eager ones.

test_op_variations.py has the costlier repeats of these checks.
"""

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.derivatives import (
    DIFFERENTIABLE,
    assert_close,
    check_compiled,
    check_differences,
    curvatures,
    differentiable_form,
    directions,
    exactly_zero,
    first_derivatives,
)
from tests.support.ops.harness import each


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom")
@each(DIFFERENTIABLE)
def test_against_finite_differences(record):
    check_differences(record, record.samples[:1], order=2)
    check_differences(record, record.samples[1:], order=1)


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
    check_compiled(record, record.samples[0], first_derivatives)

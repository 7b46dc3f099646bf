"""The costly repeats of the other `test_op_*` suites: second derivatives, and compiling for every dtype and layout."""

import pytest

from tests.support.ops.derivatives import (
    DIFFERENTIABLE,
    check_compiled,
    check_differences,
    curvatures,
    exactly_zero,
    first_derivatives,
)
from tests.support.ops.harness import DTYPES, LAYOUTS, check, each
from tests.support.ops.records import RECORDS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@each(RECORDS)
def test_compiled_for_the_other_dtypes(record):
    sample = record.samples[0]
    for dtype in DTYPES[1:]:
        check(record, sample, sample.draw(dtype), "jit")


@each(RECORDS)
def test_compiled_for_every_layout(record):
    sample = record.samples[0]
    for layout in LAYOUTS.values():
        check(record, sample, sample.draw(record.dtype), "jit", layout)


@each([record for record in DIFFERENTIABLE if record.samples[1:]])
def test_second_derivatives_of_the_other_samples(record):
    check_differences(record, record.samples[1:], order=2)


@each(DIFFERENTIABLE)
def test_compiled_second_derivatives(record):
    def second_derivatives(f, point, v):
        return [*curvatures(f, point, v, exactly_zero), *curvatures(f, point, v, lambda y: y - 1)]

    check_compiled(record, record.samples[0], second_derivatives)


@each([record for record in DIFFERENTIABLE if record.large])
def test_large_derivatives(record):
    """At this size, eager mode computes the derivative's ops with native kernels too."""
    check_compiled(record, record.large, first_derivatives)

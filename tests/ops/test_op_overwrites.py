"""Whatever a derivative saves must know its storage's version, however the function has rearranged it."""

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.derivatives import DIFFERENTIABLE, directions, has_derivative, is_float
from tests.support.ops.harness import each, leaves

pytestmark = pytest.mark.slow


def gradient(record, sample, overwrites):
    operands = [np.float64(x) if type(x) is float else x for x in sample.draw()]

    def loss(floats):
        given = iter(floats)
        tensors = [next(given).copy() if is_float(x) else nt.tensor(x) for x in operands]
        results = [y for y in leaves(record.bound(sample)(*tensors)) if is_float(y)]
        total = sum(np.sum(y * weight) for y, weight in zip(results, directions(results), strict=True))
        for x in (*tensors, *results) if overwrites else ():
            if isinstance(x, nt.Tensor) and x.ndim and x.flags.writeable:
                x[...] = 0
        return total

    return nt.grad(loss)(list(filter(is_float, operands)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@each(DIFFERENTIABLE)
def test_later_writes_to_operands_and_results_leave_the_gradient_alone(record):
    for sample in record.samples:
        if has_derivative(record, sample):
            found, expected = (gradient(record, sample, overwrites) for overwrites in (True, False))
            np.testing.assert_equal(found, expected, repr(sample))

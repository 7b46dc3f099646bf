"""Unchanged scientific code has the right value and gradient, and its loops are native."""

import numpy as np
import pytest

import numtape as nt
from tests.support.scientific import algebra, data, physics  # noqa: F401 (they fill KERNELS)
from tests.support.scientific.register import KERNELS, as_scalar

pytestmark = pytest.mark.slow

each_kernel = pytest.mark.parametrize("f", KERNELS, ids=lambda f: f.__name__)


@each_kernel
def test_value_and_gradient(f):
    loss, rng = as_scalar(f), np.random.default_rng(0)
    eager = nt.value_and_grad(loss)
    compiled = nt.jit(eager)
    for both in (eager, compiled, compiled):
        inputs = f.inputs(rng)
        direction = [rng.normal(size=x.shape) for x in inputs]
        value, ahead, behind = (
            loss([x + step * d for x, d in zip(inputs, direction, strict=True)], *f.given) for step in (0, 1e-6, -1e-6)
        )
        found, gradient = both(inputs, *f.given)
        np.testing.assert_allclose(found, value, rtol=1e-9)
        slope = sum(map(np.vdot, gradient, direction))
        np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)


@each_kernel
def test_loops_are_native(f):
    report = nt.explain(as_scalar(f), f.inputs(np.random.default_rng(0)), *f.given)
    outcomes = [line.strip() for line in report.split("\n\n")[0].splitlines() if line.startswith("    ")]
    assert "native" in outcomes
    assert [x for x in outcomes if x.startswith("unrolled") and "at most 3 steps" not in x] == []

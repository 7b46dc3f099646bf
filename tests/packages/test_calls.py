"""Each call has Python's value and the slopes of central differences, eagerly and under jit."""

import numpy as np
import pytest

import numtape as nt
from tests.packages.calls import POINTS

REFUSED = {"colour_of_a_spectrum": "the bytes of the argument are the key of a cache"}


def case(f):
    refusal = pytest.mark.xfail(reason=REFUSED.get(f.__name__), raises=nt.TraceEscapeError)
    return pytest.param(f, id=f.__name__, marks=[refusal] if f.__name__ in REFUSED else [])


# The packages' own warnings are not under test.
pytestmark = [pytest.mark.filterwarnings("default"), pytest.mark.parametrize("f", list(map(case, POINTS)))]

# No one step suits every call: rounding spoils a short one, and curvature a long one.
STEPS = 1e-5, 1e-6, 1e-7


def check(step, f, x):
    value, gradient = step(x.copy())
    assert value == pytest.approx(f(x.copy()), rel=1e-9, abs=0), "wrong value"
    for direction in np.random.default_rng(0).normal(size=(3, *x.shape)):
        along = direction * x  # the elements differ in scale
        terms = gradient * along
        slopes = [(f(x + h * along) - f(x - h * along)) / (2 * h) for h in STEPS]
        slope = min(slopes, key=lambda slope: abs(slope - terms.sum()))
        assert terms.sum() == pytest.approx(slope, rel=0, abs=1e-5 * np.abs(terms).sum()), "wrong gradient"


def test_eager(f):
    check(nt.value_and_grad(f), f, POINTS[f])


def test_jit(f, uncompiled, record_property):
    x, step = POINTS[f], nt.jit(nt.value_and_grad(f))
    check(step, f, x)
    check(step, f, x * (1 + 0.01 * np.cos(np.arange(x.size)).reshape(x.shape)))
    record_property("left to Python", uncompiled[0] if uncompiled else "")

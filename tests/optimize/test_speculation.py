"""A derivative first runs without its guards. That must never show in a result."""

import numpy as np
import pytest

import numtape as nt
from numtape.optimize import optimize
from numtape.optimize.speculation import speculated

REGULAR, SINGULAR = np.array([1.0, 4.0, 16.0]), np.array([0.0, 4.0, 16.0])
gradient = nt.grad(lambda x: np.sum(np.sqrt(x)[1:]))


def descended(x):
    for _ in range(3):
        x = x - np.fmin(gradient(x), 1)
    return x


USES = {
    "returned": gradient,
    "NaN replaced": lambda x: np.nan_to_num(gradient(x), nan=7),
    "compared": lambda x: gradient(x) == 0,
    "fmax": lambda x: np.fmax(gradient(x), -1),
    "as an exponent": lambda x: 1 ** gradient(x),
    "sorted": lambda x: np.sort(gradient(x))[0],
    "in a loop": descended,
    "as a condition": lambda x: nt.cond(gradient(x)[0] == 0, np.sin, np.cos, x),
}


@pytest.mark.parametrize("name", USES)
def test_whatever_is_done_with_the_gradient(name):
    compiled = nt.jit(USES[name])
    for x in (REGULAR, SINGULAR, REGULAR):
        np.testing.assert_allclose(compiled(x), USES[name](x), rtol=1e-15, equal_nan=False)


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_a_singular_call_changes_no_later_bits(run):
    step = run(nt.value_and_grad(lambda x, w: np.sum(np.sqrt(x * w)[1:]), 1))
    x = np.random.default_rng(0).random(50_000)
    before = step(x, 0.7)
    assert np.isfinite(step(np.concatenate([[0], x[1:]]), 0.7)).all()
    assert step(x, 0.7) == before


def test_an_error_is_still_the_users():
    with pytest.raises(IndexError, match="test_speculation"):
        nt.jit(lambda x, i: gradient(x)[i])(SINGULAR, np.int64(3))


def test_a_write_is_made_once():
    @nt.jit
    def descend(x):
        x -= gradient(x)

    x = SINGULAR.copy()
    descend(x)
    assert x.tolist() == [0, 3.75, 15.875]


def test_the_masks_leave_a_loop():
    def recurrence(p):
        y = np.ones_like(p, shape=50)
        for t in range(1, 50):
            y[t] = p[0] + p[1] * y[t - 1]
        return np.sum(np.log(y))

    graph = nt.trace(nt.grad(recurrence), np.ones(2))
    assert any(node.dtype == bool for node in graph.walk())
    assert not any(node.dtype == bool for node in optimize(speculated(graph)).walk())


def test_the_mask_of_a_where_stays():
    assert speculated(nt.trace(nt.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0))), REGULAR)) is None

"""NumPy's generators under a transform give NumPy's own numbers."""

import numpy as np
import pytest
from scipy import stats

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees, assert_like_python, loop_outcomes

COV = np.array([[2.0, 0.3], [0.3, 1.0]])
DRAWS = [
    lambda rng, x: rng.normal(x[0], x[2], 5),
    lambda rng, x: rng.normal(scale=x[3], loc=x),
    lambda rng, x: rng.normal(x[0]),
    lambda rng, x: rng.uniform(x[1], [1.0, x[3]], size=(3, 2)),
    lambda rng, x: rng.lognormal(x[0], x[2], 4),
    lambda rng, x: rng.exponential(x**2),
    lambda rng, x: rng.gamma(2.5, x[0], 3) + rng.laplace(x[1], x[2]) + rng.gumbel(x[1]) + rng.logistic(0, x[0]),
    lambda rng, x: rng.multivariate_normal(x[:2], COV, 4),
    lambda rng, x: rng.multivariate_normal([0, x[1]], COV * x[0] + np.diag(x[2:4]), (2, 3)),
    lambda rng, x: rng.multivariate_normal(np.zeros(3), x[0] * np.eye(3)),
    lambda rng, x: rng.permutation(x)[:2] * rng.choice(x, 2),
    lambda rng, x: rng.poisson(x[3], 4) * x[0],
]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("draw", DRAWS)
def test_gradients_by_location_and_scale(draw, make):
    assert_agrees(lambda x: np.sum(np.sin(draw(make(7), x))))


def test_an_axis_by_position():
    def f(x):
        rng, table = np.random.default_rng(3), np.outer(x, x + 1)
        return rng.choice(table, 2, True, None, 1)[0, 1] + rng.permutation(table, 1)[0, 1] + rng.permutation(x=x)[0]

    assert_agrees(f)


def test_a_draw_that_fails_leaves_the_generator_alone():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="scale < 0"):
        nt.grad(lambda s: rng.normal(0, s))(-1.0)
    assert rng.normal() == np.random.default_rng(0).normal()


def test_the_state_is_read_after_the_draw(uncompiled):
    def scenario(transform):
        rng = np.random.default_rng(0)
        return transform(lambda x: (x * rng.normal(), str(rng.bit_generator.state)))(1.0)

    assert_like_python(scenario)


def test_another_parameter_has_no_derivative():
    with pytest.raises(nt.UnsupportedError, match="by this parameter of beta"):
        nt.grad(lambda a: np.random.default_rng(0).beta(a, 2.0))(1.5)


def test_a_negative_scale_is_numpys_error():
    with pytest.raises(ValueError, match="scale < 0"):
        nt.jit(lambda s: np.random.default_rng(0).normal(0, s))(-1.0)


def walk(x, rng, size):
    for _ in range(30):
        x = np.sin(x + rng.normal(size=size).sum())
        if x[0] > 0:
            x = x * rng.random()
    return np.sum(x) + rng.integers(10)


@pytest.mark.parametrize("size", [3, 1000])
def test_a_seeded_generator_in_a_native_loop(size):
    def f(x):
        rng = np.random.Generator(np.random.PCG64(np.random.SeedSequence(5)))
        return walk(x * rng.random(), rng, size)

    assert_agrees(f, modes=["jit"])
    assert loop_outcomes(f, X) == ["native"]


def test_the_global_generator_seeded_inside():
    def f(x):
        np.random.seed(3)
        return np.sum(x * np.random.randn(6)) + stats.norm.rvs(random_state=np.random.default_rng(1))

    assert_agrees(f)


@pytest.mark.parametrize("size", [3, 1000])
def test_a_generator_from_outside_advances_at_each_call(size, traces):
    def scenario(transform):
        rng = np.random.default_rng(1)
        f = transform(lambda x: walk(x, rng, size))
        return [f(X), rng.random(), f(X), f(-X), rng.random()]

    assert_like_python(scenario)
    assert len(traces) == 1


def test_a_draw_is_made_once_although_the_call_is_made_again(uncompiled):
    def scenario(transform):
        rng = np.random.default_rng(2)

        def f(x):
            scale = {"a": 1.0, "b": 2}["a" if rng.random() < 0.5 else "b"]
            try:
                return scale * np.linalg.cholesky(x * np.eye(2) * rng.random())[0, 0]
            except np.linalg.LinAlgError:
                return rng.random()

        f = transform(f)
        return [f(x) for x in (1.0, 2.0, -1.0, 3.0, -1.0, 1.0, 1.0)]

    assert_like_python(scenario)
    assert len(uncompiled) == 2


@pytest.mark.parametrize("size", [3, 1000])
def test_a_checkpoint_recomputes_with_the_same_numbers(size):
    rng = np.random.default_rng(4)

    def f(x):
        return np.sum(nt.checkpoint(lambda y: np.sin(y * rng.random(size).mean()))(x))

    found, factor = nt.jit(nt.grad(f))(X), np.random.default_rng(4).random(size).mean()
    np.testing.assert_allclose(found, factor * np.cos(X * factor), rtol=1e-12)


def test_a_generator_without_a_seed_gives_new_numbers(uncompiled):
    f = nt.jit(lambda x: x + np.random.default_rng().random())
    assert f(0.0) != f(0.0)


def test_explain_leaves_a_generator_where_it_was():
    rng = np.random.default_rng(0)
    nt.explain(lambda x: np.zeros(rng.integers(1, 5)) + x, 1.0)
    assert rng.random() == np.random.default_rng(0).random()

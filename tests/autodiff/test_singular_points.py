"""A derivative is right, or a convention at a kink, or not finite. It is never another finite number."""

import itertools

import numpy as np
import pytest
from scipy import special

import numtape as nt
from tests.support.gradients import singular_programs
from tests.support.gradients.singular_cases import (
    PAIRS,
    RIGHT,
    RIGHT_GRADIENT,
    RIGHT_OR_NOT_FINITE,
    ROOTS,
    SQUARES,
    differences,
    squared,
)
from tests.support.gradients.singular_checks import assert_right, assert_right_where_finite, compared

modes = pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("square", SQUARES)
@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.slow
def test_the_square_of_a_root_is_smooth(root, square):
    assert_right(compared(squared(root, square), lambda f: f))


@pytest.mark.parametrize(("root", "square"), list(zip(itertools.cycle(ROOTS), SQUARES)))
def test_the_square_of_a_root_is_smooth_under_jit(root, square):
    assert_right(compared(squared(root, square), nt.jit))


def some_compiled(names):
    """The slow tests compile the rest."""
    eager = [pytest.param(name, lambda f: f, id=f"{name}-eager") for name in names]
    compiled = [pytest.param(name, nt.jit, id=f"{name}-jit") for name in list(names)[::4]]
    return pytest.mark.parametrize(("name", "run"), eager + compiled)


@some_compiled(RIGHT)
def test_right_to_second_order(name, run):
    assert_right(compared(RIGHT[name], run))


@modes
@pytest.mark.parametrize("name", RIGHT_GRADIENT)
def test_right_to_first_order(name, run):
    assert_right(compared(RIGHT_GRADIENT[name], run)[:2])


@some_compiled(RIGHT_OR_NOT_FINITE)
def test_right_or_not_finite(name, run):
    assert_right_where_finite(compared(RIGHT_OR_NOT_FINITE[name], run))


@pytest.mark.slow
def test_random_programs():
    singular_programs.check_all(range(50), lambda f: f)


@pytest.mark.slow
def test_random_programs_under_jit():
    singular_programs.check_all(range(80, 85), nt.jit)


@modes
@pytest.mark.parametrize("name", ["variance on its bound", "normal bins", "overwrite", "a zero under the root"])
def test_in_a_batch_beside_a_regular_point(name, run):
    f, point, regular = RIGHT[name]
    points = np.array([point, np.add(point, 0.5)])
    for order in (nt.grad, nt.hessian):
        assert_right([(run(nt.vmap(order(f)))(points), [order(regular)(x) for x in points])])
    assert_right([(run(nt.grad(lambda x: np.sum(nt.vmap(f)(x))))(points), [nt.grad(regular)(x) for x in points])])


def twice_over(step):
    def f(x):
        y = np.sqrt(x)
        return np.sum(step(lambda y: np.concatenate([y[1:], y[-1:]]) ** 1.5, y))

    return f


@modes
@pytest.mark.parametrize(
    "step",
    [
        lambda f, y: nt.fori_loop(0, 2, lambda _, y: f(y), y),
        lambda f, y: nt.fori_loop(0, 2, lambda _, y: f(y), y, checkpoint=True),
        lambda f, y: nt.while_loop(lambda state: state[0] < 2, lambda state: (state[0] + 1, f(state[1])), (0, y))[1],
        lambda f, y: nt.scan(lambda y, _: (f(y), y), y, length=3)[1][2],
        lambda f, y: nt.cond(y[2] > 0, lambda: f(f(y)), lambda: y),
        lambda f, y: nt.checkpoint(f)(nt.checkpoint(f)(y)),
    ],
    ids=["fori_loop", "checkpointed", "while_loop", "scan", "cond", "checkpoint"],
)
def test_what_a_loop_discards(step, run):
    assert_right(compared((twice_over(step), [0, -1, 2], lambda x: 3 * x[2] ** 1.125), run))


@modes
def test_higher_orders(run):
    def kernel(x):
        return np.exp(-(np.linalg.norm(np.stack([x, 2 * x])) ** 2))

    found, f = [], kernel
    for _ in range(4):
        f = nt.grad(f)
        found.append(run(f)(0.0))
    assert found == [0, -10, 0, 300]


@modes
def test_a_zero_that_is_constant_to_one_derivative_moves_with_the_next(run):
    def mixed(f):
        return run(nt.grad(lambda w, x: nt.grad(f, 1)(w, x)))

    assert mixed(lambda w, x: w * np.sqrt(x))(0.0, 4.0) == 0.25
    assert not np.isfinite(mixed(lambda w, x: w * np.sqrt(x))(0.0, 0.0))
    assert not np.isfinite(mixed(lambda w, x: w * np.cbrt(x) ** 3)(1.0, 0.0))
    assert not np.isfinite(mixed(lambda w, x: np.sqrt(w) * x * np.cbrt(w * np.sqrt(w)))(0.0, 1.0))
    pullback = nt.vjp(np.sin, 0.0)[1]
    assert run(nt.grad(lambda cotangent: pullback(cotangent)[0]))(0.0) == 1


@modes
@pytest.mark.parametrize("f", [np.exp, lambda x: (y := np.exp(x)) + 1 / y, lambda x: np.log(1 + np.exp(x))])
def test_an_overflow_that_reaches_the_result_reaches_its_slope(f, run):
    assert not np.isfinite(run(lambda x: [nt.grad(f)(x), nt.jvp(f, (x,), (1.0,))[1]])(np.float64(800))).any()


@modes
def test_the_logistic_function_is_flat_where_it_overflows(run):
    pairs = compared((lambda x: np.sum(1 / (1 + np.exp(-x))), [-800, 1], lambda x: np.sum(special.expit(x))), run)
    assert_right(pairs)


@modes
@pytest.mark.parametrize("weigh", [np.dot, lambda w, y: np.convolve(y, w[::-1], "valid")[0]])
def test_weights_of_zero_in_a_product_of_arrays(weigh, run):
    assert run(nt.grad(lambda x: weigh(np.array([0, 2.0]), np.sqrt(x))))(np.array([0, 4.0])).tolist() == [0, 0.5]


@modes
def test_a_smooth_function_of_distances_written_with_sqrt(run):
    def matern(lengths):
        return lambda x: np.sum((1 + (r := lengths(differences(x)))) * np.exp(-r))

    x = np.array(PAIRS)
    found = run(nt.grad(matern(lambda d: np.sqrt(np.sum(d**2, -1)))))(x)
    assert_right([(found, nt.grad(matern(lambda d: np.linalg.norm(d, axis=-1)))(x))])
    assert np.isnan(run(nt.grad(lambda x: np.sqrt(x * x)))(0.0))


def test_a_traced_rule_absorbs_what_is_discarded():
    log = nt.custom_vjp(lambda x: np.log(x))
    log.defvjp(lambda x: (np.log(x), x), lambda x, g: (g * (1 / x),))
    assert nt.jit(nt.grad(lambda x: log(x)[1]))(np.array([0, 2.0])).tolist() == [0, 0.5]


@modes
def test_a_jacobian_is_singular_only_where_its_function_is(run):
    assert run(nt.jacobian(np.sqrt))(np.array([0, 4.0])).tolist() == [[np.inf, 0], [0, 0.25]]


def guards(graph):
    return sum(node.dtype == bool for node in graph.walk())


def test_a_product_is_plain_where_nothing_is_discarded():
    def recurrence(p):
        x = p[1]
        for _ in range(100):
            x = p[0] * x * (1 - x)
        return x

    assert guards(nt.trace(nt.grad(recurrence), np.ones(2))) == 0
    assert guards(nt.trace(nt.grad(lambda x: np.sum(np.sqrt(x)[1:])), np.ones(2))) > 0

"""`detect_anomaly` names the op and the line of the first NaN or infinity."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numtape as nt


@pytest.fixture(params=[nt.jit, lambda f: f], ids=["jit", "eager"])
def mode(request):
    return request.param


def failure(f, *args):
    with pytest.raises(nt.AnomalyError) as caught, nt.detect_anomaly():
        f(*args)
    what, where, *_ = str(caught.value).splitlines()
    assert where.startswith(f"  at {__file__}:")
    return what, where.split(": ", 1)[1]


def roots(x):
    shifted = x - 1
    root = np.sqrt(shifted)
    return np.sum(np.log1p(root))


def descent(x, checkpoint=False):
    def step(i, x):
        x = x - 1
        return np.sqrt(x) ** 2

    return nt.fori_loop(0, 4, step, x, checkpoint=checkpoint)


def test_a_forward_nan(mode):
    what, line = failure(mode(nt.grad(roots)), np.array([2.0, 0.0]))
    assert what.startswith("sqrt gave a NaN") and line == "root = np.sqrt(shifted)"


@pytest.mark.parametrize("size", [2, 50_000])
def test_an_eager_op_names_the_element(size):
    x = np.ones(size)
    x[1] = -2
    assert failure(lambda: np.log(nt.tensor(x)))[0] == "log gave a NaN at index [1]: log(-2.0)."


def test_the_first_one_counts_though_no_result_needs_it(mode):
    def f(x):
        np.exp(1000 * x)
        return np.log(-x)

    what, line = failure(mode(nt.grad(f)), 1.0)
    assert what.startswith("exp gave an infinity") and line == "np.exp(1000 * x)"


@pytest.mark.parametrize("transform", [nt.grad, lambda f: lambda x: nt.jvp(f, (x,), (x,))], ids=["grad", "jvp"])
def test_a_derivative_names_the_forward_line(mode, transform):
    found = failure(mode(transform(roots)), np.array([2.0, 1.0]))
    assert found == ("the derivative of sqrt gave an infinity.", "root = np.sqrt(shifted)")


def test_a_nan_in_backward():
    x = nt.tensor([2.0], requires_grad=True)
    y = np.power(-1.0, x)
    what, line = failure(y.backward)
    assert what == "the derivative of power gave a NaN." and line.startswith("y = np.power(")
    assert x.grad is None


def test_a_tape_of_the_same_structure_does_not_lend_its_lines(mode):
    def twin(x):
        return np.sum(np.log1p(np.sqrt(x - 1)))

    failure(mode(nt.grad(twin)), np.ones(2))
    mode(nt.grad(twin))(np.full(2, 2.0))
    assert failure(mode(nt.grad(roots)), np.ones(2))[1] == "root = np.sqrt(shifted)"


def test_a_second_derivative(mode):
    def f(x):
        return x**1.5

    assert failure(mode(nt.grad(nt.grad(f))), 0.0) == (
        "the derivative of power, at order 2, gave an infinity.",
        "return x**1.5",
    )


@pytest.mark.parametrize("checkpoint", [False, True])
def test_inside_a_loop(mode, checkpoint):
    what, line = failure(mode(nt.grad(descent)), 2.0, checkpoint)
    assert what.startswith("sqrt gave a NaN") and line == "return np.sqrt(x) ** 2"


def test_a_compiled_loop_names_the_iteration_both_ways():
    def f(x):
        def step(i, total):
            return total + np.sqrt(x[i])

        return nt.fori_loop(0, len(x), step, 0.0)

    compiled, x = nt.jit(nt.grad(f)), np.ones(100_000)
    x[77] = -1
    assert failure(compiled, x)[0] == "sqrt gave a NaN in iteration 77 of its loop, counted from 0."
    x[77] = 0
    assert failure(compiled, x) == (
        "the derivative of sqrt gave an infinity in iteration 77 of its loop, counted from 0.",
        "return total + np.sqrt(x[i])",
    )


def test_a_derivative_under_a_checkpoint(mode):
    found = failure(mode(nt.grad(nt.checkpoint(roots))), np.array([2.0, 1.0]))
    assert found == ("the derivative of sqrt gave an infinity.", "root = np.sqrt(shifted)")


def test_a_derivative_under_vmap(mode):
    what, line = failure(mode(nt.vmap(nt.grad(roots))), np.array([[2.0], [1.0]]))
    assert what.startswith("the derivative of sqrt gave an infinity") and line == "root = np.sqrt(shifted)"


def test_a_custom_rule_names_the_call(mode):
    doubled = nt.custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, x), lambda x, cotangent: (cotangent / (x - x),))

    def f(x):
        return np.sin(doubled(x))

    assert failure(mode(nt.grad(f)), 1.0) == (
        "the derivative of custom_vjp gave an infinity.",
        "return np.sin(doubled(x))",
    )


def test_a_while_loop_that_a_nan_would_keep_going(mode):
    def f(x):
        return nt.while_loop(lambda x: x != 5, np.log, x)

    assert failure(mode(nt.grad(f)), 2.0)[0].startswith("log gave a NaN")


def test_only_the_branch_that_runs_counts(mode):
    f = mode(nt.grad(lambda x: nt.cond(x > -1, np.log, np.sin, x)))
    with nt.detect_anomaly():
        assert f(-2.0) == pytest.approx(np.cos(-2))
    assert failure(f, -0.5)[0].startswith("log gave a NaN")


def test_a_nan_from_outside_is_said_to_be(mode):
    with pytest.raises(nt.AnomalyError, match=r"(?s)sin gave a NaN.*came from an input"), nt.detect_anomaly():
        mode(nt.grad(np.sin))(np.nan)


def test_an_overflow_in_a_scatter(mode):
    def f(x):
        total = np.zeros_like(x)
        np.add.at(total, [0, 0], x)
        return total[1]

    assert failure(mode(nt.grad(f)), np.full(2, 1e308))[0].startswith("add_at gave an infinity")


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.where(np.isnan(x), 0, x) ** 2),
        lambda x: np.std(x[~np.isnan(x)] - 1),
        lambda x: np.sum(np.sqrt(x[:2])[1:]),
        lambda x: np.linalg.norm(x[:1]),
    ],
    ids=["where", "mask", "discarded slope", "norm at zero"],
)
def test_what_reaches_no_arithmetic_is_no_anomaly(mode, f):
    x = np.array([0.0, 4.0, np.nan])
    with nt.detect_anomaly():
        found = mode(nt.grad(f))(x)
    np.testing.assert_array_equal(found, nt.grad(f)(x))


def test_a_masked_element_that_counts(mode):
    assert failure(mode(nt.grad(lambda x: np.sum(x[x > 0] + 1e308))), np.array([np.nan, 1e308]))[0].startswith("add")


def test_no_bit_changes(mode):
    f, x = mode(nt.value_and_grad(roots)), np.random.default_rng(0).uniform(2, 3, 100_000)
    with nt.detect_anomaly():
        watched = f(x)
    assert [a.tobytes() for a in watched] == [a.tobytes() for a in f(x)]


def test_it_holds_only_inside_and_in_its_own_thread():
    f = nt.jit(np.log)
    assert np.isnan(f(-1.0))
    with nt.detect_anomaly(), ThreadPoolExecutor(1) as pool:
        assert np.isnan(pool.submit(f, -1.0).result())
        assert f(1.0) == 0
        with pytest.raises(FloatingPointError):
            f(-1.0)
    assert np.isnan(f(-1.0))

"""`callback`, `print`, and custom rules around code that cannot be traced."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from scipy.sparse.linalg import splu

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees, assert_like_python, loop_outcomes, slopes


@pytest.mark.parametrize("like", [None, ()])
def test_calls_come_once_each_and_in_order(like, traces):
    def scenario(transform):
        seen = []

        def f(x):
            nt.callback(seen.append, "start", like=like)
            for k in range(20):
                x = np.sin(x + 0.3)
                nt.callback(lambda *values: seen.append(values), k, x[0], like=like)
                if k % 7 == 0:
                    nt.callback(seen.append, x, like=like)
            return x.sum()

        f = transform(f)
        return [f(X), f(X / 2), seen]

    assert_like_python(scenario)
    assert len(traces) == 1


def test_results_keep_their_structure_and_every_digit():
    def outside(x):
        return {"big": np.array([2**62 + 1, -(2**62) - 1]), "pair": (x.astype(np.float32), True), "z": x[0] * 1j}

    found = nt.jit(lambda x: nt.callback(outside, x * 2))(X)
    assert found["big"].tolist() == [2**62 + 1, -(2**62) - 1]
    assert (found["pair"][0].dtype, found["pair"][1], found["z"]) == (np.float32, True, 2j * X[0])


def test_state_outside_is_read_at_each_call():
    numbers = iter(range(100))
    f = nt.jit(lambda x: x + nt.callback(next, numbers) + nt.callback(lambda: next(numbers), like=0))
    assert [f(0.0), f(0.0)] == [1, 5]


def test_a_closure_is_taken_as_it_is_at_the_call():
    def f(x):
        return sum(nt.callback(lambda: k * x[0], like=0.0) for k in (1, 2, 3))  # noqa: B023

    assert nt.jit(f)(X) == pytest.approx(6 * X[0])


def test_a_callback_sees_what_the_function_has_changed(uncompiled):
    settings = {"scale": 1.0}

    def f(x):
        settings["scale"] = 3.0
        return nt.callback(lambda y: settings["scale"] * y, x)

    assert nt.jit(f)(2.0) == 6


@pytest.mark.parametrize(
    "construct",
    [
        lambda step, x: nt.fori_loop(0, 3, lambda _, y: step(y), x),
        lambda step, x: nt.fori_loop(0, 9, lambda _, y: step(y), x, checkpoint=True),
        lambda step, x: nt.cond(x > 0, step, lambda y: -y, x) + nt.cond(x < 0, step, lambda y: -y, x),
        lambda step, x: nt.checkpoint(step)(step(x)),
    ],
)
@pytest.mark.parametrize("transform", [lambda f: f, nt.jit])
def test_a_gradient_sees_the_numbers_that_the_value_saw(construct, transform):
    def f(x, factors):
        return construct(lambda y: np.sin(y * nt.callback(next, factors, like=0.0)), x)

    def factors():
        return iter(np.linspace(1, 2, 20))

    used = factors()
    value, slope = transform(nt.value_and_grad(lambda x: f(x, used)))(0.4)
    assert value == pytest.approx(f(0.4, plain := factors()))
    assert next(used) == next(plain)
    assert slope == pytest.approx((f(0.4 + 1e-6, factors()) - f(0.4 - 1e-6, factors())) / 2e-6, rel=1e-6)


def test_a_call_that_is_made_again_repeats_no_callback(uncompiled):
    def scenario(transform):
        seen = []

        def f(x):
            nt.callback(seen.append, x[0], like=())
            name = "up" if x[0] > 0 else "down"
            nt.callback(seen.append, name, like=())
            try:
                return x[int(x[1])]
            except IndexError:
                return nt.callback(len, seen)

        f = transform(f)
        return [f(np.array(x)) for x in ([1.0, 0], [-1.0, 1], [1.0, 9], [1.0, 1])], seen

    assert_like_python(scenario)
    assert len(uncompiled) == 1


def test_logs_that_fill_repeat_no_callback():
    steps = []

    def f(x):
        while x[0] < 1e6:
            nt.callback(steps.append, 1, like=())
            x = x * 1.1 + 0.01 * np.sin(x)
        return x.sum()

    x = np.ones(20_000)
    nt.jit(nt.grad(f))(x)
    count = len(steps)
    f(x)
    assert len(steps) == 2 * count


def test_an_exception_reaches_the_handler(uncompiled):
    calls = []

    def fail(x):
        calls.append(x)
        raise KeyError(x)

    def f(x):
        try:
            return nt.callback(fail, x, like=0.0)
        except KeyError:
            return -x

    assert (nt.jit(f)(2.0), calls) == (-2, [2.0])


@pytest.mark.parametrize("transform", [lambda f: f, nt.jit])
def test_a_result_unlike_the_example_is_named(transform):
    with pytest.raises(ValueError, match=r"result of sort should be float64 of shape \(2,\)"):
        transform(lambda x: nt.callback(np.sort, x, like=np.zeros(2)))(X)


@pytest.mark.parametrize("transform", [lambda f: f, nt.jit])
def test_a_derivative_through_one_raises(transform):
    with pytest.raises(nt.UnsupportedError, match=r"through the callback struve(.|\n)*custom_vjp"):
        transform(nt.grad(lambda x: nt.callback(special.struve, 0, x)))(1.0)
    assert transform(nt.grad(lambda x: x * nt.callback(np.exp, nt.stop_gradient(x))))(0.0) == 1


def test_under_vmap_it_is_called_for_each_lane():
    np.testing.assert_array_equal(nt.vmap(lambda x: nt.callback(special.struve, 0, x))(X), special.struve(0, X))


FACTORS = splu(sparse.csc_array(np.diag([2.0, 3, 4]) + np.eye(3, k=1)))


@nt.custom_vjp
def solve(b):
    return FACTORS.solve(b)


solve.defvjp(lambda b: (solve(b), None), lambda _, g: (FACTORS.solve(g, "T"),))


@nt.custom_jvp
def root(a):
    return optimize.brentq(lambda t: t**3 + t - a, -9, 9, xtol=1e-15)


root.defjvps(lambda tangent, t, a: tangent / (3 * t**2 + 1))


@nt.custom_vjp
def struve(x):
    return nt.callback(special.struve, 0, x, like=x)


struve.defvjp(lambda x: (struve(x), x), lambda x, g: (g * (2 / np.pi - nt.callback(special.struve, 1, x, like=x)),))


@pytest.mark.parametrize("g", [solve, lambda x: x * root(x[0]), struve], ids=["solve", "root", "struve"])
@pytest.mark.parametrize(
    "around",
    [
        lambda g, x: g(x[:3]),
        lambda g, x: nt.vmap(g)(x.reshape(2, 3)),
        lambda g, x: nt.fori_loop(0, 5, lambda _, y: g(y) + 0.5, x[:3]),
        lambda g, x: sum(g(x[:3] * k) for k in range(30)),
    ],
    ids=["alone", "vmap", "fori_loop", "for"],
)
def test_a_rule_around_code_that_cannot_be_traced(around, g):
    assert_agrees(lambda x: np.sum(np.sin(around(g, x))))


def test_such_a_function_reads_what_is_outside_at_each_call():
    matrix = np.eye(2)

    @nt.custom_vjp
    def apply(x):
        return splu(sparse.csc_array(matrix)).solve(x)

    apply.defvjp(lambda x: (apply(x), None), lambda _, g: (apply(g),))
    both = nt.jit(nt.value_and_grad(lambda x: apply(x).sum()))
    both(np.ones(2))
    matrix *= 4
    np.testing.assert_array_equal(np.append(*both(np.ones(2))), [0.5, 0.25, 0.25])


def test_a_second_derivative_of_such_a_function():
    def f(x):
        return root(x[0] * x[1]) ** 2

    expected = np.stack([slopes(lambda x, k=k: nt.grad(f)(x)[k], X[:2]) for k in range(2)])
    np.testing.assert_allclose(nt.jit(nt.hessian(f))(X[:2]), expected, rtol=1e-6)


def test_print_shows_each_calls_values_from_a_native_loop(capsys):
    def f(x):
        for k in range(20):
            x = np.floor(x * 7) / 4
            if x[0] > 9:
                print(f"step {k:>{3}}: {x[0]:.2e} {{", "%d of %s" % (k, x[:2]), x[1], sep=" | ")  # noqa: UP031
        print("last: " + str(x[0]) + ", {!r}".format(float(x[1])), [x[:1]])  # noqa: UP032
        return x

    def scenario(transform):
        compiled = transform(f)
        compiled(X), compiled(-X)
        return capsys.readouterr().out

    assert_like_python(scenario)
    assert loop_outcomes(f, X) == ["native"]


@pytest.mark.parametrize(
    "use", [lambda text: text, len, lambda text: text == "0.70", lambda text: {"0.70": 1}.get(text), float]
)
def test_other_uses_of_the_text_of_a_value(use, uncompiled):
    def f(x):
        return use(f"{x[0]:.2f}")

    compiled = nt.jit(f)
    assert [compiled(X), compiled(X * 100)] == [f(X), f(X * 100)]

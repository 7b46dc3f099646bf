"""`callback`, `print`, and custom rules around code that cannot be traced."""

import functools

import numpy as np
import pytest
from scipy import optimize, sparse, spatial, special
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


class Count:
    def __init__(self):
        self.n = 0.0

    def __call__(self):
        self.n += 1
        return self.n


def rebinding(x):
    n = 0

    def count():
        nonlocal n
        n += 1

    for _ in range(6):
        nt.callback(count, like=())
    return x * n


def with_a_default(x):
    return x * nt.callback(lambda seen=[]: seen.append(1) or float(len(seen)))


def with_a_later_value(x):
    def scale():
        return k

    k = 2.0
    y = nt.callback(lambda: scale(), like=0.0)
    k = 3.0
    return x * y * k


def with_a_closure(x):
    count = Count()
    return x * nt.callback(lambda: count())


def with_a_generator(x):
    draw = np.random.default_rng(0).normal
    return x * nt.callback(lambda: draw())


@pytest.mark.parametrize(
    "f",
    [
        *(rebinding, with_a_default, with_a_later_value, with_a_closure, with_a_generator),
        lambda x: x * nt.callback(Count()),
        lambda x: x * nt.callback(functools.partial(lambda seen: seen.append(1) or float(len(seen)), [])),
    ],
)
def test_what_the_function_makes_for_a_callback_is_new_at_each_call(f, uncompiled):
    for transformed in (nt.value_and_grad(f), nt.jit(nt.value_and_grad(f))):
        assert [transformed(2.0), transformed(2.0)] == [(f(2.0), f(1.0))] * 2


@pytest.mark.parametrize("make", [lambda: [0.0], lambda: {0: 0.0}, lambda: np.zeros(1)])
def test_a_callback_that_changes_a_variable_of_the_function(make):
    def f(x):
        total = make()
        nt.callback(lambda: total.__setitem__(0, 5.0), like=())
        return x * total[0]

    assert nt.grad(f)(2.0) == 5
    with pytest.raises(nt.UnsupportedError, match=r"(?s)callback has changed a variable.*Return the new value"):
        nt.jit(f)(2.0)


@pytest.mark.parametrize(("state", "subject"), [([1.0], "item 0 of a list"), (np.ones(2), "an array")])
def test_a_callback_that_changes_what_the_function_reads(state, subject):
    def f(x, change):
        nt.callback(lambda: state.__setitem__(0, state[0] + change), like=())
        return x * (state[0] if isinstance(state, list) else state)

    compiled = nt.jit(f)
    assert np.all(compiled(2.0, 0.0) == 2)
    with pytest.raises(nt.UnsupportedError, match=f"callback has changed {subject}, which the function reads"):
        compiled(2.0, 1.0)


BUFFER = np.zeros(1)


def test_a_callback_in_a_loop_sees_the_writes_of_the_step_before(uncompiled):
    def f(x):
        for _ in range(6):
            nt.callback(lambda: seen.append(BUFFER[0]), like=())
            BUFFER[0] += x
        return x

    seen, BUFFER[0] = [], 0
    nt.jit(f)(1.0)
    assert seen == [0, 1, 2, 3, 4, 5]
    with pytest.raises(nt.TraceEscapeError, match="array that holds traced values"):
        nt.grad(f)(1.0)


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_callback_draws_in_its_turn(is_global, is_first, uncompiled):
    def scenario(transform):
        np.random.seed(0)
        rng = np.random if is_global else np.random.default_rng(0)

        def f(x):
            first = 0.0 if is_first else rng.normal()
            return x * np.array([first, nt.callback(lambda: rng.normal()), rng.normal()])

        f = transform(f)
        return [f(1.0), f(2.0), rng.normal()]

    assert_like_python(scenario)


def test_a_result_keeps_its_digits_after_one_of_a_narrower_type(uncompiled):
    f = nt.jit(lambda x: nt.callback(lambda y: np.float32(1) if y < 1 else 1 / 3, x))
    assert [f(0.0), f(2.0)] == [1, 1 / 3]


@pytest.mark.parametrize("fail", [lambda x, i: x[i], lambda x, i: np.log(2 - x[0] * i)])
def test_no_effect_happens_after_an_error(fail, uncompiled, capsys):
    def f(x, i):
        try:
            with np.errstate(all="raise"):
                fail(x, i)
        except (IndexError, FloatingPointError):
            print("failed")
        finally:
            print("done")

    compiled = nt.jit(f)
    compiled(np.ones(3), np.int64(1))
    compiled(np.ones(3), np.int64(5))
    assert capsys.readouterr().out.split() == ["done", "failed", "done"]


@nt.custom_vjp
def bracketed(a):
    return optimize.brentq(lambda t: t - a, -1, 1)


bracketed.defvjp(lambda a: (bracketed(a), None), lambda _, g: (g,))


@pytest.mark.parametrize(
    "unused",
    [bracketed, lambda x: "%d" % (1e308 * x), lambda x: spatial.cKDTree(np.full((2, 2), 1e308) * x)],  # noqa: UP031
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_call_whose_result_is_unused_is_made_for_the_error_that_is_caught(unused, uncompiled):
    def f(x):
        try:
            unused(x)
        except (ValueError, OverflowError):
            return -x
        return x

    compiled = nt.jit(f)
    assert (compiled(np.float64(0.5)), uncompiled) == (0.5, [])
    assert compiled(np.float64(3)) == -3


def test_the_text_of_a_traced_value_is_a_string(uncompiled):
    def f(x):
        match f"{x:.0f}":
            case str("0"):
                return x
        return -x

    assert [nt.jit(f)(x) for x in (0.25, 2.0)] == [0.25, -2]
    assert nt.jit(lambda x: x + callable(f"{x}"))(1.0) == 1

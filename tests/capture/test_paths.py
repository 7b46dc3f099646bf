"""One trace must do as Python does on every path: give the same value, or raise the same error."""

import dataclasses
import itertools
import math
import warnings

import numpy as np
import pytest

import numtape as nt
from numtape.capture.flow import loops
from tests.support.capture.agreement import X, assert_agrees, collector, loop_outcomes
from tests.support.like_python import assert_jit_is_python

PROGRAMS, program = collector()
REFUSED, refused = collector()
#: Each sign of `x[0]` and `x[1]`, and lengths `n` from none to all.
INPUTS = [(X * [a, b, 1, 1, 1, 1], np.int64(n)) for a, b, n in ((1, 1, 0), (-1, 1, 1), (1, -1, 4), (-1, -1, 6))]


# Variables that only some paths bind


@program
def bound_on_one_side(x, n):
    if x[0] > 0:
        y = x[1]
    if x[1] > 0:
        y += 1
    return y if n < 5 else 0.0


@program
def the_counter_after_no_steps(x, n):
    for i in range(n):
        last = x[i]
    return last * i + sum(i for i in range(3))


@program
def read_in_the_step_after_it_is_bound(x, n):
    total = 0.0
    for i in range(n):
        if i > 0:
            total += previous * x[i]  # noqa: F821
        previous = x[i]  # noqa: F841
    return total


@program
def deleted_on_one_side(x, n):
    y = x[2]
    if x[0] > 0:
        del y
    return y


@program
def read_by_a_handler(x, n):
    try:
        for i in range(6):
            y = x[i]
        y = int("no number")
    except ValueError:
        return y


# Errors on paths that are not taken


@program
def guarded_reads(x, n):
    i = 0
    while i < n and x[i] > -2:
        i += 1
    for _ in range(n - 6):
        x[0] += x[n + 7]
    return x[0] + (x[i] if i < 6 else 0) + (i >= 6 or x[i] > 0) + (n and 12 // n)


@program
def mistakes_that_tracing_meets(x, n):
    if x[0] < 0 and n > 3:
        return x[10]
    return 1 / 0 if n == 0 else x[1]


@program
def a_division_of_integers_by_zero(x, n):
    total = 0
    for i in range(n):
        total += 12 // (4 - i) + 7 % (5 - i)
    return total * x[0]


@program
def a_python_number_divided_by_zero(x, n):
    return np.tanh(sum(x[i] * (1.5 / (i - 3)) for i in range(n)))


# Types


@program
def negative_powers_of_an_integer(x, n):
    return sum(x[0] * 2**-k + (-1) ** (k - 7) for k in range(300))


@program
def a_sum_that_skips_its_own_term(x, n):
    total = 0.0
    for i in range(6):
        force = 0
        for j in range(6):
            if j != i:
                force += x * x[j]
        total += force @ x
    return total


@program
def bools_count_as_integers(x, n):
    total = 0.0
    for i in range(6):
        a, b = i > 0, i < n.item()
        total += x[i] * ((a + b) + 3 * (a - b) + 5 * -a + (a * b + a) + (a & b) + abs(a) + (a + True) / 2 + (a << b))
    return total


@program
def a_first_step_that_rounds(x, n):
    counts = np.array([1, 2])
    for i in range(6):
        counts[0] = 3 * x[i]
        counts = counts * 1.5
    return counts.sum()


@program
def a_sum_that_becomes_a_vector(x, n):
    total = 0.0
    for i in range(6):
        total += np.sum(np.cos(sum(x[j] * x for j in range(i))))
    return total


@program
def none_until_the_first_step(x, n):
    previous, total = None, 0.0
    while n > 0:
        n -= 1
        if previous is not None:
            total += previous * x[n]
        previous = x[n]
    return total


@program
def real_on_one_side_and_complex_on_the_other(x, n):
    z, pair = x[0] if x[0] > 0 else x[1] * 1j, (0, 1.0)
    w = x if x[1] > 0 else np.exp(1j * x)
    for i in range(n):
        pair = (pair[0] * z + 1j * x[i], x[i])
    return abs(z + pair[0] + pair[1]) + np.sum(w.real)


# Aliases


@program
def a_view_from_before_the_loop(x, n):
    u = np.zeros(6)
    inner, even = u[1:-1], u[::2]
    for i in range(n):
        inner += x[i]
        even *= 0.5 + u[3]
    return u @ x


@program
def arrays_that_are_told_apart_by_identity(x, n):
    u, v = x.copy(), np.zeros(6)
    first, second = u, v
    for _ in range(n + 1):
        u, v = v, u
    return x[0] * (u is first) + x[1] * (u is not second) + x[2] * (u is v) + x[3] * (v is first)


@program
def an_iterator_over_an_array_that_takes_traced_values(x, n):
    u, total = np.ones(6), 0.0
    for i, (a, b) in enumerate(zip(u, reversed(u), strict=True)):
        u[i - 3] = x[i]
        total += a * b
    return total


@program
def a_branch_that_writes_an_array_under_two_names(x, n):
    q, r = x * 2, x * 3
    p = r if x[0] > 0 else q
    if x[1] > 0:
        q[0] = 5
        r[1] = q[2] + p[3]
        q[4] = 7
    return x @ (p + 2 * q + 3 * r)


@program
def a_branch_that_chooses_an_array_and_writes_it(x, n):
    a, b = x * 2, x * 3
    if x[0] > 0:
        chosen = a if x[1] > 0 else b
        chosen += 1
    return a @ b


@program
def the_order_in_memory_decides_what_is_a_view(x, n):
    table = np.asfortranarray(np.outer(x, x + 1))
    for _ in range(5):
        table = table * 0.5 if x[0] > 0 else table + 1
        table.ravel()[1] = 7
    return table.sum()


@program
def a_scalar_that_becomes_an_array_without_dimensions(x, n):
    value, total = x[0], 0.0
    for i in range(6):
        before = value
        value += 1
        total += before
        value = np.where(x[i] > 0, value, 0.5)
    return total


@program
def a_list_that_has_one_name(x, n):
    state = [x[0], x[1]]
    for i in range(n):
        state = [state[1], state[0] * x[i]]
    state[0] += 1
    return state[0] * state[1]


@dataclasses.dataclass
class Body:
    speed: float


@refused
def an_object_that_may_be_either(x, n):
    a, b = Body(x[2]), Body(x[3])
    chosen = a if x[0] > 0 else b
    chosen.speed += 1
    return a.speed


@refused
def a_list_that_may_be_a_copy(x, n):
    original = values = [x[2]]
    if x[0] > 0:
        values = list(values)
    values[0] = 1.0
    return original[0]


@refused
def a_list_that_a_later_step_sees(x, n):
    seen, counts, total = [0.0], [0.0], 0.0
    for i in range(n):
        counts[0] += x[i]
        total += seen[0]
        seen = counts
    return total


@refused
def a_write_that_may_round(x, n):
    y = x.copy() if x[0] > 0 else np.arange(6)
    y[0] = 0.5
    return y.sum()


# Comprehensions


@program
def sums_and_products(x, n):
    pairs = sum((x[i] * x[j] for i in range(n) if x[i] > 0 for j in range(i)), 1.5)
    return pairs + math.prod([a + i for i, a in enumerate(x[:n]) if a < 1])


@program
def the_greatest_of_nothing(x, n):
    return max(x[i] for i in range(n)) + min((v for v in x if v > x[0] + 1.5), default=7)


@program
def the_first_of_equal_keys_wins(x, n):
    return x[max(range(n + 1), key=lambda i: i % 2)] + min(x, key=abs) + len(max(["a", "ccc", "bb"], key=len))


@program
def any_and_all_stop_early(x, n):
    return x[0] * any(x[i] > 1.5 for i in range(n + 3)) + x[1] * all(x[i] > -1 for i in range(n))


def doubled(u):
    u *= 2
    return u


@program
def a_list_of_one_array_many_times(x, n):
    return np.sum(sum([doubled(x) for _ in range(5)])) + np.array([doubled(x) for _ in range(20)]).sum()


@program
def entries_of_several_types(x, n):
    return np.array([n if i == 0 else x[i % 6] for i in range(20)]).sum()


@program
def a_sum_of_the_users_own(x, n):
    def sum(values):
        return next(values) - next(values)

    return sum(v * w for v in x for w in (1, 2) if w > 1)


@program
def a_list_that_grows_while_it_is_run_over(x, n):
    queue, total = list(range(20)), 0.0
    for k, item in enumerate(queue):
        total += item * x[k % 6]
        if item == 3:
            queue.append(50)
    return total


def outcome(f, x, n):
    try:
        return f(x.copy(), n)
    except (NameError, IndexError, ValueError, ZeroDivisionError) as error:
        return type(error)


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_every_path(f):
    compiled = nt.jit(f)
    for x, n in INPUTS:
        found, expected = outcome(compiled, x, n), outcome(f, x, n)
        assert issubclass(found, expected) if isinstance(expected, type) else found == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize(
    "f",
    [an_iterator_over_an_array_that_takes_traced_values, real_on_one_side_and_complex_on_the_other, sums_and_products],
    ids=lambda f: f.__name__,
)
def test_gradient(f):
    assert_agrees(f, *INPUTS[-1])


@pytest.mark.parametrize("f", REFUSED, ids=lambda f: f.__name__)
def test_what_one_trace_cannot_serve_is_left_to_python(f, uncompiled):
    with pytest.raises((nt.UnsupportedError, ValueError), match=r"traced (loop|branch)"):
        nt.trace(f, *INPUTS[0])
    assert_jit_is_python(f, *INPUTS)
    assert uncompiled


def test_long_lists_and_comprehensions_are_native():
    edges, weights = [(i % 6, i % 5) for i in range(30)], [0.1 * i for i in range(30)]

    def f(x):
        total = 0.0
        for (i, j), weight in zip(edges, weights, strict=True):
            total += weight * x[i] * x[j]
        return total + np.sum(np.stack([np.sin(k * x) for k in range(30)]) ** 2)

    assert_agrees(f)
    assert loop_outcomes(f, X) == ["native", "native"]


def iterated(step):
    value = 0.0
    for _ in range(5):
        value = step(value)
    return value


@pytest.mark.parametrize("levels", [np.arange(8.0), np.arange(40.0), [0.1 * k for k in range(40)]])
def test_a_comprehension_whose_calls_hold_loops_is_traced_once(levels):
    def f(x):
        listed = [iterated(lambda v: np.sin(v + k * x[0])) for k in levels]  # noqa: B023
        summed = np.sum([iterated(lambda v: np.sin(v * np.cos(k) + x[1])) for k in levels])  # noqa: B023
        return np.sum(np.array(listed)) + summed

    assert_agrees(f)
    assert nt.trace(f, X).count("sin") == 4  # for each, the first step and the loop


def test_the_lambdas_of_a_comprehension_share_its_variable():
    def kept(function):
        return function

    def f(x):
        functions = [kept(lambda: k * x[0]) for k in range(6)]  # noqa: B023
        return functions[0]() + functions[3]()

    assert nt.jit(f)(X) == f(X) == 10 * X[0]


def test_iterators_of_itertools_and_numpy_are_native():
    def f(x):
        total = 0.0
        for (i, j), value in np.ndenumerate(x.reshape(2, 3)):
            total += (i - j) * value
        for i, j in itertools.combinations(range(6), 2):
            total += j * x[i] * x[j]
        for k, (a, b) in enumerate(itertools.product(x, x[:2])):
            x[k % 6] = 0.5 * a * b
        for _ in itertools.repeat(None, 5):
            total = np.sin(total)
        for i in np.arange(1, 6):
            total += np.sum(x[:i] ** 2) * np.float32(i)
        return total

    assert_agrees(f)
    assert loop_outcomes(f, X) == ["native"] * 5


def test_a_side_effect_that_only_some_inputs_reach_leaves_only_them_to_python(uncompiled, capsys):
    def halve(x):
        for _ in range(1000):
            x = x / 2
            if x > 100:
                print("far too large")
            if x < 1:
                break
        return x

    compiled = nt.jit(halve)
    assert compiled(24.0) == 0.75
    assert loop_outcomes(halve, 24.0) == ["native"]
    assert not uncompiled
    assert compiled(1000.0) == 1000 / 1024
    assert capsys.readouterr().out == "far too large\n" * 3


def halvings(x):
    history = [x]
    for _ in range(1000):
        x = x / 2
        history.append(x)
        if x < 1:
            break
    while x < 5:
        x = x * 3
        history.append(x)
    return x, history


def test_a_history_that_nothing_reads_costs_nothing():
    def f(x):
        return halvings(x)[0]

    compiled = nt.jit(f)
    assert [compiled(x) for x in (1.0, 24.0, 1e6)] == [f(x) for x in (1.0, 24.0, 1e6)]
    assert loop_outcomes(f, 24.0) == ["native", "native"]


def reads_before_it_appends(x):
    history = [x]
    while x > 1:
        x = x / 2 - 0.1 * history[-1]
        history.append(x)
    return x


def counts_while_it_appends(x):
    history, count = [x, x], 0
    for _ in history:
        count += 1
        if x > count:
            history.append(x)
    return count


def overwrites_an_entry(x):
    _, history = halvings(x)
    history[0] = x
    return history[-1]


@pytest.mark.parametrize(
    "f",
    [
        halvings,
        reads_before_it_appends,
        overwrites_an_entry,
        counts_while_it_appends,
        lambda x: x * len(halvings(x)[1]),
        lambda x: halvings(x)[1][0],
        lambda x: np.sum(halvings(x)[1]),
        lambda x: np.array([halvings(x)[1]]).size,
        lambda x: sum(1 for _ in halvings(x)[1]),
        lambda x: x if halvings(x)[1] else 0.0,
        lambda x: len(halvings(x)[1] + [x]),
    ],
)
def test_a_history_can_be_read(f, uncompiled):
    assert_jit_is_python(f, (24.0,), (25.0,), (1.5,), (300.0,))
    assert bool(uncompiled) == (f is counts_while_it_appends)


def test_jit_is_specialised_to_the_depth_of_a_recursion():
    def power(x, n):
        return 1.0 if n <= 0 else x * power(x, n - 1)

    with pytest.raises(nt.UnsupportedError, match="recursion that ends on a traced condition"):
        nt.trace(power, 2.0, np.int64(3))
    compiled, slope = nt.jit(power), nt.jit(nt.grad(power))
    assert [(compiled(2.0, n), slope(2.0, n)) for n in np.array([3, 0, 5])] == [(8, 12), (1, 0), (32, 80)]


def test_a_progress_bar_does_not_unroll_a_loop():
    def tqdm(iterable, desc):
        yield from iterable

    tqdm.__module__ = "tqdm.std"

    def f(x):
        for i, k in enumerate(tqdm(range(2, 9), desc="steps")):
            x = np.sin(x + i * k)
        return x.sum()

    assert nt.jit(f)(X) == pytest.approx(f(X))
    assert loop_outcomes(f, X) == ["native"]


def test_a_long_unrolling_warns_once_and_says_why(monkeypatch):
    monkeypatch.setattr(loops, "_MANY_NODES", 50)

    def f(x):
        path = [x]
        for _ in range(200):
            path.insert(0, np.sin(path[0]))
        return path[0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        nt.trace(f, X)
    (warning,) = caught
    assert "since it calls list.insert" in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, f.__code__.co_firstlineno + 2)

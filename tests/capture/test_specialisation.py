"""What cannot be staged is decided by the arguments, under a guard."""

import itertools
import logging

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import collector, outcome, slopes

PROGRAMS, program = collector()
POINTS = [np.array(x) for x in ([0.3, 1.4, -0.8], [2.6, 0.2, 0.9], [1.2, -0.7, 2.1], [0.31, 1.41, -0.81])]


@program
def a_string(x):
    regime = "fast" if x[0] > 1 else "slow"
    return x[1] ** 2 if regime == "fast" else np.sin(x[1])


@program
def a_side_without_a_result(x):
    def ratio(c):
        if c < 2:
            return 1 / (3 - c)
        if c < 5:
            return c * c

    return ratio(x[0]) * x[1]


@program
def a_list_of_methods(x):
    methods = []
    if x[0] > 1:
        methods.append(np.log)
    methods.append(np.sin)
    return methods[0](x[0]) * len(methods)


@program
def a_position_in_a_list(x):
    return [np.sin, np.cos, np.exp][int(x[0])](x[1]) * [100, 22.6, 5.4][np.argmax(x)]


@program
def a_key(x):
    return {0: 2.0, 1: 3.0, 2: x[2]}[round(x[0] - 0.4)] * x[1]


@program
def a_size(x):
    terms = np.zeros(int(4 * x[0] + 2))
    for n in range(len(terms)):
        terms[n] = x[1] ** n
    return np.sum(terms)


@program
def a_size_inside_a_native_loop(x):
    n, total = int(2 * x[0] + 2), 0.0
    for k in range(200):
        total += np.sum(np.linspace(0, x[1], n) ** 2) / (k + 1)
    return total


@program
def shapes_that_differ(x):
    force = 0
    if x[0] > 1:
        force += x
    return np.sum(force * x[1]) + x[2]


@program
def a_recursion(x):
    def sigmoid(t):
        return 1 / (1 + np.exp(-t)) if t >= 0 else 1 - sigmoid(-t)

    return sigmoid(x[1]) * sigmoid(x[2])


@program
def a_mistake_on_a_side_that_is_not_taken(x):
    if x[0] > 9:
        return np.ones(2) @ x + x.no_such_attribute
    return x @ x


@program
def such_a_mistake_in_a_native_loop(x):
    for _ in range(100):
        x = np.sin(x) if x[0] < 9 else x + np.ones(2)
    return x.sum()


@program
def a_fallback_in_an_except(x):
    try:
        if x[0] < 1:
            raise ValueError("too small")
        return np.log(x[0])
    except ValueError:
        return x[1] ** 3


@program
def a_while_that_cannot_be_native(x):
    digits = {}
    while x[0] < 4:
        digits[len(digits)] = x[1]
        x = x * 2
    return sum(digits.values()) * x[2]


@program
def a_generator(x):
    def halves(value):
        while value > 0.1:
            yield value
            value = value / 2

    return sum(halves(x[0]))


@program
def a_selection_that_needs_its_length(x):
    kept = x[x > 0.25]
    return np.sum(np.interp([0.1, 0.4], np.linspace(0, 1, kept.size), kept)) + np.outer(kept, kept).trace()


@program
def a_selection_that_takes_other_values(x):
    y = x * 1
    y[x < 1] = np.cumsum(np.roll(x[x < 1], 1))
    return y @ x


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_each_path_is_compiled_once(f, traces):
    both = nt.jit(nt.value_and_grad(f))
    for x in POINTS * 2:
        value, gradient = both(x)
        assert value == pytest.approx(f(x), rel=1e-12)
        np.testing.assert_allclose(gradient, slopes(f, x), rtol=1e-6, atol=1e-7)
    assert len(traces) <= 3


def test_bits_do_not_depend_on_the_calls_before():
    found = set()
    for order in itertools.permutations(range(3)):
        both = nt.jit(nt.grad(a_size))
        results = {k: both(POINTS[k]).tobytes() for k in order}
        found.add(tuple(sorted(results.items())))
    assert len(found) == 1


def test_a_decision_that_rounding_makes_either_way_is_compiled():
    def f(x):
        return x[0] * len("full" if np.sum(x) >= 1 else "not yet")

    for count in (10, 49, 98):
        x = np.full(count, 1 / count)
        assert nt.jit(f)(x) == x[0] * (4 if nt.jit(np.sum)(x) >= 1 else 7)


def test_a_path_that_python_runs_leaves_the_others_compiled(uncompiled, caplog):
    def f(x):
        if x > 1:
            logging.warning("large")
        return x * x

    compiled = nt.jit(f)
    assert [compiled(x) for x in (2.0, 0.5, 3.0, 0.25)] == [4, 0.25, 9, 0.0625]
    assert len(uncompiled) == len(caplog.records) == 2


def test_an_error_on_the_way_to_a_decision_spoils_no_other_call(uncompiled):
    def f(x, i):
        return "yes" if x[i] > 0 else "no"

    compiled = nt.jit(f)
    found = [outcome(compiled, np.array([1.0, -1.0]), np.int64(i)) for i in (5, 0, 5, 1, 0)]
    assert found == ["IndexError", "yes", "IndexError", "no", "yes"]
    assert len(uncompiled) == 2


def test_a_decision_at_every_step_of_a_long_loop_is_left_to_python(uncompiled, traces):
    def f(x):
        for _ in range(500):
            x = {"up": np.cos, "down": np.sin}["up" if x < 2 else "down"](x)
        return x

    compiled = nt.jit(f)
    assert [compiled(x) for x in (0.1, 0.2)] == [f(0.1), f(0.2)]
    assert (len(uncompiled), len(traces)) == (2, 1)


def test_a_call_that_leaves_its_path_has_written_nothing():
    def f(x, out):
        out += 1
        return [1.0, 2][int(x)] * out[0]

    compiled, out = nt.jit(f), np.zeros(1)
    assert [compiled(x, out) for x in (0.5, 1.5, 0.5)] == [1, 4, 3]


def test_explain_names_the_line_and_what_was_assumed():
    section = nt.explain(a_string, POINTS[0]).split("Specialised\n")[1].split("\n\n")[0]
    assert 'regime = "fast"' in section
    assert "assumes that the condition is False" in section


def test_constant_retracing_warns_once_with_the_line():
    compiled = nt.jit(a_size)
    with pytest.warns(RuntimeWarning, match=r"keeps changing(.|\n)*terms = np\.zeros") as caught:
        for k in range(12):
            compiled(np.array([k / 4 + 0.1, 0.5]))
    assert len(caught) == 1

"""A function raises and catches what it would in Python."""

import contextlib
import math
import runpy

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import assert_alike, collector, outcome

PROGRAMS, program = collector()


@program
def an_unused_factor(a):
    try:
        np.linalg.cholesky(a * np.eye(2))
    except np.linalg.LinAlgError:
        return 1e10
    return a


@program
def an_unused_factor_without_a_handler(a):
    np.linalg.cholesky(a * np.eye(2))
    return a


@program
def an_unused_solution_in_a_loop(a):
    for k in range(10):
        np.linalg.solve(np.eye(2) * (a + k), np.ones(2))
    return a


@program
def an_unused_root_in_a_branch(a):
    root = 0.0
    if a < 2:
        root = math.sqrt(a)
    return (root, a)[1]


@program
def an_unused_element(a):
    np.arange(2.0)[int(a)]
    return a


@program
def a_logarithm(a):
    try:
        return -math.log(a)
    except ValueError:
        return 1e10


@program
def a_root_in_a_loop(a):
    total = 0.0
    for k in range(10):
        try:
            total += math.sqrt(a + k)
        except ValueError:
            total -= 1
    return total


@program
def a_quotient(a):
    with contextlib.suppress(ZeroDivisionError):
        return 1 / a + divmod(3, a)[1]
    return 7.0


@program
def an_overflow(a):
    try:
        return math.exp(a) + pow(a, 2)
    except OverflowError:
        return -1.0


@program
def an_integer(a):
    return sum(0.1 for _ in range(min(int(a), 5))) + round(a) + a


@program
def trapped(a):
    try:
        with np.errstate(all="raise"):
            return np.log(a * np.ones(2)).sum() + np.exp(-a * np.ones(2)).sum()
    except FloatingPointError:
        return 1e10


class Diverged(Exception):
    def __init__(self, value, step):
        self.value, self.step = value, step


@program
def an_exception_with_a_payload(a):
    try:
        for step in range(10):
            a = 2 * a
            if a > 100:
                raise Diverged(a, step)
    except Diverged as error:
        return error.value + error.step
    return a


@program
def a_manager_that_swallows(a):
    class Forgiving:
        def __enter__(self):
            pass

        def __exit__(self, kind, *_):
            return kind is ValueError

    result = 0.0
    with Forgiving():
        result = math.acos(a / 2)
    return result


@program
def unbound_in_a_nested_function(a):
    def scaled():
        return scale * a

    if a > 0:
        scale = 2.0
    return scaled()


@program
def unbound_in_a_dict(a):
    found = {}
    if a > 0:
        found["scale"] = 2.0
    return found.get("scale", 5.0) * a


@program
def either_of_two_errors(a):
    if a > 0:
        raise KeyError("positive")
    raise ValueError("negative")


@pytest.mark.parametrize("f", PROGRAMS)
def test_python_raises_and_catches_the_same(f, uncompiled):
    compiled, both = nt.jit(f), nt.jit(nt.value_and_grad(f))
    for a in (1.5, -1.0, 0.0, 3.0, 800.0, -4.0, math.nan, math.inf, 1.5):
        with np.errstate(all="ignore"):
            expected = outcome(f, a)
            assert_alike(outcome(compiled, a), expected)
            for transformed in (nt.value_and_grad(f), both):
                assert_alike(outcome(lambda a, g=transformed: g(a)[0], a), expected)


@pytest.mark.parametrize("f", [an_unused_factor, a_logarithm, a_root_in_a_loop, a_quotient, trapped, an_integer])
def test_a_call_that_raises_nothing_stays_compiled(f):
    assert_alike(nt.jit(f)(1.5), f(1.5))


def by_an_unused_carry(x, picks):
    return nt.fori_loop(0, 6, lambda i, carry: (carry[0] + x[0], carry[1] + x[picks[i]]), (0.0, 0.0))[0]


def by_an_unused_variable(x, picks):
    used = unused = 0.0
    for i in range(6):
        used += x[0]
        unused += x[picks[i]]
    return (used, unused)[0]


def by_an_unused_element(x, picks):
    return x[picks][0]


def by_a_side_that_is_never_chosen(x, picks):
    return np.where(np.zeros(6, bool), x[picks], x[0]).sum()


def by_the_value_alone(x, picks):
    total = 0.0
    for i in range(6):
        total += x[0] + np.arange(3.0)[picks[i]]
    return total


@pytest.mark.parametrize(
    "f",
    [
        by_an_unused_carry,
        by_an_unused_variable,
        by_an_unused_element,
        by_a_side_that_is_never_chosen,
        by_the_value_alone,
    ],
)
@pytest.mark.parametrize("transform", [lambda f: f, nt.grad], ids=["value", "gradient"])
def test_an_index_out_of_range_raises_whatever_needs_it(f, transform):
    compiled, x = nt.jit(transform(f)), np.arange(1.0, 4.0)
    assert_alike(compiled(x, np.array([0, 1, 2, 0, 1, 2])), transform(f)(x, np.array([0, 1, 2, 0, 1, 2])))
    with pytest.raises(IndexError, match="index 9"):
        compiled(x, np.array([0, 1, 2, 0, 1, 9]))


def test_the_callers_errstate_counts(uncompiled):
    f = nt.jit(lambda x: np.log(x))
    assert np.isnan(f(-np.ones(2))).all()
    with np.errstate(invalid="raise"):
        assert np.isnan(f(np.full(2, np.nan))).all()
        assert not uncompiled
        with pytest.raises(FloatingPointError):
            f(-np.ones(2))


def test_a_message_has_its_values(uncompiled):
    def f(x):
        if x < 0:
            raise ValueError(f"{x:.1f} is negative")
        return x

    with pytest.raises(ValueError, match=r"-2\.0 is negative"):
        nt.jit(f)(-2.0)


def test_round_and_invert_are_pythons():
    def f(x):
        for i in range(1000):
            x[i] += round(i * 0.005, 2) + ~(i > 2)
        return x

    np.testing.assert_array_equal(nt.jit(f)(np.zeros(1000)), f(np.zeros(1000)))


def test_a_librarys_type_error_gets_a_remedy():
    with pytest.raises(nt.Error, match=r"(?s)test_exceptions\.py.*custom_vjp"):
        nt.grad(lambda b: np.frombuffer(b).sum())(np.ones(2))


def generated(folder, body):
    (folder / "generated.py").write_text(f"def f(x):\n{body}\n")
    return runpy.run_path(str(folder / "generated.py"))["f"]


def test_a_long_expression(tmp_path):
    f = generated(tmp_path, "    return " + " + ".join(f"{i} * x" for i in range(900)))
    assert nt.grad(f)(1.0) == nt.jit(f)(1.0) == f(1.0)


def test_a_long_chain_of_elif(tmp_path):
    arms = "".join(f"    elif x < {i}:\n        y = {i} * x\n" for i in range(1, 40))
    f = generated(tmp_path, f"    if x < 0:\n        y = x\n{arms}    else:\n        y = x\n    return y")
    assert nt.jit(nt.value_and_grad(f))(32.5) == (f(32.5), 33)

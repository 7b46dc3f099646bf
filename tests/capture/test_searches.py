"""A float that a loop finds by comparisons has a slope of zero, which must not pass in silence."""

import warnings

import numpy as np
import pytest

import numtape as nt

MODES = pytest.mark.parametrize("mode", [lambda f: f, nt.jit], ids=["eager", "jit"])


def bisection(a):
    low, high = 0.0, 4.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle**3 > a:
            high = middle
        else:
            low = middle
    return low


def early_return(a):
    low, high = 0.0, 4.0
    while True:
        middle = (low + high) / 2
        excess = middle**3 - a
        if abs(excess) < 1e-9:
            return middle
        low, high = (low, middle) if excess > 0 else (middle, high)


def with_masks(a):
    low, high = np.zeros(3), np.full(3, 9.0)
    for _ in range(50):
        middle = (low + high) / 2
        is_above = middle**3 > a * np.arange(1, 4)
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return np.sum(high) * a


def golden_section(a):
    low, high, ratio = 0.0, 4.0, (5**0.5 - 1) / 2
    while high - low > 1e-6:
        left, right = high - ratio * (high - low), low + ratio * (high - low)
        if (left**3 - a) ** 2 < (right**3 - a) ** 2:
            high = right
        else:
            low = left
    return (low + high) / 2


def marching(a):
    x = 0.0
    while x**3 < a:
        x += 0.01
    return 2 * x


@MODES
@pytest.mark.parametrize("search", [bisection, early_return, with_masks, golden_section, marching])
def test_a_search_warns_once_with_its_line(search, mode):
    with pytest.warns(RuntimeWarning, match="nt.implicit") as caught:
        mode(nt.grad(search))(7.0)
    assert [(x.filename, x.lineno) for x in caught] == [(__file__, search.__code__.co_firstlineno + 2)]


@MODES
def test_nested_derivatives_and_many_calls_warn_once(mode):
    with pytest.warns(RuntimeWarning, match="nt.implicit") as caught:
        mode(nt.hessian(lambda a: bisection(a) * bisection(2 * a) * a**2))(7.0)
    assert len(caught) == 1


def test_the_default_filter_shows_it_once_in_all():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        slopes = [nt.grad(bisection)(a) for a in (7.0, 8.0)]
    assert (len(caught), slopes) == (1, [0, 0])


def test_a_search_under_vmap_warns():
    with pytest.warns(RuntimeWarning, match="nt.implicit"):
        nt.grad(lambda a: np.sum(nt.vmap(bisection)(a)))(np.array([7.0, 8.0]))


def newton(a):
    x = 1.0
    while abs(x**3 - a) > 1e-12:
        x = x - (x**3 - a) / (3 * x**2)
    return x


def counting(a):
    count = 0.0
    for level in np.arange(20.0):
        if a > level + 0.5:
            count += 1.0
    return count * a


def line_search(a):
    step = 1.0
    while (a - step * 2 * a) ** 2 > 0.3 * a**2:
        step *= 0.75
    return a - step * 2 * a


def with_a_clock(a):
    t, y = 0.0, a
    while t < 2:
        t += 0.25
        if y > 0:
            y = y - 0.25
    return y / t


@MODES
@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda a: nt.implicit(lambda x: x**3 - a, bisection(a)), 1 / 12),
        (lambda a: a * nt.stop_gradient(bisection(a)), 2),
        (lambda a: a * bisection(8.0), 2),
        (newton, 1 / 12),
        (counting, 8),
        (line_search, -0.5),
        (with_a_clock, 0.5),
    ],
    ids=["implicit", "stopped", "constant", "newton", "counting", "line search", "clock"],
)
def test_other_loops_are_quiet(f, slope, mode):
    assert mode(nt.grad(f))(8.0) == pytest.approx(slope)

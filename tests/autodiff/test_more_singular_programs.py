"""Singular points: more seeds of the random programs, and the cases that the quick tests do not compile."""

import pytest

import numtape as nt
from tests.support.gradients.singular_cases import RIGHT, RIGHT_OR_NOT_FINITE
from tests.support.gradients.singular_checks import assert_right, assert_right_where_finite, compared
from tests.support.gradients.singular_programs import check_all

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("start", [100, 200])
def test_eagerly(start):
    check_all(range(start, start + 100), lambda f: f)


@pytest.mark.parametrize("start", [500, 515])
def test_under_jit(start):
    check_all(range(start, start + 10), nt.jit)


def not_compiled_yet(names):
    return pytest.mark.parametrize("name", [name for number, name in enumerate(names) if number % 4])


@not_compiled_yet(RIGHT)
def test_right_to_second_order(name):
    assert_right(compared(RIGHT[name], nt.jit))


@not_compiled_yet(RIGHT_OR_NOT_FINITE)
def test_right_or_not_finite(name):
    assert_right_where_finite(compared(RIGHT_OR_NOT_FINITE[name], nt.jit))

"""More seeds of the random programs at singular points."""

import pytest
from singular_programs import check_all

import numtape as nt


@pytest.mark.parametrize("start", range(100, 500, 100))
def test_eagerly(start):
    check_all(range(start, start + 100), lambda f: f)


@pytest.mark.parametrize("start", [500, 515])
def test_under_jit(start):
    check_all(range(start, start + 15), nt.jit)

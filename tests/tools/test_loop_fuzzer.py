"""A few seeds of `tools/fuzz/loops`, and proof that it would notice a fault."""

import pytest

from numtape.optimize.loops import independence
from tools.fuzz.loops.checks import check
from tools.fuzz.loops.programs import random_program


@pytest.fixture(autouse=True)
def bounds_checks(monkeypatch):
    monkeypatch.setenv("NUMTAPE_CHECK_BOUNDS", "1")


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in (*range(6, 24), 84))])
def test_a_random_nest(seed):
    check(random_program(seed))


def test_a_missed_dependence_is_found(monkeypatch):
    source = """\
def f(x, y, w, idx):
    a = np.cos(x)
    for i in range(1, N):
        a[i] = np.sin(a[i - 1]) + x[i]
    return np.sum(a)
"""
    program = random_program(0)._replace(source=source)
    check(program)
    monkeypatch.setattr(independence, "may_meet_later", lambda first, second: False)
    with pytest.raises(AssertionError, match="Not equal"):
        check(program)

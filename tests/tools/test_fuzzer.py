"""A few seeds of `tools/fuzz`, and proof that it would notice a fault."""

import numpy as np
import pytest

import numtape as nt
from tools.fuzz.checks import check
from tools.fuzz.programs import Argument, Program, random_program


@pytest.fixture(autouse=True)
def bounds_checks(monkeypatch):
    monkeypatch.setenv("NUMTAPE_CHECK_BOUNDS", "1")


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program(seed):
    check(random_program(seed))


def test_a_seed_decides_the_program():
    assert str(random_program(5)) == str(random_program(5)) != str(random_program(6))


@pytest.mark.parametrize(
    ("fault", "way"),
    [
        (lambda x: x + 1e-9 * isinstance(x, nt.Tensor), "eager"),
        (lambda x: x + 1e-9 * (isinstance(x, nt.Tensor) and x._storage.data is None), "jit"),
        (nt.stop_gradient, "slope"),
    ],
)
def test_a_planted_fault_is_found(fault, way, monkeypatch):
    monkeypatch.setattr("tools.fuzz.programs.NAMES", {"fault": fault})
    with pytest.raises(AssertionError, match=way):
        check(Program(1, "def f(x):\n    return (x * fault(x),)\n", [Argument(np.array([0.5, 1.5]), "{}")]))

"""Unchanged Python on a device: its loops, its branches, and the plain arrays that it makes."""

import math

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cuda.device import Memory
from tests.support.capture.agreement import X
from tests.support.capture.control_flow import PROGRAMS
from tests.support.capture.idioms import IDIOMS
from tests.support.cuda.harness import STRICT, assert_alike, check, modes, on, through_the_host

pytestmark = [through_the_host, pytest.mark.not_compiled]


@modes
@pytest.mark.parametrize("f", IDIOMS + PROGRAMS, ids=lambda f: f.__name__)
def test_the_programs_of_the_cpus_suites(f, mode):
    check(mode(nt.value_and_grad(f)), X, reference=nt.value_and_grad(f), ulps=4096)


def states(x):
    y = np.zeros(len(x))
    for t in range(1, len(x)):
        y[t] = math.sin(x[t]) * y[t - 1] + x[t - 1] ** 2
        if y[t] > 1:
            y[t] *= 0.5
    return y


def energy(x):
    return np.sum(states(x) ** 2)


TRANSFORMS = {
    "jit": nt.jit(states),
    "jvp": lambda x: nt.jvp(states, (x,), (X[:4],)),
    "vjp": lambda x: nt.vjp(states, x)[1](X[:4]),
    "jacobian": nt.jacobian(states),
    "hessian": lambda x: nt.hessian(energy)(x[:3]),
    "hvp": lambda x: nt.hvp(energy)(x, X[:4]),
    "vmap": lambda x: nt.vmap(nt.grad(energy))(np.stack([x, x / 3])),
    "checkpoint": nt.grad(nt.checkpoint(energy)),
    "has_aux": nt.grad(lambda x: (energy(x), states(x)), has_aux=True),
    "a constant": nt.value_and_grad(lambda x: np.ones(3).sum()),
}


@modes
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, mode):
    check(mode(TRANSFORMS[name]), X[:4], reference=TRANSFORMS[name])


@modes
def test_a_fresh_array_moves_to_the_device_and_stays(mode, monkeypatch):
    def f(x):
        y = np.zeros(len(x))
        y[1:] = x[1:] * x[:-1]
        y[::2] += np.sin(x[1::2])
        return y @ y

    (x,) = on(STRICT, X)
    with monkeypatch.context() as patch:
        patch.setattr(Memory, "read", None)
        gradient = mode(nt.grad(f))(x)
    assert_alike(gradient, nt.grad(f)(X))


@modes
def test_an_array_from_outside_ends_as_python_would_leave_it(mode):
    log = np.ones(2)

    def f(x):
        log[1] += x[0]
        return log.sum() * x[1]

    mode(nt.grad(f))(*on(STRICT, X))
    assert log.tolist() == [1, 1 + X[0]]


def test_raise_is_checked_when_the_code_runs():
    def f(x):
        for value in x:
            if value > 1.5:
                raise OverflowError("too large")
        return x.sum()

    with pytest.raises(OverflowError, match="too large"):
        nt.jit(f)(*on(STRICT, X))


def test_check_grads():
    nt.check_grads(states, on(STRICT, X[:3]), order=2)

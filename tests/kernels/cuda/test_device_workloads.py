"""The twelve workloads give the CPU's values and gradients."""

import pytest

import numtape as nt
from asv_benchmarks.programs import WORKLOADS
from tests.support.cuda.harness import CARD_SIZED, IS_SIMULATED, LAUNCHED, STRICT, check, modes
from tools.scaled_workloads import arguments, function

each = pytest.mark.parametrize("name", WORKLOADS)


def step(name):
    return nt.value_and_grad(function(name), WORKLOADS[name][2])


@each
@modes
def test_tiny(name, mode):
    check(mode(step(name)), *arguments(name, 1), device="cuda", reference=step(name))


@pytest.mark.parametrize("name", ["lorenz96", "heat"])
def test_all_the_steps(name):
    check(nt.jit(nt.value_and_grad(function(name, is_short=False), (0, 1))), *arguments(name, 1), ulps=4096)
    assert name == "heat" or len(LAUNCHED) <= 4


@pytest.mark.not_compiled
@pytest.mark.parametrize("name", ["kalman", "garch"])
def test_a_python_loop_of_small_steps_stays_on_the_device(name):
    check(nt.jit(step(name)), *arguments(name, 3), device=CARD_SIZED, reference=step(name))
    assert len(LAUNCHED) <= 4 and any("counter" in kernel.text for kernel, _, _ in LAUNCHED)


@pytest.mark.not_compiled
@each
def test_no_thread_races(name):
    check(nt.jit(step(name)), *arguments(name, 2), device=STRICT, reference=step(name))


@pytest.mark.not_compiled
@each
def test_blocks_as_on_a_card(name):
    scale = {"kalman": 1, "attention": 4, "mlp": 4, "gaussian_mixture": 5}.get(name, 11) if IS_SIMULATED else 100
    check(nt.jit(step(name)), *arguments(name, scale), device=CARD_SIZED, reference=step(name), ulps=4096)


@pytest.mark.not_compiled
@each
@modes
def test_the_bits_repeat(name, mode):
    args = [nt.tensor(x, device=STRICT) for x in arguments(name, 1 if IS_SIMULATED else 100)]
    runs = [mode(step(name))(*args) for _ in range(2)]
    first, second = ([x.numpy().tobytes() for x in (value, *gradients)] for value, gradients in runs)
    assert first == second

"""Random loop programs give the same values and derivatives however they are run.

For a longer search, set NUMTAPE_LOOP_SEEDS to a range such as 1000:2000.
"""

import os

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import inline, tasks, tile
from tests.support.loops import plain
from tests.support.loops.harness import assert_close, interpret, run_poisoned
from tests.support.loops.random_loops import Program

SEEDS = range(*map(int, os.environ.get("NUMTAPE_LOOP_SEEDS", "0:12").split(":")))


def value_and_gradients(f):
    def derived(*inputs):
        value, gradients = nt.value_and_grad(f, (0, 1))(*inputs)
        return value, *gradients

    return derived


def reverse_over_reverse(f):
    return value_and_gradients(lambda x, y, picks: np.sum(np.sin(nt.grad(f)(x, y, picks))))


def forward_over_reverse(f):
    return lambda x, y, picks: nt.jvp(lambda x: nt.grad(f)(x, y, picks), (x,), (y,))


def reverse_over_forward(f):
    return value_and_gradients(lambda x, y, picks: nt.jvp(lambda x: f(x, y, picks), (x,), (y,))[1])


def check(transform, program, compiles=True):
    f, inputs = transform(program.function(nt)), program.inputs
    expected = transform(program.function(plain))(*map(nt.tensor, inputs))
    optimized = nt.trace(f, *inputs)
    assert_close(interpret(nt.trace(f, *inputs, optimize=False), *inputs), expected, "unoptimized")
    assert_close(interpret(optimized, *inputs), expected, "optimized")
    if compiles:
        assert_close(run_poisoned(optimized, *inputs), expected, "compiled")
    return expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_every_way_agrees(seed, monkeypatch):
    if seed % 4 == 3:
        monkeypatch.setattr(inline, "_MAX_CALLS", 3)  # outer loops are replayed from the table
    if seed % 4 == 1:
        monkeypatch.setattr(tasks, "TASK_WORK", 20)  # these small arrays are cut into tasks and tiles
        monkeypatch.setattr(tasks, "CLAIM_WORK", 1)
        monkeypatch.setattr(tile, "_TILE_BYTES", 128)
    program = Program(seed)
    print(program.source)
    f, inputs = program.function(nt), program.inputs
    expected = check(value_and_gradients, program)
    assert_close(program.function(plain)(*inputs), expected[0], "NumPy")
    assert_close(nt.jit(f)(*inputs), expected[0], "jit")
    assert_close(value_and_gradients(f)(*map(nt.tensor, inputs)), expected, "eager")
    second = (reverse_over_reverse, forward_over_reverse, reverse_over_forward)[seed % 3]
    check(second, program, compiles=seed % 5 == 0)

"""The random programs of the CPU's suites, on a device. Set NUMTAPE_TEST_SEEDS to run more of them."""

import itertools
import os

import numpy as np
import pytest

import numtape as nt
from tests.support import random_writes
from tests.support.compiler.differential import Expected
from tests.support.compiler.random_programs import random_program
from tests.support.cuda.harness import STRICT, assert_alike, check, on, through_the_host
from tests.support.loops import random_loops

pytestmark = [through_the_host, pytest.mark.not_compiled]

SEEDS = int(os.environ.get("NUMTAPE_TEST_SEEDS", 21))


def is_small(program):
    return sum(node.size for node in nt.trace(program.function(), *program.inputs).walk()) < 1500


@pytest.mark.parametrize("seed", range(SEEDS))
def test_graphs(seed):
    program = next(filter(is_small, map(random_program, itertools.count(1000 * seed))))
    print(program)  # shown on failure
    f, inputs = program.function(), program.inputs
    floats = tuple(number for number, array in enumerate(inputs) if array.dtype.kind == "f")

    def loss(*arrays):
        results = f(*(nt.tensor(x) if isinstance(x, np.ndarray) else x for x in arrays))
        return sum((np.sum(y * y) for y in results if y.dtype.kind == "f"), 0 * np.sum(arrays[0])), results

    def everything(*arrays):
        gradients, results = nt.grad(loss, floats, has_aux=True)(*arrays)
        return *gradients, *results

    expected = Expected(nt.trace(everything, *inputs, optimize=False), inputs)
    expected.keep_only(len(everything(*inputs)))
    expected.check("jit", nt.jit(everything)(*on(STRICT, *inputs)))
    expected.check("eager", everything(*on(STRICT, *inputs)))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_views_and_writes(seed):
    program = random_writes.Program(seed, layouts=["C", "F"])
    print(program)

    def loss(*arguments):
        values = program.run(*arguments)
        assert [value.version for value in values] == program.versions
        return program.loss_of(values), values

    step = nt.grad(loss, (0, 1), has_aux=True)
    assert_alike(step(*on(STRICT, *program.arguments())), step(*on("cpu", *program.arguments())))


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_loops(seed):
    program = random_loops.Program(seed)
    print(program)
    check(nt.jit(nt.value_and_grad(program.function(nt), (0, 1))), *program.inputs, ulps=2**16)

"""Random chains of views and writes give NumPy's values, and the gradients of finite differences.

Set NUMTAPE_TEST_SEEDS to run more of them.
"""

import os

import numpy as np
import pytest

import numtape as nt
from tests.support.random_writes import Program

SEEDS = int(os.environ.get("NUMTAPE_TEST_SEEDS", 200))


def generated(seed, **options):
    program = Program(seed, **options)
    print(program)  # pytest shows it after a failure
    return program


def assert_values(found, expected):
    for number, (ours, numpys) in enumerate(zip(found, expected, strict=True)):
        assert np.isscalar(ours) == np.isscalar(numpys), f"v{number}"
        ours = ours.numpy() if isinstance(ours, nt.Tensor) else ours
        np.testing.assert_allclose(ours, numpys, rtol=1e-11, atol=1e-13, err_msg=f"v{number}", strict=True)


def random_direction(program):
    return [np.random.default_rng(i).uniform(0.5, 1.5, x.shape) for i, x in enumerate(program.point)]


def assert_gradients(program, gradients):
    direction = random_direction(program)
    found = sum(np.sum(g * v) for g, v in zip(gradients, direction, strict=True))
    assert found == pytest.approx(program.slope(direction), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_eager_transforms(seed):
    program = generated(seed)

    def loss(*arguments):
        values = program.run(*arguments)
        assert [value.version for value in values] == program.versions
        return program.loss_of(values), values

    gradients, values = nt.grad(loss, (0, 1), has_aux=True)(*program.arguments())
    assert_values(values, program.values)
    assert_gradients(program, gradients)
    direction = random_direction(program)
    slope = nt.jvp(program.loss, program.arguments(), direction)[1]
    assert slope == pytest.approx(program.slope(direction), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("policy", ["preserve", "error"])
@pytest.mark.parametrize("seed", range(0, SEEDS, 3))
def test_backward_is_right_or_refuses(seed, policy):
    program = generated(seed, layouts=["C", "F"])
    leaves = [nt.tensor(x, requires_grad=True) for x in program.arguments()]
    with nt.inplace_policy(policy):
        values = program.run(*[leaf.copy("K") for leaf in leaves])
        loss = program.loss_of(values) + 0 * (leaves[0].sum() + leaves[1].sum())
    assert_values(values, program.values)
    assert [value.version for value in values] == program.versions
    try:
        loss.backward()
    except nt.InplaceError:
        assert policy == "error"
        assert all(leaf.grad is None for leaf in leaves)
    else:
        assert_gradients(program, [leaf.grad.numpy() for leaf in leaves])


@pytest.mark.parametrize("seed", range(0, SEEDS, 10))
def test_second_order(seed):
    program = generated(seed)
    nt.check_grads(lambda *x: program.loss(*[v.copy() for v in x]), program.point, order=2)


@pytest.mark.parametrize("seed", range(1, SEEDS, 20))
def test_jit(seed):
    program = generated(seed)
    arguments = program.arguments()
    assert_values(nt.jit(program.run)(*arguments), program.values)
    assert_values(arguments, program.values[:2])
    assert_gradients(program, nt.jit(nt.grad(program.loss, (0, 1)))(*program.arguments()))

"""The commonest ops go past the general code, and must give what NumPy gives all the same."""

import collections
import itertools
import operator

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu.executable import Executable

GRID = np.arange(1.0, 13.0).reshape(3, 4)
OPERANDS = [GRID, np.asfortranarray(GRID), GRID.astype(np.float32), GRID.astype(int), GRID[0], np.array(3.0)]
NUMBERS = [2, 0.5, -1, True, np.float64(2), np.float32(2), np.int64(2)]


def assert_same(found, expected):
    assert (found.dtype, found.shape, np.isscalar(found)) == (expected.dtype, expected.shape, np.isscalar(expected))
    assert found.strides == expected.strides
    np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow])
def test_arithmetic_promotes_as_numpy_does(op):
    for a, b in itertools.product([x for x in OPERANDS if x.dtype.kind == "f"], OPERANDS + NUMBERS):
        assert_same(op(nt.tensor(a), b), op(a, b))
        assert_same(op(b, nt.tensor(a)), op(b, a))
        if isinstance(b, np.ndarray):
            assert_same(op(nt.tensor(a), nt.tensor(b)), op(a, b))


@pytest.mark.parametrize("key", [(1, 2), (-3, -1), (np.int32(2), 0), collections.namedtuple("At", "i j")(1, 1)])
def test_an_element_is_a_scalar(key):
    for array in (GRID, np.asfortranarray(GRID)):
        assert_same(nt.tensor(array)[key], array[key])
        assert_same(nt.tensor(array)[::-1][key], array[::-1][key])


@pytest.mark.parametrize("key", [(3, 0), (0, -5), (0, 0, 0), (0, 2**70), (1.0, 1), slice(1.0, None)])
def test_a_remembered_key_excuses_no_bad_one(key):
    t = nt.tensor(GRID)
    t[1, 1], t[1:]
    with pytest.raises((IndexError, TypeError)) as expected:
        GRID[key]
    with pytest.raises(expected.type):
        t[key]


def test_an_element_that_is_read_again_follows_every_write():
    def f(x):
        total = x[0] * x[0] + x[-3]
        x[::-1][2] = x[1] * x[1]
        total = total + x[0] * x[2]
        x *= x[0]
        return total + x[0] + nt.grad(lambda y: y[0] * y[0] * x[0])(x)[0]

    a, b, c = x = np.array([2.0, 3.0, 5.0])
    value, gradient = nt.value_and_grad(f)(x)
    assert value == a * a + a + b**2 * c + b**4 + 2 * b**8
    np.testing.assert_array_equal(gradient, [2 * a + 1, 2 * b * c + 4 * b**3 + 16 * b**7, b**2])


def test_an_element_is_read_anew_for_each_backward():
    x = nt.tensor([2.0, 3.0], requires_grad=True)
    with nt.no_grad():
        x[0]
    for _ in range(2):
        (x[0] * x[1]).backward()
    np.testing.assert_array_equal(x.grad, [6.0, 4.0])


@pytest.mark.parametrize("shape", [(3, 4), (40, 50)], ids=["gathered", "joined"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_roll_on_both_sides_of_its_limit(shape, axis):
    x, weights = np.random.default_rng(0).normal(size=(2, *shape))
    x = np.asfortranarray(x)
    assert_same(np.roll(nt.tensor(x), -5, axis), np.roll(x, -5, axis))
    gradient = nt.grad(lambda x: np.sum(np.roll(x, -5, axis) * weights))(x)
    np.testing.assert_array_equal(gradient, np.roll(weights, 5, axis))


@nt.custom_vjp
def sine(x):
    return np.sin(x)


sine.defvjp(lambda x: (np.sin(x), x), lambda x, cotangent: (cotangent * np.cos(x),))


@pytest.mark.parametrize(
    "f",
    [
        nt.grad(lambda x: np.sum(sine(x * x) * x)),
        nt.vmap(nt.grad(lambda x: np.tanh(x) * x)),
        lambda x: nt.jacobian(lambda a: np.tanh(a[0] * x) * a[1])(x[:2]),
    ],
    ids=["custom rule", "vmap", "jacobian"],
)
def test_a_staged_derivative_is_compiled_once(f, monkeypatch):
    first, second = np.random.default_rng(0).normal(size=(2, 20_000))
    f(first)
    monkeypatch.setattr(Executable, "__init__", lambda *_, **__: pytest.fail("it was compiled again"))
    f(second)

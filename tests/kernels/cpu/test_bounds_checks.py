"""NUMTAPE_CHECK_BOUNDS catches an access that the compiler gets wrong, and lets right ones through."""

import numpy as np
import pytest

import numtape as nt
from numtape.runtime import lower, values
from numtape_kernels.cpu.checks import BoundsError
from numtape_kernels.nest import Access
from tools.fuzz.checks import check
from tools.fuzz.programs import random_program


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setenv("NUMTAPE_CHECK_BOUNDS", "1")


def misplace(monkeypatch, module, distance):
    """Makes the lowering miss by `distance` elements: in its loads for `values`, and in its writes for `lower`."""
    locate = module.locate

    def wrong(buffer, shape, point):
        point = locate(buffer, shape, point).point
        is_moved = buffer.dtype.kind == "f" and point
        return Access(buffer, (point[0]._replace(offset=point[0].offset + distance),) if is_moved else point)

    monkeypatch.setattr(module, "locate", wrong)


def write(x, key):
    y = 2 * x
    y[key] = 7
    return y


@pytest.mark.parametrize("distance", [1, -1])
@pytest.mark.parametrize(("module", "f"), [(values, np.exp), (lower, lambda x: write(x, np.s_[::4]))])
def test_a_wrong_affine_access_is_refused_before_it_runs(module, f, distance, monkeypatch):
    misplace(monkeypatch, module, distance)
    with pytest.raises(BoundsError, match=rf"from element {distance} to {4 + distance} of float64\[5\]"):
        nt.jit(f)(np.ones(5))


@pytest.mark.parametrize(
    ("module", "f", "inside", "outside"),
    [
        (values, lambda x, i: x[i], 3, 4),
        (values, lambda x, i: x[i], [0, 3, 2], [0, 4, 2]),
        (values, lambda x, i: x[i : i + 2], 2, 3),
        (values, lambda x, n: nt.fori_loop(0, n, lambda i, total: total + x[i], 0.0), 4, 5),
        (lower, write, 3, 4),
        (lower, write, [0, 3, 2], [0, 4, 2]),
    ],
    ids=["load", "gather", "window", "loop", "store", "scatter"],
)
def test_a_wrong_computed_access_is_caught_as_it_runs(module, f, inside, outside, monkeypatch):
    misplace(monkeypatch, module, 1)
    compiled = nt.jit(f)
    compiled(np.ones(5), np.array(inside))
    with pytest.raises(BoundsError, match="a computed access"):
        compiled(np.ones(5), np.array(outside))


def test_a_users_bad_index_is_still_an_index_error():
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        nt.jit(lambda x, i: x[::-1][i])(np.ones(5), np.array([1, 5]))


def test_gathers_pass_in_tiles_and_tasks(small_tiles, rng):
    def f(x, at):
        return np.sum(np.take_along_axis(np.exp(x), at, 1) / np.exp(x).sum(1, keepdims=True))

    x, at = rng.normal(size=(101, 9)), rng.integers(-9, 9, (101, 6))
    np.testing.assert_allclose(nt.jit(nt.grad(f))(x, at), nt.grad(f)(x, at), atol=1e-14)


@pytest.mark.parametrize("seed", range(100))
def test_a_random_program_agrees_with_numpy_and_finite_differences(seed):
    program = random_program(seed)
    print(program)  # shown on failure
    check(program)


def test_the_fuzzer_notices_a_wrong_kernel(monkeypatch):
    monkeypatch.setattr("numtape.ops.elementwise.Elementwise.element", lambda *args: args[-1].broadcast(args[1]))
    with pytest.raises(AssertionError, match="jit"):
        for seed in range(10):
            check(random_program(seed))

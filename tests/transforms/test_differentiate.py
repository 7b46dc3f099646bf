"""`grad`, `value_and_grad`, `vjp`, `jvp` and `stop_gradient`: what goes in, and what comes out."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import numtape as nt


class Pair(NamedTuple):
    left: object
    right: object


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: object
    bias: object = None


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return nt.jit if request.param == "jit" else lambda f: f


def assert_same(found, expected):
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_argnums(run):
    def f(x, y, power, *, scale):
        return scale * np.sum(x * y**power)

    x, y = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    assert_same(run(nt.grad(f))(x, y, 2, scale=2.0), 2 * y**2)
    assert_same(run(nt.grad(f, -2))(x, y, 2, scale=2.0), 4 * x * y)
    value, (for_y, for_x) = run(nt.value_and_grad(f, (1, 0)))(x, y, 1, scale=1.0)
    assert_same(value, np.float64(11))
    assert_same(for_x, y)
    assert_same(for_y, x)


def test_aux_comes_back_plain_and_has_no_gradient(run):
    def f(x):
        return np.sum(x * x), {"twice": 2 * x, "count": np.sum(x > 0), "label": "text"}

    gradient, aux = run(nt.grad(f, has_aux=True))(np.ones(2))
    assert_same(gradient, np.full(2, 2.0))
    assert_same(aux["twice"], np.full(2, 2.0))
    assert_same(aux["count"], np.int64(2))
    assert aux["label"] == "text"


def test_a_gradient_has_the_structure_shape_and_dtype_of_its_argument(run):
    def f(p):
        return np.sum(p["layer"].weight * p["rest"][0].left) * p["rest"][0].right + np.sum(p["rest"][1])

    p = {
        "layer": Layer(np.ones((2, 1), np.float32)),
        "rest": [Pair(np.array(2.0), 3.0), np.zeros((0, 2)), np.float32(1)],
    }
    found = run(nt.grad(f))(p)
    assert (type(found["layer"]), found["layer"].bias, type(found["rest"][0])) == (Layer, None, Pair)
    assert_same(found["layer"].weight, np.full((2, 1), 6, np.float32))
    assert_same(found["rest"][0].left, np.array(6.0))
    assert_same(found["rest"][0].right, np.float64(4))
    assert_same(found["rest"][1], np.zeros((0, 2)))
    assert_same(found["rest"][2], np.float32(0))


def test_a_python_float_is_weak(run):
    value, gradient = run(nt.value_and_grad(lambda a: np.sum(-a * 2 * np.ones(3, np.float32))))(0.5)
    assert_same(value, np.float32(-3))
    assert_same(gradient, np.float64(-6))


@pytest.mark.parametrize("f", [lambda x: 1.0, lambda x: np.float64(1), lambda x: np.sum(x > 0) * 0.5])
def test_a_constant_function_has_a_zero_gradient(run, f):
    value, gradient = run(nt.value_and_grad(f))(np.ones(2))
    assert value == 1
    assert_same(gradient, np.zeros(2))


def test_tensors_in_give_tensors_out(run):
    t = nt.tensor([1.0, 2.0])
    results = [*run(nt.value_and_grad(lambda x: x @ x))(t), *run(lambda x: nt.jvp(np.square, (x,), (x,)))(t)]
    assert all(isinstance(x, nt.Tensor) and not x.requires_grad for x in results)
    assert [x.tolist() for x in results] == [5, [2, 4], [1, 4], [2, 8]]


def test_vjp_can_be_pulled_back_many_times():
    x = np.array([1.0, 2.0])
    out, pullback = nt.vjp(lambda x, n: {"power": x**n, "same": x, "sign": x > 0}, x, 3)
    x[:] = out["power"][:] = out["same"][:] = 0
    for scale in (1, 2):
        for_x, for_n = pullback({"same": np.full(2, scale), "power": np.ones(2), "sign": None})
        assert_same(for_x, np.array([3.0, 12.0]) + scale)
        assert for_n is None


def test_jvp(run):
    def f(x, p):
        return Pair(x * p["scale"], np.sum(x) + p["shift"]), np.ones(2)

    x, p = np.array([1.0, 2.0], np.float32), {"scale": 3.0, "shift": 1.0}
    (pair, _), (moved, still) = run(lambda x, p: nt.jvp(f, (x, p), (x, {"scale": 1.0, "shift": None})))(x, p)
    assert_same(pair.left, 3 * x)
    assert_same(moved.left, 4 * x)
    assert_same(moved.right, np.float32(3))
    assert_same(still, np.zeros(2))


def test_stop_gradient(run):
    def f(x):
        stopped = nt.stop_gradient({"x": x, "plain": 2.0})
        x[0] = 0.0
        return np.sum(x * stopped["x"]) * stopped["plain"] + stopped["x"][0]

    x = np.array([1.0, 2.0])
    value, gradient = run(nt.value_and_grad(f))(x)
    assert (value, gradient.tolist()) == (9, [0, 4])
    assert run(lambda x: nt.jvp(f, (x,), (x,))[1])(x) == 8


def test_no_grad_does_not_blind_a_transform(run):
    def f(x):
        with nt.no_grad():
            y = x * x
            y[0] = x[0] ** 3
        return y.sum()

    with nt.no_grad():
        assert run(nt.grad(f))(np.ones(2)).tolist() == [3, 2]


@pytest.mark.parametrize("kind", [np.array, nt.tensor])
@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, other: nt.grad(f)(x, other),
        lambda f, x, other: nt.jit(nt.grad(f))(x, other=other),
        lambda f, x, other: nt.vjp(f, x, other)[1](1.0)[0],
        lambda f, x, other: nt.jvp(f, (x, other), (x, {"array": None}))[1],
    ],
    ids=["grad", "jit", "vjp", "jvp"],
)
def test_the_callers_arrays_never_change(transform, kind):
    def f(x, other):
        other["array"] += 1
        x *= other["array"]
        return x.sum()

    x, other = kind([1.0]), {"array": kind([2.0])}
    assert np.sum(transform(f, x, other)) == 3
    assert (x.tolist(), other["array"].tolist()) == ([1], [2])


def test_results_share_no_memory(run):
    def f(x, y):
        return np.sum(x + y), (x, x)

    x, both = np.ones(2), run(nt.grad(f, (0, 1), has_aux=True))
    arrays = [x, *[array for _ in range(2) for pair in both(x, x) for array in pair]]
    assert all(array.flags.writeable and array.tolist() == [1, 1] for array in arrays)
    assert sum(np.shares_memory(a, b) for a in arrays for b in arrays) == len(arrays)


def test_a_seed_is_not_handed_back():
    seed = np.ones(2)
    assert not np.shares_memory(nt.vjp(lambda x: x, np.zeros(2))[1](seed)[0], seed)
    assert not np.shares_memory(nt.jvp(lambda x: x, (np.zeros(2),), (seed,))[1], seed)


@pytest.mark.parametrize("kind", [np.array, nt.tensor])
def test_overlapping_arguments_may_be_read_but_not_written(kind):
    def f(x, y, writes):
        if writes:
            x[-1] = 0.0
        return np.sum(x * y)

    a, gradient = kind([1.0, 2.0, 3.0, 4.0]), nt.grad(f, (0, 1))
    assert [g.tolist() for g in gradient(a[:2], a[1:3], False)] == [[2, 3], [1, 2]]
    assert [g.tolist() for g in gradient(a[::2], a[1::2], True)] == [[2, 0], [1, 0]]
    with pytest.raises(nt.UnsupportedError, match="shares memory"):
        gradient(a[:2], a[1:3], True)


def test_a_value_kept_past_its_transform_is_a_constant():
    kept = []
    nt.grad(lambda x: kept.append(x * x) or x.sum())(np.array([2.0, 3.0]))
    assert np.asarray(kept[0]).tolist() == [4, 9]
    assert_same(nt.grad(lambda x: np.sum(x * kept[0]))(np.ones(2)), np.array([4.0, 9.0]))


def test_an_exception_leaves_nothing_open(run):
    kept = []

    def fails(x):
        kept.append(x)
        x[0] = 0.0
        with nt.no_grad(), nt.inplace_policy("error"):
            raise KeyError("the user's own")

    x = np.ones(2)
    with pytest.raises(KeyError, match="the user's own"):
        run(nt.grad(fails))(x)
    assert (nt.tensor(x, requires_grad=True) * 2).requires_grad
    assert_same(nt.jit(nt.grad(np.sum))(x), np.ones(2))
    assert_same(x, np.ones(2))


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda x: nt.grad(np.sin)(x), TypeError, "np.sum"),
        (lambda x: nt.grad(lambda x: np.sum(x > 0))(x), TypeError, "floating-point scalar"),
        (lambda x: nt.grad(lambda x: None)(x), TypeError, "NoneType"),
        (lambda x: nt.grad(np.sin)(3), TypeError, "3.0 for 3"),
        (lambda x: nt.grad(np.sum)(x.astype(int)), TypeError, "astype"),
        (lambda x: nt.grad(np.sum, 1)(x), TypeError, "by position"),
        (lambda x: nt.grad(np.sum, has_aux=True)(x), TypeError, "pair"),
        (lambda x: nt.grad(np.sum(x)), TypeError, "takes a function"),
        (lambda x: nt.jvp(np.sin, x, x), TypeError, "as tuples"),
        (lambda x: nt.jvp(np.sin, (x,), (x[:1],)), ValueError, "shape"),
        (lambda x: nt.jvp(np.sin, (1,), (1.0,)), TypeError, "3.0 for 3"),
        (lambda x: nt.vjp(np.sin, x)[1](1.0), ValueError, "shape"),
        (lambda x: nt.vjp(lambda x: (x, x), x)[1](x), TypeError, "structure"),
    ],
)
def test_a_mistake_names_the_line(call, error, advice):
    with pytest.raises(error, match=advice) as caught:
        call(np.ones(2))
    assert f"at {__file__}:" in str(caught.value)


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
@pytest.mark.parametrize("transform", [lambda f: f, nt.jit])
def test_a_result_of_one_element_counts_as_a_scalar(shape, transform):
    value, gradient = transform(nt.value_and_grad(lambda x: (x[:1] * x[1]).reshape(shape)))(np.array([2.0, 3.0]))
    assert (value.shape, value.item(), gradient.tolist()) == (shape, 6, [3, 2])

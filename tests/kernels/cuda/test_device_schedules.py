"""Each way of sharing out work gives the CPU's result, without a race."""

import itertools

import numpy as np
import pytest

import numtape as nt
from numtape.runtime import devices
from tests.support.cuda.harness import CARD_SIZED, LAUNCHED, STRICT, check, modes, on, simulated_only

random = np.random.default_rng(0)


def normal(*shape, dtype=float):
    return random.normal(size=shape).astype(dtype)


@pytest.mark.parametrize("order", ["C", "F"])
def test_sums_over_any_axes(order):
    subsets = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    check(nt.jit(lambda x: [x.sum(axes) for axes in subsets]), np.asarray(normal(5, 37, 6), order=order))


@modes
@pytest.mark.parametrize(("shape", "axis"), [((3, 9000), 1), ((700, 40), 0)])
def test_long_reductions_in_blocks_as_on_a_card(shape, axis, mode):
    x = normal(*shape, dtype=np.float32)
    x[1, 2] = np.nan
    check(mode(lambda x: (x.sum(axis), x.max(axis), np.any(x > 3, axis))), x, device=CARD_SIZED)


def test_a_long_float32_sum_keeps_its_digits():
    total = nt.tensor(np.full(40_000, 0.1, np.float32), device=CARD_SIZED).sum()
    assert total.item() == pytest.approx(40_000 * float(np.float32(0.1)), rel=2e-7)


def test_a_softmax_and_its_adjoint_are_one_launch():
    def softmax(x):
        weights = np.exp(x - x.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def both(x, seed):
        value, pullback = nt.vjp(softmax, x)
        return value, pullback(seed)

    check(nt.jit(both), normal(9, 700), normal(9, 700), device=CARD_SIZED)
    assert [blocks > 1 for _, blocks, _ in LAUNCHED] == [True]


def added(table, index, rows):
    table = table.copy()
    np.add.at(table, index, rows)
    return table


def overwritten(table, index, rows):
    table = table.copy()
    table[index] = rows
    return table


@modes
@pytest.mark.parametrize("f", [added, overwritten])
@pytest.mark.parametrize(
    ("shape", "index"),
    [
        ((11,), random.integers(-11, 11, 70)),
        ((11, 5), random.integers(11, size=(7, 5))),
        ((11,), np.full(70, 3)),
        ((2,), random.integers(2, size=70)),
        ((11,), random.integers(11, size=6)),
    ],
    ids=["elements", "rows", "one address", "few addresses", "few terms"],
)
def test_scatter(f, shape, index, mode):
    check(mode(f), normal(*shape), index, normal(*index.shape, *shape[1:]))


def test_a_scatter_into_a_reversed_view():
    def f(table, index, rows):
        np.add.at(table[::-1, ::2], index, rows)
        return table

    check(f, normal(11, 9), random.integers(11, size=30), normal(30, 5))


@pytest.mark.parametrize("width", [3, 9])
def test_the_adjoint_of_overlapping_windows(width):
    def f(x, w):
        return np.sum(np.sin(np.lib.stride_tricks.sliding_window_view(x, width) * w))

    check(nt.jit(nt.grad(f, (0, 1))), normal(150), normal(width))


def test_a_scatter_takes_few_launches_for_many_terms():
    check(nt.jit(added), normal(5000), np.zeros(600, int), normal(600), device=CARD_SIZED)
    assert len(LAUNCHED) <= 12


@pytest.mark.parametrize(("shape", "axis"), [((13,), 0), ((3, 22), 1), ((22, 3), 0)])
def test_cumulative_ops_and_their_gradients(shape, axis):
    check(nt.jit(nt.value_and_grad(lambda x: np.sum(np.sin(np.cumsum(x, axis))))), normal(*shape))


def test_other_cumulative_ops():
    def f(x):
        return np.sum(np.sin(np.cumprod(x))) + np.sum(np.maximum.accumulate(x))

    check(nt.jit(nt.value_and_grad(f)), 1 + 0.3 * normal(7))


def test_a_long_cumsum_is_not_a_loop():
    check(np.cumsum, random.integers(9, size=10_001), device=CARD_SIZED)
    assert len(LAUNCHED) < 16 and not any("counter" in kernel.text for kernel, _, _ in LAUNCHED)


PRODUCTS = {
    "plain": (lambda a, b: a @ b, (17, 19), (19, 18)),
    "left transposed": (lambda a, b: a.T @ b, (19, 17), (19, 18)),
    "right transposed": (lambda a, b: a @ b.T, (17, 19), (18, 19)),
    "both transposed": (lambda a, b: a.T @ b.T, (19, 17), (18, 19)),
    "sliced": (lambda a, b: a[1:, 2:21] @ b[:19, 3:], (18, 23), (20, 21)),
    "strided": (lambda a, b: a[:, ::2] @ b[::-1], (17, 38), (19, 18)),
    "batched": (lambda a, b: a @ b.mT, (2, 3, 17, 19), (2, 3, 18, 19)),
    "one matrix for the batch": (lambda a, b: a @ b, (3, 17, 19), (19, 18)),
    "heads": (lambda a, b: np.einsum("bihd,bjhd->bhij", a, b), (2, 17, 2, 19), (2, 18, 2, 19)),
    "scattered result": (lambda a, b: np.einsum("bik,bkj->ijb", a, b), (2, 17, 19), (2, 19, 18)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_and_their_gradients(name):
    """Without a GPU, the arguments for cuBLAS go to the CPU's BLAS."""
    product, *shapes = PRODUCTS[name]
    dtype = np.float32 if name in ("plain", "batched") else float

    def both(a, b, seed):
        value, pullback = nt.vjp(product, a, b)
        return value, pullback(seed)

    a, b = (normal(*shape, dtype=dtype) for shape in shapes)
    check(nt.jit(both), a, b, product(a, b), device=CARD_SIZED)


@simulated_only
@pytest.mark.parametrize(
    ("name", "transposes", "sizes", "batch"),
    [
        ("plain", (0, 0), (18, 17, 19), 1),
        ("left transposed", (0, 1), (18, 17, 19), 1),
        ("right transposed", (1, 0), (18, 17, 19), 1),
        ("sliced", (0, 0), (18, 17, 19), 1),
        ("batched", (1, 0), (18, 17, 19), 6),
        ("one matrix for the batch", (0, 0), (18, 51, 19), 1),
    ],
)
def test_what_blas_can_take_is_one_call_without_a_copy(name, transposes, sizes, batch):
    product, *shapes = PRODUCTS[name]
    calls = devices.opened(CARD_SIZED).card.blas.calls
    calls.clear()
    check(nt.jit(product), *(normal(*shape) for shape in shapes), device=CARD_SIZED)
    assert [(call.transposes, call.sizes, call.batch) for call in calls] == [(transposes, sizes, batch)]
    assert not LAUNCHED


@pytest.mark.parametrize("name", ["plain", "both transposed", "scattered result"])
def test_the_tiled_product(name):
    product, *shapes = PRODUCTS[name]
    device = "cuda" if name == "plain" else STRICT
    check(nt.jit(product), *(normal(*shape, dtype=np.float32) for shape in shapes), device=device)


def halved_until_small(x):
    return nt.while_loop(lambda x: np.sum(x * x) > 0.1, lambda x: 0.5 * np.sin(x), x).sum()


@pytest.mark.parametrize("size", [6, 90], ids=["in one block", "from the host"])
def test_while_loops_and_branches(size):
    def f(x):
        return nt.cond(x[0] > 0, halved_until_small, lambda x: np.sum(x**2), x)

    step = nt.jit(nt.value_and_grad(f))
    for sign in (1, -1):
        check(step, sign * np.abs(normal(size)))


def test_a_loop_of_small_steps_is_one_launch():
    check(nt.jit(lambda x: nt.fori_loop(0, 50, lambda i, x: np.roll(x, 1) * np.cos(x.sum() + i), x)), normal(7))
    assert len(LAUNCHED) == 1


def test_a_full_log_is_made_longer(monkeypatch):
    monkeypatch.setattr("numtape.runtime.capacity._FIRST_BYTES", 1)
    check(nt.jit(nt.grad(halved_until_small)), normal(6) * 3)


@modes
@pytest.mark.parametrize("size", [5, 90])
def test_an_index_out_of_range_names_the_line(size, mode):
    x, index = on(STRICT, normal(size), np.arange(size) + 1)
    with pytest.raises(IndexError, match=rf"(?s)index {size} is out of bounds.*x\[index\]"):
        mode(lambda x, index: x[index].sum())(x, index)


@pytest.mark.parametrize("size", [5, 90])
def test_a_failure_ends_a_loop_that_would_never_end(size):
    def f(x):
        return nt.while_loop(lambda s: s[1].sum() > -np.inf, lambda s: (s[0] + 1, s[1] + x[s[0]]), (size - 2, x))

    with pytest.raises(IndexError, match="out of bounds"):
        nt.jit(f)(*on(STRICT, normal(size)))

"""Scalars, casts, read-only views, the layout of arguments, and plain arrays that change after use."""

import numpy as np
import pytest

import numtape as nt

MODES = {"eager": nt.grad, "jit": lambda f: nt.jit(nt.grad(f))}


def test_an_element_is_a_value():
    t = nt.tensor([[1.0, 2.0]])
    element = same = t[0, 1]
    t[0, 1] = 5.0
    element += 1
    assert np.isscalar(element) and np.isscalar(t.sum()) and not np.isscalar(t[0, 1, ...])
    assert (element.item(), same.item(), t.tolist(), t.version) == (3, 2, [[1, 5]], 1)
    assert (round(element / 2), divmod(element, 2)) == (2, (1, 1))
    with pytest.raises(TypeError, match="does not support item assignment"):
        element[...] = 0


def test_an_array_without_dimensions_takes_writes():
    t = nt.tensor([1.0, 2.0])
    view = t[1, ...]
    view += 1
    view[()] *= 2
    assert t.tolist() == [1, 6]


@pytest.mark.parametrize("mode", MODES)
def test_repeated_reads_of_a_scalar_add_up(mode):
    assert MODES[mode](lambda x: x[None][[0, 0, 0]].sum())(np.array(1.0)) == 3


@pytest.mark.parametrize(
    "statement",
    [
        "integers += 0.5",
        "np.sqrt(integers, out=integers)",
        "np.copyto(integers, floats)",
        "integers[0] = np.nan",
        "small[0] = 300",
        "small += 300",
        "floats[0] = [1.0, 2.0]",
        "floats += np.ones((2, 3))",
        "np.add(floats, 1, out=floats[:2])",
        "np.add(floats, 1, out=floats, where=integers)",
        "np.copyto(floats, 1.0, where=np.ones(4, bool))",
        "np.add.at(floats, [3], 1)",
        "np.fill_diagonal(floats, 1)",
        "floats.fill([1, 2])",
        "np.broadcast_to(floats, (2, 3))[0] = 1",
        "floats[None].diagonal()[0] = 1",
        "np.lib.stride_tricks.sliding_window_view(floats, 2)[0] += 1",
        "floats.reshape(2, 2)",
        "floats.transpose(0, 1)",
        "floats.swapaxes(0, 1)",
        "del floats[0]",
    ],
)
def test_a_mistake_raises_numpys_error_and_writes_nothing(statement):
    arrays = {"floats": np.ones(3), "integers": np.ones(3, int), "small": np.ones(3, np.uint8)}
    tensors = {name: nt.tensor(array) for name, array in arrays.items()}
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as numpys:
        exec(statement, {"np": np, **arrays})
    with pytest.raises(next(kind for kind in numpys.type.__mro__ if kind.__module__ == "builtins")):
        exec(statement, {"np": np, **tensors})
    assert all(t.version == 0 and t.tolist() == [1, 1, 1] for t in tensors.values())


@pytest.mark.parametrize("mode", MODES)
def test_a_write_casts_to_the_target(mode):
    def f(x):
        narrow, whole = np.zeros_like(x, np.float32), np.zeros_like(x, int)
        narrow[:] = x
        narrow *= x
        whole[:] = x
        assert (narrow.dtype, whole.dtype) == (np.float32, int)
        return np.sum(narrow + whole)

    np.testing.assert_array_equal(MODES[mode](f)(np.array([1.5, -2.25])), np.array([3.0, -4.5]), strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("outside", "inside"),
    [(np.s_[::-1], np.s_[::-1]), (np.s_[::-1], np.s_[:]), (np.s_[:, :3], np.s_[:, ::2]), (np.s_[:, :3], np.s_[:])],
    ids=["flipped twice", "flipped", "even steps across a gap", "gap"],
)
def test_the_strides_of_an_argument_decide_between_view_and_copy(mode, outside, inside):
    def f(x):
        flat = x[inside].reshape(-1)
        flat[1:] *= flat[:-1]
        flat[[0, 5, 5]] = 0.0
        return np.sum(x) + 2 * np.sum(flat)

    def argument():
        return np.arange(16.0).reshape(4, 4)[outside]

    def moved(position):
        x = argument()
        x[position] += 1
        return f(x) - f(argument())  # exact, since f is linear in each element

    gradient = MODES[mode](f)(argument())
    assert gradient.ravel().tolist() == list(map(moved, np.ndindex(gradient.shape)))


@pytest.mark.parametrize("size", [4, 20_000])
@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda n: np.arange(1.0, n + 1), lambda x, c: x * c),
        (lambda n: np.arange(1.0, n + 1), lambda x, c: x[:2] / c[::-1][:2]),
        (lambda n: np.arange(2.0 * n).reshape(n, 2), lambda x, c: c.T @ x),
        (lambda n: np.array(3.0), lambda x, c: x * c),
        (lambda n: np.arange(n) // 2, lambda x, i: x[i]),
        (lambda n: np.arange(n) % 3 == 0, lambda x, mask: x[mask]),
        (lambda n: np.arange(n) % 3 == 0, lambda x, mask: np.where(mask, x, 0)),
        (lambda n: np.arange(n) % 3 == 0, lambda x, mask: np.exp(x, out=x.copy(), where=mask)),
        (lambda n: np.arange(n) // 2, lambda x, i: (y := x.copy(), np.add.at(y, i, x * x))[0] ** 2),
    ],
    ids=["factor", "view", "matrix", "0-d", "index", "mask", "where", "where=", "add.at"],
)
def test_a_plain_array_may_change_after_use(size, make, use):
    def gradient(changes):
        x, plain = nt.tensor(np.linspace(1, 2, size), requires_grad=True), make(size)
        loss = np.sum(use(x, plain))
        if changes:
            plain[...] = 0
        loss.backward()
        return x.grad.numpy()

    np.testing.assert_array_equal(gradient(changes=True), gradient(changes=False))


@pytest.mark.parametrize("mode", MODES)
def test_a_large_plain_array_may_change_between_uses(mode):
    def f(x):
        scratch, total = np.zeros(1000), 0.0
        for k in range(3):
            scratch[k] = k + 1
            total = total + np.sum(x * scratch)
        return total

    assert MODES[mode](f)(np.ones(1000))[:4].tolist() == [3, 4, 3, 0]


def test_an_index_array_copies_even_along_a_broadcast_axis():
    t = nt.tensor([1.0, 2.0])
    picked = np.broadcast_to(t, (3, 2))[[1]]
    t[0] = 5.0
    assert picked.tolist() == [[1, 2]]


def test_a_plain_view_follows_later_writes():
    t = np.sin(nt.tensor(np.ones((2, 3))).T[::-1]).copy("F")
    plain = np.asarray(t)
    t[0] = 7.0
    assert plain[0].tolist() == [7, 7]
    assert not plain.flags.writeable

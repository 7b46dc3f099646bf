"""`tensor`, `Tensor.backward`, `.grad` and `no_grad`."""

import copy

import numpy as np
import pytest

import numtape as nt


@pytest.fixture
def x():
    return nt.tensor([1.0, 2.0], requires_grad=True)


def test_data_is_copied_in_and_out():
    data = np.ones(2)
    t = nt.tensor(data)
    data[0] = t.numpy()[1] = 5
    assert t.tolist() == [1, 1]


def test_gradients_add_up_until_they_are_cleared(x):
    np.sum(x * x).backward()
    first = x.grad
    (3 * x).backward(np.array([1.0, 10.0]))
    assert (first.tolist(), x.grad.tolist(), x.grad.requires_grad) == ([2, 4], [5, 34], False)
    x.grad = None
    x[1].backward()
    assert x.grad.tolist() == [0, 1]


def test_each_grad_has_its_leafs_dtype_and_its_own_memory(x):
    y, z = nt.tensor(x, requires_grad=True), nt.tensor(x, requires_grad=True, dtype=np.float32)
    seed = np.ones(2)
    (x + y + z).backward(seed)
    x.grad[0] = 7
    assert y.grad.tolist() == z.grad.tolist() == seed.tolist() == [1, 1]
    assert z.grad.dtype == np.float32


def test_a_second_backward_needs_retain_graph(x):
    loss = np.sum(x * x)
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(nt.Error, match="retain_graph=True"):
        loss.backward()
    assert x.grad.tolist() == [4, 8]


def test_no_grad_and_detach_record_nothing(x):
    with nt.no_grad():
        constant = x * x
    assert not (constant.requires_grad or x.detach().requires_grad or (x > 0).requires_grad)
    np.sum(x * constant * x.detach()).backward()
    assert x.grad.tolist() == [1, 8]


def test_no_grad_ends_with_its_block(x):
    with pytest.raises(KeyError), nt.no_grad():
        raise KeyError
    assert (2 * x).requires_grad


def test_a_write_can_start_a_gradient(x):
    y = nt.tensor(np.zeros(3))
    view = y[1:]
    y[:2] = x
    view.sum().backward()
    assert x.grad.tolist() == [0, 1]


def test_a_deep_copy_is_a_new_leaf(x):
    twin = copy.deepcopy(x)
    twin.sum().backward()
    assert (x.grad, twin.grad.tolist()) == (None, [1, 1])


def test_mistakes_say_what_to_do(x):
    with pytest.raises(ValueError, match=r"y.sum\(\).backward\(\)"):
        x.backward()
    with pytest.raises(ValueError, match="gradient= has shape"):
        x.backward(np.ones(3))
    with pytest.raises(ValueError, match="does not fit"):
        x.grad = np.ones(3)
    with pytest.raises(nt.Error, match="requires_grad=True"):
        x.detach().sum().backward()
    with pytest.raises(TypeError, match="dtype=float"):
        nt.tensor([1, 2], requires_grad=True)
    with pytest.raises(nt.UnsupportedError, match="MaskedArray"):
        x * np.ma.masked_array([1.0, 2.0], [True, False])

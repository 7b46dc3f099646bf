"""The optimizers agree with PyTorch's, and refuse gradients that do not fit."""

import numpy as np
import pytest

import numtape as nt
from numtape import nn, optim
from tests.support.models import batch, bits, loss, network

#: From PyTorch: the parameter [1, -2] after the gradients [0.5, 1], None and [-1, 3].
STEPS = {
    "SGD": (lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.01), [1.002151, -2.484102]),
    "Adam": (lambda p: optim.Adam(p, 0.1, weight_decay=0.01), [0.9355236415321513, -2.1916199658320403]),
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_optimizer_agrees_with_pytorch(name, dtype):
    make, expected = STEPS[name]
    weight = nt.tensor([1, -2], dtype=dtype, requires_grad=True)
    optimizer = make([weight])
    for gradient in ([0.5, 1], None, [-1, 3]):
        weight.grad = gradient
        optimizer.step()
    optimizer.zero_grad()

    np.testing.assert_allclose(weight.numpy(), np.array(expected, dtype), rtol=8 * np.finfo(dtype).eps, strict=True)
    assert weight.grad is None


def test_a_step_made_too_early_is_caught_by_backward():
    weight = nn.Parameter([1.0, 2.0])
    value = np.sum(weight**2)
    optim.SGD([weight]).step([np.ones(2)])
    with pytest.raises(nt.InplaceError, match=r"written at .*test_optimizers\.py.*step"):
        value.backward()


def test_an_optimizer_for_some_of_the_parameters():
    model = network()
    gradients, before = nt.grad(loss)(model, *batch()), bits(model)
    optim.SGD([(name, p) for name, p in model.named_parameters() if name.startswith("3.")]).step(gradients)
    assert [name for name, value in bits(model).items() if value != before[name]] == ["3.bias", "3.weight"]


def test_gradients_that_do_not_fit_change_nothing():
    model = network()
    optimizer, gradients = optim.Adam(model.parameters()), nt.grad(loss)(model, *batch())
    before = bits(model), bits(optimizer)
    for given, text in [
        (gradients[0], r"no gradient for 0\.bias"),
        (gradients.parameters()[1:], "5 gradients for 6 parameters"),
        (gradients.state_dict() | {"3.weight": np.ones(4)}, r"the gradient for 3\.weight has shape \(4,\)"),
        (model, "the parameters themselves"),
    ]:
        with pytest.raises(ValueError, match=text):
            optimizer.step(given)
    assert (bits(model), bits(optimizer)) == before
    model.extra = nn.Parameter(1.0)
    with pytest.raises(ValueError, match="have changed since its optimizer was made"):
        optimizer.step(gradients)

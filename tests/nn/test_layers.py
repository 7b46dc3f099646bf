"""The layers, the loss and the optimizers, against their definitions."""

import numpy as np
import pytest
from scipy import signal, special

import numtape as nt
from numtape import nn, optim
from tests.support.models import batch, bits, loss, network


def convolved(x, weight, bias):
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)])
    images = [[signal.correlate(image, kernel, "valid")[0, ::2] for kernel in weight] for image in x]
    return np.array(images) + bias[:, None, None]


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


LAYERS = {
    "Linear": (lambda **o: nn.Linear(4, 3, **o), lambda x, weight, bias: x @ weight.T + bias),
    "Conv2d": (lambda **o: nn.Conv2d(3, 2, (3, 2), (2, 1), (1, 0), **o), convolved),
    "LayerNorm": (lambda **o: nn.LayerNorm((5, 4), **o), lambda x, weight, bias: normalized(x, (2, 3)) * weight + bias),
    "BatchNorm": (
        lambda **o: nn.BatchNorm(3, **o),
        lambda x, weight, bias: normalized(x, (0, 2, 3)) * weight[:, None, None] + bias[:, None, None],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_derivatives(name):
    make, reference = LAYERS[name]
    layer, rng = make(), np.random.default_rng(0)
    x, values = rng.normal(size=(2, 3, 5, 4)), {key: rng.normal(size=p.shape) for key, p in layer.named_parameters()}
    with nt.no_grad():
        for key, parameter in layer.named_parameters():
            parameter[...] = values[key]
        for call in (layer, nt.jit(layer)):
            np.testing.assert_allclose(call(x), reference(x, **values), atol=1e-13, strict=True)
    nt.check_grads(lambda layer, x: layer(x), (layer, x))

    assert make(dtype=np.float32).initialize(0)(x.astype(np.float32)).dtype == np.float32
    with pytest.raises(ValueError, match=rf"this {name} takes an array of shape .* not \(2, 2, 2, 2\)"):
        layer(np.ones((2, 2, 2, 2)))


def test_batch_norm_tracks_unbiased_statistics_and_uses_them_after_eval():
    layer, x = nn.BatchNorm(3, momentum=0.25), batch()[0]
    layer(x)
    mean, variance = 0.25 * x.mean(0), 0.75 + 0.25 * x.var(0, ddof=1)
    with pytest.raises(ValueError, match="at least two values"):
        layer(x[:1])

    np.testing.assert_allclose(layer.eval()(x[:1]).detach(), (x[:1] - mean) / np.sqrt(variance + 1e-5))
    assert layer.num_batches_tracked == 1


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_embedding(wrap):
    table, gradient = nn.Embedding(3, 2).initialize(0), wrap(nt.grad(lambda table, rows: np.sum(table(rows))))
    assert gradient(table, np.array([[0, 2], [2, 2]])).weight.tolist() == [[1, 1], [0, 0], [3, 3]]
    with pytest.raises(IndexError):
        gradient(table, np.array([[0, 2], [2, 3]]))
    with pytest.raises(TypeError, match="must be integers, not bool"):
        gradient(table, np.array([True, False, True]))


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_cross_entropy_with_huge_and_masked_logits(wrap):
    logits, labels = np.array([[[1000.0, 999, -np.inf], [0.5, -2, 3]]]), np.array([[1, 0]])
    value, gradient = wrap(nt.value_and_grad(nn.cross_entropy))(logits, labels)

    assert value == pytest.approx(-special.log_softmax(logits, -1)[0, [0, 1], [1, 0]].mean(), rel=1e-14)
    np.testing.assert_allclose(gradient, (special.softmax(logits, -1) - np.eye(3)[labels]) / 2, atol=1e-15)
    with pytest.raises(ValueError, match="do not fit labels"):
        wrap(nn.cross_entropy)(logits, labels[0])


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
    with pytest.raises(nt.InplaceError, match=r"written at .*test_layers\.py.*step"):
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


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda p: optim.SGD([]), "no parameters"),
        (lambda p: optim.SGD([p, p]), "are one Tensor"),
        (lambda p: optim.SGD([p], lr=np.nan), "lr must be"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), r"betas\[1\] must be"),
        (lambda p: nn.Conv2d(1, 1, 3, padding="same"), "padding must be"),
    ],
)
def test_bad_settings(make, text):
    with pytest.raises(ValueError, match=text):
        make(nn.Parameter(1.0))

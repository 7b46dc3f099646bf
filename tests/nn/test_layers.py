"""The layers and the loss, against their definitions."""

import numpy as np
import pytest
from scipy import signal, special

import numtape as nt
from numtape import nn, optim
from tests.support.models import batch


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

"""A small model with every kind of state, and ways to compare two."""

import numpy as np

import numtape as nt
from numtape import nn


def network(seed=0):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm(4), np.tanh, nn.Linear(4, 2)).initialize(seed)


def batch(seed=0, size=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(size, 3)), rng.integers(2, size=size)


def loss(model, x, y):
    return nn.cross_entropy(model(x), y)


def bits(state):
    state = state.state_dict() if hasattr(state, "state_dict") else state
    return {name: (value.dtype, value.shape, value.tobytes()) for name, value in state.items()}


def assert_close(found, expected):
    found, expected = found.state_dict(), expected.state_dict()
    assert list(found) == list(expected)
    for name in found:
        np.testing.assert_allclose(found[name].numpy(), expected[name].numpy(), rtol=1e-11, atol=1e-13, err_msg=name)


def eager_step(model, optimizer, x, y):
    optimizer.zero_grad()
    value = loss(model, x, y)
    value.backward()
    optimizer.step()
    return value.item()


def whole_step(model, optimizer, x, y):
    value, gradients = nt.value_and_grad(loss)(model, x, y)
    optimizer.step(gradients)
    return value

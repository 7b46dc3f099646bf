"""The layers and the loss, with PyTorch's names and shapes. A transform rewrites them like the user's code."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numtape.array import Parameter, Tensor
from numtape.array.backward import tensor
from numtape.array.functions.common import checked
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import message
from numtape.ir import Array, Shape
from numtape.nn.module import Module
from numtape.transforms.differentiate import stop_gradient


class Sequential(Module):
    """Applies modules and functions in turn. Each is named by its position."""

    _unnamed = "layers"

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for layer in layers:
            if not callable(layer):
                what = f"Sequential takes modules and functions, not a {type(layer).__name__}."
                raise TypeError(message(what, "Write Sequential(*layers) for a list."))
        self.layers = layers

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, position: int) -> Any:
        return self.layers[operator.index(position)]


class Linear(Module):
    """`x @ weight.T + bias`, on the last axis."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: DTypeLike = np.float64
    ) -> None:
        self.weight, self.bias = _weight_and_bias((out_features, in_features), bias, dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        _check_shape(self, x, np.shape(x)[-1:] == self.weight.shape[1:], ("...", self.weight.shape[1]))
        y = np.matmul(x, self.weight.T)
        return y if self.bias is None else y + self.bias


class Conv2d(Module):
    """The cross-correlation of images of shape `(..., channels, height, width)` with `out_channels` kernels.

    `kernel_size`, `stride` and `padding` are each an int or a pair. The padding is zeros.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] = 0,
        *,
        bias: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.stride, self.padding = _pair(stride, "stride", 1), _pair(padding, "padding", 0)
        shape = (out_channels, in_channels, *_pair(kernel_size, "kernel_size", 1))
        self.weight, self.bias = _weight_and_bias(shape, bias, dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        channels, kernel = self.weight.shape[1], self.weight.shape[2:]
        _check_shape(self, x, np.shape(x)[-3:-2] == (channels,), ("...", channels, "height", "width"))
        if self.padding != (0, 0):
            x = np.pad(x, [(n, n) for n in (0,) * (np.ndim(x) - 2) + self.padding])
        patches = sliding_window_view(x, kernel, (-2, -1))[..., :: self.stride[0], :: self.stride[1], :, :]
        y = np.einsum("...chwij,ocij->...ohw", patches, self.weight)
        return y if self.bias is None else y + self.bias[:, None, None]


class Embedding(Module):
    """A table of vectors. Integers of any shape choose its rows, as NumPy's indices do."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *, dtype: DTypeLike = np.float64) -> None:
        self.weight = Parameter(np.empty((num_embeddings, embedding_dim), dtype), init=_normal)

    def forward(self, indices: ArrayLike) -> Tensor:
        return self.weight[_integers(indices, "the indices of an Embedding")]


class LayerNorm(Module):
    """Gives the last axes, which have `normalized_shape`, mean 0 and variance 1. Then scales and shifts them."""

    def __init__(self, normalized_shape: int | Shape, eps: float = 1e-5, *, dtype: DTypeLike = np.float64) -> None:
        self.weight = Parameter(np.ones(normalized_shape, dtype))
        self.bias = Parameter(np.zeros(normalized_shape, dtype))
        self.eps = float(eps)

    def forward(self, x: ArrayLike) -> Tensor:
        axes = tuple(range(-self.weight.ndim, 0))
        _check_shape(self, x, np.shape(x)[-len(axes) :] == self.weight.shape, ("...", *self.weight.shape))
        mean, variance = _moments(x, axes)
        return (x - mean) / np.sqrt(variance + self.eps) * self.weight + self.bias


class BatchNorm(Module):
    """Gives each feature of a `(batch, features, ...)` array mean 0 and variance 1. Then scales and shifts it.

    In training it uses the batch's statistics, and moves the running ones toward them by the fraction
    `momentum`. After `eval()` it uses the running ones.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, *, dtype: DTypeLike = np.float64
    ) -> None:
        self.weight = Parameter(np.ones(num_features, dtype))
        self.bias = Parameter(np.zeros(num_features, dtype))
        self.register_buffer("running_mean", np.zeros(num_features, dtype))
        self.register_buffer("running_var", np.ones(num_features, dtype))
        self.register_buffer("num_batches_tracked", np.int64(0))
        self.eps, self.momentum = float(eps), float(momentum)

    def forward(self, x: ArrayLike) -> Tensor:
        _check_shape(self, x, np.shape(x)[1:2] == self.weight.shape, ("batch", len(self.weight), "..."))
        column = (-1,) + (1,) * (np.ndim(x) - 2)
        if self.training:
            mean, variance = self._batch_moments(x)
        else:
            mean, variance = self.running_mean.reshape(column), self.running_var.reshape(column)
        return (x - mean) / np.sqrt(variance + self.eps) * self.weight.reshape(column) + self.bias.reshape(column)

    def _batch_moments(self, x: ArrayLike) -> tuple[Tensor, Tensor]:
        count = np.size(x) // len(self.weight)
        if count < 2:
            what = f"in training, BatchNorm needs at least two values of each feature, and has {count}."
            raise ValueError(message(what, "Use a larger batch, or call model.eval() first."))
        mean, variance = _moments(x, (0, *range(2, np.ndim(x))))
        for running, latest in ((self.running_mean, mean), (self.running_var, variance * (count / (count - 1)))):
            running[...] = (1 - self.momentum) * running + self.momentum * stop_gradient(latest).ravel()
        self.num_batches_tracked[...] += 1
        return mean, variance


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Tensor:
    """The mean of `-log(softmax(logits)[label])`. The classes lie along the last axis, and `labels` has the others."""
    labels = _integers(labels, "the labels of cross_entropy")
    if np.ndim(logits) == 0 or np.shape(labels) != np.shape(logits)[:-1]:
        what = f"logits of shape {np.shape(logits)} do not fit labels of shape {np.shape(labels)}."
        raise ValueError(message(what, "The logits need one more axis, the last, with an entry for each class."))
    classes = np.shape(logits)[-1]
    labels = checked(
        labels, (labels >= 0) & (labels < classes), f"a label is not among the classes 0 to {classes - 1}."
    )
    shifted: Tensor = logits - stop_gradient(np.max(logits, axis=-1, keepdims=True))
    chosen = np.where(np.expand_dims(labels, -1) == np.arange(classes), shifted, 0)
    return np.mean(np.log(np.sum(np.exp(shifted), axis=-1)) - np.sum(chosen, axis=-1))


def _moments(x: Any, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    mean = np.mean(x, axes, keepdims=True)
    return mean, np.mean(np.square(x - mean), axes, keepdims=True)


def _integers(values: Any, what: str) -> Any:
    values = values if hasattr(values, "dtype") else tensor(values)
    if values.dtype.kind not in "iu":
        raise TypeError(message(f"{what} must be integers, not {values.dtype}."))
    return values


def _check_shape(layer: Module, x: ArrayLike, fits: bool, expected: tuple[object, ...]) -> None:
    if not fits:
        shape = ", ".join(map(str, expected))
        raise ValueError(message(f"this {type(layer).__name__} takes an array of shape ({shape}), not {np.shape(x)}."))


def _pair(value: object, name: str, least: int) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in pair):
        raise ValueError(message(f"{name} must be an int of at least {least}, or a pair of them, not {value!r}."))
    return int(pair[0]), int(pair[1])


def _weight_and_bias(shape: Shape, has_bias: bool, dtype: DTypeLike) -> tuple[Parameter, Parameter | None]:
    init = functools.partial(_uniform, 1 / math.sqrt(max(math.prod(shape[1:]), 1)))
    weight = Parameter(np.empty(shape, dtype), init=init)
    return weight, Parameter(np.empty(shape[0], dtype), init=init) if has_bias else None


def _uniform(bound: float, generator: np.random.Generator, shape: Shape) -> Array:
    return generator.uniform(-bound, bound, shape)


def _normal(generator: np.random.Generator, shape: Shape) -> Array:
    return generator.standard_normal(shape)

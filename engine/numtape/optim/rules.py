"""The optimizers. A transform rewrites them like the user's code, so `jit` sees each setting that they read.

All that changes from step to step lives in Tensors, which compiled code reads and writes without a new trace.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.backward import tensor
from numtape.errors import message
from numtape.nn.state import copied, restore
from numtape.optim.matching import Gradients, Trainable, by_name, matched, source_of
from numtape.tape import context
from numtape.transforms.jit import jit_for_any_shape

#: What the steps have accumulated for one parameter.
State: TypeAlias = dict[str, Tensor]
#: Brings a parameter's state up to date with its gradient, and gives what to subtract, times the learning rate.
Rule: TypeAlias = Callable[..., Tensor]


@jit_for_any_shape  # so that a step outside `jit` is one pass over each parameter too
def _update(
    rule: Rule, value: Tensor, gradient: Tensor, state: State, lr: Tensor, decay: float | None, *settings: float
) -> None:
    gradient = gradient.astype(value.dtype, copy=False)
    if decay is not None:
        gradient = gradient + decay * value
    value -= lr.astype(value.dtype) * rule(gradient, state, *settings)


class Optimizer:
    def __init__(self, parameters: Trainable, lr: float, weight_decay: float) -> None:
        self._source = source_of(parameters)
        named = by_name(self._source)
        self._shapes = {name: parameter.shape for name, parameter in named.items()}
        self._state = {name: self._initial_state(parameter.detach()) for name, parameter in named.items()}
        self._lr = tensor(_checked_setting(lr, "lr"), device=next(iter(named.values())).device)
        self.weight_decay = _checked_setting(weight_decay, "weight_decay")

    def _initial_state(self, parameter: Tensor) -> State:
        raise NotImplementedError

    def _rule(self) -> tuple[Rule, tuple[float, ...]]:
        """The update rule, and its settings."""
        raise NotImplementedError

    @property
    def lr(self) -> float:
        """The learning rate. It may be assigned at any time, and that does not make `jit` trace again."""
        return float(self._lr)

    @lr.setter
    def lr(self, value: float) -> None:
        self._lr[...] = value if context.staging and isinstance(value, Tensor) else _checked_setting(value, "lr")

    def step(self, gradients: Gradients | None = None) -> None:
        """Update the parameters in place, from their `.grad` or else from `gradients`.

        Those are what `nt.grad` gives for the module, or a dict by name, or a list. A parameter whose
        gradient is None is left alone.
        """
        rule, settings = self._rule()
        for name, parameter, given in matched(self._source, self._shapes, gradients):
            arrays = parameter.detach(), as_tensor(given).detach(), self._state[name], self._lr
            _update(rule, *arrays, self.weight_decay or None, *settings)

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None."""
        for parameter in by_name(self._source).values():
            parameter.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the learning rate and of what the steps have accumulated, by name."""
        return copied(self._entries())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up a `state_dict`. If it does not fit, this raises `StateError` and changes nothing."""
        restore(self._entries(), state, type(self).__name__)

    def _entries(self) -> dict[str, Tensor]:
        return {"lr": self._lr} | {f"{name}.{key}": x for name, own in self._state.items() for key, x in own.items()}


class SGD(Optimizer):
    """Gradient descent, along `velocity = momentum * velocity + gradient`.

    `parameters` is a module, its `parameters()`, or a list or a dict of Tensors. `weight_decay` times the
    parameter is added to its gradient.
    """

    def __init__(
        self, parameters: Trainable, lr: float = 1e-3, momentum: float = 0.0, *, weight_decay: float = 0.0
    ) -> None:
        self.momentum = _checked_setting(momentum, "momentum")
        super().__init__(parameters, lr, weight_decay)

    def _initial_state(self, parameter: Tensor) -> State:
        return {"momentum_buffer": np.zeros_like(parameter)} if self.momentum else {}

    def _rule(self) -> tuple[Rule, tuple[float, ...]]:
        if self.momentum and not all(self._state.values()):
            raise ValueError(message("this SGD was made without momentum, and keeps none.", "Make a new one."))
        return _descent, (float(self.momentum),)


def _descent(gradient: Tensor, state: State, momentum: float) -> Tensor:
    if not state:
        return gradient
    velocity = state["momentum_buffer"]
    velocity[...] = momentum * velocity + gradient
    return velocity


class Adam(Optimizer):
    """Kingma and Ba's Adam. It takes `parameters` and `weight_decay` as `SGD` does."""

    def __init__(
        self,
        parameters: Trainable,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        first, second = betas
        self.betas = _checked_setting(first, "betas[0]", below=1), _checked_setting(second, "betas[1]", below=1)
        self.eps = _checked_setting(eps, "eps")
        super().__init__(parameters, lr, weight_decay)

    def _initial_state(self, parameter: Tensor) -> State:
        step = tensor(0, device=parameter.device)
        return {"exp_avg": np.zeros_like(parameter), "exp_avg_sq": np.zeros_like(parameter), "step": step}

    def _rule(self) -> tuple[Rule, tuple[float, ...]]:
        return _adam, (*self.betas, self.eps)


def _adam(gradient: Tensor, state: State, first: float, second: float, eps: float) -> Tensor:
    mean, square, step = state["exp_avg"], state["exp_avg_sq"], state["step"]
    step += 1
    mean[...] = first * mean + (1 - first) * gradient
    square[...] = second * square + (1 - second) * np.square(gradient)
    unbiased_mean = mean / (1 - first**step).astype(mean.dtype)
    unbiased_square = square / (1 - second**step).astype(mean.dtype)
    return unbiased_mean / (np.sqrt(unbiased_square) + eps)


def _checked_setting(value: float, name: str, below: float = math.inf) -> float:
    if not 0 <= value < below:
        raise ValueError(message(f"{name} must be at least 0 and less than {below}, not {value}."))
    return float(value)

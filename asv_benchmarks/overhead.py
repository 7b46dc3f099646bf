"""Fixed costs, on arrays so small that the arithmetic is nothing."""

import types

import numpy as np

import numtape as nt

from .common import best_seconds, gradient_call, sampled

_CHAIN = 100
_MIXING = np.full((4, 4), 0.25)
_OPS = {
    "add": lambda x: x + 1.0,
    "multiply": lambda x: x * x,
    "tanh": np.tanh,
    "matmul": lambda x: x @ _MIXING,
    "sum": lambda x: x.sum(axis=0, keepdims=True),
    "slice": lambda x: x[::-1],
}


class EagerOp:
    """The time of one op, as the mean over a chain of them."""

    params = (sampled(_OPS),)
    param_names = ("op",)
    unit = "microseconds"

    def setup(self, op):
        self.op = _OPS[op]

    def _chain(self, x):
        for _ in range(_CHAIN):
            x = self.op(x)
        return x.sum()

    def _per_op(self, run, requires_grad):
        x = nt.tensor(np.ones((4, 4)), requires_grad=requires_grad)
        run(x)
        return 1e6 * best_seconds(lambda: run(x)) / _CHAIN

    def track_unrecorded(self, op):
        return self._per_op(self._chain, requires_grad=False)

    def track_recorded(self, op):
        return self._per_op(self._chain, requires_grad=True)

    def track_recorded_and_backward(self, op):
        return self._per_op(lambda x: self._chain(x).backward(), requires_grad=True)


class CompiledCall:
    """From Python into a compiled gradient and back. A `time_` benchmark would set up again before each call."""

    unit = "seconds"

    def track_array(self):
        return best_seconds(gradient_call(lambda x: np.sum(x * x), (np.ones(4),), "jit"))

    def track_dict(self):
        argument = {"w": np.ones(4), "b": np.ones(4)}
        return best_seconds(gradient_call(lambda p: np.sum(p["w"] * p["b"]), (argument,), "jit"))


class CompiledEffects:
    """A compiled call that changes something: one element of an argument, or a count and an attribute."""

    unit = "seconds"

    def track_element(self):
        @nt.jit
        def put(x, i):
            x[i] = 1.0

        x, i = np.ones(4), np.int64(1)
        return best_seconds(lambda: put(x, i))

    def track_attributes(self):
        state, x = types.SimpleNamespace(steps=0), np.ones(4)

        @nt.jit
        def step(x):
            state.steps += 1
            state.last = 2 * x

        return best_seconds(lambda: step(x))

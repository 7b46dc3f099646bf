"""Fixed costs, on arrays so small that the arithmetic is nothing."""

import numpy as np

import numtape as nt

from .common import best_seconds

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

    params = (tuple(_OPS),)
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
    """From Python into a compiled gradient and back."""

    def setup(self):
        self.x = np.ones(4)
        self.of_array = nt.jit(nt.value_and_grad(lambda x: np.sum(x * x)))
        self.of_dict = nt.jit(nt.value_and_grad(lambda p: np.sum(p["w"] * p["b"])))
        self.time_array()
        self.time_dict()

    def time_array(self):
        self.of_array(self.x)

    def time_dict(self):
        self.of_dict({"w": self.x, "b": self.x})

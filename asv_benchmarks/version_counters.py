"""The share of an eager training step that goes to version counters and their checks.

Counters cannot be switched off, and timing noise would hide the difference if they could. So the
share is an estimate: count each operation on versions that one step makes, time each kind alone
in a loop, and divide the sum of the products by the time of the step.

`_OPERATIONS` repeats the engine's statements, and must follow them when they change. A tight loop
has warm caches, which lowers the estimate; its own overhead is left in, which raises it. Not
counted, because a tape without counters does them too: keeping residuals, copying plain operands,
and noting the user's line for each op.
"""

import collections
import contextlib
import sys
from unittest import mock

import numpy as np

import numtape as nt
from numtape import errors
from numtape.array.base import TensorBase
from numtape.ir import Type
from numtape.tape import record, scopes, storage
from numtape.tape.cell import FOREIGN, Cell
from numtape.tape.residuals import Residuals
from numtape.tape.versions import Epoch, Target

from .common import best_seconds
from .programs import WORKLOADS, mlp

_OPERATIONS = {
    # Cell.__init__
    "cell": "cell.epoch = None",
    # convert.new_array, storage.read: a Tensor takes over an epoch
    "tensor": "cell.epoch = cell.epoch or epoch",
    # convert.new_array, record._save
    "epoch": "Epoch()",
    # record._save, for each node that keeps something (`born` stands in for its slot)
    "policy": "policy = context.policy; cell.born = policy == 'preserve' if policy else scopes != (BACKWARD,)",
    # record._save, for each value that is kept
    "save": "kept = cell.epoch; kept is FOREIGN; preserves and kept is not None; cell.layout",
    # Residuals.__init__ and Residuals.data
    "check": "kept = saved[2]; kept is not None and kept.ending is not None; kept is None or kept.ending is None",
    # storage.write
    "bump": "cell.epoch = written.end(user_site(), Target(cell.memory, layout_of(cell), lambda: None))",
    # errors.user_site, for each frame between a write and the user's line
    "frame": "frame.f_code.co_filename.startswith(libraries); frame.f_back is not None; frame.f_back",
}


def _seconds_each():
    names = {
        "BACKWARD": scopes.BACKWARD,
        "FOREIGN": FOREIGN,
        "Epoch": Epoch,
        "Target": Target,
        "cell": Cell(Type((4,), np.dtype(float)), np.ones(4)),
        "context": scopes.context,
        "epoch": Epoch(),
        "frame": sys._getframe(),
        "layout_of": storage.layout_of,
        "libraries": errors._LIBRARIES,
        "preserves": False,
        "saved": (0, None, Epoch(), None),
        "scopes": (scopes.BACKWARD,),
        "user_site": errors.user_site,
        "written": Epoch(),
    }
    return {kind: best_seconds(statement, names) for kind, statement in _OPERATIONS.items()}


def _counts(step):
    """How many operations of each kind one step makes."""
    counts = collections.Counter()

    def counted(owner, name, tally):
        original = getattr(owner, name)

        def wrapper(*args, **kwargs):
            result = original(*args, **kwargs)
            counts.update(tally(*args))
            return result

        return mock.patch.object(owner, name, wrapper)

    def bump(*_):
        frame, depth = sys._getframe(2), 0
        while frame.f_code.co_filename.startswith(errors._LIBRARIES):
            frame, depth = frame.f_back, depth + 1
        # The time of a bump includes the epoch that it makes.
        return {"bump": 1, "frame": depth, "epoch": -1}

    with contextlib.ExitStack() as stack:
        for patch in (
            counted(Cell, "__init__", lambda *_: {"cell": 1}),
            counted(TensorBase, "__init__", lambda *_: {"tensor": 1}),
            counted(Epoch, "__init__", lambda *_: {"epoch": 1}),
            counted(record, "_save", lambda node, *_: {"policy": int(bool(node.saved)), "save": len(node.saved)}),
            counted(Residuals, "__init__", lambda _, nodes, wanted: {"check": len(wanted)}),
            counted(Epoch, "end", bump),
        ):
            stack.enter_context(patch)
        step()
    if missing := [kind for kind in _OPERATIONS if counts[kind] <= 0]:
        raise AssertionError(f"counted no {missing}: this benchmark has fallen behind the engine")
    return counts


def _mlp(rng):
    """784-256-256-10, on a batch of 128."""
    *weights, x, labels = WORKLOADS["mlp"][1](rng)
    return weights, lambda *weights: mlp(*weights, x, labels)


def _recurrent(rng):
    """20 steps of 32 units, on a batch of 16. The ops are small, so bookkeeping weighs more."""
    sequence, target = rng.normal(size=(20, 16, 8)), rng.normal(size=(16, 32))

    def loss(w_input, w_state, bias):
        state = np.zeros((16, 32))
        for x in sequence:
            state = np.tanh(x @ w_input + state @ w_state + bias)
        return np.mean((state - target) ** 2)

    return [0.1 * rng.normal(size=shape) for shape in [(8, 32), (32, 32), (32,)]], loss


_MODELS = {"mlp": _mlp, "recurrent": _recurrent}


class TrainingStep:
    """Forward, `Tensor.backward`, and an update of the weights in place."""

    params = (tuple(_MODELS),)
    param_names = ("model",)

    def setup(self, model):
        weights, self.loss = _MODELS[model](np.random.default_rng(0))
        self.weights = [nt.tensor(weight, requires_grad=True) for weight in weights]
        self._step()

    def _step(self):
        self.loss(*self.weights).backward()
        with nt.no_grad():
            for weight in self.weights:
                weight -= 1e-3 * weight.grad
                weight.grad = None

    def time_step(self, model):
        self._step()

    def track_share_of_version_counters(self, model):
        # Timing comes first, since patching a class discards the interpreter's specializations for it.
        step, each = best_seconds(self._step), _seconds_each()
        return 100 * sum(count * each[kind] for kind, count in _counts(self._step).items()) / step

    track_share_of_version_counters.unit = "percent"

"""The share of an eager training step that goes to version counters and their checks.

Counters cannot be switched off, and timing noise would hide the difference if they could. So one step
is traced, and each bytecode instruction that the engine runs for versions is counted: all of
`tape/versions.py`, and every other line of `tape/` and `array/` that names an epoch, a version or a policy.
Nothing of the engine is repeated here, so the count follows its changes.

An instruction is priced at the mean of a step on small arrays. That mean includes NumPy's own time,
so the share errs on the high side.
"""

import collections
import linecache
import os
import re
import sys

import numpy as np

import numtape as nt
from numtape.tape import versions

from .common import best_seconds
from .programs import WORKLOADS, mlp

_FOLDERS = tuple(os.path.join(os.path.dirname(nt.__file__), name) for name in ("tape", "array"))
_NAMES = re.compile("epoch|version|policy|preserve", re.IGNORECASE)


def _instructions(step):
    """How many instructions one step runs on each line, by file and number."""
    counts = collections.Counter()

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        counts[frame.f_code.co_filename, frame.f_lineno or 0] += event == "opcode"
        return trace

    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # or Python 3.12 reports none
    sys.settrace(trace)
    try:
        step()
    finally:
        sys.settrace(before)
    return counts


def _is_for_versions(file, line):
    return file == versions.__file__ or (file.startswith(_FOLDERS) and _NAMES.search(linecache.getline(file, line)))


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
        small = TrainingStep()
        small.setup("recurrent")
        # Timing comes first, since tracing discards the interpreter's specializations.
        seconds, small_seconds = best_seconds(self._step), best_seconds(small._step)
        each = small_seconds / _instructions(small._step).total()
        count = sum(n for place, n in _instructions(self._step).items() if _is_for_versions(*place))
        if not count:
            raise AssertionError("no instruction was counted for versions")
        return 100 * count * each / seconds

    track_share_of_version_counters.unit = "percent"

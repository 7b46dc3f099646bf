"""Runs unchanged NumPy code under a transform, by running a rewritten copy of its source.

NumPy's protocols see an operation only if a Tensor is among its operands. They miss `plain[i] = x`,
`np.array([a, b])`, `math.exp(x)`, and every `for` and `if`. The copy sends all these through `hooks`.
"""

from numtape.capture import hooks, overrides  # rewritten code finds them by `sys.modules` and the registry
from numtape.capture.aliasing.argument_copies import standing_in
from numtape.capture.entry import call_captured, call_in_transform, taking_apart
from numtape.capture.escapes import length_questions  # importing it registers it
from numtape.capture.whole_trace import Capture

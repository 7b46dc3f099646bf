"""The plain arrays that a call writes into, which must first be able to hold traced values."""

from typing import Any

import numpy as np

from numtape.array.labels import unlabelled
from numtape.array.tensor import Tensor
from numtape.transforms.capture import copies, purity
from numtape.transforms.capture.adoption import for_writing, is_tracked, resolved
from numtape.transforms.capture.library.given import Call
from numtape.transforms.capture.state import state
from numtape.transforms.capture.values import current, holds, is_tensor


def writable(target: Any, *values: Any) -> Any:
    """What to write `values` into: the plain array if it can hold them, and otherwise its Tensor.

    In a body that is being traced every write is recorded, and so under `jit` is each into an array from outside.
    """
    if not isinstance(target, np.ndarray):
        return target
    if state.copied:
        copies.writing(target)
    is_watched = state.attempt is not None or (state.outside is not None and state.outside.has(target))
    is_adopted = resolved(target) is not target  # even if nothing tracks it, its Tensor is what is read
    needs_tensor = is_watched or is_adopted or holds(tuple(map(current, values)), _is_recorded)
    return for_writing(target) if needs_tensor else target


def _is_recorded(value: Any) -> bool:
    return is_tensor(value := unlabelled(value)) and (not isinstance(value, Tensor) or is_tracked(value))


def adopt_targets(call: Call) -> None:
    if (out := call.kwargs.get("out")) is not None:
        targets = [writable(x, call.owner, *call.values) for x in (out if isinstance(out, tuple) else (out,))]
        call.kwargs = {**call.kwargs, "out": tuple(targets) if isinstance(out, tuple) else targets[0]}
    if call.args and _writes_first_argument(call):
        call.args = (writable(call.args[0], *call.values), *call.args[1:])
    if call.is_array_method and call.function.__name__ in purity.WRITING_METHODS:
        call.bind_to(writable(call.owner, *call.values))


def _writes_first_argument(call: Call) -> bool:
    return (
        call.is_one_of(purity.WRITERS)
        or (isinstance(call.owner, np.ufunc) and call.function.__name__ == "at")
        or (call.function is np.nan_to_num and call.kwargs.get("copy") is False)
    )

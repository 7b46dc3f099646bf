"""Tensors by name: copied out, and written back only if all of them fit."""

from collections.abc import Mapping
from typing import Any

from numtape.array import Tensor, as_tensor
from numtape.array.backward import tensor
from numtape.array.types import ArrayLike
from numtape.errors import StateError, message
from numtape.tape import no_grad
from numtape.tracing.boundary import is_array


def copied(state: Mapping[str, ArrayLike]) -> dict[str, Tensor]:
    return {name: as_tensor(value).detach().copy() for name, value in sorted(state.items())}


def overwrite(target: Tensor, value: ArrayLike) -> None:
    """Write a value from any device, without its gradient."""
    with no_grad():
        target[...] = tensor(value, device=target.device)


def restore(targets: Mapping[str, Tensor], state: object, owner: str) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(message(f"load_state_dict takes a dict, not {type(state).__name__}.", "Pass nt.load(path)."))
    faults = [f"{name} is missing" for name in targets if name not in state]
    faults += [f"{name} is not part of it" for name in state if name not in targets]
    for name, target in targets.items():
        if name in state and (found := outline(state[name])) != outline(target):
            faults.append(f"{name} is {found}, but should be {outline(target)}")
    if faults:
        listing = "".join(f"\n  {fault}" for fault in faults)
        raise StateError(message(f"this state does not fit the {owner}, which is unchanged:{listing}"))
    values = {name: tensor(as_tensor(state[name]).detach(), device=targets[name].device) for name in targets}
    for name, target in targets.items():
        overwrite(target, values[name])


def outline(value: Any) -> str:
    if not (is_array(value) and hasattr(value, "dtype")):
        return f"a {type(value).__name__}"
    return f"{getattr(value.dtype, 'name', value.dtype)} of shape {tuple(value.shape)}"

"""The pickled form of a Tensor. Every later release must load it, so a change to its meaning needs a new version."""

from typing import Any

import numpy as np

from numtape.array.backward import is_leaf, tensor
from numtape.array.base import ComplexBase
from numtape.array.convert import as_tensor
from numtape.array.escape import plain
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import Order
from numtape.errors import unsupported
from numtape.tape import no_grad

_VERSION = 1


def reduce(original: Tensor) -> tuple[object, tuple[int, dict[str, Any]]]:
    """The fields are Python's own types, so that the form does not depend on NumPy's either."""
    real = original._pairs if isinstance(original, ComplexBase) else original
    if not is_leaf(real):
        plain(original, "Pickling", "implicit")
    with no_grad():
        data = plain(original, "Pickling", "implicit")
    dtype, epoch = original.dtype.newbyteorder("<"), real._storage.epoch
    order: Order = "F" if original.flags.fnc else "C"
    fields = {
        "dtype": dtype.str,
        "shape": original.shape,
        "order": order,
        "data": np.asarray(data, dtype).tobytes(order),
        "is_scalar": isinstance(original, Scalar),
        "requires_grad": is_leaf(real),
        "grad": original.grad,
        "name": epoch.name if epoch else None,
        "device": original.device,
    }
    return _unpickle_tensor, (_VERSION, fields)


def _unpickle_tensor(version: int, fields: dict[str, Any]) -> Tensor:
    if version > _VERSION:
        raise unsupported(f"version {version} of the pickled form of a Tensor", "Load it with a later release.")
    data = np.frombuffer(fields["data"], fields["dtype"]).reshape(fields["shape"], order=fields["order"])
    if fields["is_scalar"]:
        return as_tensor(data[()])
    result = tensor(data, fields["requires_grad"], device=fields["device"], name=fields["name"])
    result.grad = fields["grad"]
    return result


# Pickles name this function, so they name it where it will stay.
_unpickle_tensor.__module__ = "numtape"

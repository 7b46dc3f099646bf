"""What a step does to a module, as terms that can be averaged: its gradients, and the buffers that it wrote."""

import hashlib
from collections.abc import Mapping

import numpy as np

from numtape.array import Tensor
from numtape.array.types import ArrayLike
from numtape.distributed.summation import Terms
from numtape.ir import Array
from numtape.nn.state import outline, overwrite
from numtape.tracing.containers import flatten

INTEGERS_REMEDY = "A buffer of integers or bools cannot be averaged. Write it alike everywhere, or make it a float."


def gradient_terms(parameters: Mapping[str, Tensor]) -> Terms:
    return {f"gradient of {name}": host_array(x.grad) for name, x in parameters.items() if x.grad is not None}


def mean_gradients(parameters: Mapping[str, Tensor], sums: Terms) -> list[tuple[Tensor, Array]]:
    """Each parameter that has a gradient on any rank, with the mean gradient."""
    return [(x, sums[key]) for name, x in parameters.items() if (key := f"gradient of {name}") in sums]


def buffer_terms(written: Mapping[str, Tensor | Array]) -> Terms:
    """A buffer's mean is over those that wrote it, so their shares are added up too."""
    terms: Terms = {}
    for name, value in written.items():
        if value.dtype.kind in "fc":
            terms |= {f"buffer {name}": flatten(host_array(value))[0][0], f"share of {name}": np.ones(())}
    return terms


def write_mean_buffers(buffers: Mapping[str, Tensor], sums: Terms) -> None:
    for name, buffer in buffers.items():
        if f"buffer {name}" in sums:
            mean = np.asarray(sums[f"buffer {name}"] / float(sums[f"share of {name}"]))
            overwrite(buffer, flatten(buffer)[1].build([mean]))


def integer_fingerprints(written: Mapping[str, Tensor | Array]) -> dict[str, str]:
    """Buffers of integers and bools have no mean, so all the ranks must agree on them."""
    return {name: digest(value) for name, value in written.items() if value.dtype.kind in "biu"}


def weighted(terms: Terms, weight: float) -> Terms:
    with np.errstate(all="ignore"):
        return {name: term * weight for name, term in terms.items()}


def host_array(value: ArrayLike) -> Array:
    return np.asarray(value.numpy() if isinstance(value, Tensor) else value, order="C")


def digest(value: ArrayLike) -> str:
    return f"{outline(value)} with hash {hashlib.sha256(host_array(value)).hexdigest()[:16]}"

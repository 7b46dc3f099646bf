"""Leaf Tensors, and `Tensor.backward`."""

import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from numtape.array.base import holds_complex
from numtape.array.complex.convert import pairs_of
from numtape.array.complex.tensor import Complex
from numtape.array.convert import array_of, as_tensor, cell_of, holds_tensor, memory_order, new_array, supported
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, DTypeLike
from numtape.errors import Error, message, unsupported, user_site
from numtape.ir import INPUT, Input
from numtape.runtime.devices import canonical, is_foreign
from numtape.tape import BACKWARD, Differentiation, Recorded, context, duplicate, no_grad, open_scopes, setting, track
from numtape.tape.derivative import ONE, Tape
from numtape.tape.placement import destination
from numtape.tape.record import placed

#: Each is called with the tape of a `backward` that has ended. `DataParallel` averages the gradients then.
AFTER_BACKWARD: list[Callable[[Tape], None]] = []


def tensor(
    data: ArrayLike,
    requires_grad: bool = False,
    dtype: DTypeLike = None,
    device: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A new Tensor with a copy of `data`.

    With `requires_grad`, `backward` fills its `.grad`. The `name` appears in error messages and graphs.
    `device` is "cpu", "cuda" or "cuda:N", and by default where `data` is.
    A Tensor as `data` passes its gradient on, unless `requires_grad` starts a new one here.
    """
    if holds_complex((data, dtype)):
        source = as_tensor(data if dtype is None or holds_tensor(data) else array_of(data, dtype))
        source = source if dtype is None else source.astype(dtype, copy=False)
        if isinstance(source, Complex):
            return Complex(tensor(source._pairs, requires_grad, None, device, name))
        data, dtype = source, None
    dtype = None if dtype is None else supported(dtype)
    source = as_tensor(data if dtype is None or holds_tensor(data) or is_foreign(data) else array_of(data, dtype))
    device = destination(device, source._storage)
    if not requires_grad:
        cell = duplicate(cell_of(source, dtype), device)
    elif (dtype or source.dtype).kind != "f":
        raise TypeError(
            message(
                f"only floating-point Tensors can require a gradient, and this one is {dtype or source.dtype}.",
                "Pass dtype=float.",
            )
        )
    else:
        with no_grad():
            cell = track(duplicate(cell_of(source, dtype), device), BACKWARD)
    cell.is_pinned = True
    result = new_array(cell, memory_order(source, "K"))
    assert cell.epoch is not None
    cell.epoch.name = name
    if requires_grad and cell.node is not None:
        cell.node.leaf = weakref.ref(result)
    if name is not None and (cell.node is None or cell.node.op is INPUT):
        cell.node = cell.node or Recorded(INPUT, (), cell.type, user_site(), ())
        cell.node.op = Input(label=str(name))
    return result


def to(source: Tensor, device: str) -> Tensor:
    device = destination(canonical(device), source._storage)
    if device == source.device:
        return source
    cell = duplicate(source._cell(), device)
    cell.is_pinned = True
    return Scalar(cell) if isinstance(source, Scalar) else new_array(cell, memory_order(source, "K"))


def is_leaf(candidate: Tensor) -> bool:
    """Whether this very Tensor, and not a view of it, was made with `requires_grad=True`."""
    node = candidate._storage.node
    return node is not None and node.leaf is not None and node.leaf() is candidate


def deepcopy(original: Tensor) -> Tensor:
    epoch = original._storage.epoch
    if not is_leaf(original):
        return original.copy("K")
    leaf = tensor(original, requires_grad=True, name=epoch.name if epoch else None)
    leaf.grad = original.grad
    return leaf


def get_grad(leaf: Tensor) -> Tensor | None:
    if isinstance(leaf, Complex):
        return None if (pairs := get_grad(leaf._pairs)) is None else Complex(pairs)
    if traced := _traced_gradients(leaf):
        return cast("Tensor | None", traced.get(leaf))
    # What a transform differentiates never has one. A subclass of `ndarray` may ask, for an attribute of its own.
    if not any(isinstance(scope, Differentiation) and scope is not BACKWARD for scope in open_scopes(leaf._storage)):
        _refuse_if_traced(leaf, ".grad")
    return leaf._grad


def _traced_gradients(leaf: Tensor | None = None) -> Any:
    """Directly inside `jit`, what keeps the `.grad` of a leaf from outside."""
    staging = context.staging
    if staging is None or context.transforms > 1:
        return None
    if leaf is None or (leaf._storage.born < staging.born and is_leaf(leaf)):
        return staging.gradients
    return None


def _refuse_if_traced(leaf: Tensor, what: str) -> None:
    """Compiled code would go on using the `.grad` that the trace saw."""
    staging, storage = context.staging, leaf._storage
    if staging and not (storage.born > staging.born and leaf.requires_grad):
        raise unsupported(
            f"{what} inside {staging.name} on a Tensor from outside it",
            "Differentiate with nt.grad there, or pass the gradient as an argument.",
        )


def _fitting_pairs(value: ArrayLike, z: Complex, what: str) -> Tensor:
    if np.shape(value) != z.shape:
        raise ValueError(message(f"{what} has shape {np.shape(value)}, but the Tensor has shape {z.shape}"))
    return pairs_of(value)


def set_grad(leaf: Tensor, value: ArrayLike | None) -> None:
    if isinstance(leaf, Complex):
        return set_grad(leaf._pairs, None if value is None else _fitting_pairs(value, leaf, "a gradient"))
    if value is not None and np.shape(value) != leaf.shape:
        raise ValueError(message(f"a gradient of shape {np.shape(value)} does not fit a Tensor of shape {leaf.shape}"))
    if traced := _traced_gradients(leaf):
        traced.set(leaf, value)
        return
    _refuse_if_traced(leaf, ".grad")
    if value is not leaf._grad:
        with no_grad():
            leaf._grad = None if value is None else tensor(value, dtype=leaf.dtype, device=leaf.device)


def backward(result: Tensor, gradient: ArrayLike | None, retain_graph: bool) -> None:
    if isinstance(result, Complex):
        if gradient is None:
            raise TypeError(
                message(
                    f"backward() needs a real scalar, but this Tensor is {result.dtype}.",
                    "Call it on a real loss, such as np.abs(z).sum() or z.real.sum(), or pass gradient=.",
                )
            )
        return backward(result._pairs, _fitting_pairs(gradient, result, "gradient="), retain_graph)
    if gradient is None and result.size != 1:
        raise ValueError(
            message(
                f"backward() needs a scalar, but this Tensor has shape {result.shape}.",
                "Reduce it, as in y.sum().backward(), or pass gradient= with that shape.",
            )
        )
    if gradient is not None and np.shape(gradient) != result.shape:
        raise ValueError(message(f"gradient= has shape {np.shape(gradient)}, but the Tensor has shape {result.shape}"))
    if (traced := _traced_gradients()) and traced.backward(result, gradient, retain_graph) and not result.requires_grad:
        return
    _refuse_if_traced(result, "backward()")
    if not result.requires_grad:
        raise Error(
            message(
                "backward() was called on a Tensor that does not depend on any that requires a gradient.",
                "Make the inputs with nt.tensor(..., requires_grad=True), and compute outside nt.no_grad().",
            )
        )
    with setting("grad_enabled", True):
        tape = Tape(BACKWARD, [result._cell()])
    leaves = [node.leaf() if node.leaf else None for node in tape.inputs]
    with no_grad():
        adjoints = tape.pull_back([ONE if gradient is None else duplicate(cell_of(gradient, result.dtype))])
        totals = {}
        for leaf, adjoint in zip(leaves, adjoints, strict=True):
            if leaf is not None:
                total = np.zeros_like(leaf) if adjoint is None else new_array(placed(adjoint, leaf.device))
                totals[leaf] = total if leaf.grad is None else new_array(cell_of(leaf.grad + total))
    # Only now, when nothing more can fail.
    for leaf, total in totals.items():
        leaf._grad = total
    if not retain_graph:
        tape.release()
    for follow in AFTER_BACKWARD:
        follow(tape)

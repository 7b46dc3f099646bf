"""Writes into Tensors, with NumPy's rules for casting and broadcasting the value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.base import NotReal, is_complex
from numtape.array.complex.convert import pairs_of
from numtape.array.convert import as_tensor, cell_of
from numtape.array.escape import plain
from numtape.array.lengths import alike, dims_of, is_dynamic
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import ArrayLike, NDArray
from numtape.errors import InplaceError, Site, message
from numtape.ir import DType, Shape
from numtape.ir.dimensions import has_dims
from numtape.ops.indexing import Update, Write, broadcasts
from numtape.ops.linear import Reshape
from numtape.ops.pairs import pairs_view
from numtape.tape import Cell, Differentiation, Selection, apply, open_scopes, setting
from numtape.tape.lengths import stretched
from numtape.tape.storage import write


def assign(
    target: Tensor,
    selection: Selection | None,
    value: ArrayLike,
    kind: type[Write] = Update,
    *,
    where: ArrayLike = True,
) -> None:
    """Write `value` into a selection of the target's storage, by default into the target itself.

    The elements that `where` leaves out keep their gradient, even if the write is not recorded.
    """
    check_writable(target)
    selection = selection or target._selection or Selection(target._layout)
    cell = _fitted(cell_of(value, target.dtype), selection.layout.shape)
    mask = None if where is True else _fitted(cell_of(where), selection.layout.shape)
    if not target._detached:
        write(target._storage, selection, kind, cell, mask)
        return
    if any(isinstance(scope, Differentiation) for scope in open_scopes(cell)):
        raise InplaceError(
            message(
                "a value that is being differentiated was written through .detach(), which would hide its gradient.",
                "Write into x.detach().copy(), or into x itself.",
            )
        )
    with setting("grad_enabled", False):
        write(target._storage, selection, kind, cell, mask)


def check_writable(target: Tensor) -> None:
    if isinstance(target, Scalar):
        raise TypeError(message("a scalar cannot be written. Rebind the name instead."))
    if target._read_only:
        raise ValueError(message(f"assignment destination is read-only: {target._read_only}.", "Write to a .copy()."))


def _fitted(cell: Cell, shape: Shape) -> Cell:
    given = cell.type.shape
    if given == shape or not given:
        return cell
    if has_dims((*given, *shape)):
        given = (cell := stretched(cell, (1,) * (len(given) - len(shape)) + shape)).type.shape
    trimmed = given[max(len(given) - len(shape), 0) :]
    if not broadcasts(trimmed, shape) or any(n != 1 for n in given[: len(given) - len(trimmed)]):
        raise ValueError(message(f"could not broadcast input array from shape {given} into shape {shape}"))
    return cell if trimmed == given else apply(Reshape(trimmed), cell)


def check_cast(value: ArrayLike, dtype: DType, casting: Any) -> None:
    source = as_tensor(value)
    found = np.result_type(source.dtype.type(0).item(), dtype) if source._weak else source.dtype
    if not np.can_cast(found, dtype, casting):
        raise TypeError(
            message(f"Cannot cast array data from {found!r} to {dtype!r} according to the rule {casting!r}")
        )


def deliver(
    result: ArrayLike, out: object, casting: str = "same_kind", *, stretches: bool = False, where: ArrayLike = True
) -> object:
    """Put a result into the `out` argument, which may be a plain array if that loses nothing."""
    if not (is_complex(result) or is_complex(out)) or not isinstance(out, Tensor | np.ndarray):
        return deliver_real(result, out, casting, stretches=stretches, where=where)
    check_cast(result, out.dtype, casting)
    if where is not True:
        where = as_tensor(where).astype(bool, casting="safe")[..., None]
    deliver_real(pairs_of(result), writable_pairs(out), "unsafe", stretches=stretches, where=where)
    return out


def writable_pairs(target: Tensor | NDArray) -> Tensor | NDArray:
    if isinstance(target, Scalar):
        check_writable(target)
    if not is_complex(target):
        raise NotReal("complex")
    return pairs_view(target) if isinstance(target, np.ndarray) else pairs_of(target)


def deliver_real(
    result: ArrayLike, out: object, casting: str = "same_kind", *, stretches: bool = False, where: ArrayLike = True
) -> object:
    if not isinstance(out, Tensor | np.ndarray):
        raise TypeError(message("return arrays must be of ArrayType"))
    if is_dynamic(result) or is_dynamic(out):  # the write checks the lengths
        result = (
            result if stretches else alike("the output operand has another length", map(as_tensor, (result, out)))[0]
        )
        shape, fits = dims_of(result), np.ndim(result) <= out.ndim
    else:
        shape = np.shape(result)
        fits = (np.broadcast_shapes(shape, out.shape) if stretches else shape) == out.shape
    if not fits:
        raise ValueError(message(f"output operand with shape {out.shape} doesn't match the result's shape {shape}"))
    check_cast(result, out.dtype, casting)
    if isinstance(out, Tensor):
        assign(out, None, result, where=where)
    else:
        values, mask = (plain(as_tensor(x), "A write into a plain NumPy array", "implicit") for x in (result, where))
        np.copyto(out, values, "unsafe", mask)
    return out


def apart_from(target: object, operands: Sequence[ArrayLike]) -> list[ArrayLike]:
    """`operands`, with those in the target's storage copied, so that `y *= x` keeps the `y` that its gradient needs."""
    if not isinstance(target, Tensor) or not any(isinstance(x, Tensor) and x._storage.node for x in operands):
        return list(operands)
    return [x.copy("K") if isinstance(x, Tensor) and x._storage is target._storage else x for x in operands]


def bump_version(tensor: Tensor, site: Site) -> None:
    check_writable(tensor)
    assert tensor._storage.epoch is not None
    tensor._storage.epoch = tensor._storage.epoch.end(site, lost=True)

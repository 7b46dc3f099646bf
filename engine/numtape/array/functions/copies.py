"""New arrays modelled on old ones, and copies from one array into another."""

from typing import Any, cast

import numpy as np

from numtape.array.assign import check_cast, deliver
from numtape.array.complexness import ComplexBase
from numtape.array.convert import as_tensor, cell_of, memory_order, new_array, result_type, supported
from numtape.array.dispatch import COMPLEX, implements
from numtape.array.functions.views import as_shape
from numtape.array.tensor import Scalar, Tensor
from numtape.ops.linear import BroadcastTo
from numtape.runtime.devices import CPU
from numtape.tape.placement import is_pinned
from numtape.tape.record import apply, duplicate, placed
from numtape.tape.scopes import context


@implements("astype")
def astype(a: Tensor, dtype: Any, order: str = "K", casting: str = "unsafe", copy: bool = True) -> Tensor:
    if isinstance(a, ComplexBase) or np.dtype(dtype).kind == "c":
        return cast(Tensor, COMPLEX["astype"](a, dtype, order, casting, copy))
    dtype, axes = supported(dtype), memory_order(a, order)
    if dtype == a.dtype and not copy and (order == "K" or a._layout.is_dense(axes)):
        return a
    if casting != "unsafe":
        check_cast(a, dtype, casting)
    cell = duplicate(a._cell()) if dtype == a.dtype else cell_of(a, dtype)
    return Scalar(cell) if isinstance(a, Scalar) else new_array(cell, axes)


@implements(np.astype)
def _astype(x: Tensor, dtype: Any, /, *, copy: bool = True) -> Tensor:
    return astype(x, dtype, copy=copy)


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Tensor:
    a = as_tensor(a)
    return new_array(duplicate(a._cell()), memory_order(a, order))


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    a = as_tensor(a)
    shape = a.shape if shape is None else as_shape(shape)
    axes = memory_order(a, order)
    if len(shape) != a.ndim:
        is_fortran = order.upper() == "F" or (order.upper() == "A" and axes != sorted(axes))
        axes = list(range(len(shape)))[:: -1 if is_fortran else 1]
    fill = cell_of(fill_value, a.dtype if dtype is None else supported(dtype))
    if a.device != CPU and not context.staging:
        fill = placed(fill, a.device)
    filled = duplicate(apply(BroadcastTo(shape), fill))
    filled.is_pinned = is_pinned(a._storage)
    return new_array(filled, axes)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, order, subok, shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, order, subok, shape)


@implements(np.copyto, writes_first_argument=True)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    check_cast(src, dst.dtype, casting)
    src = as_tensor(src)
    while src.ndim > dst.ndim and src.shape[0] == 1:
        src = src[0]
    src = src.astype(dst.dtype, copy=False)
    if where is not True:
        where = as_tensor(where).astype(bool, casting="safe")
    deliver(src, dst, "unsafe", stretches=True, where=where)


implements(np.result_type)(result_type)
implements(np.can_cast)(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))
implements(np.common_type)(lambda *arrays: np.common_type(*[np.empty(0, x.dtype) for x in arrays]))
implements(np.shape)(lambda a: as_tensor(a).shape)
implements(np.ndim)(lambda a: as_tensor(a).ndim)
implements(np.size)(lambda a, axis=None: np.size(as_tensor(a)._layout.phantom(), axis))
implements(np.iscomplexobj)(lambda x: False)
implements(np.isrealobj)(lambda x: True)

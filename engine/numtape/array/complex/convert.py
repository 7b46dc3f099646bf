"""Between users' values, complex Tensors, their pairs and their parts."""

from typing import Any, NamedTuple

import numpy as np

from numtape.array.complex.tensor import Complex, from_pairs
from numtape.array.convert import as_tensor, cell_of, elementwise_order, new_array, part_dtype
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike
from numtape.ir import DType
from numtape.ops.indexing import Concatenate
from numtape.ops.linear import BroadcastTo, Reshape
from numtape.tape import apply
from numtape.tape.lengths import paired


class Parts(NamedTuple):
    """A real and an imaginary part, which broadcast against each other."""

    re: Any
    im: Any


def as_complex(value: ArrayLike) -> Complex:
    """`value` as a complex Tensor to read from. It shares the memory of a plain complex array."""
    tensor = as_tensor(value)
    if isinstance(tensor, Complex):
        return tensor
    return from_parts(*parts(tensor, part_dtype(tensor.dtype)), is_weak=tensor._weak)


def pairs_of(value: ArrayLike) -> Tensor:
    """The pairs of any value, even a real one."""
    return as_complex(value)._pairs


def parts(value: Any, dtype: DType) -> Parts:
    """The parts as Tensors of this dtype. Those of a real value include a single zero."""
    if type(value) in (complex, float, int):
        return Parts(as_tensor(dtype.type(value.real)), as_tensor(dtype.type(value.imag)))
    tensor = as_tensor(value)
    re, im = (tensor.real, tensor.imag) if isinstance(tensor, Complex) else (tensor, as_tensor(dtype.type(0)))
    return Parts(re.astype(dtype, copy=tensor._weak), im.astype(dtype, copy=tensor._weak))


def from_parts(re: ArrayLike, im: ArrayLike, *, is_weak: bool = False) -> Complex:
    """A new complex Tensor. Under jit the optimizer reads its parts back without ever storing the pairs."""
    re, im = as_tensor(re), as_tensor(im)
    dtype = part_dtype(np.promote_types(re.dtype, im.dtype))
    shape = re._dims if re._dims == im._dims else paired([re._dims, im._dims])
    cells = [cell_of(part, dtype) for part in (re, im)]
    cells = [cell if cell.type.shape == shape else apply(BroadcastTo(shape), cell) for cell in cells]
    pairs = apply(Concatenate(len(shape)), *[apply(Reshape((*shape, 1)), cell) for cell in cells])
    order = elementwise_order((re, im), shape)
    result = from_pairs(new_array(pairs, None if order is None else [*order, len(shape)]))
    result._weak = is_weak
    return result

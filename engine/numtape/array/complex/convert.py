"""Between users' values, complex Tensors, their pairs and their parts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array.complex.tensor import Complex, ComplexScalar
from numtape.array.complexness import is_complex
from numtape.array.convert import array_of, as_tensor, cell_of, elementwise_order, holds_tensor, new_array, supported
from numtape.array.dispatch import COMPLEX
from numtape.array.ragged.array import Ragged
from numtape.array.registry import F
from numtape.array.tensor import Tensor
from numtape.errors import unsupported
from numtape.ir import DType
from numtape.ops.indexing import Concatenate
from numtape.ops.linear import BroadcastTo, Reshape
from numtape.ops.pairs import pairs_view
from numtape.tape.record import apply


def handles(*keys: object) -> Callable[[F], F]:
    """Register a function as the version of these for complex values."""

    def register(function: F) -> F:
        COMPLEX.update(dict.fromkeys(keys, function))
        return function

    return register


class Parts(NamedTuple):
    """A real and an imaginary part, which broadcast against each other."""

    re: Any
    im: Any


def part_dtype(dtype: Any) -> DType:
    """The dtype of the parts, for a complex dtype or for a real one that is made complex."""
    dtype = np.result_type(dtype, 1j)
    if dtype.itemsize > 16:
        raise unsupported(f"the dtype {dtype}", "Use complex64 or complex128.")
    return supported(np.finfo(dtype).dtype)


@handles(np.result_type)
def result_type(*values: Any) -> DType:
    def stand_in(value: Any) -> Any:
        if type(value) in (list, tuple):
            value = as_tensor(value)
        if isinstance(value, Tensor):
            return value.dtype.type(0).item() if value._weak else value.dtype
        return value

    return np.result_type(*map(stand_in, values))


@handles("as_tensor")
def as_complex(value: Any) -> Complex:
    """`value` as a complex Tensor to read from. It shares the memory of a plain complex array."""
    if isinstance(value, Complex):
        return value
    if not (is_complex(value) if holds_tensor(value) else array_of(value).dtype.kind == "c"):
        real = as_tensor(value)
        return from_parts(*parts(real, part_dtype(real.dtype)), is_weak=real._weak)
    if holds_tensor(value):
        stacked: Complex = COMPLEX[np.stack](value)
        return stacked
    data = array_of(value)
    part_dtype(data.dtype)
    result = from_pairs(as_tensor(pairs_view(data)))
    result._weak = type(value) is complex
    return result


@handles("pairs")
def pairs_of(value: Any) -> Any:
    """The pairs of any value, even a real one or one whose shape is traced."""
    if isinstance(value, Ragged):
        return Ragged(pairs_of(value.padded), (*value.axes, 2))
    return as_complex(value)._pairs


def from_pairs(pairs: Tensor) -> Complex:
    """Without dimensions it is a scalar, as NumPy's results are. Nothing else may then write the pairs."""
    return Complex(pairs) if pairs.ndim > 1 else ComplexScalar(pairs)


def parts(value: Any, dtype: DType) -> Parts:
    """The parts as Tensors of this dtype. Those of a real value include a single zero."""
    if type(value) in (complex, float, int):
        return Parts(as_tensor(dtype.type(value.real)), as_tensor(dtype.type(value.imag)))
    tensor = as_tensor(value)
    re, im = (tensor.real, tensor.imag) if isinstance(tensor, Complex) else (tensor, as_tensor(dtype.type(0)))
    return Parts(re.astype(dtype, copy=tensor._weak), im.astype(dtype, copy=tensor._weak))


def from_parts(re: Any, im: Any, *, is_weak: bool = False) -> Complex:
    """A new complex Tensor. Under jit the optimizer reads its parts back without ever storing the pairs."""
    re, im = as_tensor(re), as_tensor(im)
    dtype = part_dtype(np.promote_types(re.dtype, im.dtype))
    shape = re.shape if re.shape == im.shape else np.broadcast_shapes(re.shape, im.shape)
    cells = [cell_of(part, dtype) for part in (re, im)]
    cells = [cell if cell.type.shape == shape else apply(BroadcastTo(shape), cell) for cell in cells]
    pairs = apply(Concatenate(len(shape)), *[apply(Reshape((*shape, 1)), cell) for cell in cells])
    order = elementwise_order((re, im), shape)
    result = from_pairs(new_array(pairs, order and [*order, len(shape)]))
    result._weak = is_weak
    return result

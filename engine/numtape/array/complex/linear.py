"""Functions that treat the real and the imaginary parts alike and apart. Each is its real version, called twice."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numtape.array.complex.convert import Parts, from_parts, handles, part_dtype
from numtape.array.complex.tensor import Complex
from numtape.array.complexness import is_complex
from numtape.array.convert import as_tensor, view
from numtape.array.dispatch import call, name_of
from numtape.array.tensor import Scalar, Tensor
from numtape.errors import unsupported
from numtape.tape.layout import Layout


def split(value: Any) -> Parts:
    """The parts of an argument, each of the same kind and shape as it, so that they are promoted as it would be."""
    if value is None:
        return Parts(None, None)
    if type(value) in (list, tuple):
        pieces = list(map(split, value))
        return Parts(type(value)(x.re for x in pieces), type(value)(x.im for x in pieces))
    if type(value) in (bool, int, float, complex):
        return Parts(value.real, value.imag)
    tensor = as_tensor(value)
    if isinstance(tensor, Complex):
        return Parts(tensor.real, tensor.imag)
    zero = tensor.dtype.type(0)
    return Parts(tensor, zero.item() if tensor._weak else as_tensor(np.broadcast_to(zero, tensor.shape)))


def join(re: Any, im: Any) -> Any:
    """The result whose parts these are. Two views of one storage are one view of its pairs."""
    if re is None or type(re) in (list, tuple):
        return re and type(re)(map(join, re, im))
    re, im = as_tensor(re), as_tensor(im)
    if re._storage is im._storage:
        shape, strides, offset = re._layout
        return Complex(view(re, Layout((*shape, 2), (*strides, im._layout.offset - offset if re.size else 1), offset)))
    result = from_parts(re, im)
    return result if isinstance(re, Scalar) else Complex(result._pairs)


def by_parts(
    function: Any, *, first: bool = True, combine: Callable[[Any, Any], Any] = join, **positions: int | None
) -> Callable[..., Any]:
    """The complex version of a function that is linear in its `first` argument and those named, taken together.

    `positions` says where each may stand instead of being passed by keyword, and where `dtype` may.
    """
    dtype_keys = ("dtype", positions.pop("dtype", None))
    data_keys = [*[0] * first, *positions, *positions.values()]

    def halves(key: int | str, value: Any) -> Parts:
        if key in data_keys:
            return split(value)
        if key in dtype_keys and value is not None:
            if np.dtype(value).kind != "c" and combine is join:
                raise unsupported(f"{name_of(function)} of complex values with a real dtype", "Take .real first.")
            value = part_dtype(value)
        elif is_complex(value):
            raise unsupported(f"a complex value as argument {key!r} of {name_of(function)}")
        return Parts(value, value)

    def lifted(*args: Any, **kwargs: Any) -> Any:
        given = [halves(position, value) for position, value in enumerate(args)]
        named = {key: halves(key, value) for key, value in kwargs.items()}
        calls = [(tuple([x[k] for x in given]), {key: x[k] for key, x in named.items()}) for k in (0, 1)]
        return combine(*[call(function, *arguments) for arguments in calls])

    return lifted


def _lift(*functions: Any, **options: Any) -> None:
    for function in functions:
        handles(function)(by_parts(function, **options))


_lift(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.squeeze, np.expand_dims)
_lift(np.flip, np.fliplr, np.flipud, np.rot90, np.broadcast_to, np.diagonal, sliding_window_view)
_lift(np.linalg.diagonal, np.linalg.matrix_transpose, np.linalg.trace)
_lift(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.unstack)
_lift(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block)
_lift(np.take, np.take_along_axis, np.roll, np.repeat, np.tile, np.resize, np.delete)
_lift(np.diag, np.diagflat, np.tril, np.triu, np.round, np.around, np.fft.fftshift, np.fft.ifftshift)
_lift(np.append, arr=None, values=1)
_lift(np.insert, arr=None, values=2)
_lift(np.where, first=False, x=1, y=2)
_lift(np.select, first=False, choicelist=1, default=2)
_lift(np.choose, first=False, choices=1)
_lift(np.compress, first=False, a=1)
_lift(np.extract, first=False, arr=1)
_lift(np.interp, first=False, fp=2, left=3, right=4)
_lift(np.linspace, start=None, stop=1, dtype=5)
_lift(np.sum, dtype=2, initial=5)
_lift(np.mean, np.cumsum, dtype=2)
_lift(np.trace, dtype=4)
_lift(np.diff, prepend=3, append=4)
_lift(np.ediff1d, to_end=1, to_begin=2)
_lift(np.gradient, np.cumulative_sum, np.nan_to_num)
_lift(np.var, combine=operator.add, dtype=2, mean=None)


@handles(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode in ("maximum", "minimum", "median") or callable(mode):
        raise unsupported(f"np.pad of complex values with the mode {mode!r}")
    if not is_complex(array):
        raise unsupported("padding a real array with complex values", "Convert it with .astype(complex).")
    return by_parts(np.pad, constant_values=None, end_values=None)(array, pad_width, mode, **options)


def _lift_write(function: Any, **positions: int) -> None:
    def write(target: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(target, Tensor) or not is_complex(target):
            raise unsupported(f"{name_of(function)} of complex values into anything but a complex Tensor")
        by_parts(function, **positions)(target, *args, **kwargs)  # type: ignore[arg-type]

    handles(function)(write)


_lift_write(np.fill_diagonal, val=1)
_lift_write(np.put, v=2)
_lift_write(np.put_along_axis, values=2)
_lift_write(np.putmask, values=2)
_lift_write(np.place, vals=2)

"""Complex versions that follow from linearity. They call the real version twice, or for a product up to four times."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from numtape.array.base import NotReal, is_complex
from numtape.array.complex.convert import Parts, from_parts
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_array, as_tensor, part_dtype, view
from numtape.array.dispatch import call, qualified_name
from numtape.array.registry import FromReal, Implementation, entry_of
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import Args, ArrayLike, Kwargs
from numtape.errors import unsupported
from numtape.tape import Layout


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
    return Parts(tensor, zero.item() if tensor._weak else np.broadcast_to(as_tensor(zero), tensor._dims))


def join(re: ArrayLike, im: ArrayLike) -> Complex:
    """The result whose parts these are. Two views of one storage are one view of its pairs."""
    re, im = as_tensor(re), as_tensor(im)
    if re._storage is im._storage:
        shape, strides, offset = re._layout
        return Complex(
            view(re, Layout((*shape, 2), (*strides, im._layout.offset - offset if 0 not in shape else 1), offset))
        )
    result = from_parts(re, im)
    return result if isinstance(re, Scalar) else Complex(result._pairs)


def _join_results(re: Any, im: Any) -> object:
    if type(re) in (list, tuple):
        return type(re)(map(_join_results, re, im))
    return None if re is None else join(re, im)


def by_parts(*linear: int | str, combine: Implementation = _join_results, first_decides: bool = False) -> FromReal:
    """For a function that is linear in these arguments taken together, or if none is given in its first.

    If the `first_decides` whether NumPy computes with complex numbers, a call in which that one is real is refused.
    """

    def make(function: Implementation, real: Implementation) -> Implementation:
        def version(*args: Any, **kwargs: Any) -> Any:
            if first_decides and not is_complex(args[0]):
                raise NotReal("complex")
            return call_by_parts(function, args, kwargs, linear or (0,), combine)

        return version

    return FromReal(make)


def call_by_parts(
    function: Implementation,
    args: Args,
    kwargs: Kwargs,
    linear: Collection[int | str],
    combine: Implementation = _join_results,
) -> Any:
    """Call `function` on the real parts and on the imaginary ones. `linear` gives arguments by position or by name."""
    entry = entry_of(function)
    if entry.writes_first_argument and not isinstance(args[0], Complex):
        raise unsupported(f"{qualified_name(function)} of complex values into anything but a complex Tensor")
    names = _names_by_position(entry.real)

    def halves(key: int | str, value: Any) -> Parts:
        name = names.get(key, key)
        if key in linear or name in linear:
            return split(value)
        if name == "dtype" and value is not None:
            if np.dtype(value).kind != "c":
                raise unsupported(
                    f"{qualified_name(function)} of complex values with a real dtype", "Take .real first."
                )
            value = part_dtype(value)
        elif is_complex(value):
            raise unsupported(f"a complex value as argument {key!r} of {qualified_name(function)}")
        return Parts(value, value)

    given = [halves(position, value) for position, value in enumerate(args)]
    named = {key: halves(key, value) for key, value in kwargs.items()}
    re = call(function, tuple([x.re for x in given]), {key: x.re for key, x in named.items()})
    im = call(function, tuple([x.im for x in given]), {key: x.im for key, x in named.items()})
    return combine(re, im)


@functools.cache
def _names_by_position(real: Implementation) -> dict[int | str, str]:
    parameters = enumerate(inspect.signature(real).parameters.values())
    return {k: x.name for k, x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)}


def bilinear(conjugated: int | None = None) -> FromReal:
    """For a function that is linear in each of its first two arguments, of which it may conjugate one."""

    def make(function: Implementation, real: Implementation) -> Implementation:
        def version(a: ArrayLike, b: ArrayLike, /, *args: object, **kwargs: object) -> Tensor:
            factors = [as_tensor(x).conj() if number == conjugated else x for number, x in enumerate((a, b))]
            return product(lambda x, y: function(x, y, *args, **kwargs), *factors)

        return version

    return FromReal(make)


def product(real: Callable[[Tensor, Tensor], Tensor], a: ArrayLike, b: ArrayLike) -> Tensor:
    """The product of `a` and `b`, either of which may be complex, given that of real factors."""
    a, b = as_array(a), as_array(b)
    if not isinstance(a, Complex):
        return join(real(a, b.real), real(a, b.imag)) if isinstance(b, Complex) else real(a, b)
    if not isinstance(b, Complex):
        return join(real(a.real, b), real(a.imag, b))
    (x, y), (u, v) = (a.real, a.imag), (b.real, b.imag)
    first = real(x, u)
    result = join(first - real(y, v), real(x, v) + real(y, u))
    return result if isinstance(first, Scalar) else Complex(result._pairs)

"""Products. One that is linear in each of two factors is up to four real ones."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.assign import check_cast
from numtape.array.complex.convert import handles, part_dtype, result_type
from numtape.array.complex.linear import by_parts, join
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor
from numtape.array.functions import einsum
from numtape.array.functions.common import as_array
from numtape.array.tensor import Scalar


def product(real: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not isinstance(a, Complex):
        return join(real(a, b.real), real(a, b.imag)) if isinstance(b, Complex) else real(a, b)
    if not isinstance(b, Complex):
        return join(real(a.real, b), real(a.imag, b))
    (x, y), (u, v) = (a.real, a.imag), (b.real, b.imag)
    first = real(x, u)
    result = join(first - real(y, v), real(x, v) + real(y, u))
    return result if isinstance(first, Scalar) else Complex(result._pairs)


def _lift(function: Any, conjugated: int | None = None) -> None:
    def lifted(a: Any, b: Any, /, *args: Any, **kwargs: Any) -> Any:
        factors = [as_tensor(x).conj() if number == conjugated else x for number, x in enumerate((a, b))]
        return product(lambda x, y: function(x, y, *args, **kwargs), *factors)

    handles(function)(lifted)


for _function in (np.matmul, np.dot, np.inner, np.outer, np.tensordot, np.kron, np.cross, np.convolve):
    _lift(_function)
for _name in ("matmul", "outer", "tensordot", "cross"):
    _lift(getattr(np.linalg, _name))
for _conjugating in (np.vdot, np.vecdot, np.linalg.vecdot):
    _lift(_conjugating, conjugated=0)
_lift(np.correlate, conjugated=1)
if hasattr(np, "matvec"):  # from NumPy 2.2 on
    _lift(np.matvec)
    _lift(np.vecmat, conjugated=0)


@handles(np.einsum)
def _einsum(*operands: Any, dtype: Any = None, casting: str = "safe", optimize: Any = True) -> Any:
    subscripts, *values = operands if isinstance(operands[0], str) else einsum.spelled(operands)
    arrays = list(map(as_array, values))
    dtype = result_type(*arrays) if dtype is None else np.dtype(dtype)
    for array in arrays:
        check_cast(array, dtype, casting)
    inputs, output, _ = einsum.parse(subscripts, tuple([array.shape for array in arrays]))
    terms = [
        einsum.Term(letters, x.astype(dtype if isinstance(x, Complex) else part_dtype(dtype), copy=False))
        for letters, x in zip(inputs, arrays, strict=True)
    ]
    letters, result = einsum.multiplied(terms, output, optimize, _product_of_terms)
    return by_parts(np.einsum, first=False, operand=1)(f"{letters}->{output}", result)


def _product_of_terms(left: einsum.Term, right: einsum.Term, wanted: str) -> einsum.Term:
    letters = "".join(x for x in dict.fromkeys(wanted) if x in left.letters + right.letters)
    real = functools.partial(np.einsum, f"{left.letters},{right.letters}->{letters}")
    return einsum.Term(letters, product(real, left.array, right.array))

"""Steps that the functions of linear algebra share. As in NumPy, they work in float64 whatever they are given."""

from typing import Any

import numpy as np

from numtape.array.convert import as_tensor, compute
from numtape.array.tensor import Tensor
from numtape.errors import message, unsupported
from numtape.ir import Type
from numtape.ops.linalg.decomposition import Decomposition, Factor
from numtape.ops.linalg.matrices import batch_of
from numtape_kernels.scalar import FLOAT32, FLOAT64

#: NumPy gives its named tuples no public names.
EighResult = type(np.linalg.eigh(np.empty((0, 0))))
QRResult = type(np.linalg.qr(np.empty((0, 0))))
SlogdetResult = type(np.linalg.slogdet(np.empty((0, 0))))
SVDResult = type(np.linalg.svd(np.empty((0, 0))))


def real(value: Any) -> Tensor:
    tensor = as_tensor(value)
    if tensor.dtype.kind == "c":
        raise unsupported("this function of a complex matrix", "Use numpy.linalg, such as its solve or eigh.")
    return tensor


def in_float64(value: Any) -> Any:
    tensor = real(value)
    return tensor if tensor.dtype == FLOAT64 else tensor.astype(FLOAT64)


def matrices(value: Any, *, square: bool = True) -> Any:
    """`value` in float64. Raises as NumPy does unless it is a stack of matrices."""
    tensor = in_float64(value)
    try:
        batch_of(Type(tensor.shape, tensor.dtype), square=square)
    except np.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(message(str(error))) from None
    return tensor


def rounded(result: Tensor, *operands: Tensor) -> Any:
    """`result` in the dtype that `np.linalg` gives for these operands."""
    return result.astype(FLOAT32) if all(x.dtype == FLOAT32 for x in operands) else result


def epsilon(*operands: Tensor) -> float:
    """The precision of that dtype."""
    return float(np.finfo(FLOAT32 if all(x.dtype == FLOAT32 for x in operands) else FLOAT64).eps)


def is_lower(triangle: str) -> bool:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(message("UPLO argument must be 'L' or 'U'"))
    return triangle.upper() == "L"


def mirrored(a: Tensor, lower: bool) -> Any:
    """The symmetric matrix that has this triangle of `a`."""
    is_read = np.tri(a.shape[-1], dtype=bool)
    return np.where(is_read if lower else is_read.T, a, a.mT)


class Factors:
    """Decomposes `a` once. Indexing gives a factor, in which a vector is a single row."""

    def __init__(self, decomposition: Decomposition, a: Tensor) -> None:
        self._decomposition, self._a = decomposition, a
        self._packed = compute(decomposition, a.detach())

    def __getitem__(self, number: int) -> Any:
        return self.through(self._a, number)

    def through(self, a: Tensor, number: int) -> Any:
        """A factor that takes its derivative from this `a`, which must equal the decomposed matrix."""
        return compute(Factor(self._decomposition, number), a, self._packed)

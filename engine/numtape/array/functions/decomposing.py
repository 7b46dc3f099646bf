"""Steps that the functions of linear algebra share. As in NumPy, they work in double precision on any operand."""

import numpy as np

from numtape.array.complex.convert import as_complex, from_parts
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, compute
from numtape.array.lengths import eye, is_dynamic, matched, tri, with_length
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, NDArray
from numtape.errors import message, unsupported
from numtape.ir import Type
from numtape.ir.dimensions import Dim, has_dims
from numtape.ops.linalg.decomposition import Decomposition, Factor
from numtape.ops.linalg.matrices import batch_of
from numtape_kernels.scalar import FLOAT32, FLOAT64

#: NumPy gives its named tuples no public names.
EigResult: type = type(np.linalg.eig(np.empty((0, 0))))
EighResult: type = type(np.linalg.eigh(np.empty((0, 0))))
QRResult: type = type(np.linalg.qr(np.empty((0, 0))))
SlogdetResult: type = type(np.linalg.slogdet(np.empty((0, 0))))
SVDResult: type = type(np.linalg.svd(np.empty((0, 0))))


def real(value: ArrayLike) -> Tensor:
    tensor = as_tensor(value)
    if tensor.dtype.kind == "c":
        raise unsupported("this function of a complex matrix", "Use numpy.linalg, such as its solve or eigh.")
    return tensor


def in_float64(value: ArrayLike) -> Tensor:
    tensor = real(value)
    return tensor if tensor.dtype == FLOAT64 else tensor.astype(FLOAT64)


def squared(a: Tensor) -> Tensor:
    """Matrices that must be square, with one form for their two run-time lengths."""
    if a.ndim < 2 or not has_dims(a._dims[-2:]):
        return a
    size, text = min(a._dims[-2:], key=lambda n: isinstance(n, Dim)), "Last 2 dimensions of the array must be square"
    return with_length(with_length(a, -1, size, text, np.linalg.LinAlgError), -2, size, text, np.linalg.LinAlgError)


def system(a: Tensor, b: Tensor) -> list[Tensor]:
    """Square matrices and right-hand sides, with one form for the number of unknowns."""
    if min(a.ndim, b.ndim) < 2 or not (is_dynamic(a) or is_dynamic(b)):
        return [a, b]
    text = "the right-hand side does not have as many rows as the matrix"
    a, b = matched(text, (squared(a), -2), (b, -2))
    return [with_length(a, -1, a._dims[-2], text) if isinstance(a._dims[-1], Dim) else a, b]


def matrices(value: ArrayLike, *, square: bool = True) -> Tensor:
    """`value` in float64. Raises as NumPy does unless it is a stack of matrices."""
    tensor = squared(in_float64(value)) if square else in_float64(value)
    try:
        batch_of(Type(tensor._dims, tensor.dtype), square=square)
    except np.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(message(str(error))) from None
    return tensor


def rounded(result: Tensor, *operands: Tensor) -> Tensor:
    """`result` in the dtype that `np.linalg` gives for these operands."""
    if not all(x.dtype.char in "fF" for x in operands):
        return result
    return result.astype(np.complex64 if isinstance(result, Complex) else FLOAT32)


def epsilon(*operands: Tensor) -> float:
    """The precision of that dtype."""
    return float(np.finfo(FLOAT32 if all(x.dtype == FLOAT32 for x in operands) else FLOAT64).eps)


def is_lower(triangle: str) -> bool:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(message("UPLO argument must be 'L' or 'U'"))
    return triangle.upper() == "L"


def mirrored(a: Tensor, lower: bool) -> Tensor:
    """The symmetric matrix that has this triangle of `a`."""
    is_read = tri(a._dims[-1], a._dims[-1])
    return np.where(is_read if lower else is_read.T, a, a.mT)


class Factors:
    """Decomposes `a` once. Indexing gives a factor, in which a vector is a single row."""

    def __init__(self, decomposition: Decomposition, a: Tensor) -> None:
        self._decomposition, self._a = decomposition, a
        self._packed = compute(decomposition, a.detach())

    def __getitem__(self, number: int) -> Tensor:
        return self.through(self._a, number)

    def through(self, a: Tensor, number: int) -> Tensor:
        """A factor that takes its derivative from this `a`, which must equal the decomposed matrix."""
        return compute(Factor(self._decomposition, number), a, self._packed)


# A complex matrix is handled as the real one that has the block `[[re, -im], [im, re]]` for each entry.


def embedded(a: ArrayLike, *, square: bool = True) -> Tensor:
    z = as_complex(a).astype(complex, copy=False)
    re, im = matrices(z.real, square=square), z.imag
    blocks = np.stack([np.stack([re, -im], -1), np.stack([im, re], -1)], -3)
    return blocks.reshape(*z.shape[:-2], 2 * z.shape[-2], 2 * z.shape[-1])


def extracted(blocks: Tensor | NDArray) -> Tensor:
    return from_columns(blocks[..., ::2])


def as_columns(b: ArrayLike) -> Tensor:
    """The left half of each block, which is all that a right-hand side needs."""
    z = as_complex(b).astype(complex, copy=False)
    return np.stack([matrices(z.real, square=False), z.imag], -2).reshape(*z.shape[:-2], 2 * z.shape[-2], z.shape[-1])


def from_columns(columns: Tensor | NDArray) -> Complex:
    return from_parts(columns[..., ::2, :], columns[..., 1::2, :])


def hermitian_from(a: ArrayLike, lower: bool) -> Tensor:
    """The Hermitian matrix that has this triangle of `a`, and the real part of its diagonal."""
    z = as_complex(a)
    n = matrices(z.real)._dims[-1]
    is_read = tri(n, n) if lower else tri(n, n).T
    return np.where(eye(n, bool), z.real, np.where(is_read, z, z.mT.conj()))

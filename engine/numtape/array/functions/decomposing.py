"""Steps that the functions of linear algebra share. As in NumPy, they work in double precision on any operand."""

import numpy as np

from numtape.array.complex.convert import as_complex, from_parts
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_tensor, compute
from numtape.array.ragged.alignment import moved
from numtape.array.ragged.array import assemble, disassemble, filled, refusal
from numtape.array.ragged.axes import Axis
from numtape.array.tensor import Tensor
from numtape.array.types import ArrayLike, NDArray
from numtape.errors import message, unsupported
from numtape.ir import Type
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


def matrices(value: ArrayLike, *, square: bool = True) -> Tensor:
    """`value` in float64. Raises as NumPy does unless it is a stack of matrices."""
    tensor = in_float64(value)
    try:
        batch_of(Type(tensor.shape, tensor.dtype), square=square)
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
    is_read = np.tri(a.shape[-1], dtype=bool)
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
    n = matrices(z.real).shape[-1]
    is_read = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    return np.where(np.eye(n, dtype=bool), z.real, np.where(is_read, z, z.mT.conj()))


def ragged_right_side(b: ArrayLike, frame: Axis) -> tuple[Tensor, tuple[Axis, ...]]:
    """`b` with its rows in the frame, and its other axes."""
    padded, axes = disassemble(b)
    if len(axes) not in (1, 2):
        raise refusal("a right-hand side that is no vector or matrix")
    return filled(assemble(moved(padded, 0, axes[0], frame), (frame, *axes[1:])), 0), axes[1:]

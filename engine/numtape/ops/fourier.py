"""Discrete Fourier transforms along one axis. Complex operands and results are real, with a last axis of 2.

Each is linear over the reals, and its transpose is the opposite transform with the opposite norm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from numtape.ir import Array, Node, Type, constant
from numtape.ops.elementwise import AsType, where
from numtape.ops.erasure import size_of
from numtape.ops.indices import Arange
from numtape.ops.linear import Linear, Reshape
from numtape.ops.pairs import complex_view, pairs_view
from numtape.ops.primitive import Library
from numtape_kernels.library import fourier
from numtape_kernels.library.routine import Routine
from numtape_kernels.scalar import INT64

Norm: TypeAlias = Literal["backward", "ortho", "forward"]

OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


@dataclass(frozen=True)
class Fourier(Linear, Library):
    #: The length of the signal. Operands have been cut or padded to fit it.
    n: int
    #: Counted from the end, and without the axis of the pairs.
    axis: int
    norm: Norm

    def routine(self, *operands: Type) -> Routine:
        return fourier.Fourier(self.name, self.axis, self.norm)

    def _resized(self, shape: tuple[int, ...], before: int, after: int) -> tuple[int, ...]:
        if shape[self.axis] != before:
            raise ValueError(f"{self} needs {before} elements along its axis, not shape {shape}")
        return (*shape[: self.axis], after, *shape[len(shape) + self.axis + 1 :])

    def _multiplicity(self, like: Node) -> Node:
        """How often each term of the half spectrum occurs in the whole."""
        terms = Reshape((self.n // 2 + 1, *[1] * -self.axis))(Arange(0, 2, self.n // 2 + 1)())
        return AsType(like.dtype)(where(terms.eq(0) | terms.eq(size_of(self.n)), constant(1, INT64), 2))


@dataclass(frozen=True)
class Fft(Fourier):
    name = "fft"

    def infer(self, *operands: Type) -> Type:
        return Type((*self._resized(operands[0].shape[:-1], self.n, self.n), 2), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return pairs_view(getattr(np.fft, self.name)(complex_view(operands[0]), self.n, self.axis, self.norm))

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return (Fft if isinstance(self, Ifft) else Ifft)(self.n, self.axis, OPPOSITE[self.norm])(cotangent)


@dataclass(frozen=True)
class Ifft(Fft):
    name = "ifft"


@dataclass(frozen=True)
class Rfft(Fourier):
    name = "rfft"

    def infer(self, *operands: Type) -> Type:
        return Type((*self._resized(operands[0].shape, self.n, self.n // 2 + 1), 2), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return pairs_view(np.fft.rfft(operands[0], self.n, self.axis, self.norm))

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return Irfft(self.n, self.axis, OPPOSITE[self.norm])(cotangent / self._multiplicity(cotangent))


@dataclass(frozen=True)
class Irfft(Fourier):
    name = "irfft"

    def infer(self, *operands: Type) -> Type:
        return Type(self._resized(operands[0].shape[:-1], self.n // 2 + 1, self.n), operands[0].dtype)

    def evaluate(self, *operands: Array) -> Array:
        return np.fft.irfft(complex_view(operands[0]), self.n, self.axis, self.norm)

    def transpose(self, cotangent: Node, operands: Sequence[Node], position: int) -> Node:
        return Rfft(self.n, self.axis, OPPOSITE[self.norm])(cotangent) * self._multiplicity(cotangent)

"""Matrix functions, such as the exponential, whose derivatives of every order are the same op with more operands."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from numtape.errors import unsupported
from numtape.ir import Array, Node, Type
from numtape.ops.linalg.lapack import scipy_linalg
from numtape.ops.linalg.matrices import batch_of, each_matrix
from numtape.ops.primitive import Library
from numtape_kernels.library import exponential
from numtape_kernels.library.routine import Routine

#: A real result may come with an imaginary part of this relative size, from a complex Schur form.
_STRAY = 1e-10


class Gradient(Library):
    """`op(a)` is the gradient of a scalar function of a square matrix. `op(a, *directions)` is its derivative.

    The derivatives of a scalar function are symmetric in their directions, so each is its own transpose.
    """

    def of_finite(self, a: Array, *directions: Array) -> Array:
        """The result for stacks that have one batch axis, at least one element, and no infinity or NaN."""
        raise NotImplementedError

    def infer(self, *operands: Type) -> Type:
        batch_of(operands[0])
        if any(operand != operands[0] for operand in operands):
            raise TypeError(f"{self.name} needs directions of the matrix's own type")
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        result = np.full(operands[0].shape, np.nan)
        is_finite = np.logical_and.reduce([np.isfinite(operand).all((-2, -1)) for operand in operands])
        if result.size and is_finite.any():
            with np.errstate(all="ignore"):
                result[is_finite] = self.of_finite(*[operand[is_finite] for operand in operands])
        return result

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node:
        terms = [self._along(i, operands, tangent) for i, tangent in enumerate(tangents) if tangent is not None]
        return functools.reduce(operator.add, terms)

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [self._along(i, operands, cotangent) if want else None for i, want in enumerate(wanted)]

    def _along(self, position: int, operands: Sequence[Node], direction: Node) -> Node:
        a, *directions = operands
        return self(a, *(x for i, x in enumerate(directions, 1) if i != position), direction)


@dataclass(frozen=True)
class ExpmOfTranspose(Gradient):
    """It is the gradient of `trace(expm(a))`."""

    name = "expm"

    def routine(self, *operands: Type) -> Routine:
        return exponential.ExpmOfTranspose(len(operands) - 1)

    def of_finite(self, a: Array, *directions: Array) -> Array:
        return each_matrix(_derivative, a.mT, *[direction.mT for direction in directions])


def _derivative(a: Array, *directions: Array) -> Array:
    if not directions:
        return scipy_linalg().expm(a)
    first, *others = directions
    if not others:
        return scipy_linalg().expm_frechet(a, first, compute_expm=False, check_finite=False)
    return _in_the_corner(_derivative, a, first, *others)


def _in_the_corner(derivative: Callable[..., Array], a: Array, first: Array, *others: Array) -> Array:
    """A function of [[a, e], [0, a]] has its derivative along `e` in the corner. A large `e` would add squarings."""
    _, exponent = np.frexp(np.abs(first).max())
    doubled = np.block([[a, np.ldexp(first, -exponent)], [np.zeros_like(a), a]])
    whole = derivative(doubled, *[np.kron(np.eye(2), other) for other in others])
    return np.ldexp(whole[: len(a), len(a) :], exponent)


@dataclass(frozen=True)
class PrincipalOfTranspose(Gradient):
    """The square root or the logarithm, by SciPy's name for it. Each is the gradient of a trace, as `expm` is."""

    function: str
    name = "matrix_function"
    may_raise = True

    def __str__(self) -> str:
        return self.function

    def of_finite(self, a: Array, *directions: Array) -> Array:
        return each_matrix(self._derivative, a.mT, *[direction.mT for direction in directions])

    def _derivative(self, a: Array, *directions: Array) -> Array:
        if directions:
            return _in_the_corner(self._derivative, a, *directions)
        result: Array = getattr(scipy_linalg(), self.function)(a)
        if np.abs(result.imag).max() > _STRAY * np.abs(result.real).max():
            raise unsupported(f"{self.function} of a matrix with a negative eigenvalue", "Use numpy.linalg.eig.")
        return result.real

"""The record of an elementwise op, and the few that every derivative rule leans on."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from numtape.ir import Array, DType, Node, Type, constant, emit
from numtape.ir.node import Operand
from numtape.ops.primitive import Point, Pointwise, Source
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr

#: Takes the result and then the operands. Gives the partial derivative for one operand, or else a
#: function that applies it to a tangent. None stands for a partial that is zero everywhere.
Partial: TypeAlias = Callable[..., Node | float | Callable[[Node], Node]] | None

#: The op for each NumPy or SciPy ufunc that is a primitive.
UFUNCS: dict[np.ufunc, "Elementwise"] = {}


class Elementwise(Pointwise):
    """Operands broadcast, and share one dtype. A Python number as an operand takes that dtype."""

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Array],
        body: Callable[..., Expr],
        partials: Sequence[Partial],
        result: DType | None = None,
    ) -> None:
        self.name = name
        self.evaluate = evaluate  # type: ignore[method-assign]
        self.body = body
        self._partials = partials
        self._result = result

    def __call__(self, *operands: Operand) -> Node:
        dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Node))
        return emit(self, *[x if isinstance(x, Node) else constant(x, dtype) for x in operands])

    def infer(self, *operands: Type) -> Type:
        shape = operands[0].shape
        if any(operand.shape != shape for operand in operands):
            shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        return Type(shape, self._infer_dtype(*(operand.dtype for operand in operands)))

    def _infer_dtype(self, *dtypes: DType) -> DType:
        if any(dtype != dtypes[0] for dtype in dtypes):
            raise TypeError(f"{self.name} needs operands of one dtype, not {dtypes}")
        return dtypes[0] if self._result is None else self._result

    def element(self, point: Point, *operands: Source) -> Expr:
        return self.body(*(operand.broadcast(point) for operand in operands))

    @functools.cache  # noqa: B019 (ops live as long as the process)
    def cost(self, *dtypes: DType) -> int:
        """Roughly how many simple instructions one element takes."""
        operands = [scalar.make("operand", dtype, attr=slot) for slot, dtype in enumerate(dtypes)]
        return scalar.cost(expr for expr in scalar.walk([self.body(*operands)]) if expr.op != "operand")

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        terms = [self._along(i, out, operands, t) for i, t in enumerate(tangents) if t is not None]
        nonzero = [term for term in terms if term is not None]
        return functools.reduce(operator.add, nonzero) if nonzero else None

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        # The Jacobian is diagonal, and so its own transpose.
        return [self._along(i, out, operands, cotangent) if want else None for i, want in enumerate(wanted)]

    def _along(self, position: int, out: Node, operands: Sequence[Node], derivative: Node) -> Node | None:
        rule = self._partials[position] if self._partials else None
        if rule is None:
            return None
        partial = rule(out, *operands)
        if isinstance(partial, Node):
            return chain(derivative, partial)
        if callable(partial):
            return partial(derivative)
        # A plain negation would turn a zero derivative into -0.0, which the optimizer leaves alone.
        return derivative if partial == 1 else chain(derivative, -1) if partial == -1 else derivative * partial


def ufunc(
    function: np.ufunc, body: Callable[..., Expr], *partials: Partial, result: DType | None = None
) -> Elementwise:
    """Define the op for a ufunc. With no partials it is piecewise constant."""
    op = UFUNCS[function] = Elementwise(function.__name__, function, body, partials, result)
    Node.operators[op.name] = op
    return op


def _chain(derivative: Array, partial: Array) -> Array:
    product = derivative * partial
    if np.count_nonzero(derivative) == derivative.size if derivative.ndim else derivative:
        return product
    return np.where(derivative == 0, 0, product)


def _times(factor: Node) -> Callable[[Node], Node]:
    return lambda derivative: chain_both(derivative, factor)


# Note: the zero-absorbing product.
# A derivative that is exactly zero stays zero, even against an infinite or NaN partial. So a value
# that `where` discards cannot poison a gradient, and removing a zero adjoint changes no result.
# Its own derivative is the product rule. Differentiating through the test for zero instead would
# lose the Hessian wherever a residual happens to be zero.
chain = Elementwise(
    "chain",
    _chain,
    lambda derivative, partial: scalar.select(derivative.eq(0), 0, derivative * partial),
    [lambda out, derivative, partial: partial, lambda out, derivative, partial: _times(derivative)],
)

#: The product of two derivatives, either of which absorbs.
chain_both = Elementwise(
    "chain_both",
    lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    lambda a, b: scalar.select(a.eq(0) | b.eq(0), 0, a * b),
    [lambda out, a, b: _times(b), lambda out, a, b: _times(a)],
)


class _Where(Elementwise):
    def _infer_dtype(self, *dtypes: DType) -> DType:
        if dtypes[0] != BOOL:
            raise TypeError(f"where needs a boolean condition, not {dtypes[0]}")
        return super()._infer_dtype(*dtypes[1:])


where: Elementwise = _Where(
    "where",
    np.where,
    scalar.select,
    [
        None,
        lambda out, condition, x, y: lambda t: where(condition, t, 0),
        lambda out, condition, x, y: lambda t: where(condition, 0, t),
    ],
)


@dataclass(frozen=True)
class AsType(Pointwise):
    dtype: DType
    name = "astype"

    def infer(self, *operands: Type) -> Type:
        return Type(operands[0].shape, self.dtype)

    def evaluate(self, *operands: Array) -> Any:
        return operands[0].astype(self.dtype)

    def element(self, point: Point, *operands: Source) -> Expr:
        return operands[0].at(point).astype(self.dtype)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        return None if tangents[0] is None else self(tangents[0])

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node]:
        return [AsType(operands[0].dtype)(cotangent)]

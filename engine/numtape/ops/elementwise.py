"""The record of an elementwise op, and the few that every derivative rule leans on."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from numtape.ir import Array, DType, Node, Type, constant, emit
from numtape.ir.dimensions import broadcast_shapes
from numtape.ir.node import Operand
from numtape.ops.links import Slope, linked
from numtape.ops.primitive import Point, Pointwise, Source
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, Expr

#: Takes the result and then the operands. Gives the partial derivative for one operand, or else a
#: function that applies it to a tangent. None stands for a partial that is zero everywhere.
Partial: TypeAlias = Callable[..., Node | Slope | float | Callable[[Node], Node]] | None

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
            shape = broadcast_shapes(*(operand.shape for operand in operands))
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
        terms = list(filter(None, self._terms(out, operands, tangents)))
        return functools.reduce(operator.add, terms) if terms else None

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        # The Jacobian is diagonal, and so its own transpose.
        return self._terms(out, operands, [cotangent if want else None for want in wanted])

    def _terms(self, out: Node, operands: Sequence[Node], derivatives: Sequence[Node | None]) -> list[Node | None]:
        """Each operand's partial, applied to the derivative in its position."""
        is_alone = sum(map(bool, derivatives)) == 1
        terms: list[Node | None] = [None] * len(operands)
        for position, (rule, derivative) in enumerate(zip(self._partials, derivatives, strict=False)):
            if rule is not None and derivative is not None:
                terms[position] = _applied(rule(out, *operands), derivative, None if is_alone else (out, position))
        return terms


def _applied(
    partial: Node | Slope | float | Callable[[Node], Node], derivative: Node, among: tuple[Node, int] | None
) -> Node:
    if isinstance(partial, Node | Slope):
        return linked(derivative, partial, among)
    if callable(partial):
        return partial(derivative)
    if partial == 1:
        return derivative
    return linked(derivative, Slope(constant(partial, derivative.dtype), is_linear=True))


def ufunc(
    function: np.ufunc,
    body: Callable[..., Expr],
    *partials: Partial,
    result: DType | None = None,
    kind: type[Elementwise] = Elementwise,
) -> Elementwise:
    """Define the op for a ufunc. With no partials it is piecewise constant."""
    op = UFUNCS[function] = kind(function.__name__, function, body, partials, result)
    return op


class Conditional(Elementwise):
    """Its first operand is a condition."""

    def _infer_dtype(self, *dtypes: DType) -> DType:
        if dtypes[0] != BOOL:
            raise TypeError(f"{self.name} needs a boolean condition, not {dtypes[0]}")
        return super()._infer_dtype(*dtypes[1:])


where: Elementwise = Conditional(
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

"""A whole compiled function as one op, for a tape that runs the rest of its ops one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from numtape.ir import Array, Graph, Node, Type
from numtape.ops.custom import Mode
from numtape.ops.primitive import Expandable


class Code(Protocol):
    graph: Graph

    def run(self, *operands: Array) -> Array: ...

    def batched(self, size: int, are_batched: tuple[bool, ...]) -> "Code":
        """With so many lanes in the result, and in these operands."""

    def derivative(
        self, mode: Mode, moving: Sequence[bool], operands: Sequence[Node], seeds: Sequence[Node]
    ) -> list[Node | None]:
        """Emit the tangent of the result, or the adjoints of the moving operands."""


@dataclass(frozen=True, eq=False)
class Program(Expandable):
    """Its derivatives are programs too. They compute again what they need, so the tape keeps only the operands."""

    code: Code
    name = "program"

    def infer(self, *operands: Type) -> Type:
        return self.code.graph.outputs[0].type

    def evaluate(self, *operands: Array) -> Array:
        return self.code.run(*operands)

    def expand(self, *operands: Node) -> Node:
        return self.code.graph.inline(operands)[0]

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        moving = [tangent is not None for tangent in tangents]
        return self.code.derivative("forward", moving, operands, list(filter(None, tangents)))[0]

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        adjoints = iter(self.code.derivative("reverse", wanted, operands, [cotangent]))
        return [next(adjoints) if want else None for want in wanted]

    def __str__(self) -> str:
        return self.name


class Sealed(Program):
    """An iteration whose trips differ widely from one lane to the next, and whose state is large. Lanes take turns."""

    name = "sealed"

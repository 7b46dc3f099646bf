"""What every op offers to autodiff and to the compiler. In derivatives, None is the symbolic zero."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from numtape.ir import Graph, Node, Op, Shape, Type, replace_ops
from numtape_kernels.library.routine import Routine
from numtape_kernels.nest import Combine, Index
from numtape_kernels.scalar import Expr

Point: TypeAlias = tuple[Index, ...]

#: A term of an operand's adjoint. A sparse one is a function that adds the term to the total so
#: far, so that reading one element costs O(1) on the way back too.
Contribution: TypeAlias = Node | Callable[[Node | None], Node] | None


class Source(NamedTuple):
    """An operand as a kernel sees it."""

    shape: Shape
    at: Callable[[Point], Expr]

    def broadcast(self, point: Point) -> Expr:
        """The element that NumPy's broadcasting pairs with `point`."""
        trailing = point[len(point) - len(self.shape) :]
        return self.at(tuple(Index() if n == 1 else i for n, i in zip(self.shape, trailing, strict=True)))


class Primitive(Op):
    """An op gives `jvp`. Unless it also gives `vjp`, autodiff derives that by transposing `jvp`."""

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        """The tangent of `out`, or a value that broadcasts to it. At least one tangent is not zero."""
        raise NotImplementedError

    def vjp(
        self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]
    ) -> Sequence[Contribution] | None:
        """The contribution to each wanted operand, before broadcasting is undone. None if not written out."""
        return None


class Pointwise(Primitive):
    """An op that can give any one element of its result without the others, and so fuses with its users."""

    def element(self, point: Point, *operands: Source) -> Expr:
        raise NotImplementedError


class Terms(NamedTuple):
    """One term at each point of `shape`. Merging them along the `combined` axes gives a result."""

    shape: Shape
    combined: tuple[int, ...]
    combine: Combine
    at: Callable[[Point], Expr]

    @property
    def per_element(self) -> int:
        return math.prod(self.shape[axis] for axis in self.combined)


class Contraction(Primitive):
    """An op that merges many terms into each element of its result."""

    def terms(self, *operands: Source) -> Terms:
        raise NotImplementedError


class Expandable(Primitive):
    """An op that is differentiated as a whole, and compiled as the ordinary ops that it expands to."""

    def expand(self, *operands: Node) -> Node:
        """Emit the result. Nothing differentiates these ops, so they may pivot and discard freely."""
        raise NotImplementedError


def expand_all(graph: Graph, kinds: tuple[type[Expandable], ...] = (Expandable,)) -> Graph:
    """`graph` without these ops, to which others may expand in turn. It is the same object if it has none."""

    def expansion(node: Node, operands: tuple[Node, ...]) -> Node:
        assert isinstance(node.op, Expandable)
        return node.op.expand(*operands)

    while (further := replace_ops(graph, lambda node: isinstance(node.op, kinds), expansion)) is not graph:
        graph = further
    return graph


class Library(Primitive):
    """An op that is an algorithm of its own. It runs with BLAS held to one thread.

    It acts on the trailing axes. The leading ones are a batch, which every operand and the result have alike.
    `evaluate` gives a new array, and writes to no operand.
    """

    #: The text of the `LinAlgError`, if rounding can decide whether it raises one.
    failure = ""

    def routine(self, *operands: Type) -> Routine | None:
        """What compiled code calls on the CPU. Without one, and on a GPU, it calls `evaluate` through Python."""
        return None

"""A function in the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

from numtape.errors import message
from numtape.ir.dot import Marks, dot, svg
from numtape.ir.node import Node, emit
from numtape.ir.text import lines
from numtape.ir.types import Array

#: Beyond this many nodes a picture takes too long to lay out, and says too little.
_SHOWN_NODES = 1000


class Graph:
    """Inputs, then nodes in the order in which they run, then outputs.

    `str(graph)`, `to_dot`, `count` and `loops` are public. The rest may change between releases.
    """

    #: Asks the optimizer and fusion, of which the IR knows nothing, what `to_dot` is to show.
    marked: ClassVar[Callable[[Graph, bool, bool], tuple[Graph, Marks]]]
    #: The graph that `trace` optimized to get this one.
    source: Graph | None = None

    def __init__(self, inputs: Iterable[Node], nodes: Iterable[Node], outputs: Iterable[Node]) -> None:
        self.inputs = tuple(inputs)
        self.nodes = tuple(nodes)
        self.outputs = tuple(outputs)

    def count(self, name: str) -> int:
        """How many nodes, nested ones included, apply the op with this name, such as "cos" or "matmul"."""
        return sum(node.op.name == name for node in self.walk())

    def loops(self) -> list[Any]:
        """The loops in order, each before those inside it. Each has `num_carries`, which omits the counter."""
        return [node.op for node in self.walk() if node.op.region is not None and node.op.name == "loop"]

    def to_dot(self, *, kernels: bool = False, removed: bool = False) -> str:
        """The graph in Graphviz's DOT language.

        With `kernels`, the nodes that fuse into one kernel form a cluster. With `removed`, it is the
        graph before optimization, and what the optimizer removes is grey and bears the reason.
        """
        return dot(*self.marked(kernels, removed)) if kernels or removed else dot(self, Marks())

    def _repr_svg_(self) -> str | None:
        """What a notebook shows. With None it shows the `repr`."""
        return svg(self.to_dot()) if sum(1 for _ in self.walk()) <= _SHOWN_NODES else None

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            if node.op.region is not None:
                yield from node.op.region.walk()

    def inline(self, arguments: Sequence[Node], *, keeps_sites: bool = True) -> list[Node]:
        """Emit this graph's nodes, applied to `arguments`, and return its outputs. They may take the builder's site."""
        new = dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            new[node] = emit(
                node.op, *[new[operand] for operand in node.inputs], site=node.site if keeps_sites else None
            )
        return [new[node] for node in self.outputs]

    def evaluate(self, arguments: Sequence[Array]) -> list[Array]:
        """The outputs, computed by NumPy one node at a time. An error says which line of the user's it is from."""
        values = dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            try:
                values[node] = node.op.evaluate(*[values[operand] for operand in node.inputs])
            except (IndexError, ValueError) as error:
                if node.op.region is not None:
                    raise
                raise type(error)(message(str(error), site=node.site)) from None
        return [values[node] for node in self.outputs]

    def __str__(self) -> str:
        return "\n".join(lines(self))

    def __repr__(self) -> str:
        return f"<Graph: {len(self.inputs)} inputs, {len(self.nodes)} nodes, {len(self.outputs)} outputs>"

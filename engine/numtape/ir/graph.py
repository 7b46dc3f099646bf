"""A function in the IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numtape.errors import message
from numtape.ir.node import Builder, Node, emit
from numtape.ir.text import lines
from numtape.ir.types import Array


class Graph:
    """Inputs, then nodes in the order in which they run, then outputs."""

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

    def on(self, inputs: Sequence[Node]) -> Graph:
        """A copy with these inputs."""
        with Builder() as builder:
            outputs = self.inline(inputs)
        return Graph(inputs, builder.nodes, outputs)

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

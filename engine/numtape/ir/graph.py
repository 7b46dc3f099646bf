"""A function in the IR, and its text form."""

from collections.abc import Iterable, Iterator

import numpy as np

from numtape.ir.node import Constant, Node

_SHOWN_ELEMENTS = 8


class Graph:
    """Inputs, then nodes in the order in which they run, then outputs.

    `str(graph)` and `count` are public. The attributes may change between releases.
    """

    def __init__(self, inputs: Iterable[Node], nodes: Iterable[Node], outputs: Iterable[Node]) -> None:
        self.inputs = tuple(inputs)
        self.nodes = tuple(nodes)
        self.outputs = tuple(outputs)

    def count(self, name: str) -> int:
        """How many nodes apply the op with this name, such as "cos" or "matmul"."""
        return sum(node.op.name == name for node in self.nodes)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def __repr__(self) -> str:
        return f"<Graph: {len(self.inputs)} inputs, {len(self.nodes)} nodes, {len(self.outputs)} outputs>"

    def _lines(self) -> Iterator[str]:
        names = {node: f"x{number}" for number, node in enumerate(self.inputs)}
        yield f"graph({', '.join(f'{names[node]}: {node.type}' for node in self.inputs)}):"
        shown = 0
        for node in self.nodes:
            if isinstance(node.op, Constant) and node.shape == ():
                names[node] = str(node.op.data)
                continue
            names[node] = f"v{shown}"
            shown += 1
            operands = _contents(node.op) if isinstance(node.op, Constant) else map(names.get, node.inputs)
            yield f"  {names[node]}: {node.type} = {node.op}({', '.join(map(str, operands))})"
        yield f"  return {', '.join(names[node] for node in self.outputs)}".rstrip()


def _contents(constant: Constant) -> list[object]:
    elements = list(np.asarray(constant.data).flat[:_SHOWN_ELEMENTS])
    return elements if constant.data.size <= _SHOWN_ELEMENTS else [*elements, "..."]

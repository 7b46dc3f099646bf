"""The canonical text of a graph. Names come from positions alone."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from numtape.ir.node import Constant, Result

if TYPE_CHECKING:
    from numtape.ir.graph import Graph

_SHOWN_ELEMENTS = 8


def lines(graph: Graph) -> Iterator[str]:
    return _lines(graph, "graph", "", itertools.count(), itertools.count())


def _lines(graph: Graph, title: str, indent: str, inputs: Iterator[int], values: Iterator[int]) -> Iterator[str]:
    names = {node: f"x{next(inputs)}" for node in graph.inputs}
    yield f"{indent}{title}({', '.join(f'{names[node]}: {node.type}' for node in graph.inputs)}):"
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Constant) and node.shape == ():
            names[node] = str(op.data)
        elif isinstance(op, Result):
            names[node] = f"{names[node.inputs[0]]}.{op.number}"
        else:
            names[node] = f"v{next(values)}"
            operands = contents(op) if isinstance(op, Constant) else [names[operand] for operand in node.inputs]
            typed = names[node] if op.region is not None else f"{names[node]}: {node.type}"
            yield f"{indent}  {typed} = {op}({', '.join(operands)})"
            if op.region is not None:
                yield from _lines(op.region, "body", indent + "    ", inputs, values)
    yield f"{indent}  return {', '.join(names[node] for node in graph.outputs)}".rstrip()


def contents(constant: Constant) -> list[str]:
    elements = list(map(str, np.asarray(constant.data).flat[:_SHOWN_ELEMENTS]))
    return elements if constant.data.size <= _SHOWN_ELEMENTS else [*elements, "..."]

"""The one intermediate representation: ordered, typed SSA. Tapes, traces and adjoints all use it."""

from numtape.ir.graph import Graph
from numtape.ir.node import INPUT, Builder, Constant, Node, Op, constant, emit
from numtape.ir.types import Array, DType, Shape, Type
from numtape.ir.verify import verify

__all__ = [
    "INPUT",
    "Array",
    "Builder",
    "Constant",
    "DType",
    "Graph",
    "Node",
    "Op",
    "Shape",
    "Type",
    "constant",
    "emit",
    "verify",
]

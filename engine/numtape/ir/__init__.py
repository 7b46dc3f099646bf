"""The one intermediate representation: ordered, typed SSA. Tapes, traces and adjoints all use it."""

from numtape.ir.graph import Graph
from numtape.ir.node import INPUT, Builder, Constant, Input, Located, Node, Op, Result, constant, emit
from numtape.ir.rewriter import Rewriter, replace_ops
from numtape.ir.types import SEVERAL, UNBOUNDED, Array, DType, Shape, Type
from numtape.ir.verify import verify

"""Ops, the nodes that apply them, and the builder that collects nodes in order."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from numtape.errors import Site
from numtape.ir.types import SEVERAL, Array, DType, Shape, Type

if TYPE_CHECKING:
    from numtape.ir.graph import Graph

Operand: TypeAlias = "Node | float"


class Op:
    """A primitive together with its parameters. Equal ops on the same operands give equal results."""

    name: str
    #: The graph that this op runs, if it has one. A region reads nothing but its own inputs.
    region: Graph | None = None
    #: How many of its region's outputs are fed back into the inputs that follow the first.
    carried: int
    #: False for an op that is made anew for each use. Remembering it would only hold on to its memory.
    is_reusable: bool = True
    #: Whether some values of its operands are an error.
    may_raise: bool = False

    def infer(self, *operands: Type) -> Type:
        """The type of the result. Raises if the operands do not fit."""
        raise NotImplementedError

    def evaluate(self, *operands: Array) -> Array:
        """The result, computed by NumPy."""
        raise NotImplementedError

    def with_region(self, region: Graph) -> Op:
        """The same op around another region, if it has one."""
        raise NotImplementedError

    def __call__(self, *operands: Node) -> Node:
        return emit(self, *operands)

    def __str__(self) -> str:
        fields = getattr(self, "__dataclass_fields__", ())
        parameters = ", ".join(str(getattr(self, name)) for name in fields)
        return f"{self.name}[{parameters}]" if parameters else self.name


@dataclass(frozen=True)
class Input(Op):
    """The op of a node whose value comes from outside its graph, with what is known about that value."""

    #: An integer never leaves this closed range.
    bounds: tuple[int, int] | None = None
    #: It only lists or counts a loop's iterations, and so is no part of the loop's state.
    is_bookkeeping: bool = False
    #: What the user calls it, for pictures.
    label: str | None = field(default=None, compare=False)
    name = "input"


INPUT = Input()


@dataclass(frozen=True)
class Result(Op):
    """One result of a node that has several."""

    number: int
    type: Type
    name = "result"

    def infer(self, *operands: Type) -> Type:
        if operands != (SEVERAL,):
            raise TypeError(f"{operands} has no results to pick from")
        return self.type

    def evaluate(self, *operands: Array) -> Array:
        return operands[0][self.number]


class Constant(Op):
    """Data that nothing changes. Small constants are equal by content, and large ones by identity."""

    name = "constant"
    _SMALL = 1024

    def __init__(self, data: Array) -> None:
        self.data = data
        self._key = (data.dtype, data.shape, data.tobytes()) if data.size <= self._SMALL else id(data)
        self.is_reusable = data.size <= self._SMALL

    def infer(self, *operands: Type) -> Type:
        return Type(self.data.shape, self.data.dtype)

    def evaluate(self, *operands: Array) -> Array:
        return self.data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@functools.cache
def _op_for(ufunc: np.ufunc) -> Callable[..., Node]:
    from numtape.ops.elementwise import UFUNCS  # the IR's only use of an op, whose own rules need these operators

    return UFUNCS[ufunc]


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[..., Node]:
    def method(self: Node, *others: Operand) -> Node:
        return _op_for(ufunc)(*others, self) if reflected else _op_for(ufunc)(self, *others)

    return method


class Node:
    """One application of an op, which is also its result. `==` is identity."""

    __slots__ = ("inputs", "op", "site", "type")
    __array_ufunc__ = None  # `np.float32(2) * node` must reach `__rmul__`

    def __init__(self, op: Op, inputs: tuple[Node, ...], type: Type, site: Site | None = None) -> None:
        self.op = op
        self.inputs = inputs
        self.type = type
        self.site = site

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def size(self) -> int:
        return self.type.size

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __lt__, __gt__ = _operator(np.less), _operator(np.greater)
    __and__, __or__ = _operator(np.bitwise_and), _operator(np.bitwise_or)
    __floordiv__ = _operator(np.floor_divide)
    __neg__, __invert__ = _operator(np.negative), _operator(np.invert)
    eq, ne = _operator(np.equal), _operator(np.not_equal)

    def __repr__(self) -> str:
        return f"<{self.op}: {self.type}>"


class _Active(threading.local):
    builder: Builder | None = None


_active = _Active()


class Builder:
    """While entered, receives the nodes that calls of ops emit in this thread."""

    _outer: Builder | None

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        #: Given to each new node.
        self.site: Site | None = None

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        node = Node(op, inputs, op.infer(*[operand.type for operand in inputs]), self.site)
        self.nodes.append(node)
        return node

    def __enter__(self) -> Self:
        self._outer, _active.builder = _active.builder, self
        return self

    def __exit__(self, *_: object) -> None:
        _active.builder = self._outer


def emit(op: Op, *inputs: Node, site: Site | None = None) -> Node:
    """Add a node to the current builder. A `site` holds for the nodes that follow too."""
    builder = _active.builder
    assert builder is not None, "ops emit nodes only inside a Builder"
    builder.site = site or builder.site
    return builder.add(op, inputs)


class Located:
    """While entered, the current builder gives this site to its nodes. None keeps the one that it has."""

    def __init__(self, site: Site | None) -> None:
        self._site = site

    def __enter__(self) -> None:
        builder = _active.builder
        assert builder is not None, "ops emit nodes only inside a Builder"
        self._builder, self._before = builder, builder.site
        builder.site = self._site or builder.site

    def __exit__(self, *_: object) -> None:
        self._builder.site = self._before


def constant(value: Any, dtype: DType) -> Node:
    """Emit a scalar."""
    return emit(Constant(np.dtype(dtype).type(value)))

"""The one op of control flow. Counted loops, while loops, branches and checkpoints are all forms of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from numtape.ir import INPUT, SEVERAL, Array, Builder, Graph, Input, Node, Op, Result, Type, constant, emit
from numtape.ops.primitive import Point, Pointwise, Source
from numtape_kernels import scalar
from numtape_kernels.scalar import BOOL, INT64, Expr

INDEX = Type((), INT64)
_SHALLOW = 4


@dataclass(frozen=True, eq=False)
class Loop(Op):
    """`loop(trips, *initial, *invariants)` runs its body `trips` times, and its results are the final carries.

    The body takes `(counter, *carries, *invariants)` and gives the next carries. The counter starts
    at 0. A loop that `stops_early` gives one more output, and ends when that is false. Its first
    carry counts its trips.

    There is no other state. What `scan` stacks, and what a derivative saves, is an array that is
    carried and written at the counter. A branch is a loop of at most one trip.
    """

    region: Graph = field()  # unlike other ops', it has no default
    carried: int
    name: Literal["loop", "cond", "checkpoint"] = "loop"
    stops_early: bool = False
    #: The derivative runs this loop again, instead of having it keep anything.
    recomputes: bool = False
    #: This loop computes all that the other does, on the same operands, and has further carries.
    extends: Loop | None = None
    #: If it is also the loop that this extends, this one takes it in chunks, and has its trips after its invariants.
    chunks_of: Loop | None = None
    #: Its iterations only add to its carries, or change elements that no other touches. So they may run in any order.
    is_independent: bool = False
    #: It undoes another, and computes only adjoints.
    is_reverse: bool = False
    #: Each iteration is a task for a thread. Only the last pass before lowering makes such a loop.
    is_parallel: bool = False
    is_reusable = False

    @property
    def num_carries(self) -> int:
        """How many values of state pass from one iteration to the next."""
        return sum(not known(carry).is_bookkeeping for carry in self.carries)

    @property
    def counter(self) -> Node:
        return self.region.inputs[0]

    @property
    def carries(self) -> tuple[Node, ...]:
        return self.region.inputs[1 : 1 + self.carried]

    @property
    def invariants(self) -> tuple[Node, ...]:
        return self.region.inputs[1 + self.carried :]

    @property
    def state_bytes(self) -> int:
        return sum(x.size * x.dtype.itemsize for x in self.carries)

    @property
    def most_trips(self) -> int | None:
        bounds = known(self.counter).bounds
        return None if bounds is None else bounds[1] + 1

    @functools.cached_property
    def height(self) -> int:
        """How many loops lie one inside the other here, this one included. Each arm of an `elif` adds one."""
        return 1 + max((node.op.height for node in self.region.nodes if isinstance(node.op, Loop)), default=0)

    @property
    def is_deep_branch(self) -> bool:
        """Whether a fixed point over its carries should start from a safe guess, instead of from the best one.

        Each further round goes through all the branches inside again, which takes a time exponential in the height.
        """
        return self.name == "cond" and self.height > _SHALLOW

    def with_region(self, region: Graph, carried: int | None = None) -> Loop:
        return replace(
            self, region=region, carried=self.carried if carried is None else carried, extends=None, chunks_of=None
        )

    @property
    def options(self) -> dict[str, Any]:
        """What `repeat` needs for a loop of the same kind."""
        return {
            name: getattr(self, name) for name in ("name", "stops_early", "recomputes", "is_independent", "is_reverse")
        }

    def results(self, *operands: Node) -> list[Node]:
        """Emit this loop, and return its results."""
        return self.pick(emit(self, *operands))

    def pick(self, loop: Node) -> list[Node]:
        return [Result(number, carry.type)(loop) for number, carry in enumerate(self.carries)]

    def infer(self, *operands: Type) -> Type:
        gives = [carry.type for carry in self.carries]
        if self.stops_early:
            gives.append(Type((), BOOL))
        if list(operands) != [node.type for node in self.region.inputs] or operands[0] != INDEX:
            raise TypeError(f"the operands {operands} are not those that the loop's body takes")
        if [node.type for node in self.region.outputs] != gives:
            raise TypeError("a loop's body must give back the types of its carries")
        return SEVERAL

    def evaluate(self, *operands: Array) -> tuple[Array, ...]:
        trips, state, invariants = operands[0], operands[1 : 1 + self.carried], operands[1 + self.carried :]
        for counter in range(trips):
            outputs = self.region.evaluate([np.int64(counter), *state, *invariants])
            state = tuple(outputs[: self.carried])
            if self.stops_early and not outputs[-1]:
                break
        return state

    def __str__(self) -> str:
        parameters = [f"{self.carried} carried"]
        if self.stops_early:
            parameters.append("while")
        if self.recomputes and self.name == "loop":
            parameters.append("recomputed")
        if self.is_parallel or self.is_independent:
            parameters.append("parallel" if self.is_parallel else "independent")
        return f"{self.name}[{', '.join(parameters)}]"


def known(node: Node) -> Input:
    assert isinstance(node.op, Input)
    return node.op


def counter_input(most_trips: int | None) -> Node:
    return Node(Input(None if most_trips is None else (0, max(most_trips - 1, 0))), (), INDEX)


def input_like(node: Node) -> Node:
    """A new input for a value, or for the derivative of one, with the same role."""
    return Node(Input(is_bookkeeping=isinstance(node.op, Input) and node.op.is_bookkeeping), (), node.type)


def bookkeeping_input(type: Type) -> Node:
    return Node(Input(is_bookkeeping=True), (), type)


def repeat(
    trips: Node,
    most_trips: int | None,
    initial: Sequence[Node],
    step: Callable[..., Sequence[Node]],
    like: Sequence[Node] = (),
    **options: Any,
) -> list[Node]:
    """Emit the loop whose body `step(counter, *carries)` emits, and return its results.

    The step may use any node from outside. The carries have the roles of those that they are `like`.
    """
    counter, carries = counter_input(most_trips), list(map(input_like, like or initial))
    with Builder() as builder:
        outputs = step(counter, *carries)
    own = dict.fromkeys([counter, *carries, *builder.nodes])
    used = [*(operand for node in builder.nodes for operand in node.inputs), *outputs]
    outside = list(dict.fromkeys(node for node in used if node not in own))
    body = Graph([counter, *carries, *outside], builder.nodes, outputs)
    region = body.on([counter, *carries, *map(input_like, outside)])
    return Loop(region, len(carries), **options).results(trips, *initial, *outside)


@dataclass(frozen=True, eq=False)
class Blank(Pointwise):
    """An array that a loop will fill. No element is used before it is written, so compiled code leaves it as it is."""

    type: Type
    name = "empty"
    is_reusable = False

    def infer(self, *operands: Type) -> Type:
        return self.type

    def evaluate(self, *operands: Array) -> Array:
        return np.zeros(*self.type)

    def element(self, point: Point, *operands: Source) -> Expr:
        return scalar.const(0, self.type.dtype)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Reserve(Pointwise):
    """A position in a log of unbounded length. Past the `capacity`, the run is given up and made again."""

    capacity: int
    name = "reserve"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        if operands[0] >= self.capacity:
            raise MemoryError("a loop's log is full")
        return operands[0]

    def element(self, point: Point, *operands: Source) -> Expr:
        position = operands[0].at(point)
        return scalar.require(position < self.capacity, position, scalar.Failure.FULL)

    def __str__(self) -> str:
        return self.name


def as_one_op(graph: Graph) -> Graph:
    """The same function as a loop of one trip, which a derivative runs again instead of keeping its values."""
    carries = [input_like(output) for output in graph.outputs]
    region = Graph([counter_input(1), *carries, *graph.inputs], graph.nodes, graph.outputs)
    loop = Loop(region, len(carries), "checkpoint", recomputes=True)
    inputs = [Node(INPUT, (), node.type) for node in graph.inputs]
    with Builder() as builder:
        blanks = [Blank(carry.type)() for carry in carries]
        results = loop.results(constant(1, INT64), *blanks, *inputs)
    return Graph(inputs, builder.nodes, results)

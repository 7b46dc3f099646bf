"""The optimized derivative of a tape, remembered by the tape's structure."""

import functools
import itertools
import operator
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from numtape import autodiff
from numtape.autodiff.sweeps import Recall, itself
from numtape.errors import Derived, user_site
from numtape.ir import INPUT, Builder, Constant, Graph, Located, Node, emit
from numtape.ir.collector import collector_paused
from numtape.ops.elementwise import Elementwise
from numtape.ops.linear import Copy, full
from numtape.ops.loop import as_one_op
from numtape.optimize import optimize
from numtape.optimize.dead_code import remove_dead_nodes
from numtape.optimize.speculation import witness
from numtape.runtime.interpreter import Interpreter

#: A seed is left out, is the number one, or comes when the derivative runs. If the caller has "given" it, its zeros
#: are directions that are not wanted. One that a rule has "passed on" is a derivative, and may just happen to be zero.
Seed: TypeAlias = Literal["zero", "one", "given", "passed on"]

_REMEMBERED_NODES = 400_000

_op, _inputs, _type = map(operator.attrgetter, ("op", "inputs", "type"))


class Request(NamedTuple):
    """A derivative of the `nodes` between `inputs` and `outputs`. An output that is None is constant."""

    mode: Literal["forward", "reverse"]
    inputs: Sequence[Node]
    nodes: Sequence[Node]
    outputs: Sequence[Node | None]
    seeds: tuple[Seed, ...]
    #: The derivative will join a trace, which is optimized as a whole.
    is_staged: bool
    #: The nodes are a user's rule for a derivative, and this is its transpose.
    is_transpose: bool = False
    #: Whether it has the guards for singular points. Without them it has one more result, finite if the rest are.
    is_guarded: bool = True

    def seed_label(self, number: int) -> str:
        return f"{'tangent' if self.mode == 'forward' else 'head grad'} #{number}"

    def starts(self) -> list[tuple[int, Node]]:
        """The nodes whose seeds are not zero, each with its number."""
        nodes = self.inputs if self.mode == "forward" else self.outputs
        return [(i, node) for i, node in enumerate(nodes) if node is not None and self.seeds[i] != "zero"]

    def sweep(self, seeds: list[Node], recall: Recall) -> list[Node | None]:
        """Emit the derivative, from a seed for each start. Gives the outputs' tangents or the inputs' adjoints."""
        pairs = [(node, seed) for (_, node), seed in zip(self.starts(), seeds, strict=True)]
        active = autodiff.depending_on(self.nodes, self.inputs)
        sweep = autodiff.Sweep(self.nodes, active, recall, is_linear=self.is_transpose)
        if self.is_guarded and not self.is_transpose:
            sweep = autodiff.with_squares(self.nodes, active, recall, recall)
        if self.mode == "forward":
            found = autodiff.forward(sweep, dict(pairs), autodiff.LoopDerivatives())
            return [None if node is None else found.get(node) for node in self.outputs]
        return list(map(autodiff.reverse(sweep, pairs, autodiff.LoopDerivatives()).get, self.inputs))

    def guarded(self, swept: Graph, seeds: list[Node]) -> Graph:
        """What `sweep` has emitted, as ordinary ops."""
        may_be_zero = [self.seeds[number] == "given" for number, _ in self.starts()]
        return autodiff.guarded(swept, dict(zip(seeds, may_be_zero, strict=True)), self.mode)

    def structure(self) -> Hashable:
        """It is flat, and made without a loop in Python, since every derivative of a long tape starts here."""
        place: dict[Node | None, int] = dict(zip((*self.inputs, *self.nodes), itertools.count()))
        each = list(map(_inputs, self.nodes))
        operands = list(itertools.chain.from_iterable(each))
        wiring = tuple(map(len, each)), tuple(map(place.get, operands, map(_type, operands)))
        ends = tuple(map(_type, self.inputs)), tuple(map(place.get, self.outputs))
        return self.mode, self.seeds, self.is_transpose, self.is_guarded, ends, wiring, tuple(map(_op, self.nodes))


class Plan:
    """The graph takes the given seeds, then the `residuals`, and gives the results that are not zero."""

    @collector_paused()
    def __init__(self, request: Request) -> None:
        position = {node: i for i, node in enumerate(request.nodes)}
        recalled: dict[Node, tuple[int, int]] = {}

        def recall(node: Node, slot: int) -> Node:
            value = itself(node, slot)
            if (
                request.is_staged
                and isinstance(node.op, Elementwise)
                and isinstance(value.op, Constant)
                and value.shape == ()
            ):
                return emit(value.op)  # rules can then see that it needs no guard
            residual = Node(INPUT, (), value.type)
            recalled[residual] = position[node], slot
            return residual

        def seed(number: int, node: Node) -> Node:
            value = self.given.get(number) or full(node.type, 1)
            # The copy only bears the label, and goes when the graph is optimized.
            with Located(Derived(user_site(), request.seed_label(number), 0, "seed")):
                return Copy()(value)

        starts = request.starts()
        #: The seeds that the graph takes, by number.
        self.given = {i: Node(INPUT, (), node.type) for i, node in starts if request.seeds[i] != "one"}
        with (
            Builder() if request.is_guarded else autodiff.Unguarded() as builder,
            Located(Derived(user_site(), "seed", 0)),
        ):
            seeds = [seed(number, node) for number, node in starts]
            found = request.sweep(seeds, recall)
            if not request.is_guarded:
                found.append(witness(filter(None, found)))
        given = self.given.values()
        self.is_nonzero = [node is not None for node in found]
        graph = Graph([*given, *recalled], builder.nodes, filter(None, found))
        graph = request.guarded(graph, seeds) if request.is_guarded else graph
        # `merge_loops` must still recognise the loops, and a higher derivative the `stop_gradient` in a user's rule.
        self.is_reusable = all(node.op.is_reusable for node in request.nodes)
        graph = optimize(graph) if self.is_reusable and not request.is_staged else remove_dead_nodes(graph)
        read = {operand for node in graph.nodes for operand in node.inputs}.union(graph.outputs)
        kept = [residual for residual in recalled if residual in read]
        self.graph = Graph([*given, *kept], graph.nodes, graph.outputs)
        if not (self.is_reusable or request.is_staged) and any(node.op.region for node in graph.nodes):
            self.graph = as_one_op(self.graph)  # so that its logs never leave native code
        #: For each, the position of a node on the tape and a slot of that node.
        self.residuals = [recalled[residual] for residual in kept]
        self.size = len(request.nodes) + len(graph.nodes) + 100

    @functools.cached_property
    def run(self) -> Interpreter:
        return Interpreter(self.graph)


class _Memo:
    """Keeps the plans used most recently, up to a total size. Their sites are those of the first such tape."""

    def __init__(self) -> None:
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def __call__(self, request: Request) -> Plan:
        key = _Key(request.structure())
        with self._lock:
            if (plan := self._plans.get(key)) is not None:
                self._plans.move_to_end(key)
                return plan
        plan = Plan(request)
        with self._lock:
            if plan.size <= _REMEMBERED_NODES and plan.is_reusable and self._plans.setdefault(key, plan) is plan:
                self._size += plan.size
                while self._size > _REMEMBERED_NODES:
                    self._size -= self._plans.popitem(last=False)[1].size
        return plan


class _Key:
    """Hashes a long structure once."""

    def __init__(self, structure: Hashable) -> None:
        self._structure = structure
        self._hash = hash(structure)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._structure == other._structure


plan_for = _Memo()

"""Runs a graph one op at a time. It drops each value after its last use, and writes in place where it can."""

import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from numtape.errors import out_of_memory
from numtape.ir import Array, Constant, Graph, Node
from numtape.ops.indexing import Read, Write
from numtape.ops.linear import BroadcastTo, View
from numtape.runtime.devices import Device
from numtape.runtime.eager import step_for
from numtape.runtime.groups import Group, grouped


class Interpreter:
    """The results are new arrays that share no memory. With a `device`, the ops run there."""

    def __init__(self, graph: Graph, device: Device | None = None) -> None:
        self._graph = graph
        self._on_devices: dict[Device, Interpreter] = {}
        graph = grouped(graph) if device is None else graph
        values = (*graph.inputs, *graph.nodes)
        slots = {node: slot for slot, node in enumerate(values)}
        memory = _Memory(graph)
        self._start: list[Array] = [x.op.data if isinstance(x.op, Constant) else None for x in values]
        unloaded = dict.fromkeys(graph.inputs)

        def first_uses(nodes: Iterable[Node]) -> tuple[int, ...]:
            return tuple([slots[x] for x in nodes if unloaded.pop(x, x) is None])

        self._steps = []
        for position, node in enumerate(graph.nodes):
            if not isinstance(node.op, Constant):
                finished = tuple([slots[x] for x in node.inputs if memory.last_use[x] == position])
                operands = _getter([slots[operand] for operand in node.inputs])
                function = memory.function(node, position, device)
                self._steps.append((first_uses(node.inputs), function, operands, slots[node], finished))
        self._handed_on = first_uses(graph.outputs)
        own, copy = (np.asarray, np.array) if device is None else (lambda data: data, device.copy)
        returned: dict[Node, None] = {}
        self._outputs = []
        for node in graph.outputs:
            is_own = memory.owner[node] is node and node in memory.private and node not in returned
            returned[node] = None
            self._outputs.append((slots[node], own if is_own else copy))

    def on(self, device: Device | None) -> "Interpreter":
        """One for the same graph on a device. None stands for this one."""
        if device is not None and device not in self._on_devices:
            self._on_devices[device] = Interpreter(self._graph, device)
        return self if device is None else self._on_devices[device]

    def __call__(self, load: Callable[[int], Array]) -> list[Array]:
        """`load(i)` gives input `i`. It is called when that input is first needed."""
        values = self._start.copy()
        try:
            for needed, function, operands, result, finished in self._steps:
                for slot in needed:
                    values[slot] = load(slot)
                values[result] = function(*operands(values))
                for slot in finished:
                    values[slot] = None
            for slot in self._handed_on:
                values[slot] = load(slot)
            return [finish(values[slot]) for slot, finish in self._outputs]
        except MemoryError as error:
            raise out_of_memory(error) from None


def _getter(slots: list[int]) -> Callable[[list[Array]], Sequence[Array]]:
    """Gives these items of a list, as a sequence even if there are fewer than two."""
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class _Memory:
    """Which values share memory, and when each block of it is last read."""

    def __init__(self, graph: Graph) -> None:
        #: The node whose memory a value lies in.
        self.owner = {node: node for node in graph.inputs}
        #: Owners whose memory the interpreter allocated.
        self.private: dict[Node, None] = {}
        self._stretched: dict[Node, None] = {}
        written: dict[Node, None] = {}
        for node in reversed(graph.nodes):
            if isinstance(node.op, Write) or (node in written and isinstance(node.op, View)):
                written[node.inputs[0]] = None
        for node in graph.nodes:
            source = node.inputs[0] if isinstance(node.op, View) and len(node.inputs) == 1 else None
            # A read from memory that is written later makes a copy, so that the write need not.
            if source is None or (isinstance(node.op, Read) and self.owner[source] in written):
                self.owner[node] = node
                if not isinstance(node.op, Constant):
                    self.private[node] = None
            else:
                self.owner[node] = self.owner[source]
                if source in self._stretched or _repeats_elements(node):
                    self._stretched[node] = None
        uses = [(x, position) for position, node in enumerate(graph.nodes) for x in node.inputs]
        uses += [(node, len(graph.nodes)) for node in graph.outputs]
        self.last_use = dict(uses)
        self._last_read = {self.owner[node]: position for node, position in uses}

    def function(self, node: Node, position: int, device: Device | None) -> Callable[..., Array]:
        op = node.op
        if isinstance(op, Write) and node.shape != ():
            base = node.inputs[0]
            owner = self.owner[base]
            is_writable = owner in self.private and owner.shape != () and base not in self._stretched
            if is_writable and self._last_read[owner] == position:
                return op.evaluate_in_place if device is None else device.function(op, in_place=True)
        if isinstance(op, Read) and len(node.inputs) == 1 and node in self.private:
            if device is not None:
                return lambda source: device.copy(device.function(op)(source))
            return lambda source: op.evaluate(source).copy()
        if device is not None:
            return device.function(op)
        if isinstance(op, Group):
            return op.evaluate
        return step_for(op, tuple([operand.type for operand in node.inputs])).run


def _repeats_elements(view: Node) -> bool:
    return isinstance(view.op, BroadcastTo) or (isinstance(view.op, Read) and view.op.window.may_repeat)

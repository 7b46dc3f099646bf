"""`backward` and `.grad` inside `jit`, for leaves from outside it, such as a model's parameters.

The trace did not know that it would be differentiated, so it kept nothing for derivatives. `backward` therefore
applies the ops between the leaves and its result once more, on a tape. The optimizer merges the two copies.
"""

from typing import Any

import numpy as np

from numtape.analysis.flows import reached
from numtape.array import Tensor, cell_of, new_array, stored_grad
from numtape.array.backward import tensor
from numtape.capture.state import state
from numtape.errors import unsupported
from numtape.ir import Node
from numtape.tape import Cell, Differentiation, Recorded, Staging, apply, no_grad, track
from numtape.tape.derivative import ONE, Tape


class TracedGradients:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        #: What each call must leave in `.grad`.
        self.assigned: dict[Tensor, Tensor | None] = {}
        #: The nodes that no later `backward` may pass.
        self.released: dict[Node, None] = {}
        #: The other storages from outside that a gradient came to. They must have no history.
        self.ends: list[Cell] = []

    def get(self, leaf: Tensor) -> Tensor | None:
        if leaf in self.assigned:
            return self.assigned[leaf]
        assert state.guards is not None
        state.guards.watch((id(leaf), "grad"), lambda: stored_grad(leaf) is None, "the .grad of a Tensor")
        if stored_grad(leaf) is not None:
            raise unsupported(
                f"reading, inside {self._staging.name}, a .grad from outside it",
                "Call zero_grad() at the start of the function, or pass the gradient as an argument.",
            )
        return None

    def set(self, leaf: Tensor, value: Any) -> None:
        if value is None or value is not self.assigned.get(leaf):
            with no_grad():
                self.assigned[leaf] = None if value is None else tensor(value, dtype=leaf.dtype)

    def backward(self, result: Tensor, gradient: object, retain_graph: bool) -> bool:
        """Add to the `.grad` of the leaves from outside, and say whether `result` depends on any."""
        staging = self._staging
        graph = staging.graph([cell_of(result)])
        leaves = {
            staging.node_of(stand_in): leaf
            for storage, stand_in in staging.captured.items()
            if storage.node and storage.node.leaf and (leaf := storage.node.leaf()) is not None
        }
        found = reached(graph, graph.outputs, dict.fromkeys([*staging.unrecorded, *leaves]))
        self._check([storage for storage, entry in staging.entries.items() if entry in found and entry not in leaves])
        leaves = {node: leaf for node, leaf in leaves.items() if node in found}
        if not leaves:
            return False
        if staging.hides_no_grad:
            raise unsupported(f"backward() inside {staging.name} after no_grad in a loop or a branch", "Use .detach().")
        nodes = [node for node in graph.nodes if node in found and node not in staging.unrecorded]
        with no_grad():
            seed = ONE if gradient is None else cell_of(gradient, result.dtype)
            adjoints = _adjoints(list(leaves), nodes, graph.outputs[0], seed)
            for leaf, adjoint in zip(leaves.values(), adjoints, strict=True):
                total = np.zeros(leaf.shape, leaf.dtype) if adjoint is None else new_array(adjoint)
                self.set(leaf, total if (earlier := self.get(leaf)) is None else earlier + total)
        if not retain_graph:
            self.released |= {node: None for node in nodes if node not in leaves}
        return True

    def _check(self, ends: list[Cell]) -> None:
        if any(storage.node and storage.node.leaf and storage.node.leaf() is not None for storage in ends):
            raise unsupported(
                f"backward() inside {self._staging.name} to a parameter that has been written since it was used",
                "Call backward() before the optimizer's step.",
            )
        self.ends += ends


def _adjoints(inputs: list[Recorded], nodes: list[Node], output: Node, seed: Cell) -> list[Cell | None]:
    with Differentiation("backward") as scope:
        cells: dict[Node, Cell] = {node: track(_value_of(node), scope) for node in inputs}
        tracked = [cell.node for cell in cells.values() if cell.node is not None]
        for node in nodes:
            if node not in cells and any(operand in cells for operand in node.inputs):
                cells[node] = apply(node.op, *[cells.get(x) or _value_of(x) for x in node.inputs], site=node.site)
    return Tape(scope, [cells[output]], tracked).pull_back([seed])


def _value_of(node: Node) -> Cell:
    assert isinstance(node, Recorded)
    return Cell(node.type, None, node)

"""Which inputs of a graph a gradient could flow back to."""

from collections.abc import Container, Iterable

from numtape.ir import Graph, Node, Result
from numtape.ops.linear import StopGradient
from numtape.ops.loop import Loop


def reached(graph: Graph, outputs: Iterable[Node], unrecorded: Container[Node] = ()) -> dict[Node, None]:
    """The nodes that a gradient of `outputs` may reach."""
    found = dict.fromkeys(outputs)
    wanted: dict[Node, list[int]] = {}
    for node in reversed(graph.nodes):
        if node not in found or node in unrecorded or isinstance(node.op, StopGradient) or node.dtype.kind not in "fV":
            continue
        if isinstance(node.op, Result):
            wanted.setdefault(node.inputs[0], []).append(node.op.number)
        flows = _through_loop(node.op, wanted[node]) if isinstance(node.op, Loop) else [True] * len(node.inputs)
        found |= {operand: None for operand, does in zip(node.inputs, flows, strict=True) if does}
    return found


def _through_loop(loop: Loop, results: list[int]) -> list[bool]:
    """For each operand, whether a gradient of these results reaches it."""
    while True:
        found = reached(loop.region, [loop.region.outputs[number] for number in results])
        found |= {loop.carries[number]: None for number in results}  # there may be no trip
        carried = [number for number, carry in enumerate(loop.carries) if carry in found]
        if carried == results or loop.most_trips == 1:
            return [node in found for node in loop.region.inputs]
        results = carried

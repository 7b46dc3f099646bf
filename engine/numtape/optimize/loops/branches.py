"""Brings what a branch does to a total or a maximum into a form that the analysis of the loop around it can see.

A branch reads the variables around it as invariants, and sets new ones. No arithmetic changes here.
"""

from collections.abc import Sequence

from numtape.analysis.flows import ancestors
from numtape.ir import Graph, Node, constant
from numtape.ops import logic
from numtape.ops.arithmetic import add, maximum, minimum, subtract
from numtape.ops.elementwise import where
from numtape.ops.linear import fill_value, zeros
from numtape.ops.loop import Loop, input_like, repeat
from numtape.ops.running_extremum import RunningExtremum
from numtape.optimize.loops.independence import accumulation
from numtape_kernels.scalar import INT64

_MERGING = (
    add,
    subtract,
    maximum,
    minimum,
    where,
    logic.isnan,
    logic.bitwise_and,
    logic.bitwise_or,
    *logic.COMPARISONS,
)
#: What is moved out runs whether the branch is taken or not, so it must be small.
_FEW = 4


def with_merges_outside(node: Node, branch: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """`if c: total += term` becomes a branch that gives the term, and a `where` after it."""
    if branch.name != "cond" or branch.recomputes:
        return None
    region, moved = branch.region, dict[Node, None]()
    for source in branch.invariants:
        if source.size > _FEW or not any(source.type == x.type for x in branch.carries):
            continue
        users = _downstream(source, region)
        if all(x.op in _MERGING or isinstance(x.op, RunningExtremum) for x in users):
            moved |= dict.fromkeys(users)
    trips, initial, invariants = operands[0], operands[1 : 1 + branch.carried], operands[1 + branch.carried :]
    needed = ancestors(region.outputs, bool)
    merged = [
        number
        for number, (carry, output) in enumerate(zip(branch.carries, region.outputs, strict=True))
        if output in moved
        or (output in branch.invariants and output.size <= _FEW)
        or not (carry.shape or carry in needed or _is_fill(initial[number]))
    ]
    if not merged:
        return None
    left, late = [x for x in region.nodes if x not in moved], [x for x in region.nodes if x in moved]
    kept = [number for number in range(branch.carried) if number not in merged]
    wanted = {x for user in late for x in user.inputs}.union(region.outputs[k] for k in merged)
    constants, terms = [x for x in left if not x.inputs], [x for x in left if x.inputs and x in wanted]

    def body(counter: Node, *carries: Node) -> list[Node]:
        given = dict(zip(kept, carries, strict=False))
        starts = [given.get(number, first) for number, first in enumerate(initial)]
        inside = Graph(region.inputs, left, [*(region.outputs[k] for k in kept), *terms])
        return inside.inline([counter, *starts, *invariants])

    results = repeat(trips, 1, [*(initial[k] for k in kept), *(zeros(x.type) for x in terms)], body, name="cond")
    after = Graph([*region.inputs, *terms], [*constants, *late], [region.outputs[k] for k in merged])
    values = after.inline([constant(0, INT64), *initial, *invariants, *results[len(kept) :]])
    found = dict(zip(kept, results, strict=False)) | {
        k: where(trips > 0, x, initial[k]) for k, x in zip(merged, values, strict=True)
    }
    return [found[number] for number in range(branch.carried)]


def with_totals_carried(node: Node, branch: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """A total that a loop in the branch adds to becomes the branch's carry."""
    if branch.name != "cond" or branch.recomputes:
        return None
    inputs, starts = list(branch.region.inputs), list(operands)
    needed = ancestors(branch.region.outputs, bool)
    for slot, carry in enumerate(branch.carries, 1):
        for other in range(1 + branch.carried, len(inputs)) if carry not in needed and carry.size <= _FEW else ():
            swapped = list(inputs)
            swapped[slot], swapped[other] = inputs[other], inputs[slot]
            trial = branch.with_region(Graph(swapped, branch.region.nodes, branch.region.outputs))
            if inputs[other].type == carry.type and accumulation(trial, slot - 1, add):
                inputs, starts[slot] = swapped, operands[other]
                break
    if starts == list(operands):
        return None
    region = Graph(inputs, branch.region.nodes, branch.region.outputs)
    fresh = [*map(input_like, inputs[1 : 1 + branch.carried]), *inputs[1 + branch.carried :]]  # a carry has no bounds
    results = branch.with_region(region.on([inputs[0], *fresh])).results(*starts)
    triples = zip(results, starts[1:], operands[1:], strict=False)
    return [result if new is old else where(operands[0] > 0, result, old) for result, new, old in triples]


def _is_fill(node: Node) -> bool:
    return fill_value(node) is not None


def _downstream(source: Node, region: Graph) -> list[Node]:
    found = {source: None}
    for node in region.nodes:
        if any(x in found for x in node.inputs):
            found[node] = None
    return list(found)[1:]

"""Cuts a loop into chunks. A derivative keeps the state at the start of each, and runs it again to fill its logs.

Every value and every adjoint is still computed by the same ops in the same order, so no bit changes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from numtape.ir import Builder, Graph, Node, constant
from numtape.ops.arithmetic import maximum, minimum, sqrt
from numtape.ops.elementwise import AsType
from numtape.ops.indices import Within
from numtape.ops.loop import INDEX, Loop, bookkeeping_input, counter_input, repeat
from numtape.ops.rounding import floor_divide
from numtape_kernels.resource_limits import loop_memory
from numtape_kernels.scalar import BOOL, FLOAT64, INT64

#: Where the trips have no bound, a chunk leaves room to log so many times the state at each step. Its length has a
#: limit too, so that a loop which never ends still reaches the budget.
_STATES, _SHORTEST, _LONGEST = 16, 16, 512


def checkpointed(loop: Loop, *operands: Node) -> list[Node]:
    """Emit a counted loop as about `sqrt(trips)` chunks."""
    outer, given = in_chunks(loop, operands, None if loop.most_trips is None else math.isqrt(loop.most_trips - 1) + 1)
    return outer.results(*given)


def in_chunks(loop: Loop, operands: Sequence[Node], longest: int | None) -> tuple[Loop, list[Node]]:
    """The loop over the chunks of a counted one, and its operands. The old trips follow the old invariants."""
    trips, most = operands[0], loop.most_trips
    length = constant(longest, INT64) if longest else AsType(INT64)(sqrt(AsType(FLOAT64)(maximum(trips, 1))))
    chunk = counter_input(None if most is None or longest is None else -(-most // longest))
    total, each = bookkeeping_input(INDEX), bookkeeping_input(INDEX)

    with Builder() as builder:
        first = chunk * each

        def step(counter: Node, *carries: Node) -> list[Node]:
            return loop.region.inline([_step_number(loop, first + counter), *carries, *loop.invariants])

        outputs = repeat(minimum(each, total - first), longest, loop.carries, step, recomputes=True)
    region = Graph([chunk, *loop.carries, *loop.invariants, total, each], builder.nodes, outputs)
    count = floor_divide(trips + length - 1, length)
    return replace(loop, region=region, extends=None), [count, *operands[1:], trips, length]


def in_open_chunks(loop: Loop, operands: Sequence[Node]) -> list[Node]:
    """Emit a loop whose trips have no bound as chunks of one length."""
    trips, initial, invariants = operands[0], operands[1 : 1 + loop.carried], operands[1 + loop.carried :]
    length = min(max(loop_memory() // (_STATES * loop.state_bytes + 1), _SHORTEST), _LONGEST)
    zero, yes = constant(0, INT64), constant(True, BOOL)

    def chunk(number: Node, chunks: Node, *state: Node) -> list[Node]:
        first = number * length

        def step(counter: Node, steps: Node, _: Node, *carries: Node) -> list[Node]:
            outputs = loop.region.inline([_step_number(loop, first + counter), *carries, *invariants])
            go_on = outputs.pop() if loop.stops_early else yes
            return [steps + 1, go_on, *outputs, go_on]

        left = trips - first
        _, go_on, *after = repeat(
            minimum(left, length), length, [zero, yes, *state], step, stops_early=True, recomputes=True
        )
        return [chunks + 1, *after, go_on & (left > length)]

    return repeat(trips, None, [zero, *initial], chunk, stops_early=True)[1:]


def _step_number(loop: Loop, value: Node) -> Node:
    return Within(0, (loop.most_trips or 2**61) - 1)(value)

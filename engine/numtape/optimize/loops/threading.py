"""Shares the iterations of a loop among threads, once its derivatives are there too.

The iterations are cut into tasks by their number and their work alone. Each task sums into accumulators of its own,
and those are added up in order. Only a loop that was marked before differentiation is cut: whether any other is
still whole depends on the memory budget, and the bits must not.
"""

from collections.abc import Sequence

from numtape.analysis.bounds import known_value
from numtape.analysis.work import likely_trips, step_work, work
from numtape.ir import Graph, Node, Type, constant
from numtape.ops.arithmetic import add, minimum
from numtape.ops.indexing import Update
from numtape.ops.indices import Within
from numtape.ops.loop import Blank, Loop, repeat
from numtape.ops.primitive import Library
from numtape.ops.window import Window
from numtape.optimize.loops.counting import without_counts
from numtape.optimize.loops.independence import Obstacle, roles_of
from numtape.optimize.loops.rewriting import Pass, change_loops
from numtape.optimize.loops.roles import Accumulator, Common, Role
from numtape_kernels.cpu.tasks import task_count
from numtape_kernels.scalar import INT64


def threaded(graph: Graph, clean: Pass) -> Graph:
    # The position in a log ties the iterations together, until it is worked out from the counters.
    closed = change_loops(graph, _without_positions, clean) if any(map(_is_heavy, graph.walk())) else graph
    result = change_loops(closed, _in_tasks, clean, inner_first=False)
    return graph if result is closed else result


def _without_positions(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    """What a while loop counts ties the iterations around it in any form, and to clean a deep nest takes long."""
    return None if loop.stops_early else without_counts(node, loop, operands)


def _is_heavy(node: Node) -> bool:
    loop = node.op
    if not isinstance(loop, Loop) or not loop.is_independent or (count := known_value(node.inputs[0]) or 0) < 2:
        return False
    return task_count(count * step_work(loop)) > 1 and not any(map(_calls_python, loop.region.walk()))


def _calls_python(node: Node) -> bool:
    """Such a call must stay on the caller's thread."""
    return isinstance(node.op, Library) and node.op.routine(*(x.type for x in node.inputs)) is None


def _in_tasks(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    if loop.is_parallel:
        return loop.results(*operands)
    if not _is_heavy(node) or isinstance(roles := roles_of(loop, operands), Obstacle):
        return None
    sums = {number: found for number, role in enumerate(roles) if (found := _accumulator(role))}
    if not all(k in sums or (isinstance(role, Common) and role.is_disjoint) for k, role in enumerate(roles)):
        return None
    initial, invariants, count = operands[1 : 1 + loop.carried], operands[1 + loop.carried :], likely_trips(node)
    partial_bytes = sum(initial[k].size * initial[k].dtype.itemsize for k in sums)
    per_task = -(-count // task_count(count * step_work(loop), partial_bytes))
    tasks = -(-count // per_task)
    if tasks <= task_count(work(x for x in loop.region.nodes if not isinstance(x.op, Loop))):
        return None  # threads can share each step as well

    def task(number: Node, *state: Node) -> list[Node]:
        first = number * per_task

        def step(counter: Node, *carries: Node) -> list[Node]:
            return loop.region.inline([Within(0, count - 1)(first + counter), *carries, *invariants])

        starts = [sums[k].neutral(initial[k].type) if k in sums else x for k, x in enumerate(state)]
        if per_task == 1:
            finals = step(constant(0, INT64), *starts)
        else:
            finals = repeat(minimum(count - first, per_task), per_task, starts, step, loop.carries)
        return [Update(Window.entry(x.shape))(state[k], x, number) if k in sums else x for k, x in enumerate(finals)]

    state = [Blank(Type((tasks, *x.shape), x.dtype))() if k in sums else x for k, x in enumerate(initial)]
    finals = repeat(constant(tasks, INT64), tasks, state, task, is_parallel=True)
    return [sums[k].combine(initial[k], sums[k].total(x)) if k in sums else x for k, x in enumerate(finals)]


def _accumulator(role: Role) -> Accumulator | None:
    if isinstance(role, Common) and role.is_sum and not role.is_disjoint:
        return Accumulator(role.terms, add)
    return role if isinstance(role, Accumulator) else None

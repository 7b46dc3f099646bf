"""What it would take to run the iterations of a loop as lanes: how much memory, and whether some would idle."""

from collections.abc import Sequence

from numtape.analysis.affine import form_of
from numtape.analysis.demand import lengths_of
from numtape.analysis.flows import flood
from numtape.analysis.work import cost, points
from numtape.batching.lanes import batched, lane_users
from numtape.batching.rules import masked_letters
from numtape.batching.windows import can_be_masked
from numtape.ir import UNBOUNDED, Constant, Node, Op, Result
from numtape.ops.arithmetic import multiply, power
from numtape.ops.indexing import Concatenate, Update, Write, shifts_of
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import Reduction, Total, View, fill_value
from numtape.ops.loop import Loop, Reserve
from numtape.ops.matmul import Matmul
from numtape.ops.padding import Pad
from numtape.ops.primitive import Pointwise
from numtape.ops.program import Program
from numtape.ops.running_extremum import RunningExtremum
from numtape.optimize.loops.independence import Obstacle
from numtape.optimize.loops.roles import Common, Role

#: The most instructions in a branch for it to run in the lanes that do not take it, which may be nearly all.
_CHEAP_BRANCH = 128


class LaneUse:
    def __init__(self, loop: Loop, roles: Sequence[Role]) -> None:
        self._loop = loop
        region = loop.region
        users = lane_users(region)
        commons = [x for x, role in zip(loop.carries, roles, strict=True) if isinstance(role, Common)]
        whole = flood(commons, lambda x: [user for user in users[x] if user.shape == x.shape and _hands_on(x, user)])
        #: Where lanes may meet, none may write back what it has found.
        self._may_meet = any(isinstance(role, Common) and not (role.is_disjoint or role.is_sum) for role in roles)
        self._varying = flood([loop.counter], users.__getitem__)
        nodes = [node for node in region.walk() if node in self._varying or node.op.region]
        stored = [x for x in nodes if x not in whole and not self._is_never_stored(x, users[x])]
        writes = [x for x in nodes if x in whole and isinstance(x.op, Write) and not _is_contracted(x.inputs[1], [x])]
        #: The elements in the largest value of one lane.
        self.size = max([1, *(x.size for x in stored), *map(points, writes)])
        inside = {x for node in region.nodes if node.op.region for x in node.op.region.walk()}
        #: Whether an inner loop writes elements that lie far apart from lane to lane.
        self.is_strided = any(x in inside and len(x.shape) > 1 and self._moves_by_row(x) for x in writes)
        products = [x for x in nodes if isinstance(x.op, Matmul) or _is_contracted(x, users[x])]
        self.has_product = any(factor not in self._varying and factor.size > 1 for x in products for factor in x.inputs)
        self.checked_indices = [x for x in nodes if isinstance(x.op, WrapIndex)]
        self.obstacle = next(filter(None, map(self._obstacle, nodes)), None)

    def _moves_by_row(self, write: Node) -> bool:
        assert isinstance(write.op, Write)
        shifts = zip(write.op.window.shifted, shifts_of(write), strict=True)
        return any(axis < len(write.shape) - 1 and shift in self._varying for axis, shift in shifts)

    def _is_never_stored(self, node: Node, users: Sequence[Node]) -> bool:
        is_shared = all(any(x is node and masked_letters(user, k) for k, x in enumerate(user.inputs)) for user in users)
        is_masked = isinstance(node.op, Pad) and any(x in self._varying for x in lengths_of(node)) and not is_shared
        return (isinstance(node.op, View) and not is_masked) or _is_contracted(node, users)

    def _obstacle(self, node: Node) -> Obstacle | None:
        op, sites = node.op, (node.site,)
        if isinstance(op, Loop):
            goes_on = op.region.outputs[-1:] if op.stops_early else ()
            if not any(x in self._varying for x in (node.inputs[0], *goes_on)):
                return None
            if op.name != "cond":
                return Obstacle("the loop at {} has another length in each iteration", sites)
            is_cheap = (
                all(map(_can_idle, op.region.walk()))
                and sum(cost(x) * points(x) for x in op.region.walk() if x.inputs) <= _CHEAP_BRANCH
            )
            return None if is_cheap else Obstacle("the branch at {} is too costly to run where it is not taken", sites)
        has_rule = batched.dispatch(type(op)) is not batched.dispatch(Op) or isinstance(op, Result)
        if not has_rule or isinstance(op, Program | Reserve) or UNBOUNDED in node.shape:
            return Obstacle(f"{op.name} at {{}} runs for one iteration at a time", sites)
        # One iteration by itself stops at its lengths. In a triangle, lanes waste only half.
        lengths = [x for x in lengths_of(node) if x in self._varying]
        follow_counter = all(x is self._loop.counter or x not in self._varying for n in lengths for x in form_of(n))
        if lengths and (not (follow_counter and can_be_masked(node)) or (isinstance(op, Update) and self._may_meet)):
            return Obstacle("the array at {} has another length in each iteration", sites)
        return None


def _hands_on(array: Node, user: Node) -> bool:
    """Whether `user` is a later version of the array."""
    return not user.inputs or isinstance(user.op, Result) or (user.inputs[0] is array and not isinstance(user.op, View))


def _is_contracted(node: Node, users: Sequence[Node]) -> bool:
    """A product that is only summed is never stored."""
    is_summed = all(isinstance(x.op, Total | Write) or x.op.name in ("add", "subtract") for x in users)
    return node.op is multiply and is_summed and node.size > 1


def _can_idle(node: Node) -> bool:
    """Whether it does no harm in the lanes that are masked, even if all are."""
    op = node.op
    if op is power and not node.type.is_float:
        return (fill_value(node.inputs[1]) or -1) >= 0
    if lengths_of(node) and not can_be_masked(node):
        return False
    if isinstance(op, Loop):
        return op.name == "cond"
    return isinstance(op, Pointwise | Constant | Result | Write | Concatenate | Reduction | RunningExtremum | Matmul)

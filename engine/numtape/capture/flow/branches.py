"""An `if` on a traced value. Both sides are traced, and each becomes a loop of at most one trip."""

from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from numtape.array.convert import cell_of
from numtape.array.internal import mark_read_only
from numtape.array.tensor import Scalar, Tensor
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.effects import Attempt, assign, made
from numtape.capture.escapes import texts
from numtape.capture.flow.bodies import (
    ATTEMPTS,
    Held,
    Hoisting,
    Key,
    Names,
    Order,
    Region,
    Variables,
    as_carried,
    as_complex,
    cast,
    check_alike,
    in_order,
    is_numeric,
    is_same,
    joined,
    order_of,
    truth,
    zeros,
)
from numtape.capture.flow.checks import check, check_bound
from numtape.capture.introspection.locations import Location
from numtape.capture.introspection.objects import is_equal
from numtape.capture.state import state
from numtape.errors import NeedsPython, Place, message, needs_python
from numtape.ir import Builder, Constant, Graph, Node, Type
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import Read
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import Identity, Reshape
from numtape.ops.loop import Loop, counter_input
from numtape.optimize.indices import is_checked
from numtape.tape.cell import Cell
from numtape.tape.record import apply, replay
from numtape.tape.scopes import context
from numtape.tracing.carries import Slot
from numtape_kernels.scalar import BOOL, INT64

#: A side that costs no more simple instructions than this, and cannot fail, is computed whether it is taken or not.
_CHEAP = 64
_FLAG = Type((), BOOL)
#: Tracing cannot be the cause of these, and a path that is never taken may meet them.
_OF_THE_PATH = (IndexError, ZeroDivisionError)


def branch(test: Any, names: Names, if_true: FunctionType, if_false: FunctionType) -> None:
    if type(test := truth(test)) is bool:
        (if_true if test else if_false)()
    else:
        traced_branch(test, Variables.of(names, if_true, if_false), if_true, if_false)


def either_way(test: Any, variables: Variables, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> None:
    if type(test := truth(test)) is bool:
        (if_true if test else if_false)()
    else:
        traced_branch(test, variables, if_true, if_false)


def traced_branch(test: Any, variables: Variables, *blocks: Callable[[], Any]) -> None:
    locations = list(variables.leaving)
    promoted: list[Key] = []
    with Hoisting(variables) as hoisting:
        for number in range(ATTEMPTS):
            sides, older = [], []
            for block in blocks:
                sides.append(_Side(block, variables, locations, promoted))
                older += sides[-1].region.older_arrays(is_first=number == 0)
            if any(side.failure for side in sides):
                break
            found = {x.key: x for side in sides for x in side.region.found_locations(locations)}
            real = [
                (key, n)
                for a, b in (sides, sides[::-1])
                for key, x in a.held.items()
                for n in x.lacks_complex(b.held[key])
            ]
            if not (found or older or real):
                return _merge(test, sides, locations, variables)
            locations += found.values()
            promoted += real
            hoisting.add(older)
        else:
            raise sides[0].region.never_settles()
    # A side that raises is a check, after which the other is all that is left.
    raises = 0 if sides[0].failure else 1
    check(test if raises else ~test, *sides[raises].failure)  # type: ignore[misc]
    return blocks[1 - raises]()  # type: ignore[no-any-return]


class _Number(NamedTuple):
    """A leaf that a side left as a number or an array."""

    slot: Slot
    is_unchanged: bool
    #: A Python or NumPy scalar, if it is not traced.
    constant: Any
    order: Order


class _Side:
    def __init__(
        self, block: Callable[[], Any], variables: Variables, locations: list[Location], promoted: list[Key]
    ) -> None:
        self.region = Region("an `if`", Attempt(is_loop=False), [*variables.assigned, *locations])
        self.held: dict[Hashable, Held] = {}
        self.numbers: dict[Key, _Number] = {}
        self.failure: tuple[BaseException, Place | None] | None = None
        #: The lists, dicts and dataclasses in each location.
        self.containers: dict[Hashable, list[Any]] = {}
        try:
            with self.region.tracing():
                self._trace(block, locations, promoted)
                if self.region.staging.has_shown and state.can_fall_back:
                    raise texts.refusal()
        except Exception as error:
            if isinstance(error, RecursionError) and self.region.attempt.outer is None:
                raise needs_python("a recursion that ends on a traced condition", "Write it as a loop.") from None
            self.failure = _deferred(error, self.region)
            if self.failure is None:
                raise
        if context.staging is not None and not self.failure:
            context.staging.has_shown |= self.region.staging.has_shown

    def _trace(self, block: Callable[[], Any], locations: list[Location], promoted: list[Key]) -> None:
        before = [(value := location.get(), Held.of(value)) for location in locations]
        block()
        values: dict[Hashable, Any] = {}
        for location, (old_value, old) in zip(locations, before, strict=True):
            value = as_complex(location.get(), location.key, promoted) if promoted else location.get()
            new = old if value is old_value else Held.of(value)
            self.containers[location.key] = container_aliases.sources_of(value)
            for number, leaf in enumerate(new.leaves):
                if is_numeric(leaf):
                    is_unchanged = new.structure == old.structure and is_same(leaf, old.leaves[number])
                    constant = leaf if isinstance(leaf, int | float | np.generic) else None
                    self.numbers[location.key, number] = _Number(Slot.of(leaf), is_unchanged, constant, order_of(leaf))
                    values[location.key, number] = as_carried(leaf)
            leaves = [Slot.of(leaf) if is_numeric(leaf) else leaf for leaf in new.leaves]
            self.held[location.key] = new._replace(leaves=leaves)
        self.relations = array_aliases.relations(values, self.region.staging.born)
        for key, value in [*values.items(), *self.relations.items()]:
            if value is not None:
                self.region.give(key, value)

    def is_cheap(self) -> bool:
        costs = list(map(_cost, self.region.nodes))
        return not self.region.written and sum(costs) <= _CHEAP

    def computed(self, types: dict[Hashable, Type]) -> dict[Hashable, Cell]:
        """Its outputs, whether it is taken or not."""
        with Builder() as casts:
            outputs = [cast(self.region.outputs[key], type) for key, type in types.items()]
        graph = Graph(self.region.captured.values(), [*self.region.nodes, *casts.nodes], outputs)
        return dict(zip(types, replay(graph, list(self.region.captured)), strict=True))


def _deferred(error: Exception, region: Region) -> tuple[BaseException, Place | None] | None:
    """What a side that met this error should raise if it is ever taken. None if the tracing cannot go on."""
    attempt = region.attempt
    if isinstance(error, NeedsPython):
        # In a loop the condition may follow from the counter alone, which a step that Python runs will show.
        if attempt.can_unroll and error.site not in state.guarded_effects:
            error.is_guarded = True
            return None
        state.guarded_effects[error.site] = None
        return NeedsPython(str(error)), error.site
    if attempt.raised is not None and attempt.raised[0] is error:
        site = attempt.raised[1]
        if state.can_fall_back and (region.staging.has_shown or not _is_only_text(error)):
            return NeedsPython(message(f"only Python can make this {type(error).__name__}.", site=site)), site
        return attempt.raised
    return (error.with_traceback(None), None) if isinstance(error, _OF_THE_PATH) else None


def _is_only_text(error: BaseException) -> bool:
    """Whether its class and its text are all that compiled code needs to raise one like it."""
    has_own_constructor = isinstance(type(error).__init__, FunctionType)
    return error.args in ((), (str(error),)) and not (vars(error) or error.__cause__ or has_own_constructor)


def _cost(node: Node) -> float:
    op = node.op
    if isinstance(op, Constant | Identity):
        return 0
    if node.size == 1 and isinstance(op, Elementwise) and (op is not arithmetic.power or node.type.is_float):
        return op.cost(*(operand.dtype for operand in node.inputs))
    is_safe = isinstance(op, Read | Reshape | AsType) or (isinstance(op, WrapIndex) and not is_checked(node))
    return 1 if is_safe and node.size == 1 else float("inf")


def _merge(test: Any, sides: list[_Side], locations: list[Location], variables: Variables) -> None:
    shapes, slots, settled = _results(sides, locations)
    for location in locations:
        is_bound = [side.held[location.key].structure is not None for side in sides]
        if location.owner is not None and is_bound[0] != is_bound[1]:
            check_bound(test if is_bound[0] else ~test, location.name)
    pairs = [pair for side in sides for pair in side.relations if pair[0] in slots]
    partial = {pair: None for pair in pairs if any(side.relations.get(pair, True) is None for side in sides)}
    types: dict[Hashable, Type] = {key: slot.type for key, slot in slots.items()}
    types |= {pair: _FLAG for pair in pairs if pair not in partial}
    results: dict[Hashable, Cell] = {}
    ordered = sorted(zip(sides, (test, ~test), strict=True), key=lambda pair: not pair[0].is_cheap())
    for position, (side, is_taken) in enumerate(ordered):
        own = {key: type for key, type in types.items() if key in side.region.outputs}
        start = {key: results.get(key) or cell_of(zeros(Slot(type, False, False))) for key, type in types.items()}
        if not side.is_cheap():
            body = side.region.body(counter_input(1), own)
            loop = Loop(body, len(body.outputs), "cond")
            cells = side.region.run(loop, cell_of(is_taken, INT64), [start[key] for key in own])
            results = start | dict(zip(own, cells, strict=True))
            continue
        for key, cell in side.computed(own).items():
            is_default = position == 0 and key in ordered[1][0].region.outputs
            start[key] = cell if is_default else apply(where, cell_of(is_taken), cell, start[key])
        results = start
    tensors = {
        key: _merged(slot, results[key], [x.numbers[key] for x in sides if key in x.numbers])
        for key, slot in slots.items()
    }
    flags = {pair: Scalar(results[pair]) for pair in pairs if pair not in partial}
    array_aliases.link_all(flags | partial, tensors)  # type: ignore[arg-type]
    variables.forget_the_dead()
    for location in locations:
        if location.key in shapes:
            value = shapes[location.key].build(location.key, settled | tensors)
            container_aliases.note(
                list(map(made, container_aliases.containers_in(value))),
                *(side.containers[location.key] for side in sides),
            )
            assign(location, value)


def _merged(slot: Slot, cell: Cell, numbers: list[_Number]) -> Tensor:
    first, second = numbers[0], numbers[-1]
    tensor = in_order(slot, cell, first.order if first.order == second.order else None)
    if not slot.is_scalar and first.slot.type.is_float != second.slot.type.is_float:
        mark_read_only(tensor, "it holds integers on one path through a traced branch, and floats on another")
    return tensor


def _results(
    sides: list[_Side], locations: list[Location]
) -> tuple[dict[Hashable, Held], dict[Key, Slot], dict[Key, Any]]:
    """For the locations that change: what they hold, the types of the traced leaves, and the other numbers."""
    shapes, slots, settled = {}, {}, {}
    for location in locations:
        old, bound = Held.of(location.get()), [x for x in sides if x.held[location.key].structure is not None]
        helds = [side.held[location.key] for side in bound or sides]
        check_alike(location, helds[0], helds[-1])
        changes = old.structure != helds[0].structure
        changes |= any(
            not container_aliases.are_same(container_aliases.containers_in(location.get()), x.containers[location.key])
            for x in bound
        )
        for number, leaf in enumerate(helds[0].leaves):
            if not isinstance(leaf, Slot):
                changes = changes or not is_same(leaf, old.leaves[number])
                continue
            key = location.key, number
            first, second = bound[0].numbers[key], bound[-1].numbers[key]
            if first.is_unchanged and second.is_unchanged:
                settled[key] = old.leaves[number]
                continue
            changes = True
            if first.constant is not None and is_equal(first.constant, second.constant):
                settled[key] = first.constant
            else:
                slots[key] = joined(location, first.slot, second.slot)
        if changes:
            shapes[location.key] = helds[0]
    return shapes, slots, settled

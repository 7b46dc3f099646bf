"""An `if` on a traced value. Both sides are traced, and each becomes a loop of at most one trip."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

from numtape.analysis.bounds import is_checked
from numtape.array import Scalar, cell_of, mark_read_only
from numtape.capture import appends
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.escapes import texts
from numtape.capture.escapes.failures import check, check_bound
from numtape.capture.flow.bodies import (
    ATTEMPTS,
    FLAG,
    Body,
    Hoisting,
    Names,
    Variables,
    reason_for,
    rebind,
    unbound_value,
    with_complex,
)
from numtape.capture.flow.carries import Held, Outcome, is_same_leaf, join_sides
from numtape.capture.introspection.locations import Location
from numtape.capture.operations.operators import truth
from numtape.capture.paths import MOST_DECISIONS, TraceAgain
from numtape.capture.state import Attempt, state
from numtape.errors import Error, NeedsPython, Place, message, needs_python, user_site
from numtape.ir import Constant, Node, Type
from numtape.ir.dimensions import has_dims
from numtape.ops import arithmetic
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.indexing import Read
from numtape.ops.indices import WrapIndex
from numtape.ops.linear import Identity, Reshape
from numtape.tape import Cell, apply, context, replay
from numtape_kernels.scalar import INT64

#: A side that costs no more simple instructions than this, and cannot fail, is computed whether it is taken or not.
_CHEAP = 64
#: Tracing cannot be the cause of these, and a path that is never taken may meet them.
_OF_THE_PATH = (IndexError, ZeroDivisionError)


def branch(test: object, names: Names, if_true: FunctionType, if_false: FunctionType) -> None:
    """The `if` statement."""
    if type(test := truth(test)) is not bool:
        traced_branch(test, Variables.of(names, if_true, if_false), if_true, if_false)
    elif test:
        if_true()
    else:
        if_false()


def either_way(test: object, variables: Variables, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> None:
    if type(test := truth(test)) is not bool:
        traced_branch(test, variables, if_true, if_false)
    elif test:
        if_true()
    else:
        if_false()


def traced_branch(test: Any, variables: Variables, *blocks: Callable[[], Any]) -> None:
    try:
        survivor = _stage_sides(test, variables, blocks)
    except Exception as error:
        if isinstance(error, TraceAgain) or (path := state.deciding()) is None:
            raise
        survivor = blocks[0 if path.is_true(test, reason_for(error)) else 1]
    if survivor is not None:
        survivor()


def _stage_sides(test: Any, variables: Variables, blocks: Sequence[Callable[[], Any]]) -> Callable[[], Any] | None:
    """Make the branch, or else a check that rules out one side. Then the other is given back, to be run."""
    locations = list(variables.leaving)
    #: By location, the leaves that are complex on one side, and so on both.
    promoted: defaultdict[Hashable, set[int]] = defaultdict(set)
    with Hoisting(variables) as hoisting:
        for number in range(ATTEMPTS):
            sides, older = [], []
            for block in blocks:
                sides.append(_Side(block, variables, locations, promoted))
                older += sides[-1].older_arrays(is_first=number == 0)
            if any(side.failure for side in sides):
                break
            found = {x.key: x for side in sides for x in side.found_locations(locations)}
            real = [
                (key, leaf)
                for side, other in (sides, sides[::-1])
                for key, outcome in side.outcomes.items()
                for leaf in outcome.held.lacks_complex(other.outcomes[key].held)
            ]
            if not (found or older or real):
                _merge(test, sides, locations, variables)
                for side in sides:
                    appends.hand_on(side.attempt)
                return None
            if real and state.is_in_library and state.deciding():  # as `np.real_if_close` does on purpose
                raise needs_python("a library's choice between a real and a complex result")
            locations += found.values()
            for key, leaf in real:
                promoted[key].add(leaf)
            hoisting.add(older)
        else:
            raise sides[0].never_converges()
    failure, is_fine, survivor = (sides[0].failure, ~test, 1) if sides[0].failure else (sides[1].failure, test, 0)
    assert failure is not None
    check(is_fine, *failure)
    return blocks[survivor]


class _Side(Body):
    def __init__(
        self,
        block: Callable[[], Any],
        variables: Variables,
        locations: list[Location],
        promoted: defaultdict[Hashable, set[int]],
    ) -> None:
        super().__init__("an `if`", Attempt(is_loop=False), [*variables.assigned, *locations])
        self.failure: tuple[BaseException, Place | None] | None = None
        # A branch around this one would be decided first.
        outer = self.attempt.outer
        self.attempt.can_decide = state.deciding() is not None if outer is None else outer.can_decide
        try:
            with self.tracing():
                self._trace(block, locations, promoted)
                if self.staging.has_shown and state.can_fall_back:
                    raise texts.refusal()
        except Exception as error:
            if isinstance(error, RecursionError):
                if self.attempt.outer is None:
                    raise needs_python("a recursion that ends on a traced condition", "Write it as a loop.") from None
                raise
            self.failure = _deferred(error, self)
            if self.failure is None:
                raise
            error.__traceback__ = None  # its frames would keep the arrays of the function alive
        if context.staging is not None and not self.failure:
            context.staging.has_shown |= self.staging.has_shown

    def _trace(
        self, block: Callable[[], Any], locations: list[Location], promoted: defaultdict[Hashable, set[int]]
    ) -> None:
        starts = [(value := location.get(), Held.of(value)) for location in locations]
        block()
        for location, (start, before) in zip(locations, starts, strict=True):
            value = with_complex(location.get(), promoted[location.key])
            self.leave(location, value, before, before if value is start else Held.of(value))
        self.give_all()

    def is_cheap(self) -> bool:
        return not self.written and sum(map(_cost, self.nodes)) <= _CHEAP


def _deferred(error: Exception, side: Body) -> tuple[BaseException, Place | None] | None:
    """What a side that met this error should raise if it is ever taken. None if the branch is not to be staged."""
    attempt = side.attempt
    is_raised = attempt.raised is not None and attempt.raised[0] is error
    if is_raised or (isinstance(error, _OF_THE_PATH) and not isinstance(error, Error)):
        if state.handlers.open and attempt.can_decide:  # what the `except` does can be compiled too
            return None
        site = attempt.raised[1] if attempt.raised and is_raised else None
        if is_raised and state.can_fall_back and (side.staging.has_shown or not _is_only_text(error)):
            return NeedsPython(message(f"only Python can make this {type(error).__name__}.", site=site)), site
        return error.with_traceback(None), site
    if isinstance(error, TraceAgain | Warning) or not (state.can_fall_back or isinstance(error, NeedsPython)):
        return None
    site = error.site if isinstance(error, NeedsPython) else user_site()
    # In a loop the condition may follow from the counter alone, which a step that Python runs will show.
    is_short = state.can_fall_back and attempt.runs is not None and attempt.runs <= MOST_DECISIONS
    if attempt.can_unroll and (is_short or site not in state.guarded_effects):
        if isinstance(error, NeedsPython):
            error.is_guarded = True
        return None
    state.guarded_effects[site] = None
    if attempt.can_decide:
        return None
    return NeedsPython(str(error) if isinstance(error, Error) else message(reason_for(error), site=site)), site


def _is_only_text(error: BaseException) -> bool:
    """Whether its class and its text are all that compiled code needs to raise one like it."""
    has_own_constructor = isinstance(type(error).__init__, FunctionType)
    is_text = all(type(x) is str for x in error.args) and error.args in ((), (str(error),))
    return is_text and not (vars(error) or error.__cause__ or has_own_constructor)


def _cost(node: Node) -> float:
    op = node.op
    if isinstance(op, Constant | Identity):
        return 0
    if node.size == 1 and isinstance(op, Elementwise) and (op is not arithmetic.power or node.type.is_float):
        return op.cost(*(operand.dtype for operand in node.inputs))
    is_safe = isinstance(op, Read | Reshape | AsType) or (isinstance(op, WrapIndex) and not is_checked(node))
    return 1 if is_safe and node.size == 1 else float("inf")


def _merge(test: Any, sides: list[_Side], locations: list[Location], variables: Variables) -> None:
    changed = {x.key: held for x in locations if (held := _changed(x, _bound_outcomes(sides, x.key))) is not None}
    for location in locations:
        is_bound = [side.outcomes[location.key].held.structure is not None for side in sides]
        if location.owner is not None and is_bound[0] != is_bound[1]:
            check_bound(test if is_bound[0] else ~test, location.name)
    slots = {(key, number): slot for key, held in changed.items() for number, slot in held.slots.items()}
    pairs = [pair for side in sides for pair in side.aliases if pair[0] in slots]
    flagged = [pair for pair in pairs if all(side.aliases.get(pair, True) is not None for side in sides)]
    types = {key: slot.type for key, slot in (*slots.items(), *dict.fromkeys(flagged, FLAG).items())}
    results = _run_sides(test, sides, types)

    tensors = {key: slot.tensor(results[key]) for key, slot in slots.items()}
    for (key, number), tensor in tensors.items():
        first, second = (outcome.held.leaves[number].type for outcome in _bound_outcomes(sides, key))
        if first.is_float != second.is_float and not isinstance(tensor, Scalar):
            mark_read_only(tensor, "it holds integers on one path through a traced branch, and floats on another")
    array_aliases.link_all({pair: Scalar(results[pair]) if pair in types else None for pair in pairs}, tensors)
    variables.forget_the_dead()
    for location in locations:
        if (key := location.key) in changed:
            rebind(location, changed[key].with_leaves(key, tensors), *(x.outcomes[key].containers for x in sides))


def _bound_outcomes(sides: list[_Side], key: Hashable) -> tuple[Outcome, Outcome]:
    """Those of the two sides. One that leaves the location unbound takes the other's."""
    first, second = (side.outcomes[key] for side in sides)
    return second if first.held.structure is None else first, first if second.held.structure is None else second


def _changed(location: Location, outcomes: tuple[Outcome, Outcome]) -> Held | None:
    """What the location holds after the branch, unless that is what it holds now."""
    value = location.get()
    before, containers = Held.of(value), container_aliases.containers_in(value)
    after = join_sides(location, before, *outcomes)
    is_same = before.structure == after.structure and all(map(is_same_leaf, before.leaves, after.leaves))
    return None if is_same and all(container_aliases.are_same(containers, x.containers) for x in outcomes) else after


def _run_sides(test: Any, sides: list[_Side], types: Mapping[Any, Type]) -> dict[Hashable, Cell]:
    """The outputs of the side that is taken. A cheap side goes first, and is computed either way."""
    results: dict[Hashable, Cell] = {}
    ordered = sorted(zip(sides, (test, ~test), strict=True), key=lambda pair: not pair[0].is_cheap())
    for position, (side, is_taken) in enumerate(ordered):
        own = {key: type for key, type in types.items() if key in side.outputs}
        results = {key: results.get(key) or cell_of(unbound_value(type)) for key, type in types.items()}
        if not side.is_cheap() or any(has_dims(type.shape) for type in own.values()):
            # A `where` tells a derivative at no cost that the cheap side's numbers, which may be infinite, are dropped.
            chosen = [key for key, type in own.items() if position and ordered[0][0].is_cheap() and not type.shape]
            starts = [cell_of(unbound_value(type)) if key in chosen else results[key] for key, type in own.items()]
            for key, cell in zip(own, side.run(side.loop(own), cell_of(is_taken, INT64), starts), strict=True):
                results[key] = apply(where, cell_of(is_taken), cell, results[key]) if key in chosen else cell
            continue
        for key, cell in zip(own, replay(side.graph(own), list(side.captured)), strict=True):
            is_default = position == 0 and key in ordered[1][0].outputs
            results[key] = cell if is_default else apply(where, cell_of(is_taken), cell, results[key])
    return results

"""Calls of Python that a graph makes each time it runs, on plain arrays."""

import copy
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from types import CellType, FunctionType
from typing import Any, Literal

import numpy as np

from numtape.array import DTYPES, Tensor, as_tensor, cell_of, compute, new_result
from numtape.array.base import WeakPair
from numtape.array.escape import plain
from numtape.array.lengths import as_traced, dims_of, is_dynamic
from numtape.capture.effects import is_outside, made
from numtape.capture.escapes import poison
from numtape.capture.escapes.callback_reach import (
    changed_error,
    check_generators,
    check_older,
    check_unchanged,
    defaults_of,
)
from numtape.capture.escapes.failures import fail_by_now
from numtape.capture.escapes.values import beside_traced, current, is_tensor
from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import (
    cell_contents,
    is_constant,
    is_equal,
    referents,
)
from numtape.capture.introspection.origins import is_defined_by_hooks
from numtape.capture.state import state
from numtape.capture.trace_local import afresh
from numtape.errors import NeedsPython, line_of, message, needs_python, user_site
from numtape.ir import Array, Graph, Type, dimensions
from numtape.ir.dimensions import Size, bounded, dims_in, with_dims
from numtape.ops.custom import Callback, Mode
from numtape.ops.linear import StopGradient
from numtape.ops.require import Require, Severed
from numtape.tape import Cell, Differentiation, apply, context, left_to_python, open_scopes
from numtape.tape.effects import CALLBACKS, Effects, Outcome, advance, counter_for, outcome_of, root_of
from numtape.tape.examples import NoExample, example_of
from numtape.tape.lengths import padded, with_type
from numtape.tracing.carries import Slot
from numtape.tracing.containers import CONTAINERS, flatten
from numtape.tracing.outlines import Outline, is_numeric
from numtape.tracing.packing import Packing
from numtape_kernels.scalar import FLOAT64, INT64


def as_plain_python(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Make a call for a graph, which may be running because a trace is waiting for an example."""
    before = context.staging, context.transforms, context.effects
    try:
        context.staging, context.transforms, context.effects = None, 0, None
        if not state.depth:
            return function(*args, **kwargs)
        with afresh():
            return function(*args, **kwargs)
    finally:
        context.staging, context.transforms, context.effects = before


class Bound:
    """A function with its arguments, of which the arrays and the traced numbers are operands."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        """It keeps what the function closes over as it is now, since the variables may be assigned again."""
        self._function: Any = function
        self._instead = function
        self._cells = _cells_to_copy(function)
        values = tuple(map(_as_operand, (*args, *map(cell_contents, self._cells))))
        self._count = len(args)
        self.outline, self.operands = Outline.of(values, lambda leaf: isinstance(leaf, Tensor))
        self._build = self.outline.builder()
        #: The positions of the containers that it gets copies of.
        self._containers = [n for n, x in enumerate(values[: self._count]) if Outline.of(x)[0].is_mutable]
        self._shared = [isinstance(x, _Itself) for x in values[self._count :]]

    def of(self, function: Callable[..., Any]) -> "Bound":
        """With a function that does the same, and reaches no more."""
        other = copy.copy(self)
        other._instead = function
        return other

    @property
    def constants(self) -> list[Any]:
        return [x for x in self.outline.leaves if not isinstance(x, Slot)]

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for calls whose results should have the same types."""
        kind = getattr(self._function, "__code__", None) or getattr(self._function, "__name__", type(self._function))
        constants = [x for x in self.outline.leaves if type(x) in (str, type(None))]
        types = [slot.type for slot in self.outline.slots if not slot.is_weak]
        return line_of(user_site()), kind, self.outline.structure, *constants, *types

    def __call__(self, arrays: Sequence[Array]) -> Any:
        values = _unwrapped(self._build(arrays))
        if not (self._cells or self._containers):
            return as_plain_python(self._instead, *values)
        function, cells = self._function, list(map(CellType, values[self._count :]))
        if cells:
            new = dict(zip(map(id, self._cells), cells, strict=True))
            closure = tuple(new.get(id(x), x) for x in function.__closure__)
            function = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
            function.__kwdefaults__ = self._function.__kwdefaults__

        def copies() -> Any:
            held = [x for x, y in zip(map(cell_contents, cells), self._shared, strict=True) if not y]
            leaves, structure = flatten([*held, *(values[n] for n in self._containers)])
            return structure, tuple(x.tobytes() if isinstance(x, np.ndarray) else x for x in leaves)

        before, result = copies(), as_plain_python(function, *values[: self._count])
        if (after := copies())[0] != before[0] or not is_equal(after[1], before[1]):
            raise changed_error("a variable of the function, or a list or a dict that it was handed")
        return result

    def now(self) -> Any:
        if not state.has_poisoned:
            return self(self.data())
        for value in self.reach() if self._cells else referents(self._function):
            if isinstance(value, np.ndarray):
                poison.check_operand(value, is_inside=True)
        return poison.checked(self(self.data()))

    def data(self) -> list[Array]:
        """Outside a trace."""
        return [plain(x, "A callback", "constant") for x in self.operands]

    def examples(self) -> list[Array]:
        if any(map(is_dynamic, self.operands)):  # no example says how the results' lengths follow from theirs
            dimensions.refuse()
        return [example(cell_of(operand)) for operand in self.operands]

    def reach(self) -> list[Any]:
        """What leads to all that the function may use, apart from its operands."""
        function, copied, held = self._function, set(map(id, self._cells)), _unwrapped(self.constants)
        if not copied:
            return [function, *held]
        return [*held, *(x for x in function.__closure__ if id(x) not in copied), *referents(function)[1:]]

    def check_reach(self) -> None:
        """A compiled call makes its changes at its end, and makes none of the trace's own objects anew."""
        check_unchanged(self.reach())
        if state.guards is None:
            return
        function, held = self._function, _unwrapped(self.constants)
        if not self._cells:
            check_older([function, *held])
            return
        if not set(function.__code__.co_freevars).isdisjoint(mentions(function.__code__).assigned):
            raise left_to_python("a callback that assigns to a variable of the function", "Return the value instead.")
        check_older([*held, *defaults_of(function)])


def _cells_to_copy(function: object) -> list[CellType]:
    if not (isinstance(function, FunctionType) and is_defined_by_hooks(function)) or is_outside(function):
        return []
    cells = [x for x in function.__closure__ or () if not is_outside(x)]
    if context.staging is not None:
        return cells
    return [x for x in cells if any(map(is_tensor, flatten(current(cell_contents(x)))[0]))]


class _Itself:
    """Keeps a container from being taken apart. The function may change it, so it must get that very one."""

    def __init__(self, value: object) -> None:
        self.value = value


def _unwrapped(values: Sequence[object]) -> list[Any]:
    return [x.value if isinstance(x, _Itself) else x for x in values]


def _as_operand(value: object) -> Any:
    leaves, structure = flatten(value := current(value))
    if isinstance(value, CONTAINERS) and not isinstance(value, tuple) and not any(map(is_tensor, leaves)):
        is_data = bool(leaves) and state.guards is not None and not is_outside(value)
        if not is_data:
            return _Itself(value)
    is_array = [type(x) in (np.ndarray, WeakPair) and x.dtype in DTYPES for x in leaves]
    return structure.build(
        [as_tensor(beside_traced(x)) if flag else x for x, flag in zip(leaves, is_array, strict=True)]
    )


def example(cell: Cell) -> Array:
    if state.path is not None and context.staging is not None and context.staging.outer is None:
        return state.path.example(cell)
    try:
        return example_of(cell, context.staging)
    except NoExample:
        what = "a call of Python whose results have unknown shapes, here"
        raise needs_python(what, "Call it through nt.callback, with example results as `like`.") from None


def pure_call(function: Callable[..., Array], packing: Packing, operands: Sequence[Any]) -> list[Any]:
    """Stage a function that gives packed results. It may be called again or not at all, and has no derivative."""
    cells = [apply(StopGradient(), cell_of(operand)) for operand in operands]
    op = Callback(_no_rule, "forward", function, with_dims(packing.type, dimensions.bound))
    return packing.unpack(new_result(with_type(apply(op, *map(padded, cells)), packing.type)))


def _no_rule(mode: Mode, moving: Sequence[bool]) -> Graph:
    raise AssertionError("no gradient reaches a callback's operands")


def severed(value: Any, operands: Sequence[Any], error: type[Exception], text: str) -> Any:
    """`value`, which was computed from these operands apart from the tape. A derivative that reaches it raises."""
    sources = [x for x in operands if isinstance(x, Tensor) and x.dtype.kind == "f" and _may_be_differentiated(x)]
    if not sources:
        return value
    leaves, structure = flatten(value)
    zero = compute(Severed(error, text), sum(np.sum(x, dtype=np.float64) for x in sources))

    def cut(leaf: Any) -> Any:
        if not is_numeric(leaf) or not (slot := Slot.of(leaf)).type.is_float:
            return leaf
        return slot.tensor(cell_of(leaf - zero.astype(slot.type.dtype)))

    return structure.build(list(map(cut, leaves)))


def _may_be_differentiated(tensor: Tensor) -> bool:
    """A body does not know what will be done with its graph."""
    is_tracked = any(isinstance(scope, Differentiation) for scope in open_scopes(cell_of(tensor)))
    return is_tracked or context.staging is not None


#: Makes the effect happen, given the call's `Effects` and the arrays. Its outcome gives the function's results.
Happening = Callable[[Effects, Sequence[Array]], Outcome]
Casting = Literal["equiv", "same_kind"]


def ordered_call(
    happen: Happening,
    operands: Sequence[Any],
    outline: Outline,
    *,
    name: str,
    stream: Hashable = CALLBACKS,
    casting: Casting = "same_kind",
) -> Any:
    """Stage an effect, whose results have this outline."""
    staging = context.staging
    assert staging is not None and state.checks_passed is not None
    if stream == CALLBACKS:
        fail_by_now()
    packing = Packing([Type((), FLOAT64), *(slot.type for slot in outline.slots)])
    root = root_of(staging)
    if root.is_body and root.effects is None:
        root.effects = Effects()
    is_numbered, own_effects = not staging.is_mapped, root.effects
    shapes, padded_shape = list(map(dims_of, operands)), bounded(packing.type.shape)
    dims = list(dict.fromkeys(dims_in((*shapes, *outline.slots))))

    @functools.lru_cache(maxsize=256)
    def at_lengths(*lengths: int) -> tuple[list[tuple[slice, ...]], Outline]:
        known: dict[Size, int] = dict(zip(dims, lengths, strict=True))
        leaves = [with_dims(x, known.__getitem__) if isinstance(x, Slot) else x for x in outline.leaves]
        return [tuple(slice(known.get(n, n)) for n in shape) for shape in shapes], outline._replace(leaves=leaves)

    def function(count: Array, *arrays: Array, outline: Outline = outline) -> Array:
        number = int(count)
        if is_numbered and (effects := own_effects or context.effects):
            outcomes = effects.outcomes[stream]
            if number == len(outcomes):
                outcomes.append(happen(effects, arrays))
            result = outcomes[number].again()
        else:
            result = happen(Effects(), arrays).again()
        return packing.pack([np.float64(number + 1), *conformed(result, outline, name, casting)])

    def with_padding(count: Array, *arrays: Array) -> Array:
        """After the operands come the lengths."""
        corners, exact = at_lengths(*map(int, arrays[len(shapes) :]))
        packed = function(count, *map(operator.getitem, arrays, corners), outline=exact)
        result = np.empty(padded_shape, packed.dtype)
        result.reshape(-1)[: packed.size] = packed
        return result

    counter = counter_for(stream, staging) if is_numbered else cell_of(np.int64(0))
    number = after_checks(new_result(staging.stage(counter)))
    count, *results = pure_call(with_padding if dims else function, packing, [number, *operands, *map(as_traced, dims)])
    if is_numbered:
        advance(counter, cell_of(count, INT64))
    else:
        state.checks_passed[...] = count > 0
    return made(outline.build(results))


def after_checks(operand: Tensor) -> Tensor:
    """A callback must not happen on a path that the call does not take, nor after a `raise`."""
    assert state.checks_passed is not None
    return compute(Require(ValueError, "a check failed"), state.checks_passed, operand)


def conformed(result: object, outline: Outline, name: str, casting: Casting = "same_kind") -> list[Array]:
    """The numbers that a function has returned, in the types that were promised for them."""
    if not outline.leaves and result is None:
        return []
    structure, what = outline.structure, f"the result of {name}"
    found = []
    for number, (leaf, slot) in enumerate(zip(structure.leaves_of(result, what), outline.leaves, strict=True)):
        if not isinstance(slot, Slot):
            if not is_equal(leaf, slot):
                raise Unlike(message(f"{structure.paths(what)[number]} should be {slot!r}, but is {leaf!r}."))
            continue
        array = np.asarray(leaf)
        shape, dtype = slot.type
        if array.shape != shape or not (array.dtype == dtype or np.can_cast(array.dtype, dtype, casting)):
            text = f"{structure.paths(what)[number]} should be {slot}, but is {array.dtype} of shape {array.shape}."
            raise Unlike(message(text, "It must be as in `like`, or else as at the first call."))
        found.append(array.astype(dtype, copy=False))
    return found


class Unlike(NeedsPython, ValueError):
    """A function has given other types than the graph was made for."""


def stage_callback(bound: Bound, outline: Outline | None, name: str, stream: Hashable = CALLBACKS) -> Any:
    """Without an outline, the call for the arguments at hand is made now, and the compiled code finds it done."""
    line = line_of(user_site())
    bound.check_reach()
    check_generators(reach := bound.reach())
    state.callbacks += reach
    casting: Casting = "equiv" if outline is None and state.can_fall_back else "same_kind"
    outline = outline or outline_of_results(bound, name, is_effect=True)

    def happen(effects: Effects, arrays: Sequence[Array]) -> Outcome:
        return outcome_of(line, lambda: _kept(bound(arrays)))

    return ordered_call(happen, bound.operands, outline, name=name, stream=stream, casting=casting)


def _kept(result: object) -> Any:
    """The function may write into what it has returned, and so may whoever gets that."""
    if is_constant(result):
        return result
    leaves, structure = flatten(result)
    return structure.build([np.array(x) if isinstance(x, np.ndarray | Tensor) else x for x in leaves])


def outline_of_results(bound: Bound, name: str, *, is_effect: bool) -> Outline:
    if bound.key not in state.outlines:
        state.outlines[bound.key] = _outline_of_first_call(bound, name, is_effect)
    outline: Outline = state.outlines[bound.key]
    return outline


def _outline_of_first_call(bound: Bound, name: str, is_effect: bool) -> Outline:
    staging = context.staging
    assert staging is not None and state.checks_passed is not None
    root, effects = root_of(staging), context.effects
    if root.is_body and is_effect:
        effects = root.effects = root.effects or Effects()
    if not staging.surely_runs:
        what = "a callback whose results have unknown shapes, where it may not be called"
        raise needs_python(what, "Give example results as `like`, or like=() if there are none.")
    fail_by_now()
    example(cell_of(state.checks_passed))
    if staging.is_mapped or effects is None or not is_effect:
        effects, number = Effects(), 0
    else:
        number = int(example(counter_for(CALLBACKS, staging)))
    arrays, outcomes = bound.examples(), effects.outcomes[CALLBACKS]
    if number == len(outcomes):
        outcomes.append(outcome_of(line_of(user_site()), lambda: _kept(bound(arrays))))
    try:
        result = outcomes[number].again()
    except Exception as error:
        if state.path is None:
            raise
        raise state.path.failure(error) from error
    outline, _ = Outline.of(result)
    if others := [x for x in outline.leaves if not (isinstance(x, Slot) or is_constant(x))]:
        raise left_to_python(f"a {type(others[0]).__name__} as a result of {name}", "Return arrays and numbers.")
    return outline

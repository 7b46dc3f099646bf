"""Calls the user's rules in JAX's conventions, checks what they give, and derives the mode that was not written."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import compress
from typing import Any

from numtape.array import Tensor
from numtape.array.lengths import zeros
from numtape.capture import call_captured
from numtape.capture.escapes.callback_reach import check_unchanged
from numtape.capture.escapes.callbacks import as_plain_python
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.state import state
from numtape.errors import message
from numtape.invocation.custom.call import Results, RuleArguments, conforming, copied
from numtape.invocation.custom.residuals import Residuals
from numtape.invocation.custom.transposition import transposed
from numtape.invocation.recording import is_differentiable
from numtape.ir import Array
from numtape.ops.custom import Mode
from numtape.tape import context
from numtape.tracing.carries import Slot
from numtape.tracing.containers import flatten


class Rules:
    """The rules for one call. Once it knows the `results`, it is a `Derivative`."""

    mode: Mode
    results: Results

    def __init__(self, name: str, function: Callable[..., Any], arguments: RuleArguments) -> None:
        self.name = name
        self.function = function
        self.arguments = arguments
        self._surroundings: Residuals | None = None

    def keep(self) -> None:
        """Prepare for rules that run after the caller has changed its arrays, or what the rules read from outside."""
        self.arguments.keep()

    def run_later(self) -> None:
        """Prepare for a graph to call the function and the rules, on plain arrays."""
        check_unchanged(code := self._code())
        if state.guards is None:
            return
        if state.guards.is_outside(self.function):
            self._surroundings = None  # at each call they read what is there then
        else:
            guard_reachable(code)

    def _code(self) -> list[Callable[..., Any]]:
        raise NotImplementedError

    def on_arrays(self, arrays: Sequence[Array]) -> Any:
        with self._as_at_the_call():
            return as_plain_python(lambda: copied(self.function(*self.arguments.build(arrays))))

    def _as_at_the_call(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._surroundings is None else self._surroundings.as_saved()

    def value(self, operands: Sequence[Any]) -> Any:
        return call_captured(self.function, *self.arguments.build(operands))

    def record(self, operands: Sequence[Any]) -> Any:
        """The value on plain arrays, when a derivative will follow."""
        return self.value(operands)

    def written(self, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """The derivative in this object's own `mode`."""
        raise NotImplementedError

    def __call__(self, mode: Mode, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        if mode == self.mode:
            return self.written(moving, operands, seeds)
        moved = [slot.type for slot in compress(self.arguments.slots, moving)]
        types = moved if self.mode == "forward" else [self.results.packing.type]
        return transposed(
            f"the rule of {self.name}", lambda *given: self.written(moving, operands, given), types, seeds
        )


class ForwardRules(Rules):
    mode = "forward"

    def __init__(
        self, name: str, function: Callable[..., Any], arguments: RuleArguments, jvp: Callable[..., Any]
    ) -> None:
        super().__init__(name, function, arguments)
        self._jvp = jvp

    def keep(self) -> None:
        super().keep()
        self._surroundings = Residuals((self._jvp, self.function))

    def _code(self) -> list[Callable[..., Any]]:
        return [self.function, self._jvp]

    def written(self, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        arguments = self.arguments
        args = arguments.build(operands)
        given = map(arguments.as_given, compress(arguments.slots, moving), seeds)
        moved = dict(zip(compress(arguments.places, moving), given, strict=True))

        def tangent(position: int) -> Any:
            leaves, structure = flatten(args[position])
            return structure.build([moved.get((position, n), _zero(leaf)) for n, leaf in enumerate(leaves)])

        nondiff, primals = arguments.split(args)
        tangents = tuple(map(tangent, arguments.split(range(len(args)))[1]))
        still = [not any(place[0] == position for place in moved) for position in range(len(args))]
        with self._as_at_the_call():
            found = copied(self._jvp(nondiff, primals, tangents, arguments.split(still)[1]))
        value, tangent_out = _pair(found, f"the jvp rule of {self.name}", "(value, tangent)")
        self.results.packed(value, f"the value from the jvp rule of {self.name}")
        return [self.results.packed(tangent_out, f"the tangent from the jvp rule of {self.name}")]


def _zero(leaf: object) -> Any:
    if not is_differentiable(leaf):
        return None
    slot = Slot.of(leaf)
    zero = zeros(slot.type)
    if not slot.is_scalar:
        return zero
    return zero.item() if slot.is_weak else zero[()]


class ReverseRules(Rules):
    mode = "reverse"

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: RuleArguments,
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
    ) -> None:
        super().__init__(name, function, arguments)
        self._fwd, self._bwd = fwd, bwd
        self._recorded: Residuals | None = None

    def keep(self) -> None:
        super().keep()
        if context.staging is not None or context.transforms > 1:  # otherwise `fwd` runs at once, and only then
            self._surroundings = Residuals((self._fwd, self.function))

    def _code(self) -> list[Callable[..., Any]]:
        return [self.function, self._fwd, self._bwd]

    def _forward(self, operands: Sequence[Any]) -> tuple[Any, Any]:
        found = call_captured(self._fwd, *self.arguments.build(operands))
        return _pair(found, f"the fwd rule of {self.name}", "(value, residuals)")

    def record(self, operands: Sequence[Any]) -> Any:
        value, residuals = self._forward(operands)
        self._recorded = Residuals(residuals)
        return value

    def written(self, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        if self._recorded and not any(isinstance(operand, Tensor) for operand in operands):
            with self._recorded.as_saved() as residuals:
                return self._backward(moving, operands, seeds, residuals)
        with self._as_at_the_call():
            value, residuals = copied(self._forward(operands))  # the residuals must be seen to depend on the operands
        self.results.packed(value, f"the value from the fwd rule of {self.name}")
        return self._backward(moving, operands, seeds, residuals)

    def _backward(
        self, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any], residuals: object
    ) -> list[Any]:
        arguments, what = self.arguments, f"the bwd rule of {self.name}"
        structures = arguments.structure.children
        nondiff = arguments.split(arguments.build(operands))[0] if arguments.nondiff else []
        found = call_captured(self._bwd, *nondiff, residuals, self.results.unpacked(seeds[0]))
        positions = arguments.split(range(len(structures)))[1]
        if not (isinstance(found, tuple | list) and len(found) == len(positions)):
            raise TypeError(
                message(
                    f"{what} must return a tuple of {len(positions)}, with a cotangent for each argument outside "
                    f"nondiff_argnums, but it returned {_described(found)}.",
                    "Write (g,) for one argument, and None for a cotangent that is zero.",
                )
            )
        by_position, cotangents = dict(zip(positions, found, strict=True)), []
        for (position, number), slot in compress(zip(arguments.places, arguments.slots, strict=True), moving):
            given, structure = by_position[position], structures[position]
            leaf = None if given is None else structure.leaves_of(given, f"in {what}, cotangent {position}")[number]
            path = structure.paths(f"in {what}, the cotangent of args[{position}]")[number]
            cotangents.append(copied(conforming(leaf, path, slot)))
        return cotangents


def _pair(found: object, what: str, parts: str) -> tuple[Any, Any]:
    if not (isinstance(found, tuple | list) and len(found) == 2):
        raise TypeError(message(f"{what} must return a pair, {parts}, but it returned {_described(found)}."))
    return found[0], found[1]


def _described(found: object) -> str:
    return f"a {type(found).__name__} of {len(found)}" if isinstance(found, tuple | list) else "a single value"

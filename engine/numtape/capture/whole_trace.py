"""What a whole trace turns out to depend on, and to do, beyond its arguments and results."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Tensor
from numtape.capture.aliasing.adoption import adoptions, reals
from numtape.capture.aliasing.argument_copies import standing_in
from numtape.capture.appends import check_rows
from numtape.capture.entry import leave, passing_flag
from numtape.capture.escapes import poison, texts
from numtape.capture.escapes.callback_reach import check_generators
from numtape.capture.escapes.failures import keep_failures, nodes_of
from numtape.capture.escapes.opaque_guards import guard_imports
from numtape.capture.escapes.values import beside_traced, folded_data
from numtape.capture.growing_lists import check_item
from numtape.capture.guards.journal import Journal
from numtape.capture.guards.reads import Guard, Guards
from numtape.capture.paths import Hints, Path
from numtape.capture.recipes import Recipes, Step
from numtape.capture.state import state
from numtape.capture.trace_local import afresh
from numtape.errors import Place
from numtape.ir import Array, Constant
from numtape.tape import Cell, context, left_to_python, setting


class Identity(NamedTuple):
    """An answer of `is` that the trace has used. Each side is a position among the arguments' parts, or an object."""

    positions: tuple[int | None, int | None]
    objects: tuple[Any, Any]
    answer: bool

    def holds(self, parts: Sequence[Any]) -> bool:
        a, b = (x if n is None else parts[n] for n, x in zip(self.positions, self.objects, strict=True))
        return (a is b) == self.answer


class Written(NamedTuple):
    """A plain array from outside that the function writes."""

    array: Array
    #: The storage through which the graph reads it, and the Tensor with its final value.
    source: Cell
    final: Tensor


class Capture:
    def __init__(self, hints: Hints, *, can_fall_back: bool = False) -> None:
        """A trace that `can_fall_back` may be specialised, or fail and leave the call to Python."""
        self._hints = hints
        #: These are known even if the trace fails.
        self.path = Path(hints) if can_fall_back else None
        self.guards: tuple[Guard, ...] = ()
        self.identities: list[Identity] = []
        self.loops: dict[Place, str] = {}

        self.written: list[Written] = []
        #: The arrays from outside whose contents are guarded, and by `id` the objects that the function changes.
        self.read_arrays: list[Array] = []
        self.changed: dict[int, Any] = {}
        #: What each call must do in the end, and what the graph must compute for that.
        self.steps: list[Step] = []
        self.stored: list[Tensor] = []
        self.is_reusable = True
        #: Whether it has a `try`, or anything else that may catch an exception.
        self.has_handlers = False
        self.has_callbacks = False
        #: What leads to all that the user's callbacks may use.
        self.callback_reach: list[Any] = []
        #: Values that must be computed for the sake of the errors that they may raise, or of their effects.
        self.checks: list[Tensor] = []

    @contextlib.contextmanager
    def around(self, roots: Sequence[Any], originals: Sequence[Any], copies: Sequence[Any]) -> Iterator[None]:
        """Around the call that is traced, which gets `copies` for the `originals`, the parts of its arguments.

        The `roots` are the function and the arguments that are not arrays.
        """
        staging = context.staging
        assert staging is not None
        guards = self._guards = Guards()
        journal = self._journal = Journal(guards)
        self._copies = copies
        guards.mark_outside(list(roots))
        staging.data_of = folded_data
        with afresh(), standing_in(zip(originals, copies, strict=True)):
            state.depth, state.staging, state.checks_passed, state.loops = 1, staging, passing_flag(), self.loops
            state.guards, state.journal, state.path, state.hints = guards, journal, self.path, self._hints
            if self.path is not None:
                self.path.begin(staging, state.checks_passed)
            try:
                yield
            finally:
                if self.path is not None:
                    self.path.end()
                self._undo()
        if journal.has_opaque_changes:
            raise left_to_python("changes that code without source, or that a library calls, makes outside itself")

    def result(self, leaf: object) -> Any:
        """An array from outside that the function returns is read at each call too."""
        check_item(leaf)
        return beside_traced(leaf)

    def finish(self, results: Sequence[Any]) -> None:
        """The last thing inside `around`, given all that the graph will compute apart from what is known here."""
        staging, guards, journal = context.staging, self._guards, self._journal
        assert staging is not None and state.checks_passed is not None
        if staging.has_shown and state.can_fall_back:
            raise texts.refusal()
        if state.errstate not in (None, np.geterr()):
            raise left_to_python("a lasting change to NumPy's handling of errors", "Use np.errstate.")
        guard_imports(guards)
        for adoption in list(adoptions.by_owner.values()):
            staging.current(adoption.storage)
            if adoption.is_outside and adoption.is_written:
                array = reals(adoption.owner())
                self.written.append(Written(array, guards.input_for(array), Tensor(adoption.storage)))
                guards.pin_all()  # another array may share memory with this one
        if effects := journal.effects():
            recipes = Recipes(effects, guards, self._copies)
            self.steps, self.stored, self.is_reusable = recipes.steps, recipes.tensors, recipes.is_reusable
        self.read_arrays, self.changed = guards.read_arrays(), journal.owners
        check_rows()
        check_generators(state.callbacks)
        keep_failures(nodes_of([*results, *self.stored, *(x.final for x in self.written)]))
        self.has_handlers = state.handlers.were_entered
        self.checks = [state.checks_passed] if state.checks_passed.version else []
        self.checks += map(Tensor, staging.counters.values())
        self.has_callbacks, self.callback_reach = bool(staging.counters), state.callbacks
        if state.has_poisoned:
            poison.checked([node.op.data for node in staging.nodes if isinstance(node.op, Constant)])

    def _undo(self) -> None:
        guards = self._guards
        np.seterr(**(state.errstate or {}))
        with setting("staging", None):  # a Tensor that is a key must have its data
            self._journal.undo()
        leave()
        self.guards = guards.finish()
        self.identities = [self._identity(*question) for question in guards.identities]

    def _identity(self, a: object, b: object, answer: bool) -> Identity:
        first, second = (next((n for n, copy in enumerate(self._copies) if copy is x), None) for x in (a, b))
        return Identity((first, second), (a if first is None else None, b if second is None else None), answer)

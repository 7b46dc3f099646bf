"""What a native solver is written with, in a trace. The bodies are numtape's own code, so they skip capture."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from numtape.array import as_tensor, compute, new_array
from numtape.array.types import DTypeLike
from numtape.invocation.closures import convert_closure
from numtape.ir import Type
from numtape.ops.loop import Blank
from numtape.ops.program import Sealed
from numtape.tape import context, setting
from numtape.tracing.carries import Carry
from numtape.tracing.loops import Iteration
from numtape.transforms.differentiate import stop_gradient

State = TypeVar("State")


def repeat_while(test: Callable[[State], Any], body: Callable[[State], State], start: State) -> State:
    return _run(lambda _, state: body(state), start, None, test)


def repeat_for(trips: Any, body: Callable[[Any, State], State], start: State) -> State:
    return _run(body, start, trips, None)


def when(condition: Any, change: Callable[[State], State], state: State) -> State:
    return repeat_for(as_tensor(condition).astype(int), lambda _, state: change(state), state)


def _run(body: Callable[[Any, State], State], start: State, trips: Any, test: Callable[[State], Any] | None) -> State:
    def step(counter: Any, state: State, _: None) -> tuple[State, None]:
        return body(counter, state), None

    with setting("keeps_loops", True):  # each step needs the one before, and to find that out takes long
        final: State = Iteration("a solver", step, Carry.of(start, "state"), trips, Carry.of(None, "xs"), test).run()[0]
    return final


def sealed(solve: Callable[[], Any]) -> Any:
    """`solve()` as one op without derivatives, for a rule that iterates.

    The guards for singular points would take all of that iteration for a derivative, and so for linear in its seed.
    """
    function, closure = convert_closure("a solver", lambda: [solve()])
    return compute(Sealed(function.code), *stop_gradient(closure))


def blank(*shape: int, dtype: DTypeLike = float) -> Any:
    """As `np.empty`: the part that is never written costs nothing."""
    assert context.staging is not None
    return new_array(context.staging.nullary(Blank(Type(shape, np.dtype(dtype)))))


class Table(NamedTuple):
    """Rows of containers of one form. It is that container, with a further axis in each leaf."""

    columns: Any

    @staticmethod
    def like(example: object, length: int) -> "Table":
        form = Carry.of(example, "a row")
        return Table(form.build([blank(length, *shape, dtype=dtype) for (shape, dtype), *_ in form.slots]))

    def get(self, row: Any) -> Any:
        form = Carry.of(self.columns, "a table")
        return form.build([column[row].copy() for column in form.values])

    def put(self, row: Any, value: object) -> "Table":
        for column, leaf in zip(Carry.of(self.columns, "a table").values, Carry.of(value, "a row").values, strict=True):
            column[row] = leaf
        return self

"""`scan`, `fori_loop` and `while_loop`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, mark_weak
from numtape.array.integers import Integer, steps_between
from numtape.array.lengths import as_size, as_traced
from numtape.capture import call_in_transform
from numtape.errors import message
from numtape.ir.dimensions import limits
from numtape.tape import context
from numtape.tracing.carries import Carry
from numtape.tracing.loops import Iteration


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    init: object,
    xs: object = None,
    length: int | None = None,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = body(carry, x)` for each `x` along the first axis of `xs`. Gives `(carry, stacked ys)`.

    All three may be containers, and `xs` may be None if `length` is given. The body may write into
    its carry; `init` never changes. With `checkpoint`, a gradient keeps about sqrt(length) states
    instead of all, and runs the body once more.
    """
    sources = Carry.of(xs, "xs")
    lengths = [slot.type.shape[0] if slot.type.shape else -1 for slot in sources.slots]
    lengths += [] if length is None else [as_size(length)]
    if not lengths or limits(lengths[0])[1] < 0 or any(as_traced(n - lengths[0]) != 0 for n in lengths):
        shapes = [slot.type.shape for slot in sources.slots]
        raise ValueError(
            message(
                f"scan cannot tell how many steps to take from xs of shapes {shapes} and length={length}.",
                "Give arrays whose first axes are equally long, or a length.",
            )
        )

    def step(counter: Integer, carry: object, x: object) -> tuple[Any, Any]:
        result = call_in_transform(body, carry, x)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                message("the body of scan must return a pair, (carry, y).", "Return None as y if there is none.")
            )
        return result[0], result[1]

    iteration = Iteration("scan", step, Carry.of(init, "carry"), as_traced(lengths[0]), sources)
    # Without a single step to run, only tracing can tell the types of the ys.
    return iteration.run(checkpoint=checkpoint, must_trace=lengths[0] == 0)


def fori_loop(
    lower: Integer, upper: Integer, body: Callable[[Any, Any], Any], init: object, checkpoint: bool = False
) -> Any:
    """Run `carry = body(i, carry)` for `i` in `range(lower, upper)`, whose ends may be traced.

    The carry and `checkpoint` are as in `scan`.
    """
    lower, upper = _integer(lower, "lower"), _integer(upper, "upper")
    trips = steps_between(lower, upper)
    # A body that never runs may not be traceable, as when it indexes an empty array.
    is_skipped = isinstance(trips, int) and trips <= 0

    def step(counter: Integer, carry: object, x: None) -> tuple[Any, None]:
        return carry if is_skipped else call_in_transform(body, counter + lower, carry), None

    iteration = Iteration("fori_loop", step, Carry.of(init, "carry"), trips, Carry.of(None, "xs"))
    return iteration.run(checkpoint=checkpoint)[0]


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: object) -> Any:
    """Run `carry = body(carry)` for as long as `cond(carry)` holds. Its gradient needs no bound on the count."""

    def test(carry: object) -> Any:
        return as_condition(call_in_transform(cond, carry), "the condition of while_loop")

    iteration = Iteration(
        "while_loop",
        lambda _, carry, x: (call_in_transform(body, carry), None),
        Carry.of(init, "carry"),
        None,
        Carry.of(None, "xs"),
        test,
    )
    return iteration.run()[0]


def _integer(value: Any, name: str) -> Any:
    tensor = as_tensor(value)
    if tensor.shape != () or tensor.dtype.kind not in "iu":
        raise TypeError(message(f"{name} must be an integer, not {tensor.dtype} of shape {tensor.shape}."))
    if not isinstance(value, Tensor) or context.staging is None:
        return int(value)
    # The counter is weak, as `range` would make it.
    return mark_weak(value.astype(np.int64)[()])


def as_condition(value: Any, what: str) -> Any:
    if np.size(value) != 1 or value is None:
        raise TypeError(
            message(f"{what} must be one truth value, not shape {np.shape(value)}.", "Use np.any or np.all.")
        )
    return np.reshape(value, ()) != 0

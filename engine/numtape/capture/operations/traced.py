"""A call that has a Tensor among its arguments, if numtape has its own way to make it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array import dispatch
from numtape.array.convert import as_tensor, holds_tensor
from numtape.array.registry import resolve
from numtape.array.tensor import Tensor
from numtape.capture.aliasing.adoption import is_tracked
from numtape.capture.escapes.values import beside_traced, holds, is_tensor, is_traced, use
from numtape.capture.operations.arguments import DISPATCHER, Call
from numtape.capture.overrides import stand_ins
from numtape.capture.state import state
from numtape.errors import TraceEscapeError, UnsupportedError
from numtape.scipy import equivalent
from numtape.tape.scopes import context

#: They take a list of arrays, where others take a list of numbers as one array.
_JOINERS = (
    *(np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack, np.block, np.linalg.multi_dot),
    *(np.select, np.choose, np.piecewise, np.lexsort, np.einsum, np.ravel_multi_index),
)


def run(call: Call) -> Any:
    """NotImplemented leaves it to the function itself."""
    if (stand_in := _stand_in(call)) is not None:
        call.convert(use)
        return stand_in(*call.args, **call.kwargs)
    if (ours := _our_version(call)) is None:
        if type(call.function) is DISPATCHER:  # NumPy then hands it to numtape, which names what is missing
            _stack_lists(call)
        return NotImplemented
    use(call.owner)
    _stack_lists(call)
    if any(_can_be_input(x) for x in call.values) and holds((call.owner, *call.values), is_traced):
        try:
            return _run(ours, call, lambda x: beside_traced(x) if _can_be_input(x) else use(x))
        except (UnsupportedError, TraceEscapeError) as error:
            # It may need the elements of one, as `np.quantile` does those of `q`. They are then guarded.
            if context.staging is not None and context.staging.escape is error:
                context.staging.escape = None
    return _run(ours, call, use)


def _stand_in(call: Call) -> Callable[..., Any] | None:
    owner = call.owner
    is_number = isinstance(owner, Tensor) and is_tracked(owner) and (owner.dtype.kind in "fc" or is_traced(owner))
    if is_number and call.function.__name__ in ("item", "tolist"):
        return functools.partial(getattr(stand_ins, call.function.__name__), owner)
    return stand_ins.STAND_INS.get(call.function) if _is_hashable(call.function) else None


def _our_version(call: Call) -> Callable[..., Any] | None:
    function: Callable[..., Any] = call.function
    if isinstance(function, np.ufunc) or isinstance(call.owner, np.ufunc) or is_tensor(call.owner):
        return function
    if resolve(function).real is not None:
        return lambda *args, **kwargs: dispatch.call(function, args, kwargs)
    return equivalent(function)


def _is_hashable(function: Any) -> bool:
    """One of ctypes has a `__hash__` that raises."""
    try:
        hash(function)
    except TypeError:
        return False
    return True


def _stack_lists(call: Call) -> None:
    """NumPy would make one array of a list of numbers, and so it would of a tuple that cannot be axes or a shape."""
    if call.is_one_of(_JOINERS):
        return
    call.convert(lambda x: as_tensor(use(x)) if type(x) is list and holds_tensor(x) else x)
    if type(call.function) in (np.ufunc, DISPATCHER) or isinstance(call.owner, np.ufunc):
        leading = (as_tensor(use(x)) if type(x) is tuple and holds(x, _is_inexact) else x for x in call.args[:2])
        call.args = (*leading, *call.args[2:])


def _is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind in "fc"


def _can_be_input(value: Any) -> bool:
    """Integers and bools often decide a shape, and so keep their data."""
    return state.outside is not None and state.outside.can_be_input(value) and value.dtype.kind == "f"


def _run(ours: Callable[..., Any], call: Call, operand: Callable[[Any], Any]) -> Any:
    kwargs = {key: value if key == "out" else operand(value) for key, value in call.kwargs.items()}
    return ours(*map(operand, call.args), **kwargs)

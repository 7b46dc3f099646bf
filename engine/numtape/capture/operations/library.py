"""A call, from rewritten code, of a function that is not rewritten: NumPy's, Python's, numtape's or any other."""

import contextlib
import ctypes
import functools
import struct
from collections import UserDict
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, dispatch, holds_tensor, is_dynamic
from numtape.array.escape import OWN_RULE
from numtape.array.registry import entry_of, resolve
from numtape.capture.aliasing.adoption import adoptions, cannot_be_plain
from numtape.capture.effects import is_foldable, is_outside, made, refuse
from numtape.capture.escapes import opaque_calls, poison, texts
from numtape.capture.escapes.caches import looking_up
from numtape.capture.escapes.opaque_calls import Opaque, Trial
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import (
    SIMPLE,
    beside_traced,
    holds,
    is_tensor,
    is_traced,
    plain_if_possible,
    python_item,
    python_list,
    use,
)
from numtape.capture.introspection import purity
from numtape.capture.introspection.objects import attributes_of, objects_within
from numtape.capture.introspection.origins import Origin, origin
from numtape.capture.introspection.purity import Kind, refuse_a_draw, refusing_draws
from numtape.capture.operations import arguments, containers, sparse, subclasses, tables
from numtape.capture.operations.arguments import DISPATCHER, Call, mark_if_new
from numtape.capture.state import state
from numtape.errors import Error, NoVersionError, TraceEscapeError, UnsupportedError, UnsupportedTypeError, message
from numtape.scipy import equivalent
from numtape.tape import context, left_to_python
from numtape.tracing.containers import CONTAINERS, flatten

#: Their functions take a Tensor as they take any object.
_GENERIC_MODULES = ("builtins", "copy", "_operator", "types")
#: Some of their pure-looking functions draw from the global generators.
_MAY_DRAW = ("scipy", "pandas", "sklearn", "xarray")
#: What compiled code raises for an argument of a class that it does not know.
_MISMATCHES = (TypeError, struct.error, ctypes.ArgumentError)


def call(function: Any, /, *args: object, **kwargs: object) -> Any:
    owner = getattr(function, "__self__", None)
    if type(owner) is Tensor and function.__name__ not in ("item", "tolist", "__array__") and _are_simple(args, kwargs):
        return function(*args, **kwargs)
    if context.staging is None and type(owner) is ModuleType and _are_numbers(args, kwargs):
        return function(*args)
    if sparse.concerns(function, args):
        if (result := sparse.call(function, args, kwargs)) is not NotImplemented:
            return result
        args, kwargs = tuple(map(sparse.proxy, args)), {key: sparse.proxy(x) for key, x in kwargs.items()}
    if (version := subclasses.version_of(function, args, kwargs)) is not None:
        return version()
    if purity.is_inspection(function) and not (args and is_tensor(args[0])):
        return function(*args, **kwargs)
    refusal = opaque_calls.refusal_among((*args, *kwargs.values()))
    if refusal and not (isinstance(owner, CONTAINERS) or _is_generic(function) or _is_numtapes(function)):
        return call_on_data(function, args, kwargs, refusal)
    if type(function) in (np.ufunc, DISPATCHER) or resolve(function).real is not None:
        args, kwargs = dispatch.canonical_arguments(function, args, kwargs)
    given = Call(function, owner, *tables.for_arrays(function, args, kwargs))
    if isinstance(owner, CONTAINERS):
        return containers.call_method(given)
    if containers.only_passes_items_on(given):
        return containers.pass_items_on(given)
    given.normalize()
    lists = [(position, x) for position, x in enumerate(given.args) if type(x) is list]
    arguments.adopt_targets(given)
    given.swap_in_tensors()
    if given.has_tensors and (result := _run_ours(given)) is not NotImplemented:
        return result
    result = _run_plain(given)
    if lists and purity.may_change_a_list(function):
        for position, original in lists:
            if given.args[position] is not original:  # it got a copy, with other arrays in it
                original[:] = given.args[position]
    return result


# The short cuts, which most calls take.


def call_ufunc(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> Any:
    try:
        if not kwargs and len(args) == ufunc.nin and SIMPLE.issuperset(map(type, args)):
            return ufunc(*args)
        return call(ufunc, *args, **kwargs)
    except NoVersionError as refusal:
        if kwargs or refusal.function is not ufunc:
            raise
        return call_on_data(ufunc, args, kwargs, refusal)


def needs_no_hook(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether numtape's version of this NumPy function can take the call as it is."""
    return entry_of(function).real is not None and Tensor in map(type, args) and _are_simple(args, kwargs)


def makes_from_numbers(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """As `np.eye(3)` does."""
    return type(function) is FunctionType and function.__module__ == "numpy" and _are_numbers(args, kwargs)


def _are_simple(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return SIMPLE.issuperset(map(type, (*args, *kwargs.values())))


def _are_numbers(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not kwargs and {int, float, np.float64}.issuperset(map(type, args))


# A call with a Tensor among its arguments, which numtape may have its own way to make


def _run_ours(call: Call) -> Any:
    """NotImplemented leaves it to the function itself."""
    if (override := _override(call)) is not None:
        call.convert(use)
        return override(*call.args, **call.kwargs)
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


def _override(call: Call) -> Callable[..., Any] | None:
    owner = call.owner
    is_number = isinstance(owner, Tensor) and cannot_be_plain(owner) and (owner.dtype.kind in "fc" or is_traced(owner))
    if is_number and call.function.__name__ in ("item", "tolist"):
        return functools.partial(python_item if call.function.__name__ == "item" else python_list, owner)
    if isinstance(owner, Tensor) and call.function.__name__ == "__array__":
        return lambda *args, **kwargs: _run_ours(Call(np.asarray, None, (owner, *args), kwargs))
    return entry_of(call.function).tensor_override


def _our_version(call: Call) -> Callable[..., Any] | None:
    function: Callable[..., Any] = call.function
    if isinstance(function, np.ufunc) or isinstance(call.owner, np.ufunc) or is_tensor(call.owner):
        return function
    if resolve(function).real is not None:
        return lambda *args, **kwargs: dispatch.call(function, args, kwargs)
    return equivalent(function)


def _stack_lists(call: Call) -> None:
    """NumPy would make one array of a list of numbers, and so it would of a tuple that cannot be axes or a shape."""
    if entry_of(call.function).joins_arrays:
        return
    call.convert(lambda x: as_tensor(use(x)) if type(x) is list and holds_tensor(x) else x)
    if type(call.function) in (np.ufunc, DISPATCHER) or isinstance(call.owner, np.ufunc):
        leading = (as_tensor(use(x)) if type(x) is tuple and holds(x, _is_inexact) else x for x in call.args[:2])
        call.args = (*leading, *call.args[2:])


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind in "fc"


def _can_be_input(value: Any) -> bool:
    """Integers and bools often decide a shape, and so keep their data."""
    return state.guards is not None and state.guards.can_be_input(value) and value.dtype.kind == "f"


def _run(ours: Callable[..., Any], call: Call, operand: Callable[[Any], Any]) -> Any:
    kwargs = {key: value if key == "out" else operand(value) for key, value in call.kwargs.items()}
    return ours(*map(operand, call.args), **kwargs)


# A call of the function itself, which gets plain data wherever no dependence is lost by that


def _run_plain(call: Call) -> Any:
    function = call.function
    if _is_numtapes(function):
        call.convert(lambda x: x if callable(x) else use(sparse.lifted(x)))  # a transform captures a function by itself
        return made(call.run())
    kind = Kind.PURE if context.staging is None else _checked_kind(call)
    if kind is not Kind.READS:
        guard_reachable([call.owner, None if isinstance(function, type) else function, *call.values])
    if call.args and isinstance(call.owner, UserDict) and purity.name_of(function) in ("get", "setdefault"):
        looking_up(call.owner, call.args[0])
    if adoptions.by_owner:
        poison.check_operand(function if call.owner is None else call.owner)
    call.convert(use)
    is_generic = _is_generic(function)
    if call.has_tensors and (not is_generic or function is range):
        call.convert(plain_if_possible)
    is_uninitialized = _initialize_memory(call)
    trial = Trial(call.values) if call.has_tensors and not is_generic else None
    try:
        result = _result(call, kind)
    except Exception as error:
        if trial is None or not _was_handed_a_tensor(call):
            raise
        if not isinstance(refusal := trial.escape() or error, Error):
            is_compiled = not isinstance(function, FunctionType | MethodType | type | DISPATCHER)
            if not (isinstance(error, _MISMATCHES) or (is_compiled and isinstance(error, ValueError))):
                raise
            what = f"{purity.name_of(function)} cannot take a value that numtape is tracking ({error})."
            refusal = UnsupportedTypeError(message(what, OWN_RULE))
            state.caught_refusal = state.caught_refusal or refusal
        if not isinstance(refusal, TraceEscapeError | UnsupportedTypeError):
            raise
        return call_on_data(function, call.args, call.kwargs, refusal, trial)
    if is_uninitialized and result.dtype == object:
        result.fill(None)
    if state.has_poisoned:
        poison.checked(result)
    return mark_if_new(call, texts.after_call(function, result, call.owner, call.values))


def _is_generic(function: object) -> bool:
    return getattr(function, "__module__", None) in _GENERIC_MODULES or purity.may_change_a_list(function)


def call_on_data(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], refusal: Exception, trial: Trial | None = None
) -> Any:
    """The last resort for a function that cannot take traced values. See `opaque_calls.py`."""
    call = Call(function, getattr(function, "__self__", None), args, kwargs)
    call.convert(use)
    kind, leaves = purity.kind_of(function, args, kwargs), flatten(call.values)[0]
    runs_code = any(callable(x) and not isinstance(x, type | Opaque) for x in leaves)
    is_hidden = may_hold_traced([call.owner, *(x for x in leaves if not (is_tensor(x) or isinstance(x, Opaque)))])
    is_trusted = kind is Kind.PURE or (kind is Kind.UNKNOWN and context.staging is None)
    if runs_code or is_hidden or not is_trusted or holds(leaves, is_dynamic) or tables.is_pandas(function):
        raise refusal
    if context.staging is not None:
        tensors = list(filter(is_tensor, leaves))
        if tensors and not state.deciding() and all(x.ndim == 0 and x.dtype.kind in "iu" for x in tensors):
            raise refusal  # they are most likely sizes
        refuse_a_draw(function, args, kwargs, lambda generator: False)
        guard_reachable(call.owner)
    if trial is not None:
        trial.retract()
    return opaque_calls.call(function, call.args, call.kwargs, refusal, is_pure=kind is Kind.PURE)


def may_hold_traced(values: list[Any]) -> bool:
    return any(isinstance(x, Tensor) for x in objects_within(values, _attributes))


def _attributes(value: object) -> list[Any]:
    return [] if isinstance(value, type | ModuleType | Tensor) else [part for _, part in attributes_of(value)]


def _checked_kind(call: Call) -> Kind:
    """Raises, before the call is made, if the trace could not stand for it."""
    function, name = call.function, purity.name_of(call.function)
    refuse_a_draw(function, call.args, call.kwargs, is_foldable)
    kind = purity.kind_of(function, call.args, call.kwargs)
    if kind is Kind.CHANGES or kind is Kind.UNKNOWN:
        refuse(f"calls {name}")
    if state.guards is None:
        return kind
    receiver = purity.receiver_of(function)
    if kind is Kind.CHANGES and any(map(is_outside, call.values if receiver is None else [receiver])):
        raise left_to_python(f"a call of {name}, which changes an object from outside", "Call it outside jit.")
    if kind is Kind.UNKNOWN:
        raise left_to_python(f"a call of {name}, which may read or change anything", "Call it outside jit.")
    return kind


def _result(call: Call, kind: Kind) -> Any:
    if state.guards is None:
        return call.run()
    may_draw = purity.module_of(call.function).startswith(_MAY_DRAW)
    with refusing_draws(call.function) if may_draw else contextlib.nullcontext():
        return guarded_call(call.function, *call.args, **call.kwargs) if kind is Kind.READS else call.run()


def _was_handed_a_tensor(call: Call) -> bool:
    """Python's own functions raise for a Tensor what they would for an array."""
    is_generic = getattr(call.function, "__module__", None) in (*_GENERIC_MODULES, "itertools", "_functools")
    is_pythons = is_generic or isinstance(call.owner, str | bytes)
    return not is_pythons and holds(call.values, cannot_be_plain)


def _is_numtapes(function: object) -> bool:
    inner = function.__func__ if isinstance(function, MethodType) else function
    return origin(inner if isinstance(inner, FunctionType | type) else type(inner)) is Origin.NUMTAPE


def _initialize_memory(call: Call) -> bool:
    """What memory happened to hold must not become a constant of a graph. Gives whether the call was such a one."""
    function = call.function
    is_empty = function is np.ndarray and len(call.args) <= 2 and call.kwargs.keys() <= {"shape", "dtype", "order"}
    if is_empty or function is np.empty:
        call.function = np.zeros
    elif function is np.empty_like:
        call.function = np.zeros_like
    elif function is np.ndarray.__new__ and len(call.args) <= 3 and call.kwargs.keys() <= {"shape", "dtype"}:
        call.function = subclasses.new_zeros
    return call.function is not function

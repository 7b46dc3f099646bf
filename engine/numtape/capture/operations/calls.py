"""Decides what a call in rewritten code really calls.

`callee` returns the function instead of calling it, so no frame of numtape's comes between two of the user's.
"""

import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from numtape.array import dispatch
from numtape.array.labels import unlabelled
from numtape.array.registry import entry_of, resolve
from numtape.capture.aliasing.adoption import cannot_be_plain
from numtape.capture.effects import refuse
from numtape.capture.escapes import poison, texts
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.escapes.values import current, holds, is_tensor, use
from numtape.capture.introspection.objects import IMMUTABLE, attributes_of, parts_of
from numtape.capture.introspection.origins import (
    POLYNOMIALS,
    Origin,
    enter_package,
    is_defined_by_hooks,
    is_users,
    origin,
    package_of,
    python_function,
    users_method,
)
from numtape.capture.introspection.purity import calls_back, may_draw, name_of, refusing_draws
from numtape.capture.operations import library, reports, tables
from numtape.capture.operations.arguments import DISPATCHER
from numtape.capture.operations.functions import instance, rewritten
from numtape.capture.state import state
from numtape.errors import Error, NeedsPython
from numtape.tape import context, left_to_python
from numtape.tracing.containers import CONTAINERS, Composite

#: A library may be handed one of these to call, which may be `math.exp` as well as the user's.
_CALLBACKS = (
    FunctionType,
    MethodType,
    functools.partial,
    type(len),
    MethodWrapperType,
    operator.itemgetter,
    operator.attrgetter,
)
#: These look at the frame that calls them.
_FRAME_READERS = {"builtins": ("locals", "globals", "dir", "breakpoint")}
_FRAME_MODULES = ("sys", "pdb", "ipdb", "bdb", "inspect", "traceback", "warnings", "_warnings", "logging")


def callee(function: Any) -> Any:
    kind = type(function)
    if kind is np.ufunc and function.ntypes > 1:  # one from `frompyfunc` has a single loop
        return functools.partial(library.call_ufunc, function)
    if kind is DISPATCHER:
        return functools.partial(_numpy_call, function)
    if (override := entry_of(function).override) is not None:
        return override
    if kind is FunctionType and is_users(function):
        return _python_function(function)
    if kind is MethodType and (method := _users_code(function.__func__)) is not None:
        return MethodType(method, function.__self__)
    if kind is functools.partial:
        if state.guards is not None:
            state.guards.watch_parts(function.keywords)
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if (method := special_method(function, "__call__") or _users_code(function)) is not None:
        return method
    if isinstance(function, Composite) and origin(kind.__call__) is Origin.NUMTAPE:
        enter_package(kind)
        return callee(function._callee())
    if isinstance(function, type) and kind.__call__ is type.__call__ and is_users(function):
        return functools.partial(instance, callee, function)
    return _unless_it_reads_the_frame(function)


def _users_code(function: object) -> Any:
    """What to call if this is a function of the user's, or a library's wrapper around one. Otherwise None."""
    if type(function) is FunctionType and is_users(function):
        return _python_function(function)
    if python_function(function) is not None:
        return functools.partial(_numba_call, function)
    unwrap = resolve(type(function)).unwrap
    return unwrap and unwrap(function)


def _python_function(function: FunctionType) -> Any:
    return rewritten(function) or functools.partial(_without_source, function)


def _unless_it_reads_the_frame(function: object) -> Any:
    module, name = str(getattr(function, "__module__", "")), name_of(function)
    if function is super:
        return function
    if module in _FRAME_MODULES or module.startswith("IPython") or name in _FRAME_READERS.get(module, ()):
        return function if context.staging is None else _traced_frame_reader(function, name)
    inner = function.__func__ if isinstance(function, MethodType) else function
    if callable(inner) and not isinstance(inner, FunctionType | type):
        inner = type(inner).__call__
    if isinstance(inner, FunctionType | type) and origin(inner) is Origin.INSTALLED:
        return functools.partial(_installed_call, function, inner)
    return functools.partial(library_call, function)


def _traced_frame_reader(function: object, name: str) -> Any:
    if state.guards is not None and (found := reports.override_for(function)) is not None:
        return found
    refuse(f"calls {name}")
    if state.guards is None or name in ("locals", "dir"):
        return function
    if name == "globals":
        return _globals
    return functools.partial(library.call, function)


def _globals() -> dict[str, Any]:
    assert state.guards is not None
    state.guards.mark_outside(namespace := sys._getframe(1).f_globals)
    return namespace


def _numpy_call(function: Any, /, *args: object, **kwargs: object) -> Any:
    if library.needs_no_hook(function, args, kwargs):
        return dispatch.call(function, args, kwargs)
    return library_call(function, *args, **kwargs)


def library_call(function: Any, /, *args: object, **kwargs: object) -> Any:
    if context.staging is None and library.makes_from_numbers(function, args, kwargs):
        return function(*args)
    if (function is type or function is isinstance) and args:
        args = (tables.as_python_has_it(args[0]), *args[1:])
    if tables.is_pandas(function):
        return tables.call(library.call, as_callback, function, *args, **kwargs)
    if any(type(x) in _CALLBACKS for x in (*args, *kwargs.values())) and calls_back(function):
        args, kwargs = tuple(map(_if_callback, args)), {key: _if_callback(x) for key, x in kwargs.items()}
    return library.call(function, *args, **kwargs)


def _if_callback(value: object) -> Any:
    return as_callback(value) if type(value) in _CALLBACKS else value


def as_callback(function: Any) -> Callable[..., Any]:
    """For a library to call. It gets no array that holds traced values, but the Tensor."""

    @functools.wraps(function, updated=())
    def callback(*args: object, **kwargs: object) -> Any:
        return use(callee(function)(*args, **kwargs))

    callback.has_hooks = True  # type: ignore[attr-defined]
    return callback


def _without_source(function: FunctionType, /, *args: object, **kwargs: object) -> Any:
    """NumPy's protocols still reach it."""
    refuse(f"calls {function.__name__}, whose source cannot be read")
    function, args, kwargs = use(function), tuple(map(use, args)), {key: use(x) for key, x in kwargs.items()}
    guard_reachable([function, *args, *kwargs.values()])  # together, since it may change them
    if state.guards is None:
        return texts.followed(poison.checked(function(*args, **kwargs)), *args, *kwargs.values())
    with refusing_draws(function):
        return texts.followed(poison.checked(function(*args, **kwargs)))


def _installed_call(function: object, inner: object, /, *args: object, **kwargs: object) -> Any:
    """A package is followed once it may meet a traced value, and under `jit`, which must see all that it does."""
    if may_be_traced([getattr(function, "__self__", function), *args, *kwargs.values()]):
        enter_package(inner)
        return callee(function)(*args, **kwargs)
    if state.guards is None or package_of(inner) == POLYNOMIALS:
        return library.call(function, *args, **kwargs)
    enter_package(inner)
    try:
        return callee(function)(*args, **kwargs)
    except Error as error:
        if isinstance(error, NeedsPython):
            raise
        raise left_to_python(f"what {name_of(function)} does", "Call it outside jit.") from error


def may_be_traced(value: object, depth: int = 3) -> bool:
    """Whether code that is handed `value` may get a traced value from it, or from what is close to the surface."""
    if isinstance(value, FunctionType):
        return is_defined_by_hooks(value)
    if isinstance(value := unlabelled(value), np.ndarray) or is_tensor(value):
        return cannot_be_plain(current(value))
    if not depth or isinstance(value, (*IMMUTABLE, type, ModuleType)):
        return False
    parts = parts_of(value) if isinstance(value, CONTAINERS) else [part for _, part in attributes_of(value)]
    return any(may_be_traced(part, depth - 1) for part in parts)


def _numba_call(dispatcher: Any, /, *args: object, **kwargs: object) -> Any:
    """On plain values Numba's own code runs, unless a trace must see what it does."""
    is_watched = state.attempt is not None or (context.staging is not None and may_draw(dispatcher.py_func))
    if not is_watched and not any(holds(current(value), is_tensor) for value in (*args, *kwargs.values())):
        return library.call(dispatcher, *args, **kwargs)
    enter_package(dispatcher.py_func)
    return as_numba(callee(dispatcher.py_func), *args, **kwargs)


def as_numba(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Run the source of a Numba function, in which floats raise no errors of Python's."""
    was_numba, state.is_numba = state.is_numba, True
    try:
        return function(*args, **kwargs)
    finally:
        state.is_numba = was_numba


def special_method(value: object, name: str) -> Callable[..., Any] | None:
    """The rewritten form of a special method that the user wrote, bound to `value`."""
    if (method := users_method(value, name)) is None:
        return None
    if state.guards is not None:
        state.guards.watch_class(type(value), name)
    return MethodType(_python_function(method), value)

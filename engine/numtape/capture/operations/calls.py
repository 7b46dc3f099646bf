"""Decides what a call in rewritten code really calls.

`callee` returns the function instead of calling it, so no frame of numtape's comes between two of the user's.
"""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from numtape.array import dispatch
from numtape.array.labels import unlabelled
from numtape.array.registry import UNKNOWN, entry_of, resolve
from numtape.array.subclasses import attributes_in, bare, is_subclass
from numtape.array.subclasses.instance import Hooks
from numtape.array.subclasses.protocols import only_elements
from numtape.capture import growing_lists
from numtape.capture.aliasing.adoption import cannot_be_plain
from numtape.capture.effects import made, refuse
from numtape.capture.escapes import poison, texts
from numtape.capture.escapes.lazy_texts import text_of
from numtape.capture.escapes.opaque_calls import Opaque, Trial, class_of, refusal_among
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.escapes.values import current, holds, is_tensor, plain_if_possible, use
from numtape.capture.introspection.bytecode import mentions, only_forwards
from numtape.capture.introspection.libraries import is_followable, is_solver
from numtape.capture.introspection.objects import (
    IMMUTABLE,
    attributes_of,
    cell_contents,
    cells_of,
    handed_out,
    parts_of,
)
from numtape.capture.introspection.origins import (
    FOLLOWED_WHOLE,
    Origin,
    enter_package,
    is_defined_by_hooks,
    is_users,
    origin,
    package_of,
    python_function,
)
from numtape.capture.introspection.purity import calls_back, may_draw, name_of, refusing_draws
from numtape.capture.operations import draws, library, numba_types, reports, shortcuts, sparse, subclasses, tables
from numtape.capture.operations.arguments import DISPATCHER
from numtape.capture.operations.functions import instance, rewritten
from numtape.capture.paths import TraceAgain
from numtape.capture.state import state
from numtape.errors import Error, NeedsPython, NoVersionError, TracedShapeError, TraceEscapeError, message
from numtape.scipy import equivalent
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


def callee(function: Any, *, is_watched: bool = False) -> Any:
    if state.is_in_library and not is_watched and shortcuts.is_test(function):
        return functools.partial(shortcuts.call_test, function, callee(function, is_watched=True))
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
    if (method := _users_code(function) or special_method(function, "__call__")) is not None:
        return method
    if isinstance(function, Composite) and origin(kind.__call__) is Origin.NUMTAPE:
        enter_package(kind)
        return callee(function._callee())
    if isinstance(function, type) and kind.__call__ is type.__call__ and is_users(function):
        return functools.partial(instance, callee, function)
    return _unless_it_reads_the_frame(function)


Hooks.callee = callee


def _users_code(function: object) -> Any:
    """What to call if this is a function of the user's, or a library's wrapper around one. Otherwise None."""
    if type(function) is FunctionType and is_users(function):
        return _python_function(function)
    if (unwrap := resolve(type(function)).unwrap) and (found := unwrap(function)):
        return found
    return None if python_function(function) is None else functools.partial(numba_call, function)


def _python_function(function: FunctionType) -> Any:
    if (follow := rewritten(function)) is None:
        return functools.partial(_without_source, function)
    if str(function.__module__).startswith("numpy.") and not state.is_in_library:  # it is followed as a package is
        return lambda *args, **kwargs: _as_library(follow, args, kwargs)
    return follow


def _unless_it_reads_the_frame(function: object) -> Any:
    module, name = str(getattr(function, "__module__", "")), name_of(function)
    if module in _FRAME_MODULES or module.startswith("IPython") or name in _FRAME_READERS.get(module, ()):
        return function if context.staging is None else _traced_frame_reader(function, name)
    inner = function.__func__ if isinstance(function, MethodType) else function
    if callable(inner) and not isinstance(inner, FunctionType | type):
        inner = type(inner).__call__
    if isinstance(inner, FunctionType | type) and origin(inner) is Origin.INSTALLED:
        return functools.partial(_installed_call, function, inner)
    if resolve(function).solver or (isinstance(inner, FunctionType | type) and is_solver(inner)):
        return functools.partial(_solver_call, function)
    if isinstance(inner, FunctionType | type) and is_followable(inner):
        return functools.partial(_followable_call, function, inner)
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


def _numpy_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if state.rows and (array := growing_lists.joined(function, args, kwargs)) is not NotImplemented:
        return array
    try:
        if library.needs_no_hook(function, args, kwargs):
            return dispatch.call(function, args, kwargs)
        return library_call(function, *args, **kwargs)
    except NoVersionError as error:
        if id(error.function) != id(function):
            raise
        refusal = error
    source = function.__wrapped__
    follow = rewritten(source) if isinstance(source, FunctionType) and is_followable(source) else None
    return _follow(function, follow, args, kwargs, refusal)


def _followable_call(function: Any, inner: Any, /, *args: object, **kwargs: object) -> Any:
    """For NumPy's and SciPy's Python code. It is followed call by call, where numtape has no version of its own."""
    owner = getattr(function, "__self__", function)
    if library.makes_from_numbers(function, args, kwargs) or not _meets_traced(owner, [*args, *kwargs.values()]):
        return library_call(function, *args, **kwargs)
    if resolve(function) is not UNKNOWN or equivalent(function) or refusal_among([*args, *kwargs.values()]):
        return library_call(function, *args, **kwargs)
    if subclasses.version_of(function, args, kwargs) is not None:
        return library_call(function, *args, **kwargs)
    follow = functools.partial(instance, callee, inner) if isinstance(inner, type) else rewritten(inner)
    if follow is None:
        return library_call(function, *args, **kwargs)
    return _follow(function, follow if inner is function else MethodType(follow, owner), args, kwargs)


def _meets_traced(owner: object, values: list[Any]) -> bool:
    if isinstance(owner, FunctionType) and is_defined_by_hooks(owner):
        return True
    if not state.is_in_library:
        values = [plain_if_possible(x) if context.staging else x for x in values]
    functions = [x for x in values if isinstance(x, FunctionType)]
    closures = [cell_contents(cell) for x in functions for cell in x.__closure__ or ()]
    return may_be_traced([x for x in (owner, *values, *closures) if not isinstance(x, FunctionType)], 4)


def _follow(
    function: Any, follow: Any, args: tuple[Any, ...], kwargs: dict[str, Any], refusal: Exception | None = None
) -> Any:
    """Run a library's rewritten source. If that comes to a dead end, the result may yet have no derivative to lose."""
    if state.is_in_library and follow is not None:
        return follow(*args, **kwargs)
    trial = Trial([*args, *kwargs.values()])
    try:
        if follow is not None:
            return _as_library(follow, args, kwargs)
    except Exception as error:
        if not isinstance(cause := trial.escape() or error, Error) or isinstance(error, TraceAgain | TracedShapeError):
            raise
        refusal = refusal or cause
    assert refusal is not None
    return library.call_on_data(function, args, kwargs, refusal, trial)


def _as_library(follow: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The outermost call into NumPy's or SciPy's source."""
    try:
        state.is_in_library = True
        return shortcuts.with_ties(follow(*args, **kwargs))
    finally:
        state.is_in_library, state.ties, state.magnitude = False, [], (None, None)


class _MetTraced(BaseException):
    """It ends SciPy's run of a solver that numtape has too. No `except Exception` of SciPy's may stop it."""


def _solver_call(function: Any, /, *args: object, **kwargs: object) -> Any:
    """SciPy's own solver runs until it meets a traced value.

    It is never followed. The derivative of its iteration is not that of the solution: a lucky start would have a
    slope of zero.
    """
    ours, values = resolve(function).solver, [*args, *kwargs.values()]

    def checked(value: object) -> Any:
        if isinstance(value, FunctionType) or not (may_be_traced(value) and may_be_traced(plain_if_possible(value))):
            return value
        if ours is not None:
            raise _MetTraced
        what = f"{name_of(function)} is an iterative solver, and numtape does not differentiate through this one."
        error = TraceEscapeError(message(what, "Give its solution a derivative with nt.implicit."))
        state.caught_refusal = state.caught_refusal or error
        raise error

    def watched(value: Any) -> Any:
        if not issubclass(type(value), _CALLBACKS):
            return checked(value)
        hooked = as_callback(value)
        return functools.wraps(value)(lambda *args, **kwargs: checked(hooked(*args, **kwargs)))

    def given(value: object) -> Any:
        return value if callable(value) else use(sparse.lifted(value))

    if ours is None or not may_be_traced(_closed_over(values), 5):
        with contextlib.suppress(_MetTraced):
            return checked(library.call(function, *map(watched, args), **{k: watched(x) for k, x in kwargs.items()}))
    assert ours is not None
    return made(ours(*map(given, args), **{key: given(x) for key, x in kwargs.items()}))


def _closed_over(values: list[Any]) -> list[Any]:
    """What the functions among these values hold, and the functions that they hold in turn."""
    found: dict[int, Any] = {}
    while values:
        if id(value := values.pop()) in found:
            continue
        found[id(value)] = value
        if isinstance(value, FunctionType):
            values += map(cell_contents, value.__closure__ or ())
        elif isinstance(value, MethodType):
            values.append(value.__self__)
        elif isinstance(value, functools.partial):
            values += [value.func, value.args, value.keywords]
        elif type(value) in (list, tuple, dict):  # of events or constraints
            values += [x for x in parts_of(value) if callable(x) or type(x) is dict]
    return [x for x in found.values() if not isinstance(x, FunctionType)]


def library_call(function: Any, /, *args: object, **kwargs: object) -> Any:
    if context.staging is None and library.makes_from_numbers(function, args, kwargs):
        return function(*args)
    if (function is type or function is isinstance) and args:
        if type(args[0]) is Opaque:
            return class_of(args[0]) if function is type else issubclass(class_of(args[0]), args[1])  # type: ignore[arg-type]
        args = (sparse.as_scipy_has_it(tables.as_python_has_it(args[0])), *args[1:])
    if function is callable and args and type(args[0]) is Opaque:
        return issubclass(class_of(args[0]), Callable)  # type: ignore[arg-type]
    if state.path is not None and (text := text_of(function, args, kwargs)) is not NotImplemented:
        return text
    if draws.concerns(function):
        return draws.call(function, *args, **kwargs)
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
    if only_forwards(function.__code__) and (hooked := _with_hooked_calls(function)) is not None:
        return hooked(*args, **kwargs)
    refuse(f"calls {function.__name__}, whose source cannot be read")
    function, args, kwargs = use(function), tuple(map(use, args)), {key: use(x) for key, x in kwargs.items()}
    guard_reachable([function, *args, *kwargs.values()])  # together, since it may change them
    if state.guards is None:
        return texts.followed(poison.checked(function(*args, **kwargs)), *args, *kwargs.values())
    with refusing_draws(function):
        return texts.followed(poison.checked(function(*args, **kwargs)))


def _with_hooked_calls(forwarder: FunctionType) -> FunctionType | None:
    """A decorator that keeps a function's signature often writes such a function, and makes it with `exec`."""
    names, cells = mentions(forwarder.__code__).variables, cells_of(forwarder)
    values = {x: cell_contents(cells[x]) if x in cells else forwarder.__globals__.get(x) for x in names}
    if len(values) != 1 or not all(type(x) is FunctionType for x in values.values()):
        return None
    if state.guards is not None:
        state.guards.watch_variables(forwarder, names)
    hooked = {name: callee(function) for name, function in values.items()}
    closure = tuple(CellType(hooked[name]) for name in cells)
    copy = FunctionType(forwarder.__code__, hooked, forwarder.__name__, forwarder.__defaults__, closure)
    copy.__kwdefaults__ = forwarder.__kwdefaults__
    return copy


def _installed_call(function: object, inner: object, /, *args: object, **kwargs: object) -> Any:
    """A package is followed once it may meet a traced value, and under `jit`, which must see all that it does."""
    if may_be_traced([getattr(function, "__self__", function), *args, *kwargs.values()]):
        enter_package(inner)
        return callee(function)(*args, **kwargs)
    if state.guards is None or package_of(inner) in FOLLOWED_WHOLE:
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
        is_own_closure = value.__closure__ is not None and origin(value) is Origin.NUMTAPE  # as `implicit` hands out
        return is_defined_by_hooks(value) or (is_own_closure and may_be_traced(_closed_over([value]), depth))
    if isinstance(value, MethodType | functools.partial):
        return depth > 0 and any(may_be_traced(part, depth) for part in handed_out(value))
    if growing_lists.marker_of(value) is not None:
        return True
    if is_subclass(type(value)):
        return may_be_traced(bare(value)) or (depth > 0 and may_be_traced(list(attributes_in(value).values()), depth))
    if isinstance(value := unlabelled(value), np.ndarray) or is_tensor(value):
        return cannot_be_plain(current(value))
    if not depth or isinstance(value, (*IMMUTABLE, type, ModuleType)):
        return False
    parts = parts_of(value) if isinstance(value, CONTAINERS) else [part for _, part in attributes_of(value)]
    return any(may_be_traced(part, depth - 1) for part in parts)


def numba_call(dispatcher: Any, /, *args: object, **kwargs: object) -> Any:
    """On plain values Numba's own code runs, unless a trace must see what it does."""
    if subclasses.meet(*args):
        args = only_elements(*args)
    is_watched = state.attempt is not None or (context.staging is not None and may_draw(dispatcher.py_func))
    if not is_watched and not any(holds(current(value), is_tensor) for value in (*args, *kwargs.values())):
        return library.call(dispatcher, *args, **kwargs)
    enter_package(dispatcher.py_func)
    dtypes = numba_types.declared_locals(dispatcher)
    function = (rewritten(dispatcher.py_func, dtypes) if dtypes else None) or callee(dispatcher.py_func)
    return as_numba(numba_types.with_declared_types(dispatcher, function), *args, **kwargs)


def as_numba(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Run the source of a Numba function, in which floats raise no errors of Python's."""
    was_numba, state.is_numba = state.is_numba, True
    try:
        return function(*args, **kwargs)
    finally:
        state.is_numba = was_numba


def is_followed(method: object, *values: object) -> bool:
    """Whether code that Python calls by itself, as it does a setter, is to be rewritten for these values."""
    if type(method) is not FunctionType:
        return False
    whose = origin(method)
    if (whose is Origin.INSTALLED or is_followable(method)) and may_be_traced(values, 4):
        enter_package(method)
        return True
    return whose is Origin.USER


def special_method(value: object, name: str, *operands: object) -> Callable[..., Any] | None:
    """The rewritten form of a special method, bound to `value`."""
    method: Any = getattr(type(value), name, None)
    if not is_followed(method, value, *operands):
        return None
    if state.guards is not None:
        state.guards.watch_class(type(value), name)
    return MethodType(_python_function(method), value)

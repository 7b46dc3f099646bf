"""The rewritten copy of a user's function, and of the code that makes an object of a user's class."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from numtape.array.subclasses import class_of
from numtape.capture.effects import made
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.introspection.bytecode import only_forwards
from numtape.capture.introspection.libraries import is_followable
from numtape.capture.introspection.objects import cells_of
from numtape.capture.introspection.origins import HOOKS, Origin, enter_package, is_users, origin
from numtape.capture.state import state
from numtape.capture.syntax.rewrite import Dtypes, Rewritten, rewrite
from numtape.tape import context


class _Namespace:
    """Passes a function's globals to `_rewritten`, for a module loader's sake, without being part of the key."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __eq__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0


@functools.lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str, is_traced: bool, dtypes: Dtypes, namespace: _Namespace) -> Rewritten | None:
    names, namespace.names = namespace.names, {}
    if file == "<dynamic-code>":  # cloudpickle, and so joblib, drops the name of a script's file
        code = code.replace(co_filename=names.get("__file__", file))
    return rewrite(code, names, sys.modules[HOOKS], is_traced=is_traced, dtypes=dtypes)


def rewritten(function: FunctionType, dtypes: Dtypes = ()) -> Callable[..., Any] | None:
    """A function with the same globals, closure and defaults that runs the hooks. None without source."""
    code = function.__code__
    found = _rewritten(code, code.co_filename, context.staging is not None, dtypes, _Namespace(function.__globals__))
    if found is None:
        return None
    if state.guards is not None:
        state.guards.watch_variables(function, found.reads)
    closure = function.__closure__
    if found.code.co_freevars != code.co_freevars:
        cells = cells_of(function)
        closure = tuple(cells[name] for name in found.code.co_freevars)
    copy = FunctionType(found.code, function.__globals__, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


Callee = Callable[[Any], Any]
_FOLLOWED = (Origin.USER, Origin.INSTALLED)


def instance(callee: Callee, kind: Any, /, *args: object, **kwargs: object) -> Any:
    """As `kind(...)`."""
    if state.guards is not None:
        state.guards.watch_class(kind, "__init__")
    has_new = kind.__new__ is not object.__new__
    new = made(_constructor(callee, kind.__new__)(kind, *args, **kwargs) if has_new else object.__new__(kind))
    if not issubclass(class_of(new), kind) or (kind.__init__ is object.__init__ and has_new):
        return new
    initializer = class_of(new).__init__  # type: ignore[misc]
    if _is_generated(class_of(new)) and (hasattr(type(new), "__post_init__") or _has_factories(new)):
        _initialize_dataclass(callee, new, inspect.signature(initializer).bind(new, *args, **kwargs).arguments)
    else:
        _constructor(callee, initializer)(new, *args, **kwargs)
    return new


def _constructor(callee: Callee, method: Any) -> Callable[..., Any]:
    """Those that `dataclass` and `namedtuple` write have no source, and only store their arguments."""
    if type(method) is not FunctionType or not (origin(method) in _FOLLOWED or is_followable(method)):
        return method  # type: ignore[no-any-return]
    enter_package(method)
    if (copy := rewritten(method)) is None:
        if only_forwards(method.__code__):
            return callee(method)  # type: ignore[no-any-return]
        guard_reachable(method)
    return copy or method


def _is_generated(kind: type) -> bool:
    """Whether it has the `__init__` that `dataclass` wrote for these very fields."""
    holder = next(base for base in kind.__mro__ if "__init__" in vars(base))
    is_ours = vars(holder).get("__dataclass_fields__", ()) is getattr(kind, "__dataclass_fields__", None)
    return is_ours and vars(holder)["__init__"].__code__.co_filename == "<string>" and is_users(holder)


def _has_factories(new: Any) -> bool:
    return any(field.default_factory is not dataclasses.MISSING for field in dataclasses.fields(new))


def _initialize_dataclass(callee: Callee, new: Any, given: dict[str, Any]) -> None:
    """As its `__init__`, which would call the user's `__post_init__` and factories without hooks."""
    store = callee(object.__setattr__ if new.__dataclass_params__.frozen else setattr)
    fields, parameters = dataclasses.fields(new), inspect.signature(type(new).__init__).parameters
    for field in fields:
        if field.init and field.name in given:
            store(new, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            store(new, field.name, callee(field.default_factory)())
        elif field.default is not dataclasses.MISSING:
            store(new, field.name, field.default)
    if hasattr(type(new), "__post_init__"):
        names = [x.name for x in new.__dataclass_fields__.values() if x not in fields and x.name in parameters]
        callee(new.__post_init__)(*(given.get(name, parameters[name].default) for name in names))

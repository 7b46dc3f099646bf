"""Making an object of one of the user's classes."""

import dataclasses
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numtape.transforms.capture.effects import made
from numtape.transforms.capture.functions import rewritten
from numtape.transforms.capture.origins import is_users
from numtape.transforms.capture.state import state
from numtape.transforms.capture.unseen import consume

Callee = Callable[[Any], Any]


def instance(callee: Callee, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As `kind(...)`."""
    if state.outside is not None:
        state.outside.watch_class(kind, "__init__")
    has_new = kind.__new__ is not object.__new__
    new = made(_constructor(kind.__new__)(kind, *args, **kwargs) if has_new else object.__new__(kind))
    if not isinstance(new, kind) or (kind.__init__ is object.__init__ and has_new):
        return new
    initializer = type(new).__init__
    if _is_generated(type(new)) and (hasattr(type(new), "__post_init__") or _has_factories(new)):
        _initialize_dataclass(callee, new, inspect.signature(initializer).bind(new, *args, **kwargs).arguments)
    else:
        _constructor(initializer)(new, *args, **kwargs)
    return new


def _constructor(method: Any) -> Callable[..., Any]:
    """Those that `dataclass` and `namedtuple` write have no source, and only store their arguments."""
    if type(method) is not FunctionType or not is_users(method):
        return method  # type: ignore[no-any-return]
    if (copy := rewritten(method)) is None:
        consume(method)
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
    store = object.__setattr__ if new.__dataclass_params__.frozen else callee(setattr)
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

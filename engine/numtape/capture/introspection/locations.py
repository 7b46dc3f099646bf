"""Variables, attributes and items, behind one interface."""

import functools
from collections.abc import Callable, Hashable
from types import CellType
from typing import Any, NamedTuple

from numtape.capture.introspection.objects import MISSING, cell_contents, class_attribute, item_name, item_of
from numtape.tracing.containers import is_cached


class Location(NamedTuple):
    """Somewhere that holds a value."""

    key: Hashable
    name: str
    #: Gives `MISSING` if it is unbound.
    get: Callable[[], Any]
    put: Callable[[Any], None]
    remove: Callable[[], None]
    #: What it is a part of. A variable of the running function has none.
    owner: Any = None
    #: Whether what `get` gives is the class's, and not the owner's own.
    is_inherited: Callable[[], bool] = bool

    def set(self, value: object) -> None:
        if value is not MISSING:
            self.put(value)
        elif self.own_value() is not MISSING:
            self.remove()

    def own_value(self) -> Any:
        """What `set` must be given later, for the location to be as it is now."""
        return MISSING if self.is_inherited() else self.get()


def variable(name: str, cell: CellType, owner: object = None) -> Location:
    put, remove = (functools.partial(change, cell, "cell_contents") for change in (setattr, delattr))
    return Location(id(cell), name, functools.partial(cell_contents, cell), put, remove, owner)


def attribute_location(owner: object, name: str, *, is_raw: bool = False) -> Location:
    """One that `is_raw` goes past the class's own `__setattr__`, as `object.__setattr__` does."""
    actions = (object.__setattr__, object.__delattr__) if is_raw else (setattr, delattr)
    put, remove = (functools.partial(action, owner, name) for action in actions)
    has_own_setter = not is_raw and any("__setattr__" in vars(base) for base in type(owner).__mro__[:-1])
    get = functools.partial(_stored, getattr if has_own_setter else object.__getattribute__, owner, name)
    if isinstance(owner, type):  # `getattr` would bind a classmethod
        get = functools.partial(class_attribute, owner.__mro__, name)
    is_inherited = functools.partial(_is_inherited, owner, name)
    return Location((id(owner), name), f"the attribute {name}", get, put, remove, owner, is_inherited)


def _stored(read: Callable[[Any, str], Any], owner: object, name: str) -> Any:
    """If possible without `__getattr__`, which may need the very attribute that is about to be set."""
    if is_cached(type(owner), name):
        return vars(owner).get(name, MISSING)
    try:
        return read(owner, name)
    except (AttributeError, KeyError):  # the second from a dict that gives its items as attributes
        return MISSING


def _is_inherited(owner: object, name: str) -> bool:
    bases = owner.__mro__[1:] if isinstance(owner, type) else type(owner).__mro__
    found = class_attribute(bases, name)
    return found is not MISSING and not hasattr(found, "__set__") and name not in getattr(owner, "__dict__", ())


def item_location(owner: object, key: Any) -> Location:
    key = key + len(owner) if isinstance(owner, list) and -len(owner) <= key < 0 else key
    kind = next(base for base in type(owner).__mro__ if base.__module__ in ("builtins", "collections"))
    put, remove = (functools.partial(getattr(kind, name), owner, key) for name in ("__setitem__", "__delitem__"))
    return Location((id(owner), key), item_name(key), functools.partial(item_of, owner, key), put, remove, owner)

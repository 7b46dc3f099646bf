"""Calls that move the items of Python's containers about, and never look into them."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.array.types import NDArray
from numtape.capture import appends
from numtape.capture.effects import changing, deleting, is_outside, made, storing
from numtape.capture.escapes.caches import looking_up
from numtape.capture.escapes.values import is_tensor, unpack, use, use_key, watch_item, watch_store
from numtape.capture.introspection import purity
from numtape.capture.introspection.locations import item_location
from numtape.capture.operations.arguments import Call, mark_if_new
from numtape.capture.state import state

_BY_KEY = ("get", "__contains__", "setdefault", "pop")
#: They compare the items with a value.
_SEARCHES = ("index", "count", "remove", "__contains__")
_TAKE_ITEMS = (
    *("extend", "extendleft", "update", "subtract", "difference_update", "intersection_update"),
    *("symmetric_difference_update", "__iadd__", "__ior__"),
)
_MOVERS = (len, list, tuple, dict, zip, enumerate, reversed, iter, next, functools.partial)
#: They take an item only when it is asked for.
_LAZY = (
    *(zip, enumerate, reversed, iter, map, filter),
    *(itertools.islice, itertools.chain, itertools.pairwise, itertools.zip_longest, itertools.starmap),
)


def call_method(call: Call) -> Any:
    owner, name = call.owner, call.function.__name__
    if name == "append" and type(owner) is list and appends.append(owner, *call.args):
        return None
    if isinstance(owner, dict) and name in _BY_KEY and call.args and not isinstance(owner, Counter):
        return _by_key(call, name)
    if purity.kind_of(call.function) is purity.Kind.PURE:
        unpack(owner)
        if name in _SEARCHES:
            use([owner, *call.args])
        call.args = tuple(map(unpack, call.args))
        return mark_if_new(call, call.run())
    return change(owner, call.function, *call.args, **call.kwargs)


def _by_key(call: Call, name: str) -> Any:
    """These depend on one entry of a dict, and not on the others."""
    owner, key = call.owner, use_key(call.args[0])
    if name != "pop":
        looking_up(owner, key)
    watch_item(owner, key)
    if name == "setdefault" and key not in owner:
        changing(owner, "calls dict.setdefault")
        storing(item_location(owner, key))
        watch_store(owner, key)
    elif name == "pop" and key in owner:
        changing(owner, "calls dict.pop")
        deleting(item_location(owner, key))
    return call.function(key, *call.args[1:], **call.kwargs)


def change(owner: object, method: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Call a method that changes a list, a dict, a set or a deque."""
    name = method.__name__
    changing(owner, f"calls {type(owner).__name__}.{name}")
    if name in _TAKE_ITEMS:
        args = tuple(_items_of(x, owner) for x in args)
    elif name in _SEARCHES or name == "sort":
        use([owner, *args, *kwargs.values()])
    elif isinstance(owner, set | dict):
        args = (*map(use_key, args[:1]), *args[1:])
    if state.journal is None or not is_outside(owner):
        return method(*args, **kwargs)
    state.journal.changing(owner)
    if name in purity.BLIND_CHANGES or name == "__iadd__":
        result = method(*args, **kwargs)
        state.journal.record(method, *args)
        if kwargs:  # only `update` takes any
            state.journal.record(method, kwargs)
        return result
    unpack(owner)
    try:
        return method(*args, **kwargs)
    finally:
        state.journal.record_contents(owner)


def _items_of(source: object, target: object) -> Any:
    """As they are now, in a container that nothing else holds."""
    source = unpack(source)
    if isinstance(target, dict) and hasattr(source, "keys"):
        return dict(source)
    return set(source) if isinstance(source, set | frozenset) else list(source)


def only_passes_items_on(call: Call) -> bool:
    if call.is_one_of(_MOVERS) and not any(isinstance(x, np.ndarray) or is_tensor(x) for x in call.args):
        return True
    return call.is_one_of(_LAZY) and any(_has_rows(x) and x.flags.writeable for x in call.args)


def pass_items_on(call: Call) -> Any:
    call.args = tuple(_Rows(x) if _has_rows(x) else unpack(x) for x in call.args)
    return made(call.run()) if call.is_one_of(_LAZY) else mark_if_new(call, call.run())


def _has_rows(value: object) -> bool:
    return type(value) is np.ndarray and value.ndim > 0


class _Rows:
    """A plain array for an iterator, which may still be running when the array takes a traced value."""

    def __init__(self, array: NDArray) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, position: int) -> Any:
        if not 0 <= position < len(self):
            raise IndexError(position)
        return use(self._array)[position]

"""Guards on single entries of the lists and dicts from outside."""

import functools
from typing import Any

from numtape.transforms.capture.effects import is_outside
from numtape.transforms.capture.outside import item_reader
from numtape.transforms.capture.state import state
from numtape.transforms.capture.unseen import consume
from numtape.transforms.capture.values import SIMPLE, unpack


def use_key(key: Any) -> Any:
    """Python will ask it for its hash, or for its value as an index."""
    if type(key) not in SIMPLE:
        consume(key)
    elif type(key) is slice:
        consume((key.start, key.stop, key.step))
    return key


def watch_item(container: Any, key: Any) -> None:
    """Before a read."""
    if state.outside is None or state.journal is None or isinstance(container, tuple) or not is_outside(container):
        return
    is_single = isinstance(container, dict) or (isinstance(container, list) and type(key) is int)
    if not is_single or id(container) in state.journal.containers:  # its entries may have moved
        unpack(container)
    elif state.outside.is_changed(id(container)):
        state.outside.watch((id(container), _from_the_start(container, key)), *item_reader(container, key))
    else:
        state.outside.watch((id(container), key), *item_reader(container, key))


def watch_store(container: Any, key: Any, *, is_update: bool = False) -> None:
    """Before a store to one entry."""
    if state.outside is None or state.journal is None or not is_outside(container):
        return
    if id(container) in state.journal.containers:
        if is_update or isinstance(container, list):
            unpack(container)
    elif isinstance(container, list):
        state.outside.watch((id(container), len), functools.partial(list.__len__, container), "the length of a list")
    key = _from_the_start(container, key)
    state.outside.changing((id(container), key), *item_reader(container, key), is_update=is_update)


def _from_the_start(container: Any, key: Any) -> Any:
    return key + len(container) if isinstance(container, list) and -len(container) <= key < 0 else key

"""Calls that move the items of Python's containers about, and never look into them."""

import functools
import itertools
from typing import Any

import numpy as np

from numtape.transforms.capture import histories, purity
from numtape.transforms.capture.effects import changing, made
from numtape.transforms.capture.library.given import Call
from numtape.transforms.capture.library.plain import noted
from numtape.transforms.capture.outside import parts_reader
from numtape.transforms.capture.state import state
from numtape.transforms.capture.values import is_tensor, unpack, use

_MOVERS = (len, list, tuple, dict, zip, enumerate, reversed, iter, next, functools.partial)
#: They take an item only when it is asked for.
_LAZY = (
    *(zip, enumerate, reversed, iter, map, filter),
    *(itertools.islice, itertools.chain, itertools.pairwise, itertools.zip_longest, itertools.starmap),
)


def call_method(call: Call) -> Any:
    owner, name = call.owner, call.function.__name__
    if name == "append" and type(owner) is list and histories.drops_append(owner):
        return None
    if not purity.is_pure(call.function, {}):
        changing(owner, f"calls {type(owner).__name__}.{name}")
    if state.outside is not None and state.outside.has(owner) and name in ("append", "extend", "add", "insert"):
        state.outside.changing(id(owner), *parts_reader(owner), is_update=True)
    else:
        unpack(owner)
    if name in ("extend", "update", "index", "count", "sort"):
        call.args = tuple(map(unpack, call.args))
    return noted(call, call.run())


def only_passes_items_on(call: Call) -> bool:
    if call.is_one_of(_MOVERS) and not any(isinstance(x, np.ndarray) or is_tensor(x) for x in call.args):
        return True
    return call.is_one_of(_LAZY) and any(_has_rows(x) and x.flags.writeable for x in call.args)


def pass_items_on(call: Call) -> Any:
    call.args = tuple(_Rows(x) if _has_rows(x) else unpack(x) for x in call.args)
    return made(call.run()) if call.is_one_of(_LAZY) else noted(call, call.run())


def _has_rows(value: Any) -> bool:
    return type(value) is np.ndarray and value.ndim > 0


class _Rows:
    """A plain array for an iterator, which may still be running when the array takes a traced value."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, position: int) -> Any:
        if not 0 <= position < len(self):
            raise IndexError(position)
        return use(self._array)[position]

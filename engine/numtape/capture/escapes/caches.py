"""Makes a function's own cache miss at a point that is being differentiated. See `syntax/memos.py` too.

What the cache holds was computed apart from this differentiation, and so would count as a constant.
"""

import gc
from collections import OrderedDict, UserDict
from collections.abc import KeysView
from types import MappingProxyType
from typing import Any

import numpy as np

from numtape.array import Tensor, cell_of, is_detached, storage_of
from numtape.capture.escapes import texts
from numtape.capture.escapes.values import current
from numtape.capture.introspection.objects import MISSING, base_of, is_constant
from numtape.capture.state import state
from numtape.capture.syntax.memos import Role, role_at
from numtape.errors import UnsupportedError, line_of, message, user_site
from numtape.ir import Node
from numtape.ops.linear import Copy
from numtape.tape import Differentiation, Recorded, context, open_scopes
from numtape.tracing.boundary import is_array
from numtape.tracing.containers import flatten

#: Its square is finite, so no measure of distance gives a warning.
_FAR = 1e100
#: How many ops back two keys are compared.
_DEPTH = 6


def is_differentiated(value: object) -> bool:
    return bool(_differentiated(value))


def _differentiated(value: object) -> list[Tensor]:
    """Those among its leaves, and those whose digits it holds."""
    leaves = [
        x
        for leaf in flatten(current(value))[0]
        for x in (flatten(list(leaf))[0] if type(leaf) is frozenset else [leaf])
    ]
    tensors = [x if isinstance(x, Tensor) else texts.origin_of([x]) for x in leaves]
    return [
        x
        for x in tensors
        if x is not None
        and not is_detached(x)
        and any(isinstance(s, Differentiation) for s in open_scopes(storage_of(x)))
    ]


def _is_same_function(first: object, second: object) -> bool:
    """Whether two values are the same function of the arguments, and not merely equal here."""
    firsts, seconds = _differentiated(first), _differentiated(second)
    return len(firsts) == len(seconds) and all(
        _is_same_node(cell_of(a).node, cell_of(b).node) for a, b in zip(firsts, seconds, strict=True)
    )


def _is_same_node(a: Node | None, b: Node | None, depth: int = _DEPTH) -> bool:
    if a is b or a is None or b is None or not depth:
        return a is b
    if isinstance(a.op, Copy) or isinstance(b.op, Copy):
        a, b = (x.inputs[0] if isinstance(x.op, Copy) else x for x in (a, b))
        return _is_same_node(a, b, depth - 1)
    if not (isinstance(a, Recorded) and isinstance(b, Recorded)):
        return isinstance(a, Recorded) == isinstance(b, Recorded)
    # A constant that matters to the derivative, such as an index, has been saved.
    firsts, seconds = ([np.asarray(data).tobytes() for _, data, _, _ in x.saved or ()] for x in (a, b))
    is_alike = bool(a.inputs) and a.op == b.op and firsts == seconds
    return is_alike and all(_is_same_node(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs, strict=True))


def apart(a: object, b: object, remembered: int) -> tuple[Any, Any]:
    """The operands of a comparison, of which one is the last point. Two that differ, if the other is differentiated."""
    last, point = (b, a) if remembered else (a, b)
    if last is None or not is_differentiated(point) or (context.staging is None and _is_same_function(last, point)):
        return a, b
    last, point = "" if isinstance(last, str) else _filled(last, _FAR), _filled(point, 0.0)
    return (point, last) if remembered else (last, point)


def _filled(value: object, number: float) -> Any:
    leaves, structure = flatten(value)
    return structure.build([np.full(np.shape(x), number)[()] if is_array(x) else x for x in leaves])


def looking_up(container: object, key: object) -> None:
    """Before a lookup. An entry for a differentiated key is taken out, for the function to compute it again."""
    if context.staging is not None or type(key) is int or (type(key) is str and not state.texts):
        return
    if isinstance(container, KeysView | MappingProxyType):
        container = next(iter(gc.get_referents(container)))
    memo = container.data if isinstance(container, UserDict) else container
    if not isinstance(memo, dict) or not is_differentiated(key) or not dict.__contains__(memo, key):
        return
    stored = next(x for x in reversed(dict.keys(memo)) if x is key or (hash(x) == hash(key) and x == key))
    role = role_at(*line_of(site := user_site()))
    may_be_cache = role is Role.UNKNOWN or (role is Role.TABLE and hasattr(memo, "__missing__"))
    if may_be_cache and not _is_same_function(stored, key):
        state.orders.setdefault(id(memo), (memo, list(dict.keys(memo))))
        state.forgotten.append((memo, stored, dict.__getitem__(memo, key), site))
        base_of(memo).__delitem__(memo, key)


def storing_entry(memo: object, key: object, value: object) -> None:
    """Before a store. A cache of limited size may have dropped this entry again by the end of the call."""
    state.forgotten = [
        x for x in state.forgotten if not (x[0] is memo and hash(x[1]) == hash(key) and _agree(value, x[2]))
    ]


def check_forgotten() -> None:
    """At the end of a call. An entry that was not computed again as it had been was no cached result."""
    forgotten, state.forgotten = state.forgotten, []
    wrong = [
        (memo, key, old, site) for memo, key, old, site in forgotten if not _agree(dict.get(memo, key, MISSING), old)
    ]
    for memo, key, old, _ in reversed(wrong):
        base_of(memo).__setitem__(memo, key, old)
    while state.orders:
        _restore_order(*state.orders.popitem()[1])
    if wrong:
        raise UnsupportedError(
            message(
                "a dict that the program fills has an entry for a key that is being differentiated. That would be a "
                "constant, and the function does not compute the same value again.",
                "Keep given entries in a dict that nothing stores to, apart from the results that are cached.",
                wrong[0][3],
            )
        )


def _restore_order(memo: dict[Any, Any], keys: list[Any]) -> None:
    """An OrderedDict is left alone, since a cache that is one moves an entry to the end at a hit too."""
    if not isinstance(memo, OrderedDict):
        entries = {key: dict.pop(memo, key) for key in keys if dict.__contains__(memo, key)} | dict(dict.items(memo))
        dict.clear(memo)
        dict.update(memo, entries)


def _agree(new: object, old: object) -> bool:
    (firsts, first), (seconds, second) = flatten(current(new)), flatten(old)
    return new is not MISSING and first == second and all(map(_leaves_agree, firsts, seconds))


def _leaves_agree(new: Any, old: Any) -> bool:
    if is_array(new) and is_array(old):
        return np.shape(new) == np.shape(old) and bool(np.allclose(new, old, rtol=1e-6, atol=1e-12, equal_nan=True))
    return bool(new == old) if is_constant(old) else type(new) is type(old)

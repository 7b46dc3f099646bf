"""Makes a function's own cache miss at a point that is being differentiated. See `syntax/memos.py`.

What the cache holds was computed apart from this differentiation, and so would count as a constant.
"""

from typing import Any

import numpy as np

from numtape.array.tensor import Tensor
from numtape.errors import UnsupportedError, message, user_site
from numtape.tape.scopes import Differentiation, open_scopes
from numtape.transforms.boundary import is_array
from numtape.transforms.capture.adoption import storage_of
from numtape.transforms.capture.outside import MISSING
from numtape.transforms.capture.state import state
from numtape.transforms.capture.targets import Items
from numtape.transforms.capture.values import current, is_traced
from numtape.transforms.structure import flatten

#: Its square is finite, so no measure of distance gives a warning.
_FAR = 1e100


def is_differentiated(value: Any) -> bool:
    return any(
        isinstance(leaf, Tensor)
        and not leaf._detached
        and any(isinstance(scope, Differentiation) for scope in open_scopes(storage_of(leaf)))
        for leaf in flatten(current(value))[0]
    )


def apart(a: Any, b: Any, remembered: int) -> tuple[Any, Any]:
    """The operands of a comparison, of which one is the last point. Two that differ, if the other is differentiated."""
    last, point = (b, a) if remembered else (a, b)
    if last is None or not is_differentiated(point):
        return a, b
    last, point = _filled(last, _FAR), _filled(point, 0.0)
    return (point, last) if remembered else (last, point)


def _filled(value: Any, number: float) -> Any:
    leaves, structure = flatten(value)
    return structure.build([np.full(np.shape(x), number)[()] if is_array(x) else x for x in leaves])


def forgetting(memo: Any, key: Any) -> None:
    """Before a dict of results is asked for this key."""
    if isinstance(memo, dict) and is_differentiated(key) and not any(map(is_traced, flatten(key)[0])) and key in memo:
        state.forgotten.append((memo, key, memo[key], user_site()))
        del Items(memo)[key]


def check_forgotten() -> None:
    """At the end of a call. An entry that was not computed again as it had been was no cached result."""
    forgotten, state.forgotten = state.forgotten, []
    wrong = [(memo, key, old, site) for memo, key, old, site in forgotten if not _agree(memo.get(key, MISSING), old)]
    for memo, key, old, _ in reversed(wrong):
        Items(memo)[key] = old
    if wrong:
        raise UnsupportedError(
            message(
                "a dict of results has an entry for the point that is being differentiated, and computing it again "
                "gives another value. So its gradient is not known.",
                "Keep the given entries apart from the computed ones.",
                wrong[0][3],
            )
        )


def _agree(new: Any, old: Any) -> bool:
    (firsts, first), (seconds, second) = flatten(current(new)), flatten(old)
    numbers = [(a, b) for a, b in zip(firsts, seconds, strict=False) if is_array(a) or is_array(b)]
    if new is MISSING or first != second or not all(np.shape(a) == np.shape(b) for a, b in numbers):
        return False
    return all(is_traced(is_close := np.allclose(a, b, 1e-6, 1e-12, True)) or is_close for a, b in numbers)

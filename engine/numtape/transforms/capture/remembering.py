"""Makes a function's own cache miss at a point that is being differentiated. See `syntax/memos.py`.

What the cache holds was computed apart from this differentiation, and so would count as a constant.
"""

from typing import Any

import numpy as np

from numtape.array.tensor import Tensor
from numtape.tape.scopes import Differentiation, open_scopes
from numtape.transforms.boundary import is_array
from numtape.transforms.capture.adoption import storage_of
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
        del Items(memo)[key]

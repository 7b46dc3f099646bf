"""Makes a function's own cache miss at a point that is being differentiated. See `syntax/memos.py`.

What the cache holds was computed apart from this differentiation, and so would count as a constant.
"""

from typing import Any

import numpy as np

from numtape.array.tensor import Tensor
from numtape.tape.scopes import Differentiation, open_scopes
from numtape.transforms.capture.adoption import storage_of
from numtape.transforms.capture.targets import Items
from numtape.transforms.capture.values import current, is_traced
from numtape.transforms.structure import flatten

#: Its square is finite, so no measure of distance gives a warning.
_FAR = np.float64(1e100)


def is_differentiated(value: Any) -> bool:
    return any(
        isinstance(leaf, Tensor)
        and not leaf._detached
        and any(isinstance(scope, Differentiation) for scope in open_scopes(storage_of(leaf)))
        for leaf in flatten(current(value))[0]
    )


def displaced(remembered: Any, *points: Any) -> Any:
    """The last point, or if one of these is being differentiated, a point that is far from any."""
    return _far_from(remembered) if is_differentiated(points) else remembered


def _far_from(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_far_from, value))
    if type(value) is dict:
        return {key: _far_from(part) for key, part in value.items()}
    if isinstance(value, np.ndarray | Tensor) and value.dtype.kind in "fc":
        return np.full(value.shape, _FAR)[()]
    return _FAR if isinstance(value, float | complex | np.inexact) else value


def forgetting(memo: Any, key: Any) -> None:
    """Before a dict of results is asked for this key."""
    if isinstance(memo, dict) and is_differentiated(key) and not any(map(is_traced, flatten(key)[0])) and key in memo:
        del Items(memo)[key]

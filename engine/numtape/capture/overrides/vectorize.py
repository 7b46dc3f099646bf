"""What `np.vectorize` and `numba.vectorize` do. This file is rewritten as the user's are, so its loop is native."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def mapped(
    function: Callable[..., Any], arrays: tuple[Any, ...], dtypes: Sequence[Any] | None, least: Any = bool
) -> Any:
    """Without `dtypes` the first result decides. If that is a number, its dtype is promoted with `least`."""
    shape = np.broadcast_shapes(*[np.shape(np.asarray(array)) for array in arrays])
    flats = tuple([np.broadcast_to(np.asarray(array), shape).ravel() for array in arrays])
    size = len(flats[0])
    if dtypes is None:
        if size == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtypes = [np.asarray(x).dtype for x in _as_tuple(function(*_elements(flats, 0)))]
        dtypes = [dtype if dtype.kind == "b" else np.result_type(dtype, least) for dtype in dtypes]
    results = tuple([np.zeros(size, dtype) for dtype in dtypes])
    for position in range(size):
        _put(results, position, _as_tuple(function(*_elements(flats, position))))
    shaped = tuple([result.reshape(shape) for result in results])
    return shaped if len(shaped) > 1 else shaped[0]


def with_some(function: Callable[..., Any], given: dict[Any, Any], keys: tuple[Any, ...], *elements: Any) -> Any:
    """Call it on the arguments that are `given` by position or by name, with elements for those of these `keys`."""
    merged = {**given, **dict(zip(keys, elements, strict=True))}
    named = {key: merged[key] for key in merged if isinstance(key, str)}
    return function(*[merged[key] for key in merged if isinstance(key, int)], **named)


def _elements(flats: tuple[Any, ...], position: int) -> tuple[Any, ...]:
    return (flats[0][position], *_elements(flats[1:], position)) if flats else ()


def _put(results: tuple[Any, ...], position: int, values: tuple[Any, ...]) -> None:
    if results:
        results[0][position] = values[0]
        _put(results[1:], position, values[1:])


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)

"""A call, from rewritten code, of a function that is not rewritten: NumPy's, Python's, numtape's or any other."""

import functools
import itertools
import math
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from numtape.array import dispatch
from numtape.array.convert import as_tensor, holds_tensor
from numtape.array.tensor import Tensor
from numtape.scipy._lookup import equivalent
from numtape.transforms.capture import purity, stand_ins
from numtape.transforms.capture.adoption import for_writing, is_tracked
from numtape.transforms.capture.concrete import plain_if_possible
from numtape.transforms.capture.effects import changing, made, refuse
from numtape.transforms.capture.origins import Origin, origin
from numtape.transforms.capture.outside import CONTAINERS, parts_reader
from numtape.transforms.capture.randomness import refuse_a_draw
from numtape.transforms.capture.state import state
from numtape.transforms.capture.unseen import consume
from numtape.transforms.capture.values import SIMPLE, beside_traced, current, holds, is_tensor, is_traced, unpack, use

DISPATCHER = type(np.sum)

#: They take a list of arrays, where others take a list of numbers as one array.
_JOINERS = (
    *(np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack, np.block, np.linalg.multi_dot),
    *(np.select, np.choose, np.piecewise, np.lexsort, np.einsum, np.ravel_multi_index),
)
#: They pass the items of their arguments on without looking into them.
_MOVERS = (len, list, tuple, dict, zip, enumerate, reversed, iter, next, functools.partial)
#: They see whether there is a Tensor only by running through an iterator.
_REDUCERS = (max, min, math.fsum)
#: They make a new object, which the body of a loop may then change.
_MAKERS = (list, dict, set, sorted, zip, enumerate, reversed, iter, map, filter)


def needs_no_hook(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether numtape's version of this NumPy function can take the call as it is, which it mostly can."""
    is_ours = function in dispatch.FUNCTIONS and function not in stand_ins.STAND_INS
    has_tensor = Tensor in map(type, args)
    return is_ours and has_tensor and _are_simple(args, kwargs) and purity.out_position(function) != len(args) - 1


def _are_simple(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return SIMPLE.issuperset(map(type, (*args, *kwargs.values())))


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(function) is np.ufunc and not kwargs and len(args) == function.nin and SIMPLE.issuperset(map(type, args)):
        return function(*args)
    owner = getattr(function, "__self__", None)
    if type(owner) is Tensor and function.__name__ not in ("item", "tolist") and _are_simple(args, kwargs):
        return function(*args, **kwargs)
    if isinstance(owner, CONTAINERS):
        return _container_method(owner, function, args, kwargs)
    if _is_one_of(function, _MOVERS) and not any(isinstance(x, np.ndarray) or is_tensor(x) for x in args):
        return _noted(function, function(*map(unpack, args), **kwargs))
    if _runs_lazily(function) and any(type(x) is np.ndarray and x.ndim and x.flags.writeable for x in args):
        return made(function(*(_Rows(x) if type(x) is np.ndarray and x.ndim else unpack(x) for x in args), **kwargs))
    if purity.is_inspection(function) and not (args and is_tensor(args[0])):
        return function(*args, **kwargs)
    if _is_one_of(function, _REDUCERS) and len(args) == 1 and isinstance(args[0], Iterator):
        args = (list(use(args[0])),)
    args, kwargs = _with_targets_adopted(function, owner, args, kwargs)
    args, kwargs = tuple(map(current, args)), {key: current(value) for key, value in kwargs.items()}
    given = (*args, *kwargs.values())
    if isinstance(owner, np.ndarray | np.generic) and function.__name__ in _ARRAY_METHODS:
        if purity.name_of(function) in purity.WRITING_METHODS and _needs_adoption(owner, given):
            owner = for_writing(owner)
        elif (owner := current(owner)) is function.__self__ and holds(given, is_tensor):
            owner = as_tensor(beside_traced(owner))
        function = getattr(owner, function.__name__)
    has_tensors = is_tensor(owner) or holds(given, is_tensor)
    if has_tensors and (result := _on_tensors(function, owner, args, kwargs)) is not NotImplemented:
        return result
    return _as_it_is(function, owner, args, kwargs, has_tensors)


_ARRAY_METHODS = {name for name in dir(np.ndarray) if callable(getattr(np.ndarray, name))}


def is_numbas_type(value: Any) -> bool:
    return type(value).__module__ == "numba.core.types.scalars"


def _is_one_of(function: Any, functions: tuple[Any, ...]) -> bool:
    return id(function) in map(id, functions)


def _runs_lazily(function: Any) -> bool:
    tools = (itertools.islice, itertools.chain, itertools.pairwise, itertools.zip_longest, itertools.starmap)
    return _is_one_of(function, (zip, enumerate, reversed, iter, map, filter, *tools))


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


def _noted(function: Any, result: Any) -> Any:
    if state.attempt is None:
        return result
    is_new = _is_one_of(function, _MAKERS) or isinstance(function, type) or purity.name_of(function).endswith("copy")
    return made(result) if is_new else result


def _container_method(owner: Any, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = method.__name__
    if not purity.is_pure(method, {}):
        changing(owner, f"calls {type(owner).__name__}.{name}")
    if state.outside is not None and state.outside.has(owner) and name in ("append", "extend", "add", "insert"):
        state.outside.changing(id(owner), *parts_reader(owner), is_update=True)
    else:
        unpack(owner)
    if name in ("extend", "update", "index", "count", "sort"):
        args = tuple(map(unpack, args))
    return _noted(method, method(*args, **kwargs))


def _needs_adoption(target: Any, values: tuple[Any, ...]) -> bool:
    """Whether a write into this array must be recorded, which under `jit` a write to one from outside always is."""
    if not isinstance(target, np.ndarray):
        return False
    is_outside = state.outside is not None and state.outside.has(target)
    return state.attempt is not None or is_outside or holds(tuple(map(current, (target, *values))), _is_recorded)


def _is_recorded(value: Any) -> bool:
    return is_tensor(value) and (not isinstance(value, Tensor) or is_tracked(value))


def writable(target: Any, *values: Any) -> Any:
    """What to write `values` into: the plain array if it can hold them, and otherwise its Tensor."""
    return for_writing(target) if _needs_adoption(target, values) else target


def _with_targets_adopted(
    function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    given = (owner, *args, *kwargs.values())
    is_numpys = type(function) in (np.ufunc, DISPATCHER)
    if is_numpys and (position := purity.out_position(function)) == len(args) - 1:
        args, kwargs = args[:position], {**kwargs, "out": args[-1]}
    if (out := kwargs.get("out")) is not None:
        targets = [writable(x, *given) for x in (out if isinstance(out, tuple) else (out,))]
        kwargs = {**kwargs, "out": tuple(targets) if isinstance(out, tuple) else targets[0]}
    writes_first = (
        _is_one_of(function, purity.WRITERS)
        or (isinstance(owner, np.ufunc) and function.__name__ == "at")
        or (function is np.nan_to_num and kwargs.get("copy") is False)
    )
    return ((writable(args[0], *given), *args[1:]) if writes_first and args else args), kwargs


def _on_tensors(function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result if numtape has its own way to make this call, and otherwise NotImplemented."""
    is_number = isinstance(owner, Tensor) and is_tracked(owner) and (owner.dtype.kind in "fc" or is_traced(owner))
    if is_number and function.__name__ in ("item", "tolist"):
        return getattr(stand_ins, function.__name__)(owner, *args)
    stand_in = stand_ins.STAND_INS.get(function) if function.__hash__ is not None else None
    if stand_in is not None:
        return stand_in(*map(use, args), **{key: use(value) for key, value in kwargs.items()})
    is_numpys = type(function) in (np.ufunc, DISPATCHER) or isinstance(owner, np.ufunc)
    is_registered = function.__hash__ is not None and function in dispatch.FUNCTIONS
    ours = function if is_numpys or is_registered or is_tensor(owner) else equivalent(function)
    if ours is None:
        return NotImplemented
    use(owner)
    joins = _is_one_of(function, _JOINERS)
    is_staged = state.outside is not None and (is_traced(owner) or holds((*args, *kwargs.values()), is_traced))

    def operand(value: Any, position: int = 2) -> Any:
        if type(value) is list and not joins and holds_tensor(value):
            return as_tensor(use(value))
        if type(value) is tuple and position < 2 and is_numpys and not joins and holds(value, _is_float_tensor):
            return as_tensor(use(value))
        # Any other argument may decide a shape, and so must keep its data.
        is_data = isinstance(value, np.ndarray) and value.dtype.kind == "f" and position < 3
        return beside_traced(value) if is_staged and is_data and function not in _NEED_DATA else use(value)

    args = tuple(map(operand, args, itertools.count()))
    kwargs = {key: value if key == "out" else operand(value, 3) for key, value in kwargs.items()}
    if is_numpys and not is_registered and type(function) is DISPATCHER:
        return _as_it_is(function, owner, args, kwargs, has_tensors=True)
    return (
        dispatch.call(function, args, kwargs)
        if is_registered and type(function) is not np.ufunc
        else ours(*args, **kwargs)
    )


_NEED_DATA = (np.histogram, np.quantile, np.percentile, np.nanquantile, np.nanpercentile, np.gradient)


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind in "fc"


def _as_it_is(function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_tensors: bool) -> Any:
    maker = function.__func__ if isinstance(function, MethodType) else function
    if origin(maker if isinstance(maker, FunctionType | type) else type(maker)) is Origin.NUMTAPE:
        return made(function(*map(_for_numtape, args), **{key: _for_numtape(x) for key, x in kwargs.items()}))
    refuse_a_draw(function, (*args, *kwargs.values()))
    if state.attempt is not None and not purity.is_pure(function, kwargs):
        refuse(f"calls {purity.name_of(function)}")
    consume([owner, None if isinstance(function, type) else function])
    module = str(getattr(function, "__module__", None))
    args, kwargs = tuple(map(use, args)), {key: use(value) for key, value in kwargs.items()}
    if has_tensors and (module not in ("builtins", "copy", "_operator", "types") or function is range):
        args, kwargs = plain_if_possible(args), {key: plain_if_possible(value) for key, value in kwargs.items()}
    if function is np.ndarray and len(args) <= 2 and kwargs.keys() <= {"shape", "dtype", "order"}:
        function = np.empty
    # What memory happened to hold must not become a constant of a graph.
    function = np.zeros if function is np.empty else np.zeros_like if function is np.empty_like else function
    return _noted(function, function(*args, **kwargs))


def _for_numtape(value: Any) -> Any:
    """A transform captures the functions that it is given by itself."""
    return value if callable(value) else use(value)

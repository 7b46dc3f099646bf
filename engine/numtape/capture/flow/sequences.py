"""What a `for` runs over, as a length and the item at each position, so that either may be traced."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numtape.array import Scalar, Tensor, compute
from numtape.array.integers import Integer, as_integer, limits, maximum, minimum, steps_between
from numtape.array.labels import Carrier
from numtape.array.subclasses import class_of, has_own, is_subclass
from numtape.capture import growing_lists
from numtape.capture.effects import made, refuse
from numtape.capture.escapes.failures import check
from numtape.capture.escapes.values import is_traced, plain_if_possible, python_number, unpack, use
from numtape.capture.operations import tables
from numtape.capture.operations.calls import callee
from numtape.capture.operations.operators import item
from numtape.errors import needs_python
from numtape.ops.indices import Within
from numtape.ops.require import Require
from numtape.tape import context
from numtape.tracing.regions import ENDLESS

#: A list that is no longer, such as the weights of a Runge-Kutta method, is better unrolled.
_SHORT_LIST = 16
_LARGEST_TABLE = 10**7


class Indexed:
    def __init__(
        self,
        length: Integer,
        at: Callable[[Integer], Any],
        python: Callable[[], Any] | None = None,
        *,
        may_grow: bool = False,
    ) -> None:
        self.length = length
        self.at = at
        #: Makes what Python would have had, for a function that is handed it.
        self.python = python or (lambda: made(map(at, range(length))))
        #: It runs over a list, so after a step that Python has run, only `python` can tell what is left.
        self.may_grow = may_grow


def sequence_of(iterable: Any) -> Indexed | None:
    if isinstance(iterable, Indexed):
        return iterable
    if isinstance(iterable, Carrier) and iterable.ndim == 1:
        iterable = tables.bare(iterable)
    if type(iterable) is range:
        return _range(iterable.start, iterable.stop, iterable.step)
    if isinstance(iterable, Tensor) or type(iterable) is np.ndarray or _is_indexed(iterable):
        return Indexed(iterable.shape[0], functools.partial(item, iterable)) if iterable.ndim else None
    if type(iterable) is tuple:
        return Indexed(len(iterable), functools.partial(_entry, iterable))
    if (rows := growing_lists.rows_of(iterable)) is not None and not rows.is_filling and not rows.outline.is_mutable:
        rows.settle()
        return Indexed(rows.size(), functools.partial(_entry, iterable), lambda: iterable, may_grow=True)
    if type(iterable) is list and len(iterable) > _SHORT_LIST:
        return Indexed(len(unpack(iterable)), functools.partial(_entry, iterable), lambda: iterable, may_grow=True)
    return None


def _is_indexed(value: object) -> bool:
    return is_subclass(type(value)) and not has_own(class_of(value), "__iter__")


def _entry(entries: Any, position: Integer) -> Any:
    """Tuples of numbers, such as the edges of a graph, are read as a table."""
    if (rows := growing_lists.rows_of(entries)) is not None and rows.is_filling:
        refuse("appends to the list that it runs over")
    if is_traced(position) and set(map(type, entries)) == {tuple} and len(set(map(len, entries))) == 1:
        return tuple(_entry(column, position) for column in zip(*entries, strict=True))
    return item(entries, position)


def _weak(value: Integer) -> Integer:
    return python_number(value, int) if isinstance(value, Tensor) else value


def _range(start: Integer, stop: Integer | None = None, step: Integer = 1) -> Indexed:
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = (as_integer(plain_if_possible(use(x))) for x in (start, stop, step))
    if not any(map(is_traced, (start, stop, step))):
        length: Integer = len(range(start, stop, step))
    elif isinstance(step, int):
        distance = steps_between(start, stop) if range(0, 1, step).step > 0 else steps_between(stop, start)
        length = distance if abs(step) == 1 else -(-distance // abs(step))
    else:
        distance = as_integer(np.where(step > 0, steps_between(start, stop), steps_between(stop, start)))
        length = -(-distance // abs(step))
        if is_traced(step) and limits(step)[0] <= 0 <= limits(step)[1]:
            length = compute(Require(ValueError, "range() arg 3 must not be zero"), step != 0, length)

    def at(position: Integer) -> Integer:
        offset = position if isinstance(step, int) and step == 1 else position * step
        value = offset if isinstance(start, int) and start == 0 else start + offset
        if is_traced(position) and is_traced(length) and isinstance(step, int):
            (low, _), (_, high) = map(limits, (start, stop) if step > 0 else (stop, start))
            if low > -ENDLESS or high < ENDLESS:
                value = compute(Within(low + (step < 0), high - (step > 0)), value)
        return _weak(value)

    return Indexed(length, at, lambda: range(start, stop, step))


def _zip(*parts: Indexed, strict: bool = False) -> Indexed | None:
    lengths = [part.length for part in parts]
    if not parts or (strict and (any(map(is_traced, lengths)) or len(set(lengths)) > 1)):
        return None
    shortest = functools.reduce(minimum, lengths)
    return Indexed(shortest, lambda position: tuple(part.at(position) for part in parts))


def _enumerate(iterable: Indexed, start: Integer = 0) -> Indexed:
    start = use(start)
    return Indexed(iterable.length, lambda position: (_weak(position + start), iterable.at(position)))


def _reversed(sequence: Indexed) -> Indexed:
    last = sequence.length - 1
    return Indexed(sequence.length, lambda position: sequence.at(_weak(_at_least_zero(last - position))))


def _at_least_zero(value: Integer) -> Integer:
    return compute(Within(0, ENDLESS), value) if is_traced(value) else value


def _product(*parts: Indexed, repeat: int = 1) -> Indexed | None:
    parts *= repeat
    lengths = [part.length for part in parts]
    if any(map(is_traced, lengths)):
        return None
    strides = [math.prod(lengths[k + 1 :]) for k in range(len(parts))]

    def at(position: Integer) -> tuple[Any, ...]:
        return tuple(part.at(position // stride % part.length) for part, stride in zip(parts, strides, strict=True))

    return Indexed(math.prod(lengths), at)


def _pairwise(iterable: Any) -> Indexed | None:
    """For the offsets of groups. Python reads each a step early, so a write to one leaves the call to Python."""
    if not (isinstance(iterable, Tensor | np.ndarray) and iterable.ndim == 1 and iterable.dtype.kind in "iu"):
        return None
    first = _as_it_is_now(iterable)

    def at(position: Integer) -> tuple[Any, Any]:
        following = item(first, position + 1)
        check(item(iterable, position + 1) == following, needs_python("a write to the array that pairwise runs over"))
        return item(first, position), following

    return Indexed(maximum(iterable.shape[0] - 1, 0), at) if context.staging is not None else None


def _ndindex(*shape: Any) -> Indexed | None:
    return _product(*map(_range, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))


def _choices(choose: Callable[..., Any], part: Indexed, r: Any = None) -> Indexed | None:
    """`itertools.combinations` and its kin, by a table of positions."""
    if is_traced(part.length) or part.length ** (part.length if r is None else r) > _LARGEST_TABLE or r == 0:
        return None
    table = np.array(list(choose(range(part.length), r)))

    def at(position: Integer) -> tuple[Any, ...]:
        chosen = (item(table, (position, k)) for k in range(table.shape[1]))
        return tuple(part.at(python_number(x, int) if isinstance(x, Tensor) else int(x)) for x in chosen)

    return Indexed(len(table), at)


def _repeat(object: object, times: object = ENDLESS) -> Indexed:
    return Indexed(as_integer(use(times)), lambda _: object)


def _ndenumerate(arr: object) -> Indexed | None:
    positions = _ndindex(arr.shape) if isinstance(arr, Tensor | np.ndarray) else None
    return positions and Indexed(positions.length, lambda n: (index := positions.at(n), item(arr, index)))


def _arange(*args: Any, **kwargs: object) -> Any:
    """As a range, its items have known limits, and index without a table."""
    if kwargs or not all(type(x) is int or (isinstance(x, Scalar | np.int64) and x.dtype == np.int64) for x in args):
        return _as_python(np.arange, *args, **kwargs)
    numbers = _range(*args)

    def at(position: Integer) -> Any:
        return as_integer(value) if isinstance(value := numbers.at(position), Tensor) else np.int64(value)

    return Indexed(numbers.length, at, lambda: callee(np.arange)(*args))


def _split(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`np.split` at many positions, or at traced ones, gives slices with traced bounds."""
    python = functools.partial(_as_python, function, *args, **kwargs)
    if len(args) != 2 or kwargs.get("axis", 0) != 0:
        return python()
    array, cuts = args
    are_arrays = all(isinstance(x, Tensor) or type(x) is np.ndarray for x in (array, cuts))
    if not (are_arrays and array.ndim and cuts.ndim == 1 and cuts.dtype.kind == "i"):
        return python()
    if context.staging is None or not (is_traced(cuts) or len(cuts) > _SHORT_LIST):
        return python()
    array, ends = array[...], callee(np.concatenate)(([0], cuts, [ENDLESS]))
    return Indexed(cuts.shape[0] + 1, lambda k: item(array, slice(item(ends, k), item(ends, k + 1))), python)


def _count(start: Integer = 0, step: Integer = 1) -> Indexed | None:
    return Indexed(ENDLESS, lambda position: start + position * step) if type(start) is type(step) is int else None


_OF_VALUES: dict[Any, Callable[..., Indexed | None]] = {
    range: _range,
    np.ndindex: _ndindex,
    np.ndenumerate: _ndenumerate,
    itertools.count: _count,
    itertools.repeat: _repeat,
    itertools.pairwise: _pairwise,
}
_CHOOSERS = (itertools.combinations, itertools.combinations_with_replacement, itertools.permutations)
_OF_SEQUENCES: dict[Any, Callable[..., Indexed | None]] = {
    zip: _zip,
    enumerate: _enumerate,
    reversed: _reversed,
    itertools.product: _product,
    **{choose: functools.partial(_choices, choose) for choose in _CHOOSERS},
}


def in_header(function: object) -> Callable[..., Any]:
    """The callee of a call in the header of a `for`."""
    if str(getattr(function, "__module__", "")).partition(".")[0] == "tqdm":
        return functools.partial(_without_bar, function)
    if function is np.arange:
        return _arange
    if function is np.split or function is np.array_split:
        return functools.partial(_split, function)
    if not isinstance(function, type):
        return functools.partial(_as_python, function)
    if function.__name__ == "prange" and function.__module__.startswith("numba."):
        return _range
    return functools.partial(_described, function)


def _described(function: type, /, *args: object, **kwargs: object) -> Any:
    python = functools.partial(_as_python, function, *args, **kwargs)
    if function in _OF_VALUES:
        return _OF_VALUES[function](*args, **kwargs) or python()
    if function not in _OF_SEQUENCES:
        return python()
    count = len(args) if function in (zip, itertools.product) else 1
    reads_ahead = function is itertools.product or function in _CHOOSERS
    parts = [part for x in args[:count] if (part := sequence_of(_as_it_is_now(x) if reads_ahead else x))]
    found = _OF_SEQUENCES[function](*parts, *args[count:], **kwargs) if parts and len(parts) == count else None
    if found is not None and any(part.may_grow for part in parts):
        return Indexed(found.length, found.at, python, may_grow=True)
    return found or python()


def _as_it_is_now(iterable: object) -> Any:
    if isinstance(iterable, Tensor | np.ndarray) and iterable.ndim == 1:
        return callee(np.copy)(iterable)
    return tuple(unpack(iterable)) if type(iterable) is list else iterable


def _without_bar(function: Any, /, *args: Any, **kwargs: object) -> Any:
    """A progress bar could show only the tracing."""
    if function.__name__ in ("trange", "tnrange"):
        return _range(*args)
    is_bar = function.__name__.startswith("tqdm") and args
    return (is_bar and sequence_of(args[0])) or _as_python(function, *args, **kwargs)


def _as_python(function: object, /, *args: object, **kwargs: object) -> Any:
    """An iterator that is made in a header belongs to the loop, which may therefore run through it."""
    result = callee(function)(*(x.python() if isinstance(x, Indexed) else x for x in args), **kwargs)
    return made(result) if isinstance(result, Iterator) else result

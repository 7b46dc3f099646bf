"""Operators and subscripts in rewritten code."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from numtape.array import (
    Scalar,
    Tensor,
    as_tensor,
    is_weak,
    mark_weak,
    printed_data,
    python_kind,
    read_only_reason,
    storage_of,
    weak_flag,
)
from numtape.array.functions.joining import concatenate_subscript
from numtape.array.subclasses import Instance, bare
from numtape.capture import appends, growing_lists
from numtape.capture.aliasing import argument_copies
from numtape.capture.aliasing.adoption import adopted, adoptions, can_adopt, resolved
from numtape.capture.aliasing.argument_copies import copies
from numtape.capture.effects import advancing, changing, is_outside, made, storing
from numtape.capture.escapes import poison, texts
from numtape.capture.escapes.caches import looking_up
from numtape.capture.escapes.lazy_texts import is_lazy, text_of
from numtape.capture.escapes.queries import guarded_call
from numtape.capture.escapes.values import (
    SIMPLE,
    beside_traced,
    current,
    holds,
    is_tensor,
    is_traced,
    python_number,
    unpack,
    use,
    use_key,
    watch_item,
    watch_store,
)
from numtape.capture.introspection.locations import item_location
from numtape.capture.introspection.objects import IMMUTABLE
from numtape.capture.introspection.purity import has_hidden_state
from numtape.capture.operations import numba_types, numbers, shortcuts, sparse, subclasses, tables
from numtape.capture.operations.arguments import changing_opaquely, writable
from numtape.capture.operations.attributes import watch_column
from numtape.capture.operations.calls import callee, special_method
from numtape.capture.operations.containers import change
from numtape.capture.state import state
from numtape.errors import message
from numtape.tape import context
from numtape.tracing.containers import CONTAINERS

Operator = Callable[[Any, Any], Any]

_NUMBERS = SIMPLE - {str}
_NUMBERS_AND_ARRAYS = _NUMBERS | {np.ndarray}
_JOINING = (operator.add, operator.mul)
_SWAPPED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def binary(op: Operator, a: object, b: object) -> Any:
    if op in shortcuts.COMPARISONS:
        if state.is_in_library:
            shortcuts.comparing(op, a, b)
    elif state.is_numba:
        a, b = numba_types.operands(op, a, b)
        if type(a) is type(b) is int:
            return numba_types.wrapped(op, a, b)
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        is_pythons = (type(a) is Scalar and weak_flag(a)) or (type(b) is Scalar and weak_flag(b))
        if is_pythons and numbers.may_differ(op, a, b):
            return numbers.on_integers(op, a, b)
        return numbers.on_floats(op, a, b) if is_pythons and numbers.may_raise(op, a, b) else op(a, b)
    if context.staging is None and type(a) in _NUMBERS_AND_ARRAYS and type(b) in _NUMBERS_AND_ARRAYS:
        return op(current(a), current(b))
    makes_text = (type(a) is str or is_lazy(a)) and not (op is operator.add and is_tensor(b))
    if makes_text and (text := text_of(op, (a, b))) is not NotImplemented:
        return text
    if subclasses.takes_operator(a, b):
        return subclasses.binary(binary, op, a, b)
    name = op.__name__.rstrip("_")
    for owner, method, other in ((a, name, b), (b, _SWAPPED.get(name, f"r{name}"), a)):
        special = special_method(owner, f"__{method}__", other)
        if special and (result := special(other)) is not NotImplemented:
            return result
    a, b = current(a), current(b)
    if (result := tables.operate(op, a, b)) is not NotImplemented:
        return result
    if sparse.takes_operator(a, b):
        return sparse.binary(op, a, b)
    if isinstance(a, str) and op is operator.mod:
        return texts.followed(a % _for_text(use(b)), a, b)
    if op in (operator.eq, operator.ne) and type(a) is type(b) in (list, tuple) and holds((a, b), is_traced):
        return _compared(op, unpack(a), unpack(b))
    if not (is_tensor(a) or is_tensor(b)):
        joins = op in _JOINING and isinstance(a, list | tuple) and not isinstance(b, np.ndarray | np.generic)
        result = op(*map(unpack if joins else use, (a, b)))
        return made(texts.followed(poison.checked(result) if state.has_poisoned else result, a, b))
    if op is operator.mul and isinstance(b if is_tensor(a) else a, list | tuple | str):
        a, b = (operator.index(x) if isinstance(x, Scalar) and x.dtype.kind == "i" else x for x in (a, b))
    a, b = map(beside_traced if is_traced(a) or is_traced(b) else use, (a, b))
    if op is operator.matmul and not is_tensor(a):
        return as_tensor(a) @ b  # pandas would convert the Tensor itself
    return op(a, b)


def _compared(op: Operator, a: Any, b: Any) -> Any:
    """`==` or `!=` of two lists or tuples."""
    if len(a) != len(b):
        return op is operator.ne
    answers = [op is operator.eq if x is y else binary(op, x, y) for x, y in zip(a, b, strict=True)]
    answer = functools.reduce(operator.and_ if op is operator.eq else operator.or_, answers)
    return python_number(answer, bool) if is_tensor(answer) else bool(answer)


def unary(op: Callable[[Any], Any], value: Any) -> Any:
    if type(value) not in SIMPLE and (method := special_method(value, f"__{op.__name__}__")):
        return method()
    if op is operator.invert and state.is_numba and (type(value) is bool or python_kind(value) == "b"):
        return np.logical_not(value)
    if op is operator.invert and python_kind(value) == "b":
        return -1 - value  # to Python a bool is an int
    return op(use(sparse.lifted(value)))


def truth(value: object) -> Any:
    """A bool, traced if need be."""
    if type(value) is bool:
        return value
    if type(value) not in SIMPLE:
        if (rows := growing_lists.rows_of(value)) is not None:
            return truth(rows.size())
        if subclasses.meet(value) and not isinstance(value, CONTAINERS):
            return callee(bool)(value)
        if method := special_method(value, "__bool__") or special_method(value, "__len__"):
            return truth(method())
        if not (hasattr(type(value), "__bool__") or hasattr(type(value), "__len__")):
            return True
        value = unpack(value) if isinstance(value, CONTAINERS) else use(value)
    if state.is_in_library:
        shortcuts.compare(value, 0)
    if not isinstance(value, Tensor) or not is_traced(value):
        return bool(value)
    if value.size != 1:
        raise ValueError(message("The truth value of an array with more than one element is ambiguous."))
    return python_number(value if value.dtype.kind == "b" else value != 0, bool)


def _for_text(value: object) -> Any:
    """`%` asks for a float, which a Tensor would refuse to be."""
    if type(value) is tuple:
        return tuple(map(_for_text, value))
    if type(value) is dict:
        return {key: _for_text(part) for key, part in value.items()}
    value = bare(value) if type(value) is Instance and not value.ndim else value
    data = printed_data(value) if isinstance(value, Tensor) else None
    if data is None and is_traced(value) and state.can_fall_back:
        raise texts.refusal()
    if data is None:
        return value
    return data.item() if is_weak(value) else data[()]


def in_place(op: Operator, target: object, value: object) -> Any:
    name = op.__name__.rstrip("_")
    if isinstance(target, Scalar) and read_only_reason(target) and context.staging is not None:
        context.staging.announce(storage_of(target))  # where it is a 0-d array, this is a write
    if isinstance(target, (*IMMUTABLE, tuple, Scalar)) or is_lazy(target):
        return binary(op, target, value)
    if sparse.meet(target, value):
        return sparse.in_place(op, target, value)
    if subclasses.takes_write(target, value):
        return subclasses.in_place(in_place, op, target, value)
    if special := special_method(target, f"__i{name}__", value):
        return special(value)
    if not hasattr(type(target), f"__i{name}__"):
        return binary(op, target, value)
    if tables.is_subscript(target, value):
        return tables.in_place(op, target, value)
    if isinstance(target, CONTAINERS):
        return change(target, getattr(target, f"__i{name}__"), value)
    array, value = writable(target, value), current(value)
    if not (is_tensor(array) or isinstance(array, np.ndarray)):
        changing_opaquely(target)
        return getattr(operator, f"i{name}")(use(target), use(value))
    result = getattr(operator, f"i{name}")(array, beside_traced(value) if is_traced(array) else use(value))
    return target if result is array else result


# Subscripts


def item(container: Any, key: object) -> Any:
    if type(key) in SIMPLE or (type(key) is tuple and SIMPLE.issuperset(map(type, key))):
        if type(container) is Tensor:
            return container[key if state.guards is None else index(key)]
        if type(container) is np.ndarray:
            return _array_item(container, key if state.guards is None and not adoptions.by_owner else index(key))
    if sparse.meet(container):
        return made(sparse.operand(container)[index(key)])
    if subclasses.takes_subscript(container, key):
        return subclasses.getitem(container, key)
    if tables.is_subscript(container, key):
        return tables.getitem(container, key)
    key = tables.bare(key) if isinstance(container, np.ndarray | Tensor | type(np.r_) | type(np.c_)) else key
    if isinstance(container, np.flatiter):
        container = flat(container, resolved(container.base) if adoptions.by_owner else container.base, key)
    if isinstance(container, np.ndarray):
        return _array_item(container, index(key))
    if type(container) not in (list, tuple, dict) and (method := special_method(container, "__getitem__", key)):
        return method(key)
    if isinstance(container, list | tuple | dict):
        return _container_item(container, key)
    looking_up(container, key)
    if watch_column(container, key):
        return container[key]
    key = index(key)
    if (container is np.r_ or container is np.c_) and holds(key, is_tensor):
        return concatenate_subscript(container, key)
    if isinstance(container, Mapping) and is_outside(container) and has_hidden_state(container):
        return guarded_call(operator.getitem, container, key)
    return texts.followed(use(container)[key], container)


def index(key: object) -> Any:
    """The bounds of a slice may be arrays without dimensions."""
    if type(key) is slice:
        return slice(use(key.start), use(key.stop), use(key.step))
    return tuple(map(index, key)) if type(key) is tuple else use(key)


def flat(iterator: object, array: object, key: object) -> Any:
    return as_tensor(use(array)).flat if is_tensor(array) or holds(key, is_traced) else iterator


def _array_item(array: Any, key: object) -> Any:
    if copies.by_owner:
        argument_copies.reading(array, key)
    if adoptions.by_owner and is_tensor(tensor := resolved(array)):
        return tensor[key]
    if context.staging is None or not holds(key, is_traced):
        result = array[key]
        if state.guards is not None and not (isinstance(result, np.ndarray) and np.may_share_memory(result, array)):
            use(array)
        return result
    source = as_tensor(beside_traced(array))
    result = source[key]
    is_view = not isinstance(result, Scalar) and storage_of(result) is storage_of(source)
    # A view must see later writes, and may take some.
    return adopted(array)[key] if is_view and array.flags.writeable and can_adopt(array) else result


def _container_item(container: Any, key: object) -> Any:
    if (rows := growing_lists.rows_of(container)) is not None and (found := rows.subscript(key)) is not NotImplemented:
        return found
    growing_lists.reading(container)
    kinds = set(map(type, container)) if isinstance(container, list | tuple) and is_traced(key) else set()
    if len(kinds) == 1 and kinds <= {int, float, bool, np.float64, np.float32, np.int64}:
        return mark_weak(as_tensor(np.array(unpack(container)))[key], kinds <= {int, float, bool})
    if kinds and type(container) is list and state.attempt is not None:
        appends.indexing(container)
    if isinstance(container, dict):
        looking_up(container, key)
    key = use_key(key) if isinstance(container, dict) else index(key)
    watch_item(container, key)
    if isinstance(container, dict) and hasattr(container, "__missing__") and key not in container:
        return _missing(container, key)
    return made(container[key]) if type(key) is slice else container[key]


def _missing(container: Any, key: object) -> Any:
    if method := special_method(container, "__missing__"):
        return method(key)
    if getattr(container, "default_factory", None) is None:
        return container[key]
    changing(container, "adds an entry to a defaultdict")
    value = callee(container.default_factory)()
    storing(location := item_location(container, key))
    watch_store(container, key)
    location.put(value)
    return value


def elements(iterable: object) -> Any:
    """What to iterate over. An array may be adopted halfway through, so each element is fetched anew."""
    if type(iterable) is np.ndarray and iterable.ndim:
        return map(functools.partial(item, iterable), range(len(iterable)))
    if (method := special_method(iterable, "__iter__")) is None:
        return unpack(iterable)
    if step := special_method(iterator := method(), "__next__"):
        return made(iter(step, object()))  # which ends at StopIteration too
    if is_outside(iterator):
        advancing(iterator)
    return made(iterator)

"""Where rewritten code hands a Tensor to one of pandas' plain tables, or a table of Tensors to code for arrays.

Nothing here imports pandas unless the program has.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from numtape.array import labels
from numtape.array.base import TensorBase
from numtape.array.registry import entry_of
from numtape.capture.aliasing import container_aliases
from numtape.capture.effects import made, storing
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.escapes.values import beside_traced, current, is_traced, use
from numtape.capture.introspection.locations import Location
from numtape.capture.introspection.origins import is_users
from numtape.capture.introspection.purity import name_of
from numtape.capture.state import state
from numtape.errors import TraceEscapeError, needs_python
from numtape.scipy.sparse import sparse_operator
from numtape.tape import context
from numtape.tracing import containers

#: They run through one Series as they do through an array.
_OF_ELEMENTS = (sum, max, min, any, all, len, float, int, bool, math.fsum)
_ACCESSORS = {"_LocIndexer": "loc", "_iLocIndexer": "iloc", "_AtIndexer": "at", "_iAtIndexer": "iat"}
#: pandas' own code must see an extension dtype, and xarray would convert its Tensor for the others.
ATTRIBUTES = ("dtype", "dtypes", "values", "item", "to_numpy")
_MUTATORS = ("insert", "pop", "update")

containers.TABLE_READERS.append(guard_reachable)  # its leaves are new views, which no guard would know


def _package(thing: object) -> str:
    return str(getattr(thing, "__module__", None)).partition(".")[0]


def _is_table(value: Any) -> bool:
    return labels.is_table_class(value.__class__)


def involves_tensor(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(involves_tensor, value.values() if type(value) is dict else value))
    if type(value) is slice:
        return involves_tensor((value.start, value.stop, value.step))
    return isinstance(value, TensorBase) or labels.carries_tensor(value)


# Calls


def is_pandas(function: object) -> bool:
    owner = getattr(function, "__self__", None)
    return _package(function) == "pandas" or _package(type(owner)) == "pandas" or isinstance(owner, labels.Carrier)


def call(
    run: Callable[..., Any], as_callback: Callable[[Any], Any], function: Any, /, *args: object, **kwargs: object
) -> Any:
    """A call of pandas. `run` makes it as it would any library's, and `as_callback` rewrites a function for it."""
    from numtape.array.tables import arguments, conversion

    owner, name = getattr(function, "__self__", None), name_of(function)

    def prepared(value: object) -> Any:
        is_followed = _package(value) == "math" or (isinstance(value, FunctionType) and is_users(value))
        return arguments.callback(function, as_callback(value)) if is_followed else current(value)

    args, kwargs = tuple(map(prepared, args)), {key: prepared(x) for key, x in kwargs.items()}
    has_tensors = involves_tensor([args, kwargs])
    changes = kwargs.get("inplace") or name in _MUTATORS
    if changes and _is_table(owner) and (has_tensors or isinstance(owner, labels.Carrier)):
        _changing(owner)
    if has_tensors:
        use([owner, args, kwargs])
        function, args, kwargs = arguments.adapted(function, args, kwargs)
    if isinstance(owner, labels.Carrier) and not _has_effects(name):
        function = functools.partial(function)  # its class is not one that is known to be pure
    try:
        result = conversion.normalized(run(function, *args, **kwargs))
    except (TraceEscapeError, TypeError, AttributeError) as error:
        # pandas' compiled code takes no traced column. If the mistake is the program's, Python will meet it again.
        if context.staging is None or not involves_tensor([args, kwargs, owner, getattr(owner, "obj", None)]):
            raise
        if context.staging.escape is error:
            context.staging.escape = None
        raise needs_python(f"pandas' {name} of traced values") from error
    if changes:
        conversion.normalized(owner)
    return made(result) if isinstance(result, labels.Carrier) and result is not owner else result


def _has_effects(method: str) -> bool:
    is_conversion = method in ("to_numpy", "to_frame", "to_list", "to_dict", "to_period", "to_timestamp")
    return method in ("sample", "info", "hist", "boxplot") or (method.startswith("to_") and not is_conversion)


def as_python_has_it(value: object) -> Any:
    """For `type` and `isinstance`: an object of the class that the program would have here without numtape."""
    if not isinstance(value, labels.Carrier) or not hasattr(type(value), "values"):
        return value
    return getattr(sys.modules["pandas"], "Series" if value.ndim == 1 else "DataFrame")()


def attribute(owner: object, name: str) -> Any:
    """One of the `ATTRIBUTES`, or None if the owner's own is right."""
    if not labels.carries_tensor(owner):
        return None
    if isinstance(owner, labels.Carrier):
        if name not in ("dtype", "dtypes"):
            return None
        from numtape.array.tables.conversion import plain_dtype

        found = getattr(owner, name)
        return found.map(plain_dtype) if name == "dtypes" and owner.ndim == 2 else plain_dtype(found)
    tensor = labels.unlabelled(owner)
    if name == "to_numpy":
        return tensor.copy
    return tensor if name == "values" else getattr(tensor, name)


def for_arrays(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with its Tensor for each table that the function would make an array of."""
    if any(function is x for x in _OF_ELEMENTS):
        is_one = len(args) == (2 if function is sum else 1) and getattr(args[0], "ndim", 2) < 2
        return (labels.unlabelled(args[0]), *args[1:]) if is_one else args, kwargs
    owner = getattr(function, "__self__", None)
    package = _package(function if owner is None or isinstance(owner, type(sys)) else type(owner))
    is_scipys = package == "scipy" or _package(type(function)) == "scipy"
    if isinstance(function, np.ufunc):
        outs = kwargs.get("out", ())
        for out in outs if type(outs) is tuple else (outs,):
            if _is_table(out) and labels.carries_tensor(out):
                _changing(out)
    is_at = isinstance(owner, np.ufunc) and function.__name__ == "at"
    keeps_labels = isinstance(function, np.ufunc) or (isinstance(owner, np.ufunc) and not is_at)
    if keeps_labels or not (package == "numpy" or is_scipys):
        return args, kwargs
    is_first_labelled = labels.any_labelled(args[:1])
    if is_first_labelled and type(function) is type(np.sum) and entry_of(function).calls_method:
        return args, kwargs
    kept = 1 if is_at and is_first_labelled else 0
    return (*args[:kept], *map(bare, args[kept:])), {key: bare(x) for key, x in kwargs.items()}


def bare(value: Any) -> Any:
    """`value`, with a copy of its Tensor for each labelled container in it that has one."""
    if type(value) in (list, tuple):
        return type(value)(map(bare, value)) if _has_carrier(value) else value
    return np.copy(labels.unlabelled(use(value))) if labels.carries_tensor(value) else value


def _has_carrier(value: Any) -> bool:
    return any(map(_has_carrier, value)) if type(value) in (list, tuple) else labels.carries_tensor(value)


# Operators


def operate(op: Callable[[Any, Any], Any], a: object, b: object) -> Any:
    """`op(a, b)` for a labelled operand and a Tensor, or a table that holds one. Otherwise NotImplemented."""
    if not (labels.any_labelled((a, b)) and involves_tensor([a, b])):
        return NotImplemented
    if op is not operator.matmul:
        a, b = map(beside_traced if is_traced(labels.unlabelled(a)) or is_traced(labels.unlabelled(b)) else use, (a, b))
        return made(op(a, b))
    # pandas leaves every other operator to the operand of higher priority.
    product = sparse_operator(op, bare(use(a)), bare(use(b)))
    return made(labels.apply_ufunc(np.matmul, "__call__", (a, b), {})) if product is NotImplemented else product


# Subscripts


def _target(container: Any) -> tuple[Any, str | None] | None:
    """The table that this subscripts, and how."""
    kind = container.__class__
    if labels.is_table_class(kind):
        return container, None
    is_accessor = kind.__name__ in _ACCESSORS and _package(kind) == "pandas"
    return (container.obj, _ACCESSORS[kind.__name__]) if is_accessor else None


def is_subscript(container: object, *parts: object) -> bool:
    """Whether this subscripts a table, and a Tensor is in the table, the key or the value."""
    target = _target(container)
    return target is not None and involves_tensor([target[0], *map(current, parts)])


def is_column(table: Any, name: str) -> bool:
    """Whether a store to this attribute is one to a DataFrame's column."""
    is_frame = _is_table(table) and table.ndim == 2
    return is_frame and not hasattr(type(table), name) and name in table.columns


def getitem(container: object, key: object) -> Any:
    from numtape.array.tables import subscripts

    table, accessor = _target(container) or (None, None)
    return made(subscripts.getitem(use(table), accessor, use(key)))


def setitem(container: object, key: object, value: object) -> None:
    from numtape.array.tables import subscripts

    table, accessor = _target(container) or (None, None)
    _changing(table)
    subscripts.setitem(use(table), accessor, use(key), use(value))


def in_place(op: Callable[[Any, Any], Any], table: Any, value: object) -> Any:
    """`table += value` and its kin."""
    from numtape.array.tables import subscripts

    _changing(table)
    result = op(use(table), use(value))
    has_same_labels = all(a.equals(b) for a, b in zip(result.axes, table.axes, strict=True))
    subscripts.replace(table, result if has_same_labels else result.reindex_like(table))
    return table


def _changing(table: Any) -> None:
    """Its contents count as a variable, so that a native loop or branch can carry them."""
    from numtape.array.tables import subscripts

    if state.guards is not None and state.guards.is_outside(table):
        raise needs_python(f"a change to a {type(table).__name__} from outside", "Change a .copy() of it.")

    def put(contents: Any) -> None:
        subscripts.replace(table, contents.copy())

    container_aliases.changing(table)
    storing(Location((id(table), "contents"), "a pandas table", table.copy, put, lambda: None, table))

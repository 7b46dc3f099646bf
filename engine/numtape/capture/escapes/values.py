"""Values on their way to code that has no hooks."""

import functools
from typing import Any

import numpy as np

from numtape.analysis.liveness import Liveness
from numtape.array import Scalar, Tensor, cell_of, is_dynamic, is_weak, mark_weak, selection_of, storage_of
from numtape.array.base import TensorBase
from numtape.array.subclasses import Instance, class_of, is_subclass
from numtape.capture import growing_lists
from numtape.capture.aliasing import argument_copies
from numtape.capture.aliasing.adoption import adoptions, resolved
from numtape.capture.aliasing.argument_copies import copies
from numtape.capture.effects import advancing, is_outside
from numtape.capture.escapes import poison
from numtape.capture.escapes.opaque_guards import guard_reachable
from numtape.capture.guards.reads import item_reader
from numtape.capture.introspection import purity
from numtape.capture.introspection.origins import users_method
from numtape.capture.state import state
from numtape.ir import Array, Graph, Input, Node, Result
from numtape.ops.custom import Callback
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled, native_form
from numtape.tape import Cell, Differentiation, Recorded, context, left_to_python, open_scopes
from numtape.tracing.containers import CONTAINERS, flatten

#: Nothing lies behind a value of one of these classes. It is only ever asked for membership.
SIMPLE = {int, float, bool, str, type(None), slice, np.float64, np.float32, np.int64, np.bool_, Tensor, Scalar}
#: Besides dataclasses, what `current` looks into. The arrays are those of subclasses.
_HOLDERS = (list, tuple, dict, np.ndarray, Instance)


def current(value: object) -> Any:
    """`value`, with a Tensor for each adopted array in it. A container that holds none is itself."""
    if type(value) in SIMPLE:
        return value
    if isinstance(value, np.ndarray):
        if copies.by_owner:
            argument_copies.reading(value)
        if type(value) is np.ndarray or not is_subclass(type(value)):
            return resolved(value) if adoptions.by_owner else value
    if not adoptions.by_owner:
        return value
    if isinstance(value, np.flatiter) and is_tensor(tensor := resolved(value.base)):
        return iter(tensor.ravel()[value.index :]) if value.index else tensor.flat
    if not isinstance(value, _HOLDERS) and not hasattr(type(value), "__dataclass_fields__"):
        return value
    try:
        leaves, structure = flatten(value)
    except RecursionError:  # it holds itself, as the nodes of a linked structure may
        return value
    found = [resolved(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
    return value if all(a is b for a, b in zip(leaves, found, strict=True)) else structure.build(found)


def use(value: object) -> Any:
    """`value`, for Python or a library to read all of."""
    if type(value) in SIMPLE:
        return value
    growing_lists.reading(value)
    value = current(value)
    if context.staging is not None:
        advancing(value)
    if adoptions.by_owner:
        poison.check_operand(value)
    if state.guards is not None:
        if state.guards.is_outside(value) and not callable(value) and purity.has_hidden_state(value):
            raise left_to_python(f"this use of a {type(value).__name__}, whose state it cannot check")
        guard_reachable(value)
    return value


def unpack(value: object) -> Any:
    """`value`, for its items to be passed on."""
    if not isinstance(value, CONTAINERS):
        return use(value)
    if type(value) not in CONTAINERS and any(users_method(value, x) for x in ("__iter__", "__len__", "__getitem__")):
        guard_reachable(value)
    growing_lists.reading(value)
    if state.guards is not None:
        state.guards.watch_parts(value)
    return value


def is_traced(value: object) -> bool:
    """Whether this is a Tensor without data."""
    if context.staging is None or not isinstance(value, Tensor):
        return False
    return context.staging.current(storage_of(value)).data is None or _picked(value) or is_dynamic(value)


def _picked(tensor: Tensor) -> bool:
    selection = selection_of(tensor)
    return selection is not None and any(is_traced(Scalar(pick.position)) for pick in selection.picks)


def holds(value: Any, test: Any) -> bool:
    """Whether `value` passes the test, or anything in it if it is a list, a tuple or a slice."""
    if type(value) is slice:
        value = (value.start, value.stop, value.step)
    return any(holds(part, test) for part in value) if type(value) in (list, tuple) else bool(test(value))


def is_tensor(value: object) -> bool:
    return isinstance(value, TensorBase)


def beside_traced(value: object) -> Any:
    """An operand of an op that is being traced. An array from outside becomes an input, and needs no guard."""
    if state.guards is not None and state.guards.can_be_input(value):
        return state.guards.as_input(value)
    return use(value)


def python_number(value: Any, dtype: Any) -> Any:
    """A Tensor of one element as the `int`, `float` or `bool` that Python would make of it."""
    if value.size != 1:
        raise TypeError("only length-1 arrays can be converted to Python scalars")
    number = value.reshape(())[()] if value.shape or not isinstance(value, Scalar) else value
    return mark_weak(number.astype(dtype))


def python_item(tensor: Any, *position: int) -> Any:
    array = tensor.reshape(-1) if len(position) == 1 else tensor
    element = array[position] if position else array
    return python_number(element, {"b": bool, "f": float, "c": complex}.get(tensor.dtype.kind, int))


def python_list(tensor: Any) -> Any:
    return [python_list(part) for part in tensor] if tensor.ndim else python_item(tensor)


def numpys_value(value: object) -> Any:
    """A plain value of the class that NumPy code would have here."""
    if not isinstance(value, Scalar):
        return np.empty(0) if is_tensor(value) else value
    return value.dtype.type(0).item() if is_weak(value) else value.dtype.type(0)


def numpys_class(value: object) -> type:
    return class_of(numpys_value(value))


# Single entries of the lists and dicts from outside have guards of their own.


def use_key(key: Any) -> Any:
    """Python will ask it for its hash, or for its value as an index. A dict may keep it, so it must not be traced."""
    if type(key) is tuple and holds(key, _is_traced_integer):
        key = tuple(map(use_key, key))
    elif _is_traced_integer(key):
        return numpys_class(key)(int(key))
    if type(key) not in SIMPLE:
        guard_reachable(key)
    elif type(key) is slice:
        guard_reachable((key.start, key.stop, key.step))
    return key


def _is_traced_integer(value: object) -> bool:
    return type(value) is Scalar and value.dtype.kind in "biu" and is_traced(value)


def watch_item(container: object, key: object) -> None:
    """Before a read."""
    if state.guards is None or state.journal is None or isinstance(container, tuple) or not is_outside(container):
        return
    is_single = isinstance(container, dict) or (isinstance(container, list) and type(key) is int)
    if not is_single or id(container) in state.journal.containers:  # its entries may have moved
        unpack(container)
    elif state.guards.is_changed(id(container)):
        state.guards.watch((id(container), _from_the_start(container, key)), *item_reader(container, key))
    else:
        state.guards.watch((id(container), key), *item_reader(container, key))


def watch_store(container: object, key: object, *, is_update: bool = False) -> None:
    """Before a store to one entry."""
    if state.guards is None or state.journal is None or not is_outside(container):
        return
    if id(container) in state.journal.containers:
        if is_update or isinstance(container, list):
            unpack(container)
    elif isinstance(container, list):
        state.guards.watch((id(container), len), functools.partial(list.__len__, container), "the length of a list")
    key = _from_the_start(container, key)
    state.guards.changing((id(container), key), *item_reader(container, key), is_update=is_update)


def _from_the_start(container: object, key: Any) -> Any:
    return key + len(container) if isinstance(container, list) and -len(container) <= key < 0 else key


# A traced value that depends on no argument, such as the result of a loop over constants, can get its data back.


def folded_data(cell: Cell) -> Array | None:
    """None unless the value follows from constants and from arrays outside, which are then guarded by content."""
    staging, node = context.staging, cell.node
    if staging is None or node is None or state.attempt is not None or staging.is_body:
        return None
    whole = staging.graph([cell])
    liveness = Liveness(whole, whole.outputs)
    sources = {x.node: source for source, x in staging.captured.items() if source.born < 0}
    inputs = [x for x in liveness.live if isinstance(x.op, Input)]
    if not all(x in sources for x in inputs) or any(map(_is_differentiated, liveness.live)):
        return None
    pruned = liveness.pruned(inputs)
    if any(isinstance(x.op, Callback) for x in pruned.walk()):  # it may give something else each time
        return None
    arrays = [native_form(sources[x].data) for x in inputs]  # type: ignore[index]
    guard_reachable([sources[x].data for x in inputs])  # type: ignore[index]
    graph: Graph = optimize(pruned)
    result = Compiled(graph, [array.strides for array in arrays])(*arrays)[0]
    result.flags.writeable = False  # a write by a library would not reach the trace
    return result


def _is_differentiated(node: Node) -> bool:
    """Whether a differentiation starts at this node, and not merely passes through it."""

    def scopes(x: Node) -> list[Any]:
        return [s for s in x.scopes if s.is_open and isinstance(s, Differentiation)] if isinstance(x, Recorded) else []

    inherited = [scope for operand in node.inputs for scope in scopes(operand)]
    return not isinstance(node.op, Result) and any(scope not in inherited for scope in scopes(node))


def plain_if_possible(value: Any) -> Any:
    """For a library: each Tensor that carries no gradient, and depends on no argument, as read-only data."""
    if type(value) in (list, tuple):
        parts = [plain_if_possible(part) for part in value]
        return value if all(a is b for a, b in zip(parts, value, strict=True)) else type(value)(parts)
    if not isinstance(value, Tensor) or value.dtype.kind == "c":
        return value
    cell = cell_of(value) if context.staging is None else context.staging.current(cell_of(value))
    if cell.data is not None and open_scopes(cell):
        return value
    data = folded_data(cell) if cell.data is None else np.asarray(value)
    if data is None:
        return value
    if is_weak(value):
        return data.item()
    return data[()] if isinstance(value, Scalar) else data

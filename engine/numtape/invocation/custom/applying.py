"""Computes a function's value, and marks it on the tape or in the trace as having custom derivatives."""

import functools
import threading
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from numtape.array import Tensor, cell_of, compute, new_result
from numtape.array.backward import tensor
from numtape.capture.escapes.callbacks import as_plain_python, conformed, example, pure_call
from numtape.capture.introspection.objects import is_constant
from numtape.capture.paths import TraceAgain
from numtape.capture.state import state
from numtape.errors import Error, NeedsPython, Site, UnsupportedError, message, unsupported, user_site
from numtape.invocation.custom.call import Results
from numtape.invocation.custom.rules import Rules
from numtape.invocation.recording import Recording, seed
from numtape.ir import INPUT, Array, Graph, Node, Rewriter, Type
from numtape.ir.dimensions import Dim, has_dims, refuse
from numtape.ops.custom import Callback, Custom, Mode, Rule
from numtape.ops.linear import Copy, StopGradient
from numtape.runtime.devices import first_device
from numtape.tape import Cell, apply, context, left_to_python, open_scopes, replay, setting
from numtape.tape.examples import example_from
from numtape.tape.lengths import padded, with_type
from numtape.tape.symbols import lengths_from, values_of_lengths
from numtape.tracing.carries import Slot
from numtape.tracing.containers import flatten
from numtape.tracing.outlines import Outline
from numtape.tracing.packing import Packing
from numtape.tracing.subgraph import Subgraph

#: `derivative(mode, moving, operands, seeds)` does on arrays or Tensors what the graph of a `Rule` does on nodes.
Derivative: TypeAlias = Callable[[Mode, Sequence[bool], Sequence[Any], Sequence[Any]], list[Any]]


def trace_derivative(
    name: str, derivative: Derivative, result: Type, types: Sequence[Type], closure: Sequence[Cell] = ()
) -> Callable[[Mode, Sequence[bool]], Subgraph]:
    """Each graph takes the result, the operands and the seeds, and then what it has captured.

    The closure must have the values of all run-time lengths, as `_with_lengths` gives it.
    """
    lengths = _lengths(result, types, closure)

    def traced(mode: Mode, moving: Sequence[bool]) -> Subgraph:
        def function(_: Cell, *cells: Cell) -> list[Cell]:
            with lengths_from(lengths):
                values = list(map(new_result, cells))
                found = derivative(mode, moving, values[: len(types)], values[len(types) :])
                return [padded(cell_of(x)) for x in found]

        seeds = compress(types, moving) if mode == "forward" else [result]
        return Subgraph(name, function, [result, *types, *seeds], closure)

    return traced


def _lengths(result: Type, types: Sequence[Type], closure: Sequence[Cell]) -> dict[Dim, Cell]:
    return values_of_lengths((result, *types, *(cell.type for cell in closure)))


def _with_lengths(rules: Rules, closure: Sequence[Cell]) -> list[Cell]:
    types = [slot.type for slot in rules.arguments.slots]
    return list(dict.fromkeys([*closure, *_lengths(rules.results.packing.type, types, closure).values()]))


def called_back(derivative: Derivative, result: Type, written: Mode) -> Derivative:
    """The same derivative as one op, which calls it on plain arrays.

    The derivatives of that op are such ops again. They run the same code, on a tape of its own.
    """

    def as_op(mode: Mode, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        types, count = [Slot.of(x).type for x in (*operands, *seeds)], len(operands)
        packing = Packing([result] if mode == "forward" else list(compress(types, moving)))

        def packed(*values: object) -> Any:
            return packing.pack(derivative(mode, moving, values[:count], values[count:]))

        def on_plain_arrays(*arrays: Array) -> Array:
            with setting("is_in_rule", True):
                return np.array(as_plain_python(packed, *[np.array(x)[()] for x in arrays]), packing.type.dtype)

        further = trace_derivative(
            "a rule", called_back(_automatic(packed), packing.type, written), packing.type, types
        )
        rule: Rule = lambda mode, moving: further(mode, moving).graph  # noqa: E731
        return packing.unpack(compute(Callback(rule, written, on_plain_arrays, packing.type), *operands, *seeds))

    return as_op


def _automatic(function: Callable[..., Any]) -> Derivative:
    def derivative(mode: Mode, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        def of_moving(*values: object) -> Any:
            given = iter(values)
            return function(*[next(given) if moves else x for x, moves in zip(operands, moving, strict=True)])

        primals = list(compress(operands, moving))
        recording = Recording("a rule", of_moving, primals, {}, range(len(primals)))
        if mode == "reverse":
            return list(recording.pullback()(*seeds))
        return [recording.tangents([seed(x, like, "a tangent") for x, like in zip(seeds, primals, strict=True)])]

    return derivative


def apply_custom(rules: Rules) -> Any:
    arguments, staging = rules.arguments, context.staging
    cells = [cell_of(operand) for operand in arguments.operands]
    cells = list(map(staging.current, cells)) if staging else cells
    if not any(cell.data is None or open_scopes(cell) for cell in cells):
        result = rules.value([cell.data for cell in cells])
        return _as_tensors(result, cells) if cells else result
    cells = [x if counts else apply(StopGradient(), x) for x, counts in zip(cells, arguments.counted, strict=True)]
    rules.keep()
    return _eagerly(rules, cells) if staging is None else _traced(rules, cells)


def _as_tensors(result: object, operands: list[Cell]) -> Any:
    """The function ran on plain arrays, and its results go back to where those came from."""
    (leaves, structure), device = flatten(result), first_device(cell.data for cell in operands)
    return structure.build(
        [
            Slot.of(x).tensor(cell_of(tensor(x, device=device.name if device else None))) if _is_plain(x) else x
            for x in leaves
        ]
    )


def _closed_over(name: str, site: Site | None = None) -> Exception:
    what = f"numtape does not support a derivative by a value that {name} closes over."
    return UnsupportedError(message(what, "Pass that value as an argument.", site))


def _is_plain(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | np.number | np.bool_)


def _eagerly(rules: Rules, cells: list[Cell]) -> Any:
    with setting("transforms", 0), setting("effects", None):
        result = rules.record([cell.data for cell in cells])
    if any(isinstance(leaf, Tensor) and open_scopes(cell_of(leaf)) for leaf in flatten(result)[0]):
        raise _closed_over(rules.name)
    results = rules.results = Results(result)
    if not results.slots:
        return _as_tensors(result, cells)
    op = _op(rules, called_back(rules, results.packing.type, rules.mode), [])
    value = apply(op, cell_of(results.packed(result, "the result")), *cells)
    return results.unpacked(new_result(value), flatten(_as_tensors(result, cells))[0])


def _traced(rules: Rules, cells: list[Cell]) -> Any:
    leaves: list[Any] = []

    def function(*inputs: Cell) -> list[Cell]:
        result = rules.value(list(map(new_result, inputs)))
        rules.results = Results(result)
        leaves.extend(flatten(result)[0])
        return [cell_of(leaf) for leaf in leaves if isinstance(leaf, Tensor)]

    try:
        traced = Subgraph(rules.name, function, [cell.type for cell in cells], examples=list(map(example_from, cells)))
    except (Error, TypeError) as error:
        if _survey.is_open or isinstance(error, TraceAgain):
            raise
        return _untraced(rules, cells)
    given = [apply(StopGradient(), cell) for cell in (*cells, *traced.captured)]
    found = map(with_type, replay(traced.graph, given), traced.types)
    values = [Slot.of(leaf).tensor(next(found)) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    results = rules.results
    if not results.slots:
        return results.structure.build(values)
    closure = _closure(rules, _with_lengths(rules, traced.captured))
    derivative = _in_python(rules) if closure is None else rules
    closure = _with_lengths(rules, traced.captured if closure is None else closure)
    packed = cell_of(results.packed(results.structure.build(values), "the result"))
    value = apply(_op(rules, derivative, closure), *map(padded, (packed, *cells, *closure)))
    return results.unpacked(new_result(with_type(value, packed.type)), values)


def _untraced(rules: Rules, cells: list[Cell]) -> Any:
    """The graph calls the function and its rules on plain arrays, as a tape does."""
    _require_fixed_shapes(rules)
    rules.run_later()
    key = rules.function, *(cell.type for cell in cells)
    if key not in state.outlines:
        arrays = list(map(example, cells))
        try:
            result = rules.on_arrays(arrays)
        except Exception as error:
            raise error if state.path is None else state.path.failure(error) from None
        state.outlines[key] = Outline.of(result)[0], Results(result)
    outline, results = state.outlines[key]
    if any(not (isinstance(leaf, Slot) or is_constant(leaf)) for leaf in outline.leaves) or not outline.slots:
        raise left_to_python(f"the result of {rules.name}, which is not made of arrays and numbers")
    packing, rules.results = Packing([slot.type for slot in outline.slots]), results

    def function(*arrays: Array) -> Array:
        return packing.pack(conformed(rules.on_arrays(arrays), outline, rules.name))

    result = outline.build(pure_call(function, packing, list(map(new_result, cells))))
    if not results.slots:
        return result
    op = _op(rules, called_back(rules, results.packing.type, rules.mode), [])
    value = apply(op, cell_of(results.packed(result, "the result")), *cells)
    return results.unpacked(new_result(value), flatten(result)[0])


def _in_python(rules: Rules) -> Derivative:
    """For rules that cannot be traced. If they cannot be called back either, that matters only to a derivative."""
    staging = context.staging
    assert staging is not None
    _require_fixed_shapes(rules)
    escape = staging.escape
    try:
        rules.run_later()
    except NeedsPython:
        staging.escape = escape
        return rules
    return called_back(rules, rules.results.packing.type, rules.mode)


def _require_fixed_shapes(rules: Rules) -> None:
    """Nothing says how the lengths of what plain Python gives follow from those of its arguments."""
    if any(has_dims(slot.type.shape) for slot in rules.arguments.slots):
        refuse()


class _Survey(threading.local):
    is_open = False


_survey = _Survey()


def _closure(rules: Rules, known: list[Cell]) -> list[Cell] | None:
    """All the storages that the function and its rules read from outside. They must be operands from the start.

    So the rules are traced once now. None if they cannot be.
    """
    if _survey.is_open:  # rules may call their own function, and this would never end
        return known
    arguments = rules.arguments
    types = [slot.type for slot in arguments.slots]
    moving = [type.is_float and counts for type, counts in zip(types, arguments.counted, strict=True)]
    trace = trace_derivative(rules.name, rules, rules.results.packing.type, types, known)
    _survey.is_open = True
    try:
        return trace(rules.mode, moving).captured
    except Exception:
        return None
    finally:
        _survey.is_open = False


def _op(rules: Rules, derivative: Derivative, closure: list[Cell]) -> Custom:
    """Its operands are the value, the arguments and the closure."""
    types = [slot.type for slot in rules.arguments.slots]
    result, split, site = rules.results.packing.type, 1 + len(types), user_site()
    trace = trace_derivative(f"the rule of {rules.name}", derivative, result, types, closure)

    def rule(mode: Mode, moving: Sequence[bool]) -> Graph:
        if any(moving[split:]):
            raise _closed_over(rules.name, site)
        traced = trace(mode, moving[1:split])
        if len(traced.captured) > len(closure):
            raise unsupported(f"a Tensor that a rule of {rules.name} closes over", "Pass it as an argument.")
        (out, *inputs), end = traced.graph.inputs, len(traced.graph.inputs) - len(closure) - 1
        arguments, seeds, captured = inputs[: len(types)], inputs[len(types) : end], inputs[end:]
        graph = Rewriter(traced.graph).run(functools.partial(_reuse_value, _Callee(rules), arguments, out))
        return Graph([out, Node(INPUT, (), out.type), *arguments, *captured, *seeds], graph.nodes, graph.outputs)

    return Custom(rule, rules.mode, _Callee(rules), (False, *rules.arguments.counted, *[True] * len(closure)))


class _Callee:
    """Equal for calls of one function that differ at most in their operands."""

    def __init__(self, rules: Rules) -> None:
        self._function, self._arguments = rules.function, rules.arguments

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, _Callee) and other._function is self._function):
            return False
        ours, theirs = self._arguments, other._arguments
        is_alike = (ours.structure, ours.places, ours.slots) == (theirs.structure, theirs.places, theirs.slots)
        return is_alike and all(map(_are_same, ours.constants, theirs.constants))


def _are_same(first: object, second: object) -> bool:
    if type(first) is type(second) is np.ndarray:
        return (first.shape, first.dtype, first.tobytes()) == (second.shape, second.dtype, second.tobytes())
    return first is second


def _reuse_value(
    callee: _Callee, arguments: list[Node], value: Node, node: Node, operands: tuple[Node, ...]
) -> Node | None:
    """A rule usually starts by calling its own function on the same arguments. That value is at hand already."""
    op = node.op
    if isinstance(op, Copy):
        return operands[0]
    if isinstance(op, Custom) and op.callee == callee:
        given = [x if counts else x.inputs[0] for x, counts in zip(operands[1:], op.counted[1:], strict=True)]
        if given[: len(arguments)] == arguments:
            return value
    return None

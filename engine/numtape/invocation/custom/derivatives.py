"""Turns derivatives that are Python functions into the rules of ops, by tracing them or by calling them back."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from numtape.array.convert import cell_of, compute, new_result
from numtape.invocation.custom.call import Packing
from numtape.invocation.recording import Recording, seed
from numtape.ir import Array, Type
from numtape.ops.custom import Callback, Mode, Rule
from numtape.tape.cell import Cell
from numtape.tape.scopes import setting
from numtape.tracing.carries import Slot
from numtape.tracing.subgraph import Subgraph

#: `derivative(mode, moving, operands, seeds)` does on arrays or Tensors what the graph of a `Rule` does on nodes.
Derivative: TypeAlias = Callable[[Mode, Sequence[bool], Sequence[Any], Sequence[Any]], list[Any]]


def trace_derivative(
    name: str, derivative: Derivative, result: Type, types: Sequence[Type], closure: Sequence[Cell] = ()
) -> Callable[[Mode, Sequence[bool]], Subgraph]:
    """Each graph takes the result, the operands and the seeds, and then what it has captured."""

    def traced(mode: Mode, moving: Sequence[bool]) -> Subgraph:
        def function(_: Cell, *cells: Cell) -> list[Cell]:
            values = list(map(new_result, cells))
            return list(map(cell_of, derivative(mode, moving, values[: len(types)], values[len(types) :])))

        seeds = compress(types, moving) if mode == "forward" else [result]
        return Subgraph(name, function, [result, *types, *seeds], closure)

    return traced


def called_back(derivative: Derivative, result: Type, written: Mode) -> Derivative:
    """The same derivative as one op, which calls it on plain arrays.

    The derivatives of that op are such ops again. They run the same code, on a tape of its own.
    """

    def as_op(mode: Mode, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        types, count = [Slot.of(x).type for x in (*operands, *seeds)], len(operands)
        packing = Packing([result] if mode == "forward" else list(compress(types, moving)))

        def packed(*values: Any) -> Any:
            return packing.pack(derivative(mode, moving, values[:count], values[count:]))

        def on_plain_arrays(*arrays: Array) -> Array:
            with setting("staging", None), setting("transforms", 0), setting("is_in_rule", True):
                return np.array(packed(*[np.array(x)[()] for x in arrays]), packing.type.dtype)

        further = trace_derivative(
            "a rule", called_back(_automatic(packed), packing.type, written), packing.type, types
        )
        rule: Rule = lambda mode, moving: further(mode, moving).graph  # noqa: E731
        return packing.unpack(compute(Callback(rule, written, on_plain_arrays, packing.type), *operands, *seeds))

    return as_op


def _automatic(function: Callable[..., Any]) -> Derivative:
    def derivative(mode: Mode, moving: Sequence[bool], operands: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        def of_moving(*values: Any) -> Any:
            given = iter(values)
            return function(*[next(given) if moves else x for x, moves in zip(operands, moving, strict=True)])

        primals = list(compress(operands, moving))
        recording = Recording("a rule", of_moving, primals, {}, range(len(primals)))
        if mode == "reverse":
            return list(recording.pullback()(*seeds))
        return [recording.tangents([seed(x, like, "a tangent") for x, like in zip(seeds, primals, strict=True)])]

    return derivative

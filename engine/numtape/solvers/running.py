"""The ways in which a solver runs: as native code, or as SciPy's own on plain arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, cell_of, holds_tensor, new_result
from numtape.array.escape import plain
from numtape.capture import call_captured
from numtape.capture.escapes.callbacks import as_plain_python, pure_call
from numtape.capture.escapes.values import beside_traced
from numtape.invocation.closures import ClosedFunction
from numtape.ir import Array, Type
from numtape.ops.program import Program
from numtape.tape import Cell, apply, context
from numtape.tracing.carries import Carry
from numtape.tracing.containers import Structure
from numtape.tracing.packing import Packing
from numtape.tracing.subgraph import Subgraph
from numtape.transforms.differentiate import stop_gradient
from numtape_kernels.cpu.blas_threads import single_threaded


def evaluate(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """The result of a function of the user's, as one Tensor. It may give a list."""
    return as_tensor(beside_traced(call_captured(function, *args, **kwargs)))


def natively(algorithm: Callable[..., Any], *arguments: Any) -> Any:
    """`algorithm(*arguments)`, on containers of Tensors.

    Outside a trace it is one op of the tape, which is compiled once for equal algorithms.
    """
    given = Carry.of(arguments, "the arguments")
    tensors = list(map(as_tensor, given.values))
    if context.staging is not None:
        return algorithm(*given.build(tensors))
    cells, blank = list(map(cell_of, tensors)), tuple(None if leaf is None else 0 for leaf in given.leaves)
    function, results = _traced(algorithm, given.structure, blank, *(cell.type for cell in cells))
    return results.build(function.packing.unpack(new_result(apply(Program(function.code), *cells))))


@functools.lru_cache(maxsize=32)
def _traced(
    algorithm: Callable[..., Any], structure: Structure, leaves: tuple[int | None, ...], *types: Type
) -> tuple[ClosedFunction, Carry]:
    """And the form of its results."""
    forms = []

    def on_cells(*cells: Cell) -> list[Cell]:
        arguments = Carry.of(structure.build(list(leaves)), "the arguments").build(list(map(new_result, cells)))
        results = Carry.of(algorithm(*arguments), "the result")
        forms.append(Carry.of(results.build([0] * len(results.slots)), results.name))
        return list(map(cell_of, results.values))

    return ClosedFunction(Subgraph("a solver", on_cells, types).graph), forms[0]


def in_python(function: Callable[..., Sequence[Any]], types: Sequence[Type], *operands: Any) -> list[Any]:
    """Results of these types and without derivatives, from a function of plain arrays. It may be called again."""
    packing = Packing(types)

    def packed(*arrays: Array) -> Array:
        found = zip(as_plain_python(function, *map(np.array, arrays)), types, strict=True)
        return packing.pack([np.array(x, type.dtype).reshape(type.shape) for x, type in found])

    if context.staging is not None:
        return pure_call(packed, packing, [new_result(context.staging.stage(cell_of(x))) for x in operands])
    with single_threaded():  # as in a graph, so that no bit depends on the number of threads
        return packing.unpack(as_tensor(packed(*map(data_of, operands))))


def data_of(value: Any) -> Any:
    """Outside a trace, the elements without their derivatives."""
    if not holds_tensor(value):
        return value
    tensor: Tensor = stop_gradient(as_tensor(value))
    return np.array(plain(tensor, "A solver", "constant"))[()]

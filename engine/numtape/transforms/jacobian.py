"""`jacobian`, `hessian` and `hvp`.

The function runs once, on a tape. It is the tape's derivative that is batched, so Python may branch on the data.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, cell_of, new_array, new_result
from numtape.array.lengths import arange, as_traced, dims_of, zeros
from numtape.errors import TraceEscapeError, message, out_of_memory, unsupported
from numtape.invocation.recording import Recording, is_differentiable, seed
from numtape.ir import UNBOUNDED, Graph, Node, Type
from numtape.ir.dimensions import Size, bound
from numtape.ops.custom import Ruled
from numtape.ops.loop import INDEX
from numtape.tape import Cell, context
from numtape.tape.derivative import Tape
from numtape.tape.lengths import with_type
from numtape.tracing.boundary import is_array
from numtape.tracing.complex_leaves import from_leaf
from numtape.tracing.containers import flatten
from numtape.tracing.subgraph import Subgraph
from numtape.transforms.control.loops import scan
from numtape.transforms.differentiate import check_callable, differentiated_position, grad, positions_in
from numtape.transforms.transformed import result_of
from numtape_kernels import resource_limits

#: About the most memory for the rows or columns that are computed together.
_CHUNK_BYTES = 2**26

#: The length to reckon with for the log of a while loop.
_USUAL_TRIPS = 1024

#: From a seed for each of some leaves, a derivative for each of others. None is zero.
_Sweep = Callable[[Sequence[Cell | None]], list[Cell | None]]


def jacobian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `f`'s result by each of the argument `argnums`.

    An array of shape `m` and an argument of shape `n` give an array of shape `m + n`, in the argument's dtype.
    Containers nest, with those of the result outside. The mode that needs fewer sweeps is used.

    The results or the arguments may be complex, but not both. By a complex argument, each row is a gradient.
    """
    check_callable(f)
    numbers = positions_in(argnums)

    @result_of(jacobian, f, argnums)
    def derivative(*args: object, **kwargs: object) -> Any:
        positions = [differentiated_position(number, args, "jacobian") for number in numbers]
        recording = Recording("jacobian", f, args, kwargs, positions)
        outputs = [leaf for leaf in recording.outputs if is_array(leaf)]
        inputs = [leaf for leaves, _ in recording.arguments.values() for leaf in leaves if leaf is not None]
        if not any(map(is_differentiable, outputs)):
            raise TypeError(message("jacobian needs a function that returns floating-point values."))
        are_pairs = recording.structure.are_pairs()
        if any(are_pairs) and any(any(structure.are_pairs()) for _, structure in recording.arguments.values()):
            raise unsupported(
                "the Jacobian of a complex result by a complex argument, which in general is two matrices",
                "Differentiate by a real argument: lambda x: f(x + z) at zeros gives a holomorphic f's Jacobian at z.",
            )
        rows = iter(_blocks(recording.tape(outputs), list(map(_type, outputs)), list(map(_type, inputs))))

        def by_arguments(output: object, is_pairs: bool) -> Any:
            blocks, found = iter(next(rows)), {}
            for position, (leaves, structure) in recording.arguments.items():
                found[position] = structure.without_labels().build(
                    [None if x is None else _block(recording, next(blocks), output, x, is_pairs) for x in leaves]
                )
            return tuple(found[p] for p in positions) if isinstance(argnums, Sequence) else found[positions[0]]

        results = zip(recording.outputs, are_pairs, strict=True)
        build = recording.structure.with_complex_leaves().without_labels().build
        return build([by_arguments(x, is_pairs) if is_array(x) else None for x, is_pairs in results])

    return derivative


def hessian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`. A scalar function of an array of shape `n` gives shape `n + n`."""
    return jacobian(jacobian(f, argnums), argnums)


def hvp(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `(x, v, *rest)` that gives the Hessian of the scalar `f(x, *rest)` times `v`, without forming it.

    It is what `scipy.optimize.minimize` takes as `hessp`.
    """
    gradient = grad(f)

    @result_of(hvp, f)
    def product(x: object, v: object, /, *rest: object, **kwargs: object) -> Any:
        recording = Recording("hvp", gradient, (x, *rest), kwargs, [differentiated_position(0, (x,), "hvp")])
        leaves, structure = flatten(x)
        pairs = zip(structure.leaves_of(v, "the vector"), leaves, strict=True)
        seeds = [seed(given, like, "the vector") for given, like in pairs if like is not None]
        tape = recording.tape([leaf for leaf in recording.outputs if leaf is not None])
        # The Hessian is symmetric, so either sweep gives this product.
        sweep = tape.pull_back if "reverse" in _written_modes(tape) else tape.push_forward
        return recording.gradients(sweep(seeds))[0]

    del product.__wrapped__  # its signature is not that of `f`
    return product


def _block(recording: Recording, matrix: Tensor, output: object, argument: object, is_pairs: bool) -> Any:
    matrix = matrix if context.staging else matrix.to(recording.device_of(argument))
    result, (shape, dtype) = _type(output), _type(argument)
    block = matrix.reshape(result.shape + shape)
    block = (np.moveaxis(block, len(result.shape) - 1, -1) if is_pairs else block).astype(dtype, order="C")
    derivative = recording.derivative(cell_of(block), block if block.shape else argument)
    return from_leaf(derivative, ()) if is_pairs else derivative


def _type(leaf: object) -> Type:
    tensor = as_tensor(leaf)
    return Type(dims_of(tensor), tensor.dtype)


def _most_elements(types: list[Type]) -> int:
    return bound(sum(type.size for type in types))


def _written_modes(tape: Tape) -> list[str]:
    return [node.op.mode for node in Graph((), tape.nodes, ()).walk() if isinstance(node.op, Ruled)]


def _blocks(tape: Tape, outputs: list[Type], inputs: list[Type]) -> list[list[Tensor]]:
    """For each output and each input, the matrix of the derivatives of the one's elements by the other's."""
    modes = _written_modes(tape)
    is_wide = "reverse" in modes or _most_elements(outputs) < max(_most_elements(inputs), 2)
    if is_wide:
        try:
            return _matrices(tape.pull_back, outputs, inputs)
        except TraceEscapeError:
            if "forward" not in modes:  # such a rule may hand its tangents to code that cannot be transposed
                raise
    return [[block.T for block in row] for row in zip(*_matrices(tape.push_forward, inputs, outputs), strict=True)]


def _matrices(sweep: _Sweep, seeded: list[Type], found: list[Type]) -> list[list[Tensor]]:
    """For each seeded leaf and each found one, the sweep of every unit vector as a row."""
    starts = [0, *itertools.accumulate(type.size for type in seeded)]

    def one_row(number: Any) -> list[Cell]:
        units = [
            cell_of(arange(type.size).reshape(type.shape) == number - as_traced(start), type.dtype)
            if type.is_float
            else None
            for start, type in zip(starts, seeded, strict=False)
        ]
        rows = zip(sweep(units), found, strict=True)
        return [cell_of(zeros(type)) if cell is None else with_type(cell, type) for cell, type in rows]

    count = starts[-1]
    needed = count * sum(type.size * type.dtype.itemsize for type in found)
    if context.staging is None and needed > _CHUNK_BYTES and needed > resource_limits.memory():
        # Chunk after chunk would fit, until the system killed the process.
        raise out_of_memory(f"this Jacobian would take {needed / 2**30:,.1f} GiB.")
    stacks = list(map(new_array, one_row(0))) if count == 1 else _in_chunks(one_row, count)
    matrices = [stack.reshape(count, type.size) for stack, type in zip(stacks, found, strict=True)]
    return [[matrix[start:end] for matrix in matrices] for start, end in itertools.pairwise(starts)]


def _in_chunks(one_row: Callable[[Any], list[Cell]], count: Size) -> list[Tensor]:
    """The rows from 0 to `count`, stacked. Rows past the end are zero, so all the chunks can have one size."""
    traced = Subgraph("jacobian", lambda number: one_row(new_result(number)), [INDEX])
    chunks, size = 1, count  # a run-time number of lanes run in turn
    if isinstance(count, int):
        chunks = -(-count // max(_CHUNK_BYTES // max(_peak_bytes(traced.graph, traced.graph.inputs[:1]), 1), 1))
        size = -(-count // max(chunks, 1))
    rows = traced.batched(size, lambda lanes, values: map(lanes.each, values))

    def step(_: None, numbers: Tensor) -> tuple[None, list[Tensor]]:
        stacks = zip(rows([cell_of(numbers)]), traced.types, strict=True)
        return None, [new_array(with_type(cell, Type((size, *shape), dtype))) for cell, (shape, dtype) in stacks]

    numbers = as_tensor(arange(chunks * size))
    if chunks <= 1:
        return step(None, numbers if context.staging is None else new_array(context.staging.stage(cell_of(numbers))))[1]
    stacks = scan(step, None, numbers.reshape(chunks, size))[1]
    return [stack.reshape(chunks * size, *stack.shape[2:])[:count] for stack in stacks]


def _peak_bytes(graph: Graph, sources: Sequence[Node]) -> int:
    """The most that is held at once by the values that depend on the sources."""
    last_use = {operand: node for node in graph.nodes for operand in node.inputs} | dict.fromkeys(graph.outputs)
    held = dict.fromkeys(sources, 0)
    total = peak = 0
    for node in graph.nodes:
        if not any(operand in held for operand in node.inputs):
            continue
        size = node.size // UNBOUNDED * _USUAL_TRIPS if UNBOUNDED in node.shape else node.size
        held[node] = size * node.dtype.itemsize
        total += held[node]
        region = node.op.region
        peak = max(peak, total + (_peak_bytes(region, region.inputs[1:]) if region else 0))
        total -= sum(held.get(operand, 0) for operand in dict.fromkeys(node.inputs) if last_use[operand] is node)
    return peak

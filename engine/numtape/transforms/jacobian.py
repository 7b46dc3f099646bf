"""`jacobian`, `hessian` and `hvp`.

The function runs once, on a tape. It is the tape's derivative that is batched, so Python may branch on the data.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor, cell_of, new_array
from numtape.array.lengths import arange, as_traced, dims_of, zeros
from numtape.errors import TraceEscapeError, message, out_of_memory, unsupported
from numtape.invocation.recording import Recording, is_differentiable, seed
from numtape.ir import Type
from numtape.ir.dimensions import bound
from numtape.tape import Cell, context
from numtape.tape.derivative import Tape
from numtape.tape.lengths import with_type
from numtape.tracing.boundary import is_array
from numtape.tracing.complex_leaves import from_leaf
from numtape.tracing.containers import flatten
from numtape.transforms.differentiate import check_callable, differentiated_position, grad, positions_in
from numtape.transforms.sweeps import CHUNK_BYTES, Sweep, in_chunks, written_modes
from numtape.transforms.transformed import result_of
from numtape_kernels import resource_limits


def jacobian(f: Callable[..., Any], argnums: int | Sequence[int] = 0, sparse: bool = False) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `f`'s result by each of the argument `argnums`.

    An array of shape `m` and an argument of shape `n` give an array of shape `m + n`, in the argument's dtype.
    Containers nest, with those of the result outside. The mode that needs fewer sweeps is used.

    The results or the arguments may be complex, but not both. By a complex argument, each row is a gradient.

    If `sparse`, the result is a `scipy.sparse.csr_array` for each argument, with a row for each element of the result
    and a column for each of the argument. Its pattern follows from the code and the signature, and the function is
    compiled as by `jit`.
    """
    check_callable(f)
    if sparse:
        from numtape.transforms.sparse_jacobian import sparse_jacobian  # `scipy.sparse` is slow to import

        return result_of(jacobian, f, argnums, True)(sparse_jacobian(f, argnums))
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


def hessian(f: Callable[..., Any], argnums: int | Sequence[int] = 0, sparse: bool = False) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`. A scalar function of an array of shape `n` gives shape `n + n`.

    If `sparse`, the function must be scalar, and the result is a `scipy.sparse.csr_array`.
    """
    if sparse:
        from numtape.transforms.sparse_jacobian import sparse_hessian  # `scipy.sparse` is slow to import

        return result_of(hessian, f, argnums, True)(sparse_hessian(f, argnums))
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
        sweep = tape.pull_back if "reverse" in written_modes(tape) else tape.push_forward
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


def _blocks(tape: Tape, outputs: list[Type], inputs: list[Type]) -> list[list[Tensor]]:
    """For each output and each input, the matrix of the derivatives of the one's elements by the other's."""
    modes = written_modes(tape)
    is_wide = "reverse" in modes or _most_elements(outputs) < max(_most_elements(inputs), 2)
    if is_wide:
        try:
            return _matrices(tape.pull_back, outputs, inputs)
        except TraceEscapeError:
            if "forward" not in modes:  # such a rule may hand its tangents to code that cannot be transposed
                raise
    return [[block.T for block in row] for row in zip(*_matrices(tape.push_forward, inputs, outputs), strict=True)]


def _matrices(sweep: Sweep, seeded: list[Type], found: list[Type]) -> list[list[Tensor]]:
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
    if context.staging is None and needed > CHUNK_BYTES and needed > resource_limits.memory():
        # Chunk after chunk would fit, until the system killed the process.
        raise out_of_memory(f"this Jacobian would take {needed / 2**30:,.1f} GiB.")
    stacks = list(map(new_array, one_row(0))) if count == 1 else in_chunks(one_row, count)
    matrices = [stack.reshape(count, type.size) for stack, type in zip(stacks, found, strict=True)]
    return [[matrix[start:end] for matrix in matrices] for start, end in itertools.pairwise(starts)]

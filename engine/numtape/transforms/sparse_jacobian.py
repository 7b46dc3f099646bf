"""Sparse Jacobians and Hessians: the pattern from the graph, and then one sweep for each colour.

Importing this module imports `scipy.sparse`, which is slow.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from numtape.array import Tensor, as_tensor, cell_of, new_array
from numtape.array.lengths import zeros
from numtape.capture import call_captured
from numtape.errors import TraceEscapeError, message, unsupported
from numtape.invocation.recording import Recording, is_differentiable
from numtape.ir import Array, Type
from numtape.ir.dimensions import has_dims, refuse
from numtape.tape import Cell
from numtape.tape.derivative import Tape
from numtape.tracing.boundary import is_array
from numtape.tracing.containers import Structure, flatten
from numtape.tracing.sparse_leaves import Pattern
from numtape.transforms.colouring import Colouring, colouring
from numtape.transforms.differentiate import differentiated_position, grad, positions_in
from numtape.transforms.jit import Jitted
from numtape.transforms.sweeps import Sweep, in_chunks, written_modes
from numtape.transforms.tape_pattern import tape_pattern


class Entries(NamedTuple):
    """Those of a sparse matrix, each once, row by row and then column by column."""

    values: Tensor
    rows: Array
    columns: Array

    def block(self, rows: range, columns: range, dtype: Any) -> Any:
        is_inside = (self.rows >= rows.start) & (self.rows < rows.stop)
        is_inside &= (self.columns >= columns.start) & (self.columns < columns.stop)
        values = self.values if is_inside.all() else self.values[np.flatnonzero(is_inside)]
        inside = self.rows[is_inside] - rows.start, self.columns[is_inside] - columns.start
        return Pattern(*inside, (len(rows), len(columns))).assemble([values.astype(dtype)])


def jacobian_entries(f: Callable[[Tensor], Any], x: Tensor) -> Entries:
    """The Jacobian of `f` at `x`. In a trace the pattern holds whatever the data, and otherwise for this call."""
    return _entries(_record(f, (x,), {}, [0]))


def sparse_jacobian(f: Callable[..., Any], argnums: int | Sequence[int]) -> Jitted:
    numbers = positions_in(argnums)

    @functools.wraps(f, updated=())
    def derivative(*args: object, **kwargs: object) -> Any:
        positions = [differentiated_position(number, args, "jacobian") for number in numbers]
        recording = _record(f, args, kwargs, positions)
        entries, columns, rows = _entries(recording), _columns(recording), range(recording.result.size)
        blocks = tuple(entries.block(rows, *columns[position]) for position in positions)
        return blocks if isinstance(argnums, Sequence) else blocks[0]

    return Jitted(derivative)


def sparse_hessian(f: Callable[..., Any], argnums: int | Sequence[int]) -> Jitted:
    numbers = positions_in(argnums)

    @functools.wraps(f, updated=())
    def derivative(*args: object, **kwargs: object) -> Any:
        positions = [differentiated_position(number, args, "hessian") for number in numbers]
        recording = _record(grad(f, sorted(set(positions))), args, kwargs, positions)
        entries, columns = _entries(recording), _columns(recording)
        blocks = tuple(tuple(entries.block(columns[a][0], *columns[b]) for b in positions) for a in positions)
        return blocks if isinstance(argnums, Sequence) else blocks[0][0]

    return Jitted(derivative)


def _record(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], positions: list[int]) -> Recording:
    """The result is one vector, with the leaves of that of `f` end to end."""

    def flat(*args: object, **kwargs: object) -> Any:
        leaves, structure = flatten(call_captured(f, *args, **kwargs))
        _check_real(structure)
        if not any(map(is_differentiable, leaves)):
            raise TypeError(message("jacobian needs a function that returns floating-point values."))
        pairs = zip(leaves, structure.are_attributes(), strict=True)
        parts = [x for x, is_attribute in pairs if (is_array(x) or isinstance(x, int)) and not is_attribute]
        return _joined([as_tensor(x).ravel() for x in parts])

    _check_real(flatten([args[position] for position in positions])[1])
    return Recording("jacobian", flat, args, kwargs, positions)


def _check_real(structure: Structure) -> None:
    if any(structure.are_pairs()):
        raise unsupported("complex values in a sparse Jacobian", "Pass and return the real and imaginary parts.")


def _columns(recording: Recording) -> dict[int, tuple[range, Any]]:
    """Those of each differentiated argument, and its dtype."""
    found, start = {}, 0
    for position, (leaves, _) in recording.arguments.items():
        tensors = [as_tensor(x) for x in leaves if is_differentiable(x)]
        size = sum(x.size for x in tensors)
        found[position] = range(start, start + size), np.result_type(*[x.dtype for x in tensors] or [np.dtype(float)])
        start += size
    return found


def _entries(recording: Recording) -> Entries:
    tape, result = recording.tape([recording.result]), cell_of(recording.result).type
    given = [cell_of(x).type for leaves, _ in recording.arguments.values() for x in leaves if is_differentiable(x)]
    if any(has_dims(type.shape) for type in (result, *given)):
        refuse()
    pattern = tape_pattern(tape) if tape.nodes else csr_array((result.size, sum(type.size for type in given)))
    modes = written_modes(tape)
    try:
        return _swept(tape, result, pattern, colouring(pattern, forward="reverse" not in modes))
    except TraceEscapeError:
        if "forward" not in modes:  # such a rule may hand its tangents to code that cannot be transposed
            raise
    return _swept(tape, result, pattern, colouring(pattern, reverse=False))


def _swept(tape: Tape, result: Type, pattern: csr_array, colours: Colouring) -> Entries:
    inputs, (height, width) = [x.type for x in tape.inputs], pattern.shape
    by_columns = _compressed(tape.push_forward, colours.columns, inputs, [result])
    by_rows = _compressed(tape.pull_back, colours.rows, [result], inputs)
    rows, columns = (x.astype(np.int64) for x in pattern.tocoo().coords)
    in_columns, in_rows = colours.columns[columns] * height + rows, colours.rows[rows] * width + columns
    places = np.where(colours.is_by_row, sum(x.size for x in by_columns) + in_rows, in_columns)
    stacks = [*by_columns, *by_rows] or [as_tensor(np.zeros(0, result.dtype))]
    return Entries(_joined(stacks)[places], rows, columns)


def _compressed(sweep: Sweep, colours: Array, seeded: list[Type], found: list[Type]) -> list[Any]:
    """The results of a sweep for each colour, end to end in one vector. Without a colour there is no vector."""
    count = int(colours.max(initial=-1)) + 1
    starts = itertools.accumulate((type.size for type in seeded), initial=0)
    parts = [
        (colours[start : start + x.size].reshape(x.shape), x.dtype) for start, x in zip(starts, seeded, strict=False)
    ]

    def one_colour(colour: Any) -> list[Cell]:
        seeds = [cell_of(as_tensor(part) == colour, dtype) if (part >= 0).any() else None for part, dtype in parts]
        return [cell or cell_of(zeros(type)) for cell, type in zip(sweep(seeds), found, strict=True)]

    if count == 0:
        return []
    stacks = list(map(new_array, one_colour(0))) if count == 1 else in_chunks(one_colour, count)
    matrices = [stack.reshape(count, type.size) for stack, type in zip(stacks, found, strict=True)]
    return [_joined(matrices).ravel()]


def _joined(arrays: list[Any]) -> Any:
    """Along the last axis. A single one is not copied."""
    return np.concatenate(arrays, axis=-1) if len(arrays) > 1 else arrays[0]

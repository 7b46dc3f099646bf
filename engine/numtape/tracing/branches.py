"""What `cond` and `checkpoint` do: each function is traced once, and runs as a loop of at most one trip."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.analysis.flows import reached
from numtape.array import Tensor, as_tensor, cell_of, new_array
from numtape.ir import Result
from numtape.ops.indexing import Write
from numtape.ops.linear import Copy
from numtape.ops.loop import as_one_op
from numtape.tape import Cell, Differentiation, context, duplicate, open_scopes, replay
from numtape.tape.effects import advance
from numtape.tape.lengths import with_type
from numtape.tracing.carries import Carry, Slot
from numtape.tracing.containers import flatten
from numtape.tracing.regions import Region
from numtape_kernels.scalar import INT64


def run_cond(pred: Tensor, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    operands = _as_inputs(operands)
    with Region("cond").tracing() as first:
        first.staging.surely_runs = False
        results = Carry.of(if_true(*copies(operands)), "result").outside()
        _give(first, results.values)
    with Region("cond").tracing() as second:
        second.staging.surely_runs = False
        results, values = results.join(if_false(*copies(operands)), "if_false")
        _give(second, values)

    # A result that is an operand with some elements changed starts as that operand, and is written in place.
    state: list[Cell | None] = []
    for number, slot in enumerate(results.slots):
        roots = (root for side in (first, second) if (root := _root(side, number)) and root not in state)
        root = next(roots, None)
        state.append(root if root and root.type == slot.type else None)
    for side in (first, second):
        for number, root in enumerate(state):
            if root is not None:
                side.start_carry_as(number, root)

    types = {number: slot.type for number, slot in enumerate(results.slots)}
    cells = first.run(first.loop(types), cell_of(pred, INT64), state)
    cells = second.run(second.loop(types), cell_of(~pred, INT64), cells)
    return results.results(cells, as_tensors=True)


def _root(side: Region, number: int) -> Cell | None:
    """The storage that this result is, or was made from by writes alone."""
    node = side.outputs[number]
    while isinstance(node.op, Write | Copy | Result):
        node = node.inputs[0].inputs[1 + node.op.number] if isinstance(node.op, Result) else node.inputs[0]
    return next((storage for storage, entry in side.captured.items() if entry is node), None)


def run_checkpoint(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    as_tensors = has_tensors((args, kwargs))
    operands = _as_inputs((args, kwargs))
    with Region("checkpoint", writes_back=True).tracing() as region:
        args, kwargs = copies(operands)
        results = Carry.of(function(*args, **kwargs), "result")
        written = region.staging.written()
        counters = [x for x in region.staging.counters.values() if x in region.staging.captured]
        outputs = [*map(cell_of, results.values), *written, *counters]
        for number, cell in enumerate(outputs):
            region.give_padded(number, cell)
    inputs = [duplicate(storage) if storage in written else storage for storage in region.captured]
    cells = list(map(with_type, replay(as_one_op(region.graph()), inputs), (cell.type for cell in outputs)))
    count = len(results.slots)
    for counter, cell in zip(counters, cells[count + len(written) :], strict=True):
        advance(counter, cell)
    for number, storage in enumerate(written, count):
        value = new_array(cells[number])
        Tensor(storage)[...] = value if _needs_history(region, number, storage) else value.detach()
    return results.results(cells[:count], as_tensors=as_tensors)


def _needs_history(region: Region, number: int, storage: Cell) -> bool:
    """Whether a gradient may flow through the new value of a storage. All the results of one op would get one."""
    found = reached(region.graph(), [region.outputs[number]])
    sources = [cell for cell, node in region.captured.items() if node in found]
    now = context.staging.current(storage) if context.staging else storage
    is_tracked = any(isinstance(scope, Differentiation) for scope in open_scopes(now))
    return any(is_tracked or cell is not storage for cell in sources)


def _give(region: Region, values: list[Any]) -> None:
    for number, value in enumerate(values):
        region.give(number, cell_of(value))


def _as_inputs(operands: object) -> Any:
    """Made into Tensors before the trace starts, plain arrays become its inputs instead of its constants."""
    leaves, structure = flatten(operands)
    return structure.build([as_tensor(x) if isinstance(x, np.ndarray) and x.ndim else x for x in leaves])


def has_tensors(value: object) -> bool:
    return context.transforms > 0 or any(isinstance(leaf, Tensor) for leaf in flatten(value)[0])


def copies(operands: object, *, as_tensors: bool = True) -> Any:
    """For a function to write into."""

    def copy(leaf: object) -> object:
        if isinstance(leaf, Tensor) or (as_tensors and isinstance(leaf, np.ndarray)):
            return Slot.of(leaf).copy(cell_of(leaf))
        return np.array(leaf, order="C") if isinstance(leaf, np.ndarray) else leaf

    leaves, structure = flatten(operands)
    return structure.build(list(map(copy, leaves)))

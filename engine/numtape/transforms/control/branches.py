"""`cond` and `checkpoint`: functions that are traced once, and run as loops of at most one trip."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numtape.analysis.activity import reached
from numtape.array.convert import as_tensor, cell_of, new_array
from numtape.array.internal import storage_of
from numtape.array.keys import is_traced
from numtape.array.tensor import Tensor
from numtape.capture import call_captured, call_in_transform
from numtape.ir import INPUT, Builder, Graph, Node, Result
from numtape.ops.elementwise import AsType
from numtape.ops.indexing import Write
from numtape.ops.linear import Copy, broadcast
from numtape.ops.loop import Blank, Loop, as_one_op, counter_input
from numtape.tape.cell import Cell
from numtape.tape.record import duplicate, replay
from numtape.tape.scopes import Differentiation, context, open_scopes
from numtape.tape.staging import Staging
from numtape.tracing.carries import Leaves, Slot
from numtape.tracing.containers import flatten
from numtape.tracing.loops import as_copy, hand_back
from numtape.transforms.control.loops import truth
from numtape.transforms.transformed import result_of
from numtape_kernels.scalar import INT64


def cond(pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. Only the chosen one runs, even if `pred` is traced.

    Both must give the same structure, shapes and dtypes. They may write into their operands, which are copies.
    """
    pred = truth(pred, "the predicate of cond")
    if not is_traced(pred):
        return call_in_transform(if_true if pred else if_false, *_copies(operands, _has_tensors(operands)))
    first = _Traced("cond", if_true, operands)
    second = _Traced("cond", if_false, operands, like=first.results)
    slots, cells = first.results.slots, list(dict.fromkeys([*first.captured, *second.captured]))
    chosen, inputs = Node(INPUT, (), storage_of(pred).type), {cell: Node(INPUT, (), cell.type) for cell in cells}

    # A result that is an operand with some elements changed starts as that operand, and is written in place.
    carried: dict[Cell, int] = {}
    for number in range(len(slots)):
        roots = [root for branch in (first, second) if (root := branch.root(number)) and root not in carried]
        carried |= {root: number for root in roots[:1] if root.type == slots[number].type}
    with Builder() as builder:
        starts = {number: inputs[cell] for cell, number in carried.items()}
        state = [starts.get(number) or Blank(slot.type)() for number, slot in enumerate(slots)]
        for branch, runs in ((first, chosen), (second, ~chosen)):
            steady = [inputs[cell] for cell in branch.captured if cell not in carried]
            state = branch.as_loop(slots, carried).results(AsType(INT64)(runs), *state, *steady)
    results = replay(Graph([chosen, *inputs.values()], builder.nodes, state), [cell_of(pred), *cells])
    return first.results.build(hand_back(slots, results, as_tensors=True))


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, except that a gradient keeps only its arguments, and runs it again for the rest.

    `f` is traced, as by `jit`, and may write into its arguments, which are copies.
    """

    @result_of(checkpoint, f)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        traced = _Traced("checkpoint", lambda args, kwargs: call_captured(f, *args, **kwargs), (args, kwargs))
        inputs = [duplicate(cell) if cell in traced.written else cell for cell in traced.captured]
        cells, count = replay(as_one_op(traced.graph), inputs), len(traced.results.slots)
        for number, storage in enumerate(traced.written, count):
            value = new_array(cells[number])
            Tensor(storage)[...] = value if traced.carries_gradient(number, storage) else value.detach()
        return traced.results.build(hand_back(traced.results.slots, cells[:count], _has_tensors((args, kwargs))))

    return recomputed


def _has_tensors(value: Any) -> bool:
    return context.transforms > 0 or any(isinstance(leaf, Tensor) for leaf in flatten(value)[0])


def _copies(operands: Any, as_tensors: bool) -> Any:
    def copy(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) or (as_tensors and isinstance(leaf, np.ndarray)):
            return as_copy(Slot.of(leaf), cell_of(leaf))
        return np.array(leaf, order="C") if isinstance(leaf, np.ndarray) else leaf

    leaves, structure = flatten(operands)
    return structure.build(list(map(copy, leaves)))


class _Traced:
    """A function's graph, whose inputs are the storages that it reads. After its results come those `written`."""

    def __init__(self, name: str, function: Callable[..., Any], operands: Any, like: Leaves | None = None) -> None:
        leaves, structure = flatten(operands)
        # Made before the trace starts, these become its inputs instead of its constants.
        leaves = [as_tensor(leaf) if isinstance(leaf, np.ndarray) and leaf.ndim else leaf for leaf in leaves]
        with Staging(name, is_body=True, writes_back=name == "checkpoint") as staging:
            result = call_captured(function, *_copies(structure.build(leaves), as_tensors=True))
            self.results = like or Leaves(result, "result")
            values = self.results.accept(result, "if_false")
            self.written = staging.written()
            self.graph = staging.graph([*map(cell_of, values), *self.written])
        self.captured = list(staging.captured)
        staging.release()

    def carries_gradient(self, number: int, storage: Cell) -> bool:
        """Whether the new value of a storage needs a history. All the results of one op would get one."""
        found = reached(self.graph, [self.graph.outputs[number]])
        sources = [cell for cell, node in zip(self.captured, self.graph.inputs, strict=True) if node in found]
        now = context.staging.current(storage) if context.staging else storage
        is_tracked = any(isinstance(scope, Differentiation) for scope in open_scopes(now))
        return any(is_tracked or cell is not storage for cell in sources)

    def root(self, number: int) -> Cell | None:
        """The storage that this result is, or was made from by writes alone."""
        node = self.graph.outputs[number]
        while isinstance(node.op, Write | Copy | Result):
            node = node.inputs[0].inputs[1 + node.op.number] if isinstance(node.op, Result) else node.inputs[0]
        return dict(zip(self.graph.inputs, self.captured, strict=True)).get(node)

    def as_loop(self, slots: list[Slot], carried: dict[Cell, int]) -> Loop:
        """This branch, with the results as its carries. It reads the `carried` storages from those."""
        carries = [Node(INPUT, (), slot.type) for slot in slots]
        given = zip(self.captured, self.graph.inputs, strict=True)
        arguments = [carries[carried[cell]] if cell in carried else node for cell, node in given]
        with Builder() as builder:
            outputs = [
                broadcast(x if x.dtype == slot.type.dtype else AsType(slot.type.dtype)(x), slot.type.shape)
                for x, slot in zip(self.graph.inline(arguments), slots, strict=True)
            ]
        inputs = [counter_input(1), *carries, *(node for node in arguments if node not in carries)]
        return Loop(Graph(inputs, builder.nodes, outputs), len(carries), "cond")

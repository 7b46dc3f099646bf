"""The code of a `Program`: native code for its graph, and programs for its derivatives, each made once."""

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from numtape import autodiff
from numtape.array import cell_of, new_result
from numtape.autodiff.sweeps import itself
from numtape.batching import Lanes, Value
from numtape.ir import INPUT, Array, Builder, Graph, Node, Type
from numtape.ops.custom import Mode
from numtape.ops.elementwise import where
from numtape.ops.guards import reached
from numtape.ops.length import Length
from numtape.ops.linear import Copy, fill_value
from numtape.ops.links import Link
from numtape.ops.program import Program
from numtape.optimize import optimize
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.loops.merging import merge_loops
from numtape.runtime.compiled import compile_speculatively, native_form
from numtape.tracing.packing import Packing
from numtape.tracing.subgraph import Subgraph
from numtape_kernels.scalar import BOOL


class _Derivative(NamedTuple):
    #: None if all its results are zero.
    program: Program | None
    is_nonzero: list[bool]
    #: From the program's result to those that are not zero, and then their masks if it has any.
    unpacking: Graph | None


class ProgramCode:
    def __init__(self, graph: Graph) -> None:
        """The graph has one output."""
        self.graph = remove_dead_code(merge_loops(graph))
        self._compiled = functools.lru_cache(maxsize=8)(functools.partial(_compile, self.graph))
        self._batched = functools.lru_cache(maxsize=8)(functools.partial(_with_lanes, self.graph))
        self._derivatives: dict[tuple[Mode, tuple[bool, ...], bool], _Derivative] = {}

    def run(self, *operands: Array) -> Array:
        arrays = list(map(native_form, operands))
        return self._compiled(tuple([array.strides for array in arrays]))(*arrays)[0][()]

    def batched(self, size: int, are_batched: tuple[bool, ...]) -> "ProgramCode":
        return self._batched(size, are_batched)

    def derivative(
        self, mode: Mode, moving: Sequence[bool], operands: Sequence[Node], seeds: Sequence[Node]
    ) -> list[Node | None]:
        """Masks go in and come out, so that a discarded zero absorbs an infinite slope on either side of the call."""
        masks = [reached(seed) for seed in seeds]
        has_masks = not all(map(fill_value, masks))  # a plan that is first tried without guards has none
        if (key := (mode, tuple(moving), has_masks)) not in self._derivatives:
            self._derivatives[key] = self._derive(*key)
        program, is_nonzero, unpacking = self._derivatives[key]
        if program is None or unpacking is None:
            return [None] * len(is_nonzero)
        results = unpacking.inline([program(*operands, *seeds, *(masks if has_masks else ()))], keeps_sites=False)
        count = sum(is_nonzero)
        found = iter([where(mask, x, 0) for x, mask in zip(results, results[count:], strict=False)] or results)
        return [next(found) if flag else None for flag in is_nonzero]

    def _derive(self, mode: Mode, moving: tuple[bool, ...], has_masks: bool) -> _Derivative:
        swept, seeds, is_nonzero = self._swept(mode, moving, has_masks)
        if not swept.outputs:
            return _Derivative(None, is_nonzero, None)
        graph = autodiff.guarded(swept, dict.fromkeys(seeds, False), mode)
        packing = Packing([node.type for node in graph.outputs])
        unpacking = _graph_of(lambda packed: packing.unpack(packed[0]), [packing.type])
        return _Derivative(Program(ProgramCode(packed(graph))), is_nonzero, unpacking)

    def _swept(self, mode: Mode, moving: Sequence[bool], has_masks: bool) -> tuple[Graph, list[Node], list[bool]]:
        inputs = [Node(INPUT, (), node.type) for node in self.graph.inputs]
        moved = list(compress(inputs, moving))
        given = [Node(INPUT, (), node.type) for node in (moved if mode == "forward" else self.graph.outputs)]
        masks = [Node(INPUT, (), Type(node.shape, BOOL)) for node in given] if has_masks else []
        with Builder() as builder:
            (output,) = self.graph.inline(inputs)
            nodes = list(builder.nodes)
            sweep = autodiff.with_squares(nodes, autodiff.depending_on(nodes, moved), itself, itself)
            seeds = list(map(Copy(), given))
            starts = [where(mask, seed, 0) for mask, seed in zip(masks, seeds, strict=False)] or seeds
            loops = autodiff.LoopDerivatives()
            if mode == "forward":
                found = [autodiff.forward(sweep, dict(zip(moved, starts, strict=True)), loops).get(output)]
            else:
                found = list(map(autodiff.reverse(sweep, [(output, starts[0])], loops).get, moved))
            results = list(filter(None, found))
            results += [reached(x) for x in results if has_masks]
        return Graph([*inputs, *given, *masks], builder.nodes, results), seeds, [x is not None for x in found]

    @functools.cached_property
    def has_kinks(self) -> bool:
        """A second derivative at a kink must see what the code around this program goes on to compute."""
        swept, _, _ = self._swept("forward", [node.type.is_float for node in self.graph.inputs], False)
        return any(isinstance(x.op, Length) or (isinstance(x.op, Link) and x.op.is_kink) for x in swept.walk())


def _compile(graph: Graph, strides: Sequence[tuple[int, ...]]) -> Callable[..., list[Array]]:
    return compile_speculatively(optimize(graph), strides)


def _with_lanes(graph: Graph, size: int, are_batched: tuple[bool, ...]) -> ProgramCode:
    lanes, pairs = Lanes(size), zip(graph.inputs, are_batched, strict=True)
    inputs = [Value(Node(INPUT, (), lanes.type(x.type) if flag else x.type), flag) for x, flag in pairs]
    with Builder() as builder:
        result = lanes.each(lanes.sweep(graph, inputs)[0])
    return ProgramCode(Graph((x.node for x in inputs), builder.nodes, [result]))


def packed(graph: Graph) -> Graph:
    """The same graph with its outputs as one."""
    packing = Packing([node.type for node in graph.outputs])
    joining = _graph_of(lambda values: [packing.pack(values)], packing.types)
    with Builder() as builder:
        outputs = joining.inline(graph.outputs)
    return Graph(graph.inputs, [*graph.nodes, *builder.nodes], outputs)


def _graph_of(function: Callable[[list[Any]], list[Any]], types: Sequence[Type]) -> Graph:
    return Subgraph("jit", lambda *cells: list(map(cell_of, function(list(map(new_result, cells))))), types).graph

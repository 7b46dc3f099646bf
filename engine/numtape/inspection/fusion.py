"""Which nodes each fused kernel computes, and which values wait in memory for a derivative. Nothing is compiled."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from numtape.analysis.flows import flood
from numtape.errors import Derived, Place, place_of
from numtape.inspection.pass_report import PassReport, original_node, with_sites
from numtape.ir import Constant, Input, Node, Result
from numtape.ops.loop import Loop
from numtape.ops.primitive import Library
from numtape.optimize import lowerable
from numtape.optimize.forms import forms
from numtape.runtime.capacity import bytes_per_entry, next_capacity, with_capacity
from numtape.runtime.lower import lower
from numtape_kernels.cpu import library_calls
from numtape_kernels.cpu.layout import lay_out
from numtape_kernels.cpu.tile import Stage, stages
from numtape_kernels.fuse import fuse
from numtape_kernels.nest import Buffer, Nest, dense_strides
from numtape_kernels.program import Block, Call, LibraryCall, Repeat, leaves


class Kernel(NamedTuple):
    #: A nest, or a call of other code.
    work: Nest | Call[Nest]
    #: How many loops are around it.
    depth: int
    #: The nodes of `PassReport.graph` that it computes, in order. A cheap node may be in several kernels.
    nodes: list[Node]


class Fusion:
    """The kernels for inputs in C order."""

    def __init__(self, report: PassReport) -> None:
        likeliest = next(forms(report.optimized)).graph()
        graph = with_sites(lowerable(likeliest))
        #: What one more iteration adds to the logs of the loops that have no bound.
        self.entry_bytes = bytes_per_entry(graph)
        #: How many iterations those logs hold at first.
        self.capacity = next_capacity(None, self.entry_bytes) if self.entry_bytes else None
        graph = graph if self.capacity is None else with_capacity(graph, self.capacity)
        self._graph, self._strides = graph, [dense_strides(node.shape) for node in graph.inputs]
        self._program = lower(graph, self._strides)
        self._position = {node: number for number, node in enumerate(report.graph.walk())}
        self._stored = {node: None for nest in leaves(self._program.nests) for node in nest.origins}
        self._is_derivative = dict(_derivatives(report.graph.nodes, False))
        self._unfused = list(self._kernels(self._program.nests))
        self.kernels = list(self._kernels(fuse(self._program).nests))

    @functools.cached_property
    def tasks(self) -> dict[Place | None, int]:
        """For each place in the user's code, the most tasks that threads can share its work in."""
        program = lower(self._graph, self._strides)  # scheduling changes the buffers
        external = [*program.inputs, *program.outputs, *program.constants]
        found: dict[Place | None, int] = {}

        def visit(items: Iterable[Stage | Block[Stage]], around: int) -> None:
            for item in items:
                if isinstance(item, LibraryCall):
                    origins, count = list(item.origins), library_calls.most_tasks(item)
                elif isinstance(item, Block):
                    visit(item.body, item.likely_trips if isinstance(item, Repeat) and item.is_parallel else around)
                    continue
                else:
                    origins, count = [origin for nest in item.nests for origin in nest.origins], item.tasks
                for node in self._with_inlined(origins):
                    place = place_of(node.site)
                    found[place] = max(found.get(place, 1), around, count)

        visit(stages(lay_out(fuse(program).nests), external), 1)
        return found

    def _kernels(self, items: Iterable[Nest | Block[Nest]], depth: int = 0) -> Iterator[Kernel]:
        for item in items:
            if isinstance(item, Nest | Call):
                found = dict.fromkeys(filter(None, map(original_node, self._with_inlined(item.origins))))
                nodes = [node for node in found if not isinstance(node.op, Loop | Result | Constant)]
                yield Kernel(item, depth, sorted(nodes, key=self._position.__getitem__))
            else:
                yield from self._kernels(item.body, depth + 1)

    def _with_inlined(self, stored: Iterable[Node]) -> dict[Node, None]:
        def inlined(node: Node) -> list[Node]:
            operands = () if isinstance(node.op, Library) else node.inputs
            return [
                x for x in operands if not (x in self._stored or isinstance(x.op, Input | Result | Constant | Library))
            ]

        return flood(stored, inlined)

    def homes(self) -> dict[Node, int]:
        """For each node one kernel: that which stores it, or else the first that computes it."""
        numbered = list(enumerate(self.kernels))[::-1]
        homes = {node: number for number, kernel in numbered for node in kernel.nodes}
        stored = ((original_node(node), number) for number, kernel in numbered for node in kernel.work.origins)
        return homes | {node: number for node, number in stored if node is not None and node in homes}

    def kept(self) -> dict[Buffer, Node]:
        """The buffers that a forward op fills and a later kernel reads for a derivative, each with that op."""
        writers: dict[Buffer, Node] = {}
        kept: dict[Buffer, Node] = {}
        still_read = {buffer: None for kernel in self.kernels for buffer in _reads(kernel.work)}
        for work, _, _ in self._unfused:
            node = next(filter(None, map(original_node, work.origins)), None)
            if node is None or isinstance(node.op, Constant):
                continue
            written = work.writes if isinstance(work, Nest) else work.changed
            if self._is_derivative[node]:
                kept |= {b: writers[b] for b in _reads(work) if b in writers and b in still_read}
            else:
                writers |= dict.fromkeys(written, node)
        return kept


def _reads(work: Nest | Call[Nest]) -> Iterable[Buffer]:
    return work.reads if isinstance(work, Nest) else work.operands


def _derivatives(nodes: Iterable[Node], is_inside: bool) -> Iterator[tuple[Node, bool]]:
    """Each node, and whether it serves a derivative, as a forward op that a reverse loop repeats does."""
    for node in nodes:
        is_derivative = is_inside or isinstance(node.site, Derived)
        yield node, is_derivative
        if node.op.region is not None:
            yield from _derivatives(node.op.region.nodes, is_derivative)

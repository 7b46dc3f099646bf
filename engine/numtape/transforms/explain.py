"""`trace` and `explain`: what `jit` does with a function.

Each section of the report is a function that gives its lines.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from numtape import optimize as passes
from numtape.capture.paths import Hints
from numtape.errors import Derived, describe, line_of, place_of
from numtape.inspection.fusion import Fusion
from numtape.inspection.graphs import DrawableGraph
from numtape.inspection.pass_report import PassReport, original_node
from numtape.invocation.trace import Trace, trace_path
from numtape.ir import Graph, Node, Type
from numtape.ops.indexing import Update
from numtape.ops.loop import Loop, known
from numtape.tape import setting
from numtape.tape.effects import Effects
from numtape.tracing.boundary import is_input
from numtape.tracing.containers import flatten
from numtape.tracing.signatures import Arguments, input_names, label_of
from numtape_kernels.nest import Nest

#: A longer list is cut short, as an unrolled loop's would be.
_MOST_LINES = 40


class Subject:
    """What the sections report on."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.report = PassReport(trace.graph)

    @functools.cached_property
    def fusion(self) -> Fusion:
        return Fusion(self.report)


def _passes(subject: Subject) -> Iterator[str]:
    report = subject.report
    yield f"{_count(_size(subject.trace.graph), 'node')} traced, {_size(report.optimized)} left"
    merged = _loop_count(subject.trace.graph) - _loop_count(report.graph)
    for step, run in enumerate(passes.PASSES):
        by_reason: dict[str, list[Node]] = {}
        for node, removal in report.removals.items():
            if removal.step == step and node.op.name != "copy":
                by_reason.setdefault(removal.reason, []).append(node)
        items = [f"{len(nodes)} {reason} ({_ops(nodes)})" for reason, nodes in by_reason.items()]
        if merged and run.__name__ == "merge_loops":
            items.append(f"{_count(merged, 'loop')} that a derivative repeated")
        yield f"{run.__name__} removed {'; '.join(items) or 'nothing'}"


def _kernels(subject: Subject) -> Iterator[str]:
    for number, (work, depth, nodes) in enumerate(subject.fusion.kernels):
        kind = "library call"
        if isinstance(work, Nest):
            kind = f"{'matrix product' if work.is_product else 'fused'} over {' x '.join(map(str, work.extents)) or 1}"
        where = {0: "", 1: ", in a loop"}.get(depth, f", in {depth} loops")
        yield f"kernel {number}, {kind}{where}: {_ops(nodes) or 'fill or copy'}"


def _loops(subject: Subject) -> Iterator[str]:
    def within(graph: Graph, indent: str) -> Iterator[str]:
        for node in graph.nodes:
            if isinstance(op := node.op, Loop):
                site = (original_node(node) or node).site
                kind = "while loop" if op.stops_early else {"cond": "branch"}.get(op.name, op.name)
                name = f"derivative of a {kind}" if isinstance(site, Derived) else kind
                trips = f", at most {_count(op.most_trips, 'iteration')}" if op.most_trips and op.name == "loop" else ""
                state = ", ".join(str(x.type) for x in op.carries if not known(x).is_bookkeeping)
                yield f"{indent}{name}{trips}, carries {state or 'nothing'}, at {describe(site)}"
                yield from within(op.region, indent + "  ")

    return within(subject.report.optimized, "")


def _python_loops(subject: Subject) -> Iterator[str]:
    for place, outcome in sorted(subject.trace.capture.loops.items(), key=lambda item: line_of(item[0])):
        yield f"{describe(place)}\n    {outcome}"


def _vectors_and_threads(subject: Subject) -> Iterator[str]:
    outcomes = {place: outcome for place, outcome in subject.trace.loop_outcomes.items() if place is not None}
    for place, (vectors, places, is_independent) in sorted(outcomes.items(), key=lambda item: line_of(item[0])):
        if isinstance(vectors, str):
            how = f"vectorized {vectors}"
        else:
            lines = ("line " + str(line_of(x)[1] if (x := place_of(site)) else "?") for site in vectors.sites)
            how = f"not vectorized, since {vectors.text.format(*lines)}"
        if not is_independent:
            sharing = "its iterations run in order"
        elif (tasks := max(subject.fusion.tasks.get(x, 1) for x in places or [place])) > 1:
            sharing = f"threaded, in up to {tasks} tasks"
        else:
            sharing = "not threaded" + (", since it has too little work at a time" if isinstance(vectors, str) else "")
        yield f"{describe(place)}\n    {how}; {sharing}"


def _decisions(subject: Subject) -> Iterator[str]:
    path = subject.trace.capture.path
    lines = Counter(f"{describe(x.site)}\n    assumes that {x.assumption}" for x in (path.decisions if path else ()))
    return (line if count == 1 else f"{line} ({count} times)" for line, count in lines.items())


def _memory(subject: Subject) -> Iterator[str]:
    fusion = subject.fusion
    kept = fusion.kept()
    yield f"{_bytes(sum(buffer.nbytes for buffer in kept))} in {_count(len(kept), 'array')}, besides the arguments"
    if fusion.capacity is not None:
        each = _bytes(fusion.entry_bytes)
        yield f"logs without a bound take {each} an iteration, and start with room for {fusion.capacity}"
    for buffer, node in sorted(kept.items(), key=lambda item: -item[0].nbytes):
        base = node.inputs[0].op if isinstance(node.op, Update) else None
        what = "a loop's log" if getattr(base, "is_bookkeeping", False) else node.op.name
        yield f"{_bytes(buffer.nbytes)}: {Type(buffer.shape, buffer.dtype)}, {what}, at {describe(node.site)}"


SECTIONS: list[tuple[str, Callable[[Subject], Iterable[str]]]] = [
    ("Python loops", _python_loops),
    ("Vectors and threads", _vectors_and_threads),
    ("Specialised", _decisions),
    ("Optimizer passes", _passes),
    ("Kernels", _kernels),
    ("Loops", _loops),
    ("Memory kept for backward", _memory),
]


class _Report(str):
    """Text that the prompt and a notebook show without quotes."""

    __repr__ = str.__str__


def explain(f: Callable[..., Any], *args: object) -> str:
    """A report on what `jit(f)` would do for these arguments. `f` is traced, but not run.

    It lists what becomes of each loop, what the code is specialised to, what each pass removes, the kernels, and the
    memory that is kept for backward. The wording is for people, and may change between releases.
    """
    with setting("effects", effects := Effects()):
        _, traced = trace_path("explain", f, Arguments.of(*args), Hints())
    effects.hand_over()  # generators go back to where they were
    if isinstance(traced, str):
        return _Report(f"Not compiled: Python runs each call, since {traced}")
    subject = Subject(traced)
    sections = []
    for title, section in SECTIONS:
        lines = list(section(subject)) or ["none"]
        if len(lines) > _MOST_LINES + 1:
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
        sections.append("\n  ".join([title, *lines]))
    return _Report("\n\n".join(sections))


def _size(graph: Graph) -> int:
    return sum(node.op.name not in ("constant", "result", "copy") for node in graph.walk())


def _loop_count(graph: Graph) -> int:
    return sum(isinstance(node.op, Loop) for node in graph.walk())


def _ops(nodes: Iterable[Node]) -> str:
    counts = Counter(node.op.name for node in nodes)
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f} {' KMGT'[power]}iB" if power else _count(count, "byte")


def trace(f: Callable[..., Any], *args: object, optimize: bool = True) -> DrawableGraph:
    """The graph that `jit(f)` would compile for these arguments, before fusion.

    With `optimize=False` it holds every op that `f` ran. A plain array from outside shows as a constant.
    """
    traced = Trace.of("trace", f, Arguments.of(*args))
    graph = traced.graph
    names = [*input_names(f, dict(enumerate(map(flatten, args))), is_input), *map(label_of, traced.captured)]
    for node, name in zip(graph.inputs, names, strict=False):
        node.op = replace(known(node), label=name)
    graph = traced.frozen(lambda storage: storage.born < 0)
    return DrawableGraph(passes.optimize(graph), graph) if optimize else DrawableGraph(graph)

"""A graph in Graphviz's DOT language. As in the text, names come from positions alone."""

from __future__ import annotations

import itertools
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from numtape.errors import Derived, Site
from numtape.ir.node import Constant, Input, Node, Result
from numtape.ir.text import contents

if TYPE_CHECKING:
    from numtape.ir.graph import Graph

#: Forward nodes, first derivatives and higher ones. The three stay apart for the colour-blind too.
_FILLS = ("#cfe2f7", "#fdd9a8", "#e3c9ec")
_INPUT_FILL, _SEED_FILL = "#ffffff", "#fff3b0"
_GREYED = {"fillcolor": "#f2f2f2", "color": "#b4b4b4", "fontcolor": "#808080"}

#: `dot` refuses a very long string.
_LONGEST_LINE = 200


class Marks(NamedTuple):
    #: The number of the kernel that computes a node.
    kernels: Mapping[Node, int] = {}
    #: Why the optimizer removes a node.
    removed: Mapping[Node, str] = {}


def dot(graph: Graph, marks: Marks) -> str:
    drawing = _Drawing(marks)
    statements, ids = drawing.region(graph, None, None)
    for number, node in enumerate(graph.outputs):
        statements.append(_statement(f"out{number}", label=_label(f"output #{number}"), shape="plain", style=""))
        drawing.edge(ids[node], f"out{number}", node)
    head = [
        _statement("graph", fontname="Helvetica", fontsize=11, nodesep=0.25, ranksep=0.3, labeljust="l"),
        _statement("node", fontname="Helvetica", fontsize=11, shape="box", style="rounded,filled"),
        _statement("edge", fontname="Helvetica", fontsize=9, arrowsize=0.7),
    ]
    return "\n".join(_block("digraph numtape", [*head, *statements, *drawing.edges])) + "\n"


def svg(source: str) -> str | None:
    """The picture, if Graphviz is installed and can lay it out in reasonable time."""
    if (program := shutil.which("dot")) is None:
        return None
    try:
        done = subprocess.run([program, "-Tsvg"], input=source.encode(), capture_output=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode()


class _Drawing:
    """Edges come last, since one that is written inside a cluster pulls both its ends in."""

    def __init__(self, marks: Marks) -> None:
        self.edges: list[str] = []
        self._marks = marks
        self._numbers = itertools.count()
        self._spellings: dict[str, Iterator[int]] = {}

    def region(self, graph: Graph, loop: Node | None, site: Site | None) -> tuple[list[str], dict[Node, str]]:
        """The statements for a graph or for the body of `loop`, and each node's id. `site` is the loop's."""
        ids: dict[Node, str] = {}
        groups: dict[int | None, list[str]] = {None: []}
        #: For each loop here, the ids of its body's outputs.
        finals: dict[Node, list[str]] = {}
        # A scalar constant is written into the label of its user, if that has one.
        drawn = dict.fromkeys([*graph.outputs, *(x for node in graph.nodes if node.op.region for x in node.inputs)])
        for slot, node in enumerate(graph.inputs):
            ids[node] = f"n{next(self._numbers)}"
            groups[None].append(self._input(ids[node], node, self._name(node) if loop is None else _role(loop, slot)))
        for node in graph.nodes:
            if _is_number(node) and node not in drawn:
                continue
            ids[node] = f"n{next(self._numbers)}"
            if node.op.region is not None:
                statements, finals[node] = self._loop(node, node.op.region, ids, node.site or site)
                groups[None] += statements
                continue
            groups.setdefault(self._marks.kernels.get(node), []).append(self._op(ids[node], node, node.site or site))
            if isinstance(node.op, Result):
                self.edge(finals[node.inputs[0]][node.op.number], ids[node], node)
            else:
                self._operands(node, ids)
        statements = groups.pop(None)
        for kernel, members in sorted(groups.items()):
            style = _statement("graph", label=_label(f"kernel {kernel}"), style="dashed", color="#2e7d32")
            statements += _block(f"subgraph cluster_kernel{kernel}", [style, *members])
        return statements, ids

    def edge(self, tail: str, head: str, user: Node, **attributes: object) -> None:
        greyed = {"color": _GREYED["color"], "fontcolor": _GREYED["fontcolor"]} if user in self._marks.removed else {}
        self.edges.append(_statement(f"{tail} -> {head}", **attributes | greyed))

    def _operands(self, node: Node, ids: dict[Node, str]) -> None:
        slots = [slot for slot, operand in enumerate(node.inputs) if not _is_number(operand)]
        is_ordered = len(slots) > 1 and node.op.name not in ("add", "multiply")
        for slot in slots:
            self.edge(ids[node.inputs[slot]], ids[node], node, **{"label": f" {slot}"} if is_ordered else {})

    def _loop(self, node: Node, body: Graph, ids: dict[Node, str], site: Site | None) -> tuple[list[str], list[str]]:
        statements, inner = self.region(body, node, site)
        for operand, target in zip(node.inputs, body.inputs, strict=True):
            self.edge(ids[operand], inner[target], target)
        for carry, output in zip(body.inputs[1 : 1 + node.op.carried], body.outputs, strict=False):
            if node.op.name == "loop":
                self.edge(inner[output], inner[carry], carry, style="dashed", constraint="false")
        for condition in body.outputs[node.op.carried :]:
            self.edge(inner[condition], inner[body.inputs[0]], node, style="dotted", constraint="false", label="while")
        reason = self._marks.removed.get(node)
        order = "∂" * site.order if isinstance(site, Derived) else ""
        title = _label(" ".join(filter(None, [order, str(node.op), reason and f"removed: {reason}"])))
        colours = _GREYED if reason else {"fillcolor": _fill(site) + "40", "color": "#606060", "fontcolor": "black"}
        style = _statement("graph", label=title, style="rounded,filled", **colours)
        return _block(f"subgraph cluster_{ids[node]}", [style, *statements]), [inner[x] for x in body.outputs]

    def _input(self, id: str, node: Node, name: str) -> str:
        fill = _SEED_FILL if _seed(node.site) else _INPUT_FILL
        return self._node(id, node, [name, str(node.type)], shape="ellipse", fillcolor=fill)

    def _op(self, id: str, node: Node, site: Site | None) -> str:
        op = node.op
        if (seed := _seed(node.site)) and op.name == "copy":
            value = [str(x.op.data) for x in node.inputs if isinstance(x.op, Constant) and x.shape == ()]
            lines = [" = ".join([seed, *value]), str(node.type)]
            return self._node(id, node, lines, shape="ellipse", fillcolor=_SEED_FILL)
        if isinstance(op, Result):
            title = f"final carry {op.number}"
        elif isinstance(op, Constant):
            title = str(op.data) if node.shape == () else f"constant({', '.join(contents(op))})"
        elif any(map(_is_number, node.inputs)):
            operands = [str(x.op.data) if isinstance(x.op, Constant) and x.shape == () else "·" for x in node.inputs]
            title = f"{op}({', '.join(operands)})"
        else:
            title = str(op)
        detail = "  ".join(filter(None, [str(node.type), "" if isinstance(op, Result) else _derivative(site)]))
        return self._node(id, node, [title, detail], fillcolor=_fill(site))

    def _node(self, id: str, node: Node, lines: list[str], **attributes: object) -> str:
        if (reason := self._marks.removed.get(node)) is not None:
            lines, attributes = [*lines, f"removed: {reason}"], attributes | _GREYED
        return _statement(id, label=_label(*lines), **attributes)

    def _name(self, node: Node) -> str:
        """`w`, and `w#1` for the next input that is called so."""
        name = given = (node.op.label if isinstance(node.op, Input) else None) or "input"
        while name in self._spellings:
            name = f"{given}#{next(self._spellings[given])}"
        self._spellings[name] = itertools.count(1)
        return name


def _role(loop: Node, slot: int) -> str:
    carried = loop.op.carried
    if slot == 0:
        return "counter" if loop.op.name == "loop" else "runs"
    return f"carry {slot - 1}" if slot <= carried else f"invariant {slot - 1 - carried}"


def _is_number(node: Node) -> bool:
    return isinstance(node.op, Constant) and node.shape == ()


def _seed(site: Site | None) -> str | None:
    return site.name if isinstance(site, Derived) and site.role == "seed" else None


def _fill(site: Site | None) -> str:
    return _FILLS[1 + (site.order > 1)] if isinstance(site, Derived) else _FILLS[0]


def _derivative(site: Site | None) -> str:
    """`∂ sin` for what the rule of `sin` wrote, `∂∂ sin` for the derivative of that, and so on."""
    return f"{'∂' * site.order} {site.name}".rstrip() if isinstance(site, Derived) and site.order else ""


def _label(*lines: str) -> str:
    """Text that `dot` shows as it is. It would otherwise expand `\\N` and `&lt;`, and end at a quote."""
    shown = []
    for line in lines:
        line = line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."
        line = "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
        shown.append(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;"))
    return "\\n".join(shown)


def _statement(subject: str, **attributes: object) -> str:
    listed = ", ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f"{subject} [{listed}];" if listed else f"{subject};"


def _block(title: str, statements: list[str]) -> list[str]:
    return [f"{title} {{", *(f"  {statement}" for statement in statements), "}"]

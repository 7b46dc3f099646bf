"""Finds the first NaN or infinity, for `detect_anomaly`.

An eager op is checked as it runs. A graph is not: checks would change its fusion, and so its bits.
A second graph runs before it, with every op of the unoptimized one, and gives only the first failure.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from numtape.errors import AnomalyError, Derived, Site, message
from numtape.ir import INPUT, UNBOUNDED, Array, Graph, Node, Op, Result, Rewriter, Type, constant
from numtape.ops import logic
from numtape.ops.elementwise import Elementwise, where
from numtape.ops.extrema import Max
from numtape.ops.indexing import Concatenate, Read, Update, Write
from numtape.ops.linear import View
from numtape.ops.loop import INDEX, Loop, bookkeeping_input
from numtape.optimize import optimize
from numtape.optimize.loops.merging import merge_loops
from numtape.runtime.compiled import Compiled, native_form
from numtape.runtime.devices import on_host
from numtape.runtime.interpreter import Interpreter
from numtape_kernels.scalar import BOOL, INT64

_NONE = -1


class _Anomaly(NamedTuple):
    op: Op
    site: Site | None
    is_nan: bool
    #: Whether an operand was not finite either.
    is_inherited: bool

    def error(self, detail: str = "") -> AnomalyError:
        culprit, remedy = self.op.name, "Keep its operands within its domain and range, as with np.where or np.clip."
        if isinstance(site := self.site, Derived):
            order = f", at order {site.order}," if site.order > 1 else ""
            culprit = f"the derivative of {site.name or 'a derivative'}{order}"
            remedy = "That is the forward line. Keep its operands away from where the slope is infinite or undefined."
        elif self.is_inherited:
            remedy = "An operand was not finite either: it came from an input, a constant or code outside this context."
        value = "a NaN" if self.is_nan else "an infinity"
        return AnomalyError(message(f"{culprit} gave {value}{detail}.", remedy, self.site))


class _First(NamedTuple):
    """The number of the first anomaly so far, and the iteration of the innermost loop around it."""

    number: Node
    iteration: Node


def _is_watched(op: Op, type: Type, site: Site | None) -> bool:
    """An op that only moves elements is not, so that `np.where` and slices can clean an input."""
    if type.dtype.kind not in "fc" or isinstance(op, Result):
        return False
    if isinstance(site, Derived):
        return site.role == "result"
    return not (isinstance(op, View | Update | Concatenate) or op is where)


def watched(run: Callable[..., Array], op: Op, types: tuple[Type, ...], site: Site) -> Callable[..., Array]:
    """`run`, which applies `op` to data, with a check."""

    def checked(*operands: Array) -> Array:
        if isinstance(op, Loop):
            inputs = [Node(INPUT, (), type) for type in types]
            Detector(Graph(inputs, [Node(op, tuple(inputs), op.infer(*types), site)], []))(*operands)
        with np.errstate(all="ignore"):
            result = run(*operands)
        if operands and _is_watched(op, op.infer(*types), site):
            is_write = isinstance(op, Write)
            values, operands = on_host(result), tuple(map(on_host, operands))
            changed = Read(op.window).evaluate(values, *operands[2:]) if isinstance(op, Write) else values
            if not np.isfinite(changed).all():
                is_inherited = not all(np.isfinite(x).all() for x in (operands[1:] if is_write else operands))
                anomaly = _Anomaly(op, site, bool(np.isnan(changed).any()), is_inherited)
                raise anomaly.error(_first_element(op, values, operands))
        return result

    return checked


def _first_element(op: Op, result: Array, operands: Sequence[Array]) -> str:
    is_bad = np.isnan(result) if np.isnan(result).any() else np.isinf(result)
    index = tuple(map(int, np.unravel_index(np.argmax(is_bad), is_bad.shape)))
    detail = f" at index {list(index)}" if index else ""
    if isinstance(op, Elementwise):
        detail += f": {op.name}({', '.join(str(np.broadcast_to(x, is_bad.shape)[index]) for x in operands)})"
    return detail


class Detector:
    """Call it on the inputs of an unoptimized graph. It raises if one of its ops gives a NaN or an infinity."""

    def __init__(self, graph: Graph) -> None:
        #: What each number that the graph can give stands for.
        self._anomalies: list[_Anomaly] = []
        # A checkpointed loop runs in chunks, whose counters would only mislead.
        self._counts_iterations = not any(loop.recomputes for loop in graph.loops())
        with Rewriter(merge_loops(graph)) as checked:
            first = self._copy(checked, _First(constant(_NONE, INT64), constant(_NONE, INT64)), None)
        self._graph = optimize(Graph(graph.inputs, checked.nodes, first))
        self._compiled = functools.lru_cache(maxsize=8)(functools.partial(Compiled, self._graph))

    def __call__(self, *arrays: Array) -> None:
        arrays = tuple(map(on_host, arrays))
        if any(node.op.region for node in self._graph.nodes):
            native = list(map(native_form, arrays))
            number, iteration = self._compiled(tuple([array.strides for array in native]))(*native)
        else:
            with np.errstate(all="ignore"):
                number, iteration = Interpreter(self._graph)(arrays.__getitem__)
        if number != _NONE:
            when = "" if iteration == _NONE else f" in iteration {iteration} of its loop, counted from 0"
            raise self._anomalies[number].error(when)

    def _copy(self, rewriter: Rewriter, first: _First, outer: Site | None) -> _First:
        """Copy its graph with checks. A node that has no site takes the `outer` one."""

        def check(node: Node, operands: tuple[Node, ...]) -> Node:
            nonlocal first
            site = rewriter.site = node.site or outer
            if isinstance(node.op, Loop):
                copy, first = self._loop(node.op, operands, first, site)
                return copy
            copy = rewriter.keep(node, operands)
            if operands and _is_watched(node.op, node.type, site):
                first = self._check(copy, site, first)
            return copy

        rewriter.copy(rewriter.graph.nodes, check)
        return first

    def _check(self, node: Node, site: Site | None, first: _First) -> _First:
        value, operands = node, node.inputs
        if isinstance(node.op, Write):  # checking all of the array would make one element's write O(n)
            value, operands = Read(node.op.window)(node, *operands[2:]), operands[1:2]
        is_inherited = constant(False, BOOL)
        for operand in operands:
            if operand.dtype.kind in "fc" and not isinstance(site, Derived):
                is_inherited |= _any(~logic.isfinite(operand))
        base = constant(len(self._anomalies), INT64)
        self._anomalies += [_Anomaly(node.op, site, a, b) for a in (False, True) for b in (False, True)]
        number = where(_any(logic.isnan(value)), base + 2, base)
        is_first = first.number.eq(_NONE) & _any(~logic.isfinite(value))
        return first._replace(number=where(is_first, where(is_inherited, number + 1, number), first.number))

    def _loop(self, loop: Loop, operands: Sequence[Node], first: _First, site: Site | None) -> tuple[Node, _First]:
        """Emit the loop with `first` as two more carries. A while loop stops there, since a NaN may keep it going."""
        before, trips = _First(bookkeeping_input(INDEX), bookkeeping_input(INDEX)), bookkeeping_input(INDEX)
        with Rewriter(loop.region) as body:
            after = self._copy(body, before, site)
            outputs = body.outputs
            is_clean = after.number.eq(_NONE)
            if loop.name == "loop" and self._counts_iterations:
                is_first = before.number.eq(_NONE) & ~is_clean & after.iteration.eq(_NONE)
                # A tangent loop keeps the site of its loop. Each reverse one runs the other way.
                is_reversed = isinstance(site, Derived) and site.order % 2
                counter = trips - 1 - loop.counter if is_reversed else loop.counter
                after = after._replace(iteration=where(is_first, counter, after.iteration))
            go_on = [output & is_clean for output in outputs[loop.carried :]]
        inputs = [loop.counter, *loop.carries, *before, trips, *loop.invariants]
        region = Graph(inputs, body.nodes, [*outputs[: loop.carried], *after, *go_on])
        longer, split = loop.with_region(region, loop.carried + len(first)), 1 + loop.carried
        node = longer(*operands[:split], *first, operands[0], *operands[split:])
        return node, _First(*longer.pick(node)[loop.carried :])


def _any(flags: Node) -> Node:
    if flags.size == 0 or UNBOUNDED in flags.shape:
        return constant(False, BOOL)
    return Max(tuple(range(len(flags.shape))))(flags) if flags.shape else flags

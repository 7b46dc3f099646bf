"""Gathers the thin products that a loop adds to a large matrix, as the adjoint of `matrix @ state` does.

Each would pass over the whole matrix. Instead their factors are stacked, and one product takes a stack at a time.
Which terms share a stack follows from their order alone, so it does not matter how the loops around them are cut.
"""

import math
import string
from collections.abc import Sequence
from typing import NamedTuple

from numtape.ir import Graph, Node, Result, Rewriter, Type, constant
from numtape.ops.arithmetic import add, subtract
from numtape.ops.elementwise import AsType, where
from numtape.ops.indexing import Update
from numtape.ops.indices import Arange
from numtape.ops.linear import Reshape, fill_value, zeros
from numtape.ops.loop import Loop, input_like, repeat
from numtape.ops.matmul import Matmul
from numtape.ops.window import Window
from numtape.optimize.dead_code import remove_dead_code
from numtape.optimize.loops.independence import accumulation
from numtape.optimize.loops.rewriting import change_loops
from numtape_kernels.scalar import INT64

#: A smaller matrix stays in the cache.
_LARGE = 2**15
#: The rows of a full stack. Each term has at most a quarter of them.
_ROWS = 64


def gather_outer_products(graph: Graph) -> Graph:
    """One matrix of each loop at a time."""
    while (result := change_loops(graph, _gathered, remove_dead_code, inner_first=False)) is not graph:
        graph = result
    return graph


class _Stacks(NamedTuple):
    left: Node
    right: Node
    #: How many terms they hold.
    filled: Node


def _gathered(node: Node, loop: Loop, operands: Sequence[Node]) -> list[Node] | None:
    for number, carry in enumerate(loop.carries):
        steps = accumulation(loop, number, add) if carry.size >= _LARGE and carry.type.is_float else None
        terms = [step.inputs[1 - position] for step, position in (steps or {}).items() if step.op in (add, subtract)]
        kinds = {(term.op, *(x.type for x in term.inputs)) for term in terms}
        if not steps or len(terms) < len(steps) or len(kinds) > 1 or not _is_thin(terms[0], carry):
            continue
        if (most := _most_terms(loop, steps)) < 2:
            continue
        gathering = _Gathering(terms[0], steps, most)
        results, stacks = gathering.through(loop, number, operands, gathering.empty())
        results[number] = gathering.flushed(results[number], stacks, is_full=False)
        return results
    return None


def _is_thin(term: Node, matrix: Node) -> bool:
    return isinstance(term.op, Matmul) and term.type == matrix.type and _rows(term) * 4 <= _ROWS


def _rows(term: Node) -> int:
    assert isinstance(term.op, Matmul)
    extents = term.op.extents(*(x.shape for x in term.inputs))
    return max(math.prod(extents[letter] for letter in term.op.summed), 1)


def _most_terms(loop: Loop, steps: dict[Node, int]) -> float:
    inner = [x.op for x in loop.region.nodes if isinstance(x.op, Loop) and any(y in steps for y in x.op.region.walk())]
    each = sum(x in steps for x in loop.region.nodes) + sum(_most_terms(x, steps) for x in inner)
    return (loop.most_trips or math.inf) * each


class _Gathering:
    def __init__(self, term: Node, steps: dict[Node, int], most_terms: float) -> None:
        op = term.op
        assert isinstance(op, Matmul)
        letter = next(x for x in string.ascii_letters if x not in op.left + op.right)
        self._product = Matmul(letter + op.left, letter + op.right, op.result)
        self._factors, self._steps = term.inputs, steps
        #: How many terms a stack holds.
        self.depth = int(min(_ROWS // _rows(term), most_terms))
        self._may_fill = most_terms > self.depth

    def empty(self) -> _Stacks:
        left, right = (zeros(Type((self.depth, *x.shape), x.dtype)) for x in self._factors)
        return _Stacks(left, right, constant(0, INT64))

    def flushed(self, matrix: Node, stacks: _Stacks, *, is_full: bool) -> Node:
        factors = [stacks.left, stacks.right]
        if not is_full:
            is_new = Arange(0, 1, self.depth)() < stacks.filled
            factors = [where(Reshape((self.depth, *[1] * len(x.shape[1:])))(is_new), x, 0) for x in factors]
        product = self._product(*factors)
        return product if fill_value(matrix) == 0 else matrix + product

    def through(self, loop: Loop, number: int, operands: Sequence[Node], stacks: _Stacks) -> tuple[list[Node], _Stacks]:
        """Emit the loop, whose carry with this number is the matrix, with the stacks as further carries."""
        split, inputs = 1 + loop.carried, loop.region.inputs
        own = _Stacks(*map(input_like, stacks))
        with Rewriter(loop.region) as body:
            after = self._copy(loop, body, own)
        outputs = [*body.outputs[: loop.carried], *after, *body.outputs[loop.carried :]]
        region = Graph([*inputs[:split], *own, *inputs[split:]], body.nodes, outputs)
        results = loop.with_region(region, loop.carried + len(own)).results(
            *operands[:split], *stacks, *operands[split:]
        )
        if not self._may_fill:
            results[number] = operands[1 + number]
        return results[: loop.carried], _Stacks(*results[loop.carried :])

    def _copy(self, loop: Loop, body: Rewriter, stacks: _Stacks) -> _Stacks:
        results: dict[Node, list[Node]] = {}

        def rule(node: Node, operands: tuple[Node, ...]) -> Node | None:
            nonlocal stacks
            if isinstance(node.op, Result) and node.inputs[0] in results:
                return results[node.inputs[0]][node.op.number]
            if isinstance(node.op, Loop) and (number := self._matrix_in(node.op)) is not None:
                results[node], stacks = self.through(node.op, number, operands, stacks)
                return node
            if (position := self._steps.get(node)) is None:
                return None
            left, right = operands[1 - position].inputs
            matrix, stacks = self._pushed(operands[position], stacks, -left if node.op is subtract else left, right)
            return matrix

        body.copy(loop.region.nodes, rule)
        return stacks

    def _matrix_in(self, loop: Loop) -> int | None:
        for number, carry in enumerate(loop.carries):
            steps = accumulation(loop, number, add) if carry.size >= _LARGE else None
            if steps and steps.keys() <= self._steps.keys():
                return number
        return None

    def _pushed(self, matrix: Node, stacks: _Stacks, *factors: Node) -> tuple[Node, _Stacks]:
        left, right = (
            Update(Window.entry(x.shape))(y, x, stacks.filled) for y, x in zip(stacks, factors, strict=False)
        )
        stacks = _Stacks(left, right, stacks.filled + 1)
        if not self._may_fill:
            return matrix, stacks
        is_full = stacks.filled.eq(self.depth)
        (matrix,) = repeat(
            AsType(INT64)(is_full), 1, [matrix], lambda _, x: [self.flushed(x, stacks, is_full=True)], name="cond"
        )
        return matrix, stacks._replace(filled=where(is_full, 0, stacks.filled))

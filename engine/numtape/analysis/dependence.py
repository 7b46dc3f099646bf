"""Which reads and writes of a carried array can meet in one element.

Two cannot if the inequalities that would let them have no solution. That proves iterations independent. It also finds
the reads that no later write can meet. A factorization or a recurrence reads, for the most part, only such finished
elements. The reverse loop takes those from the loop's result, so that they are neither logged nor restored.
"""

from collections.abc import Iterator
from dataclasses import replace

from numtape.analysis.accesses import Access, Accesses, Own, chain_of
from numtape.analysis.inequalities import Form, combined, contradict
from numtape.ir import UNBOUNDED, Graph, Node, Op, Rewriter
from numtape.ops.indexing import Read
from numtape.ops.loop import Loop, input_like

#: The most pairs of a read and a write to look at for one array.
MOST_PAIRS = 400


def may_meet_later(first: Access, second: Access) -> bool:
    """Whether `second`, in a later iteration of the outermost loop, may touch an element that `first` has touched."""
    return not contradict([*_same_element(first, second), _is_later(first.moment.counters[0])])


class FinalReads:
    """`loop` is a copy of the given one in which each read has an op object of its own, by which it is known.

    So whatever copies that loop again must keep its ops.
    """

    def __init__(self, loop: Loop) -> None:
        #: For the input that stands for each final array, the number of its carry.
        self.arrays: dict[Node, int] = {}
        self._reads: dict[int, tuple[Op, Node]] = {}
        candidates = [
            k for k, x in enumerate(loop.carries) if x.shape and UNBOUNDED not in x.shape and chain_of(loop, k)
        ]
        copy = loop.with_region(_with_own_reads(loop.region)) if candidates else loop
        for number in candidates:
            array = input_like(copy.carries[number])
            for read in _final_reads(Accesses(copy, number)):
                self.arrays[array], self._reads[id(read.op)] = number, (read.op, array)
        self.loop = copy if self.arrays else loop

    def array_for(self, node: Node) -> Node | None:
        """The final array that has what this node reads, if one does."""
        found = self._reads.get(id(node.op))
        return None if found is None else found[1]


def _with_own_reads(graph: Graph) -> Graph:
    def own(node: Node, operands: tuple[Node, ...]) -> Node | None:
        return replace(node.op)(*operands) if isinstance(node.op, Read) else None

    return Rewriter(graph, regions=_with_own_reads).run(own)


def _final_reads(accesses: Accesses) -> Iterator[Node]:
    if len(accesses.reads) * len(accesses.writes) <= MOST_PAIRS:
        yield from (x.node for x in accesses.reads if not any(_may_overwrite(write, x) for write in accesses.writes))


def _may_overwrite(write: Access, read: Access) -> bool:
    system = _same_element(read, write)
    for counter, other in zip(read.moment.counters, write.moment.counters, strict=False):
        if counter is not other:
            break
        if not contradict([*system, _is_later(counter)]):
            return True
        system += _equal({counter: 1}, _second({counter: 1}))
    return write.moment.position > read.moment.position and not contradict(system)


def _same_element(first: Access, second: Access) -> list[Form]:
    system = [*first.facts, *map(_second, second.facts)]
    for ours, theirs in zip(first.coordinates, second.coordinates, strict=True):
        system += [] if ours is None or theirs is None else _equal(ours, _second(theirs))
    return system


def _second(form: Form) -> Form:
    """The form as it is at the second of two accesses."""
    return {(x, "second") if isinstance(x, Own) else x: multiple for x, multiple in form.items()}


def _is_later(counter: Own) -> Form:
    return combined((1, _second({counter: 1})), (-1, {counter: 1}), plus=-1)


def _equal(a: Form, b: Form) -> list[Form]:
    return [combined((1, a), (-1, b)), combined((-1, a), (1, b))]

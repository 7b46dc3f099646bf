"""The forms of a graph that a call tries in turn. Which one gives its result follows from its arguments alone."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from numtape.ir import Graph
from numtape.ops.custom import Callback
from numtape.ops.extrema import falls_to, reaches
from numtape.optimize import expanded, optimize
from numtape.optimize.speculation import speculated
from numtape.optimize.winners import without_ties


class Form(NamedTuple):
    """It is right for a call unless one of its checks fails. The last form's checks are the user's own."""

    graph: Callable[[], Graph]
    #: It has one more output, and is right only if that is finite.
    has_witness: bool


def forms(graph: Graph) -> Iterator[Form]:
    """The fastest first."""
    if not any(isinstance(node.op, Callback) for node in graph.walk()):  # which must not run twice
        likely = speculated(graph)
        usual = graph if likely is None else optimize(likely)
        has_winners = any(node.op in (reaches, falls_to) for node in usual.walk())
        if has_winners and (sparse := without_ties(plain := expanded(usual))) is not plain:
            yield Form(functools.partial(optimize, sparse), likely is not None)
        if likely is not None:
            yield Form(lambda: usual, True)
    yield Form(lambda: graph, False)

"""Compiles a graph's speculated form, and falls back on the graph itself at a singular point."""

import functools
import math
from collections.abc import Callable, Sequence

from numtape.ir import Array, Graph
from numtape.optimize import optimize
from numtape.optimize.speculation import speculated
from numtape.runtime.compiled import Compiled


def compiled(graph: Graph, strides: Sequence[tuple[int, ...]]) -> Callable[..., list[Array]]:
    """Like `Compiled`. The graph itself is compiled only when a call needs it."""
    if (likely := speculated(graph)) is None:
        return Compiled(graph, strides).__call__
    attempt = Compiled(optimize(likely), strides).attempt
    exact = functools.cache(lambda: Compiled(graph, strides))

    def run(*arrays: Array) -> list[Array]:
        results = attempt(*arrays)
        return results if results is not None and math.isfinite(results.pop()) else exact()(*arrays)

    return run

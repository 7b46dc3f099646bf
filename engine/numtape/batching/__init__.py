"""Rewrites a graph to run on many lanes at once. Each op has a rule, so the graph's size does not grow with them."""

from numtape.batching import (
    custom,  # noqa: F401 (they register rules)
    loops,  # noqa: F401 (they register rules)
    rules,  # noqa: F401 (they register rules)
)
from numtape.batching.lanes import Lanes, Value

__all__ = ["Lanes", "Value"]

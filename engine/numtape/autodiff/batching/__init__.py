"""Rewrites a graph to run on many lanes at once. Each op has a rule, so the graph's size does not grow with them."""

from numtape.autodiff.batching import custom, loops, rules  # noqa: F401 (they register rules)
from numtape.autodiff.batching.lanes import Lanes, Value

__all__ = ["Lanes", "Value"]

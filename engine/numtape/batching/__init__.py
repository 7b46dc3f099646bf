"""Rewrites a graph to run on many lanes at once. Each op has a rule, so the graph's size does not grow with them."""

from numtape.batching import (
    loops,  # they register rules
    rules,  # they register rules
    windows,  # they register rules
)
from numtape.batching.lanes import Lanes, Value

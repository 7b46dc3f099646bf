"""Structured control flow. Eagerly it is Python's own; under `jit` each construct is one node of the graph."""

from numtape.transforms.control.branches import checkpoint, cond
from numtape.transforms.control.loops import fori_loop, scan, while_loop

__all__ = ["checkpoint", "cond", "fori_loop", "scan", "while_loop"]

"""Structured control flow. Eagerly it is Python's own; under `jit` each construct is one node of the graph."""

"""Python's loops and branches, as nodes of a graph."""

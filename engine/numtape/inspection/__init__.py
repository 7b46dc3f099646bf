"""Looking inside a graph: what the optimizer and fusion do to it, dumps, and where a NaN arose."""

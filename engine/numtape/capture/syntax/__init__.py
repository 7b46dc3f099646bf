"""Rewrites a copy of a function's source. It knows Python, and nothing of arrays."""

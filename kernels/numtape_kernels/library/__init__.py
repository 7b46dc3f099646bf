"""Sorts, FFTs and factorizations, as Numba kernels that compiled programs call natively.

A `Routine` plans a call from its shapes, in plain Python. The kernels beside it are plain functions too, marked
`@compiled`, and serve every shape. Only `compiler.py` imports Numba, and only a kernel that the cache lacks needs it.
"""

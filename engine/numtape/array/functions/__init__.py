"""NumPy's functions on Tensors, one family to a file. Most are a few lines over the primitives."""

# Importing a family registers it.
from numtape.array.functions import (
    copies,
    cumulative,
    einsum,
    elementwise,
    factorizations,
    joining,
    matrices,
    norms,
    products,
    rearranging,
    reductions,
    splitting,
    statistics,
    views,
)

__all__ = [
    "copies",
    "cumulative",
    "einsum",
    "elementwise",
    "factorizations",
    "joining",
    "matrices",
    "norms",
    "products",
    "rearranging",
    "reductions",
    "splitting",
    "statistics",
    "views",
]

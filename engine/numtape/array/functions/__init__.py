"""NumPy's functions on Tensors, one family to a file. Most are a few lines over the primitives."""

# Importing a family registers it.
from numtape.array.functions import copies, elementwise, joining, products, reductions, views

__all__ = ["copies", "elementwise", "joining", "products", "reductions", "views"]

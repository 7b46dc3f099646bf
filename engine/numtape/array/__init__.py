"""`Tensor`, and the NumPy and SciPy functions that reach it through NumPy's own dispatch."""

from numtape.array.tensor import Tensor

__all__ = ["Tensor"]

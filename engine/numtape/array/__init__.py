"""`Tensor`, and the NumPy and SciPy functions that reach it through NumPy's own dispatch."""

from numtape.array import backward, functions, indexing, ragged, ufuncs  # noqa: F401 (they fill the dispatch tables)
from numtape.array.tensor import Tensor

__all__ = ["Tensor"]

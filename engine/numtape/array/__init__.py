"""`Tensor`, and the NumPy and SciPy functions that reach it through NumPy's own dispatch."""

# These fill the dispatch tables.
from numtape.array import (  # noqa: F401
    arithmetic,
    backward,
    complex,
    flat,
    functions,
    indexing,
    pickling,
    ragged,
    ufuncs,
)
from numtape.array.tensor import Tensor

__all__ = ["Tensor"]

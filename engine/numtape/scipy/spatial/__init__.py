"""`scipy.spatial` for Tensors."""

from numtape.scipy.spatial import distance

__all__ = ["distance"]

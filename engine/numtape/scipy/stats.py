"""`scipy.stats` for Tensors."""

__all__: list[str] = []

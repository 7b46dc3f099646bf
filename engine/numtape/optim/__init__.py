"""Optimizers, with PyTorch's update rules."""

from numtape.optim.rules import SGD, Adam

__all__ = ["SGD", "Adam"]

"""Models: modules that hold parameters and buffers by name, a few layers, and a loss."""

from numtape.array import Parameter
from numtape.nn.layers import BatchNorm, Conv2d, Embedding, LayerNorm, Linear, Sequential, cross_entropy
from numtape.nn.module import Module

__all__ = [
    "BatchNorm",
    "Conv2d",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Module",
    "Parameter",
    "Sequential",
    "cross_entropy",
]

"""Gradients of ordinary NumPy code, compiled to fused native kernels.

The names in `__all__` are the public interface. Every other submodule is private.
"""

from numtape import distributed, nn, optim, scipy, solvers
from numtape.array import Tensor
from numtape.array.backward import tensor
from numtape.array.parameter import _unpickle_parameter  # pickles name it
from numtape.array.pickling import _unpickle_tensor  # pickles name it
from numtape.errors import (
    AnomalyError,
    DeviceError,
    Error,
    InplaceError,
    ReplicaMismatchError,
    StateError,
    TraceEscapeError,
    UnsupportedError,
)
from numtape.inspection.graphs import DrawableGraph as Graph
from numtape.saving import load, save
from numtape.tape.scopes import detect_anomaly, inplace_policy, no_grad
from numtape.transforms.callback import callback
from numtape.transforms.check import check_grads
from numtape.transforms.control.branches import checkpoint, cond
from numtape.transforms.control.loops import fori_loop, scan, while_loop
from numtape.transforms.custom.functions import custom_jvp, custom_vjp
from numtape.transforms.differentiate import grad, jvp, stop_gradient, value_and_grad, vjp
from numtape.transforms.explain import explain, trace
from numtape.transforms.implicit import implicit
from numtape.transforms.jacobian import hessian, hvp, jacobian
from numtape.transforms.jit import jit
from numtape.transforms.vmap import vmap
from numtape_kernels.cache import clear_cache
from numtape_kernels.cpu.pool import set_num_threads

__all__ = [
    "AnomalyError",
    "DeviceError",
    "Error",
    "Graph",
    "InplaceError",
    "ReplicaMismatchError",
    "StateError",
    "Tensor",
    "TraceEscapeError",
    "UnsupportedError",
    "callback",
    "check_grads",
    "checkpoint",
    "clear_cache",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "detect_anomaly",
    "distributed",
    "explain",
    "fori_loop",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "inplace_policy",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "nn",
    "no_grad",
    "optim",
    "save",
    "scan",
    "scipy",
    "set_num_threads",
    "stop_gradient",
    "tensor",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]

"""Gradients of ordinary NumPy code, compiled to fused native kernels.

The names in `__all__` are the public interface. Every other submodule is private.
"""

from numtape import scipy
from numtape.array import Tensor
from numtape.array.backward import tensor
from numtape.array.pickling import _unpickle_tensor  # noqa: F401 (pickles name it)
from numtape.errors import AnomalyError, DeviceError, Error, InplaceError, TraceEscapeError, UnsupportedError
from numtape.ir import Graph
from numtape.tape.scopes import detect_anomaly, inplace_policy, no_grad
from numtape.transforms.check import check_grads
from numtape.transforms.control import checkpoint, cond, fori_loop, scan, while_loop
from numtape.transforms.custom import custom_jvp, custom_vjp
from numtape.transforms.differentiate import grad, jvp, stop_gradient, value_and_grad, vjp
from numtape.transforms.explain import explain
from numtape.transforms.jacobian import hessian, hvp, jacobian
from numtape.transforms.jit import jit
from numtape.transforms.tracing import trace
from numtape.transforms.vmap import vmap
from numtape_kernels.cpu.pool import set_num_threads

__all__ = [
    "AnomalyError",
    "DeviceError",
    "Error",
    "Graph",
    "InplaceError",
    "Tensor",
    "TraceEscapeError",
    "UnsupportedError",
    "check_grads",
    "checkpoint",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "detect_anomaly",
    "explain",
    "fori_loop",
    "grad",
    "hessian",
    "hvp",
    "inplace_policy",
    "jacobian",
    "jit",
    "jvp",
    "no_grad",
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

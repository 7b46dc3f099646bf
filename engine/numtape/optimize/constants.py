"""Folds ops on constants, and recognises constants that need no memory."""

from contextlib import nullcontext

import numpy as np

from numtape.ir import Array, Constant, Node, Op, Type, emit
from numtape.ops.custom import Callback
from numtape.ops.indices import Arange
from numtape.ops.linear import BroadcastTo, Reshape, full
from numtape.ops.primitive import Library
from numtape.optimize.rules import Rules
from numtape_kernels.cpu.blas_threads import single_threaded
from numtape_kernels.scalar import INT64

RULES = Rules()

#: NumPy computes this little on one thread, so a folded result does not depend on its settings.
_FOLDED_ELEMENTS = 1024


@RULES.on(Op)
def _fold(op: Op, type: Type, *operands: Node) -> Node | None:
    data = [operand.op.data for operand in operands if isinstance(operand.op, Constant)]
    if not data or len(data) < len(operands) or isinstance(op, BroadcastTo | Callback):
        return None
    if max(type.size, *(operand.size for operand in operands)) > _FOLDED_ELEMENTS:
        return None
    try:
        with np.errstate(all="ignore"), single_threaded() if isinstance(op, Library) else nullcontext():
            return emit(Constant(np.array(op.evaluate(*data))[()]))
    except Exception:
        return None  # it will be raised when the graph runs, with the user's line


@RULES.on(Constant)
def _recognise(op: Constant, type: Type) -> Node | None:
    if type.shape == () or type.size == 0:
        return None
    flat = op.data.reshape(-1)
    if _is_uniform(flat.view(f"u{flat.itemsize}")):
        return full(type, flat[0])
    # An evenly spaced index is a slice to the kernels, which lets them work row by row.
    if type.dtype == INT64 and max(type.shape) == type.size > 2 and _is_uniform(np.diff(flat)):
        start, step = int(flat[0]), int(flat[1]) - int(flat[0])
        if start + step * (type.size - 1) == int(flat[-1]) and abs(start) + abs(step) * type.size < 2**48:
            return Reshape(type.shape)(Arange(start, step, type.size)())
    return None


def _is_uniform(flat: Array) -> bool:
    return bool(flat[0] == flat[-1] and (flat == flat[0]).all())

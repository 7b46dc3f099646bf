"""`cond` and `checkpoint`."""

import functools
from collections.abc import Callable
from typing import Any

from numtape.array.escape import is_traced
from numtape.capture import call_captured, call_in_transform
from numtape.tracing.branches import copies, has_tensors, run_checkpoint, run_cond
from numtape.transforms.control.loops import as_condition
from numtape.transforms.transformed import result_of


def cond(pred: object, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: object) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. Only the chosen one runs, even if `pred` is traced.

    Both must give the same structure, shapes and dtypes. They may write into their operands, which are copies.
    """
    pred = as_condition(pred, "the predicate of cond")
    if not is_traced(pred):
        return call_in_transform(if_true if pred else if_false, *copies(operands, as_tensors=has_tensors(operands)))
    if_true, if_false = (functools.partial(call_captured, side) for side in (if_true, if_false))
    return run_cond(pred, if_true, if_false, operands)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, except that a gradient keeps only its arguments, and runs it again for the rest.

    `f` is traced, as by `jit`, and may write into its arguments, which are copies.
    """

    @result_of(checkpoint, f)
    def recomputed(*args: object, **kwargs: object) -> Any:
        # Python too runs it once, so unlike a loop's body it may assign to its closure, which `partial` hides.
        return run_checkpoint(functools.partial(call_captured, functools.partial(f)), args, kwargs)

    return recomputed

"""`callback`: a call of any Python function from compiled code."""

from collections.abc import Callable
from typing import Any

from numtape.array.registry import overrides
from numtape.capture.escapes.callbacks import Bound, conformed, severed, stage_callback
from numtape.capture.introspection.origins import python_function
from numtape.capture.introspection.purity import name_of
from numtape.errors import UnsupportedError, message
from numtape.tape import context
from numtape.tape.effects import has_pending, in_python
from numtape.tracing.outlines import Outline
from numtape.transforms.differentiate import check_callable


def callback(f: Callable[..., Any], *args: object, like: object = None) -> Any:
    """`f(*args)` on plain arrays, at every call of the compiled code, also in loops and branches, in program order.

    `like` holds example results, for their shapes and dtypes, and `()` says that there are none. Without it they
    come from the call on the first arguments. `f` gets copies of the arrays, and may run any library.
    A `numba.njit` function is called natively, without the GIL.
    A derivative that reaches a result raises, unless a `custom_vjp` or `custom_jvp` is around the call.
    """
    check_callable(f)
    name, bound = name_of(f), Bound(f, args)
    outline = None if like is None else Outline.of(like)[0]
    is_numbas = python_function(f) is not None and (context.staging is not None or has_pending())
    if is_numbas:
        from numtape.invocation.for_numba import callbacks as natively  # it imports Numba
    if context.staging is not None:
        result = (
            natively.stage_numba_callback(f, bound, outline, name)
            if is_numbas
            else stage_callback(bound, outline, name)
        )
    else:
        result = bound.now() if is_numbas and natively.pure_result(f, bound) is not None else in_python(bound.now)
        result = result if outline is None else outline.build(conformed(result, outline, name))
    what = f"numtape does not support a derivative through the callback {name}."
    remedy = "Put a custom_vjp or a custom_jvp around it, or hand it nt.stop_gradient of its arguments."
    return severed(result, bound.operands, UnsupportedError, message(what, remedy))


overrides(callback)(callback)  # it guards what it needs of its arguments, and no more

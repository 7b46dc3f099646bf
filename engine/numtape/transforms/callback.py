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
    if context.staging is not None:
        result = _staged(f, bound, outline, name)
    else:
        result = in_python(bound.now) if _may_have_happened(f, bound) else bound.now()
        result = result if outline is None else outline.build(conformed(result, outline, name))
    what = f"numtape does not support a derivative through the callback {name}."
    remedy = "Put a custom_vjp or a custom_jvp around it, or hand it nt.stop_gradient of its arguments."
    return severed(result, bound.operands, UnsupportedError, message(what, remedy))


def _staged(f: Callable[..., Any], bound: Bound, outline: Outline | None, name: str) -> Any:
    if python_function(f) is None:
        return stage_callback(bound, outline, name)
    from numtape.invocation.for_numba.callbacks import stage_numba_callback  # it imports Numba

    return stage_numba_callback(f, bound, outline, name)


def _may_have_happened(f: Callable[..., Any], bound: Bound) -> bool:
    """Whether compiled code that has given up may have left its outcome. It leaves none of a call without effects."""
    if not has_pending() or python_function(f) is None:
        return has_pending()
    from numtape.invocation.for_numba.callbacks import pure_result

    return pure_result(f, bound) is None


overrides(callback)(callback)  # it guards what it needs of its arguments, and no more

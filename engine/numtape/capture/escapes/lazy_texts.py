"""Text that `jit` makes of a traced value. Most is only printed, or is the message of an error that is never raised.

So it is kept as the call that would make it, and that call is made when the graph runs, if anything needs it.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.capture.escapes import opaque_calls, texts
from numtape.capture.escapes.opaque_calls import Opaque, class_of
from numtape.capture.escapes.values import current, use
from numtape.capture.introspection.objects import is_constant
from numtape.capture.state import state
from numtape.errors import needs_python
from numtape.tracing.containers import flatten

_MAKERS = (str, repr, format, str.format, str.join)
_OPERATORS = (operator.mod, operator.add)


def is_lazy(value: object) -> bool:
    return type(value) is Opaque and class_of(value) is str


def has_known_text(value: object) -> bool:
    """Whether it prints later as it would now, once its arrays are copied."""
    leaves, structure = flatten(value)
    is_known = all(is_constant(x) or is_lazy(x) or isinstance(x, Tensor) or type(x) is np.ndarray for x in leaves)
    return is_known and structure.holds_only(tuple, list, dict, complex) and not any(_has_objects(x) for x in leaves)


def _has_objects(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype == object


def text_of(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
    """NotImplemented unless this call makes text of a traced value."""
    if state.path is None:
        return NotImplemented
    if type(owner := getattr(function, "__self__", None)) is str:
        function, args = getattr(str, function.__name__), (owner, *args)
    has_text = bool(args) and (type(args[0]) is str or is_lazy(args[0]))
    if not any(function is x for x in (*_MAKERS, *(_OPERATORS if has_text else ()))):
        return NotImplemented
    given = current((tuple(args), kwargs or {}))
    if not any(isinstance(x, Tensor) or is_lazy(x) for x in flatten(given)[0]) or not has_known_text(given):
        return NotImplemented
    refusal = needs_python("this use of the text of a traced value", "Return the value, or print it.")
    positional, named = use(given)
    return opaque_calls.deferred(str, function, positional, named, refusal)


def formatted(template: str, *values: object) -> Any:
    """An f-string."""
    if (text := text_of(str.format, (template, *values))) is not NotImplemented:
        return text
    return texts.followed(template.format(*map(use, values)))

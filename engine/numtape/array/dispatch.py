"""The tables behind NumPy's dispatch, and what happens to a call that is in none of them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from scipy import special

from numtape.array import labels, registry
from numtape.array.base import RaggedBase, TensorBase
from numtape.array.complexness import ComplexBase, holds_complex
from numtape.array.escape import OWN_RULE, exported, plain
from numtape.array.registry import F
from numtape.errors import UnsupportedError, unsupported
from numtape.ops.pairs import complex_view
from numtape.tape.scopes import context, open_scopes

#: numtape's version of each NumPy function. Tensor's own operations are here too, under their names.
FUNCTIONS: dict[object, Callable[..., Any]] = {}

#: The versions that are right for complex values. A call that has any goes here, and never to the others.
COMPLEX: dict[object, Callable[..., Any]] = {}

#: Their results have no derivative, so NumPy may compute them from any Tensor that has data.
PIECEWISE_CONSTANT = (
    *(np.allclose, np.isclose, np.array_equal, np.array_equiv, np.isin, np.isneginf, np.isposinf),
    *(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.lexsort),
    *(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.digitize, np.searchsorted),
    *(np.array2string, np.array_repr, np.array_str),
)


def implements(*keys: object, **slots: Unpack[registry.Slots]) -> Callable[[F], F]:
    """Register a function as numtape's version of these. It is given `out=` for free."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(keys, function))
        return registry.implements(*[key for key in keys if not isinstance(key, str)], **slots)(function)

    return register


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run numtape's version of a NumPy function."""
    if labels.any_nested(args) or (kwargs and labels.any_nested(kwargs.values())):
        if function in labels.METHOD_CALLERS and labels.any_labelled(args[:1]):
            return labels.call_method(function, args, kwargs)
        args, kwargs = labels.as_elements(args), {key: labels.as_elements(x) for key, x in kwargs.items()}
    if len(args) > 1:
        args, kwargs = out_by_keyword(function, args, kwargs)
    if context.staging is not None and any(isinstance(x, RaggedBase) for x in args):
        return FUNCTIONS["ragged"](function, args, kwargs)
    entry, is_complex = registry.resolve(function), holds_complex(args) or (kwargs and holds_complex(kwargs.values()))
    ours = (entry.complex or COMPLEX.get(function)) if is_complex else entry.real
    if ours is None:
        name = f"{name_of(function)} of complex values" if is_complex else name_of(function)
        return with_numpy(function, name, args, kwargs)
    out = kwargs.get("out")
    options = {k: v for k, v in kwargs.items() if k != "out" and v is not np._NoValue} if kwargs else kwargs
    try:
        result = ours(*args, **options)
    except TypeError:
        try:
            inspect.signature(ours).bind(*args, **options)
        except TypeError as mismatch:
            return with_numpy(function, f"this call of {name_of(function)} ({mismatch})", args, kwargs)
        raise
    return result if out is None else COMPLEX["deliver"](result, out)


def out_by_keyword(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The same call, with `out` and the arguments after it named, which is how numtape's versions take them."""
    if isinstance(function, np.ufunc) and (outs := args[function.nin :]):
        return args[: function.nin], dict(out=(*outs, *[None] * (function.nout - len(outs))), **kwargs)
    position, names = _from_out_on(function)
    if not position < len(args) <= position + len(names):
        return args, kwargs
    return args[:position], dict(**dict(zip(names, args[position:], strict=False)), **kwargs)


@functools.lru_cache(maxsize=1024)
def _from_out_on(function: Any) -> tuple[int, list[str]]:
    """Where `out` stands among the positional parameters, and their names from there on."""
    if function in (np.dot, np.concatenate):  # before NumPy 2.4 these have no signature
        return 2, ["out"]
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 0, []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    position = names.index("out") if "out" in names else len(names)
    return position, names[position:]


def name_of(function: Any) -> str:
    name, module = function.__name__, getattr(function, "__module__", None)
    if module is None and vars(special).get(name) is function:  # SciPy's ufuncs do not know their module
        module = "scipy.special"
    return f"{module}.{name}" if module else str(name)


def with_numpy(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Hand a call to NumPy itself, which is sound only if it loses no dependence."""
    is_constant = function in PIECEWISE_CONSTANT

    def unwrap(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(unwrap, value))
        if not isinstance(value, TensorBase):
            return value
        if isinstance(value, ComplexBase):
            return complex_view(unwrap(value._pairs))
        cell = value._cell() if context.staging is None else context.staging.current(value._cell())
        if open_scopes(cell) and not (is_constant and cell.data is not None):
            raise _refusal(name, has_data=cell.data is not None)
        return plain(value, name, "constant") if is_constant else exported(value, name)

    try:
        return function(*map(unwrap, args), **{key: unwrap(value) for key, value in kwargs.items()})
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        # NumPy was lent read-only views, since a write by it would go uncounted.
        raise unsupported(f"{name} writing into a Tensor", "Assign the result instead: t[...] = result.") from error


def _refusal(name: str, has_data: bool) -> UnsupportedError:
    if has_data:
        return unsupported(f"{name} on a value that is being differentiated", OWN_RULE)
    return unsupported(
        f"{name} on a traced value", "Write it with the functions that numtape supports, or call it outside jit."
    )

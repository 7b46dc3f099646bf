"""Takes a call of a NumPy function to the right version in its entry, or to NumPy itself if that is sound."""

import functools
import inspect
from typing import Any, NamedTuple

import numpy as np

from numtape.array import labels
from numtape.array.assign import deliver
from numtape.array.base import ComplexBase, InstanceBase, TensorBase, holds_complex
from numtape.array.escape import OWN_RULE, current_cell, exported, plain
from numtape.array.registry import Implementation, entry_of, resolve
from numtape.array.types import Args, Kwargs
from numtape.errors import NoVersionError, message, unsupported
from numtape.ops.pairs import complex_view
from numtape.ops.special import ufuncs as special
from numtape.tape import open_scopes


def call(function: Implementation, args: Args, kwargs: Kwargs) -> Any:
    """Run numtape's version of a function."""
    entry = resolve(function)
    if kwargs or len(args) > 1:
        args, kwargs = canonical_arguments(function, args, kwargs)
    if labels.any_nested(args) or (kwargs and labels.any_nested(kwargs.values())):
        for argument in (*args, *kwargs.values()):
            for part in argument if type(argument) in (list, tuple) else [argument]:
                if isinstance(part, InstanceBase):
                    return part.__array_function__(function, (), args, kwargs)
        if entry.calls_method and labels.any_labelled(args[:1]):
            return labels.call_method(function, args, kwargs)
        args, kwargs = labels.as_elements(args), {key: labels.as_elements(x) for key, x in kwargs.items()}
    is_complex = holds_complex(args) or (kwargs and holds_complex(kwargs.values()))
    ours = entry.complex if is_complex else entry.real
    if ours is None:
        name = f"{qualified_name(function)} of complex values" if is_complex else qualified_name(function)
        return with_numpy(function, name, args, kwargs)
    out = kwargs.get("out")
    options = {k: v for k, v in kwargs.items() if k != "out" and v is not np._NoValue} if kwargs else kwargs
    if out is not None and not _takes_out(function):
        return with_numpy(function, f"{qualified_name(function)} with out=", args, kwargs)
    try:
        result = ours(*args, **options)
    except TypeError:
        try:
            inspect.signature(ours).bind(*args, **options)
        except TypeError as mismatch:
            return with_numpy(function, f"this call of {qualified_name(function)} ({mismatch})", args, kwargs)
        raise
    return result if out is None else deliver(result, out)


def canonical_arguments(function: Implementation, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """The same call with its required arguments by position, and with `out` and those after it by name."""
    if isinstance(function, np.ufunc) and (outs := args[function.nin :]):
        return args[: function.nin], dict(out=(*outs, *[None] * (function.nout - len(outs))), **kwargs)
    required, out_position, from_out_on = _positional_parameters(function)
    while len(args) < len(required) and (name := required[len(args)]) in kwargs:
        args, kwargs = (*args, kwargs[name]), {key: value for key, value in kwargs.items() if key != name}
    if out_position < len(args) <= out_position + len(from_out_on):
        return args[:out_position], dict(**dict(zip(from_out_on, args[out_position:], strict=False)), **kwargs)
    return args, kwargs


class _Parameters(NamedTuple):
    #: None stands for one that has no keyword.
    required: list[str | None]
    out_position: int
    from_out_on: list[str]


#: Before NumPy 2.4, a function written in C has no signature. For these the form of a call matters.
_WITHOUT_SIGNATURE: dict[Implementation, _Parameters] = {
    np.concatenate: _Parameters([None], 2, ["out"]),
    np.copyto: _Parameters(["dst", "src"], 4, []),
    np.dot: _Parameters(["a", "b"], 2, ["out"]),
}


@functools.lru_cache(maxsize=1024)
def _positional_parameters(function: Implementation) -> _Parameters:
    if function in _WITHOUT_SIGNATURE:
        return _WITHOUT_SIGNATURE[function]
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return _Parameters([], 0, [])
    positional = [x for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    required = [None if x.kind is x.POSITIONAL_ONLY else x.name for x in positional if x.default is x.empty]
    names = [x.name for x in positional]
    position = names.index("out") if "out" in names else len(names)
    return _Parameters(required, position, names[position:])


@functools.lru_cache(maxsize=1024)
def _takes_out(function: Implementation) -> bool:
    try:
        inspect.signature(function).bind_partial(out=None)
    except ValueError:  # it has no signature
        return True
    except TypeError:
        return False
    return True


def qualified_name(function: Implementation) -> str:
    name, module = function.__name__, getattr(function, "__module__", None)
    if module is None and getattr(special, name, None) is function:  # SciPy's ufuncs do not know their module
        module = "scipy.special"
    return f"{module.partition('._')[0]}.{name}" if module else str(name)


def with_numpy(function: Implementation, name: str, args: Args, kwargs: Kwargs) -> Any:
    """Hand a call to NumPy itself, which is sound only if it loses no dependence."""
    is_constant = entry_of(function).is_piecewise_constant

    def unwrap(value: Any) -> object:
        if type(value) in (list, tuple):
            return type(value)(map(unwrap, value))
        if not isinstance(value, TensorBase):
            return value
        if isinstance(value, ComplexBase):
            return complex_view(unwrap(value._pairs))
        cell = current_cell(value)
        if open_scopes(cell) and not (is_constant and cell.data is not None):
            raise _refusal(function, name, has_data=cell.data is not None)
        return plain(value, name, "constant") if is_constant else exported(value, name)

    try:
        return function(*map(unwrap, args), **{key: unwrap(value) for key, value in kwargs.items()})
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        # NumPy was lent read-only views, since a write by it would go uncounted.
        raise unsupported(f"{name} writing into a Tensor", "Assign the result instead: t[...] = result.") from error


def _refusal(function: Implementation, name: str, has_data: bool) -> NoVersionError:
    value = "a value that is being differentiated" if has_data else "a traced value"
    remedy = OWN_RULE if has_data else "Write it with the functions that numtape supports, or call it outside jit."
    error = NoVersionError(message(f"numtape does not support {name} on {value}.", remedy))
    error.function = function
    return error

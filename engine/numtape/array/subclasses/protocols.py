"""How an operator, a ufunc or a function of NumPy's reaches the class of its arguments."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import Any

import numpy as np

from numtape.array.labels import any_labelled
from numtape.array.subclasses import inherited, probes
from numtape.array.subclasses.instance import (
    MISSING,
    Instance,
    bare,
    call_method,
    class_of,
    derived,
    follow,
    has_own,
    instances_in,
    lifted,
    lookup,
    run,
)
from numtape.array.tensor import Tensor
from numtape.array.types import Args, Kwargs
from numtape.errors import message, unsupported


def binary(name: str, a: Any, b: Any) -> Any:
    """Python's operator of this name. The right operand goes first if it is of a subclass of the left one's class."""
    a, b = operand(a), operand(b)
    attempts = [(a, name, b), (b, inherited.SWAPPED[name], a)]
    left = np.ndarray if inherited.is_array(a) else class_of(a)
    if class_of(b) is not left and issubclass(class_of(b), left):
        is_new = lookup(class_of(b), f"__{attempts[1][1]}__") is not lookup(left, f"__{attempts[1][1]}__")
        if isinstance(b, Instance) and (is_new or name in inherited.COMPARISONS):
            attempts.reverse()
    for owner, method, other in attempts:
        found = _special_method(owner, f"__{method}__")
        if callable(found) and (result := follow(found, owner, other)) is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return name == "ne"
    raise TypeError(message(f"unsupported operand types for {name}: {class_of(a).__name__}, {class_of(b).__name__}"))


def operand(value: Any) -> Any:
    """As `lifted`, which leaves `np.ma.masked` alone, since it is told by its identity."""
    if type(value).__name__ == "MaskedConstant":
        return Instance(np.zeros(()), np.ma.MaskedArray, {"_mask": np.True_, "_fill_value": None, "_hardmask": False})
    return lifted(value)


def _special_method(owner: Any, name: str) -> Any:
    if isinstance(owner, Instance):
        return lookup(class_of(owner), name)
    if inherited.is_array(owner) or isinstance(owner, np.generic) or (isinstance(owner, Tensor) and not owner._weak):
        return inherited.find(name)
    found = getattr(type(owner), name, None)
    return found if isinstance(found, FunctionType) and not isinstance(owner, Tensor) else MISSING


def _overriders(values: Any, name: str) -> list[Instance]:
    """One instance of each class that has this protocol of its own, in the order in which NumPy asks them."""
    found: list[Instance] = []
    for x in values:
        if isinstance(x, Instance) and has_own(class_of(x), name) and class_of(x) not in map(class_of, found):
            bases = (n for n, other in enumerate(found) if issubclass(class_of(x), class_of(other)))
            found.insert(next(bases, len(found)), x)
    return found


def _declined(name: str, owners: list[Instance]) -> TypeError:
    return TypeError(message(f"{name} is not implemented for {', '.join(class_of(x).__name__ for x in owners)}."))


def call_ufunc(ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    inputs = tuple(map(operand, inputs))
    if method in ("reduce", "accumulate"):
        names = ("axis", "dtype", "out", "keepdims", "initial", "where")
        inputs, options = inputs[:1], dict(zip(names, inputs[1:], strict=False)) | options
        options = {key: x for key, x in options.items() if x is not np._NoValue}
    out = options.pop("out", None)
    outs = () if out is None or out is ... else out if type(out) is tuple else (out,)
    options |= {"out": outs} if outs else {}
    if owners := _overriders((*inputs, *outs), "__array_ufunc__"):
        for owner in owners:
            if (found := lookup(class_of(owner), "__array_ufunc__")) is None:
                break
            if (result := follow(found, owner, ufunc, method, *inputs, **options)) is not NotImplemented:
                return result
        raise _declined(ufunc.__name__, owners)
    if any(map(is_foreign, inputs)):
        return run(getattr(ufunc, method), *only_elements(*inputs), **options)
    keeps_class = options.pop("subok", True)
    function = getattr(ufunc, method) if method != "__call__" else np.clip if ufunc.__name__ == "clip" else ufunc
    result = run(function, *bare(inputs), **bare(options))
    if method == "at":
        return None
    leader = _leader(inputs) if keeps_class else None
    wrapped = []
    for number, part in enumerate(result if type(result) is tuple else [result]):
        context = (ufunc, (*inputs, *outs), number) if method in ("__call__", "outer") else None
        if outs and (target := outs[number]) is not None:
            wrapped.append(wrap(target, target, context) if isinstance(target, Instance) else target)
        else:
            wrapped.append(part if leader is None else wrap(leader, part, context))
    return tuple(wrapped) if type(result) is tuple else wrapped[0]


def _leader(inputs: Args) -> Instance | None:
    """The operand whose class the result takes."""
    instances = [x for x in inputs if isinstance(x, Instance)]
    leader = max(instances, key=lambda x: x.__array_priority__, default=None)
    return (
        None if leader is None or (leader.__array_priority__ < 0 and any(map(inherited.is_array, inputs))) else leader
    )


def wrap(leader: Instance, result: Any, context: object = None) -> Any:
    method = lookup(class_of(leader), "__array_wrap__")
    if not (isinstance(result, Instance) or inherited.is_array(result)):
        result = run(np.asarray, result)
    arguments = (leader, result, context, result.ndim == 0 and result is not leader)
    parameters = inspect.signature(method).parameters.values()  # older code takes fewer
    takes_all = any(x.kind is x.VAR_POSITIONAL for x in parameters)
    return follow(method, *arguments[: None if takes_all else len(parameters)])


def is_foreign(value: object) -> bool:
    """Whether it is a labelled array or a sparse matrix."""
    return type(value) is not Instance and (any_labelled([value]) or type(value).__module__.startswith("scipy.sparse"))


def only_elements(*values: Any) -> Any:
    """For such an array, which keeps nothing of a subclass, but may run its arithmetic."""
    for kind in map(class_of, instances_in(values)):
        if probes.own_names(kind):
            raise unsupported(f"joining a {kind.__name__} with another kind of array", "Convert it with np.asarray.")
    return bare(values)


def call_function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One that NumPy dispatches by `__array_function__`."""
    instances = list(instances_in([*args, *kwargs.values()]))
    owners = _overriders(instances, "__array_function__")
    has_plain = any(map(inherited.is_array, (*args, *kwargs.values())))
    types = tuple(dict.fromkeys([*map(class_of, instances), *([np.ndarray] if has_plain else [])]))
    for owner in owners:
        if (result := call_method(owner, "__array_function__", function, types, args, kwargs)) is not NotImplemented:
            return result
    if len(owners) == len(types):
        raise _declined(function.__name__, owners)
    return call_implementation(function, args, kwargs)


def call_implementation(function: Any, args: Args, kwargs: Kwargs) -> Any:
    source = function._implementation
    return as_numpy_does(source, function, source if isinstance(source, FunctionType) else None, args, kwargs)


def as_numpy_does(function: Any, of_elements: Any, source: Any, args: Args, kwargs: Kwargs) -> Any:
    """A call of NumPy's `function`.

    If that runs no code of the class, it is `of_elements`, with the class given to the result where NumPy gives it.
    Otherwise its `source` is followed.
    """
    args, kwargs = lifted(tuple(args)), lifted(kwargs)
    instances = list(instances_in([*args, *kwargs.values()]))
    outcome = probes.outcome_of(function, args, kwargs)
    if outcome is probes.RUNS_OWN_CODE and source is not None:
        return follow(source, *args, **kwargs)
    result = run(of_elements, *bare(args), **bare({key: x for key, x in kwargs.items() if key != "subok"}))
    if outcome is probes.RUNS_OWN_CODE or outcome is probes.FAILS:
        raise unsupported(
            f"this call of {function.__name__} with a {class_of(instances[0]).__name__} and traced values",
            "Convert it with np.asarray.",
        )
    return _dressed(result, outcome, instances)


def _dressed(result: Any, outcome: Any, instances: list[Instance]) -> Any:
    if outcome is None:
        return result
    if not isinstance(outcome, probes.Descent):
        parts = [_dressed(part, x, instances) for part, x in zip(result, outcome, strict=True)]
        return getattr(type(result), "_make", type(result))(parts)
    parent = instances[outcome.position]
    if outcome.steps == 0:
        return parent
    if outcome.is_wrapped:
        return wrap(parent, result)
    return derived(result, class_of(parent), None if outcome.steps is None else parent)

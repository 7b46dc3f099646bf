"""What a call of a library's function means, once a subclass and a traced value meet in it."""

import functools
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from numtape.array.base import ArrayBase, is_subclass
from numtape.array.registry import resolve
from numtape.array.subclasses import inherited, probes, protocols
from numtape.array.subclasses.instance import (
    Instance,
    bare,
    call_method,
    class_of,
    derived,
    follow,
    instances_in,
    lookup,
    run,
)
from numtape.array.types import Args
from numtape.errors import unsupported

Version = Callable[..., Any]

_DISPATCHER = type(np.sum)
_MAKERS = frozenset(map(id, (np.ndarray.view, np.ndarray.__new__, np.matrix, np.matrix.__new__, np.asmatrix)))
_MASKED_MODULES = ("numpy.ma", "numpy.ma.core", "numpy.ma.extras")
#: They call a special method, whose result Python would check for its class.
_BY_SPECIAL_METHOD = (float, int, complex, bool, abs, len)
#: They run through an array or compare it, and numtape has versions of them for Tensors.
_OF_ELEMENTS = (sum, min, max, any, all, round, divmod)


def makes_instances(function: object) -> bool:
    """Whether it needs a version even if it is handed only Tensors."""
    return id(function) in _MAKERS or getattr(function, "__module__", None) in _MASKED_MODULES


def drops_class(function: object, values: Args) -> bool:
    """Whether it gives the bare elements of an instance. That runs no code of the class, and reads no element."""
    if len(values) != 1:
        return False
    if function is np.asarray:
        return is_subclass(type(values[0]))
    is_view = getattr(function, "__name__", "") == "view" and values[0] is np.ndarray
    return is_view and is_subclass(type(getattr(function, "__self__", None)))


def version_of(function: Any, is_known: bool, values: Args) -> Version | None:
    """What to call, on Instances, in place of a function. None leaves it alone.

    `is_known` says that numtape has a version of it for Tensors, and `values` are all its arguments.
    """
    owner, name = getattr(function, "__self__", None), str(getattr(function, "__name__", ""))
    if isinstance(owner, np.ndarray):
        bases = type(owner).__mro__ if isinstance(function, MethodType) else [np.ndarray]
        holder = next((x for x in bases if vars(x).get(name) is getattr(function, "__func__", None)), np.ndarray)
        return functools.partial(follow, lookup(holder, name), protocols.operand(owner))
    if isinstance(owner, ArrayBase):
        return function  # type: ignore[no-any-return]
    if getattr(function, "__objclass__", None) is np.ndarray:
        return inherited.find(name)  # type: ignore[no-any-return]
    if isinstance(function, np.ufunc):
        return functools.partial(protocols.call_ufunc, function, "__call__")
    if isinstance(owner, np.ufunc):
        return functools.partial(protocols.call_ufunc, owner, name)
    if type(function) is _DISPATCHER:
        return functools.partial(protocols.call_function, function)
    if id(function) in _VERSIONS:
        return _VERSIONS[id(function)]
    if getattr(function, "__module__", None) in _MASKED_MODULES:
        return _masked_version(function, name)
    module = str(getattr(function, "__module__", None)).partition(".")[0]
    if id(function) in map(id, _BY_SPECIAL_METHOD):
        is_alone = len(values) == 1 and is_subclass(type(values[0]))
        return (lambda x: call_method(x, f"__{name}__")) if is_alone else None
    if module == "math":
        return lambda *args: run(function, *[run(float, x) if isinstance(x, Instance) else x for x in args])
    if id(function) in map(id, _OF_ELEMENTS):
        is_known = not any(probes.own_names(class_of(x)) for x in instances_in(values))
        if function is sum and not is_known:
            return lambda terms, start=0: functools.reduce(functools.partial(run, operator.add), terms, start)
    elif module == "builtins":
        return None
    elif resolve(function).tensor_override is not None and module == "numpy":
        return lambda *args, **kwargs: run(function, *bare(args), **bare(kwargs))
    if is_known:
        return lambda *args, **kwargs: run(function, *without_class(args, name), **without_class(kwargs, name))
    return functools.partial(follow, function) if module == "numpy" and type(function) is FunctionType else None


def without_class(value: Any, user: str) -> Any:
    """For a library that converts a subclass. Some of them look at a mask first, and some do not."""
    if np.ma.MaskedArray in map(class_of, instances_in(value.values() if type(value) is dict else [value])):
        raise unsupported(f"a masked array and traced values in {user}", "Pass its .compressed() or its .filled().")
    return bare(value)


def _masked_version(function: Any, name: str) -> Version:
    from numtape.array.subclasses import masked

    if function is np.ma.MaskedArray:
        return functools.partial(follow, lookup(function, "__new__").__func__, function)
    if id(function) in masked.FUNCTIONS:
        return functools.partial(run, masked.FUNCTIONS[id(function)])
    if isinstance(function, MethodType):
        return functools.partial(follow, function.__func__, function.__self__)
    if type(function) is FunctionType:  # it is written with those
        return functools.partial(follow, function)
    raise unsupported(f"np.ma.{name} of traced values", "Compute it from the array's .filled() and .mask.")


def _array(object: Any, *args: Any, subok: bool = False, **options: Any) -> Any:
    elements = run(np.array, bare(object), *args, **options)
    if not (subok and isinstance(object, Instance)):
        return elements
    return object if elements is bare(object) else derived(elements, class_of(object), object)


def _asanyarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    return _array(a, dtype, subok=True, copy=copy, order=order or "K")


def _around_buffer(
    kind: type,
    shape: Any,
    dtype: Any = float,
    buffer: Any = None,
    offset: int = 0,
    strides: Any = None,
    order: Any = "C",
) -> Any:
    elements = bare(buffer)
    if not inherited.is_array(elements) or elements.dtype != dtype or strides is not None or not is_subclass(kind):
        raise unsupported("this array around the memory of a traced one", "Write np.asarray(x).view(cls).")
    flat = run(operator.getitem, run(np.ravel, elements, "A"), slice(offset // elements.itemsize, None))
    part = run(operator.getitem, flat, slice(int(np.prod(shape))))
    return derived(run(np.reshape, part, shape, order or "C"), kind, None)


def _matrix(*args: Any, **kwargs: Any) -> Any:
    return follow(lookup(np.matrix, "__new__").__func__, *args, **kwargs)


_VERSIONS: dict[int, Version] = {
    id(np.array): _array,
    id(np.asanyarray): _asanyarray,
    id(np.ndarray.__new__): _around_buffer,
    id(np.matrix): functools.partial(_matrix, np.matrix),
    id(np.matrix.__new__): _matrix,
    id(np.asmatrix): lambda data, dtype=None: _matrix(np.matrix, data, dtype, copy=False),
    id(type): class_of,
    id(isinstance): lambda value, kinds: issubclass(class_of(value), kinds),
}

"""`Instance`, and how it finds and runs the code of its class."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NoReturn, SupportsIndex, TypeVar

import numpy as np

from numtape.array.base import ArrayBase, InstanceBase, is_subclass
from numtape.array.convert import compute
from numtape.array.escape import can_be_decided, exported, has_data
from numtape.array.internal import printed_data
from numtape.array.registry import Implementation, overrides
from numtape.array.tensor import Tensor
from numtape.array.types import Args, DTypeLike, Kwargs
from numtape.errors import NeedsPython, message, unsupported
from numtape.ops.require import Require
from numtape.tape import context

F = TypeVar("F", bound=Implementation)

MISSING: Any = object()
#: By the name of one of NumPy's classes, the module here that has a class of that name to replace its methods.
_REPLACED = {"MaskedArray": "masked", "matrix": "matrix"}


class Hooks:
    """Capture fills these in. Elements may be plain arrays, which only its hooks guard and adopt."""

    #: What rewritten code would call in place of a function, and a Python function's own rewritten copy.
    callee: Callable[[Any], Any]
    follow: Callable[[Any], Any]
    looking_up: Callable[[type, str], None]
    #: Each is told of the `__dict__` of an Instance: that it is new, and that it is about to change.
    made: Callable[[Any], Any]
    changing: Callable[[Any, str], None]


def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return Hooks.callee(function)(*args, **kwargs)


def unhooked(function: F) -> F:
    """Rewritten code calls it with its arguments as they are, since it reads no elements by itself."""
    return overrides(function)(function)


@unhooked
def follow(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method. Its source is followed, whoever wrote it."""
    if not str(getattr(function, "__module__", "")).startswith("numtape."):  # it may ask for an array's identity
        args, kwargs = original(args), original(kwargs)
    return Hooks.follow(function)(*args, **kwargs)


class Instance(InstanceBase):
    """Its `__dict__` holds the attributes. Its special methods are for code without hooks."""

    __slots__ = ("__dict__", "_nt_class", "_nt_elements", "_nt_original")
    _nt_class: type
    _nt_elements: Any
    #: The real array that it stands for, if there is one. The two have one `__dict__`.
    _nt_original: Any

    def __init__(self, elements: Any, kind: type, attributes: dict[str, Any], real: Any = None) -> None:
        for name, value in zip(self.__slots__, (attributes, kind, elements, real), strict=True):
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_nt_", "__array_interface", "__array_struct")):
            raise AttributeError(name)
        if (found := lookup(self._nt_class, name)) is not MISSING:
            return bound(found, self)
        if (found := lookup(self._nt_class, "__getattr__")) is not MISSING:
            return follow(found, self, name)
        raise AttributeError(f"{self._nt_class.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        call_method(self, "__setattr__", name, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(ufunc, method, *lifted(inputs), **lifted(options))

    def __array_function__(self, function: Implementation, types: object, args: Args, kwargs: Kwargs) -> Any:
        return protocols.call_function(function, *lifted(args), **lifted(kwargs))

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Any:
        """It raises, as a Tensor does, if that would lose a dependence."""
        action = f"Conversion of an array of class {self._nt_class.__name__} to a plain one"
        return np.array(self._nt_real(lambda x: exported(x, action)), dtype, copy=copy, subok=True)

    def _nt_real(self, data_of: Callable[[Tensor], Any]) -> Any:
        """A real instance, or None if a Tensor in it gives no data."""
        parts = [self._nt_elements, *vars(self).values()]
        parts = [run(operator.getitem, x, ...) if type(x) is np.ndarray else x for x in parts]  # it may be adopted
        found = [data_of(x) if isinstance(x, Tensor) else x for x in parts]
        if any(data is None and x is not None for x, data in zip(parts, found, strict=True)):
            return None
        return assembled(found[0], self._nt_class, dict(zip(vars(self), found[1:], strict=True)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return assembled, (self._nt_elements, self._nt_class, dict(vars(self)))

    def __iter__(self) -> Iterator[Any]:
        yield from call_method(self, "__iter__")

    def __repr__(self) -> str:
        real = self._nt_real(printed_data)
        return f"{self._nt_class.__name__}({self._nt_elements!r})" if real is None else repr(real)

    def __format__(self, spec: str) -> str:
        return repr(self) if (real := self._nt_real(printed_data)) is None else format(real, spec)

    def __str__(self) -> str:
        return format(self)

    def __hash__(self) -> int:
        if not callable(method := lookup(self._nt_class, "__hash__")) or not has_own(self._nt_class, "__hash__"):
            raise TypeError(f"unhashable type: {self._nt_class.__name__!r}")
        return hash(follow(method, self))


def assembled(elements: Any, kind: type, attributes: dict[str, Any]) -> Any:
    """An Instance if a Tensor is among these parts, and otherwise the real thing."""
    if any(isinstance(x, ArrayBase | Instance) for x in (elements, *attributes.values())):
        return Instance(elements, kind, attributes)
    array: Any = np.asarray(elements).view(kind)
    attributes_in(array).update(attributes)
    return array.shrink_mask() if attributes_in(array).pop("_is_nomask", False) else array


# Real instances and Instances alike


@unhooked
def class_of(value: object) -> type:
    return value._nt_class if isinstance(value, Instance) else type(value)


def attributes_in(value: object) -> dict[str, Any]:
    return getattr(value, "__dict__", {})


@unhooked
def bare(value: Any) -> Any:
    """`value`, with a view of its elements alone for each instance in it."""
    return _mapped(lambda x: x._nt_elements if type(x) is Instance else np.ndarray.view(x, np.ndarray), value)


def lifted(value: Any) -> Any:
    """`value`, with an Instance for each real instance in it."""
    return _mapped(_lifted, value)


def original(value: Any) -> Any:
    """Undoes `lifted`."""
    return _mapped(lambda x: x if type(x) is not Instance or x._nt_original is None else x._nt_original, value)


def _lifted(array: Any) -> Instance:
    if type(array) is Instance:
        return array
    if attributes_in(array).get("_baseclass", np.ndarray) is not np.ndarray:
        raise unsupported(f"a masked array of {array._baseclass.__name__}", "Mask its np.asarray instead.")
    return Instance(bare(array), type(array), attributes_in(array), array)


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    kind = type(value)
    if kind is list or kind is tuple:
        parts = [_mapped(change, x) for x in value]
        return value if all(a is b for a, b in zip(parts, value, strict=True)) else kind(parts)
    if kind is dict:
        return {key: _mapped(change, x) for key, x in value.items()}
    return change(value) if is_subclass(kind) else value


#: Many calls ask, so the classes that are not subclasses of `ndarray` are known at a glance. They join when first seen.
_OTHERS: set[type] = {np.ndarray}


def may_hold_instance(values: Any) -> bool:
    for value in values:
        if (kind := type(value)) in _OTHERS:
            continue
        if may_hold_instance(value) if kind in (list, tuple) else issubclass(kind, np.ndarray | Instance):
            return True
        if kind not in (list, tuple):
            _OTHERS.add(kind)
    return False


def instances_in(values: Any) -> Iterator[Any]:
    for value in values:
        if type(value) in (list, tuple):
            yield from instances_in(value)
        elif is_subclass(type(value)):
            yield value


@unhooked
def new(elements: Any, kind: type, **attributes: Any) -> Any:
    """An Instance on which no code of its class has run. A scalar becomes an array without dimensions."""
    if isinstance(elements, np.generic) or getattr(elements, "_is_scalar", False):
        elements = run(np.asarray, elements)
    return Instance(elements, kind, Hooks.made(attributes))


def derived(elements: Any, kind: type, parent: object) -> Any:
    """An Instance as NumPy would make it from `parent`."""
    instance = new(elements, kind)
    call_method(instance, "__array_finalize__", parent)
    return instance


# The code of the class


def lookup(kind: type, name: str, after: type | None = None) -> Any:
    """What a class has under this name, or what `super` finds beyond one of its bases."""
    Hooks.looking_up(kind, name)
    bases = kind.__mro__
    for base in bases if after is None else bases[bases.index(after) + 1 :]:
        if base is np.ndarray:
            if (found := inherited.find(name)) is not MISSING:
                return found
        elif (replacement := _replacement_of(base)) is not None and name in vars(replacement):
            return vars(replacement)[name]
        elif name in vars(base):
            if base is np.ma.MaskedArray and isinstance(vars(base)[name], FunctionType | property):
                return _refused(name, vars(base)[name])
            return vars(base)[name]
    return MISSING


def _refused(name: str, theirs: object) -> Any:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise unsupported(f"MaskedArray.{name} with traced values", "Compute it from the array's .filled() and .mask.")

    return property(refuse, refuse) if isinstance(theirs, property) else refuse


@functools.lru_cache(maxsize=1024)
def _replacement_of(base: type) -> type | None:
    if base.__name__ not in _REPLACED or not base.__module__.startswith("numpy"):
        return None
    found: type = getattr(importlib.import_module(f"{__package__}.{_REPLACED[base.__name__]}"), base.__name__)
    return found


def has_own(kind: type, name: str) -> bool:
    return any(name in vars(base) for base in kind.__mro__[: kind.__mro__.index(np.ndarray)])


def bound(found: Any, instance: Instance) -> Any:
    """What a descriptor of the class gives for this instance."""
    if isinstance(found, property):
        return follow(found.fget, instance)
    if isinstance(found, FunctionType):
        return functools.partial(follow, found, instance)
    if isinstance(found, functools.cached_property):
        return vars(instance).setdefault(str(found.attrname), follow(found.func, instance))
    getter = getattr(type(found), "__get__", None)
    if getter is None:
        return found
    return (follow if isinstance(getter, FunctionType) else _directly)(getter, found, instance, instance._nt_class)


def _directly(function: Implementation, *args: object) -> Any:
    return function(*args)


def call_method(instance: Instance, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return follow(lookup(instance._nt_class, name), instance, *args, **kwargs)


class _Super:
    """`super(after, instance)`."""

    def __init__(self, after: type, instance: Instance) -> None:
        self.state = after, instance

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return _Super
        after, instance = object.__getattribute__(self, "state")
        if (found := lookup(instance._nt_class, name, after)) is MISSING:
            raise AttributeError(f"'super' object has no attribute {name!r}")
        return bound(found, instance)


@overrides(super)
def _super(*args: Any) -> Any:
    return _Super(*args) if len(args) == 2 and type(args[1]) is Instance else super(*args)


# For the replacements of NumPy's classes, which must not branch on a traced value


def is_traced(value: object) -> bool:
    return isinstance(value, Tensor) and not has_data(value)


def known(mask: Any) -> Any:
    """Outside a trace a mask is plain, so that it can be shared with real masked arrays."""
    return mask.numpy() if isinstance(mask, Tensor) and context.staging is None else mask


def holds(condition: Any, otherwise: str) -> bool:
    """For a condition that decides a type. Where `jit` cannot specialise on it, a call that fails it goes to Python."""
    if not is_traced(condition) or can_be_decided(condition):
        return bool(condition)
    compute(Require(NeedsPython, message(f"compiled code does not support {otherwise} here.")), condition, condition)
    return True


# These make Instances.
from numtape.array.subclasses import inherited, protocols  # noqa: E402


def _special_method(name: str) -> Callable[..., Any]:
    return lambda self, *args: call_method(self, name, *lifted(args))


for _name in (*inherited.UNARY, *inherited.CONVERSIONS, "getitem", "setitem", "len", "contains", "copy", "deepcopy"):
    setattr(Instance, f"__{_name}__", _special_method(f"__{_name}__"))
for _name, _swapped in inherited.SWAPPED.items():
    setattr(Instance, f"__{_name}__", functools.partialmethod(lambda a, op, b: protocols.binary(op, a, b), _name))
    if _swapped == f"r{_name}":
        setattr(Instance, f"__r{_name}__", functools.partialmethod(lambda b, op, a: protocols.binary(op, a, b), _name))
        setattr(Instance, f"__i{_name}__", _special_method(f"__i{_name}__"))

"""What a transform returns: it looks like the function that it was given, binds as a method, and pickles."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any


class Transformed:
    """`transform(f, *options)`. That call is what a pickle holds, so no compiled code travels."""

    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __init__(self, transform: Callable[..., Any], f: Callable[..., Any], *options: object) -> None:
        functools.update_wrapper(self, f, updated=())
        self._transform, self._function, self._options = transform, f, options

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{self._transform.__name__}({self._function!r})"

    def __reduce__(self) -> Any:
        # A decorated function goes by its name, unless it lives in a script, which joblib's workers never run.
        if self.__module__ != "__main__" and _named_like(self) is self:
            return self.__qualname__
        return self._transform, (self._findable, *self._options), self.__getstate__()

    def _around(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """How to run `call`, which is a transform of this function."""
        return call

    def __getstate__(self) -> dict[str, Any] | None:
        return None

    @functools.cached_property
    def _findable(self) -> Callable[..., Any]:
        """Pickle finds a function by its name, which a decorator takes over. So this copy is named for this place."""
        f = self._function
        if not isinstance(f, types.FunctionType):
            return f
        holder, path = _named_like(f), f.__qualname__
        while holder is not self and hasattr(holder, "__wrapped__"):
            holder, path = holder.__wrapped__, f"{path}.__wrapped__"
        if holder is not self:
            return f
        copy = types.FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        copy.__kwdefaults__, copy.__qualname__ = f.__kwdefaults__, f"{path}._findable"
        return copy


def _named_like(f: object) -> Any:
    found = sys.modules.get(f.__module__)
    for name in getattr(f, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


class _Closure(Transformed):
    _call: Callable[..., Any]

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._call(*args, **kwargs)

    def _around(self, call: Callable[..., Any]) -> Callable[..., Any]:
        return _as_for(self._function, call)


def _as_for(f: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    inner = f.__func__ if isinstance(f, types.MethodType) else f
    return inner._around(call) if isinstance(inner, Transformed) else call


def result_of(transform: Callable[..., Any], f: Callable[..., Any], *options: object) -> Callable[[Any], _Closure]:
    """In place of `functools.wraps(f)`, for the function that `transform(f, *options)` is about to return."""

    def decorate(call: Callable[..., Any]) -> _Closure:
        closure = _Closure(transform, f, *options)
        closure._call = _as_for(f, functools.wraps(f, updated=())(call))
        return closure

    return decorate

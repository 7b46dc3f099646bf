"""The arguments of a call of SciPy's: their names, the user's functions among them, and their data."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from numtape.array import Tensor, as_tensor
from numtape.array.labels import unlabelled
from numtape.capture import call_captured
from numtape.capture.escapes.values import beside_traced, current
from numtape.errors import message
from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.solvers.running import data_of
from numtape.tape import context
from numtape.transforms.differentiate import stop_gradient


def in_place_of(solver: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The decorated function takes the calls that the installed SciPy does, and gets every argument by its name."""
    signature = inspect.signature(solver)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> Any:
            try:
                given = signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(message(f"{solver.__name__}() {error}")) from None
            given.apply_defaults()
            return function(**given.arguments)

        return call

    return decorate


class UserFunction:
    """With the arguments that follow the solver's own. Those are like the `examples`, if SciPy is to call it."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: object,
        *examples: Any,
        keywords: Any = None,
        has_several: bool = False,
    ) -> None:
        self._function, self._args = function, args if isinstance(args, tuple) else (args,)
        self._keywords = keywords or {}
        self.examples = examples
        #: Whether it gives derivatives after its value.
        self.has_several = has_several

    @classmethod
    def if_callable(cls, option: Any, args: object, *examples: Any, keywords: Any = None) -> Any:
        """For an option such as `jac`, which may also be a flag or a name."""
        return cls(option, args, *examples, keywords=keywords) if callable(option) else option

    def __call__(self, *given: Any) -> Any:
        return self.results(*given)[0]

    def results(self, *given: Any) -> list[Any]:
        found = self.as_written(*(x.copy() if np.ndim(x) else x for x in given))  # it may write into them
        return [as_tensor(beside_traced(x)) for x in (found if self.has_several else [found])]

    def as_written(self, *given: Any) -> Any:
        return call_captured(self._function, *given, *self._args, **self._keywords)

    @functools.cached_property
    def closed(self) -> tuple[ClosedFunction, list[Tensor]]:
        return convert_closure("a solver", self.results, *self.examples)

    @property
    def size(self) -> int:
        """In a trace, that of its value."""
        return int(self.closed[0].types[0].size)


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested arguments in which each leaf is changed."""
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(mapped(change, x) for x in value)
    if type(value) is dict:
        return {key: mapped(change, x) for key, x in value.items()}
    if isinstance(value, Bounds | LinearConstraint | NonlinearConstraint):
        other = copy.copy(value)
        vars(other).update(mapped(change, vars(value)))
        return other
    value = current(value)
    return change(inner if isinstance(inner := unlabelled(value), Tensor) else value)


def tensors_in(value: object) -> list[Tensor]:
    leaves: list[Any] = []
    mapped(leaves.append, value)
    return [x for x in leaves if isinstance(x, Tensor)]


def constant(value: Any) -> Any:
    """Without derivatives. Outside a trace that is plain data, which is quicker to compute with."""
    return mapped(data_of if context.staging is None else stop_gradient, value)


def array_of(value: object) -> Any:
    """As `np.asarray(value)`, without the derivatives."""
    return constant(call_captured(np.asarray, value))


def floats(value: object) -> Any:
    """As `np.asarray(value, float)`, with the derivatives."""
    return call_captured(np.asarray, value, float)

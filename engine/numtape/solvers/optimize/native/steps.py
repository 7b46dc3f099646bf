"""What the native iterations share."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from numtape.array import as_tensor
from numtape.capture.escapes.failures import check
from numtape.errors import NeedsPython, message
from numtape.solvers.optimize.arguments import constant, floats
from numtape.tracing.containers import flatten

T = TypeVar("T")


class Point(NamedTuple):
    x: Any
    value: Any


class Outcome(NamedTuple):
    x: Any
    has_converged: Any
    iterations: Any
    calls: Any


class Invalid(NeedsPython, ValueError):
    """SciPy raises ValueError. Outside `jit` no call can be left to it, and this stands in."""


class Unconverged(NeedsPython, RuntimeError):
    """The same for a RuntimeError, or for a warning."""


def require(condition: Any, what: str, error: type[NeedsPython] = Invalid) -> None:
    check(condition, error(message(what)))


def choose(condition: Any, chosen: T, other: T) -> T:
    """`np.where` for scalars, and for tuples of them."""
    (first, structure), (second, _) = flatten(chosen), flatten(other)
    result: T = structure.build([np.where(condition, a, b)[()] for a, b in zip(first, second, strict=True)])
    return result


def number(argument: object) -> Any:
    """An argument of the solver, without its derivatives."""
    return scalar(constant(as_tensor(floats(argument))))


def scalar(value: Any) -> Any:
    return np.reshape(value, ())[()]

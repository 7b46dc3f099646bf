"""What SciPy's univariate distributions share: parameters, location and scale, support, and freezing."""

import functools
import inspect
import operator
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from numtape.array.convert import AnyArray, scalar_if_0d
from numtape.array.types import ArrayLike
from numtape.errors import UnsupportedAttributeError, message
from numtape.scipy._arguments import floats, quiet


class Family:
    """Calling one fixes its parameters."""

    name: str
    #: The methods that take a point, and then the parameters.
    methods: ClassVar[tuple[str, ...]]

    def __getattr__(self, method: str) -> Callable[..., AnyArray]:
        if method.startswith("_"):
            raise AttributeError(method)
        what = f"numtape does not support scipy.stats.{self.name}.{method}."
        raise UnsupportedAttributeError(message(what, f"It has {', '.join(self.methods)}."))

    def __repr__(self) -> str:
        return f"numtape.scipy.stats.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"numtape.scipy.stats:{self.name}",)


@dataclass(frozen=True, eq=False)
class Frozen:
    """A distribution whose parameters are fixed. They may be Tensors."""

    dist: Family
    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self.dist, name)

        def frozen_method(*point: ArrayLike, **named_point: ArrayLike) -> AnyArray:
            key = next(iter(inspect.signature(method).parameters)) if named_point else None
            if len(point) + len(named_point) != 1 or named_point.keys() - {key}:
                raise TypeError(message(f"{name} of a frozen distribution takes a point, and nothing else"))
            return method(*point, *named_point.values(), *self.args, **self.kwds)

        return frozen_method


def _nowhere(z: AnyArray, *shapes: AnyArray) -> np.bool_:
    return np.False_


def _all_positive(*values: AnyArray) -> Any:
    return functools.reduce(operator.and_, [value > 0 for value in values], np.True_)


class _Univariate(Family):
    _PLACEMENT: ClassVar[dict[str, int]]

    def __init__(
        self,
        name: str,
        log_density: Callable[..., Any],
        is_outside: Callable[..., Any] = _nowhere,
        is_valid: Callable[..., Any] = _all_positive,
    ) -> None:
        """`log_density` and `is_outside` take a standardized point and the shapes, and `is_valid` the shapes.

        By default the support is the whole line, and every shape must be positive.
        """
        self.name, self._log_density, self._is_outside, self._is_valid = name, log_density, is_outside, is_valid
        _, *shapes = inspect.signature(log_density).parameters.values()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        placement = [inspect.Parameter(key, kind, default=value) for key, value in self._PLACEMENT.items()]
        self._signature = inspect.Signature([*shapes, *placement])

    def __call__(self, *args: ArrayLike, **kwds: ArrayLike) -> Frozen:
        self._parameters(args, kwds)
        return Frozen(self, args, kwds)

    freeze = __call__

    def _parameters(self, args: tuple[Any, ...], kwds: dict[str, Any]) -> list[AnyArray]:
        """The shapes, then the location, then any scale."""
        try:
            bound = self._signature.bind(*args, **kwds)
        except TypeError as error:
            raise TypeError(message(f"{self.name} takes the parameters {self._signature}: {error}")) from None
        bound.apply_defaults()
        return [floats(value) for value in bound.args]

    def _standard(self, z: AnyArray, shapes: list[AnyArray], is_valid: AnyArray | np.bool_) -> AnyArray:
        """The log density before scaling."""
        value = self._log_density(z, *shapes)
        if self._is_outside is not _nowhere:
            value = np.where(self._is_outside(z, *shapes) & is_valid, -np.inf, value)
        return value


def nan_unless(is_valid: AnyArray | np.bool_, value: AnyArray) -> AnyArray:
    """A product, so that the derivative is NaN too. A zero one would look to an optimizer like a minimum."""
    if isinstance(is_valid, np.bool_) and is_valid:
        return scalar_if_0d(value)
    return value * np.where(is_valid, 1.0, np.nan)


class Continuous(_Univariate):
    methods: ClassVar[tuple[str, ...]] = ("logpdf", "pdf")
    _PLACEMENT: ClassVar = {"loc": 0, "scale": 1}

    @quiet
    def logpdf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> AnyArray:
        *shapes, loc, scale = self._parameters(args, kwds)
        is_valid = self._is_valid(*shapes) & (scale > 0)
        return nan_unless(is_valid, self._standard((floats(x) - loc) / scale, shapes, is_valid) - np.log(scale))

    @quiet
    def pdf(self, x: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> AnyArray:
        return np.exp(self.logpdf(x, *args, **kwds))


class Discrete(_Univariate):
    methods = ("logpmf", "pmf")
    _PLACEMENT: ClassVar = {"loc": 0}

    def __init__(self, *args: Any, at_edge: Callable[..., tuple[Any, Any]]) -> None:
        """`at_edge` takes a count and the shapes. It marks where the shapes make some counts impossible, and gives
        the mass there directly, since its logarithm is infinite and has lost the derivative.
        """
        super().__init__(*args)
        self._at_edge = at_edge

    @quiet
    def logpmf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> AnyArray:
        *shapes, loc = self._parameters(args, kwds)
        is_valid = self._is_valid(*shapes)
        return nan_unless(is_valid, self._standard(floats(k) - loc, shapes, is_valid))

    @quiet
    def pmf(self, k: ArrayLike, *args: ArrayLike, **kwds: ArrayLike) -> AnyArray:
        *shapes, loc = self._parameters(args, kwds)
        k, is_valid = floats(k) - loc, self._is_valid(*shapes)
        is_edge, edge_mass = self._at_edge(k, *shapes)
        mass = np.where(is_edge & ~np.isnan(k), edge_mass, np.exp(self._log_density(k, *shapes)))
        return nan_unless(is_valid, np.where(self._is_outside(k, *shapes) & is_valid, 0, mass))

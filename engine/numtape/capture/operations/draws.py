"""Random numbers from NumPy's generators.

One that the function has seeded itself gives the same numbers at each call, which a trace may keep. Any other draw is
a numbered effect of the graph. Location and scale are applied apart from the draw, and so have derivatives.
"""

import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor, as_tensor
from numtape.array.functions.common import checked
from numtape.capture.effects import is_foldable, is_outside, made
from numtape.capture.escapes.callbacks import Bound, ordered_call, severed
from numtape.capture.escapes.values import current, holds, is_tensor, plain_if_possible, use
from numtape.capture.introspection.purity import GLOBAL_GENERATOR, draw_refusal
from numtape.capture.state import Seeded, state
from numtape.errors import UnsupportedError, line_of, message, user_site
from numtape.ir import Array
from numtape.tape import context
from numtape.tape.effects import Effects, Outcome, outcome_of
from numtape.tracing.carries import Slot
from numtape.tracing.outlines import Outline

SOURCES = (np.random.Generator, np.random.RandomState)
_MAKERS = (*SOURCES, np.random.BitGenerator, np.random.SeedSequence)
#: These look at the generator itself, or write into an argument.
_NOT_DRAWS = ("spawn", "get_state", "set_state", "shuffle", "bytes")
#: A larger draw is made again when it is needed again, from the generator's state.
_KEPT_ELEMENTS = 256


def concerns(function: object) -> bool:
    if isinstance(function, type):
        return issubclass(function, _MAKERS) and function.__module__.startswith("numpy.")
    is_ours = function is np.random.default_rng or function is np.random.seed
    return is_ours or type(getattr(function, "__self__", None)) in SOURCES


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if state.is_numba and context.staging is not None:  # Numba has a generator of its own
        raise draw_refusal(function)
    if isinstance(function, type) or function is np.random.default_rng:
        return _make(function, *args, **kwargs)
    source, name = getattr(function, "__self__", GLOBAL_GENERATOR), function.__name__
    args, kwargs = current(args), current(kwargs)
    if name in _BY_PARAMETERS and holds([*args, *kwargs.values()], _is_float_tensor):
        return _BY_PARAMETERS[name](functools.partial(_draw, source, name), source, *args, **kwargs)
    return _draw(source, name, *args, **kwargs)


def _is_float_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind == "f"


def _make(maker: Any, /, *args: object, **kwargs: object) -> Any:
    seed = next(iter([*args, *kwargs.values()]), None)
    if context.staging is None or (maker is np.random.default_rng and isinstance(seed, np.random.Generator)):
        return maker(*args, **kwargs)
    if seed is None or (isinstance(seed, _MAKERS) and not is_foldable(seed)):
        raise draw_refusal(maker)
    new = made(maker(*map(_decided, map(use, args)), **{key: _decided(use(x)) for key, x in kwargs.items()}))
    shares_state = isinstance(seed, np.random.BitGenerator)
    state.seeded[id(new)] = new, state.seeded[id(seed)][1] if shares_state else Seeded(context.staging)
    return new


def _decided(value: Any) -> Any:
    """An integer may be a size."""
    if type(value) in (tuple, list):
        return type(value)(map(_decided, value))
    is_integer = isinstance(value, Tensor) and value.ndim == 0 and value.dtype.kind in "iu"
    return operator.index(value) if is_integer else plain_if_possible(value)


def _draw(source: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _decided(args), {key: _decided(x) for key, x in kwargs.items()}
    has_tensors = holds([*args, *kwargs.values()], is_tensor)
    changes_an_argument = name == "shuffle" or kwargs.get("out") is not None
    if not has_tensors and (context.staging is None or is_foldable(source)):
        if changes_an_argument and context.staging is not None and any(map(is_outside, [*args, *kwargs.values()])):
            raise draw_refusal(getattr(source, name))
        result = getattr(source, name)(*use(args), **use(kwargs))
        if name == "spawn" and context.staging is not None:
            state.seeded |= {id(child): (child, Seeded(context.staging)) for child in result}
        return made(result)
    if name in _NOT_DRAWS or changes_an_argument:
        if context.staging is not None:
            raise draw_refusal(getattr(source, name))
        return getattr(source, name)(*args, **kwargs)
    bound = Bound(lambda given: given, [use((args, kwargs))])
    constant = None if bound.operands else bound([])

    def draw(source: object, arrays: Sequence[Array]) -> Any:
        positional, named = constant or bound(arrays)
        return getattr(source, name)(*positional, **named)

    result = draw(source, bound.data()) if context.staging is None else _staged(source, name, bound, draw)
    what = f"numtape does not support a derivative by this parameter of {name}."
    return severed(result, bound.operands, UnsupportedError, message(what, "Only a location and a scale have one."))


def _staged(source: Any, name: str, bound: Bound, draw: Callable[[Any, Sequence[Array]], Any]) -> Any:
    assert context.staging is not None
    seeded = state.seeded[id(source)][1] if id(source) in state.seeded else None
    is_own = seeded is not None and seeded.staging.outer is None
    if (
        state.path is None
        or context.staging.is_mapped
        or not (is_own or source is GLOBAL_GENERATOR or is_outside(source))
    ):
        raise draw_refusal(getattr(source, name))
    if seeded is not None:
        seeded.is_staged = True
    else:
        state.drawn[id(source._bit_generator)] = source._bit_generator
    stream = seeded or id(source._bit_generator)
    line, key = line_of(user_site()), (name, bound.key, repr(bound.constants))
    if key not in state.outlines:
        state.outlines[key] = Outline.of(draw(copy.deepcopy(source), bound.examples()))[0]
    outline = state.outlines[key]
    if not all(isinstance(leaf, Slot | None) for leaf in outline.leaves):
        raise draw_refusal(getattr(source, name))
    is_large = sum(slot.type.size for slot in outline.slots) > _KEPT_ELEMENTS

    def happen(effects: Effects, arrays: Sequence[Array]) -> Outcome:
        if stream not in effects.subjects:
            effects.subjects[stream] = copy.deepcopy(source) if seeded else source
            effects.undoing.append(_restorer(effects.subjects[stream]))
        subject = effects.subjects[stream]
        if not is_large:
            return outcome_of(line, lambda: draw(subject, arrays))
        return Outcome(line, _Redrawn(subject, functools.partial(draw, subject, [x.copy() for x in arrays])))

    return ordered_call(happen, bound.operands, outline, name=name, stream=stream)


def _restorer(source: Any) -> Callable[[], None]:
    """What puts the generator back to where it is now."""
    if isinstance(source, np.random.RandomState):
        return functools.partial(source.set_state, source.get_state(legacy=False))
    return functools.partial(setattr, source.bit_generator, "state", source.bit_generator.state)


class _Redrawn:
    """The first call draws, and the later ones give the same numbers without moving the generator."""

    def __init__(self, source: object, draw: Callable[[], Any]) -> None:
        self._source, self._draw = source, draw
        self._rewind: Callable[[], None] | None = None

    def __call__(self) -> Any:
        if self._rewind is None:
            self._rewind = _restorer(self._source)
            return self._draw()
        resume = _restorer(self._source)
        self._rewind()
        try:
            return self._draw()
        finally:
            resume()


# The same numbers as NumPy's, from a draw with the standard parameters. Each takes that draw, and the generator.

Draw = Callable[..., Any]


def _size(size: Any, *parameters: Any) -> Any:
    shape = np.broadcast_shapes(*(np.shape(x) for x in parameters))
    if size is None:
        return shape or None
    if np.broadcast_shapes(shape, size := _decided(size)) != tuple(np.atleast_1d(size)):
        raise ValueError(message(f"parameters of shape {shape} do not fit the size {size}."))
    return size


def _array(value: object) -> Any:
    return as_tensor(use(value)) if holds(value, is_tensor) else np.asarray(use(value), float)[()]


def _scale(value: object) -> Any:
    """NumPy raises before it draws."""
    scale = as_tensor(_array(value))
    return checked(scale, ~(scale < 0), "scale < 0").astype(float)


def _shifted(draw: Draw, source: object, loc: object = 0.0, scale: object = 1.0, size: object = None) -> Any:
    loc, factor = _array(loc), _scale(scale)
    return loc + factor * draw(0.0, 1.0, _size(size, loc, factor))


def _stretched(draw: Draw, source: object, scale: object = 1.0, size: object = None) -> Any:
    return _scale(scale) * draw(1.0, _size(size, _array(scale)))


def _gamma(draw: Draw, source: object, shape: object, scale: object = 1.0, size: object = None) -> Any:
    return _scale(scale) * draw(shape, 1.0, _size(size, _array(shape), _array(scale)))


def _uniform(draw: Draw, source: object, low: object = 0.0, high: object = 1.0, size: object = None) -> Any:
    start, end = (_array(x).astype(float) for x in (low, high))
    width = _scale(end - start) if type(source) is np.random.Generator else end - start
    return start + width * draw(0.0, 1.0, _size(size, start, end))


def _lognormal(draw: Draw, source: object, mean: object = 0.0, sigma: object = 1.0, size: object = None) -> Any:
    return np.exp(_shifted(functools.partial(_draw, source, "normal"), source, mean, sigma, size))


def _multivariate_normal(
    draw: Draw,
    source: object,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    **options: str,
) -> Any:
    mean, cov = _array(mean), _array(cov)
    if not is_tensor(cov):
        return mean + draw(np.zeros(mean.shape), cov, size, check_valid, tol, **options)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ValueError(message("mean must be a vector, and cov a square matrix of the same length."))
    cov, method = cov.astype(float), options.get("method", "svd")
    if method == "cholesky":
        factor: Any = np.linalg.cholesky(cov)
    elif method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        factor = _factor(cov, vectors, np.abs(values))
    else:
        u, s, vh = np.linalg.svd(cov)
        factor = _factor(cov, u if type(source) is np.random.Generator else vh.T, s)
    if check_valid == "raise":
        factor = checked(
            factor, np.allclose(factor @ factor.T, cov, tol, tol), "covariance is not positive-semidefinite"
        )
    rows = () if size is None else tuple(np.atleast_1d(_decided(size)).tolist())
    return mean + _draw(source, "standard_normal", (*rows, len(mean))) @ factor.T


def _factor(cov: Any, vectors: Any, values: Any) -> Any:
    """NumPy's square root of `cov`. Tied vectors have no derivative, so equal variances take Cholesky's."""
    is_tied = np.any(np.diff(values) == 0) & np.all((cov != 0) == np.eye(len(cov), dtype=bool)) & np.all(cov >= 0)
    smooth = np.linalg.cholesky(np.where(is_tied, cov, np.eye(len(cov)))) @ vectors.detach()
    return np.where(is_tied, smooth, vectors * np.sqrt(values))


def _choice(
    draw: Draw,
    source: object,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: int = 0,
    shuffle: Any = True,
) -> Any:
    """By drawing positions."""
    is_legacy = type(source) is np.random.RandomState
    if not holds(a, is_tensor):
        return draw(a, size, replace, p, *(() if is_legacy else (axis, shuffle)))
    array = _array(a)
    if is_legacy and array.ndim != 1:
        raise ValueError(message("a must be 1-dimensional"))
    return np.take(array, draw(array.shape[axis], size, replace, p, *(() if is_legacy else (0, shuffle))), axis)


def _permutation(draw: Draw, source: object, x: Any, axis: int = 0) -> Any:
    array = _array(x)
    return np.take(array, draw(array.shape[axis]), axis)


_BY_PARAMETERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), _shifted),
    **dict.fromkeys(("exponential", "rayleigh"), _stretched),
    "choice": _choice,
    "permutation": _permutation,
    "gamma": _gamma,
    "uniform": _uniform,
    "lognormal": _lognormal,
    "multivariate_normal": _multivariate_normal,
}

"""What a record says about a function, and how its samples become data. The reference is the function itself."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

#: As `ulps`: the result is a sum, whose error goes with the size of its terms and not with its own.
SUMMED = None


class A:
    """An operand that numtape sees as a Tensor. Unless it has a `dtype`, each suite chooses one."""

    def __init__(self, *shape, dtype=None, within=None):
        self.shape, self.dtype, self.within = shape, dtype, within

    def draw(self, random, dtype):
        dtype = np.dtype(self.dtype or dtype)
        if dtype.kind == "b":
            return np.asarray(random.random(self.shape) < 0.5)
        if dtype.kind == "c":
            re, im = (A(*self.shape, within=self.within).draw(random, np.finfo(dtype).dtype) for _ in range(2))
            return np.asarray(re + 1j * im, dtype)
        if dtype.kind != "f":
            low, high = self.within or (0 if dtype.kind == "u" else -5, 5)
            return np.asarray(random.integers(math.floor(low), math.ceil(high) + 1, self.shape)).astype(dtype)
        if self.within:
            return np.asarray(random.uniform(*self.within, self.shape), dtype)
        # Most kinks and poles are at zero.
        return np.asarray(random.uniform(0.3, 2, self.shape) * random.choice([-1, 1], self.shape), dtype)

    def __repr__(self):
        return f"{np.dtype(self.dtype) if self.dtype else 'A'}{list(self.shape)}"


class Given(A):
    """An operand with these values. A Python float stays one, and is an argument of the compiled function."""

    def __init__(self, data):
        super().__init__(*np.shape(data), dtype=np.asarray(data).dtype)
        self.data = data

    def draw(self, random, dtype):
        return self.data if type(self.data) is float else np.array(self.data)


def _replace(value, replacement):
    if isinstance(value, dict):
        return {key: _replace(item, replacement) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_replace(item, replacement) for item in value)
    return replacement(value) if isinstance(value, A) else value


class call:
    """The arguments of one call, with an `A` for each operand. Everything else is passed as it is."""

    def __init__(self, *args, **kwargs):
        self.arguments = (args, kwargs)

    def draw(self, dtype=np.float64):
        random, operands = np.random.default_rng(0), []
        _replace(self.arguments, lambda operand: operands.append(operand.draw(random, dtype)))
        return operands

    def __repr__(self):
        args, kwargs = self.arguments
        return f"({', '.join([*map(repr, args), *(f'{key}={value!r}' for key, value in kwargs.items())])})"


def keywords(function):
    """The names of the parameters that can be given either way, by their positions."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return {}
    if any(x.kind is x.VAR_POSITIONAL for x in parameters):
        return {}
    return {position: x.name for position, x in enumerate(parameters) if x.kind is x.POSITIONAL_OR_KEYWORD}


def _with_keywords(function):
    names = keywords(function)

    def named(*args, **kwargs):
        unnamed = [value for position, value in enumerate(args) if position not in names]
        return function(*unnamed, **{name: args[k] for k, name in names.items() if k < len(args)}, **kwargs)

    return named


@dataclass
class Record:
    function: Callable
    #: The first is the typical one, which is compiled for every dtype and layout.
    samples: Sequence[call]
    #: A call for which eager mode runs native kernels.
    large: call | None = None
    #: Calls that NumPy rejects.
    bad: Sequence[call] = ()
    #: Calls that NumPy accepts and numtape refuses.
    unsupported: Sequence[call] = ()
    #: How far a float may be from NumPy's.
    ulps: int | None = 0
    #: The dtype of operands, where a suite has no reason to choose another.
    dtype: type = np.float64
    #: The dtype kinds that numtape refuses.
    refused_kinds: str = ""
    #: Whether the sign of a zero result is specified.
    signed_zeros: bool = True
    #: Takes arrays of special values, and marks where the reference is itself wrong. A test of its own covers those.
    disputed: Callable | None = None
    #: For a function that is not judged by its result: takes it, then its arguments, and gives what to judge.
    observe: Callable | None = None
    #: Whether each argument that can have a name is passed by it.
    uses_keywords: bool = False

    @property
    def name(self):
        module = getattr(self.function, "__module__", None)
        return (
            module.removeprefix("numpy.") + "." if module in ("numpy.linalg", "numpy.fft") else ""
        ) + self.function.__name__

    def by_keyword(self):
        return replace(self, uses_keywords=True)

    def bound(self, sample):
        """The call as a function of its operands."""
        function = _with_keywords(self.function) if self.uses_keywords else self.function

        def f(*operands):
            remaining = iter(operands)
            args, kwargs = _replace(sample.arguments, lambda _: next(remaining))
            return self.observe(function, *args, **kwargs) if self.observe else function(*args, **kwargs)

        return f

"""What kernels have beyond Numba's own Python. Each function here is a name, which `compiler.py` gives its code."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

#: A Numba array that owns no memory.
Array: TypeAlias = Any

#: `LANES` numbers in vector registers. Operators work on each, and a plain number stands for itself in every lane.
#: They round as written, so a lane's result depends neither on its neighbours nor on the processor's vector width.
Lanes: TypeAlias = Any
LANES = 8

#: The functions that kernels may call.
COMPILED: list[Callable[..., Any]] = []


def compiled(function: F) -> F:
    COMPILED.append(function)
    return function


def _intrinsic(function: F) -> F:
    def refuse(*args: object) -> None:
        raise TypeError(f"{function.__name__} exists only in compiled kernels")

    refuse.__name__, refuse.__doc__ = function.__name__, function.__doc__
    return refuse  # type: ignore[return-value]


# Memory


@_intrinsic
def view(address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Array:
    """The strides are in bytes."""


@_intrinsic
def address_of(array: Array) -> Any:
    """That of its first element."""


@_intrinsic
def take(scratch: Array, shape: tuple[int, ...], dtype: Any) -> Any:
    """An array in C order from the start of these bytes, and the bytes that are left. Raises if there are too few."""


# Foreign code


@_intrinsic
def foreign(address: int, *arguments: Array | int) -> Any:
    """Call a C function of pointers and 64-bit integers, which gives an int or nothing."""


@_intrinsic
def blas(name: str, *arguments: Array | str | float) -> None:
    """Call a routine of SciPy's BLAS, with Fortran's arguments. Numbers and letters are passed by reference."""


@_intrinsic
def lapack(name: str, *arguments: Array | str | float) -> Any:
    """Likewise for a routine whose last argument is `info`. That is left out, and returned."""


@_intrinsic
def fortran_integer() -> Any:
    """The dtype of their integers."""


# Lanes. `abs`, `math.sqrt` and `math.copysign` take them too.


@_intrinsic
def lanes_of(array: Array) -> Array:
    """An array whose last axis is `LANES` contiguous numbers, as one of lanes."""


@_intrinsic
def load(vector: Array, start: int) -> Lanes:
    """Elements of a contiguous vector from `start` on, with zeros beyond its end."""


@_intrinsic
def store(vector: Array, start: int, lanes: Lanes) -> None:
    """The reverse of `load`."""


@_intrinsic
def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """As in NumPy."""


@_intrinsic
def total(lanes: Lanes) -> Any:
    """The sum of the floats, by halves."""


@_intrinsic
def bits(condition: Lanes) -> Any:
    """The integer whose bit `n` says whether it holds in lane `n`."""
